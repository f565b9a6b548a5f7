"""Carries what passes keep on items (`trafo_data`) to a later stage, as JSON."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from pathlib import Path
from typing import Any

from loki import Module, Subroutine, fgen
from loki.batch import ExternalItem, Item
from loki.expression import parse_expr, symbols
from loki.tools import CaseInsensitiveDict, OrderedSet
from loki.types import BasicType, DerivedType, SymbolAttributes
from pymbolic.primitives import Expression

_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset, OrderedSet)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, CaseInsensitiveDict)}


class _Unfit(Exception):
    pass


class _Partial(dict):  # type: ignore[type-arg]
    """Data of which some keys were lost. Asking for one is an error, lest a pass take it for absent."""

    lost: dict[str, str]

    def _check(self, key: Any) -> None:
        if repr(key) in self.lost and not super().__contains__(key):
            raise LookupError(
                f"trafo_data[{key!r}] held {self.lost[repr(key)]}, which cannot be carried past a native step; "
                "put the two Loki steps next to each other"
            )

    def __missing__(self, key: Any) -> Any:
        self._check(key)
        raise KeyError(key)

    def __contains__(self, key: Any) -> bool:
        self._check(key)
        return super().__contains__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        self._check(key)
        return super().get(key, default)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        self._check(key)
        return super().setdefault(key, default)


def saved(scheduler: Any) -> dict[str, Any]:
    found = {}
    for item in (*scheduler.items, *scheduler.file_graph.items):
        kept, lost = [], dict(getattr(item.trafo_data, "lost", {}))
        for key, value in item.trafo_data.items():
            try:
                kept.append([_encoded(key), _encoded(value)])
            except (_Unfit, RecursionError) as error:
                lost[repr(key)] = str(error) if isinstance(error, _Unfit) else "a cycle"
        if kept or lost:
            found[item.name] = {"kept": kept, "lost": lost}
    return found


def restore(data: dict[str, Any], scheduler: Any) -> None:
    items = scheduler.item_factory.item_cache
    for name, entry in data.items():
        if name in items:
            restored = items[name].trafo_data = _Partial()
            restored.lost = dict(entry["lost"])
            for key, value in entry["kept"]:
                try:
                    restored[_decoded(key, items)] = _decoded(value, items)
                except _Unfit as error:
                    restored.lost[repr(_decoded(key, items))] = str(error)


def _encoded(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if _SEQUENCES.get(kind.__name__) is kind:
        members = [_encoded(each) for each in value]
        return [kind.__name__, sorted(members, key=repr) if kind in (set, frozenset) else members]
    if _MAPPINGS.get(kind.__name__) is kind or kind is defaultdict:
        pairs = [[_encoded(key), _encoded(each)] for key, each in value.items()]
        if kind is not defaultdict:
            return [kind.__name__, pairs]
        if value.default_factory in (list, set, dict, int):
            return ["defaultdict", pairs, _encoded(value.default_factory())]
    if isinstance(value, Path):
        return ["path", str(value)]
    if isinstance(value, Item):
        return ["item", value.name]
    if isinstance(value, (Subroutine, Module)):
        return ["unit", _item_name(value)]
    if isinstance(value, BasicType):
        return ["basic", value.name]
    if isinstance(value, DerivedType):
        return ["derived", value.name]
    if isinstance(value, SymbolAttributes):
        return ["type", _encoded({name: each for name, each in vars(value).items() if name != "source"})]
    if isinstance(value, (symbols.MetaSymbol, symbols.DeferredTypeSymbol)):
        parts = {"name": value.name, "parent": value.parent, "dimensions": getattr(value, "dimensions", None)}
        scope = value.scope if isinstance(value.scope, (Subroutine, Module)) else None
        return ["variable", _encoded({**parts, "scope": scope}), _encoded(value.type)]
    if isinstance(value, symbols.Range):
        return ["range", kind.__name__, _encoded(value.children)]
    if isinstance(value, Expression):
        return ["expression", fgen(value)]
    raise _Unfit(f"a {kind.__name__}")


def _decoded(value: Any, items: Any) -> Any:
    if not isinstance(value, list):
        return value
    kind, content, *rest = value
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](_decoded(each, items) for each in content)
    if kind in _MAPPINGS or kind == "defaultdict":
        pairs = [(_decoded(key, items), _decoded(each, items)) for key, each in content]
        return defaultdict(type(_decoded(rest[0], items)), pairs) if rest else _MAPPINGS[kind](pairs)
    if kind in ("item", "unit"):
        item = items.get(content)
        if item is None or (kind == "unit" and isinstance(item, ExternalItem)):
            raise _Unfit(f"`{content}`, now renamed or gone")
        return item if kind == "item" else item.ir
    if kind == "type":
        return SymbolAttributes(**_decoded(content, items))
    if kind == "variable":
        parts = _decoded(content, items)
        # Giving a type would overwrite the one that the scope has from the code as it is now.
        declared = parts["scope"] is not None and parts["scope"].symbol_attrs.lookup(parts["name"])
        return symbols.Variable(**parts, type=None if declared else _decoded(rest[0], items))
    if kind == "range":
        return getattr(symbols, content)(_decoded(rest[0], items))
    return {"path": Path, "basic": BasicType.__getitem__, "derived": DerivedType, "expression": parse_expr}[kind](
        content
    )


def _item_name(unit: Any) -> str:
    if isinstance(unit, Module):
        return str(unit.name.lower())
    return f"{_item_name(unit.parent) if unit.parent else ''}#{unit.name.lower()}"
