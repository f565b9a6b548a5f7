"""The place for statements that a kernel must run before any of its own."""

from __future__ import annotations

from loki_offload.fortran import Assignment, Directive, Element, Preprocessor, Routine

from .device_code import DeviceCode


def first_action(kernel: Routine, code: DeviceCode) -> Element | None:
    """Where statements go that every build runs first, unless a preprocessor branch has declarations and actions."""
    actions = code.elements(kernel)
    functions = code.project.scope(kernel).statement_functions
    if actions and isinstance(actions[0], Assignment) and actions[0].target.name in functions:
        return None  # another branch has the definition that counts
    place = kernel.body.index(actions[0]) if actions else 0
    while place and (_belongs_to_next(before := kernel.body[place - 1]) or _is_conditional(kernel.body[place], kernel)):
        if not isinstance(before, Directive | Preprocessor):
            return None
        place -= 1
    return kernel.body[place] if actions else None


def _belongs_to_next(element: Element) -> bool:
    return isinstance(element, Directive) and not element.starts_with("loki", "routine")


def _is_conditional(element: Element, kernel: Routine) -> bool:
    is_later_branch = isinstance(element, Preprocessor) and element.keyword in ("elif", "else", "endif")
    return is_later_branch or len(element.conditions) > len(kernel.conditions)
