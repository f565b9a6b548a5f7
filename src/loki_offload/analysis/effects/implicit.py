"""What happens to variables without a statement that says so: on entry to a scope, and in allocation by assignment."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.analysis.calls.invocations import expression_types
from loki_offload.analysis.effects.access import Mode
from loki_offload.analysis.names.derived_types import holds_allocatables, may_have_default_values
from loki_offload.analysis.names.designators import Designator, resolve
from loki_offload.analysis.names.scopes import Scopes
from loki_offload.analysis.names.specifications import specification_spans
from loki_offload.analysis.names.symbols import Association, Symbol, Variable
from loki_offload.fortran.constructs import Forall, Where
from loki_offload.fortran.expressions import Reference
from loki_offload.fortran.nodes import Construct
from loki_offload.fortran.statements import Assignment

_PATH = re.compile(r"(\b(?:size|[lu]bound|shape|len)\()?(?<![\w%])([a-z_][\w$%]*+)(?!=[^=])")


def on_entry(owner: Construct, scopes: Scopes) -> Iterator[tuple[Variable, Mode]]:
    """Bounds and lengths are read, and INTENT(OUT) frees allocatables and sets default values."""
    for symbol in scopes.of(owner).symbols.values():
        if symbol.intent == "out" and symbol.is_indirect:
            yield Variable(symbol), Mode.WRITE | Mode.REPOINT
        elif symbol.intent == "out" and holds_allocatables(symbol):
            yield Variable(symbol), Mode.WRITE | Mode.REALLOCATE
        elif symbol.intent == "out" and symbol.is_derived and may_have_default_values(symbol):
            yield Variable(symbol), Mode.WRITE
    texts = dict.fromkeys(declaration.mask[slice(*span)] for declaration, span in specification_spans(owner, scopes))
    for inquiry, path in dict.fromkeys(_PATH.findall(",".join(texts).replace(" ", ""))):
        name, *members = path.split("%")
        meaning, mode = scopes.lookup(name, owner.header), Mode.INQUIRE if inquiry else Mode.READ
        if isinstance(meaning, Symbol):
            yield Variable(meaning, tuple(members)), mode
        elif isinstance(meaning, Association) and isinstance(meaning.selector, Reference):
            selected = resolve(meaning.selector, scopes)
            yield from [(selected.variable / tuple(members), mode)] if selected else ()


def is_whole_allocatable(designator: Designator) -> bool:
    """Whether it names an allocatable as such, which an ASSOCIATE name never does."""
    last, reference = designator.steps[-1], designator.reference
    is_allocatable = last.symbol is not None and "allocatable" in last.symbol.attributes
    return is_allocatable and last.subscripts is None and last.reference is reference


def may_reallocate(assignment: Assignment, target: Designator, scopes: Scopes) -> bool:
    """Whether an intrinsic assignment may allocate its target, or a member of that, anew."""
    symbol = target.symbol
    if symbol is None:
        return False
    if symbol.is_derived and holds_allocatables(symbol):
        return True
    if not is_whole_allocatable(target) or isinstance(assignment.parent, Where | Forall):
        return False
    is_fixed_array = symbol.rank and not has_deferred_type(symbol)
    return not is_fixed_array or expression_types(scopes).of(assignment.value).rank != 0


def has_deferred_type(symbol: Symbol) -> bool:
    """Whether an allocation decides the type of a variable, or its length."""
    spec = symbol.type
    return spec is not None and (spec.keyword == "class" or (spec.keyword == "character" and ":" in spec.code))
