"""The warnings of `resident_in`, and its facts for `explain`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from loki_offload.analysis import Variable
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Element, If, Loop, Routine, Select, Statement
from loki_offload.transformations.time_step.anchors import Anchored
from loki_offload.transformations.time_step.facts import HostUse, Kept, NotKept
from loki_offload.transformations.time_step.host_tree import HostTree
from loki_offload.transformations.time_step.sharing import Datum, Sharing


def warnings(anchored: Sequence[Anchored]) -> Iterator[Diagnostic]:
    """One for each cause that takes data off the device on every pass through its routine."""
    causes = {each.need.cause: each.need for each in reversed(anchored) if each.need.data and not _tests(each.first)}
    for cause, need in reversed(causes.items()):
        if cause:
            leaving = (
                "module data, targets, fields and its arguments leave" if need.action == "pause" else "all data leaves"
            )
            yield need.statement.warning("leaves-device", f"{cause}, so {leaving} the device here", need.way_out)


def facts(
    root: Routine,
    anchored: Mapping[Routine, Sequence[Anchored]],
    opened: Sequence[tuple[Statement, Routine]],
    tree: HostTree,
    sharing: Sharing,
) -> Iterator[Kept | NotKept | HostUse]:
    ways = _ways_from(root, opened, tree)
    data = [datum for datum in sharing.data.values() if datum.driver in ways]
    yield from _kept([datum for datum in data if not datum.obstacle], tree)
    yield from (NotKept(datum.key, *datum.obstacle) for datum in data if datum.obstacle)
    for routine, (tests, in_loop) in ways.items():
        for each in anchored.get(routine, ()):
            need = each.need
            if (
                need.action != "passes"
                and need.action != "gets_view"
                and (keys := sorted(datum.key for datum in need.data if datum in data))
            ):
                yield HostUse(
                    need.statement.location,
                    need.place.text if need.place else "",
                    "takes" if need.action in ("pause", "pause_all") else need.action,
                    tuple(keys),
                    (*tests, *_tests(each.first)),
                    in_loop or _repeats(each.first, routine, tree),
                )


def _kept(data: list[Datum], tree: HostTree) -> Iterator[Kept]:
    users: dict[Variable, list[Datum]] = {}
    for datum in data:
        yield from [] if datum.outermost else [Kept(datum.name, (datum.key,))]
        for variable in datum.outermost:
            users.setdefault(variable, []).append(datum)
    for variable, same in users.items():
        root, owner = variable.root, variable.root.owner
        ends = isinstance(owner, Routine) and owner not in tree.roots and root.is_local_to(owner) and not root.is_saved
        yield Kept(str(variable), tuple(datum.key for datum in same), owner.last.location if ends else None)


def _ways_from(
    root: Routine, opened: Sequence[tuple[Statement, Routine]], tree: HostTree
) -> dict[Routine, tuple[tuple[str, ...], bool]]:
    """For each routine, the tests on the most open way to it, and whether any way is in a loop with device work."""
    ways: dict[Routine, tuple[tuple[str, ...], bool]] = {root: ((), False)}
    changed = True
    while changed:
        changed = False
        for statement, callee in opened:
            caller = statement.enclosing(Routine)
            if caller and caller in ways:
                tests, in_loop = ways[caller]
                tests, in_loop = (*tests, *_tests(statement)), in_loop or _repeats(statement, caller, tree)
                known = ways.get(callee, (tests, in_loop))
                way = min(known[0], tests, key=len), known[1] or in_loop
                changed, ways[callee] = changed or way != ways.get(callee), way
    return ways


def _repeats(element: Element, routine: Routine, tree: HostTree) -> bool:
    loops = (outer for outer in element.ancestors() if isinstance(outer, Loop))
    return any(loop.holds(site) for loop in loops for site in tree.sites(routine))


def _tests(element: Element) -> list[str]:
    found, branch = [], element.branch
    while branch and not branch.construct.is_unit:
        construct = branch.construct
        if isinstance(construct, If | Select) and branch.header is not element:
            is_first = isinstance(construct, If) and branch is construct.branches[0]
            found.append(branch.header.expressions[0].code if is_first else branch.header.code)
        branch = construct.branch
    return found[::-1]
