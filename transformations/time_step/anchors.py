"""Finds the element before which each need is met: outside loops on the host, but inside the IFs that may spare it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from loki_offload.analysis import Flow, Project, jump_target, parallel_around
from loki_offload.fortran import (
    Assignment,
    Construct,
    Directive,
    Element,
    Forall,
    Header,
    If,
    Jump,
    Loop,
    Routine,
    Select,
    Statement,
    Where,
)
from loki_offload.fortran.words import names_in
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.syntax import directives_before
from loki_offload.transformations.time_step.needs import Need, weakened

_CLINGS = re.compile(r"(parallel\s*)?(do|loop|simd|taskloop)|atomic|tile|unroll")
_SEALS_LOOP = re.compile(r"\b(simd|collapse|ordered\s*\(|tile|loop)")
_WORKSHARE = re.compile(r"(end\s*)?(parallel\s*)?workshare")
_NO_DEFAULT_SHARING = re.compile(r"default\s*\(\s*(none|private|firstprivate)")
_STRENGTH = {"reads": 1, "writes": 2, "takes": 3}
WRAPPING = ("passes", "gets_view", "pause", "pause_all")


@plain_data
class Anchored:
    """A need with the elements that it goes before and, if it pauses, after. That may be the first test of an IF."""

    need: Need
    first: Element
    last: Element
    has_climbed: bool = False


class Anchors:
    """`sites` are the statements of the routine at which the state of kept data may change."""

    def __init__(self, routine: Routine, sites: Sequence[Statement], project: Project) -> None:
        self._routine, self._project, self._flow = routine, project, Flow(routine, project)
        self._sites = set(sites)
        self._working = {outer for site in sites for outer in site.ancestors()}
        self._holding: dict[tuple[str, Element], bool] = {}

    def place(self, needs: Sequence[Need]) -> list[Anchored]:
        """In the order in which they are met, without those that an earlier one makes needless."""
        anchored = [each for need in needs for each in self._anchored(need)]
        anchored.sort(key=lambda each: (each.first.start, -each.last.end, *_order(each.need)))
        kept: list[Anchored] = []
        earlier: dict[str, list[Anchored]] = {}
        for each in anchored:
            name = each.need.place.text.lower() if each.need.place else ""
            candidates = (*earlier.get(name, ())[-4:], *(earlier.get("", ())[-4:] if name else ()))
            if not any(self._covers(other, each) for other in candidates):
                kept.append(each)
                earlier.setdefault(name, []).append(each)
        return kept

    def _anchored(self, need: Need) -> Iterator[Anchored]:
        element: Element = need.statement
        parent = element.parent
        if need.action in WRAPPING and isinstance(parent, If) and element is parent.header and self._can_test(parent):
            yield Anchored(need, parent, element)
            return
        if parent and not parent.is_unit and isinstance(element, Header):
            need = _for_all(need) if need.action in ("passes", "gets_view") else need
            is_evaluated_again = isinstance(parent, Loop) and not parent.control
            if is_evaluated_again and parent in self._working and need.action not in WRAPPING:
                turns = [jump for jump in parent.find(Jump) if jump.keyword == "cycle" and jump_target(jump) is parent]
                yield from (Anchored(need, turn, turn) for turn in (*turns, parent.last))
            elif self._follows_device_work(element, parent):
                cause = "an earlier condition of this IF uses the device"
                way_out = "assign that condition to a variable first"
                need = replace(need, action="pause_all", place=None, cause=cause, way_out=way_out)
            elif is_evaluated_again or element is not parent.header or isinstance(parent, Where | Forall):
                need = self._forced(need, parent) if is_evaluated_again or _is_sealed(parent) else weakened(need)
            element = parent
        start = element
        for outer in list(element.ancestors()):
            if outer.is_unit:
                break
            is_wrapped = need.action in WRAPPING or element.first is element.last
            if _is_sealed(outer) or (is_wrapped and _ends_with(outer, element)):
                need, element = self._forced(need, outer), outer
            elif element.parent is outer and outer not in self._working and self._is_better(need, outer):
                need, element = weakened(need), outer
        first, last = with_directives(element)
        if shared := _workshare_around(element):
            first, last = shared
            need = weakened(need) if need.action not in WRAPPING and need.place is None else _for_all(need)
        elif need.place and (team := _team_without(need.place.links[0].spelling.lower(), first)):
            need, first, last = self._outside(need, team, first, last)
        has_climbed = element is not start or need.statement is not element.first or isinstance(first, Directive)
        yield Anchored(need, first, last, has_climbed)

    def _follows_device_work(self, header: Header, construct: Construct) -> bool:
        """No call can stand between two conditions of one IF."""
        return any(branch.header.start < header.start and branch.header in self._sites for branch in construct.branches)

    def _can_test(self, construct: If) -> bool:
        """Whether its first condition can go into a variable beforehand, so that a pause ends before any branch."""
        if self._project.scope(self._routine).saves_all or parallel_around(construct):
            return False
        return not any(_is_sealed(outer) or _ends_with(outer, construct) for outer in construct.ancestors())

    def _outside(self, need: Need, team: Directive, first: Element, last: Element) -> tuple[Need, Element, Element]:
        """For a variable that the threads of a parallel region do not know by its name."""
        assert need.place
        top = next(each for each in (last, *last.ancestors()) if each.branch is team.branch)
        between = [each for each in self._routine.statements if team.start <= each.start < top.end]
        is_steady = self._sites.isdisjoint(between) and need.place.holds_over(between, team, self._flow, self._project)
        if is_steady and need.action not in WRAPPING:
            return weakened(need), team, team
        return _for_all(need), first, last

    def _is_better(self, need: Need, outer: Construct) -> bool:
        if need.action in ("passes", "gets_view", "frees", "takes") and need.place:
            return False
        if not isinstance(outer, Loop):
            loop = outer.enclosing(Loop)
            is_branching = isinstance(outer, If | Select)
            if loop is None or loop in self._working or (is_branching and not self._is_light(outer)):
                return False
        return self._holds_over(need, outer)

    def _is_light(self, construct: Construct) -> bool:
        """Whether a look at the table would cost more than all of it."""
        for statement in construct.executed:
            if isinstance(statement.parent, Loop) and construct.holds(statement.parent):
                return False
            if isinstance(statement, Assignment):
                if self._project.type(statement.target).rank != 0:
                    return False
            elif (
                not isinstance(statement, Header | Jump)
                and statement.parent
                and statement.parent.footer is not statement
            ):
                return False
        return True

    def _forced(self, need: Need, outer: Construct) -> Need:
        if outer in self._working and need.action not in WRAPPING:
            cause, way_out = "no call can be added before this statement", "put it into a plain DO ... END DO"
            return replace(need, action="pause_all", place=None, cause=cause, way_out=way_out)
        is_movable = need.action not in ("passes", "gets_view") and self._holds_over(need, outer)
        return weakened(need) if is_movable else _for_all(need)

    def _holds_over(self, need: Need, outer: Construct) -> bool:
        if need.place is None:
            return True
        if not need.place.can_be_named(outer, self._flow, self._project) and _is_under_a_test(need.statement, outer):
            return False
        key = need.place.text.lower(), outer
        if key not in self._holding or need.place.links[0].symbol is None:
            self._holding[key] = need.place.holds_over(outer.executed, outer, self._flow, self._project)
        return self._holding[key]

    def _covers(self, earlier: Anchored, later: Anchored) -> bool:
        one, other = earlier.need, later.need
        conditions = one.statement.conditions
        if conditions != other.statement.conditions[: len(conditions)]:
            return False
        if one.action in ("pause", "pause_all"):
            is_within = earlier.first.start <= later.first.start and later.last.end <= earlier.last.end
            return is_within and (one.action == "pause_all" or other.action == "pause")
        if earlier.first is later.first and (one.action, one.place) == (other.action, other.place):
            return True
        wanted = _STRENGTH.get("writes" if other.action == "overwrites" else other.action, 4)
        given = _STRENGTH.get("writes" if one.action == "overwrites" else one.action, 0)
        if given < wanted or (earlier.first is later.first and one.action == "overwrites"):
            return False
        top = next((e for e in (later.first, *later.first.ancestors()) if e.branch is earlier.first.branch), None)
        if top is None or (one.place and one.place.links[0].symbol is None and earlier.first is not later.first):
            return False
        end = later.first.start if top is later.first else top.end
        between = [s for s in self._routine.statements if earlier.first.start <= s.start < end]
        labelled = (s for s in (*between, later.first.first) if s.label is not None and s is not earlier.first.first)
        if any(statement in self._sites for statement in between) or any(labelled) or _leaves_threads(between):
            return False
        return (
            other.place is None
            or one.place is None
            or other.place.holds_over(between, earlier.first, self._flow, self._project)
        )


def _order(need: Need) -> tuple[int, int]:
    """The strongest first, so that it covers the rest, but old values must come down before they are given up."""
    steps = ("pause_all", "pause", "takes", "writes", "reads", "overwrites", "frees", "passes", "gets_view")
    return steps.index(need.action), need.place is not None


def _for_all(need: Need) -> Need:
    if need.action in WRAPPING:
        return replace(need, action="pause" if need.action in ("pause", "gets_view") else "pause_all", place=None)
    return replace(need, action="takes", place=None)


def _is_under_a_test(statement: Statement, outer: Construct) -> bool:
    """Whether a branch or a jump within a construct may spare one of its statements."""
    around = (each for each in statement.ancestors() if each is outer or outer.holds(each))
    return any(isinstance(each, If | Select) for each in around) or any(
        jump.start < statement.start for jump in outer.find(Jump)
    )


def _ends_with(outer: Construct, element: Element) -> bool:
    """Whether it is a labelled DO whose last statement is that of the element."""
    return isinstance(outer, Loop) and outer.footer is None and outer.last is element.last


def _leaves_threads(statements: Sequence[Statement]) -> bool:
    """Whether an OpenMP construct ends that began before them. Other threads, or other copies, may come after it."""
    begun: set[str] = set()
    for directive in (each for each in statements if isinstance(each, Directive) and each.sentinel == "omp"):
        first, *others = re.findall(r"[a-z]+", directive.mask) or [""]
        ended = "sections" if first == "section" else first.removeprefix("end") or "".join(others[:1])
        if first.startswith(("end", "section")) and first != "sections" and ended not in begun:
            return True
        begun.update([first, *others[:1]])
    return False


def _team_without(name: str, element: Element) -> Directive | None:
    """The parallel region around an element, if its DEFAULT does not share a name and no clause lists it."""
    team = parallel_around(element)
    return team if team and _NO_DEFAULT_SHARING.search(team.mask) and name not in names_in(team.mask) else None


def _is_sealed(construct: Construct) -> bool:
    """Whether no CALL may be added within it."""
    if not isinstance(construct, Loop):
        return isinstance(construct, Where | Forall)
    clinging = (directive for directive in directives_before(construct) if directive.sentinel == "omp")
    is_concurrent = not construct.control and re.search(r"\bconcurrent\s*\(", construct.header.mask)
    return bool(is_concurrent) or any(_SEALS_LOOP.search(directive.mask) for directive in clinging)


def with_directives(element: Element) -> tuple[Element, Element]:
    """The OpenMP directives that must stay next to a loop or an assignment go with it."""
    siblings = element.branch.body if element.branch and element in element.branch.body else [element]
    first = last = siblings.index(element)
    while first and _clings(siblings[first - 1], ""):
        first -= 1
    while last + 1 < len(siblings) and first < siblings.index(element) and _clings(siblings[last + 1], "end"):
        last += 1
    # `atomic capture` has two statements.
    if first > 1 and _clings(siblings[first - 2], "") and "capture" in siblings[first - 2].first.mask:
        first -= 2
    return siblings[first], siblings[last]


def _clings(element: Element, start: str) -> bool:
    if not (isinstance(element, Directive) and element.sentinel == "omp" and element.mask.startswith(start)):
        return False
    return _CLINGS.match(element.mask.removeprefix(start).lstrip()) is not None


def _workshare_around(element: Element) -> tuple[Directive, Directive] | None:
    for inner in (element, *element.ancestors()):
        siblings = inner.branch.body if inner.branch and not getattr(inner, "is_unit", False) else []
        ends = [e for e in siblings if isinstance(e, Directive) and e.sentinel == "omp" and _WORKSHARE.match(e.mask)]
        for opening, closing in zip(ends[::2], ends[1::2], strict=False):
            if opening.start < inner.start < closing.start:
                return opening, closing
    return None
