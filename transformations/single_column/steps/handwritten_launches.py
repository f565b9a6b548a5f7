"""Lets gfortran build the handwritten OpenACC of an original, which now shares a file with device code."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from loki_offload.fortran import Directive, Edit, Element, Loop, Routine, declare
from loki_offload.passes import Context, Tasks, Transformation
from loki_offload.transformations.facts import HostOriginal
from loki_offload.transformations.notes import plain_data

from ..model.device_code import statements_in

_COMPUTE = re.compile(r"(end\s*)?(?:kernels|parallel|serial)\b(\s*loop)?")


@plain_data
class _Handwritten:
    """The fact that an original in a file has OpenACC of its own."""

    path: Path


def note_handwritten(kernel: Routine, original: str, context: Context) -> None:
    if context.directive == "openacc" and re.search(r"\$acc\s+(kernels|parallel|serial)", original, re.I):
        context.facts.add("", _Handwritten(kernel.source.path))


class MarkHandwrittenCallees(Transformation):
    """A routine that a compute construct of the same file calls gets the ROUTINE directive that OpenACC implies."""

    def transform(self, context: Context) -> Iterator[Edit]:
        paths = sorted({fact.path for fact in context.facts.find(_Handwritten)})
        context.facts.forget(_Handwritten)
        for path in paths:
            yield from Tasks(context, type(self).__name__, self).run((), [path], partial(_mark, path))


def _mark(path: Path, context: Context) -> Iterator[Edit]:
    project = context.project
    routines = project.sources.file(path).all_routines()
    originals = [each for each in routines if context.facts.has(HostOriginal, each)]
    originals += [inner for each in originals for inner in each.routines]
    unmarked = [each for each in originals if not any(line.sentinel == "acc" for line in each.find(Directive))]
    statements = statements_in([element for routine in originals for element in _offloaded(routine)])
    for statement in statements:
        for callee in (target.routine for call in project.effects(statement).invocations for target in call.targets):
            if callee in unmarked:
                unmarked.remove(callee)
                statements += callee.executed
                yield declare(callee, ["!$acc routine seq"])


def _offloaded(routine: Routine) -> Iterator[Element]:
    for directive in routine.find(Directive):
        opening = _COMPUTE.match(directive.mask) if directive.sentinel == "acc" else None
        if not opening or opening[1] or not directive.branch:
            continue
        for element in directive.branch.body[directive.branch.body.index(directive) + 1 :]:
            if isinstance(element, Directive) and element.sentinel == "acc" and _COMPUTE.match(element.mask):
                break
            yield element
            if opening[2] and isinstance(element, Loop):
                break
