"""The order in which a routine comes to the drivers below it, and what it calls their objects."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from loki_offload.analysis import Project
from loki_offload.fortran import Routine


class DriverCall(NamedTuple):
    driver: str  # its qualified name
    objects: Mapping[str, str]  # for a dummy, the outermost name of its argument

    def outer_name(self, path: str) -> str:
        first, percent, members = path.partition("%")
        return self.objects.get(first, first) + percent + members


def driver_calls(root: Routine, drivers: Collection[str], project: Project) -> list[DriverCall]:
    """Calls that pass the same objects count as one."""
    seen = set()

    def below(routine: Routine, objects: dict[str, str]) -> Iterator[DriverCall]:
        if (key := (routine, *objects.items())) in seen:
            return
        seen.add(key)
        here = DriverCall(routine.qualified_name, objects)
        yield from [here] if here.driver in drivers else ()
        for call in project.summaries.invocations(routine):
            for target in call.targets if not (call.intrinsic or project.excludes(call)) else ():
                callee = target.routine
                if not callee.is_interface and callee not in active:
                    given = ((name, project.resolve(actual)) for name, actual in target.arguments.items())
                    passed = {
                        name: here.outer_name(data.reference.key)
                        for name, data in given
                        if data and data.symbol and data.symbol.is_derived
                    }
                    active.append(callee)
                    yield from below(callee, objects | passed if callee.parent is routine else passed)
                    active.pop()

    active = [root]
    return list(below(root, {}))
