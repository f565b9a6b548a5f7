"""The step behind `resident_in`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from loki_offload.analysis import FieldGroups, Project
from loki_offload.diagnostics import Diagnostic, Refusal, nearest
from loki_offload.fortran import (
    Edit,
    Element,
    If,
    Jump,
    Routine,
    Statement,
    Use,
    builder,
    cased,
    compiled_when,
    insert_after,
    insert_before,
    under,
)
from loki_offload.fortran import replace as replace_text
from loki_offload.passes import Context, Transformation
from loki_offload.transformations.facts import disable_host_helpers
from loki_offload.transformations.intrinsic_aliases import with_imports
from loki_offload.transformations.originals import with_originals
from loki_offload.transformations.scaling.binding import on_entry
from loki_offload.transformations.time_step import reporting
from loki_offload.transformations.time_step.anchors import WRAPPING, Anchored, Anchors
from loki_offload.transformations.time_step.facts import Consulted
from loki_offload.transformations.time_step.host_tree import HostRoutine, HostTree, Trait
from loki_offload.transformations.time_step.needs import Need, Needs
from loki_offload.transformations.time_step.regions import KeptRegions
from loki_offload.transformations.time_step.runtime import MODULE, Table, module_text
from loki_offload.transformations.time_step.sharing import Sharing


@dataclass(frozen=True)
class KeepResident(Transformation):
    """It runs once the plan is complete, and before objects are taken apart, so that it meets the user's names."""

    resident_in: tuple[str, ...] = ()
    self_contained: tuple[str, ...] = ()
    field_prefix: str | Mapping[str, str] = "F_"

    def transform(self, context: Context) -> Iterator[Edit]:
        project = context.project
        yield from self._edits(with_originals(context))
        if f"{MODULE}.F90" in map(str, context.new_files):
            disable_host_helpers(context)
            default = project.selection.default
            project.selection = replace(
                project.selection, default={**default, "disable": [*default.get("disable", ()), MODULE]}
            )

    def _edits(self, context: Context) -> Iterator[Edit]:
        project = context.project
        tree = HostTree(self._roots(project), self.self_contained, context)
        _check_untouched(tree)
        for root in tree.roots:
            _check_root(tree.routines[root], context)
        context.facts.add("", Consulted(tuple(map(str, tree.paths))))
        roots = [root for root in tree.roots if tree.routines[root].traits & Trait.OFFLOADS]
        if not roots:
            return
        sharing = Sharing(tree, context)
        needs = Needs(tree, sharing, FieldGroups(project, self._prefix_of), project)
        anchored: dict[Routine, list[Anchored]] = {}
        pending = list(roots)
        for routine in pending:
            if routine not in anchored:
                known = len(needs.opened)
                rewriter = _Rewriter(tree.routines[routine], tree, sharing, needs, context)
                anchored[routine] = [*rewriter.anchored, *rewriter.pauses]
                yield from with_imports(list(rewriter.edits()), routine, project)
                pending += (callee for _, callee in needs.opened[known:])
        for warning in reporting.warnings([each for found in anchored.values() for each in found]):
            context.report(warning)
        for root in roots:
            for fact in reporting.facts(root, anchored, needs.opened, tree, sharing):
                context.facts.add(root, fact)
        context.add_file(f"{MODULE}.F90", module_text())

    def _can_be_shared(self) -> bool:
        return False

    def _prefix_of(self, types: list[str]) -> str:
        if isinstance(self.field_prefix, str):
            return self.field_prefix
        prefixes = {name.lower(): prefix for name, prefix in self.field_prefix.items()}
        return next((prefixes[name] for name in types if name in prefixes), "F_")

    def _roots(self, project: Project) -> list[Routine]:
        found: list[Routine] = []
        for wanted in self.resident_in:
            name = wanted.rpartition("#")[2]
            files = map(project.sources.file, project.sources.candidates(name))
            routines = [r for file in files for r in file.all_routines() if wanted in (r.name, r.qualified_name)]
            if not routines:
                close = nearest(name, project.sources.names)
                way_out = f"did you mean `{close}`?" if close and close != name else "add its folder with --source"
                message = f"`resident_in` names `{wanted}`, which no source defines as a routine"
                place = project.selection.locations.get(f"resident_in={wanted}")
                raise Refusal(Diagnostic("missing-routine", message, place, way_out))
            found += routines
        return list(dict.fromkeys(found))


def _check_untouched(tree: HostTree) -> None:
    for routine in tree.routines:
        if any(use.module == MODULE for use in routine.find(Use)):
            message = f"`{routine.name}` already keeps data on the device, by another pipeline's `resident_in`"
            way_out = "give `resident_in` to one pipeline only; the drivers of the others then move their own data"
            raise routine.header.refusal("cannot-keep", message, way_out)


