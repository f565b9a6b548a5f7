"""Decides whether two statements mean the same, by taking out the differences that are known to mean nothing."""

from __future__ import annotations

import re
from typing import TypeAlias

from loki_offload.fortran.brackets import closing, items, outside
from loki_offload.fortran.classify import assignment_kind
from loki_offload.fortran.declarations import TYPE_KEYWORD
from loki_offload.fortran.reader import Line, masked

Tree: TypeAlias = "str | tuple[Tree, ...]"

_TOKEN = re.compile(
    r"""(?:'[^']*')+|(?:"[^"]*")+|\.[a-z]+\.(?:_\w+)?|(?:\d+(?:\.(?![a-z]+\.)\d*)?|\.\d+)(?:[edq][-+]?\d+)?(?:_\w+)?"""
    r"|[a-z_][\w$]*|\*\*|//|[=/<>]=|=>|\S",
    re.I,
)
_SYNONYMS = {".eq.": "==", ".ne.": "/=", ".lt.": "<", ".le.": "<=", ".gt.": ">", ".ge.": ">="}
_LEVELS = [(".eqv.", ".neqv."), (".or.",), (".and.",), (".not.",), tuple(_SYNONYMS.values()), ("//",), ("+", "-")]
_PRECEDENCE = {name: level for level, names in enumerate([*_LEVELS, ("*", "/"), ("**",)], 1) for name in names}
_ASSOCIATIVE = (".or.", ".and.", "//")
_DEFINED_OPERATOR = re.compile(r"\.(?!true\.|false\.)[a-z]+\.")
_SEPARATORS = (",", ":", "=", "=>", ")", "]")
_NAME = r"[a-z_][\w$]*"
# Each of these turns a statement's mask into another spelling of the same length, so that it still fits the code.
_NOISE = [
    r"^end\s*(?:block\s*data|do|if|select|where|forall|associate|type|interface|subroutine|function|module)(.*)",
    rf"^(?:else\s*if\s*\(.*\)\s*then|else(?=\s+(?!where$))|case\s*default|(?:case|\w+\s*is)\s*\(.*\))(\s*{_NAME})$",
    r"^(?:call\s*\S.*|.*\bsubroutine\s*\w+\s*)(\(\s*\))(?:\s*bind.*)?$",
    r"^(?:\w+\s*:\s*)?do\s*\d+\s*(,)",
    r"^(?:open|close|inquire|read|write|rewind|backspace|flush|end\s*file)\s*\(\s*(unit\s*=)",
    r"^(?:read|write)\s*\([^,()]*,\s*(fmt\s*=)",
    r"^common\s*(/\s*/)",
]
_NOISE_PATTERNS = [re.compile(pattern) for pattern in _NOISE]
_KEYWORD = re.compile(
    r"end\s*[a-z]+|else\s*(?:if|where)|go\s*to|select\s*(?:case|type)|case\s*default|error\s*stop|call|do(?=\d)"
)
_PROCEDURE = re.compile(rf"(.*?)(function|subroutine)\s*{_NAME}\s*(?:\(|$)")


def same_meaning(one: Line, other: Line) -> bool:
    if (one.kind, one.label, one.openmp_only) != (other.kind, other.label, other.openmp_only):
        return False
    if one.code == other.code:
        return True
    if one.kind:
        return _TOKEN.findall(one.code) == _TOKEN.findall(other.code) or (
            one.kind == "#" and one.code.split() == other.code.replace("#", "# ", 1).split()
        )
    first, second = _statement(one.code), _statement(other.code)
    return first == second or _Parser(first).tree() == _Parser(second).tree()


def _tokens(code: str) -> list[str]:
    found: list[str] = []
    for token in _TOKEN.findall(code):
        if token[0] in "'\"":
            found.append("'" + token[1:-1].replace(token[0] * 2, token[0]))
        elif token == "/" and found[-1:] == ["("] and found[-2:-1] != ["operator"]:
            found[-1] = "["
        elif token == ")" and found[-1:] == ["/"] and found[-2:-1] != ["("]:
            found[-1] = "]"
        elif token.isdecimal():
            found.append(token.lstrip("0") or "0")
        else:
            found.append(_SYNONYMS.get(token := token.lower(), token))
    return found


