"""Components and bindings of derived types, inherited ones included."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis.names.scopes import Scopes, per_scopes
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.fortran.declarations import Binding
from loki_offload.fortran.units import Module, Routine, TypeDefinition


def type_of(symbol: Symbol) -> TypeDefinition | None:
    """The declared type of a symbol, if it is derived and its source is available."""
    return symbol.scope.derived_type(symbol.type.name) if symbol.type and symbol.is_derived else None


def lineage(definition: TypeDefinition, scopes: Scopes) -> list[TypeDefinition]:
    """A type and those that it extends, nearest first."""
    found = [definition]
    while found[-1].extends:
        parent = scopes.around(found[-1]).derived_type(found[-1].extends)
        if parent is None or parent in found:
            break
        found.append(parent)
    return found


def components(definition: TypeDefinition, scopes: Scopes) -> dict[str, Symbol]:
    found: dict[str, Symbol] = {}
    for each in reversed(lineage(definition, scopes)):
        found.update(scopes.of(each).symbols)
    return found


def component(definition: TypeDefinition, name: str, scopes: Scopes) -> Symbol | None:
    if own := scopes.of(definition).symbols.get(name):
        return own
    tables = (scopes.of(each).symbols for each in lineage(definition, scopes))
    return next((table[name] for table in tables if name in table), None)


def symbols_on_path(variable: Variable) -> list[Symbol | None]:
    """Its root, then each of its components; None from where a type is not available."""
    path: list[Symbol | None] = [variable.root]
    for name in variable.members:
        definition = type_of(path[-1]) if path[-1] else None
        path.append(component(definition, name, variable.root.scope.scopes) if definition else None)
    return path


def extensions(definition: TypeDefinition, scopes: Scopes) -> list[TypeDefinition]:
    """The types among the sources that extend a type, at any distance."""
    found = [definition]
    for base in found:
        for file in scopes.sources.extending(base.name):
            units = [*(unit for unit in file.body if isinstance(unit, Module)), *file.all_routines()]
            candidates = (each for unit in units for each in unit.body if isinstance(each, TypeDefinition))
            found += [each for each in candidates if each not in found and base in lineage(each, scopes)[1:2]]
    return found[1:]


def bindings(definition: TypeDefinition, name: str, scopes: Scopes) -> Iterator[tuple[Binding, str]]:
    """The binding statements that a name leads to in a type, each with the name of its procedure."""
    for each in lineage(definition, scopes):
        own = [binding for binding in each.find(Binding) if name in binding.targets]
        for binding in own:
            if binding.generic:
                for specific in binding.targets[name]:
                    yield from bindings(definition, specific, scopes) if specific != name else ()
            else:
                yield binding, binding.targets[name][0]
        if own and not own[0].generic:
            return


def holds_pointers(symbol: Symbol, attributes: tuple[str, ...] = ("pointer",)) -> bool:
    """Whether a symbol's type has a component with one of the attributes at any depth, or may have."""
    pending, seen = [symbol], set()
    while pending:
        current = pending.pop()
        definition = type_of(current)
        if definition is None and (current.is_derived or "undeclared" in current.attributes):
            return True
        if definition and definition not in seen:
            seen.add(definition)
            members = components(definition, current.scope.scopes).values()
            if any(not member.attributes.isdisjoint(attributes) for member in members):
                return True
            pending += members
    return False


def types_within(symbol: Symbol) -> list[TypeDefinition]:
    """An object's type, and then those of all that it may own: parents, extensions, and members other than pointers."""
    definition = type_of(symbol)
    return _types_within((definition, _is_polymorphic(symbol)), symbol.scope.scopes) if definition else []


def holds_allocatables(symbol: Symbol) -> bool:
    return any("allocatable" in member.attributes for member in _members_within(symbol))


def may_have_default_values(symbol: Symbol) -> bool:
    """Whether an object starts with values that its type gives to members, or has a part whose type is not known."""
    members = list(_members_within(symbol))
    is_unknown = any(part.is_derived and type_of(part) is None for part in (symbol, *members))
    return is_unknown or any(entity.initial_span for member in members for entity in member.entities)


def _members_within(symbol: Symbol) -> Iterator[Symbol]:
    return (member for inner in types_within(symbol) for member in symbol.scope.scopes.of(inner).symbols.values())


def _is_polymorphic(symbol: Symbol) -> bool:
    return symbol.type is not None and symbol.type.keyword == "class"


@per_scopes
def _types_within(start: tuple[TypeDefinition, bool], scopes: Scopes) -> list[TypeDefinition]:
    pending, seen = [start], {start}
    for definition, polymorphic in pending:
        related = [*lineage(definition, scopes)[1:2], *(extensions(definition, scopes) if polymorphic else ())]
        members = (member for member in scopes.of(definition).symbols.values() if "pointer" not in member.attributes)
        owned = ((inner, _is_polymorphic(member)) for member in members if (inner := type_of(member)))
        new = [step for step in dict.fromkeys([*((each, False) for each in related), *owned]) if step not in seen]
        seen.update(new)
        pending += new
    return list(dict.fromkeys(definition for definition, _ in pending))


def passed_object(binding: Binding, routine: Routine) -> str:
    """The dummy that takes the object of a type-bound call, or "" for NOPASS."""
    attributes = "".join(binding.mask.partition("::")[0].split()) if "::" in binding.mask else ""
    if ",nopass" in attributes or not routine.dummies:
        return ""
    named = attributes.partition(",pass(")[2].partition(")")[0]
    return named or routine.dummies[0]
