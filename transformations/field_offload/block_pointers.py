"""Aims a pointer at one block for each view that a callee takes as a pointer, or as absent if it is null.

Until this step, the argument is the section itself. Earlier passes can then tell which elements a call reaches. They
must take neither its lower bounds nor its presence for granted; see `PassedAsPointer`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from loki_offload.analysis import Designator, Flow, Symbol
from loki_offload.directives import clauses_of, neutral_name
from loki_offload.fortran import (
    Directive,
    Edit,
    Element,
    Expression,
    Forall,
    Loop,
    Reference,
    Routine,
    Statement,
    Where,
    append,
    cased,
    insert_before,
    replace,
)
from loki_offload.fortran.words import ALIAS_PREFIX
from loki_offload.passes import Context, FileByFile
from loki_offload.transformations.field_offload.rewriting import DeviceView
from loki_offload.transformations.intrinsic_aliases import with_aliases
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.offload import Plan
from loki_offload.transformations.syntax import directives_before, listed, squeezed


@plain_data
class BlockPointer:
    """The fact that the driver has declared a pointer to pass in the place of a section, for dummies of one name."""

    name: str
    view: DeviceView
    dummy: str


class AimBlockPointers(FileByFile):
    def transform_driver(self, driver: Routine, context: Context) -> Iterator[Edit]:
        return with_aliases(self._edits(driver, context), driver, context.project)

    def _edits(self, driver: Routine, context: Context) -> Iterator[Edit]:
        project, pointers = context.project, dict[tuple[str, str], list[BlockPointer]]()
        for fact in context.facts.find(BlockPointer, driver):
            pointers.setdefault((fact.view.pointer, fact.dummy), []).append(fact)
        aims = _Aims(Flow(driver, project))
        for access in project.accesses(*driver.body) if pointers else ():
            section, dummy = access.designator, access.dummy
            candidates = pointers.get((access.variable.root.name, dummy.name), ()) if dummy else ()
            if section and dummy and (pointer := next((p for p in candidates if _stands_for(p, section, dummy)), None)):
                aims.add(pointer, section.reference)
                yield replace(section.reference, cased(access.statement, pointer.name))
        private: dict[Directive, dict[str, str]] = {}
        for place, lines in aims.lines.items():
            yield insert_before(place, aiming_lines(lines))
            for loop in (outer for outer in place.ancestors() if isinstance(outer, Loop)):
                for directive in directives_before(loop):
                    private.setdefault(directive, {}).update(lines)
        plan = Plan(driver, context)
        for directive, names in private.items():
            yield from _made_private(directive, [cased(driver, name) for name in names], plan)


class _Aims:
    """The line for each pointer, by the place that it goes before. Sections must be added in order."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self.lines: dict[Element, dict[str, str]] = {}
        self._latest: dict[str, Element] = {}

    def add(self, pointer: BlockPointer, section: Reference) -> None:
        place, index = place_for(section), section.operands[-1]
        line, earlier = pointer.view.aiming(pointer.name, index.code), self._latest.get(pointer.name)
        is_same = earlier and self.lines[earlier][pointer.name] == line
        if not (earlier and is_same and self._still_holds(pointer.name, index, earlier, place)):
            self.lines.setdefault(place, {})[pointer.name] = line
            self._latest[pointer.name] = place

    def _still_holds(self, name: str, index: Expression, earlier: Element, place: Element) -> bool:
        """Only straight on within one body, where no directive can start other threads."""
        body = place.branch.body if place.branch else []
        if earlier not in body or earlier.conditions != place.conditions:
            return False
        between = [line for part in body[body.index(earlier) : body.index(place)] for line in part.find(Statement)]
        is_straight = not any(line.label or isinstance(line, Directive) for line in (*between, place.first))
        return is_straight and not any(name in line.mask for line in between) and self._flow.is_steady(index, between)


def aiming_lines(lines: dict[str, str]) -> list[str]:
    """From the line that aims each pointer."""
    nullified = (f"nullify({names})" for names in listed(list(lines)))
    return ["! Views of this block, with the bounds and status of their fields", *nullified, *lines.values()]


def place_for(reference: Reference) -> Element:
    """What a pointer assignment must stand before to serve a reference."""
    statement: Statement = reference.statement
    construct = statement.branch.construct if statement.branch and statement.branch.header is statement else None
    if isinstance(construct, Loop) and not construct.control:
        message = "this condition takes the view as a pointer, or as an argument that is absent if it is null"
        raise reference.refusal("view-as-pointer", message, "make the test in the body of the loop")
    masks = [outer for outer in statement.ancestors() if isinstance(outer, Where | Forall)]
    return masks[-1] if masks else construct or statement


def _stands_for(pointer: BlockPointer, section: Designator, dummy: Symbol) -> bool:
    given = [subscript.key.replace(ALIAS_PREFIX, "") for subscript in section.reference.operands[:-1]]
    takes_pointer = not dummy.attributes.isdisjoint(("pointer", "optional"))
    return takes_pointer and given == list(map(squeezed, pointer.view.subscripts))


def _made_private(directive: Directive, names: list[str], plan: Plan) -> Iterator[Edit]:
    if launch := plan.launch_at(directive):
        yield from plan.revise(launch, dataclasses.replace(launch.entry, private=(*launch.entry.private, *names)))
    elif neutral_name(directive) == "loop vector":
        text = ", ".join(names)
        items = next((clause.items for clause in clauses_of(directive) if clause.name == "private"), None)
        yield append(items[-1], f", {text}") if items else append(directive, f" private({text})")
