"""How work that fills the store is shared with other processes, if there are any."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple


class Job(NamedTuple):
    """Work on one file, whose only lasting effect is on the store."""

    path: Path
    run: Callable[[], object]


class Crew:
    """This one is a single process, which gains nothing from working ahead."""

    def allow(self, is_allowed: bool) -> None:
        """Say whether what comes next may run in several processes at once. If not, the others end."""

    def share(self, jobs: Sequence[Job]) -> None:
        """Have the store filled ahead of need. The caller then does the same work, and finds it done."""
