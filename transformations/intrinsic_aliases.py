"""The modules and USE statements that give new code its aliases of hidden intrinsics."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from loki_offload.analysis import Project
from loki_offload.fortran import Edit, File, Module, Routine, add_use, builder, insert_before
from loki_offload.fortran.words import ALIAS_PREFIX

_ALIAS = re.compile(rf"\b{ALIAS_PREFIX}(\w+)")


def unresolved(texts: Iterable[str], routine: Routine, project: Project) -> list[str]:
    """The intrinsics that some code calls by an alias which the routine does not know yet."""
    names = {name for text in texts for name in _ALIAS.findall(text.lower())}
    return sorted(name for name in names if project.scope(routine).lookup(ALIAS_PREFIX + name) is None)


def stem_of(routine: Routine) -> str:
    """Routines of other modules may have the same name."""
    return f"{routine.name}_{routine.parent.name}" if isinstance(routine.parent, Module) else routine.name


def imports_for(users: Mapping[Routine, list[str]], stem: str, project: Project) -> Iterator[Edit]:
    """Only a USE can rename an intrinsic, so a small module goes before the one unit that holds these routines."""
    if not any(users.values()):
        return
    first = next(iter(users))
    unit = next(outer for outer in (first, *first.ancestors()) if isinstance(outer.parent, File))
    module, count = f"{stem[:48]}_intrinsics", 1
    while project.sources.defining(module) or re.search(rf"\b{module}\b", unit.source.text, re.I):
        module = f"{stem[:48]}_intrinsics_{(count := count + 1)}"
    listed = builder.declaration("intrinsic", *sorted({name for names in users.values() for name in names}))
    yield insert_before(unit, [*builder.module(module, [listed]), ""])
    for routine, names in users.items():
        yield add_use(routine, [builder.use(module, ((ALIAS_PREFIX + name, name) for name in names))])
