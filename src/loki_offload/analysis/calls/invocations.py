"""Finds the routines that a call or function reference may reach, and pairs their dummies with its arguments."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from sys import intern

from loki_offload.analysis.calls.candidates import Candidate, bound_to, external_routines, routines_behind
from loki_offload.analysis.names import intrinsics
from loki_offload.analysis.names.designators import Designator, resolve
from loki_offload.analysis.names.expression_types import ExpressionTypes
from loki_offload.analysis.names.intrinsic_types import joint_rank, operator_result
from loki_offload.analysis.names.scopes import Meaning, Scopes, per_scopes
from loki_offload.analysis.names.symbols import Association, Procedure, Symbol
from loki_offload.analysis.names.types import UNKNOWN, Type, declared_type
from loki_offload.fortran.expressions import Keyword, Part, Reference
from loki_offload.fortran.nodes import Expression, Statement
from loki_offload.fortran.operations import INTRINSIC_OPERATORS, Application
from loki_offload.fortran.reader import KNOWN_STATEMENTS
from loki_offload.fortran.statements import Call
from loki_offload.fortran.units import Routine, TypeDefinition

_APPLIED_NAME = re.compile(r"(%\s*)?\b([a-z_][\w$]*+)\s*+\(")
_KEYWORDS = frozenset({"if", "elseif", "while", "case", "where", "associate", "write", "read", "allocate"})


@dataclass(eq=False, slots=True)
class Target:
    """A routine that a call may reach, or only its interface, and the argument given for each dummy."""

    routine: Routine
    arguments: dict[str, Expression]


@dataclass(eq=False, slots=True)
class Invocation:
    """A CALL or a function reference. With no targets, nothing is known of the callee.

    An `implicit` one is a defined operator, defined assignment or finalisation. Its reference spans the text that
    causes it, has a name such as `operator(+)`, and has the operands as arguments.
    """

    reference: Reference
    targets: tuple[Target, ...] = ()
    object: Designator | None = None  # of a type-bound call
    intrinsic: bool = False  # or as harmless: a constructor or a statement function
    indirect: bool = False  # through a dummy procedure or a procedure pointer
    implicit: bool = False
    may_be_intrinsic: bool = False  # the types of the operands are not known well enough to tell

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
        return _named(reference, meaning, scopes)
    attributes = meaning.attributes if meaning else set()
    if "dummy" in attributes or "pointer" in attributes:
        return Invocation(reference, indirect=True)
    is_standard = "external" not in attributes and last.name in (
        intrinsics.SUBROUTINES if is_call else intrinsics.FUNCTIONS
    )
    if is_standard and not is_call:
        return Invocation(reference, intrinsic=True)
    routines = [] if "imported" in attributes else external_routines(last.name, scopes)
    is_of_runtime = "external" not in attributes and last.name.startswith(intrinsics.RUNTIME_PREFIXES)
    if (is_standard or is_of_runtime) and not routines:
        return Invocation(reference, intrinsic=True)
    if "result" in attributes and meaning and isinstance(meaning.owner, Routine):
        routines = [meaning.owner]
    return Invocation(reference, _chosen(list(map(Candidate, routines)), reference, scopes))


@per_scopes
def operator_call(application: Application, scopes: Scopes) -> Invocation | None:
    """The function behind a defined or overloaded operator, or None for an intrinsic one."""
    result = operator_result(application.operator, list(map(expression_types(scopes).of, application.operands)))
    if result and result.category:
        return None
    reference = implicit_reference(f"operator({application.operator})", application, application.operands)
    return defined_operation(reference, None if result else False, scopes)


def implicit_reference(name: str, place: Expression, operands: tuple[Expression, ...]) -> Reference:
    return Reference(place.statement, (Part(name, place.begin, place.stop, place.stop, operands),), place.stop)


def defined_operation(reference: Reference, is_intrinsic: bool | None, scopes: Scopes) -> Invocation | None:
    """What an operator or assignment reaches through interface blocks and the bindings of its operands."""
    name, operands = reference.name, reference.operands
    types = list(map(expression_types(scopes).of, operands))
    generic = scopes.lookup(name, reference.statement)
    candidates = list(map(Candidate, routines_behind(generic, scopes)))
    for place, given in enumerate(types):
        bound = bound_to(given.definition, given.polymorphic, name, scopes) if given.definition else []
        candidates += [each for each in bound if each.routine.dummies[place : place + 1] == [each.passed]]
    fits = {}
    for routine, passed in candidates:
        if len(routine.dummies) == len(operands):
            target = Target(routine, dict(zip(routine.dummies, operands, strict=True)))
            fits[routine] = target, _fits(target, passed, scopes)
    targets = _best(list(fits.values()), any(given.polymorphic for given in types))
    if targets:
        is_open = is_intrinsic is None and not any(fit for _, fit in fits.values())
        return Invocation(reference, targets, implicit=True, may_be_intrinsic=is_open)
    # Compilers take more than the standard does, such as == between logicals.
    is_foreign = name.startswith("operator") and name[len("operator(") : -1] not in INTRINSIC_OPERATORS
    is_needed = is_intrinsic is False and (is_foreign or any(given.category == "derived" for given in types))
    if is_needed or isinstance(generic, Symbol):
        return Invocation(reference, implicit=True, may_be_intrinsic=is_intrinsic is None)
    return None


def expression_types(scopes: Scopes) -> ExpressionTypes:
    return _types_in(None, scopes)


def may_call(text: str, place: Statement, scopes: Scopes) -> bool:
    """False if the words of some text show that it names no procedure but intrinsic functions."""
    applied, harmless = _applied_names(text), scopes.names_at(place).not_calling
    if harmless.issuperset(applied):
        return False
    for name in applied:
        if name.startswith("%"):
            return True
        meaning = scopes.lookup(name, place)
        is_array = isinstance(meaning, Association) or (isinstance(meaning, Symbol) and meaning.rank)
        if not is_array and (meaning or not (name in intrinsics.FUNCTIONS or name in _KEYWORDS)):
            return True
        harmless.add(name)
    return False


@lru_cache(maxsize=KNOWN_STATEMENTS)
def _applied_names(text: str) -> tuple[str, ...]:
    """The names before an opening bracket, members with their `%`."""
    return tuple(dict.fromkeys([intern(member + name) for member, name in _APPLIED_NAME.findall(text)]))


class _Types(ExpressionTypes):
    def result_of(self, expression: Reference | Application) -> Type | None:
        scopes = self._scopes
        call = invocation_of(expression, scopes) if isinstance(expression, Reference) else None
        call = operator_call(expression, scopes) if isinstance(expression, Application) else call
        if call is None or call.intrinsic:
            return None
        results = {self._returned(target) for target in call.targets}
        declared = None if call.object or results else scopes.lookup(call.name, expression.statement)
        if isinstance(declared, Symbol) and declared.type:
            return declared_type(declared)
        if call.may_be_intrinsic or len({result.category for result in results}) != 1:
            return UNKNOWN
        ranks = {result.rank for result in results}
        first = results.pop()
        return Type(first.category, None, first.rank if len(ranks) == 1 else None) if results else first

    def _returned(self, target: Target) -> Type:
        signature = target.routine.signature
        result = self._scopes.of(target.routine).symbols.get(signature.result)
        found = declared_type(result) if result else UNKNOWN
        is_elemental = "elemental" in signature.prefixes
        return found.with_rank(joint_rank(map(self.of, target.arguments.values()))) if is_elemental else found


@per_scopes
def _types_in(_: None, scopes: Scopes) -> ExpressionTypes:
    return _Types(scopes)


def _is_statement_function(meaning: Meaning | None) -> bool:
    return isinstance(meaning, Symbol) and meaning.name in meaning.scope.statement_functions


def _named(reference: Reference, procedure: Procedure, scopes: Scopes) -> Invocation:
    candidates, name = list(map(Candidate, routines_behind(procedure, scopes))), reference.name
    # A generic may extend an intrinsic function or a structure constructor, which takes what no specific does.
    extends = procedure.specifics and (
        name in intrinsics.FUNCTIONS or scopes.around(reference.statement).derived_type(name)
    )
    if extends and candidates and not reference.statement.line.spliced:
        targets = (_bound(routine, "", reference) for routine, _ in candidates)
        if all(target is None or _fits(target, "", scopes) is False for target in targets):
            return Invocation(reference, intrinsic=True)
    return Invocation(reference, _chosen(candidates, reference, scopes))


def _type_bound(reference: Reference, scopes: Scopes) -> Invocation:
    owner = resolve(reference.prefix(len(reference.parts) - 1), scopes)
    if owner is None or owner.type is None:
        return Invocation(reference, object=owner)
    through_parent = len(reference.parts) > 2 and reference.parts[-2].name == owner.type.name
    declared = owner.symbol.type if owner.symbol else None
    polymorphic = declared is not None and declared.keyword == "class" and not through_parent
    candidates = bound_to(owner.type, polymorphic, reference.parts[-1].name, scopes)
    return Invocation(reference, _chosen(candidates, reference, scopes, polymorphic), owner, indirect=not candidates)


def _chosen(
    candidates: list[Candidate], reference: Reference, scopes: Scopes, polymorphic: bool = False
) -> tuple[Target, ...]:
    """The candidates that the arguments do not rule out."""
    bound = [(target, passed) for routine, passed in candidates if (target := _bound(routine, passed, reference))]
    targets = tuple(target for target, _ in bound)
    if len(targets) < 2 or reference.statement.line.spliced:
        return targets
    return _best([(target, _fits(target, passed, scopes)) for target, passed in bound], polymorphic) or targets


def _best(fits: Sequence[tuple[Target, bool | None]], polymorphic: bool) -> tuple[Target, ...]:
    """A generic has one specific for given arguments, so one that surely fits rules out those that only may."""
    possible = tuple(target for target, fit in fits if fit is not False)
    if polymorphic or len({target.routine.conditions for target in possible}) > 1:
        return possible  # the object or the build decides
    sure = tuple(target for target, fit in fits if fit)
    plain = tuple(target for target in possible if "elemental" not in target.routine.signature.prefixes)
    # An elemental specific comes second.
    return tuple(target for target in sure if target in plain) or ((*plain, *sure) if sure else possible)


def _bound(routine: Routine, passed: str, reference: Reference) -> Target | None:
    arguments: dict[str, Expression] = {passed: reference.prefix(len(reference.parts) - 1)} if passed else {}
    if reference.statement.line.spliced:
        return Target(routine, arguments)  # which dummy an argument meets depends on the build
    free, dummies = (dummy for dummy in routine.dummies if dummy != passed), set(routine.dummies)
    for argument in reference.parts[-1].arguments or ():
        name = argument.name if isinstance(argument, Keyword) else next(free, "")
        if name not in dummies:
            return None
        arguments[name] = argument.value if isinstance(argument, Keyword) else argument
    return Target(routine, arguments)


def _fits(target: Target, passed: str, scopes: Scopes) -> bool | None:
    """Whether the arguments have the types, kinds and ranks of the dummies. None if that is not known."""
    answers: list[bool | None] = []
    is_elemental = "elemental" in target.routine.signature.prefixes
    for name in target.routine.dummies:
        dummy, actual = scopes.of(target.routine).symbols[name], target.arguments.get(name)
        if actual is None:
            answers.append("optional" in dummy.attributes)
            continue
        wanted, given = declared_type(dummy), expression_types(scopes).of(actual)
        answers.append(name == passed or wanted.accepts(given, scopes))
        if not is_elemental and not any(bound.key == ".." for bound in dummy.shape):
            answers.append(None if None in (wanted.rank, given.rank) else wanted.rank == given.rank)
    return False if False in answers else None if None in answers else True
