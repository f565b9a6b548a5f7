"""Makes calls on the device safe for threads that share their arguments."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from loki_offload.analysis import Designator, Symbol
from loki_offload.fortran import Edit, Loop, Reference, Routine, insert_before

from ..editing.additions import Additions
from ..editing.references import respelt, rewrite_all
from ..editing.signatures import reshape
from ..model.device_code import DeviceCode, Site, directives_before, is_gang_level, is_vector_loop, statements_in
from ..model.formulas import INQUIRY, bracketed
from ..model.sections import is_small
from ..model.shapes import Axis, axes, declared_bounds, is_assumed_shape, ranges
from ..model.skimming import may_have_arrays
from ..model.translation import portable_type
from .base import DeviceStep


class PassScalarsByValue(DeviceStep):
    """The address of a gang's own variable may mean nothing to its other threads, whereas a value reaches them all."""

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.project)
        for kernel in code.kernels:
            if any(is_gang_level(site.caller) for site in code.callers[kernel]):
                symbols = (code.project.scope(kernel).symbols[name] for name in kernel.dummies)
                if names := [each.spelling for each in symbols if _takes_value(each, kernel, code)]:
                    additions.declare(kernel, f"value :: {', '.join(names)}")
        yield from additions.edits()


class CopySharedScalars(DeviceStep):
    """Have a vector loop read a local copy of each scalar dummy that cannot be passed by value, for the same reason."""

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.project)
        for kernel in filter(is_gang_level, code.kernels):
            assert isinstance(kernel, Routine)
            symbols = (code.project.scope(kernel).symbols[name] for name in kernel.dummies)
            by_address = [each for each in symbols if _is_number(each) and not _takes_value(each, kernel, code)]
            for loop in filter(is_vector_loop, kernel.find(Loop) if by_address else ()):
                read = [each for each in by_address if any(map(loop.holds, code.naming(kernel, [each.name])))]
                copies = {
                    each.name: additions.variable(kernel, f"loki_{each.name}_copy", portable_type(each, code.project))
                    for each in read
                }
                lines = [f"{copy} = {name}" for name, copy in copies.items()]
                yield insert_before(next(directives_before(loop)), lines)
                yield from rewrite_all(statements_in([loop]), partial(_copy_of, copies))
        yield from additions.edits()


class AvoidArrayCopies(DeviceStep):
    """Give a dummy an assumed shape if an argument for it may be strided.

    Otherwise each thread would copy the whole array to the heap and back, over what the others have written.
    """

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        loose: list[Symbol] = []
        for kernel in reversed(code.kernels):
            for dummy in (code.project.scope(kernel).symbols[name] for name in kernel.dummies):
                if dummy.rank and not dummy.is_indirect and _needs_descriptor(dummy, code.callers[kernel], loose, code):
                    loose.append(dummy)
        yield from reshape({each: [_open_bound(each, number) for number in range(each.rank)] for each in loose})
        starts = {
            actual: dummy.rank
            for dummy in loose
            if isinstance(dummy.owner, Routine)
            for site in code.callers[dummy.owner]
            if (actual := site.target.arguments.get(dummy.name))
        }
        accesses = [
            each
            for body in code.bodies
            for statement in code.statements(body)
            if loose and may_have_arrays(statement, code.project)
            for each in code.accesses(statement)
        ]
        concerned = {
            each.designator.reference: each
            for each in accesses
            if each.designator and (each.variable.root in loose or each.designator.reference in starts)
        }

        def explicit(reference: Reference) -> str | None:
            asked = INQUIRY.fullmatch(reference.key)
            array = code.project.lookup(asked[2], reference.statement) if asked else None
            if asked and asked[1] == "ubound" and asked[3] and isinstance(array, Symbol) and array in loose:
                return bracketed(declared_bounds(array, int(asked[3]) - 1).upper)
            access = concerned.get(reference)
            if access is None or (designator := access.designator) is None:
                return None
            if reference in starts and not ranges(designator):
                # An element that stood for the start of a sequence becomes the section that starts there.
                opened = [axis for axis in axes(designator) if axis.step == len(designator.steps) - 1][
                    : starts[reference]
                ]
                return respelt(designator, lambda axis: f"{axis.bounds.lower}:" if axis in opened else None, explicit)
            own = [axis for axis in ranges(designator) if not axis.step and designator.root in loose]
            is_asked = access.invocation and access.invocation.name in ("lbound", "ubound", "present")
            is_passed_on = "optional" in designator.root.attributes and reference.is_name and access.dummy
            if not own or is_asked or is_passed_on:
                return None
            return respelt(designator, lambda axis: _closed(axis) if axis in own else None, explicit)

        yield from rewrite_all((each.statement for each in concerned), explicit)


def _copy_of(copies: dict[str, str], reference: Reference) -> str | None:
    return copies.get(reference.key)


def _is_number(dummy: Symbol) -> bool:
    keyword = dummy.type.keyword if dummy.type else ""
    is_plain = dummy.attributes <= {"dummy", "intent"} and not dummy.rank
    return is_plain and keyword in ("integer", "real", "doubleprecision", "logical")


def _takes_value(dummy: Symbol, kernel: Routine, code: DeviceCode) -> bool:
    return _is_number(dummy) and dummy.intent in ("", "in") and dummy.name not in code.written(kernel)


def _needs_descriptor(dummy: Symbol, sites: list[Site], loose: list[Symbol], code: DeviceCode) -> bool:
    if is_assumed_shape(dummy) and "contiguous" not in dummy.attributes:
        return False
    actuals = [each for site in sites if (each := site.target.arguments.get(dummy.name))]
    designators = {each: code.project.resolve(each) for each in actuals}
    for actual in (each for each in actuals if designators[each] is None and not is_small(dummy, code)):
        message = "every thread would work out this whole array for itself"
        raise actual.refusal("array-copy", message, "assign it to a local array first, and pass that")
    given = [each for each in designators.values() if each]
    doubtful = [each for each in given if not _is_one_piece(each) or not _is_contiguous(each, loose)]
    if not doubtful:
        return False
    if not is_assumed_shape(dummy) and all(
        len(ranges(each)) in (0, dummy.rank) and len(axes(each)) >= dummy.rank for each in given
    ):
        return True
    for section in (each for each in doubtful if not _is_one_piece(each) or each.root in loose):
        message = f"this section is not contiguous, so every thread would copy it for `{dummy.spelling}`"
        raise section.reference.refusal("array-copy", message, "give the dummy an assumed shape of the same rank")
    return False


def _is_one_piece(actual: Designator) -> bool:
    """Whether the subscripts pick neighbouring elements, provided that the array itself is contiguous."""
    taken = ranges(actual)
    if [(axis.step, axis.number) for axis in taken] != [(len(actual.steps) - 1, n) for n in range(len(taken))]:
        return False
    return all(axis.stride == "1" for axis in taken) and all(
        not (a.subscript and a.subscript.operands) for a in taken[:-1]
    )


def _is_contiguous(actual: Designator, loose: list[Symbol]) -> bool:
    symbol = actual.symbol
    if symbol is None or symbol in loose:
        return False
    return "contiguous" in symbol.attributes or not ("pointer" in symbol.attributes or is_assumed_shape(symbol))


def _open_bound(dummy: Symbol, number: int) -> str:
    lower = declared_bounds(dummy, number).lower
    return ":" if lower == "1" else f"{lower}:"


def _closed(axis: Axis) -> str:
    """A range with the bounds that the dummy was declared with, as the argument may be larger."""
    return ":".join([*axis.bounds, axis.stride][: 2 if axis.stride == "1" else 3]).removesuffix("*")
