"""Runs the gangs and vector lanes of device code as OpenMP threads, and staggers them so that races show."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from loki_offload.analysis import Mode, Project
from loki_offload.diagnostics import Refusal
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
    insert_before,
    remove,
)
from loki_offload.fortran.words import names_in
from loki_offload.verification.emulation.calls import Calls
from loki_offload.verification.emulation.offload_directives import Offload

_PRIVATE = ("private", "firstprivate", "lastprivate", "reduction")
_OPENS_LOOP = re.compile(r"(?!end)[a-z ]*\b(do|loop|simd)\b")
_ENDS_LOOP = re.compile(r"end[a-z ]*(do|loop|simd)\b")


def parallel_do(offload: Offload, offloads: Sequence[Offload], project: Project) -> list[str]:
    """The OpenMP directive for a loop whose iterations a device would run at once. No line for any other."""
    launch = next((each for each in offloads if each.kind == "compute" and each.holds(offload.loop)), None)
    if not _is_parallel(offload, launch) or host_directives(offload.loop):
        return []
    clauses = [clause.node.code for clause in offload.named(*_PRIVATE, "collapse")]
    listed, copied, is_gang = offload.variables(*_PRIVATE), set(), _is_gang_loop(offload, offloads)
    # What a launch gives each gang, the lanes of that gang share.
    if launch and is_gang:
        copied = launch.variables("private", "firstprivate")
        reductions = [(operator, name) for operator, name in launch.reductions() if name not in listed]
        clauses += [f"reduction({operator}:{name})" for operator, name in reductions]
        listed |= {name for _, name in reductions}
    # OpenACC gives each gang and lane its own scalars, unless they are mapped. OpenMP shares all that is not listed.
    if offload.directive.sentinel == "acc":
        outer = (each for each in offloads if each.is_loop and each.holds(offload.loop))
        shared = _mapped(launch, offloads) if launch else set()
        shared -= {name for each in outer for name in each.variables(*_PRIVATE)}
        shared.update(() if is_gang else _updated_atomically(offload.loop, offloads))
        copied |= _scalars([offload.loop], project) - shared
    copied -= listed | {loop.variable for loop in offload.loop.find(Loop)}
    return [" ".join(["!$omp parallel do schedule(static, 1)", *clauses, *_clause("firstprivate", copied)])]


def own_scalars(launch: Offload, offloads: Sequence[Offload], project: Project) -> tuple[list[str], list[str]]:
    """The lines before and after a compute construct that keep the host from seeing the scalars that it writes."""
    loops = (loop for each in launch.body for loop in each.find(Loop))
    # No task may stand between a loop and the threads that share it out.
    if launch.has("kernels", "defaultmap") or any(
        line.starts_with("omp", "do") for loop in loops for line in host_directives(loop)
    ):
        return [], []
    shared = _mapped(launch, offloads)
    for each in offloads:
        if each is launch or (launch.holds(each.directive) and _is_gang_loop(each, offloads)):
            shared |= each.variables("reduction", "lastprivate")
    names = _scalars(launch.body, project) | launch.variables("private", "firstprivate")
    if not (clause := _clause("firstprivate", names - shared)):
        return [], []
    return [" ".join(["!$omp task if(.false.) default(shared)", *clause])], ["!$omp end task"]


def host_values(launch: Offload, offloads: Sequence[Offload], project: Project) -> tuple[list[str], list[str]]:
    """The lines around a launch in OpenMP, which passes the host's value of a scalar even if a region has mapped it."""
    regions = (each for each in offloads if each.kind == "region" and each.holds(launch.directive))
    names = {entry.key for each in regions for _, entry in each.moves()} - _mapped(launch, offloads)
    if not names or launch.has("defaultmap"):
        return [], []
    names &= _scalars(launch.body, project, Mode.READ) - _scalars(launch.body, project)
    lines = (launch.directive, *(line for each in launch.body for line in each.find(Directive)))
    names -= {name for line in lines for name in names_in(line.mask)}  # no clause takes an ASSOCIATE name
    return [f"associate ({name} => ({name}))" for name in sorted(names)], ["end associate"] * len(names)


