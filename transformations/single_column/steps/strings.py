"""Makes work arrays of the strings whose length is known only at run time."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Symbol
from loki_offload.fortran import Edit, Reference, Routine, append

from ..model.characters import has_run_time_length
from ..model.device_code import DeviceCode
from .base import Step


class StringsAsArrays(Step):
    """A device has no stack for such a string, and only an array can be laid over the characters of a buffer."""

    needs_notes = False

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        for kernel in (kernel for kernel in code.kernels if "character" in kernel.text.lower()):
            for symbol in code.project.scope(kernel).symbols.values():
                if not symbol.rank and symbol.attributes <= {"target"} and has_run_time_length(symbol):
                    yield from _as_one_element(symbol, kernel, code)


def _as_one_element(string: Symbol, kernel: Routine, code: DeviceCode) -> Iterator[Edit]:
    expressions = (whole for statement in code.naming(kernel, [string.name]) for whole in statement.expressions)
    references = [
        reference
        for whole in expressions
        for reference in whole.find(Reference)
        if reference.name == string.name and code.project.lookup(string.name, reference.statement) is string
    ]
    for reference in references:
        yield append(reference.statement.fragment(reference.begin, reference.parts[0].name_stop), "(1)")
    if references:
        entity = string.entities[0]
        yield append(entity.declaration.fragment(entity.span[0], entity.span[0] + len(entity.name)), "(1)")
