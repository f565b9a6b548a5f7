"""Nests the statements of a file into constructs and units.

A fault stays in the unit that has it: it is kept in `Unit.problems` and matters only to a pass that needs that unit.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, cast

from loki_offload.fortran.brackets import closing
from loki_offload.fortran.classify import assignment_kind, simple_kind
from loki_offload.fortran.constructs import (
    Associate,
    AssociateHeader,
    Block,
    End,
    Forall,
    Header,
    If,
    Loop,
    LoopHeader,
    Select,
    SelectType,
    Where,
)
from loki_offload.fortran.declarations import Binding, Specification
from loki_offload.fortran.nodes import Construct, Element, Statement
from loki_offload.fortran.reader import KNOWN_STATEMENTS, Line, cut, read_lines
from loki_offload.fortran.source import Source
from loki_offload.fortran.statements import Directive, Include, Jump, Preprocessor, Unknown
from loki_offload.fortran.stray_text import stray_text
from loki_offload.fortran.units import Contains, File, Interface, Module, Routine, Signature, TypeDefinition, Unit

MAX_DEPTH = 100
_ENDS: dict[str, type[Construct] | tuple[type[Construct], ...]] = {
    "do": Loop,
    "if": If,
    "select": (Select, SelectType),
    "where": Where,
    "forall": Forall,
    "associate": Associate,
    "blockdata": Module,
    "block": Block,
    "critical": Block,
    "type": TypeDefinition,
    "interface": Interface,
    "subroutine": Routine,
    "function": Routine,
    "program": Routine,
    "procedure": Routine,
    "module": Module,
    "submodule": Module,
    "": (Routine, Module),
}
_END = re.compile(rf"end\s*(?:(block\s*data\b|{'|'.join(filter(None, _ENDS))})|$)")
_OPENING = re.compile(
    r"(?:([a-z_][\w$]*)\s*:(?!:)\s*)?"
    r"((?:if|where|forall|associate|select\s*(?:case|type|rank))(?=\s*\()|(?:block|critical)$"
    r"|do(?=$|\s*\d|[\s,]+[a-z_]|\s*(?:while|concurrent)\s*\(|[\w$]+\s*=))\s*"
)
_DIVIDER = re.compile(
    r"else(?:\s*if\s*\(|\s*where\b|\s+[\w$]+$|$)|(?:case|rank)\s*(?:\(|default)|(?:type|class)\s*is\s*\(|class\s*default"
)
_MODULE = re.compile(r"(?:module\s*|submodule\s*\(.*\)\s*)([a-z_][\w$]*)|block\s*data\s*([\w$]*)")
_TYPE = re.compile(r"type\s*(?:,.*::|::|(?<=\s))\s*([a-z_][\w$]*)\s*(?:\(.*\))?")
_INTERFACE = re.compile(r"(?:abstract\s*)?interface\b(.*)")
_BINDING = re.compile(r"(?:module\s*)?procedure\b|generic\b|final\b")
_MAY_OPEN_ROUTINE = re.compile(r"subroutine|function|^program|^module\s*procedure")
_KEYWORD_CONSTRUCTS: dict[str, type[Construct]] = {
    "if": If,
    "where": Where,
    "forall": Forall,
    "do": Loop,
    "associate": Associate,
    "selectcase": Select,
    "selecttype": SelectType,
    "selectrank": SelectType,
    "block": Block,
    "critical": Block,
}


def parse_file(source: Source) -> File:
    builder = _Builder(source)
    builder.take_all(lines := read_lines(source))
    file = builder.finish()
    for offset, problem in stray_text(source, lines):
        unit: Unit = file
        while inner := [each for each in unit.children() if _is_unit_around(each, offset)]:
            unit = cast(Unit, inner[0])
        unit.problems.append(problem)
    return file


def _is_unit_around(element: Element, offset: int) -> bool:
    return isinstance(element, Routine | Module) and element.start <= offset < element.end


@dataclass
class _Conditional:
    opening: Statement
    stack: list[Construct]
    alternative: bool = False  # an earlier branch changed the nesting, so this one must not do so again


class _Opening(NamedTuple):
    """`action` is what follows the condition or mask, which stops at `end`."""

    kind: type[Construct]
    header: type[Header]
    name: str
    end: int
    action: str


class _Builder:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.file = File(Specification(source, Line("", "", [(0, 0)], "", ())))
        self.file.end = len(source.text)
        self.stack: list[Construct] = [self.file]
        self.conditionals: list[_Conditional] = []

    def take_all(self, lines: list[Line]) -> None:
        source, stack = self.source, self.stack
        for line in lines:
            if line.kind or line.label is not None or self.conditionals:
                self._take(line)
                continue
            # Most lines are simple statements, or open or end a loop or an IF.
            role, top = _role(line.mask), stack[-1]
            if type(role) is type:
                statement = role(source, line)
                statement.branch = branch = top.branches[-1]
                branch.body.append(statement)
            elif type(role) is _Opening:
                self._push(role.kind(role.header(source, line), role.name))
            elif role is not None and type(top) is _ENDS[role]:  # type: ignore[index]
                top.footer = footer = End(source, line)
                top.end, footer.branch = footer.end, top.branches[-1]
                stack.pop()
            else:
                self._nesting(line)

    def _take(self, line: Line) -> None:
        # The reader drops preprocessor lines that stand inside a statement, so depth tells what is still open.
        while self.conditionals and len(self.conditionals[-1].opening.conditions) >= _depth(line):
            self.conditionals.pop()
        if line.kind == "#":
            self._preprocessor(line)
        elif line.kind:
            self._append(Directive(self.source, line))
        else:
            self._statement(line)
            if line.label is not None:
                self._end_labelled_loops(line.label)

    def finish(self) -> File:
        self._abandon(1)
        return self.file

    def _statement(self, line: Line) -> None:
        if isinstance(role := _role(line.mask), type):
            self._append(role(self.source, line))
        else:
            self._nesting(line)

    def _nesting(self, line: Line) -> None:
        mask = line.mask
        if mask.startswith("end") and (keyword := _end_keyword(mask)) is not None:
            self._end(End(self.source, line), keyword)
        elif opening := _opening(mask):
            self._construct(line, opening)
        elif _DIVIDER.match(mask):
            self._divide(Header(self.source, line), (If, Where) if mask.startswith("else") else (Select, SelectType))
        elif mask == "contains":
            self._divide(Contains(self.source, line), (Unit,))
        elif isinstance(self.stack[-1], Interface | TypeDefinition) and self._is_binding(mask):
            self._append(Binding(self.source, line))
        elif unit := self._unit(line):
            self._open(unit)
        else:
            self._append(simple_kind(mask)(self.source, line))

    def _is_binding(self, mask: str) -> bool:
        top = self.stack[-1]
        return (isinstance(top, Interface) or len(top.branches) > 1) and _BINDING.match(mask) is not None

    def _unit(self, line: Line) -> Unit | None:
        mask, top = line.mask, self.stack[-1]
        if isinstance(top, File) and (module := _MODULE.fullmatch(mask)):
            return Module(Specification(self.source, line), module.group(1) or module.group(2))
        if _MAY_OPEN_ROUTINE.search(mask):
            header = Specification(self.source, line)
            signature = Signature(header)
            expected = isinstance(top, File | Interface) or len(top.branches) > 1
            if signature.kind and (expected or signature.type is None or self._alternative):
                return Routine(header, signature)
        if definition := _TYPE.fullmatch(mask):
            return TypeDefinition(Specification(self.source, line), definition.group(1))
        if interface := _INTERFACE.match(mask):
            return Interface(Specification(self.source, line), "".join(interface.group(1).split()))
        return None

    def _construct(self, line: Line, opening: _Opening) -> None:
        kind, header, name, end, action = opening
        if action in ("", "then"):
            self._open(kind(header(self.source, line), name))
        elif action[0].isdigit():
            self._append(Jump(self.source, line))
        else:
            length = len(line.mask)
            self._one_line(kind(Header(self.source, cut(line, 0, end))), cut(line, length - len(action), length))

    def _one_line(self, construct: Construct, action: Line) -> None:
        construct.inline = True
        self._push(construct)
        opening = None if assignment_kind(action.mask) else _opening(action.mask)
        if opening and opening.kind in (If, Where, Forall):
            self._construct(action, opening)
        else:
            self._append((assignment_kind(action.mask) or simple_kind(action.mask))(self.source, action))
        self._pop(self.stack.index(construct))

    def _preprocessor(self, line: Line) -> None:
        statement = Preprocessor(self.source, line)
        keyword = statement.keyword
        pairs = self.conditionals and len(self.conditionals[-1].opening.conditions) == len(line.conditions)
        if keyword.startswith(("el", "endif")) and pairs:
            conditional = self.conditionals[-1]
            if self.stack != conditional.stack and not conditional.alternative:
                conditional.alternative = True
                for stack in (self.stack, conditional.stack):
                    _innermost_unit(stack).irregular.append(conditional.opening)
            if keyword == "endif":
                self.conditionals.pop()
        elif keyword.startswith("if"):
            self.conditionals.append(_Conditional(statement, list(self.stack)))
        self._append(Include(self.source, line) if keyword == "include" else statement)

    @property
    def _alternative(self) -> bool:
        return bool(self.conditionals) and any(conditional.alternative for conditional in self.conditionals)

    def _append(self, element: Element) -> None:
        element.branch = self.stack[-1].branches[-1]
        element.branch.body.append(element)

    def _push(self, construct: Construct) -> None:
        if len(self.stack) > MAX_DEPTH:
            message = f"constructs are nested more than {MAX_DEPTH} deep here"
            raise construct.header.refusal("too-deep", message, "move the inner part into a routine of its own")
        construct.branch = branch = self.stack[-1].branches[-1]
        branch.body.append(construct)
        self.stack.append(construct)

    def _pop(self, depth: int) -> None:
        while len(self.stack) > depth:
            construct = self.stack.pop()
            construct.end = (construct.footer or construct.children()[-1]).end

    def _open(self, construct: Construct) -> None:
        if self.conditionals and self._alternative:
            self._set_aside(construct.header)
            return
        if isinstance(construct, Routine):
            # Whatever is still open here has lost its END.
            self._abandon(1 + max(depth for depth, each in enumerate(self.stack) if _takes_routines(each)))
        self._push(construct)

    def _divide(self, header: Statement, kinds: tuple[type[Construct], ...]) -> None:
        top = self.stack[-1]
        if self._alternative or (isinstance(top, File) and isinstance(header, Contains)):
            self._set_aside(header)
        elif isinstance(top, kinds):
            top.add_branch(header)
        else:
            self._misplaced(header)

    def _end(self, footer: End, keyword: str) -> None:
        if self.conditionals and self._alternative:
            self._set_aside(footer)
            return
        kinds = _ENDS[keyword]
        for depth in range(len(self.stack) - 1, 0, -1):
            construct = self.stack[depth]
            if isinstance(construct, kinds):
                self._abandon(depth + 1)
                construct.footer, construct.end, footer.branch = footer, footer.end, construct.branches[-1]
                self.stack.pop()
                return
            if isinstance(construct, Routine):
                break
        self._misplaced(footer)

    def _end_labelled_loops(self, label: int) -> None:
        while isinstance(header := self.stack[-1].header, LoopHeader) and header.end_label == label:
            self._pop(len(self.stack) - 1)

    def _set_aside(self, statement: Statement) -> None:
        self._append((Unknown if statement.executable else Specification)(self.source, statement.line))

    def _misplaced(self, statement: Statement) -> None:
        self._set_aside(statement)
        self._report(statement, "this statement belongs to no open construct")

    def _abandon(self, depth: int) -> None:
        while len(self.stack) > depth:
            self._report(self.stack[-1].header, "this is never closed by an END statement")
            self._pop(len(self.stack) - 1)

    def _report(self, statement: Statement, message: str) -> None:
        way_out = "correct the nesting; if it relies on the preprocessor, pass --cpp with your -D and -I flags"
        _innermost_unit(self.stack).problems.append(statement.error("syntax-error", message, way_out))


@lru_cache(maxsize=KNOWN_STATEMENTS)
def _role(mask: str) -> type[Statement] | _Opening | str | None:
    """The class of a plain statement, the block that a header opens, or the keyword of an END. None for all else."""
    if kind := _plain_kind(mask):
        return kind
    if mask.startswith("end") and (keyword := _end_keyword(mask)) is not None:
        return keyword
    opening = _opening(mask)
    return opening if opening and opening.action in ("", "then") else None


def _plain_kind(mask: str) -> type[Statement] | None:
    """The class of a statement that has no bearing on the nesting, wherever it stands."""
    if kind := assignment_kind(mask):
        return kind
    heads = (_END, _OPENING, _DIVIDER, _BINDING, _MODULE, _TYPE, _INTERFACE)
    if mask == "contains" or any(head.match(mask) for head in heads) or _MAY_OPEN_ROUTINE.search(mask):
        return None
    return simple_kind(mask)


@lru_cache(maxsize=1024)
def _end_keyword(mask: str) -> str | None:
    end = _END.match(mask)
    return "".join((end.group(1) or "").split()) if end else None


@lru_cache(maxsize=1024)
def _opening(mask: str) -> _Opening | None:
    found = _OPENING.match(mask)
    if not found:
        return None
    kind = _KEYWORD_CONSTRUCTS["".join(found.group(2).split())]
    header = LoopHeader if kind is Loop else AssociateHeader if issubclass(kind, Associate) else Header
    end = closing(mask, found.end()) + 1 if kind in (If, Where, Forall) else len(mask)
    return _Opening(kind, header, found.group(1) or "", end, mask[end:].lstrip())


def _depth(line: Line) -> int:
    """How many conditionals are open just before a line."""
    return len(line.conditions) + (line.kind == "#" and line.mask.strip("# \t").startswith(("el", "endif")))


def _innermost_unit(stack: list[Construct]) -> Unit:
    return next(each for each in reversed(stack) if isinstance(each, Routine | Module | File))


def _takes_routines(construct: Construct) -> bool:
    has_contains = isinstance(construct, Routine | Module) and len(construct.branches) > 1
    return has_contains or isinstance(construct, File | Interface)
