"""Text that Loki prints back well enough, but does not look into: macros, padding, and statements kept as words."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from loki_offload.analysis import Project
from loki_offload.analysis.names.intrinsics import FUNCTIONS
from loki_offload.fortran import Associate, Declaration, Edit, File, Include, Module, Routine, Statement, Use
from loki_offload.fortran.classify import assignment_kind
from loki_offload.fortran.reader import Line, masked
from loki_offload.loki_bridge.canonical import same_meaning
from loki_offload.loki_bridge.guard import PREPROCESS, Fault
from loki_offload.loki_bridge.handed import Handed, Row
from loki_offload.loki_bridge.reach import statements_of
from loki_offload.loki_bridge.shields import STRING

# Not a member, a keyword argument, or part of a number or an operator.
_VARIABLE = re.compile(r"(?<![\w%.$])[a-z][\w$]*+(?!\s*=[^=])")
_BRANCHING = re.compile(r"^[ \t]*#[ \t]*(?:if|el|endif)", re.MULTILINE)
_BLOCK_NAME = re.compile(r"/\s*\w+\s*/")
_MERE_WORDS = re.compile(
    r"(?:print|write|read|open|close|inquire|rewind|backspace|flush|end\s*file|stop|error\s*stop"
    r"|common|equivalence|namelist|parameter|save)\b"
)


def macro_faults(handed: Handed, pairs: list[tuple[Row, Line]], project: Project) -> Iterator[Fault]:
    """Loki takes a macro for a variable: it sees no name behind it, and moves brackets as if it were one term."""
    for row, reprint in pairs if "#" in handed.source.text else ():
        statement = row.statement
        if not (statement and statement.executable and (macros := project.scopes.macros(statement))):
            continue
        names = [name for name in dict.fromkeys(re.findall(r"\w+", statement.code)) if name in macros]
        for name in names:
            names += [each for each in re.findall(r"\w+", macros[name]) if each in macros and each not in names]
            text = masked(macros[name])
            parameters = text[: text.find(")")] if text.startswith(" (") else ""
            seen = {*_VARIABLE.findall(parameters), *FUNCTIONS, *map(str.lower, macros)}
            if hidden := [each for each in _VARIABLE.findall(text) if each not in seen]:
                message = f"the macro `{name}` hides `{hidden[0]}` from Loki's passes"
            elif not re.fullmatch(r"[\w.\s]*", text) and _brackets(masked(row.text)) != _brackets(reprint.mask):
                message = f"Loki changes the brackets around the macro `{name}`"
            else:
                continue
            yield Fault(statement, statement.error("loki-unfaithful", message, PREPROCESS))


def _brackets(mask: str) -> list[str]:
    return re.findall(r"[-+*/()]", mask)


def check_strings(handed: Handed, edits: Sequence[Edit]) -> None:
    """In fixed form, compilers fill a string that runs over a short line with blanks, up to a width of their own."""
    source = handed.source
    for statement in {row.statement: None for row in handed.rows if row.statement and source.fixed_form}:
        line = statement.line
        strings = [found.span() for found in STRING.finditer(line.code)] if not line.kind else []
        cut = (start for (_, start), (index, _) in pairwise(line.pieces) if any(a < index < b for a, b in strings))
        breaks = [source.line_end(start) - 1 for start in cut]
        for offset in (each for each in breaks if source.line_end(each) - source.line_start(each) < 72):
            if any(edit.start <= offset < edit.end for edit in edits):
                message = "a Loki pass rewrites this statement, whose string would lose the blanks that end a line"
                raise statement.refusal("loki-unfaithful", message, "close the string on each line, and join with `//`")


def check_openings(file: File, edits: Sequence[Edit]) -> None:
    """Passes add declarations and first statements where the two parts meet, unaware of an `#if` around that place."""
    text = file.source.text
    for routine in file.all_routines() if "#" in text else ():
        statements = [each for each in statements_of(routine, False) if isinstance(each, Include) or not each.line.kind]
        last, first = next((pair for pair in pairwise(statements) if pair[1].executable), (None, None))
        if not (last and first) or routine.header.conditions in (last.conditions, first.conditions):
            continue
        if _BRANCHING.search(text, last.end, first.start):
            continue
        for edit in (each for each in edits if each.start <= first.start and last.end <= each.end):
            if edit.text.count("\n") > text.count("\n", edit.start, edit.end):
                message = "a Loki pass adds statements here, in a conditional that holds both declarations and code"
                way_out = "end the conditional after the declarations and open it again, or pass --cpp"
                raise first.refusal("loki-unfaithful", message, way_out)


def check_declarations(before: File, after: File, others: Sequence[Routine]) -> None:
    """Refuse if a name has lost its meaning in a statement that Loki keeps as words, here or inlined from `others`."""
    old = {routine.qualified_name: routine for routine in before.all_routines()}
    for routine in after.all_routines():
        original = old.get(routine.qualified_name)
        if original is None:
            continue
        if any("only" not in words for words in _imports(routine) - _imports(original)):
            continue  # any name may come from that module
        for statement in statements_of(routine, False):
            if not (names := _names_in_words(statement)) or not (names := names - _declared(routine, statement)):
                continue
            twins = (
                (home, each)
                for home in (original, *others)
                for each in statements_of(home, False)
                if each.mask[:4] == statement.mask[:4] and same_meaning(each.line, statement.line)
            )
            home, written = next(twins, (original, statement))
            if lost := sorted(names & _declared(home, written)):
                message = f"a Loki pass takes away the declaration of `{lost[0]}`, and cannot see this use of it"
                way_out = "keep the pass from this variable or this routine, or remove the statement"
                raise written.refusal("loki-unfaithful", message, way_out)


def _names_in_words(statement: Statement) -> set[str]:
    keyword = _MERE_WORDS.match(statement.mask)
    if not keyword or statement.line.kind or assignment_kind(statement.mask):
        return set()
    text = statement.mask[keyword.end() :]
    if keyword[0] in ("common", "namelist", "save"):
        text = _BLOCK_NAME.sub(" ", text)
    return set(_VARIABLE.findall(text.replace("=", " ") if keyword[0] == "parameter" else text))


def _in_sight(routine: Routine) -> list[Statement]:
    """Its own statements, and those of the units that hold it."""
    units = [routine, *(each for each in routine.ancestors() if isinstance(each, Routine | Module))]
    return [statement for unit in units for statement in statements_of(unit, False)]


def _declared(routine: Routine, place: Statement) -> set[str]:
    """The names that a declaration, an ONLY list or an ASSOCIATE gives a meaning at a place."""
    names = {name for each in place.ancestors() if isinstance(each, Associate) for name in each.selectors}
    for each in _in_sight(routine):
        if isinstance(each, Declaration) and each.type:
            names.update(entity.name for entity in each.entities)
        elif isinstance(each, Use):
            names.update(each.names)
    return names


def _imports(routine: Routine) -> set[tuple[str, ...]]:
    return {tuple(re.findall(r"\w+", each.mask)) for each in _in_sight(routine) if isinstance(each, Use)}
