"""The text of a file, and the way back from edited text to the line that the user wrote."""

from __future__ import annotations

import codecs
import re
from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, count
from operator import add
from pathlib import Path
from typing import NamedTuple

from loki_offload.diagnostics import Diagnostic, Location, Refusal
from loki_offload.fortran.lazy import cached_property
from loki_offload.hashing import fingerprint

MAX_FILE_BYTES = 32 << 20
FIXED_SUFFIXES = frozenset({".f", ".for", ".ftn", ".f77", ".fpp"})
SUFFIXES = FIXED_SUFFIXES | {".f90", ".f95", ".f03", ".f08", ".f18"}
_WIDE_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
# Some models keep free form in `.F` files. A keyword in the label columns gives that away.
_ONLY_FREE = re.compile(
    r"^\ufeff? {0,4}(?:module|subroutine|function|program|use|implicit|integer|real|end)\b", re.I | re.M
)
_LINE_END = re.compile(r"\r\n?|\n")


class Origin(NamedTuple):
    """From `start` on, text is a copy of `source` from `offset`, or else new text that stands for that place."""

    start: int
    source: Source
    offset: int
    copied: bool


class Origins:
    """All those of one text, in order. A large model has millions, so they are kept in columns."""

    __slots__ = ("_copied", "_offsets", "_starts", "sources")

    def __init__(self, origins: Iterable[tuple[int, Source, int, bool]]) -> None:
        starts, sources, offsets, copied = [*zip(*origins, strict=True)] or [()] * 4
        self._starts, self._offsets, self._copied = array("i", starts), array("i", offsets), bytes(copied)
        self.sources: tuple[Source, ...] = sources

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[Origin]:
        return map(Origin, self._starts, self.sources, self._offsets, map(bool, self._copied))

    def at(self, offset: int) -> Origin:
        """The one that holds a place in the text."""
        index = max(bisect_right(self._starts, offset) - 1, 0)
        return Origin(self._starts[index], self.sources[index], self._offsets[index], bool(self._copied[index]))


@dataclass(frozen=True, eq=False)
class Source:
    """Fortran text. Bytes that are not UTF-8 are kept as surrogates, so `encode` gives the file back exactly."""

    path: Path
    text: str
    fixed_form: bool = False
    encoding: str = "utf-8"
    origins: Origins = Origins(())  # noqa: RUF009

    @classmethod
    def from_text(cls, path: Path | str, text: str) -> Source:
        """Text in the form that its suffix gives, unless that is fixed form and the text cannot be."""
        return cls(Path(path), text, Path(path).suffix.lower() in FIXED_SUFFIXES and not _ONLY_FREE.search(text))

    @classmethod
    def read(cls, path: Path) -> Source:
        try:
            with path.open("rb") as stream:
                data = stream.read(MAX_FILE_BYTES + 1)
            if len(data) > MAX_FILE_BYTES:
                message = f"it is larger than {MAX_FILE_BYTES >> 20} MiB"
                raise Refusal(Diagnostic("too-large", message, Location(path), "split it, or leave it out of --source"))
            encoding = _WIDE_ENCODINGS.get(data[:2], "utf-8")
            text = data.decode(encoding, "surrogateescape")
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            way_out = "repair the file, or move it out of the source folders"
            raise Refusal(Diagnostic("unreadable-file", f"cannot read it: {cause}", Location(path), way_out)) from None
        return replace(cls.from_text(path, text), encoding=encoding)

    def encode(self) -> bytes:
        return self.text.encode(self.encoding, "surrogateescape")

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the text, and with the places that messages about it would name."""
        earlier = dict.fromkeys(self.origins.sources)
        return fingerprint(f"{self.path} {self.fixed_form}", self.text, *(source.fingerprint for source in earlier))

    def as_origin(self) -> Source:
        """What later versions keep of it. Messages quote only the user's own text, so any other can go."""
        if not self.origins:
            return self
        stand_in = replace(self, text="")
        vars(stand_in)["fingerprint"] = self.fingerprint
        return stand_in

    @cached_property
    def line_starts(self) -> Sequence[int]:
        first = int(self.text.startswith("\ufeff"))
        if "\r" in self.text:
            return array("I", [first, *(found.end() for found in _LINE_END.finditer(self.text))])
        return array("I", [first, *map(add, accumulate(map(len, self.text.split("\n")[:-1])), count(1))])

    def line_start(self, offset: int) -> int:
        if self._is_plain and offset >= 0:
            return self.text.rfind("\n", 0, offset) + 1
        return self.line_starts[max(bisect_right(self.line_starts, offset) - 1, 0)]

    @cached_property
    def _is_plain(self) -> bool:
        """Whether line feeds alone tell where its lines start."""
        return "\r" not in self.text and not self.text.startswith("\ufeff")

    def line_end(self, offset: int) -> int:
        """Where the line that holds the offset ends, before its line break."""
        found = _LINE_END.search(self.text, offset)
        return found.start() if found else len(self.text)

    def next_line(self, offset: int) -> int:
        found = _LINE_END.search(self.text, offset)
        return found.end() if found else len(self.text)

    def newline(self, offset: int) -> str:
        """The line break in use at a place."""
        found = _LINE_END.search(self.text, offset) or _LINE_END.search(self.text)
        return found.group() if found else "\n"

    def locate(self, offset: int, width: int = 1) -> Location:
        """The place in the user's own file that an offset comes from."""
        source = self
        while source.origins:
            origin = source.origins.at(offset)
            offset = origin.offset + (offset - origin.start if origin.copied else 0)
            source = origin.source
        start = source.line_start(offset)
        line = bisect_right(source.line_starts, start)
        return Location(
            source.path, line, max(offset - start, 0) + 1, source.text[start : source.line_end(start)], width
        )
