"""Which array arguments on the device are contiguous, and whether a compiler can tell."""

from __future__ import annotations

from enum import Enum, auto

from loki_offload.analysis import Designator, Mode, Symbol, Variable
from loki_offload.fortran import Assignment, Call, Range, Reference, Routine
from loki_offload.fortran.words import names_in
from loki_offload.transformations.facts import ContiguousBlocks
from loki_offload.transformations.notes import plain_data

from .device_code import DeviceCode
from .shapes import Axis, axes, is_assumed_shape, ranges


class Layout(Enum):
    CONTIGUOUS = auto()  # as the declarations show
    INHERITED = auto()  # in an assumed-shape or pointer dummy, for which all calls give contiguous data
    ONE_BLOCK = auto()  # in one block of a pointer that may be strided across blocks
    UNKNOWN = auto()
    STRIDED = auto()  # by its subscripts, or in a dummy that has had to get an assumed shape

    @property
    def may_be_strided(self) -> bool:
        return self in (Layout.UNKNOWN, Layout.STRIDED)


@plain_data
class Given:
    """A note on an argument for an array dummy."""

    dummy: str
    may_be_strided: bool
    has_its_rank: bool


def given_for(dummy: Symbol, code: DeviceCode) -> list[Given]:
    """There are notes only of arguments that may be strided or have another rank."""
    assert isinstance(dummy.owner, Routine)
    return [given for given in code.noted(Given, dummy.owner) if given.dummy == dummy.name]


def needs_descriptor(dummy: Symbol, given: list[Given]) -> bool:
    """Whether a dummy must get an assumed shape, and can."""
    may_be_strided = any(argument.may_be_strided for argument in given)
    has_one = is_assumed_shape(dummy) or dummy.is_indirect
    return may_be_strided and not has_one and all(argument.has_its_rank for argument in given)


def layout_of(actual: Designator, code: DeviceCode) -> Layout:
    """The notes on the routine that it stands in must be complete."""
    symbol = actual.symbol
    if not _is_one_piece(actual, code):
        return Layout.STRIDED
    if symbol is None:
        return Layout.UNKNOWN
    if symbol.rank and "dummy" in symbol.attributes and symbol.owner in code.kernels and not symbol.is_indirect:
        given = given_for(symbol, code)
        if needs_descriptor(symbol, given):
            return Layout.STRIDED
        if is_assumed_shape(symbol) and "contiguous" not in symbol.attributes:
            # An absent argument has no layout that CONTIGUOUS could vouch for.
            is_open = "optional" in symbol.attributes or any(argument.may_be_strided for argument in given)
            return Layout.UNKNOWN if is_open else Layout.INHERITED
    if "contiguous" in symbol.attributes or not ("pointer" in symbol.attributes or is_assumed_shape(symbol)):
        return Layout.CONTIGUOUS
    if inherits_target(symbol, code) and not any(argument.may_be_strided for argument in given_for(symbol, code)):
        return Layout.INHERITED
    return Layout.ONE_BLOCK if _is_one_block(actual, code) else Layout.UNKNOWN


def inherits_target(symbol: Symbol, code: DeviceCode) -> bool:
    """Whether it is a kernel's pointer dummy that goes on showing what its caller gave it."""
    kernel = symbol.owner
    if not ({"pointer", "dummy"} <= symbol.attributes and isinstance(kernel, Routine) and kernel in code.kernels):
        return False
    return symbol.intent != "out" and not code.project.summary(kernel).mode(Variable(symbol)) & Mode.REPOINT


def spelt_out_axes(actual: Designator) -> list[Axis]:
    """The ranges with bounds, other than the last. A compiler takes a section for contiguous only without them."""
    return [axis for axis in ranges(actual)[:-1] if axis.subscript and axis.subscript.operands]


def start_that_ifx_misses(actual: Designator, code: DeviceCode) -> Axis | None:
    """The last range of a section that ifx would copy, though its pointer or assumed shape is CONTIGUOUS.

    It does so if the lower bound calls a function, or is left out while the upper one is given.
    """
    symbol, taken = actual.symbol, ranges(actual)
    if code.context.directive != "openmp" or len(taken) < 2 or not isinstance(last := taken[-1].subscript, Range):
        return None
    if not (symbol and ("pointer" in symbol.attributes or is_assumed_shape(symbol))):
        return None
    has_call = last.lower and any(code.project.invocation(part) for part in last.lower.find(Reference))
    has_place = isinstance(actual.reference.statement, Call | Assignment)
    return taken[-1] if has_place and (has_call or (last.upper and not last.lower)) else None


def _is_one_piece(actual: Designator, code: DeviceCode) -> bool:
    """Whether the subscripts pick neighbouring elements, provided that the array itself is contiguous."""
    taken = ranges(actual)
    if [(axis.step, axis.number) for axis in taken] != [(len(actual.steps) - 1, n) for n in range(len(taken))]:
        return False
    return all(axis.stride == "1" for axis in taken) and all(_is_whole(axis, code) for axis in spelt_out_axes(actual))


def _is_whole(axis: Axis, code: DeviceCode) -> bool:
    """Whether a range repeats the declared bounds, in variables that still have the values that they had there."""
    symbol, place = axis.symbol, axis.designator.reference.statement
    if symbol is None or not symbol.entities or axis.bounds.key != axis.declared.key:
        return False
    for name in names_in(symbol.shape[axis.number].key):
        variable = code.project.lookup(name, symbol.entities[0].declaration)
        if not isinstance(variable, Symbol) or variable is not code.project.lookup(name, place):
            return False
        is_read_only = variable.intent == "in" and not (variable.is_indirect or variable.is_derived)
        if not (is_read_only or "parameter" in variable.attributes):
            return False
    return True


def _is_one_block(actual: Designator, code: DeviceCode) -> bool:
    """There must be a place for a pointer assignment just before it, too."""
    pointer = actual.root
    if len(actual.steps) > 1 or not ranges(actual) or axes(actual)[-1].is_range:
        return False
    if not isinstance(actual.reference.statement, Call | Assignment) or not isinstance(pointer.owner, Routine):
        return False
    is_blocked = ContiguousBlocks(pointer.name) in code.context.facts.find(ContiguousBlocks, pointer.owner)
    return is_blocked and code.project.type(actual.reference).rank == len(ranges(actual))
