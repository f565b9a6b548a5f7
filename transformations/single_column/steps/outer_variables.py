"""Hands kernels the variables of modules and of host routines as arguments."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from loki_offload.analysis import FUNCTIONS, Designator, Mode, Symbol, Variable
from loki_offload.fortran import (
    Associate,
    Block,
    Edit,
    Module,
    Range,
    Reference,
    Routine,
    builder,
)
from loki_offload.fortran.words import names_in
from loki_offload.transformations.module_directives import directives_naming
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.syntax import plain

from ..editing.additions import Additions
from ..editing.imports import without_imports
from ..editing.references import subscripted
from ..editing.signatures import add_arguments, add_dummies, check_called_with_scalars, demote_prefix
from ..model.borrowing import is_borrowed
from ..model.builds import PREPROCESS, check_modules_exist
from ..model.characters import character_length, character_type
from ..model.device_code import DeviceCode, Site, routine_of
from ..model.device_writes import Written, note_writes
from ..model.outer_names import is_outer, outer_variables, sequences_of_host
from ..model.translation import home_module, portable, portable_type
from .base import Step
from .constant_tables import local_tables
from .launch_copies import LaunchCopies
from .scalar_groups import ScalarGroups, note_scalars
from .sweeps import Sweeps

_IN_A_KIND = re.compile(r"\b(?:kind|len|precision|range)\s*\(([^()]*)")
_STATUS_INQUIRY = re.compile(r"\b(allocated|associated)\b")


@plain_data
class MayBeMissing:
    """The fact that a plain dummy of a kernel stands for a scalar which may be unallocated or null."""

    name: str


@plain_data
class _NewDummy:
    """A note that a kernel takes the variable at an address under a name."""

    name: str
    address: str
    intent: str


@plain_data
class _StatusUsed:
    """A note that some kernel relies on a variable of this name being allocatable, a pointer or a target."""


@plain_data
class _Passed:
    """A note of a variable that some kernel takes.

    A plain one is a module's, is the same data by any name, and goes to no dummy that would keep it from INTENT(IN).
    """

    name: str
    is_plain: bool


def _note_passed(code: DeviceCode) -> None:
    for kernel in code.kernels:
        symbols = outer_variables(kernel, code).values()
        definable = _given_to_definable_dummies(kernel, code) if symbols else set()
        for symbol in symbols:
            is_plain = isinstance(symbol.owner, Module) and not (symbol.is_derived or "pointer" in symbol.attributes)
            code.note("", _Passed(symbol.name, is_plain and symbol not in definable and not directives_naming(symbol)))


def _note_status_uses(code: DeviceCode) -> None:
    for kernel in code.kernels:
        asking = (statement for statement in code.statements(kernel) if _STATUS_INQUIRY.search(statement.mask))
        calls = (call for statement in asking for whole in statement.expressions for call in whole.find(Reference))
        given = [plain(operand) for call in calls if _STATUS_INQUIRY.fullmatch(call.name) for operand in call.operands]
        for designator in filter(None, map(code.project.resolve, given)):
            _check_keeps_address(designator, kernel)
        for site in code.sites[kernel]:
            dummies = code.project.scope(site.callee).symbols
            given += (actual for name, actual in site.target.arguments.items() if dummies[name].is_indirect)
        for designator in filter(None, map(code.project.resolve, given)):
            if designator.symbol is designator.root or "target" in designator.root.attributes:
                code.note(designator.root.name, _StatusUsed())


def _check_keeps_address(asked: Designator, kernel: Routine) -> None:
    symbol = asked.root
    is_copied = not (symbol.rank or symbol.is_derived or symbol.is_indirect)
    if "target" in symbol.attributes and is_copied and is_outer(symbol, kernel):
        message = f"the device gets a copy of `{symbol.spelling}`, with which no pointer is associated"
        raise asked.reference.refusal("device-cannot-run", message, "make the test in the driver, and pass its result")


class PassOuterVariables(Step):
    """Each launch then takes the current values along, and the modules themselves need no device copy.

    The new dummies have the names that the kernel used, so its statements stay as they are. Where a module has many
    scalars for kernels to read, they go as one group.
    """

    surveys = (_note_status_uses, note_writes, note_scalars, _note_passed)

    def prepare(self, sweeps: Sweeps) -> None:
        """If kernels only read what they gain, it does no harm that summaries still list the variables behind it."""
        notes = sweeps.context.notes
        passed = notes.find(_Passed)
        sweeps.context.keeps_effects = all(note.is_plain and not notes.has(Written, note.name) for note in passed)

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions.of(code)
        scopes, groups = code.project.scopes, ScalarGroups(code, additions)
        for body in code.bodies:
            routine = routine_of(body)
            own = outer_variables(body, code) if isinstance(body, Routine) else {}
            for name in [name for name, symbol in own.items() if is_borrowed(symbol, routine, code)]:
                symbol = own.pop(name)
                shape = (
                    additions.spelt(routine, _bounds(symbol, number, routine, code)) for number in range(symbol.rank)
                )
                spelt = _type(symbol, routine, code, additions)
                additions.declare(routine, builder.declaration(spelt, subscripted(name, shape)))
            _check_imports(routine, own, code)
            copies = None if isinstance(body, Routine) else LaunchCopies(body, code, additions)
            own = groups.take_out(routine, own)
            yield from without_imports(routine, own, code, additions)
            for site in code.sites[body]:
                actuals = {}
                new = code.noted(_NewDummy, site.callee)
                dummies = {dummy: scopes.variable(dummy.address, site.callee).root for dummy in new}
                if any(_rules_out_elemental(symbol, dummy.intent) for dummy, symbol in dummies.items()):
                    check_called_with_scalars(site, code.project)
                for dummy, symbol in dummies.items():
                    if isinstance(body, Routine) and symbol.owner is not body:
                        if symbol not in own.values():
                            check_modules_exist(_portable_name(symbol), site.statement, body, code.project)
                            own[additions.name(body, symbol.name)] = symbol
                        actuals[dummy.name] = next(name for name, taken in own.items() if taken is symbol)
                    else:
                        copy = copies and copies.name_for(symbol, site.statement)
                        # The launch itself names what is written, or has a device copy, in all its builds.
                        is_listed = dummy.intent != "in" or directives_naming(symbol)
                        with additions.only_for([body if is_listed else site.statement]):
                            actuals[dummy.name] = copy or additions.spelt(routine, _portable_name(symbol))
                _check_in_sight(list(actuals.values()), site, code)
                yield from add_arguments(site, actuals | groups.actuals(site))
            if isinstance(body, Routine):
                yield from add_dummies(body, [*own, *groups.dummies(body)])
                yield from _take_as_dummies(body, own, code, additions)
                yield from local_tables(body, code, additions)
            else:
                yield from groups.filled_before(body)
                yield from copies.edits() if copies else ()
        yield from additions.edits()


def _check_imports(kernel: Routine, own: dict[str, Symbol], code: DeviceCode) -> None:
    """What a kernel imports in some builds, it takes as an argument in all."""
    for use in (use for use in code.project.scope(kernel).uses if own and use.conditions != kernel.conditions):
        taken = (symbol for name, symbol in own.items() if name in use.names or home_module(symbol) == use.module)
        check_modules_exist(" ".join(map(_portable_name, taken)), use, kernel, code.project)


def _check_in_sight(names: list[str], site: Site, code: DeviceCode) -> None:
    """The constructs around a block loop are host code, and keep their names."""
    for outer in (outer for outer in site.caller.ancestors() if isinstance(outer, Block | Associate)):
        own = outer.selectors if isinstance(outer, Associate) else code.project.scope(outer).symbols
        for name in (name for name in names if name.lower() in own):
            message = f"`{name}` is hidden here by another use of the name, and a kernel needs the module's"
            raise outer.header.refusal("hidden-name", message, "rename one of the two")


def _check_types_do_without(names: Collection[str], kernel: Routine) -> None:
    """These statements come before a dummy can be declared."""
    prefix = kernel.header.mask[: kernel.signature.name_node.begin]
    rules = (line for line in kernel.statements if not line.executable and line.mask.startswith("implicit"))
    for statement, text in [(kernel.header, prefix), *((rule, rule.mask) for rule in rules)]:
        for name in sorted(names_in(" ".join(_IN_A_KIND.findall(text))).intersection(names)):
            message = f"`{name}` becomes an argument on the device, so it cannot give a kind here"
            raise statement.refusal("device-cannot-run", message, "use a named constant for the kind")


def _take_as_dummies(kernel: Routine, own: dict[str, Symbol], code: DeviceCode, additions: Additions) -> Iterator[Edit]:
    if not own:
        return
    _check_types_do_without(own, kernel)
    must_be_definable = _given_to_definable_dummies(kernel, code)
    intents = {symbol: _intent(symbol, kernel, symbol in must_be_definable, code) for symbol in own.values()}
    for name, symbol in own.items():
        attributes = _kept_attributes(symbol, code) + [f"intent({intents[symbol]})"] * bool(intents[symbol])
        additions.declare(kernel, _declaration(name, symbol, attributes, kernel, code, additions), first=True)
        address = code.project.scopes.variable_address(Variable(symbol), kernel)
        code.note(kernel, _NewDummy(name, address, intents[symbol]))
        if symbol.is_indirect and {"allocatable", "pointer", "optional"}.isdisjoint(attributes):
            code.context.facts.add(kernel, MayBeMissing(name))
    if "elemental" in kernel.signature.prefixes and any(_rules_out_elemental(*pair) for pair in intents.items()):
        yield from demote_prefix(kernel, pure=True)


def _given_to_definable_dummies(kernel: Routine, code: DeviceCode) -> set[Symbol]:
    """What a compiler does not let be INTENT(IN), whether or not the callee writes it."""
    found = set()
    for site in code.sites[kernel]:
        dummies = code.project.scope(site.callee).symbols
        given = (actual for name, actual in site.target.arguments.items() if dummies[name].intent in ("out", "inout"))
        found |= {designator.root for designator in map(code.project.resolve, given) if designator}
    return found


def _intent(symbol: Symbol, kernel: Routine, must_be_definable: bool, code: DeviceCode) -> str:
    """Without an INTENT, a dummy may be defined and still takes an argument that may not."""
    is_written = code.project.summary(kernel).mode(Variable(symbol)) & Mode.WRITE
    if "pointer" in _kept_attributes(symbol, code):
        return "" if must_be_definable else "in"
    if is_written and symbol.intent != "in" and "protected" not in symbol.attributes:
        return "inout"
    return "" if is_written or must_be_definable else "in"


def _kept_attributes(symbol: Symbol, code: DeviceCode) -> list[str]:
    kept = ["allocatable", "pointer"] if symbol.rank else []
    if not symbol.attributes.isdisjoint(("allocatable", "pointer", "target")) and code.noted(_StatusUsed, symbol.name):
        kept = ["allocatable", "pointer", "target"]
    return [attribute for attribute in (*kept, "contiguous", "optional") if attribute in symbol.attributes]


def _rules_out_elemental(symbol: Symbol, intent: str) -> bool:
    return bool(symbol.rank or symbol.is_indirect or not intent)


def _portable_name(symbol: Symbol) -> str:
    return f"{home_module(symbol)}${symbol.name}" if home_module(symbol) else symbol.spelling


def _type(symbol: Symbol, kernel: Routine, code: DeviceCode, additions: Additions) -> str:
    return additions.spelt(kernel, portable_type(symbol, code.project))


def _is_optional(name: str, symbol: Symbol, kernel: Routine, code: DeviceCode) -> bool:
    """Whether one branch within a continued declaration has it, and the kernel can be built without."""
    if len(symbol.entities) != 1 or symbol.entities[0].conditions == symbol.entities[0].declaration.conditions:
        return False
    uses = code.uses(kernel, name)
    return bool(uses) and all(use.statement.conditions != kernel.conditions for use in uses)


def _declaration(
    name: str, symbol: Symbol, attributes: list[str], kernel: Routine, code: DeviceCode, additions: Additions
) -> str:
    place = symbol.entities[0].declaration if symbol.entities else symbol.owner.header
    if (
        symbol.varies
        or len(place.conditions) > len(symbol.owner.conditions)
        or _is_optional(name, symbol, kernel, code)
    ):
        message = f"a kernel uses `{symbol.name}`, whose declaration depends on the preprocessor"
        raise symbol.entities[0].node.refusal("hidden-code", message, PREPROCESS)
    length = character_length(symbol)
    if not _is_constant(length, symbol, kernel, code) or (
        length == ":" and {"allocatable", "pointer"}.isdisjoint(attributes)
    ):
        length = "*"
    if length == "*":
        own_type = additions.spelt(kernel, portable(character_type(symbol, length), place, code.project))
    else:
        own_type = _type(symbol, kernel, code, additions)
    if symbol in sequences_of_host(kernel, code):
        shape = [bound.code for bound in symbol.shape]
    else:
        shape = [additions.spelt(kernel, _bounds(symbol, number, kernel, code)) for number in range(symbol.rank)]
    return builder.declaration([own_type, *attributes], builder.subscripted(name, shape))


def _is_constant(text: str, symbol: Symbol, kernel: Routine, code: DeviceCode) -> bool:
    """Of a part of a variable's declaration, which a kernel is to repeat."""

    def is_fixed(name: str) -> bool:
        if (meaning := symbol.scope.lookup(name)) is None:
            return name in FUNCTIONS and code.project.lookup(name, kernel.last) is None
        return isinstance(meaning, Symbol) and "parameter" in meaning.attributes

    return all(map(is_fixed, names_in(text)))


def _bounds(symbol: Symbol, number: int, kernel: Routine, code: DeviceCode) -> str:
    """Constant bounds are repeated. Any others come with the argument."""
    bound = symbol.shape[number]
    lower = bound.lower.code if isinstance(bound, Range) and bound.lower else ""
    if not (isinstance(symbol.owner, Module) or _is_constant(lower, symbol, kernel, code)) or bound.key.endswith("*"):
        message = f"an internal kernel uses `{symbol.name}`, whose bounds it cannot repeat"
        raise bound.refusal("device-cannot-run", message, "pass it as an argument")
    is_fixed = all(_is_constant(other.code, symbol, kernel, code) for other in symbol.shape)
    return portable(bound.code if is_fixed else builder.triplet(lower), symbol.entities[0].declaration, code.project)
