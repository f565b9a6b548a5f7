"""A CLASS dummy becomes a TYPE on the device. Refuses the code to which that would make a difference."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Symbol, lineage, type_of, types_within
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Loop, Reference, TypeDefinition

from ..model.device_code import Body, DeviceCode, Site

_OF_THE_DYNAMIC_TYPE = ("same_type_as", "extends_type_of", "storage_size", "sizeof", "transfer")


def is_abstract(definition: TypeDefinition) -> bool:
    return "abstract" in definition.header.mask.partition("::")[0]


def dynamic_types(body: Body, code: DeviceCode) -> Iterator[Diagnostic]:
    for site in code.sites[body]:
        yield from _extended_arguments(site, code)
    for statement in code.naming(body, _OF_THE_DYNAMIC_TYPE):
        for call in code.project.effects(statement).invocations:
            given = (part for argument in call.arguments for part in argument.find(Reference) if part.is_name)
            is_asked = call.intrinsic and call.name in _OF_THE_DYNAMIC_TYPE
            if is_asked and any(_is_class(code.project.lookup(part.name, statement)) for part in given):
                message = f"`{call.name}` needs the dynamic type of an object, which the device does not keep"
                yield call.reference.error("device-cannot-run", message, "ask in the driver, and pass the answer")


def _extended_arguments(site: Site, code: DeviceCode) -> Iterator[Diagnostic]:
    """The dummy gets only its own part of these."""
    project = code.project
    for name, actual in site.target.arguments.items():
        dummy = project.scope(site.callee).symbols[name]
        wanted = type_of(dummy) if _is_class(dummy) else None
        given = project.type(actual) if wanted else None
        if not (wanted and given and given.definition):
            continue
        is_extended = wanted in lineage(given.definition, project.scopes)[1:]
        others = types_within(dummy) if given.polymorphic and isinstance(site.caller, Loop) else ()
        may_be_extended = any(wanted in lineage(other, project.scopes)[1:] for other in others)
        if may_be_extended and given.rank and not (dummy.is_indirect or is_abstract(wanted)):
            cause, way_out = "it needs the declared type of", "select the type in the driver, and pass an array of that"
        elif (is_extended or may_be_extended) and dummy.intent == "out":
            cause, way_out = "INTENT(OUT) would reset only a part of", "make it INTENT(INOUT), and set the members"
        elif is_extended and is_abstract(wanted) and not given.polymorphic:
            cause, way_out = "a device cannot tell the type of", f"declare the dummy as `{given.definition.name}`"
        elif is_extended and project.resolve(actual) is None:
            cause, way_out = "it cannot be given just a part of", "assign the value to a variable, and pass that"
        else:
            continue
        message = f"`{name}` of `{site.callee.name}` is polymorphic, and {cause} this object if its type is extended"
        yield actual.error("device-cannot-run", message, way_out)


def _is_class(meaning: object) -> bool:
    return isinstance(meaning, Symbol) and meaning.type is not None and meaning.type.keyword == "class"
