"""The order in which a compiler has to see Fortran files."""

from __future__ import annotations

import graphlib
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import TypeVar

from loki_offload.diagnostics import Diagnostic, Refusal

P = TypeVar("P", bound=PurePath)

_START = r"(?:^\ufeff?|[;\r])[ \t\f]*(?:!\$[ \t]+)?"
_GAP = r"[ \t]*(?:&[^\n]*\n\s*(?:![^\n]*\n\s*)*&?[ \t]*)*"
_MODULE = re.compile(rf"{_START}module{_GAP}(\w+)[ \t]*(?=[!;\r]|$)", re.M)
_SUBMODULE = re.compile(rf"{_START}submodule\s*\(\s*(\w+)\s*(?::\s*(\w+)\s*)?\)\s*(\w+)", re.M)
_USE = re.compile(rf"{_START}use(?:\b|(?=\w+[ \t]*(?:,|\r|$))){_GAP}(?:,\s*\w+\s*)?(?:::)?{_GAP}(\w+)", re.M)
_INCLUDE = re.compile(r"""^\s*#?\s*include\s*["'<]([^"'>]+)""", re.M | re.I)


def in_module_order(sources: Mapping[P, str], headers: Mapping[P, str]) -> list[P]:
    """The sources, each after those whose modules it uses, itself or in a file that it includes."""
    included = {path.name.lower(): text.lower() for path, text in {**headers, **sources}.items()}
    texts = {path: _with_includes(text.lower(), included) for path, text in sources.items()}
    home = {name: path for path, text in texts.items() for name in _defined(text)}
    needs = {path: sorted({home.get(name, path) for name in _needed(text)} - {path}) for path, text in texts.items()}
    try:
        return list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        message = "these files use each other's modules: " + " -> ".join(map(str, error.args[1]))
        way_out = "break the cycle, or give a build of your own with --build-command"
        raise Refusal(Diagnostic("module-cycle", message, None, way_out)) from None


def included_names(text: str) -> list[str]:
    return _INCLUDE.findall(text)


def _with_includes(text: str, included: Mapping[str, str]) -> str:
    parts, seen = [text], set[str]()
    for part in parts:
        names = {PurePath(name).name for name in included_names(part)} - seen
        seen |= names
        parts += [included[name] for name in names if name in included]
    return "\n".join(parts)


def _defined(text: str) -> list[str]:
    return [*_MODULE.findall(text), *(f"{root}:{name}" for root, _, name in _SUBMODULE.findall(text))]


def _needed(text: str) -> list[str]:
    parents = (f"{root}:{parent}" if parent else root for root, parent, _ in _SUBMODULE.findall(text))
    return [*_USE.findall(text), *parents]
