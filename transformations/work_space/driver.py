"""Turns the buffers of one driver into pointers to the work space."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.fortran import (
    Allocation,
    Declaration,
    Edit,
    Expression,
    Range,
    Reference,
    Statement,
    append,
    builder,
    cased,
    replace,
    replace_lines,
)
from loki_offload.fortran.words import names_in
from loki_offload.passes import Context
from loki_offload.symbolic import formula
from loki_offload.transformations.facts import HostHelper
from loki_offload.transformations.intrinsic_aliases import with_aliases
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.offload import Plan
from loki_offload.transformations.scaling.runtime import Additions
from loki_offload.transformations.syntax import squeezed
from loki_offload.transformations.work_space.arguments import Respelling, respelling

# ALLOCATE does nothing for these but find memory.
_PLAIN_TYPES = ("real", "integer", "logical", "complex", "doubleprecision", "doublecomplex")


@plain_data
class _Life:
    """The statements about one buffer."""

    declaration: Declaration
    allocations: list[Allocation]
    deallocation: Allocation
    respellings: list[Respelling]


class DriverBuffers:
    """A buffer stays an allocatable if its statements are not as SingleColumn writes them, or a pointer will not do."""

    def __init__(self, plan: Plan, context: Context) -> None:
        self._driver, self._context, self._project = plan.driver, context, context.project
        naming: dict[str, list[Statement]] = {buffer.name.lower(): [] for buffer in plan.buffers}
        for statement in self._driver.find(Statement) if naming else ():
            for name in names_in(statement.mask) & naming.keys() if statement.executable else ():
                naming[name].append(statement)
        self.kept = {name: life for name, statements in naming.items() if (life := self._life(name, statements))}

    def _life(self, name: str, statements: list[Statement]) -> _Life | None:
        symbol = self._project.scope(self._driver).symbols.get(name)
        if not (symbol and symbol.type and symbol.type.keyword in _PLAIN_TYPES and len(symbol.entities) == 1):
            return None
        own = [line for line in statements if isinstance(line, Allocation)]
        allocations = [line for line in own if line.mask.startswith("allocate") and len(line.objects) == 1]
        if not allocations or own != [*allocations, own[-1]] or not own[-1].mask.startswith("deallocate"):
            return None
        expressions = (expression for line in statements if line not in own for expression in line.expressions)
        uses = (use for expression in expressions for use in expression.find(Reference) if use.name == name)
        needs = [respelling(use, self._project) for use in uses]
        # A call that is also in the bounds may be evaluated with them, and has the same value throughout.
        sizes = (call for bound in _bounds(allocations[0]) for call in bound.find(Reference))
        known = {squeezed(call.code) for call in sizes if len(allocations) == 1}
        if not all(need and all(squeezed(call.code) in known for call in need.calls) for need in needs):
            return None
        declaration = symbol.entities[0].declaration
        assert isinstance(declaration, Declaration)
        return _Life(declaration, allocations, own[-1], list(filter(None, needs)))

    def edits(self, module: str) -> Iterator[Edit]:
        return with_aliases(self._edits(module), self._driver, self._project)

    def _edits(self, module: str) -> Iterator[Edit]:
        additions = Additions(self._driver, self._project)
        work_type, wide, take, give_back = (
            additions.imported(module, f"loki_{name}") for name in ("work_type", "wide", "take", "give_back")
        )
        point, wide_type = additions.imported("iso_c_binding", "c_f_pointer"), builder.reference("integer", [wide])
        for helper in (take, give_back):
            self._context.facts.add(self._driver, HostHelper(self._driver.qualified_name, helper.lower()))
        holders = {
            end: additions.variable("loki_work", builder.reference("type", [work_type]), key=end)
            for end in dict.fromkeys(life.deallocation for life in self.kept.values())
        }
        for name, life in self.kept.items():
            values = {}
            for need in life.respellings:
                for call in need.calls:
                    variable = additions.variable("loki_extent", wide_type, key=(name, squeezed(call.code)))
                    values[variable] = call.code
                    yield replace(call, cased(call.statement, variable))
                if need.start:
                    yield append(need.start, ":")
            for allocation in life.allocations:
                lines = _taken(allocation, holders[life.deallocation], take, point, wide_type)
                yield replace_lines(allocation, [*(builder.assignment(*pair) for pair in values.items()), *lines])
        for end, holder in holders.items():
            others = [array.code for array in end.objects if array.name not in self.kept]
            freed = [builder.deallocate(*others)] if others else []
            yield replace_lines(end, [builder.call(builder.reference(give_back, [holder])), *freed])
        yield from map(self._as_pointers, dict.fromkeys(life.declaration for life in self.kept.values()))
        yield from additions.edits()

    def _as_pointers(self, declaration: Declaration) -> Edit:
        assert declaration.type
        by_attributes: dict[str, list[str]] = {}
        for entity in declaration.entities:
            attributes = "pointer, contiguous" if entity.name in self.kept else "allocatable"
            by_attributes.setdefault(attributes, []).append(entity.node.code)
        lines = (builder.declaration([declaration.type.code, key], *names) for key, names in by_attributes.items())
        return replace_lines(declaration, lines)


def _bounds(allocation: Allocation) -> tuple[Expression, ...]:
    return allocation.objects[0].parts[0].arguments or ()


def _taken(allocation: Allocation, holder: str, take: str, point: str, wide_type: str) -> list[str]:
    array, bounds = allocation.objects[0].code.partition("(")[0].strip(), _bounds(allocation)
    lowers = [bound.lower.code if isinstance(bound, Range) and bound.lower else "1" for bound in bounds]
    extents = (
        str(formula(builder.expression("{} - {} + 1", bound.upper, lower)))
        if isinstance(bound, Range) and bound.upper
        else bound.code
        for bound, lower in zip(bounds, lowers, strict=True)
    )
    bits, shape = builder.reference("storage_size", [array]), f"[{wide_type} :: {', '.join(extents)}]"
    lines = [
        builder.call(builder.reference(take, [holder, bits, shape])),
        builder.call(builder.reference(point, [f"{holder}%address", array, f"{holder}%extents(:{len(bounds)})"])),
    ]
    if set(lowers) != {"1"}:
        lines.append(builder.pointer_assignment(builder.subscripted(array, map(builder.triplet, lowers)), array))
    return lines
