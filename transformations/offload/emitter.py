"""The lines for each kind of entry. Directives come out neutral, and PragmaModel spells them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import get_args

from loki_offload.directives import neutral
from loki_offload.fortran import builder, under
from loki_offload.transformations.field_api import guarded
from loki_offload.transformations.offload.entries import (
    Buffer,
    Clause,
    FieldCall,
    Guard,
    Launch,
    Mapping,
    Region,
    Update,
)
from loki_offload.transformations.offload.nesting import layers
from loki_offload.transformations.syntax import indented

_ON_ENTRY: dict[Clause, Clause] = {"in": "in", "inout": "in", "out": "create", "create": "create"}
_ON_EXIT: dict[Clause, Clause] = {"in": "delete", "inout": "out", "out": "out", "create": "delete"}
_MOVES: tuple[dict[Clause, Clause], ...] = ({"in": "device", "inout": "device"}, {"inout": "host", "out": "host"})
_CRITICAL = "critical (loki_field_api)"


def region_lines(region: Region) -> tuple[list[str], list[str]]:
    """The lines that open a region, and those that close it."""
    opening: list[str] = []
    closing: list[str] = []
    groups = layers(region.mappings)
    if region.structured and all(group[0].compiled or group[0].guards for group in groups):
        # It shows a later step where the region is, and is dropped when it is lowered.
        opening, closing = [_directive("structured-data", (), region)], [neutral("end structured-data")]
    for group in groups:
        first, last = _layer(group, replace(region, awaited=region.awaited or group is not groups[-1]))
        compiled = group[0].compiled
        opening, closing = opening + under(compiled, first), under(compiled, last) + closing
    return _commented(region.comment, opening) if groups else opening, closing


def update_lines(update: Update) -> list[str]:
    lines = []
    for group in layers(update.mappings):
        directive = _directive(update.kind, group, update, update.queue)
        lines += under(group[0].compiled, within(group[0].guards, [directive]))
    return lines + wait_lines(update.queue if update.awaited else "")


def launch_lines(launch: Launch, collapse: int = 0) -> list[str]:
    by_operator: dict[str, dict[str, None]] = {}
    for operator, name in launch.reductions:
        by_operator.setdefault(operator, {})[name] = None
    words = [
        launch.kind,
        *([f"collapse({collapse})"] if collapse else ()),
        *_clauses({"private": launch.private, "firstprivate": launch.firstprivate}),
        *(f"reduction({operator}:{', '.join(names)})" for operator, names in by_operator.items()),
        *_clauses({"vlength": [launch.vector_length]}),
    ]
    return [_directive(" ".join(words), launch.mappings, launch, launch.queue)]


def wait_lines(queue: str) -> list[str]:
    return [neutral("wait", {"queue": [queue]})] if queue else []


def allocation(buffer: Buffer) -> list[str]:
    allocate = builder.allocate(builder.reference(buffer.name, buffer.shape))
    if not buffer.exists_if:
        return [allocate]
    stand_in = builder.reference(buffer.name, [*["1"] * (len(buffer.shape) - 1), buffer.shape[-1]])
    return builder.if_construct((buffer.exists_if, [allocate]), (None, [builder.allocate(stand_in)]))


def call_lines(call: FieldCall) -> list[str]:
    """A queue can be waited for only once a call has used it, so the wait stands under the same tests as the call."""
    lines = [call_statement(call)]
    if call.queue:
        lines = [*(one_at_a_time(lines) if call.is_fetch else lines), f"call {call.wait}({call.queue})"]
    if call.releases:
        release = [f"call {call.field}%delete_device_data()"]
        lines += one_at_a_time(release) if call.queue else release
    return guarded(call.guards, lines)


def call_statement(call: FieldCall) -> str:
    arguments = filter(None, [call.pointer, call.queue and f"queue={call.queue}"])
    return f"call {call.field}%{call.method}({', '.join(arguments)})"


def one_at_a_time(lines: Sequence[str]) -> list[str]:
    """FIELD API's allocator and its table of queues have no lock, so threads take turns."""
    return [f"!$omp {_CRITICAL}", *lines, f"!$omp end {_CRITICAL}"]


def within(guards: Sequence[Guard], lines: list[str]) -> list[str]:
    for guard in reversed(guards if lines else ()):
        looped = [f"do {guard.counter} = {guard.text}", *indented(lines), "end do"]
        inner = [guard.text, *lines] if guard.is_statement else guarded([guard.text], lines)
        lines = looped if guard.counter else inner
    return lines


