"""Makes scalar arguments on the device safe for threads that share them."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Symbol
from loki_offload.fortran import Declaration, Edit, Loop, Routine, builder, insert_before
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.syntax import directives_before

from ..editing.additions import Additions
from ..editing.references import rename_values
from ..model.device_code import DeviceCode, is_gang_level, is_vector_loop, statements_in
from ..model.guarded_bounds import guarded_variables
from ..model.relevance import only_with
from ..model.skimming import words
from ..model.translation import portable_type
from .base import Step
from .outer_variables import MayBeMissing


@plain_data
class _CalledByGang:
    pass


def _note_gang_calls(code: DeviceCode) -> None:
    for site in (each for body in filter(is_gang_level, code.bodies) for each in code.sites[body]):
        code.note(site.callee, _CalledByGang())


class PassScalarsByValue(Step):
    """The address of a gang's own variable may mean nothing to its other threads, whereas a value reaches them all.

    What may be unallocated or null has no value to pass. Its dummy becomes OPTIONAL, which takes such an argument.
    """

    surveys = (_note_gang_calls,)

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for kernel in code.kernels:
            if code.noted(_CalledByGang, kernel):
                symbols = (code.project.scope(kernel).symbols[name] for name in kernel.dummies)
                if names := [each.spelling for each in symbols if _takes_value(each, kernel, code)]:
                    additions.declare(kernel, "! Threads cannot reach the variables of their gang by address")
                    additions.declare(kernel, builder.declaration("value", *names))
            missing = _may_be_missing(kernel, code)
            if missing and (names := sorted(missing - _needed_on_entry(kernel, code))):
                additions.declare(kernel, builder.declaration("optional", *names))
        yield from additions.edits()


class CopySharedScalars(Step):
    """Have a vector loop read a local copy of each scalar dummy that cannot be passed by value, for the same reason."""

    needs_notes = False

    @only_with("routine vector")
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for kernel in filter(is_gang_level, code.kernels):
            assert isinstance(kernel, Routine)
            symbols = (code.project.scope(kernel).symbols[name] for name in kernel.dummies)
            by_address = [
                each for each in symbols if _is_number(each, kernel, code) and not _takes_value(each, kernel, code)
            ]
            for loop in filter(is_vector_loop, kernel.find(Loop) if by_address else ()):
                read = [each for each in by_address if any(map(loop.holds, code.naming(kernel, [each.name])))]
                copies = {
                    each.name: additions.variable(kernel, f"loki_{each.name}_copy", portable_type(each, code.project))
                    for each in read
                }
                lines = [builder.assignment(copy, name) for name, copy in copies.items()]
                yield insert_before(next(directives_before(loop)), lines)
                yield from rename_values(statements_in([loop]), copies)
        yield from additions.edits()


def _may_be_missing(kernel: Routine, code: DeviceCode) -> set[str]:
    return {fact.name for fact in code.context.facts.find(MayBeMissing, kernel)}


def _needed_on_entry(kernel: Routine, code: DeviceCode) -> frozenset[str]:
    """The names in bounds, lengths and kinds."""
    names: frozenset[str] = frozenset()
    from_driver = guarded_variables(kernel, code)
    for statement in code.project.summaries.statements(kernel):
        if isinstance(statement, Declaration):
            declared = {entity.name for entity in statement.entities}
            names |= words(statement.mask) - declared - (from_driver if declared.isdisjoint(kernel.dummies) else set())
    return names


def _is_number(dummy: Symbol, kernel: Routine, code: DeviceCode) -> bool:
    """Whether it is a scalar that can be read whenever the kernel runs."""
    keyword = dummy.type.keyword if dummy.type else ""
    is_plain = dummy.attributes <= {"dummy", "intent"} and not dummy.rank
    is_plain = is_plain and dummy.name not in _may_be_missing(kernel, code)
    return is_plain and keyword in ("integer", "real", "doubleprecision", "logical")


def _takes_value(dummy: Symbol, kernel: Routine, code: DeviceCode) -> bool:
    return _is_number(dummy, kernel, code) and dummy.intent in ("", "in") and dummy.name not in code.written(kernel)
