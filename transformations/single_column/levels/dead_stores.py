"""Finds the code that only serves locals which no result depends on."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from loki_offload.analysis import Symbol
from loki_offload.analysis.dependence import Iterations
from loki_offload.fortran import Assignment, Construct, Element, If, Loop, Routine, Statement
from loki_offload.fortran.moving import has_own_lines

from .kernel import Kernel


def dead_code(kernel: Kernel) -> list[Element]:
    """The outermost statements and constructs that can go."""
    is_plain = cache(kernel.is_plain)
    stores: dict[Symbol, list[Element]] = {}
    pending: list[Element] = []
    for element in (inner for outer in kernel.code.elements(kernel.routine) for inner in outer.walk()):
        if isinstance(element, Assignment) and (target := _target(element, kernel)) and is_plain(target):
            stores.setdefault(target, []).append(element)
        elif not _is_only_control(element, kernel):
            pending.append(element)
    needed = set[Element]()
    while pending:
        _spread(pending, needed, stores, kernel)
        if not stores:
            return []
        dead = list(_outermost(kernel.code.elements(kernel.routine), needed))
        pending = [loop for element in dead for loop in element.find(Loop) if _leaves_counter(loop, kernel)]
    return dead if needed else []


def _spread(pending: list[Element], needed: set[Element], stores: dict[Symbol, list[Element]], kernel: Kernel) -> None:
    """Add what some elements need: the constructs around them, and the stores to all that they use."""
    while pending:
        element = pending.pop()
        if element in needed or isinstance(element, Routine):
            continue
        needed.add(element)
        pending += [element.parent] if element.parent else []
        own = [branch.header for branch in element.branches] if isinstance(element, Construct) else [element.first]
        for access in kernel.accesses([statement for statement in own if statement.executable]):
            pending += stores.pop(access.variable.root, ())


def _target(statement: Assignment, kernel: Kernel) -> Symbol | None:
    """What a statement that does nothing else assigns to."""
    symbol, parent = kernel.code.project.lookup(statement.target.name, statement), statement.parent
    if not isinstance(symbol, Symbol) or not isinstance(parent, If | Loop | Routine) or not _is_pure(statement, kernel):
        return None
    return symbol if parent.inline or has_own_lines(statement) else None


def _is_only_control(element: Element, kernel: Kernel) -> bool:
    if isinstance(element, Statement):
        branch = element.branch
        is_frame = branch is not None and element in (branch.header, branch.construct.footer)
        return is_frame and _is_pure(element, kernel)
    return isinstance(element, If) or (isinstance(element, Loop) and bool(element.control and element.footer))


def _is_pure(statement: Statement, kernel: Kernel) -> bool:
    effects = kernel.code.project.effects(statement)
    return statement.label is None and not (statement.line.spliced or effects.unseen or kernel.calls(statement))


def _outermost(elements: list[Element], needed: set[Element]) -> Iterator[Element]:
    for element in elements:
        if element not in needed:
            yield element
        elif isinstance(element, Construct):
            for branch in element.branches:
                yield from _outermost(branch.body, needed)


def _leaves_counter(loop: Loop, kernel: Kernel) -> bool:
    counter = kernel.code.project.resolve(loop.control[0])
    return counter is None or kernel.privatisation.read_after(counter.root, Iterations.of(loop)) is not None