def _layer(group: list[Mapping], region: Region) -> tuple[list[str], list[str]]:
    guards = group[0].guards
    group = [replace(mapping, clause="inout") if _is_tested(mapping) else mapping for mapping in group]
    if all(mapping.clause == "deviceptr" for mapping in group):
        start = " ".join(["device-ptr", *_clauses({"vars": _listed(group)})])
        return [_directive(start, (), region)], [neutral("end device-ptr")]
    if guards or not region.structured:
        first = within(guards, [_directive("unstructured-data", _as(_ON_ENTRY, group), region)])
        last = within(guards, [_directive("exit unstructured-data", _as(_ON_EXIT, group), region)])
    else:
        first, last = _structured(group, region)
    declared = [mapping for mapping in group if mapping.is_declared]
    up, down = (_moved_by_updates(_as(way, declared), region) for way in _MOVES)
    return [*within(guards, _contiguity_tests(group)), *_without_uploads(group, first), *up], [*down, *last]


def _moved_by_updates(group: list[Mapping], region: Region) -> list[str]:
    mappings = tuple(replace(mapping, compiled="") for mapping in group)  # their layer has that test
    return update_lines(Update(mappings, "update", region.queue, True, region.condition)) if group else []


def _contiguity_tests(group: list[Mapping]) -> list[str]:
    lines = []
    for mapping in (each for each in group if each.strided_name and each.clause in ("in", "inout", "out")):
        exists = [builder.reference(test, [mapping.text]) for test in mapping.status_tests]
        stop = builder.error_stop(f"loki-offload: OpenMP cannot map {mapping.strided_name}, as it is not contiguous")
        # IS_CONTIGUOUS may say either of an empty array.
        has_gaps = builder.expression("size({}) /= 0 .and. .not. is_contiguous({})", mapping.text, mapping.text)
        lines += builder.only_if([*exists, has_gaps], [stop])
    return lines


def _structured(group: list[Mapping], region: Region) -> tuple[list[str], list[str]]:
    """gfortran takes no `async` on a data construct, so `enter data` and `exit data` move what is queued."""
    queued = [mapping for mapping in group if mapping.clause in ("inout", "out")] if region.queue else []
    others = [mapping for mapping in group if not queued or mapping.clause not in ("inout", "out")]
    first, last = [_directive("structured-data", others, region)], [neutral("end structured-data")]
    if queued:
        plain, wait = replace(region, other_clauses=()), wait_lines(region.queue)
        first += [_directive("unstructured-data", _as(_ON_ENTRY, queued), plain, region.queue), *wait * region.awaited]
        last = [_directive("exit unstructured-data", _as(_ON_EXIT, queued), plain, region.queue), *wait, *last]
    return first, last


def _is_tested(mapping: Mapping) -> bool:
    return bool(mapping.overwritten_if) and mapping.clause == "out"


def _without_uploads(group: list[Mapping], opening: list[str]) -> list[str]:
    """What passes its test is put on the device first, so that the region finds it there and copies it only back.

    The reference that this takes goes at once. An update would overwrite data that a caller keeps on the device.
    """
    tested: dict[str, list[str]] = {}
    for mapping in (mapping for mapping in group if mapping.overwritten_if):
        tested.setdefault(mapping.overwritten_if, []).append(mapping.text + mapping.section)
    rooms = [neutral("unstructured-data", {"create": names, "if": [test]}) for test, names in tested.items()]
    releases = [neutral("exit unstructured-data", {"delete": names, "if": [test]}) for test, names in tested.items()]
    return [*_commented("These need no upload if all their values are overwritten", rooms), *opening, *releases]


def _as(clauses: dict[Clause, Clause], group: Iterable[Mapping]) -> list[Mapping]:
    moved = (mapping for mapping in group if mapping.clause in clauses)
    return [replace(mapping, clause=clauses[mapping.clause]) for mapping in moved]


def _directive(start: str, mappings: Sequence[Mapping], entry: Region | Update | Launch, queue: str = "") -> str:
    data = {clause: _listed(m for m in mappings if m.clause == clause) for clause in get_args(Clause)}
    return " ".join([neutral(start, {**data, "if": [entry.condition], "async": [queue]}), *entry.other_clauses])


def _clauses(lists: dict[str, Sequence[str]]) -> list[str]:
    return [f"{name}({text})" for name, items in lists.items() if (text := ", ".join(dict.fromkeys(items)))]


def _listed(mappings: Iterable[Mapping]) -> list[str]:
    return [mapping.text + mapping.section for mapping in mappings]


def _commented(comment: str, lines: list[str]) -> list[str]:
    return [f"! {comment}", *lines] if comment and lines else lines
