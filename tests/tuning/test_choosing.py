"""The order of the search, and when a difference counts."""

import random

import pytest

from loki_offload.tuning.noise import is_clearly_lower
from loki_offload.tuning.space import Space, split_values


def share_of_races_won(gain):
    """By either side, within 20 runs, with noise of 5% and now and then a run that takes twice as long."""
    chance, wins = random.Random(1), [0, 0]
    for _ in range(400):
        fast, slow = [], []
        for _ in range(20):
            for times, mean in ((fast, 1 - gain), (slow, 1)):
                times.append(chance.gauss(mean, 0.05) * (2 if chance.random() < 0.05 else 1))
            verdicts = [is_clearly_lower(fast, slow), is_clearly_lower(slow, fast)]
            if any(verdicts):
                wins[verdicts.index(True)] += 1
                break
    return [count / 400 for count in wins]


def test_noise_is_rarely_taken_for_a_difference():
    assert sum(share_of_races_won(0)) < 0.05


def test_a_real_difference_is_found():
    right, wrong = share_of_races_won(0.1)
    assert right > 0.95
    assert wrong == 0


def test_every_candidate_comes_once_and_the_nearest_first():
    space, centre = Space({"a": ("1", "2", "3"), "b": ("x",), "c": ("u", "v")}), ("2", "x", "v")
    order = ["".join(candidate) for candidate in space.around(centre)]
    assert order == ["2xv", "1xv", "3xv", "2xu", "1xu", "3xu"]


@pytest.mark.parametrize(
    ("text", "values"),
    [("32, 64,32,", ("32", "64")), ("min(a,b)*8,[a, b],'x,y'", ("min(a,b)*8", "[a, b]", "'x,y'")), ("''", ("''",))],
)
def test_values_are_split_at_bare_commas(text, values):
    assert split_values(text) == values
