"""Keeps compilers from copying arrays at calls on the device."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.analysis import Designator, Symbol
from loki_offload.fortran import Edit, Expression, Reference, Routine
from loki_offload.fortran.words import INQUIRY, bracketed

from ..editing.references import respelt, rewrite_all
from ..editing.signatures import reshape
from ..model.device_code import DeviceCode, Site
from ..model.sections import is_small
from ..model.shapes import Axis, axes, declared_bounds, is_assumed_shape, ranges
from ..model.skimming import may_have_arrays
from .base import Step


@dataclass(frozen=True)
class _Given:
    """A note on an argument for a dummy that takes contiguous data."""

    dummy: str
    may_be_strided: bool
    has_its_rank: bool


@dataclass(frozen=True)
class _Loose:
    """A note that a dummy gets an assumed shape."""

    dummy: str


def _note_arguments(code: DeviceCode) -> None:
    loose: list[Symbol] = []
    for body in reversed(code.bodies):
        if isinstance(body, Routine):
            given = code.noted(_Given, body)
            for dummy in (code.project.scope(body).symbols[name] for name in body.dummies):
                if _needs_descriptor(dummy, [each for each in given if each.dummy == dummy.name]):
                    loose.append(dummy)
                    code.note(body, _Loose(dummy.name))
        for site in code.sites[body]:
            for dummy, actual in _for_contiguous_dummies(site, code):
                if section := code.project.resolve(actual):
                    may_be_strided = not _is_one_piece(section) or not _is_contiguous(section, loose)
                    has_its_rank = len(ranges(section)) in (0, dummy.rank) and len(axes(section)) >= dummy.rank
                    if may_be_strided or not has_its_rank:
                        code.note(site.callee, _Given(dummy.name, may_be_strided, has_its_rank))


class AvoidArrayCopies(Step):
    """Give a dummy an assumed shape if an argument for it may be strided.

    Otherwise each thread would copy the whole array to the heap and back, over what the others have written.
    """

    surveys = (_note_arguments,)

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        loose = [each for kernel in code.kernels for each in _loose_dummies(kernel, code)]
        yield from reshape({each: [_open_bound(each, number) for number in range(each.rank)] for each in loose})
        starts = dict(each for site in code.all_sites for each in _starts(site, loose, code))
        accesses = [
            each
            for body in code.bodies
            for statement in code.statements(body)
            if (loose or starts) and may_have_arrays(statement, code.project)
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


def _loose_dummies(kernel: Routine, code: DeviceCode) -> list[Symbol]:
    return [code.project.scope(kernel).symbols[each.dummy] for each in code.noted(_Loose, kernel)]


def _for_contiguous_dummies(site: Site, code: DeviceCode) -> Iterator[tuple[Symbol, Expression]]:
    for name, actual in site.target.arguments.items():
        dummy = code.project.scope(site.callee).symbols[name]
        if dummy.rank and not dummy.is_indirect and (not is_assumed_shape(dummy) or "contiguous" in dummy.attributes):
            yield dummy, actual


def _needs_descriptor(dummy: Symbol, given: list[_Given]) -> bool:
    may_be_strided = any(each.may_be_strided for each in given)
    return may_be_strided and not is_assumed_shape(dummy) and all(each.has_its_rank for each in given)


def _starts(site: Site, loose: list[Symbol], code: DeviceCode) -> Iterator[tuple[Expression, int]]:
    """The arguments for dummies that get an assumed shape, with its rank. Refuses those that would still be copied."""
    opened = _loose_dummies(site.callee, code)
    for dummy, actual in _for_contiguous_dummies(site, code):
        section = code.project.resolve(actual)
        if section is None and not is_small(dummy, code):
            message = "every thread would work out this whole array for itself"
            raise actual.refusal("array-copy", message, "assign it to a local array first, and pass that")
        if dummy in opened:
            yield actual, dummy.rank
        elif section and (not _is_one_piece(section) or (section.root in loose and not _is_contiguous(section, loose))):
            message = f"this section is not contiguous, so every thread would copy it for `{dummy.spelling}`"
            raise actual.refusal("array-copy", message, "give the dummy an assumed shape of the same rank")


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
