"""Simple executable statements, directives and preprocessor lines."""

from __future__ import annotations

import re
from functools import cache

from loki_offload.fortran.arithmetic import read_assignment
from loki_offload.fortran.brackets import closing, items, outside
from loki_offload.fortran.expressions import Constructor, Keyword, Reference, parse, parse_list, syntax_error
from loki_offload.fortran.nodes import Expression, Statement

NAME = re.compile(r"(?<![\w$.])[a-z_][\w$]*|(?<=[a-z]\.)[a-z_][\w$]*")
INPUT_OUTPUT_WORDS = r"print|write|read|open|close|inquire|rewind|backspace|end\s*file|flush|wait|pause"
_LOOP_CONTROL = re.compile(r"\w+=(?!=)")
_JUMP = re.compile(r"(return|exit|cycle|go\s*to|(?:error\s*)?stop|if)\s*")
_BRANCH_SPECIFIER = re.compile(r"[(,]\s*(?:err|end|eor)\s*=\s*(\d+)")
_ALTERNATE_RETURN = re.compile(r"[(,]\s*[*&]\s*(\d+)")
_INPUT_OUTPUT = re.compile(rf"({INPUT_OUTPUT_WORDS})\s*")


class Unknown(Statement):
    """A statement that is not understood, such as a macro. Whatever it names may be read and written."""


class Entry(Unknown):
    """A further way into a routine. Calls of it are not followed, and control flow around it counts as unknown."""

    @property
    def names(self) -> list[str]:
        """Its own name, and then its dummies."""
        return NAME.findall(self.mask.removeprefix("entry").partition(")")[0])


class Continue(Statement):
    pass


class Assignment(Statement):
    """`target = value`, which is also the look of a statement function."""

    __slots__ = ()

    def _parse(self) -> tuple[Expression, ...]:
        return read_assignment(self) or _two_sides(self, "=")

    @property
    def target(self) -> Reference:
        return self.expressions[0]  # type: ignore[return-value]

    @property
    def value(self) -> Expression:
        return self.expressions[1]


class PointerAssignment(Statement):
    def _parse(self) -> tuple[Expression, ...]:
        return _two_sides(self, "=>")

    @property
    def pointer(self) -> Reference:
        return _reference(self.expressions[0])

    @property
    def target(self) -> Expression:
        return self.expressions[1]


class Call(Statement):
    def _parse(self) -> tuple[Expression, ...]:
        return (_reference(parse(self, len("call"), len(self.mask))),)

    @property
    def callee(self) -> Reference:
        """All that follows CALL; the last part holds the procedure's name and the arguments."""
        return _reference(self.expressions[0])

    @property
    def name(self) -> str:
        """The name of the procedure or binding, in lower case."""
        start = len("call")
        while (index := outside(self.mask, "%", start)) >= 0:
            start = index + 1
        return self.mask[start:].partition("(")[0].partition("<")[0].strip()

    @property
    def arguments(self) -> tuple[Expression, ...]:
        return self.callee.parts[-1].arguments or ()


class Jump(Statement):
    """RETURN, EXIT, CYCLE, any GO TO, an arithmetic IF, or a STOP."""

    @property
    def keyword(self) -> str:
        """One of return, exit, cycle, goto, if, stop and errorstop."""
        return "".join(self._head.group(1).split())

    @property
    def construct_name(self) -> str:
        return self.mask[self._head.end() :] if self.keyword in ("exit", "cycle") else ""

    @property
    def _head(self) -> re.Match[str]:
        head = _JUMP.match(self.mask)
        assert head
        return head

    def _parse(self) -> tuple[Expression, ...]:
        start, mask = self._head.end(), self.mask
        if self.keyword == "if":
            return parse_list(self, start + 1, closing(mask, start))
        if self.keyword == "goto" and mask.startswith("(", start):
            return _list_after(self, closing(mask, start) + 1)
        return () if self.construct_name else _list_after(self, start)


