"""Writes DO CONCURRENT and FORALL as DO loops."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from loki_offload.analysis import Access, Mode, Symbol
from loki_offload.fortran import (
    Assignment,
    Construct,
    Edit,
    Expression,
    Forall,
    Loop,
    Range,
    Reference,
    Routine,
    Statement,
    builder,
    indent_body,
    parse_expression,
    replace_lines,
)
from loki_offload.fortran.brackets import closing, items, outside
from loki_offload.fortran.words import names_in
from loki_offload.symbolic import formula

from ..editing.additions import Additions
from ..editing.references import rewrite_all, rewritten
from ..model.device_code import Body, DeviceCode, routine_of, statements_in
from ..model.relevance import only_with
from ..model.shapes import single_subscripts
from ..model.skimming import assigned_name, words
from ..model.translation import index_type
from .base import Step

_OPENING = re.compile(r"(?:do[\s,]*concurrent|forall)\s*\(")
_INDEX = re.compile(r"([\w$]+)\s*=(?!=)")


class _Control(NamedTuple):
    """What stands in the brackets. The `bounds` of an index may end with a stride."""

    type: str
    spellings: dict[str, str]
    bounds: dict[str, tuple[Expression, ...]]
    mask: Expression | None


class ExpandConcurrentLoops(Step):
    """Write DO CONCURRENT as DO loops, and FORALL too where it reads no element that it writes in another turn."""

    needs_notes = False

    @only_with("forall", "concurrent")
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for body in code.bodies:
            found = {construct: _control(construct) for construct in body.find(Construct)}
            controls = {
                each: control for each, control in found.items() if control and _can_expand(each, control, code)
            }
            yield from _Expansion(body, controls, code, additions).edits() if controls else ()
        yield from additions.edits()


def concurrent_indices(construct: Construct) -> list[str]:
    """Those of a FORALL or DO CONCURRENT."""
    control = _control(construct)
    return list(control.spellings) if control else []


class _Expansion:
    """An index belongs to its construct, so it gets a new variable where the one of its name has other uses."""

    def __init__(self, body: Body, controls: dict[Construct, _Control], code: DeviceCode, additions: Additions) -> None:
        self._routine, self._controls, self._code, self._additions = routine_of(body), controls, code, additions
        self._variables = {
            (construct, name): self._variable(name, construct, control)
            for construct, control in controls.items()
            for name in control.bounds
        }

    def edits(self) -> Iterator[Edit]:
        rewritten_already: set[Statement] = set()
        for construct, control in self._controls.items():
            opening = [
                builder.do(self._variables[construct, name], *(rewritten(bound, self._renamed) for bound in bounds))
                for name, bounds in reversed(control.bounds.items())
            ]
            ends = [builder.end("do")] * len(opening)
            if control.mask:
                opening.append(builder.if_then(rewritten(control.mask, self._renamed)))
                ends.insert(0, builder.end("if"))
            opening, ends = _stepped(opening), _stepped(ends[::-1])[::-1]
            rewritten_already.update([construct.header, construct.last])
            if construct.inline:
                action = builder.assignment(*(rewritten(side, self._renamed) for side in construct.last.expressions))
                yield replace_lines(construct, [*opening, *builder.indented([action], len(opening)), *ends])
            else:
                yield replace_lines(construct.header, opening)
                yield from indent_body(construct, len(opening) - 1)
                yield replace_lines(construct.last, ends)
        renaming = [construct for (construct, name), new in self._variables.items() if new.lower() != name]
        yield from rewrite_all(
            (each for each in statements_in([*renaming]) if each not in rewritten_already), self._renamed
        )

    def _renamed(self, reference: Reference) -> str | None:
        scopes = ((construct, reference.name) for construct in reference.statement.ancestors())
        new = next((self._variables[scope] for scope in scopes if scope in self._variables), None)
        return new if new and reference.is_name and new.lower() != reference.name else None

    def _variable(self, name: str, construct: Construct, control: _Control) -> str:
        routine, symbol = self._routine, self._code.project.lookup(name, construct)
        is_local = symbol is None or (isinstance(symbol, Symbol) and symbol.is_local_to(routine))
        if not control.type and is_local and self._only_counts(name, construct):
            return control.spellings[name]
        new = self._additions.name(routine, name)
        own_type = control.type or self._additions.spelt(routine, index_type(name, construct, self._code.project))
        self._additions.declare(routine, builder.declaration(own_type, new))
        return new

    def _only_counts(self, name: str, construct: Construct) -> bool:
        """Whether the routine uses a variable in its own loops alone, and none of those is under way."""
        inner = (statement for routine in self._routine.routines for statement in routine.statements)
        users = [*self._code.naming(self._routine, [name]), *(user for user in inner if name in words(user.mask))]
        return not any(_counts_with(outer, name) for outer in construct.ancestors()) and all(
            any(_counts_with(outer, name) for outer in user.ancestors()) for user in users if user.executable
        )


def _stepped(lines: list[str]) -> list[str]:
    return [builder.indented([line], level)[0] for level, line in enumerate(lines)]


def _control(construct: Construct) -> _Control | None:
    header = construct.header
    opening = _OPENING.match(header.mask) if isinstance(construct, Loop | Forall) else None
    if not opening or (end := closing(header.mask, opening.end() - 1)) != len(header.mask) - 1:
        return None
    colons = outside(header.mask, "::", opening.end(), end)
    spellings, bounds, mask = {}, dict[str, tuple[Expression, ...]](), None
    for start, stop in items(header.mask, colons + 2 if colons >= 0 else opening.end(), end):
        index = _INDEX.match(header.mask, start)
        given = parse_expression(header, index.end() if index else start, stop)
        if not index:
            mask = given
        elif isinstance(given, Range) and given.lower and given.upper:
            spellings[index[1]], bounds[index[1]] = header.code[slice(*index.span(1))], given.operands
        else:
            return None
    return _Control(header.code[opening.end() : colons].strip() if colons >= 0 else "", spellings, bounds, mask)


def _counts_with(construct: Construct, name: str) -> bool:
    control = _control(construct)
    return name in control.bounds if control else isinstance(construct, Loop) and construct.variable == name


def _can_expand(construct: Construct, control: _Control, code: DeviceCode) -> bool:
    """The bounds and the mask are evaluated before anything else, and each assignment of a FORALL before the next."""
    inner = [bound for bounds in list(control.bounds.values())[:-1] for bound in bounds]
    body = [access for statement in statements_in(construct.body) for access in code.accesses(statement)]
    writes = [access for access in body if access.mode & Mode.WRITE]
    reads = [access for access in code.accesses(construct.header) if access.mode & Mode.READ]
    reads = [read for read in reads if any(read.variable.overlaps(write.variable) for write in writes)]
    if any(_is_in(read, inner) for read in reads):
        return False
    in_mask = [read for read in reads if control.mask and _is_in(read, [control.mask])]
    if isinstance(construct, Forall):
        routine = construct.enclosing(Routine)
        assigned = set(map(assigned_name, routine.find(Assignment))) if routine and not control.type else set()
        if not assigned.isdisjoint(control.bounds) or not all(isinstance(line, Assignment) for line in construct.body):
            return False
    uses = [*in_mask, *(access for access in body if access.mode & Mode.UPDATE and isinstance(construct, Forall))]
    for write in writes:
        others = [use for use in uses if use is not write and use.variable.overlaps(write.variable)]
        if others and not _is_one_element(write, others, control, bool(control.mask), writes, code):
            return False
    return True


def _is_in(access: Access, expressions: list[Expression]) -> bool:
    return any(not access.designator or whole.holds(access.designator.reference) for whole in expressions)


def _is_one_element(
    write: Access, others: list[Access], control: _Control, is_masked: bool, writes: list[Access], code: DeviceCode
) -> bool:
    """Whether some accesses are all to the element that the same turn writes, and no other turn picks it."""
    target = write.designator
    if not target or any(not use.designator or use.designator.reference.key != target.reference.key for use in others):
        return False
    changed = {other.variable.root.name for other in writes}
    if any(not changed.isdisjoint(names_in(subscript.code)) for subscript in target.reference.operands):
        return False
    # Without a mask every turn writes, and Fortran allows no two to write one element.
    subscripts = list(filter(None, single_subscripts(target, code.project)))
    offsets = ([subscript - formula(name) for subscript in subscripts] for name in control.bounds)
    return not is_masked or all(any(offset.names.isdisjoint(control.bounds) for offset in own) for own in offsets)
