"""What the directives of a module say about its variables."""

from __future__ import annotations

from loki_offload.analysis import Symbol
from loki_offload.fortran import Directive, Module, Routine

from .skimming import words


def directives_naming(symbol: Symbol) -> list[Directive]:
    directives = symbol.owner.find(Directive) if isinstance(symbol.owner, Module) else ()
    return [directive for directive in directives if symbol.name in words(directive.mask)]


def threadprivate_directive(symbol: Symbol) -> Directive | None:
    is_saved_local = isinstance(symbol.owner, Routine) and symbol.is_saved
    own = (line for line in symbol.owner.body if isinstance(line, Directive) and symbol.name in words(line.mask))
    directives = own if is_saved_local else directives_naming(symbol)
    return next((line for line in directives if line.starts_with("omp", "threadprivate")), None)
