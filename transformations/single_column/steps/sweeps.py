"""Takes work through the device code part by part, so that an edit has only the parts that it concerns redone.

Parts never look at each other's statements. A caller leaves notes for its callees on the way down, and they leave
notes for it on the way up.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from loki_offload.fortran import Edit
from loki_offload.passes import Context
from loki_offload.passes.tasks import Tasks

from ..model.device_code import Called, DeviceCode
from ..model.outline import Part
from ..model.settings import Settings

Work = Callable[[DeviceCode], Iterable[Edit] | None]


class Sweeps:
    """Serves for as long as the code does not change."""

    def __init__(self, context: Context, settings: Settings) -> None:
        self.context, self._settings, self.parts = context, settings, list(context.facts.find(Part))
        self.tasks = Tasks(context, "SingleColumn", settings, [path for part in self.parts for path in part.paths])

    def downwards(self, *works: Work) -> list[Edit]:
        """Callers first. This also finds out which routines are kernels."""
        return list(self._sweep(self.parts, [[DeviceCode.note_calls, *works]]))

    def upwards(self, *tasks: Sequence[Work]) -> list[Edit]:
        """Callees first, with one task after the other on each part."""
        return list(self._sweep(reversed(self.parts), tasks))

    def run(self, part: Part, works: Sequence[Callable[..., Iterable[Edit] | None]], *given: object) -> list[Edit]:
        """One task, whose works take the device code of a part and some plain data."""
        entries = self._entries(part)

        def work(context: Context) -> Iterator[Edit]:
            # A part's entries are settled before its first task, as callers come first, so `roots` is always the same.
            code = context.shared(DeviceCode, partial(DeviceCode, context, self._settings, *roots))
            code.task_values.clear()
            for each in works:
                yield from each(code, *given) or ()

        roots = list(map(str, part.paths)), part.drivers, entries
        return self.tasks.run((list(map(_name, works)), roots, given), part.paths, work)

    def _sweep(self, parts: Iterable[Part], tasks: Sequence[Sequence[Work]]) -> Iterator[Edit]:
        for part in parts:
            for works in filter(None, tasks) if part.drivers or self._entries(part) else ():
                yield from self.run(part, works)

    def _entries(self, part: Part) -> list[str]:
        """The routines that device code in other parts calls."""
        return sorted(each for each in part.routines if self.context.notes.has(Called, each))


def _name(work: Callable[..., object]) -> str:
    return f"{work.__module__}.{work.__qualname__}"
