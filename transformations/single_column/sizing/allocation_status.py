"""Whether a local allocatable is allocated, at each statement of its routine."""

from __future__ import annotations

from loki_offload.analysis import Project, Symbol, Test
from loki_offload.fortran import Allocation, Expression, If, Operation, Parenthesised, Reference, Routine, Statement
from loki_offload.transformations.syntax import plain


def statuses(array: Symbol, routine: Routine, project: Project) -> dict[Statement, set[bool]]:
    """What ALLOCATED may give before each statement, if only ALLOCATE and DEALLOCATE change that."""
    graph = project.control_flow(routine)
    pending = [(graph.entry, status) for status in {False, array.is_saved}]
    seen = set(pending)
    for node, status in pending:
        if isinstance(node.statement, Allocation) and any(name.name == array.name for name in node.statement.objects):
            status = node.statement.mask.startswith("allocate")
        for successor, guard in node.successors:
            if isinstance(guard, Test) and isinstance(guard.header.parent, If) and not graph.irregular:
                conditions = (status_test(condition, project) for condition in guard.header.expressions)
                if (array.name, status != guard.outcome) in conditions:
                    continue
            if (successor, status) not in seen:
                seen.add((successor, status))
                pending.append((successor, status))
    found: dict[Statement, set[bool]] = {}
    for node, status in seen:
        if node.statement:
            found.setdefault(node.statement, set()).add(status)
    return found


def status_test(condition: Expression, project: Project) -> tuple[str, bool] | None:
    """For `allocated(z)` and its negation: the name, and the status for which it holds."""
    if isinstance(condition, Parenthesised):
        return status_test(condition.operands[0], project)
    if isinstance(condition, Operation) and condition.operators == (".not.",):
        inner = status_test(condition.operands[0], project)
        return inner and (inner[0], not inner[1])
    if not isinstance(condition, Reference) or condition.name != "allocated":
        return None
    call = project.invocation(condition)
    return (plain(condition.operands[0]).key, True) if call and call.intrinsic else None
