"""Cuts pieces out of a failing case for as long as it fails in the same way."""

from column_kernels.cases import generate
from column_kernels.checking import batches, failures_of


def reduced(failure):
    """Each round tries some cuts, all in one batch, and goes on with the shortest case that still fails."""
    for cuts_for in (_all_but_one, _one):
        while smaller := _smaller(failure, cuts_for(failure.case.pieces)):
            failure = min(smaller, key=lambda found: _length(found.case))
    return failure


def _all_but_one(paths):
    """Most faults need one piece, those around it and the form of the driver."""
    pieces = [path for path in paths if path[-1].isdigit()]
    return [{path: "drop" for path in pieces if not kept.startswith(path)} for kept in pieces]


def _one(paths):
    return [*({path: way} for path in paths for way in ("drop", "unwrap")), dict.fromkeys(paths, "plain")]


def _smaller(failure, cuts):
    case = failure.case
    distinct = {tuple(generate(case.seed, case.cuts | cut, "0").files.values()): cut for cut in cuts}
    trials = [generate(case.seed, case.cuts | cut, f"{case.seed}_{n}") for n, cut in enumerate(distinct.values())]
    trials = [trial for trial in trials if _length(trial) < _length(case)]
    found = [found for batch in batches(trials, len(cuts) + 1) for found in failures_of(batch)]
    return [candidate for candidate in found if candidate.kind == failure.kind]


def _length(case):
    return len("".join(generate(case.seed, case.cuts, "0").files.values()))
