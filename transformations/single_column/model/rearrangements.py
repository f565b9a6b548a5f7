"""The intrinsic functions that move or combine the elements of arrays, and that compilers leave to their libraries."""

from __future__ import annotations

from typing import NamedTuple

from loki_offload.fortran import Expression

DUMMIES = {
    "cshift": ("array", "shift", "dim"),
    "eoshift": ("array", "shift", "boundary", "dim"),
    "matmul": ("matrix_a", "matrix_b"),
    "transpose": ("matrix",),
}


class Shift(NamedTuple):
    array: Expression
    shift: Expression
    boundary: Expression | None
    dim: int
    is_circular: bool


class MatrixProduct(NamedTuple):
    left: Expression
    right: Expression


class Transposition(NamedTuple):
    matrix: Expression


Rearrangement = Shift | MatrixProduct | Transposition
