"""Turns each use of a view into the same use of a device pointer."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Invocation, branches_around, condition_of
from loki_offload.fortran import (
    Edit,
    Expression,
    Keyword,
    PointerAssignment,
    Range,
    Reference,
    append,
    builder,
    cased,
    replace,
)
from loki_offload.fortran.words import bracketed
from loki_offload.symbolic import formula
from loki_offload.transformations.field_offload.views import ViewUse
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.syntax import squeezed


@plain_data
class DeviceView:
    """A view as a part of a device pointer, in the driver's words."""

    pointer: str
    rank: int
    section: tuple[tuple[str, ...], ...] = ()  # of a slice: for each dimension a subscript, or two bounds
    flag: str = ""  # a variable that must hold too for it to be associated

    @property
    def subscripts(self) -> tuple[str, ...]:
        """All but the block."""
        return tuple(map(":".join, self.section)) or (":",) * self.rank

    @property
    def lower_bounds(self) -> str:
        """For a pointer that is aimed at it. A slice starts at 1, as any section does."""
        bounds = ",".join(f"lbound({self.pointer},{dim}):" for dim in range(1, self.rank + 1))
        return "" if self.section else f"({bounds})"

    @property
    def is_associated(self) -> str:
        return f"associated({self.pointer}) .and. {self.flag}" if self.flag else f"associated({self.pointer})"

    def of_block(self, index: str) -> str:
        return f"{self.pointer}({','.join([*self.subscripts, index])})"

    def aiming(self, name: str, index: str) -> str:
        """The line that points a null pointer at one block, unless the view is null too."""
        assignment = builder.pointer_assignment(name + self.lower_bounds, self.of_block(index))
        return builder.guarded(self.is_associated, assignment)


def rewrite(use: ViewUse, view: DeviceView, index: str) -> Iterator[Edit]:
    """`index` is empty if the view is the whole field. See `needs_pointer` for where the result is not enough."""
    reference, statement = use.reference, use.reference.statement
    last, name = reference.parts[-1], cased(statement, view.pointer)
    if use.section:
        return  # the selector is a section, and is rewritten in its own right
    call = use.accesses[0].invocation
    if last.arguments is not None or not index:
        yield replace(statement.fragment(reference.begin, last.name_stop), name)
        if index and last.arguments:
            yield from _in_slice(last.arguments, view)
            yield append(last.arguments[-1], "".join(f",{text}" for text in (*_last_subscripts(view), index)))
    elif call and call.intrinsic and call.name == "associated":
        yield _status(call, reference, view)
    elif call and call.intrinsic and call.name in ("lbound", "ubound") and not view.section:
        yield _bounds(call, reference, name, view.rank)
    else:
        yield replace(reference, cased(statement, view.of_block("")[:-1]) + f"{index})")
        if isinstance(statement, PointerAssignment) and statement.target is reference:
            has_bounds = statement.pointer.parts[-1].arguments is not None
            yield append(statement.pointer, "" if has_bounds else cased(statement, view.lower_bounds))


def needs_pointer(use: ViewUse) -> bool:
    """Whether it shows that a section starts at 1, cannot be null and is no pointer."""
    if use.reference.parts[-1].arguments is not None or use.section:
        return False
    attributes = {attribute for access in use.accesses if access.dummy for attribute in access.dummy.attributes}
    if use.is_taken_whole or "pointer" in attributes:
        return True
    tests = [f"associated({squeezed(use.reference.code)})"]
    tests += [] if use.source.flags else [f"associated({squeezed(use.field_text)})"]
    conditions = (condition_of(branch) for branch in branches_around(use.reference.statement))
    may_be_null = use.source.nullable and not any(condition and condition.key in tests for condition in conditions)
    return "optional" in attributes and may_be_null and use.named_at is use.reference


def _in_slice(subscripts: tuple[Expression, ...], view: DeviceView) -> Iterator[Edit]:
    """Turns the subscripts of a slice into those of its block. They may hold views too, so text is only added."""
    given, fixed = iter(subscripts), ""
    for dim, taken in enumerate(view.section, 1):
        if len(taken) == 1:
            fixed += f"{taken[0]},"
            continue
        subscript, (first, last) = next(given), taken
        statement = subscript.statement
        offset = str(formula(f"{bracketed(first or f'lbound({view.pointer},{dim})')} - 1"))
        shift = "" if offset == "0" else cased(statement, f" + {bracketed(offset) if offset[0] == '-' else offset}")
        is_open = isinstance(subscript, Range) and subscript.lower is None
        yield _before(subscript, cased(statement, fixed + (first if is_open else "")))
        fixed = ""
        if not isinstance(subscript, Range):
            yield append(subscript, shift)
            continue
        yield from (append(bound, shift) for bound in (subscript.lower, subscript.upper) if bound)
        if subscript.upper is None:
            colon = statement.mask.index(":", subscript.lower.stop if subscript.lower else subscript.begin)
            yield append(statement.fragment(colon, colon + 1), cased(statement, last))


def _last_subscripts(view: DeviceView) -> list[str]:
    """The single subscripts that follow the last range of a slice."""
    ranges = [place for place, taken in enumerate(view.section) if len(taken) > 1]
    return [taken[0] for taken in view.section[ranges[-1] + 1 :]] if ranges else []


def _before(node: Expression, text: str) -> Edit:
    return Edit(node.source, node.start, node.start, text)


def _status(call: Invocation, reference: Reference, view: DeviceView) -> Edit:
    if any(not argument.holds(reference) for argument in call.arguments):
        message = "comparing a view with another pointer has no meaning on the device"
        raise call.reference.refusal("view-as-pointer", message, "make this test before the region")
    if view.flag:
        return replace(call.reference, cased(reference.statement, f"({view.is_associated})"))
    return replace(reference, cased(reference.statement, view.pointer))


def _bounds(call: Invocation, reference: Reference, name: str, rank: int) -> Edit:
    others = [argument for argument in call.arguments if not argument.holds(reference)]
    if any(not isinstance(argument, Keyword) or argument.name == "dim" for argument in others):
        return replace(reference, name)
    kind = "".join(f",{argument.code}" for argument in others)
    text = ", ".join(f"{call.name}({name},{dim}{kind})" for dim in range(1, rank + 1))
    return replace(call.reference, cased(reference.statement, f"[{text}]"))
