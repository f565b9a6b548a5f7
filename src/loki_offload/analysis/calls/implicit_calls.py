"""The calls that no statement names: defined assignment, finalisers, and those in specification expressions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from sys import intern

from loki_offload.analysis.calls.candidates import bound_to, routines_behind
from loki_offload.analysis.calls.invocations import (
    Invocation,
    Target,
    defined_operation,
    expression_types,
    implicit_reference,
    invocation_of,
    may_call,
    operator_call,
)
from loki_offload.analysis.names.derived_types import component, type_of, types_within
from loki_offload.analysis.names.designators import Designator, resolve
from loki_offload.analysis.names.scopes import Scopes, per_scopes
from loki_offload.analysis.names.specifications import specification_spans
from loki_offload.analysis.names.symbols import Association, Procedure, Symbol
from loki_offload.analysis.names.types import NUMERIC, Type, declared_type
from loki_offload.fortran.constructs import Block, End, SelectType
from loki_offload.fortran.declarations import Binding
from loki_offload.fortran.expressions import Keyword, Operation, Reference, parse_list
from loki_offload.fortran.jumps import jumps_out
from loki_offload.fortran.nodes import Construct, Expression, Statement
from loki_offload.fortran.operations import INTRINSIC_OPERATORS
from loki_offload.fortran.reader import KNOWN_STATEMENTS
from loki_offload.fortran.statements import Allocation, Assignment, Call, Jump
from loki_offload.fortran.units import Routine
from loki_offload.fortran.words import operator_name

ASSIGNMENT, FINALISATION = "assignment(=)", "final()"
_PATH = re.compile(r"[a-z_][\w$]*+(?: *+% *+[a-z_][\w$]*+)*+")
_OPERATOR_OR_MOVE = re.compile(r"[-+*/<>.]|==|move_alloc")
_HANDS_ON = re.compile(r"merge|reshape|spread|trans|pack|shift|null|reduce|move_alloc|\[|\(\s*/")
_BEFORE_ARGUMENT = re.compile(r"(?:,|[\w$]\()(?:[\w$]+=)?$")
_NAME_CHARACTER = re.compile(r"[\w$]")
_DOTTED = re.compile(r"\.[a-z]+\.")


def invocations_in(statement: Statement, scopes: Scopes) -> Iterator[Invocation]:
    """The calls of a statement, other than to intrinsic functions. Most statements are not even parsed for this."""
    owner = entered_at(statement)
    if not statement.executable and not owner:
        return
    for expression in calling_specifications(owner, scopes) if owner else ():
        yield from _calls_within(expression, True, scopes)
    if statement.executable and type(statement) is not End:
        only_passes_data = isinstance(statement, Call) and not _OPERATOR_OR_MOVE.search(statement.mask)
        overloaded = not only_passes_data and may_be_overloaded(statement.mask, statement, scopes)
        if overloaded or isinstance(statement, Call) or may_call(statement.mask, statement, scopes):
            for expression in statement.expressions:
                yield from _calls_within(expression, overloaded, scopes)
        if overloaded and isinstance(statement, Assignment):
            yield from filter(None, (defined_assignment(statement, scopes), memberwise_assignment(statement, scopes)))
        if not overloaded and not isinstance(statement, Jump):
            return
    if finalising := finalisation(statement, scopes):
        yield finalising


def named_invocations_in(statement: Statement, scopes: Scopes) -> list[Invocation]:
    """The same for a statement that is known to make no implicit call."""
    return [call for expression in statement.expressions for call in _calls_within(expression, False, scopes)]


def may_be_overloaded(text: str, place: Statement, scopes: Scopes) -> bool:
    """False if the words of some text show only intrinsic operators, and whole objects only as arguments."""
    words, harmless = _paths_and_operators(text), scopes.names_at(place).not_objects
    if harmless and harmless.issuperset(words):
        return False
    if scopes.around(place).overloads_operators:
        return True
    for word in words:
        if word in harmless:
            continue
        if not (_is_defined_operator(word) if word[0] == "." else _may_be_object(word, place, scopes)):
            harmless.add(word)
        elif not (type(place) in (Assignment, Call) and _is_only_passed(word, text)):
            return True
    return False


@lru_cache(maxsize=KNOWN_STATEMENTS)
def _paths_and_operators(text: str) -> tuple[str, ...]:
    paths = _PATH.findall(text)
    if "%" in text:
        paths = [path.replace(" ", "") for path in paths]
    return tuple(map(intern, dict.fromkeys(paths + _DOTTED.findall(text) if "." in text else paths)))


@per_scopes
def defined_assignment(statement: Assignment, scopes: Scopes) -> Invocation | None:
    """The subroutine that takes the place of an assignment."""
    types = expression_types(scopes)
    reference = implicit_reference(ASSIGNMENT, statement.fragment(0, len(statement.mask)), statement.expressions)
    left, right = map(types.of, statement.expressions)
    if left.category == right.category == "derived":
        return defined_operation(reference, False if _differ(left, right, scopes) else None, scopes)
    if right.rank and left.rank not in (None, right.rank):
        return defined_operation(reference, False, scopes)
    if not left.category or not right.category:
        return defined_operation(reference, None, scopes)
    converts = left.category == right.category or {left.category, right.category} <= set(NUMERIC)
    return None if converts else defined_operation(reference, False, scopes)


@per_scopes
def memberwise_assignment(statement: Assignment, scopes: Scopes) -> Invocation | None:
    """The type-bound assignments that an intrinsic assignment of an object applies to its members."""
    target = _intrinsically_assigned(statement, scopes)
    routines = [
        candidate.routine
        for inner in (types_within(target.symbol)[1:] if target and target.symbol else ())
        for candidate in bound_to(inner, False, ASSIGNMENT, scopes)
        if _takes_two(candidate.routine, Type("derived", None, 0, inner), scopes)
    ]
    return _on_members(ASSIGNMENT, statement, routines)


def finalisation(statement: Statement, scopes: Scopes) -> Invocation | None:
    if type(statement) is End and not isinstance(statement.parent, Routine | Block):
        return None
    return _finalisation(statement, scopes)


@per_scopes
def _finalisation(statement: Statement, scopes: Scopes) -> Invocation | None:
    symbols = [each.symbol if isinstance(each, Designator) else each for each in finalised_by(statement, scopes)]
    return _on_members(FINALISATION, statement, (each for symbol in symbols if symbol for each in finalisers(symbol)))


def finalised_by(statement: Statement, scopes: Scopes) -> list[Designator | Symbol]:
    """The objects with finalisers that a statement overwrites or frees, or whose scope it enters or leaves."""
    named: Iterable[Expression] = ()
    if isinstance(statement, Assignment):
        named = [statement.target] if _intrinsically_assigned(statement, scopes) else []
    elif isinstance(statement, Allocation) and statement.mask.startswith("deallocate"):
        named = statement.objects
    elif isinstance(statement, Call) and statement.name == "move_alloc":
        given = enumerate(statement.arguments)
        named = [each.value if isinstance(each, Keyword) else each for i, each in given if i or each.key[:3] == "to="]
    elif isinstance(owner := entered_at(statement), Routine):
        return [symbol for symbol in scopes.of(owner).symbols.values() if symbol.intent == "out" and _ends(symbol)]
    elif isinstance(statement, End | Jump):
        return [symbol for owner in _left_at(statement) for symbol in finalised_on_exit(owner, scopes)]
    designators = (resolve(each, scopes) for each in named if isinstance(each, Reference))
    return [each for each in designators if each and each.symbol and finalisers(each.symbol)]


@per_scopes
def finalised_on_exit(owner: Construct, scopes: Scopes) -> list[Symbol]:
    """A function's result counts too: its caller finalises it once it is used."""
    if isinstance(owner, Routine) and (owner.is_interface or owner.signature.kind == "program"):
        return []
    objects = (symbol for symbol in scopes.of(owner).symbols.values() if symbol.is_derived)
    return [
        symbol
        for symbol in objects
        if "dummy" not in symbol.attributes and not symbol.is_global and not symbol.is_saved and _ends(symbol)
    ]


