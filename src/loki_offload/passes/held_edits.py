"""The edits of a step, which must all wait until it has ended without an error."""

from __future__ import annotations

import marshal
import zlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from loki_offload.fortran.edits import Edit
from loki_offload.fortran.source import Source
from loki_offload.passes.task_records import packed, unpacked

_MOST_PLAIN, _WORTH_COMPRESSING = 100_000, 20


class HeldEdits:
    """A step may make a million edits to a large model. Past some number they are compressed, file by file."""

    def __init__(self, edits: Iterable[Edit]) -> None:
        self._batches: dict[Source, list[list[Edit] | bytes]] = {}
        count = 0
        for source, group in groupby(edits, attrgetter("source")):
            batch = list(group)
            count += len(batch)
            is_due = count > _MOST_PLAIN and len(batch) >= _WORTH_COMPRESSING and all(map(_is_plain, batch))
            held = zlib.compress(marshal.dumps(list(map(packed, batch))), 1) if is_due else batch
            self._batches.setdefault(source, []).append(held)

    def take(self) -> Iterator[tuple[Source, list[Edit]]]:
        """Each file's are let go in turn, so that the next file's text can have their memory."""
        for source in list(self._batches):
            edits: list[Edit] = []
            for held in self._batches.pop(source):
                edits += unpacked(marshal.loads(zlib.decompress(held)), source) if isinstance(held, bytes) else held
            yield source, edits


def _is_plain(edit: Edit) -> bool:
    return edit.copied_from is None and type(edit.text) is str and all(map(_is_plain, edit.needs))
