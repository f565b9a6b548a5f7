"""Infers what a configuration must say of a model from its block loops. None of it can make a conversion wrong."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.analysis import Mode, Project, Symbol, Target
from loki_offload.fortran import Call, Expression, Loop, Range, Reference, Routine
from loki_offload.scheduler.regions.search import Search
from loki_offload.survey.blocks import cuts_in, hands_out_blocks, indices_of, is_bulk, view_updates

_Votes = defaultdict[tuple[str, str], Counter[str]]  # by dimension and key
_EXTENT = re.compile(r"((?:[a-z]\w*%)*[a-z]\w*)(?:[+-]\d+)?", re.ASCII)
_KEYS = {
    "horizontal": ("index", "size", "lower", "upper"),
    "vertical": ("index", "size"),
    "block_dim": ("index", "size"),
}


@dataclass(frozen=True)
class Inferred:
    dimensions: dict[str, dict[str, list[str]]]
    field_group_types: list[str]
    disable: list[str]
    spans_routines: bool  # within one routine, data stays on the device anyway


def infer(project: Project) -> Inferred:
    """Loops with OpenMP or marks tell most. Only if none of them hands out blocks are the others looked at."""
    loops = _block_loops(Search(project, True, lambda loop, _: False, ["$omp"]))
    loops = loops or _block_loops(Search(project, True, hands_out_blocks))
    votes: _Votes = defaultdict(Counter)
    for loop in loops:
        _vote(loop, project, votes)
    groups = (group.symbol for loop in loops for _, group in view_updates(loop, project))
    types = {symbol.type.name for symbol in groups if symbol and symbol.type}
    dimensions = _elected(votes)
    for sizes in (keys["size"] for name, keys in dimensions.items() if name != "block_dim" and "size" in keys):
        given = (each.arguments.get(size) for loop in loops for each in _kernels(loop, project) for size in sizes)
        taken = {name for keys in dimensions.values() for names in keys.values() for name in names}
        sizes += [
            name
            for name in dict.fromkeys(name for each in given for name in _fixed(each, project))
            if name not in taken
        ]
    timers = {name for loop in loops for name in _timers(loop, project)}
    drivers = project.call_tree.with_role("driver")
    spans_routines = any(loop.enclosing(Routine) not in drivers for loop in loops)
    return Inferred(dimensions, sorted(types), sorted(timers), spans_routines)


def _block_loops(search: Search) -> list[Loop]:
    project = search.project
    loops = (loop for find in search.finds for loop in find.stretch.loops if loop.control)
    return [loop for loop in loops if any(cuts_in(loop, project)) or any(view_updates(loop, project))]


def _vote(loop: Loop, project: Project, votes: _Votes) -> None:
    """Each array that is handed to a kernel has a vote, so that the physics outweighs any loop over something else."""
    cuts = list(cuts_in(loop, project))
    chosen = [cut.subscript for cut in cuts]
    chosen += (
        each.key
        for call, _ in view_updates(loop, project)
        for each in call.arguments[:1]
        if each.key in indices_of(loop)
    )
    for index in chosen:
        votes["block_dim", "index"][index] += 1
        if loop.step:
            votes["horizontal", "size"].update(_names(loop.step))
        elif index == loop.variable:
            votes["block_dim", "size"].update(_names(loop.upper))
    for cut in cuts:
        step = cut.designator.steps[-1]
        if step.symbol and step.subscripts and step.subscripts[-1].key == cut.subscript:
            *inner, last = step.symbol.shape or [None]
            votes["block_dim", "size"].update(_names(last))
            for name, extent in zip(_KEYS, inner[:2], strict=False):
                votes[name, "size"].update(_names(extent))
    for target in _kernels(loop, project):
        _vote_in_kernel(target, project, votes)


def _kernels(loop: Loop, project: Project) -> Iterator[Target]:
    calls = (project.invocation(call.callee) for call in loop.find(Call))
    return (target for call in calls if call and not project.excludes(call) for target in call.targets)


def _fixed(size: Expression | None, project: Project) -> list[str]:
    """The driver's name for a size that it passes, unless that is worked out for each block."""
    loop = size.statement.enclosing(Loop) if size else None
    written = {str(each.variable) for each in project.accesses(loop) if each.mode & Mode.WRITE} if loop else set()
    return [name for name in _names(size) if name not in written]


