"""The neutral directives that put a driver's data on the device."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

from loki_offload.analysis import Designator, Placement, Project, Region, Variable
from loki_offload.directives import clauses_of, neutral, neutral_name
from loki_offload.fortran import (
    Construct,
    Directive,
    Element,
    Expression,
    If,
    Loop,
    Routine,
    Statement,
    compiled_when,
    parse_expression,
    under,
)
from loki_offload.transformations.syntax import indented, region_ends

ALLOCATING = ("in", "inout", "out", "create")
_DATA_CLAUSES = (*ALLOCATING, "present", "delete", "host", "device", "vars", "attach", "detach", "deviceptr")
LAUNCHES = ("loop gang", "loop gang vector", "serial")


@dataclass(frozen=True, eq=False)
class Mapped:
    """One item of a data clause."""

    directive: Directive
    clause: str
    node: Expression
    designator: Designator | None

    @property
    def variable(self) -> Variable | None:
        return self.designator.variable if self.designator else None

    @property
    def allocates(self) -> bool:
        return self.clause in ALLOCATING and neutral_name(self.directive) != "exit unstructured-data"

    def repeated(self, lines: list[str], place: Element) -> list[str]:
        """Lines for another place, under the conditions and loops that the directive has and that place has not."""
        for construct in self.directive.ancestors():
            if construct.holds(place):
                break
            if not _only_directives(construct):
                message = f"it is not certain how much of `{self.node.code}` is on the device at the block loop"
                way_out = "map it with `!$loki structured-data` around the loop"
                raise self.node.refusal("cannot-stream", message, way_out, f"the loop is at {place.location}")
            closing = "end do" if isinstance(construct, Loop) else "end if"
            lines = [construct.header.code, *indented(lines), closing]
        return under(compiled_when([self.directive.conditions], place.conditions), lines)


class Mappings:
    def __init__(self, driver: Routine, project: Project) -> None:
        self.directives = [each for each in driver.find(Directive) if neutral_name(each)]
        self.items = [item for directive in self.directives for item in _items_of(directive, project)]
        self.closing = region_ends(self.directives)
        regions = [Region(driver, first, last) for first, last in self.closing.items() if first.branch is last.branch]
        self.regions = [each for each in regions if not any(other.holds(each.opening) for other in regions)]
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

    def held_at(self, loop: Loop, launch: Directive | None) -> list[Mapped]:
        """The items that are mapped while a loop runs, parents before their members."""
        return [item for item in self.items if item.directive is launch or self._lasts_until(item, loop)]

    def _lasts_until(self, item: Mapped, loop: Loop) -> bool:
        directive = item.directive
        if directive.start > loop.start:
            return False
        if directive in self.closing:
            return self.closing[directive].start > loop.start
        exits = (each for each in self.items if neutral_name(each.directive) == "exit unstructured-data")
        return neutral_name(directive) == "unstructured-data" and not any(
            each.node.key == item.node.key and directive.start < each.directive.start < loop.start for each in exits
        )


def rewritten(
    directive: Directive, dropped: Collection[int] = (), extra: Mapping[str, Iterable[str]] | None = None
) -> str:
    """A neutral directive without the items that start at some offsets, and with further clauses."""
    name = neutral_name(directive)
    lists: dict[str, list[str]] = {}
    flags = []
    for clause in clauses_of(directive):
        if clause.items is None:
            flags += [] if clause.name in name.split() else [clause.name]
        elif clause.name in _DATA_CLAUSES:
            lists.setdefault(clause.name, []).extend(each.code for each in clause.items if each.start not in dropped)
        else:
            flags.append(clause.node.code)
    for clause_name, items in (extra or {}).items():
        lists.setdefault(clause_name, []).extend(items)
    return " ".join([neutral(name, lists), *flags])


def _items_of(directive: Directive, project: Project) -> Iterator[Mapped]:
    for clause in clauses_of(directive):
        for item in clause.items or () if clause.name in _DATA_CLAUSES else ():
            expression = None if item.key.startswith("/") else parse_expression(directive, item.begin, item.stop)
            yield Mapped(directive, clause.name, item, project.resolve(expression) if expression else None)


def _only_directives(construct: Construct) -> bool:
    inner = (each for each in construct.body if not isinstance(each, Directive))
    plain = isinstance(construct, If | Loop) and len(construct.branches) == 1
    return plain and all(isinstance(each, Construct) and _only_directives(each) for each in inner)
