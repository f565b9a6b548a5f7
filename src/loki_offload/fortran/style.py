"""The letter case and indentation that new text takes over from its surroundings."""

from __future__ import annotations

import re
from collections.abc import Iterable

from loki_offload.fortran.nodes import Construct, Element, Statement
from loki_offload.fortran.statements import Directive
from loki_offload.fortran.units import File, Routine, Unit

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|!(?!\$).*|\w+""")
_OWN_DIRECTIVE = re.compile(r"^[ \t]*[!c*]\$(loki|acc|omp)", re.I | re.M)
_KEYWORD = re.compile(r"[a-zA-Z]+")
_SPECIAL = re.compile(r"""['"!]""")
_LABEL_OR_SENTINEL = re.compile(r"[\s\d]*\d\s*|\s*[!c*]\$[\s\d]*", re.I)
_MARGIN = re.compile(r"[ \t]*")
_WIDEST_FIXED_MARGIN = 40  # so that there is room for code before column 72


def cased(near: Element, text: str) -> str:
    """Text written in lower case, raised if the code near it is in upper case. Strings and macros are kept."""
    if text.startswith("#"):
        return text
    unit = near if isinstance(near, Unit) else near.enclosing(Routine) or near.enclosing(Unit)
    keyword = _KEYWORD.match((unit or near).first.code)
    sample = keyword[0] if keyword else ""
    if text.lstrip().startswith("!$") and (sentinel := _first_sentinel(near.source.text)):
        sample = sentinel
    if not sample.isupper():
        return text
    file = near.enclosing(File)
    macros = file.macros if file else {}
    if not macros and not _SPECIAL.search(text):
        return text.upper()
    return _TOKEN.sub(lambda word: word[0] if word[0][0] in "'\"!" or word[0] in macros else word[0].upper(), text)


def _first_sentinel(text: str) -> str:
    found = _OWN_DIRECTIVE.search(text, text.rfind("\n", 0, text.find("$")) + 1) if "$" in text else None
    return found[1] if found else ""


def indentation(element: Element) -> str:
    """The margin for a new statement beside an element."""
    statement = element.first
    if statement.line.kind:
        statement = _neighbour(statement)
    source = statement.source
    before = source.text[source.line_start(statement.start) : statement.start]
    margin = _MARGIN.match(before)
    assert margin
    if _LABEL_OR_SENTINEL.fullmatch(before):
        return re.sub(r"\S", " ", before)
    return margin.group() if not source.fixed_form or "\t" in margin.group() else margin.group().ljust(6)


def indent_step(near: Element) -> str:
    """What the code near an element adds to the margin inside a construct."""
    unit = near if isinstance(near, Unit) else near.enclosing(Unit) or near
    for construct in (element for element in unit.walk() if isinstance(element, Construct)):
        if not construct.is_unit and not construct.inline and construct.body and not construct.body[0].first.line.kind:
            outer, inner = indentation(construct), indentation(construct.body[0])
            if inner.startswith(outer) and inner != outer:
                return inner[len(outer) :]
    return "  "


def laid_out(near: Element, lines: Iterable[str], margin: str) -> str:
    """Whole lines, each with its line break. Two blanks at the start of a given line stand for one level."""
    source, step, result = near.source, "", []
    for line in lines:
        code = line.lstrip()
        levels = (len(line) - len(code)) // 2
        step = step or (indent_step(near) if levels else "")
        flush_left = code.startswith("#") or (source.fixed_form and code.startswith("!$"))
        if source.fixed_form and code.startswith("!$ "):
            code = "!$    " + code[3:]
        lead = "" if flush_left or not code else margin + step * levels
        result.append((lead[:_WIDEST_FIXED_MARGIN] if source.fixed_form else lead) + cased(near, code))
    return "".join(line + source.newline(near.start) for line in result)


def _neighbour(statement: Statement) -> Statement:
    """Directives often stand at the left edge, so they take the margin of the code that they belong to."""
    body = statement.branch.body if statement.branch else []
    index = body.index(statement) if statement in body else 0
    before, after = body[:index][::-1], body[index:]
    closes = isinstance(statement, Directive) and statement.mask.startswith("end")
    nearby = (element.first for element in ([*before, *after] if closes else [*after, *before]))
    return next((each for each in nearby if not each.line.kind), statement)
