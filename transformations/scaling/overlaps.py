"""Run-time tests that no cut array shares memory with another array, which would not see what its buffer holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loki_offload.analysis import NUMBER_TYPES, Access, Mode, Symbol, Variable
from loki_offload.fortran import Loop, jump_labels, under
from loki_offload.transformations.field_api import guarded
from loki_offload.transformations.scaling.block_loop import BlockLoop
from loki_offload.transformations.scaling.buffers import Buffer
from loki_offload.transformations.scaling.chunks import Chunks
from loki_offload.transformations.scaling.cuts import Cut, Cuts
from loki_offload.transformations.scaling.mappings import Mapped, Mappings
from loki_offload.transformations.scaling.residents import Residents
from loki_offload.transformations.scaling.runtime import Additions
from loki_offload.transformations.syntax import directives_before
from loki_offload.transformations.variables import attributes_on


class _Array(NamedTuple):
    text: str
    variable: Variable
    symbol: Symbol
    is_written: bool
    accesses: Sequence[Access]
    cuts: Sequence[Cut] = ()
    item: Mapped | None = None  # if it is resident

    @property
    def picked_by(self) -> object:
        """What picks its block, if the loop has only one way to do so."""
        return (self.cuts[0].index.key, *self.cuts[0].steps) if len(self.cuts) == 1 else None


class Overlaps:
    def __init__(self, loop: BlockLoop, mappings: Mappings, residents: Residents, cuts: Cuts) -> None:
        self._loop, self._mappings, self._residents = loop, mappings, residents
        arrays = [each for each in self._all(cuts) if _has_address(each)]
        self._arrays = [each for each in arrays if any(_may_clash(each, other) for other in arrays)]

    def twins(self) -> list[Cut]:
        """Those that may be one array, as in an in-place call. The runtime of the fields tests them itself."""
        fields = {transfer.pointer.lower() for transfer in self._mappings.plan.transfers}
        arrays = [each for each in self._arrays if each.picked_by and each.text.lower() not in fields]
        arrays = [each for each in arrays if not any(map(self._starts_sequence, each.accesses))]
        return [
            array.cuts[0]
            for array in arrays
            if any(array.picked_by == other.picked_by and _may_clash(array, other) for other in arrays)
        ]

    def tests(self, buffers: list[Buffer], chunks: Chunks, additions: Additions) -> Iterator[str]:
        by_cut, indices = {buffer.cut: buffer for buffer in buffers}, [array.picked_by for array in self._arrays]
        address, kind = additions.imported("iso_c_binding", "c_loc", "loki_address") if indices else "", chunks.kind
        for array in self._arrays:
            text, buffer = array.text, by_cut[array.cuts[-1]] if array.cuts else None
            dimensions = range(1, array.symbol.rank + 1)
            lower, upper = ([f"{bound}({text},{each},{kind})" for each in dimensions] for bound in ("lbound", "ubound"))
            size = f"size({text},kind={kind})"
            arguments = [f"{address}({text}({','.join(corner)}))" for corner in (lower, upper)]
            arguments += [f"storage_size({text},{kind})", size]
            arguments += [f"cut=.{bool(array.cuts)}.".lower(), f"written=.{array.is_written}.".lower()]
            arguments += self._order(array)
            if buffer and array.picked_by:
                at = buffer.cut.dimension
                second = ",".join([*lower[:at], f"min({lower[at]}+1,{upper[at]})", *lower[at + 1 :]])
                blocks = f"{indices.index(array.picked_by) + 1}_{kind}, {lower[at]}, {upper[at]}"
                arguments += [f"blocks=[{blocks}]", f"second={address}({text}({second}))"]
                arguments += [f"number={buffer.number}"] if buffer.number else []
            arguments += ["apart=.true."] if array.item and self._has_its_blocks_apart() else []
            lines = [f"if ({size} > 0) {chunks.call('loki_check_target', *arguments)}"]
            if buffer:
                yield from _with_buffer(buffer, lines)
            elif array.item:
                yield from self._residents.with_item(array.item, lines)

    def _starts_sequence(self, access: Access) -> bool:
        """An element of a pointer, which a shared buffer is, cannot stand for an array."""
        is_for_array = access.designator and access.dummy and access.dummy.rank
        return bool(is_for_array and access.designator and not self._loop.project.rank(access.designator.reference))

    def _all(self, cuts: Cuts) -> Iterator[_Array]:
        by_text: dict[str, list[Cut]] = {}
        for cut in cuts.of[self._loop]:
            by_text.setdefault(cut.text.lower(), []).append(cut)
        for own in by_text.values():
            cut, accesses = own[-1], [access for each in own for access in each.accesses]
            yield _Array(cut.text, cut.designator.variable, cut.symbol, cut.written, accesses, own)
        named = {access.variable for access in cuts.device_accesses if access.designator}
        for item in self._residents.items:
            if item.variable and item.symbol and item.variable in named and not item.mapping.section:
                is_written = cuts.written_on_device(item.variable) is not None
                accesses = [access for access in self._loop.accesses if access.variable.overlaps(item.variable)]
                yield _Array(item.text, item.variable, item.symbol, is_written, accesses, item=item)

    def _has_its_blocks_apart(self) -> bool:
        """Whether the loop is parallel, and one run of it is all that the device does with the data."""
        loop = self._loop.loop
        outer = loop.enclosing(Loop)
        is_repeated = outer is not None and not all(outer.holds(item.place) for item in self._residents.items)
        return bool(self._loop.launch) and not is_repeated and all(map(loop.holds, self._mappings.device_code))

    def _order(self, array: _Array) -> list[str]:
        """Where an iteration last reads and first writes an array. In one statement, the read counts as earlier.

        Fortran lets a callee take for granted that its dummies do not overlap, unless they are pointers or targets.
        """
        statements = self._loop.statements
        comes_back = array.item and not array.is_written and array.item.mapping.clause != "in"
        if comes_back or any(map(jump_labels, statements)):
            return []
        places = {statement: 2 * number for number, statement in enumerate(statements, 1)}
        reads, writes = [0], [2 * len(statements) + 2]
        for access in array.accesses:
            place, around = places[access.statement], access.statement.ancestors()
            loops = [each for each in around if isinstance(each, Loop) and each.start > self._loop.loop.start]
            reads += [places[loop.last] + 1 for loop in loops if access.mode & Mode.READ and not _is_vector(loop)]
            may_overlap = access.dummy is not None and not access.dummy.attributes.isdisjoint(("pointer", "target"))
            reads += [place + may_overlap] if access.mode & Mode.READ else []
            writes += [place] if access.mode & Mode.WRITE else []
        return [f"order=[{max(reads)}, {min(writes)}]"]


def _is_vector(loop: Loop) -> bool:
    return any(directive.starts_with("loki", "loop vector") for directive in directives_before(loop))


def _with_buffer(buffer: Buffer, lines: list[str]) -> list[str]:
    return under(buffer.compiled, guarded([buffer.exists] if buffer.exists else [], lines))


def _has_address(array: _Array) -> bool:
    """Whether C_LOC takes its first and last element."""
    symbol, is_assumed_size = array.symbol, any(bound.key.endswith("*") for bound in array.symbol.shape)
    is_plain = bool(symbol.rank and symbol.type and symbol.type.keyword in NUMBER_TYPES) and not is_assumed_size
    return is_plain and not attributes_on(array.variable).isdisjoint(("pointer", "target"))


def _may_clash(first: _Array, second: _Array) -> bool:
    """Targets that are neither pointed to nor dummies have memory of their own."""
    matters = bool(first.cuts or second.cuts) and (first.is_written or second.is_written)
    attributes = attributes_on(first.variable) | attributes_on(second.variable)
    return first is not second and matters and not attributes.isdisjoint(("pointer", "dummy"))
