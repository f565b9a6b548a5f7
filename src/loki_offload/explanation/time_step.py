"""What still moves under `resident_in`: once, in each step, and in the steps in which some host statement runs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from loki_offload.explanation.driver_calls import driver_calls
from loki_offload.explanation.reasons import line_of
from loki_offload.explanation.report import WAYS, Array, Bytes, Move, Step, StepArray, Way, When, total
from loki_offload.fortran import Routine
from loki_offload.scheduler.outcome import Outcome
from loki_offload.transformations.time_step.facts import DriverData, HostUse, Kept, NotKept

Rows = Mapping[DriverData, Sequence[Array]]  # those of all the regions of a driver, in order
_CAUSES = {
    "reads": "the host reads it",
    "writes": "the host changes it",
    "overwrites": "the host overwrites it",
    "frees": "it is freed",
    "takes": "it has to leave the device",
}
_WAYS: dict[str, tuple[Way, ...]] = {"reads": ("to_host",), "overwrites": ("to_device",), "frees": ("to_device",)}


@dataclass(eq=False)
class _Data:
    """One array or field, with what each driver calls it, in the order of their calls."""

    name: str
    is_local: bool = False
    keys: list[DriverData] = field(default_factory=list)
    rows: list[Array] = field(default_factory=list)
    field_names: set[str] = field(default_factory=set)  # of a field and its view, in the drivers and above them

    @property
    def ways(self) -> list[Way]:
        """It goes up only if the first region needs its values."""
        return [way for way in WAYS if any(row.goes(way) for row in self.rows[: 1 if way == "to_device" else None])]


def time_steps(outcome: Outcome, mode: str, rows: Rows) -> Iterator[Step]:
    sources, facts = outcome.before.sources, outcome.facts
    for subject in dict.fromkeys([*facts.subjects(Kept), *facts.subjects(NotKept)]):
        files = map(sources.file, sources.candidates(subject.rpartition("#")[2]))
        for root in (each for file in files for each in file.all_routines() if each.qualified_name == subject):
            yield _step(root, outcome, mode, rows)


def _step(root: Routine, outcome: Outcome, mode: str, rows: Rows) -> Step:
    data, uses = _kept_data(root, outcome, rows), list(outcome.facts.find(HostUse, root))
    reached = [(use, _reached_by(use, data)) for use in uses]
    arrays = [_as_array(datum.name, datum.rows, list(_moves(datum, reached, root))) for datum in data]
    for fact in (fact for fact in outcome.facts.find(NotKept, root) if fact.data in rows):
        cause, own = f"it is not kept: {fact.reason}", rows[fact.data]
        moves = [Move(way, "each_step", cause, line_of(fact.at)) for way in WAYS if any(row.goes(way) for row in own)]
        arrays.append(_as_array(own[0].name, own, moves))
    counted = [array for array in arrays if array.kind != "object"]

    def moved(when: When) -> Bytes:
        return Bytes(*(total(array.bytes for array in counted if array.goes(way, when)) for way in WAYS))

    place = line_of(root.header.location)
    return Step(root.name, mode, place, tuple(arrays), moved("once"), moved("each_step"), moved("some_steps"))


def _kept_data(root: Routine, outcome: Outcome, rows: Rows) -> list[_Data]:
    """The facts tell which arrays are one. Fields are one if the drivers are given the same group."""
    kept = list(outcome.facts.find(Kept, root))
    found: dict[object, _Data] = {}
    for call in driver_calls(root, {driver for fact in kept for driver, _ in fact.used_as}, outcome.before):
        own = (key for key in rows if key[0] == call.driver)
        for fact, key in ((fact, key) for key in own for fact in kept if key in fact.used_as):
            first = rows[key][0]
            name = call.outer_name(first.name) if first.field else fact.name
            identity = call.outer_name(first.field.replace(" ", "")) if first.field else fact
            datum = found.setdefault(identity, _Data(name, fact.ends_at is not None))
            datum.keys.append(key)
            datum.rows += rows[key]
            datum.field_names |= {name, str(identity), first.name, first.field} if first.field else set()
    return list(found.values())


def _reached_by(use: HostUse, data: list[_Data]) -> dict[_Data, bool]:
    """Each with whether that is certain. A pointer may show any field, but a group's member shows its own."""
    possible = [datum for datum in data if not set(use.may_be).isdisjoint(datum.keys)]
    group, _, member = use.name.lower().replace(" ", "").removesuffix("%ptr").rpartition("%")
    names = {datum: [name.rpartition("%") for name in datum.field_names] for datum in possible}
    if group and any(group == own for known in names.values() for own, _, _ in known):
        return {datum: True for datum in possible if (group, "%", member) in names[datum]}
    alike = [datum for datum in possible if group and any(member == own for _, _, own in names[datum])]
    return dict.fromkeys(alike or possible, not use.name or (len(possible) == 1 and not possible[0].field_names))


def _moves(datum: _Data, reached: list[tuple[HostUse, dict[_Data, bool]]], root: Routine) -> Iterator[Move]:
    for way in datum.ways:
        uses = [(use, found) for use, found in reached if datum in found and way in _WAYS.get(use.action, (way,))]
        repeated = list(dict.fromkeys(_forced(way, use, found[datum]) for use, found in uses if use.in_loop))
        # What moves in each step needs no further copy at the start or the end.
        if not any(move.when == "each_step" for move in repeated):
            if way == "to_device":
                read = next((reason.source for reason in datum.rows[0].reasons if reason.direction == way), None)
                yield Move(way, "once", "first used", read)
            elif not datum.is_local:
                yield Move(way, "once", "the residency ends", line_of(root.last.location))
            elif later := [use for use, _ in uses if not use.in_loop]:
                yield Move(way, "once", _CAUSES[later[-1].action], line_of(later[-1].at))
        yield from repeated


def _forced(way: Way, use: HostUse, is_certain: bool) -> Move:
    cause = ("" if is_certain else f"it may be `{use.name.lower()}`, and then ") + _CAUSES[use.action]
    when: When = "each_step" if is_certain and not use.conditions else "some_steps"
    return Move(way, when, cause, line_of(use.at), use.conditions)


def _as_array(name: str, rows: Sequence[Array], moves: list[Move]) -> StepArray:
    sized = next((row for row in rows if row.bytes is not None), rows[0])
    return StepArray(name, sized.kind, sized.formula, sized.bytes, tuple(moves))
