"""A changed version of a kernel beside its original, which other code goes on calling."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.fortran import Declaration, Edit, File, Routine, Statement, Unit, Use, append, builder, cased, replace

BINDING = re.compile(r"\s*\bbind\s*\([^)]*\)")  # its callers may be in C


def only_passes_it_on(statement: Statement, name: str) -> bool:
    if isinstance(statement, Use):
        return all(local == remote for local, remote in statement.names.items() if name in (local, remote))
    return (
        isinstance(statement, Declaration) and set(statement.attributes) <= {"public", "private"} and not statement.type
    )


def lines_of(routine: Routine) -> tuple[int, int]:
    return routine.source.line_start(routine.start), routine.source.line_end(routine.end)


def renamed(kernel: Routine, name: str) -> Iterator[Edit]:
    header, signature = kernel.header, kernel.signature
    yield replace(signature.name_node, cased(kernel, name))
    if binding := BINDING.search(header.mask):
        yield replace(header.fragment(*binding.span()), "")
    if kernel.is_function and signature.result == kernel.name:
        yield append(header, cased(kernel, f" result({signature.name_node.code})"))
    yield replace(kernel.last, cased(kernel, builder.end(signature.kind, name)))


def with_original(
    kernel: Routine,
    name: str,
    original: str,
    callers: list[Routine],
    edits: list[Edit],
    places: dict[Unit, int],
    order: int,
) -> list[Edit]:
    """The twin takes the original's place, so that messages about it still name the right lines.

    That of an external kernel goes into a module. Give callers first, with the same `places`.
    """
    source, newline = kernel.source, kernel.source.newline(kernel.start)
    start, end = lines_of(kernel)
    if not isinstance(kernel.parent, File):
        return [*edits, Edit(source, start, start, original + newline * 2, order=-300, verbatim=True)]
    margin = " " * 6 * source.fixed_form
    first, last = builder.module(f"{name}_mod", ())
    opening = cased(kernel, f"{margin}{first}{newline}{margin}contains{newline}")
    closing = cased(kernel, f"{newline}{margin}{last}{newline * 2}")
    users = (_outermost(caller) for caller in callers if caller.source is source)
    places[kernel] = min([start, *(places.get(user, source.line_start(user.start)) for user in users)])
    if places[kernel] == start:
        return [
            *edits,
            Edit(source, start, start, opening, order=-300),
            Edit(source, end, end, closing, 300),
            Edit(source, end, end, original, 301, verbatim=True),
        ]
    # A module must come before its users, so here the twin is the one that is written anew.
    own = [each for each in edits if each.source is source and start <= each.start <= end]
    text = source.text[start:end]
    for edit in sorted(dict.fromkeys(own), key=lambda each: (each.start, each.end, each.order))[::-1]:
        text = text[: edit.start - start] + edit.text + text[edit.end - start :]
    twin = Edit(source, places[kernel], places[kernel], opening + text + closing, order - 400, origin=kernel.start)
    return [*(each for each in edits if each not in own), twin, Edit(source, start, end, original, verbatim=True)]


def _outermost(routine: Routine) -> Unit:
    return next(
        each for each in (routine, *routine.ancestors()) if isinstance(each, Unit) and isinstance(each.parent, File)
    )
