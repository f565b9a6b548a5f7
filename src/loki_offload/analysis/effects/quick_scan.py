"""Finds the accesses of plain arithmetic from its names alone, at a tenth of the cost of parsing it.

Most statements of a model are like that. At the least doubt it declines, and `Effects` takes the statement.
"""

from __future__ import annotations

import re
from functools import lru_cache
from sys import intern

from loki_offload.analysis.calls.implicit_calls import finalised_on_exit, may_be_overloaded
from loki_offload.analysis.calls.invocations import invocation_of, may_call
from loki_offload.analysis.effects.access import Access, Mode
from loki_offload.analysis.effects.implicit import is_whole_allocatable
from loki_offload.analysis.names import intrinsics
from loki_offload.analysis.names.designators import resolve
from loki_offload.analysis.names.scopes import NAMING_CONSTRUCTS, Scopes
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.fortran.constructs import Block, End, Header, If, LoopHeader, Select, Where
from loki_offload.fortran.expressions import Part, Reference
from loki_offload.fortran.nodes import Branch, Construct, Statement
from loki_offload.fortran.reader import KNOWN_STATEMENTS
from loki_offload.fortran.statements import Assignment, Continue
from loki_offload.fortran.units import Routine

_DOTTED = re.compile(r"\.(?:(true|false)|and|or|not|n?eqv|eq|ne|[lg][te])\.")
# A name with its members and any opening bracket, or a number.
_TOKEN = re.compile(
    r"([a-z_][\w$]*+(?: *+% *+[a-z_][\w$]*+)*+(?: *+\( *+)?+"
    r"|(?:\d++\.?+\d*+|\.\d++)(?:[ed][-+]?\d++)?+(?:_\w++)?+(?![a-z]))"
)
# What may stand between two tokens, once blanks are dropped.
_GAP = re.compile(r"(?:(?:\)|[:,]*:\))*(?:\*\*?|//?|[<>/=]=|[-+<>]|[:,]+))?[-+(]*")
_COUNTED_LOOP = re.compile(r"do +(?=[a-z_][\w$]* *=)")
_TARGET = re.compile(r"=([\w$]+)")
_UNKNOWN = object()


class QuickScan:
    """Serves one routine, and tells of each variable's reads and writes only the first time."""

    def __init__(self, scopes: Scopes, macros: dict[str, str]) -> None:
        self._scopes, self._macros = scopes, {name.lower() for name in macros}
        self._seen_by_branch: dict[Branch | None, set[str]] = {}
        self._seen_by_scope: dict[Construct | None, set[str]] = {}

    def accesses(self, statement: Statement) -> list[Access] | None:
        """The new accesses of a statement that calls nothing, or None if it takes more to tell."""
        if type(statement) in (End, Continue):
            owner = statement.parent
            return None if isinstance(owner, Routine | Block) and finalised_on_exit(owner, self._scopes) else []
        kind: type = type(statement)
        if kind is Header and type(statement.parent) not in (If, Where, Select):
            return None
        pieces = _pieces(kind, statement.mask)
        if not pieces:
            return None if pieces is None else []
        if statement.line.spliced:
            return None
        seen = self._seen_by_branch.get(statement.branch) or self._seen_at(statement)
        if len(seen) > 1 and seen.issuperset(pieces):
            return []
        return None if self._scopes.around(statement).overloads_operators else self._take(pieces, seen, statement)

    def _seen_at(self, statement: Statement) -> set[str]:
        """The pieces of text already dealt with where names mean what they do at a statement."""
        owners = (each for each in statement.ancestors() if each.is_unit or isinstance(each, NAMING_CONSTRUCTS))
        owner = next(owners, None)
        seen = self._seen_by_branch[statement.branch] = self._seen_by_scope.setdefault(owner, {""})
        return seen

    def _take(self, pieces: tuple[str, ...], seen: set[str], statement: Statement) -> list[Access] | None:
        accesses = []
        for token in pieces:
            if token in seen:
                continue
            is_target = token[0] == "="
            found = self._meaning(token, is_target, statement)
            if found is _UNKNOWN:
                return None
            if isinstance(found, Variable):
                accesses.append(Access(found, Mode.WRITE if is_target else Mode.READ, statement))
        seen.update(pieces)
        return accesses

    def _meaning(self, token: str, is_target: bool, statement: Statement) -> object:
        """The variable behind a token, None for a function that only reads its arguments, or else _UNKNOWN."""
        names = token.replace(" ", "").strip("=(").split("%")
        if self._macros and not self._macros.isdisjoint(names):
            return _UNKNOWN
        applied, begin = "(" in token, int(not is_target)
        meaning = self._scopes.lookup(names[0], statement)
        if len(names) == 1 and isinstance(meaning, Symbol) and not meaning.is_derived and (meaning.rank or not applied):
            return _UNKNOWN if is_target and not applied and "allocatable" in meaning.attributes else Variable(meaning)
        parts = [Part(name, begin, begin, begin) for name in names[:-1]]
        reference = Reference(statement, (*parts, Part(names[-1], begin, begin, begin, () if applied else None)), begin)
        if designator := resolve(reference, self._scopes):
            # Whole objects may have operators and assignments of their own.
            is_object = designator.type or (designator.symbol and designator.symbol.is_derived)
            return _UNKNOWN if is_object or (is_target and is_whole_allocatable(designator)) else designator.variable
        if is_target or not applied or parts or names[0] in intrinsics.INQUIRIES:
            return _UNKNOWN
        if meaning is None or (isinstance(meaning, Symbol) and meaning.name in meaning.scope.statement_functions):
            invocation = invocation_of(reference, self._scopes)
            return None if invocation and invocation.intrinsic else _UNKNOWN
        return _UNKNOWN


