"""Puts the dependence question to the loops over columns, and to the stretches of code that may become one."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import chain

from loki_offload.analysis import Mode, Promises, Variable
from loki_offload.analysis.dependence import (
    COLUMN,
    Assumptions,
    Iterations,
    Privatisation,
    Questions,
    Touch,
    can_run_in_parallel,
    common_operator,
)
from loki_offload.fortran import Call, Element, Loop, Routine
from loki_offload.symbolic import Expr, formula
from loki_offload.transformations.notes import plain_data

from ..messages.outcomes import ColumnVerdict, with_outcomes
from .device_code import Body, DeviceCode, routine_of
from .horizontal import Horizontal
from .shapes import evaluated
from .touches import SOME_COLUMN, Touches

_WRITING = Mode.WRITE.meeting()


@plain_data
class Reduces:
    """A note that a routine has a reduction over columns."""


class Columns:
    """It needs the notes of `note_helpers`, and of `note_touches` on the callees of what it is asked about."""

    def __init__(self, code: DeviceCode) -> None:
        self.code = code
        self.horizontal, self.touches = Horizontal.of(code), Touches.of_part(code)
        self._verdicts: dict[Loop, ColumnVerdict] = {}

    def reductions(self, loop: Loop) -> dict[Variable, list[Touch]]:
        """What all the columns of a loop fold values into."""
        groups = self.touches.by_variable(loop.body).items() if self.touches.may_fold(loop) else ()
        folded = self._through_lists({variable: group for variable, group in groups if common_operator(group)})
        return {variable: group for variable, group in folded.items() if all(t.column_axis is None for t in group)}

    def of_loop(self, loop: Loop, body: Body) -> ColumnVerdict:
        if loop not in self._verdicts:
            self._verdicts[loop] = self._ask(Iterations.of(loop), loop.body, body)
        return self._verdicts[loop]

    def of_section(self, elements: list[Element], body: Body) -> ColumnVerdict:
        """For a loop around some elements, in which each of their column loops is left one iteration."""
        return self._ask(Iterations(tuple(elements)), elements, body)

    def of_kernel(self, kernel: Routine) -> ColumnVerdict:
        """The same for a loop around the call of a kernel."""
        return self._ask(Iterations((kernel,)), self.code.elements(kernel), kernel, entered=kernel)

    def _ask(
        self, iterations: Iterations, elements: list[Element], body: Body, entered: Routine | None = None
    ) -> ColumnVerdict:
        loops = self.horizontal.loops[body]
        partition = _ByColumn([iterations.loop] if iterations.loop else elements, self.code)
        flow = self.code.for_this_task((Privatisation, body), partial(privatisation_in, body, loops, self.code))
        touches = self._through_lists(self.touches.by_variable(elements, entered))
        verdict = can_run_in_parallel(iterations, touches, partition, flow)
        return with_outcomes(verdict, iterations, touches, flow, body, self.code)

    def _through_lists(self, groups: dict[Variable, list[Touch]]) -> dict[Variable, list[Touch]]:
        """An array whose subscripts do not plainly follow the column may do so by way of a variable or a list."""
        for variable, group in [item for item in groups.items() if item[1][0].subscripts]:
            if group[0].column_axis is None:
                from .listed_columns import ListedColumns

                body = next(body for body in self.code.bodies if body.holds(group[0].statement))
                groups[variable] = list(map(ListedColumns(body, self.code).restated, group))
        return groups


class _ByColumn:
    def __init__(self, elements: Sequence[Element], code: DeviceCode) -> None:
        self._elements, self._code = elements, code
        self._changing = frozenset().union(*map(code.written, elements))
        self._steady: dict[Expr, bool] = {}
        self._is_one_call = len(elements) == 1 and isinstance(elements[0], Call)

    def key(self, touch: Touch) -> Hashable:
        return touch.subscripts, touch.columns, self._is_one_call and touch.access.dummy

    def are_apart(self, write: Touch, other: Touch) -> bool:
        shifted = False
        for axis, (own, theirs) in enumerate(zip(write.subscripts, other.subscripts, strict=False)):
            if not (own and theirs and self._is_steady(own) and self._is_steady(theirs)):
                continue
            if own == theirs and write.pin(axis):
                return True
            gap = evaluated(str(own - theirs), self._elements[0], self._code.project).value if own != theirs else 0
            if gap and COLUMN not in own.names:
                return True
            if own != theirs and self._take_separate_ranges(write, other, axis):
                return True
            shifted = shifted or bool(gap)
        # Within one call the kernel's own verdict holds, as Fortran lets no dummy that changes overlap another.
        dummies = write.access.dummy, other.access.dummy
        return self._is_one_call and all(dummies) and (dummies[0] is dummies[1] or not shifted)

    def follows_iteration(self, touch: Touch) -> bool:
        return touch.column_axis is not None or SOME_COLUMN in touch.subscripts

    def _take_separate_ranges(self, write: Touch, other: Touch, axis: int) -> bool:
        """As `z(i)` and `z(n + i)` do, for `i` from 1 to `n`."""
        ranges = []
        for touch in (write, other):
            form = touch.pin(axis)
            if not (form and touch.columns and all(map(self._is_steady, touch.columns))):
                return False
            if COLUMN in (offset := form - formula(COLUMN)).names:
                return False
            ranges.append([end + offset for end in touch.columns])
        (low, high), (other_low, other_high) = ranges
        return any((gap.value or 0) > 0 for gap in (other_low - high, low - other_high))

    def _is_steady(self, form: Expr) -> bool:
        if form not in self._steady:
            is_untouched = self._changing.isdisjoint(form.names)
            self._steady[form] = is_untouched or not self._code.varies(str(form), *self._elements)
        return self._steady[form]


def questions_for(code: DeviceCode) -> Questions:
    switches = frozenset(name.lower() for name in code.settings.complete_switches)
    make = partial(Questions, code.project, Promises(), lambda _: Promises(), Assumptions(switches, ordered_reals=True))
    return code.context.shared((Questions, switches), make)


def privatisation_in(body: Body, loops: list[Loop], code: DeviceCode) -> Privatisation:
    """The analysis for all that some device code writes, in the routine that holds it."""
    accesses = chain.from_iterable(map(code.accesses, (body.header, *code.statements(body))))
    roots = dict.fromkeys([access.variable.root for access in accesses if access.mode in _WRITING])
    routine = routine_of(body)
    return Privatisation(routine, roots, loops, questions_for(code), code.settings_for(routine).column_private)


def privatisation_of_blocks(loop: Loop, code: DeviceCode) -> Privatisation:
    return privatisation_in(loop, [other for other in code.block_loops if routine_of(other) is routine_of(loop)], code)


def note_reductions(code: DeviceCode) -> None:
    columns = Columns(code)
    for body in code.bodies:
        if any(map(columns.reductions, columns.horizontal.loops[body])):
            code.note(routine_of(body), Reduces())
