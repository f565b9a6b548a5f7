"""Names in statements, and edits of the lists that hold them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from loki_offload.fortran import (
    Assignment,
    Declaration,
    Edit,
    Element,
    Expression,
    PointerAssignment,
    Routine,
    Statement,
    Unit,
    remove,
)
from loki_offload.fortran.brackets import is_in_brackets

# Members and keyword arguments are matched too, so that they can be told from free names.
_NAME = re.compile(r"(%\s*)?(?<![\w$])([a-z_][\w$]*)")
_BETWEEN_WORDS = {code: " " for code in range(128) if not re.match(r"[\w$]", chr(code))}
_KEYWORD = re.compile(r"(call|use|external|module\s*procedure|(end\s*)?(subroutine|function|module))(?=[a-z])")
_KEYWORD_VALUE = re.compile(r"\s*=(?![=>])")
_CONDITIONAL = re.compile(r"^[ \t]*#[ \t]*(if|el|endif)", re.M)


def units_in(unit: Unit) -> Iterator[Unit]:
    """A unit and all those nested in it: routines, interface blocks with their bodies, and types."""
    pending = [unit]
    while pending:
        current = pending.pop()
        yield current
        pending += reversed([inner for inner in current.find(Unit) if inner is not current])


def statements_in(unit: Unit) -> Iterator[Statement]:
    return (statement for inner in units_in(unit) for statement in inner.statements)


def _parted(statement: Statement) -> str:
    """The mask, with blanks for a keyword that fixed form lets touch the name after it."""
    if not statement.source.fixed_form or isinstance(statement, Assignment | PointerAssignment):
        return statement.mask
    mask, unit = statement.mask, statement.parent
    if isinstance(unit, Routine) and unit.header is statement:
        start = unit.signature.name_node.begin
        return f"{mask[: start - 1]} {mask[start:]}" if start else mask
    found = _KEYWORD.match(mask)
    return " " * found.end() + mask[found.end() :] if found else mask


def is_access_list(statement: Element) -> bool:
    return isinstance(statement, Declaration) and statement.sets_access


def words_of(statements: Iterable[Statement]) -> set[str]:
    """Every name in some statements, outside strings and comments."""
    masks = [_parted(statement) if statement.source.fixed_form else statement.mask for statement in statements]
    words = set(" ".join(masks).translate(_BETWEEN_WORDS).split())
    return {word for word in words if word[0] not in "0123456789$"}


def mentions(statement: Statement, names: Collection[str]) -> Iterator[Expression]:
    """The places where a statement has one of the names, other than as a member or an argument keyword."""
    mask = _parted(statement)
    for found in _NAME.finditer(mask):
        if found.group(2) not in names or found.group(1):
            continue
        if not (is_in_brackets(mask, found.start()) and _KEYWORD_VALUE.match(mask, found.end())):
            yield statement.fragment(*found.span(2))


def without(statement: Statement, items: Sequence[Expression], dropped: Collection[int]) -> Iterator[Edit]:
    """Take some entries, given by position, out of a statement's list. The statement goes with its last one."""
    kept = [index for index in range(len(items)) if index not in dropped]
    if dropped and not kept:
        yield remove(statement)
    elif dropped:
        spans = [(items[i].start, items[i + 1].start) for i in dropped if i < kept[-1]]
        spans += [(items[kept[-1]].end, items[-1].end)] if kept[-1] < len(items) - 1 else []
        crossed = [each for span in sorted(spans) for each in _CONDITIONAL.findall(statement.source.text, *span)]
        is_balanced = not crossed or (crossed[0] == "if" and crossed.count("if") == crossed.count("endif"))
        # The line before a conditional ends with an ampersand, so the last line cannot just go.
        loses_last_line = _CONDITIONAL.search(statement.source.text, items[kept[-1]].end, items[-1].end)
        if crossed and not loses_last_line and (own := _with_own_commas([items[i] for i in dropped])):
            spans = own
        elif not is_balanced:
            message = "this list must get shorter, but its commas stand in other preprocessor branches"
            raise statement.refusal("conditional-structure", message, "give each branch a statement, or pass --cpp")
        yield from (Edit(statement.source, *span, "") for span in spans)


def _with_own_commas(items: list[Expression]) -> list[tuple[int, int]]:
    """The spans of entries that all have a comma after them on their lines, or all before them."""
    source = items[0].source
    for before, after in (("", r"[ \t]*,[ \t]*"), (r",[ \t]*", "")):
        spans = []
        for item in items:
            start, end = source.line_start(item.start), source.line_end(item.end)
            head, tail = source.text[start : item.start], source.text[item.end : end]
            if (left := re.search(f"{before}$", head)) and (right := re.match(after, tail)):
                is_alone = not (head[: left.start()].strip(" \t&") or tail[right.end() :].strip() != "&")
                own = start + left.start(), item.end + right.end()
                spans.append((start, source.next_line(end)) if is_alone else own)
        if len(spans) == len(items):
            return spans
    return []


def respelt_list(
    items: Sequence[Expression], texts: Mapping[Expression, list[str]]
) -> Iterator[tuple[Expression, str]]:
    """The pieces of text to replace, so that some entries of a list become several, or none."""
    kept = [place for place, item in enumerate(items) if texts.get(item, [""])]
    last = kept[-1] if kept else -1
    for place, item in enumerate(items[: last + 1]):
        if item in texts:
            whole = item if texts[item] else item.statement.fragment(item.begin, items[place + 1].begin)
            yield whole, ", ".join(texts[item])
    if last < len(items) - 1:
        yield items[0].statement.fragment(items[last].stop if kept else items[0].begin, items[-1].stop), ""


def spelt_like(sample: str, name: str) -> str:
    return name.upper() if sample.isupper() else name