def plainly_keeps(statement: Statement, root: Symbol, scopes: Scopes) -> bool:
    """True for a statement that calls nothing, and assigns at most to another variable under that one's own name."""
    kind: type = type(statement)
    mask = statement.mask
    pieces = None if kind is Header and type(statement.parent) is not If else _pieces(kind, mask)
    if pieces is None or statement.line.spliced:
        return False
    if may_be_overloaded(mask, statement, scopes) or may_call(mask, statement, scopes):
        return False
    name = None if kind is Header else _TARGET.match(pieces[1])
    target = name and scopes.lookup(name[1], statement)
    return kind is Header or (isinstance(target, Symbol) and target is not root and target.common is None)


@lru_cache(maxsize=KNOWN_STATEMENTS)
def _pieces(kind: type, mask: str) -> tuple[str, ...] | None:
    """The distinct tokens of a statement, a target with `=` before it. None unless it looks like plain arithmetic."""
    text = _as_list(kind, mask)
    if not text:
        return None if text is None else ()
    if text.count("(") != text.count(")"):
        return None
    text += ",0"  # so that its end is a gap like any other
    pieces = _TOKEN.split(_DOTTED.sub(_as_arithmetic, text) if "." in text else text)
    if kind is not Header:
        if pieces[0] or not text[0].isalpha():
            return None
        pieces[1] = "=" + pieces[1]
    if not all(map(_is_gap, pieces[::2])):
        return None
    return ("", *(intern(token) for token in dict.fromkeys(pieces[1::2]) if token[0] not in "0123456789."))


def _as_list(kind: type, mask: str) -> str | None:
    """A statement's expressions as one list, with what it assigns to first. None if it is of another kind."""
    if kind is Assignment:
        return mask.replace("=", ",", 1)
    if kind is LoopHeader and (head := _COUNTED_LOOP.match(mask)):
        return mask[head.end() :].replace("=", ",", 1)
    if kind is Header:
        opening = mask.find("(")
        return "" if opening < 0 else mask[opening : mask.rfind(")") + 1] or None
    return None


def _as_arithmetic(dotted: re.Match[str]) -> str:
    return "1" if dotted.group(1) else "+"


@lru_cache(maxsize=4096)
def _is_gap(text: str) -> bool:
    return not text.isspace() and _GAP.fullmatch(text.replace(" ", "")) is not None
