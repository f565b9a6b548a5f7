"""Works out what device code needs mapped: each array or object, and each pointer or allocatable member in it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from loki_offload.analysis import (
    Access,
    Flow,
    Mode,
    Placement,
    Project,
    Region,
    Symbol,
    Variable,
    components,
    holds_pointers,
    type_of,
)
from loki_offload.fortran import Associate, Expression, PointerAssignment, Range, Statement
from loki_offload.transformations.variables import place_of, symbols_along

_INDIRECT = ("pointer", "allocatable")
_MOST_ITEMS = 20_000


class Link(NamedTuple):
    """One name on the way to an item. `subscripts` pick one element of an array of objects, throughout the region."""

    spelling: str
    symbol: Symbol | None
    subscripts: tuple[Expression, ...] = ()

    @property
    def element(self) -> str:
        return f"({','.join(each.code for each in self.subscripts)})" if self.subscripts else ""


@dataclass(eq=False)
class Item:
    """One contiguous piece of data, which takes one entry in a clause."""

    variable: Variable
    links: tuple[Link, ...]
    level: int  # deeper levels lie in, or hang from, shallower ones, and are mapped later
    mode: Mode = Mode.NONE
    accesses: list[Access] = field(default_factory=list)

    @property
    def symbol(self) -> Symbol | None:
        return self.links[-1].symbol

    @property
    def text(self) -> str:
        return "%".join([*(link.spelling + link.element for link in self.links[:-1]), self.links[-1].spelling])

    @property
    def place(self) -> Expression | Statement:
        return place_of(self.accesses[0])

    def is_touched_by(self, access: Access) -> bool:
        """Whether an access is to its own bytes, rather than to those of a member that hangs from it."""
        variable, root = self.variable, access.variable.root
        if root.common is not None and root.scope is not variable.root.scope:
            return root.common == variable.root.common
        if not variable.holds(access.variable):
            return access.variable.holds(variable)
        members = symbols_along(self.symbol, access.variable.members[len(variable.members) :])[1:]
        return not any(member and member.is_indirect for member in members)


class Items:
    """What is `launched` by hand works on the device's copy of the items, and sees to its other data itself."""

    def __init__(
        self, region: Region, project: Project, placement: Placement, launched: Collection[Statement] = ()
    ) -> None:
        self._region, self._project, self._placement = region, project, placement
        self._flow = Flow(region.routine, project)
        self._items: dict[str, Item] = {}
        accesses = project.accesses(*region.body)
        self._repointing = [access for access in accesses if access.mode & Mode.REPOINT]
        writes = (access for access in reversed(accesses) if access.mode & Mode.WRITE and not access.invocation)
        self._assigned = {access.variable.root: access for access in writes}
        on_device = {statement for statement in region.statements if placement.on_device(statement)}
        for access in accesses:
            if access.statement in on_device and self._is_device_data(access):
                self._add(access)
        unseen = [each for each in on_device if self._calls_unseen_kernel(each)]
        by_hand = [each for each in accesses if each.statement in launched and each.statement not in on_device]
        for item in self._items.values():
            for access in (access for access in by_hand if item.is_touched_by(access)):
                item.mode |= access.mode
                item.accesses.append(access)
            item.mode |= Mode.UPDATE if unseen and item.variable.root.is_global else Mode.NONE
            item.mode |= Mode.UPDATE & _mode_of_common(item.variable.root, accesses)
        self.all = _targets_first(self._with_elements_merged())

    def _calls_unseen_kernel(self, statement: Statement) -> bool:
        effects = self._project.effects(statement)
        return bool(effects.unseen) and any(map(self._placement.is_kernel_call, effects.invocations))

    def _is_device_data(self, access: Access) -> bool:
        root, designator, call = access.variable.root, access.designator, access.invocation
        parent = access.statement.parent
        if "parameter" in root.attributes or self._region.holds(root.owner):
            return False
        if designator is None and self._is_idle_pointer(root):
            return False
        if isinstance(parent, Associate) and parent.header is access.statement and access.mode == Mode.INQUIRE:
            return False
        if call and not call.intrinsic and not self._placement.is_kernel_call(call):
            # A timer or the like: its own objects stay on the host.
            return bool(
                designator and designator.symbol and designator.symbol.rank and not designator.symbol.is_derived
            )
        if call and call.intrinsic and call.name in ("present", "kind"):
            return False
        if "undeclared" in root.attributes and not access.variable.members:
            subscripted = designator is not None and designator.steps[0].subscripts is not None
            return subscripted or (
                "imported" in root.attributes
                and bool(access.dummy and access.dummy.rank)
                and bool(access.mode & Mode.WRITE)
            )
        return bool(root.rank or root.is_derived or access.variable.members)

    def _is_idle_pointer(self, symbol: Symbol) -> bool:
        """Whether a local pointer can be used only by name. As a mere alias of another, it may be undefined."""
        routine = self._region.routine
        return (
            "pointer" in symbol.attributes
            and symbol.is_local_to(routine)
            and not (self._repointing or routine.routines)
        )

    def _add(self, access: Access) -> None:
        links = self._links(access)
        change = next((each for each in self._repointing if each.variable.holds(access.variable)), None)
        change = change or self._first_allocation(access.variable.root)
        if links is None or (change and self._is_followed_pointer(change.variable)):
            return
        if change:
            message = f"`{change.variable}` may be allocated or pointed elsewhere here, after the region has mapped it"
            way_out = "do that before the region; for a view, list its type in FieldOffload's `field_group_types`"
            raise change.statement.refusal("moves-in-region", message, way_out, self._region.note)
        holder = links[-2].symbol if links[1:] else None
        is_part = holder and holder.type and "complex" in holder.type.keyword  # %RE or %IM
        self._add_path(links[:-1] if is_part else links, access)

    def _first_allocation(self, root: Symbol) -> Access | None:
        """The assignment that allocates a local array, as nothing outside the region does."""
        routine = self._region.routine
        if "allocatable" not in root.attributes or not root.is_local_to(routine) or root not in self._assigned:
            return None
        return None if root in self._changed_outside else self._assigned[root]

    @cached_property
    def _changed_outside(self) -> set[Symbol]:
        statements = (each for each in self._region.routine.statements if not self._region.holds(each))
        accesses = self._project.accesses(*statements)
        return {access.variable.root for access in accesses if access.mode & (Mode.WRITE | Mode.REPOINT)}

    def _is_followed_pointer(self, variable: Variable) -> bool:
        """Whether the region only aims a local pointer at other variables, which are mapped in its place."""
        statements = [each.statement for each in self._repointing if each.variable.overlaps(variable)]
        aimed = all(
            self._project.resolve(each.target)
            if isinstance(each, PointerAssignment)
            else each.mask.startswith("nullify")
            for each in statements
        )
        return bool(statements) and aimed and variable.root.is_local_to(self._region.routine)

    def _links(self, access: Access) -> list[Link] | None:
        """The way to a variable in the driver's own names, or None if it has no name for it."""
        root, opening = access.variable.root, self._region.opening
        steps = access.designator.steps if access.designator else ()
        if not steps and self._project.lookup(root.name, opening) is not root:
            return None
        if access.designator and not self._flow.can_name(access.designator, opening):
            message = "the variable behind this has no name of its own where the region starts"
            way_out = "name it directly, without ASSOCIATE or SELECT TYPE in between"
            raise access.designator.reference.refusal("cannot-map", message, way_out, self._region.note)
        links = []
        for step in steps:
            subscripts = step.subscripts or ()
            fixed = (
                subscripts and access.designator and access.designator.exact and all(map(self._is_fixed, subscripts))
            )
            links.append(Link(step.spelling, step.symbol, tuple(subscripts) if fixed else ()))
        links = links or [Link(root.spelling, root)]
        for name in access.variable.members[len(links) - 1 :]:
            member = self._members(links[-1].symbol).get(name)
            if member is None and type_of(links[-1].symbol or root):
                message = f"a callee uses `{name}`, which the declared type of this object does not have"
                raise access.statement.refusal("cannot-map", message, "declare the object with its actual type")
            links.append(Link(member.spelling if member else name, member))
        return links

    def _is_fixed(self, subscript: Expression) -> bool:
        region = self._region
        steady = self._flow.is_steady(subscript, region.statements) and not isinstance(subscript, Range)
        return steady and self._flow.means_the_same(subscript, region.opening) and not self._project.rank(subscript)

    def _members(self, symbol: Symbol | None) -> dict[str, Symbol]:
        definition = type_of(symbol) if symbol else None
        return components(definition, self._project.scopes) if definition else {}

    def _add_path(self, links: list[Link], access: Access) -> None:
        root = access.variable.root
        ends = [
            1,
            *(count for count, link in enumerate(links[1:], 2) if link.symbol is None or link.symbol.is_indirect),
        ]
        # A pointer may lie within an array that is mapped too, and that must come first.
        offset = int(bool(self._project.summaries.aliases(self._region.routine).targets(Variable(root))))
        holder = ends[-1] if links[ends[-1] - 1].symbol else 1
        for level, count in enumerate(ends):
            names = tuple(link.symbol.name if link.symbol else link.spelling.lower() for link in links[1:count])
            item = Item(Variable(root, names), tuple(links[:count]), level + offset)
            item = self._items.setdefault(item.text.lower(), item)
            item.mode |= access.mode if count >= holder else Mode.READ
            item.accesses.append(access)
        if access.mode & Mode.UPDATE:
            self._add_members(links, access)

    def _add_members(self, links: list[Link], access: Access) -> None:
        """An object that is used as a whole needs all that hangs from it."""
        for member in self._members(links[-1].symbol).values():
            if any(link.symbol is member for link in links):
                message = f"`{access.variable}` is used as a whole, and its type refers to itself"
                raise access.statement.refusal("cannot-map", message, "pass the members that the kernel needs")
            if (
                member.type
                and member.type.keyword != "procedure"
                and (member.is_indirect or holds_pointers(member, _INDIRECT))
            ):
                if len(self._items) > _MOST_ITEMS:
                    message = f"`{access.variable}` is used as a whole, which takes more than {_MOST_ITEMS:,} mappings"
                    raise access.statement.refusal("cannot-map", message, "pass the members that the kernel needs")
                self._add_path([*links, Link(member.spelling, member)], access)

    def _with_elements_merged(self) -> list[Item]:
        """Two subscripts may pick the same element, so all that share a variable are mapped alike."""
        modes: dict[Variable, Mode] = {}
        for item in self._items.values():
            modes[item.variable] = modes.get(item.variable, Mode.NONE) | item.mode
        for item in self._items.values():
            item.mode = modes[item.variable] if len(item.links) > 1 else item.mode
        return list(self._items.values())


def _targets_first(items: list[Item]) -> list[Item]:
    """A pointer may show a part of an array, and a device cannot add the rest to a part that it has already."""
    targets = [item for item in items if item.symbol and item.symbol.rank and "target" in item.symbol.attributes]
    first = next((n for n, item in enumerate(items) if item.symbol and "pointer" in item.symbol.attributes), len(items))
    return [*items[:first], *sorted(items[first:], key=lambda item: item not in targets)]


def _mode_of_common(symbol: Symbol, accesses: list[Access]) -> Mode:
    """What callees do to a COMMON block under their own names for it."""
    mode = Mode.NONE
    for access in accesses if symbol.common is not None else ():
        root = access.variable.root
        mode |= access.mode if root.common == symbol.common and root.scope is not symbol.scope else Mode.NONE
    return mode
