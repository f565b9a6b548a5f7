"""What the directives of a module say about its variables."""

from __future__ import annotations

import re

from loki_offload.analysis import Symbol
from loki_offload.fortran import Directive, Module, Routine
from loki_offload.fortran.words import names_in

_DECLARING = (("acc", "declare"), ("omp", "declare target"), ("loki", "create device"))
_MAY_DECLARE = re.compile(r"\$(?i:acc\s+declare(?!\s+present)|omp\s+declare\s*target[ \t]*[(&a-z]|loki\s+create)")


def may_declare(text: str) -> bool:
    """A quick look at a source that has not been parsed."""
    return bool(_MAY_DECLARE.search(text))


def directives_naming(symbol: Symbol) -> list[Directive]:
    directives = symbol.owner.find(Directive) if isinstance(symbol.owner, Module) else ()
    return [directive for directive in directives if symbol.name in names_in(directive.mask)]


def is_declared_on_device(symbol: Symbol) -> bool:
    """Whether it has a copy there for the whole run, which a data clause finds present and leaves as it is."""
    return any(line.starts_with(*opening) for line in directives_naming(symbol) for opening in _DECLARING)


def threadprivate_directive(symbol: Symbol) -> Directive | None:
    is_saved_local = isinstance(symbol.owner, Routine) and symbol.is_saved
    own = (line for line in symbol.owner.body if isinstance(line, Directive) and symbol.name in names_in(line.mask))
    directives = own if is_saved_local else directives_naming(symbol)
    return next((line for line in directives if line.starts_with("omp", "threadprivate")), None)
