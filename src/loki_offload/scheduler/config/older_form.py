"""Loki's older form of configuration, with lists of tables that hold their names: `[[routine]]`, `[[dimension]]`."""

from __future__ import annotations

from dataclasses import replace

from loki_offload.diagnostics import Diagnostic
from loki_offload.scheduler.config.tree import Value, duplicate_key

_SECTIONS = {"routine": "routines", "dimension": "dimensions"}


def in_todays_form(root: Value, problems: list[Diagnostic]) -> Value:
    sections = dict(root.table)
    for old, new in _SECTIONS.items():
        # A table of this name is a typing mistake, and a section that is no table has a message of its own.
        if old not in sections or not isinstance(sections[old].data, list):
            continue
        listed = sections.pop(old)
        section = sections.get(new, replace(listed, data={}))
        entries = dict(section.table)
        for entry in listed.items:
            keys = dict(entry.table)
            if (name := keys.pop("name", None)) is None or not name.text:
                message, way_out = f"this `{old}` has no name", "give it one, as in `name = 'NAME'`"
                problems.append((name or entry).error("wrong-type", message, way_out))
            elif name.text in entries:
                problems.append(duplicate_key(name.text, name.location, entries[name.text].place))
            else:
                entries[name.text] = Value(keys, entry.location, name.location)
        sections[new] = (
            replace(section, data=entries) if isinstance(section.data, dict) or section.is_empty else section
        )
    return replace(root, data=sections)
