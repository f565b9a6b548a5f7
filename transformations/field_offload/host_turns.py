"""Marks the host code of a region, for which the runtime moves the fields that turn out to share its memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from loki_offload.analysis import Access, Mode, jump_target, jumps_out, parallel_around
from loki_offload.fortran import Directive, Edit, Element, Jump, Loop, Statement, insert_after, insert_before
from loki_offload.transformations.data_offload.by_hand import launched_in
from loki_offload.transformations.field_offload.region import RegionOffload
from loki_offload.transformations.field_offload.runtime import postponed_call
from loki_offload.transformations.time_step.anchors import with_directives


def host_turns(offload: RegionOffload, accesses: Sequence[Access], fields: str, start: Element) -> Iterator[Edit]:
    """The calls go around the largest piece of pure host code, so that a host loop does not copy in every turn."""
    region = offload.region
    device_code = [each for each in region.statements if each.executable and offload.placement.on_device(each)]
    device_code += launched_in(region)
    pieces: dict[Element, bool] = {}
    for access in (access for access in accesses if region.holds(access.statement)):
        around = (outer for outer in region.around(access.statement) if not any(map(outer.holds, device_code)))
        piece = (access.statement, *around)[-1]
        pieces[piece] = pieces.get(piece, False) or bool(access.mode & Mode.WRITE)
    before: dict[Element, bool] = {}
    after: dict[Element, None] = {}
    leaving: dict[Element, None] = {}
    for piece, writes in pieces.items():
        tested = piece.parent if piece.branch and piece.branch.header is piece else None
        first, last = _with_threads(tested or piece, device_code)
        for place in (first, *(_repeats(tested) if isinstance(tested, Loop) and not tested.control else ())):
            before[place] = before.get(place, False) or writes
        if writes:
            after |= dict.fromkeys(
                [last, *(each.header for each in tested.branches if each.body)] if tested else [last]
            )
            leaving |= dict.fromkeys(jump for jump in jumps_out([piece]) if isinstance(jump, Jump))

    def call(name: str, *arguments: str) -> list[str]:
        return [postponed_call(offload.variables.from_runtime(name, [start]), fields, *arguments)]

    yield from (insert_before(place, call("loki_to_device")) for place in leaving)
    yield from (insert_before(place, call("loki_to_host", f".{writes}.".lower())) for place, writes in before.items())
    yield from (insert_after(place, call("loki_to_device")) for place in after)


def _with_threads(piece: Element, device_code: list[Statement]) -> tuple[Element, Element]:
    """One thread moves the data for a whole team, if that leaves the device alone."""
    team = parallel_around(piece)
    if team and team.branch and not team.starts_with("omp", "parallel do"):
        later = (each for each in team.branch.body if isinstance(each, Directive) and each.start > piece.start)
        end = next((each for each in later if each.starts_with("omp", "end parallel")), None)
        if end and not any(team.start < each.start < end.start for each in device_code):
            return team, end
    return with_directives(piece)


def _repeats(loop: Loop) -> Iterator[Statement]:
    """The statements after which a DO WHILE makes its test again."""
    yield from (jump for jump in loop.find(Jump) if jump.keyword == "cycle" and jump_target(jump) is loop)
    yield loop.last
