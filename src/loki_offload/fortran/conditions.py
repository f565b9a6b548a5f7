"""The preprocessor branches that text stands in, for files that are not preprocessed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_COMMENT = re.compile(r"/\*.*?\*/|//.*")


class Condition(NamedTuple):
    """One branch of a conditional: the offset of its `#if`, and the whole test that selects the branch."""

    conditional: int
    test: str


class ConditionStack:
    """Follows `#if`, `#else` and `#endif` through a file."""

    def __init__(self) -> None:
        self.current: tuple[Condition, ...] = ()
        self.dead = False
        self._earlier_tests: list[list[str]] = []

    def follow(self, keyword: str, argument: str, offset: int) -> bool:
        """Take in a directive, and tell whether it belongs to a conditional."""
        argument = " ".join(_COMMENT.sub(" ", argument).replace("\\", " ").split())
        if keyword.endswith("def") and keyword != "undef":
            argument = f"{'!' if keyword.endswith('ndef') else ''}defined({argument.partition(' ')[0]})"
        if keyword in ("if", "ifdef", "ifndef"):
            self._earlier_tests.append([argument])
            self.current += (Condition(offset, argument),)
        elif keyword in ("elif", "elifdef", "elifndef", "else") and self.current:
            tests = [f"!({test})" for test in self._earlier_tests[-1]]
            if keyword != "else":
                tests.append(f"({argument})")
                self._earlier_tests[-1].append(argument)
            self.current = (*self.current[:-1], Condition(self.current[-1].conditional, " && ".join(tests)))
        elif keyword == "endif" and self.current:
            self._earlier_tests.pop()
            self.current = self.current[:-1]
        else:
            return False
        self.dead = any(condition.test in ("0", "!(1)") for condition in self.current)
        return True


def compiled_when(places: Iterable[Sequence[Condition]], given: Sequence[Condition] = ()) -> str:
    """The preprocessor test under which any of the places is compiled, or "" if one always is."""
    alternatives = dict.fromkeys(_joined([c.test for c in place if c not in given], "&&") for place in places)
    return "" if "" in alternatives else _joined(list(alternatives), "||")


def under(test: str, lines: Sequence[str]) -> list[str]:
    """Lines wrapped in a preprocessor test, if there is one."""
    return [f"#if {test}", *lines, "#endif"] if test and lines else list(lines)


def _joined(tests: list[str], operator: str) -> str:
    return tests[0] if len(tests) == 1 else f" {operator} ".join(f"({test})" for test in tests)
