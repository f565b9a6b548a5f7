"""The extents of what a region moves, in the driver's names, and the values of those names."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from loki_offload.analysis import Access, Mode, Placement, Project, Region, Symbol
from loki_offload.explanation.constants import Constants, declared_extent
from loki_offload.explanation.formulas import extent, tidied, value_of
from loki_offload.fortran import Assignment, Expression, Loop, Range, Routine
from loki_offload.passes import Dimension
from loki_offload.symbolic.computations import chain, computation, summed

_MAX_DEPTH = 20


class Sizes:
    """The values of a driver's names: given by the user, constant, or set by the driver's only assignment to them.

    `missing` collects the names that were asked for in vain. With a `guess`, those have that value.
    """

    def __init__(
        self,
        driver: Routine,
        region: Region | None,
        project: Project,
        constants: Constants,
        dimensions: Mapping[str, Dimension],
        given: Mapping[str, int],
        guess: int | None = None,
    ) -> None:
        self.driver, self.project, self.constants = driver, project, constants
        self._region, self._guess = region, guess
        self._given = dict(given)
        for dimension in dimensions.values():
            for value in (given[name] for name in dimension.sizes if name in given):
                self._given = {**dict.fromkeys(dimension.sizes, value), **self._given}
        blocks = dimensions.get("block_dim")
        self.blocks = blocks.sizes[0] if blocks and blocks.sizes else "nblocks"
        self.missing: dict[str, None] = {}
        self.asked: set[str] = {name for dimension in dimensions.values() for name in dimension.sizes}
        self._known: dict[str, tuple[int | None, tuple[str, ...]]] = {}  # each value, with the names that it lacks

    @cached_property
    def accesses(self) -> list[Access]:
        return self.project.accesses(*(self._region.body if self._region else self.driver.body))

    def __call__(self, name: str) -> int | None:
        if name not in self._known:
            self._known[name] = self._guess, (name,)  # for a definition that goes round in a circle
            earlier, self.missing = self.missing, {}
            try:
                self._known[name] = self._worked_out(name), tuple(self.missing)
            finally:
                self.missing = earlier
        value, missing = self._known[name]
        self.missing.update(dict.fromkeys(missing))
        return value

    def _worked_out(self, name: str) -> int | None:
        self.asked.add(name)
        value = self._given.get(name, self.constants.named(name, self.project.scope(self.driver)))
        if value is None and (formula := self.definition(name)):
            value = value_of(formula, self)
        elif value is None:
            self.missing[name] = None
        return self._guess if value is None else value

    def quietly(self, name: str) -> int | None:
        """The same, for a size that no total needs."""
        missing = dict(self.missing)
        value = self(name)
        self.missing = missing
        return value

    def definition(self, name: str) -> str | None:
        """How the driver works a name out. The block loop gives the number of blocks if nothing else does."""
        driver = self.driver
        setters = [each for each in driver.find(Assignment) if each.mask.partition("=")[0].strip() == name]
        if len(setters) == 1 and setters[0].parent is driver and name not in driver.dummies:
            return tidied(setters[0].value.code)
        loops = Placement(self._region, self.project).block_loops if self._region and name == self.blocks else []
        counts = {_trip_count(loop) for loop in loops if loop.control}
        return counts.pop() if len(counts) == 1 and name not in counts else None


def _trip_count(loop: Loop) -> str:
    if loop.step is None:
        return extent(loop.lower.code, loop.upper.code)
    lower, upper, step = (computation(bound.code) for bound in (loop.lower, loop.upper, loop.step))
    return tidied(str(chain([summed(("+", upper), ("-", lower), ("+", step)), step], "/")))


def view_extents(accesses: Sequence[Access], rank: int, project: Project, constants: Constants) -> list[str | None]:
    """What the kernels declare for an array that is passed to them whole in some dimensions, for each dimension."""
    return _extents(accesses, rank, project, constants, {}, _MAX_DEPTH)


def _extents(
    accesses: Sequence[Access],
    rank: int,
    project: Project,
    constants: Constants,
    passed_on: dict[Symbol, list[str | None]],
    depth: int,
) -> list[str | None]:
    found: list[str | None] = [None] * rank
    for access in accesses if depth else ():
        dummy, designator = access.dummy, access.designator
        if not (dummy and designator and access.invocation and isinstance(dummy.owner, Routine)):
            continue
        subscripts = designator.steps[-1].subscripts
        ranges = [index for index in range(rank) if not subscripts or isinstance(subscripts[index], Range)]
        target = next((each for each in access.invocation.targets if each.routine is dummy.owner), None)
        if target is None or len(ranges) != dummy.rank or len(subscripts or found) != rank:
            continue
        declared = [declared_extent(bound) for bound in dummy.shape]
        if None in declared:
            if dummy not in passed_on:
                passed_on[dummy] = declared
                inner = [each for each in project.summaries.accesses(dummy.owner) if each.variable.root is dummy]
                passed_on[dummy] = _extents(inner, dummy.rank, project, constants, passed_on, depth - 1)
            deeper = passed_on[dummy]
            declared = [own or below for own, below in zip(declared, deeper, strict=True)]

        def in_caller(name: str, dummy: Symbol = dummy, arguments: Mapping[str, Expression] = target.arguments) -> str:
            root, percent, members = name.partition("%")
            if root in arguments:
                return f"({arguments[root].code.lower()}{percent}{members})"
            value = constants.named(name, dummy.scope)
            return name if value is None else f"({value})"

        for index, text in zip(ranges, declared, strict=True):
            if text and (not subscripts or subscripts[index].key == ":"):
                found[index] = found[index] or tidied(text, in_caller)
        if None not in found:
            break
    return found


def innermost_cause(access: Access, mode: Mode, project: Project) -> Access:
    """Follow an access through the calls that it is an argument of, to the statement that reads or writes."""
    seen = {access.statement}
    for _ in range(_MAX_DEPTH):
        deeper = next((each for each in _in_callees(access, project) if each.mode & mode), None)
        if deeper is None or deeper.statement in seen:
            break
        seen.add(deeper.statement)
        access = deeper
    return access


def _in_callees(access: Access, project: Project) -> Iterator[Access]:
    for routine in access.invocation.routines if access.invocation else ():
        for each in project.summaries.accesses(routine):
            if each.variable.root is (access.dummy or access.variable.root):
                yield each


def without_subscripts(text: str) -> str:
    previous = ""
    while previous != text:
        previous, text = text, re.sub(r"\([^()]*\)|\s", "", text)
    return text.lower()
