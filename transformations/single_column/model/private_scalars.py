"""The scalars of a block loop that each gang has for itself, as the dependence question gives them.

They are listed last of all, as the steps after SpreadBlocks add some and remove others.
"""

from __future__ import annotations

from collections.abc import Collection

from loki_offload.analysis import Mode, Symbol
from loki_offload.analysis.dependence import Iterations, Privatisation, Touch, Verdict, by_variable, can_run_in_parallel
from loki_offload.fortran import Loop
from loki_offload.transformations.notes import plain_data

from .blocks import ByBlock
from .columns import questions_for
from .device_code import DeviceCode, routine_of


@plain_data
class _ShownPrivate:
    """The fact that no value passes from block to block in some scalars, in one of the `block_loops` of a part."""

    loop: int
    names: list[str]


def remember_private(scalars: list[Symbol], loop: Loop, code: DeviceCode) -> None:
    fact = _ShownPrivate(code.block_loops.index(loop), [symbol.name for symbol in scalars])
    code.context.facts.add(routine_of(loop), fact)


def verdict_on_scalars(loop: Loop, settled: Collection[str], code: DeviceCode) -> Verdict:
    """For those that it writes and that have no clause yet. Only the new ones are asked about."""
    driver, number = routine_of(loop), code.block_loops.index(loop)
    facts = (fact for fact in code.context.facts.find(_ShownPrivate, driver) if fact.loop == number)
    shown = {name for fact in facts for name in fact.names}
    touches = [
        Touch(access.variable, bool(access.mode & Mode.WRITE), (), "", None, statement, access)
        for statement in code.statements(loop)
        for access in code.accesses(statement)
        if access.mode & Mode.UPDATE and _needs_clause(access.variable.root, loop, settled)
    ]
    written = dict.fromkeys(touch.variable.root for touch in touches if touch.writes)
    verdict = Verdict()
    if new := by_variable(touch for touch in touches if touch.variable.root.name not in shown):
        flow = Privatisation(driver, {variable.root: None for variable in new}, [loop], questions_for(code))
        partition = ByBlock(loop, flow.values, code)
        verdict = can_run_in_parallel(Iterations.of(loop), new, partition, flow, is_outermost=True)
    verdict.private = [symbol for symbol in written if symbol.name in shown or symbol in verdict.private]
    return verdict


def _needs_clause(symbol: Symbol, loop: Loop, settled: Collection[str]) -> bool:
    return not (symbol.rank or symbol.is_derived or loop.holds(symbol.owner) or symbol.name in settled)
