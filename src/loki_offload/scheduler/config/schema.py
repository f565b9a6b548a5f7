"""The JSON Schema of a configuration, made from the classes that the reader checks against."""

from __future__ import annotations

import dataclasses
import enum
import inspect
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from loki_offload.diagnostics import Diagnostic
from loki_offload.passes import Dimension, registry
from loki_offload.scheduler.config.configuration import PIPELINE_KEYS
from loki_offload.scheduler.config.files import FORMAT_VERSION
from loki_offload.scheduler.config.options import MAPPINGS, SEQUENCES, UNIONS, default_of, option_docs, option_types
from loki_offload.scheduler.config.plug_ins import registered_passes
from loki_offload.scheduler.config.sections import (
    IDLE_ITEM_KEYS,
    IDLE_OPTIONS,
    LOKI_ITEM_KEYS,
    DimensionKeys,
    FrontendKeys,
    ItemKeys,
    LokiKeys,
    StepKeys,
    WriterOptions,
)
from loki_offload.scheduler.config.steps import REPLACED, WRITER
from loki_offload.scheduler.config.tree import Value

Schema = dict[str, Any]
_TYPES = {
    bool: "boolean", int: "integer", float: "number", str: "string", Path: "string", Dimension: "string",
    type(None): "null",
}  # fmt: skip
_TABLE = ["object", "null"]


def json_schema(warnings: list[Diagnostic]) -> Schema:
    """`warnings` gains one for each plug-in that cannot be loaded."""
    passes = registered_passes(registry.names(), warnings)
    options = {name: _keys(step if isinstance(step, type) else type(step)) for name, step in passes.items()}
    for name in REPLACED.values():
        options.get(name, {"properties": {}})["properties"] |= {key: {"deprecated": True} for key in IDLE_OPTIONS}
    by_name = {name: _ref(f"options-{name}") for name in passes}
    item = _keys(ItemKeys)
    item["properties"] |= {key: {"description": "Read by Loki's passes."} for key in LOKI_ITEM_KEYS}
    item["properties"] |= {key: {"deprecated": True} for key in IDLE_ITEM_KEYS}
    item["properties"]["options"] = {"type": _TABLE, "properties": by_name, "additionalProperties": {"type": _TABLE}}
    item["additionalProperties"] = True  # for the user's own passes
    step = {**_keys(StepKeys), "allOf": [_options_if(name, named_by_class=True) for name in passes]}
    steps = {name: {"allOf": [_ref("step"), _options_if(name, named_by_class=False)]} for name in passes}
    steps[WRITER] = {"allOf": [_ref("step"), {"properties": {"options": _keys(WriterOptions)}}]}
    listed = {
        "anyOf": [
            {"type": "string", "examples": list(passes)},
            {"type": "object", "minProperties": 1, "maxProperties": 1, "properties": by_name},
        ]
    }
    pipeline_keys = {"transformations": _one_or_more(_ref("listed")), "directive": _schema(PIPELINE_KEYS["directive"])}
    pipeline = {"anyOf": [_closed(pipeline_keys), {"type": "array", "items": _ref("listed")}, {"type": "string"}]}
    sections = {
        "version": {"type": "integer", "minimum": 1, "maximum": FORMAT_VERSION},
        "extends": {**_schema(tuple[str, ...]), "description": "Configurations that this one overrides."},
        "kernels": {**_schema(tuple[str, ...]), "description": "Per-kernel files, or folders or patterns of them."},
        "default": _ref("item"),
        "routines": _each(_ref("item")),
        "dimensions": _each(_keys(DimensionKeys)),
        "transformations": {**_each(_ref("step")), "properties": steps},
        "pipelines": _each(pipeline),
        "frontend_args": _each(_keys(FrontendKeys)),
        "loki": _keys(LokiKeys),
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "loki-offload configuration",
        **_closed(sections),
        "patternProperties": {"^x-": {}},
        "$defs": {"item": item, "step": step, "listed": listed, **{f"options-{k}": v for k, v in options.items()}},
    }


def _options_if(name: str, named_by_class: bool) -> Schema:
    """A step takes a pass's options if it selects that pass rather than Loki's or a plug-in's."""
    module = {"pattern": r"^loki(\.|$)"} if name in REPLACED.values() else False
    keys = {"classname": {"enum": [name, f"{name}Transformation"]}, "module": module, "engine": {"const": "native"}}
    test = {"properties": keys, "required": ["classname"] if named_by_class else []}
    return {"if": test, "then": {"properties": {"options": _ref(f"options-{name}")}}}


def _keys(kind: type[Any]) -> Schema:
    properties = {name: _schema(hint) for name, hint in option_types(kind).items()}
    for field in dataclasses.fields(kind):
        if field.name in properties and isinstance(default := default_of(field), str | int | float):
            properties[field.name]["default"] = default
    for name, text in option_docs(kind).items():
        properties.get(name, {})["description"] = text
    return {"description": inspect.getdoc(kind), **_closed(properties)}


def _schema(hint: Any) -> Schema:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in UNIONS:
        return {"anyOf": [_schema(each) for each in arguments]}
    if origin is Literal or isinstance(hint, enum.EnumType):
        choices = arguments or [name.lower() for name in hint.__members__]
        return {"enum": [*choices, *(each.upper() for each in choices if isinstance(each, str))]}
    if origin is tuple and arguments and arguments[-1] is not Ellipsis:
        count = len(arguments)
        return {"type": "array", "prefixItems": [*map(_schema, arguments)], "minItems": count, "maxItems": count}
    if origin in SEQUENCES:
        return _one_or_more(_schema(arguments[0]) if arguments else {})
    if origin in MAPPINGS:
        return _each(_schema(arguments[1]) if arguments else {})
    if hint in _TYPES:
        return {"type": _TYPES[hint]}
    return _keys(hint) if isinstance(hint, type) and hint is not Value and dataclasses.is_dataclass(hint) else {}


def _closed(properties: Schema) -> Schema:
    return {"type": _TABLE, "properties": properties, "additionalProperties": False}


def _each(entry: Schema) -> Schema:
    return {"type": _TABLE, "additionalProperties": entry}


def _one_or_more(element: Schema) -> Schema:
    return {"anyOf": [{"type": "array", "items": element}, element]}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}
