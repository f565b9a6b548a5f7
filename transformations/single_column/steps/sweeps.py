"""Takes work through the device code part by part, so that an edit has only the parts that it concerns redone.

Parts never look at each other's statements. A caller leaves notes for its callees on the way down, and they leave
notes for it on the way up.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

from loki_offload.fortran import Edit
from loki_offload.passes import Context, Tasks
from loki_offload.symbolic import TooComplex

from ..model.device_code import Called, DeviceCode
from ..model.outline import Part
from ..model.relevance import concerns
from ..model.settings import Settings

Work = Callable[[DeviceCode], Iterable[Edit] | None]


class Sweeps:
    """Serves for as long as the code does not change."""

    def __init__(self, context: Context, settings: Settings) -> None:
        self.context, self._settings, self.parts = context, settings, list(context.facts.find(Part))
        paths = [path for part in self.parts for path in part.paths]
        self.tasks = Tasks(context, "SingleColumn", settings, paths, lasting=True)
        self._levels = [list(level) for _, level in groupby(self.parts, lambda part: part.depth)]
        self._entries: dict[Path, list[str]] = {}

    def start(self, *works: Work) -> list[Edit]:
        """The first sweep of a stage, callers first. On new code it also finds out which routines are kernels.

        That is a task of its own, or the others would depend on whether the last stage has edited any file.
        """
        if self._entries:
            return self.downwards(*works)
        edits: list[Edit] = []
        for level in self._levels:
            for part in level:
                called = (address for address in part.routines if self.context.notes.has(Called, address))
                self._entries[part.paths[0]] = sorted(called)
            edits += self._sweep([level], [[DeviceCode.note_calls], works])
        return edits

    def downwards(self, *works: Work) -> list[Edit]:
        """Callers first."""
        return list(self._sweep(self._levels, [works]))

    def upwards(self, *tasks: Sequence[Work]) -> list[Edit]:
        """Callees first, with one task after the other on each part."""
        return list(self.rising_edits(*tasks))

    def rising_edits(self, *tasks: Sequence[Work]) -> Iterator[Edit]:
        """The same, with each part's work done only when its edits are asked for."""
        return self._sweep([level[::-1] for level in reversed(self._levels)], tasks)

    def run(self, part: Part, works: Sequence[Callable[..., Iterable[Edit] | None]], *given: object) -> list[Edit]:
        """One task, whose works take the device code of a part and some plain data."""
        entries = self._entries.get(part.paths[0], [])  # the routines that device code in other parts calls

        def work(context: Context) -> Iterator[Edit]:
            code = context.shared(
                (DeviceCode, *map(tuple, roots)), partial(DeviceCode, context, self._settings, *roots)
            )
            code.task_values.clear()
            try:
                for each in works:
                    yield from each(code, *given) or ()
            except TooComplex:
                message = "a bound or subscript in the device code of this file has too many terms to work with"
                way_out = "work it out in a variable first"
                raise code.bodies[-1].header.refusal("too-large", message, way_out) from None

        roots = list(map(str, part.paths)), part.drivers, entries
        return self.tasks.run((list(map(_name, works)), roots, given), part.paths, work)

    def _sweep(self, levels: list[list[Part]], tasks: Sequence[Sequence[Work]]) -> Iterator[Edit]:
        for level in levels if any(tasks) else ():
            parts = (part for part in level if part.drivers or self._entries[part.paths[0]])
            yield from self.tasks.as_they_come([(part.paths[0], partial(self._visit, part, tasks)) for part in parts])

    def _visit(self, part: Part, tasks: Sequence[Sequence[Work]]) -> list[Edit]:
        sources = [self.context.project.sources.source(path) for path in part.paths]
        due = ([work for work in works if concerns(work, bool(part.drivers), sources)] for works in tasks)
        return [edit for works in due if works for edit in self.run(part, works)]


def _name(work: Callable[..., object]) -> str:
    return f"{work.__module__}.{work.__qualname__}"
