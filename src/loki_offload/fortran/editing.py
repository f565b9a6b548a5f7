"""Edits in terms of nodes, right also beside labels, semicolons and one-line IFs.

New lines are given in lower case without a margin, and take the case and indentation of their surroundings.
"""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable

from loki_offload.fortran.constructs import Forall, If, Loop
from loki_offload.fortran.declarations import Declaration, Specification, Use
from loki_offload.fortran.edits import Edit
from loki_offload.fortran.nodes import Construct, Element, Node, Statement
from loki_offload.fortran.statements import Preprocessor
from loki_offload.fortran.style import cased, indent_step, indentation, laid_out
from loki_offload.fortran.units import Interface, TypeDefinition, Unit

_SEMICOLON = re.compile(r"[ \t]*;[ \t;]*")
_REST_OF_LINE = re.compile(r"[ \t;]*(?:(!)|\r|\n|$)")
_MARGIN_ONLY = re.compile(r"\s*(?:[!c*]\$\w*\s*)?", re.I)


def replace(node: Node, text: str) -> Edit:
    """Put text, exactly as given, in the place of a node."""
    return Edit(node.source, node.start, node.end, text)


def append(node: Node, text: str) -> Edit:
    """Add text, exactly as given, straight after a node."""
    return Edit(node.source, node.end, node.end, text, order=-200)


def insert_before(element: Element, lines: Iterable[str]) -> Edit:
    """Add lines that run just before an element, also when it is reached by its label."""
    source, statement, start = element.source, element.first, element.start
    margin, newline = _margin(element), source.newline(start)
    text = laid_out(element, lines, margin)
    if not text:
        return Edit(source, start, start, "")
    if _starts_line(statement):
        return Edit(source, source.line_start(start), source.line_start(start), text, 1, origin=start)
    if one_line := _one_line_parent(element):
        return Edit(source, start, start, text, 1, _opened_up(one_line))
    lead = cased(element, "continue") if statement.label is not None else ""
    if lead and _ends_loop(element):
        raise _labelled_end(statement)
    room = Edit(source, start, start, lead + newline, -100), Edit(source, start, start, margin, 100)
    return Edit(source, start, start, text, 1, room)


def insert_after(element: Element, lines: Iterable[str]) -> Edit:
    """Add lines straight after an element. After a header, they start its body."""
    source, end, lines = element.source, element.end, list(lines)
    margin, newline = _margin(element), source.newline(end)
    branch = element.branch
    if branch and branch.header is element:
        margin = indentation(branch.body[0]) if branch.body else margin + indent_step(element)
    text = laid_out(element, lines, margin)
    if not text:
        return Edit(source, end, end, "")
    if _ends_loop(element):
        raise _labelled_end(element.last)
    inside = _conditionals_inside(element)
    if len(re.findall(r"#\s*if", inside)) > len(re.findall(r"#\s*endif", inside)):
        following = next((each for each in branch.body if each.start >= end), None) if branch else None
        if isinstance(following, Preprocessor) and following.keyword == "endif":
            return insert_after(following, lines)
        message = "this statement ends inside a preprocessor branch, which leaves no place after it"
        raise element.first.refusal("conditional-structure", message, "end it after the #endif, or pass --cpp")
    if one_line := _one_line_parent(element):
        return Edit(source, end, end, newline + text.removesuffix(newline), -1, _opened_up(one_line))
    semicolon = _SEMICOLON.match(source.text, end)
    if semicolon and not _REST_OF_LINE.match(source.text, end):
        room = Edit(source, end, end, newline, -100), Edit(source, end, semicolon.end(), margin)
        return Edit(source, end, end, text, -1, room)
    start = source.next_line(end)
    if source.text[end:start].strip() == "\\":  # the empty line that it joins must stay next
        start = source.next_line(end := start)
    unfinished = (Edit(source, start, start, newline, -100),) if start == source.line_end(end) else ()
    return Edit(source, start, start, text, -1, unfinished, element.start)


def remove(element: Element) -> Edit:
    """Take an element out with its lines. Its label and a comment after it stay.

    A one-line IF goes with its action, unless its condition may call a function.
    """
    source, statement = element.source, element.first
    one_line = _one_line_parent(element)
    if one_line and not re.search(r"(?<![\w%])(?!present|associated|allocated|if\b)\w+\s*\(", one_line.header.mask):
        return remove(one_line)
    rest = _REST_OF_LINE.match(source.text, element.end)
    if _starts_line(statement) and (statement.line.kind or (rest and not rest.group(1))):
        start, end = source.line_start(element.start), source.next_line(element.end)
        return Edit(source, start, end, _conditionals_inside(element))
    if _starts_line(statement) and rest and not source.text.startswith("$", rest.end()):
        return Edit(source, element.start, rest.start(1), "")
    if statement.executable:
        return replace(element, cased(element, "continue"))
    semicolon = _SEMICOLON.match(source.text, element.end)
    return Edit(source, element.start, semicolon.end() if semicolon else element.end, "")


