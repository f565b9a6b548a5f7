"""What a driver's plan puts on the device, and the block loops that work on it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.analysis import Placement, Project, Symbol, Variable, symbols_on_path
from loki_offload.fortran import Construct, Directive, Element, If, Loop, Statement, compiled_when, under
from loki_offload.transformations.offload import Launch, Mapping, Placed, Plan, Update
from loki_offload.transformations.offload.emitter import within
from loki_offload.transformations.offload.nesting import layers
from loki_offload.transformations.offload.plan import Entry
from loki_offload.transformations.syntax import indented, squeezed


@dataclass(frozen=True, eq=False)
class Mapped:
    """A mapping with the entry that it is in, and with what its names mean there."""

    mapping: Mapping
    placed: Placed[Entry]
    variable: Variable | None
    symbol: Symbol | None

    @property
    def place(self) -> Directive:
        return self.placed.opening

    @property
    def text(self) -> str:
        return self.mapping.text + self.mapping.section

    @property
    def key(self) -> str:
        return squeezed(self.text)

    @property
    def allocates(self) -> bool:
        return self.mapping.allocates and not self.is_in("exit unstructured-data")

    def is_in(self, kind: str) -> bool:
        return isinstance(self.placed.entry, Update) and self.placed.entry.kind == kind

    def repeated(self, lines: list[str], place: Element) -> list[str]:
        """Lines for another place, under the conditions and loops that the mapping has and that place has not."""
        lines = under(self.mapping.compiled, within(self.mapping.guards, lines))
        for construct in self.place.ancestors():
            if construct.holds(place):
                break
            if not _only_directives(construct):
                message = f"it is not certain how much of `{self.text}` is on the device at the block loop"
                way_out = "map it with `!$loki structured-data` around the loop"
                raise self.place.refusal("cannot-stream", message, way_out, f"the loop is at {place.location}")
            closing = "end do" if isinstance(construct, Loop) else "end if"
            lines = [construct.header.code, *indented(lines), closing]
        return under(compiled_when([self.place.conditions], place.conditions), lines)


class Mappings:
    def __init__(self, plan: Plan, project: Project) -> None:
        self.plan = plan
        self.items = [item for placed in plan.placed for item in _items_of(placed, project)]
        extents = plan.extents
        self.regions = [region for region in extents if not any(other.holds(region.opening) for other in extents)]
        placements = [Placement(region, project) for region in self.regions]
        self.block_loops = [loop for placement in placements for loop in placement.block_loops]
        self.device_code: list[Statement] = [
            statement
            for placement in placements
            for statement in placement.region.statements
            if statement.executable and placement.on_device(statement)
        ]

    def of(self, variable: Variable) -> list[Mapped]:
        return [item for item in self.items if item.variable == variable]

    def held_at(self, loop: Loop, launch: Placed[Launch] | None) -> list[Mapped]:
        """The items that are mapped while a loop runs, parents before their members."""
        return [
            item for item in self.items if (launch and item.place is launch.opening) or self.lasts_until(item, loop)
        ]

    def lasts_until(self, item: Mapped, loop: Loop) -> bool:
        if not item.is_in("unstructured-data"):
            return item.placed.holds(loop)
        exits = (other for other in self.items if other.is_in("exit unstructured-data") and other.key == item.key)
        return item.place.start < loop.start and not any(
            item.place.start < other.place.start < loop.start for other in exits
        )


def _items_of(placed: Placed[Entry], project: Project) -> Iterator[Mapped]:
    for mapping in (mapping for layer in layers(placed.entry.mappings) for mapping in layer):
        root = None
        if mapping.path:
            name = mapping.path[0]
            root = project.lookup(name, placed.opening) or project.scopes.around(placed.opening).undeclared(name)
        variable = Variable(root, mapping.path[1:]) if isinstance(root, Symbol) else None
        yield Mapped(mapping, placed, variable, symbols_on_path(variable)[-1] if variable else None)


def _only_directives(construct: Construct) -> bool:
    inner = (each for each in construct.body if not isinstance(each, Directive))
    plain = isinstance(construct, If | Loop) and len(construct.branches) == 1
    return plain and all(isinstance(each, Construct) and _only_directives(each) for each in inner)
