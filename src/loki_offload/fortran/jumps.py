"""Where jumps lead."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from loki_offload.fortran.constructs import Loop
from loki_offload.fortran.nodes import Construct, Element, Statement
from loki_offload.fortran.statements import Call, InputOutput, Jump, jump_labels

_JUMPING = (Jump, InputOutput, Call)


def jump_target(statement: Statement) -> Construct | None:
    """The construct that an EXIT or CYCLE belongs to."""
    if not isinstance(statement, Jump) or statement.keyword not in ("exit", "cycle"):
        return None
    name = statement.construct_name
    return next(
        (each for each in statement.ancestors() if (each.name == name if name else isinstance(each, Loop))), None
    )


def jumps_out(elements: Sequence[Element], loop: Loop | None = None) -> Iterator[Statement]:
    """The jumps that leave some elements, other than STOP and going on with the next iteration of `loop`."""
    statements = [statement for element in elements for statement in element.walk() if isinstance(statement, Statement)]
    jumps = [statement for statement in statements if isinstance(statement, _JUMPING)]
    if not jumps:
        return
    labels = {each.label for each in statements} | {loop.last.label if loop else None}
    for statement in jumps:
        target = jump_target(statement)
        keyword = statement.keyword if isinstance(statement, Jump) else ""
        leaves = target and not any(each.holds(target) for each in elements) and (target, keyword) != (loop, "cycle")
        if leaves or keyword == "return" or not labels.issuperset(jump_labels(statement)):
            yield statement
