"""An array of objects gives way to a table for each member: an array of pointers to it, with the same bounds."""

from __future__ import annotations

from loki_offload.fortran import builder
from loki_offload.passes import fingerprint

from .paths import Link, Member


def as_tables(root: Link, members: dict[Member, str]) -> dict[Member, str]:
    """The members that get tables, or else the array itself. Any table can tell its bounds and status."""
    tables = {member: place for member, place in members.items() if member != Member((root,), "status")}
    if members and not (tables and all(map(_can_be_pointed_to, tables))):
        return {Member((root,)): next(filter(None, members.values()), "")}
    return tables


def entry_type(member: Link) -> str:
    """The name of the type of a table's elements. Callers and callees each define it, and come to the same."""
    declared = repr((member.type, len(member.shape), _is_contiguous(member)))
    return f"loki_{member.name[:40]}_{fingerprint(declared)[:4]}_type"


def entry_definition(member: Link, own_type: str) -> list[str]:
    """With SEQUENCE, equal definitions in two routines are one type."""
    specifiers = [own_type, "pointer", *["contiguous"] * _is_contiguous(member)]
    pointer = builder.declaration(specifiers, builder.subscripted(member.name, [":"] * len(member.shape)))
    return builder.derived_type(entry_type(member), ["sequence", pointer])


def _is_contiguous(member: Link) -> bool:
    return bool(member.shape) and ("pointer" not in member.attributes or "contiguous" in member.attributes)


def _can_be_pointed_to(member: Member) -> bool:
    """From a type with SEQUENCE, and with a type that needs no length."""
    return member.role == "guarded" and not member.links[-1].type.lower().startswith(("type", "class", "character"))
