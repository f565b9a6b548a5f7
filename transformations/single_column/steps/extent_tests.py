"""Makes sure that a dummy which gets an assumed shape picks the same elements as it did in storage order.

That takes equal extents in all dimensions but the last. What a call does not show is asked of its callers, and in the
end tested by the driver, on the host.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter, sub
from typing import NoReturn

from loki_offload.analysis import FUNCTIONS, INQUIRIES, Designator, Symbol, is_hidden
from loki_offload.fortran import (
    Edit,
    Element,
    Expression,
    Loop,
    Reference,
    Routine,
    Statement,
    builder,
    insert_before,
    parse_text,
    under,
)
from loki_offload.fortran.words import names_in
from loki_offload.symbolic import ALWAYS, Expr, entails, formula, where
from loki_offload.transformations.notes import plain_data

from ..editing.additions import Additions
from ..messages.marks import expect_messages
from ..model.actuals import in_caller
from ..model.builds import build_test
from ..model.device_code import DeviceCode, Site, is_vector_loop, launch, routine_of, start_of
from ..model.device_writes import is_written_on_device
from ..model.path_conditions import earlier_tests, fixed_on_entry, is_always_reached, path_conditions
from ..model.preconditions import Preconditions
from ..model.shapes import axes, declared_bounds, evaluated, ranges
from ..model.translation import expanded, on_entry, portable

_PURPOSE = "! Arrays that may be strided are passed in place, so they must have the extents that the kernels declare"


@plain_data
class WholeArgument:
    """A note that a kernel passes on all that it is given for a dummy, so that the last extent must be equal too."""

    dummy: str


@plain_data
class _Demand:
    """A note on a kernel: `given` must equal `wanted`, or be at least that. All are formulas in portable words.

    It does not matter if the dummy, of `size` elements, is empty. Nor if it is larger than the `room` in the argument,
    as the placeholders of a scheme that is switched off are.
    """

    dummy: str
    given: str
    wanted: str
    size: str
    room: str
    may_be_more: bool = False
    is_there: bool = True  # whether the call surely uses the variables in these
    when: tuple[str, ...] = ()  # some of the conditions on the way to the call, outermost first

    def restated(self, restate: Callable[[str], str | None]) -> _Demand | None:
        given, wanted, size, room = map(restate, (self.given, self.wanted, self.size, self.room))
        if not (given and wanted and size and room):
            return None
        when = tuple(filter(None, map(restate, self.when)))
        return replace(self, given=given, wanted=wanted, size=size, room=room, when=when)

    @property
    def text(self) -> str:
        return " ".join((self.given, self.wanted, self.size, self.room))


class ExtentTests:
    """Sites must be given callees first."""

    def __init__(self, code: DeviceCode, additions: Additions, purpose: str = _PURPOSE) -> None:
        self._code, self._additions, self._purpose = code, additions, purpose
        self._on_host: dict[Loop, dict[_Demand, list[Statement]]] = {}  # with the calls that make each

    def of_call(self, site: Site, arguments: dict[Symbol, Designator], cut: Collection[Symbol]) -> Iterator[Edit]:
        """`arguments` are those for the dummies that get an assumed shape. Some are `cut` to their dummy's length."""
        project = self._code.project
        restate = partial(in_caller, site=site, project=project)
        demands = [
            demand for dummy, actual in arguments.items() for demand in self._demands(dummy, actual, site, dummy in cut)
        ]
        absent = set(site.callee.dummies).difference(site.target.arguments)
        for inherited in self._code.noted(_Demand, site.callee):
            if absent.isdisjoint(names_in(inherited.text)):
                demands.append(inherited.restated(restate) or self._refuse(inherited.dummy, site))
        is_sure = bool(demands) and _always_runs(site)
        way = path_conditions(site.statement, site.caller, self._code) if demands and not is_sure else []
        for demand in dict.fromkeys(demands):
            when = fixed_on_entry([*way, *demand.when], site.caller, self._code)
            yield from self._settle(replace(demand, is_there=demand.is_there and is_sure, when=when), site)

    def of_element(self, site: Site, dummy: Symbol, room: str, size: str) -> Iterator[Edit]:
        """For a dummy of `size` elements that a block loop gives an element, from which on there is so much room."""
        demand = _Demand(f"`{dummy.spelling}` of `{site.callee.name}`", room, size, size, size, may_be_more=True)
        spare = (self._value(expanded(text, site.caller, self._code), site) for text in (room, size))
        if entails(ALWAYS, where(sub(*spare))):
            return
        if _always_runs(site):
            yield from self._settle(demand, site)
        else:
            yield self._on_device(demand, site)

    def edits(self) -> Iterator[Edit]:
        for loop, calls in self._on_host.items():
            by_build: dict[str, list[_Demand]] = {}
            for demand in calls:
                by_build.setdefault(build_test(calls[demand], loop), []).append(demand)
            lines = [self._purpose]
            for build, demands in by_build.items():
                with self._additions.only_for([call for made in demands for call in calls[made]] if build else [loop]):
                    lines += under(build, self._before_launch(demands, loop))
            yield insert_before(launch(loop)[0], lines)

    def _before_launch(self, demands: list[_Demand], loop: Loop) -> list[str]:
        tests = self._tests(demands, loop)
        if any(loop.variable in names_in(" ".join((demand.text, *demand.when))) for demand in demands):
            return builder.do_loop(loop.control[0], loop.control[1:], tests)
        turns = builder.expression("({} - {} + {step})/{step}", loop.upper, loop.lower, step=loop.step or 1)
        return builder.only_if([_positive(formula(turns))], tests)

    def _demands(self, dummy: Symbol, actual: Designator, site: Site, is_cut: bool) -> Iterator[_Demand]:
        project, name = self._code.project, f"`{dummy.spelling}` of `{site.callee.name}`"
        extents = [str(declared_bounds(dummy, number).extent) for number in range(dummy.rank)]
        is_open = dummy.shape[-1].key.endswith("*")
        is_whole = not is_cut and WholeArgument(dummy.name) in self._code.noted(WholeArgument, site.callee)
        taken = ranges(actual)
        if taken and dummy.rank == 1 and not is_whole:
            return
        place = dummy.entities[0].declaration
        wanted = [
            in_caller(portable(extent, place, project), site, project) or self._refuse(name, site)
            for extent in extents[: dummy.rank - is_open]
        ]
        size = builder.joined("*", wanted or [1])
        demand = partial(_Demand, name, size=size, room=size, is_there="optional" not in dummy.attributes)
        if taken:
            room = size if taken[-1].bounds.upper == "*" else builder.joined("*", (axis.extent for axis in taken))
            pairs = zip(taken if is_whole else taken[:-1], wanted, strict=False)
            yield from (demand(str(axis.extent), extent, room=room) for axis, extent in pairs)
            return
        # An element stands for the section that starts there.
        own_axes = [axis for axis in axes(actual) if axis.step == len(actual.steps) - 1]
        for axis, extent in zip(own_axes[: dummy.rank - 1], wanted, strict=False):
            yield demand(axis.bounds.lower, axis.declared.lower)
            yield demand(str(axis.declared.extent), extent)
        if len(own_axes) > dummy.rank or is_whole or is_cut:
            last = own_axes[dummy.rank - 1]
            left = formula(last.declared.upper) - formula(last.bounds.lower) + 1
            yield demand(str(left), self._refuse(name, site) if is_open else wanted[-1], may_be_more=not is_whole)

    def _settle(self, demand: _Demand, site: Site) -> Iterator[Edit]:
        code, caller = self._code, site.caller
        simpler = replace(demand, when=()).restated(lambda text: str(formula(expanded(text, caller, code))))
        values = replace(simpler or demand, when=demand.when)
        given, wanted = (self._value(text, site) for text in (values.given, values.wanted))
        if (excess := (given - wanted).value) is not None:
            if excess < 0 or (excess > 0 and not demand.may_be_more):
                self._refuse(demand.dummy, site)
            return
        # Callers cannot repeat the preprocessor's tests of another file.
        is_in_all_builds = isinstance(caller, Routine) and site.statement.conditions == caller.conditions
        if is_in_all_builds and (fixed := demand.restated(lambda text: on_entry(text, caller, code))):
            code.note(routine_of(caller), fixed)
            return
        if not demand.may_be_more and _are_multiples(given, wanted):
            self._refuse(demand.dummy, site)
        if isinstance(caller, Loop) and self._is_known_on_host(values, caller):
            when = (test for test in values.when if self._has_same_value_on_host(parse_text(test), caller))
            self._on_host.setdefault(caller, {}).setdefault(replace(values, when=tuple(when)), []).append(
                site.statement
            )
        else:
            yield self._on_device(demand, site)

    def _value(self, text: str, site: Site) -> Expr:
        project = self._code.project
        return formula(portable(str(evaluated(text, site.statement, project)), site.statement, project))

    def _is_known_on_host(self, demand: _Demand, loop: Loop) -> bool:
        texts = (demand.given, demand.wanted, demand.size, demand.room)
        return all(self._has_same_value_on_host(parse_text(text), loop) for text in texts)

    def _has_same_value_on_host(self, value: Expression, loop: Loop, is_asked: bool = False) -> bool:
        """The bounds of an array are the same there, but its elements may be current on the device alone."""
        code, operands = self._code, list(value.operands)
        if isinstance(value, Reference) and value.name != loop.variable:
            name = value.name
            if name in FUNCTIONS and value.operands and not is_hidden(name, loop, code.project.scopes):
                if name in INQUIRIES and not self._has_same_value_on_host(operands.pop(0), loop, is_asked=True):
                    return False
            elif code.project.lookup(name, loop.header) is None and "$" not in name:
                return False  # it belongs to a construct within the loop
            elif not is_asked and (operands or is_written_on_device(name, code)):
                return False
        return all(self._has_same_value_on_host(operand, loop) for operand in operands)

    def _on_device(self, demand: _Demand, site: Site) -> Edit:
        expect_messages(self._code.context)
        with self._additions.only_for([site.statement]):
            tests = self._tests([demand], site.statement)
        return insert_before(
            start_of(site.statement), builder.only_if(earlier_tests(site.statement, self._code), tests)
        )

    def _tests(self, demands: list[_Demand], place: Element) -> list[str]:
        routine = place.enclosing(Routine)
        assert routine
        spelt = partial(self._additions.spelt, routine)
        pairs = (
            ([*map(spelt, self._conditions(demand, place))], demand.restated(spelt) or demand) for demand in demands
        )
        return [
            line
            for conditions, group in groupby(sorted(pairs, key=itemgetter(0)), key=itemgetter(0))
            for line in builder.only_if(conditions, _stops(demand for _, demand in group))
        ]

    def _conditions(self, demand: _Demand, place: Element) -> list[str]:
        texts = () if demand.is_there else (demand.given, demand.wanted, demand.size, demand.room)
        needed = Preconditions(place, self._code.project).of
        tests = [test for condition in demand.when for test in (*needed(condition), condition)]
        tests += (test for text in texts for test in needed(text))
        size = formula(demand.size)
        return [*dict.fromkeys(tests), *([_positive(size)] if (size.value or 0) < 1 else [])]

    def _refuse(self, dummy: str, site: Site) -> NoReturn:
        message = f"{dummy} may be given a strided array, and also lies over its argument with other extents"
        way_out = "give the dummy the extents of its arguments, or copy the strided one to a local array first"
        raise site.statement.refusal("array-copy", message, way_out)


