"""A run as a build system makes it: answered from the cache if nothing has changed, else done and remembered."""

from __future__ import annotations

from typing import TYPE_CHECKING

from loki_offload.scheduler.cache import Cache, Report
from loki_offload.scheduler.request import Request
from loki_offload.scheduler.session import Session

if TYPE_CHECKING:
    from loki_offload.scheduler.conversion import Conversion


def build(request: Request, session: Session, use_cache: bool = True) -> Report:
    """Write the outputs, or the plan if one is asked for. Raises a Refusal, with nothing written, not even a cache."""
    with session.stopwatch.phase("cache"):
        cache = Cache(request, request.build, session) if use_cache and request.build else None
        if cache and (report := cache.unchanged_run()):
            session.note("nothing has changed since the last run")
            return report
    return _build(request, session, cache)[0]


def build_anew(request: Request, session: Session, use_cache: bool = True) -> tuple[Report, Conversion | None]:
    """As `build`, but also if nothing has changed, for a caller that needs the conversion. A plan makes none."""
    with session.stopwatch.phase("cache"):
        cache = Cache(request, request.build, session) if use_cache and request.build else None
    return _build(request, session, cache)


def _build(request: Request, session: Session, cache: Cache | None) -> tuple[Report, Conversion | None]:
    with session.stopwatch.phase("loading"):
        from loki_offload.scheduler.conversion import Conversion, convert
        from loki_offload.scheduler.plan import write_plan
    with session.stopwatch.phase("cache"):
        session.store = cache.store() if cache else None
    done = write_plan(request, session) if request.plan_file else convert(request, session)
    outputs = [[str(output.path), str(output.source or "")] for output in done.outputs]
    report = Report(outputs, [str(warning) for warning in done.warnings])
    if cache:
        with session.stopwatch.phase("cache"):
            cache.save(done, done.extras if request.plan_file else (*done.outputs, *done.extras), report)
    return report, done if isinstance(done, Conversion) and not request.plan_file else None
