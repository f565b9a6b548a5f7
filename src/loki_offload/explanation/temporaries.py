"""The device memory of the work arrays that SingleColumn gives a driver."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Symbol
from loki_offload.explanation.formulas import extent, product, value_of
from loki_offload.explanation.reasons import line_of
from loki_offload.explanation.report import Lifetime, Temporary
from loki_offload.explanation.shapes import Sizes
from loki_offload.fortran import Assignment, Routine
from loki_offload.fortran.brackets import outside
from loki_offload.fortran.words import ALIAS_PREFIX
from loki_offload.passes import Context
from loki_offload.symbolic.computations import Computation, computation, literal
from loki_offload.transformations.offload import KeptBy, Plan
from loki_offload.transformations.scaling.request import request_for
from loki_offload.transformations.work_space import Kept


def temporaries(sizes: Sizes, mode: str, context: Context) -> Iterator[Temporary]:
    """`sizes` are those of the transformed driver. A scheme that a switch may turn off counts as on."""
    driver = sizes.driver
    kept = {fact.name for fact in context.facts.find(Kept, driver)}
    in_chunks = request_for(driver, context).streams
    for buffer in Plan(driver, context).buffers:
        symbol = sizes.project.scope(driver).lookup(buffer.name.lower())
        element = sizes.constants.element_bytes(symbol) if isinstance(symbol, Symbol) else "sizeof_" + buffer.stands_for
        shape = buffer.shape[:-1] if in_chunks else buffer.shape
        formula = product([element, *(part for bounds in shape for part in _factors(bounds, driver))])
        lifetime: Lifetime = "chunk" if in_chunks else "program" if buffer.name.lower() in kept else "call"
        size = value_of(formula, sizes)
        kept_by = next((line_of(fact.place) for fact in context.facts.find(KeptBy, buffer.declared)), None)
        yield Temporary(buffer.stands_for.lower(), driver.name, mode, lifetime, formula, size and max(size, 0), kept_by)


def _factors(bounds: str, driver: Routine) -> list[str]:
    text = bounds.lower().replace(ALIAS_PREFIX, "")
    colon = outside(text, ":", 0, len(text))
    count = _plain(computation(text if colon < 0 else extent(text[:colon], text[colon + 1 :])), driver)
    pending, found = [count], []
    while pending:
        part = pending.pop(0)
        if part.kind == "chain" and set(part.operators) == {"*"}:
            pending[:0] = part.operands
        else:
            found.append(str(part))
    return found


def _plain(value: Computation, driver: Routine) -> Computation:
    """Without the conversions, the variables and the floor of one element that generated sizes have."""
    if value.kind == "unknown" and value.text.startswith("loki_size_"):
        for line in [line for line in driver.find(Assignment) if line.target.key == value.text][-1:]:
            return _plain(computation(line.value.code.lower().replace(ALIAS_PREFIX, "")), driver)
    if value.kind == "call" and value.text == "int":
        return _plain(value.operands[0], driver)
    if value.kind == "call" and value.text == "max" and value.operands[:-1] == (literal(1),):
        return _plain(value.operands[1], driver)
    return value._replace(operands=tuple(_plain(operand, driver) for operand in value.operands))
