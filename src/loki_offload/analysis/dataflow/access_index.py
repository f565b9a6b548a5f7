"""Looks up the accesses to a variable without going through those to others."""

from __future__ import annotations

from collections.abc import Iterable

from loki_offload.analysis.effects.access import Access, Mode
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.fortran.nodes import Statement

_Path = tuple[Symbol, tuple[str, ...]]
_Entry = tuple[int, Statement, Access]


class AccessIndex:
    """It leaves out those that only ask for bounds."""

    def __init__(self) -> None:
        self._statements: set[Statement] = set()
        self._to: dict[_Path, list[_Entry]] = {}
        self._to_members: dict[_Path, list[_Entry]] = {}

    def add(self, statement: Statement, accesses: Iterable[Access]) -> None:
        if statement in self._statements:
            return
        self._statements.add(statement)
        for position, access in enumerate(accesses):
            if access.mode & (Mode.UPDATE | Mode.REPOINT):
                root, members, entry = access.variable.root, access.variable.members, (position, statement, access)
                self._to.setdefault((root, members), []).append(entry)
                for length in range(len(members)):
                    self._to_members.setdefault((root, members[:length]), []).append(entry)

    def overlapping(self, variable: Variable) -> list[tuple[Statement, Access]]:
        """Those of one statement keep their order."""
        root, members = variable.root, variable.members
        entries = [entry for length in range(len(members) + 1) for entry in self._to.get((root, members[:length]), ())]
        entries += self._to_members.get((root, members), ())
        return [(statement, access) for _, statement, access in sorted(entries, key=lambda entry: entry[0])]
