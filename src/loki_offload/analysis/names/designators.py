"""Resolves a reference to the variable behind it, through ASSOCIATE names and components."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from loki_offload.analysis.names.derived_types import bindings, component, extensions, lineage, type_of
from loki_offload.analysis.names.scopes import Scopes
from loki_offload.analysis.names.symbols import Association, Symbol, Variable
from loki_offload.fortran.constructs import SelectType
from loki_offload.fortran.expressions import Part, Range, Reference
from loki_offload.fortran.nodes import Expression
from loki_offload.fortran.units import TypeDefinition


class Step(NamedTuple):
    """A variable or component on the way. Its symbol is None if the type around it is not available."""

    name: str
    symbol: Symbol | None
    subscripts: tuple[Expression, ...] | None
    reference: Reference  # where it is written: the reference itself, or a selector
    part: Part

    @property
    def spelling(self) -> str:
        return self.reference.statement.code[self.part.begin : self.part.name_stop]


@dataclass(eq=False, slots=True)
class Designator:
    """A reference to data. The steps start at the real variable, even if the text uses an ASSOCIATE name."""

    reference: Reference
    steps: tuple[Step, ...]
    type: TypeDefinition | None
    exact: bool = True  # False if it subscripts an ASSOCIATE name for a section, so the steps show more than it

    @property
    def root(self) -> Symbol:
        assert self.steps[0].symbol
        return self.steps[0].symbol

    @property
    def symbol(self) -> Symbol | None:
        return self.steps[-1].symbol

    @property
    def variable(self) -> Variable:
        if len(self.steps) == 1:
            return self.root.variable
        return Variable(self.root, tuple([step.name for step in self.steps[1:]]))

    def spelt(self, length: int, last_subscripts: bool = True) -> str:
        """The text of its first steps, free of ASSOCIATE names."""
        texts = [
            step.spelling + (f"({','.join(each.code for each in step.subscripts)})" if step.subscripts else "")
            for step in self.steps[:length]
        ]
        return "%".join(texts if last_subscripts else [*texts[:-1], self.steps[length - 1].spelling])


def resolve(reference: Reference, scopes: Scopes) -> Designator | None:
    """The data behind a reference, or None for a function reference, a constructor or a name for a value."""
    first = reference.parts[0]
    meaning = scopes.lookup(first.name, reference.statement)
    exact = True
    if type(meaning) is Symbol and len(reference.parts) == 1 and (meaning.rank or first.arguments is None):
        return Designator(reference, (Step(first.name, meaning, first.arguments, reference, first),), type_of(meaning))
    if isinstance(meaning, Association):
        outer = resolve(meaning.selector, scopes) if isinstance(meaning.selector, Reference) else None
        if outer is None:
            return None
        steps, definition, exact = list(outer.steps), outer.type, outer.exact
        if first.arguments is not None:
            if steps[-1].subscripts is None and all(_is_scalar(step) for step in steps[:-1]):
                steps[-1] = steps[-1]._replace(subscripts=first.arguments)
            else:
                exact = False
    elif meaning is None or isinstance(meaning, Symbol):
        symbol = meaning or scopes.around(reference.statement).undeclared(first.name)
        if len(reference.parts) == 1 and _is_function(symbol, first, reference):
            return None
        steps, definition = [Step(first.name, symbol, first.arguments, reference, first)], type_of(symbol)
    else:
        return None
    for part in reference.parts[1:]:
        member = component(definition, part.name, scopes) if definition else None
        if definition and member is None:
            family = lineage(definition, scopes)
            if parent := next((older for child, older in pairwise(family) if child.extends == part.name), None):
                definition = parent
                continue
            if (
                part is reference.parts[-1]
                and part.arguments is not None
                and not _is_added_component(reference, definition, scopes)
            ):
                return None
        if member and member.type and member.type.keyword == "procedure" and part.arguments is not None:
            return None
        steps.append(Step(part.name, member, part.arguments, reference, part))
        definition = type_of(member) if member else None
    return Designator(reference, tuple(steps), definition, exact)


def rank_of(expression: Expression, scopes: Scopes) -> int | None:
    """The rank of an expression, or None if it takes more than the symbols to tell."""
    if not isinstance(expression, Reference):
        return None if expression.operands else 0
    designator = resolve(expression, scopes)
    if designator is None or not designator.exact:
        return None
    rank = 0
    for step in designator.steps:
        if step.symbol is None or step.symbol.varies:
            return None
        if "undeclared" in step.symbol.attributes and not step.symbol.implicit_keyword:
            return None
        if step.subscripts is None:
            rank += step.symbol.rank
            continue
        for subscript in step.subscripts if step.symbol.rank else ():
            inner = 1 if isinstance(subscript, Range) else _subscript_rank(subscript, scopes)
            if inner is None:
                return None
            rank += inner
    return rank


def _subscript_rank(subscript: Expression, scopes: Scopes) -> int | None:
    if isinstance(subscript, Reference) or not subscript.operands:
        return rank_of(subscript, scopes)
    scalar = not subscript.key.startswith(("[", "(/")) and all(
        _subscript_rank(operand, scopes) == 0 for operand in subscript.operands
    )
    return 0 if scalar else None


def _is_scalar(step: Step) -> bool:
    if step.subscripts is None:
        return not (step.symbol and step.symbol.rank)
    return not any(isinstance(subscript, Range) for subscript in step.subscripts)


def _is_function(symbol: Symbol, part: Part, reference: Reference) -> bool:
    if part.arguments is None or symbol.rank:
        return False
    if any(isinstance(argument, Range) for argument in part.arguments):
        return False
    assigned = part.begin == 0 and "undeclared" in symbol.attributes
    return not assigned and not reference.substring


def _is_added_component(reference: Reference, declared: TypeDefinition, scopes: Scopes) -> bool:
    """Whether the last name is a component that SELECT TYPE reveals, rather than a type-bound function."""
    meaning = scopes.lookup(reference.name, reference.statement)
    if not (isinstance(meaning, Association) and isinstance(meaning.construct, SelectType)):
        return False
    name, family = reference.parts[-1].name, [declared, *extensions(declared, scopes)]
    if any(next(bindings(each, name, scopes), None) for each in family):
        return False
    return reference.begin == 0 or any((member := component(each, name, scopes)) and member.rank for each in family)
