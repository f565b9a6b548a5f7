"""Keeps the text of the routines that host code goes on calling, with the calls that RemoveCalls took from them."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import name_of
from loki_offload.fortran import Edit, Routine, Source, read_lines
from loki_offload.passes import Context, Transformation
from loki_offload.transformations.facts import HostOriginal, Unabridged
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.twinning import lines_of

from ..model.outline import Member
from ..model.skimming import words
from .handwritten_launches import note_handwritten


@plain_data
class _Remembered:
    text: str


@plain_data
class _CalledAgain:
    """The fact that an original has got back its call of the routine at an address."""

    address: str


def remember(kernel: Routine, context: Context) -> None:
    context.facts.add(kernel, _Remembered(kernel.source.text[slice(*lines_of(kernel))]))


def call_on_host(address: str, context: Context) -> None:
    context.facts.add("", _CalledAgain(address))


def keep_original(kernel: Routine, context: Context) -> str:
    """The text for host callers."""
    facts = context.facts
    *_, remembered = facts.find(_Remembered, kernel)
    facts.add(kernel, HostOriginal())
    note_handwritten(kernel, remembered.text, context)
    for address in (address for fact in facts.find(Unabridged, kernel) for address in fact.callees):
        call_on_host(address, context)
    return _unabridged(kernel, remembered.text, context)


class RestoreHostCallees(Transformation):
    """What only removed calls lead to, such as an abort routine, gets its own calls back."""

    def transform(self, context: Context) -> Iterator[Edit]:
        project, facts = context.project, context.facts
        reached = _reached_from([fact.address for fact in facts.find(_CalledAgain)], context)
        removed = _reached_from([address for fact in facts.find(Unabridged) for address in fact.callees], context)
        reached += (address for address in removed if address not in reached and not facts.has(Member, address))
        facts.forget(_CalledAgain)
        routines = [project.scopes.routine(address) for address in reached if facts.has(Unabridged, name_of(address))]
        for routine in (routine for routine in routines if routine.parent not in routines):
            start, end = lines_of(routine)
            facts.add(routine, HostOriginal())
            text = _unabridged(routine, routine.source.text[start:end], context)
            yield Edit(routine.source, start, end, text, verbatim=True)


def _reached_from(addresses: list[str], context: Context) -> list[str]:
    reached = list(dict.fromkeys(addresses))
    for address in reached:
        callees = [callee for edge in context.project.digests.edges(address) for callee in edge[1]]
        callees += (callee for fact in context.facts.find(Unabridged, name_of(address)) for callee in fact.callees)
        reached += (callee for callee in dict.fromkeys(callees) if callee not in reached)
    return reached


def _unabridged(routine: Routine, text: str, context: Context) -> str:
    """If another pass has changed the routine since, its callers and callees may have changed with it."""
    earlier = (fact.text for fact in context.facts.find(Unabridged, routine))
    return next((whole for whole in earlier if _only_lacks_statements(text, whole, routine.source)), text)


def _only_lacks_statements(text: str, whole: str, source: Source) -> bool:
    left, given = (read_lines(Source(source.path, lines, source.fixed_form)) for lines in (text, whole))
    imported = frozenset().union(*(words(line.mask) for line in given if line.mask.startswith("use")))
    unmatched = iter(given)
    for line in left:
        if line.mask.startswith("use") and words(line.mask) <= imported:
            continue
        # A CONTINUE stands where a statement could not go without a trace.
        start = line.code[: -len("continue")] if line.mask.endswith("continue") else None
        if start == "":
            continue
        if not any(other.code.startswith(start) if start else other.code == line.code for other in unmatched):
            return False
    return True
