"""Frees kernels of the IEEE modules, whose routines no device library has."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Mode, Project, Symbol, intrinsic_name
from loki_offload.fortran import (
    Call,
    Edit,
    Expression,
    Keyword,
    Reference,
    Routine,
    Statement,
    Use,
    builder,
    cased,
    remove,
    replace,
)
from loki_offload.fortran.words import names_in
from loki_offload.transformations.relinking.text import mentions, words_of
from loki_offload.transformations.syntax import plain

from ..model.device_code import DeviceCode
from ..model.relevance import only_with
from .base import Step

_MODULES = ("ieee_arithmetic", "ieee_exceptions", "ieee_features")
_WAY_OUT = (
    "test with IEEE_IS_NAN or IEEE_IS_FINITE, work the value out in the driver and pass it, "
    "or put `!$loki remove` around the code"
)


class ReplaceIeeeCalls(Step):
    """Tests for NaN and infinity become plain Fortran. A device never halts at an exception.

    The USE statements go too, as gfortran saves the floating-point state in any routine that has one.
    """

    needs_notes = False

    @only_with("ieee_")
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        for body in code.bodies:
            statements = body.statements if isinstance(body, Routine) else code.statements(body)
            reported: set[str] = set()
            for statement in (each for each in statements if not each.line.kind):
                if isinstance(statement, Use):
                    yield from [remove(statement)] if statement.module in _MODULES else ()
                elif names := _ieee_names(statement, code.project):
                    edits = list(_restated(statement, names, code.project))
                    yield from edits
                    left = (each for each in mentions(statement, names) if not any(_covers(e, each) for e in edits))
                    if (place := next(left, None)) and (name := names[place.key]) not in reported:
                        reported.add(name)
                        message = f"`{name}` comes from an IEEE module, which device code cannot use"
                        code.context.report(place.error("device-cannot-run", message, _WAY_OUT))


def _covers(edit: Edit, place: Expression) -> bool:
    return edit.start <= place.start and place.end <= edit.end


def _ieee_names(statement: Statement, project: Project) -> dict[str, str]:
    """For each name in a statement that comes from an IEEE module, its name there."""
    uses = (use for scope in project.scopes.around(statement).chain() for use in scope.uses if use.module in _MODULES)
    renamed = {local: remote for use in uses for local, remote in use.names.items()}
    found = {}
    for word in words_of([statement]):
        if word in renamed or word.startswith("ieee_"):
            meaning = project.lookup(word, statement)
            if meaning is None or (isinstance(meaning, Symbol) and "undeclared" in meaning.attributes):
                found[word] = renamed.get(word, word)
    return found


def _restated(statement: Statement, names: dict[str, str], project: Project) -> Iterator[Edit]:
    called = names.get(statement.name) if isinstance(statement, Call) else None
    if called == "ieee_set_halting_mode":
        yield remove(statement)
    elif called == "ieee_get_halting_mode" and isinstance(statement, Call):
        for halting in _arguments(statement.callee, "flag", "halting")[1:]:
            yield replace(statement, builder.assignment(halting, cased(statement, ".false.")))
    elif statement.executable:
        for reference in (each for whole in statement.expressions for each in whole.find(Reference)):
            if len(reference.parts) == 1 and (text := _value(reference, names, project)):
                yield replace(reference, text)


def _value(reference: Reference, names: dict[str, str], project: Project) -> str | None:
    name = names.get(reference.name)
    given = _arguments(reference, "x", "y" if name == "ieee_unordered" else "class") if name else []
    if not given or not names.keys().isdisjoint(names_in(given[0].key)):
        return None

    def intrinsic(function: str, *arguments: builder.Operand) -> str:
        spelt = intrinsic_name(function, reference.statement, project.scopes)
        return builder.reference(cased(reference.statement, spelt), arguments)

    x = given[0]
    if name == "ieee_is_nan":
        return intrinsic("isnan", x)
    if name == "ieee_unordered" and len(given) == 2 and names.keys().isdisjoint(names_in(given[1].key)):
        return f"({builder.joined(cased(reference.statement, ' .or. '), (intrinsic('isnan', each) for each in given))})"
    accesses = project.effects(reference.statement).accesses
    changing = (access.invocation for access in accesses if access.invocation and access.mode & Mode.WRITE)
    if name == "ieee_is_finite" and not any(x.holds(call.reference) for call in changing):  # it is repeated
        template = cased(reference.statement, "({} <= {} .and. .not. {})")
        return builder.expression(template, intrinsic("abs", x), intrinsic("huge", x), intrinsic("isnan", x))
    is_nan = name == "ieee_value" and names.get(given[-1].key) == "ieee_quiet_nan"
    if is_nan and project.rank(x) == 0:
        # Bits that are all set are a quiet NaN of any kind.
        return intrinsic("transfer", "[-1, -1, -1, -1]", x)
    return None


def _arguments(reference: Reference, *dummies: str) -> list[Expression]:
    """In the order of the dummies."""
    given = reference.parts[-1].arguments or ()
    by_name = {
        each.name if isinstance(each, Keyword) else dummy: each for dummy, each in zip(dummies, given, strict=False)
    }
    return [plain(by_name[dummy]) for dummy in dummies if dummy in by_name]
