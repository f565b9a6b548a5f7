"""Runs the gangs and vector lanes of device code as OpenMP threads, and staggers them so that races show."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from loki_offload.analysis import Mode, Project
from loki_offload.fortran import (
    Assignment,
    Block,
    Call,
    Directive,
    Edit,
    Element,
    Forall,
    Loop,
    Routine,
    Statement,
    Where,
    insert_after,
)
from loki_offload.verification.emulation.calls import Calls
from loki_offload.verification.emulation.offload_directives import Offload

_PRIVATE = ("private", "firstprivate", "lastprivate", "reduction")


def parallel_do(offload: Offload, offloads: Sequence[Offload], project: Project) -> list[str]:
    """The OpenMP directive for a loop whose iterations a device would run at once. No line for any other."""
    launch = next((each for each in offloads if each.kind == "compute" and each.holds(offload.loop)), None)
    if not _is_parallel(offload) or (launch and launch.has("serial")):
        return []
    clauses = [clause.node.code for clause in offload.named(*_PRIVATE, "collapse")]
    # The threads of a bound LOOP share what is private around it.
    is_bound = offload.kind == "loop" and offload.has("bind")
    copied = launch.variables("private", "firstprivate") if launch and not is_bound else set()
    # OpenACC gives each gang and lane its own scalars. OpenMP shares all that is not listed.
    if offload.directive.sentinel == "acc":
        copied |= _written_scalars([offload.loop], project)
    copied -= offload.variables(*_PRIVATE) | {loop.variable for loop in offload.loop.find(Loop)}
    return [" ".join(["!$omp parallel do schedule(static, 1)", *clauses, *_clause("firstprivate", copied)])]


def own_scalars(launch: Offload, offloads: Sequence[Offload], project: Project) -> tuple[list[str], list[str]]:
    """The lines before and after a compute construct that keep the host from seeing the scalars that it writes."""
    is_acc = launch.directive.sentinel == "acc"
    if launch.has("kernels", "defaultmap"):
        return [], []
    around = [each for each in offloads if is_acc and each.kind == "region" and each.holds(launch.directive)]
    shared = {entry.key for each in (launch, *around) for _, entry in each.moves()}
    for each in offloads:
        if each is launch or (launch.holds(each.directive) and each.has("gang", "distribute")):
            shared |= each.variables("reduction", "lastprivate")
    names = _written_scalars(launch.body, project) | launch.variables("private", "firstprivate")
    if not (clause := _clause("firstprivate", names - shared)):
        return [], []
    return [" ".join(["!$omp task if(.false.) default(shared)", *clause])], ["!$omp end task"]


def pauses(routine: Routine, calls: Calls, project: Project) -> Iterator[Edit]:
    """A pause after each assignment and call where one may stand."""
    directives = [each.mask for each in routine.find(Directive) if each.sentinel == "omp"]
    if _is_pure(routine) or any(re.search(r"workshare|simd", each) for each in directives):
        return
    functions = project.scope(routine).statement_functions.values()
    for statement in routine.statements:
        if isinstance(statement, Assignment | Call) and statement not in functions and _may_pause(statement):
            yield insert_after(statement, [calls.pause()])


def _is_parallel(offload: Offload) -> bool:
    if not offload.is_loop or offload.has("seq", "auto") or not offload.loop.control:
        return False
    if offload.directive.sentinel == "omp":
        return offload.has("distribute", "do", "loop")
    return offload.has("gang", "worker", "vector", "independent", "parallel")


def _written_scalars(body: Sequence[Element], project: Project) -> set[str]:
    roots = {each.variable.root for each in project.accesses(*body) if each.mode & Mode.WRITE and each.designator}
    return {
        root.name
        for root in roots
        if not (root.rank or root.is_derived or root.is_indirect or root.is_global or root.intent == "in")
        and not (isinstance(root.owner, Block) and any(element.holds(root.owner) for element in body))
        and all(len(each.declaration.conditions) <= len(body[0].conditions) for each in root.entities)
    }


def _clause(name: str, variables: set[str]) -> list[str]:
    return [f"{name}({', '.join(sorted(variables))})"] if variables else []


def _is_pure(routine: Routine) -> bool:
    return not routine.signature.prefixes.isdisjoint(("pure", "elemental", "simple"))


def _may_pause(statement: Statement) -> bool:
    assert statement.branch
    siblings = statement.branch.body
    index = siblings.index(statement)
    return not (
        statement.label is not None
        or statement.branch.construct.inline
        or any(isinstance(each, Directive) and "atomic" in each.mask for each in siblings[max(0, index - 2) : index])
        or any(
            isinstance(each, Where | Forall) or (isinstance(each, Loop) and "concurrent" in each.header.mask)
            for each in statement.ancestors()
        )
    )
