"""Makes a refusal name every cause that can be known, each once."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.loki_bridge.step import staged
from loki_offload.passes.context import Dimension
from loki_offload.passes.transformation import Transformation
from loki_offload.scheduler.engine import run_pipeline
from loki_offload.scheduler.outcome import Outcome

_ABOUT_A_NAME = ("missing-callee", "unseen-callee", "unseen-variable")  # one remedy serves all the places
_MOST_PLACES = 5
_ADVICE_TO_PREPROCESS = r"(?:^|, or |; if it relies on the preprocessor, |; for macros, |, and )pass --cpp.*"


def run_or_list_causes(
    pipeline: Transformation, sources: Sources, selection: Selection, dimensions: Mapping[str, Dimension] | None = None
) -> Outcome:
    """As `run_pipeline`, but a Refusal also has the errors that later steps would find."""
    run = partial(run_pipeline, pipeline, selection=selection, dimensions=dimensions)
    try:
        return run(sources)
    except Refusal as refusal:
        found = list(refusal.diagnostics)
    # A plug-in or Loki may be slow, or do more than yield edits, so neither is run twice.
    if all(step._knows_the_plan() for step in staged(pipeline)[1]):
        from loki_offload.scheduler.later_causes import later_errors

        found += later_errors(found, run, sources, selection)
    raise Refusal(*each_once(found))


def each_once(diagnostics: Iterable[Diagnostic]) -> Iterator[Diagnostic]:
    """An error takes the place of a warning that says the same. One about a missing name lists its other places."""
    groups: dict[object, list[Diagnostic]] = {}
    for diagnostic in diagnostics:
        place = None if diagnostic.code in _ABOUT_A_NAME else _line_of(diagnostic)
        groups.setdefault((diagnostic.code, diagnostic.message, place), []).append(diagnostic)
    for group in groups.values():
        first = next((each for each in group if each.severity == "error"), group[0])
        others = [line for line in dict.fromkeys(map(_line_of, group)) if line != _line_of(first)]
        more = f" and {len(others) - _MOST_PLACES} more" if len(others) > _MOST_PLACES else ""
        notes = [f"the same goes for {', '.join(others[:_MOST_PLACES])}{more}"] if others else []
        yield replace(first, notes=(*first.notes, *notes))


def without_advice_taken(diagnostic: Diagnostic, is_preprocessed: Callable[[Path], bool]) -> Diagnostic:
    """The passes do not know whether the text that they see has been through the preprocessor."""
    if "pass --cpp" not in diagnostic.help or not (diagnostic.location and is_preprocessed(diagnostic.location.path)):
        return diagnostic
    rest = re.sub(_ADVICE_TO_PREPROCESS, "", diagnostic.help)
    return replace(diagnostic, help=rest or "write the text out: the preprocessor does not follow a Fortran INCLUDE")


def _line_of(diagnostic: Diagnostic) -> str:
    return f"{diagnostic.location.path}:{diagnostic.location.line}" if diagnostic.location else ""
