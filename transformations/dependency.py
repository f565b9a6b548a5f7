"""Renaming of kernels, so that a variant links beside the original."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from loki_offload.analysis import name_of, short_name
from loki_offload.diagnostics import Diagnostic, Location
from loki_offload.fortran import Edit
from loki_offload.passes import Context, Tasks, Transformation
from loki_offload.transformations.facts import OriginalStays
from loki_offload.transformations.relinking.copies import Copy, Renaming
from loki_offload.transformations.relinking.decisions import Decided, Decisions, InterfaceBlock
from loki_offload.transformations.relinking.interfaces import interface_of
from loki_offload.transformations.relinking.moves import GlobalNames, Move, carry_settings, check_suffix
from loki_offload.transformations.relinking.options import DependencyOptions
from loki_offload.transformations.relinking.outside import Outside, with_needs
from loki_offload.transformations.relinking.survey import Survey, file_at, file_of, module_of
from loki_offload.transformations.relinking.variants import Prospect, prospect_of


@dataclass(frozen=True)
class Dependency(DependencyOptions, Transformation):
    """Add `suffix` to the names of kernels and their modules, and have the drivers call them."""

    def __post_init__(self) -> None:
        check_suffix("suffix", self.suffix)
        if self.module_suffix:
            check_suffix("module_suffix", self.module_suffix)

    def transform(self, context: Context) -> Iterator[Edit]:
        survey = Survey(context)
        outside = Outside(survey)
        copies = self._copies(survey, outside)
        copied = [routine for routine in survey.active if file_of(routine) in copies]
        elsewhere = survey.named_as_ignored() if self.replace_ignore_items else []
        names = GlobalNames(survey)
        moves = {routine: self._move(routine, names) for routine in (*copied, *elsewhere)}
        imports = {each: self._ignored_imports(each, names, survey) for each in survey.active}
        decisions = Decisions(survey, moves)
        modules = {module_of(each): each for each in copied if module_of(each)}
        for module, routine in modules.items():
            decisions.rename_module(module, moves[routine].module, copies[file_of(routine)].beside_original)
        for unit in (unit for file in survey.files for unit in survey.outline(file).parts if unit.kind == "module"):
            if unit.name not in modules and any(use.module in modules for use in unit.imports):
                decisions.pin(unit.address, outside.pinned(unit))
        _note_interfaces(moves, survey)
        renamings = []
        for file in survey.files:
            active = survey.active_in(file)
            own = {routine: found for host in active for routine, found in imports[host].items()}
            renamings.append(Renaming(file, active, decisions.named_in(file), copies.get(file), own))
        yield from _edits(renamings, decisions, survey)
        carry_settings(survey, moves)
        for file in (file for file, copy in copies.items() if copy.beside_original):
            context.facts.add("", OriginalStays(str(survey.home(file))))

    def _files(self, survey: Survey) -> Iterator[str]:
        return survey.kernel_files()

    def _move(self, routine: str, names: GlobalNames) -> Move:
        module = self._module_name(module_of(routine), names) if module_of(routine) else ""
        return Move(module, names(name_of(routine), short_name(routine), self.suffix))

    def _module_name(self, name: str, names: GlobalNames) -> str:
        ending = (self.module_suffix or "").lower()
        return names(name, name.removesuffix(ending), self.suffix + ending)

    def _ignored_imports(self, host: str, names: GlobalNames, survey: Survey) -> dict[str, dict[str, Move]]:
        """New names for imports of ignored routines whose modules are not among the sources, as after ModuleWrap."""
        found: dict[str, dict[str, Move]] = {}
        for routine in survey.outline(host).walk() if self.replace_ignore_items else ():
            keys = survey.project.selection.keys_for(name_of(routine.address))
            ignored = {name.lower() for name in keys.get("ignore", ())}
            for use in (each for each in routine.imports if each.only):
                for name in (remote for _, remote in use.names if remote in ignored):
                    if not any(unit.kind == "module" for unit in survey.defining(use.module)):
                        key = f"{use.module}#{name}"
                        renamed = names(key, name, self.suffix)
                        found.setdefault(routine.address, {})[key] = Move(self._module_name(use.module, names), renamed)
        return found

    def _copies(self, survey: Survey, outside: Outside) -> dict[str, Copy]:
        """The files that are renamed. One whose original stays in the program shares its data with it."""
        replicated = {file for file, items in survey.files.items() if any(each.keys.get("replicate") for each in items)}
        prospects = {file: self._prospect(file, file in replicated, survey) for file in self._files(survey)}
        staying = with_needs(
            [file for file in prospects if file in replicated or outside.uses(file)], prospects, survey
        )
        wanted, copies = _names_wanted(survey), {}
        for file, prospect in prospects.items():
            if file in staying and file not in replicated:
                prospect = self._prospect(file, True, survey)
            if prospect.obstacle:
                survey.context.report(_cannot_rename(*prospect.obstacle, file in replicated))
                continue
            # Of all that is wanted, a file is told only what makes a difference to it.
            optional = {name for left in prospect.left.values() for name in left}
            if file not in staying:
                optional = {unit.name for unit in survey.outline(file).top_units() if unit.kind != "module"}
            copies[file] = Copy(file in staying, self.remove_inactive_items, sorted(optional & wanted))
            for module, left in prospect.left.items() if file not in replicated else ():
                if shared := wanted.intersection(left).union(prospect.shared[module]):
                    survey.context.report(_needs_original(survey.header(module), min(shared)))
        return copies

    def _prospect(self, file: str, beside_original: bool, survey: Survey) -> Prospect:
        given = beside_original, self.remove_inactive_items, survey.active_in(file)
        return survey.learn(Prospect, file, given, partial(prospect_of, file, *given))


@dataclass(frozen=True)
class RenameFiles(Dependency):
    """Dependency for the kernels of some files alone."""

    paths: frozenset[Path] = frozenset()

    def _files(self, survey: Survey) -> Iterator[str]:
        chosen = set(map(file_at, self.paths))
        return (file for file in super()._files(survey) if file in chosen)


def _names_wanted(survey: Survey) -> set[str]:
    """Every name that the call tree has in its statements, or that its modules import."""
    homes = {survey.holder(routine).address for routine in survey.active}
    imported = {word for home in homes for word in survey.outline(home).imported_words.split()}
    return imported | {word for routine in survey.active for word in survey.outline(routine).words()}


def _note_interfaces(moves: Mapping[str, Move], survey: Survey) -> None:
    """An interface may rest on local declarations, which the tasks of callers must not read."""

    def note(routine: str, name: str, context: Context) -> None:
        lines = interface_of(context.project.scopes.routine(routine), name, context.project, Decided(context).module)
        context.notes.add(routine, InterfaceBlock(lines))

    tasks = Tasks(survey.context, "Interfaces", None)
    for routine, move in moves.items():
        if not move.module:
            tasks.run((routine, move.name), [survey.home(routine)], partial(note, routine, move.name))


def _edits(renamings: list[Renaming], decisions: Decisions, survey: Survey) -> Iterator[Edit]:
    tasks = Tasks(survey.context, "Dependency", None)

    def run(renaming: Renaming) -> list[Edit]:
        return tasks.run(renaming, [survey.home(renaming.file)], renaming.edits)

    drafts = [(each, run(each)) for each in renamings]
    # Only now is it known which private routines have to become public. Few files have any.
    for renaming, edits in drafts:
        exposed = decisions.exposed_in(renaming.file) if renaming.copy else []
        yield from run(replace(renaming, exposed=exposed)) if exposed else edits


def _cannot_rename(place: Location, cause: str, is_replicated: bool) -> Diagnostic:
    message = f"the kernels of this file cannot be renamed: {cause}"
    if not is_replicated:
        return Diagnostic("cannot-rename", message, place, "compile the output in place of this file", (), "warning")
    way_out = "move the kernels to a file of their own, or build only one variant, without `replicate`"
    return Diagnostic("cannot-rename", message, place, way_out)


def _needs_original(place: Location, name: str) -> Diagnostic:
    message = f"the renamed module takes `{name}` from this one, which other code uses too"
    way_out = "compile this file beside the output; `replicate: true` on its kernels tells the plan so"
    return Diagnostic("needs-original", message, place, way_out, (), "warning")
