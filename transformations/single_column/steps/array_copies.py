"""Keeps compilers from copying arrays at calls on the device."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Designator, Symbol
from loki_offload.fortran import (
    Edit,
    Expression,
    Loop,
    Operation,
    Parenthesised,
    Range,
    Reference,
    Routine,
    builder,
    cased,
    replace,
)
from loki_offload.fortran.words import names_in
from loki_offload.symbolic import formula
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.syntax import squeezed

from ..editing.additions import Additions
from ..editing.block_pointers import BlockPointers
from ..editing.references import respelt, rewrite_all, rewritten
from ..editing.signatures import reshape
from ..model.actuals import in_caller, passed_as_pointer
from ..model.array_operations import is_elemental
from ..model.association import has_tested_extents
from ..model.builds import PREPROCESS
from ..model.characters import whole_type
from ..model.contiguity import (
    Given,
    Layout,
    given_for,
    inherits_target,
    layout_of,
    needs_descriptor,
    spelt_out_axes,
    start_that_ifx_misses,
)
from ..model.declared_uses import shapes_in_declarations
from ..model.device_code import DeviceCode, Site, is_gang_level, is_vector_loop, routine_of
from ..model.device_writes import note_writes
from ..model.frames import is_small
from ..model.shapes import Axis, axes, declared_bounds, is_assumed_shape, ranges
from ..model.skimming import may_have_arrays
from ..model.translation import portable
from .base import Step
from .declared_extents import DeclaredExtents
from .extent_tests import ExtentTests, WholeArgument
from .spread_columns import OneColumn


@plain_data
class _Loose:
    """A note that a dummy gets an assumed shape."""

    dummy: str


@plain_data
class _MadeContiguous:
    """A note that an assumed-shape or pointer dummy becomes CONTIGUOUS, for a callee that takes contiguous data."""

    dummy: str


def _note_arguments(code: DeviceCode) -> None:
    loose: list[Symbol] = []
    for body in reversed(code.bodies):
        if isinstance(body, Routine) and code.noted(Given, body):
            for dummy in (code.project.scope(body).symbols[name] for name in body.dummies):
                if needs_descriptor(dummy, given_for(dummy, code)):
                    _check_declarations(dummy, body)
                    loose.append(dummy)
                    code.note(body, _Loose(dummy.name))
        for site in code.sites[body]:
            for dummy, actual in _array_arguments(site, code):
                section = code.project.resolve(actual)
                may_be_strided = layout_of(section, code).may_be_strided if section else is_assumed_shape(dummy)
                has_its_rank = is_assumed_shape(dummy) or _has_rank_of(dummy, actual, loose, code)
                if may_be_strided or not has_its_rank:
                    code.note(site.callee, Given(dummy.name, may_be_strided, has_its_rank))
            for dummy, actual in _pointer_arguments(site, code):
                section = code.project.resolve(actual)
                if section is None or layout_of(section, code).may_be_strided:
                    code.note(site.callee, Given(dummy.name, may_be_strided=True, has_its_rank=True))


def _check_declarations(dummy: Symbol, kernel: Routine) -> None:
    if dummy.varies:
        message = f"`{dummy.spelling}` may be given a strided array, and its bounds depend on the preprocessor"
        raise dummy.entities[0].node.refusal("hidden-code", message, PREPROCESS)
    if dummy.name in shapes_in_declarations(kernel, but_for_bounds=True):
        message = f"`{dummy.spelling}` may be given a strided array, and a length or constant rests on its shape"
        raise kernel.header.refusal("array-copy", message, "use its declared bounds there")


class AvoidArrayCopies(Step):
    """Let compilers see that an argument is contiguous or, if it may be strided, give the dummy an assumed shape.

    Otherwise each thread would copy the whole array to the heap and back, over what the others have written.
    """

    surveys = (_note_arguments, note_writes)

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        loose = [dummy for kernel in code.kernels for dummy in _loose_dummies(kernel, code)]
        additions, declared = Additions(code.context), DeclaredExtents(set(loose), code.project)
        tests, blocks, texts = ExtentTests(code, additions), BlockPointers(code, additions), dict[Expression, str]()
        yield from reshape({dummy: declared.open_shape(dummy) for dummy in loose})
        for site in code.all_sites:
            arguments = dict(_opened(site, code))
            lengths = dict(_lengths_to_cut_to(site, arguments, code, additions))
            yield from tests.of_call(site, arguments | dict(_taken_to_agree(site, code)), lengths)
            for dummy, actual in arguments.items():
                if code.project.type(actual.reference).rank == 0:
                    texts[actual.reference] = _section_from(actual, dummy.rank, declared, lengths.get(dummy))
                elif dummy in lengths:
                    texts[actual.reference] = declared.cut(actual, lengths[dummy])
            texts |= {actual: actual.code for actual in _passed_on_whole(site, loose, code)}
            texts |= _shown_contiguous(site, blocks, declared, code)
        statements = [actual.statement for actual in texts]
        for kernel in code.kernels:
            if contiguous := [note.dummy for note in code.noted(_MadeContiguous, kernel)]:
                additions.declare(kernel, builder.declaration("contiguous", *contiguous))
            if names := {dummy.name for dummy in _loose_dummies(kernel, code)}:
                functions = code.project.scope(kernel).statement_functions.values()
                users = [*code.naming(kernel, names), *filter(kernel.holds, functions)]
                statements += (user for user in users if may_have_arrays(user, code.project))
                yield from _in_declarations(kernel, names, declared, code)
        yield from (*tests.edits(), *blocks.edits(), *additions.edits())
        yield from rewrite_all(statements, lambda reference: texts.get(reference) or declared.text(reference))


def _shown_contiguous(
    site: Site, blocks: BlockPointers, declared: DeclaredExtents, code: DeviceCode
) -> Iterator[tuple[Expression, str]]:
    """Other text for the arguments that are contiguous and must be, where a compiler could not tell."""
    opened, made = _loose_dummies(site.callee, code), code.noted(_MadeContiguous, site.callee)
    for dummy, actual in (*_array_arguments(site, code), *_pointer_arguments(site, code)):
        must_be_contiguous = (_takes_contiguous(dummy) and dummy not in opened) or _MadeContiguous(dummy.name) in made
        section = code.project.resolve(actual) if must_be_contiguous else None
        if section is None or (layout := layout_of(section, code)).may_be_strided:
            continue
        if passed_as_pointer(section, dummy, code.context):
            continue
        if layout is Layout.INHERITED:
            code.note(routine_of(site.caller), _MadeContiguous(section.root.name))
        if layout is Layout.ONE_BLOCK:
            yield actual, blocks.name_for(section, _with_colons(section, declared))
        elif last := start_that_ifx_misses(section, code):
            yield actual, _with_colons(section, declared, {last: _with_plain_start(last, blocks, declared)})
        elif spelt_out_axes(section):
            yield actual, _with_colons(section, declared)


def _with_colons(section: Designator, declared: DeclaredExtents, others: dict[Axis, str] | None = None) -> str:
    return respelt(section, (dict.fromkeys(spelt_out_axes(section), ":") | (others or {})).get, declared.text)


def _with_plain_start(axis: Axis, blocks: BlockPointers, declared: DeclaredExtents) -> str:
    given = axis.subscript
    assert isinstance(given, Range)
    lower = rewritten(given.lower, declared.text) if given.lower else axis.declared.lower
    start = lower if lower.isdigit() else blocks.start_for(lower, given.statement)
    return builder.triplet(start, rewritten(given.upper, declared.text) if given.upper else "")


def _in_declarations(kernel: Routine, names: set[str], declared: DeclaredExtents, code: DeviceCode) -> Iterator[Edit]:
    symbols = (symbol for symbol in code.project.scope(kernel).symbols.values() if symbol.name not in names)
    bounds = {bound.start: bound for symbol in symbols for bound in symbol.shape if names & names_in(bound.key)}
    for bound in bounds.values():
        yield replace(bound, cased(kernel, rewritten(bound, declared.text)))


def _section_from(element: Designator, rank: int, declared: DeclaredExtents, length: str | None) -> str:
    """An element that stood for the start of a sequence becomes the section that starts there."""
    opened = [axis for axis in axes(element) if axis.step == len(element.steps) - 1][:rank]
    subscripts = {axis: builder.triplet(axis.bounds.lower) for axis in opened}
    if length:
        last = opened[-1]
        subscripts[last] = builder.triplet(last.bounds.lower, formula(last.bounds.lower) + formula(length) - 1)
    return respelt(element, subscripts.get, declared.text)


def _lengths_to_cut_to(
    site: Site, arguments: dict[Symbol, Designator], code: DeviceCode, additions: Additions
) -> Iterator[tuple[Symbol, str]]:
    """A kernel can take no section of a dummy that may be absent, so its caller must give it no more than it holds."""
    project = code.project
    for dummy, actual in arguments.items():
        if WholeArgument(dummy.name) not in code.noted(WholeArgument, site.callee) or dummy.shape[-1].key.endswith("*"):
            continue
        own = portable(str(declared_bounds(dummy, dummy.rank - 1).extent), dummy.entities[0].declaration, project)
        length, taken = in_caller(own, site, project), ranges(actual)
        is_variable = actual.reference is site.target.arguments[dummy.name]
        if length and is_variable and not _may_be_absent(actual):
            with additions.only_for([site.statement]):
                length = additions.spelt(routine_of(site.caller), length)
            if not taken or formula(length.lower()) != formula(str(taken[-1].extent).lower()):
                yield dummy, length


def _may_be_absent(actual: Designator) -> bool:
    """An array that is unallocated, or a pointer that is null, counts as absent too."""
    if actual.steps[-1].subscripts:
        return False
    is_optional = actual.reference.is_name and "optional" in actual.root.attributes
    return is_optional or actual.symbol is None or actual.symbol.is_indirect


def _passed_on_whole(site: Site, loose: list[Symbol], code: DeviceCode) -> Iterator[Expression]:
    """An optional dummy may be absent, so no section can be taken of it."""
    for name, actual in site.target.arguments.items():
        dummy, given = code.project.scope(site.callee).symbols[name], code.project.resolve(actual)
        if (
            given
            and given.reference.is_name
            and given.root in loose
            and "optional" in given.root.attributes & dummy.attributes
        ):
            if (
                is_assumed_shape(dummy)
                or not dummy.rank
                or WholeArgument(name) in code.noted(WholeArgument, site.callee)
            ):
                code.note(routine_of(site.caller), WholeArgument(given.root.name))
            yield actual


def _loose_dummies(kernel: Routine, code: DeviceCode) -> list[Symbol]:
    return [code.project.scope(kernel).symbols[each.dummy] for each in code.noted(_Loose, kernel)]


def _array_arguments(site: Site, code: DeviceCode) -> Iterator[tuple[Symbol, Expression]]:
    for name, actual in site.target.arguments.items():
        dummy = code.project.scope(site.callee).symbols[name]
        if dummy.rank and not dummy.is_indirect:
            yield dummy, actual


def _pointer_arguments(site: Site, code: DeviceCode) -> Iterator[tuple[Symbol, Expression]]:
    symbols = code.project.scope(site.callee).symbols
    pairs = ((symbols[name], actual) for name, actual in site.target.arguments.items())
    return (pair for pair in pairs if pair[0].rank and inherits_target(pair[0], code))


def _takes_contiguous(dummy: Symbol) -> bool:
    return not (is_assumed_shape(dummy) or dummy.is_indirect) or "contiguous" in dummy.attributes


def _has_rank_of(dummy: Symbol, actual: Expression, loose: list[Symbol], code: DeviceCode) -> bool:
    """Whether an argument would do for an assumed shape, as it stands or as the section that an element starts."""
    section, given = code.project.resolve(actual), code.project.type(actual)
    if given.category == "character" and not (dummy.type and "*" in dummy.type.code.partition("(")[2]):
        if not (section and section.symbol and section.symbol.type and dummy.type):
            return False
        if squeezed(whole_type(section.symbol)) != squeezed(whole_type(dummy)):
            return False
    if given.rank:
        shaped = _shaping(actual, code)
        is_open = shaped and shaped.root not in loose and any(axis.bounds.upper == "*" for axis in ranges(shaped))
        return given.rank == dummy.rank and not is_open and (dummy.rank == 1 or shaped is not None)
    own = [axis for axis in axes(section) if axis.step == len(section.steps) - 1] if section else []
    return len(own) >= dummy.rank and own[dummy.rank - 1].declared.upper != "*"


def _shaping(actual: Expression, code: DeviceCode) -> Designator | None:
    """An array in an argument whose ranges give the shape of the whole."""
    if section := code.project.resolve(actual):
        return section if len(ranges(section)) == code.project.type(actual).rank else None
    call = code.project.invocation(actual) if isinstance(actual, Reference) else None
    keeps_shape = is_elemental(call) if call else isinstance(actual, Operation | Parenthesised)
    found = (_shaping(operand, code) for operand in actual.operands if keeps_shape)
    return next((array for array in found if array and ranges(array)), None)


def _taken_to_agree(site: Site, code: DeviceCode) -> Iterator[tuple[Symbol, Designator]]:
    """The arguments that keep to one column only if they have the extents of their dummies."""
    loops = (outer for outer in site.statement.ancestors() if isinstance(outer, Loop))
    is_by_threads = any(map(is_vector_loop, loops)) or not is_gang_level(site.caller)
    if is_by_threads and not any(code.context.facts.find(OneColumn, site.callee)):
        for dummy, actual in _array_arguments(site, code):
            array = None if is_assumed_shape(dummy) else code.project.resolve(actual)
            if array and has_tested_extents(array, dummy, site, code):
                yield dummy, array


def _opened(site: Site, code: DeviceCode) -> Iterator[tuple[Symbol, Designator]]:
    """The dummies that get an assumed shape, with what shapes their arguments. Refuses what would still be copied."""
    opened = _loose_dummies(site.callee, code)
    for dummy, actual in _array_arguments(site, code):
        if not _takes_contiguous(dummy):
            continue
        section = code.project.resolve(actual)
        if section is None and not is_small(dummy, code):
            message = "every thread would work out this whole array for itself"
            raise actual.refusal("array-copy", message, "assign it to a local array first, and pass that")
        if dummy in opened:
            if shaping := _shaping(actual, code):
                yield dummy, shaping
        elif section and layout_of(section, code) is Layout.STRIDED:
            message = f"this section is not contiguous, so every thread would copy it for `{dummy.spelling}`"
            raise actual.refusal("array-copy", message, "give the dummy an assumed shape of the same rank")
