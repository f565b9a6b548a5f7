"""Writes the directives that open and close a region."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from loki_offload.analysis import Flow, NameMaker, Placement, Project, Proof, Region, intrinsic_name
from loki_offload.directives import neutral
from loki_offload.fortran import Range, compiled_when, under
from loki_offload.transformations.data_offload.items import Item
from loki_offload.transformations.field_api import guarded
from loki_offload.transformations.syntax import STATUS_TESTS, indented

_CLAUSES = ("in", "inout", "out", "create", "present")
_FUNCTION = re.compile(r"\w+(?=\()")


@dataclass(eq=False)
class Mapping:
    """An item with its neutral clause: in, inout, out, create, present or deviceptr.

    `around` holds the IF and DO statements needed to reach a member of an optional object or of an array of objects.
    """

    item: Item
    clause: str
    text: str
    around: tuple[str, ...]
    compiled: str
    intrinsic: Callable[[str], str]  # the name by which the driver can call one
    proof: Proof | None = None  # the attempt to show that its old values do not matter

    @property
    def test(self) -> str:
        """The run-time test that `out` depends on."""
        return self.proof.test() if self.proof and self.clause == "out" else ""

    @property
    def failure(self) -> str:
        """The opposite of `test`, in which all that has brackets is an intrinsic, in the words of the driver."""
        return f".not. ({_FUNCTION.sub(lambda name: self.intrinsic(name[0]), self.test)})"

    def within(self, directive: str) -> list[str]:
        lines = [directive]
        for statement in reversed(self.around):
            looped = [statement, *indented(lines), "end do"]
            lines = looped if statement.startswith("do ") else guarded([statement], lines)
        return lines


class Mapper:
    def __init__(self, region: Region, project: Project, placement: Placement, counters: Counters) -> None:
        self._region, self._project, self._placement, self._counters = region, project, placement, counters

    def mapping(self, item: Item, clause: str) -> Mapping:
        parts: list[str] = []
        around: list[str] = []
        intrinsic = partial(intrinsic_name, place=self._region.routine, scopes=self._project.scopes)
        for link in item.links[:-1]:
            path = "%".join([*parts, link.spelling])
            attributes = link.symbol.attributes if link.symbol else set()
            tests = (test for attribute, test in STATUS_TESTS.items() if attribute in attributes)
            around += [f"{intrinsic(test)}({path})" for test in tests]
            element = link.element
            if link.symbol and link.symbol.rank and not element:
                loops = sum(statement.startswith("do ") for statement in around)
                names = [self._counters.name(loops + dim) for dim in range(link.symbol.rank)]
                lower, upper = intrinsic("lbound"), intrinsic("ubound")
                around += [
                    f"do {name} = {lower}({path},{dim}), {upper}({path},{dim})" for dim, name in enumerate(names, 1)
                ]
                element = f"({','.join(names)})"
            parts.append(link.spelling + element)
        text = "%".join([*parts, item.links[-1].spelling]) + self._section(item)
        places = (access.statement.conditions for access in item.accesses)
        compiled = compiled_when(places, self._region.opening.conditions)
        return Mapping(item, clause, text, tuple(around), compiled, intrinsic)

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


class Counters:
    """The loop variables that a driver gets for mapping the members of arrays of objects."""

    def __init__(self, new_name: Callable[[], NameMaker]) -> None:
        self._new_name = cache(new_name)
        self.names: list[str] = []

    def name(self, depth: int) -> str:
        while len(self.names) <= depth:
            self.names.append(self._new_name()("loki_element"))
        return self.names[depth]


def region_lines(mappings: list[Mapping]) -> tuple[list[str], list[str]]:
    """The lines that open a region and those that close it. There is always a structured directive among them."""
    opening, closing = data_lines(mappings)
    if not any(not each.compiled and not each.around for each in mappings):
        return [neutral("structured-data"), *opening], [*closing, neutral("end structured-data")]
    return opening, closing


def data_lines(mappings: list[Mapping], structured: bool = True) -> tuple[list[str], list[str]]:
    """A parent and its member may not share a directive."""
    groups: dict[tuple[int, str, tuple[str, ...], bool], list[Mapping]] = {}
    for each in mappings:
        groups.setdefault((each.item.level, each.compiled, each.around, each.clause == "deviceptr"), []).append(each)
    opening: list[str] = []
    closing: list[str] = []
    for (_, compiled, around, is_device_pointer), group in sorted(groups.items(), key=lambda each: each[0][:2]):
        texts = {clause: [m.text for m in group if m.clause == clause] for clause in _CLAUSES}
        tested: dict[str, list[str]] = {}
        for each in (each for each in group if each.test):
            tested.setdefault(each.failure, []).append(each.text)
        if is_device_pointer:
            first, last = [neutral("device-ptr", {"vars": [m.text for m in group]})], [neutral("end device-ptr")]
        elif around or not structured:
            # What fails its test is uploaded first. The reference that this takes goes once it is mapped again.
            enter = {"in": texts["in"] + texts["inout"], "create": texts["out"] + texts["create"]}
            leave = {"out": texts["inout"] + texts["out"], "delete": texts["in"] + texts["create"]}
            first = [neutral("unstructured-data", {"in": names, "if": [test]}) for test, names in tested.items()]
            first += group[0].within(neutral("unstructured-data", enter))
            first += [
                neutral("exit unstructured-data", {"delete": names, "if": [test]}) for test, names in tested.items()
            ]
            last = group[0].within(neutral("exit unstructured-data", leave))
        else:
            # Where a test fails, the outer directive copies both ways, and the inner one finds the data there.
            first = [neutral("structured-data", {"inout": names, "if": [test]}) for test, names in tested.items()]
            first.append(neutral("structured-data", texts))
            last = [neutral("end structured-data")] * len(first)
        opening, closing = opening + under(compiled, first), under(compiled, last) + closing
    return opening, closing
