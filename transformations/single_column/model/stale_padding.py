"""Finds the work arrays of a driver that carry nothing from block to block but padding which no result rests on."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from loki_offload.analysis import Symbol
from loki_offload.analysis.dependence import COLUMN, Iterations, Privatisation, Touch, Verdict
from loki_offload.fortran import Assignment, Call, If, Loop, Statement
from loki_offload.fortran.words import names_in
from loki_offload.symbolic import ALWAYS, Expr, TooComplex, entails, formula, where

from .actuals import in_caller
from .blocks import ByBlock
from .columns import Columns
from .device_code import Body, Site, statements_in
from .translation import on_entry
from .types import is_real_array

_Span = tuple[Expr, Expr]
_IsFilled = Callable[[_Span, Touch], bool]  # whether some columns of a touch are among those that the block fills


class _Escapes(Exception):
    """A value from the padding may get out of its column."""


def with_stale_padding(
    verdict: Verdict, loop: Loop, blocks: ByBlock, flow: Privatisation, columns: Columns
) -> list[Symbol]:
    """The arrays behind all the dependences of a verdict, if each block can have its own all the same.

    In `w(1:icend) = ...; v = 2*w; p(1:icend,ibl) = v(1:icend)`, a short block computes with what the one before it left
    in `w`, and then uses none of that.
    """
    carried = [dependence.write for dependence in verdict.dependences if dependence.cause == "carried"]
    arrays = list(
        dict.fromkeys(write.variable.root for write in carried if write and is_real_array(write.variable.root))
    )
    turns = Iterations.of(loop)
    if not arrays or len(arrays) < len(verdict.dependences) or any(flow.read_after(array, turns) for array in arrays):
        return []
    for lower, upper in dict.fromkeys(_filled_spans(arrays[0], loop, blocks, flow, columns)):

        def is_filled(span: _Span, touch: Touch, lower: Expr = lower, upper: Expr = upper) -> bool:
            first, last = (blocks.value(end, touch) for end in span)
            return entails(ALWAYS, where(first - lower, upper - last))

        try:
            is_fresh = not any(flow.inherits_within(array, turns, lower, upper) for array in arrays)
            if is_fresh and _reached(set(arrays), loop, is_filled, columns) <= {*arrays, *verdict.private}:
                return arrays
        except (_Escapes, TooComplex):
            continue
    return []


def _filled_spans(array: Symbol, loop: Loop, blocks: ByBlock, flow: Privatisation, columns: Columns) -> Iterator[_Span]:
    """The columns of each write, if they stay the same throughout a block."""
    inner = [other for other in loop.find(Loop) if other is not loop]
    turns = {counter.turn for other in inner for counter in flow.values.counters(other)}
    touches = (touch for statement in columns.code.statements(loop) for touch in columns.touches.of(statement))
    for touch in touches if not flow.values.mentions.labels else ():
        if touch.writes and touch.variable.root is array and touch.columns:
            lower, upper = (blocks.value(end, touch) for end in touch.columns)
            atoms = [*lower.atoms(), *upper.atoms()]
            if turns.isdisjoint(atoms) and not any(a.home and other.holds(a.home) for a in atoms for other in inner):
                yield lower, upper


def _reached(stale: set[Symbol], body: Body, is_filled: _IsFilled, columns: Columns) -> set[Symbol]:
    """All the arrays into whose padding that of some may flow."""
    count = 0
    while count < len(stale):
        count = len(stale)
        for statement in columns.code.statements(body):
            reads = [read for read in columns.touches.of(statement) if read.variable.root in stale and not read.writes]
            if not all(map(_is_in_own_column, reads)):
                raise _Escapes
            if wide := next((read for read in reads if not (read.columns and is_filled(read.columns, read))), None):
                loop = columns.horizontal.loop_around(statement)
                stale |= (
                    _written_by(loop, stale, body, columns) if loop else _through(wide, stale, body, is_filled, columns)
                )
    return stale


def _written_by(loop: Loop, stale: set[Symbol], body: Body, columns: Columns) -> set[Symbol]:
    """The loop must be plain arithmetic, so that no value can make it stop or go out of bounds."""
    verdict, statements = columns.of_loop(loop, body), statements_in(loop.body)
    touches = [touch for statement in statements for touch in columns.touches.of(statement)]
    writes = [touch for touch in touches if touch.writes and isinstance(touch.statement, Assignment)]
    changing = {symbol.name for symbol in stale} | {write.variable.root.name for write in writes}
    subscripts = [form for touch in touches for form in touch.subscripts]
    shared = [write for write in writes if write.variable.root not in verdict.private]
    if verdict.dependences or verdict.reductions or not all(map(_is_in_own_column, shared)):
        raise _Escapes
    if not all(form and changing.isdisjoint(form.names) for form in subscripts):
        raise _Escapes
    if not all(_is_arithmetic(statement, changing, columns) for statement in statements):
        raise _Escapes
    return {write.variable.root for write in shared}


def _through(read: Touch, stale: set[Symbol], body: Body, is_filled: _IsFilled, columns: Columns) -> set[Symbol]:
    """What a kernel with column loops of its own passes the padding on to."""
    code, call = columns.code, read.statement
    sites = [site for site in code.sites[body] if site.statement is call]
    if not isinstance(call, Call) or len(sites) != 1:
        raise _Escapes
    (site,), touches = sites, columns.touches.of(call)
    if not all(touch.access.dummy for touch in touches if touch.variable.root in stale):
        raise _Escapes
    inside = columns if code.is_own(site.callee) else Columns(code.from_inside(site.callee))

    def is_filled_inside(span: _Span, _: Touch) -> bool:
        lower, upper = (_outside(end, site, inside) for end in span)
        return bool(lower and upper and is_filled((lower, upper), read))

    given = {touch.access.dummy for touch in touches if touch.variable.root in stale and touch.access.dummy}
    dummies = _reached(given, site.callee, is_filled_inside, inside)
    writes = [touch for touch in touches if touch.writes and touch.access.dummy in dummies]
    if not all(map(_is_in_own_column, writes)):
        raise _Escapes
    return {write.variable.root for write in writes}


def _outside(value: Expr, site: Site, inside: Columns) -> Expr | None:
    text = on_entry(str(value), site.callee, inside.code)
    text = text and in_caller(text, site, inside.code.project)
    return formula(text.lower()) if text else None


def _is_in_own_column(touch: Touch) -> bool:
    return is_real_array(touch.variable.root) and touch.subscripts[:1] == (formula(COLUMN),)


def _is_arithmetic(statement: Statement, changing: set[str], columns: Columns) -> bool:
    project, construct = columns.code.project, statement.parent
    if not all(call.intrinsic for call in project.effects(statement).invocations):
        return False
    if isinstance(statement, Assignment):
        return project.type(statement.target).category in ("real", "logical")
    if isinstance(construct, Loop) and statement is construct.header:
        return bool(construct.control) and changing.isdisjoint(names_in(statement.mask))
    return bool(construct and statement is construct.footer) or (
        isinstance(construct, If) and statement.branch is not None and statement is statement.branch.header
    )
