"""Puts selectors in the place of ASSOCIATE names."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from loki_offload.analysis import Association, Designator, Symbol
from loki_offload.fortran import (
    Assignment,
    Associate,
    Edit,
    Expression,
    Range,
    Reference,
    SelectType,
    Statement,
    builder,
    insert_before,
    remove,
    replace,
    replace_lines,
)
from loki_offload.fortran.words import substituted
from loki_offload.symbolic import formula

from ..editing.additions import Additions
from ..editing.held_values import Holders
from ..editing.references import respelt, rewrite_all, rewritten, with_first_part
from ..model.array_operations import ArrayOperations, NotElemental
from ..model.device_code import DeviceCode
from ..model.relevance import only_with
from ..model.shapes import Axis, axes
from ..model.skimming import words
from .base import Step
from .concurrent_loops import concurrent_indices
from .plain_associates import has_plain_associates


class ResolveAssociates(Step):
    """An ASSOCIATE name is a hidden pointer, which would still lead to the shared variable once that is private."""

    needs_notes = False

    @only_with("associate", "select")
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        resolver, additions = _Resolver(code), Additions(code.context)
        for body in code.bodies:
            inner = [each for each in body.find(Associate) if not isinstance(each, SelectType)]
            if has_plain_associates(body, code):
                continue
            if inner or any(isinstance(each, Associate) for each in body.ancestors()):
                holders = Holders(body, code, additions)
                holding = [each for each in inner if resolver.hold_values(each, holders)]
                holders.declare()
                gone = [each for each in inner if resolver.can_go(each)]
                ends = [end for each in gone for end in (each.header, each.last)]
                for construct in holding:
                    yield from resolver.evaluations(construct, construct in gone)
                headers = [each.header for each in holding]
                yield from (remove(end) for end in ends if end not in headers)
                ends += headers
                around = [each for each in body.ancestors() if isinstance(each, Associate)]
                names = {name for each in (*inner, *around) for name in each.selectors}
                statements = [body.header, *code.naming(body, names)]
                yield from rewrite_all((each for each in statements if each not in ends), resolver.text)
        yield from additions.edits()


def may_stay(construct: Associate, code: DeviceCode) -> bool:
    return not _Resolver(code).can_go(construct)


class _Resolver:
    def __init__(self, code: DeviceCode) -> None:
        self._code, self._project = code, code.project
        self._held: dict[Expression, str] = {}

    def hold_values(self, construct: Associate, holders: Holders) -> bool:
        """Find variables for the selectors that are computed from arrays, and that cannot stand in for their names."""
        for name, selector in construct.selectors.items():
            if self._project.resolve(selector) or not self._has_arrays(selector):
                continue
            lines = (line for line in construct.find(Statement) if line is not construct.header)
            is_subscripted = any(re.search(rf"(?<![\w$%]){re.escape(name)}\s*\(", line.mask) for line in lines)
            if is_subscripted or not self.is_steady(Association(selector, construct)):
                with suppress(NotElemental):
                    self._held[selector] = holders.new(name, selector, ArrayOperations(self._project).shape(selector))
        return not self._held.keys().isdisjoint(construct.selectors.values())

    def evaluations(self, construct: Associate, is_gone: bool) -> Iterator[Edit]:
        texts = {selector: rewritten(selector, self.text) for selector in construct.selectors.values()}
        lines = [builder.assignment(self._held[own], text) for own, text in texts.items() if own in self._held]
        if is_gone:
            yield replace_lines(construct.header, lines)
        else:
            yield insert_before(construct, lines)
            yield from (replace(selector, self._held.get(selector, text)) for selector, text in texts.items())

    def _has_arrays(self, selector: Expression) -> bool:
        return any(self._project.rank(each) for each in selector.find(Reference) if self._project.resolve(each))

    def can_go(self, construct: Associate) -> bool:
        """The declarations of a BLOCK within it keep their names."""
        declared = (line for line in construct.find(Statement) if not line.executable and not line.line.kind)
        is_needed = construct.name or any(not words(line.mask).isdisjoint(construct.selectors) for line in declared)
        return not is_needed and all(map(self.is_steady, _associations(construct)))

    def is_steady(self, association: Association) -> bool:
        """Whether the selector means throughout the construct what it meant at the start."""
        selector = association.selector
        if selector in self._held:
            return True
        parts = selector.operands if self._project.resolve(selector) else (selector,)
        for reference in (each for part in parts for each in part.find(Reference)):
            designator, call = self._project.resolve(reference), self._project.invocation(reference)
            name = designator.root.name if designator else reference.name
            if (call and not call.intrinsic) or name in self._code.written(association.construct):
                return False
        return True

    def text(self, reference: Reference) -> str | None:
        association = self._project.lookup(reference.name, reference.statement)
        if not isinstance(association, Association):
            return None
        selector, given = association.selector, reference.parts[0].arguments
        if name := self._held.get(selector):
            return with_first_part(
                reference, builder.subscripted(name, [rewritten(s, self.text) for s in given or ()]), self.text
            )
        designator, steady = self._project.resolve(selector), self.is_steady(association)
        if designator is None and not steady and not self._has_arrays(selector):
            return None  # a scalar value, which the construct keeps
        if not steady or (given and not self._takes_subscripts(designator)) or self._is_hidden(selector, reference):
            message = f"the selector of `{reference.name}` cannot be put in its place"
            raise reference.refusal("associate-form", message, "name the variable itself, or use a temporary")
        if designator is None:
            return builder.expression("({})", rewritten(selector, self.text))
        if reference.is_name and _is_assigned(reference) and designator.symbol and designator.symbol.is_indirect:
            return respelt(designator, lambda _: None, self.text)  # as a section, which is never allocated anew
        if not given:
            return with_first_part(reference, rewritten(selector, self.text), self.text)
        return with_first_part(reference, self._element(designator, given), self.text)

    def _takes_subscripts(self, selector: Designator | None) -> bool:
        """A substring takes no other, and a vector subscript takes subscripts only if it is a variable itself."""
        if selector is None or not selector.exact or selector.reference.substring:
            return False
        last = selector.steps[-1]
        if last.subscripts and last.symbol and not last.symbol.rank:
            return False
        vectors = (axis.subscript for axis in axes(selector) if axis.subscript and self._is_vector(axis))
        return all(self._takes_subscripts(self._project.resolve(vector)) for vector in vectors)

    def _is_vector(self, axis: Axis) -> bool:
        return axis.subscript is not None and not axis.is_range and bool(self._project.type(axis.subscript).rank)

    def _element(self, selector: Designator, given: tuple[Expression, ...], counts_from_one: bool = False) -> str:
        texts = iter(given)
        taken = [axis for axis in axes(selector) if axis.is_range or self._is_vector(axis)]
        if not taken:  # a substring
            return builder.subscripted(rewritten(selector.reference, self.text), [rewritten(given[0], self.text)])
        is_whole = all(axis.subscript is None and axis.step == len(selector.steps) - 1 for axis in taken)

        def changed(axis: Axis) -> str | None:
            if axis not in taken:
                return None
            if vector := None if axis.is_range or not axis.subscript else self._project.resolve(axis.subscript):
                return self._element(vector, (next(texts),), counts_from_one=True)
            return (
                rewritten(next(texts), self.text)
                if is_whole and not counts_from_one
                else self._composed(axis, next(texts))
            )

        return respelt(selector, changed, self.text)

    def _composed(self, axis: Axis, subscript: Expression) -> str:
        """A subscript of a section, which counts from 1, as one of the array itself."""

        def selected(name: str) -> str | None:
            meaning = self._project.lookup(name, axis.designator.reference.statement)
            return rewritten(meaning.selector, self.text) if isinstance(meaning, Association) else None

        def outer(text: str) -> str:
            return substituted(text, selected)

        def moved(position: str) -> str:
            start, stride = outer(axis.bounds.lower), outer(axis.stride)
            return str(formula(builder.expression("{} + {}*({} - 1)", start, stride, position)))

        if not isinstance(subscript, Range):
            return moved(rewritten(subscript, self.text))
        first, last, step = (
            part and rewritten(part, self.text) for part in (subscript.lower, subscript.upper, subscript.step)
        )
        # Going backwards, the end must be an element of the section, which the selector's upper bound need not be.
        end = moved(outer(str(axis.extent))) if step and axis.stride != "1" else outer(axis.bounds.upper)
        stride = formula(builder.joined("*", [outer(axis.stride), step or 1]))
        return builder.triplet(
            moved(first) if first else outer(axis.bounds.lower), moved(last) if last else end, stride
        )

    def _is_hidden(self, selector: Expression, use: Reference) -> bool:
        """Whether a construct between the two gives one of the selector's names another meaning."""
        names, lookup = {each.name for each in selector.find(Reference)}, self._project.lookup
        between = (outer for outer in use.statement.ancestors() if not outer.holds(selector.statement))
        pairs = ((lookup(name, selector.statement), lookup(name, use.statement)) for name in names)
        is_declared = any(isinstance(here, Symbol) and here is not there for there, here in pairs)
        return is_declared or any(not names.isdisjoint(concurrent_indices(outer)) for outer in between)


def _is_assigned(reference: Reference) -> bool:
    return isinstance(reference.statement, Assignment) and reference.statement.target is reference


def _associations(construct: Associate) -> list[Association]:
    return [Association(selector, construct) for selector in construct.selectors.values()]
