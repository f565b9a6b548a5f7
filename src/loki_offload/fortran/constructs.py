"""Executable constructs, and the statements that open, divide and end them."""

from __future__ import annotations

import re

from loki_offload.fortran.brackets import closing, items, outside
from loki_offload.fortran.expressions import Range, Reference, parse, parse_list, syntax_error
from loki_offload.fortran.lazy import cached_property
from loki_offload.fortran.nodes import Construct, Expression, Statement

_GUARD = re.compile(r"(type|class)\s*is|rank")
_DO = re.compile(r"(?:[\w$]+\s*:\s*)?do\s*(\d*)\s*,?\s*")


class Header(Statement):
    """Opens a construct or a branch. Its expressions are what it has in brackets: a condition, mask or selector."""

    __slots__ = ()

    def _parse(self) -> tuple[Expression, ...]:
        opening = self.mask.find("(")
        if opening < 0 or _GUARD.match(self.mask):
            return ()
        end = closing(self.mask, opening)
        if end == len(self.mask):
            raise syntax_error(self, opening, end)
        start = outside(self.mask, "::", opening + 1, end)
        return parse_list(self, start + 2 if start >= 0 else opening + 1, end)


class LoopHeader(Header):
    """For a counted DO, the expressions are the variable, the bounds and perhaps the step."""

    @cached_property
    def _head(self) -> re.Match[str]:
        head = _DO.match(self.mask)
        assert head
        return head

    @property
    def end_label(self) -> int | None:
        return int(self._head.group(1)) if self._head.group(1) else None

    @cached_property
    def counted(self) -> bool:
        return outside(self.mask, "=", self._head.end()) >= 0

    def _parse(self) -> tuple[Expression, ...]:
        if not self.counted:
            return super()._parse()
        sign = outside(self.mask, "=")
        variable = parse(self, self._head.end(), len(self.mask[:sign].rstrip()))
        bounds = parse_list(self, sign + 1, len(self.mask))
        if (
            not isinstance(variable, Reference)
            or len(bounds) not in (2, 3)
            or any(isinstance(b, Range) for b in bounds)
        ):
            raise syntax_error(self, 0, len(self.mask))
        return (variable, *bounds)


class AssociateHeader(Header):
    """Opens ASSOCIATE, SELECT TYPE or SELECT RANK. Its expressions are the selectors."""

    @cached_property
    def selector_spans(self) -> dict[str, tuple[int, int]]:
        opening = self.mask.index("(")
        spans = {}
        for start, end in items(self.mask, opening + 1, closing(self.mask, opening)):
            arrow = outside(self.mask, "=>", start, end)
            spans[self.mask[start : arrow if arrow >= 0 else end].strip()] = (arrow + 2 if arrow >= 0 else start, end)
        return spans

    def _parse(self) -> tuple[Expression, ...]:
        return tuple(parse(self, *span) for span in self.selector_spans.values())


class End(Statement):
    __slots__ = ()


class Loop(Construct):
    """Any DO. Only a counted one has a variable and bounds."""

    @cached_property
    def control(self) -> tuple[Expression, ...]:
        """The variable, both bounds and perhaps the step; empty unless it is counted."""
        header = self.header
        return header.expressions if isinstance(header, LoopHeader) and header.counted else ()

    @cached_property
    def variable(self) -> str:
        return self.control[0].key if self.control else ""

    @property
    def lower(self) -> Expression:
        return self.control[1]

    @property
    def upper(self) -> Expression:
        return self.control[2]

    @property
    def step(self) -> Expression | None:
        return self.control[3] if len(self.control) > 3 else None


class If(Construct):
    """A block IF or, with `inline` set, a one-line IF. The header of an ELSE has no expressions."""

    @property
    def exhaustive(self) -> bool:
        """Whether one of its branches always runs."""
        last = self.branches[-1].header
        return "(" not in last.mask and last.conditions == self.conditions


class Select(Construct):
    """SELECT CASE. The first branch is the SELECT statement itself and runs nothing."""

    @property
    def exhaustive(self) -> bool:
        headers = (branch.header for branch in self.branches[1:])
        return any("(" not in header.mask and header.conditions == self.conditions for header in headers)


class Where(Construct):
    pass


class Forall(Construct):
    pass


class Block(Construct):
    """BLOCK, which has declarations of its own, or CRITICAL."""


class Associate(Construct):
    """A construct that gives names to selectors."""

    @cached_property
    def selectors(self) -> dict[str, Expression]:
        assert isinstance(self.header, AssociateHeader)
        return dict(zip(self.header.selector_spans, self.header.expressions, strict=True))


class SelectType(Associate):
    """SELECT TYPE or SELECT RANK."""
