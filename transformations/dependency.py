"""Renaming of kernels, so that a variant links beside the original."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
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
from loki_offload.transformations.relinking.outside import Outside, needs_original, with_needs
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
        replicated = set(filter(survey.is_replicated, survey.files))
        prospects = {file: self._prospect(file, file in replicated, survey) for file in self._files(survey)}
        outside = Outside(survey, {file for file, prospect in prospects.items() if not prospect.obstacle})
        copies = self._copies(prospects, replicated, survey, outside)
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
                decisions.turn(unit.address, (use for use in unit.imports if use not in outside.pinned(unit)))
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

    def _copies(
        self, prospects: Mapping[str, Prospect], replicated: set[str], survey: Survey, outside: Outside
    ) -> dict[str, Copy]:
        """The files that are renamed. One whose original stays in the program shares its data with it."""
        staying = with_needs(
            [file for file in prospects if file in replicated or outside.uses(file)], prospects, survey
        )
        wanted, copies = _names_wanted(prospects, staying, self.remove_inactive_items, survey), {}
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
            if shared := next(filter(outside.reaches, prospect.state), None):
                survey.context.report(_state_copied(shared, prospect.state[shared], survey))
            if file in staying and file not in replicated:
                survey.context.report(_needs_original(file, prospect, wanted, survey))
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


def _names_wanted(files: Collection[str], staying: set[str], prune: bool, survey: Survey) -> set[str]:
    """Every name in the call tree, in the other routines that some renamed files keep, or that their modules import."""
    wanted = {word for routine in survey.active for word in survey.outline(routine).words()}
    specified: set[str] = set()
    for home in map(survey.outline, {survey.holder(routine).address for routine in survey.active}):
        own, declared = set(home.specified_words.split()), home.declared_names.split()
        wanted |= own.difference(declared, [home.name]).union(home.imported_words.split())
        specified |= own
    spare = [
        unit
        for file in files
        for unit in survey.outline(file).top_units()
        if unit.kind != "module" and unit.address not in survey.active
        if file not in staying or not survey.holder(unit.address).exports(unit.name)
    ]
    while kept := [unit for unit in spare if not prune or unit.name in wanted or unit.name in specified]:
        wanted.update(*(unit.words() - {unit.name} for unit in kept))
        gone = {unit.address for unit in kept}
        spare = [unit for unit in spare if unit.address not in gone]
    return wanted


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


def _state_copied(routine: str, variable: str, survey: Survey) -> Diagnostic:
    message = f"other code reaches `{short_name(routine)}` too, and will not share `{variable}` with its renamed copy"
    way_out = "make that a public variable of a module, or list the routine under `block`"
    return Diagnostic("state-copied", message, survey.header(routine), way_out, (), "warning")


def _needs_original(file: str, prospect: Prospect, wanted: set[str], survey: Survey) -> Diagnostic:
    for module, left in prospect.left.items():
        if shared := wanted.intersection(left).union(prospect.shared[module]):
            message = f"the renamed module takes `{min(shared)}` from this one, which other code uses too"
            return needs_original(message, survey.header(module))
    place = survey.header(survey.active_in(file)[0])
    return needs_original("other code uses this file by the names that it has now", place)
