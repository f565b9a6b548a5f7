"""Takes the scalars that kernels read from one module to the device in one object.

Its type is a SEQUENCE type that each routine defines for itself, so no file comes to depend on a new one. Kernels get
the object early, but go on reading the module's variables until the last step, as the analyses know most about those.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from loki_offload.analysis import NUMBER_TYPES, Symbol
from loki_offload.fortran import Edit, Loop, Module, Routine, Statement, builder, insert_before, under
from loki_offload.transformations.notes import plain_data

from ..editing.additions import Additions
from ..editing.imports import without_imports
from ..editing.launches import take_along
from ..model.builds import build_test, check_modules_exist
from ..model.device_code import DeviceCode, Site, launch, routine_of
from ..model.device_writes import is_written_on_device
from ..model.first_action import first_action
from ..model.outer_names import in_bounds_and_lengths, outer_variables
from ..model.translation import portable_type

_FEWEST_MEMBERS = 4  # with fewer, the type is longer than the arguments that it saves
_LONGEST_MODULE_NAME = 50  # leaves room for the name of the type
_PLAIN = {"save", "public", "private", "protected"}


@plain_data
class _Read:
    """A note on a module that a kernel reads one of its scalars."""

    name: str
    type: str  # in portable words
    is_needed_on_entry: bool  # before the kernel could take it out of a group


@plain_data
class _Group:
    """A note, and a fact for later, that a kernel has a dummy for the scalars of a module."""

    module: str
    dummy: str
    members: tuple[str, ...]


def note_scalars(code: DeviceCode) -> None:
    """The survey that `ScalarGroups` needs, along with `note_writes`."""
    for kernel in code.kernels:
        if scalars := {name: symbol for name, symbol in outer_variables(kernel, code).items() if _is_plain(symbol)}:
            on_entry = set(in_bounds_and_lengths(kernel, code)) if first_action(kernel, code) else scalars.keys()
            for name, symbol in scalars.items():
                code.note(_module_of(symbol), _Read(symbol.name, portable_type(symbol, code.project), name in on_entry))


class ScalarGroups:
    """Bodies must be given callees first."""

    def __init__(self, code: DeviceCode, additions: Additions) -> None:
        self._code, self._additions = code, additions
        self._members = cache(self._members_of)
        self._objects: dict[Routine, dict[str, str]] = {}  # by module

    def take_out(self, kernel: Routine, variables: dict[str, Symbol]) -> dict[str, Symbol]:
        """Those of the outer variables of a kernel that no group has."""
        others = {}
        for name, symbol in variables.items():
            if _is_plain(symbol) and symbol.name in self._members(_module_of(symbol)):
                self._object(kernel, _module_of(symbol), is_dummy=True)
            else:
                others[name] = symbol
        return others

    def actuals(self, site: Site) -> dict[str, str]:
        caller, groups = routine_of(site.caller), self._code.noted(_Group, site.callee)
        for group in groups if caller is site.caller else ():
            check_modules_exist(f"{group.module}${group.members[0]}", site.statement, caller, self._code.project)
        return {group.dummy: self._object(caller, group.module, is_dummy=caller is site.caller) for group in groups}

    def dummies(self, kernel: Routine) -> list[str]:
        """Once its own variables and its calls have been seen."""
        objects = self._objects.get(kernel, {})
        for module, name in objects.items():
            group = _Group(module, name, tuple(self._members(module)))
            self._code.note(kernel, group)
            self._code.context.facts.add(kernel, group)
        return list(objects.values())

    def filled_before(self, loop: Loop) -> Iterator[Edit]:
        code, driver = self._code, routine_of(loop)
        calls: dict[str, list[Statement]] = {}
        for site in code.sites[loop]:
            for group in code.noted(_Group, site.callee):
                calls.setdefault(group.module, []).append(site.statement)
        objects = {module: self._objects[driver][module] for module in calls}
        lines = ["! Each launch takes the current values of module variables along"]
        for module, name in objects.items():
            test = build_test(calls[module], loop)
            with self._additions.only_for(calls[module] if test else [loop]):
                values = [self._additions.spelt(driver, f"{module}${member}") for member in self._members(module)]
            lines += under(test, [builder.assignment(name, builder.reference(_type_name(module), values))])
        if objects:
            yield insert_before(launch(loop)[0], lines)
            yield from take_along(loop, code, objects.values())

    def _members_of(self, module: str) -> dict[str, str]:
        """With their types, in an order that all routines agree on."""
        reads = sorted(self._code.noted(_Read, module), key=lambda read: (read.type, read.name))
        apart = {read.name for read in reads if read.is_needed_on_entry or is_written_on_device(read.name, self._code)}
        members = {read.name: read.type for read in reads if read.name not in apart}
        return members if len(members) >= _FEWEST_MEMBERS else {}

    def _object(self, routine: Routine, module: str, is_dummy: bool) -> str:
        objects, type_name = self._objects.setdefault(routine, {}), _type_name(module)
        if module not in objects:
            if type_name in self._code.project.scope(routine).symbols:
                message = f"`{type_name}` is the name of the type that takes the scalars of `{module}` to the device"
                raise routine.header.refusal("hidden-name", message, "rename the variable")
            wish = f"loki_{module}_values" if module.endswith("_type") else f"loki_{module}"  # unlike any type
            objects[module] = self._additions.name(routine, wish)
            components = _declarations(self._members(module), routine, self._additions)
            specifiers = [builder.reference("type", [type_name]), *["intent(in)"] * is_dummy]
            for line in (
                f"! What the device reads of module {module}",
                *builder.derived_type(type_name, ["sequence", *components]),
                builder.declaration(specifiers, objects[module]),
            ):
                self._additions.declare(routine, line)
        return objects[module]


def unpack_scalars(kernel: Routine, code: DeviceCode, additions: Additions) -> Iterator[Edit]:
    """Locals take the place of the module's variables under the same names, so the statements stay as they are."""
    groups = code.context.facts.find(_Group, kernel)
    dummies = {(group.module, member): group.dummy for group in groups for member in group.members}
    scalars, copies = {}, {}
    for name, symbol in outer_variables(kernel, code).items() if dummies and code.elements(kernel) else ():
        if _is_plain(symbol) and (dummy := dummies.get((_module_of(symbol), symbol.name))):
            scalars[name], copies[name] = symbol, f"{dummy}%{symbol.name}"
    if scalars:
        yield from without_imports(kernel, scalars, code, additions)
        types = {name: portable_type(symbol, code.project) for name, symbol in scalars.items()}
        for line in _declarations(types, kernel, additions):
            additions.declare(kernel, line, first=True)
        start = first_action(kernel, code)
        assert start, "the scalars of a kernel that has no such place are in no group"
        lines = (builder.assignment(name, copies[name]) for name in sorted(copies, key=copies.__getitem__))
        yield insert_before(start, ["! Module variables, as they were at the launch", *lines, ""])


def _is_plain(symbol: Symbol) -> bool:
    """Whether it is a number in a module, which every build declares and nothing changes unseen."""
    if not isinstance(symbol.owner, Module) or len(symbol.owner.name) > _LONGEST_MODULE_NAME or symbol.rank:
        return False
    is_always_declared = all(entity.conditions == symbol.owner.conditions for entity in symbol.entities)
    return bool(
        symbol.type and symbol.type.keyword in NUMBER_TYPES and symbol.attributes <= _PLAIN and is_always_declared
    )


def _module_of(symbol: Symbol) -> str:
    assert isinstance(symbol.owner, Module)
    return symbol.owner.name


def _type_name(module: str) -> str:
    return f"loki_{module}_type"


def _declarations(types: dict[str, str], routine: Routine, additions: Additions) -> list[str]:
    by_type: dict[str, list[str]] = {}
    for name, own_type in types.items():
        by_type.setdefault(own_type, []).append(name)
    return [builder.declaration(additions.spelt(routine, own_type), *names) for own_type, names in by_type.items()]
