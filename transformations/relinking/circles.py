"""Finds the routines that cannot go in modules of their own, because those would have to use each other."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from loki_offload.transformations.relinking.survey import Survey, file_of


def callees_by_host(survey: Survey) -> dict[str, set[str]]:
    """The others that each routine of the call tree calls, also implicitly. An internal one is part of its host."""
    found: dict[str, set[str]] = {}
    for item in survey.project.call_tree.items.values():
        host = survey.outermost(item.address)
        found.setdefault(host, set()).update({survey.outermost(callee.address) for callee in item.callees} - {host})
    return found


def calling_back(routines: Collection[str], callees: Mapping[str, set[str]]) -> set[str]:
    """Those of some routines that lead back to themselves through another, or to their file through another file."""
    files = {routine: file_of(routine) for routine in callees}
    # Sets of routines are held as bits, so that one sweep over the calls serves them all.
    in_file = dict.fromkeys(map(file_of, routines), 0)
    bits = {routine: 1 << i for i, routine in enumerate(each for each in callees if files[each] in in_file)}
    for routine, bit in bits.items():
        in_file[files[routine]] |= bit
    reached = dict.fromkeys(callees, 0)
    returning: set[str] = set()
    changed = True
    while changed:
        changed = False
        for routine in reversed(reached):
            before = reached[routine], routine in returning
            for callee in callees[routine]:
                reached[routine] |= bits.get(callee, 0) | reached[callee]
                file = files[routine]
                if callee in returning if files[callee] == file else reached[callee] & in_file.get(file, 0):
                    returning.add(routine)
            changed = changed or before != (reached[routine], routine in returning)
    return {routine for routine in routines if routine in returning or reached[routine] & bits[routine]}
