"""Says how each item is named and reached in a clause."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from loki_offload.analysis import (
    Flow,
    Mode,
    NameMaker,
    Placement,
    Project,
    Proof,
    Region,
    Symbol,
    holds_pointers,
    intrinsic_name,
)
from loki_offload.diagnostics import Location
from loki_offload.fortran import Associate, Block, Expression, Jump, Loop, Range, Reference, Statement, compiled_when
from loki_offload.transformations.data_offload.items import Item
from loki_offload.transformations.module_directives import is_declared_on_device
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.offload import Guard, Mapping
from loki_offload.transformations.offload.entries import Clause
from loki_offload.transformations.syntax import STATUS_TESTS
from loki_offload.transformations.variables import attributes_on, private_member, with_members

_FUNCTION = re.compile(r"\w+(?=\()")


@plain_data
class DeclaredArgument:
    """A call at some place gives a driver's dummy a variable that its module declares on the device."""

    dummy: str
    name: str
    place: Location
    is_moved_by_hand: bool


@dataclass(eq=False)
class MappedItem:
    """An item with its clause, and with all else that the plan will say of it."""

    item: Item
    clause: Clause
    reached: Mapping  # but for its clause and level, which may still change
    intrinsic: Callable[[str], str]  # the name by which the driver can call one
    proof: Proof | None = None  # the attempt to show that its old values do not matter

    @property
    def text(self) -> str:
        return self.reached.text + self.reached.section

    @property
    def test(self) -> str:
        """The run-time test that `out` depends on."""
        if not (self.proof and self.clause == "out"):
            return ""
        test = self.proof.test()
        if not self.needs_contiguity:
            return test
        return " .and. ".join(filter(None, [f"({test})" if ".or." in test else test, f"is_contiguous({self.text})"]))

    @property
    def needs_contiguity(self) -> bool:
        """What lies between the elements of a strided array may move with it, and would come back as garbage."""
        return bool(not self.reached.strided_name and self.item.symbol and _may_be_strided(self.item.symbol))

    @property
    def planned(self) -> Mapping:
        # All that has brackets in a test is an intrinsic.
        test = _FUNCTION.sub(lambda name: self.intrinsic(name[0]), self.test)
        return replace(
            self.reached,
            clause=self.clause,
            level=self.item.level,
            overwritten_if=test,
            shares_memory=self.reached.shares_memory and self.clause not in ("present", "deviceptr"),
        )