def _check_root(host: HostRoutine, context: Context) -> None:
    header, name = host.routine.header, host.routine.name
    if not host.traits & Trait.OFFLOADS:
        message = f"`resident_in` names `{name}`, but no data region is in it or below it"
        warning = header.warning("no-region", message, "name a routine that calls the drivers")
        place = context.project.selection.locations.get(f"resident_in={name}")
        context.report(replace(warning, location=place or warning.location))
    elif host.obstacle:
        message = f"data cannot stay on the device in `{name}`: {host.obstacle}"
        raise header.refusal("cannot-keep", message, "remove that cause, or name another routine under `resident_in`")


class _Rewriter:
    """Puts the calls of the table into one routine."""

    def __init__(self, host: HostRoutine, tree: HostTree, sharing: Sharing, needs: Needs, context: Context) -> None:
        self._routine = routine = host.routine
        self._context, self._is_root = context, routine in tree.roots
        self._table = Table(routine, context.project)
        self._regions = KeptRegions(host.work, sharing, self._table, context)
        functions = context.project.scope(routine).statement_functions.values()
        skipped = {routine.header, *functions, *host.work.device_code, *host.work.field_calls}
        found = [
            need
            for statement in routine.statements
            if statement not in skipped and statement is not routine.last
            for need in needs.of(statement, host)
        ]
        found += self._regions.needs(needs)
        self._exits = _exits(routine)
        self._is_disturbed = self._regions.disturbance(found, tree.sites(routine))
        finalising = needs.of(routine.last, host)
        self.anchored = Anchors(routine, tree.sites(routine), context.project).place(found)
        for end in self._exits:
            last = [] if isinstance(end, Jump) else [_unwrapped(need) for need in finalising]
            last += needs.at_return(routine, end)
            self.anchored += (Anchored(need, end, end) for need in dict.fromkeys(last))
        self.pauses: list[Anchored] = []  # for the report
        if self._is_disturbed:
            data = frozenset(datum for datum in sharing.data.values() if datum.is_shared or datum.driver is routine)
            self.pauses.append(Anchored(Need(self._is_disturbed, "pause", None, data), routine.last, routine.last))
            message = "host code may use shared data here while FIELD API has fields in use, so this driver keeps none"
            way_out = "move it out of the region, or list what it calls under `self_contained`"
            context.report(self._is_disturbed.warning("leaves-device", message, way_out))

    def edits(self) -> Iterator[Edit]:
        table = self._table
        start = [table.call("begin_residency")] if self._is_root else []
        end = [table.call("end_residency")] if self._is_root else []
        if self._is_disturbed:
            start, end = [*start, table.call("pause")], [table.call("resume"), *end]
        before: dict[Element, list[str]] = {}
        after: dict[Element, list[str]] = {}
        wrapped = set()
        for each in self.anchored:
            action, lines = each.need.action, self._lines(each)
            test = compiled_when([each.need.statement.conditions], each.first.conditions)
            # All the arguments of one statement share an end.
            if action in WRAPPING and (each.need.place is None or (each.last, action) not in wrapped):
                wrapped.add((each.last, action))
                lines = [table.call("enter_call"), *lines] if action == "passes" else lines
                closing = table.call("got_views" if action == "gets_view" else "resume")
                after.setdefault(each.last, []).extend(under(test, [closing]))
            before.setdefault(each.first, []).extend(under(test, lines))
        for element in self._exits:
            before.setdefault(element, []).extend(end)
        edits = [on_entry(self._routine, self._context, start)] if start else []
        for construct in (each for each in before if isinstance(each, If) and each.header in after):
            condition, result = construct.header.expressions[0], table.variable("loki_test", "logical")
            before[construct] += [builder.assignment(result, condition.code), *after.pop(construct.header)]
            edits.append(replace_text(condition, cased(construct, result)))
        edits += (insert_before(element, lines) for element, lines in before.items())
        edits += (insert_after(element, lines) for element, lines in after.items())
        edits += self._regions.edits()
        yield from (*table.edits(), *edits)

    def _lines(self, anchored: Anchored) -> list[str]:
        need, table = anchored.need, self._table
        if need.place is None:
            return [table.call(need.action if need.action in WRAPPING else "host_takes_all")]
        name = need.action if need.action in WRAPPING else f"host_{need.action}"
        tests = list(need.place.tests(table.intrinsic, anchored.has_climbed))
        return builder.only_if(tests, [table.call(name, table.bytes(need.place.text))])


def _exits(routine: Routine) -> list[Statement]:
    """Its RETURNs, and the statement that ends its body unless one of those comes just before."""
    returns = [jump for jump in routine.find(Jump) if jump.keyword == "return"]
    end = routine.branches[1].header if routine.branches[1:] else routine.last
    is_unreachable = routine.body[-1:] == returns[-1:] != [] and end.label is None
    return [*returns] if is_unreachable and returns[-1].conditions == end.conditions else [*returns, end]


def _unwrapped(need: Need) -> Need:
    """Nothing can follow the END, at which finalisers run."""
    return Need(need.statement, "takes", None, need.data) if need.action in WRAPPING else need
