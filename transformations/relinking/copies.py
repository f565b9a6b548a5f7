"""The edits that Dependency makes in one file."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import field

from loki_offload.analysis import Scope
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import (
    Declaration,
    Edit,
    Element,
    File,
    Interface,
    Module,
    Routine,
    TypeDefinition,
    Use,
    add_use,
    compiled_when,
    declare,
    insert_before,
    remove,
    replace,
    under,
)
from loki_offload.passes import Context
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.relinking.callers import relink
from loki_offload.transformations.relinking.moves import Move
from loki_offload.transformations.relinking.references import Relinking
from loki_offload.transformations.relinking.text import is_access_list, mentions, spelt_like, without
from loki_offload.transformations.relinking.variants import Variant, plan_variant


@plain_data
class Copy:
    """How a file is renamed: see `plan_variant`."""

    beside_original: bool
    prune: bool
    wanted: list[str]


@plain_data
class Renaming:
    """All that the task on a file is given. Units go by their addresses."""

    file: str
    active: list[str]
    named: list[str]  # see `Relinking`
    copy: Copy | None
    ignored_imports: dict[str, dict[str, Move]]  # by routine, then by `module#name`
    exposed: list[str] = field(default_factory=list)  # its private routines that callers now import

    def edits(self, context: Context) -> Iterator[Edit]:
        project, scopes, copy = context.project, context.project.scopes, self.copy
        file, active = scopes.unit(self.file), set(map(scopes.routine, self.active))
        assert isinstance(file, File)
        relinking, variant = Relinking(context, file.source, self.named), Variant(False)
        if copy:
            variant = plan_variant(file, copy.beside_original, copy.prune, active, set(copy.wanted), project)
        units = (each for each in file.body if isinstance(each, Routine | Module))
        exposed = set(map(scopes.routine, self.exposed))
        for edits in (
            *(_relinked(unit, active, copy is not None, variant.dropped, relinking) for unit in units),
            *(_module_copy(module, variant, exposed, relinking) for module in variant.shared),
            *(_ignored_imports(scopes.routine(each), moves) for each, moves in self.ignored_imports.items()),
        ):
            try:
                yield from edits
            except Refusal as refusal:
                context.report(refusal.diagnostics[0])


def _ignored_imports(routine: Routine, moves: Mapping[str, Move]) -> Iterator[Edit]:
    for use in (each for each in routine.find(Use) if each.only):
        pairs = enumerate(item.key.rpartition("=>") for item in use.items)
        chosen = {
            i: (local or name, move) for i, (local, _, name) in pairs if (move := moves.get(f"{use.module}#{name}"))
        }
        yield from without(use, use.items, chosen)
        for local, move in chosen.values():
            yield insert_before(use, [f"use {move.module}, only: {local} => {move.name}"])


def _relinked(
    unit: Routine | Module,
    active: Collection[Routine],
    copied: bool,
    dropped: Collection[Element],
    relinking: Relinking,
) -> Iterator[Edit]:
    if unit in dropped:
        yield remove(unit)
    elif isinstance(unit, Routine):
        yield from relink(unit, relinking) if copied or unit in active else ()
    else:
        renamed = relinking.module(unit.name) is not None
        for use in unit.find(Use):
            yield from relinking.follow(use)
        for part in unit.body:
            if part in dropped:
                yield remove(part)
            elif isinstance(part, Interface | TypeDefinition):
                yield from relink(part, relinking) if renamed else ()
        for routine in unit.routines:
            yield from _relinked(routine, active, renamed, dropped, relinking)
        if not renamed:
            yield from relinking.declarations([each for each in unit.statements if is_access_list(each)])


def _module_copy(
    module: Module, variant: Variant, imported: Collection[Routine], relinking: Relinking
) -> Iterator[Edit]:
    """Rename a module, and swap the declarations that stay behind for a USE of the original."""
    scope, shared, gone = relinking.project.scope(module), variant.shared[module], variant.unshared[module]
    renamed = relinking.module(module.name)
    assert renamed
    for statement in filter(None, (module.header, module.footer)):
        for place in mentions(statement, {module.name}):
            yield replace(place, spelt_like(place.code, renamed))
    exposed = {each.name: each for each in module.routines if each in imported}
    for statement in module.find(Declaration):
        leaving = gone - set(shared) | set(exposed) if is_access_list(statement) else gone
        entities = statement.entities
        yield from without(
            statement, [e.node for e in entities], [i for i, e in enumerate(entities) if e.name in leaving]
        )
        lost = [each.node for each in entities if each.name in leaving]
        for place in relinking.mentions(statement) if len(lost) < len(entities) else ():
            if not any(each.holds(place) for each in lost):
                yield from relinking.rename_in_reach(place)
    builds = {name: _builds_with(name, module, scope) for name in (*shared, *exposed)}
    if lines := [line for name in shared for line in under(builds[name], [f"use {module.name}, only: {name}"])]:
        yield add_use(module, lines)
    # What was public by an attribute of its declaration is so no longer.
    listed = {e.name for each in module.find(Declaration) if is_access_list(each) for e in each.entities}
    public: dict[str, list[str]] = {}
    for name in (name for name in shared if name not in listed and name.isidentifier() and not scope.exports("")):
        public.setdefault(builds[name], []).append(name)
    for name, routine in exposed.items():
        public.setdefault(builds[name], []).append(relinking.moved(routine).name)
    if lines := [line for test, names in public.items() for line in under(test, [f"public :: {', '.join(names)}"])]:
        yield declare(module, lines)


def _builds_with(name: str, module: Module, scope: Scope) -> str:
    """The preprocessor test under which a module has a name."""
    entities = scope.symbols[name].entities if name in scope.symbols else []
    units = [each for each in (*module.body, *module.routines) if getattr(each, "name", "") == name]
    return compiled_when(
        [*(each.conditions for each in entities), *(each.conditions for each in units)], module.conditions
    )