def _vote_in_kernel(target: Target, project: Project, votes: _Votes, depth: int = 3) -> None:
    """By the extents of the arrays that it is given, and by the loops over them, here or a few calls down."""
    kernel = target.routine
    symbols = project.scope(kernel).symbols
    arrays = {name: symbols[name] for name in target.arguments if name in symbols and symbols[name].rank > 1}
    for array in arrays.values():
        for dimension, extent in zip(("horizontal", "vertical"), array.shape, strict=False):
            votes[dimension, "size"].update(_names(extent))
    if kernel.is_interface:
        return
    loops = list(_loops_over(arrays, kernel))
    for dimension, loop in loops:
        votes[dimension, "index"][loop.variable] += 1
        if dimension == "horizontal" and not loop.step:
            votes[dimension, "lower"].update(name for name in _names(loop.lower) if name in kernel.dummies)
            votes[dimension, "upper"].update(name for name in _names(loop.upper) if name in kernel.dummies)
    for call in project.summaries.invocations(kernel) if depth and not loops else ():
        for inner in (each for each in call.targets if any(given.key in arrays for given in each.arguments.values())):
            _vote_in_kernel(inner, project, votes, depth - 1)


def _loops_over(arrays: dict[str, Symbol], kernel: Routine) -> Iterator[tuple[str, Loop]]:
    for loop in (each for each in kernel.find(Loop) if each.control):
        parts = (part for statement in loop.executed for each in statement.expressions for part in each.find(Reference))
        given = (each.parts[0].arguments or () for each in parts if each.parts[0].name in arrays)
        found = (
            dimension
            for subscripts in given
            for dimension, subscript in zip(("horizontal", "vertical"), subscripts, strict=False)
            if subscript.key == loop.variable
        )
        if dimension := next(found, None):
            yield dimension, loop


def _names(extent: Expression | None) -> list[str]:
    """The variable of an extent such as `klev`, `0:klev` or `klev+1`."""
    extent = extent.upper if isinstance(extent, Range) else extent
    found = _EXTENT.fullmatch(extent.key) if extent else None
    return [found[1]] if found else []


def _elected(votes: _Votes) -> dict[str, dict[str, list[str]]]:
    """The names with at least a quarter of the winner's votes. Each goes to the one dimension where it has most."""
    elected: dict[str, dict[str, list[str]]] = {}
    for dimension, keys in _KEYS.items():
        rivals = [counter for (other, _), counter in votes.items() if other != dimension]
        for key in keys:
            ranked = votes[dimension, key].most_common()
            names = [
                name
                for name, count in ranked
                if 4 * count >= ranked[0][1] and all(count > rival[name] for rival in rivals)
            ]
            if names:
                elected.setdefault(dimension, {})[key] = names
    return elected


def _timers(loop: Loop, project: Project) -> Iterator[str]:
    """Calls that keep accounts of their own: they get no array or block, and the work uses nothing that they set."""
    indices = {cut.subscript for cut in cuts_in(loop, project)} or set(indices_of(loop)[:2])
    work = [each for each in loop.executed if any(map(is_bulk, project.effects(each).accesses))]
    used = {access.variable.root for access in project.accesses(*work)}
    for call in (each for each in loop.find(Call) if each not in work):
        invocation = project.invocation(call.callee)
        written = {each.variable.root for each in project.effects(call).accesses if each.mode & Mode.WRITE}
        is_own = written and written.isdisjoint(used) and indices.isdisjoint(each.key for each in call.arguments)
        if work and is_own and invocation and not (invocation.intrinsic or project.excludes(invocation)):
            yield f"*%{call.name}" if invocation.object else call.name
