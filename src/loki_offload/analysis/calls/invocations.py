"""Finds the routines that a call or function reference may reach, and pairs their dummies with its arguments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.analysis.names import intrinsics
from loki_offload.analysis.names.derived_types import bindings, extensions, passed_object
from loki_offload.analysis.names.designators import Designator, rank_of, resolve
from loki_offload.analysis.names.scopes import Meaning, Scopes
from loki_offload.analysis.names.symbols import Association, Procedure, Symbol
from loki_offload.fortran.expressions import Keyword, Reference
from loki_offload.fortran.nodes import Expression, Statement
from loki_offload.fortran.statements import Call
from loki_offload.fortran.units import Module, Routine, TypeDefinition

_APPLIED_NAME = re.compile(r"(%\s*)?\b([a-z_][\w$]*+)\s*+\(")
_KEYWORDS = frozenset({"if", "elseif", "while", "case", "where", "associate", "write", "read", "allocate"})


@dataclass(frozen=True, eq=False)
class Target:
    """A routine that a call may reach, or only its interface, and the argument given for each dummy."""

    routine: Routine
    arguments: dict[str, Expression]


@dataclass(frozen=True, eq=False)
class Invocation:
    """A CALL or a function reference. With no targets, nothing is known of the callee."""

    reference: Reference
    targets: tuple[Target, ...] = ()
    object: Designator | None = None  # of a type-bound call
    intrinsic: bool = False  # or as harmless: a constructor or a statement function
    indirect: bool = False  # through a dummy procedure or a procedure pointer

    @property
    def name(self) -> str:
        return self.reference.parts[-1].name

    @property
    def arguments(self) -> tuple[Expression, ...]:
        return self.reference.parts[-1].arguments or ()

    @property
    def is_call(self) -> bool:
        statement = self.reference.statement
        return isinstance(statement, Call) and statement.callee is self.reference

    @property
    def routines(self) -> list[Routine]:
        """The callees whose source is available."""
        return [target.routine for target in self.targets if not target.routine.is_interface]


def invocations_in(statement: Statement, scopes: Scopes) -> Iterator[Invocation]:
    """The calls of a statement, other than to intrinsic functions. Most statements are not even parsed for this."""
    if not isinstance(statement, Call) and not _may_call(statement, scopes):
        return
    for expression in statement.expressions:
        for reference in expression.find(Reference):
            found = invocation_of(reference, scopes)
            if found and (found.is_call or not found.intrinsic):
                yield found


def invocation_of(reference: Reference, scopes: Scopes) -> Invocation | None:
    """What a reference calls, or None if it is data."""
    statement, last = reference.statement, reference.parts[-1]
    is_call = isinstance(statement, Call) and statement.callee is reference
    if not is_call and (last.arguments is None or resolve(reference, scopes)):
        return None
    if len(reference.parts) > 1:
        return _type_bound(reference, scopes)
    meaning = scopes.lookup(last.name, statement)
    if isinstance(meaning, Association):
        return None
    if isinstance(meaning, TypeDefinition) or (not is_call and _is_statement_function(meaning)):
        return Invocation(reference, intrinsic=True)
    if isinstance(meaning, Procedure):
        return Invocation(reference, _chosen(_specifics(meaning, scopes, set()), reference, scopes))
    attributes = meaning.attributes if meaning else set()
    if "dummy" in attributes or "pointer" in attributes:
        return Invocation(reference, indirect=True)
    routines = [] if "imported" in attributes else external_routines(last.name, scopes)
    standard = last.name in (intrinsics.SUBROUTINES if is_call else intrinsics.FUNCTIONS)
    if "external" not in attributes and (
        (standard and not (is_call and routines))
        or (last.name.startswith(intrinsics.RUNTIME_PREFIXES) and not routines)
    ):
        return Invocation(reference, intrinsic=True)
    if "result" in attributes and meaning and isinstance(meaning.owner, Routine):
        routines = [meaning.owner]
    return Invocation(reference, _chosen([(routine, "") for routine in routines], reference, scopes))


def external_routines(name: str, scopes: Scopes) -> list[Routine]:
    return [routine for file in scopes.sources.defining(name) for routine in file.routines if routine.name == name]


def _may_call(statement: Statement, scopes: Scopes) -> bool:
    for member, name in set(_APPLIED_NAME.findall(statement.mask)):
        meaning = None if member else scopes.lookup(name, statement)
        if isinstance(meaning, Association) or (isinstance(meaning, Symbol) and meaning.rank):
            continue
        if member or meaning or not (name in intrinsics.FUNCTIONS or name in _KEYWORDS):
            return True
    return False


def _is_statement_function(meaning: Meaning | None) -> bool:
    return isinstance(meaning, Symbol) and meaning.name in meaning.scope.statement_functions


def _specifics(procedure: Procedure, scopes: Scopes, seen: set[int]) -> list[tuple[Routine, str]]:
    seen.add(id(procedure))
    found = [(each, "") for routine in procedure.routines for each in _definitions(routine, scopes)]
    for scope, name in procedure.specifics:
        meaning = scope.lookup(name)
        if isinstance(meaning, Procedure) and id(meaning) not in seen:
            found += _specifics(Procedure(meaning.routines), scopes, seen)
    return list(dict.fromkeys(found))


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


def _type_bound(reference: Reference, scopes: Scopes) -> Invocation:
    owner = resolve(reference.prefix(len(reference.parts) - 1), scopes)
    if owner is None or owner.type is None:
        return Invocation(reference, object=owner)
    types = [owner.type]
    through_parent = len(reference.parts) > 2 and reference.parts[-2].name == owner.type.name
    if owner.symbol and owner.symbol.type and owner.symbol.type.keyword == "class" and not through_parent:
        types += extensions(owner.type, scopes)
    candidates = []
    for definition in types:
        for binding, name in bindings(definition, reference.parts[-1].name, scopes):
            meaning = scopes.around(binding).lookup(name)
            routines = _specifics(meaning, scopes, set()) if isinstance(meaning, Procedure) else []
            candidates += [(routine, passed_object(binding, routine)) for routine, _ in routines]
    candidates = list(dict.fromkeys(candidates))
    defined = [(routine, dummy) for routine, dummy in candidates if not routine.is_interface]
    return Invocation(reference, _chosen(defined or candidates, reference, scopes), owner, indirect=not candidates)


def _chosen(candidates: list[tuple[Routine, str]], reference: Reference, scopes: Scopes) -> tuple[Target, ...]:
    """The candidates that the arguments do not rule out."""
    targets = [target for routine, dummy in candidates if (target := _bound(routine, dummy, reference))]
    if len(targets) > 1 and not reference.statement.line.spliced:
        targets = [target for target in targets if _fits(target, scopes)] or targets
    return tuple(targets)


def _bound(routine: Routine, passed: str, reference: Reference) -> Target | None:
    arguments: dict[str, Expression] = {passed: reference.prefix(len(reference.parts) - 1)} if passed else {}
    if reference.statement.line.spliced:
        return Target(routine, arguments)  # which dummy an argument meets depends on the build
    free = iter(dummy for dummy in routine.dummies if dummy != passed)
    for argument in reference.parts[-1].arguments or ():
        name = argument.name if isinstance(argument, Keyword) else next(free, "")
        if name not in routine.dummies:
            return None
        arguments[name] = argument.value if isinstance(argument, Keyword) else argument
    return Target(routine, arguments)


def _fits(target: Target, scopes: Scopes) -> bool:
    for name in target.routine.dummies:
        dummy, actual = scopes.of(target.routine).symbols[name], target.arguments.get(name)
        if actual is None:
            if "optional" not in dummy.attributes:
                return False
            continue
        any_rank = "elemental" in target.routine.signature.prefixes or any(each.key == ".." for each in dummy.shape)
        if not any_rank and rank_of(actual, scopes) not in (None, dummy.rank):
            return False
        given = resolve(actual, scopes) if isinstance(actual, Reference) else None
        families = {_family(each) for each in (dummy, given.symbol if given else None)}
        if len(families - {""}) > 1:
            return False
    return True


def _family(symbol: Symbol | None) -> str:
    keyword = symbol.type.keyword if symbol and symbol.type else ""
    return {"doubleprecision": "real", "doublecomplex": "complex", "class": "", "macro": ""}.get(keyword, keyword)
