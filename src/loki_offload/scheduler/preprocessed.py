"""Preprocessing that is remembered in the store, as a list of the pieces that the text is made of."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from loki_offload.analysis.store import Store
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran.source import Origin, Origins, Source
from loki_offload.hashing import fingerprint


def preprocessed(
    source: Source,
    defines: Sequence[str],
    folders: Sequence[Path],
    included: dict[Path, Source],
    warnings: list[Diagnostic],
    store: Store,
) -> Source:
    """As `preprocess`. A result that came with warnings is not kept."""
    key = "cpp-" + fingerprint(ascii((str(source.path), list(defines), list(map(str, folders)))), source.text)
    if known := store.get(key):
        paths = [Path(name) for name in known["headers"]]
        included.update({path: Source.read(path) for path in paths if path not in included})
        return _assembled(known["pieces"], [source, *(included[path] for path in paths)])

    from loki_offload.fortran.preprocess import preprocess

    headers: dict[Path, Source] = {}
    absent: set[str] = set()
    own_warnings: list[Diagnostic] = []
    try:
        result = preprocess(source, defines, folders, headers, own_warnings, absent)
    finally:
        warnings += [each for each in own_warnings if each not in warnings]
        included.update({path: header for path, header in headers.items() if path not in included})
        store.absent.update(absent)
    if not own_warnings:
        value = {"headers": list(map(str, headers)), "pieces": _pieces(result, [source, *headers.values()])}
        store.put(key, value, files=[*headers, *sorted(absent)])
    return result


def _pieces(result: Source, parts: list[Source]) -> list[list[Any]] | None:
    """For each origin: which part, the offset there, whether it is a copy, and its text or just the length of that."""
    if result is parts[0]:
        return None
    numbers = {part: number for number, part in enumerate(parts)}
    ends = [*(origin.start for origin in result.origins), len(result.text)][1:]
    pieces = []
    for (start, part, offset, copied), end in zip(result.origins, ends, strict=False):
        text = result.text[start:end]
        pieces.append([numbers[part], offset, copied, len(text) if part.text.startswith(text, offset) else text])
    return pieces


def _assembled(pieces: list[list[Any]] | None, parts: list[Source]) -> Source:
    if pieces is None:
        return parts[0]
    texts, origins, length = [], [], 0
    for number, offset, copied, content in pieces:
        origins.append(Origin(length, parts[number], offset, copied))
        texts.append(content if isinstance(content, str) else parts[number].text[offset : offset + content])
        length += len(texts[-1])
    return replace(parts[0], text="".join(texts), origins=Origins(origins))