class InputOutput(Statement):
    @property
    def keyword(self) -> str:
        return "".join(self._head.group(1).split())

    @property
    def _head(self) -> re.Match[str]:
        head = _INPUT_OUTPUT.match(self.mask)
        assert head
        return head

    def _parse(self) -> tuple[Expression, ...]:
        start = self._head.end()
        if not self.mask.startswith("(", start):
            return _list_after(self, start)
        end = closing(self.mask, start)
        return parse_list(self, start + 1, end) + _list_after(self, end + 1)

    @property
    def unit(self) -> Expression | None:
        """That of a WRITE."""
        given = self.expressions if self.keyword == "write" else ()
        named = (part.value for part in given if isinstance(part, Keyword) and part.name == "unit")
        return next(named, given[0] if given else None)

    def is_counter(self, reference: Reference) -> bool:
        """Whether a name is the variable of an implied DO that it stands in."""
        loops = (self.implied_loop(inner) for item in self.expressions for inner in item.find(Constructor))
        return any(
            control[0].key == reference.key and any(item.holds(reference) for item in (*listed, control[0]))
            for listed, control in filter(None, loops)
        )

    @staticmethod
    def implied_loop(item: Expression) -> tuple[tuple[Expression, ...], tuple[Expression, ...]] | None:
        """The items and the control of an implied DO."""
        is_list = isinstance(item, Constructor) and item.key.startswith("(") and not item.key.startswith("(/")
        if is_list and len(item.operands) > 1 and _LOOP_CONTROL.match(item.operands[-1].key):
            return item.operands[:-1], item.operands[-1].operands
        return None


class Allocation(Statement):
    """ALLOCATE, DEALLOCATE or NULLIFY."""

    def _parse(self) -> tuple[Expression, ...]:
        opening = self.mask.index("(")
        end = closing(self.mask, opening)
        type_end = outside(self.mask, "::", opening + 1, end)
        return parse_list(self, type_end + 2 if type_end >= 0 else opening + 1, end)

    @property
    def objects(self) -> list[Reference]:
        return [_reference(each) for each in self.expressions if not isinstance(each, Keyword)]


class Directive(Statement):
    """An `!$acc`, `!$omp` or `!$loki` line. Its code starts after the sentinel."""

    executable = False

    @property
    def sentinel(self) -> str:
        return self.line.kind

    def starts_with(self, sentinel: str, words: str) -> bool:
        """Whether it opens with these words; blanks between the words are optional."""
        return self.line.kind == sentinel and _opening_with(words).match(self.mask) is not None


class Preprocessor(Statement):
    executable = False

    @property
    def keyword(self) -> str:
        found = re.match(r"\s*#\s*(\w*)", self.code)
        return found.group(1) if found else ""


class Include(Statement):
    """A Fortran INCLUDE line or a preprocessor `#include`."""

    executable = False

    @property
    def file_name(self) -> str:
        found = re.search(r"""["'<](.+?)["'>]""", self.code)
        return found.group(1) if found else ""


def jump_labels(statement: Statement) -> list[int]:
    """The labels that control may pass to from a statement."""
    mask = statement.mask
    if isinstance(statement, InputOutput):
        return [int(label) for label in _BRANCH_SPECIFIER.findall(mask)]
    if isinstance(statement, Call):
        return [int(label) for label in _ALTERNATE_RETURN.findall(mask)]
    if not isinstance(statement, Jump) or statement.keyword not in ("goto", "if"):
        return []
    if "(" in mask:
        end = closing(mask, mask.index("("))
        mask = mask[end:] if statement.keyword == "if" else mask[mask.index("(") : end]
    return [int(label) for label in re.findall(r"\d+", mask)]


@cache
def _opening_with(words: str) -> re.Pattern[str]:
    return re.compile(r"\s*".join(words.split()) + r"(?![\w-])")


def _two_sides(statement: Statement, sign: str) -> tuple[Expression, ...]:
    index = outside(statement.mask, sign)
    left = _reference(parse(statement, 0, len(statement.mask[:index].rstrip())))
    return left, parse(statement, index + len(sign), len(statement.mask))


def _list_after(statement: Statement, start: int) -> tuple[Expression, ...]:
    spans = items(statement.mask, start)
    return parse_list(statement, spans[0][0], spans[-1][1]) if spans else ()


def _reference(expression: Expression) -> Reference:
    if not isinstance(expression, Reference):
        raise syntax_error(expression.statement, expression.begin, expression.stop)
    return expression
