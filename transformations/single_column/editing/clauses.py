"""The clauses of a loop directive."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from loki_offload.analysis import Symbol, intrinsic_name
from loki_offload.fortran import Element

from ..model.builds import PREPROCESS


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


def check_declared(symbols: Iterable[Symbol], place: Element, role: str = "private") -> None:
    """Refuse to list a variable that some builds do not declare."""
    for symbol in symbols:
        builds = {entity.build_tests for entity in symbol.entities}
        if len(builds) == 1 and not builds.pop() <= place.build_tests:
            message = f"`{symbol.spelling}` must be {role}, but its declaration depends on the preprocessor"
            raise symbol.entities[0].node.refusal("hidden-code", message, PREPROCESS)
