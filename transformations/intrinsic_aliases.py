"""The modules and USE statements that give new code its aliases of hidden intrinsics."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from loki_offload.analysis import Project, is_hidden
from loki_offload.fortran import Edit, File, Module, Routine, add_use, builder, insert_before
from loki_offload.fortran.brackets import closing
from loki_offload.fortran.words import ALIAS_PREFIX
from loki_offload.transformations.syntax import STATUS_TESTS, squeezed

_ALIAS = re.compile(rf"\b{ALIAS_PREFIX}(\w+)")
_NEEDED = (
    "abs|allocated|associated|huge|int|is_contiguous|kind|logical|[lu]bound|max|merge|min|mod|present|(?:storage_)?size"
)
_CALL = re.compile(rf"""'.*?'|".*?"|!(?!\$).*|(?<![\w%$])({_NEEDED})(?=\()""", re.I)


def with_aliases(edits: Iterable[Edit], driver: Routine, project: Project) -> Iterator[Edit]:
    """The edits of a driver with an alias in each new call of an intrinsic that it hides, and the imports for those."""
    edits = list(edits)
    called = {name.lower() for edit in edits for name in _CALL.findall(edit.text) if name}
    if hidden := {name for name in called if is_hidden(name, driver, project.scopes)}:
        own = "\n".join(squeezed(statement.code) for statement in driver.statements if not statement.line.kind)
        edits = [replace(edit, text=_CALL.sub(partial(_aliased, hidden, own, driver), edit.text)) for edit in edits]
    return with_imports(edits, driver, project)


def with_imports(edits: list[Edit], driver: Routine, project: Project) -> Iterator[Edit]:
    aliases = unresolved((edit.text for edit in edits), driver, project)
    yield from (*imports_for({driver: aliases}, _stem_of(driver), project), *edits)


def _aliased(hidden: set[str], own: str, driver: Routine, call: re.Match[str]) -> str:
    """New text may also repeat a reference to the user's function or array, which `own` has."""
    name, text = call[0].lower(), call.string
    before = text[text.rfind("\n", 0, call.start()) + 1 : call.start()].strip()
    is_keyword = not before or (before.startswith("!$") and before.count("(") == before.count(")"))
    if name not in hidden or is_keyword:
        return call[0]
    if re.search(rf"(?<![\w%]){re.escape(squeezed(text[call.start() : closing(text, call.end()) + 1]))}", own):
        return call[0]
    applied = re.compile(rf"(?<![\w%]){name}\s*\(")
    if name not in STATUS_TESTS.values():
        for statement in (each for each in driver.statements if each.executable and applied.search(each.mask)):
            message = f"this `{name}` is not the intrinsic, and the new statements of the driver may need either"
            raise statement.refusal("hidden-intrinsic", message, "rename the array or function")
    return (ALIAS_PREFIX.upper() if call[0].isupper() else ALIAS_PREFIX) + call[0]


def unresolved(texts: Iterable[str], routine: Routine, project: Project) -> list[str]:
    """The intrinsics that some code calls by an alias which the routine does not know yet."""
    names = {name for text in texts for name in _ALIAS.findall(text.lower())}
    return sorted(name for name in names if project.scope(routine).lookup(ALIAS_PREFIX + name) is None)


def _stem_of(routine: Routine) -> str:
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
