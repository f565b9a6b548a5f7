"""Recognises error statuses and their texts, flags, and the jumps that are made only after an error."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from operator import eq, ge, gt, lt, ne

from loki_offload.analysis import Access, Designator, Mode, Symbol, constant_value
from loki_offload.analysis.dependence import Touch
from loki_offload.fortran import (
    Assignment,
    Branch,
    Element,
    Expression,
    If,
    Jump,
    Loop,
    Operation,
    Parenthesised,
    Statement,
    jump_labels,
)
from loki_offload.transformations.notes import plain_data

from ..model.device_code import Body, DeviceCode, routine_of, statements_in
from ..model.path_conditions import is_always_reached
from .texts import Texts, is_blank, note_texts

_COMPARISONS = {
    "/=": ne,
    ".ne.": ne,
    "==": eq,
    ".eq.": eq,
    ">=": ge,
    ".ge.": ge,
    ">": gt,
    ".gt.": gt,
    "<": lt,
    ".lt.": lt,
}


@plain_data
class AlsoStatus:
    """The fact that a new variable of a routine stands for an error status."""

    name: str


class Statuses:
    """Those of one body: the integers that `error_status` names, and those that go to a dummy which it names."""

    def __init__(self, body: Body, code: DeviceCode) -> None:
        self._body, self._code, self._project = body, code, code.project
        names = code.settings.error_status
        added = code.context.facts.find(AlsoStatus, routine_of(body)) if names else ()
        self._names = {*names, *(fact.name for fact in added)}
        arguments = (pair for site in code.sites[body] for pair in site.target.arguments.items()) if names else ()
        passed = (self._project.resolve(actual) for dummy, actual in arguments if dummy in names)
        self._passed = {designator.variable for designator in passed if designator}

    @classmethod
    def of(cls, body: Body, code: DeviceCode) -> Statuses:
        return code.for_this_task((cls, body), partial(cls, body, code))

    def is_status(self, scalar: Designator) -> bool:
        is_named = scalar.steps[-1].name in self._names or scalar.variable in self._passed
        return is_named and self._project.type(scalar.reference).category == "integer"

    def is_text(self, scalar: Designator) -> bool:
        """Whether it is a string that decides nothing. That needs the notes of `note_status_texts`."""
        is_string = bool(self._names) and self._project.type(scalar.reference).category == "character"
        return is_string and scalar.variable not in Texts.of(self._body, self._code).decisive

    def is_message(self, scalar: Designator, touches: Sequence[Touch], elements: Sequence[Element]) -> bool:
        """Whether it is such a string, and some elements only clear it or set it along with a status."""
        if not self.is_text(scalar):
            return False
        branches = (branch for element in elements for construct in element.find(If) for branch in construct.branches)
        failing = {_guard(branch) for branch in branches if self._is_about_status(branch)}
        reads = (touch for touch in touches if not touch.writes and not touch.access.dummy)
        reads = (touch for touch in reads if not self._follows_a_test(touch.statement))
        if not all(_is_guarded(touch.statement, failing) or _is_set_before(touch, touches) for touch in reads):
            return False  # it may show what an earlier turn has left
        return all(self._goes_with_status(touch.statement, failing) for touch in touches if touch.writes)

    def _follows_a_test(self, statement: Statement) -> bool:
        """As after `if (status == 0) cycle`."""
        body = statement.branch.body if statement.branch else []
        tests = (test for test in body if isinstance(test, If) and test.end <= statement.start and test.body)
        return any(
            isinstance(test.body[-1], Jump)
            and self._tests_status(test.header)
            and not self._shows_failure(test.header.expressions[0])
            for test in tests
        )

    def _tests_status(self, header: Statement) -> bool:
        return any(self.is_status(access.designator) for access in self._code.accesses(header) if access.designator)

    def _is_about_status(self, branch: Branch) -> bool:
        """Whether it tests a status, or sets one other than in a loop of its own."""
        own = (element for element in branch.body if not isinstance(element, Loop))
        return self._tests_status(branch.header) or any(map(self._set_by, own))

    def _goes_with_status(self, statement: Statement, failing: set[str | Statement]) -> bool:
        if isinstance(statement, Assignment) and is_blank(statement.value):
            return True
        beside = (other for other in statement.branch.body if isinstance(other, Statement)) if statement.branch else ()
        return _is_guarded(statement, failing) or any(map(self._set_by, (statement, *beside)))

    def on_failure(self, jump: Statement) -> str | None:
        """None unless a status is set for the jump. Then empty, or that status if only a run can tell its value."""
        element: Element = jump
        while self._names and element is not self._body and element.branch:
            branch = element.branch
            for earlier in reversed(branch.body[: branch.body.index(element) + 1]):
                if status := earlier is not element and self._set_by(earlier):
                    return self._after_setting(status, earlier, jump)
                if earlier.first.label is not None:
                    return None
            tests = branch.header.expressions if isinstance(branch.construct, If) else ()
            if tests and self._shows_failure(tests[0]):
                return ""
            if not isinstance(branch.construct, If):
                break
            element = branch.construct
        return None

    def _set_by(self, element: Element) -> Designator | None:
        accesses = (access for statement in statements_in([element]) for access in self._code.accesses(statement))
        written = (access.designator for access in accesses if access.mode & Mode.WRITE and access.designator)
        return next((target for target in written if self.is_status(target)), None)

    def _after_setting(self, status: Designator, setting: Element, jump: Statement) -> str | None:
        """One that is set further out, as by a check before the test for the jump, has nothing to do with it."""
        if not isinstance(setting, Statement) or setting.branch is not jump.branch:
            return None
        value = self._constant(setting.value.key, setting) if isinstance(setting, Assignment) else None
        if value is None or setting.conditions != jump.conditions:
            return status.reference.code if self._project.rank(status.reference) == 0 else None
        return "" if value else None

    def _shows_failure(self, test: Expression) -> bool:
        if isinstance(test, Parenthesised):
            return self._shows_failure(test.operands[0])
        if not isinstance(test, Operation) or len(test.operands) < 2:
            return False
        first, second, *others = test.operands
        if set(test.operators) == {".and."}:
            return any(map(self._shows_failure, test.operands))
        if set(test.operators[1:]) - {".and."}:
            return False
        status, holds = self._project.resolve(first), _COMPARISONS.get(test.operators[0])
        value = self._constant(second.key, test.statement) if status and self.is_status(status) else None
        return bool(holds and value is not None and not holds(0, value)) or any(map(self._shows_failure, others))

    def _constant(self, key: str, place: Statement) -> int | None:
        symbol = self._project.lookup(key, place) if key.isidentifier() else None
        return (
            constant_value(symbol) if isinstance(symbol, Symbol) else int(key) if re.fullmatch(r"-?\d+", key) else None
        )


def sets_whole(access: Access, loop: Loop) -> bool:
    """Whether each turn of a loop gives a scalar a new value here."""
    is_whole = access.designator and (access.dummy.intent == "out" if access.dummy else not access.invocation)
    return bool(access.mode & Mode.WRITE and is_whole) and is_always_reached(access.statement, loop)


def _is_set_before(read: Touch, touches: Sequence[Touch]) -> bool:
    earlier = (touch for touch in touches if touch.statement.start < read.statement.start)
    loops = ((touch, touch.statement.enclosing(Loop)) for touch in earlier)
    return any(loop and loop.holds(read.statement) and sets_whole(touch.access, loop) for touch, loop in loops)


def _is_guarded(statement: Statement, guards: set[str | Statement]) -> bool:
    around = (element.branch for element in (statement, *statement.ancestors()))
    return any(branch and _guard(branch) in guards for branch in around)


def _guard(branch: Branch) -> str | Statement:
    """Two branches with the same test are taken together."""
    return branch.header.expressions[0].key if branch.header.expressions else branch.header


def has_one_target(jump: Statement) -> bool:
    if not isinstance(jump, Jump):
        return False
    return not jump.expressions or (jump.keyword == "goto" and len(jump_labels(jump)) == 1 and "(" not in jump.mask)


def way_out_of_jump(code: DeviceCode) -> str:
    """The help for a jump that keeps a loop from being parallel."""
    way_out = "set a flag in the loop, and act on it after the loop; "
    if code.settings.error_status:
        return way_out + "`error_status` covers a jump straight after an integer status is set, or under a test of it"
    return way_out + "or if it follows an error, promise `error_status`"


def note_status_texts(code: DeviceCode) -> None:
    if code.settings.error_status:
        note_texts(code)


def one_scalar(touches: Sequence[Touch], elements: Sequence[Element], code: DeviceCode) -> Designator | None:
    """The scalar that all touches of a variable are to, if another variable could take its place in some elements."""
    scalar = touches[0].access.designator
    if not scalar or not scalar.symbol or code.project.rank(scalar.reference) != 0 or scalar.reference.substring:
        return None
    if (scalar.steps[-1].subscripts and not scalar.symbol.rank) or "optional" in scalar.root.attributes:
        return None
    for touch in touches:
        other, dummy = touch.access.designator, touch.access.dummy
        if not other or other.reference.key != scalar.reference.key or touch.variable != scalar.variable:
            return None
        if dummy and (dummy.rank or dummy.is_indirect):
            return None
    return None if code.varies(" ".join(part.code for part in scalar.reference.operands), *elements) else scalar
