"""Names the arrays of strings in an OpenMP data region by ASSOCIATE, without which ifx maps too much of some."""

from __future__ import annotations

from loki_offload.analysis import Project, Symbol
from loki_offload.directives import clauses_of
from loki_offload.fortran import Directive, Range, Routine, builder
from loki_offload.fortran.words import names_in
from loki_offload.transformations.single_column.model.characters import character_length


def association_for(opening: Directive, project: Project) -> list[str]:
    """The line that goes before the directive, if any."""
    items = (item.key for clause in clauses_of(opening) for item in clause.items or () if item.key.isidentifier())
    symbols = (project.lookup(name, opening) for name in dict.fromkeys(items))
    arrays = [symbol for symbol in symbols if isinstance(symbol, Symbol) and _is_misjudged(symbol, opening)]
    pairs = (f"{array.spelling} => {builder.subscripted(array.spelling, [':'] * array.rank)}" for array in arrays)
    return [f"associate ({', '.join(pairs)})  ! ifx would map too much otherwise"] if arrays else []


def _is_misjudged(symbol: Symbol, opening: Directive) -> bool:
    """Whether it has an explicit shape that varies, and a name for all of it would mean the same."""
    routine = opening.enclosing(Routine)
    if not (routine and symbol.type and symbol.type.keyword == "character") or "optional" in symbol.attributes:
        return False
    if any(isinstance(bound, Range) or bound.key.endswith((":", "*")) for bound in symbol.shape) or symbol.varies:
        return False
    length = character_length(symbol)
    if length in ("*", ":") or not _is_constant(length, symbol):
        return False  # gfortran 12 loses such a length
    handwritten = (directive for directive in routine.find(Directive) if directive.sentinel != "loki")
    if any(symbol.name in names_in(directive.mask) for directive in handwritten):
        return False  # not every clause takes an associate name
    return not all(_is_constant(bound.key, symbol) for bound in symbol.shape)


def _is_constant(text: str, array: Symbol) -> bool:
    symbols = map(array.scope.lookup, names_in(text))
    return all(isinstance(symbol, Symbol) and "parameter" in symbol.attributes for symbol in symbols)
