"""Hands kernels the variables of modules and of host routines as arguments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.analysis import Mode, Symbol, Variable
from loki_offload.fortran import Declaration, Edit, Loop, Range, Routine, append, cased, replace
from loki_offload.fortran.words import names_in
from loki_offload.transformations.relinking.text import without

from ..editing.additions import Additions
from ..editing.signatures import add_arguments, add_dummies, check_called_with_scalars, demote_prefix
from ..model.device_code import DeviceCode, routine_of
from ..model.skimming import words
from ..model.translation import home_module, portable, portable_type
from .base import Step

_STATUS_INQUIRY = re.compile(r"\b(?:allocated|associated)\s*\(\s*([\w$]+)\s*[,)]")


@dataclass(frozen=True)
class _NewDummy:
    """A note that a kernel takes the variable at an address under a name."""

    name: str
    address: str


@dataclass(frozen=True)
class _StatusAsked:
    """A note that some kernel asks whether a variable of this name is allocated or associated."""


def _note_status_inquiries(code: DeviceCode) -> None:
    for statement in (each for kernel in code.kernels for each in code.statements(kernel)):
        for name in _STATUS_INQUIRY.findall(statement.mask):
            code.note(name, _StatusAsked())


class PassOuterVariables(Step):
    """Each launch then takes the current values along, and the modules themselves need no device copy.

    The new dummies have the names that the kernel used, so its statements stay as they are.
    """

    surveys = (_note_status_inquiries,)

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        scopes = code.project.scopes
        for body in code.bodies:
            routine = routine_of(body)
            own = _named_in(body, code) if isinstance(body, Routine) else {}
            for name in [name for name, symbol in own.items() if _only_counts(symbol, routine, code)]:
                additions.declare(routine, f"{_type(own.pop(name), routine, code, additions)} :: {name}")
            yield from _without_imports(routine, own, code, additions)
            for site in code.sites[body]:
                actuals = {}
                new = code.noted(_NewDummy, site.callee)
                dummies = {each.name: scopes.variable(each.address, site.callee).root for each in new}
                if _rules_out_elemental(dummies):
                    check_called_with_scalars(site, code.project)
                for dummy, symbol in dummies.items():
                    if isinstance(body, Routine) and symbol.owner is not body:
                        if symbol not in own.values():
                            own[additions.name(body, symbol.name)] = symbol
                        actuals[dummy] = next(name for name, each in own.items() if each is symbol)
                    else:
                        actuals[dummy] = additions.spelt(routine, _portable_name(symbol))
                yield from add_arguments(site, actuals)
            yield from add_dummies(routine, list(own))
            for name, symbol in own.items():
                additions.declare(routine, _declaration(name, symbol, routine, code, additions), first=True)
                code.note(routine, _NewDummy(name, scopes.variable_address(Variable(symbol), routine)))
            if "elemental" in routine.signature.prefixes and _rules_out_elemental(own):
                yield from demote_prefix(routine, pure=True)
        yield from additions.edits()


def _rules_out_elemental(dummies: dict[str, Symbol]) -> bool:
    return any(each.rank or each.is_indirect for each in dummies.values())


def _portable_name(symbol: Symbol) -> str:
    return f"{home_module(symbol)}${symbol.name}" if home_module(symbol) else symbol.spelling


def _named_in(kernel: Routine, code: DeviceCode) -> dict[str, Symbol]:
    """The outer variables in a kernel's statements, statement functions and declarations, by its names for them."""
    found: dict[str, Symbol] = {}
    scope = code.project.scope(kernel)
    for statement in code.project.summaries.statements(kernel):
        names = words(statement.mask) if statement.executable else frozenset()
        if isinstance(statement, Declaration):
            spans = (entity.shape_span for entity in statement.entities if entity.shape_span)
            names = words(" ".join(statement.mask[start:end] for start, end in spans))
        for name in sorted(names.difference(found, scope.symbols)):
            symbol = code.project.lookup(name, statement)
            if isinstance(symbol, Symbol) and _is_outer(symbol, kernel):
                found[name] = symbol
    return found


