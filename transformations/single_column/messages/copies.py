"""The variables that stand in for a status, a flag or a text, in a thread or in a block."""

from __future__ import annotations

from typing import NamedTuple

from loki_offload.analysis import Designator
from loki_offload.fortran import Routine, builder

from ..editing.additions import Additions
from ..model.characters import character_length, character_type
from ..model.device_code import DeviceCode
from ..model.translation import portable_type
from .texts import constant_length

LONGEST_TEXT = 1024


class Likeness(NamedTuple):
    """A copy of a text whose length is not constant has room for the longest, and a `substring` that is used."""

    type: str
    substring: str = ""
    set_up: tuple[str, ...] = ()


def likeness_of(scalar: Designator, routine: Routine, code: DeviceCode, additions: Additions) -> Likeness:
    symbol = scalar.symbol
    assert symbol
    declared = character_length(symbol)
    if not declared:
        return Likeness(portable_type(symbol, code.project) if symbol.type else "integer")
    if value := constant_length(symbol, code):
        return Likeness(character_type(symbol, str(value)))
    length = additions.variable(routine, f"loki_{symbol.name}_length", "integer")
    stop = builder.error_stop(f"loki-offload: {symbol.spelling} is longer than {LONGEST_TEXT} characters")
    set_up = (
        builder.assignment(length, additions.intrinsic(routine, "len", scalar.reference)),
        builder.guarded(builder.joined(" > ", [length, LONGEST_TEXT]), stop),
    )
    return Likeness(character_type(symbol, str(LONGEST_TEXT)), f"(:{length})", set_up)


def unset_status(status: str) -> list[str]:
    """The test before a jump that counts as a failure, if the sources do not show that its status is set."""
    stop = builder.error_stop(f"loki-offload: a parallel loop is left although {status} is zero")
    return [builder.guarded(builder.joined(" == ", [status, 0]), stop)] if status else []
