"""Macro expansion by pcpp, on tokens that are cut by Fortran's rules."""

from __future__ import annotations

import re
from types import SimpleNamespace
from typing import Any

from pcpp import Preprocessor

from loki_offload.fortran.cpp_arithmetic import evaluate
from loki_offload.fortran.cpp_lines import SEAM

MAX_DEPTH = 100
MAX_LINE_WORK = 300_000  # characters that pass through the expander for one line
MAX_FILE_WORK = 1_000_000  # the same for a whole source, beyond what each line is allowed for its length
ALLOWANCE = 20
# What C's lexer would misread: strings, which have no backslash escapes here, and slashes that would open a comment.
_FORTRAN = re.compile(r"""('[^']*'?|"[^"]*"?|/(?=[/*]))""")


class MacroError(Exception):
    """The arguments are a diagnostic's code, message and help."""


class Macros(Preprocessor):  # type: ignore[misc]
    def __init__(self) -> None:
        self._depth = self._line_work = self._file_work = 0
        self._uses = 1  # how often the macro being expanded repeats its arguments
        super().__init__()
        self.macros.clear()  # pcpp's own include the date, and outputs must be the same on every run
        self.expand_linemacro = self.expand_countermacro = False
        self.evaluator = lambda tokens, **hooks: evaluate(str(token.value) for token in tokens)

    def expanded(self, text: str) -> str:
        self._start(text)
        return "".join(token.value for token in self.expand_macros(self.tokenize(text)))

    def holds(self, test: str) -> bool:
        self._start(test)
        return bool(self.evalexpr(self.tokenize(test))[0])

    def tokenize(self, text: str) -> list[Any]:
        tokens = []
        for index, part in enumerate(_FORTRAN.split(text)):
            if index % 2:
                kind = "CPP_FSLASH" if part == "/" else "CPP_CHAR" if part[0] == "'" else "CPP_STRING"
                tokens.append(SimpleNamespace(type=kind, value=part, lineno=1, lexpos=0, source=""))
            else:
                for piece in part.split(SEAM):
                    tokens += super().tokenize(piece)
        return tokens

    def expand_macros(self, tokens: list[Any], expanding_from: list[str] | None = None) -> list[Any]:
        self._depth += 1
        try:
            self._charge(tokens)
            result: list[Any] = super().expand_macros(tokens, expanding_from or [])
            self._charge(result)
        finally:
            self._depth -= 1
        return result

    def macro_expand_args(self, macro: Any, args: list[list[Any]]) -> Any:
        outer, self._uses = self._uses, len(macro.patch) + len(macro.str_patch) + 1
        try:
            for argument in args:
                self._charge(argument)
            return super().macro_expand_args(macro, args)
        finally:
            self._uses = outer

    def on_error(self, file: str, line: int, msg: str) -> None:
        if evaluated := re.search(r"passed to evaluator: '(.*)'\)", msg):
            way_out = "write an integer expression with C's operators, such as `defined(A) && B > 1`"
            raise MacroError("cpp-syntax", f"cannot evaluate `{evaluated[1]}`", way_out)
        raise MacroError("cpp-syntax", msg[0].lower() + msg[1:], "correct this line, or the macro's definition")

    def _start(self, line: str) -> None:
        self._line_work = 0
        self._file_work -= ALLOWANCE * len(line)

    def _charge(self, tokens: list[Any]) -> None:
        size = sum(len(token.value) for token in tokens) + 1
        self._line_work += size
        self._file_work += size
        grows = self._line_work > MAX_LINE_WORK or size * self._uses > 10 * MAX_LINE_WORK
        if grows or self._file_work > MAX_FILE_WORK or self._depth > MAX_DEPTH:
            message = f"macros here nest more than {MAX_DEPTH} deep, or expand to too much text"
            raise MacroError("cpp-limit", message, "look for macros that repeat one another")
