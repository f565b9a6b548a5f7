"""Chooses what to run next.

The space is small and a run is dear, so the search is by coordinates: it tries the neighbours of the best candidate so
far, and then ever more distant ones, until none is left or only the time for repeats. Then those that are not clearly
worse than the leader take turns, so that a change in the machine's load falls on all alike.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from loki_offload.tuning.bench import Bench, OutOfTime
from loki_offload.tuning.journal import Trial
from loki_offload.tuning.noise import is_clearly_lower
from loki_offload.tuning.space import Candidate, Space, filled

_SHARE_FOR_REPEATS = 0.3


@dataclass
class Standings:
    """`trials` are those of the candidates that have been tried, in that order."""

    space: Space
    higher_is_better: bool
    trials: dict[Candidate, Trial] = field(default_factory=dict)

    def candidate_of(self, trial: Trial) -> Candidate:
        """The first of those that share it."""
        return next(candidate for candidate, each in self.trials.items() if each is trial)

    def ranking(self) -> list[Trial]:
        """The trials that are still in, the best first."""
        timed = (each for each in dict.fromkeys(self.trials.values()) if each.figures and not each.failure)
        return sorted(timed, key=lambda trial: statistics.median(self._costs(trial)))

    def contenders(self) -> list[Trial]:
        """The leader, and those that it is not clear of."""
        ranking = self.ranking()
        return [each for each in ranking if not is_clearly_lower(self._costs(ranking[0]), self._costs(each))]

    def _costs(self, trial: Trial) -> list[float]:
        return [-each for each in trial.figures] if self.higher_is_better else trial.figures


def search(standings: Standings, bench: Bench, most_runs: int, show: Callable[[Candidate], None]) -> bool:
    """Fill in the standings, and say whether that was finished within the budget. `show` is told of each result."""
    space = standings.space
    repeats_from = bench.deadline - _SHARE_FOR_REPEATS * (bench.deadline - time.monotonic())
    try:
        bench.take_reference(_first_commands(space, bench.method.recipe.run_command))
        while True:
            untried, unsettled = _nearest_untried(standings), _least_run_contender(standings, most_runs)
            if unsettled and (untried is None or time.monotonic() > repeats_from):
                bench.run(unsettled)
                show(standings.candidate_of(unsettled))
            elif untried:
                trial = bench.trial_for(space.settings(untried))
                if not (trial.figures or trial.failure):
                    bench.run(trial)
                standings.trials[untried] = trial
                show(untried)
            else:
                return True
    except OutOfTime:
        return False


def _first_commands(space: Space, command: str) -> list[str]:
    """Those of the first candidate and its neighbours."""
    near = replace(space, exhaustive=False).around(space.first)
    return list(dict.fromkeys(filled(command, space.settings(each)) for each in near))


def _nearest_untried(standings: Standings) -> Candidate | None:
    ranking, space = standings.ranking(), standings.space
    centre = standings.candidate_of(ranking[0]) if ranking else space.first
    return next((each for each in space.around(centre) if each not in standings.trials), None)


def _least_run_contender(standings: Standings, most_runs: int) -> Trial | None:
    contenders = standings.contenders()
    due = [each for each in contenders if len(each.figures) < most_runs] if len(contenders) > 1 else []
    return min(due, key=lambda trial: len(trial.figures), default=None)
