"""Hands the `bounds` of the configuration to the tasks, as notes by routine."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from loki_offload.analysis import Symbol, name_of
from loki_offload.fortran import Routine
from loki_offload.passes import Context
from loki_offload.transformations.legalize_indices.meanings import home_of

_ELSEWHERE = ""  # the subject for what no transformed routine declares


class Bounds(NamedTuple):
    by_name: dict[str, int]


def note_bounds(options_of: Callable[[str], Mapping[str, int]], context: Context) -> None:
    """`options_of` gives the option for a qualified name. A variable from elsewhere has the largest of its bounds."""
    largest: dict[str, int] = {}
    for path, items in context.project.call_tree.by_file("driver", "kernel").items():
        names = dict.fromkeys(item.name for item in items)
        defined = map(name_of, context.project.digests.answers.surface(path).routines)
        for routine in (*names, *(each for each in defined if each.rpartition("#")[0] in names)):
            bounds = _with_dimensions(options_of(routine), context)
            context.notes.add(routine, Bounds(bounds))
            largest.update({name: max(bound, largest.get(name, 0)) for name, bound in bounds.items()})
    context.notes.add(_ELSEWHERE, Bounds(dict(sorted(largest.items()))))


class GivenBounds:
    """Finds the bound of a symbol in a task."""

    def __init__(self, context: Context) -> None:
        self._notes = context.notes
        self._tables: dict[Routine | None, Bounds] = {}

    def __call__(self, symbol: Symbol) -> int | None:
        home = home_of(symbol)
        if home not in self._tables:
            self._tables[home] = self._table(home)
        return self._tables[home].by_name.get(symbol.name)

    def ask_again(self) -> None:
        """A task that takes over the work of an earlier one depends on the notes which that one read."""
        for home in self._tables:
            self._table(home)

    def _table(self, home: Routine | None) -> Bounds:
        own = next(self._notes.find(Bounds, home), None) if home and not home.is_interface else None
        return own or next(self._notes.find(Bounds, _ELSEWHERE))


def _with_dimensions(option: Mapping[str, int], context: Context) -> dict[str, int]:
    given = {name.lower(): bound for name, bound in option.items()}
    shared = {}
    for key, dimension in context.dimensions.items():
        names = (key.lower(), dimension.name, *dimension.sizes)
        if bounds := [given[name] for name in names if name in given]:
            shared.update(dict.fromkeys((*dimension.sizes, *dimension.indices), max(bounds)))
    return {**shared, **given}
