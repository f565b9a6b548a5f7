"""The files that a run writes whether or not a pass changes them, and what a build system must know of each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loki_offload.analysis.calls.call_tree import Item
from loki_offload.analysis.project import Project
from loki_offload.analysis.selection import listed
from loki_offload.fortran import Module, Routine, Use


@dataclass(frozen=True)
class Placing:
    """Whether the original stays in the build beside its output, and the build target that the output joins."""

    replicate: bool = False
    lib: str | None = None


def files_to_write(project: Project, with_modules: bool) -> dict[Path, Placing]:
    """The files of the call tree and, `with_modules`, of the modules whose variables it imports."""
    libs = _libraries(project)
    parts = [(item.path, item.keys, lib) for item, lib in libs.items()]
    parts += _imported_modules(project, libs) if with_modules else ()
    files: dict[Path, Placing] = {}
    for path, keys, lib in parts:
        known = files.get(path, Placing())
        files[path] = Placing(known.replicate or bool(keys.get("replicate")), known.lib or lib)
    return files


def _own_lib(name: str, project: Project) -> str | None:
    routines = project.selection.routines
    lib: str | None = {**routines.get(name.rpartition("#")[2], {}), **routines.get(name, {})}.get("lib")
    return lib


def _libraries(project: Project) -> dict[Item, str | None]:
    """Each routine that is not ignored, with its own `lib` or else that of its nearest caller."""
    items = [item for item in project.call_tree.items.values() if not (item.ignored or item.implicit)]
    libs = {item: lib for item in items if (lib := _own_lib(item.name, project))}
    queue = list(libs)
    for item in queue:
        heirs = [callee for callee in item.callees if callee not in libs]
        libs.update(dict.fromkeys(heirs, libs[item]))
        queue += heirs
    return {item: libs.get(item, item.keys.get("lib")) for item in items}


def _imported_modules(
    project: Project, libs: Mapping[Item, str | None]
) -> Iterator[tuple[Path, Mapping[str, Any], str | None]]:
    selection = project.selection
    seeds = (unit for name in selection.seeds for file in project.sources.defining(name) for unit in file.body)
    named = [unit for unit in seeds if isinstance(unit, Module) and unit.name in selection.seeds]
    queue = [(module, lib) for item, lib in libs.items() for module in _data_modules(item.routine, item.keys, project)]
    queue += [(module, selection.default.get("lib")) for module in named]
    seen = set()
    for module, lib in queue:
        if module not in seen:
            seen.add(module)
            keys, lib = selection.keys_for(module.name), _own_lib(module.name, project) or lib
            yield module.source.path, keys, lib
            queue += [(used, lib) for used in _data_modules(module, keys, project)]


def _data_modules(unit: Module | Routine, keys: Mapping[str, Any], project: Project) -> Iterator[Module]:
    """The modules from which a unit may take more than procedures and types."""
    disabled = project.selection.default.get("disable", ())
    excluded = (*disabled, *(name for key in ("disable", "block", "ignore") for name in keys.get(key, ())))
    for use in unit.find(Use) if keys.get("expand") else ():
        if not listed([use.module], excluded) and (module := project.scopes.module(use.module, use)):
            scope = project.scope(module)
            names = (name for name in use.names.values() if not listed([name, f"{use.module}#{name}"], excluded))
            if not use.only or any(name not in scope.procedures and name not in scope.types for name in names):
                yield module
