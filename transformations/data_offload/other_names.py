"""Finds where host code may reach mapped data under another name: through a pointer, or as the target of one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from loki_offload.analysis import Access, Mode, Symbol, Variable, type_of
from loki_offload.fortran import Allocation, PointerAssignment, Routine
from loki_offload.transformations.data_offload.clauses import ClauseSelector, Storage
from loki_offload.transformations.variables import symbols_on

_SPELLINGS = {"doubleprecision": "real", "doublecomplex": "complex"}


class OtherNames:
    """A pointer that only the driver's own statements aim is no concern here: its accesses name its targets too."""

    def __init__(self, driver: Routine, selector: ClauseSelector) -> None:
        self._driver, self._selector, self._project = driver, selector, selector.project
        self._is_free: dict[Variable, bool] = {}

    def as_uses_of(self, variable: Variable, access: Access) -> Iterator[Access]:
        """What an access amounts to if a part of its way is the same memory as a variable."""
        root, members = access.variable
        for depth in range(len(members) + 1):
            if self._may_be_one(Variable(root, members[:depth]), variable):
                yield replace(access, variable=variable / members[depth:])

    def _may_be_one(self, first: Variable, second: Variable) -> bool:
        storages = self._selector.storage(first), self._selector.storage(second)
        if first == second or not Storage.may_overlap(*storages):
            return False
        one, other = (symbols_on(variable, self._project)[-1] for variable in (first, second))
        if not (one and other) or _type(one) != _type(other):
            return False
        # Where the two ways meet above their ends, they go on through the same member.
        if one is other and first.members:
            return self._may_be_one(*(Variable(root, members[:-1]) for root, members in (first, second))) or any(
                map(self._may_show_any, (first, second), (second, first))
            )
        return self._may_show_any(first, second) or self._may_show_any(second, first)

    def _may_show_any(self, name: Variable, target: Variable) -> bool:
        symbol = symbols_on(name, self._project)[-1]
        is_own = target.root.is_local_to(self._driver) and not self._selector.storage(target).is_pointer
        if symbol is None or "pointer" not in symbol.attributes:
            return not name.members and bool(self._selector.storage(name).takes_shape) and not is_own
        is_from_outside = name.root.is_saved or not name.root.is_local_to(self._driver)
        return self._is_aimed_unseen(name) or (is_from_outside and (not is_own or target.root.is_saved))

    def _is_aimed_unseen(self, pointer: Variable) -> bool:
        """Whether the driver has it aimed by a callee or a function, or copies it with its object."""
        if pointer not in self._is_free:
            changes = (access for access in self._changes.get(pointer.root, ()) if access.variable.holds(pointer))
            moves = (access for access in changes if access.mode & Mode.REPOINT or access.variable != pointer)
            self._is_free[pointer] = not all(map(self._is_plain_move, moves))
        return self._is_free[pointer]

    def _is_plain_move(self, access: Access) -> bool:
        statement = access.statement
        if isinstance(statement, PointerAssignment):
            return bool(self._project.resolve(statement.target)) or statement.target.key.startswith("null(")
        is_own = isinstance(statement, Allocation) or statement.mask.startswith("nullify")
        return is_own and "source" not in statement.mask if self._has_members(access) else is_own

    def _has_members(self, access: Access) -> bool:
        symbol = symbols_on(access.variable, self._project)[-1]
        return symbol is None or symbol.is_derived

    @cached_property
    def _changes(self) -> dict[Symbol, list[Access]]:
        found: dict[Symbol, list[Access]] = {}
        for access in self._project.accesses(*self._driver.executed):
            if access.mode & (Mode.WRITE | Mode.REPOINT):
                found.setdefault(access.variable.root, []).append(access)
        return found


def _type(symbol: Symbol) -> object:
    keyword = symbol.type.keyword.replace(" ", "") if symbol.type else symbol.implicit_keyword
    return type_of(symbol) if symbol.is_derived else _SPELLINGS.get(keyword, keyword)
