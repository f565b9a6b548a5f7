"""The calls of FIELD API, for any pass that needs them. All work with versions 0.3.4 to 0.3.9."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

from loki_offload.analysis import Designator, Invocation, Project, Symbol
from loki_offload.transformations.syntax import STATUS_TESTS, indented

__all__ = [
    "existence_tests",
    "get_device_data",
    "get_dims",
    "get_host_data",
    "guarded",
    "is_field",
    "is_namesake",
    "reject_thread_buffer",
    "sync_host",
]

_LIBRARY_TYPE = re.compile(r"field_(\d[a-z]{2}|basic)")
_LIBRARY_MODULE = re.compile(r"field_\w*module#")


def get_device_data(field: str, pointer: str, access: Literal["rdonly", "rdwr", "wronly"]) -> str:
    return f"call {field}%get_device_data_{access}({pointer})"


def get_host_data(field: str, pointer: str, access: Literal["rdonly", "rdwr"]) -> str:
    return f"call {field}%get_host_data_{access}({pointer})"


def get_dims(field: str, lower: str, upper: str, rank: int) -> str:
    return f"call {field}%get_dims({lower}(:{rank}), {upper}(:{rank}))"


def sync_host(field: str, access: Literal["rdonly", "rdwr"]) -> str:
    return f"call {field}%sync_host_{access}()"


def reject_thread_buffer(field: str) -> str:
    """A run-time check, as no declaration tells whether a field has a slab for each block or for each thread."""
    name = field.replace("'", "''")
    return f"if ({field}%thread_buffer) error stop '{name} needs PERSISTENT=.TRUE.'"


def is_field(symbol: Symbol | None) -> bool:
    """Whether it is declared with one of the library's types."""
    return bool(symbol and symbol.is_derived and symbol.type and _LIBRARY_TYPE.match(symbol.type.name))


def is_namesake(call: Invocation, project: Project) -> bool:
    """For a call with a name from FIELD API: whether it is the user's own code, which takes no field."""
    dummies = (project.scope(routine).symbols.get(name) for routine in call.routines for name in routine.dummies)
    is_in_library = any(
        _LIBRARY_MODULE.match(routine.qualified_name) or routine.source.path not in project.sources.originals
        for routine in call.routines  # in a file that is included for each rank, macros hide the types
    )
    return bool(call.routines) and not (is_in_library or any(map(is_field, dummies)))


def existence_tests(designator: Designator, length: int) -> list[str]:
    """The tests, in order, that must hold before the first steps of a designator may be evaluated."""
    tests = []
    for count, step in enumerate(designator.steps[:length], 1):
        attributes = step.symbol.attributes if step.symbol else set()
        for attribute, test in STATUS_TESTS.items():
            if attribute in attributes:
                tests.append(f"{test}({designator.spelt(count, last_subscripts=False)})")
    return tests


def guarded(tests: Sequence[str], lines: Sequence[str]) -> list[str]:
    """Lines that run only if all tests hold. The IFs are nested, as `.and.` need not stop at the first failure."""
    result = list(lines)
    for test in reversed(tests if lines else ()):
        if len(result) == 1 and not result[0].startswith(("if", "!", "#")):
            result = [f"if ({test}) {result[0]}"]
        else:
            result = [f"if ({test}) then", *indented(result), "end if"]
    return result
