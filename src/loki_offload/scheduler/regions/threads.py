"""Whether a parallel region does the same once its OpenMP is gone, and one thread runs all of it."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Mode, Project, Symbol
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Assignment, Call, Directive, Statement
from loki_offload.fortran.words import names_in
from loki_offload.scheduler.regions.stretches import Stretch
from loki_offload.transformations.module_directives import threadprivate_directive

_WAY_OUT = "if one thread can do it all, put `!$loki data` and `!$loki end data` around the parallel region"


def work_of_single_threads(stretch: Stretch, project: Project) -> Iterator[Diagnostic]:
    """Code that leaves something behind for each thread, or that shares out work by the thread's number."""
    if not any(isinstance(each, Directive) and each.starts_with("omp", "parallel") for each in stretch.statements):
        return
    statements = [each for each in stretch.statements if each.executable]
    outside = [each for each in statements if not any(loop.holds(each) for loop in stretch.loops)]
    for access in project.accesses(*outside):
        if access.mode & (Mode.WRITE | Mode.REPOINT) and threadprivate_directive(access.variable.root):
            message = f"each thread sets its own `{access.variable.root.name}` here"
            yield access.statement.error("block-loop-form", message, _WAY_OUT)
    numbers = {name for statement in outside for name in _set_by_number(statement, project)}
    users = []
    for statement in statements:
        if "thread" in _functions(statement, project) or not numbers.isdisjoint(names_in(statement.mask)):
            if isinstance(statement, Assignment) and statement.target.is_name and not project.rank(statement.target):
                numbers.add(statement.target.key)
            else:
                users.append(statement)
    shared = {access.variable.root for access in project.accesses(*(each for each in statements if each not in users))}
    for statement in users:
        written = {each.variable.root for each in project.accesses(statement) if each.mode & Mode.WRITE}
        if not all(_is_timer(each, statement, shared) or each.name in numbers for each in written):
            yield statement.error("block-loop-form", "this depends on the number of the thread", _WAY_OUT)


def _set_by_number(statement: Statement, project: Project) -> Iterator[str]:
    """The integers that it sets by a callee which asks for the thread's number, but not for the size of its team."""
    routines = list(dict.fromkeys(each for call in project.effects(statement).invocations for each in call.routines))
    names: set[str] = set()
    for routine in routines:
        calls = project.summaries.invocations(routine)
        names.update(name for each in routine.statements if each.executable for name in names_in(each.mask))
        routines += dict.fromkeys(each for call in calls for each in call.routines if each not in routines)
    if "omp_get_thread_num" in names and "omp_get_num_threads" not in names:
        for access in project.accesses(statement):
            root = access.variable.root
            if (
                access.mode & Mode.WRITE
                and access.designator
                and not root.rank
                and root.type
                and root.type.keyword == "integer"
            ):
                yield root.name


def _functions(statement: Statement, project: Project) -> str:
    """Their names. Models wrap OMP_GET_THREAD_NUM, as in OML_MY_THREAD."""
    return " ".join(call.name for call in project.effects(statement).invocations if not call.is_call)


def _is_timer(written: Symbol, statement: Statement, shared: set[Symbol]) -> bool:
    return isinstance(statement, Call) and written.is_derived and written not in shared
