"""Which objects can be taken apart, and how their members are declared."""

from __future__ import annotations

from dataclasses import replace

from loki_offload.analysis import Designator, Project, Symbol, components, holds_pointers, type_of
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import Element, Expression, Module, Range
from loki_offload.fortran.words import names_in, substituted
from loki_offload.transformations.single_column.model.shapes import evaluated
from loki_offload.transformations.single_column.model.translation import portable, portable_type
from loki_offload.transformations.syntax import STATUS_TESTS

from .paths import Link

_PLAIN_DUMMY = frozenset({"dummy", "intent", "target", "dimension", "contiguous", *STATUS_TESTS})
_LONGEST_CHAIN = 20  # of private constants that are defined by each other


class Links:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._members: dict[Symbol, Link | None] = {}
        self._objects: dict[Symbol, bool] = {}

    def of_dummy(self, dummy: Symbol) -> Link | None:
        """None unless the routine declares it plainly, and it is not reset on entry."""
        if dummy.intent == "out" or not dummy.attributes <= _PLAIN_DUMMY or not self._is_object(dummy):
            return None
        declarations = [entity.declaration for entity in dummy.entities]
        routine, tests = dummy.owner, status_tests(dummy)
        if len(tests) > 1 or any(
            line.source is not routine.source or line.conditions != routine.conditions or line.line.spliced
            for line in declarations
        ):
            return None
        kept, shape = _kept(dummy, "target", "pointer"), tuple(bound.code for bound in dummy.shape)
        return Link(dummy.name, "".join(tests), attributes=kept, shape=shape, is_object=True)

    def along(self, designator: Designator, root: Link) -> tuple[tuple[Link, ...], bool]:
        """The links of a reference as far as they can be followed, and whether the last could be entered too."""
        links = [root]
        for step in designator.steps[1:]:
            link = self._of_member(step.symbol) if step.symbol else None
            if link is None or step.symbol is None:
                return tuple(links), False
            picks = [self._constant(index) for index in step.subscripts or ()] if link.is_object else []
            is_fixed = len(picks) == step.symbol.rank and None not in picks and not (picks and link.test)
            if not (link.is_object and is_fixed):
                return (*links, link), False
            links.append(replace(link, element=f"({','.join(map(str, picks))})") if picks else link)
        return tuple(links), True

    def _constant(self, index: Expression) -> int | None:
        return None if isinstance(index, Range) else evaluated(index.code, index.statement, self._project).value

    def _of_member(self, member: Symbol) -> Link | None:
        if member not in self._members:
            self._members[member] = self._declared(member)
        return self._members[member]

    def _declared(self, member: Symbol) -> Link | None:
        """None if not every caller in every build can name it and declare the like."""
        place = member.entities[0].declaration
        in_some_builds = len(member.entities) == 1 and place.conditions != member.owner.conditions
        if in_some_builds or member.varies or not member.scope.exports(member.name):
            return None
        if member.type is None or member.type.keyword == "procedure":
            return None
        try:
            texts = [portable_type(member, self._project)]
        except Refusal:
            return None
        texts += (portable(bound.code, place, self._project) for bound in member.shape)
        public = [text for given in texts if (text := without_private_names(given, place, self._project))]
        if len(public) < len(texts):
            return None
        attributes = _kept(member, "allocatable", "pointer", "contiguous")
        test = "".join(status_tests(member))
        declared = "" if member.is_derived and "$" not in public[0] else public[0]  # no USE would bring that type
        return Link(member.name, test, declared, attributes, tuple(public[1:]), is_object=self._is_object(member))

    def _is_object(self, symbol: Symbol) -> bool:
        """Whether it has data elsewhere. A type that refers to itself has members without end, and stays whole."""
        if symbol not in self._objects:
            self._objects[symbol] = bool(
                type_of(symbol) and holds_pointers(symbol, ("pointer", "allocatable")) and not self._recurs(symbol)
            )
        return self._objects[symbol]

    def _recurs(self, symbol: Symbol) -> bool:
        own = type_of(symbol)
        pending, seen = [own], set[object]()
        for definition in filter(None, pending):
            inner = {type_of(member) for member in components(definition, self._project.scopes).values()} - seen
            seen |= inner
            pending += inner
        return own in seen


def without_private_names(text: str, place: Element, project: Project) -> str | None:
    """Private constants give way to their definitions, so that no further module has to change."""
    for _ in range(_LONGEST_CHAIN):
        values: dict[str, str] = {}
        for name in names_in(text):
            home, _, own = name.rpartition("$")
            module = project.scopes.module(home, place) if home else None
            if isinstance(module, Module) and not project.scope(module).exports(own):
                constant = project.scope(module).symbols.get(own)
                given = [entity.initial for entity in constant.entities if entity.initial] if constant else []
                if len(given) != 1:
                    return None
                values[name] = portable(given[0].code, given[0].statement, project)
        if not values:
            return text
        text = substituted(text, values.get)
    return None


def status_tests(symbol: Symbol) -> list[str]:
    return [test for attribute, test in STATUS_TESTS.items() if attribute in symbol.attributes]


def _kept(symbol: Symbol, *attributes: str) -> tuple[str, ...]:
    return tuple(attribute for attribute in attributes if attribute in symbol.attributes)