def host_directives(loop: Loop) -> list[Directive]:
    """The OpenMP directive for host threads that a loop has, and its end. Offload directives may stand in between."""
    assert loop.branch
    siblings = loop.branch.body
    index = siblings.index(loop)
    found = []
    for side, pattern in ((reversed(siblings[:index]), _OPENS_LOOP), (siblings[index + 1 :], _ENDS_LOOP)):
        nearest = next((each for each in side if not Offload.of(each)), None)
        if not (isinstance(nearest, Directive) and nearest.sentinel == "omp" and pattern.match(nearest.mask)):
            break
        found.append(nearest)
    return found


def host_directives_moved_in(offloads: Sequence[Offload]) -> Iterator[Edit]:
    """A loop may have the directives of both models. No call may come between it and those for the host."""
    starts = (each.following() for each in offloads if each.kind in ("compute", "loop"))
    for loop in dict.fromkeys(
        next((each for each in rest if not isinstance(each, Directive)), None) for rest in starts
    ):
        if isinstance(loop, Loop) and (own := host_directives(loop)):
            yield from map(remove, own)
            yield insert_before(loop, [f"!$omp {own[0].code}"])


def pauses(routine: Routine, calls: Calls, project: Project) -> Iterator[Edit]:
    """A pause after each assignment and call where one may stand."""
    directives = [each.mask for each in routine.find(Directive) if each.sentinel == "omp"]
    if _is_pure(routine) or any(re.search(r"workshare|simd", each) for each in directives):
        return
    functions = project.scope(routine).statement_functions.values()
    for statement in routine.statements:
        if isinstance(statement, Assignment | Call) and statement not in functions and _may_pause(statement):
            with suppress(Refusal):  # it ends within a preprocessor branch
                yield insert_after(statement, [calls.pause()])


def _mapped(launch: Offload, offloads: Sequence[Offload]) -> set[str]:
    """The scalars among these are not copied for a launch. In OpenMP, a region around it does not count."""
    is_acc = launch.directive.sentinel == "acc"
    around = [each for each in offloads if is_acc and each.kind == "region" and each.holds(launch.directive)]
    return {entry.key for each in (launch, *around) for _, entry in each.moves()}


def _updated_atomically(loop: Loop, offloads: Sequence[Offload]) -> set[str]:
    atomics = (each for each in offloads if each.kind == "atomic" and loop.holds(each.directive))
    lines = (line for each in atomics for line in each.following()[: 1 + each.has("capture")])
    stores = (line for line in lines if isinstance(line, Assignment))
    return {line.target.key for line in stores if line.target.key in names_in(line.value.key)}


def _is_gang_loop(offload: Offload, offloads: Sequence[Offload]) -> bool:
    """An outermost loop that names no level is one too."""
    if offload.has("gang", "distribute") or any(each.argument.lower() == "teams" for each in offload.named("bind")):
        return True
    if not offload.is_loop or offload.has("worker", "vector", "seq", "bind", "do", "simd"):
        return False
    return not any(each.is_loop and each.holds(offload.directive) for each in offloads)


def _is_parallel(offload: Offload, launch: Offload | None) -> bool:
    if offload.has("seq", "auto") or not offload.loop.control or (launch and launch.has("serial")):
        return False
    if launch and launch.has("kernels"):  # where the compiler looks for dependences itself
        return offload.has("independent")
    if offload.directive.sentinel == "omp":
        return offload.has("distribute", "do", "loop")
    return offload.has("gang", "worker", "vector", "independent", "parallel")


def _scalars(body: Sequence[Element], project: Project, mode: Mode = Mode.WRITE) -> set[str]:
    roots = {each.variable.root for each in project.accesses(*body) if each.mode & mode and each.designator}
    return {
        root.name
        for root in roots
        if not (root.rank or root.is_derived or root.is_indirect or root.is_global or root.intent == "in")
        and not (isinstance(root.owner, Block) and any(element.holds(root.owner) for element in body))
        and all(len(each.conditions) <= len(body[0].conditions) for each in root.entities)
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
