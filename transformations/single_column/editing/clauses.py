"""The clauses of a loop directive."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from loki_offload.analysis import Symbol, intrinsic_name
from loki_offload.fortran import Element


def by_operator(reductions: Mapping[Symbol, str], place: Element) -> dict[str, list[str]]:
    """A clause names MAX and the like as the code around it does."""
    lists: dict[str, list[str]] = {}
    for symbol, operator in reductions.items():
        spelt = intrinsic_name(operator, place, symbol.scope.scopes) if operator.isalpha() else operator
        lists.setdefault(spelt, []).append(symbol.spelling)
    return lists


def clause_text(clauses: Mapping[str, Iterable[str]], reductions: Mapping[str, Iterable[str]]) -> str:
    lists = [(f"{name}(", names) for name, names in clauses.items()]
    lists += [(f"reduction({operator}:", names) for operator, names in reductions.items()]
    return "".join(f" {start}{text})" for start, names in lists if (text := ", ".join(dict.fromkeys(names))))


def check_declared(symbols: Iterable[Symbol], place: Element) -> None:
    """Refuse to list a variable that some builds do not declare."""
    tests = {each.test for each in place.conditions}
    for symbol in (each for each in symbols if len(each.entities) == 1):
        if any(each.test not in tests for each in symbol.entities[0].declaration.conditions):
            message = f"`{symbol.spelling}` must be private, but its declaration depends on the preprocessor"
            raise symbol.entities[0].node.refusal("hidden-code", message, "pass --cpp with your -D and -I flags")
