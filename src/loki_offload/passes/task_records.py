"""The result of a task, and its form in the store."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran.edits import Edit
from loki_offload.fortran.source import Source
from loki_offload.passes.facts import Fact
from loki_offload.passes.plain_data import from_plain, to_json


@dataclass
class Result:
    edits: list[Edit]
    diagnostics: list[Diagnostic]
    facts: list[Fact]
    notes: list[Fact]


def as_record(result: Result) -> dict[str, Any]:
    edits: dict[Source, list[Any]] = {}
    for edit in result.edits:
        edits.setdefault(edit.source, []).append(packed(edit))
    return {
        "edits": {str(source.path): own for source, own in edits.items()},
        "diagnostics": [to_json(each) for each in result.diagnostics],
        "facts": [each.record() for each in result.facts],
        "notes": [each.record() for each in result.notes],
    }


def packed(edit: Edit) -> list[Any]:
    needs = list(map(packed, edit.needs))
    return [edit.start, edit.end, edit.text, edit.order, needs, edit.origin, edit.verbatim, edit.shift, edit.moved]


def from_record(record: dict[str, Any], sources: Sources) -> Result:
    edits: list[Edit] = []
    for path, own in record["edits"].items():
        edits += unpacked(own, sources.source(sources.path(path)))
    return Result(
        edits,
        [from_plain(json.loads(each), Diagnostic) for each in record["diagnostics"]],
        [Fact.from_record(*each) for each in record["facts"]],
        [Fact.from_record(*each) for each in record["notes"]],
    )


def unpacked(edits: list[Any], source: Source) -> tuple[Edit, ...]:
    return tuple(
        Edit(source, start, end, text, order, unpacked(needs, source) if needs else (), at, kept, shift, None, moved)
        for start, end, text, order, needs, at, kept, shift, moved in edits
    )
