"""Follows a driver's dummies up through its callers, to module data that is declared on the device."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from loki_offload.analysis import Project, Symbol, holds_pointers, invocations_in, symbols_on_path
from loki_offload.diagnostics import Location, Refusal
from loki_offload.fortran import Expression, Routine
from loki_offload.passes import Context, Tasks
from loki_offload.transformations.data_offload.mapping import DeclaredArgument
from loki_offload.transformations.module_directives import is_declared_on_device
from loki_offload.transformations.notes import plain_data

_COMPUTES_OR_FETCHES = re.compile(
    r"\$(acc\s+(parallel|kernels|serial)|omp\s+target(?!\s*(data|enter|exit|update))|\w+.*update.*\b(self|host|from)\b)"
)


@plain_data
class _Given:
    """A note on a routine: a call gives a dummy a declared variable, or else that dummy of the `caller`."""

    dummy: str
    name: str
    caller: str
    place: Location


class DeclaredArguments:
    def __init__(self, options: object, context: Context) -> None:
        self._context, self._tasks = context, Tasks(context, "DeclaredArguments", options)
        self._searched: set[str] = set()

    def note(self, driver: str) -> None:
        """Leaves the facts on a driver. Directives by hand may keep newer values on the device than the host has."""
        for first in self._given_to(driver):
            chain = [first]
            for link in chain:
                above = self._given_to(link.caller) if link.caller else ()
                chain += (each for each in above if each.dummy == link.name and each not in chain)
            for link in (link for link in chain if not link.caller):
                self._context.facts.add(driver, DeclaredArgument(first.dummy, link.name, link.place, self._by_hand))

    def _given_to(self, routine: str) -> list[_Given]:
        name = routine.rpartition("#")[2]
        for path in self._naming(name) if name not in self._searched else ():
            with suppress(Refusal):  # host code that nothing else has to read
                job = partial(self._tasks.run, (name, str(path)), [path], partial(_note_calls, path, name))
                self._tasks.side_by_side([(path, job)])
        self._searched.add(name)
        return list(self._context.notes.find(_Given, routine))

    def _naming(self, name: str) -> list[Path]:
        word = re.compile(rf"\b{re.escape(name)}\b")
        return [path for path, text in self._texts.items() if name in text and word.search(text)]

    @cached_property
    def _by_hand(self) -> bool:
        """Any file may be given the data as an argument."""
        return any(map(_COMPUTES_OR_FETCHES.search, self._texts.values()))

    @cached_property
    def _texts(self) -> dict[Path, str]:
        return {path: source.text.lower() for path, source in self._context.project.sources.originals.items()}


def _note_calls(path: Path, name: str, context: Context) -> None:
    project = context.project
    with suppress(Refusal):
        for routine in project.sources.file(path).all_routines():
            statements = (each for each in routine.statements if name in each.mask)
            calls = (call for each in statements for call in invocations_in(each, project.scopes))
            for target in (target for call in calls for target in call.targets if target.routine.name == name):
                for dummy, argument in target.arguments.items():
                    for root in _lasting_roots(argument, routine, project):
                        caller = root.owner.qualified_name if isinstance(root.owner, Routine) else ""
                        context.notes.add(target.routine, _Given(dummy, root.name, caller, argument.location))


def _lasting_roots(argument: Expression, routine: Routine, project: Project) -> Iterator[Symbol]:
    """The dummies and declared variables whose own memory an argument may be. An update must not copy addresses."""
    designator = project.resolve(argument)
    targets = project.summaries.aliases(routine).targets(designator.variable) if designator else ()
    for variable in (designator.variable, *targets) if designator else ():
        root, *members = path = symbols_on_path(variable)
        is_inside = all(member and not member.is_indirect for member in members)
        is_plain = (last := path[-1]) and not (last.is_derived and holds_pointers(last, ("pointer", "allocatable")))
        if root and is_inside and is_plain and ("dummy" in root.attributes or is_declared_on_device(root)):
            yield root
