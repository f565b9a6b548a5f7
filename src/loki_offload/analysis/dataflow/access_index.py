"""Looks up the accesses to a variable without going through those to others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter

from loki_offload.analysis.effects.access import Access, Mode
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.fortran.nodes import Statement

_Path = tuple[Symbol, tuple[str, ...]]
_Entry = tuple[int, Statement, Access]
_USING = (Mode.UPDATE | Mode.REPOINT).meeting()


class AccessIndex:
    """It leaves out those that only ask for bounds."""

    def __init__(self) -> None:
        self._statements: set[Statement] = set()
        self._to = defaultdict[_Path, list[_Entry]](list)
        self._to_members: dict[_Path, list[_Entry]] = {}

    def add(self, statement: Statement, accesses: Iterable[Access]) -> None:
        if statement in self._statements:
            return
        self._statements.add(statement)
        for position, access in enumerate(accesses):
            if access.mode in _USING:
                (root, members), entry = access.variable, (position, statement, access)
                self._to[access.variable].append(entry)
                for length in range(len(members)) if members else ():
                    self._to_members.setdefault((root, members[:length]), []).append(entry)

    def overlapping(self, variable: Variable) -> list[tuple[Statement, Access]]:
        """Those of one statement keep their order."""
        root, members = variable.root, variable.members
        entries = [entry for length in range(len(members) + 1) for entry in self._to.get((root, members[:length]), ())]
        entries += self._to_members.get((root, members), ())
        return [(statement, access) for _, statement, access in sorted(entries, key=itemgetter(0))]
