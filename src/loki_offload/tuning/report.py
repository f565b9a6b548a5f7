"""What `tune` tells of its progress and its result."""

from __future__ import annotations

import statistics

from loki_offload.tuning.journal import Trial
from loki_offload.tuning.search import Standings
from loki_offload.tuning.space import Candidate


def progress(standings: Standings, candidate: Candidate, unit: str) -> str:
    trial, space = standings.trials[candidate], standings.space
    head = f"[{len(standings.trials)}/{space.size}] {space.label(candidate)}: "
    if (twin := standings.candidate_of(trial)) != candidate:
        return f"{head}the same program as {space.label(twin)}"
    if trial.failure:
        return "\n    ".join([f"{head}dropped, as {trial.failure}", *trial.details])
    return f"{head}{trial.figures[-1]:.4g} {unit}".rstrip() + f" (run {len(trial.figures)})"


def table(standings: Standings, unit: str) -> list[str]:
    """A row for each candidate that was tried, the best first."""
    ranking, contenders = standings.ranking(), standings.contenders()
    rows = [[*standings.space.values, "runs", f"median {unit}".rstrip(), "range", "/ best", ""]]
    for trial in ranking:
        twins = [candidate for candidate, each in standings.trials.items() if each is trial]
        best, figures = _median(ranking[0]), trial.figures
        ratio = f"{_median(trial) / best:.2f}" if best > 0 else ""
        numbers = [str(len(figures)), f"{_median(trial):.4g}", f"{min(figures):.4g} to {max(figures):.4g}", ratio]
        remark = "best" if trial is ranking[0] else "within the noise" if trial in contenders else ""
        rows += [[*twins[0], *numbers, remark], *([*twin, *[""] * 4, "the same program"] for twin in twins[1:])]
    dropped = ((candidate, trial) for candidate, trial in standings.trials.items() if trial.failure)
    rows += [[*candidate, *[""] * 4, f"dropped: {trial.failure}"] for candidate, trial in dropped]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def verdict(standings: Standings, finished: bool) -> list[str]:
    """There must be a candidate that is still in."""
    space, (leader, *rivals) = standings.space, standings.contenders()
    label = space.label(standings.candidate_of(leader))
    if rivals:
        others = "1 other candidate is" if len(rivals) == 1 else f"{len(rivals)} other candidates are"
        lines = [f"no clear winner: {label} has the best median, but {others} within the noise"]
    elif len(standings.ranking()) > 1:
        lines = [f"the winner is {label}, clear of the noise"]
    else:
        lines = [f"the winner is {label}, as no other program was timed"]
    if not finished:
        lines.append(f"the time budget ran out, with {len(standings.trials)} of {space.size} candidates tried")
    return lines


def _median(trial: Trial) -> float:
    return statistics.median(trial.figures)
