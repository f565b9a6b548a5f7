"""Replaces the many loops over columns by few, which the threads of a gang share."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from loki_offload.analysis import Symbol, intrinsic_call, jump_target
from loki_offload.directives import neutral
from loki_offload.fortran import (
    Directive,
    Edit,
    Jump,
    Loop,
    Routine,
    builder,
    cased,
    enclose,
    indent_body,
    insert_after,
    insert_before,
    remove,
    replace,
    replace_lines,
)
from loki_offload.transformations.notes import plain_data

from ..editing.additions import Additions
from ..editing.clauses import by_operator, check_declared, clause_text
from ..editing.indices import ColumnIndices
from ..editing.launches import privatise
from ..editing.signatures import add_arguments, add_dummies, demote_prefix
from ..messages.statuses import note_status_texts
from ..messages.threads import ThreadOutcomes, next_loop
from ..model.columns import Columns
from ..model.device_code import Body, DeviceCode, routine_of
from ..model.sections import Section, Sections
from ..model.shapes import Bounds, declared_bounds, evaluated
from ..model.touches import note_touches
from ..model.translation import type_within
from ..model.types import has_defined_assignment
from .base import ColumnStep
from .temporaries import Temporaries


@plain_data
class OneColumn:
    """The fact that a kernel works on the column in `index`, which lies in `span` (in portable words)."""

    index: str
    span: Bounds


class SpreadColumns(ColumnStep):
    """Make each section one vector loop, and each kernel that is one section a routine for a single column."""

    leads = (note_touches, note_status_texts)

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        columns, additions = Columns(code), Additions(code.context)
        sections, indices = Sections(columns), ColumnIndices(code, additions)
        for problem in sections.problems:
            code.context.report(problem)
        names = {
            body: indices.of(body)
            for body in code.bodies
            if body in sections.per_column or sections.per_block.get(body)
        }
        for body in code.bodies:
            yield from (remove(each) for each in body.find(Directive) if _is_superseded(each))
            temporaries = Temporaries(body, names.get(body, ""), columns, sections, additions)
            if isinstance(body, Routine):
                additions.declare(body, neutral("routine vector" if body in sections.per_block else "routine seq"))
                yield from demote_prefix(body, pure=False) if body in sections.per_block else ()
            if isinstance(body, Routine) and (section := sections.per_column.get(body)):
                code.context.facts.add(body, OneColumn(names[body], section.span))
                yield from add_dummies(body, [names[body]])
                additions.declare(body, builder.declaration("value", names[body]))
                temporaries.plan(section)
                yield from _for_one_column(section, body, names[body], additions, code)
            saved: list[str] = []
            for section in sections.per_block.get(body, ()):
                private = temporaries.plan(section)
                _check_copies(section, code)
                # A vector loop takes no FIRSTPRIVATE clause, so each turn makes the copy itself.
                inherited = (symbol for symbol in section.verdict.firstprivate if symbol.spelling in private)
                copies = {symbol: _copy_of(symbol, routine_of(body), additions, code) for symbol in inherited}
                saved += (copy for symbol, copy in copies.items() if symbol.rank or symbol.is_derived)
                fills = temporaries.fills(section)
                yield from _vector_loop(section, body, names[body], private, copies, fills, additions, code)
            if isinstance(body, Loop):  # scalars are listed last of all
                yield from privatise(body, code, saved)
            for site in (each for each in code.sites[body] if sections.span_of(each.callee)):
                *_, callee = code.context.facts.find(OneColumn, site.callee)
                yield from add_arguments(site, {callee.index: names[body]})
            yield from temporaries.edits()
        yield from additions.edits()


def _is_superseded(directive: Directive) -> bool:
    return directive.sentinel != "loki" or directive.mask.startswith(("routine", "loop", "end loop"))


def _vector_loop(
    section: Section,
    body: Body,
    index: str,
    private: list[str],
    copies: dict[Symbol, str],
    fills: list[str],
    additions: Additions,
    code: DeviceCode,
) -> Iterator[Edit]:
    first, last = section.elements[0], section.elements[-1]
    check_declared(section.verdict.private, first)
    outcomes = ThreadOutcomes(section, body, additions, code)
    reductions = by_operator(section.verdict.reductions, first)
    for operator, names in outcomes.reductions.items():
        reductions.setdefault(operator, []).extend(names)
    private = [*private, *outcomes.private]
    if isinstance(first, Loop) and section.elements == [first] == list(section.work):
        private.append(first.control[0].code)
    yield from outcomes.edits()
    own = section.loop.variable if section.loop else index.lower()
    if not section.loop and any(isinstance(each, Loop) and not _dissolves(each) for each in section.work):
        private = [*private, _once(body, additions)]
    directive = neutral("loop vector") + clause_text(
        {"private": [each for each in private if each.lower() != own]}, reductions
    )
    saving = [builder.assignment(copy, symbol.spelling) for symbol, copy in copies.items()]
    restoring = [builder.assignment(symbol.spelling, copy) for symbol, copy in copies.items()] + fills
    if section.loop:
        yield insert_before(first, [*saving, *outcomes.before, directive])
        yield insert_after(first.first, restoring)
        yield insert_after(last, [neutral("end loop vector"), *outcomes.after])
        return
    lower, upper = (additions.spelt(routine_of(body), each) for each in section.span)
    header, footer = builder.do(index, lower, upper), builder.end("do")
    header, footer = (f"{outcomes.name}: {header}", f"{footer} {outcomes.name}") if outcomes.name else (header, footer)
    opening = [*saving, *outcomes.before, "! A thread for each column", directive, header]
    closing = [*builder.indented(outcomes.end), footer, neutral("end loop vector"), *outcomes.after]
    start, *end = enclose(first, [*opening, *builder.indented([*outcomes.start, *restoring])], last, closing)
    yield from (start, *_for_one_column(section, body, index, additions, code), *end)


def _check_copies(section: Section, code: DeviceCode) -> None:
    place = section.elements[0].first
    for symbol in section.verdict.firstprivate:
        if symbol.is_derived and has_defined_assignment(symbol, place, code.project):
            message = f"each column needs a copy of `{symbol.spelling}`, and its type defines its own assignment"
            raise place.refusal("device-cannot-run", message, "set all of it within the loop over columns")


def _copy_of(symbol: Symbol, routine: Routine, additions: Additions, code: DeviceCode) -> str:
    extents = (declared_bounds(symbol, axis).extent for axis in range(symbol.rank))
    shape = [str(evaluated(str(extent), symbol.entities[0].declaration, code.project)) for extent in extents]
    own_type = type_within(symbol, code.project)
    return additions.variable(routine, f"loki_{symbol.name}_before", own_type, shape=shape)


def _for_one_column(section: Section, body: Body, index: str, additions: Additions, code: DeviceCode) -> Iterator[Edit]:
    """Leave of each column loop one iteration, for the threads whose column it takes in."""
    for work, narrower in section.work.items():
        lower, upper = (additions.spelt(routine_of(body), each) for each in narrower) if narrower else (index, index)
        ends = zip(
            (builder.joined(" >= ", [index, lower]), builder.joined(" <= ", [index, upper])),
            (narrower or section.span).key,
            section.span.key,
            strict=True,
        )
        tests = builder.joined(" .and. ", (test for test, own, widest in ends if own != widest))
        opening, closing = ([builder.if_then(tests)], [builder.end("if")]) if narrower else ([], [])
        if isinstance(work, Loop) and work in section.reporting:
            yield insert_before(work, [next_loop(work, index)])
        if not isinstance(work, Loop):
            yield from enclose(work, opening, work, closing) if narrower else ()
        elif _dissolves(work):
            alias = [builder.assignment(work.control[0], index)] if work.variable != index.lower() else []
            yield replace_lines(work.header, [*opening, *alias]) if opening or alias else remove(work.header)
            yield replace(work.last, cased(work, *closing)) if closing else remove(work.last)
            yield from () if narrower else indent_body(work, -1)
        else:
            counter = _once(body, additions) if work.variable == index.lower() else work.control[0].code
            call = partial(intrinsic_call, work, code.project.scopes)
            bounds = (call("max", index, lower), call("min", index, upper)) if narrower else (index, index)
            control = work.header.fragment(work.control[0].begin, work.control[-1].stop)
            yield replace(control, cased(work, builder.loop_control(counter, *bounds)))


def _dissolves(loop: Loop) -> bool:
    """Whether the DO and END DO can go: no CYCLE, name or label needs them."""
    has_cycle = any(jump_target(each) is loop for each in loop.find(Jump))
    return not (has_cycle or loop.name or loop.footer is None or loop.footer.label)


def _once(body: Body, additions: Additions) -> str:
    return additions.variable(routine_of(body), "loki_once", "integer")
