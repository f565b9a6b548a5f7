"""Wrapping of external kernels in modules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from loki_offload.analysis import Project
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import Edit, File, Routine, append, cased, insert_after, insert_before
from loki_offload.passes import Context, Transformation
from loki_offload.transformations.relinking import moves as moving
from loki_offload.transformations.relinking.callers import relink
from loki_offload.transformations.relinking.moves import GlobalNames, Move
from loki_offload.transformations.relinking.references import Relinking


@dataclass(frozen=True)
class ModuleWrap(Transformation):
    """Put each external kernel in a module named after it and `module_suffix`, and have its callers USE that.

    With `replace_ignore_items`, external routines named under `ignore` are taken to be wrapped by another run.
    """

    module_suffix: str = "_mod"
    replace_ignore_items: bool = True

    def __post_init__(self) -> None:
        moving.check_suffix("module_suffix", self.module_suffix)

    def steps(self) -> Sequence[Transformation]:
        return _CalleesFirst(), self

    def transform(self, context: Context) -> Iterator[Edit]:
        project = context.project
        active = moving.active_routines(project)
        wrapped = []
        for routine in _external_kernels(project):
            if obstacle := _obstacle(routine, project):
                message = f"`{routine.name}` stays outside a module: {obstacle}"
                context.report(routine.header.warning("not-wrapped", message, "put it in a module by hand"))
            else:
                wrapped.append(routine)
        ignored = moving.named_as_ignored(project) if self.replace_ignore_items else []
        names = GlobalNames(project, active)
        moved = [*wrapped, *(routine for routine in ignored if isinstance(routine.parent, File))]
        moves = {each: Move(names(each.name, each.name, self.module_suffix), each.name) for each in moved}
        relinking = Relinking(project, moves)
        for routine in active:
            try:
                yield from relink(routine, relinking)
            except Refusal as refusal:
                context.report(refusal.diagnostics[0])
        for routine in wrapped:
            yield insert_before(routine, [f"module {moves[routine].module}", "contains"])
            if routine.last.mask == "end":  # before Fortran 2008, a module procedure may not end so
                yield append(routine.last, cased(routine, f" {routine.signature.kind}"))
            yield insert_after(routine, [f"end module {moves[routine].module}"])
        moving.carry_settings(project, moves)


@dataclass(frozen=True)
class _CalleesFirst(Transformation):
    """Order the kernels of one file so that each module is compiled before its first USE."""

    def transform(self, context: Context) -> Iterator[Edit]:
        project = context.project
        kernels = [routine for routine in _external_kernels(project) if not _calls_back(routine, project)]
        for file in dict.fromkeys(map(moving.file_of, kernels)):
            slots = [routine for routine in file.routines if routine in kernels]
            callees = {routine: [each for each in slots if each in _callees(routine, project)] for routine in slots}
            in_order = all(callee.start < routine.start for routine in slots for callee in callees[routine])
            between = file.body[file.body.index(slots[0]) : file.body.index(slots[-1])]
            if not in_order and all(isinstance(element, Routine) for element in between):
                for slot, routine in zip(slots, TopologicalSorter(callees).static_order(), strict=True):
                    start, end = _with_comments(routine, file)
                    yield Edit(file.source, *_with_comments(slot, file), file.source.text[start:end], origin=start)


def _with_comments(routine: Routine, file: File) -> tuple[int, int]:
    """The span of a routine with the comments above it, unless those head the file."""
    source, index = file.source, file.body.index(routine)
    start = source.next_line(file.body[index - 1].end) if index else source.line_start(routine.start)
    return min(start, routine.start), source.line_end(routine.end)


def _external_kernels(project: Project) -> list[Routine]:
    active = moving.active_routines(project)
    return [routine for file in moving.kernel_files(active) for routine in file.routines if routine in active]


def _callees(routine: Routine, project: Project) -> set[Routine]:
    items = project.call_tree.items
    family = (items[each] for each in (routine, *routine.routines) if each in items)
    return {moving.outermost(callee.routine) for item in family for callee in item.callees} - {routine}


def _calls_back(routine: Routine, project: Project) -> bool:
    """Whether a routine leads back to itself through another, or to its file through another file."""
    pending = [(callee, callee.source is not routine.source) for callee in _callees(routine, project)]
    seen = set(pending)
    while pending:
        current, left_file = pending.pop()
        if current is routine or (left_file and current.source is routine.source):
            return True
        onward = {(each, left_file or each.source is not routine.source) for each in _callees(current, project)}
        pending += onward - seen
        seen |= onward
    return False


def _obstacle(routine: Routine, project: Project) -> str:
    if _calls_back(routine, project):
        return "its callees call back into its file, and modules cannot use each other"
    file = moving.file_of(routine)
    if routine.conditions != routine.last.conditions:
        return "its first or last statement depends on the preprocessor"
    earlier = (each for each in file.all_routines() if each.end < routine.start)
    if caller := next((each for each in earlier if routine in _callees(each, project)), None):
        return f"`{caller.name}` calls it from further up in the file"
    return ""
