"""A changed version of a kernel beside its original, which other code goes on calling."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.fortran import (
    Declaration,
    Edit,
    File,
    Routine,
    Statement,
    Unit,
    Use,
    append,
    apply_edits,
    builder,
    cased,
    compiled_when,
    replace,
)

BINDING = re.compile(r"\s*\bbind\s*\([^)]*\)")  # its callers may be in C
_COMMENT = re.compile(r"""!(?!\$)[^'"]*$|^\s*!(?!\$).*""")
# A conditional that only sets the macro that it tests, and so leaves it the same whether it has run before or not.
_SELF_GUARDED = re.compile(r"#\s*ifn?def\s+(\w+)\s*\n\s*(#\s*(?:define|undef)\s+\1\b.*)\s*#\s*endif")
_MACRO_SETTING = re.compile(r"^[ \t]*#[ \t]*(?:define|undef)[ \t]+(\w+)", re.M)


def only_passes_it_on(statement: Statement, name: str) -> bool:
    if isinstance(statement, Use):
        return all(local == remote for local, remote in statement.names.items() if name in (local, remote))
    return (
        isinstance(statement, Declaration) and set(statement.attributes) <= {"public", "private"} and not statement.type
    )


def lines_of(routine: Routine) -> tuple[int, int]:
    return routine.source.line_start(routine.start), routine.source.line_end(routine.end)


def check_one_header(routine: Routine) -> None:
    """Of several in preprocessor branches, only the first could be changed."""
    for conditional in (line for line in routine.irregular if line.start < routine.start):
        message = f"`{routine.name}` has a header in each branch of this conditional, and that must change"
        raise conditional.refusal("conditional-structure", message, "pass --cpp with your -D and -I flags")


def renamed(kernel: Routine, name: str) -> Iterator[Edit]:
    check_one_header(kernel)
    _check_own_macros(kernel)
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
    places[kernel] = min([start, *(_place_before(user, kernel, places) for user in users)])
    if places[kernel] == start:
        return [
            *edits,
            Edit(source, start, start, opening, order=-300),
            Edit(source, end, end, closing, 300),
            Edit(source, end, end, original, 301, verbatim=True),
        ]
    # A module must come before its users, so here the twin is the one that is written anew.
    own = [each for each in edits if each.source is source and start <= each.start <= end]
    edited = apply_edits(source, dict.fromkeys(own)).text
    text, place = edited[start : end + len(edited) - len(source.text)], places[kernel]
    _check_macros(kernel, place)
    if test := compiled_when([[branch for branch in kernel.conditions if branch.conditional >= place]]):
        opening, closing = f"#if {test}{newline}{opening}", f"{closing.rstrip()}{newline}#endif{newline * 2}"
    parts = (opening, False), (text, True), (closing, False)
    twin = (Edit(source, place, place, part, order - 400, origin=kernel.start, verbatim=kept) for part, kept in parts)
    return [*(each for each in edits if each not in own), *twin, Edit(source, start, end, original, verbatim=True)]


def _place_before(user: Unit, kernel: Routine, places: dict[Unit, int]) -> int:
    """Outside the preprocessor branches that the kernel is not in, as other builds may need it too."""
    if user.start > kernel.start and user not in places:
        return user.start
    own = (branch.conditional for branch in user.conditions if branch not in kernel.conditions)
    return user.source.line_start(min([places.get(user, user.start), *own]))


def _without_comments(kernel: Routine) -> str:
    remarks = ("!", "c", "C", "*") if kernel.source.fixed_form else ()
    lines = (line for line in kernel.text.splitlines() if not line.startswith(remarks) or line[1:2] == "$")
    return "\n".join(line if line.lstrip().startswith("#") else _COMMENT.sub("", line) for line in lines)


def _check_own_macros(kernel: Routine) -> None:
    """The second of two copies would find a macro as the first has left it."""
    text = _SELF_GUARDED.sub(r"\2", _without_comments(kernel))
    settings = [(found[1], found.start(), "undef" in found[0]) for found in _MACRO_SETTING.finditer(text)]
    undone = {macro: is_undone for macro, _, is_undone in settings}
    first = {macro: (place, is_undone) for macro, place, is_undone in reversed(settings)}
    for macro, (place, starts_undone) in first.items():
        is_restored = undone[macro] and not starts_undone
        if not is_restored and re.search(rf"\b{macro}\b", text[:place]):
            message = f"`{kernel.name}` needs a second version, but changes the macro `{macro}` after it has used it"
            raise kernel.header.refusal("hidden-code", message, f"set `{macro}` outside the routine, or pass --cpp")


def _check_macros(kernel: Routine, place: int) -> None:
    passed = _MACRO_SETTING.findall(kernel.source.text, place, kernel.start)
    text = " ".join([_without_comments(kernel), *(branch.test for branch in kernel.conditions)])
    for macro in (macro for macro in passed if re.search(rf"\b{macro}\b", text)):
        message = (
            f"the device's version of `{kernel.name}` must come before its callers, where `{macro}` is not set yet"
        )
        raise kernel.header.refusal("hidden-code", message, f"set `{macro}` at the top of the file, or pass --cpp")


def _outermost(routine: Routine) -> Unit:
    return next(
        each for each in (routine, *routine.ancestors()) if isinstance(each, Unit) and isinstance(each.parent, File)
    )
