"""Turns local allocatables into automatic arrays, which can move to the driver."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from loki_offload.analysis import Access, Mode, Symbol, intrinsic_call
from loki_offload.fortran import (
    Allocation,
    Assignment,
    Edit,
    Expression,
    Loop,
    Reference,
    Routine,
    builder,
)
from loki_offload.fortran.words import names_in, substituted
from loki_offload.transformations.relinking.text import without
from loki_offload.transformations.syntax import squeezed

from ..editing.additions import Additions
from ..model.device_code import DeviceCode
from ..model.guarded_bounds import GuardedBounds
from ..model.path_conditions import fixed_on_entry, is_always_reached, path_conditions
from ..model.preconditions import Preconditions
from ..model.reallocation import keeps_allocation
from ..model.relevance import only_with
from ..model.translation import expanded, on_entry
from .base import Step


class AutomaticArrays(Step):
    """Turn a kernel's local allocatable into an automatic array, if one ALLOCATE with fixed bounds is all it has."""

    needs_notes = False

    @only_with("allocat")
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for kernel in code.kernels:
            statements = list(kernel.find(Allocation))
            objects = [each for statement in statements for each in statement.objects]
            bounds = {each.name: shape for each in objects if (shape := _fixed_shape(each, objects, kernel, code))}
            for statement in statements:
                taken = [
                    index for index, each in enumerate(statement.expressions) if each.key.partition("(")[0] in bounds
                ]
                yield from without(statement, statement.expressions, taken)
            symbols = [code.project.scope(kernel).symbols[name] for name in bounds]
            for declaration in dict.fromkeys(entity.declaration for each in symbols for entity in each.entities):
                taken = [index for index, each in enumerate(declaration.entities) if each.name in bounds]
                yield from without(declaration, [each.node for each in declaration.entities], taken)
            for symbol in (each for each in symbols if each.type):
                assert symbol.type
                entity = builder.reference(symbol.spelling, [additions.spelt(kernel, bounds[symbol.name])])
                additions.declare(kernel, builder.declaration(symbol.type.code, entity))
        yield from additions.edits()


def _fixed_shape(allocated: Reference, objects: list[Reference], kernel: Routine, code: DeviceCode) -> str | None:
    symbol = code.project.lookup(allocated.name, allocated.statement)
    same = [other for other in objects if other.name == allocated.name]
    if not isinstance(symbol, Symbol) or symbol.owner is not kernel or not symbol.is_local_to(kernel):
        return None
    if "allocatable" not in symbol.attributes or symbol.is_saved or len(allocated.parts) > 1:
        return None
    is_plain = all(
        isinstance(other.statement, Allocation) and len(other.statement.objects) == len(other.statement.expressions)
        for other in same
    )
    if not is_plain or [other for other in same if not other.is_name] != [allocated]:
        return None
    if not _is_ordinary_array(symbol, allocated, kernel, code):
        return None
    if any(_may_reshape(access, allocated, code) for access in code.uses(kernel, symbol.name)):
        return None
    bounds = [_bound_on_entry(bound, symbol.name, kernel, code) for bound in allocated.operands]
    return ", ".join(filter(None, bounds)) if all(bounds) else None


def _is_ordinary_array(symbol: Symbol, allocated: Reference, kernel: Routine, code: DeviceCode) -> bool:
    """Whether nothing depends on its being allocatable, or on what ALLOCATE does besides giving it bounds."""
    if symbol.type is None or symbol.type.keyword == "class" or ":" in symbol.type.code:
        return False
    if symbol.is_derived and allocated.statement.enclosing(Loop) is not None:
        return False  # each ALLOCATE would give it its default values anew
    name = re.escape(symbol.name)
    asked, assigned = re.compile(rf"\ballocated\s*\(\s*(array\s*=\s*)?{name}\s*\)"), re.compile(rf"{name}\s*=")
    internal = [statement for routine in kernel.routines for statement in routine.statements]
    if any(asked.search(statement.mask) for statement in (*kernel.statements, *internal)):
        return False
    if any(assigned.match(statement.mask) for statement in internal):
        return False
    return not any(access.dummy and access.dummy.is_indirect for access in code.uses(kernel, symbol.name))


def _bound_on_entry(bound: Expression, array: str, kernel: Routine, code: DeviceCode) -> str | None:
    """The sizes of a scheme that is switched off may be zero or not set, so 1 then takes their place.

    What may not even be evaluated is left to the driver.
    """
    statement, fixed = bound.statement, on_entry(bound.code, kernel, code)
    if fixed is None or is_always_reached(statement, kernel):
        return fixed
    preconditions, text = Preconditions(statement, code.project), expanded(bound.code, kernel, code)
    arrays = (symbol for symbol in code.project.scope(kernel).symbols.values() if "optional" not in symbol.attributes)
    declared = {given.key for array in arrays for given in array.shape if not given.key.endswith(("*", ":"))}
    needed = set(map(squeezed, preconditions.of(text)))
    needed.difference_update(squeezed(test) for given in declared for test in preconditions.of(given))
    in_use = {*code.settings.dimension("horizontal", code.context).sizes, *names_in(" ".join(declared))}
    switches = fixed_on_entry(path_conditions(statement, kernel, code), kernel, code)
    tests = [test for test in switches if not preconditions.of(test)]
    call = partial(intrinsic_call, statement, code.project.scopes)

    def if_reached(name: str) -> str | None:
        symbol, nonzero = code.project.lookup(name, statement), builder.expression("{} /= 0", name)
        if not isinstance(symbol, Symbol) or symbol.rank or "parameter" in symbol.attributes:
            return None
        own = [*(() if name in in_use else tests), *([nonzero] if squeezed(nonzero) in needed else ())]
        if not own or not symbol.type or symbol.type.keyword != "integer":
            return None
        divisors.add(squeezed(nonzero))
        one = 1 if symbol.type.code.lower() == "integer" else call("int", 1, call("kind", name))
        return call("merge", name, one, builder.joined(" .and. ", own))

    divisors: set[str] = set()
    guarded = substituted(text, if_reached)
    if not needed <= divisors:
        variables = {name for name in names_in(text) if isinstance(code.project.lookup(name, statement), Symbol)}
        code.context.facts.add(kernel, GuardedBounds(array, tuple(sorted(variables - in_use or variables)), switches))
    return on_entry(guarded, kernel, code)


def _may_reshape(access: Access, allocated: Reference, code: DeviceCode) -> bool:
    """Whether an assignment to the whole array may give it another shape than its ALLOCATE did."""
    if not access.mode & Mode.REALLOCATE or access.variable.members:
        return False
    statement, target = access.statement, access.designator
    return not (target and isinstance(statement, Assignment) and keeps_allocation(statement, target, allocated, code))
