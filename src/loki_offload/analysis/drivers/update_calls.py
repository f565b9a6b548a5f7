"""Which argument of UPDATE_VIEW is the block."""

from __future__ import annotations

from loki_offload.analysis.calls.invocations import Target
from loki_offload.analysis.project import Project
from loki_offload.fortran.expressions import Keyword, Reference
from loki_offload.fortran.nodes import Expression
from loki_offload.fortran.statements import Call, PointerAssignment
from loki_offload.fortran.units import Routine


def block_argument(call: Call, project: Project, callers: tuple[Routine, ...] = ()) -> Expression | None:
    """The argument of a call of UPDATE_VIEW that is the block: the one that its body gives to GET_VIEW."""
    target = target_of(call, project) if call.arguments[1:] else None
    if target and target.routine not in callers:
        return target.arguments.get(block_dummy(target.routine, project, callers))
    return without_keyword(call.arguments[0]) if call.arguments else None


def target_of(call: Call, project: Project) -> Target | None:
    invocation = project.invocation(call.callee)
    targets = invocation.targets if invocation else ()
    return next((target for target in targets if not target.routine.is_interface), None)


def block_dummy(routine: Routine, project: Project, callers: tuple[Routine, ...] = ()) -> str:
    for statement in project.summaries.statements(routine):
        given = None
        if isinstance(statement, PointerAssignment) and (arguments := get_view_arguments(statement.target)):
            given = arguments.get("block_index")
        elif isinstance(statement, Call) and statement.name == "update_view":
            given = block_argument(statement, project, (*callers, routine))
        if given and given.key in routine.dummies:
            return given.key
    others = [name for name in routine.dummies if not project.scope(routine).symbols[name].is_derived]
    return "block_index" if "block_index" in others else next(iter(others), "")


def without_keyword(argument: Expression) -> Expression:
    return argument.value if isinstance(argument, Keyword) else argument


def get_view_arguments(target: Expression) -> dict[str, Expression] | None:
    if not isinstance(target, Reference) or len(target.parts) < 2 or target.parts[-1].name != "get_view":
        return None
    pairs = zip(("block_index", "zero"), target.parts[-1].arguments or (), strict=False)
    return {given.name if isinstance(given, Keyword) else name: without_keyword(given) for name, given in pairs}
