"""Puts the stand-ins in the place of their objects in the plan."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from loki_offload.fortran import Edit
from loki_offload.transformations.offload import Guard, Launch, Mapping, Placed, Update
from loki_offload.transformations.offload.plan import Entry

from .objects import MappedObjects
from .stand_ins import StandIn, StandIns, memory_path
from .variables import Variables


class Remapping:
    """A stand-in has the address of its member, so it moves whenever the memory that holds the member did."""

    def __init__(self, objects: MappedObjects, stand_ins: StandIns, variables: Variables) -> None:
        self._objects, self._stand_ins, self._variables = objects, stand_ins, variables
        self._uses = [use for use in stand_ins.uses if not use.stand_in.inquiry]

    def edits(self) -> Iterator[Edit]:
        for placed in self._objects.plan.placed:
            if placed.key and not isinstance(placed.entry, Launch):
                mappings = dict.fromkeys(self._mappings(placed))
                yield from self._objects.plan.revise(placed, replace(placed.entry, mappings=tuple(mappings)))

    def _mappings(self, placed: Placed[Entry]) -> Iterator[Mapping]:
        old, is_update = placed.entry.mappings, isinstance(placed.entry, Update)
        kept = self._stand_ins.kept_whole
        others = [mapping for mapping in old if (root := self._objects.root_of(mapping)) is None or root in kept]
        last = 1 + max((mapping.level for mapping in others if mapping.shares_memory), default=-1)
        yield from others
        in_force = (use for use in self._uses if use.region is placed or use.region.holds(placed.opening))
        used = (use for use in in_force if is_update or placed.holds(use.statement))
        set_here = {use.stand_in for use in self._uses if use.region is placed}
        level = 1 + max((mapping.level for mapping in old), default=-1)
        for stand_in in dict.fromkeys(use.stand_in for use in used):
            is_kept = stand_in.links[0].symbol in kept
            model = None if is_kept else next((mapping for mapping in old if _moves(mapping, stand_in)), None)
            if stand_in.array and stand_in in set_here and (model is None or model.clause == "present"):
                # The members are there already, but not the pointers to them.
                yield from self._like(Mapping("", "in", (), level), stand_in, is_update)
            elif not is_kept:
                # Another name may bring the whole of its object, which no part of that may go ahead of.
                if model and model.shares_memory and model.clause in ("in", "create") and model.path != stand_in.path:
                    model = replace(model, level=max(model.level, last))
                yield from self._like(model, stand_in, is_update) if model else ()
            elif not is_update:
                yield from self._like(Mapping("", "present", (), level), stand_in, is_update)

    def _like(self, model: Mapping, stand_in: StandIn, is_update: bool) -> Iterator[Mapping]:
        variables, name = self._variables, self._variables.names[stand_in]
        builds = dict.fromkeys(filter(None, [model.compiled, variables.builds[stand_in]]))
        compiled = " && ".join(f"({build})" if len(builds) > 1 else build for build in builds)
        new = replace(model, text=name, path=(name.lower(),), guards=(), compiled=compiled)
        if model.clause == "out" and (
            model.path != stand_in.path or any(link.symbol.rank for link in stand_in.links[:-1])
        ):
            new = replace(new, clause="inout", overwritten_if="")  # the proof was of other memory
        if not stand_in.array:
            yield new
            return
        text, loops = (variables.one_element if is_update else variables.each_element)(stand_in)
        guards = (Guard(variables.intrinsic("allocated", name)), *loops)
        if not is_update:
            table = replace(new, overwritten_if="", level=0, strided_name="")
            yield replace(table, clause="present" if model.clause == "present" else "in")
        if model.clause != "present":
            path = (name.lower(), stand_in.path[-1])
            yield replace(new, text=text, path=path, guards=guards, level=model.level + 1, shares_memory=True)


def _moves(mapping: Mapping, stand_in: StandIn) -> bool:
    """An update may name a part of an object, or of a member that is a plain object itself."""
    memory, shared = memory_path(stand_in.links), min(len(mapping.path), len(stand_in.path))
    return len(mapping.path) >= len(memory) and mapping.path[:shared] == stand_in.path[:shared]
