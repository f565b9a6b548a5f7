"""Declares the stand-ins, and writes the statements that set them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from loki_offload.analysis import Project, Symbol
from loki_offload.fortran import Edit, Module, Routine, Statement, builder, compiled_when, insert_before, under
from loki_offload.transformations.members.links import without_private_names
from loki_offload.transformations.offload import Guard
from loki_offload.transformations.offload.emitter import within
from loki_offload.transformations.single_column.editing.additions import Additions
from loki_offload.transformations.single_column.model.translation import portable_type
from loki_offload.transformations.syntax import STATUS_TESTS

from .objects import can_be_made_target, is_target
from .stand_ins import Link, StandIn


class _Action(NamedTuple):
    """A statement with what leads to it."""

    around: tuple[Guard, ...]
    line: str


class Variables:
    """`places` has the statements that use each stand-in, and `builds` the preprocessor test for those."""

    def __init__(
        self, places: dict[StandIn, list[Statement]], driver: Routine, additions: Additions, project: Project
    ) -> None:
        self._driver, self._additions, self._project = driver, additions, project
        self._places: dict[StandIn | Symbol, list[Statement]] = {}
        for stand_in, own in places.items():
            self._places[stand_in] = own
            self._places.setdefault(stand_in.links[0].symbol, []).extend(own)
        self.builds = builds = {stand_in: self._build(stand_in) for stand_in in places}
        self.intrinsic = partial(additions.intrinsic, driver)
        self._addresses: dict[Symbol, tuple[str, str]] = {}  # a pointer to the object, and the function that gives it
        self._plain_pointers: dict[StandIn, str] = {}
        self._defined: set[str] = set()  # the types for arrays of pointers
        self.names = {stand_in: additions.name(driver, _wish(stand_in)) for stand_in in builds}
        for build, stand_ins in self._by_build(builds):
            self._declare(stand_ins, build)
        for root in dict.fromkeys(stand_in.links[0].symbol for stand_in in builds if not stand_in.inquiry):
            self._make_target(root, self._build(root))

    def text(self, stand_in: StandIn, subscripts: Sequence[str] = ()) -> str:
        """`subscripts` are those of the array of objects, if there is one."""
        name = self.names[stand_in]
        return f"{builder.subscripted(name, subscripts)}%{stand_in.links[-1].spelling}" if stand_in.array else name

    def each_element(self, stand_in: StandIn) -> tuple[str, tuple[Guard, ...]]:
        """The text for all pointers of an array of them, with what leads to each."""
        name = self.names[stand_in]
        loops = self._loops(name, stand_in.array.symbol.rank if stand_in.array else 0)
        return self.text(stand_in, [loop.counter for loop in loops]), loops

    def one_element(self, stand_in: StandIn) -> tuple[str, tuple[Guard, ...]]:
        """The same through a plain pointer, as gfortran 12 crashes on an update of an array in an element."""
        (text, loops), rank = self.each_element(stand_in), stand_in.links[-1].symbol.rank
        if stand_in not in self._plain_pointers:
            name = self._plain_pointers[stand_in] = self._additions.name(self._driver, f"{self.names[stand_in]}_one")
            pointer = builder.declaration(self._pointer_to(stand_in), builder.subscripted(name, [":"] * rank))
            for line in under(self.builds[stand_in], [pointer]):
                self._additions.declare(self._driver, line)
        name = self._plain_pointers[stand_in]
        aiming = Guard(builder.pointer_assignment(name, text), is_statement=True)
        return name, (*loops, Guard(self.intrinsic("associated", text)), aiming)

    def setting(self, stand_ins: Sequence[StandIn]) -> list[str]:
        lines = ["! The device gets these members on their own, as OpenMP compilers cannot all map their objects"]
        for build, group in self._by_build(stand_ins):
            ordered = sorted(group, key=lambda stand_in: stand_in.path)
            actions = [action for stand_in in ordered for action in self._actions(stand_in)]
            lines += under(build, [*self._resetting(ordered), *_nested(actions)])
        return lines

    def helpers(self) -> Iterator[Edit]:
        lines = [] if self._driver.branches[1:] or not self._addresses else ["contains"]
        for root, (_, function) in self._addresses.items():
            own_type = self._type(root, self._places[root])
            body = [
                f"! Lets pointers be aimed at the members of {root.spelling}, which has no TARGET attribute",
                builder.declaration([own_type, "target", "intent(in)"], "object"),
                builder.declaration([own_type, "pointer"], function),
                builder.pointer_assignment(function, "object"),
            ]
            helper = [f"function {function}(object)", *builder.indented(body), builder.end("function", function)]
            lines += under(self._build(root), helper)
        yield insert_before(self._driver.last, lines)

    def _build(self, used: StandIn | Symbol) -> str:
        return compiled_when((place.conditions for place in self._places[used]), self._driver.conditions)

    def _by_build(self, stand_ins: Iterable[StandIn]) -> Iterator[tuple[str, Iterator[StandIn]]]:
        return groupby(sorted(stand_ins, key=self.builds.__getitem__), self.builds.__getitem__)

    def _declare(self, stand_ins: Iterable[StandIn], build: str) -> None:
        shared: list[str] = []  # with the stand-ins of other builds
        lines, by_specifiers = list[str](), dict[str, list[str]]()
        for stand_in in stand_ins:
            name, member = self.names[stand_in], stand_in.links[-1]
            if stand_in.inquiry:
                specifiers, rank = "logical" if _is_status(stand_in) else "integer", 0
            else:
                specifiers, rank = self._pointer_to(stand_in), member.symbol.rank
            if stand_in.array:
                holder = stand_in.entry_type or self._additions.name(self._driver, f"{name}_type")
                pointer = builder.declaration(specifiers, builder.subscripted(member.spelling, [":"] * rank))
                body = [
                    *["sequence"] * bool(stand_in.entry_type),
                    builder.pointer_assignment(pointer, self.intrinsic("null")),
                ]
                if holder not in self._defined:
                    self._defined.add(holder)
                    (shared if stand_in.entry_type else lines).extend(builder.derived_type(holder, body))
                specifiers, rank = f"type({holder}), allocatable", stand_in.array.symbol.rank
            by_specifiers.setdefault(specifiers, []).append(builder.subscripted(name, [":"] * rank))
        lines += (builder.declaration(specifiers, *names) for specifiers, names in by_specifiers.items())
        for line in (*shared, *under(build, lines)):
            self._additions.declare(self._driver, line)

    def _pointer_to(self, stand_in: StandIn) -> str:
        member = stand_in.links[-1].symbol
        places = () if stand_in.entry_type else self._places[stand_in]  # that type is defined for all builds
        is_contiguous = member.rank and ("pointer" not in member.attributes or "contiguous" in member.attributes)
        return ", ".join([self._type(member, places), "pointer", *["contiguous"] * bool(is_contiguous)])

    def _type(self, symbol: Symbol, places: Sequence[Statement]) -> str:
        text = portable_type(symbol, self._project)
        if symbol.owner.enclosing(Module) is not self._driver.enclosing(Module):
            text = without_private_names(text, self._driver, self._project) or text
        with self._additions.only_for(places):
            return self._additions.spelt(self._driver, text)

    def _make_target(self, root: Symbol, build: str) -> None:
        if is_target(root):
            return
        if can_be_made_target(root, self._driver):
            # gfortran overlooks the attribute if it follows the declaration of a polymorphic object.
            is_polymorphic = root.type is not None and root.type.keyword == "class"
            for line in under(build, [builder.declaration("target", root.spelling)]):
                self._additions.declare(self._driver, line, first=is_polymorphic)
            return
        pointer, function = (self._additions.name(self._driver, f"loki_{word}{root.name}") for word in ("", "aim_at_"))
        self._addresses[root] = pointer, function
        for line in under(build, [builder.declaration([self._type(root, self._places[root]), "pointer"], pointer)]):
            self._additions.declare(self._driver, line)

    def _resetting(self, stand_ins: Sequence[StandIn]) -> Iterator[str]:
        """For what a test may keep from being set."""
        unset = []
        for stand_in in stand_ins:
            name = self.names[stand_in]
            if stand_in.array:
                yield builder.guarded(self.intrinsic("allocated", name), builder.deallocate(name))
            elif any(not step.is_statement for step in next(self._actions(stand_in)).around):
                if stand_in.inquiry:
                    yield builder.assignment(name, ".false." if _is_status(stand_in) else 0)
                else:
                    unset.append(name)
        yield from [builder.reference("nullify", unset)] if unset else ()

    def _actions(self, stand_in: StandIn) -> Iterator[_Action]:
        name, around, counters, path = self.names[stand_in], list[Guard](), list[str](), ""
        *outer, member = stand_in.links
        for link in outer:
            text = path + link.spelling
            around += [*self._tests(link, text), *self._within_bounds(link, text)]
            if link.is_whole_array:
                loops = self._loops(text, link.symbol.rank)
                bounds = (builder.triplet(*self._bounds(text, dim)) for dim in range(1, link.symbol.rank + 1))
                yield _Action(tuple(around), builder.allocate(builder.subscripted(name, bounds)))
                around, counters = [*around, *loops], [loop.counter for loop in loops]
            text = builder.subscripted(text, counters) if link.is_whole_array else text + link.element
            if not path and link.symbol in self._addresses:
                pointer, function = self._addresses[link.symbol]
                aiming = builder.pointer_assignment(pointer, builder.reference(function, [text]))
                around.append(Guard(aiming, is_statement=True))
                text = pointer
            path = f"{text}%"
        text, tests = path + member.spelling, self._tests(member, path + member.spelling)
        if stand_in.inquiry:
            answer = self.intrinsic(stand_in.inquiry, text, *filter(None, [stand_in.dimension]))
            needed = (test for test in tests if test.text != answer and stand_in.inquiry != "present")
            yield _Action((*around, *needed), builder.assignment(name, answer))
        else:
            around += tests if "allocatable" in member.symbol.attributes else ()
            yield _Action(tuple(around), builder.pointer_assignment(self.text(stand_in, counters), text))

    def _tests(self, link: Link, text: str) -> list[Guard]:
        tests = (test for attribute, test in STATUS_TESTS.items() if attribute in link.symbol.attributes)
        return [Guard(self.intrinsic(test, text)) for test in tests]

    def _within_bounds(self, link: Link, array: str) -> Iterator[Guard]:
        """Device code may name an element only under a test of its own, as for a tracer that is switched off."""
        is_safe = not link.symbol.is_indirect and all(pick.isdecimal() for pick in link.picks)
        for dim, pick in enumerate(() if is_safe else link.picks, 1):
            lower, upper = self._bounds(array, dim)
            is_open = link.symbol.shape[dim - 1].key.endswith("*")
            yield Guard(f"{lower} <= {pick}" + f" .and. {pick} <= {upper}" * (not is_open))

    def _loops(self, array: str, rank: int) -> tuple[Guard, ...]:
        counter: Callable[[str], str] = partial(self._additions.variable, self._driver, portable_type="integer")
        return tuple(
            Guard(", ".join(self._bounds(array, dim)), counter(f"loki_object_{dim}")) for dim in range(1, rank + 1)
        )

    def _bounds(self, array: str, dim: int) -> tuple[str, str]:
        return self.intrinsic("lbound", array, dim), self.intrinsic("ubound", array, dim)


def _wish(stand_in: StandIn) -> str:
    return " ".join(["loki", *(link.spelling + link.element for link in stand_in.links), stand_in.inquiry])


def _is_status(stand_in: StandIn) -> bool:
    return stand_in.inquiry in STATUS_TESTS.values()


def _nested(actions: Sequence[_Action]) -> list[str]:
    """Neighbours share the tests and loops that they have in common."""
    lines: list[str] = []
    for first, group in groupby(actions, key=lambda action: action.around[:1]):
        if not first:
            lines += (action.line for action in group)
            continue
        inner = _nested([_Action(action.around[1:], action.line) for action in group])
        lines += within(first, inner)
    return lines