def finalisers(symbol: Symbol) -> list[Routine]:
    """Those of an object's type, of the types that it extends or may have, and of its members."""
    scopes = symbol.scope.scopes
    listed = (binding for inner in types_within(symbol) for binding in inner.find(Binding))
    return [
        routine
        for binding in listed
        if binding.mask.startswith("final")
        for name in binding.targets
        for routine in routines_behind(scopes.around(binding).lookup(name), scopes)
    ]


def entered_at(statement: Statement) -> Construct | None:
    """The routine or BLOCK that starts with a statement."""
    owner = statement.branch.construct if statement.branch else None
    return owner if owner and owner.header is statement and isinstance(owner, Routine | Block) else None


@per_scopes
def calling_specifications(owner: Construct, scopes: Scopes) -> list[Expression]:
    """The bounds and lengths among some declarations that may call the user's procedures."""
    found: list[Expression] = []
    harmless: set[str] = set()
    for declaration, span in specification_spans(owner, scopes):
        text = declaration.mask[slice(*span)]
        if text in harmless:
            continue
        if may_call(text, declaration, scopes) or may_be_overloaded(text, declaration, scopes):
            found += parse_list(declaration, *span)
        else:
            harmless.add(text)
    return found


def _calls_within(expression: Expression, overloaded: bool, scopes: Scopes) -> Iterator[Invocation]:
    pending = [expression]
    while pending:
        inner = pending.pop()
        operands = inner.operands
        if isinstance(inner, Reference) and (inner is expression or inner.parts[-1].arguments is not None):
            found = invocation_of(inner, scopes)
            yield from [found] if found and (found.is_call or not found.intrinsic) else ()
        elif overloaded and isinstance(inner, Operation):
            applications = expression_types(scopes).applications(inner)
            yield from filter(None, (operator_call(application, scopes) for application in applications))
            operands = tuple(each for step in applications for each in step.operands if not isinstance(each, Operation))
        pending += reversed(operands)


