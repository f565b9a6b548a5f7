"""What the directives of a module say about its variables."""

from __future__ import annotations

from collections.abc import Mapping

from loki_offload.analysis import Symbol
from loki_offload.fortran import Directive, Loop, Module

from .device_code import Body, DeviceCode
from .skimming import words


def directives_naming(symbol: Symbol) -> list[Directive]:
    directives = symbol.owner.find(Directive) if isinstance(symbol.owner, Module) else ()
    return [directive for directive in directives if symbol.name in words(directive.mask)]


def check_not_threadprivate(body: Body, outer: Mapping[str, Symbol], code: DeviceCode) -> None:
    """`outer` are the variables that a kernel has from elsewhere, by its names for them."""
    if isinstance(body, Loop):
        accesses = (access for statement in code.statements(body) for access in code.accesses(statement))
        outer = {access.designator.reference.name: access.variable.root for access in accesses if access.designator}
    for name, symbol in outer.items():
        for directive in directives_naming(symbol):
            if directive.starts_with("omp", "threadprivate"):
                place = next(iter(code.naming(body, [name])), body.header)
                message = f"`{symbol.spelling}` is THREADPRIVATE, and a device has no copy of it for each host thread"
                way_out = "copy it to a variable of the driver before the block loop, and pass that as an argument"
                raise place.refusal("device-cannot-run", message, way_out, f"it is declared so at {directive.location}")