def _is_outer(symbol: Symbol, kernel: Routine) -> bool:
    is_data = symbol.attributes.isdisjoint(("parameter", "undeclared", "enumerator", "external"))
    is_function = symbol.name in symbol.scope.statement_functions
    return is_data and not is_function and symbol.common is None and not kernel.holds(symbol.owner)


def _only_counts(symbol: Symbol, kernel: Routine, code: DeviceCode) -> bool:
    """Whether an internal routine merely borrows a local of its host as the variable of its own loops."""
    if not isinstance(symbol.owner, Routine) or not symbol.is_local_to(symbol.owner):
        return False
    users = code.naming(kernel, [symbol.name])
    loops = [each for each in kernel.find(Loop) if each.variable == symbol.name]
    return bool(loops) and all(any(loop.holds(each) for loop in loops) for each in users)


def _without_imports(
    kernel: Routine, dummies: dict[str, Symbol], code: DeviceCode, additions: Additions
) -> Iterator[Edit]:
    project = code.project
    for use in project.scope(kernel).uses if dummies else ():
        taken = [index for index, item in enumerate(use.items) if item.key.partition("=>")[0] in dummies]
        if use.only:
            yield from without(use, use.items, taken)
            continue
        # Without ONLY, a name can be kept out only by giving it another.
        for item in (use.items[index] for index in taken):
            unused = additions.name(kernel, f"loki_unused_{item.key.partition('=>')[0]}")
            yield replace(item, cased(use, f"{unused} => {item.key.partition('=>')[2]}"))
        module = project.scopes.module(use.module, use)
        scope = project.scope(module) if module else None
        for name, symbol in dummies.items():
            if scope and scope.exports(name) and scope.lookup(name) is symbol and name not in use.names.values():
                yield append(use, cased(use, f", {additions.name(kernel, f'loki_unused_{name}')} => {name}"))


def _type(symbol: Symbol, kernel: Routine, code: DeviceCode, additions: Additions) -> str:
    return additions.spelt(kernel, portable_type(symbol, code.project))


def _declaration(name: str, symbol: Symbol, kernel: Routine, code: DeviceCode, additions: Additions) -> str:
    place = symbol.entities[0]
    if symbol.varies or len(place.declaration.conditions) > len(symbol.owner.conditions):
        message = f"a kernel uses `{symbol.name}`, whose declaration depends on the preprocessor"
        raise place.node.refusal("hidden-code", message, "pass --cpp with your -D and -I flags")
    keeps_status = symbol.rank or (symbol.is_indirect and code.noted(_StatusAsked, symbol.name))
    attributes: list[str] = [each for each in ("allocatable", "pointer") if each in symbol.attributes and keeps_status]
    attributes += ["optional"] * ("optional" in symbol.attributes)
    is_written = code.project.summary(kernel).mode(Variable(symbol)) & Mode.WRITE
    attributes.append("intent(inout)" if is_written and "pointer" not in attributes else "intent(in)")
    shape = ",".join(additions.spelt(kernel, _bounds(symbol, number, code)) for number in range(symbol.rank))
    return f"{', '.join([_type(symbol, kernel, code, additions), *attributes])} :: {name}{shape and f'({shape})'}"


def _bounds(symbol: Symbol, number: int, code: DeviceCode) -> str:
    """Constant bounds are repeated. Any others come with the argument."""
    place, bound = symbol.entities[0].declaration, symbol.shape[number]

    def is_constant(text: str) -> bool:
        meanings = (code.project.lookup(name, place) for name in names_in(text))
        return all(isinstance(each, Symbol) and "parameter" in each.attributes for each in meanings)

    lower = bound.lower.code if isinstance(bound, Range) and bound.lower else ""
    if not is_constant(lower) or bound.key.endswith("*"):
        message = f"an internal kernel uses `{symbol.name}`, whose bounds it cannot repeat"
        raise bound.refusal("device-cannot-run", message, "pass it as an argument")
    return portable(
        bound.code if all(is_constant(each.code) for each in symbol.shape) else f"{lower}:", place, code.project
    )
