"""Follows the number of columns from the names in the configuration, through declarations, assignments and calls.

What it finds decides what is spread over threads, never whether that is safe.
"""

from __future__ import annotations

from loki_offload.analysis import Designator, Symbol
from loki_offload.fortran import Assignment, Expression, Literal, Loop, Operation, Range, Reference, Routine
from loki_offload.fortran.words import ALIAS_PREFIX, names_in
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.syntax import plain

from .device_code import Body, DeviceCode, Site, routine_of
from .shapes import Axis, axes, ranges
from .skimming import words

# Whether something counts columns. MAYBE is for data whose extents the sources do not name, such as a field's pointer.
NO, MAYBE, SURELY = range(3)


@plain_data
class _Passed:
    """A note on what a call gives a kernel: integers by name or member path, and each dimension of arrays."""

    counts: dict[str, int]
    dimensions: dict[str, list[int]]


@plain_data
class _Size:
    """The fact that a routine declares the columns of its dummies with an extent that is not in the configuration."""

    key: str


class ColumnExtents:
    """A kernel can be asked about once `pass_on` has seen its callers."""

    def __init__(self, code: DeviceCode) -> None:
        self._code, self._project = code, code.project
        self.names = code.settings.dimension("horizontal", code.context)
        self._limits = {*self.names.sizes, *self.names.uppers}
        self.levels = set(code.settings.dimension("vertical", code.context).sizes) - self._limits
        self._received: dict[Routine, _Passed] = {}
        self._assigned: dict[tuple[Routine, str], int] = {}

    def is_named(self, key: str) -> bool:
        return key in self._limits or key.rpartition("%")[2] in self._limits

    def of_value(self, value: Expression) -> int:
        """Whether an integer is a number of columns, or the last of them."""
        key = value.key
        if self.is_named(key):
            return SURELY
        if key in self.levels or isinstance(value, Literal):
            return NO
        if isinstance(value, Reference):
            return self._of_function(value) if value.operands else self._of_variable(value)
        operands = [operand for operand in value.operands if not isinstance(operand, Literal)]
        signs = set(value.operators) if isinstance(value, Operation) else set()
        is_linear = signs <= {"+", "-"} or (signs == {"*"} and len(operands) == 1)
        return max(map(self.of_value, operands), default=NO) if is_linear else NO

    def of_axis(self, axis: Axis) -> int:
        """Whether a dimension of a reference runs over columns."""
        symbol, given = axis.symbol, axis.subscript
        declared = self._of_dimension(symbol, axis.number) if symbol and symbol.rank else MAYBE
        if declared == SURELY or not (isinstance(given, Range) and given.upper):
            return declared
        is_slice = given.lower is not None and any(
            self._code.varies(given.lower.code, loop) for loop in self._code.block_loops if loop.holds(given.statement)
        )
        return max(declared, self.of_value(given.upper), MAYBE if is_slice else NO)

    def pass_on(self, site: Site) -> None:
        """Tell a callee what its own declarations do not."""
        counts: dict[str, int] = {}
        dimensions: dict[str, list[int]] = {}
        for dummy in self._code.context.shared((_Passed, site.callee), lambda: self._open_dummies(site.callee)):
            actual = site.target.arguments.get(dummy.name)
            if actual is None:
                continue
            if dummy.rank:
                designator = self._project.resolve(actual)
                if any(found := self._of_array(designator)[: dummy.rank] if designator else [MAYBE]):
                    dimensions[dummy.name] = found
            elif dummy.is_derived:
                counts |= {f"{dummy.name}%{path}": found for path, found in self._of_members(actual, site.caller)}
            elif count := self.of_value(actual):
                counts[dummy.name] = count
        if counts or dimensions:
            self._code.note(site.callee, _Passed(counts, dimensions))

    def record_sizes(self, kernel: Routine) -> None:
        """Leave what `horizontal_sizes` needs in later steps."""
        facts, received = self._code.context.facts, self._passed_to(kernel)
        for key, found in self._extents_of_dummies(kernel, received.dimensions):
            if found == SURELY and _Size(key) not in facts.find(_Size, kernel):
                facts.add(kernel, _Size(key))

    def _open_dummies(self, kernel: Routine) -> list[Symbol]:
        limits, known, found = self._limits, self._limits | self.levels, []
        symbols = self._project.scope(kernel).symbols
        for dummy in [symbols[name] for name in kernel.dummies if name in symbols and name not in known]:
            if dummy.rank:
                spans = [(entity.declaration.mask, entity.shape_span) for entity in dummy.entities]
                if not [span for mask, span in spans if span and words(mask[span[0] : span[1]]) & limits]:
                    found += [dummy]
            elif dummy.type is None or dummy.type.keyword in ("integer", "type", "class"):
                found += [] if dummy.name in self.names.lowers else [dummy]
        return found

    def _passed_to(self, routine: Routine) -> _Passed:
        """All calls together. The extent of a dummy counts whatever its dimension does."""
        if routine not in self._received:
            merged = self._received[routine] = _Passed({}, {})
            counts: list[tuple[str, int]] = []
            for note in self._code.noted(_Passed, routine):
                counts += note.counts.items()
                for name, given in note.dimensions.items():
                    known = merged.dimensions.setdefault(name, [])
                    known += [NO] * (len(given) - len(known))
                    known[: len(given)] = map(max, known, given)
            for key, found in counts + self._extents_of_dummies(routine, merged.dimensions):
                merged.counts[key] = max(found, merged.counts.get(key, NO))
        return self._received[routine]

    def _extents_of_dummies(self, routine: Routine, dimensions: dict[str, list[int]]) -> list[tuple[str, int]]:
        return [
            (upper.key, found)
            for name, given in dimensions.items()
            for bound, found in zip(self._project.scope(routine).symbols[name].shape, given, strict=False)
            if found and isinstance(upper := _upper(bound), Reference) and upper.key not in self.levels
        ]

    def _of_variable(self, value: Reference) -> int:
        symbol = self._project.lookup(value.parts[0].name, value.statement)
        if not isinstance(symbol, Symbol):
            return NO
        user = value.statement.enclosing(Routine)
        owner = symbol.owner if isinstance(symbol.owner, Routine) else user
        if owner is None or not self._code.is_own(owner):
            return NO
        passed = max(self._passed_to(routine).counts.get(value.key, NO) for routine in (owner, user or owner))
        if passed == SURELY or symbol.intent == "in" or "parameter" in symbol.attributes:
            return passed
        if (key := (owner, value.key)) not in self._assigned:
            self._assigned[key] = NO  # for a variable that is worked out from itself
            assignments = (line for line in self._assignments(symbol.name, owner) if line.target.key == value.key)
            self._assigned[key] = max(map(self._of_assignment, assignments), default=NO)
        return max(passed, self._assigned[key])

    def _assignments(self, name: str, routine: Routine) -> list[Assignment]:
        naming = self._code.naming(routine, [name])
        return [line for line in naming if isinstance(line, Assignment) and line.mask.startswith(name)]

    def _of_assignment(self, assignment: Assignment) -> int:
        """A variable that goes up by one for some of the columns counts columns too."""
        name, loop = assignment.target.key, assignment.enclosing(Loop)
        if assignment.value.key in (f"{name}+1", f"1+{name}") and loop and loop.control:
            return self.of_value(loop.upper)
        return self.of_value(assignment.value)

    def _of_function(self, call: Reference) -> int:
        name, operands = call.name.removeprefix(ALIAS_PREFIX), [plain(operand) for operand in call.operands]
        if name in ("min", "max", "int"):
            return max(map(self.of_value, operands))
        if name == "count":
            arrays = filter(None, map(self._project.resolve, call.find(Reference)))
            return max((self.of_axis(axis) for array in arrays for axis in ranges(array)), default=NO)
        array = self._project.resolve(operands[0]) if name in ("size", "ubound") else None
        found = ranges(array) if array else []
        number = operands[1].key if operands[1:] else "1" if len(found) == 1 else ""
        return self.of_axis(found[int(number) - 1]) if number.isdigit() and 0 < int(number) <= len(found) else NO

    def _of_dimension(self, array: Symbol, number: int) -> int:
        upper = _upper(array.shape[number]) if number < len(array.shape) else None
        if upper and self.is_named(upper.key):
            return SURELY
        if upper and upper.key in self.levels:
            return NO
        owner, found = array.owner, self.of_value(upper) if upper else NO
        if isinstance(owner, Routine) and owner not in self._code.sites:  # a driver
            return max(found, MAYBE if array.rank > 1 or not upper else NO)
        if isinstance(owner, Routine) and "dummy" in array.attributes:
            return max([found, *self._passed_to(owner).dimensions.get(array.name, [])[number : number + 1]])
        is_table = array.is_global and array.rank == 1
        return MAYBE if not (upper or number or is_table) else found

    def _of_array(self, actual: Designator) -> list[int]:
        """For each dimension of an argument. An element stands for the array from there on."""
        taken = ranges(actual) or [axis for axis in axes(actual) if axis.step == len(actual.steps) - 1]
        found = [self.of_axis(axis) for axis in taken]
        return [NO if level == MAYBE else level for level in found] if SURELY in found else found

    def _of_members(self, actual: Expression, caller: Body) -> list[tuple[str, int]]:
        """Those of an object that the caller was told of or, in a driver, sets."""
        routine, prefix = routine_of(caller), f"{actual.key}%"
        counts = dict(self._passed_to(routine).counts)
        for name in names_in(actual.key) if caller is not routine else ():
            targets = (line.target for line in self._assignments(name, routine))
            counts |= {target.key: self.of_value(target) for target in targets if not target.operands}
        return [(key.removeprefix(prefix), found) for key, found in counts.items() if found and key.startswith(prefix)]


def horizontal_sizes(body: Body, code: DeviceCode) -> tuple[str, ...]:
    """The extents with which a routine declares columns: those of the configuration, and those found from them."""
    found = code.context.facts.find(_Size, routine_of(body))
    return (*code.settings.dimension("horizontal", code.context).sizes, *(size.key for size in found))


def _upper(bound: Expression) -> Expression | None:
    upper = bound.upper if isinstance(bound, Range) else bound
    return None if upper is None or upper.key == "*" else upper
