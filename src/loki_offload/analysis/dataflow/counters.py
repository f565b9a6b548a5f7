"""The variables of DO, DO CONCURRENT and FORALL, in terms of a counter that rises by one."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from loki_offload.fortran.brackets import closing, items, outside
from loki_offload.fortran.constructs import Forall, Loop
from loki_offload.fortran.expressions import Range, parse, syntax_error
from loki_offload.fortran.nodes import Construct, Expression
from loki_offload.symbolic.expr import Atom, Expr, applied, make_atom, number, single


class Counter(NamedTuple):
    name: str
    value: Expr
    turn: Atom
    first: Expr
    limit: Expr  # at least zero up to the last turn
    ordered: bool = True  # whether a turn sees what the earlier ones wrote
    masked: bool = False


def counters_of(loop: Construct, value_of: Callable[[Expression], Expr]) -> list[Counter]:
    """Empty for a loop that is not counted."""
    if isinstance(loop, Loop) and loop.control:
        step = value_of(loop.step) if loop.step else number(1)
        return [_counter(loop, loop.variable, value_of(loop.lower), value_of(loop.upper), step)]
    header = loop.header
    opening = header.mask.find("(")
    if not isinstance(loop, Forall) and not header.mask[: max(opening, 0)].rstrip().endswith("concurrent"):
        return []
    end = closing(header.mask, opening)
    spans = items(header.mask, max(outside(header.mask, "::", opening + 1, end) + 2, opening + 1), end)
    found = []
    for start, stop in spans:
        if outside(header.mask, ":", start, stop) >= 0:
            sign = header.mask.index("=", start)
            triplet = parse(header, sign + 1, stop)
            if not (isinstance(triplet, Range) and triplet.lower and triplet.upper):
                raise syntax_error(header, start, stop)
            step = value_of(triplet.step) if triplet.step else number(1)
            name = header.mask[start:sign].strip()
            found.append(_counter(loop, name, value_of(triplet.lower), value_of(triplet.upper), step))
    # A locality list may give each turn its own copy of the array.
    masked = len(found) < len(spans) or "local" in header.mask[end:]
    return [counter._replace(ordered=False, masked=masked) for counter in found]


def _counter(loop: Construct, name: str, lower: Expr, upper: Expr, step: Expr) -> Counter:
    atom = make_atom("turn", f"{name} {sum(1 for _ in loop.ancestors())}")
    turn = single(atom)
    if step in (number(1), number(-1)):
        return Counter(name, turn * step, atom, lower * step, upper * step - turn)
    value = lower + turn * step
    if step.terms:
        return Counter(name, value, atom, number(0), applied("div", upper - lower + step, step) - 1 - turn)
    return Counter(name, value, atom, number(0), upper - value if step.constant > 0 else value - upper)
