"""Puts the directives of a driver on the queue of the host thread that runs it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.directives import clauses_of, neutral, neutral_name
from loki_offload.fortran import Directive, Edit, Element, Loop, Routine, insert_after, insert_before, replace_lines
from loki_offload.passes import Context, FileByFile
from loki_offload.transformations.scaling.binding import thread_queue
from loki_offload.transformations.scaling.mappings import LAUNCHES, Mappings, rewritten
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
        mappings = Mappings(driver, context.project)
        # OpenMP's constructs wait for their own work alone, which is all that a queue would give.
        if context.directive == "openmp" or not mappings.directives:
            return
        additions = Additions(driver, context.project)
        queue = thread_queue(driver, context, additions)
        on_queue, wait = {"async": [queue]}, neutral("wait", {"queue": [queue]})
        launched = [(each, _end_of_launch(each)) for each in mappings.directives if neutral_name(each) in LAUNCHES]
        for directive in mappings.directives:
            name = neutral_name(directive)
            inside = any(first.start < directive.start <= last.end for first, last in launched)
            if inside or any(clause.name == "async" for clause in clauses_of(directive)):
                continue
            if name in LAUNCHES:
                yield replace_lines(directive, [rewritten(directive, extra=on_queue)])
                yield insert_after(dict(launched)[directive], [wait])
            elif name == "update":
                yield replace_lines(directive, [rewritten(directive, extra=on_queue), wait])
            elif name == "structured-data" and directive in mappings.closing:
                yield from _written_data(directive, mappings, queue)
        yield from additions.edits()


def _written_data(opening: Directive, mappings: Mappings, queue: str) -> Iterator[Edit]:
    """gfortran takes no `async` on a data construct, so written data is moved by `enter data` and `exit data`."""
    items = [each for each in mappings.items if each.directive is opening and each.clause in ("inout", "out")]
    if not items:
        return
    both, out = ([each.node.code for each in items if each.clause == clause] for clause in ("inout", "out"))
    shared = {"if": [each.argument for each in clauses_of(opening) if each.name == "if"], "async": [queue]}
    enter = [neutral("unstructured-data", {"in": both, "create": out, **shared})]
    wait = neutral("wait", {"queue": [queue]})
    following = _next(opening)
    if not (isinstance(following, Directive) and neutral_name(following) in LAUNCHES):
        enter.append(wait)
    yield replace_lines(opening, [rewritten(opening, {each.node.start for each in items}), *enter])
    leave = neutral("exit unstructured-data", {"out": [*both, *out], **shared})
    yield insert_before(mappings.closing[opening], [leave, wait])


def _next(element: Element) -> Element | None:
    siblings = element.branch.body if element.branch else []
    return next((each for each in siblings if each.start > element.start), None)


def _end_of_launch(directive: Directive) -> Element:
    name, last = neutral_name(directive), _next(directive)
    while last and not (isinstance(last, Loop) and name != "serial") and not _ends(last, name):
        last = _next(last)
    if last is None:
        raise directive.refusal("unpaired-region", "this construct has no end", f"add `!$loki end {name}`")
    following = _next(last)
    return following if isinstance(last, Loop) and following and _ends(following, name) else last


def _ends(element: Element, name: str) -> bool:
    return isinstance(element, Directive) and neutral_name(element) == f"end {name}"
