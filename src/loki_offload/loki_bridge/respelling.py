"""Shields that span statements. Those of one shield are tied: the user's text is kept for all of them or for none."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from loki_offload.fortran import Declaration, Loop, Statement
from loki_offload.fortran.constructs import End, LoopHeader
from loki_offload.loki_bridge.shields import labelled, shielded

# Loki fails on most of these as statements, and takes the others for mere text.
_ATTRIBUTES = {
    "intent", "optional", "value", "allocatable", "pointer", "target", "contiguous", "dimension", "external",
}  # fmt: skip
_DO_LABEL = re.compile(r"(?i)(?<=do)\s*\d+\s*,?\s*")


class Respelling:
    def __init__(self, statements: list[Statement]) -> None:
        self.ties: list[list[Statement]] = []
        self._added: dict[Statement, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._absorbed: set[Statement] = set()
        self._unlabelled: set[Statement] = set()
        self._closes: Counter[Statement] = Counter()
        self._gather_attributes([each for each in statements if isinstance(each, Declaration)])
        self._close_loops(statements)

    def lines(self, statement: Statement, code: str, alone: bool) -> list[str]:
        """What Loki is given for the line that starts with a statement. It is not `alone` in a one-line IF."""
        if statement in self._absorbed:
            return []
        if statement in self._unlabelled:
            return labelled(statement, [_DO_LABEL.sub(" ", code, count=1)])
        lines = shielded(statement, self._added.get(statement, {})) if alone else [code]
        if closes := self._closes[statement]:
            return [f"{statement.label} CONTINUE", *lines[statement.mask == "continue" :], *["END DO"] * closes]
        return labelled(statement, lines)

    def _gather_attributes(self, declarations: list[Declaration]) -> None:
        """Move what attribute statements say to the declarations of their names."""
        typed: dict[tuple[object, str], list[Declaration]] = defaultdict(list)
        for declaration in (each for each in declarations if each.type):
            for entity in declaration.entities:
                typed[declaration.parent, entity.name].append(declaration)
        for statement in declarations:
            if statement.type or not _ATTRIBUTES & set(statement.attributes) or statement.line.openmp_only:
                continue
            homes = [
                (entity, found[0])
                for entity in statement.entities
                if len(found := typed[statement.parent, entity.name]) == 1
                and found[0].conditions == statement.conditions
                and not found[0].line.openmp_only
            ]
            keyword, span = next(iter(statement.attributes.items()))
            # Of an EXTERNAL statement, the names of subroutines stay behind.
            if not homes or (len(homes) < len(statement.entities) and keyword != "external"):
                continue
            for entity, home in homes:
                attribute = f"{keyword}({statement.code[slice(*span)]})" if span else keyword
                shape = [f"dimension({statement.code[slice(*entity.own_shape)]})"] if entity.own_shape else []
                self._added[home][entity.name] += [*([attribute] if keyword != "dimension" else []), *shape]
            if len(homes) == len(statement.entities):
                self._absorbed.add(statement)
            else:
                self._added[statement].update({entity.name: [] for entity, _ in homes})
            self.ties.append([statement, *(home for _, home in homes)])

    def _close_loops(self, statements: list[Statement]) -> None:
        """Give each loop an END DO if it shares its last statement, or ends on one that does something."""
        for statement in (each for each in statements if each.label is not None and not isinstance(each, End)):
            headers = [loop.header for loop in statement.ancestors() if isinstance(loop, Loop)]
            ended = [each for each in headers if isinstance(each, LoopHeader) and each.end_label == statement.label]
            if len(ended) > 1 or (ended and statement.mask != "continue"):
                self._unlabelled.update(ended)
                self._closes[statement] = len(ended)
                self.ties.append([statement, *ended])
