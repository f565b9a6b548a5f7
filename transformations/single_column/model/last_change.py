"""Looks back from a place in device code for what last changed some variables."""

from __future__ import annotations

from collections.abc import Set

from loki_offload.analysis import Symbol
from loki_offload.fortran import Assignment, Element, Loop, Statement, jump_labels
from loki_offload.symbolic import Expr, formula

from .device_code import Body, DeviceCode, start_of


class LastChanges:
    def __init__(self, body: Body, code: DeviceCode) -> None:
        self._body, self._code = body, code
        statements = code.statements(body)
        labelled = {statement.label: statement for statement in statements}
        self.jumps = [
            (jump, labelled[label]) for jump in statements for label in jump_labels(jump) if label in labelled
        ]

    def before(self, place: Element, names: Set[str]) -> Element:
        """The nearest element that may change one of the variables, or that control may jump into.

        It is the body if they still have the values with which that started.
        """
        written, element = self._code.written, start_of(place)
        if element is not place and not names.isdisjoint(written(element)):
            return element
        while element is not self._body and element.branch:
            if any(target is element.first for _, target in self.jumps):
                return element
            siblings, holder = element.branch.body, element.branch.construct
            for earlier in reversed([sibling for sibling in siblings if sibling.start < element.start]):
                if earlier.first.executable and (not names.isdisjoint(written(earlier)) or self._is_entered(earlier)):
                    return earlier
            if holder is not self._body:
                repeated = [holder] if isinstance(holder, Loop) else [branch.header for branch in holder.branches]
                if any(not names.isdisjoint(written(part)) for part in repeated):
                    return holder
            element = holder
        return self._body

    def are_kept(self, names: Set[str], source: Element, place: Element) -> bool:
        """Whether variables have at a place the values that they had after an element on the way to it."""
        return self.before(place, names).start <= source.start

    def is_on_every_way(self, element: Element, place: Element) -> bool:
        """For an answer of `before`: whether it has run to its end, in whatever build, when the place is reached."""
        return not element.holds(place) and set(element.conditions) <= set(place.conditions)

    def value(self, name: str, place: Element) -> Expr | None:
        """What an integer was last assigned, if the formula still gives that value."""
        code, source = self._code, self.before(place, {name})
        if not isinstance(source, Assignment) or source.target.key != name or not self.is_on_every_way(source, place):
            return None
        given = code.project.type(source.value)
        if not self.is_integer(name, place) or given.category != "integer" or code.written(source) != {name}:
            return None
        if "'" in source.mask or not all(call.intrinsic for call in code.project.effects(source).invocations):
            return None
        read = {access.variable.root.name for access in code.accesses(source) if access.variable.root.name != name}
        value = formula(source.value.key)
        return value if name not in value.names and self.are_kept(read, source, place) else None

    def is_integer(self, name: str, place: Element, rank: int = 0) -> bool:
        """Whether it is an integer variable that nothing but the statements in sight can change."""
        symbol = self._code.project.lookup(name, place)
        if not isinstance(symbol, Symbol) or symbol.rank != rank or symbol.attributes & {"pointer", "volatile"}:
            return False
        is_typed = (symbol.type.keyword if symbol.type else symbol.implicit_keyword) == "integer"
        return is_typed and not symbol.scope.storage and symbol.owner.is_unit

    def _is_entered(self, element: Element) -> bool:
        return any(element.holds(target) and not element.holds(jump) for jump, target in self.jumps)


def last_changes(body: Body, code: DeviceCode) -> LastChanges:
    return code.for_this_task((LastChanges, body), lambda: LastChanges(body, code))


def assignments_to(name: str, element: Element, code: DeviceCode) -> list[Statement]:
    """The statements of an element that may change a variable."""
    statements = (inner for inner in element.walk() if isinstance(inner, Statement) and inner.executable)
    return [statement for statement in statements if name in code.written(statement)]