def _is_defined_operator(word: str) -> bool:
    return word not in (".true.", ".false.") and operator_name(word) not in INTRINSIC_OPERATORS


@lru_cache(maxsize=4096)
def _is_only_passed(path: str, text: str) -> bool:
    """Whether a name is a whole argument wherever it stands, and no intrinsic can hand it on as an operand."""
    if "%" in path or path[0] == "." or _HANDS_ON.search(text):
        return False
    text = text.replace(" ", "")
    start = text.find(path)
    while start >= 0:
        end = start + len(path)
        after = text[end : end + 1]
        is_whole = after != "%" and not _NAME_CHARACTER.search(text[start - 1 : start] + after)
        if is_whole and not (after in (",", ")") and _BEFORE_ARGUMENT.search(text, max(start - 66, 0), start)):
            return False
        start = text.find(path, end)
    return True


def _may_be_object(path: str, place: Statement, scopes: Scopes) -> bool:
    first, *members = path.split("%")
    meaning = scopes.lookup(first, place)
    if isinstance(meaning, Association) and not isinstance(meaning.construct, SelectType):
        selected = resolve(meaning.selector, scopes) if isinstance(meaning.selector, Reference) else None
        if selected and selected.symbol and selected.type is type_of(selected.symbol):
            meaning = selected.symbol
    if not isinstance(meaning, Symbol):
        return meaning is not None and not (isinstance(meaning, Procedure) and _gives_no_object(meaning, scopes))
    for name in members:
        definition = type_of(meaning)
        member = component(definition, name, scopes) if definition else None
        if member is None:
            return definition is not None  # a binding or the parent component
        meaning = member
    return meaning.is_derived or (meaning.type is not None and meaning.type.keyword == "procedure")


def _gives_no_object(procedure: Procedure, scopes: Scopes) -> bool:
    functions = [routine for routine in procedure.routines if routine.signature.kind != "subroutine"]
    results = (scopes.of(function).symbols.get(function.signature.result) for function in functions)
    return not procedure.specifics and all(result and result.type and not result.is_derived for result in results)


def _differ(left: Type, right: Type, scopes: Scopes) -> bool:
    """Whether intrinsic assignment cannot take two objects."""
    return left.accepts(right, scopes) is False or bool(right.rank and left.rank not in (None, right.rank))


def _intrinsically_assigned(statement: Assignment, scopes: Scopes) -> Designator | None:
    target = resolve(statement.target, scopes)
    if target is None or target.type is None:
        return None
    defined = defined_assignment(statement, scopes)
    return target if defined is None or defined.may_be_intrinsic else None


def _takes_two(routine: Routine, given: Type, scopes: Scopes) -> bool:
    dummies = (scopes.of(routine).symbols[name] for name in routine.dummies)
    return all(declared_type(dummy).accepts(given, scopes) is not False for dummy in dummies)


def _on_members(name: str, statement: Statement, routines: Iterable[Routine]) -> Invocation | None:
    """An object may have more members than can be listed, so these calls have no arguments."""
    targets = tuple(Target(routine, {}) for routine in dict.fromkeys(routines))
    if not targets:
        return None
    return Invocation(implicit_reference(name, statement.fragment(0, len(statement.mask)), ()), targets, implicit=True)


def _ends(symbol: Symbol) -> bool:
    return symbol.is_derived and "pointer" not in symbol.attributes and bool(finalisers(symbol))


def _left_at(statement: Statement) -> Iterator[Construct]:
    for owner in statement.ancestors():
        if isinstance(owner, Routine):
            yield from [owner] if statement is owner.footer or statement.mask.startswith("return") else ()
            return
        if isinstance(owner, Block) and (statement is owner.footer or statement in jumps_out(owner.body)):
            yield owner
