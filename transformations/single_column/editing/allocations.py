"""Restates what a kernel does with the local allocatables that become automatic arrays."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from loki_offload.fortran import (
    Allocation,
    Edit,
    Element,
    Expression,
    If,
    Range,
    Reference,
    Routine,
    Statement,
    builder,
    insert_before,
    remove,
    replace_lines,
)
from loki_offload.transformations.relinking.text import without

from ..model.characters import whole_type
from ..model.declared_uses import named_in_declarations, shapes_in_declarations
from ..model.device_code import DeviceCode
from ..model.first_action import first_action
from ..model.reallocation import shape_checks
from ..model.saved_scratch import WasSaved
from ..sizing.allocation_status import status_test
from ..sizing.local_allocatables import LocalArray, local_arrays, options_of
from .additions import Additions
from .references import rewrite_all, rewritten, with_first_part

_LOGICALS = {False: ".false.", True: ".true."}


class Allocations:
    """A flag holds the status of an array where the code does not show it, and a variable each bound that varies."""

    def __init__(self, kernel: Routine, code: DeviceCode, additions: Additions) -> None:
        self._kernel, self._code, self._additions = kernel, code, additions
        self._arrays = local_arrays(kernel, code)
        self._flags: dict[str, str] = {}

    def edits(self) -> Iterator[Edit]:
        if not shapes_in_declarations(self._kernel).isdisjoint(self._arrays):
            return  # the allocation is then refused
        flags, edits = 0, self._in_statements()
        while flags < len(self._flags):  # each allocation must set them
            flags, edits = len(self._flags), self._in_statements()
        if self._flags:
            start = first_action(self._kernel, self._code)
            if not start or start.first.label or any(self._arrays[name].symbol.is_saved for name in self._flags):
                return  # the allocation is then refused
            yield insert_before(start, [builder.assignment(flag, _LOGICALS[False]) for flag in self._flags.values()])
        for name, array in self._arrays.items():
            for statement, test in array.shape_tests.items():
                yield insert_before(statement, shape_checks([test], name, self._code))
        yield from (*edits, *self._declarations())

    def _in_statements(self) -> list[Edit]:
        guards = self._idle_guards()
        statements = [line for line in self._naming if not any(guard.holds(line) for guard in guards)]
        return [
            *map(remove, guards),
            *rewrite_all((line for line in statements if line not in self._allocations), self._rewritten),
            *(replace_lines(line, self._lines(line)) for line in self._allocations if line in statements),
        ]

    @cached_property
    def _naming(self) -> list[Statement]:
        return self._code.naming(self._kernel, self._arrays) if self._arrays else []

    @cached_property
    def _allocations(self) -> list[Allocation]:
        """Any other is refused."""
        statements = (line for line in self._naming if isinstance(line, Allocation))
        return [line for line in statements if all(self._array(name) and len(name.parts) == 1 for name in line.objects)]

    def _array(self, reference: Reference) -> LocalArray | None:
        array = self._arrays.get(reference.name)
        meaning = self._code.project.lookup(reference.name, reference.statement)
        return array if array and meaning is array.symbol else None

    def _idle_guards(self) -> list[If]:
        """Such as `if (.not. allocated(z)) allocate(z(n))`, of which nothing is left."""
        idle: list[Element] = [line for line in self._allocations if not self._lines(line)]
        guards = []
        for guard in dict.fromkeys(line.parent for line in idle):
            if isinstance(guard, If) and len(guard.branches) == 1 and all(line in idle for line in guard.body):
                asked = status_test(guard.header.expressions[0], self._code.project)
                if asked and asked[0] in self._arrays and all(line.label is None for line in guard.find(Statement)):
                    guards.append(guard)
        return guards

    def _declarations(self) -> Iterator[Edit]:
        symbols = [array.symbol for array in self._arrays.values()]
        asked_about = named_in_declarations(self._kernel) if symbols else frozenset()
        for declaration in dict.fromkeys(entity.declaration for symbol in symbols for entity in symbol.entities):
            taken = [index for index, entity in enumerate(declaration.entities) if entity.name in self._arrays]
            yield from without(declaration, [entity.node for entity in declaration.entities], taken)
        for symbol in symbols:
            if symbol.is_saved:
                self._code.context.facts.add(self._kernel, WasSaved(symbol.name))
            declared = self._arrays[symbol.name].declared
            shape = (upper if lower == "1" else builder.triplet(lower, upper) for lower, upper in declared)
            entity = builder.subscripted(symbol.spelling, [self._additions.spelt(self._kernel, end) for end in shape])
            kept = [whole_type(symbol), *symbol.attributes & {"target"}]
            if symbol.name in asked_about:  # its type must come before that, and its bounds may need what comes later
                typed = next(entity.declaration for entity in symbol.entities if entity.declaration.type)
                yield insert_before(typed, [builder.declaration(kept, symbol.spelling)])
                kept = ["dimension"]
            self._additions.declare(self._kernel, builder.declaration(kept, entity))

    def _lines(self, statement: Allocation) -> list[str]:
        options = {name: rewritten(value, self._rewritten) for name, value in options_of(statement).items()}
        lines = self._on_success(statement)
        if "source" in options:
            lines += (builder.assignment(self._whole(name), options["source"]) for name in statement.objects)
        if "stat" not in options:
            return lines
        lines.append(builder.assignment(options["stat"], 0))
        fails_with = statement.mask.startswith("allocate")
        arrays = (self._arrays[name.name] for name in statement.objects)
        doubtful = (array for array in arrays if fails_with in array.statuses.get(statement, ()))
        if not (tests := [self._has_status(array, fails_with, statement) for array in doubtful]):
            return lines
        failure = [builder.assignment(options["stat"], 1)]
        if "errmsg" in options:
            failure.append(builder.assignment(options["errmsg"], f"'{'Already' if fails_with else 'Not'} allocated'"))
        return builder.if_construct((builder.joined(" .or. ", tests), failure), (None, lines))

    def _on_success(self, statement: Allocation) -> list[str]:
        lines: list[str] = []
        for array in (self._arrays[name.name] for name in statement.objects):
            request = array.requests.get(statement)
            lines += (builder.assignment(self._upper(array, n), request[n].upper) for n in array.varying if request)
            if flag := self._flags.get(array.symbol.name):
                lines.append(builder.assignment(flag, _LOGICALS[request is not None]))
        return lines

    def _has_status(self, array: LocalArray, status: bool, statement: Statement) -> str:
        possible, name = array.statuses.get(statement, {status}), array.symbol.name
        if len(possible) == 1:
            return _LOGICALS[status in possible]
        flag = self._flags[name] = self._additions.variable(self._kernel, f"loki_has_{name}", "logical")
        return flag if status else builder.expression(".not. {}", flag)

    def _upper(self, array: LocalArray, number: int) -> str:
        return self._additions.variable(self._kernel, f"loki_{array.symbol.name}_upper{number + 1}", "integer")

    def _whole(self, allocated: Reference) -> str:
        array = self._arrays[allocated.name]
        subscripts = (self._subscript(array, number, None) for number in range(array.symbol.rank))
        return builder.subscripted(array.symbol.spelling, subscripts if array.varying else ())

    def _subscript(self, array: LocalArray, number: int, given: Expression | None) -> str:
        if number not in array.varying or (given and not (isinstance(given, Range) and given.upper is None)):
            return rewritten(given, self._rewritten) if given else ":"
        ends = (given.lower, given.step) if isinstance(given, Range) else (None, None)
        lower, step = (rewritten(end, self._rewritten) if end else "" for end in ends)
        lower = lower or self._additions.spelt(self._kernel, array.declared[number].lower)
        return builder.triplet(lower, self._upper(array, number), step or "1")

    def _rewritten(self, reference: Reference) -> str | None:
        if reference.name == "allocated" and (asked := status_test(reference, self._code.project)):
            array = self._arrays.get(asked[0])
            return self._has_status(array, True, reference.statement) if array else None
        if not (reference.name in self._arrays and self._arrays[reference.name].varying):
            return None
        if not (array := self._array(reference)):
            return None
        given = reference.parts[0].arguments or [None] * array.symbol.rank
        subscripts = (self._subscript(array, number, subscript) for number, subscript in enumerate(given))
        return with_first_part(reference, builder.subscripted(array.symbol.spelling, subscripts), self._rewritten)
