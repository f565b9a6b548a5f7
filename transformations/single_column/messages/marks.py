"""Stand-ins for the calls of the runtime. They are I/O statements, so the analyses see just the data that they use."""

from __future__ import annotations

from loki_offload.fortran import Expression, InputOutput, Keyword, Statement, builder
from loki_offload.passes import Context
from loki_offload.transformations.notes import plain_data

NEXT_LOOP = "next_loop"  # a thread comes to what was a loop over columns
FAILURE = "failure"  # it hands in the number of its jump, its statuses and its texts
CHANGE = "change"  # it hands in the same unless all is as before; each value is followed by the old one
CHOICE = "choice"  # the gang goes on, with the first of those
LEAVE = "leave"  # the original would not run the later blocks


@plain_data
class HasMessages:
    """The fact that some device code has output, a STOP or marks."""


def expect_messages(context: Context) -> None:
    context.facts.add("", HasMessages())


def mark(key: str, *items: builder.Operand, sets_items: bool = False) -> str:
    """Any key but those above is that of an `Abort`."""
    head = f"{'read' if sets_items else 'write'}(*, planned='{key}')"
    return f"{head} {', '.join(map(builder.text_of, items))}".rstrip()


def key_of(statement: Statement) -> str:
    """Empty for any other statement."""
    given = statement.expressions[1:2] if isinstance(statement, InputOutput) else ()
    return next((word.value.code[1:-1] for word in given if isinstance(word, Keyword) and word.name == "planned"), "")


def items_of(marked: Statement) -> tuple[Expression, ...]:
    return marked.expressions[2:]
