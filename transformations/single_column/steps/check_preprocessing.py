"""Refuses device code that the preprocessor keeps from being understood."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.analysis import Symbol, meanings
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Assignment, Declaration, Include, Reference, Routine, Statement, TypeDefinition, Where
from loki_offload.fortran.words import names_in

from ..model.builds import PREPROCESS
from ..model.device_code import Body, DeviceCode, routine_of
from ..model.skimming import words

_OF_STORAGE = frozenset(("allocatable", "dimension", "optional", "pointer", "save", "value"))


def hidden_by_preprocessor(body: Body, code: DeviceCode) -> Iterator[Diagnostic]:
    project, routine = code.project, routine_of(body)
    for line in (each for each in routine.irregular if body.holds(each)):
        yield line.error(
            "conditional-structure", "the branches of this conditional open or close constructs", PREPROCESS
        )
    macros = {name: named for name, text in project.scopes.macros(routine.header).items() if (named := names_in(text))}
    for statement in body.find(Statement):
        used = [macros[word] for word in re.findall(r"\w+", statement.code) if word in macros] if macros else []
        if statement.line.spliced:
            yield statement.error("hidden-code", "a preprocessor conditional stands within this statement", PREPROCESS)
        elif used and statement.executable:
            yield statement.error("hidden-code", "a macro here hides what the device would run", PREPROCESS)
        elif used and isinstance(statement, Declaration) and not all(map(_OF_STORAGE.isdisjoint, used)):
            yield statement.error("hidden-code", "a macro here hides an attribute", PREPROCESS)
        elif isinstance(statement, Include) and (file := project.scopes.included(statement, project.scope(routine))):
            functions = project.scope(routine).statement_functions.values()
            if any(each.executable and each not in functions for each in file.statements):
                yield statement.error("hidden-code", "this included file has executable statements", PREPROCESS)
        elif statement.line.openmp_only and code.context.directive == "openacc" and _becomes_loops(statement, code):
            message = "this array statement is only for builds with OpenMP, but its loops would be in every build"
            yield statement.error("hidden-code", message, "put it under `#ifdef _OPENMP` in place of `!$`")
    yield from _other_definitions(routine, code)
    if isinstance(body, Routine):
        yield from _other_meanings(body, code)


def _becomes_loops(statement: Statement, code: DeviceCode) -> bool:
    is_array = isinstance(statement, Assignment) and code.project.rank(statement.target)
    return bool(is_array) or isinstance(statement.parent, Where)


def _other_meanings(kernel: Routine, code: DeviceCode) -> Iterator[Diagnostic]:
    """Variables become arguments and calls gain some, which must suit every build."""
    project = code.project
    seen: dict[object, set[str]] = {}
    for statement in project.summaries.statements(kernel):
        if not (statement.executable or isinstance(statement, Declaration)):
            continue
        names, known = words(statement.mask), seen.setdefault(statement.conditions, set())
        for name in () if names <= known else sorted(names - known):
            known.add(name)
            found = meanings(name, statement, project.scopes) if project.lookup(name, statement) else []
            if len(found) > 1 and not all(map(_is_constant, found)):
                yield statement.error(
                    "hidden-code", f"what `{name}` stands for depends on the preprocessor", PREPROCESS
                )


def _is_constant(meaning: object) -> bool:
    """Whether a kernel can go on naming it as it does."""
    if isinstance(meaning, Symbol):
        return not meaning.attributes.isdisjoint(("parameter", "enumerator", "imported"))
    return isinstance(meaning, TypeDefinition)


def _other_definitions(routine: Routine, code: DeviceCode) -> Iterator[Diagnostic]:
    """Only the last definition of a statement function is followed, so the others must read no more that matters."""
    functions = code.project.scope(routine).statement_functions
    for last in (definition for definition in functions.values() if definition.conditions != routine.conditions):
        followed = {reference.key for reference in last.value.find(Reference)}
        others = (
            line for line in routine.find(Assignment) if line.target.name == last.target.name and line is not last
        )
        for other in others:
            own = names_in(other.target.code)
            further = (
                part for part in other.value.find(Reference) if part.key not in followed and part.name not in own
            )
            if not all(_is_the_same_for_all_columns(part.name, routine, code) for part in further):
                message = f"what `{last.target.name}` reads depends on the preprocessor"
                yield other.error("hidden-code", message, PREPROCESS)


def _is_the_same_for_all_columns(name: str, routine: Routine, code: DeviceCode) -> bool:
    meaning = code.project.lookup(name, routine.last)
    if not isinstance(meaning, Symbol):
        return meaning is None
    if definition := meaning.scope.statement_functions.get(meaning.name):
        read = names_in(definition.value.code) - names_in(definition.target.code)
        return all(_is_the_same_for_all_columns(other, routine, code) for other in read)
    return "parameter" in meaning.attributes or not (
        meaning.rank or meaning.is_derived or name in code.written(routine)
    )
