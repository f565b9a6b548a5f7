"""The objects with data elsewhere that a driver maps, and the places where its device code names them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from loki_offload.analysis import Designator, Placement, Project, Region, Symbol, holds_pointers, type_of
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Expression, Loop, Module, Routine, Statement
from loki_offload.fortran.words import names_in
from loki_offload.transformations import offload
from loki_offload.transformations.offload import Launch, Placed, Plan

INDIRECT = ("pointer", "allocatable")


class MappedObjects:
    """`roots` may be taken apart. `left_whole` has the others, each with the statement that stands in the way."""

    def __init__(self, plan: Plan, project: Project) -> None:
        self.plan, self.driver, self._project = plan, plan.driver, project
        self.roots, self.left_whole = dict[str, Symbol](), dict[Symbol, Statement]()
        for name, symbol, obstacle in self._mapped():
            if obstacle:
                self.left_whole[symbol] = obstacle
            else:
                self.roots[name] = symbol

    def regions_mapping(self, root: Symbol) -> list[Placed[offload.Region]]:
        """Outermost first."""
        regions = self.plan.find(offload.Region)
        return [placed for placed in regions if any(self.root_of(mapping) is root for mapping in placed.entry.mappings)]

    def regions_around(self, statement: Statement, root: Symbol) -> list[Placed[offload.Region]]:
        return [placed for placed in self.regions_mapping(root) if placed.holds(statement)]

    def root_of(self, mapping: offload.Mapping) -> Symbol | None:
        return self.roots.get(mapping.path[0]) if mapping.path else None

    @cached_property
    def device_code(self) -> list[Statement]:
        """With the DO of each block loop, whose bounds the device works out."""
        if launches := self.plan.find(Launch):
            loops = filter(None, map(_loop_of, launches))
            return [statement for loop in loops for statement in loop.find(Statement) if statement.executable]
        regions = [placed for root in self.roots.values() for placed in self.regions_mapping(root)]
        found: dict[Statement, None] = {}
        for placed in (outer for outer in regions if not any(outer.holds(inner.opening) for inner in regions)):
            placement = Placement(self.stretch(placed), self._project)
            executable = (statement for statement in placement.region.statements if statement.executable)
            found |= dict.fromkeys(filter(placement.on_device, executable))
        return list(found)

    def stretch(self, placed: Placed[offload.Region]) -> Region:
        assert placed.closing
        return Region(self.driver, placed.opening, placed.closing)

    def designator(self, reference: Expression) -> Designator | None:
        """What a reference stands for, if that is in one of the objects while it is on the device."""
        found = self._project.resolve(reference)
        if found is None or self.roots.get(found.steps[0].spelling.lower()) is not found.root:
            return None
        return found if self.regions_around(reference.statement, found.root) else None

    def _mapped(self) -> Iterator[tuple[str, Symbol, Statement | None]]:
        """Directives that the author wrote, and copies for each gang, need the object itself."""
        names, taken = dict[str, Statement](), dict[str, Statement]()
        for placed in self.plan.placed:
            own = [mapping.path[0] for mapping in placed.entry.mappings if mapping.path]
            if isinstance(placed.entry, Launch):
                taken = dict.fromkeys([*own, *placed.entry.own_variables], placed.opening) | taken
            elif not placed.key:
                taken = dict.fromkeys(own, placed.opening) | taken
            elif placed.closing:
                names |= dict.fromkeys(own, placed.opening)
        for name, opening in names.items():
            symbol = self._project.lookup(name, opening)
            if isinstance(symbol, Symbol) and has_data_elsewhere(symbol):
                can_have_helper = not isinstance(self.driver.parent, Routine)
                has_address = can_have_helper or is_target(symbol) or can_be_made_target(symbol, self.driver)
                yield name, symbol, taken.get(name, None if has_address else opening)


def mapped_whole(root: Symbol, place: Expression | Statement) -> Diagnostic:
    message = f"`{root.spelling}` goes to the device as a whole, and not all OpenMP compilers can map its members"
    return place.warning("object-mapped-whole", message, "pass the members that the kernels use, or use OpenACC")


def has_data_elsewhere(symbol: Symbol) -> bool:
    """gfortran cannot map allocatable members, and ifx leaves the bounds of pointer members behind."""
    return type_of(symbol) is not None and holds_pointers(symbol, INDIRECT)


def is_object(symbol: Symbol | None) -> bool:
    """Whether there is more to it than one piece of memory, or may be."""
    if symbol is None or symbol.type is None:
        return True
    return symbol.type.keyword in ("class", "procedure") or holds_pointers(symbol, INDIRECT)


def is_target(symbol: Symbol) -> bool:
    return not symbol.attributes.isdisjoint(("pointer", "target"))


def can_be_made_target(symbol: Symbol, driver: Routine) -> bool:
    """TARGET on a dummy changes the interface, which must then be explicit and have no other one to match."""
    if symbol.owner is not driver or symbol.common is not None:
        return False
    if symbol.is_local_to(driver):
        return True
    host = driver.parent
    if not isinstance(host, Module) or "module" in driver.signature.prefixes or driver.signature.kind == "procedure":
        return isinstance(host, Routine)
    before_routines = (statement for element in host.body for statement in element.walk())
    naming = (line for line in before_routines if isinstance(line, Statement) and driver.name in names_in(line.mask))
    return all(line.mask.startswith(("public", "private")) for line in naming)


def _loop_of(launch: Placed[Launch]) -> Loop | None:
    siblings = launch.opening.branch.body if launch.opening.branch else []
    following = (element for element in siblings[siblings.index(launch.opening) :] if element.first.executable)
    return loop if isinstance(loop := next(following, None), Loop) else None
