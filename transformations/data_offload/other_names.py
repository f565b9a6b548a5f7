"""Finds where host code may reach mapped data under another name: through a pointer, or as the target of one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

from loki_offload.analysis import (
    Access,
    Association,
    Mode,
    Symbol,
    Variable,
    components,
    lineage,
    symbols_on_path,
    type_of,
)
from loki_offload.fortran import Allocation, Associate, PointerAssignment, Reference, Routine, Statement
from loki_offload.fortran.words import names_in
from loki_offload.transformations.data_offload.clauses import ClauseSelector
from loki_offload.transformations.variables import keyword_of

_MOST_PARTS = 1000


class OtherNames:
    """A pointer that only the driver's own statements aim is no concern here: its accesses name its targets too."""

    def __init__(self, driver: Routine, selector: ClauseSelector) -> None:
        self._driver, self._selector, self._project = driver, selector, selector.project
        self._aimed_unseen: dict[Variable, bool] = {}

    def as_uses_of(self, variable: Variable, access: Access) -> Iterator[Access]:
        """What an access amounts to if it is to the same memory as a variable, or as a part of that."""
        root, members = used = access.variable
        if not self._selector.storage(used).may_overlap(self._selector.storage(variable)):
            return
        parts, used_parts = (list(islice(self._parts(whole), _MOST_PARTS)) for whole in (variable, used))
        is_too_large = _MOST_PARTS in (len(parts), len(used_parts))
        if is_too_large or any(self._may_be_one(part, variable) for part in used_parts[1:]):
            yield replace(access, variable=variable)
        for depth in range(len(members) + 1):
            same = (part for part in parts if self._may_be_one(Variable(root, members[:depth]), part))
            yield from (replace(access, variable=part / members[depth:]) for part in same)

    def through_results(self, statement: Statement) -> Iterator[Access]:
        """An ASSOCIATE name for the pointer that a function gives stands for no variable, and so has no accesses."""
        for name in sorted(names_in(statement.mask)) if statement.enclosing(Associate) else ():
            meaning = self._project.lookup(name, statement)
            selector = meaning.selector if isinstance(meaning, Association) else None
            call = self._project.invocation(selector) if isinstance(selector, Reference) else None
            for function in call.routines if call else ():
                result = self._project.scope(function).symbols.get(function.signature.result)
                if result and "pointer" in result.attributes:
                    yield Access(Variable(result), Mode.UPDATE, statement)

    def _parts(self, variable: Variable) -> Iterator[Variable]:
        """A variable, and the members that lie in its own memory."""
        yield variable
        symbol = self._last(variable)
        definition = type_of(symbol) if symbol else None
        for name, member in components(definition, self._project.scopes).items() if definition else ():
            yield from () if member.is_indirect else self._parts(variable / (name,))

    def _last(self, variable: Variable) -> Symbol | None:
        return symbols_on_path(variable)[-1]

    def _may_be_one(self, first: Variable, second: Variable) -> bool:
        if first == second or not self._selector.storage(first).may_overlap(self._selector.storage(second)):
            return False
        # Two ways that meet above their ends go on through the same member.
        if first.members and self._last(first) is self._last(second) is not None:
            outer = (Variable(root, members[:-1]) for root, members in (first, second))
            if self._may_be_one(*outer):
                return True
        return self._may_show(first, second) or self._may_show(second, first)

    def _may_show(self, name: Variable, target: Variable) -> bool:
        symbol, path = self._last(name), symbols_on_path(target)
        if not (symbol and path[-1] and self._has_type_for(symbol, path[-1])):
            return False
        if symbol.rank and not any(step and step.rank for step in path):
            return False
        is_own = target.root.is_local_to(self._driver) and not self._selector.storage(target).is_pointer
        if "pointer" not in symbol.attributes:
            return not name.members and bool(self._selector.storage(name).takes_shape) and not is_own
        is_from_outside = name.root.is_saved or not name.root.is_local_to(self._driver)
        return self._is_aimed_unseen(name) or (is_from_outside and (not is_own or target.root.is_saved))

    def _has_type_for(self, name: Symbol, target: Symbol) -> bool:
        """A parent component and a complex part count."""
        own, other = type_of(name), type_of(target)
        if own and other:
            return own in lineage(other, self._project.scopes) or other in lineage(own, self._project.scopes)
        keywords = keyword_of(name), keyword_of(target)
        is_unlimited = keywords[0] == "class" and not own
        return is_unlimited or keywords == ("real", "complex") or (keywords[0] == keywords[1] and not name.is_derived)

    def _is_aimed_unseen(self, pointer: Variable) -> bool:
        """Whether the driver has it aimed by a callee or a function, or copies it with its object."""
        if pointer not in self._aimed_unseen:
            self._aimed_unseen[pointer] = False  # ends a circle of pointer assignments
            changes = (access for access in self._changes.get(pointer.root, ()) if access.variable.holds(pointer))
            moves = (access for access in changes if access.mode & Mode.REPOINT or access.variable != pointer)
            self._aimed_unseen[pointer] = not all(map(self._is_plain_move, moves))
        return self._aimed_unseen[pointer]

    def _is_plain_move(self, access: Access) -> bool:
        statement, symbol = access.statement, self._last(access.variable)
        if isinstance(statement, PointerAssignment):
            if target := self._project.resolve(statement.target):
                return not (
                    self._selector.storage(target.variable).is_pointer and self._is_aimed_unseen(target.variable)
                )
            return statement.target.key.startswith("null(")
        copies_pointers = "source" in statement.mask and (symbol is None or symbol.is_derived)
        return (isinstance(statement, Allocation) and not copies_pointers) or statement.mask.startswith("nullify")

    @cached_property
    def _changes(self) -> dict[Symbol, list[Access]]:
        found: dict[Symbol, list[Access]] = {}
        for access in self._project.accesses(*self._driver.executed):
            if access.mode & (Mode.WRITE | Mode.REPOINT):
                found.setdefault(access.variable.root, []).append(access)
        return found
