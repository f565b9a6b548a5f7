"""Spells the type of an expression, for declaring a variable that holds it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from loki_offload.analysis import (
    ASSIGNMENT,
    DEFAULT,
    DOUBLE,
    KIND_POSITIONS,
    Kind,
    Project,
    Symbol,
    declared_type,
    intrinsic_call,
    kind_named,
    lineage,
    routines_behind,
    type_of,
    types_within,
)
from loki_offload.fortran import (
    Binding,
    Block,
    Expression,
    Literal,
    Operation,
    Parenthesised,
    Reference,
    Statement,
    builder,
)
from loki_offload.fortran.words import names_in

from .translation import home_module, portable

_ZEROS = {"integer": "0", "real": "0.0", "logical": ".false."}


def common_type(values: Sequence[Expression], project: Project) -> tuple[str, str] | None:
    """The category of what arithmetic or logic on some values gives, and its type in portable words.

    None unless that is known, and is real, integer or logical, or that of a single complex value.
    """
    categories = {project.type(value).category for value in values}
    if not categories <= _ZEROS.keys() and (categories != {"complex"} or len(values) > 1):
        return None
    category = "real" if "real" in categories else categories.pop()
    kinds = list(dict.fromkeys(kind for value in values for kind in _kinds(value, category, project)))
    if None in kinds or not kinds:
        return None
    if kinds == [DEFAULT]:
        return category, category
    place = values[0].statement
    default = intrinsic_call(place, project.scopes, "kind", _ZEROS.get(category, "0.0")) if DEFAULT in kinds else ""
    texts = [default if kind == DEFAULT else str(kind) for kind in kinds]
    # Of two kinds, every compiler gives the wider one the higher number.
    widest = texts[0] if len(texts) == 1 else intrinsic_call(place, project.scopes, "max", *texts)
    return category, builder.reference(category, [f"kind={widest}"])


def _kinds(value: Expression, category: str, project: Project) -> Iterator[str | None]:
    """Those of which the widest is the value's, if it is of the category. None stands for one that is not known."""
    found = project.type(value)
    if found.category != category:
        yield from () if (found.category, category) == ("integer", "real") else [None]
    elif found.kind is not None:
        yield _spelt(found.kind, value, project)
    elif _has_kind_of_operands(value, category, project):
        yield from (kind for operand in value.operands for kind in _kinds(operand, category, project))
    else:
        yield None


def _has_kind_of_operands(value: Expression, category: str, project: Project) -> bool:
    if not isinstance(value, Reference):
        return isinstance(value, Operation | Parenthesised)
    call = project.invocation(value)
    is_plain = call is not None and call.intrinsic and value.name not in KIND_POSITIONS
    return is_plain and (category == "real" or value.name in ("abs", "max", "min"))


def _spelt(kind: Kind, value: Expression, project: Project) -> str | None:
    """By the name that the user has for it, so that it follows a change of precision."""
    if kind == DEFAULT:
        return DEFAULT
    for name, place in _kind_names(value, project):
        symbol = project.lookup(name, place)
        if isinstance(symbol, Symbol) and kind_named(name, project.scopes.around(place)) == kind:
            if home_module(symbol) or isinstance(symbol.owner, Block):
                return portable(name, place, project)
            if project.lookup(name, value.statement) is symbol:
                return name
    if isinstance(kind, Symbol):
        return f"{home_module(kind)}${kind.name}" if home_module(kind) else None
    return intrinsic_call(value.statement, project.scopes, "kind", "0d0") if kind == DOUBLE else str(kind)


def _kind_names(value: Expression, project: Project) -> Iterator[tuple[str, Statement]]:
    for reference in value.find(Reference):
        designator = project.resolve(reference)
        for symbol in (step.symbol for step in designator.steps) if designator else ():
            if symbol and symbol.type and symbol.entities and declared_type(symbol).category != "derived":
                names = names_in(symbol.type.code.partition("(")[2])
                yield from ((name, symbol.entities[0].declaration) for name in sorted(names))
    yield from ((name, value.statement) for literal in value.find(Literal) for name in names_in(literal.key))


def is_real_array(symbol: Symbol) -> bool:
    return bool(symbol.rank and symbol.type and symbol.type.keyword in ("real", "doubleprecision"))


def has_defined_assignment(symbol: Symbol, place: Statement, project: Project) -> bool:
    """Whether new code that copies an object would call a routine of the user's."""
    types = types_within(symbol)
    bindings = (binding for inner in types for part in lineage(inner, project.scopes) for binding in part.find(Binding))
    if any("assignment" in binding.mask for binding in bindings):
        return True
    routines = routines_behind(project.lookup(ASSIGNMENT, place), project.scopes) if types else ()
    taken = (type_of(project.scope(routine).symbols[routine.dummies[0]]) for routine in routines)
    return any(definition in lineage(types[0], project.scopes) for definition in taken)
