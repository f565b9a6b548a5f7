"""The types that intrinsic operators and functions give."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

from loki_offload.analysis.names.intrinsics import ELEMENTAL_FUNCTIONS, INQUIRIES
from loki_offload.analysis.names.types import DEFAULT, DOUBLE, NUMERIC, Kind, Type, wider_kind

_RESULTS = {
    ("integer", DEFAULT): """
        ceiling count digits exponent findloc floor iachar ichar idint idnint ifix index int lbound leadz len len_trim
        kind maskl maskr max1 maxexponent maxloc min1 minexponent minloc nint popcnt poppar precision radix range rank
        scan selected_char_kind selected_int_kind selected_real_kind shape size storage_size trailz ubound verify""",
    ("integer", None): "c_sizeof sizeof",
    ("real", DEFAULT): "amax0 amin0 float real sngl",
    ("real", DOUBLE): "dble dfloat dprod",
    ("complex", DEFAULT): "cmplx",
    ("complex", DOUBLE): "dcmplx",
    ("character", DEFAULT): "achar char",
    ("logical", DEFAULT): """
        allocated associated bge bgt ble blt btest extends_type_of ieee_is_finite ieee_is_nan is_contiguous isnan lge
        lgt lle llt logical present same_type_as""",
}
_FIXED = {name: Type(*result) for result, names in _RESULTS.items() for name in names.split()}
# The place of KIND among the arguments. The other functions have the type of their first argument.
KIND_POSITIONS = {
    **dict.fromkeys(["achar", "aint", "anint", "ceiling", "char", "floor", "iachar", "ichar", "int", "len"], 1),
    **dict.fromkeys(["len_trim", "logical", "maskl", "maskr", "nint", "real", "shape", "storage_size"], 1),
    **dict.fromkeys(["cmplx", "count", "lbound", "size", "ubound"], 2),
    **dict.fromkeys(["index", "maxloc", "minloc", "scan", "verify"], 3),
    "findloc": 4,
}
_REDUCTIONS = (
    "all",
    "any",
    "count",
    "iall",
    "iany",
    "iparity",
    "maxval",
    "minval",
    "norm2",
    "parity",
    "product",
    "sum",
)
_RANKS = {"dot_product": 0, "pack": 1, "repeat": 0, "shape": 1, "transpose": 2, "trim": 0}
_FIRST_DUMMIES = ("a", "a1", "array", "i", "matrix", "matrix_a", "source", "string", "tsource", "vector", "x", "z")


def operator_result(operator: str, operands: Sequence[Type]) -> Type | None:
    """None if the intrinsic operator cannot take such operands. Its category is "" if that is not known."""
    categories = {operand.category for operand in operands}
    if operator in ("+", "-", "*", "/", "**"):
        choices = [set(NUMERIC)]
    elif operator in ("==", "/=", "<", "<=", ">", ">="):
        choices = [set(NUMERIC if operator in ("==", "/=") else NUMERIC[:2]), {"character"}]
    elif operator in ("//", ".and.", ".or.", ".not.", ".eqv.", ".neqv.", ".xor."):
        choices = [{"character" if operator == "//" else "logical"}]
    else:
        return None
    if len({operand.rank for operand in operands} - {0, None}) > 1 or not any(categories - {""} <= c for c in choices):
        return None
    rank = joint_rank(operands)
    if "" in categories:
        return Type(rank=rank)
    return Type("logical", DEFAULT, rank) if len(choices) > 1 else _converted(operands).with_rank(rank)


def function_result(name: str, arguments: Mapping[int | str, Type], kind: Kind | bool) -> Type:
    """The arguments are given by place or keyword. `kind` is False if the reference has none."""
    listed = list(arguments.values())
    first = next((arguments[key] for key in (0, *_FIRST_DUMMIES, "mask") if key in arguments), Type())
    result = _FIXED.get(name, first)
    if name in ("max", "min", "mod", "modulo", "dim", "dot_product", "matmul"):
        result = _converted(listed)
    elif name in ("abs", "aimag", "cabs", "real") and first.category in ("complex", ""):
        result = Type("real" if first.category or name != "abs" else "", first.kind)
    elif name == "transfer":
        result = arguments.get(1) or arguments.get("mold", Type())
    if kind is not False:
        result = Type(result.category, kind)
    return result.with_rank(_rank(name, first, arguments))


def joint_rank(operands: Iterable[Type]) -> int | None:
    """That of an elemental operation."""
    ranks = [operand.rank for operand in operands]
    return max(filter(None, ranks), default=None if None in ranks else 0)


def _converted(operands: Sequence[Type]) -> Type:
    categories = {operand.category for operand in operands}
    if "" in categories or not categories:
        return Type()
    category = next((name for name in reversed(NUMERIC) if name in categories), operands[0].category)
    kinds = [operand.kind for operand in operands if operand.category != "integer" or category == "integer"]
    return Type(category, reduce(wider_kind, kinds))


def _rank(name: str, first: Type, arguments: Mapping[int | str, Type]) -> int | None:
    second = arguments.get("dim") or arguments.get(2 if name == "findloc" else 1)
    along = second is not None and second.category != "logical"
    if name in ELEMENTAL_FUNCTIONS:
        return joint_rank(arguments.values())
    if name in ("lbound", "ubound"):
        return int(not along)
    if name in (*_REDUCTIONS, "maxloc", "minloc", "findloc"):
        if second and not second.category:
            return None
        return (first.rank - 1 if first.rank else None) if along else int(name.endswith("loc"))
    if name in ("cshift", "eoshift", "spread"):
        return None if first.rank is None else first.rank + (name == "spread")
    if name == "matmul":
        ranks = [argument.rank for argument in arguments.values()]
        return 1 if 1 in ranks else None if None in ranks else 2
    return _RANKS.get(name, 0 if name in INQUIRIES or name.startswith("selected_") else None)
