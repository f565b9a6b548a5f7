"""Words for the dependences between columns and between blocks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from loki_offload.analysis import Mode, Symbol
from loki_offload.analysis.dependence import Dependence, Touch, Verdict, switch_variable
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Assignment, Element, If, Loop, Node, Select, Statement

from ..messages.statuses import way_out_of_jump
from .columns import Columns
from .device_code import Body, DeviceCode, routine_of
from .shapes import ranges
from .skimming import may_have_arrays

# For each cause, the message and what lifts it.
_BETWEEN_COLUMNS = {
    "jump": (
        "this jump ends the loop over columns, so one column decides what happens to the others",
        "",  # that depends on the promises
    ),
    "elements": (
        "`{name}` is {verb} here in what may be another column",
        "use only the current column of an array that the loop writes, or write to another array",
    ),
    "shared": (
        "every column writes `{name}`, and cannot have a copy of its own",
        "give it a horizontal dimension, use a local variable, or make it a reduction such as `x = max(x, ...)`",
    ),
    "reduction": (
        "all columns fold values into `{name}`, which is not one local scalar",
        "fold into a local scalar, and store that after the loop",
    ),
    "carried": (
        "`{name}` may hold the value of another column here",
        "set it for each column before it is used, or give it a horizontal dimension",
    ),
    "live": (
        "`{name}` may still hold the value of the last column here",
        "set it again before this use, or give it a horizontal dimension",
    ),
    "counter": (
        "`{name}` is read here with the value that the loop over columns left in it",
        "work the value out from the bounds of the loop",
    ),
}
_STALE = ("carried", "live")
_OWN_PART = "give each block its own part of it, or make it a scalar reduction such as `x = x + ...`"
_OWN_STRING = "use a local string, or pass it from the driver as an argument, beside a status under `error_status`"


def on_one_thread(obstacles: dict[Loop, list[Dependence]], body: Body, code: DeviceCode) -> Iterator[Diagnostic]:
    """One message for each of some column loops. Those with the same list or the same late read share theirs."""
    from .gathers import gather_of
    from .listed_columns import list_in

    through: dict[str, list[tuple[Loop, Touch]]] = {}
    counters: dict[Node, list[Loop]] = {}
    for loop, dependences in obstacles.items():
        write = dependences[0].write
        if store := write and gather_of(write.variable, loop, code):
            message = f"this loop gathers columns into `{store.target.name}`, one after the other"
            way_out = "keep other work out of this loop; the loops over the list can still be shared out"
            yield _serial(loop.header, message, way_out, [f"it is written at {store.location}"], code)
        elif write and write.column_axis is None and (name := next(filter(None, map(list_in, write.subscripts)), "")):
            through.setdefault(name, []).append((loop, write))
        elif dependences[0].cause == "counter":
            counters.setdefault(dependences[0].other, []).append(loop)
        else:
            yield _between_columns(dependences, [loop], body, code)
    for loops in counters.values():
        yield _between_columns(obstacles[loops[0]], loops, body, code)
    for name, ((_, write), *_) in through.items():
        message = f"`{write.variable}` is written here through `{name}`, whose entries may not be distinct"
        way_out = f"if they are, fill `{name}` in a kernel, by one loop that counts them and stores its index"
        notes = [f"the loop over columns is at {loop.location}" for loop, _ in through[name]]
        yield _serial(write.place, message, way_out, notes, code)


def _between_columns(dependences: list[Dependence], loops: list[Loop], body: Body, code: DeviceCode) -> Diagnostic:
    """The one message for column loops that run on one thread, which is about the first of their dependences."""
    dependence = dependences[0]
    write, place = dependence.write, dependence.other
    name = write.variable if write else loops[0].variable
    message, way_out = _BETWEEN_COLUMNS[dependence.cause]
    message = message.format(name=name, verb="written" if write and place is write.place else "used")
    way_out = way_out or way_out_of_jump(code)
    notes = [f"it is written at {write.place.location}"] if write else []
    is_stale = write and dependence.cause in _STALE
    if write and is_stale and (switch := _open_switch(write.variable.root, routine_of(body), code)):
        way_out += f"; if `{switch}` always has a value with a branch, promise `complete_switches: [{switch}]`"
    elif write and is_stale:
        stale = (other.write.variable.root.name for other in dependences if other.write and other.cause in _STALE)
        promise = f"options: {{SingleColumn: {{column_private: [{', '.join(stale)}]}}}}"
        way_out += f"; if no column ever uses another's value, promise that for `{routine_of(body).name}`: `{promise}`"
    notes += (f"the loop over columns is at {loop.location}" for loop in loops)
    return _serial(place, message, way_out, notes, code)


def between_blocks(dependence: Dependence, loop: Loop) -> Diagnostic:
    write, place, where = dependence.write, dependence.other, f"the block loop is at {loop.location}"
    assert write, "a jump out of a block loop is refused earlier, and the host works out the loop's variable"
    root = write.variable.root
    if dependence.cause == "carried" and not (root.rank or root.is_derived):
        way_out = "set it in each iteration before it is used, from the loop's variable"
        return place.error("block-dependence", f"`{root.name}` may hold the value of another block here", way_out)
    message = f"`{write.variable}` is written here, and other blocks may use the same elements"
    used = [] if place is write.place else [f"it is used at {place.location}"]
    is_string = not root.rank and root.type and root.type.keyword == "character"
    return write.place.error("block-dependence", message, _OWN_STRING if is_string else _OWN_PART, *used, where)


def unset_by_switches(verdict: Verdict, loop: Loop, body: Body, columns: Columns) -> Iterator[Diagnostic]:
    """Warn of scalars that have no value at all if no branch of a switch is taken."""
    code, routine = columns.code, routine_of(body)
    for symbol, read in verdict.firstprivate.items():
        switch = "" if symbol.rank or symbol.is_derived else _open_switch(symbol, loop, code)
        writers = code.writers(routine, symbol.name) if switch else ()
        loops = dict.fromkeys(map(columns.horizontal.loop_around, writers))
        verdicts = (columns.of_loop(own, body) for own in loops if own and body.holds(own))
        if switch and all(loops) and not any(_leaves_value(symbol, own) for own in verdicts):
            message = f"`{symbol.name}` has no value here if `{switch}` has a value that no branch takes"
            way_out = f"add an ELSE or CASE DEFAULT, or promise that none is needed: `complete_switches: [{switch}]`"
            yield read.warning("open-switch", message, way_out)


def _leaves_value(symbol: Symbol, verdict: Verdict) -> bool:
    """Whether a loop stays on one thread for later code to get a variable's value. Its warning names the switch."""
    return any(cause == "live" and write and write.variable.root is symbol for cause, write, _ in verdict.dependences)


