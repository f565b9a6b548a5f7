"""Patches that make Loki faster and leave its output as it is. Each is tested against Loki without it.

They lean on Loki's insides, so they are applied to the versions that we test with.
"""

from __future__ import annotations

import gc
from collections.abc import Callable
from functools import cache
from typing import Any

from fparser.two import Fortran2003
from fparser.two.utils import Base
from loki.batch import SchedulerConfig
from loki.expression.mixins import StrCompareMixin
from loki.ir import ExpressionFinder, FindNodes, Node, Transformer
from loki.ir.visitor import GenericVisitor
from loki.tools import as_tuple, flatten
from loki.types import SymbolAttributes
from pymbolic.primitives import Expression


def apply(wanted: bool | list[str]) -> list[str]:
    """Apply all patches, none, or those named. Returns the names of those applied."""
    if not wanted:
        return []
    names = list(PATCHES if wanted is True else wanted)
    for name in names:
        PATCHES[name]()
    return names


def _rare_collections() -> None:
    """Loki's trees are large and long-lived, so frequent collections find little."""
    gc.freeze()
    gc.set_threshold(1_000_000, 10, 10)


def _remembered_text() -> None:
    """Expressions are hashed and compared through their text. Keep it until any expression is changed in place."""
    edition = [0]
    spelling = StrCompareMixin._canonical
    as_text = Expression.__str__

    def set_attribute(self: Any, name: str, value: Any) -> None:
        old = self.__dict__.get(name, value)
        if old is not value and name not in ("_type", "_scope") and not (type(old) is str and old == value):
            edition[0] += 1
        object.__setattr__(self, name, value)

    def remembered(self: Any) -> tuple[int, str, str, int]:
        known: tuple[int, str, str, int] | None = self.__dict__.get("_text")
        if known is None or known[0] != edition[0]:
            text = as_text(self)
            key = spelling(text)
            known = self.__dict__["_text"] = (edition[0], text, key, hash(key))
        return known

    def canonical(value: Any) -> str:
        if isinstance(value, Expression) and type(value).__str__ is Expression.__str__:
            return remembered(value)[2]
        return str(spelling(value))

    def text_of(self: Any) -> str:
        return remembered(self)[1]

    Expression.__setattr__ = set_attribute
    Expression.__str__ = text_of
    StrCompareMixin._canonical = staticmethod(canonical)


def _handler_tables() -> None:
    """Each new visitor inspects all its methods. Once for a class is enough."""
    inspect_methods = GenericVisitor.__init__
    tables: dict[type, list[tuple[str, str]]] = {}

    def initialise(self: Any) -> None:
        if (table := tables.get(type(self))) is None:
            inspect_methods(self)
            tables[type(self)] = [(kind, f"visit_{kind}") for kind in self._handlers]
        else:
            self._handlers = {kind: getattr(self, method) for kind, method in table}

    GenericVisitor.__init__ = initialise


def _plain_attributes() -> None:
    """A symbol's attributes call `dir` on each miss, and are copied one by one on each look-up."""

    def missing(self: Any, name: str) -> None:
        return None

    def clone(self: Any, **changes: Any) -> Any:
        if changes:
            return type(self)(**{**self.__dict__, **changes})
        copy = object.__new__(type(self))
        copy.__dict__.update({name: value for name, value in self.__dict__.items() if value is not None})
        return copy

    SymbolAttributes.__getattr__ = missing
    SymbolAttributes.clone = clone


def _name_matches() -> None:
    """Every dependency is matched against every pattern of the configuration, again for each pass."""
    match = cache(SchedulerConfig.match_item_keys)

    def match_item_keys(item_name: str, keys: Any, *arguments: Any, **options: Any) -> Any:
        return match(item_name, as_tuple(keys), *arguments, **options)

    SchedulerConfig.match_item_keys = staticmethod(match_item_keys)


