"""Finds the locals of a host that an internal routine uses as scratch space, and so may as well declare itself."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from loki_offload.analysis import Access, Mode, Symbol, holds_pointers
from loki_offload.analysis.dependence import Iterations, Privatisation
from loki_offload.fortran import Loop, Routine
from loki_offload.fortran.words import names_in

from .columns import questions_for
from .device_code import DeviceCode
from .frames import is_small


def is_borrowed(symbol: Symbol, kernel: Routine, code: DeviceCode) -> bool:
    """Whether no value of a variable flows into an internal routine or its callees, nor out of any that sets it."""
    host = symbol.owner
    if not (isinstance(host, Routine) and symbol.is_local_to(host) and _can_be_declared_again(symbol, code)):
        return False
    reached = [kernel]
    for routine in reached:
        if _flow(symbol, routine, code).inflow(symbol, Iterations((routine,))).inherited:
            return False
        calls = filter(None, (use.invocation for use in _through_calls(symbol, routine, code)))
        callees = (callee for call in calls for callee in call.routines)
        reached += [callee for callee in dict.fromkeys(callees) if callee not in reached and host.holds(callee)]
    return code.for_this_task((is_borrowed, symbol), partial(_is_dead_after_calls, symbol, host, code))


def _can_be_declared_again(symbol: Symbol, code: DeviceCode) -> bool:
    if not symbol.attributes <= {"dimension"} or symbol.is_saved or not is_small(symbol, code):
        return False
    has_run_time_length = symbol.type and symbol.type.keyword == "character" and len(names_in(symbol.type.code)) > 1
    return not (has_run_time_length or holds_pointers(symbol, ("pointer", "allocatable")))


def _is_dead_after_calls(symbol: Symbol, host: Routine, code: DeviceCode) -> bool:
    """What is left at the end of an internal routine is looked for after the calls of that."""
    for routine in (host, *host.routines):
        flow = _flow(symbol, routine, code)
        writes = (use for use in _through_calls(symbol, routine, code) if use.mode & Mode.WRITE)
        for statement in dict.fromkeys(use.statement for use in writes):
            is_named = any(use.variable.root is symbol and use.designator for use in code.accesses(statement))
            read = flow.read_after(symbol, Iterations((statement,)))
            if is_named or (read and (routine is host or read is not routine.last)):
                return False
    return True


def _through_calls(symbol: Symbol, routine: Routine, code: DeviceCode) -> Iterator[Access]:
    statements = dict.fromkeys(call.reference.statement for call in code.project.summaries.invocations(routine))
    uses = (use for statement in statements for use in code.project.effects(statement).accesses)
    return (use for use in uses if use.variable.root is symbol and not use.designator and use.invocation)


def _flow(symbol: Symbol, routine: Routine, code: DeviceCode) -> Privatisation:
    make = partial(Privatisation, routine, [symbol], list[Loop](), questions_for(code))
    return code.for_this_task((Privatisation, routine, symbol), make)