def across_columns(body: Body, columns: Columns) -> Iterator[Diagnostic]:
    """The messages for array assignments that stay as they are because they move values from column to column."""
    code, horizontal = columns.code, columns.horizontal
    for statement in code.statements(body) if body not in horizontal.helpers else ():
        if not isinstance(statement, Assignment) or horizontal.loop_around(statement):
            continue
        target = code.project.resolve(statement.target) if may_have_arrays(statement, code.project) else None
        if target and any(horizontal.is_horizontal(axis, body) for axis in ranges(target)):
            reads = (access for access in code.accesses(statement) if access.mode & Mode.READ and access.designator)
            read = next((access.designator for access in reads if access.variable.overlaps(target.variable)), None)
            if read:
                message, way_out = _BETWEEN_COLUMNS["elements"]
                notes = [f"it is written at {target.reference.location}"]
                yield _serial(read.reference, message.format(name=read.variable, verb="used"), way_out, notes, code)


def _serial(place: Node, message: str, way_out: str, notes: list[str], code: DeviceCode) -> Diagnostic:
    # SpreadBlocks has renamed the driver's work arrays by now.
    error = place.error("column-dependence", *(text.replace("`loki_tmp_", "`") for text in (message, way_out)), *notes)
    if code.settings.column_dependence == "refuse":
        return error
    return replace(error, severity="warning", notes=(*notes, "so one thread of each block does this for all columns"))


def _open_switch(symbol: Symbol, within: Element, code: DeviceCode) -> str:
    """The variable of a switch without a default, and without a promise, whose branches set a symbol."""
    promised = {name.lower() for name in code.settings.complete_switches}
    for statement in (inner for inner in within.find(Statement) if symbol.name in code.written(inner)):
        for construct in statement.ancestors():
            is_open = isinstance(construct, If | Select) and not construct.exhaustive and within.holds(construct)
            if is_open and (name := switch_variable(construct)) and name not in promised:
                return name
    return ""