def _statement(code: str) -> list[str]:
    mask = masked(code)
    if assignment_kind(mask):
        return _without_kind_keywords(_tokens(code))
    if re.match(r"if\s*\(", mask) and mask[(end := closing(mask, 0) + 1) :].strip() not in ("", "then"):
        return [*_statement(code[:end]), ",", *_statement(code[end:].strip())]
    if re.match(r"format\s*\(", mask):
        return [
            token for token in _tokens(code.replace("(", "(,").replace(")", ",)").replace("/", ",/,")) if token != ","
        ]
    if re.match(r"(?:\w+\s*:\s*)?do[\s\d]", mask):
        control = items(mask, mask.find("=") + 1)
        if len(control) == 3 and mask[slice(*control[2])] == "1":
            code, mask = code[: control[1][1]], mask[: control[1][1]]
    for pattern in _NOISE_PATTERNS:
        if found := pattern.match(mask):
            blanks = " " * len(found.group(1))
            code, mask = (text[: found.start(1)] + blanks + text[found.end(1) :] for text in (code, mask))
    colons = outside(mask, "::")
    if colons < 0 and not mask.startswith("end") and (header := _PROCEDURE.match(mask)) and _is_prefix(header.group(1)):
        result = re.search(r"\bresult\s*\([^()]*\)$", mask)  # it may stand before or after BIND
        rest = code[header.end(1) : result.start() if result else None]
        after = closing(mask, header.end() - 1) + 1 - header.end(1)
        return [
            *_prefixes(code[: header.end(1)]),
            *_tokens(f"{rest[:after]} {result.group() if result else ''} {rest[after:]}"),
        ]
    if TYPE_KEYWORD.match(mask) or colons >= 0:
        return _declaration(code, mask, colons)
    if re.match(r"allocate\s*\(", mask):
        parts = [_tokens(code[start:end]) for start, end in items(mask, mask.index("(") + 1, closing(mask, 0))]
        parts.sort(key=lambda part: part[0] if part[1:2] == ["="] else "")
        return ["allocate", *_without_kind_keywords([token for part in parts for token in (",", *part)])]
    keyword = _KEYWORD.match(mask)
    head = ["".join(keyword.group().split())] if keyword else []
    return _without_kind_keywords([*head, *_tokens(code[keyword.end() if keyword else 0 :])])


def _is_prefix(mask: str) -> bool:
    return not mask or (mask[-1] in " )" and mask.count("(") == mask.count(")"))


def _prefixes(code: str) -> list[str]:
    """What stands before FUNCTION or SUBROUTINE, in one order."""
    found = TYPE_KEYWORD.search(masked(code))
    if not found:
        return sorted(_tokens(code))
    kind, end = _type(code[found.start() :])
    return [*sorted(_tokens(f"{code[: found.start()]} {code[found.start() + end :]}")), *kind]


def _type(code: str) -> tuple[list[str], int]:
    """The type that the code starts with, with the keyword of each parameter, and where it ends."""
    mask = masked(code)
    found = TYPE_KEYWORD.match(mask)
    assert found
    keyword = "".join(found.group().split())
    if not mask.startswith("(", found.end()):
        return [keyword], found.end()
    end = closing(mask, found.end())
    parameters = [_tokens(code[start:stop]) for start, stop in items(mask, found.end() + 1, end)]
    names = ("len", "kind") if keyword == "character" else ("kind",)
    named = [each if each[1:2] == ["="] else [names[i % len(names)], "=", *each] for i, each in enumerate(parameters)]
    return [keyword, "(", *(token for each in sorted(named) for token in (*each, ",")), ")"], end + 1


