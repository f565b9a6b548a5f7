"""What is known of FIELD API, MPI, OpenMP and DR_HOOK without their sources."""

from __future__ import annotations

import re
from typing import Literal

from loki_offload.analysis import Invocation, Project
from loki_offload.fortran import PointerAssignment
from loki_offload.transformations.field_api import is_field, is_namesake

FieldApiCall = Literal["views", "harmless", "moves"]
_FIELD_API: dict[FieldApiCall, re.Pattern[str]] = {
    "views": re.compile(r"%(update_view|get_view)"),
    # These move no values behind the table's back: host code that uses the pointer is seen in its own right.
    "harmless": re.compile(
        r"%(get_dims|sync_host_rd\w+)|%?s?get_host_data_rd\w+|field_new|get_stack_member|wait_for_async_queue"
    ),
    "moves": re.compile(r"%(sync_device_\w+|\w+_device_data)|%?s?get_device_data_\w+|field_(delete|resize)"),
}
# They start or finish a transfer of a buffer that another call has named, or leave one under way.
_MPI_OUT_OF_SIGHT = re.compile(r"mpi_(wait|test|file_|request_|barrier|finalize|i(?!nit)|r?put|r?get$)")
# Their buffers were named by another call, which may have come before the time loop.
_MPI_ANY_BUFFER = re.compile(r"mpi_(start|win_)")


def field_api_call(call: Invocation, project: Project) -> FieldApiCall | None:
    """A group may have methods of the same names as a field's, which are the user's code."""
    name = f"%{call.name}" if len(call.reference.parts) > 1 else call.name
    kind = next((kind for kind, pattern in _FIELD_API.items() if pattern.fullmatch(name)), None)
    holder = call.object.symbol if call.object else None
    if kind and call.name != "update_view" and holder and holder.type and not is_field(holder):
        return None if call.routines else "moves"
    return None if kind and call.object is None and is_namesake(call, project) else kind


def uses_result(call: Invocation) -> bool:
    """Whether the values of a function's result are used, so that no pointer comes between."""
    statement = call.reference.statement
    return not (call.is_call or (isinstance(statement, PointerAssignment) and statement.target is call.reference))


def gives_pointer(call: Invocation, project: Project) -> bool:
    routines = (target.routine for target in call.targets)
    results = (project.scope(routine).symbols.get(routine.signature.result) for routine in routines)
    return call.name == "get_view" or any(result and "pointer" in result.attributes for result in results)


def uses_any_buffer(call: Invocation) -> bool:
    """Whether MPI may reach an array that is no argument, target or module array."""
    return call.name.startswith("mpi_") and bool(_MPI_ANY_BUFFER.match(call.name) or "mpi_bottom" in call.reference.key)


def uses_only_arguments(call: Invocation) -> bool:
    if call.name.startswith("mpi_"):
        return not (_MPI_OUT_OF_SIGHT.match(call.name) or uses_any_buffer(call))
    return call.name == "dr_hook" or call.name.startswith(("omp_get_", "omp_in_", "omp_set_num_threads", "ieee_"))
