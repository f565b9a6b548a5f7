"""Checks that Loki prints back what it was handed. Our own reader takes both texts, so no fault is shared."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Module, Routine, Source, Statement
from loki_offload.fortran.reader import Line, read_lines
from loki_offload.fortran.units import Unit
from loki_offload.loki_bridge.canonical import same_meaning
from loki_offload.loki_bridge.handed import Handed, Row, is_access
from loki_offload.loki_bridge.printout import Printout, access_lists, restored

WAY_OUT = "spell it another way, move it to a routine that the pass does not reach, or use a native pass"
PREPROCESS = "pass --cpp with your -D and -I flags"
_USE = re.compile(r"^ *USE\b.*\n", re.M)
_LOOK_AHEAD = 40


@dataclass(frozen=True)
class Fault:
    statement: Statement
    diagnostic: Diagnostic


def unfit_statements(handed: Handed) -> Iterator[Fault]:
    """What cannot be handed over at all, as it is more than one program."""
    way_out = f"{PREPROCESS}, or repeat the whole statement in each branch"
    for statement in dict.fromkeys(row.statement for row in handed.rows if row.statement and row.piece.lines):
        if statement.line.spliced:
            message = "Loki cannot read a statement of which only some lines are conditional"
            yield Fault(statement, statement.error("loki-unfaithful", message, way_out))
        if isinstance(unit := statement.parent, Unit) and statement is unit.header:
            if isinstance(unit, Module) and unit.extends:
                yield Fault(statement, statement.error("loki-unreadable", "Loki cannot read a submodule", WAY_OUT))
            yield from (Fault(statement, problem) for problem in unit.problems)
            for conditional in unit.irregular:
                message = "Loki cannot read a construct that opens or closes under a preprocessor test"
                yield Fault(statement, conditional.error("loki-unfaithful", message, way_out))


def compare(handed: Handed, reprint: Printout) -> tuple[list[Fault], list[tuple[Row, Line]]]:
    """The statements that came back as something else, and the others with their reprints."""
    source = Source(handed.source.path, restored(handed.text))
    rows = ((handed.rows[bisect_right(source.line_starts, line.pieces[0][1]) - 1], line) for line in read_lines(source))
    given: list[tuple[Row, Line]] = []
    access: list[tuple[Row, Line]] = []
    for row, line in rows:
        (access if row.statement and is_access(row.statement) else given).append((row, line))
    printed = [line for piece in reprint.pieces if piece not in reprint.access for line in piece.lines]
    faults, pairs = [], []
    ours = theirs = 0
    while ours < len(given):
        row, line = given[ours]
        if theirs < len(printed) and same_meaning(line, printed[theirs]):
            pairs.append((row, printed[theirs]))
            ours, theirs = ours + 1, theirs + 1
            continue
        lost, gained = _next_agreement([line for _, line in given[ours : ours + _LOOK_AHEAD]], printed, theirs)
        instead = printed[theirs : theirs + gained]
        faults += [_fault(row, instead) for row, _ in given[ours : ours + max(lost, 1)]]
        ours, theirs = ours + lost, theirs + gained
    if theirs < len(printed) and given:
        faults.append(_fault(given[-1][0], printed[theirs:]))
    printed_access = access_lists(line for piece in reprint.access for line in piece.lines)
    faults += [_fault(row, []) for row, line in access if not access_lists([line]) <= printed_access]
    return faults, pairs


def _next_agreement(given: list[Line], printed: list[Line], start: int) -> tuple[int, int]:
    """How many statements to skip on each side to be in step again."""
    for distance in range(1, _LOOK_AHEAD):
        for lost in range(min(distance + 1, len(given))):
            index = start + distance - lost
            if index < len(printed) and same_meaning(given[lost], printed[index]):
                return lost, distance - lost
    return 1, int(start < len(printed))


def _fault(row: Row, instead: list[Line]) -> Fault:
    assert row.statement
    shown = "; ".join(f"{line.label or ''} {line.code}".strip() for line in instead[:3])
    note = f"it comes back as `{shown[:300]}`" if shown else "it does not come back in this place"
    message = "Loki cannot reproduce this statement"
    return Fault(row.statement, row.statement.error("loki-unfaithful", message, WAY_OUT, note))


def matters(fault: Fault, visited: set[str], words: set[str], inlined: set[str]) -> bool:
    """Whether a fault in a file that is left as it was could still have misled a pass.

    It could in a routine of Loki's graph, and in a declaration of one of the `words` that such routines use. A constant
    with a value for each build, such as a kind, is only a name to a pass unless it is among those `inlined`.
    """
    routines = [unit for unit in fault.statement.ancestors() if isinstance(unit, Routine) and not unit.is_interface]
    if routines:
        return any(routine.qualified_name in visited for routine in routines)
    if isinstance(unit := fault.statement.parent, Module) and fault.statement is unit.header:
        return True
    entities = getattr(fault.statement, "entities", None)
    names = {entity.name for entity in entities} if entities else set(re.findall(r"\w+", fault.statement.mask)[1:])
    alternative = fault.statement.conditions and "parameter" in getattr(fault.statement, "attributes", ())
    return bool(names & (inlined if alternative else words))


def names_given_up(reprint: str, result: str) -> set[str]:
    """The names that a file no longer has at all, or imports less often."""
    before, after = (Counter(re.findall(r"\w+", "".join(_USE.findall(text)).lower())) for text in (reprint, result))
    had, has = (set(re.findall(r"\w+", re.sub("!.*", "", text).lower())) for text in (reprint, result))
    return set(before - after) | (had - has)
