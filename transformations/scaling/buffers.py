"""The buffer that stands in for a cut array on the device: its set-up, its copies, and the references to it."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.fortran import Edit, Expression, PointerAssignment, append, cased, compiled_when, replace, under
from loki_offload.transformations.field_api import guarded
from loki_offload.transformations.offload import Mapping
from loki_offload.transformations.offload.entries import Clause
from loki_offload.transformations.scaling.block_loop import BlockLoop
from loki_offload.transformations.scaling.cuts import Cut, has_one_type, inquiry_around
from loki_offload.transformations.scaling.runtime import STREAM, Additions
from loki_offload.transformations.syntax import STATUS_TESTS


class Buffer:
    """It has the other dimensions of the array with their bounds, and then one slot for each block.

    One of the `twins` may turn out to be the same array as another. Its `name` then points at the other's `memory`.
    """

    def __init__(self, cut: Cut, stem: str, twins: list[Cut], loop: BlockLoop, additions: Additions) -> None:
        self.cut, self._loop, self._additions = cut, loop, additions
        self.number = twins.index(cut) + 1 if cut in twins else 0
        self._kind = additions.imported(STREAM, "loki_i8")
        places = [each.statement.conditions for each in (*cut.references, *cut.inquiries)]
        self.compiled = compiled_when(places, loop.loop.conditions)
        declared = compiled_when(places, loop.driver.conditions)
        rank, spec = cut.symbol.rank, self._type()
        own = f"{spec}, allocatable{', target' if self.number or self._is_aimed_at() else ''}"
        self.memory = additions.variable(f"loki_{'room' if self.number else 'chunk'}_{stem}", own, rank, declared, cut)
        self.name, self.places = self.memory, ""
        if self.number:
            shown = f"{spec}, pointer, contiguous"
            self.name = additions.variable(f"loki_chunk_{stem}", shown, rank, declared, key=(cut, "shown"))
            addresses = f"type({additions.imported('iso_c_binding', 'c_ptr', 'loki_c_ptr')}), dimension({len(twins)})"
            self.places = additions.variable("loki_rooms", addresses, key=(loop, "rooms"))
        self.exists = additions.variable(f"loki_has_{stem}", "logical", key=(cut, "exists")) if cut.tests else ""
        # An optional pointer or allocatable can be present and yet not exist.
        asks = len(cut.tests) > 1 and any(
            getattr(inquiry_around(each), "name", "") == "present" for each in cut.inquiries
        )
        self._is_present = additions.variable(f"loki_given_{stem}", "logical", key=(cut, "present")) if asks else ""
        self._dimensions = [number for number in range(1, cut.symbol.rank + 1) if number != cut.dimension + 1]

    def slots(self, subscript: str) -> str:
        return f"{self.name}({':,' * len(self._dimensions)}{subscript})"

    def mapping(self, clause: Clause, slots: str = "") -> Mapping:
        section = f"({':,' * len(self._dimensions)}{slots})" if slots else ""
        name = self.memory if clause in ("create", "delete") else self.name
        return Mapping(name, clause, (name.lower(),), compiled=self.compiled, shares_memory=False, section=section)

    def count(self, stream: str) -> list[str]:
        text, kind = self.cut.text, self._kind
        extents = ", ".join(f"size({text},{number},{kind})" for number in self._dimensions) or f"1_{kind}"
        count = self._additions.imported(STREAM, "loki_count_block")
        lines = [f"call {count}({stream}, storage_size({text},{kind}), [{extents}])"]
        if self.exists:
            lines = [f"{self.exists} = .false.", *guarded(self.cut.tests, [f"{self.exists} = .true.", *lines])]
        lines += [f"{self._is_present} = present({text})"] if self._is_present else []
        return under(self.compiled, lines)

    def allocate(self, slots: str, stream: str) -> list[str]:
        text, kind = self.cut.text, self._kind
        bounds = "".join(f"lbound({text},{each},{kind}):ubound({text},{each},{kind}), " for each in self._dimensions)
        lines = [f"allocate({self.memory}({bounds}{slots}))"]
        if self.exists:
            # The loop may still name it, in code that does not run.
            stand_in = f"allocate({self.memory}({'1, ' * len(self._dimensions)}{slots}))"
            lines = [f"if ({self.exists}) then", f"  {lines[0]}", "else", f"  {stand_in}", "end if"]
        return under(self.compiled, [*lines, *(self._aimed(stream) if self.number else ())])

    def _aimed(self, stream: str) -> list[str]:
        imported, name, kind = self._additions.imported, self.name, self._kind
        dimensions = range(1, self.cut.symbol.rank + 1)
        shown = f"{self.places}({imported(STREAM, 'loki_twin')}({stream}, {self.number}))"
        extents = ", ".join(f"size({self.memory},{each},{kind})" for each in dimensions)
        return [
            f"{self.places}({self.number}) = {imported('iso_c_binding', 'c_loc', 'loki_address')}({self.memory})",
            f"call {imported('iso_c_binding', 'c_f_pointer', 'loki_point')}({shown}, {name}, [{extents}])",
            f"{name}({', '.join(f'lbound({self.memory},{each},{kind}):' for each in dimensions)}) => {name}",
        ]

    def copy(self, slot: str, to_device: bool) -> list[str]:
        cut, text, index = self.cut, self.cut.text, self.cut.index.code
        block = f"{text}({','.join(index if each == cut.dimension else ':' for each in range(cut.symbol.rank))})"
        tests = [self.exists] if self.exists else []
        if not any(self._loop.always_runs(each.statement) for each in cut.references):
            lower, upper = (f"{bound}({text},{cut.dimension + 1},{self._kind})" for bound in ("lbound", "ubound"))
            tests.append(f"{index} >= {lower} .and. {index} <= {upper}")
        line = f"{self.slots(slot)} = {block}" if to_device else f"{block} = {self.slots(slot)}"
        return under(self.compiled, guarded(tests, [line]))

    @property
    def indices(self) -> list[Expression]:
        return [(each.parts[-1].arguments or ())[self.cut.dimension] for each in self.cut.references]

    def redirect(self, slot: str, indices: list[Expression]) -> Iterator[Edit]:
        """A reference within the block index of another goes with that index."""
        for reference in (each for each in self.cut.references if not any(index.holds(each) for index in indices)):
            statement, part = reference.statement, reference.parts[-1]
            yield replace(statement.fragment(reference.begin, part.name_stop), cased(statement, self.name))
            subscripts, dimension = part.arguments or (), self.cut.dimension
            if dimension == len(subscripts) - 1:
                yield replace(subscripts[-1], cased(statement, slot))
            else:
                yield replace(statement.fragment(subscripts[dimension].begin, subscripts[dimension + 1].begin), "")
                yield append(subscripts[-1], cased(statement, f",{slot}"))
        for reference in (each for each in self.cut.inquiries if not any(index.holds(each) for index in indices)):
            inquiry = inquiry_around(reference)
            if inquiry and inquiry.name in STATUS_TESTS.values():
                flag = self._is_present if inquiry.name == "present" else ""
                yield replace(inquiry, cased(reference.statement, flag or self.exists))
            else:
                yield replace(reference, cased(reference.statement, self.name))

    def _type(self) -> str:
        symbol = self.cut.symbol
        assert symbol.type
        own = has_one_type(symbol, self._loop.driver)
        return (
            symbol.type.code
            if own
            else f"{symbol.type.keyword.replace('doubleprecision', 'real')}(kind=kind({self.cut.text}))"
        )

    def _is_aimed_at(self) -> bool:
        """TARGET makes compilers copy through a temporary, so it is given only where something points to the buffer."""
        return any(
            isinstance(each.statement, PointerAssignment)
            or "c_loc" in each.statement.mask
            or (each.dummy and "pointer" in each.dummy.attributes)
            for each in self.cut.accesses
        )