class Mapper:
    def __init__(self, region: Region, project: Project, placement: Placement, counters: Counters) -> None:
        self._region, self._project, self._placement, self._counters = region, project, placement, counters

    def mapping(self, item: Item, clause: Clause) -> MappedItem:
        if hidden := private_member(item.variable, self._region.routine, self._project):
            message = f"device code needs `{item.text}`, and no clause here can name the private `{hidden.spelling}`"
            way_out = "make the component public, or put the driver in the module of its type"
            raise item.place.refusal("cannot-map", message, way_out, self._region.note)
        parts: list[str] = []
        guards: list[Guard] = []
        intrinsic = partial(intrinsic_name, place=self._region.routine, scopes=self._project.scopes)
        for link in item.links[:-1]:
            path = "%".join([*parts, link.spelling])
            attributes = link.symbol.attributes if link.symbol else set()
            tests = (test for attribute, test in STATUS_TESTS.items() if attribute in attributes)
            guards += [Guard(f"{intrinsic(test)}({path})") for test in tests]
            element = link.element
            if element and not any(self._is_sure(access.statement) for access in item.accesses):
                guards += self._within_bounds(path, link.subscripts, intrinsic)
            if link.symbol and link.symbol.rank and not element:
                loops = sum(bool(guard.counter) for guard in guards)
                names = [self._counters.name(loops + dim) for dim in range(link.symbol.rank)]
                lower, upper = intrinsic("lbound"), intrinsic("ubound")
                guards += [
                    Guard(f"{lower}({path},{dim}), {upper}({path},{dim})", name) for dim, name in enumerate(names, 1)
                ]
                element = f"({','.join(names)})"
            parts.append(link.spelling + element)
        text = "%".join([*parts, item.links[-1].spelling])
        places = (access.statement.conditions for access in item.accesses)
        used = compiled_when(places, self._region.opening.conditions)
        compiled = with_members(used, [link.symbol for link in item.links[1:]], self._region.opening)
        root = item.variable.root
        has_address = not attributes_on(item.variable).isdisjoint(("pointer", "target"))
        reached = Mapping(
            text,
            clause,
            (item.links[0].spelling.lower(), *item.variable.members),
            guards=tuple(guards),
            compiled=compiled,
            shares_memory=has_address or any(root.name in group.mask for group in root.scope.storage),
            section=self._section(item),
            is_declared=self._is_declared(item, clause),
        )
        return MappedItem(item, clause, reached, intrinsic)

    def _is_sure(self, statement: Statement) -> bool:
        """Whether no test or jump of the region may keep it from running."""
        around = self._region.around(statement)
        jumps = (each for each in self._region.statements if isinstance(each, Jump) and each.start < statement.start)
        return all(type(each) in (Loop, Associate, Block) for each in around) and not any(jumps)

    def _within_bounds(
        self, array: str, subscripts: Sequence[Expression], intrinsic: Callable[[str], str]
    ) -> Iterator[Guard]:
        """The index of a tracer that is switched off is 0, as a rule, or absent."""
        for dim, subscript in enumerate(subscripts, 1):
            used = filter(None, map(self._project.resolve, subscript.find(Reference)))
            yield from (
                Guard(f"{intrinsic('present')}({each.root.spelling})")
                for each in used
                if "optional" in each.root.attributes
            )
            lower, upper = (f"{intrinsic(bound)}({array},{dim})" for bound in ("lbound", "ubound"))
            yield Guard(f"{lower} <= {subscript.code} .and. {subscript.code} <= {upper}")

    def _is_declared(self, item: Item, clause: Clause) -> bool:
        root = item.variable.root
        if item.links[1:] or not is_declared_on_device(root):
            return False
        has_addresses = root.is_derived and holds_pointers(root, ("pointer", "allocatable"))
        stores = (access for access in item.accesses if access.mode & Mode.WRITE and access.variable.members)
        if has_addresses and clause == "inout" and any(stores):
            message = f"`{item.text}` is declared on the device, and copying it back would overwrite its addresses"
            raise item.place.refusal("cannot-map", message, "take it out of its module's `declare` directive")
        return not has_addresses

    def _section(self, item: Item) -> str:
        """An assumed-size array needs its last extent spelt out: the range of the block loop that subscripts it."""
        shape = item.symbol.shape if item.symbol else ()
        if not shape or not shape[-1].key.endswith("*"):
            return ""
        flow, ranges = Flow(self._region.routine, self._project), set()
        for access in item.accesses:
            loop = self._placement.block_loop(access.statement)
            subscripts = access.designator.steps[0].subscripts if access.designator else None
            bounded = subscripts and (
                access.dummy is None or not access.dummy.rank or any(isinstance(each, Range) for each in subscripts)
            )
            if not (
                loop and subscripts and bounded and subscripts[-1].key == loop.variable and loop.step is None
            ) or not all(flow.is_steady(bound, self._region.statements) for bound in (loop.lower, loop.upper)):
                ranges.add("")
                break
            ranges.add(f"({':,' * (len(shape) - 1)}{loop.lower.code}:{loop.upper.code})")
        if len(ranges) > 1 or "" in ranges:
            message = f"`{item.text}` has an assumed size, and it is not clear how much of it the region uses"
            raise item.place.refusal("cannot-map", message, "declare its last extent")
        return ranges.pop()


def mark_strided(mapped: list[MappedItem]) -> None:
    """For OpenMP, where ifx maps as much memory from the start of a strided array as a contiguous one would take.

    That does no harm within an array that is mapped whole, so one that may lie in another is left alone.
    """
    arrays = [(each, each.item.symbol) for each in mapped if each.item.symbol and each.item.symbol.rank]
    holders = {symbol.type.keyword for each, symbol in arrays if _may_hold_others(each, symbol) and symbol.type}
    for each, symbol in arrays:
        is_aimed = each.item.level > 0 and len(each.item.links) == 1  # by the driver, at another of its variables
        may_be_held = each.reached.shares_memory and symbol.type and symbol.type.keyword in holders
        if _may_be_strided(symbol) and not (is_aimed or may_be_held):
            tests = tuple(test for attribute, test in STATUS_TESTS.items() if attribute in symbol.attributes)
            each.reached = replace(each.reached, strided_name=each.item.text, status_tests=tests)


def _may_be_strided(array: Symbol) -> bool:
    is_open = isinstance(first := array.shape[0], Range) and first.upper is None
    return is_open and array.attributes.isdisjoint(("contiguous", "allocatable"))


def _may_hold_others(mapped: MappedItem, array: Symbol) -> bool:
    return mapped.reached.shares_memory and not _may_be_strided(array)


class Counters:
    """The loop variables that a driver gets for mapping the members of arrays of objects."""

    def __init__(self, new_name: Callable[[], NameMaker]) -> None:
        self._new_name = cache(new_name)
        self.names: list[str] = []

    def name(self, depth: int) -> str:
        while len(self.names) <= depth:
            self.names.append(self._new_name()("loki_element"))
        return self.names[depth]
