"""The routines behind a name or a binding, before any look at the arguments."""

from __future__ import annotations

from typing import NamedTuple

from loki_offload.analysis.names.derived_types import bindings, extensions, passed_object
from loki_offload.analysis.names.scopes import Meaning, Scopes
from loki_offload.analysis.names.symbols import Procedure
from loki_offload.fortran.units import Module, Routine, TypeDefinition


class Candidate(NamedTuple):
    routine: Routine
    passed: str = ""  # the dummy that takes the object of a type-bound call


def external_routines(name: str, scopes: Scopes) -> list[Routine]:
    return [routine for file in scopes.sources.defining(name) for routine in file.routines if routine.name == name]


def routines_behind(procedure: Meaning | None, scopes: Scopes) -> list[Routine]:
    """For a generic name, all its specifics."""
    if not isinstance(procedure, Procedure):
        return []
    specifics = (scope.lookup(name) for scope, name in procedure.specifics)
    declared = (each.routines for each in (procedure, *specifics) if isinstance(each, Procedure))
    found = (defined for routines in declared for routine in routines for defined in _definitions(routine, scopes))
    return list(dict.fromkeys(found))


def bound_to(definition: TypeDefinition, polymorphic: bool, name: str, scopes: Scopes) -> list[Candidate]:
    """What a binding may lead to, in any of the types that an object may have."""
    found = dict.fromkeys(
        Candidate(routine, passed_object(binding, routine))
        for dynamic in [definition, *(extensions(definition, scopes) if polymorphic else ())]
        for binding, procedure in bindings(dynamic, name, scopes)
        for routine in routines_behind(scopes.around(binding).lookup(procedure), scopes)
    )
    return [candidate for candidate in found if not candidate.routine.is_interface] or list(found)


def _definitions(routine: Routine, scopes: Scopes) -> list[Routine]:
    """The routines behind an interface body, or the body itself if there are none."""
    if not routine.is_interface or (routine.parent and routine.parent.header.mask.startswith("abstract")):
        return [routine]
    if "module" not in routine.signature.prefixes:
        return external_routines(routine.name, scopes) or [routine]
    defined = (each for file in scopes.sources.defining(routine.name) for each in file.all_routines())
    # `MODULE PROCEDURE` bodies repeat no dummies, so only the interface describes them.
    separate = [each for each in defined if each.name == routine.name and "module" in each.signature.prefixes]
    return [each for each in separate if isinstance(each.parent, Module)] or [routine]
