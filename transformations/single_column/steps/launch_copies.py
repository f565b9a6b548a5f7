"""Gives a block loop copies of the variables that its directives may not name."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Mode, Symbol, holds_pointers
from loki_offload.analysis.dependence import reduction_operator
from loki_offload.fortran import Edit, Loop, Module, Node, Reference, builder, insert_after, insert_before
from loki_offload.transformations.module_directives import threadprivate_directive

from ..editing.additions import Additions
from ..editing.references import rewrite_all, rewritten, with_first_part
from ..model.device_code import DeviceCode, launch, routine_of
from ..model.device_writes import is_written_on_device
from ..model.skimming import words
from ..model.translation import portable, portable_type


class LaunchCopies:
    """It needs the survey `note_writes`.

    A THREADPRIVATE variable has the value of the thread that launches the loop. A scalar in a NAMELIST cannot be
    private; the host's own loop gives the original its last value.
    """

    def __init__(self, loop: Loop, code: DeviceCode, additions: Additions) -> None:
        self._loop, self._driver, self._code, self._additions = loop, routine_of(loop), code, additions
        self._names: dict[Symbol, str | None] = {}

    def name_for(self, symbol: Symbol, place: Node) -> str | None:
        """None for any other variable."""
        if symbol not in self._names:
            self._names[symbol] = self._declare(symbol) if self._needs_copy(symbol, place) else None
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

    def _needs_copy(self, symbol: Symbol, place: Node) -> bool:
        if not threadprivate_directive(symbol):
            is_stored = bool(symbol.scope.storage) and not isinstance(symbol.owner, Module)
            return is_stored and self._is_scratch_in_namelist(symbol) and not self._is_in_function(symbol)
        is_written = is_written_on_device(symbol.name, self._code)
        if self._code.context.directive == "openacc":
            # Where no copy can stand for it, it is an ordinary variable, as in any build without OpenMP.
            shares_targets = "pointer" not in symbol.attributes and holds_pointers(symbol, ("pointer",))
            return isinstance(symbol.owner, Module) and not (is_written or shares_targets)
        if is_written:
            _refuse(symbol, place, "a device has no copy of it for each host thread to write")
        if symbol.rank or symbol.is_derived:
            _refuse(symbol, place, "OpenMP lets no data region map it")
        if self._is_in_function(symbol):
            _refuse(symbol, place, "a statement function cannot read the copy that the device gets")
        return True

    def _is_in_function(self, symbol: Symbol) -> bool:
        """Whether the loop reads it through a statement function, which host code may use too."""
        return any(
            use.designator and use.designator.reference.statement is not statement
            for statement in self._code.statements(self._loop)
            for use in self._code.accesses(statement)
            if use.variable.root is symbol
        )

    def _is_scratch_in_namelist(self, symbol: Symbol) -> bool:
        groups = [storage.keyword for storage in symbol.scope.storage if symbol.name in words(storage.mask)]
        if set(groups) != {"namelist"} or symbol.rank or symbol.is_derived or symbol.is_indirect:
            return False
        writes = [use for use in self._code.uses(self._loop, symbol.name) if use.mode & Mode.WRITE]
        may_fold = any(write.invocation or reduction_operator(write, self._code.project) for write in writes)
        return bool(writes) and not may_fold and "optional" not in symbol.attributes

    def _declare(self, symbol: Symbol) -> str:
        kept = ["allocatable"] if _is_allocatable(symbol) else [a for a in ("pointer",) if a in symbol.attributes]
        own_type = ", ".join([portable_type(symbol, self._code.project), *kept])
        name = f"loki_{symbol.name}_copy"
        return self._additions.variable(self._driver, name, own_type, shape=[":"] * symbol.rank)

    def _copying(self, symbol: Symbol, name: str) -> list[str]:
        original = self._additions.spelt(self._driver, portable(symbol.spelling, symbol.owner.last, self._code.project))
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
