"""Takes from the dependences of a column loop those that only carry a flag, an error status or its text."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from loki_offload.analysis import Designator, Variable
from loki_offload.analysis.dependence import Dependence, Iterations, Privatisation, Touch, Verdict, common_constant
from loki_offload.fortran import Jump, Statement

from ..model.device_code import Body, DeviceCode
from ..model.horizontal import Horizontal
from .statuses import Statuses, has_one_target, one_scalar


@dataclass
class Outcomes:
    """Each thread has a copy of these variables. The gang then takes those of the first column that failed.

    Each of the `flags` is only ever set to its constant. A jump has the status that a run must show to be set, if any.
    """

    flags: list[tuple[Designator, str]] = field(default_factory=list)
    statuses: list[Designator] = field(default_factory=list)
    texts: list[Designator] = field(default_factory=list)
    jumps: dict[Statement, str] = field(default_factory=dict)

    @property
    def may_fail(self) -> bool:
        return bool(self.statuses or self.jumps)


@dataclass
class ColumnVerdict(Verdict):
    outcomes: Outcomes = field(default_factory=Outcomes)


def with_outcomes(
    verdict: Verdict,
    iterations: Iterations,
    touches: Mapping[Variable, list[Touch]],
    flow: Privatisation,
    body: Body,
    code: DeviceCode,
) -> ColumnVerdict:
    """The dependences that are left, if any, are those that the user has to lift."""
    found = ColumnVerdict(**vars(verdict))
    if not verdict.dependences or iterations.body == (body,):
        return found  # the callers of a kernel for one column would not know
    statuses, horizontal, outcomes = Statuses.of(body, code), Horizontal.of(code), found.outcomes
    found.dependences, with_text = [], list[Dependence]()
    counter = code.project.resolve(iterations.loop.control[0]) if iterations.loop else None
    whole = [iterations.loop] if iterations.loop else iterations.body
    own = [*verdict.private, *verdict.reductions, *([counter.root] if counter else [])]
    for dependence in verdict.dependences:
        jump, group = dependence.other, touches[dependence.write.variable] if dependence.write else []
        in_columns = all(horizontal.loop_around(touch.statement) for touch in group if touch.writes)
        is_alone = group and sum(variable.root is group[0].variable.root for variable in touches) == 1
        scalar = one_scalar(group, whole, code) if is_alone else None
        if dependence.cause == "jump" and isinstance(jump, Jump) and horizontal.loop_around(jump):
            status = statuses.on_failure(jump) if has_one_target(jump) else None
            if status is not None and not any(flow.is_live_after(symbol, jump) for symbol in own):
                outcomes.jumps[jump] = status
                continue
        elif scalar and in_columns and (value := common_constant(group)):
            outcomes.flags.append((scalar, value))
            continue
        elif scalar and in_columns and statuses.is_status(scalar):
            outcomes.statuses.append(scalar)
            continue
        elif scalar and in_columns and statuses.is_message(scalar, group, whole):
            outcomes.texts.append(scalar)
            with_text.append(dependence)
            continue
        found.dependences.append(dependence)
    if outcomes.may_fail or outcomes.texts:
        outcomes.statuses += (flag for flag, _ in outcomes.flags if statuses.is_status(flag))
        outcomes.flags = [pair for pair in outcomes.flags if pair[0] not in outcomes.statuses]
    found.dependences += () if outcomes.may_fail else with_text
    return found
