"""Has the data regions of a driver take their data from the table, and leave it there."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from loki_offload.analysis import Mode, Variable, symbols_on_path
from loki_offload.fortran import (
    Directive,
    Edit,
    Element,
    If,
    Loop,
    Statement,
    builder,
    insert_after,
    insert_before,
    replace_lines,
    under,
)
from loki_offload.passes import Context
from loki_offload.transformations.facts import HostHelper, KeepsFields
from loki_offload.transformations.field_offload.runtime import RuntimeName, has_library_members
from loki_offload.transformations.module_directives import is_declared_on_device
from loki_offload.transformations.offload import Mapping, Placed, Region
from loki_offload.transformations.offload.emitter import call_statement, within
from loki_offload.transformations.offload.marks import key_of
from loki_offload.transformations.syntax import STATUS_TESTS, squeezed
from loki_offload.transformations.time_step.device_work import DeviceWork
from loki_offload.transformations.time_step.needs import Need, Needs
from loki_offload.transformations.time_step.runtime import Table
from loki_offload.transformations.time_step.sharing import Sharing


class KeptRegions:
    def __init__(self, work: DeviceWork, sharing: Sharing, table: Table, context: Context) -> None:
        self._work, self._sharing, self._table, self._context = work, sharing, table, context
        self._project, self._driver = context.project, work.routine

    def edits(self) -> Iterator[Edit]:
        closings = []
        for region in self._work.regions:
            assert region.closing
            mappings = sorted(region.entry.mappings, key=lambda mapping: mapping.level)
            lines = [(held, line) for mapping in mappings for held, line in self._before(mapping, region)]
            first, last = _outermost_marks(region.opening, region.closing)
            yield insert_before(first, [line for _, line in sorted(lines, key=lambda pair: pair[0])])
            if any(held for held, _ in lines):
                closings.append(insert_after(last, [self._table.call("let_go", self._table.holds(region))]))
        yield from reversed(closings)
        if self._work.field_pointers:
            self._context.facts.add(self._driver, KeepsFields())
            yield from self._postponed_syncs()

    def needs(self, needs: Needs) -> Iterator[Need]:
        """Those of the directives that move data without the table, and of what a launch takes from the host."""
        work, everything = self._work, frozenset(self._sharing.data.values())
        yield from (Need(directive, "takes", None, everything) for directive in work.foreign)
        for placed in (placed for placed in work.plan.placed if not isinstance(placed.entry, Region)):
            for mapping in placed.entry.mappings:
                variable = self._sharing.variable_of(mapping, self._driver)
                if variable and not work.is_mapped(mapping.path, placed.opening):
                    yield from needs.on(
                        variable, None, placed.opening, "reads" if mapping.clause == "device" else "takes"
                    )
        for directive in (directive for directive in work.bodies if directive not in work.foreign):
            yield from self._of_launch(directive, needs)

    def _of_launch(self, directive: Directive, needs: Needs) -> Iterator[Need]:
        """The compiler copies what no region maps, and the host may be the one to evaluate the bounds of the loop."""
        work, body = self._work, self._work.bodies[directive]
        header = body[0].header if body and isinstance(body[0], Loop) else None
        accesses, launch = self._project.accesses(*body), work.plan.launch_at(directive)
        own = {*work.field_pointers, *map(str.lower, launch.entry.private if launch else ())}
        own |= {access.variable.root.name for access in accesses if access.mode & Mode.REPOINT}
        for access in (access for access in accesses if access.mode & Mode.UPDATE):
            root = access.variable.root
            is_alias = access.designator is None and "pointer" in root.attributes
            if root.name in own or is_alias or self._project.lookup(root.name, directive) is not root:
                continue
            if not work.is_mapped((root.name, *access.variable.members), directive):
                yield from needs.on(access.variable, None, directive, "takes")
            elif access.statement is header:
                yield from needs.on(access.variable, None, directive, "reads")

    def _before(self, mapping: Mapping, region: Placed[Region]) -> list[tuple[bool, str]]:
        """Each line with whether it is part of a hold. What is not held must not be found on the device."""
        variable, table = self._sharing.variable_of(mapping, self._driver), self._table
        if variable is None or variable.root.name in self._work.field_pointers:
            return []
        if not mapping.allocates and self._work.is_mapped(mapping.path, region.opening):
            return []
        datum, memory = self._sharing.of_mapping(self._driver, mapping), mapping.text + mapping.section
        is_held = datum is not None and not datum.obstacle and mapping.allocates
        if datum and is_held:
            arguments = [table.holds(region), table.bytes(memory), f"'{mapping.clause}'"]
            arguments += [f"provided={mapping.overwritten_if}"] if mapping.overwritten_if else []
            call = table.call("hold", *arguments, *["shared=.true."] * datum.is_shared)
        elif self._may_lie_in_kept_data(variable):
            call = table.call("host_takes", table.bytes(memory))
        else:
            return []
        leaf = symbols_on_path(variable)[-1]
        tests = (test for attribute, test in STATUS_TESTS.items() if leaf and attribute in leaf.attributes)
        # Declared data is updated from the host's copy, whatever the table holds.
        is_declared = mapping.is_declared or is_declared_on_device(variable.root)
        fresh = [table.call("host_reads", table.bytes(memory))] * (is_held and is_declared)
        lines = builder.only_if([f"{table.intrinsic(test)}({mapping.text})" for test in tests], [*fresh, call])
        return [(is_held, line) for line in under(mapping.compiled, within(mapping.guards, lines))]

    def _may_lie_in_kept_data(self, variable: Variable) -> bool:
        return bool(self._sharing.of(variable)) and "parameter" not in variable.root.attributes

    def _postponed_syncs(self) -> Iterator[Edit]:
        """FIELD API brings a field back only if the table does not take over that duty."""
        calls = self._work.field_calls
        if calls and not has_library_members(self._project):
            message = "the FIELD API among the sources lacks PTR or GET_STATUS, so the fields that it moves cannot stay"
            self._context.report(self._driver.header.warning("leaves-device", message, "set `transfers: directives`"))
        names = {name.local.lower(): name for name in self._context.facts.find(RuntimeName, self._driver)}
        fetches = (call for call in calls.values() if call.is_fetch and call.guards)
        readying = {squeezed(call.field): names.get(call.guards[-1].partition("(")[0].lower()) for call in fetches}
        made: dict[object, str] = {}
        for statement, call in calls.items():
            known, test = readying.get(squeezed(call.field)), statement.parent
            if not (call.is_last and known and known.field and isinstance(test, If) and test.inline):
                continue
            if known.field not in made:
                local = made[known.field] = self._table.new_name(f"loki_stays_{known.field.tag}")
                self._context.facts.add(self._driver, replace(known, local=local, name="loki_stays"))
                self._context.facts.add(self._driver, HostHelper(self._driver.qualified_name, local))
            stays = builder.reference(made[known.field], [call.field, f".{call.method.endswith('rdwr')}.".lower()])
            yield replace_lines(test, builder.only_if([call.guards[-1], f".not. {stays}"], [call_statement(call)]))

    def disturbance(self, needs: list[Need], sites: list[Statement]) -> Statement | None:
        """A statement for which the table might sync a field while FIELD API has others in use.

        That could undo a fetch, as the members of a stack share one status.
        """
        calls = list(self._work.field_calls)
        fetches = [call for call in calls if self._work.field_calls[call].is_fetch]
        spans = []
        for region in self._work.regions if fetches else ():
            earlier = [call for call in fetches if call.start < region.opening.start]
            if earlier and region.closing:
                syncs = [call.start for call in calls if call not in fetches and call.start < earlier[-1].start]
                spans.append(
                    (min(call.start for call in earlier if call.start > max(syncs, default=0)), region.closing)
                )
        uses = [need.statement for need in needs if any(datum.is_shared for datum in need.data)]
        uses += [site for site in sites if site not in self._work.sites]
        return next((use for start, end in spans for use in uses if start < use.start < end.start), None)


def _outermost_marks(opening: Directive, closing: Directive) -> tuple[Element, Element]:
    """Regions that start and end together become one directive, so nothing should come between their marks."""
    while opening.branch and closing.branch is opening.branch:
        body = opening.branch.body
        first, last = body.index(opening), body.index(closing)
        before, after = body[first - 1] if first else None, body[last + 1] if last + 1 < len(body) else None
        if not (
            isinstance(before, Directive) and isinstance(after, Directive) and key_of(before) == key_of(after) != ""
        ):
            break
        opening, closing = before, after
    return opening, closing
