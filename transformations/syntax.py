"""Small helpers for reading and writing Fortran, which several passes share."""

from __future__ import annotations

from collections.abc import Iterable

from loki_offload.directives import neutral_name
from loki_offload.fortran import Directive, Expression, Keyword

# The neutral directives that open a stretch in which data is on the device. Each has an `end` of the same name.
DATA_REGIONS = ("structured-data", "device-present", "device-ptr")
# For each attribute that lets a variable be missing, the intrinsic that tells whether it is there.
STATUS_TESTS = {"optional": "present", "pointer": "associated", "allocatable": "allocated"}


def region_ends(directives: Iterable[Directive]) -> dict[Directive, Directive]:
    """The `end` of each directive that opens one of the `DATA_REGIONS`, in the order in which they close."""
    opened: list[Directive] = []
    ends = {}
    for directive in directives:
        name = neutral_name(directive)
        if name in DATA_REGIONS:
            opened.append(directive)
        elif name.removeprefix("end ") in DATA_REGIONS and opened:
            ends[opened.pop()] = directive
    return ends


def squeezed(text: str) -> str:
    """Text in a form that can be compared: in lower case and without blanks."""
    return "".join(text.lower().split())


def indented(lines: Iterable[str], levels: int = 1) -> list[str]:
    return ["  " * levels + line for line in lines]


def plain(argument: Expression) -> Expression:
    """An argument without its keyword."""
    return argument.value if isinstance(argument, Keyword) else argument
