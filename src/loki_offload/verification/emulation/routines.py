"""The edits that put calls to the emulated device in the place of one routine's offload directives."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from loki_offload.analysis import Access, Mode, Project, Symbol
from loki_offload.fortran import (
    Allocation,
    Call,
    Edit,
    Element,
    Expression,
    Keyword,
    Loop,
    Module,
    PointerAssignment,
    Routine,
    Statement,
    compiled_when,
    insert_after,
    insert_before,
    remove,
    replace_lines,
    under,
)
from loki_offload.verification.emulation.calls import Calls, Data, when
from loki_offload.verification.emulation.device_code import device_code, jumps_out_of
from loki_offload.verification.emulation.offload_directives import Offload
from loki_offload.verification.emulation.threads import (
    host_directives,
    host_directives_moved_in,
    host_values,
    own_scalars,
    parallel_do,
)

_FETCH = re.compile(r"s?get_device_data_")


@dataclass(frozen=True)
class Setting:
    """`model` is the sentinel to act on, and `declared` are the variables that always have a device copy."""

    project: Project
    before: Project | None
    model: str
    promised: bool
    declared: frozenset[Symbol]
    calls: Calls


class RoutineRewriter:
    def __init__(self, routine: Routine, is_driver: bool, setting: Setting) -> None:
        self._routine, self._is_driver, self._setting = routine, is_driver, setting
        self._project, self._calls = setting.project, setting.calls

    @cached_property
    def _offloads(self) -> list[Offload]:
        found = (each for each in map(Offload.of, self._routine.statements) if each and not each.is_end)
        return [each for each in found if each.directive.sentinel == self._setting.model]

    def edits(self) -> Iterator[Edit]:
        replacements: dict[Statement, list[str]] = {}
        for offload in self._offloads:
            replacements[offload.directive], after = self._lowered(offload)
            if after and offload.is_loop:
                test = compiled_when([offload.directive.conditions], offload.loop.conditions)
                yield insert_after(offload.loop, under(test, after))
            elif after:
                replacements[offload.closing] = after
        for statement in self._routine.statements:
            if found := Offload.of(statement):
                atomic = found.kind == "atomic" and self._setting.model == "acc"
                lines = [f"!$omp {statement.code}"] if atomic else replacements.get(statement)
                yield replace_lines(statement, lines) if lines else remove(statement)
            elif lines := self._fetched(statement):
                yield insert_after(statement, lines)
            elif lines := self._freed(statement):
                yield insert_before(statement, lines)
        yield from host_directives_moved_in(self._offloads)
        if self._is_driver:
            for element in device_code(self._routine, self._offloads, self._project, self._setting.before):
                yield from self._run_on_device(element)

    def _lowered(self, offload: Offload) -> tuple[list[str], list[str]]:
        """The lines for a directive, and those for the end of its construct."""
        if offload.kind in ("enter", "exit", "update"):
            return when(offload.condition, self._transfers(offload, offload.kind)), []
        if offload.kind == "region":
            start = self._transfers(offload, "region")
            # A library that is given device addresses works on the device's copy.
            if offload.has("use_device", "use_device_ptr", "use_device_addr"):
                start.append(self._calls.launch(offload.directive, is_due=False))
            return [Calls.OPEN, *when(offload.condition, start)], [Calls.CLOSE]
        loop = parallel_do(offload, self._offloads, self._project) if offload.is_loop else []
        if offload.kind != "compute":
            return loop, []
        # Elsewhere, an array that no clause names may rely on the compiler to copy it.
        in_region = any(each.kind == "region" and each.holds(offload.directive) for each in self._offloads)
        strict = (self._is_driver and in_region) or any(each.argument == "present" for each in offload.named("default"))
        inner = [each for each in self._offloads if each is offload or offload.holds(each.directive)]
        own = {name for each in inner for name in each.variables("private", "firstprivate", "reduction")}
        start = [*self._transfers(offload, "region"), *self._launch(offload.directive, offload.body, own, strict)]
        before, after = own_scalars(offload, self._offloads, self._project)
        first, last = host_values(offload, self._offloads, self._project)
        return [*first, Calls.OPEN, *when(offload.condition, start), *before, *loop], [*after, Calls.CLOSE, *last]

    def _run_on_device(self, element: Element) -> Iterator[Edit]:
        own = host_directives(element) if isinstance(element, Loop) else []
        start = [Calls.OPEN, *self._launch(element.first, [element], set(), strict=True)]
        yield insert_before(own[0] if own else element, start)
        yield insert_after(own[1] if own[1:] else element, [Calls.CLOSE])
        yield from (insert_before(jump, [Calls.CLOSE]) for jump in jumps_out_of(element))

    def _transfers(self, offload: Offload, verb: str) -> list[str]:
        moves = [(words, data, entry) for words, entry in offload.moves() if (data := self._data(entry))]
        lines = []
        # Objects go to the device before their members, and leave after them.
        for words, data, entry in sorted(moves, key=lambda move: len(move[1].steps), reverse=verb == "exit"):
            lines += self._declare(data.root, entry)
            if words == "address" and not self._is_driver:
                continue
            action = [verb, *words.replace("address", "present").split()]
            outside = data.root.is_global or "dummy" in data.root.attributes
            # OpenMP spells `present` as `map(to:)`.
            expected = "present" in action or (self._setting.model == "omp" and action == ["region", "in"])
            if self._setting.promised and self._is_driver and outside and expected:
                action.append("promised")
            if "attach" not in action:
                lines += self._calls.data(" ".join(action), data, entry)
            if data.parent and verb in ("region", "enter"):
                lines += self._calls.data("attach", data.parent, entry)
        return lines

    def _launch(self, place: Statement, body: Sequence[Element], own: set[str], strict: bool) -> list[str]:
        """Start device code, with poison for the arrays that it names and that are not on the device."""
        accesses = self._project.accesses(*body)
        lines = []
        for root in dict.fromkeys(each.variable.root for each in accesses):
            lines += self._declare(root, place)
        for data, uses in self._needed(accesses, place).items():
            if data.root.name not in own and (strict or data.parent):
                test = compiled_when((each.statement.conditions for each in uses), place.conditions)
                lines += under(test, self._calls.data("lend", data, uses[0].statement))
        return [*lines, self._calls.launch(place, self._routine in self._project.call_tree.items)]

    def _needed(self, accesses: Sequence[Access], place: Statement) -> dict[Data, list[Access]]:
        """The arrays, and the plain objects given to kernels, that keep their place in memory while the code runs."""
        moving = {each.variable for each in accesses if each.mode & Mode.REPOINT}
        found: dict[Data, list[Access]] = {}
        for access in accesses:
            call, root = access.invocation, access.variable.root
            if (
                (call and not call.intrinsic and self._project.excludes(call))
                or self._project.lookup(root.name, place) is not root
                or any(each.holds(access.variable) for each in moving)
                or (not access.designator and "pointer" in root.attributes)  # a possible alias, perhaps undefined
            ):
                continue
            data = Data.accessed(access, self._project)
            if data and not data.rank and access.dummy and access.dummy.is_derived and access.designator:
                data = Data(data.steps[: len(access.designator.steps)], 0)
                data = data if data.symbol and not data.symbol.rank else None
            if data and data.symbol and (data.rank or data.symbol.is_derived) and _may_poison(data):
                found.setdefault(data, []).append(access)
        return found

    def _declare(self, symbol: Symbol, place: Expression | Statement) -> list[str]:
        """Give a declared variable its device copy, if this is the first time that it matters."""
        if symbol not in self._setting.declared:
            return []
        data, statement = Data.whole(symbol), place.statement if isinstance(place, Expression) else place
        initialised = any(each.initial_span for each in symbol.entities)
        action = "adopt" if not symbol.is_global else "declare in" if initialised else "declare"
        action += " used" if place is statement else ""
        if self._project.lookup(symbol.name, statement) is symbol:
            return self._calls.data(action, data, place)
        if not (isinstance(symbol.owner, Module) and symbol.scope.exports(symbol.name)):
            return []
        lines = self._calls.data(action, data.renamed("loki_global"), place, symbol.name)
        return ["block", f"  use {symbol.owner.name}, only: loki_global => {symbol.name}", *lines, "end block"]

    def _fetched(self, statement: Statement) -> list[str]:
        """FIELD API keeps a device buffer of its own, so a pointer that it hands out is on the device."""
        pointers: Iterable[Expression] = ()
        if isinstance(statement, Call) and _FETCH.match(statement.name):
            pointers = (each.value if isinstance(each, Keyword) else each for each in statement.arguments)
        elif isinstance(statement, PointerAssignment) and _FETCH.match(statement.mask.partition("=>")[2].strip()):
            pointers = [statement.pointer]
        arrays = [data for each in pointers if (data := self._data(each)) and data.rank]
        return self._calls.data("adopt", arrays[0], statement) if arrays else []

    def _freed(self, statement: Statement) -> list[str]:
        if not (self._setting.declared and isinstance(statement, Allocation) and statement.mask.startswith("de")):
            return []
        freed = [data for each in statement.objects if (data := self._data(each)) and len(data.steps) == 1]
        declared = [data for data in freed if data.root in self._setting.declared]
        return [line for data in declared for line in self._calls.data("forget", data, statement)]

    def _data(self, expression: Expression) -> Data | None:
        designator = self._project.resolve(expression)
        return Data.designated(designator, self._project) if designator else None


def _may_poison(data: Data) -> bool:
    assumed_size = data.symbol and any(bound.key.endswith(("*", "..")) for bound in data.symbol.shape)
    return data.is_known and not data.has_pointers and not assumed_size
