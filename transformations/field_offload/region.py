"""The edits within one region."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from functools import cached_property

from loki_offload.analysis import Designator, Mode, Placement, Symbol, Variable, parallel_around
from loki_offload.diagnostics import Refusal
from loki_offload.directives import clauses_of
from loki_offload.fortran import (
    Directive,
    Edit,
    Expression,
    Statement,
    append,
    cased,
    remove,
    replace,
)
from loki_offload.passes import Context
from loki_offload.transformations.facts import ContiguousBlocks, OnDevice, ShapeOnly
from loki_offload.transformations.field_offload.block_loops import marks_on_block_loops
from loki_offload.transformations.field_offload.checks import check_region
from loki_offload.transformations.field_offload.driver import DriverVariables
from loki_offload.transformations.field_offload.indices import BlockIndices
from loki_offload.transformations.field_offload.pointers import FieldPointer, guards_of
from loki_offload.transformations.field_offload.redirecting import Redirector
from loki_offload.transformations.field_offload.restoring import Restoring
from loki_offload.transformations.field_offload.status_tests import answered, status_tests
from loki_offload.transformations.field_offload.views import RegionViews, ViewUse
from loki_offload.transformations.syntax import squeezed


class RegionOffload:
    def __init__(
        self, views: RegionViews, variables: DriverVariables, fallback: str, by_directives: bool, context: Context
    ) -> None:
        self.views, self.region, self.variables, self.context = views, views.region, variables, context
        self.by_directives, self._fallback = by_directives, fallback
        self.placement = Placement(views.region, views.project)
        self.indices = BlockIndices(views, fallback, variables.new_name, context)
        self._redirector = Redirector(variables, self._share, context)
        self.pointers: dict[str, FieldPointer] = {}
        self.sharing: dict[Directive, dict[str, list[str]]] = {}
        self.answers: dict[str, tuple[list[str], list[Statement]]] = {}  # for each, what sets it and what asks
        self.left_as_they_are: list[ViewUse] = []  # they ask about the view as it was before the region
        self.restoring: Restoring | None = None

    @property
    def groups(self) -> list[Designator]:
        """Those that it updates, and those whose views it uses."""
        used = (dataclasses.replace(use.designator, steps=use.designator.steps[: use.depth]) for use in self.views.uses)
        return [*(update.group for update in self.views.removed), *used]

    def edits(self, restoring: Restoring | None) -> Iterator[Edit]:
        self.restoring = restoring
        found = list(check_region(self.views, self.placement, self.by_directives))
        for diagnostic in found:
            self.context.report(diagnostic)
        if any(diagnostic.severity == "error" for diagnostic in found):
            return
        redirected: list[Edit] = []
        for use in self.views.uses:
            try:
                redirected += self._redirect(use)
            except Refusal as refusal:
                self.context.report(refusal.diagnostics[0])
        if restoring:
            restoring.lines(self.indices)  # settles which updates must record their block
        gone = list(self._without_updates())
        yield from (*(edit for edit in redirected if not _lies_in(edit.start, gone)), *gone)
        for pointer in self.pointers.values():
            pointer.is_stored_to = bool(restoring and restoring.only_outdates)
            self._register(pointer)
        self.answers |= self._redirector.settings()
        yield from marks_on_block_loops(self.views, self.placement, self.by_directives)
        yield from self._without_status_tests(gone)
        for directive, clauses in self.sharing.items():
            text = "".join(f" {clause}({', '.join(dict.fromkeys(names))})" for clause, names in clauses.items())
            yield append(directive, text.upper() if directive.code[:8].isupper() else text)

    def _redirect(self, use: ViewUse) -> Iterator[Edit]:
        index = self.indices.of(use) if use.source.blocked else ""
        updates = [each.call for each in self.views.removed if each.sets(use)]
        if index is None and not any(call.start < use.reference.start for call in updates):
            self.left_as_they_are.append(use)
            return
        pointer = self._pointer(use)
        if use.source.blocked:
            pointer.blocks[use.reference] = self._block(use, index)
        index = f"lbound({pointer.name},{pointer.rank})" if index is None else index
        self._share(use.reference.statement, "shared", pointer.name)
        yield from self._redirector.edits(use, pointer, index)

    def _pointer(self, use: ViewUse) -> FieldPointer:
        key, variables = squeezed(use.field_text), self.variables
        if key not in self.pointers:
            view = use.designator.spelt(len(use.designator.steps), last_subscripts=False)
            if self.by_directives or key in self._fields_with_values:
                name = variables.named(key, variables.prefix + view)
            else:
                name = variables.named(f"shape {key}", f"loki_shape_{view}")
            self.pointers[key] = FieldPointer(name, self.by_directives, self.region.opening)
        self.pointers[key].uses.append(use)
        return self.pointers[key]

    @cached_property
    def _fields_with_values(self) -> set[str]:
        return {squeezed(use.field_text) for use in self.views.uses if use.mode & Mode.UPDATE}

    def _block(self, use: ViewUse, index: str | None) -> Expression | Variable | None:
        """Where the value of a block index can be looked up, if it can."""
        updates = [each for each in self.views.updates if each.sets(use) and each.call.start < use.named_at.start]
        if updates and updates[-1].index:
            given = updates[-1].index
            return given if given.code == index and updates[-1] in self.views.removed else None
        symbol = self.views.project.lookup(self._fallback.lower(), use.reference.statement)
        named_here = use.named_at is use.reference
        return Variable(symbol) if index == self._fallback and isinstance(symbol, Symbol) and named_here else None

    def _without_updates(self) -> Iterator[Edit]:
        for update in self.views.removed:
            name = self.indices.recorders.get(squeezed(update.text))
            if name is None:
                yield remove(update.call)
                continue
            self.variables.add(name, f"integer :: {name}", [self.region.opening])
            self._share(update.call, "firstprivate", name)
            yield replace(update.call, f"{cased(update.call, name)} = {self.indices.given_to(update)}")

    def _without_status_tests(self, gone: list[Edit]) -> Iterator[Edit]:
        for test, asked in status_tests(self.views, self.placement):
            if _lies_in(test.start, gone):
                continue
            name = self.variables.named(f"{test.name} {asked.variable}", f"loki_{test.name}_{asked.variable}")
            self.variables.add(name, f"logical :: {name}", [test.statement])
            self.answers.setdefault(name, (answered(name, test, asked), []))[1].append(test.statement)
            self._share(test.statement, "shared", name)
            yield replace(test, cased(test.statement, name))

    def _share(self, statement: Statement, clause: str, name: str) -> None:
        """Give a new variable its place in the OpenMP construct that the host may still run the loop with."""
        directive = parallel_around(statement)
        if directive and (
            clause != "shared"
            or any(each.name == "default" and each.argument.lower() != "shared" for each in clauses_of(directive))
        ):
            self.sharing.setdefault(directive, {}).setdefault(clause, []).append(name)

    def _register(self, pointer: FieldPointer) -> None:
        driver = self.region.routine
        pointer.guards = guards_of(pointer, self.views)
        declaration = pointer.declaration(driver, self.views.project)
        self.variables.add(pointer.name, declaration, pointer.statements)
        if pointer.blocked:
            self.context.facts.add(driver, ContiguousBlocks(pointer.name))
        own_memory = pointer.shape_only and not pointer.by_directives
        self.context.facts.add(driver, ShapeOnly(pointer.name) if own_memory else OnDevice(pointer.name))


def _lies_in(offset: int, removals: list[Edit]) -> bool:
    """The condition of a one-line IF goes with its update."""
    return any(removal.start < offset < removal.end for removal in removals)
