"""Gives a launch the shape of a handwritten one: as many threads as a block has columns, in one loop over both."""

from __future__ import annotations

from dataclasses import replace

from loki_offload.analysis import Mode, Symbol
from loki_offload.fortran import Expression, Loop
from loki_offload.transformations.offload import Launch
from loki_offload.transformations.offload.collapsing import nest_in

from ..model.device_code import DeviceCode, routine_of
from ..model.shapes import evaluated
from ..model.skimming import words
from ..sizing.upper_bounds import at_most, exactly

# A gang of more threads, with 255 registers each, does not fit a multiprocessor. A compiler must obey a constant.
MOST_THREADS = 256


def shaped(launch: Launch, loop: Loop, code: DeviceCode) -> Launch:
    settings, width = code.settings_for(routine_of(loop)), _width(loop, code)
    length = launch.vector_length or settings.vector_length
    is_openmp = code.context.directive == "openmp"
    if length.lower() == "auto":
        known = evaluated(width or "0", loop.header, code.project)
        # With a small THREAD_LIMIT, ifx gives wrong results if a column loop changes what its block has just read.
        length = width if not is_openmp and (known.terms or 0 < known.constant <= MOST_THREADS) else ""
    elif length[:1].isalpha() and not launch.vector_length:
        _check_length(length, loop, code)
    # `loop_bind` asks for a shape of its own.
    collapses = settings.collapse_loops and not (settings.loop_bind and is_openmp)
    return replace(launch, vector_length=length, columns=_columns(launch, loop, width, code) if collapses else ())


def _check_length(length: str, loop: Loop, code: DeviceCode) -> None:
    """Only a warning, as the name may be a macro of the build, or come from a module without source."""
    symbol = code.project.lookup(length.lower().partition("%")[0], loop.header)
    if isinstance(symbol, Symbol) and ("undeclared" not in symbol.attributes or "imported" in symbol.attributes):
        if "%" in length or not (symbol.rank or (symbol.type and symbol.type.keyword != "integer")):
            return
    elif any(length.lower() in words(each.mask) for each in routine_of(loop).statements):
        return  # implicitly typed
    message = f"`vector_length` is `{length}`, and no integer scalar of that name is declared here"
    way_out = "unless it is a macro, give a number, `auto`, or a variable of the driver"
    code.context.report(loop.header.warning("bad-option", message, way_out))


def _width(loop: Loop, code: DeviceCode) -> str:
    """The driver's name for the size of a block, if it has one. A lone call may well have all the columns."""
    if loop.lower.key == loop.upper.key:
        return ""
    sizes = code.settings.dimension("horizontal", code.context).sizes
    # One that the loop does not use may have no value yet.
    used = (size for size in sizes if size in words(loop.header.mask) or code.naming(loop, [size]))
    symbols = (_fixed_integer(size, loop, code) for size in used)
    return next((symbol.spelling for symbol in symbols if symbol), "")


def _fixed_integer(name: str, loop: Loop, code: DeviceCode) -> Symbol | None:
    """A plain scalar, which has one value on the host and in every block."""
    symbol = code.project.lookup(name, loop.header)
    if not isinstance(symbol, Symbol) or symbol.name != name or symbol.rank or symbol.is_indirect:
        return None
    is_sure = symbol.type and symbol.type.keyword == "integer" and "optional" not in symbol.attributes
    is_declared = all(set(each.conditions) <= set(loop.header.conditions) for each in symbol.entities)
    return symbol if is_sure and is_declared and name != loop.variable and name not in code.written(loop) else None


def _columns(launch: Launch, loop: Loop, width: str, code: DeviceCode) -> tuple[str, ...]:
    """Bounds that hold the columns of every block, if each thread may work out its block's indices for itself."""
    nest = nest_in(loop, launch)
    if nest is None or not code.written(loop).isdisjoint(map(str.lower, launch.firstprivate)):
        return ()
    inner, heading = nest.inner, [*nest.head, nest.inner.header]
    if any(site.statement in heading for site in code.sites[loop]):
        return ()
    # Another thread of the block may be well into its column by then.
    used = {access.variable.root.name for statement in heading for access in code.accesses(statement)}
    read = {each.variable.root.name for line in nest.head for each in code.accesses(line) if each.mode & Mode.READ}
    changed = {name for element in inner.body for name in code.written(element)}
    if inner.variable in read or not changed.isdisjoint(used):
        return ()
    lower = (
        inner.lower.code if _is_fixed(inner.lower, loop, code) else exactly(inner.lower.code, inner.header, loop, code)
    )
    upper = inner.upper.code if _is_fixed(inner.upper, loop, code) else _covering(width, inner, loop, code)
    return (lower, upper) if lower and upper and (lower.isdecimal() or lower == inner.lower.code) else ()


def _is_fixed(bound: Expression, loop: Loop, code: DeviceCode) -> bool:
    return bound.key.isdecimal() or _fixed_integer(bound.key, loop, code) is not None


def _covering(width: str, inner: Loop, loop: Loop, code: DeviceCode) -> str:
    """The width, if no block has a column beyond it."""
    bound = width and at_most(inner.upper.code, inner.header, loop, code)
    if not bound:
        return ""
    least, own = (evaluated(text, loop.header, code.project) for text in (f"min({width}, {bound})", bound))
    return width if least == own else ""
