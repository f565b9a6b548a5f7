"""The reference part of the manual: the pages of `catalogue/`, filled in with what the code itself can tell.

A line such as `<!-- options DataOffload -->` in a page stands for the table of that name in `tables`.
"""

from __future__ import annotations

import re
from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from loki_offload.reference import tables

_CATALOGUE = Path(__file__).with_name("catalogue")
_ENTRY = re.compile(r"^### (`.*)\n(?:(?!#{1,3} ).*\n)*", re.M)


def topics() -> dict[str, Path]:
    """The pages, by their paths without the suffix."""
    return {path.relative_to(_CATALOGUE).with_suffix("").as_posix(): path for path in sorted(_CATALOGUE.rglob("*.md"))}


def page(topic: str, commands: Mapping[str, ArgumentParser]) -> str:
    makers: dict[str, Callable[..., str]] = {
        "pages": _pages,
        "commands": partial(tables.commands, commands),
        "flags": partial(tables.flags, commands),
        "passes": tables.passes,
        "options": tables.options,
        "keys": tables.keys,
        "limits": tables.limits,
        "suffixes": tables.suffixes,
        "replaced": tables.replaced,
        "aborts": tables.usual_aborts,
        "spellings": tables.spellings,
        "steps": tables.steps,
    }
    mark = re.compile(rf"^<!-- ({'|'.join(makers)})\b(.*)-->$", re.M)
    return mark.sub(lambda found: makers[found[1]](*found[2].split()), topics()[topic].read_text())


def _pages() -> str:
    """The titles, as links. Those of the passes stand under their index, and the diagnostics' index stands alone."""
    lines = []
    for topic, path in topics().items():
        folder, _, name = topic.rpartition("/")
        is_inner = bool(folder) and name != "README"
        if topic != "README" and not (is_inner and folder == "diagnostics"):
            title = path.read_text().partition("\n")[0].removeprefix("# ")
            lines.append(f"{'  ' * is_inner}- [{title}]({topic}.md)")
    return "\n".join(lines)


def diagnostics() -> dict[str, str]:
    """The entry for each code. One entry may have several."""
    texts = (path.read_text() for topic, path in topics().items() if topic.startswith("diagnostics/"))
    entries = (found for text in texts for found in _ENTRY.finditer(text))
    return {code: found[0] for found in entries for code in re.findall(r"`([a-z0-9-]+)`", found[1])}
