"""Follows the strings that device code writes into. They hold only a handle until the host formats their text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial

from loki_offload.analysis import Access, Designator, Mode, Symbol, Variable
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran import (
    Assignment,
    Call,
    Expression,
    InputOutput,
    Literal,
    Loop,
    Node,
    Operation,
    Range,
    Reference,
    Routine,
    Statement,
)
from loki_offload.fortran.words import names_in
from loki_offload.transformations.notes import plain_data

from ..model.characters import character_length
from ..model.device_code import Body, DeviceCode, Site, is_vector_loop
from ..model.shapes import evaluated
from . import marks
from .output import output_of, postfix, trimmed_by_substring, values_in

HANDLE_LENGTH, SHORT_HANDLE_LENGTH = 8, 4  # the short one lacks the block, and so cannot leave the launch
_RESULT = ""
_EQUALITIES = ("==", "/=", ".eq.", ".ne.")


@plain_data
class _Strings:
    """A note on the dummies of a kernel, and on its result."""

    filled: tuple[str, ...]
    needed: tuple[str, ...]
    decisive: tuple[str, ...]
    only_shown: tuple[str, ...]


class Texts:
    """The strings of one body. It needs the notes of `note_texts`.

    `filled` ones may hold a handle. The characters of `needed` ones are used on the device, and those of `decisive`
    ones for more than other texts. The host works out the values of the `deferred` assignments, and of the
    `deferred_arguments`, which go to dummies that are only shown: their length is assumed, and matters to nobody else.
    """

    def __init__(self, body: Body, code: DeviceCode) -> None:
        self._code, self._project = code, code.project
        self._sites = {site.invocation.reference: site for site in code.sites[body]}
        self.filled: dict[Symbol, Node] = {}
        self.needed: dict[Symbol, Node] = {}
        self.decisive: set[Variable] = set()
        self.deferred: set[Assignment] = set()
        self.deferred_arguments: list[Expression] = []
        self._arguments: list[Expression] = []
        self._sized: set[Symbol] = set()
        self._ends: dict[Symbol, str] = {}  # of the part that is filled
        self._misused: list[Expression] = []
        self._as_text: set[Expression] = set()
        self._assignments: dict[Assignment, tuple[Symbol, list[Expression | str]]] = {}
        self._offered: list[Expression] = []
        self._taken: list[Expression] = []
        for statement in code.statements(body):
            self._read(statement)
        self._spread_handles()
        self._spread_needs()

    @classmethod
    def of(cls, body: Body, code: DeviceCode) -> Texts:
        return code.for_this_task((cls, body), partial(cls, body, code))

    def problems(self) -> Iterator[Diagnostic]:
        way_out = "use another string for the message, and only print, join, copy or trim that"
        for symbol, place in self.filled.items():
            where = f"it is written at {place.location}"
            if use := self.needed.get(symbol):
                message = f"the device needs the characters of `{symbol.spelling}`, which the host formats only later"
                yield use.error("device-io", message, way_out, where)
            elif is_shorter(symbol, SHORT_HANDLE_LENGTH, self._code):
                message = f"`{symbol.spelling}` is too short to refer to the text that the host formats later"
                yield place.error("device-io", message, f"give it at least {SHORT_HANDLE_LENGTH} characters")
        for place in self._misused:
            message = "the host formats this text only later, so it must go into a whole string that is no member"
            yield place.error("device-io", message, way_out)

    def note(self, kernel: Routine) -> _Strings:
        def names(symbols: Iterable[Symbol]) -> tuple[str, ...]:
            own = (symbol for symbol in symbols if symbol.owner is kernel and _escapes(symbol))
            return tuple(sorted(_RESULT if "result" in symbol.attributes else symbol.name for symbol in own))

        symbols = self._project.scope(kernel).symbols
        strings = (symbol for name in kernel.dummies if (symbol := symbols.get(name)) and _takes_any_length(symbol))
        used = self._sized.union(self.filled, self.needed)
        shown = (symbol for symbol in strings if symbol not in used)
        return _Strings(*map(names, (self.filled, self.needed, (part.root for part in self.decisive), shown)))

    def _read(self, statement: Statement) -> None:
        accesses = [access for access in self._code.accesses(statement) if access.mode & Mode.UPDATE]
        self._sized.update(access.variable.root for access in self._code.accesses(statement) if _needs_length(access))
        sites = [
            site for call in self._project.effects(statement).invocations if (site := self._sites.get(call.reference))
        ]
        strings = [access.designator for access in accesses if access.designator and _is_string(access.designator)]
        if not (strings or sites):
            return
        if isinstance(statement, InputOutput):
            self._read_output(statement)
        elif isinstance(statement, Assignment) and (target := self._whole(statement.target)):
            self._assignments[statement] = target, postfix(statement.value, self._project)
            self._as_text.update([statement.target, *self._operands(statement.value)])
            if self._end_of(statement.target):  # the rest of an earlier text would go with its handle
                self.needed.setdefault(target, statement.target)
        for whole in statement.expressions if strings else ():
            self._as_text.update(part for test in whole.find(Operation) for part in self._tested_for_blanks(test))
        for site in sites:
            self._read_call(site)
        for string in strings:
            if trimmed_by_substring(string.reference, self._project) in self._as_text:
                continue
            if not self._is_shown_whole(string, statement):
                self._sized.add(string.root)
            if string.reference not in self._as_text or not self._whole(string.reference):
                self.needed.setdefault(string.root, string.reference)
            if string.reference not in self._as_text:
                self.decisive.add(string.variable)
        # What an internal routine uses of its host shows in no statement here.
        self.decisive.update(access.variable for access in accesses if not access.designator)

    def _is_shown_whole(self, string: Designator, statement: Statement) -> bool:
        """The threads of a vector loop could not reach the handle in the frame of their gang."""
        loops = (outer for outer in statement.ancestors() if isinstance(outer, Loop))
        return string.reference.is_name and statement not in self._assignments and not any(map(is_vector_loop, loops))

    def _read_output(self, statement: InputOutput) -> None:
        if key := marks.key_of(statement):
            values = list(marks.items_of(statement))
            self._offered += values if key in (marks.FAILURE, marks.CHANGE) else ()
            self._taken += values if key == marks.CHOICE else ()
        else:
            try:
                output = output_of(statement, self._project)
            except Refusal:
                return  # CheckDeviceCode reports it
            values = list(values_in(output.items))
            self._as_text.update(part for part in (output.unit, output.format) if isinstance(part, Expression))
            if output.unit and output.is_internal:
                self._fill(output.unit, statement)
        self._as_text.update(operand for value in values for operand in self._operands(value))

    def _read_call(self, site: Site) -> None:
        note = self._noted(site)
        for dummy, actual in site.target.arguments.items():
            self._as_text.add(actual)
            if dummy in note.filled:
                self._fill(actual, actual)
            if (given := self._project.resolve(actual)) and dummy in note.needed:
                self.needed.setdefault(given.root, actual)
            if given and dummy in note.decisive:
                self.decisive.add(given.variable)
            if dummy not in note.only_shown:
                self._sized.update([given.root] if given else ())
            elif isinstance(site.statement, Call) and len(postfix(actual, self._project)) > 1:
                self._arguments.append(actual)
                self._as_text.update(self._operands(actual))
        if _RESULT in note.filled and site.invocation.reference not in self._as_text:
            self._misused.append(site.invocation.reference)

    def _noted(self, site: Site) -> _Strings:
        return next(iter(self._code.noted(_Strings, site.callee)), _Strings((), (), (), ()))

    def _fill(self, target: Expression, place: Node) -> None:
        if symbol := self._whole(target):
            self.filled.setdefault(symbol, place)
            if self._ends.setdefault(symbol, self._end_of(target)) != self._end_of(target):
                self._misused.append(target)
        else:
            self._misused.append(target)

    def _spread_handles(self) -> None:
        """They go along with copies."""
        count = -1
        while count != (count := len(self.filled) + len(self.deferred)):
            for assignment, (target, steps) in self._assignments.items():
                if any(self._has_handle(step) for step in steps if not isinstance(step, str)):
                    self.filled.setdefault(target, assignment)
                    self.deferred.update([assignment] if len(steps) > 1 or self._cuts_short(assignment) else ())
            for taken in self._taken if any(map(self._has_handle, self._offered)) else ():
                if symbol := self._whole(taken):
                    self.filled.setdefault(symbol, taken)

    def _cuts_short(self, copy: Assignment) -> bool:
        """Whether it may lose characters that the same handle would bring back in a longer string."""
        target, source = self._assignments[copy][0], self._whole(copy.value)
        if source is None or self._project.rank(copy.target):
            return False
        if self._end_of(copy.value):
            return True
        own, other = (constant_length(string, self._code) for string in (target, source))
        if own is not None and other is not None:
            return own < other
        return any(self._whole(later.value) is target for later in self._assignments)

    def _end_of(self, string: Expression) -> str:
        """Where a substring ends, if that may be before its variable does."""
        found = self._project.resolve(string)
        ends = (part.upper for part in (_substring(found) if found else ()) if isinstance(part, Range))
        return next((end.key for end in ends if end and found and not _is_own_length(end, found)), "")

    def _spread_needs(self) -> None:
        """The need for characters goes against the copies."""
        for actual in self._arguments:
            operands = self._operands(actual)
            if any(map(self._has_handle, operands)):
                self.deferred_arguments.append(actual)
            else:
                self.needed |= {symbol: actual for symbol in map(self._whole, operands) if symbol}
        count = -1
        while count != (count := len(self.needed) + len(self.decisive)):
            for assignment, (target, steps) in self._assignments.items():
                is_unannounced = _escapes(target) and target not in self.filled
                is_worked_on = len(steps) > 1 and assignment not in self.deferred
                for source in filter(None, (self._whole(step) for step in steps if not isinstance(step, str))):
                    if is_unannounced or is_worked_on or target in self.needed:
                        self.needed.setdefault(source, assignment)
                for step in steps if target.variable in self.decisive else ():
                    read = None if isinstance(step, str) else self._project.resolve(step)
                    self.decisive.update([read.variable] if read else ())

    def _has_handle(self, value: Expression) -> bool:
        site = self._sites.get(value) if isinstance(value, Reference) else None
        return _RESULT in self._noted(site).filled if site else self._whole(value) in self.filled

    def _operands(self, value: Expression) -> list[Expression]:
        return [step for step in postfix(value, self._project) if not isinstance(step, str)]

    def _tested_for_blanks(self, test: Operation) -> list[Expression]:
        """A text that is made of blank strings gets no handle."""
        if len(test.operands) < 2:
            return []
        first, second = test.operands[:2]
        if isinstance(first, Reference) and first.name == "len_trim" and second.key == "0":
            return list(first.operands) if test.operators[0] in (*_EQUALITIES, ">", ".gt.") else []
        steps = postfix(first, self._project) if is_blank(second) and test.operators[0] in _EQUALITIES else []
        return [] if "concat" in steps else self._operands(first)[: len(steps)]

    def _whole(self, value: Expression) -> Symbol | None:
        """The variable, if this is a string that is no member, from its first character to one past any handle."""
        string = self._project.resolve(value)
        if not (string and _is_string(string) and len(string.steps) == 1):
            return None
        for part in _substring(string):
            if not isinstance(part, Range) or (part.lower and part.lower.key != "1"):
                return None
            if part.upper and not _is_own_length(part.upper, string):
                end = evaluated(part.upper.key, value.statement, self._project).value
                if end is None or end < HANDLE_LENGTH:
                    return None
        return string.root


def note_texts(code: DeviceCode) -> None:
    """Callees first."""
    for kernel in code.kernels:
        code.note(kernel, Texts.of(kernel, code).note(kernel))


def constant_length(string: Symbol, code: DeviceCode) -> int | None:
    declared = character_length(string)
    return None if declared in ("*", ":") else evaluated(declared, string.entities[0].declaration, code.project).value


def is_shorter(string: Symbol, length: int, code: DeviceCode) -> bool:
    return (constant_length(string, code) or length) < length


def is_blank(value: Expression) -> bool:
    return isinstance(value, Literal) and value.code[0] in "'\"" and not value.code[1:-1].strip()


def _substring(string: Designator) -> tuple[Expression, ...]:
    return string.reference.substring if string.root.rank else string.reference.operands


def _is_own_length(end: Expression, string: Designator) -> bool:
    """A generated string with room to spare has a generated variable for the length of the one that it stands for."""
    return end.key == f"len({string.root.name})" or any(name.startswith("loki_") for name in names_in(end.key))


def _takes_any_length(dummy: Symbol) -> bool:
    return not dummy.rank and character_length(dummy) == "*"


def _needs_length(access: Access) -> bool:
    """An inquiry such as LEN does, and so may an internal routine."""
    is_asked = access.mode == Mode.INQUIRE and not access.dummy
    return not access.designator or (is_asked and not (access.invocation and access.invocation.name == "present"))


def _is_string(designator: Designator) -> bool:
    symbol = designator.symbol
    return bool(symbol and symbol.type and symbol.type.keyword == "character" and "parameter" not in symbol.attributes)


def _escapes(symbol: Symbol) -> bool:
    return not symbol.attributes.isdisjoint(("dummy", "result"))
