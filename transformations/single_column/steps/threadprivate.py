"""Gives a block loop copies of the THREADPRIVATE variables that it reads, as no offload directive may name those."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Symbol, holds_pointers
from loki_offload.fortran import Edit, Loop, Module, Node, Reference, builder, insert_after, insert_before

from ..editing.additions import Additions
from ..editing.references import rewrite_all, rewritten, with_first_part
from ..model.device_code import DeviceCode, launch, routine_of
from ..model.device_writes import is_written_on_device
from ..model.module_directives import threadprivate_directive
from ..model.translation import portable_type


class ThreadprivateCopies:
    """They have the values of the thread that launches the loop. It needs the survey `note_writes`."""

    def __init__(self, loop: Loop, code: DeviceCode, additions: Additions) -> None:
        self._loop, self._driver, self._code, self._additions = loop, routine_of(loop), code, additions
        self._names: dict[Symbol, str | None] = {}

    def name_for(self, symbol: Symbol, place: Node) -> str | None:
        """None for any other variable."""
        if symbol not in self._names:
            is_threadprivate = isinstance(symbol.owner, Module) and threadprivate_directive(symbol)
            self._names[symbol] = self._declare(symbol, place) if is_threadprivate else None
        return self._names[symbol]

    def edits(self) -> Iterator[Edit]:
        code, loop, naming = self._code, self._loop, []
        for statement in (loop.header, *code.statements(loop)):
            for symbol in (access.variable.root for access in code.accesses(statement) if access.designator):
                if self.name_for(symbol, statement):
                    naming.append(statement)
        yield from rewrite_all(naming, self._rewritten)
        copies = {symbol: name for symbol, name in self._names.items() if name}
        opening, closing = launch(loop)
        yield insert_before(opening, [line for pair in copies.items() for line in self._copying(*pair)])
        held = (name for symbol, name in copies.items() if _is_allocatable(symbol))
        yield insert_after(closing, [builder.guarded(self._is_allocated(n), builder.deallocate(n)) for n in held])

    def _declare(self, symbol: Symbol, place: Node) -> str:
        if is_written_on_device(symbol.name, self._code):
            _refuse(symbol, place, "a device has no copy of it for each host thread to write")
        if self._code.context.directive == "openmp" and (symbol.rank or symbol.is_derived):
            _refuse(symbol, place, "OpenMP lets no data region map it")
        if "pointer" not in symbol.attributes and symbol.is_derived and holds_pointers(symbol, ("pointer",)):
            _refuse(symbol, place, "a copy of it would share the targets of its pointers")
        kept = ["allocatable"] if _is_allocatable(symbol) else [a for a in ("pointer",) if a in symbol.attributes]
        own_type = ", ".join([portable_type(symbol, self._code.project), *kept])
        name = f"loki_{symbol.name}_copy"
        return self._additions.variable(self._driver, name, own_type, shape=[":"] * symbol.rank)

    def _copying(self, symbol: Symbol, name: str) -> list[str]:
        original = self._additions.spelt(self._driver, f"{symbol.owner.name}${symbol.name}")
        if "pointer" in symbol.attributes:
            return [builder.pointer_assignment(name, original)]
        tests = [self._is_allocated(original)] if "allocatable" in symbol.attributes else []
        if not _is_allocatable(symbol):
            return [builder.assignment(name, original)]
        return builder.only_if(tests, [builder.allocate(name, builder.expression("source={}", original))])

    def _is_allocated(self, name: str) -> str:
        return self._additions.intrinsic(self._driver, "allocated", name)

    def _rewritten(self, reference: Reference) -> str | None:
        symbol = self._code.project.lookup(reference.name, reference.statement)
        name = self._names.get(symbol) if isinstance(symbol, Symbol) else None
        given = (rewritten(index, self._rewritten) for index in reference.parts[0].arguments or ())
        return name and with_first_part(reference, builder.subscripted(name, given), self._rewritten)


def _is_allocatable(symbol: Symbol) -> bool:
    """Of the copy."""
    return "allocatable" in symbol.attributes or (bool(symbol.rank) and "pointer" not in symbol.attributes)


def _refuse(symbol: Symbol, place: Node, cause: str) -> None:
    directive = threadprivate_directive(symbol)
    assert directive
    way_out = "use a variable of the driver in its place, and pass that as an argument"
    message = f"`{symbol.spelling}` is THREADPRIVATE, and {cause}"
    raise place.refusal("device-cannot-run", message, way_out, f"it is declared so at {directive.location}")
