"""Decides which local allocatables of a kernel can be automatic arrays, and with what bounds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

from loki_offload.analysis import Access, Flow, Mode, Symbol, intrinsic_call
from loki_offload.fortran import (
    Allocation,
    Assignment,
    Expression,
    Keyword,
    Loop,
    Range,
    Reference,
    Routine,
    Statement,
    builder,
)
from loki_offload.fortran.words import names_in, substituted
from loki_offload.transformations.syntax import plain, squeezed

from ..model.device_code import DeviceCode
from ..model.guarded_bounds import GuardedBounds
from ..model.path_conditions import fixed_on_entry, is_always_reached, path_conditions
from ..model.preconditions import Preconditions
from ..model.reallocation import conforming, keeps_allocation, reshapes_if
from ..model.shapes import Bounds, ranges
from ..model.skimming import words
from ..model.translation import calls_in_kernel, expanded, on_entry, reads_arrays_in_kernel
from .allocation_status import statuses
from .extremes import Extremes


@dataclass
class LocalArray:
    symbol: Symbol
    requests: dict[Statement, list[Bounds]]  # what each ALLOCATE asks for
    declared: list[Bounds]  # in portable words
    varying: list[int]  # the dimensions that are declared longer than they may be allocated
    statuses: dict[Statement, set[bool]]
    shape_tests: dict[Statement, str] = field(default_factory=dict)  # whether an assignment would give another shape


def local_arrays(kernel: Routine, code: DeviceCode) -> dict[str, LocalArray]:
    objects: dict[str, list[Reference]] = {}
    for statement in kernel.find(Allocation):
        for allocated in statement.objects if statement.mask.startswith("allocate") else ():
            objects.setdefault(allocated.name, []).append(allocated)
    found: dict[str, LocalArray] = {}
    for name, allocations in objects.items():
        symbol = code.project.lookup(name, allocations[0].statement)
        if isinstance(symbol, Symbol) and (array := _Candidate(symbol, allocations, kernel, code).array(found)):
            found[name] = array
    return found


def options_of(statement: Statement) -> dict[str, Expression]:
    return {option.name: plain(option) for option in statement.expressions if isinstance(option, Keyword)}


class _Candidate:
    def __init__(self, symbol: Symbol, allocations: list[Reference], kernel: Routine, code: DeviceCode) -> None:
        self._symbol, self._allocations, self._kernel, self._code = symbol, allocations, kernel, code
        self._statements = [allocated.statement for allocated in allocations]

    def array(self, earlier: dict[str, LocalArray]) -> LocalArray | None:
        symbol, kernel, code = self._symbol, self._kernel, self._code
        if not self._is_ordinary():
            return None
        requests = {allocated.statement: self._request(allocated) for allocated in self._allocations}
        if any(len(request) != symbol.rank for request in requests.values()):
            return None
        asked = names_in(" ".join(end for request in requests.values() for bounds in request for end in bounds))
        if any(name not in earlier or earlier[name].varying for name in asked if self._is_local_allocatable(name)):
            return None
        declared, varying = [], []
        for number, given in enumerate(zip(*requests.values(), strict=True)):
            lower, upper = (self._fixed(ends) for ends in zip(*given, strict=True))
            if not upper or reads_arrays_in_kernel(upper, kernel, code):
                room = self._room([bounds.upper for bounds in given])
                varying += [number] if room else []
                upper = room or upper
            if not (lower and upper and (lower := self._evaluable(lower)) and (upper := self._evaluable(upper))):
                return None
            declared.append(Bounds(lower, upper))
        array = LocalArray(symbol, requests, declared, varying, statuses(symbol, kernel, code.project))
        if any(self._may_allocate(access, array) or _may_be_absent(access, array) for access in self._uses):
            return None
        is_fit = (not varying or self._can_be_longer(array)) and (not symbol.is_saved or self._hides_bounds(array))
        return array if is_fit else None

    @cached_property
    def _uses(self) -> list[Access]:
        uses = self._code.uses(self._kernel, self._symbol.name)
        return [use for use in uses if not isinstance(use.statement, Allocation) or not use.mode & Mode.REPOINT]

    @cached_property
    def _in_internal_routines(self) -> list[Statement]:
        statements = (statement for routine in self._kernel.routines for statement in routine.statements)
        return [statement for statement in statements if self._symbol.name in words(statement.mask)]

    def _is_local_allocatable(self, name: str) -> bool:
        symbol = self._code.project.lookup(name, self._statements[0])
        return isinstance(symbol, Symbol) and "allocatable" in symbol.attributes and symbol.is_local_to(self._kernel)

    def _is_ordinary(self) -> bool:
        """Whether nothing depends on its being allocatable, or on what ALLOCATE does besides giving it bounds."""
        symbol, statements = self._symbol, self._statements
        if symbol.owner is not self._kernel or not self._is_local_allocatable(symbol.name):
            return False
        if symbol.type is None or symbol.type.keyword == "class" or ":" in symbol.type.code:
            return False
        if any(len(allocated.parts) > 1 for allocated in self._allocations):
            return False
        labels = (line for line in self._code.statements(self._kernel) if line.label is not None)
        is_repeated = len(statements) > 1 or statements[0].enclosing(Loop) is not None
        is_repeated = is_repeated or any(line.start <= statements[0].start for line in labels)
        if symbol.is_derived and is_repeated and not all("source" in options_of(line) for line in statements):
            return False  # each ALLOCATE would give it its default values anew
        for statement in self._in_internal_routines:
            is_assigned = isinstance(statement, Assignment) and statement.target.key == symbol.name
            if is_assigned or "allocat" in statement.mask:
                return False
        return not any(access.dummy and access.dummy.is_indirect for access in self._uses)

    def _request(self, allocated: Reference) -> list[Bounds]:
        if allocated.operands:
            return [_bounds(bound) for bound in allocated.operands]
        options = options_of(allocated.statement)
        if not (model := options.get("source") or options.get("mold")):
            return []
        for array in conforming(model, self._code.project):
            if len(taken := ranges(array)) == self._symbol.rank:
                is_whole = array.reference is model and all(axis.subscript is None for axis in taken)
                is_array = is_whole and all(axis.step == len(array.steps) - 1 for axis in taken)
                return [axis.declared if is_array else Bounds("1", str(axis.extent)) for axis in taken]
        return []

    def _fixed(self, ends: tuple[str, ...]) -> str | None:
        """The one value that a bound has at each ALLOCATE."""
        kernel, code = self._kernel, self._code
        fixed, *others = {squeezed(on_entry(end, kernel, code) or "") for end in ends}
        is_one = fixed and not others and not calls_in_kernel(fixed, kernel, code)
        return expanded(ends[0], kernel, code) if is_one else None

    def _room(self, uppers: list[str]) -> str | None:
        pairs = zip(uppers, self._statements, strict=True)
        rooms = {Extremes(line, self._kernel, self._code).of_part(upper) for upper, line in pairs}
        if None in rooms:
            return None
        first, *others = sorted(filter(None, rooms))
        scopes = self._code.project.scopes
        return intrinsic_call(self._kernel, scopes, "max", first, *others) if others else first

    def _evaluable(self, bound: str) -> str | None:
        """The sizes of a scheme that is switched off may be zero or not set, so 1 then takes their place.

        What may not even be evaluated is left to the driver.
        """
        kernel, code, statement = self._kernel, self._code, self._statements[0]
        if any(is_always_reached(line, kernel) for line in self._statements):
            return on_entry(bound, kernel, code)
        preconditions, text = Preconditions(statement, code.project), expanded(bound, kernel, code)
        symbols = code.project.scope(kernel).symbols.values()
        arrays = (symbol for symbol in symbols if "optional" not in symbol.attributes)
        declared = {given.key for array in arrays for given in array.shape if not given.key.endswith(("*", ":"))}
        needed = set(map(squeezed, preconditions.of(text)))
        needed.difference_update(squeezed(test) for given in declared for test in preconditions.of(given))
        in_use = {*code.settings.dimension("horizontal", code.context).sizes, *names_in(" ".join(declared))}
        first, *others = (fixed_on_entry(path_conditions(s, kernel, code), kernel, code) for s in self._statements)
        switches = tuple(test for test in first if all(test in other for other in others))
        tests = [test for test in switches if not preconditions.of(test)]
        call = partial(intrinsic_call, statement, code.project.scopes)

        def if_reached(name: str) -> str | None:
            symbol, nonzero = code.project.lookup(name, statement), builder.expression("{} /= 0", name)
            if not isinstance(symbol, Symbol) or symbol.rank or "parameter" in symbol.attributes:
                return None
            own = [*(() if name in in_use else tests), *([nonzero] if squeezed(nonzero) in needed else ())]
            if not own or not symbol.type or symbol.type.keyword != "integer":
                return None
            divisors.add(squeezed(nonzero))
            one = 1 if symbol.type.code.lower() == "integer" else call("int", 1, call("kind", name))
            return call("merge", name, one, builder.joined(" .and. ", own))

        divisors: set[str] = set()
        guarded = substituted(text, if_reached)
        if not needed <= divisors:
            variables = {name for name in names_in(text) if isinstance(code.project.lookup(name, statement), Symbol)}
            fact = GuardedBounds(self._symbol.name, tuple(sorted(variables - in_use or variables)), switches)
            code.context.facts.add(kernel, fact)
        return on_entry(guarded, kernel, code)

    def _may_allocate(self, access: Access, array: LocalArray) -> bool:
        """Whether an assignment to the whole array may give it another shape or status than an ALLOCATE did."""
        if not access.mode & Mode.REALLOCATE or access.variable.members:
            return False
        statement, target, code = access.statement, access.designator, self._code
        if not (target and isinstance(statement, Assignment)):
            return True
        if keeps_allocation(statement, target, None, code):
            return False
        if False in array.statuses.get(statement, ()) and any(self._asking()):
            return True
        if not all(keeps_allocation(statement, target, allocated, code) for allocated in self._allocations):
            is_testable = not (array.varying or self._symbol.is_saved or False in array.statuses.get(statement, ()))
            if not (test := is_testable and reshapes_if(statement, self._allocations, code)):
                return True
            array.shape_tests[statement] = test
        flow = Flow(self._kernel, code.project)
        bounds = (bound for allocated in self._allocations for bound in allocated.operands if array.varying)
        return not all(flow.is_steady(bound, flow.between(bound.statement, statement)) for bound in bounds)

    def _asking(self) -> Iterator[Statement]:
        """The statements that may tell whether it is allocated."""
        naming = self._code.naming(self._kernel, [self._symbol.name])
        return (line for line in naming if "allocated" in words(line.mask) or "stat" in words(line.mask))

    def _can_be_longer(self, array: LocalArray) -> bool:
        """Sections then stand for it. They count from 1, and do not keep its elements in sequence."""
        if self._in_internal_routines:
            return False
        if any(bounds.lower != "1" for bounds in array.declared) and any(map(_may_show_bounds, self._uses)):
            return False
        passed = (use.designator for use in self._uses if use.dummy and use.dummy.rank and use.designator)
        return array.varying == [self._symbol.rank - 1] or all(map(ranges, passed))

    def _hides_bounds(self, array: LocalArray) -> bool:
        """Whether no call can tell the bounds that an earlier one gave a saved array."""
        code = self._code
        if array.varying or self._symbol.is_derived or self._in_internal_routines:
            return False
        for use in (use for use in self._uses if "allocated" not in words(use.statement.mask)):
            is_fill = isinstance(use.statement, Assignment) and not code.project.rank(use.statement.value)
            limits = (axis.subscript for axis in ranges(use.designator)) if use.designator else [None]
            is_open = not all(isinstance(limit, Range) and limit.lower and limit.upper for limit in limits)
            if (use.dummy and use.dummy.rank) or (is_open and not (is_fill and use.mode & Mode.WRITE)):
                return False
        return True


def _may_show_bounds(access: Access) -> bool:
    """Whether it names the whole array, other than to assign to it."""
    reference = access.designator.reference if access.designator else None
    is_target = isinstance(access.statement, Assignment) and access.statement.target is reference
    return reference is None or (reference.parts[0].arguments is None and not is_target)


def _may_be_absent(access: Access, array: LocalArray) -> bool:
    """An OPTIONAL dummy is absent while the array is not allocated."""
    is_whole = access.designator is not None and access.designator.reference.is_name
    is_optional = access.dummy is not None and "optional" in access.dummy.attributes
    return is_whole and is_optional and False in array.statuses.get(access.statement, ())


def _bounds(given: Expression) -> Bounds:
    if isinstance(given, Range) and given.lower and given.upper:
        return Bounds(given.lower.code, given.upper.code)
    return Bounds("1", given.code)
