"""The routines that the seeds lead to, with their roles."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from loki_offload.analysis.calls import Invocation
from loki_offload.analysis.scopes import Scopes
from loki_offload.analysis.selection import Selection, listed
from loki_offload.analysis.summaries import Summaries
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran.units import Module, Routine

# FIELD API's own procedures run on the host, whatever the configuration lists.
_FIELD_API = (
    "*%update_view", "*%get_view", "*%get_dims", "*%get_device_data_*", "*%get_host_data_*", "*%sync_host_*",
    "*%sync_device_*", "*%delete_device_data", "*%create_device_data", "field_new", "field_delete", "field_resize",
    "sget_device_data_*", "sget_host_data_*", "wait_for_async_queue",
)  # fmt: skip


@dataclass(eq=False)
class Item:
    """A routine of the call tree, with the keys that the configuration gives it."""

    routine: Routine
    keys: Mapping[str, Any]
    ignored: bool = False  # followed and analysed, but not transformed
    callees: list[Item] = field(default_factory=list, repr=False)

    @property
    def role(self) -> str:
        return "" if self.ignored else str(self.keys.get("role") or "")


class CallTree:
    """`items` are in the order found, callers first unless there is recursion or sharing."""

    def __init__(self, selection: Selection, scopes: Scopes, summaries: Summaries) -> None:
        self._selection, self._scopes = selection, scopes
        self.items: dict[Routine, Item] = {}
        self.diagnostics: list[Diagnostic] = []
        queue = [self._add(routine, False) for routine in dict.fromkeys(self._seeds())]
        for item in queue:
            for invocation in summaries.invocations(item.routine) if item.keys.get("expand") else ():
                if invocation.intrinsic or self.excludes(invocation):
                    continue
                if not invocation.routines:
                    self._report_missing(item, invocation)
                for routine in invocation.routines:
                    ignored = item.ignored or listed(_names_of_routine(routine), item.keys.get("ignore", ()))
                    if routine not in self.items:
                        queue.append(self._add(routine, ignored))
                    elif self.items[routine].ignored and not ignored:
                        self.items[routine].ignored = False
                        queue.append(self.items[routine])
                    if self.items[routine] not in item.callees:
                        item.callees.append(self.items[routine])

    def with_role(self, role: str) -> list[Routine]:
        return [item.routine for item in self.items.values() if item.role == role]

    def excludes(self, invocation: Invocation) -> bool:
        """Whether a callee is disabled or blocked for its caller, or belongs to FIELD API."""
        caller = invocation.reference.statement.enclosing(Routine)
        keys = self._selection.keys_for(caller.qualified_name if caller else "")
        patterns = (*_FIELD_API, *self._selection.default.get("disable", ()), *keys.get("disable", ()))
        return listed(self._names(invocation), (*patterns, *keys.get("block", ())))

    def _add(self, routine: Routine, ignored: bool) -> Item:
        keys = self._selection.keys_for(routine.qualified_name)
        self.items[routine] = Item(routine, keys, ignored)
        return self.items[routine]

    def _seeds(self) -> Iterator[Routine]:
        sources = self._scopes.sources
        for seed in self._selection.routines:
            name = seed.rpartition("#")[2]
            files = sources.defining(name)
            found = [each for file in files for each in file.all_routines() if seed in (each.name, each.qualified_name)]
            modules = [unit for file in files for unit in file.body if isinstance(unit, Module) and unit.name == seed]
            yield from found
            if not found and not modules:
                self._report_missing_seed(seed, name)

    def _report_missing_seed(self, seed: str, name: str) -> None:
        close = difflib.get_close_matches(name, self._scopes.sources.names, 1)
        way_out = f"did you mean `{close[0]}`?" if close and close != [name] else "add its folder with --source"
        message = f"no source defines the routine `{seed}`"
        location = self._selection.locations.get(seed)
        # Shared configurations name routines that a build may lack, but a near miss is a typing error.
        misspelt = close != [name] and difflib.get_close_matches(name, close, 1, 0.85)
        severity: Literal["error", "warning"] = "error" if misspelt else "warning"
        self.diagnostics.append(Diagnostic("missing-routine", message, location, way_out, (), severity))

    def _report_missing(self, item: Item, invocation: Invocation) -> None:
        # A function from a module that is not available cannot be told from an array, so only a CALL is an error.
        expected = listed(self._names(invocation), (*item.keys.get("generated", ()), *item.keys.get("ignore", ())))
        if (
            item.keys.get("strict", True)
            and invocation.is_call
            and not (invocation.indirect or expected or item.ignored)
        ):
            place = invocation.reference.statement.fragment(*invocation.reference.parts[-1][1:3])
            way_out = "add its folder with --source, list it under `disable`, or set `strict: false`"
            message = f"no source defines `{invocation.name}` with these arguments"
            self.diagnostics.append(place.error("missing-callee", message, way_out))

    def _names(self, invocation: Invocation) -> set[str]:
        """The names that a pattern may match: the callee's own, and those of its module and type."""
        name, statement = invocation.name, invocation.reference.statement
        names = {name, *(each for routine in invocation.routines for each in _names_of_routine(routine))}
        imported = name
        if owner := invocation.object:
            declared = next((step.symbol for step in reversed(owner.steps) if step.symbol), None)
            imported = declared.type.name if declared and declared.type else owner.root.name
            names |= {imported, f"{imported}%{name}", "%".join(part.name for part in invocation.reference.parts)}
            if owner.type and (home := owner.type.enclosing(Module)):
                names |= {home.name, f"{home.name}#{imported}", f"{home.name}#{imported}%{name}"}
        for scope in self._scopes.around(statement).chain():
            for use in scope.uses:
                unseen_wildcard = not use.only and not invocation.targets and not self._scopes.module(use.module, use)
                if imported in use.names or unseen_wildcard:
                    names |= {use.module, f"{use.module}#{use.names.get(imported, imported)}"}
        return names


def _names_of_routine(routine: Routine) -> list[str]:
    return [routine.qualified_name, *filter(None, routine.qualified_name.split("#"))]
