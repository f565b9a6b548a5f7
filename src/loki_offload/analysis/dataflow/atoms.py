"""The unknowns that the dataflow analyses reason about.

`index` is a subscript of the array in question and `turn` counts a loop. `value`, `flag` (a logical as 0 or 1),
`lbound` and `ubound` are those of a variable on entry. `unknown` is whatever was computed at its home.
"""

from __future__ import annotations

from loki_offload.analysis.names.symbols import Variable
from loki_offload.fortran.nodes import Element
from loki_offload.symbolic import Expr, single
from loki_offload.symbolic.expr import make_atom


def of_variable(kind: str, variable: Variable, dimension: int = 0) -> Expr:
    owner = variable.root.owner
    return single(make_atom(kind, f"{variable} {owner.name} {owner.start}", variable, dimension))


def own_bound(kind: str, dimension: int) -> Expr:
    """A bound of the array in question. It has no name, so that work on like arrays can be shared."""
    return single(make_atom(kind, "", dimension=dimension))


def index(dimension: int) -> Expr:
    return single(make_atom("index", "", dimension=dimension))


def unknown(name: str, home: Element) -> Expr:
    return single(make_atom("unknown", f"{name} {home.start} {home.end}", home=home))