def _are_multiples(given: Expr, wanted: Expr) -> bool:
    """As `2*n` is of `n`, which it equals only if the array is empty."""
    return bool(given.terms and wanted.terms) and given * wanted.terms[0][1] == wanted * given.terms[0][1]


def _stops(demands: Iterable[_Demand]) -> Iterator[str]:
    """One statement for each argument."""
    mismatches: dict[tuple[str, str, str], list[str]] = {}
    for demand in demands:
        mismatch = builder.joined(" < " if demand.may_be_more else " /= ", [demand.given, demand.wanted])
        mismatches.setdefault((demand.dummy, demand.room, demand.size), []).append(mismatch)
    for (dummy, room, size), tests in mismatches.items():
        fits = [builder.joined(" >= ", [room, size])] * (room != size)
        message = f"loki-offload: {dummy.replace('`', '')} is given other extents"
        condition = builder.joined(" .and. ", [builder.joined(" .or. ", tests), *fits])
        yield builder.guarded(condition, builder.error_stop(message))


def _positive(value: Expr) -> str:
    return builder.expression("{} > 0", value)


def _always_runs(site: Site) -> bool:
    """Apart from whether the block has any columns."""
    element: Element = site.statement
    while isinstance(element.parent, Loop) and is_vector_loop(element.parent):
        element = element.parent
    return is_always_reached(element, site.caller)
