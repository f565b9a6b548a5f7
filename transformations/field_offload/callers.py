"""The step that follows each driver's callers up to the main program, to see whether they need its views restored."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Protocol

from loki_offload.analysis import data_regions
from loki_offload.fortran import Call, Edit, Interface, Routine, Statement, Unit, Use
from loki_offload.fortran.words import names_in
from loki_offload.passes import Context, Tasks, Transformation
from loki_offload.transformations.field_offload.later_uses import LaterUse, LaterUses
from loki_offload.transformations.field_offload.wrapped import note_wrapped
from loki_offload.transformations.notes import plain_data

_PRIVATE = re.compile(r"private\s*\(", re.I)


class _Options(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def pays_for_views(self) -> bool: ...


@plain_data
class ViewsAfter:
    """For a driver, the first thing that may need its views restored, if there is any."""

    use: LaterUse | None


@plain_data
class _Caller:
    """A note on a routine's name."""

    name: str  # "" for a main program
    is_internal: bool = False  # so that all its calls are in sight


@dataclass(frozen=True)
class FindViewUsers(Transformation):
    """`options` are those of FieldOffload."""

    options: _Options

    def transform(self, context: Context) -> Iterable[Edit]:
        context.facts.forget(ViewsAfter)
        note_wrapped(context)
        search = _Search(Tasks(context, "FindViewUsers", self), context)
        for item in context.project.call_tree.items.values():
            if item.role == "driver" and context.options_for(self.options, item.name).pays_for_views:
                context.facts.add(item.name, ViewsAfter(search.first_use(item.address, item.path, item.name)))
        return ()


class _Search:
    def __init__(self, tasks: Tasks, context: Context) -> None:
        self._tasks, self._context, self._sources = tasks, context, context.project.sources
        self._done: set[tuple[str, bool]] = set()

    def first_use(self, address: str, path: Path, qualified_name: str) -> LaterUse | None:
        """Code without source settles it, unless OpenMP may hide the driver's updates from that code."""
        is_thorough = bool(_PRIVATE.search(self._sources.source(path).text))
        self._run(path, _in_driver, address, is_thorough)
        found = list(self._context.notes.find(LaterUse, address))
        chain = [_Caller(qualified_name.rpartition("#")[2])]
        for link in chain:
            name = link.name
            if any((use.is_certain or not is_thorough) and not use.is_store for use in found):
                break
            if (name, is_thorough) not in self._done:
                self._done.add((name, is_thorough))
                for caller_path in self._sources.mentioning([name]).get(name, ()):
                    self._run(caller_path, partial(_in_callers, caller_path), name, is_thorough)
            callers = list(self._context.notes.find(_Caller, name))
            found += self._context.notes.find(LaterUse, name)
            found += () if callers or link.is_internal else [LaterUse(None, False)]
            chain += (caller for caller in callers if caller.name and caller not in chain)
        first = max(found, key=lambda use: use.is_certain, default=None)
        return first and replace(first, is_store=all(use.is_store for use in found))

    def _run(self, path: Path, work: Callable[[str, bool, Context], None], subject: str, is_thorough: bool) -> None:
        given = subject, is_thorough, str(path)
        job = partial(self._tasks.run, given, [path], partial(work, subject, is_thorough), reads_bodies=True)
        self._tasks.side_by_side([(path, job)])


def _in_driver(address: str, is_thorough: bool, context: Context) -> None:
    driver = context.project.scopes.routine(address)
    ends = [region.closing for region in data_regions(driver, context.project)]
    _note(LaterUses(context).after(driver, ends), address, is_thorough, context)


def _in_callers(path: Path, name: str, is_thorough: bool, context: Context) -> None:
    """Routines go by their plain names, so those of one name share their callers."""
    calls: dict[Routine, list[Statement]] = {}
    for statement in _statements_in(context.project.sources.file(path)):
        routine = statement.enclosing(Routine)
        if name not in names_in(statement.mask) or _only_declares(statement, name):
            continue
        if routine and isinstance(statement, Call) and statement.name == name:
            calls.setdefault(routine, []).append(statement)
        else:  # it may be called by another name
            context.notes.add(name, LaterUse(statement.location, False))
    uses = LaterUses(context)
    for routine, ends in calls.items():
        is_main = routine.signature.kind == "program"
        context.notes.add(name, _Caller("" if is_main else routine.name, isinstance(routine.parent, Routine)))
        if _note(uses.after(routine, ends), name, is_thorough, context) or not is_main:
            continue
        # What has no source may call the driver too.
        _note((use for use in uses.within(routine) if not use.is_certain), name, False, context)


def _statements_in(unit: Unit) -> Iterator[Statement]:
    yield from unit.statements
    for inner in (each for each in unit.find(Unit) if each is not unit):
        yield from _statements_in(inner)


def _only_declares(statement: Statement, name: str) -> bool:
    if isinstance(statement, Use):
        return all(local == name for local, remote in statement.names.items() if remote == name)
    routine = statement.parent
    if isinstance(routine, Routine) and statement in (routine.header, routine.footer):
        is_generic = isinstance(routine.parent, Interface) and routine.parent.name
        return not is_generic and "bind" not in names_in(statement.mask)
    return not statement.executable and statement.mask.startswith(("public", "private", "external"))


def _note(uses: Iterator[LaterUse], subject: str, is_thorough: bool, context: Context) -> bool:
    """Notes the first use, and if it `is_thorough` the first that is certain. Tells whether any is no mere store."""
    first = next(uses, None)
    if first and first.is_store:
        context.notes.add(subject, first)
        first = next((use for use in uses if not use.is_store), None)
    if first:
        further = (use for use in uses if use.is_certain) if is_thorough and not first.is_certain else ()
        context.notes.add(subject, next(iter(further), first))
    return first is not None
