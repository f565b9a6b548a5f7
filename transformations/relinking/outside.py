"""What the code outside the call tree still needs of the original files."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from loki_offload.analysis import listed, name_of, short_name
from loki_offload.diagnostics import Diagnostic, Location
from loki_offload.transformations.relinking.circles import callees_by_host
from loki_offload.transformations.relinking.outlines import Import, Outline
from loki_offload.transformations.relinking.survey import Survey, file_at, file_of, is_external, module_of


class _Needs(NamedTuple):
    """The names by which the code of one file goes on using originals."""

    modules: set[str]
    externals: set[str]
    blocked: set[str]


class Outside:
    """The code that goes on using the original routines: all but the call tree.

    The external routines in the files that are `renamed` go, or call the renamed ones.
    """

    def __init__(self, survey: Survey, renamed: Collection[str]) -> None:
        self._survey, self._renamed = survey, renamed
        self._needs: dict[str, _Needs] = {}
        self._pinned: dict[str, list[Import]] = {}

    def uses(self, file: str) -> bool:
        """Whether any of it needs a module or an external routine of a file."""
        outline = self._survey.outline(file)
        modules = {unit.name for unit in outline.parts if unit.kind == "module"}
        externals = {unit.name for unit in outline.parts if unit.kind != "module"}
        defined = {unit.name for unit in outline.walk() if unit.kind not in ("file", "module")}
        return any(
            each.modules & modules or each.externals & externals or each.blocked & defined
            for each in self._needs_beyond(file, modules | externals)
        )

    def calls(self, routine: str) -> bool:
        """Whether any of it in another file names an external routine."""
        name = short_name(routine)
        return any(name in each.externals | each.blocked for each in self._needs_beyond(file_of(routine), {name}))

    def reaches(self, routine: str) -> bool:
        """Whether it names a routine of the call tree, or a kernel that leads there."""
        survey, leading = self._survey, [routine]
        for each in leading:
            for file in self._files_naming({module_of(each) or short_name(each)}):
                units = (unit for unit in survey.outline(file).top_units() if unit.address not in survey.active)
                parts = (part for unit in units if unit.kind != "module" for part in unit.walk())
                if any(short_name(each) in part.executed_words.split() for part in parts):
                    return True
            leading += (caller for caller in self._callers.get(each, ()) if caller not in leading)
        return False

    @cached_property
    def _callers(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        kernel_files = set(self._survey.kernel_files())
        for caller, callees in callees_by_host(self._survey).items():
            for callee in callees if file_of(caller) in kernel_files else ():
                found.setdefault(callee, []).append(caller)
        return found

    def _needs_beyond(self, file: str, names: Collection[str]) -> Iterator[_Needs]:
        return (self._needs_of(other) for other in self._files_naming(names) if other != file)

    def pinned(self, home: Outline) -> list[Import]:
        """The USE statements of a module that also serve code that must go on seeing the original modules."""
        if home.address not in self._pinned:
            given = {use: self._given_by(use) for use in home.imports if use.module in self._modules}
            inside = self._words_of(home.parts) if given else set()
            beyond = self._words_of(self._clients(home)) if given else set()
            # The module's own bindings, generics and pointers go on meaning the original routines.
            routines = {routine.name for use in given for routine in self._modules[use.module].parts}
            inside |= routines.intersection(home.specified_words.split())
            self._pinned[home.address] = [
                use for use, names in given.items() if names & inside or any(map(home.exports, names & beyond))
            ]
        return self._pinned[home.address]

    def _given_by(self, use: Import) -> set[str]:
        unlisted = () if use.only else self._modules[use.module].declared_names.split()
        return {*(local for local, _ in use.names), *unlisted}

    def _clients(self, home: Outline) -> Iterator[Outline]:
        for file in map(self._survey.outline, self._files_naming({home.name})):
            units = (*file.parts, file) if file.imports else file.parts
            yield from (unit for unit in units if unit is not home and home.name in unit.words())

    def _words_of(self, units: Iterable[Outline]) -> set[str]:
        return {word for unit in units if unit.address not in self._survey.active for word in unit.words()}

    def _needs_of(self, file: str) -> _Needs:
        if file not in self._needs:
            survey, needs = self._survey, self._needs.setdefault(file, _Needs(set(), set(), set()))
            for unit in survey.outline(file).top_units():
                if unit.kind == "module" and file in survey.files:
                    needs.modules.update(use.module for use in self.pinned(unit))
                elif unit.address in survey.active:
                    needs.blocked.update(name for each in unit.walk() for name in self._blocked_by(each.address))
                else:
                    for each in (unit,) if unit.kind == "module" else unit.walk():
                        needs.modules.update(each.needed_modules)
                        if file not in self._renamed or not is_external(unit.address):
                            needs.externals.update(self._names.intersection(each.executed_words.split()))
        return self._needs[file]

    def _blocked_by(self, routine: str) -> Iterator[str]:
        """The routines that it calls but blocks, and so goes on calling as they were."""
        project = self._survey.project
        excluded = project.selection.excluded_by(project.selection.keys_for(name_of(routine)))
        for names, callees, *_ in project.digests.edges(routine):
            yield from map(short_name, callees) if listed(names, excluded) else ()

    def _files_naming(self, names: Collection[str]) -> Iterator[str]:
        return map(file_at, dict.fromkeys(path for name in sorted(names) for path in self._mentions.get(name, ())))

    @cached_property
    def _names(self) -> set[str]:
        """Those of the modules and external routines in the files of the call tree."""
        return {unit.name for file in self._survey.files for unit in self._survey.outline(file).parts}

    @cached_property
    def _modules(self) -> dict[str, Outline]:
        units = (unit for file in reversed(self._survey.files) for unit in reversed(self._survey.outline(file).parts))
        return {unit.name: unit for unit in units if unit.kind == "module"}

    @cached_property
    def _mentions(self) -> dict[str, list[Path]]:
        return self._survey.project.sources.mentioning(self._names)


def needs_original(message: str, place: Location) -> Diagnostic:
    way_out = "compile this file beside the output; `replicate: true` on its kernels tells the plan so"
    return Diagnostic("needs-original", message, place, way_out, (), "warning")


def with_needs(staying: Collection[str], files: Collection[str], survey: Survey) -> set[str]:
    """The files that stay in the program as they were, with those among `files` that they need."""
    homes = {unit.name: file for file in files for unit in survey.outline(file).parts}
    queue, found = list(staying), set(staying)
    for file in queue:
        needed = {homes[name] for name in survey.outline(file).words() if name in homes} - found
        found |= needed
        queue += needed
    return found
