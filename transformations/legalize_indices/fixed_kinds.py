"""What in a routine fixes the kind of a variable. Each reason ends the sentence "it keeps its kind because"."""

from __future__ import annotations

import re

from loki_offload.analysis import Invocation, Project, Symbol
from loki_offload.fortran import Include, InputOutput, Keyword, Module, Routine, Statement, Unknown
from loki_offload.transformations.legalize_indices.uses import Uses

_SHARED_STORAGE = frozenset({"pointer", "target", "bind", "volatile", "optional", "external"})
_KIND_INQUIRIES = frozenset(
    {"kind", "huge", "range", "digits", "bit_size", "storage_size", "sizeof", "c_sizeof", "transfer", "loc", "c_loc"}
)


def fixed_by_declaration(symbol: Symbol) -> str:
    if symbol.type is None:
        return "it is typed implicitly"
    shared = sorted(symbol.attributes & _SHARED_STORAGE)
    return f"it is {shared[0].upper()}" if shared else ""


def fixed_by_use(symbol: Symbol, opaque: list[tuple[Statement, str]]) -> str:
    named = rf"(?<![\w%]){re.escape(symbol.name)}\b"
    return next((f"of its use at {each.location}" for each, text in opaque if re.search(named, text, re.I)), "")


def fixed_interface(routine: Routine, is_driver: bool) -> str:
    """What follows the name of the routine in the reason."""
    if is_driver:
        return "is a driver, whose callers are not transformed"
    if "bind" in routine.header.mask.rpartition(")")[0].partition(")")[2]:
        return "is called from C"
    if not isinstance(routine.parent, Module | Routine) or "module" in routine.signature.prefixes:
        return "is an external routine, whose callers cannot all be found"
    return ""


def depends_on_kind(invocation: Invocation) -> bool:
    if invocation.intrinsic:
        return invocation.is_call or invocation.name in _KIND_INQUIRIES
    return not invocation.targets


def opaque_texts(uses: Uses, project: Project) -> list[tuple[Statement, str]]:
    """The text in which any variable may be bound to its kind, by statement."""
    texts = ((each, _opaque_text(each, each in uses.expressions, project)) for each in uses.routine.statements)
    return [(statement, text) for statement, text in texts if text]


def mentions(statement: Statement, name: str) -> int:
    """How often a statement names a routine, other than to import or export it."""
    mask = statement.mask
    if name not in mask or statement.line.kind or (re.match(r"use\b|public\b|private\b", mask) and "=" not in mask):
        return 0
    return len(re.findall(rf"\b(?:call)?{re.escape(name)}\b", mask))  # fixed form needs no blank after CALL


def _opaque_text(statement: Statement, is_readable: bool, project: Project) -> str:
    if isinstance(statement, Include):
        file = project.sources.include(statement.file_name, statement.source.path)
        return "\n".join(each.mask for each in file.statements) if file else ""
    if isinstance(statement, Unknown) or not is_readable or statement.line.spliced:
        return statement.mask
    if isinstance(statement, InputOutput):
        specifiers = [each.key for each in statement.expressions if isinstance(each, Keyword) and each.name != "rec"]
        return statement.mask if statement.keyword in ("read", "inquire") else " ".join(specifiers)
    if not statement.executable:
        grouped = re.match(r"equivalence|namelist", statement.mask)
        return statement.mask if grouped else " ".join(re.findall(r"\bkind\s*\(\s*\w+", statement.mask))
    macros = project.scopes.macros(statement)
    used = [macros[word] for word in re.findall(r"\w+", statement.code) if word in macros] if macros else []
    return " ".join([*used, statement.mask] if any(text.startswith(" (") for text in used) else used)
