"""The stretches of one routine that a user would put a data region around."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from loki_offload.analysis import Mode, Project, Region, data_regions, parallel_around
from loki_offload.fortran import Directive, Element, InputOutput, Loop, Preprocessor, Routine, Statement
from loki_offload.passes import Dimension
from loki_offload.transformations.block_loops import block_loops_in

LoopTest = Callable[[Loop, Project], bool]
_SHARING = re.compile(r"(parallel\s*)?(do|loop)(\b|simd)")
_END_OF_SHARING = re.compile(r"end\s*(parallel\s*)?(do|loop)")
_TEAM = re.compile(r"(end\s*)?parallel(?!\s*(do|loop|sections|workshare))")


@dataclass(frozen=True, eq=False)
class Stretch:
    """Neighbouring elements: a block loop with its directives, a parallel region, or a region that has its `marks`."""

    routine: Routine
    body: list[Element]
    loops: list[Loop]
    marks: Region | None = None

    @property
    def statements(self) -> list[Statement]:
        return [statement for element in self.body for statement in element.find(Statement)]

    @property
    def head(self) -> Statement:
        """What messages point at."""
        return self.loops[0].header if self.loops else self.body[0].first

    def holds(self, element: Element) -> bool:
        return self.body[0].start <= element.start < self.body[-1].end


def marked_stretches(routine: Routine, project: Project) -> list[Stretch]:
    return [
        Stretch(routine, [each.opening, *each.body, each.closing], block_loops_in(routine, each.body, project), each)
        for each in data_regions(routine, project)
    ]


def stretches(routine: Routine, project: Project, is_block_loop: LoopTest) -> list[Stretch]:
    """In source order. Of nested loops the outermost is taken, unless the user has marked another."""
    found = marked_stretches(routine, project)
    for loop in (each for each in routine.find(Loop) if each.control):
        holder = next((each for each in found if each.holds(loop)), None)
        if holder and (holder.marks or any(each.holds(loop) for each in holder.loops)):
            continue
        if any(_is_mark(each, "data") or _is_mark(each, "driver-loop") for each in loop.find(Directive)):
            continue
        if (
            sharing_of(loop)
            or any(_is_mark(each, "driver-loop") for each in lead_of(loop))
            or is_block_loop(loop, project)
        ):
            if holder:
                holder.loops.append(loop)
                continue
            new = Stretch(routine, _extent(loop), [loop])
            found += [] if any(new.holds(each.body[0]) for each in found) else [new]
    return sorted(found, key=lambda each: each.body[0].start)


def over_blocks(blocks: Dimension, horizontal: Dimension) -> LoopTest:
    """Loops that fill arrays, and have the index or the count of blocks, or a block's width as their step."""

    def test(loop: Loop, project: Project) -> bool:
        counts = loop.variable in blocks.indices or _is_among(loop.upper.key, (*blocks.sizes, *blocks.uppers))
        strides = loop.step is not None and _is_among(loop.step.key, (*horizontal.sizes, *blocks.steps))
        return (counts or strides) and computes(loop, project)

    return test


def computes(loop: Loop, project: Project) -> bool:
    """Whether it writes an array or object, and is not there to read or write a file."""
    if any(isinstance(element, InputOutput) for element in loop.body):
        return False
    written = (access.variable for access in project.accesses(loop) if access.mode & Mode.WRITE)
    return any(each.members or each.root.rank or each.root.is_derived for each in written)


def lead_of(loop: Loop) -> Iterator[Directive]:
    """The directives just before a loop, in whichever preprocessor branch."""
    siblings = loop.branch.body if loop.branch else []
    for element in reversed(siblings[: siblings.index(loop)]):
        if not isinstance(element, Directive | Preprocessor):
            return
        if isinstance(element, Directive):
            if element.mask.startswith("end"):
                return
            yield element


def sharing_of(loop: Loop) -> list[Directive]:
    return [each for each in lead_of(loop) if _is_openmp(each, _SHARING)]


def _is_mark(directive: Directive, words: str) -> bool:
    return directive.starts_with("loki", words)


def _is_among(key: str, names: tuple[str, ...]) -> bool:
    return key in names or key.rpartition("%")[2] in names


def _is_openmp(element: Element, pattern: re.Pattern[str]) -> bool:
    return isinstance(element, Directive) and element.sentinel == "omp" and pattern.match(element.mask) is not None


def _extent(loop: Loop) -> list[Element]:
    """The outermost parallel region around a loop, or else the loop with the directives that cling to it."""
    team = None
    while (outer := parallel_around(team or loop)) and _is_openmp(outer, _TEAM):
        team = outer
    inner = team or loop
    assert inner.branch
    siblings = inner.branch.body
    first = last = siblings.index(inner)
    if team:
        last = _end_of_team(siblings, first)
    else:
        first = min((siblings.index(each) for each in lead_of(loop) if _clings(each)), default=first)
        for index, element in enumerate(siblings[last + 1 :], last + 1):
            if _is_openmp(element, _END_OF_SHARING):
                last = index
            elif not isinstance(element, Preprocessor):
                break
    return _with_whole_conditionals(siblings, first, last)


def _clings(directive: Directive) -> bool:
    return _is_openmp(directive, _SHARING) or _is_mark(directive, "driver-loop")


def _end_of_team(siblings: list[Element], start: int) -> int:
    depth = 0
    for index, element in enumerate(siblings[start:], start):
        if _is_openmp(element, _TEAM):
            depth += -1 if element.first.mask.startswith("end") else 1
            if not depth:
                return index
    message = "this parallel region has no end in the same body"
    raise siblings[start].refusal("block-loop-form", message, "put `!$loki data` and `!$loki end data` around it")


def _with_whole_conditionals(siblings: list[Element], first: int, last: int) -> list[Element]:
    """The marks go outside the preprocessor branches that only choose among directives."""
    while True:
        depth, lowest = 0, 0
        for keyword in (each.keyword for each in siblings[first : last + 1] if isinstance(each, Preprocessor)):
            lowest = min(lowest, depth - keyword.startswith(("el", "endif")))
            depth += keyword.startswith("if") - (keyword == "endif")
        if not (depth or lowest):
            return siblings[first : last + 1]
        first, last = (first - 1, last) if lowest else (first, last + 1)
        if (
            first < 0
            or last == len(siblings)
            or not isinstance(siblings[first if lowest else last], Directive | Preprocessor)
        ):
            message = "a preprocessor branch has both a directive of a block loop and other code"
            raise siblings[max(first, 0)].refusal(
                "conditional-structure", message, "pass --cpp with your -D and -I flags"
            )
