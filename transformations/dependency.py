"""Renaming of kernels, so that a variant links beside the original."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from loki_offload.analysis import Project
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import (
    Declaration,
    Edit,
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
from loki_offload.passes import Context, Transformation
from loki_offload.transformations.relinking import moves as moving
from loki_offload.transformations.relinking.callers import relink
from loki_offload.transformations.relinking.moves import GlobalNames, Move
from loki_offload.transformations.relinking.references import Relinking
from loki_offload.transformations.relinking.text import mentions, spelt_like, without
from loki_offload.transformations.relinking.variants import (
    Outside,
    Variant,
    is_access_list,
    names_wanted,
    plan_variant,
    with_needs,
)


@dataclass(frozen=True)
class Dependency(Transformation):
    """Add `suffix` to the names of kernels and their modules, and have the drivers call them.

    In a module's name the suffix goes before `module_suffix`. With `replace_ignore_items`, calls of routines named
    under `ignore` are renamed too. With `remove_inactive_items`, routines that the call tree does not need are left
    out of the renamed files. `include_path` has no effect: callers get their interface blocks in place.
    """

    suffix: str = "_loki"
    module_suffix: str | None = None
    include_path: str | None = None
    replace_ignore_items: bool = True
    remove_inactive_items: bool = True

    def __post_init__(self) -> None:
        moving.check_suffix("suffix", self.suffix)
        if self.module_suffix:
            moving.check_suffix("module_suffix", self.module_suffix)

    def transform(self, context: Context) -> Iterator[Edit]:
        project = context.project
        active = moving.active_routines(project)
        outside = Outside(project, active)
        variants = self._variants(active, outside, context)
        copied = [routine for routine in active if moving.file_of(routine) in variants]
        elsewhere = moving.named_as_ignored(project) if self.replace_ignore_items else []
        names = GlobalNames(project, active)
        moves = {routine: self._move(routine, names) for routine in (*copied, *elsewhere)}
        modules = {each.parent.name: moves[each].module for each in copied if isinstance(each.parent, Module)}
        dropped = {unit for variant in variants.values() for unit in variant.dropped}

        def follows(use: Use) -> bool:
            in_copy = isinstance(use.parent, Module) and use.parent.name in modules
            return use.module in modules and (in_copy or not outside.pins(use))

        relinking = Relinking(project, moves, modules, follows, dropped)
        for file in dict.fromkeys(map(moving.file_of, active)):
            for unit in (each for each in file.body if isinstance(each, Routine | Module)):
                try:
                    yield from _relinked(unit, active, file in variants, relinking)
                except Refusal as refusal:
                    context.report(refusal.diagnostics[0])
        for variant in variants.values():
            for module in variant.shared:
                yield from _module_copy(module, variant, relinking)
        for routine in active if self.replace_ignore_items else ():
            yield from self._ignored_imports(routine, names, context.project)
        moving.carry_settings(project, moves)

    def _files(self, active: Mapping[Routine, str]) -> list[File]:
        return moving.kernel_files(active)

    def _move(self, routine: Routine, names: GlobalNames) -> Move:
        module = self._module_name(routine.parent.name, names) if isinstance(routine.parent, Module) else ""
        return Move(module, names(routine.qualified_name, routine.name, self.suffix))

    def _module_name(self, name: str, names: GlobalNames) -> str:
        ending = (self.module_suffix or "").lower()
        return names(name, name.removesuffix(ending), self.suffix + ending)

    def _ignored_imports(self, host: Routine, names: GlobalNames, project: Project) -> Iterator[Edit]:
        """Rename the imports of ignored routines whose modules are not among the sources, as after ModuleWrap."""
        for routine in (host, *host.routines):
            ignored = {name.lower() for name in project.selection.keys_for(routine.qualified_name).get("ignore", ())}
            for use in (each for each in routine.find(Use) if ignored and not project.scopes.module(each.module, each)):
                pairs = [item.key.rpartition("=>") for item in use.items] if use.only else []
                chosen = {i: (local or name, name) for i, (local, _, name) in enumerate(pairs) if name in ignored}
                yield from without(use, use.items, chosen)
                for local, name in chosen.values():
                    renamed = f"{local} => {names(f'{use.module}#{name}', name, self.suffix)}"
                    yield insert_before(use, [f"use {self._module_name(use.module, names)}, only: {renamed}"])

    def _variants(self, active: Mapping[Routine, str], outside: Outside, context: Context) -> dict[File, Variant]:
        """The files that are renamed. One whose original stays in the program shares its data with it."""
        items, files = context.project.call_tree.items.values(), self._files(active)
        replicated = {moving.file_of(item.routine) for item in items if item.role and item.keys.get("replicate")}
        staying = with_needs([file for file in files if file in replicated or outside.uses(file)], files)
        wanted = names_wanted(active)
        variants = {}
        for file in files:
            variant = plan_variant(file, file in staying, self.remove_inactive_items, active, wanted, context.project)
            if variant.obstacle:
                place, cause = variant.obstacle
                message = f"the kernels of this file cannot be renamed: {cause}"
                if file in replicated:
                    way_out = "move the kernels to a file of their own, or build only one variant, without `replicate`"
                    context.report(place.error("cannot-rename", message, way_out))
                else:
                    context.report(place.warning("cannot-rename", message, "compile the output in place of this file"))
                continue
            variants[file] = variant
            for module, shared in variant.shared.items():
                if shared and file not in replicated:
                    message = f"the renamed module takes `{shared[0]}` from this one, which other code uses too"
                    way_out = "compile this file beside the output; `replicate: true` on its kernels tells the plan so"
                    context.report(module.header.warning("needs-original", message, way_out))
        return variants


@dataclass(frozen=True)
class RenameFiles(Dependency):
    """Dependency for the kernels of some files alone."""

    paths: frozenset[Path] = frozenset()

    def _files(self, active: Mapping[Routine, str]) -> list[File]:
        return [file for file in super()._files(active) if file.source.path in self.paths]


def _relinked(
    unit: Routine | Module, active: Mapping[Routine, str], copied: bool, relinking: Relinking
) -> Iterator[Edit]:
    if unit in relinking.dropped:
        yield remove(unit)
    elif isinstance(unit, Routine):
        yield from relink(unit, relinking) if copied or unit in active else ()
    else:
        renamed = unit.name in relinking.modules
        for use in unit.find(Use):
            yield from relinking.follow(use)
        for part in unit.body:
            if part in relinking.dropped:
                yield remove(part)
            elif isinstance(part, Interface | TypeDefinition):
                yield from relink(part, relinking) if renamed else ()
        for routine in unit.routines:
            yield from _relinked(routine, active, renamed, relinking)
        if not renamed:
            yield from relinking.declarations([each for each in unit.statements if is_access_list(each)])


def _module_copy(module: Module, variant: Variant, relinking: Relinking) -> Iterator[Edit]:
    """Rename a module, and swap the declarations that stay behind for a USE of the original."""
    scope, shared, gone = relinking.project.scope(module), variant.shared[module], variant.unshared[module]
    for statement in filter(None, (module.header, module.footer)):
        for place in mentions(statement, {module.name}):
            yield replace(place, spelt_like(place.code, relinking.modules[module.name]))
    exposed = {
        each.name: each for each in module.routines if each in relinking.imported and not scope.exports(each.name)
    }
    for statement in module.find(Declaration):
        leaving = gone - set(shared) | set(exposed) if is_access_list(statement) else gone
        entities = statement.entities
        yield from without(
            statement, [e.node for e in entities], [i for i, e in enumerate(entities) if e.name in leaving]
        )
        for entity in (each for each in entities if each.name not in leaving):
            for place in (
                each for each in mentions(statement, {r.name for r in relinking.moves}) if entity.node.holds(each)
            ):
                if routine := relinking.meant(place.key, statement):
                    yield from relinking.rename(place, routine)
    lines = []
    for name in shared:
        places = [entity.declaration for entity in scope.symbols[name].entities] if name in scope.symbols else []
        units = [each for each in (*module.body, *module.routines) if getattr(each, "name", "") == name]
        lines += under(
            compiled_when(each.conditions for each in (*places, *units)), [f"use {module.name}, only: {name}"]
        )
    if lines:
        yield add_use(module, lines)
    # What was public by an attribute of its declaration is so no longer.
    listed = {e.name for each in module.find(Declaration) if is_access_list(each) for e in each.entities}
    public = [name for name in shared if name not in listed and name.isidentifier() and not scope.exports("")]
    public += [relinking.moves[routine].name for routine in exposed.values()]
    if public:
        yield declare(module, [f"public :: {', '.join(public)}"])
