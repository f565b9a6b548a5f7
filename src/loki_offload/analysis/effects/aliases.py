"""The other names under which a routine may reach the same data, wherever in the routine they are set up."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from loki_offload.analysis.effects.access import Access, Mode
from loki_offload.analysis.effects.copies import copied_pointers
from loki_offload.analysis.names.derived_types import bindings, holds_pointers, symbols_on_path, type_of
from loki_offload.analysis.names.designators import resolve
from loki_offload.analysis.names.scopes import Scopes
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.diagnostics import Refusal
from loki_offload.fortran.constructs import Block, Loop
from loki_offload.fortran.expressions import Reference
from loki_offload.fortran.statements import Allocation, Assignment, Directive, PointerAssignment
from loki_offload.fortran.units import Routine

LONGEST_PATH = 8  # ends the chase through linked lists


class Aliases:
    """Follows pointer assignments, local copies of objects with pointers, EQUIVALENCE and NAMELIST."""

    def __init__(self, routine: Routine, scopes: Scopes, for_callers: bool = False) -> None:
        self.links: list[tuple[Variable, Variable]] = []
        for assignment in routine.find(PointerAssignment):
            try:
                pointer, target = assignment.pointer, assignment.target
            except Refusal:
                continue  # its effects count all that it names as read and written
            ends = [resolve(each, scopes) if isinstance(each, Reference) else None for each in (pointer, target)]
            if ends[0] and ends[1]:
                self.links.append((ends[0].variable, ends[1].variable))
        self._copied = dict.fromkeys(_local_copies(routine, scopes, for_callers))
        self.links += self._copied
        for scope in scopes.of(routine).chain():
            for storage in scope.storage:
                for group, entities in storage.groups if storage.keyword != "common" else ():
                    meanings = [scope.lookup(entity.name) for entity in entities]
                    members = [Variable(each) for each in meanings if isinstance(each, Symbol)]
                    heads = [Variable(scope.symbols[group])] if group else members
                    self.links += [(head, member) for head in heads for member in members if head != member]
        self._by_root: dict[Symbol, list[tuple[Variable, Variable]]] = {}
        for link in self.links:
            self._by_root.setdefault(link[0].root, []).append(link)

    def targets(self, variable: Variable, is_copying: bool = False) -> list[Variable]:
        """The other variables that a use of this one may touch. One that `is_copying` an object reaches no target."""
        found = [variable]
        for current in found:
            for pointer, target in self._by_root.get(current.root, ()):
                is_passed_over = is_copying and (pointer, target) in self._copied and not pointer.holds(current)
                if pointer.overlaps(current) and not is_passed_over:
                    reached = target / current.members[len(pointer.members) :]
                    if reached not in found and len(reached.members) <= LONGEST_PATH:
                        found.append(reached)
        return found[1:]

    def spread(self, access: Access) -> list[Access]:
        """The accesses to other variables that an access may amount to."""
        mode = access.mode & Mode.UPDATE if access.variable.root in self._by_root else Mode.NONE
        if not mode or (access.mode & Mode.REPOINT and access.statement.mask.startswith(("nullify", "allocate"))):
            return []
        is_copying = isinstance(access.statement, Assignment | Allocation) and not access.invocation
        targets = self.targets(access.variable, is_copying and access.designator is not None)
        return [replace(access, variable=each, mode=mode, designator=None) for each in targets]


def _local_copies(routine: Routine, scopes: Scopes, for_callers: bool) -> Iterator[tuple[Variable, Variable]]:
    symbols = (symbol for owner in (routine, *routine.find(Block)) for symbol in scopes.of(owner).made.values())
    if not any(symbol.is_derived and symbol.is_local_to(routine) and holds_pointers(symbol) for symbol in symbols):
        return
    # The data passes follow what a driver copies before its loops, and the groups that UPDATE_VIEW aims anew.
    marks = (line for line in routine.find(Directive) if not for_callers)
    is_driver = any(line.starts_with("loki", word) for line in marks for word in ("data", "planned"))
    for statement in (*routine.find(Assignment), *routine.find(Allocation)):
        with suppress(Refusal):  # its effects count all that it names as read and written
            for copy, original, is_local in copied_pointers(statement, scopes):
                if is_local and not (is_driver and (not statement.enclosing(Loop) or _is_in_group(copy, scopes))):
                    yield copy, original


def _is_in_group(variable: Variable, scopes: Scopes) -> bool:
    definitions = (type_of(holder) for holder in symbols_on_path(variable) if holder)
    return any(any(bindings(definition, "update_view", scopes)) for definition in definitions if definition)
