"""Tells a real difference between two sets of timings from noise."""

from __future__ import annotations

import math
from collections.abc import Sequence

# In standard deviations of the rank sum. It is higher than for one test, as the question is put after every run.
_THRESHOLD = 2.8


def is_clearly_lower(low: Sequence[float], high: Sequence[float]) -> bool:
    """By the Mann-Whitney test, which one disturbed run cannot sway. That takes six runs of each; a wide gap, three."""
    if min(len(low), len(high)) < 3:
        return False
    spread = max(low) - min(low) + max(high) - min(high)
    if min(high) - max(low) > max(4 * spread, abs(max(low)) / 10):
        return True
    pairs = len(low) * len(high)
    lead = sum((one < other) - (one > other) for one in low for other in high) / 2
    return lead > _THRESHOLD * math.sqrt(pairs * (len(low) + len(high) + 1) / 12)
