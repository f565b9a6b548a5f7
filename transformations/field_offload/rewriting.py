"""Turns each use of a view into the same use of a device pointer."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from loki_offload.analysis import Invocation, branches_around, condition_of
from loki_offload.fortran import (
    Allocation,
    Assignment,
    Call,
    Edit,
    Forall,
    Keyword,
    PointerAssignment,
    Reference,
    Where,
    append,
    cased,
    insert_before,
    replace,
)
from loki_offload.transformations.field_offload.pointers import FieldPointer
from loki_offload.transformations.field_offload.views import ViewUse
from loki_offload.transformations.syntax import squeezed


def rewrite(use: ViewUse, pointer: FieldPointer, index: str, block_pointer: Callable[[], str]) -> Iterator[Edit]:
    """`index` is empty if the view is the whole field. `block_pointer` declares a pointer to one block on demand."""
    reference, statement = use.reference, use.reference.statement
    last, name = reference.parts[-1], cased(statement, pointer.name)
    if use.named_at is not reference and use.named_at.parts[-1].arguments is not None:
        return  # the selector is a section, and is rewritten in its own right
    if last.arguments is not None or not index:
        yield replace(statement.fragment(reference.begin, last.name_stop), name)
        if index and last.arguments:
            yield append(last.arguments[-1], f",{index}")
        return
    # A section starts at 1 and cannot be null, so wherever that shows, the view needs another stand-in.
    rank = pointer.view.rank
    section = f"{name}({':,' * rank}{index})"
    bounds = cased(statement, f"({','.join(f'lbound({name},{dim}):' for dim in range(1, rank + 1))})")
    call = use.accesses[0].invocation
    if call and call.intrinsic and call.name in ("lbound", "ubound", "associated"):
        yield _inquiry(call, reference, name, rank)
    elif isinstance(statement, PointerAssignment) and statement.target is reference:
        yield replace(reference, section)
        if statement.pointer.parts[-1].arguments is None:
            yield append(statement.pointer, bounds)
    elif _needs_pointer(use):
        if not isinstance(statement, Call | Assignment | Allocation) or isinstance(statement.parent, Where | Forall):
            message = "this function takes the view as a pointer, or as an argument that is absent if it is null"
            raise reference.refusal("view-as-pointer", message, "test ASSOCIATED first, or call a subroutine")
        block = block_pointer()
        yield insert_before(statement, [f"nullify({block})", f"if (associated({name})) {block}{bounds} => {section}"])
        yield replace(reference, cased(statement, block))
    else:
        yield replace(reference, section)


def _inquiry(call: Invocation, reference: Reference, name: str, rank: int) -> Edit:
    others = [each for each in call.arguments if not each.holds(reference)]
    if call.name == "associated" and others:
        message = "comparing a view with another pointer has no meaning on the device"
        raise call.reference.refusal("view-as-pointer", message, "make this test before the region")
    if call.name == "associated" or any(not isinstance(each, Keyword) or each.name == "dim" for each in others):
        return replace(reference, name)
    kind = "".join(f",{each.code}" for each in others)
    text = ", ".join(f"{call.name}({name},{dim}{kind})" for dim in range(1, rank + 1))
    return replace(call.reference, cased(reference.statement, f"[{text}]"))


def _needs_pointer(use: ViewUse) -> bool:
    if use.lends_bounds:
        return True
    attributes = {each for access in use.accesses if access.dummy for each in access.dummy.attributes}
    tests = (f"associated({squeezed(text)})" for text in (use.reference.code, use.field_text))
    conditions = [
        condition.key for branch in branches_around(use.reference.statement) if (condition := condition_of(branch))
    ]
    may_be_null = use.source.nullable and not any(test in conditions for test in tests)
    return "pointer" in attributes or ("optional" in attributes and may_be_null and use.named_at is use.reference)
