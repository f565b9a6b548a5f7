"""Says which parts of the code a piece of work may have something to do in. The others get no task for it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from loki_offload.fortran import Source

W = TypeVar("W", bound=Callable[..., Any])
_SPLIT_WORD = re.compile(r"\\\s*$", re.M), re.compile(r"&(?<=\w&)\s*(?:!.*\s*)*&\w")  # over two lines


def only_for_drivers(work: W) -> W:
    vars(work)["needs_driver"] = True
    return work


def only_with(*words: str) -> Callable[[W], W]:
    """For work on a construct that cannot be written without one of some words."""

    def marked(work: W) -> W:
        vars(work)["words"] = words
        return work

    return marked


def concerns(work: Callable[..., object], has_driver: bool, sources: Iterable[Source]) -> bool:
    if words := getattr(work, "words", ()):
        return any(_may_have(source, words) for source in sources)
    return has_driver or not hasattr(work, "needs_driver")


def _may_have(source: Source, words: Iterable[str]) -> bool:
    text = source.text.lower()
    return source.fixed_form or any(word in text for word in words) or any(split.search(text) for split in _SPLIT_WORD)
