"""What in a routine fixes the kind of a variable. Each reason ends the sentence "it keeps its kind because"."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.analysis import ASSIGNMENT, Project, Symbol
from loki_offload.fortran import (
    Allocation,
    Assignment,
    Associate,
    Declaration,
    Expression,
    Include,
    InputOutput,
    Keyword,
    Module,
    Preprocessor,
    Reference,
    Routine,
    Statement,
    Unknown,
)
from loki_offload.fortran.words import names_in
from loki_offload.transformations.legalize_indices.kinds import is_integer
from loki_offload.transformations.legalize_indices.uses import Uses
from loki_offload.transformations.syntax import plain

_SHARED_STORAGE = frozenset({"pointer", "target", "bind", "volatile", "optional", "external"})
_KIND_INQUIRIES = frozenset(
    {"kind", "huge", "range", "digits", "bit_size", "storage_size", "sizeof", "c_sizeof", "transfer", "loc", "c_loc"}
)
_KIND_INQUIRY = re.compile(rf"\b(?:{'|'.join(sorted(_KIND_INQUIRIES))})\s*\(\s*(?:\w+\s*=\s*)?(\w+)")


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


def kind_dependent_arguments(uses: Uses, project: Project) -> Iterator[tuple[Expression, str]]:
    """The arguments that a converted value cannot stand for, each with the name of what it is passed to."""
    for call in uses.invocations:
        if call.is_call or call.name in _KIND_INQUIRIES if call.intrinsic else not call.targets:
            yield from ((plain(argument), call.name) for argument in call.arguments)
        for target in call.targets:
            # Such as CLASS(*), or a dummy that an IMPLICIT rule types.
            dummies = project.scope(target.routine).symbols
            yield from (
                (actual, call.name) for name, actual in target.arguments.items() if not is_integer(dummies[name])
            )
    for statement in uses.expressions:
        if isinstance(statement, Assignment) and is_defined(statement, project):
            yield statement.target, ASSIGNMENT


def is_defined(assignment: Assignment, project: Project) -> bool:
    return any(call.implicit and call.name == ASSIGNMENT for call in project.effects(assignment).invocations)


def opaque_texts(uses: Uses, project: Project) -> list[tuple[Statement, str]]:
    """The text in which any variable may be bound to its kind, by statement."""
    texts = ((each, _opaque_text(each, each in uses.expressions, project)) for each in uses.routine.statements)
    return [(statement, _with_selectors(text, statement)) for statement, text in texts if text]


def _with_selectors(text: str, place: Statement) -> str:
    """An ASSOCIATE name has the kind of its selector."""
    for construct in (each for each in place.ancestors() if isinstance(each, Associate)):
        named = (selector for name, selector in construct.selectors.items() if name in names_in(text))
        text = " ".join([text, *(selector.name for selector in named if isinstance(selector, Reference))])
    return text


def mentions(statement: Statement, name: str) -> int:
    """How often a statement names a routine, other than to import or export it."""
    is_macro = isinstance(statement, Preprocessor) and statement.keyword == "define"
    mask = statement.mask.lower() if is_macro else "" if statement.line.kind else statement.mask
    if name not in mask or (re.match(r"use\b|public\b|private\b", mask) and "=" not in mask):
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
        calls = _calls_in_type(statement.type.code) if isinstance(statement, Declaration) and statement.type else ""
        return statement.mask if grouped else " ".join([calls, *_KIND_INQUIRY.findall(statement.mask)])
    macros = project.scopes.macros(statement)
    used = [macros[word] for word in re.findall(r"\w+", statement.code) if word in macros] if macros else []
    used += [statement.mask] if any(text.startswith(" (") for text in used) else []
    return " ".join([*used, *(_fixed_by_allocation(statement) if isinstance(statement, Allocation) else ())])


def _fixed_by_allocation(allocation: Allocation) -> Iterator[str]:
    """What is allocated has the kind of its SOURCE or MOLD."""
    if any(isinstance(each, Keyword) and each.name in ("source", "mold") for each in allocation.expressions):
        yield from (each.name for each in allocation.objects)
    spec, colons, _ = allocation.mask.partition("(")[2].partition("::")
    yield _calls_in_type(spec) if colons else ""


def _calls_in_type(spec: str) -> str:
    """The length of a string is not rewritten. It takes any kind, but the functions in it may not."""
    parameters = spec.partition("(")[2]
    return parameters[parameters.index("(") :] if "(" in parameters else ""
