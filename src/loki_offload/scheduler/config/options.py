"""Turning configuration values into the typed options of a dataclass."""

from __future__ import annotations

import collections.abc
import dataclasses
import enum
import re
import types
import typing
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from loki_offload.diagnostics import Diagnostic, Refusal, suggest
from loki_offload.passes.context import Dimension
from loki_offload.scheduler.config.tree import Value

T = TypeVar("T")
PLACEHOLDER = re.compile(r"%dimensions\.([^%]*)%", re.I)
SEQUENCES = (tuple, list, set, frozenset, collections.abc.Sequence, collections.abc.Collection)
MAPPINGS = (dict, collections.abc.Mapping)
UNIONS = (typing.Union, types.UnionType)
_SCALARS = {bool: "true or false", int: "a whole number", float: "a number", str: "a name", Path: "a path"}


def option_types(kind: Any) -> dict[str, Any]:
    """The options of a pass, or the keys of a section, with their types."""
    fields = [field for field in dataclasses.fields(kind) if field.init]
    try:
        hints = typing.get_type_hints(kind)
    except NameError:  # a type that is imported only for the type checker
        hints = {}
    return {field.name: hints.get(field.name, Any) for field in fields}


def option_docs(kind: type[Any]) -> dict[str, str]:
    """The docstrings under the fields of a class and its bases. Python keeps those only in the source."""
    import ast
    import inspect
    import textwrap

    docs: dict[str, str] = {}
    for base in filter(dataclasses.is_dataclass, reversed(kind.__mro__)):
        for member in vars(base).get("_options_from", ()):  # the passes of a named pipeline
            docs = option_docs(member) | docs
        with suppress(OSError, TypeError, SyntaxError):  # a plug-in may have no source
            body = getattr(ast.parse(textwrap.dedent(inspect.getsource(base))).body[0], "body", [])
            for pair in pairwise(body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                        docs[name] = " ".join(text.split())
    return docs


def default_of(field: dataclasses.Field[Any]) -> Any:
    """An option's default, or `dataclasses.MISSING` if it must be given."""
    return field.default if field.default_factory is dataclasses.MISSING else field.default_factory()


def describe(hint: Any) -> str:
    """A type in the words of a configuration file."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Literal:
        return " or ".join(f"`{str(each).lower() if isinstance(each, bool) else each}`" for each in arguments)
    if origin in UNIONS:
        return " or ".join(describe(each) for each in arguments if each is not types.NoneType)
    if origin in SEQUENCES:
        count = f" of {len(arguments)}" if _has_fixed_length(hint) else ""
        if arguments[:1] == (str,):
            return f"a list{count}{'' if count else ' of'} names"
        return f"a list{count}" + (f", each {describe(arguments[0])}" if arguments else "")
    if hint is Dimension:
        return "a dimension, as '%dimensions.<name>%'"
    if origin in MAPPINGS or dataclasses.is_dataclass(hint):
        return "a table"
    if isinstance(hint, enum.EnumType):
        return " or ".join(f"`{name.lower()}`" for name in hint.__members__)
    return _SCALARS.get(hint, "any value")


class Converter:
    """Every method raises a Refusal with all the faults that it finds."""

    def __init__(self, dimensions: Mapping[str, Dimension]) -> None:
        self._dimensions = dimensions

    def build(self, kind: type[T], given: Value, owner: str, noun: str = "option", base: T | None = None) -> T:
        """An instance with these options: a new one, or a changed copy of `base`."""
        options = self.options(kind, given, owner, noun)
        fields = dataclasses.fields(kind)  # type: ignore[arg-type]
        missing = [each.name for each in fields if each.init and default_of(each) is dataclasses.MISSING]
        if base is None and (missing := [name for name in missing if name not in options]):
            message = f"{owner} needs the {noun} `{missing[0]}`"
            way_out = f"add `{missing[0]}`: {describe(option_types(kind)[missing[0]])}"
            raise Refusal(Diagnostic("missing-option", message, given.place, way_out))
        try:
            return kind(**options) if base is None else dataclasses.replace(base, **options)  # type: ignore[type-var]
        except (ValueError, TypeError) as error:
            named = [(found.start(), name) for name in options if (found := re.search(rf"\b{name}\b", str(error)))]
            place = given.table[min(named)[1]].location if named else given.place
            way_out = f"correct the {noun}" + ("; `loki-transform passes` describes each" if noun == "option" else "")
            raise Refusal(Diagnostic("bad-option", f"{owner}: {error}", place, way_out)) from None

    def options(self, kind: Any, given: Value, owner: str, noun: str = "option") -> dict[str, Any]:
        hints = option_types(kind)
        options, problems = {}, []
        for name, value in table_of(given, f"the {noun}s of {owner}").items():
            try:
                if name in hints:
                    options[name] = self.convert(value, hints[name], name)
                else:
                    message = f"{owner} has no {noun} `{name}`"
                    problems.append(Diagnostic(f"unknown-{noun}", message, value.place, suggest(name, hints)))
            except Refusal as refusal:
                problems += refusal.diagnostics
        if problems:
            raise Refusal(*problems)
        return options

    def convert(self, value: Value, hint: Any, name: str) -> Any:
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if hint is Value:
            return value
        if origin in UNIONS:
            return self._one_of(value, hint, name)
        if origin is Literal:
            return _choice(value, {each: each for each in arguments}, hint, name)
        if isinstance(hint, enum.EnumType):
            return _choice(value, dict(hint.__members__), hint, name)
        if origin in SEQUENCES and not isinstance(value.data, dict):
            return self._sequence(value, hint, name)
        if origin in MAPPINGS:
            inner = arguments[1] if arguments else Any
            return {key: self.convert(each, inner, key) for key, each in table_of(value, f"`{name}`").items()}
        if hint is Dimension and value.text:
            found = PLACEHOLDER.fullmatch(value.text.strip())
            return self._dimension(found[1] if found else value.text, value)
        if hint is not Dimension and isinstance(hint, type) and dataclasses.is_dataclass(hint):
            return self.build(hint, value, f"`{name}`", "key")
        if hint is str and value.text is not None:
            return value.text
        if hint is Path and value.text and value.text.isprintable():
            return value.location.path.parent / value.text
        if type(value.data) is hint or (hint is float and type(value.data) is int):
            return value.data
        if hint in _SCALARS or hint is Dimension or origin in SEQUENCES:
            raise Refusal(_wrong_type(value, hint, name))
        return self.untyped(value)

    def untyped(self, value: Value) -> Any:
        """A value as Loki takes it: plain, but with dimensions for the placeholders in a string."""
        names = PLACEHOLDER.findall(value.data) if isinstance(value.data, str) else []
        found = tuple(self._dimension(name, value) for name in names)
        return (found[0] if len(found) == 1 else found) if found else value.plain()

    def _one_of(self, value: Value, hint: Any, name: str) -> Any:
        choices = [each for each in get_args(hint) if each is not types.NoneType]
        if value.data is None and len(choices) < len(get_args(hint)):
            return None
        problems = []
        # The type that the value already has goes first, so that 4 is a number in `str | int`.
        for choice in sorted(choices, key=lambda each: each is not type(value.data)):
            try:
                return self.convert(value, choice, name)
            except Refusal as refusal:
                problems.append(refusal)
        exact = [each for each in problems if each.diagnostics[0].code != "wrong-type" or len(problems) == 1]
        raise exact[0] if exact else Refusal(_wrong_type(value, hint, name))

    def _sequence(self, value: Value, hint: Any, name: str) -> Any:
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        items = value.items
        if arguments[:1] == (Dimension,) and len(names := PLACEHOLDER.findall(value.text or "")) > 1:
            items = [dataclasses.replace(value, data=each) for each in names]
        if _has_fixed_length(hint) and len(items) != len(arguments):
            raise Refusal(_wrong_type(value, hint, name))
        hints = arguments if _has_fixed_length(hint) else (arguments[:1] or (Any,)) * len(items)
        converted = [self.convert(item, each, name) for item, each in zip(items, hints, strict=True)]
        return (origin if origin in (list, set, frozenset) else tuple)(converted)

    def _dimension(self, name: str, value: Value) -> Dimension:
        if name.lower() not in self._dimensions:
            way_out = suggest(name, self._dimensions) if self._dimensions else "define it under `dimensions`"
            raise Refusal(value.error("unknown-dimension", f"no dimension is named `{name}`", way_out))
        return self._dimensions[name.lower()]


def table_of(value: Value, what: str) -> dict[str, Value]:
    """The entries of a value that must be a table, or empty."""
    if value.data is not None and not isinstance(value.data, dict):
        message = f"{what} must be a table, not {_shown(value)}"
        raise Refusal(value.error("wrong-type", message, "write `key: value` in YAML, or `key = value` in TOML"))
    return value.table


def _choice(value: Value, choices: dict[Any, Any], hint: Any, name: str) -> Any:
    words = {key.lower(): result for key, result in choices.items() if isinstance(key, str)}
    if value.text and value.text.lower() in words:
        return words[value.text.lower()]
    for key, result in choices.items():
        if type(key) is type(value.data) and key == value.data:
            return result
    if isinstance(value.data, str) and words:
        raise Refusal(value.error("bad-option", f"`{name}` cannot be `{value.data}`", suggest(value.data, words)))
    raise Refusal(_wrong_type(value, hint, name))


def _has_fixed_length(hint: Any) -> bool:
    return get_origin(hint) is tuple and bool(get_args(hint)) and get_args(hint)[-1] is not Ellipsis


def _wrong_type(value: Value, hint: Any, name: str) -> Diagnostic:
    quoted = isinstance(value.data, str) and value.spelling is None and hint in (bool, int, float)
    way_out = f"write {describe(hint)}" + (", without quotes" if quoted else "")
    return value.error("wrong-type", f"`{name}` cannot be {_shown(value)}", way_out)


def _shown(value: Value) -> str:
    if isinstance(value.data, list):
        return f"a list of {len(value.data)}"
    if isinstance(value.data, dict):
        return "a table"
    return "empty" if value.is_empty else f"`{value.spelling or repr(value.data)}`"
