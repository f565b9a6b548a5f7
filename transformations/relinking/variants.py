"""What a renamed copy of a file keeps, and what it takes from its original so that data and types stay one."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from loki_offload.analysis import Mode, Project, Symbol, type_of
from loki_offload.diagnostics import Location
from loki_offload.fortran import (
    Declaration,
    Element,
    Entry,
    File,
    Include,
    Interface,
    Module,
    Node,
    Routine,
    Statement,
    TypeDefinition,
    Unit,
    Use,
)
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.relinking.text import is_access_list, statements_in, words_of

_SAVING = re.compile(r"^data|\bsave\b|::.*=")


@dataclass
class Variant:
    """`dropped` units are not copied; `shared` names of each module come from the original by USE."""

    beside_original: bool
    dropped: set[Element] = field(default_factory=set)
    shared: dict[Module, list[str]] = field(default_factory=dict)
    left: dict[Module, set[str]] = field(default_factory=dict)  # all names that it could take from there
    unshared: dict[Module, set[str]] = field(default_factory=dict)  # all names that the copy no longer declares
    obstacle: tuple[Node, str] | None = None


@plain_data
class Prospect:
    """What is settled of a variant whatever other files want of it. Modules go by their addresses."""

    obstacle: tuple[Location, str] | None
    shared: dict[str, list[str]]
    left: dict[str, list[str]]
    state: dict[str, str]  # by routine, a changing variable of which the copy and the original each have their own


def prospect_of(address: str, beside_original: bool, prune: bool, active: list[str], project: Project) -> Prospect:
    scopes = project.scopes
    file = scopes.unit(address)
    assert isinstance(file, File)
    routines = list(map(scopes.routine, active))
    variant = plan_variant(file, beside_original, prune, set(routines), set(), project)
    return Prospect(
        (variant.obstacle[0].location, variant.obstacle[1]) if variant.obstacle else None,
        {scopes.address(module): names for module, names in variant.shared.items()},
        {scopes.address(module): sorted(names) for module, names in variant.left.items()},
        _copied_state(routines, project) if beside_original else {},
    )


def _copied_state(routines: list[Routine], project: Project) -> dict[str, str]:
    naming: dict[Symbol, list[Routine]] = {}
    changed: set[Symbol] = set()
    for routine in routines:
        units: list[Unit] = [each for each in (routine, *routine.routines) if _may_save(each)]
        scopes = map(project.scope, [*units, *filter(None, [routine.enclosing(Module)])])
        lasting = {symbol for scope in scopes for symbol in scope.symbols.values() if _is_copied_state(symbol)}
        names = {symbol.name for symbol in lasting}
        statements = (each for each in statements_in(routine) if names and each.executable and words_of([each]) & names)
        for access in (each for each in project.accesses(*statements) if each.variable.root in lasting):
            naming.setdefault(access.variable.root, []).append(routine)
            changed.update([access.variable.root] if access.mode & (Mode.WRITE | Mode.REPOINT) else ())
    return {
        project.scopes.address(each): symbol.name for symbol in naming if symbol in changed for each in naming[symbol]
    }


def _may_save(routine: Routine) -> bool:
    """Spares most routines their name tables."""
    masks = (each.mask for each in routine.statements if not (each.executable or isinstance(each, Use)))
    return any(_SAVING.search(mask) for mask in masks if "parameter" not in mask)


def _is_copied_state(symbol: Symbol) -> bool:
    is_hidden = not symbol.scope.exports(symbol.name) if isinstance(symbol.owner, Module) else symbol.is_saved
    return is_hidden and symbol.common is None and "parameter" not in symbol.attributes


def plan_variant(
    file: File, beside_original: bool, prune: bool, active: Collection[Routine], wanted: set[str], project: Project
) -> Variant:
    """`wanted` are the names of the file that the call tree has in its statements, or that its modules import."""
    variant = Variant(beside_original)
    homes = {routine.parent for routine in file.all_routines() if routine in active}
    for unit in file.body:
        is_added = isinstance(unit, Module) and _is_generated(unit, project)
        if isinstance(unit, Module) and unit in homes:
            _plan_module(unit, variant, beside_original and not is_added, prune, wanted, active, project)
        elif isinstance(unit, Routine | Module) and unit not in active and not is_added:
            unwanted = prune and isinstance(unit, Routine) and unit.name not in wanted
            variant.dropped |= {unit} if beside_original or unwanted else set()
    kept = [unit for unit in file.routines if unit not in variant.dropped]
    while not beside_original and (back := [u for u in file.routines if u not in kept and u.name in _words(kept)]):
        kept += back
        variant.dropped.difference_update(back)
    for routine in (each for each in file.all_routines() if each in active):
        for statement in routine.statements:
            if isinstance(statement, Entry):
                variant.obstacle = statement, "it has an ENTRY statement"
        if routine.irregular and any(each.start < routine.header.start for each in routine.irregular):
            variant.obstacle = routine.header, "its first statement depends on the preprocessor"
    return variant


def _is_generated(module: Module, project: Project) -> bool:
    """Whether an earlier pass has added it, so that the original file cannot provide it."""
    original = project.sources.originals.get(module.source.path) if module.name.startswith("loki_") else None
    return original is not None and module.name not in original.text.lower()


def _words(units: Collection[Unit]) -> set[str]:
    return words_of(statement for unit in units for statement in statements_in(unit))


def _plan_module(
    module: Module,
    variant: Variant,
    shares: bool,
    prune: bool,
    wanted: set[str],
    active: Collection[Routine],
    project: Project,
) -> None:
    scope = project.scope(module)
    own = [routine for routine in module.routines if routine in active]
    parts = [each for each in module.body if isinstance(each, TypeDefinition | Interface)]
    if module.extends or any("module" in body.signature.prefixes for part in parts for body in part.routines):
        variant.obstacle = module.header, "it is part of a family of submodules"
    names = {routine.name for routine in own}
    left: set[str] = set()
    if shares:
        left = {name for name in (*scope.symbols, *scope.types) if scope.exports(name)}
        left -= _repeated(module, left, project)
        left |= {each.name for each in module.routines if each not in own and scope.exports(each.name)}
        generics = (each for each in parts if isinstance(each, Interface) and each.name)
        left |= {each.name for each in generics if scope.exports(each.name) and not names & _words([each])}
    kept: list[Unit] = [*own, *(part for part in parts if part.name not in left)]
    bodies = {body.name for part in parts if part not in kept for body in part.routines} - names
    left |= set(filter(scope.exports, bodies))
    spare = [routine for routine in module.routines if routine not in own and routine.name not in left]
    needed = _words(kept) | (set() if shares else wanted)
    while back := [each for each in spare if each not in kept and (each.name in needed or not prune)]:
        kept += back
        needed |= _words(back)
    variant.dropped |= {unit for unit in (*parts, *module.routines) if unit not in kept}
    variant.dropped |= {end for ends, constants in _enumerations(module) if constants <= left for end in ends}
    variant.left[module] = left
    variant.unshared[module] = left | bodies | {each.name for each in spare if each not in kept}
    plain = [each for each in module.statements[1:] if not isinstance(each, Use | Include) and not is_access_list(each)]
    for statement in plain:
        if isinstance(statement, Declaration) and statement.entities:
            if any(entity.name not in left for entity in statement.entities):
                needed |= words_of([statement])
        elif clash := words_of([statement]) & left & set(scope.symbols):
            variant.obstacle = statement, f"this statement about `{min(clash)}` cannot be repeated in a copy"
    variant.shared[module] = sorted(name for name in left if name in needed | wanted or not name.isidentifier())
    if shares:
        obstacle = _private_type(module, own, variant.shared[module], project) or variant.obstacle
        obstacle = _private_state(module, own, kept, left, project) or obstacle
        variant.obstacle = obstacle or _unshareable(module, own, variant.shared[module], project)


def _enumerations(module: Module) -> Iterator[tuple[tuple[Statement, Statement], set[str]]]:
    """The first and last statement of each, with its names."""
    ends = [each for each in module.statements if re.match(r"enum\s*,|end\s*enum", each.mask)]
    for first, last in zip(ends[::2], ends[1::2], strict=False):
        inside = (each for each in module.find(Declaration) if first.start < each.start < last.start)
        yield (first, last), {entity.name for each in inside for entity in each.entities}


def _repeated(module: Module, public: set[str], project: Project) -> set[str]:
    """The names that a copy declares again, with the same meaning. An enumerator has its value from its neighbours."""
    found = {name for _, constants in _enumerations(module) if not constants <= public for name in constants}
    for name, symbol in project.scope(module).symbols.items():
        if symbol.common is not None:
            found.update(name for entity in symbol.entities if entity.declaration.source is not module.source)
    return found


def _private_state(
    module: Module, own: list[Routine], kept: list[Unit], left: set[str], project: Project
) -> tuple[Node, str] | None:
    """Private data that both the copy and the rest of the original need."""
    scope, copied = project.scope(module), _words(kept)
    rest = _words([routine for routine in module.routines if routine not in own])
    for name, symbol in scope.symbols.items():
        if name not in left and name in copied & rest and symbol.attributes.isdisjoint(("parameter", "external")):
            return symbol.entities[0].node, f"a copy could not share the private variable `{name}`"
    for definition in (each for each in scope.types.values() if each.name in left):
        hidden = any(isinstance(each, Statement) and each.mask == "private" for each in definition.body)
        for name, member in project.scope(definition).symbols.items():
            private = "private" in member.attributes or (hidden and "public" not in member.attributes)
            if private and name in copied:
                return member.entities[0].node, f"a copy could not reach the private component `{name}`"
    return None


def _private_type(module: Module, own: list[Routine], shared: list[str], project: Project) -> tuple[Node, str] | None:
    """The copy of a private type is another type than that of the objects and dummies which the original gives it."""
    scope = project.scope(module)
    private = [definition for name, definition in scope.types.items() if not scope.exports(name)]
    if not private:
        return None
    named = _words(own)
    hidden = (symbol for name, symbol in scope.symbols.items() if name in named and not scope.exports(name))
    named |= words_of(entity.declaration for symbol in hidden for entity in symbol.entities)
    callees = (
        project.scope(routine) for routine in module.routines if routine.name in shared and routine.name in named
    )
    taken = [each for callee in callees for each in callee.symbols.values() if each.attributes & {"dummy", "result"}]
    for access in project.accesses(*(each for routine in own for each in statements_in(routine) if each.executable)):
        if symbol := access.designator and access.designator.symbol:
            taken += [symbol] if (symbol.name if symbol.owner is module else symbol.owner.name) in shared else []
    mixed = next((each for each in map(type_of, taken) if each and each in private and each.name in named), None)
    return (mixed.header, f"a copy could not share the private type `{mixed.name}`") if mixed else None


def _unshareable(module: Module, own: list[Routine], shared: list[str], project: Project) -> tuple[Node, str] | None:
    """Public data and types that the copy cannot take by USE."""
    scope = project.scope(module)
    symbols = [scope.symbols[name] for name in shared if name in scope.symbols]
    places: dict[Node, str] = {entity.node: symbol.name for symbol in symbols for entity in symbol.entities}
    places |= {scope.types[name].header: name for name in shared if name in scope.types}
    for place, name in places.items():
        if place.source is not module.source:
            return place, f"an included file declares `{name}`, which a copy would have to share"
    protected = {symbol.name: symbol for symbol in symbols if "protected" in symbol.attributes}
    statements = (each for routine in own if protected for each in statements_in(routine) if each.executable)
    for access in project.accesses(*(each for each in statements if words_of([each]) & protected.keys())):
        given, root = access.designator, access.variable.root
        if given and protected.get(root.name) is root and not (access.dummy and not access.dummy.intent):
            is_behind_pointer = any(step.symbol and "pointer" in step.symbol.attributes for step in given.steps)
            if access.mode & (Mode.REPOINT if is_behind_pointer else Mode.WRITE | Mode.REPOINT):
                return given.reference, f"a copy could not change the PROTECTED variable `{root.name}`"
    return None
