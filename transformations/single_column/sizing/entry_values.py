"""Restates an integer formula at a statement by the values that variables had when the body started.

Assignments are put in from last to first. What a loop does cannot be said exactly, so two pseudo-functions stand in:
`some$N(a, b, ...)` lies between the least and the greatest of its arguments, and `unknown$N` is any number.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, takewhile
from typing import NamedTuple

from loki_offload.analysis import Mode, Symbol, Variable, intrinsic_call, intrinsic_name, symbols_on_path
from loki_offload.fortran import (
    Assignment,
    Block,
    Branch,
    Construct,
    Element,
    Expression,
    If,
    Jump,
    Loop,
    Reference,
    Statement,
    builder,
    jump_labels,
    parse_text,
)
from loki_offload.fortran.words import ALIAS_PREFIX, INQUIRY, arguments_of, bracketed, names_in
from loki_offload.symbolic import Expr, formula

from ..editing.references import rewritten
from ..model.device_code import Body, DeviceCode, routine_of, statements_in
from ..model.reallocation import conforming
from ..model.shapes import Bounds, ranges
from ..model.translation import expanded

INEXACT = re.compile(r"\b(some|unknown)\$\d")
_MOST_CASES, _LONGEST_VALUE = 16, 2000
_POSITIONS = ("count", "maxloc", "minloc", "findloc")  # none gives more than the size of its first argument


class Case(NamedTuple):
    """The value on one way through the body, and some of the conditions for that way, outermost first."""

    value: str
    conditions: tuple[str, ...] = ()


class EntryValues:
    def __init__(self, statement: Statement, body: Body, code: DeviceCode) -> None:
        self._statement, self._body, self._code = statement, body, code
        self._numbers = count()
        self._targets = {label for line in code.statements(body) for label in jump_labels(line)}

    def of(self, text: str) -> list[Case]:
        cases, body = [Case(text)], self._body
        for element in takewhile(lambda inner: inner is not body, (self._statement, *self._statement.ancestors())):
            branch = element.branch
            assert branch
            is_header = branch.header is element
            if not is_header:
                earlier = branch.body[: branch.body.index(element)]
                cases = self._before_all(earlier, self._at_label(element.first, cases))
            if branch.construct is not body:
                cases = self._before_branch(branch, is_header, cases)
        return cases

    def changes(self, text: str, element: Element) -> bool:
        """Whether some code may change a formula. Setting one member of an object leaves the others."""
        return _replaced(text, lambda name: self._unknown() if self._writers(name, element) else None) != text

    def value(self, expression: Expression) -> str:
        """Its text, with stand-ins for the functions that are no plain arithmetic."""

        def stand_in(reference: Reference) -> str | None:
            call = self._code.project.invocation(reference)
            if call and call.intrinsic and call.name in _POSITIONS:
                for array in conforming(reference.operands[0], self._code.project):
                    if extents := [self._at_least_0(axis.extent) for axis in ranges(array)]:
                        return self._some("0", builder.joined("*", extents))
            return self._unknown() if call and (not call.intrinsic or call.name in _POSITIONS) else None

        if self._code.project.type(expression).category != "integer":
            return intrinsic_call(self._statement, self._code.project.scopes, "int", rewritten(expression, stand_in))
        return rewritten(expression, stand_in)

    def _before_branch(self, branch: Branch, from_header: bool, cases: list[Case]) -> list[Case]:
        """From the start of a branch to that of its construct."""
        construct = branch.construct
        if isinstance(construct, Loop):
            if from_header and construct.control:
                return cases
            cases = self._mapped(cases, partial(self._in_turn, construct))
            return self._mapped(cases, partial(self._widened, construct))
        if isinstance(construct, Block):
            return self._forgetting(cases, set(self._code.project.scope(construct).symbols))
        if self._tests_write(construct):
            return self._mapped(cases, partial(self._widened, construct))
        if isinstance(construct, If) and _is_plain(construct) and not from_header:
            return _on_way(cases, construct, construct.branches.index(branch))
        return cases

    def _before_all(self, elements: Sequence[Element], cases: list[Case]) -> list[Case]:
        for element in reversed(elements):
            if element.first.executable:
                cases = self._at_label(element.first, self._before(element, cases))
        return cases

    def _before(self, element: Element, cases: list[Case]) -> list[Case]:
        is_sure = element.conditions in (self._body.conditions, self._statement.conditions)
        if self._has_target(element):
            return self._mapped(self._after_any_jump(cases), partial(self._widened, element))
        if is_sure and isinstance(element, Jump) and not self._targets:
            return []
        named = names_in(" ".join(text for case in cases for text in (case.value, *case.conditions)))
        last = element.body[-1:] if isinstance(element, If) and not self._targets else []
        is_exit = any(isinstance(jump, Jump) for jump in last)
        if not is_exit and named.isdisjoint(self._code.written(element)):
            return cases
        if is_sure and isinstance(element, Assignment):
            return self._mapped(cases, partial(self._assigned, element))
        if is_sure and isinstance(element, If) and _is_plain(element) and not self._tests_write(element):
            ways = [branch.body for branch in element.branches] + [[]] * (not element.exhaustive)
            found = (_on_way(self._before_all(way, cases), element, number) for number, way in enumerate(ways))
            if len(split := _merged([case for way in found for case in way])) <= _MOST_CASES:
                return split
        return self._mapped(cases, partial(self._widened, element))

    def _tests_write(self, construct: Construct) -> bool:
        return any(self._code.written(branch.header) for branch in construct.branches)

    def _has_target(self, element: Element) -> bool:
        """Whether a jump may lead into a construct."""
        inner = element.find(Statement) if isinstance(element, Construct) and self._targets else ()
        return any(statement.label in self._targets for statement in inner)

    def _at_label(self, statement: Statement, cases: list[Case]) -> list[Case]:
        return self._after_any_jump(cases) if statement.label in self._targets else cases

    def _after_any_jump(self, cases: list[Case]) -> list[Case]:
        """Only what is assigned once is known, and the counters of the loops around the statement."""
        counters = {outer.variable for outer in self._statement.ancestors() if isinstance(outer, Loop)}
        values = [Case(expanded(case.value, self._body, self._code)) for case in cases]
        return self._forgetting(values, self._code.written(self._body) - counters)

    def _forgetting(self, cases: list[Case], names: frozenset[str] | set[str]) -> list[Case]:
        return self._mapped(cases, lambda reference: self._unknown() if reference.name in names else None)

    def _mapped(self, cases: list[Case], value_of: Callable[[Reference], str | None]) -> list[Case]:
        values: dict[str, str | None] = {}

        def once(reference: Reference) -> str | None:
            if reference.key not in values:
                values[reference.key] = value_of(reference)
            return values[reference.key]

        found = []
        for case in cases:
            value, conditions = _replaced(case.value, once), (_replaced(text, once) for text in case.conditions)
            kept = (text for text in conditions if not INEXACT.search(text) and len(text) <= _LONGEST_VALUE)
            found.append(Case(value if len(value) <= _LONGEST_VALUE else self._unknown(), tuple(kept)))
        return found

    def _assigned(self, assignment: Assignment, reference: Reference) -> str | None:
        if not self._writers(reference, assignment):
            return None
        target, project = assignment.target, self._code.project
        if self._sets(assignment, reference):
            return self.value(assignment.value)
        is_copy = project.resolve(assignment.value) and not project.effects(assignment).invocations
        if is_copy and reference.key.startswith(f"{target.key}%") and project.rank(target) == 0:
            members = reference.statement.code[reference.parts[len(target.parts) - 1].stop : reference.stop]
            return assignment.value.code + members
        return self._unknown()

    def _sets(self, statement: Statement, reference: Reference) -> bool:
        """Whether it gives just that integer a value."""
        if not isinstance(statement, Assignment) or statement.target.key != reference.key:
            return False
        own = self._code.project.type(statement.target)
        is_defined = any(call.implicit for call in self._code.project.effects(statement).invocations)
        return own.category == "integer" and own.rank == 0 and not is_defined

    def _in_turn(self, loop: Loop, reference: Reference) -> str | None:
        if reference.key != loop.variable:
            return None
        # The bounds were worked out before the loop, where this leads.
        ends = [self.value(end) for end in (loop.lower, loop.upper)]
        return self._some(*ends) if not any(self.changes(end, loop) for end in ends) else self._unknown()

    def _widened(self, element: Element, reference: Reference) -> str | None:
        """What a variable may hold anywhere in a construct, by the values before that."""
        if not (writers := self._writers(reference, element)):
            return None
        moves = any(self.changes(index.code, element) for index in reference.operands)
        if moves or self._has_target(element) or any(self._is_in_block(w, element) for w in writers):
            return self._unknown()
        values, steps = [reference.code], []
        for writer in writers:
            if not (isinstance(writer, Assignment) and self._sets(writer, reference)):
                return self._unknown()
            value, own = self.value(writer.value), formula(reference.code)
            changes = [formula(choice) - own for choice in self._choices(value)]
            if step := self._steps(formula(value) - own) or self._steps(*changes):
                steps.append(self._times(step, writer, element))
            else:
                others = (choice for choice in self._choices(value) if formula(choice) != own)
                values += (self._within(choice, writer, element) for choice in others)
        return builder.joined(" + ", [self._some(*values), *steps])

    def _is_in_block(self, statement: Statement, element: Element) -> bool:
        return any(isinstance(outer, Block) and element.holds(outer) for outer in statement.ancestors())

    def _choices(self, value: str) -> list[str]:
        """The values of which it is one."""
        name = partial(intrinsic_name, place=self._statement, scopes=self._code.project.scopes)
        for function in ("min", "max", "merge"):
            given = arguments_of(value.lower(), name(function))
            if given and not any(re.match(r"\s*\w+\s*=(?!=)", argument) for argument in given[:2]):
                return given[:2] if function == "merge" else given
        return [value]

    def _steps(self, *changes: Expr) -> list[int]:
        """The numbers by which a counter may move, if it is one."""
        options = (formula(choice).value for change in changes for choice in self._choices(str(change)))
        steps = list(options)
        return [] if None in steps else [step for step in steps if step is not None]

    def _times(self, steps: list[int], writer: Statement, element: Element) -> str:
        loops = [outer for outer in writer.ancestors() if isinstance(outer, Loop) and element.holds(outer)]
        turns = []
        for loop in loops:
            step = formula(loop.step.key).value if loop.control and loop.step else 1
            if not loop.control or not step:
                return self._unknown()
            ends = [self._within(self.value(end), loop.header, element) for end in (loop.lower, loop.upper)]
            turns.append(self._at_least_0(Bounds(*(ends if step > 0 else ends[::-1])).extent))
        return self._some("0", *(builder.joined("*", [f"({step})", *turns]) for step in steps if step))

    def _within(self, text: str, statement: Statement, element: Element) -> str:
        """A value at a statement in a construct, by those before the construct."""
        around = (outer for outer in statement.ancestors() if element.holds(outer))
        for loop in (outer for outer in around if isinstance(outer, Loop) and outer.header is not statement):
            text = _replaced(text, partial(self._in_turn, loop))
        return _replaced(text, lambda reference: self._unknown() if self._writers(reference, element) else None)

    def _writers(self, reference: Reference, element: Element) -> list[Statement]:
        code = self._code
        scope = code.project.scope(routine_of(self._body))
        root = code.project.lookup(reference.name, self._statement) or scope.undeclared(reference.name)
        if reference.name not in code.written(element) or not isinstance(root, Symbol):
            return []
        read = self._surely_apart(Variable(root, tuple(part.name for part in reference.parts[1:])))
        suspects = [statement for statement in statements_in([element]) if reference.name in code.written(statement)]
        if root.name in root.scope.statement_functions:
            return suspects
        return [
            statement
            for statement in suspects
            if any(read.overlaps(self._surely_apart(written)) for written in self._written_by(statement))
        ]

    def _written_by(self, statement: Statement) -> Iterator[Variable]:
        accesses = self._code.accesses(statement)
        return (access.variable for access in accesses if access.mode & (Mode.WRITE | Mode.REPOINT))

    def _surely_apart(self, variable: Variable) -> Variable:
        """The whole object, if a member may have another name too: through a pointer, or a parent component."""
        members = symbols_on_path(variable)[1:]
        is_plain = all(member and "pointer" not in member.attributes for member in members)
        return variable if is_plain else variable.root.variable

    def _at_least_0(self, extent: Expr) -> str:
        return intrinsic_call(self._statement, self._code.project.scopes, "max", 0, extent)

    def _some(self, *values: str) -> str:
        return values[0] if len(values) == 1 else builder.reference(f"some${next(self._numbers)}", values)

    def _unknown(self) -> str:
        return f"unknown${next(self._numbers)}"


def _replaced(text: str, value_of: Callable[[Reference], str | None]) -> str:
    """Device code never changes the bounds of an array, so inquiries stay."""

    def rewrite(reference: Reference) -> str | None:
        if INQUIRY.fullmatch(reference.code) or reference.name.removeprefix(ALIAS_PREFIX) == "present":
            return reference.code
        return (value := value_of(reference)) and bracketed(value)

    return rewritten(parse_text(text), rewrite)


def _is_plain(construct: If) -> bool:
    """No EXIT can leave it, and all builds have its branches."""
    return not construct.name and all(way.header.conditions == construct.conditions for way in construct.branches)


def _on_way(cases: list[Case], construct: If, number: int) -> list[Case]:
    tests = [test for branch in construct.branches[: number + 1] for test in branch.header.expressions]
    failed = (builder.expression(".not. {}", test) for test in tests[:number])
    conditions = (*failed, *(test.code for test in tests[number:]))
    return [Case(case.value, (*conditions, *case.conditions)) for case in cases]


def _merged(cases: list[Case]) -> list[Case]:
    """One for each value, with the conditions that all its ways share."""
    shared: dict[str, tuple[str, ...]] = {}
    for value, conditions in cases:
        shared[value] = tuple(test for test in shared.get(value, conditions) if test in conditions)
    return [Case(*pair) for pair in shared.items()]
