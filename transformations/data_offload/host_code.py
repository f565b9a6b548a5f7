"""Keeps the host statements of a region in step with the data that is on the device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from loki_offload.analysis import (
    Access,
    Mode,
    Placement,
    Project,
    Region,
    holds_pointers,
    jumps_out,
    types_in,
)
from loki_offload.fortran import (
    Directive,
    Edit,
    Element,
    Loop,
    Statement,
    compiled_when,
)
from loki_offload.transformations.data_offload.by_hand import Launched, sent_by, statements_of
from loki_offload.transformations.data_offload.mapping import MappedItem
from loki_offload.transformations.data_offload.other_names import OtherNames
from loki_offload.transformations.data_offload.update_places import Needs, placed_updates
from loki_offload.transformations.offload import Mapping, Plan
from loki_offload.transformations.variables import attributes_on, place_of, private_member, symbols_along

_INDIRECT = ("pointer", "allocatable")
_COPIED = ("in", "inout", "out")


class HostCode:
    """Updates go around the largest piece of pure host code, so that a host loop does not copy in every turn."""

    def __init__(
        self,
        region: Region,
        project: Project,
        placement: Placement,
        launched: Sequence[Launched],
        other_names: OtherNames,
    ) -> None:
        self._region, self._project, self._other_names = region, project, other_names
        executed = [statement for statement in region.statements if statement.executable]
        sure = statements_of(each for each in launched if each.is_sure)
        device_code = {statement for statement in executed if statement in sure or placement.on_device(statement)}
        self._unsure = [each for each in launched if not each.is_sure]
        self._maybe_on_device = [*device_code, *(each.element for each in self._unsure)]
        on_host = (statement for statement in executed if statement not in device_code)
        self._uses_by_statement = {statement: self._uses_in(statement) for statement in on_host}
        # An update by hand would put the host's old values over those of the device.
        for line in (line for line in region.statements if isinstance(line, Directive)):
            if sent := [Access(variable, Mode.READ, line) for variable in sent_by(line, project)]:
                self._uses_by_statement[line] = sent
        self._uses = [access for uses in self._uses_by_statement.values() for access in uses]

    def has_other_name_for(self, mapping: MappedItem) -> bool:
        """If so, no proof that goes by its own name has seen all the reads of its old values."""
        if any(self._by_saved_pointer(statement, mapping) for statement in self._uses_by_statement):
            return True
        return any(any(self._by_other_names(access, mapping)) for access in self._uses)

    def assignments_in_place(self, mappings: list[MappedItem]) -> Iterator[Edit]:
        movable = [each for each in mappings if each.item.symbol and "allocatable" in each.item.symbol.attributes]
        for access in (access for access in self._uses if access.mode & Mode.REALLOCATE):
            uses = ((mapping, use) for mapping in movable for use in (access, *self._by_other_names(access, mapping)))
            if any(use.variable == mapping.item.variable for mapping, use in uses):
                from .reallocation import in_place  # few drivers need it

                yield from in_place(access, self._region.routine, self._project)

    def updates(self, mappings: list[MappedItem], plan: Plan) -> Iterator[Edit]:
        needs: dict[Element, Needs] = {}
        for piece, touched in self._touches(mappings).items():
            before: list[Mapping] = []
            after: list[Mapping] = []
            for mapping, accesses in touched.items():
                writes = any(access.mode & Mode.WRITE for access in accesses)
                parts = self._updated_parts(mapping, accesses)
                self._check(piece, mapping, accesses[0], writes, bool(parts))
                compiled = compiled_when((access.statement.conditions for access in accesses), piece.conditions)
                marked = compiled_when([self._region.opening.conditions], piece.conditions)
                compiled = " && ".join(f"({each})" for each in (marked, compiled, mapping.reached.compiled) if each)
                # A write may be partial, so it too starts from the device's values.
                if mapping.clause != "in":
                    before += (replace(part, clause="host", compiled=compiled) for part in parts)
                if writes:
                    after += (replace(part, clause="device", compiled=compiled) for part in parts)
            needs[piece] = Needs(before, after)
        return placed_updates(needs, self._unsure, self._project, plan)

    def _uses_in(self, statement: Statement) -> list[Access]:
        accesses = (*self._project.effects(statement).accesses, *self._other_names.through_results(statement))
        return [access for access in accesses if access.mode & Mode.UPDATE]

    def _touches(self, mappings: list[MappedItem]) -> dict[Element, dict[MappedItem, list[Access]]]:
        found: dict[Element, dict[MappedItem, list[Access]]] = {}
        for statement, uses in self._uses_by_statement.items():
            for mapping in mappings:
                if accesses := self._accesses(statement, uses, mapping):
                    found.setdefault(self._piece(statement), {}).setdefault(mapping, []).extend(accesses)
        return found

    def _accesses(self, statement: Statement, uses: list[Access], mapping: MappedItem) -> list[Access]:
        effects, item = self._project.effects(statement), mapping.item
        found: list[Access] = []
        for access in uses:
            found += [access] if item.is_touched_by(access) else self._by_other_names(access, mapping)
        is_shared = effects.unseen and item.variable.root.is_global and item.symbol and not item.symbol.is_derived
        if is_shared or self._by_saved_pointer(statement, mapping):
            found.append(Access(item.variable, Mode.UPDATE, statement))
        return found

    def _by_saved_pointer(self, statement: Statement, mapping: MappedItem) -> bool:
        kept, symbol = self._project.effects(statement).kept_types, mapping.item.symbol
        if not (kept and symbol and mapping.clause in _COPIED) or kept.isdisjoint(types_in(symbol)):
            return False
        is_plain = not (symbol.is_derived and holds_pointers(symbol, _INDIRECT))
        return is_plain and not attributes_on(mapping.item.variable).isdisjoint(("pointer", "target"))

    def _by_other_names(self, access: Access, mapping: MappedItem) -> Iterator[Access]:
        uses = self._other_names.as_uses_of(mapping.item.variable, access) if mapping.clause in _COPIED else ()
        return (use for use in uses if mapping.item.is_touched_by(use))

    def _updated_parts(self, mapping: MappedItem, accesses: list[Access]) -> list[Mapping]:
        """What to name in an update. An object that holds addresses is updated member by member, or not at all."""
        symbol, whole = mapping.item.symbol, replace(mapping.reached, level=mapping.item.level)
        if not (symbol and symbol.is_derived and holds_pointers(symbol, _INDIRECT)):
            return [whole]
        parts = []
        for access in accesses:
            names = access.variable.members[len(mapping.item.variable.members) :]
            *holders, member = symbols_along(symbol, names)
            if (
                member is None
                or holds_pointers(member, _INDIRECT)
                or any(each is None or each.rank for each in holders)
                or private_member(access.variable, self._region.routine, self._project)
            ):
                return []
            parts.append(replace(whole, text="%".join([whole.text, *names]), path=(*whole.path, *names)))
        return parts

    def _piece(self, statement: Statement) -> Element:
        if launched := next((each.element for each in self._unsure if each.element.holds(statement)), None):
            return launched
        piece: Element = statement
        for construct in self._region.around(statement):
            if any(map(construct.holds, self._maybe_on_device)):
                break
            piece = construct
        return piece

    def _check(self, piece: Element, mapping: MappedItem, access: Access, writes: bool, can_update: bool) -> None:
        parent, why = piece.parent, ""
        if not writes and mapping.clause == "in":
            return
        if mapping.clause == "deviceptr":
            why = "it has no copy on the host"
        elif not can_update:
            why = "copying the object would overwrite the addresses in it"
        elif parent and any(branch.header is piece for branch in parent.branches):
            if writes or piece is not parent.header or (isinstance(parent, Loop) and not parent.control):
                why = "no update can be placed at this test"
        elif writes and any(jumps_out([piece])):
            why = "a jump could skip the update after it"
        if why:
            place = place_of(access)
            message = f"host code uses `{mapping.item.text}` while it is on the device, and {why}"
            way_out = "move this out of the region, or copy the value to a scalar in a statement of its own"
            raise place.refusal("host-uses-data", message, way_out, self._region.note)
