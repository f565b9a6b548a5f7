"""Puts the directives of a driver on the queue of the host thread that runs it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from loki_offload.directives import neutral_name
from loki_offload.fortran import Directive, Edit, Element, Loop, Routine, insert_after
from loki_offload.passes import Context, FileByFile
from loki_offload.transformations.offload import Launch, Plan, Region, Update
from loki_offload.transformations.offload.emitter import wait_lines
from loki_offload.transformations.offload.handwritten import is_asynchronous
from loki_offload.transformations.scaling.binding import thread_queue
from loki_offload.transformations.scaling.request import request_for
from loki_offload.transformations.scaling.runtime import Additions, check_nothing_shared


@dataclass(frozen=True)
class QueueDirectives(FileByFile):
    """Make transfers and launches asynchronous, and wait for the thread's queue before any host code goes on.

    Data that is only read is still copied synchronously. Threads may share it, and the second would otherwise find
    it present while the first one's copy is under way.
    """

    def transform_driver(self, driver: Routine, context: Context) -> Iterator[Edit]:
        request = request_for(driver, context)
        if not request.queue or request.streams:
            return
        check_nothing_shared(driver)
        plan = Plan(driver, context)
        # OpenMP's constructs wait for their own work alone, which is all that a queue would give.
        if context.directive == "openmp" or not plan.placed:
            return
        additions = Additions(driver, context.project)
        queue = thread_queue(driver, context, additions)
        ends = {launch.opening: _end_of_launch(launch.opening, launch.entry.kind) for launch in plan.find(Launch)}
        for placed in plan.placed:
            entry, place = placed.entry, placed.opening
            if is_asynchronous(entry) or any(first.start < place.start <= last.end for first, last in ends.items()):
                continue
            if isinstance(entry, Launch):
                yield from plan.revise(placed, replace(entry, queue=queue))
                yield insert_after(ends[place], wait_lines(queue))
            elif isinstance(entry, Region) and placed.closing:
                yield from plan.revise(placed, replace(entry, queue=queue, awaited=_next(place) not in ends))
            elif isinstance(entry, Update) and entry.kind == "update":
                yield from plan.revise(placed, replace(entry, queue=queue, awaited=True))
        yield from additions.edits()


def _next(element: Element) -> Element | None:
    siblings = element.branch.body if element.branch else []
    return next((each for each in siblings if each.start > element.start), None)


def _end_of_launch(directive: Directive, name: str) -> Element:
    last = _next(directive)
    while last and not (isinstance(last, Loop) and name != "serial") and not _ends(last, name):
        last = _next(last)
    if last is None:
        raise directive.refusal("unpaired-region", "this construct has no end", f"add `!$loki end {name}`")
    following = _next(last)
    return following if isinstance(last, Loop) and following and _ends(following, name) else last


def _ends(element: Element, name: str) -> bool:
    return isinstance(element, Directive) and neutral_name(element) == f"end {name}"
