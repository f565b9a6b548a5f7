"""Takes out what Loki's passes write where OpenACC or Fortran forbids it, and that asks for nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from loki_offload.directives.neutral import clauses_of
from loki_offload.fortran import Declaration, Directive, Edit, Loop, Routine, Source, apply_edits, remove, replace
from loki_offload.fortran.jumps import jumps_out
from loki_offload.fortran.structure import parse_file

_REGIONS = (("acc", "data", {"data", "present"}), ("loki", "device-present", {"device-present", "vars"}))


def mended(result: str, reprint: str) -> str:
    """Loki's text after the passes. A routine that stands as it did in the `reprint` is the user's, and stays."""
    if not any(word in result.lower() for word in ("!$acc", "!$loki", "contiguous")):
        return result
    source = Source(Path("result.F90"), result)
    routines = [routine for routine in parse_file(source).all_routines() if routine.text not in reprint]
    idle = [directive for routine in routines for directive in (*_presence_checks(routine), *_left_loops(routine))]
    return apply_edits(source, [*map(remove, idle), *(edit for each in routines for edit in _contiguity(each))]).text


def loop_directives(routine: Routine) -> Iterator[tuple[Directive, Loop]]:
    elements = (each for each in routine.walk() if each.first.line.kind != "#")
    for directive, loop in pairwise(elements):
        if isinstance(directive, Directive) and isinstance(loop, Loop):
            yield directive, loop


def _presence_checks(routine: Routine) -> Iterator[Directive]:
    """A device routine may hold no data region. One that only says `present` moves nothing."""
    directives = list(routine.find(Directive))
    for sentinel, name, words in _REGIONS if any(_marks_device_routine(each, routine) for each in directives) else ():
        opened: list[Directive] = []
        for directive in directives:
            if directive.starts_with(sentinel, name):
                opened.append(directive)
            elif opened and directive.starts_with(sentinel, f"end {name}"):
                opening = opened.pop()
                if opening.conditions == directive.conditions and {each.name for each in clauses_of(opening)} <= words:
                    yield from (opening, directive)


def _marks_device_routine(directive: Directive, routine: Routine) -> bool:
    if not (directive.starts_with("acc", "routine") or directive.starts_with("loki", "routine")):
        return False
    first, *others = clauses_of(directive)
    named = first.argument.lower() in ("", routine.name)
    return named and (directive.sentinel == "acc" or any(each.name in ("seq", "vector") for each in others))


def _contiguity(routine: Routine) -> Iterator[Edit]:
    """An array of explicit shape is contiguous, and may not say so."""
    for declaration in routine.find(Declaration):
        if found := re.search(r",\s*contiguous\b(?=.*::)", declaration.mask):
            shapes = [entity.shape for entity in declaration.entities]
            if all(shape and not shape[-1].key.endswith((":", "..")) for shape in shapes):
                yield replace(declaration.fragment(*found.span()), "")


def _left_loops(routine: Routine) -> Iterator[Directive]:
    """No jump may leave a loop with a directive. Without its `loop seq`, it runs in order just the same."""
    for directive, loop in loop_directives(routine):
        is_plain = directive.sentinel in ("acc", "loki") and directive.mask.split() == ["loop", "seq"]
        if is_plain and any(jumps_out(loop.body, loop)):
            yield directive
