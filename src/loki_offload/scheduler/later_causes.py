"""Finds the errors behind the first ones, by running the pipeline again without the statements that it has refused.

Each round works on a whole program, so no step meets the half-done work of another. The cache spares it the files that
have not changed.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from loki_offload.analysis.effects.access import Mode
from loki_offload.analysis.names.symbols import Symbol
from loki_offload.analysis.project import Project
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Location, Refusal
from loki_offload.fortran import Assignment, Call, Edit, Element, Routine, Source, Statement, Unknown, apply_edits
from loki_offload.passes.context import Context
from loki_offload.scheduler.omissions import omitting, statement_at, users_of
from loki_offload.transformations.included_text import ExpandIncludes

_MOST_ROUNDS = 16
_QUOTED_NAME = re.compile(r"`([a-zA-Z][\w$]*)")
_FINAL = ("too-large", "worker-died")


def later_errors(
    first: list[Diagnostic], run: Callable[[Sources], object], sources: Sources, selection: Selection
) -> list[Diagnostic]:
    search = _Search(sources, selection)
    # A step may fail on code that has lost statements. That says nothing about the user's, so it only ends the search.
    with suppress(Exception):
        search.go_on(_errors_among(first), run)
    return search.found


class _Search:
    def __init__(self, sources: Sources, selection: Selection) -> None:
        self._sources, self._selection = sources, selection
        self.found: list[Diagnostic] = []
        self._changes: dict[Path, Source] = dict(sources.edited)
        self._seen: set[object] = set()
        self._unset: set[str] = set()  # scratch variables that have lost a write
        self._unaimed: set[str] = set()  # pointers and allocatables that have lost their storage
        self._has_lost_index = False  # then all blocks seem to use the same elements

    def go_on(self, errors: list[Diagnostic], run: Callable[[Sources], object]) -> None:
        if any(error.code in _FINAL for error in errors):
            return
        self._apply(ExpandIncludes().transform(Context(self._project())))
        for _ in range(_MOST_ROUNDS):
            if not self._leave_out(errors):
                return
            try:
                run(self._sources.with_changes(self._changes))
                return
            except Refusal as refusal:
                errors = _errors_among(refusal.diagnostics)
            self.found += [each for each in errors if _cause(each) not in self._seen and not self._may_follow(each)]

    def _project(self) -> Project:
        """A run frees the syntax trees of edited files, so none is kept from round to round."""
        return Project(self._sources.with_changes(self._changes), self._selection)

    def _apply(self, edits: Iterable[Edit]) -> None:
        by_source: dict[Source, list[Edit]] = {}
        for edit in edits:
            by_source.setdefault(edit.source, []).append(edit)
        self._changes.update({source.path: apply_edits(source, own) for source, own in by_source.items()})

    def _leave_out(self, errors: list[Diagnostic]) -> bool:
        """Tells whether there was anything to leave out."""
        project = self._project()
        statements = [
            each for error in errors if error.location for each in self._culprits(error, error.location, project)
        ]
        self._seen.update(map(_cause, errors))
        elements, edits = omitting(statements, project)
        self._note_losses(elements, project)
        if any(error.code == "block-dependence" for error in errors):
            self._has_lost_index |= any(_sets_last_subscript(element, project) for element in elements)
        self._apply(edits)
        return bool(elements)

    def _culprits(self, error: Diagnostic, location: Location, project: Project) -> list[Statement]:
        """For a declaration, or a cause that is back, these are all uses of the name, or else of the kernel."""
        statement = statement_at(location, project)
        routine = statement.enclosing(Routine) if statement else None
        if statement is None or routine is None or isinstance(statement, Unknown) or statement.line.kind:
            return []
        is_in_body = statement.executable and statement not in (routine.header, routine.footer)
        if is_in_body and _cause(error) not in self._seen:
            return [statement]
        return users_of(_names(error)[:1], routine, project) or [statement] * is_in_body

    def _may_follow(self, error: Diagnostic) -> bool:
        """Whether an error may be only the result of what has been left out."""
        line = error.location.text.lower() if error.location else ""
        if self._unaimed.intersection([*_names(error), *re.findall(r"[\w$]+", line)]):
            return True
        if self._has_lost_index and error.code == "block-dependence":
            return True
        return error.code.endswith("-dependence") and not self._unset.isdisjoint(_names(error))

    def _note_losses(self, elements: list[Element], project: Project) -> None:
        written, aimed = set(), set()
        for access in project.accesses(*elements):
            is_update = isinstance(access.statement, Call) and access.statement.name == "update_view"
            if access.mode & Mode.REPOINT or (is_update and access.variable.root.is_derived):
                aimed.add(access.variable.root)
            elif access.mode & Mode.WRITE:
                written.add(access.variable.root)
        self._unaimed |= {symbol.name for symbol in _same_data(aimed, project)}
        # A driver's dummy is never scratch space, so no dependence on it comes from the lack of a write.
        scratch = (symbol for symbol in _same_data(written, project, upwards=True) if "dummy" not in symbol.attributes)
        self._unset |= {symbol.name for symbol in _same_data(scratch, project)}


def _sets_last_subscript(element: Element, project: Project) -> bool:
    """As `ibl = ...` does in a routine that passes `p(:,:,ibl)`."""
    routine = element.enclosing(Routine)
    if not (routine and isinstance(element, Assignment) and element.target.is_name):
        return False
    passed = (access.designator for access in project.accesses(*routine.find(Call)) if access.designator)
    return any(given.reference.key.endswith(f":,{element.target.key})") for given in passed)


def _same_data(symbols: Iterable[Symbol], project: Project, upwards: bool = False) -> list[Symbol]:
    """Some variables with the dummies that they go to, or with the arguments that they stand for."""
    found = list(dict.fromkeys(symbols))
    for symbol in found:
        if isinstance(symbol.owner, Routine) and (not upwards or "dummy" in symbol.attributes):
            pairs = _arguments(symbol.owner, project, upwards)
            found += dict.fromkeys(other for own, other in pairs if own is symbol and other not in found)
    return found


def _arguments(routine: Routine, project: Project, upwards: bool) -> Iterator[tuple[Symbol, Symbol]]:
    """Pairs of a variable of a routine and one of a caller or callee."""
    items = project.call_tree.items
    callers = [item.routine for item in items.values() if items.get(routine) in item.callees] if upwards else [routine]
    for target in (
        target for caller in callers for call in project.summaries.invocations(caller) for target in call.targets
    ):
        dummies = project.scope(target.routine).symbols
        for name, actual in target.arguments.items():
            if designator := project.resolve(actual):
                yield (dummies[name], designator.root) if upwards else (designator.root, dummies[name])


def _errors_among(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [each for each in diagnostics if each.severity == "error"]


def _names(error: Diagnostic) -> list[str]:
    return [name.lower() for name in _QUOTED_NAME.findall(error.message)]


def _cause(error: Diagnostic) -> object:
    """Many checks stop at the first use of a variable, and would go on to the next."""
    place = error.location
    return error.code, error.message, place and (place.path if _names(error) else (place.path, place.line))
