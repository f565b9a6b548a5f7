"""Leaves statements out of a refused program, so that the steps can be asked about the rest."""

from __future__ import annotations

from collections.abc import Iterable

from loki_offload.analysis.project import Project
from loki_offload.diagnostics import Location
from loki_offload.directives import neutral
from loki_offload.fortran import Edit, Element, Forall, Loop, Routine, Statement, Where, insert_before, replace
from loki_offload.transformations.block_loops import device_elements
from loki_offload.transformations.relinking.text import mentions
from loki_offload.transformations.syntax import directives_before


def statement_at(location: Location, project: Project) -> Statement | None:
    """The one of the call tree that a message points at."""
    sources = project.sources
    paths = dict.fromkeys(item.path for item in project.call_tree.items.values())
    homes = (
        [location.path]
        if location.path in paths
        else [path for path in paths if location.text in sources.source(path).text]
    )
    found = None
    for statement in (
        each for path in homes for routine in sources.file(path).all_routines() for each in routine.statements
    ):
        start, end = statement.location, statement.source.locate(statement.end - 1)
        is_on_line = start.path == location.path and start.line <= location.line <= end.line
        if is_on_line and (found is None or (start.line, start.column) <= (location.line, location.column)):
            found = statement
    return found


def users_of(names: list[str], routine: Routine, project: Project) -> list[Statement]:
    """The statements of a routine that have one of some names or, if there are none, those that call it."""
    own = [
        each for each in routine.executed if each not in (routine.header, routine.footer) and any(mentions(each, names))
    ]
    items = project.call_tree.items
    callers = (item.routine for item in items.values() if not own and items.get(routine) in item.callees)
    calls = (call for caller in callers for call in project.summaries.invocations(caller) if routine in call.routines)
    return own or [call.reference.statement for call in calls]


def omitting(statements: Iterable[Statement], project: Project) -> tuple[list[Element], list[Edit]]:
    """The elements that can go with some statements, and the edits that put CONTINUE in their place."""
    wanted = dict.fromkeys(map(_with_its_construct, statements))
    elements, edits = [], []
    marked: set[Loop] = set()
    for element in (each for each in wanted if wanted.keys().isdisjoint(each.ancestors())):
        routine = element.enclosing(Routine)
        item = project.call_tree.items.get(routine) if routine else None
        on_device = device_elements(item.routine, project) if item and item.role == "driver" else []
        loops = [each for each in on_device if isinstance(each, Loop)]
        inner = list(element.find(Statement))[1:]
        if item is None or any(map(element.holds, loops)) or any(_is_landmark(each) for each in inner):
            continue
        elements.append(element)
        edits.append(replace(element, "continue"))
        # A block loop is known by its calls, and must stay one without them.
        for loop in (each for each in loops if each not in marked):
            marked.add(loop)
            if not any(each.starts_with("loki", "driver-loop") for each in directives_before(loop)):
                edits.append(insert_before(loop, [neutral("driver-loop")]))
    return elements, edits


def _with_its_construct(statement: Statement) -> Element:
    parent = statement.parent
    is_part = parent is not None and (
        statement is parent.footer or any(statement is each.header for each in parent.branches)
    )
    masked = [each for each in statement.ancestors() if isinstance(each, Where | Forall)]
    return masked[-1] if masked else parent if parent and is_part else statement


def _is_landmark(statement: Statement) -> bool:
    """Whether code outside its construct may count on it."""
    return statement.label is not None or statement.line.kind == "loki"
