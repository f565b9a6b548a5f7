"""The host routines below those that `resident_in` names, with their calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Flag, auto
from pathlib import Path

from loki_offload.analysis import Invocation, callee_names, holds_pointers, listed
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import Entry, Routine, Statement, Unknown, add_use, jump_labels
from loki_offload.passes import Context
from loki_offload.transformations.facts import OTHER_DRIVERS, HostHelper
from loki_offload.transformations.scaling.request import Request, request_for
from loki_offload.transformations.time_step.device_work import DeviceWork
from loki_offload.transformations.time_step.libraries import (
    field_api_call,
    gives_pointer,
    uses_only_arguments,
    uses_result,
)
from loki_offload.transformations.time_step.passing import is_bulk

_OF_ANOTHER_MODE = "it is a driver of another mode"


class Trait(Flag):
    """What a routine or its callees do that their access summary does not show."""

    NONE = 0
    OFFLOADS = auto()
    UNSEEN = auto()  # calls code without source
    AIMS = auto()  # gets pointers from FIELD API, from C addresses or from an earlier call


@dataclass(eq=False)
class HostRoutine:
    """An `obstacle` is why no call of the table can be put into it."""

    routine: Routine
    work: DeviceWork
    calls: list[Invocation] = field(default_factory=list)
    traits: Trait = Trait.NONE
    unseen: str = ""  # the name of a callee without source
    obstacle: str = ""


class HostTree:
    def __init__(self, roots: Sequence[Routine], promised: Sequence[str], context: Context) -> None:
        self.roots, self._promised, self._context = roots, promised, context
        self._project = project = context.project
        self._helpers = {(helper.driver, helper.name) for helper in context.facts.find(HostHelper)}
        self._works: dict[Routine, DeviceWork] = {}
        self._sites: dict[Routine, list[Statement]] = {}
        self.routines: dict[Routine, HostRoutine] = {}
        self._untouchable = self._device_routines()
        self._untouchable |= {item.routine for item in project.call_tree.items.values() if item.ignored}
        pending = list(roots)
        for routine in pending:
            if routine not in self.routines:
                host = self.routines[routine] = self._read(routine)
                pending += (callee for call in host.calls for callee in self.callees(call))
        self._spread_traits()
        self._above: list[Path] = []
        self.outer_calls = list(self._calls_from_above())

    @property
    def paths(self) -> list[Path]:
        """The files of its routines, and those that were searched for their callers."""
        found = dict.fromkeys([*(routine.source.path for routine in self.routines), *self._above])
        return [path for path in found if path in self._project.sources.originals]

    def callees(self, call: Invocation) -> list[Routine]:
        return [] if call.intrinsic or field_api_call(call, self._project) else call.routines

    def traits(self, call: Invocation) -> Trait:
        """Those of the callees, less what the user has promised."""
        if field_api_call(call, self._project):
            return Trait.AIMS
        if call.intrinsic:
            return Trait.AIMS if call.name == "c_f_pointer" else Trait.NONE
        is_seen = call.targets and len(call.routines) == len(call.targets) and not call.reference.statement.line.spliced
        found = Trait.NONE if is_seen or uses_only_arguments(call) else Trait.UNSEEN
        for routine in call.routines:
            found |= self.routines[routine].traits
        if found & Trait.UNSEEN and listed(callee_names(call, self._project.scopes), self._promised):
            found &= ~Trait.UNSEEN
        return found

    def sites(self, routine: Routine) -> list[Statement]:
        """The statements of a routine at which the state of kept data may change."""
        if routine not in self._sites:
            host = self.routines[routine]
            calls = (call.reference.statement for call in host.calls if self.traits(call) & Trait.OFFLOADS)
            self._sites[routine] = [*host.work.sites, *calls]
        return self._sites[routine]

    def unseen_callee(self, call: Invocation) -> str:
        return next(filter(None, (self.routines[routine].unseen for routine in call.routines)), call.name)

    def obstacle(self, call: Invocation) -> str:
        """Why the callees cannot see to their own data, or "" if they can."""
        if call.implicit or call.reference.statement.line.spliced or not call.targets:
            return "it is not called by its name"
        if len(call.routines) < len(call.targets):
            return "it has no source"
        if uses_result(call) and gives_pointer(call, self._project):
            return "its result is a pointer"
        if any(self.routines[routine].obstacle == _OF_ANOTHER_MODE for routine in call.routines):
            return _OF_ANOTHER_MODE
        if self._project.excludes(call) and not self._project.is_host_call(call):
            return "it is disabled or blocked"
        return next(filter(None, (self.routines[routine].obstacle for routine in call.routines)), "")

    def is_helper(self, call: Invocation, caller: Routine) -> bool:
        """Whether a pass has added the callee, which then sees to its own data."""
        return (caller.qualified_name, call.name) in self._helpers and (not call.targets or "loki" in call.name)

    def _calls_from_above(self) -> Iterator[Invocation]:
        """Callers may hand down a module array or a target, which the code below reaches in other ways too."""
        sources, seen, callees = self._project.sources, set(self.roots), set(self.roots)
        while callees:
            names = {callee.name for callee in callees}
            paths = dict.fromkeys(path for found in sources.mentioning(names).values() for path in found)
            self._above += paths
            routines = (routine for path in paths for routine in sources.file(path).all_routines())
            handing_on = set()
            for caller in (routine for routine in routines if routine not in self.routines):
                is_named = any(name in caller.text.lower() for name in names)
                for call in self._project.summaries.invocations(caller) if is_named else ():
                    if not callees.isdisjoint(call.routines):
                        yield call
                        given = (each for target in call.targets for each in target.arguments.values())
                        roots = (each.root for each in map(self._project.resolve, given) if each)
                        handing_on |= {each.owner for each in roots if "dummy" in each.attributes and is_bulk(each)}
            callees = {each for each in handing_on - seen if isinstance(each, Routine)}
            seen |= callees

    def _work(self, routine: Routine) -> DeviceWork:
        if routine not in self._works:
            self._works[routine] = DeviceWork(routine, self._context)
        return self._works[routine]

    def _device_routines(self) -> set[Routine]:
        """Without SingleColumn, no directive marks them."""
        tree, found = self._project.call_tree, set()
        for driver in tree.with_role("driver"):
            device_code = self._work(driver).device_code
            calls = self._project.summaries.invocations(driver)
            found |= {callee for call in calls if call.reference.statement in device_code for callee in call.routines}
        items = [tree.items[routine] for routine in found if routine in tree.items]
        seen = set(items)
        for item in items:
            items += [callee for callee in dict.fromkeys(item.callees) if callee not in seen]
            seen.update(item.callees)
        return found | {item.routine for item in items}

    def _read(self, routine: Routine) -> HostRoutine:
        work, summaries = self._work(routine), self._project.summaries
        statements = list(summaries.statements(routine))
        on_host = (call for call in summaries.invocations(routine) if call.reference.statement not in work.device_code)
        calls = [call for call in on_host if not self.is_helper(call, routine)]
        host = HostRoutine(routine, work, calls, obstacle=self._obstacle_in(routine, statements, work))
        if routine.qualified_name in self._project.selection.default.get(OTHER_DRIVERS, ()):
            # Its pipeline may not have run yet. Its regions would then work on our copies, unknown to the table.
            host.traits, host.obstacle = Trait.OFFLOADS, _OF_ANOTHER_MODE
        elif work.sites and not work.is_device_routine:
            host.traits |= Trait.OFFLOADS
        if self._is_unclear(routine) or any(isinstance(statement, Unknown) for statement in statements):
            host.traits, host.unseen = host.traits | Trait.UNSEEN, routine.name
        if any("c_f_pointer" in statement.mask for statement in statements if statement.executable):
            host.traits |= Trait.AIMS
        if self._saves_pointers(routine):
            host.traits |= Trait.AIMS
        return host

    def _saves_pointers(self, routine: Routine) -> bool:
        """No summary shows what is reached through those."""
        symbols = self._project.scope(routine).symbols.values()
        saved = (symbol for symbol in symbols if symbol.is_local_to(routine) and symbol.is_saved)
        return any("pointer" in symbol.attributes or holds_pointers(symbol) for symbol in saved)

    def _is_unclear(self, routine: Routine) -> bool:
        return bool(routine.irregular or routine.problems or self._project.summary(routine).problems)

    def _obstacle_in(self, routine: Routine, statements: list[Statement], work: DeviceWork) -> str:
        functions = set(self._project.scope(routine).statement_functions.values())
        executed = [statement for statement in statements if statement.executable and statement not in functions]
        request, sources = request_for(routine, self._context), self._project.sources.originals
        if routine in self._untouchable or work.is_device_routine:
            return "it is ignored, or device code calls it too"
        if routine.signature.prefixes & {"pure", "elemental", "simple"} and "impure" not in routine.signature.prefixes:
            return "it is pure"
        if fault := next(iter([*routine.problems, *self._project.summary(routine).problems]), None):
            return f"at {fault.location}, {fault.message}"
        if routine.irregular:
            return "it has preprocessor branches that open constructs; pass --cpp"
        if any(isinstance(statement, Entry) for statement in statements):
            return "it has an ENTRY"
        if routine.source.path not in sources and routine.source.path in self._project.sources.edited:
            return "its file is compiled as it is, beside a renamed copy"
        if any(statement.source is not routine.source for statement in executed) or routine.source.path not in sources:
            return "it has statements in an included file; pass --cpp"
        if len(routine.branches) > 1 and routine.last.label in _labels_jumped_to(executed):
            return "it jumps to its END past CONTAINS"
        try:
            add_use(routine, [])
        except Refusal:
            return "a preprocessor branch leaves no place for a USE; pass --cpp"
        if request not in (Request(), Request(devices="rank")):
            return "its options for scaling decide what is on the device"
        return ""

    def _spread_traits(self) -> None:
        changed = True
        while changed:
            changed = False
            for host in reversed(self.routines.values()):
                for call in host.calls:
                    if gained := self.traits(call) & ~host.traits:
                        host.traits, changed = host.traits | gained, True
                        host.unseen = self.unseen_callee(call) if gained & Trait.UNSEEN else host.unseen


def _labels_jumped_to(statements: Iterable[Statement]) -> set[int]:
    return {label for statement in statements for label in jump_labels(statement)}
