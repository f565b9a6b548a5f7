"""Finds the arrays that fields wrap. Models often leave out the TARGET that Fortran demands of them."""

from __future__ import annotations

import re

from loki_offload.analysis import Variable, components, symbols_on_path, types_within
from loki_offload.passes import Context
from loki_offload.transformations.notes import plain_data

_DATA = re.compile(r"\bdata\s*=(?![=>])(?=([^=]{1,200}))")
_SKIPPED = re.compile(r"!.*|[\s&]")
_SUBSCRIPTS = re.compile(r"\([^()]*\)")


@plain_data
class Wrapped:
    """The fact that a file gives FIELD_NEW a variable or member as its DATA. The subject is its name."""

    path: str


def note_wrapped(context: Context) -> None:
    """It goes by the text, so that no file is parsed for this."""
    context.facts.forget(Wrapped)
    for path, source in context.project.sources.originals.items():
        text = source.text.lower()
        for name in dict.fromkeys(map(_last_name, _DATA.findall(text))) if "field_new" in text else ():
            context.facts.add(name, Wrapped(str(path)))


def is_wrapped(variable: Variable, context: Context) -> bool:
    """Also if it is an object with such a member. Members and module variables go by their names alone."""
    root, leaf = variable.root, symbols_on_path(variable)[-1]
    if leaf and leaf.is_derived:
        names = (name for kind in types_within(leaf) for name in components(kind, context.project.scopes))
        return any(context.facts.has(Wrapped, name) for name in names)
    found = context.facts.find(Wrapped, variable.members[-1] if variable.members else root.name)
    return any(variable.members or root.is_global or each.path == str(root.owner.source.path) for each in found)


def _last_name(argument: str) -> str:
    text, count = _SKIPPED.sub("", argument), 1
    while count:
        text, count = _SUBSCRIPTS.subn("", text)
    return re.split(r"[^\w%]", text)[0].rpartition("%")[2]
