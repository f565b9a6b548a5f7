"""Chooses the clause that moves the fewest bytes for an item."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from loki_offload.analysis import Mode, Overwrites, Project, Proof, Stretch, Variable
from loki_offload.fortran import Element, Range
from loki_offload.transformations.data_offload.items import Item
from loki_offload.transformations.data_offload.mapping import Mapping
from loki_offload.transformations.variables import attributes_on


@dataclass(frozen=True)
class ClauseSelector:
    """`private` are the local pointers that earlier passes made, which no other item can overlap."""

    project: Project
    overwrites: Overwrites
    private: frozenset[str]

    def narrowed(self, mapping: Mapping, items: Sequence[Item], body: Sequence[Element]) -> Mapping:
        """`in` becomes `create` if no value is used, and `inout` becomes `out` if no old value is."""
        item, symbol = mapping.item, mapping.item.symbol
        if mapping.clause not in ("in", "inout") or not symbol or not symbol.rank or symbol.is_derived:
            return mapping
        # Of two names for the same memory, the one that is mapped first decides what moves.
        others = (each for each in items if each is not item and each.mode & Mode.UPDATE and _is_array(each))
        aliases = [each for each in others if self.may_overlap(item.variable, each.variable)]
        if mapping.clause == "in" and (levels := [each.level for each in aliases if each.mode & Mode.WRITE]):
            return replace(mapping, item=replace(item, level=max(item.level, max(levels) + 1)))
        if item.variable.root.common is not None or aliases:
            return mapping
        if not item.mode & Mode.UPDATE:
            return replace(mapping, clause="create")
        if mapping.clause == "in":
            return mapping
        first, *later = (access.statement.conditions for access in item.accesses)
        compiled = [condition for condition in first if all(condition in each for each in later)]
        proof = self.overwrites.prove(item.variable, Stretch(body, compiled=compiled))
        if not proof.holds or (mapping.around and proof.test()):
            return replace(mapping, proof=Proof() if proof.holds else proof)
        return replace(mapping, clause="out", proof=proof)

    def may_overlap(self, first: Variable, second: Variable) -> bool:
        if first.root.name in self.private or second.root.name in self.private:
            return False
        ones, others = attributes_on(first, self.project), attributes_on(second, self.project)
        if "pointer" in ones | others:
            return all(not each.isdisjoint(("pointer", "target")) for each in (ones, others))
        storage = first.root.scope.storage if first.root.scope is second.root.scope else ()
        equivalenced = any(each.keyword == "equivalence" and first.root.name in each.mask for each in storage)
        may_share = [_takes_shape(each) for each in (first, second) if not each.root.is_global]
        return equivalenced or ("target" in ones & others and bool(may_share) and all(may_share))


def _is_array(item: Item) -> bool:
    return item.symbol is None or (bool(item.symbol.rank) and not item.symbol.is_derived)


def _takes_shape(variable: Variable) -> bool:
    return "dummy" in variable.root.attributes and all(
        isinstance(bound, Range) and bound.upper is None for bound in variable.root.shape
    )