def _declaration(code: str, mask: str, colons: int) -> list[str]:
    """The type or keyword, the attributes in one order, and the rest."""
    if TYPE_KEYWORD.match(mask):
        head, start = _type(code)
    else:
        start = items(mask, 0, colons)[0][1] if colons > 0 else 0
        head = _tokens(code[:start])
    spans = items(mask, start, colons) if colons >= 0 else []
    attributes = sorted(_tokens(re.sub(r"(?i)\bin\s+out\b", "inout", code[begin:end])) for begin, end in spans)
    rest = _tokens(code[colons + 2 if colons >= 0 else start :])
    return _without_kind_keywords([*head, *(token for each in attributes for token in (",", *each, ",")), *rest])


def _without_kind_keywords(tokens: list[str]) -> list[str]:
    """`real(x, kind=8)` as `real(x, 8)`."""
    found: list[str] = []
    owners: list[str] = []
    for token in tokens:
        if token in "([":
            owners.append(found[-1] if found else "")
        elif token in ")]" and owners:
            owners.pop()
        if token == "=" and found[-2:] == [",", "kind"] and owners[-1:] in (["real"], ["int"]):
            found.pop()
        else:
            found.append(token)
    return found


class _Parser:
    """Groups tokens by the precedence of operators, so that brackets which say nothing new can be dropped."""

    def __init__(self, tokens: list[str]) -> None:
        self.tokens, self.position = [*tokens, ""], 0
        # Brackets around an actual argument or a selector make a copy of it.
        self.copies = "call" in tokens or "associate" in tokens[:3]

    def tree(self) -> Tree:
        parts: list[Tree] = [self._list(0)]
        while self._next:
            parts += [self._take(), self._list(0)]
        return tuple(parts)

    @property
    def _next(self) -> str:
        return self.tokens[self.position]

    def _take(self) -> str:
        token = self._next
        self.position += bool(token)
        return token

    def _list(self, depth: int) -> tuple[Tree, ...]:
        parts: list[Tree] = []
        while self._next not in ("", ")", "]"):
            start = self.position
            part = self._take() if self._next in _SEPARATORS else self._expression(0, depth)
            variable = isinstance(part, tuple) and part[:1] == ("term",) and str(part[1])[0].isalpha()
            copied = self.copies and depth == 1 and variable and self.tokens[start] == "("
            parts.append(("copy", part) if copied else part)
        return tuple(parts)

    def _expression(self, above: int, depth: int) -> Tree:
        """A chain of the operators that bind more tightly than `above`, as one flat tuple read from the left."""
        if self._level(self._next) is None:
            left = self._term(depth)
        else:
            operator = self._take()
            operand = self._expression(10 if self._level(operator) == 0 else self._level(operator) or 0, depth)
            left = operand if operator == "+" else ("unary", operator, operand)
        while (level := self._level(self._next)) is not None and (level > above or level == above == 0):
            operator = self._take()
            right = self._expression(level - (operator == "**") or 1, depth)
            chain = left if isinstance(left, tuple) and left[0] == "chain" else ("chain", left)
            alike = isinstance(right, tuple) and right[0] == "chain" and set(right[2::2]) == {operator}
            left = (*chain, operator, *(right[1:] if alike and operator in _ASSOCIATIVE else [right]))
        return left

    def _term(self, depth: int) -> Tree:
        parts: list[Tree] = []
        while self._next and self._next not in _SEPARATORS and self._level(self._next) is None:
            if (token := self._take()) in ("(", "["):
                parts.append((token, *self._list(depth + 1), self._take()))
            else:
                parts.append(token)
        if len(parts) == 1 and isinstance(group := parts[0], tuple) and group[0] == "(" and len(group) == 3:
            return group[1]
        return ("term", *parts) if parts else ""

    @staticmethod
    def _level(token: str) -> int | None:
        return _PRECEDENCE.get(token, 0 if _DEFINED_OPERATOR.fullmatch(token) else None)
