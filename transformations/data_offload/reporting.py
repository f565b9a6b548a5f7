"""The warnings and facts that DataOffload leaves."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from loki_offload.analysis import Mode, Placement, Region
from loki_offload.diagnostics import Diagnostic
from loki_offload.directives import clauses_of
from loki_offload.fortran import Range
from loki_offload.symbolic.computations import computation, extent
from loki_offload.transformations.data_offload.mapping import DeclaredArgument, MappedItem
from loki_offload.transformations.offload import Transfer
from loki_offload.transformations.residency import Residency

_OPENACC_NAMES = {"in": "copyin", "inout": "copy", "out": "copyout"}


def warnings(region: Region, placement: Placement, mappings: list[MappedItem]) -> Iterator[Diagnostic]:
    if not any(placement.on_device(each) for each in region.statements if each.executable):
        way_out = "put `!$loki driver-loop` before its block loop, or check that its kernels are not disabled"
        yield region.opening.warning("no-device-code", "this region has no block loop and no kernel call", way_out)
    for clause in clauses_of(region.opening)[1:]:
        if clause.name in ("in", "inout", "out", "create", "present"):
            message = "clauses are worked out from the code, so this one has no effect"
            yield clause.node.warning("ignored-clause", message, "remove it, or write `!$loki structured-data`")
    unusual = [
        each.text
        for each in mappings
        if each.clause == "deviceptr" and (each.item.variable.root.is_indirect or each.item.variable.root.is_global)
    ]
    if unusual:
        message = f"`deviceptr` is standard only on plain dummies; on {', '.join(unusual)} it is an extension of NVHPC"
        yield region.opening.warning("compiler-extension", message, "turn off `assume_deviceptr`")


def not_moved(argument: DeclaredArgument) -> Diagnostic:
    message = f"`{argument.name}` is declared on the device and has directives by hand, so the driver does not move it"
    way_out = "update it before and after this call; `present_on_device` says that you do"
    return Diagnostic("declared-argument", message, argument.place, way_out, (), "warning")


def transfer(mapping: MappedItem, region: Region) -> Transfer:
    item, clause = mapping.item, mapping.clause
    read_at, written_at = (
        next((access.statement.location for access in item.accesses if access.mode & mode), None)
        for mode in (Mode.READ, Mode.WRITE)
    )
    extents = []
    for dim, bound in enumerate(item.symbol.shape if item.symbol else (), 1):
        if not isinstance(bound, Range):
            extents.append(bound.code if bound.key != "*" else f"size({mapping.text},{dim})")
        elif bound.lower and bound.upper and bound.upper.key != "*":
            extents.append(str(extent(computation(bound.lower.code), computation(bound.upper.code))))
        else:
            extents.append(f"size({mapping.text},{dim})")
    declared = item.symbol.type.code if item.symbol and item.symbol.type else ""
    moves = clause in ("in", "inout", "out"), clause in ("out", "inout")
    how = _OPENACC_NAMES.get(clause, clause)
    fact = Transfer(region.opening.location, item.text, how, *moves, read_at, written_at, declared, tuple(extents))
    return fact.with_proof(mapping.proof, mapping.test) if mapping.proof else fact


def resident_transfer(mapping: MappedItem, region: Region, residency: Residency) -> Transfer:
    """`mapping` is that of the whole residency."""
    users = [
        each for each in residency.regions if any(each.holds(access.statement) for access in mapping.item.accesses)
    ]
    fact = replace(transfer(mapping, region), resident=True, resident_from=residency.first.location)
    if region is not users[0]:
        fact = replace(fact, to_device=False, upload_unless="", obstacle="", obstacle_at=None, remedy="")
    if region is not users[-1]:
        fact = replace(fact, to_host=False)
    return fact if region is users[0] or fact.to_host else replace(fact, how="present")
