"""Integer arithmetic and logic on unknowns: one normal form, with simplification, implication and spelling."""

from loki_offload.symbolic.computations import Computation, computation
from loki_offload.symbolic.evaluation import evaluated, magnitude
from loki_offload.symbolic.expr import Atom, Expr, Term, TooComplex, applied, number, single
from loki_offload.symbolic.formulas import formula, renamed, simplified
from loki_offload.symbolic.predicates import ALWAYS, Predicate, entails, where
from loki_offload.symbolic.reading import INTEGER, halves

__all__ = [
    "ALWAYS", "INTEGER", "Atom", "Computation", "Expr", "Predicate", "Term", "TooComplex", "applied", "computation",
    "entails", "evaluated", "formula", "halves", "magnitude", "number", "renamed", "simplified", "single", "where",
]  # fmt: skip
