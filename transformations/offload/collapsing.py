"""Makes one loop of a block loop and the vector loop in it. It is done last, so that no pass has two shapes to know."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from loki_offload.directives import clauses_of, neutral, neutral_name
from loki_offload.fortran import (
    Assignment,
    Directive,
    Edit,
    Element,
    Loop,
    Preprocessor,
    builder,
    enclose,
    remove,
    replace_lines,
)
from loki_offload.transformations.offload.emitter import launch_lines
from loki_offload.transformations.offload.entries import Launch

_CONDITIONALS = ("if", "ifdef", "ifndef", "elif", "else", "endif")


class Nest(NamedTuple):
    """The body of a block loop: assignments to its private scalars, and then a vector loop between its directives."""

    head: list[Assignment]
    opening: Directive
    inner: Loop
    closing: Directive


def nest_in(loop: Loop, launch: Launch) -> Nest | None:
    """None if the loop has any other form."""
    body = [each for each in loop.body if not (isinstance(each, Preprocessor) and each.keyword in _CONDITIONALS)]
    head, (opening, inner, closing) = body[:-3], [None, None, None, *body][-3:]
    if not (isinstance(opening, Directive) and isinstance(inner, Loop) and isinstance(closing, Directive)):
        return None
    private = set(map(str.lower, launch.private))
    assignments = [each for each in head if isinstance(each, Assignment) and each.target.key in private]
    frame = [*assignments, opening, inner.header, inner.last, closing, loop.last]
    is_nest = (
        (launch.kind, neutral_name(opening), neutral_name(closing)) == ("loop gang", "loop vector", "end loop vector")
        and len(assignments) == len(head)
        and not (launch.reductions or launch.other_clauses)
        and all(clause.items is None or clause.name == "private" for clause in clauses_of(opening))
        and len(inner.control) == 3
        and not inner.name
        and all(each.label is None and each.conditions == loop.header.conditions for each in frame)
    )
    return Nest(assignments, opening, inner, closing) if is_nest else None


def collapsed(mark: Directive, launch: Launch) -> list[Edit]:
    """The launch's directives with the collapsed loop; nothing if the plan or the loop's form rules that out."""
    if not (launch.columns and mark.branch):
        return []
    after: list[Element | None] = [*mark.branch.body[mark.branch.body.index(mark) + 1 :][:2], None, None]
    loop, end = after[:2]
    if not (isinstance(loop, Loop) and isinstance(end, Directive) and (nest := nest_in(loop, launch))):
        return []
    listed = [*launch.private, *(item.code for clause in clauses_of(nest.opening) for item in clause.items or ())]
    private = {name.lower(): name for name in listed if name.lower() != nest.inner.variable}
    if not private.keys().isdisjoint(map(str.lower, launch.firstprivate)):
        return []
    one = replace(launch, kind="loop gang vector", private=tuple(private.values()))
    return [
        replace_lines(mark, launch_lines(one, collapse=2)),
        *_perfectly_nested(nest, *launch.columns),
        replace_lines(end, [neutral("end loop gang vector")]),
    ]


def _perfectly_nested(nest: Nest, lower: str, upper: str) -> Iterator[Edit]:
    inner, index = nest.inner, nest.inner.control[0]
    header = builder.do(index, lower, upper)
    is_wider = upper.lower() != inner.upper.key
    guard = [builder.guarded(builder.joined(" > ", [index, inner.upper]), "cycle")] if is_wider else []
    yield from (remove(nest.opening), remove(nest.closing))
    if nest.head:
        yield from enclose(nest.head[0], [header], inner.header, [])
        yield replace_lines(inner.header, guard)
    elif is_wider or lower.lower() != inner.lower.key:
        yield replace_lines(inner.header, [header, *builder.indented(guard)])
