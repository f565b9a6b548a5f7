"""Searches of all the sources that also see what their included files hold."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from loki_offload.analysis.names.scopes import Scopes
from loki_offload.analysis.sources import Sources, words_in
from loki_offload.fortran.nodes import Construct, Statement
from loki_offload.fortran.source import Source
from loki_offload.fortran.statements import Include

_INCLUDE = re.compile(r"""^[ \t]*(?:\#[ \t]*)?include[ \t]*["'<](.+?)["'>]""", re.I | re.M)


def mentioning_anywhere(sources: Sources, names: Iterable[str]) -> dict[str, list[Path]]:
    """As `Sources.mentioning`, but a source also has the names in the files that it includes, at any depth."""
    wanted = set(names)
    if not wanted:
        return {}
    found = sources.mentioning(wanted)

    def included_by(source: Source) -> list[Path]:
        paths = (sources.find_include(name, str(source.path)) for name in _INCLUDE.findall(source.text))
        return [path for path in paths if path]

    @cache
    def header(path: Path) -> tuple[set[str], list[Path]]:
        source = sources.included[path]
        return wanted.intersection(words_in(source)), included_by(source)

    for path, source in {**sources.originals, **sources.edited}.items():
        headers, inside = included_by(source), set[str]()
        for each in headers:
            words, further = header(each)
            inside |= words
            headers += [other for other in further if other not in headers]
        for name in sorted(inside):
            if path not in found.setdefault(name, []):
                found[name].append(path)
    return found


def statements_anywhere(unit: Construct, scopes: Scopes, around: tuple[Path, ...] = ()) -> Iterator[Statement]:
    """Those of a unit, of the units in it and of the files that they include."""
    for element in unit.walk():
        if isinstance(element, Statement):
            yield element
        elif isinstance(element, Construct) and element.is_unit and element is not unit:
            yield from statements_anywhere(element, scopes, around)
        file = scopes.included(element, scopes.around(element)) if isinstance(element, Include) else None
        if file and file.source.path not in around:
            yield from statements_anywhere(file, scopes, (*around, file.source.path))
