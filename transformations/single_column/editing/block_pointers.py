"""CONTIGUOUS pointers to single blocks of fields that may be strided across blocks, and starts of sections."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from loki_offload.analysis import Designator
from loki_offload.fortran import Edit, Loop, Routine, Statement, append, builder, insert_before
from loki_offload.transformations.syntax import directives_before, listed

from ..model.device_code import DeviceCode, gang_directive, is_vector_loop
from ..model.shapes import ranges
from .additions import Additions
from .clauses import clause_text
from .launches import privatise


class BlockPointers:
    """Given a section of a plain pointer for an explicit shape, a compiler would add code that packs it."""

    def __init__(self, code: DeviceCode, additions: Additions) -> None:
        self._code, self._additions = code, additions
        self._aimed: dict[Statement, dict[str, str]] = {}
        self._starts: dict[Statement, dict[str, str]] = {}
        self._taken: Counter[tuple[Statement, str]] = Counter()
        self._declared: dict[tuple[Routine, str], dict[str, str]] = {}

    def name_for(self, block: Designator, section: str) -> str:
        field, statement, rank = block.root, block.reference.statement, len(ranges(block))
        assert isinstance(field.owner, Routine) and field.type
        self._taken[statement, field.name] += 1
        suffix = "" if rank == field.rank - 1 else f"_{rank}d"
        suffix += f"_{count}" if (count := self._taken[statement, field.name]) > 1 else ""
        own_type = f"{field.type.code}, pointer, contiguous, {builder.reference('dimension', [':'] * rank)}"
        alike, wish = self._declared.setdefault((field.owner, own_type), {}), f"{field.name}_block{suffix}"
        name = alike[wish] = alike.get(wish) or self._additions.name(field.owner, wish)
        self._aimed.setdefault(statement, {})[name] = section
        return name

    def start_for(self, lower: str, statement: Statement) -> str:
        """A variable that is given the lower bound of a section just before its statement."""
        routine = statement.enclosing(Routine)
        assert routine
        starts = self._starts.setdefault(statement, {})
        name = self._additions.variable(routine, f"loki_start{len(starts) + 1}", "integer")
        starts[name] = lower
        return name

    def edits(self) -> Iterator[Edit]:
        for (routine, own_type), alike in self._declared.items():
            for text in listed(list(alike.values())):
                self._additions.declare(routine, builder.declaration(self._additions.spelt(routine, own_type), text))
        private: dict[Loop, list[str]] = {}
        for statement, sections in self._aimed.items():
            lines = (builder.pointer_assignment(name, section) for name, section in sections.items())
            yield insert_before(statement, ["! One block of a field is contiguous, even in a stack", *lines])
        for statement, starts in self._starts.items():
            lines = (builder.assignment(name, lower) for name, lower in starts.items())
            yield insert_before(statement, ["! ifx would copy a section that starts in other words", *lines])
        for statement, own in (*self._aimed.items(), *self._starts.items()):
            for loop in statement.ancestors():
                if isinstance(loop, Loop) and (is_vector_loop(loop) or gang_directive(loop)):
                    private.setdefault(loop, []).extend(own)
        for loop, names in private.items():
            if gang_directive(loop):
                yield from privatise(loop, self._code, names)
            else:
                yield append(next(directives_before(loop)), clause_text({"private": names}, {}))
