"""Has workers digest the files that the call tree is likely to reach.

They only fill the store. The run then goes on as it would have, so its result cannot depend on their number.
"""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from loki_offload.analysis.incremental.digest_cache import DigestCache
from loki_offload.analysis.selection import Selection, listed
from loki_offload.analysis.sources import Sources
from loki_offload.analysis.store import joined_entries, split_entries
from loki_offload.scheduler.jobserver import Slots
from loki_offload.scheduler.workers import MOST_TASKS, fan_out

_LEADS = [re.compile(rf"{word}[ \t]+([a-z_][\w$]*)") for word in ("call", "use")]
_LEAST_FILES_A_TASK = 8


def digest_in_parallel(sources: Sources, selection: Selection, slots: Slots, note: Callable[[str], None]) -> None:
    if slots.obstacle:
        note(f"running in one process: {slots.obstacle}")
        return
    paths = likely_files(sources, selection)
    count = min(len(paths) // _LEAST_FILES_A_TASK, MOST_TASKS // 2)
    if count < 2:
        note(f"running in one process: {len(paths)} files are too few to share out")
        return
    digests, store, stopwatch = DigestCache(sources), sources.store, sources.stopwatch
    finished = itertools.count(1)
    store.take_news()

    def work(task: int) -> bytes:
        stopwatch.files.clear()
        stopwatch.counts.clear()
        for path in paths[task * len(paths) // count : (task + 1) * len(paths) // count]:
            with suppress(Exception):  # any fault is met again, and reported, if the file turns out to be needed
                digests.prepare(path)
        head = json.dumps([store.take_used(), stopwatch.files, stopwatch.counts]).encode()
        return head + b"\n" + joined_entries(store.take_news())

    def take(result: bytes) -> None:
        head, _, entries = result.partition(b"\n")
        used, *tallies = json.loads(head)
        store.absorb(split_entries(entries), used)
        stopwatch.add(*tallies)
        stopwatch.position = ("analysing files", next(finished) * len(paths) // count, len(paths))

    stopwatch.counts["workers"] = workers = fan_out(count, work, take, slots)
    if workers < 2:
        cause = "the jobserver had no slot to spare" if slots.reader is not None else "no other could be started"
        note(f"ran in one process: {cause}")


def likely_files(sources: Sources, selection: Selection) -> list[Path]:
    """A guess from the words after CALL and USE. Depth first, so that neighbours in the list need the same files."""
    excluded = selection.excluded_by(selection.default)
    pending = [seed.rpartition("#")[2] for seed in selection.seeds]
    seen = set(pending)
    found: dict[Path, None] = {}
    while pending:
        for path in sources.candidates(pending.pop()):
            if path not in found:
                found[path] = None
                text = sources.originals[path].text.lower()
                names = dict.fromkeys(name for lead in _LEADS for name in lead.findall(text) if name not in seen)
                seen.update(names)
                pending += (name for name in names if not listed([name], excluded))
    return list(found)
