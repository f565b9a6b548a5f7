"""What the directives of a module say about its variables."""

from __future__ import annotations

from loki_offload.analysis import Symbol
from loki_offload.fortran import Directive, Module

from .skimming import words


def directives_naming(symbol: Symbol) -> list[Directive]:
    directives = symbol.owner.find(Directive) if isinstance(symbol.owner, Module) else ()
    return [directive for directive in directives if symbol.name in words(directive.mask)]


def threadprivate_directive(symbol: Symbol) -> Directive | None:
    return next((line for line in directives_naming(symbol) if line.starts_with("omp", "threadprivate")), None)
