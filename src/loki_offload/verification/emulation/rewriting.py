"""Rewrites a whole program for the emulated device."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from loki_offload.analysis import Project, Symbol
from loki_offload.fortran import Edit, File, Module, Routine, Source, declare, remove
from loki_offload.fortran.edits import apply_edits
from loki_offload.verification.emulation.calls import Calls, Site
from loki_offload.verification.emulation.offload_directives import Offload
from loki_offload.verification.emulation.routines import RoutineRewriter, Setting
from loki_offload.verification.emulation.threads import pauses

_DIRECTIVE = {"acc": re.compile(r"[!c*]\$acc", re.I), "omp": re.compile(r"[!c*]\$omp\s+(declare\s*)?target", re.I)}
_NO_IMPLICIT_EXTERNALS = re.compile(r"implicit\s*none\s*\([^)]*external", re.I)
_FETCH = re.compile(r"(call|=>)[^\n!]*get_device_data_", re.I)


@dataclass(frozen=True)
class Emulation:
    """The rewritten files, the places that the running program reports, and whether it is an OpenACC program."""

    files: dict[Path, Source]
    sites: tuple[Site, ...]
    openacc: bool


def emulate(project: Project, before: Project | None = None, promised: bool = False, openmp: bool = False) -> Emulation:
    """Rewrite every file that has offload directives or belongs to the call tree.

    `before` is the project before its `!$loki data` regions got their transfers. With `promised`, the dummies and
    module data that a driver expects on the device are taken to be there. Where the drivers have the directives of
    both models, `openmp` says which count.
    """
    sources = project.sources
    texts = {path: source.text for path, source in {**sources.originals, **sources.edited}.items()}
    roles = {item.routine: item.role for item in project.call_tree.items.values() if item.role}
    tree = list(dict.fromkeys(routine.source.path for routine in roles))
    marked = [path for path, text in texts.items() if any(each.search(text) for each in (*_DIRECTIVE.values(), _FETCH))]
    files = [sources.file(path) for path in dict.fromkeys([*tree, *marked])]
    models = sorted(_DIRECTIVE, reverse=openmp)
    model = next((name for file in files for name in models if _DIRECTIVE[name].search(file.source.text)), "")
    declared = frozenset(symbol for file in files for symbol in _declared(file, model, project))
    freeing = [path for path, text in texts.items() if declared and "deallocate" in text.lower()]
    setting = Setting(project, before, model, promised, declared, Calls())
    rewritten = {}
    for file in dict.fromkeys([*files, *map(sources.file, freeing)]):
        edits = list(_edits(file, roles, setting))
        if file is files[0]:
            edits.append(_runtime(file.source))
        if edits:
            rewritten[file.source.path] = apply_edits(file.source, edits)
    return Emulation(rewritten, tuple(setting.calls.sites), model == "acc")


def _edits(file: File, roles: dict[Routine, str], setting: Setting) -> Iterator[Edit]:
    needs_externals = bool(_NO_IMPLICIT_EXTERNALS.search(file.source.text))
    for module in file.find(Module):
        yield from (remove(each) for each in module.statements if Offload.of(each))
    for routine in file.all_routines():
        edits = list(pauses(routine, setting.calls, setting.project)) if routine in roles else []
        edits += RoutineRewriter(routine, roles.get(routine) == "driver", setting).edits()
        if edits and needs_externals:
            yield declare(routine, [Calls.EXTERNAL])
        yield from edits


def _declared(file: File, model: str, project: Project) -> Iterator[Symbol]:
    for unit in (*file.find(Module), *file.all_routines()):
        for offload in filter(None, map(Offload.of, unit.statements)):
            if offload.kind == "declare" and offload.directive.sentinel == model:
                names = offload.variables("create", "copy", "copyin", "device_resident", "target", "to", "enter")
                meanings = (project.lookup(name, offload.directive) for name in names)
                yield from (each for each in meanings if isinstance(each, Symbol))


def _runtime(source: Source) -> Edit:
    """The runtime goes at the end of a file that is compiled anyway, so that no build has to know of it."""
    lines = [line.strip() for line in Path(__file__).with_name("runtime.F90").read_text().splitlines()]
    code = [line for line in lines if line and not line.startswith("! ") and line != "!"]
    # Laid out so that it is valid in both free and fixed form; long lines are broken like those of any edit.
    text = "".join(
        f"{line}\n" if line.startswith("!$omp") else f"!$    {line[3:]}\n" if line[0] == "!" else f"      {line}\n"
        for line in code
    )
    return Edit(source, len(source.text), len(source.text), f"\n{text}", order=1000)