def replace_lines(element: Element, lines: Iterable[str]) -> Edit:
    """Put new lines in the place of an element."""
    if not (lines := list(lines)):
        return remove(element)
    if _starts_line(element.first):
        # After whatever else is inserted before the element.
        inserted, order, removed = insert_before(element, lines), 2, remove(element)
    elif _one_line_parent(element) and lines[1:] and lines[-1][:1].isalpha():
        inserted, order, removed = insert_before(element, lines[:-1]), 2, replace(element, cased(element, lines[-1]))
    else:
        inserted, order, removed = insert_after(element, lines), -2, replace(element, cased(element, "continue"))
    needs = (*inserted.needs, removed)
    return Edit(element.source, inserted.start, inserted.end, inserted.text, order, needs, element.start)


def enclose(first: Element, opening: Iterable[str], last: Element, closing: Iterable[str]) -> tuple[Edit, Edit, Edit]:
    """Put a construct around some elements, and indent them. Edits given after the first of these fall within it."""
    start, end, step = insert_before(first, opening), insert_after(last, closing), _step_width(first)
    return (
        dataclasses.replace(start, shift=step),
        Edit(end.source, end.start, end.start, "", end.order, shift=-step),
        end,
    )


def indent_body(construct: Construct, levels: int) -> tuple[Edit, Edit]:
    """Negative levels move it to the left, but no further than the margin of the construct."""
    source, inner = construct.source, indentation(construct.body[0] if construct.body else construct)
    own = max(0, len(inner.expandtabs()) - len(indentation(construct).expandtabs()))
    columns = max(levels * _step_width(construct), -own) if levels else 0
    start = source.next_line(construct.header.end)
    end = max(start, source.line_start(construct.last.start))
    return Edit(source, start, start, "", -300, shift=columns), Edit(source, end, end, "", shift=-columns)


def _step_width(near: Element) -> int:
    return len(indent_step(near).expandtabs())


def declare(unit: Unit, lines: Iterable[str]) -> Edit:
    """Add declarations after the last one of a routine or module, outside any preprocessor branch of theirs."""
    return _add_specification(unit, lines, (Declaration, Use, Interface, TypeDefinition), ("implicit", "import"))


def add_use(unit: Unit, lines: Iterable[str]) -> Edit:
    """Add USE statements after those that a routine or module has."""
    edit = _add_specification(unit, lines, (Use,), ())
    return Edit(edit.source, edit.start, edit.end, edit.text, -2, edit.needs, edit.origin)


def _add_specification(
    unit: Unit, lines: Iterable[str], kinds: tuple[type[Element], ...], keywords: tuple[str, ...]
) -> Edit:
    body = unit.body
    last = -1
    for index, element in enumerate(body):
        if isinstance(element, kinds) or (type(element) is Specification and element.mask.startswith(keywords)):
            last = index
    anchor = body[last] if last >= 0 else unit.header
    depth = min(len(unit.conditions), len(unit.last.conditions))
    while len(anchor.conditions) > depth or (isinstance(anchor, Preprocessor) and anchor.keyword != "endif"):
        last += 1
        if last == len(body) or body[last].first.executable:
            way_out = "end the branch after the declarations, or pass --cpp"
            raise anchor.refusal(
                "conditional-structure", "this preprocessor branch leaves no place to declare", way_out
            )
        anchor = body[last]
    return insert_after(anchor, lines)


def _margin(element: Element) -> str:
    parent = _one_line_parent(element)
    if parent:
        return indentation(parent) + indent_step(parent)
    parent = element.parent
    if parent and parent.footer is element and parent.branches[-1].body:
        return indentation(parent.branches[-1].body[-1])
    return indentation(element)


def _starts_line(statement: Statement) -> bool:
    source = statement.source
    before = source.text[source.line_start(statement.start) : statement.start]
    return bool(statement.line.kind) or (
        statement.label is None and not _one_line_parent(statement) and (_MARGIN_ONLY.fullmatch(before) is not None)
    )


def _one_line_parent(element: Element) -> Construct | None:
    parent = element.parent
    return parent if parent and parent.inline and element is not parent.header else None


def _opened_up(construct: Construct) -> tuple[Edit, ...]:
    """The edits that turn a one-line IF, WHERE or FORALL into its block form."""
    if _ends_loop(construct):
        raise _labelled_end(construct.first)
    source, action, newline = construct.source, construct.body[0], construct.source.newline(construct.start)
    keyword = "if" if isinstance(construct, If) else "forall" if isinstance(construct, Forall) else "where"
    then = cased(construct, " then") if keyword == "if" else ""
    closing = newline + indentation(construct) + cased(construct, f"end {keyword}")
    return (
        Edit(source, construct.header.end, action.start, then + newline),
        Edit(source, action.start, action.start, _margin(action), 100),
        Edit(source, action.end, action.end, closing, 100),
    )


def _ends_loop(element: Element) -> bool:
    parent = element.parent
    return isinstance(parent, Loop) and parent.footer is None and bool(parent.body) and parent.body[-1] is element


def _labelled_end(statement: Statement) -> Exception:
    message = "nothing can be added beside the labelled statement that ends a loop"
    return statement.refusal("labelled-loop-end", message, "give each loop an END DO of its own")


def _conditionals_inside(element: Element) -> str:
    """The preprocessor lines within a statement, which may pair with lines outside it."""
    if not (isinstance(element, Statement) and element.line.spliced):
        return ""
    return "".join(line for line in element.text.splitlines(keepends=True) if line.lstrip().startswith("#"))