def _lean_transformers() -> None:
    """A transformer hashes each subtree that it passes, for a table that few read and a look-up that is often vain."""
    initialise = Transformer.__init__

    class Replacements(dict):  # type: ignore[type-arg]
        def __contains__(self, node: object) -> bool:
            # Nodes are equal only within one class.
            return bool(self) and any(type(key) is type(node) for key in self) and super().__contains__(node)

    def with_replacements(self: Any, *arguments: Any, **options: Any) -> None:
        initialise(self, *arguments, **options)
        if type(self.mapper) is dict and all(isinstance(key, (Node, tuple)) for key in self.mapper):
            self.mapper = Replacements(self.mapper)

    def visit(self: Any, node: Any, *arguments: Any, **options: Any) -> Any:
        result = self.lookup_method(node)(node, *arguments, **options)
        if result is not node and isinstance(node, Node):
            self._pending.append((node, result))
        return result

    def rebuilt(self: Any) -> Any:
        self._rebuilt.update(self._pending)
        self._pending.clear()
        return self._rebuilt

    def set_rebuilt(self: Any, table: Any) -> None:
        self._rebuilt, self._pending = table, []

    Transformer.__init__, Transformer.visit = with_replacements, visit
    Transformer.rebuilt = property(rebuilt, set_rebuilt)


def _flat_finders() -> None:
    """A search for expressions drops repeats at every level of the tree. Once, at the top, gives the same."""
    visit = ExpressionFinder.visit
    plain = {ExpressionFinder.visit_Node, ExpressionFinder.visit_tuple}

    def visit_at_once(self: Any, root: Any, *arguments: Any, **options: Any) -> Any:
        customised = not type(self).__module__.startswith("loki.ir.")
        if self.with_ir_node or customised or self.lookup_method(root).__func__ not in plain:
            return visit(self, root, *arguments, **options)
        found, pending, any_part = [], [root], bool(root if isinstance(root, (tuple, list)) else flatten(root.children))
        while pending:
            part = pending.pop()
            handler = self.lookup_method(part)
            if handler.__func__ in plain:
                pending += reversed(part if isinstance(part, (tuple, list)) else part.children)
            else:
                found += handler(part, **options)
        return self.find_uniques(tuple(found)) if any_part else ()

    ExpressionFinder.visit = visit_at_once


def _flat_node_search() -> None:
    """A search for nodes by class dispatches on every expression that it passes. A plain loop need not."""

    def visit(self: Any, root: Any, *arguments: Any, **options: Any) -> Any:
        if type(self) is not FindNodes or self.rule is not FindNodes.rules["type"] or arguments or options:
            return GenericVisitor.visit(self, root, *arguments, **options)
        found, pending = [], [root]
        while pending:
            part = pending.pop()
            if (kind := type(part)) not in handlers:
                handlers[kind] = self.lookup_method(part).__func__
            handler = handlers[kind]
            if handler is FindNodes.visit_tuple:
                pending += reversed(part)
            elif handler is not FindNodes.visit_object:
                if matches := isinstance(part, self.match):
                    found.append(part)
                if handler is FindNodes.visit_Node and not (matches and self.greedy):
                    pending += reversed(part.children)
        return found

    handlers: dict[type, Any] = {}
    FindNodes.visit = visit


def _known_leaves() -> None:
    """fparser tries some forty rules on every name and number, however often it has seen the same one."""
    match = Base.__new__
    winners: dict[tuple[type, str], type] = {}
    leaves = (Fortran2003.Name, Fortran2003.Int_Literal_Constant, Fortran2003.Real_Literal_Constant)

    def new(rule: type, string: Any, parent_cls: Any = None, **options: Any) -> Any:
        if parent_cls is not None or options or type(string) is not str:
            return match(rule, string, parent_cls, **options)
        node = match(winners.get((rule, string), rule), string)
        if type(node) in leaves and node.string == string:
            winners[rule, string] = type(node)
        return node

    for rule in (
        Fortran2003.Expr,
        Fortran2003.Section_Subscript,
        Fortran2003.Actual_Arg_Spec,
        Fortran2003.Mult_Operand,
    ):
        rule.__new__ = new


PATCHES: dict[str, Callable[[], None]] = {
    "rare_collections": _rare_collections,
    "remembered_text": _remembered_text,
    "handler_tables": _handler_tables,
    "plain_attributes": _plain_attributes,
    "name_matches": _name_matches,
    "lean_transformers": _lean_transformers,
    "flat_finders": _flat_finders,
    "flat_node_search": _flat_node_search,
    "known_leaves": _known_leaves,
}
