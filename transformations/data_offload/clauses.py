"""Chooses the clause that moves the fewest bytes for an item."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from loki_offload.analysis import Mode, Overwrites, Project, Proof, Stretch, Variable
from loki_offload.fortran import Element, Range
from loki_offload.transformations.data_offload.items import Item
from loki_offload.transformations.data_offload.mapping import MappedItem
from loki_offload.transformations.variables import attributes_on


class Storage(NamedTuple):
    """All that decides whether a variable may share its memory with another."""

    is_pointer: bool = False
    is_target: bool = False
    takes_shape: bool | None = None  # None for a global variable
    scope: object = None
    is_equivalenced: bool = False

    def may_overlap(self, other: Storage) -> bool:
        if self.is_pointer or other.is_pointer:
            return (self.is_pointer or self.is_target) and (other.is_pointer or other.is_target)
        shapes = {self.takes_shape, other.takes_shape} - {None}
        equivalenced = self.is_equivalenced and self.scope is other.scope
        return equivalenced or (self.is_target and other.is_target and shapes == {True})


class ClauseSelector:
    """`private` are the local pointers that earlier passes made, which no other item can overlap."""

    def __init__(self, project: Project, overwrites: Overwrites, private: frozenset[str]) -> None:
        self.project, self._overwrites, self._private = project, overwrites, private
        self._storage: dict[Variable, Storage] = {}

    def narrowed(
        self,
        mappings: Iterable[MappedItem],
        items: Iterable[Item],
        body: Sequence[Element],
        has_name_on_host: Callable[[MappedItem], bool] = lambda _: False,
    ) -> list[MappedItem]:
        """`in` becomes `create` if no value is used, and `inout` becomes `out` if no old value is."""
        arrays: dict[Storage, list[Item]] = {}
        for item in items:
            if item.mode & Mode.UPDATE and _is_array(item):
                arrays.setdefault(self.storage(item.variable), []).append(item)
        # The highest level at which one of each class is written. A mapping that is only read is none of those.
        levels = {
            storage: max((item.level for item in alike if item.mode & Mode.WRITE), default=-1)
            for storage, alike in arrays.items()
        }
        narrowed = []
        for mapping in mappings:
            classes = list(filter(self.storage(mapping.item.variable).may_overlap, arrays))
            name = mapping.item.text.lower()
            has_alias = any(other.text.lower() != name for storage in classes for other in arrays[storage])
            has_alias = has_alias or (mapping.clause == "inout" and has_name_on_host(mapping))
            narrowed.append(self._narrowed(mapping, has_alias, max(map(levels.__getitem__, classes), default=-1), body))
        return narrowed

    def storage(self, variable: Variable) -> Storage:
        root = variable.root
        if variable not in self._storage and root.name not in self._private:
            attributes = attributes_on(variable)
            self._storage[variable] = Storage(
                "pointer" in attributes,
                "target" in attributes,
                None if root.is_global else _takes_shape(variable),
                root.scope,
                any(group.keyword == "equivalence" and root.name in group.mask for group in root.scope.storage),
            )
        return self._storage.get(variable, Storage())

    def _narrowed(
        self, mapping: MappedItem, has_alias: bool, written_level: int, body: Sequence[Element]
    ) -> MappedItem:
        item, symbol = mapping.item, mapping.item.symbol
        if mapping.clause not in ("in", "inout") or not symbol or not symbol.rank or symbol.is_derived:
            return mapping
        # Of two names for the same memory, the one that is mapped first decides what moves.
        if mapping.clause == "in" and written_level >= 0:
            return replace(mapping, item=replace(item, level=max(item.level, written_level + 1)))
        if item.variable.root.common is not None or has_alias:
            return mapping
        if not item.mode & Mode.UPDATE:
            return replace(mapping, clause="create")
        if mapping.clause == "in":
            return mapping
        first, *later = (access.statement.conditions for access in item.accesses)
        compiled = [condition for condition in first if all(condition in each for each in later)]
        proof = self._overwrites.prove(item.variable, Stretch(body, compiled=compiled))
        overwritten = replace(mapping, clause="out", proof=proof)
        may_be_absent = "optional" in symbol.attributes and overwritten.needs_contiguity
        if not proof.holds or ((mapping.reached.guards or may_be_absent) and overwritten.test):
            return replace(mapping, proof=Proof() if proof.holds else proof)
        return overwritten


def _is_array(item: Item) -> bool:
    return item.symbol is None or (bool(item.symbol.rank) and not item.symbol.is_derived)


def _takes_shape(variable: Variable) -> bool:
    return "dummy" in variable.root.attributes and all(
        isinstance(bound, Range) and bound.upper is None for bound in variable.root.shape
    )
