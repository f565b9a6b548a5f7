"""Decides whether some iterations can run side by side. Whatever there is no rule for is a dependence."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from loki_offload.analysis.dataflow.mentions import Mentions
from loki_offload.analysis.dependence.privatisation import Inflow, Iterations, Privatisation
from loki_offload.analysis.dependence.touches import Touch, common_operator
from loki_offload.analysis.names.derived_types import holds_pointers
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.fortran.jumps import jumps_out
from loki_offload.fortran.nodes import Node, Statement
from loki_offload.fortran.units import Routine

Cause = Literal[
    "jump",  # control leaves the loop
    "elements",  # the subscripts do not keep the iterations apart
    "shared",  # every iteration writes a variable of which it cannot have a copy
    "reduction",  # into something other than a scalar variable of the routine
    "carried",  # an iteration may read what an earlier one wrote
    "live",  # later code may read what the last one wrote
    "counter",  # later code may read the variable of the loop
]


class Dependence(NamedTuple):
    """`write` is missing for a jump and a counter. `other` is the jump, or the access that may meet the write."""

    cause: Cause
    write: Touch | None
    other: Node


class Partition(Protocol):
    """How subscripts share arrays out among the iterations."""

    def key(self, touch: Touch) -> Hashable:
        """Equal for touches that reach the same elements, so that one can stand for all."""

    def are_apart(self, write: Touch, other: Touch) -> bool:
        """Whether two different iterations surely reach different elements by these touches."""

    def follows_iteration(self, touch: Touch) -> bool:
        """Whether a subscript gives each iteration a part of its own, so that the variable is no scratch space."""


@dataclass
class Verdict:
    """With no dependences, the lists say what the directive needs. A `firstprivate` copy starts with the old value."""

    dependences: list[Dependence] = field(default_factory=list)
    private: list[Symbol] = field(default_factory=list)
    firstprivate: dict[Symbol, Node] = field(default_factory=dict)  # each with a read that needs that
    reductions: dict[Symbol, str] = field(default_factory=dict)
    partitioned: dict[Variable, list[Touch]] = field(default_factory=dict)


def can_run_in_parallel(
    iterations: Iterations,
    written: Mapping[Variable, list[Touch]],
    partition: Partition,
    privatisation: Privatisation,
    is_outermost: bool = False,
) -> Verdict:
    """`written` has the touches of all that the iterations write, as `by_variable` gives them.

    For the `is_outermost` loop of a launch, the host works out the last values of scalars, and may hold a reduction's
    variable anywhere.
    """
    verdict, mentions = Verdict(), privatisation.values.mentions
    routine = mentions.routine
    is_whole_call = iterations.body == (routine,)

    def is_kept_elsewhere(root: Symbol) -> bool:
        return is_outermost and not (root.rank or root.is_derived or root.is_global)

    jumps = () if is_whole_call else jumps_out(iterations.body, iterations.loop)
    verdict.dependences += (Dependence("jump", None, jump) for jump in jumps)
    conflicts: dict[Symbol, dict[Variable, tuple[Touch, Touch]]] = {}
    for variable, touches in written.items():
        if conflict := next(_conflicts(touches, partition), None):
            conflicts.setdefault(variable.root, {})[variable] = conflict
        else:
            verdict.partitioned[variable] = touches
    in_parts = {variable.root for variable in verdict.partitioned}
    for root, pairs in conflicts.items():
        touches = [touch for variable in pairs for touch in written[variable]]
        write, other = next(iter(pairs.values()))
        is_copyable = _is_own(root, routine) or is_kept_elsewhere(root)
        if iterations.loop and (operator := common_operator(touches)):
            is_scalar = not (root.rank or root.is_derived)
            if not (is_scalar and (is_outermost or (is_copyable and not root.is_indirect))):
                verdict.dependences.append(Dependence("reduction", write, other.place))
            else:
                verdict.reductions[root] = operator
        elif any(map(partition.follows_iteration, touches)) or (root.rank and not is_copyable):
            verdict.dependences.append(Dependence("elements", write, other.place))
        elif not is_copyable or root in in_parts or not _can_be_copied(root, touches, mentions):
            verdict.dependences.append(Dependence("shared", write, other.place))
        elif is_whole_call or (iterations.holds(root.owner) and not root.is_saved):
            verdict.private.append(root)
        else:
            _privatise(root, touches, iterations, privatisation, verdict, is_kept_elsewhere(root))
    counter = privatisation.values.project.resolve(iterations.loop.control[0]) if iterations.loop else None
    if counter and not is_outermost and (read := privatisation.read_after(counter.root, iterations)):
        verdict.dependences.append(Dependence("counter", None, read))
    return verdict


def _conflicts(touches: list[Touch], partition: Partition) -> Iterator[tuple[Touch, Touch]]:
    """The pairs of a write and another touch that two iterations may meet in."""
    distinct: dict[Hashable, Touch] = {}
    for touch in touches:
        distinct.setdefault((touch.writes, partition.key(touch)), touch)
    kinds = distinct.values()
    for write in (touch for touch in kinds if touch.writes):
        yield from ((write, other) for other in kinds if not partition.are_apart(write, other))


def _is_own(root: Symbol, routine: Routine) -> bool:
    return root.is_local_to(routine) or ("value" in root.attributes and root.owner is routine)


def _can_be_copied(root: Symbol, touches: list[Touch], mentions: Mentions) -> bool:
    """A copy holds all the data, and no touch gets at the original under another name."""
    is_inside = "pointer" not in root.attributes and (bool(root.rank) or not root.is_indirect)
    has_parts_outside = root.is_derived and holds_pointers(root, ("pointer", "allocatable"))
    dummies = (touch.access.dummy for touch in touches if touch.access.dummy)
    needs_descriptor = any("allocatable" in dummy.attributes for dummy in dummies)  # which a slice does not have
    is_named = all(touch.access.designator for touch in touches)
    return is_inside and is_named and not (has_parts_outside or mentions.shares_storage(root) or needs_descriptor)


def _privatise(
    root: Symbol,
    touches: list[Touch],
    iterations: Iterations,
    privatisation: Privatisation,
    verdict: Verdict,
    is_kept_elsewhere: bool,
) -> None:
    def flows(analysis: Privatisation) -> tuple[Inflow, Statement | None]:
        inflow = analysis.inflow(root, iterations)
        return inflow, None if inflow.carried or is_kept_elsewhere else analysis.read_after(root, iterations)

    inflow, read = flows(privatisation)
    if iterations.loop and root.name in privatisation.promised:
        inflow, read = Inflow(inflow.inherited), None
    elif iterations.loop and (inflow.carried or read or (inflow.inherited and not (root.rank or root.is_derived))):
        closer, later = flows(privatisation.by_case)
        inflow, read = (inflow, read) if closer.carried or later else (closer, None)
    write = next(touch for touch in touches if touch.writes)

    def place_in(statement: Node) -> Node:
        return next(
            (touch.own_place for touch in touches if touch.statement is statement and not touch.writes), statement
        )

    if inflow.carried:
        verdict.dependences.append(Dependence("carried", write, place_in(inflow.carried)))
    elif read:
        verdict.dependences.append(Dependence("live", write, read))
    else:
        verdict.private.append(root)
        if inflow.inherited:
            verdict.firstprivate[root] = place_in(inflow.inherited)
