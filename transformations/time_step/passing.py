"""When a callee gets a copy of an argument, rather than its memory."""

from __future__ import annotations

from loki_offload.analysis import Designator, Project, Symbol
from loki_offload.fortran import Expression, Range, Reference


def is_bulk(dummy: Symbol) -> bool:
    """Whether a callee can see to the data behind a dummy itself. For a plain scalar, the caller does."""
    return bool(dummy.rank or dummy.is_derived or "pointer" in dummy.attributes)


def is_always_copied(dummy: Symbol, actual: Designator | None, project: Project) -> bool:
    """Also where it is not clear, or where naming the argument again to ask might have an effect."""
    if actual is None or "value" in dummy.attributes or "parameter" in actual.root.attributes:
        return True
    *holders, _ = actual.steps
    takes_many = (
        step.symbol is None or (step.symbol.rank and (step.subscripts is None or any(map(_is_range, step.subscripts))))
        for step in holders
    )
    subscripts = [index for step in actual.steps for index in step.subscripts or ()]
    has_vector = any(not _is_range(index) and project.type(index).rank != 0 for index in subscripts)
    references = (reference for index in subscripts for reference in index.find(Reference))
    has_call = any(call and not call.intrinsic for call in map(project.invocation, references))
    return any(takes_many) or has_vector or has_call or bool(actual.reference.substring)


def is_copied_if_strided(dummy: Symbol, actual: Designator) -> bool:
    """Whether the dummy is contiguous, and the declarations do not show that the argument is."""
    if not dummy.rank or dummy.is_indirect or (_has_open_shape(dummy) and "contiguous" not in dummy.attributes):
        return False
    array, subscripts = actual.symbol, actual.steps[-1].subscripts or ()
    if array is None or not actual.exact:
        return True
    if subscripts and not any(map(_is_range, subscripts)):
        return False  # an element, where a sequence starts
    is_open = "pointer" in array.attributes or (_has_open_shape(array) and "allocatable" not in array.attributes)
    ranges = [index for index in subscripts if _is_range(index)]
    is_one_piece = ranges == list(subscripts[: len(ranges)]) and all(index.key == ":" for index in ranges[:-1])
    has_step = any(index.key.count(":") > 1 for index in ranges)
    return (is_open and "contiguous" not in array.attributes) or not is_one_piece or has_step


def has_assumed_size(array: Symbol) -> bool:
    return bool(array.shape) and array.shape[-1].key.endswith(("*", ".."))


def _is_range(index: Expression) -> bool:
    return isinstance(index, Range)


def _has_open_shape(array: Symbol) -> bool:
    return any((isinstance(bound, Range) and bound.upper is None) or bound.key == ".." for bound in array.shape[:1])
