"""The clauses that OpenMP needs on a handwritten neutral directive, to treat its scalars as OpenACC does unasked."""

from __future__ import annotations

from contextlib import suppress

from loki_offload.analysis import Access, Mode, Project, Promises, Symbol
from loki_offload.analysis.dependence import Assumptions, Iterations, Privatisation, Questions
from loki_offload.diagnostics import Refusal
from loki_offload.directives import clauses_of, neutral_name
from loki_offload.fortran import Directive, Element, Loop, Routine
from loki_offload.fortran.words import names_in
from loki_offload.transformations.syntax import launched_by

_LAUNCHES = ("loop gang", "loop gang vector", "serial")


def implied_clauses(directive: Directive, project: Project) -> list[str]:
    routine, body = directive.enclosing(Routine), list(launched_by(directive))
    with suppress(Refusal):  # the directive is spelt as it stands
        uses = _scalars(directive, body, project)
        is_loop = uses and neutral_name(directive) != "serial"
        private = _temporaries(body[0], uses, routine, project) if routine and is_loop else []
        mapped = [each for each in uses if each not in private and _is_current_on_device(each, directive, project)]
        lists = {"private(": private, "map(tofrom: ": mapped}
        return [
            f"{start}{', '.join(each.spelling for each in symbols)})" for start, symbols in lists.items() if symbols
        ]
    return []


def _scalars(directive: Directive, body: list[Element], project: Project) -> dict[Symbol, list[Access]]:
    """Those without a clause that the body uses by their names alone."""
    uses: dict[Symbol, list[Access]] = {}
    for access in project.accesses(*body):
        uses.setdefault(access.variable.root, []).append(access)
    items = (
        item for clause in clauses_of(directive) if clause.name not in ("if", "vlength") for item in clause.items or ()
    )
    settled = {name for item in items for name in names_in(item.key)}
    settled |= {loop.variable for element in body for loop in element.find(Loop) if loop.control}
    return {
        symbol: accesses
        for symbol, accesses in uses.items()
        if not (symbol.rank or symbol.is_derived or symbol.is_indirect or symbol.name in settled)
        and (project.lookup(symbol.name, directive) is symbol or symbol.attributes == {"undeclared"})
        and all(each.designator and each.designator.reference.name == symbol.name for each in accesses)
        and all(set(each.conditions) <= set(directive.conditions) for each in symbol.entities)
    }


def _temporaries(loop: Element, uses: dict[Symbol, list[Access]], routine: Routine, project: Project) -> list[Symbol]:
    """Each iteration sets them before it reads them, and no later code needs them."""
    written = [symbol for symbol, accesses in uses.items() if any(each.mode & Mode.WRITE for each in accesses)]
    if not (isinstance(loop, Loop) and loop.control and written):
        return []
    questions = Questions(project, Promises(), lambda _: Promises(), Assumptions())
    flow, turns = Privatisation(routine, written, [loop], questions), Iterations.of(loop)
    inner = (each for each in written if all(access.statement is not loop.header for access in uses[each]))
    return [each for each in inner if not (any(flow.inflow(each, turns)) or flow.read_after(each, turns))]


def _is_current_on_device(symbol: Symbol, launch: Directive, project: Project) -> bool:
    """Whether a region around a launch maps a scalar, which device code has set, and host code there does not."""
    routine = launch.enclosing(Routine)
    lines = list(routine.find(Directive)) if routine and neutral_name(launch) in _LAUNCHES else []
    bodies = (_region_body(line) for line in lines if neutral_name(line) == "structured-data" and _names(line, symbol))
    body = next((body for body in bodies if any(each.holds(launch) for each in body)), [])
    writes = [each for each in project.accesses(*body) if each.variable.root is symbol and each.mode & Mode.WRITE]
    launched = [each for line in lines if neutral_name(line) in _LAUNCHES for each in launched_by(line)]
    if not all(any(each.holds(write.statement) for each in launched) for write in writes):
        return False
    return any(write.statement.start < each.end for write in writes for each in launched_by(launch))


def _names(region: Directive, symbol: Symbol) -> bool:
    return any(item.key == symbol.name for each in clauses_of(region) if each.name != "if" for item in each.items or ())


def _region_body(opening: Directive) -> list[Element]:
    siblings, steps = opening.branch.body if opening.branch else [], {"structured-data": 1, "end structured-data": -1}
    rest, depth = siblings[siblings.index(opening) + 1 :], 1
    for count, element in enumerate(rest):
        depth += steps.get(neutral_name(element), 0) if isinstance(element, Directive) else 0
        if not depth:
            return rest[:count]
    return []
