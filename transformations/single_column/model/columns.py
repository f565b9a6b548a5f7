"""The analyses of device code in one place, and the proof that columns are independent."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.analysis import ELEMENTAL_FUNCTIONS, Symbol, Variable, jumps_out
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Element, If, Loop, Reference, Select
from loki_offload.transformations.variables import place_of

from .device_code import Body, DeviceCode, routine_of
from .flow import Flow, StaleRead
from .guards import guards_of
from .horizontal import Horizontal
from .shapes import axes, evaluated
from .touches import Touch, Touches, common_operator, common_pin

_DEPENDENCE = "column-dependence"
_REDUCTIONS = frozenset(
    ["sum", "product", "maxval", "minval", "any", "all", "count", "dot_product", "maxloc", "minloc", "findloc", "norm2"]
)


@dataclass(frozen=True)
class Reduces:
    """A note that a routine has a reduction over columns."""


class Columns:
    """It needs the notes of `note_helpers` and `note_touches`."""

    def __init__(self, code: DeviceCode) -> None:
        self.code = code
        self.horizontal, self.touches = Horizontal.of(code), Touches.of_part(code)
        self._shared: dict[Loop, dict[Variable, list[Touch]]] = {}

    def shared(self, loop: Loop) -> dict[Variable, list[Touch]]:
        """What a column loop writes without each column having its own element of it."""
        if loop not in self._shared:
            groups = self.touches.by_variable(loop.body).items()
            self._shared[loop] = {one: group for one, group in groups if all(e.column_axis is None for e in group)}
        return self._shared[loop]

    def reductions(self, loop: Loop) -> dict[Variable, list[Touch]]:
        return {variable: group for variable, group in self.shared(loop).items() if common_operator(group)}

    def dependences(self, body: Body) -> Iterator[Diagnostic]:
        """Every way in which one column of a block may affect another, other than through a reduction."""
        for loop in self.horizontal.loops[body]:
            for jump in jumps_out(loop.body, loop):
                message = "this jump ends the loop over columns, so one column decides what happens to the others"
                yield jump.error(_DEPENDENCE, message, "set a flag in the loop, and act on it after the loop")
            for group in self.touches.by_variable(loop.body).values():
                pin = common_pin(group)
                if any(each.column_axis is not None or self._has_columns(each) for each in group) and (
                    pin is None or self.code.varies(str(pin[1]), loop)
                ):
                    yield _other_column(group, next(_strays(group), group[0]))
        for group in self.touches.by_variable(self.code.elements(body)).values():
            if stray := next((each for each in _strays(group, certainly=True) if not _is_reduced(each)), None):
                yield _other_column(group, stray)
        yield from self._carried(body)

    def _has_columns(self, touch: Touch) -> bool:
        designator = touch.access.designator
        declared = designator and any(self.horizontal.is_declared(axis) for axis in axes(designator))
        return bool(declared) and touch.writes and not touch.operator

    def _carried(self, body: Body) -> Iterator[Diagnostic]:
        """Values that a variable without a horizontal dimension takes from one column to another."""
        before: dict[Element, list[Symbol]] = {}
        after: dict[Element, list[Symbol]] = {}
        writes: dict[Symbol, list[Touch]] = {}
        for loop in self.horizontal.loops[body]:
            groups = [group for group in self.shared(loop).values() if not common_operator(group)]
            touches = [each for group in groups for each in group if each.writes and not self._has_columns(each)]
            for touch in touches:
                writes.setdefault(touch.variable.root, []).append(touch)
            after[loop] = [*(each.variable.root for each in touches), self.touches.of(loop.header)[0].variable.root]
            before.update(dict.fromkeys(loop.body[:1], after[loop][:-1]))
        if not after:
            return
        flow = Flow(routine_of(body), self.code, before, after)
        reported: set[Symbol] = set()
        for read in flow.reads:
            symbol = read.access.variable.root
            is_outside = isinstance(body, Loop) and not body.holds(read.access.statement)
            if symbol in reported or is_outside or self._is_own_value(read, writes.get(symbol, []), body):
                continue
            if found := self._stale(read, writes.get(symbol, [])):
                reported.update([symbol] if found.severity == "error" else [])
                yield found
        for symbol, touches in writes.items():
            outlives = symbol in flow.left and "value" not in symbol.attributes
            if outlives and symbol not in reported and not symbol.is_local_to(routine_of(body)):
                message = f"every column writes `{touches[0].variable}`, and the caller gets the value of the last"
                way_out = "give it a horizontal dimension, or make it a reduction such as `x = max(x, ...)`"
                yield touches[0].place.error(_DEPENDENCE, message, way_out)

    def _stale(self, read: StaleRead, writes: list[Touch]) -> Diagnostic | None:
        access = read.access
        place = place_of(access)
        if read.switches:
            names = sorted({each.rpartition("%")[2] for each in read.switches})
            trusted = {each.lower() for each in self.code.settings.complete_switches}
            message = f"`{access.variable}` comes from another column if `{names[0]}` has a value that no branch takes"
            way_out = f"add an ELSE or CASE DEFAULT, or promise that none is needed: `complete_switches: [{names[0]}]`"
            return None if trusted.issuperset(names) else place.warning("open-switch", message, way_out)
        nearest = [each for each in writes if self.horizontal.loop_around(each.access.statement) is not None]
        nearest.sort(key=lambda each: abs(each.access.statement.start - access.statement.start))
        notes = [f"a column writes it at {each.place.location}" for each in nearest[:1]]
        message = f"`{access.variable}` may hold the value of another column here"
        way_out = "set it for each column before it is used, or give it a horizontal dimension"
        return place.error(_DEPENDENCE, message, way_out, *notes)

    def _is_own_value(self, read: StaleRead, writes: list[Touch], body: Body) -> bool:
        """Whether the read can only see what a column loop wrote if this very column has just written it.

        That is so if the writes go to other elements, or if they happen for all columns alike whenever they matter.
        """
        project, routine = self.code.project, routine_of(body)
        forms = {
            tuple(form and evaluated(str(form), routine.last, project) for form in each.subscripts) for each in writes
        }
        if len(forms) != 1 or any(form is None or form.terms for form in next(iter(forms))):
            return False
        box = tuple((form, form) for form in forms.pop() if form)
        same: set[str] = set()
        for (low, high), (form, _), given in zip(read.piece.box, box, writes[0].subscripts, strict=False):
            if not low.terms and not high.terms and not low.constant <= form.constant <= high.constant:
                return True
            if low != high:
                return False
            same.update([f"{low}=={given}", f"{given}=={low}"])
        always = frozenset.intersection(*(_guards_around(each.access.statement) for each in writes))
        settled = {guard for guard in always if not self.code.varies(guard, body)}
        return any(each.box == box and each.guards <= read.piece.guards | same | settled for each in read.others)


def note_reductions(code: DeviceCode) -> None:
    columns = Columns(code)
    for body in code.bodies:
        if any(map(columns.reductions, columns.horizontal.loops[body])):
            code.note(routine_of(body), Reduces())


def _strays(group: list[Touch], certainly: bool = False) -> Iterator[Touch]:
    """The touches that leave the column which a write keeps to. Between loops, a barrier settles what is uncertain."""
    write = next((each for each in group if each.writes and each.column_axis is not None), None)
    axis = write.column_axis if write else None
    if write is None or axis is None:
        yield from (each for each in group if each.writes and not certainly)
        return
    own = write.pin(axis)
    for touch in (each for each in group if each.pin(axis) != own):
        other, dummy = touch.pin(axis), touch.access.dummy
        if not certainly or (own.terms == other.terms if own and other else not (dummy and dummy.rank)):
            yield touch


def _is_reduced(touch: Touch) -> bool:
    """Whether a reduction that was not made a loop reads it. One thread runs that, after the others have finished."""
    if touch.writes or touch.column_axis is not None or not isinstance(place := touch.place, Reference):
        return False
    around = (each for whole in place.statement.expressions for each in whole.find(Reference))
    names = {each.name for each in around if each is not place and each.holds(place)}
    return bool(names & _REDUCTIONS) and names <= _REDUCTIONS | ELEMENTAL_FUNCTIONS


def _guards_around(element: Element) -> frozenset[str]:
    branches = [each.branch for each in (element, *element.ancestors()) if each.branch]
    return frozenset().union(*(guards_of(each) for each in branches if isinstance(each.construct, If | Select)))


def _other_column(group: list[Touch], stray: Touch) -> Diagnostic:
    write = next((each for each in group if each.writes and each is not stray), None)
    notes = [f"it is written at {write.place.location}"] if write else []
    message = f"`{stray.variable}` is {'written' if stray.writes else 'read'} here in what may be another column"
    way_out = "use only the current column of an array that the block writes, or do this outside the block loop"
    return stray.place.error(_DEPENDENCE, message, way_out, *notes)
