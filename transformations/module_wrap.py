"""Wrapping of external kernels in modules."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import TopologicalSorter

from loki_offload.analysis import short_name
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran import Edit, File, Routine, append, cased, insert_after, insert_before
from loki_offload.passes import Context, Tasks, Transformation
from loki_offload.transformations.relinking.callers import relink
from loki_offload.transformations.relinking.circles import callees_by_host, calling_back
from loki_offload.transformations.relinking.decisions import Decisions
from loki_offload.transformations.relinking.misfits import misfits, note_arguments, note_dummies
from loki_offload.transformations.relinking.moves import GlobalNames, Move, carry_settings, check_suffix
from loki_offload.transformations.relinking.options import ModuleWrapOptions
from loki_offload.transformations.relinking.outside import Outside, needs_original
from loki_offload.transformations.relinking.references import Relinking
from loki_offload.transformations.relinking.survey import Survey, file_of, is_external


@dataclass(frozen=True)
class ModuleWrap(ModuleWrapOptions, Transformation):
    """Put each external kernel in a module named after it and `module_suffix`, and have its callers USE that."""

    def __post_init__(self) -> None:
        check_suffix("module_suffix", self.module_suffix)

    def steps(self) -> Sequence[Transformation]:
        return _CalleesFirst(), self

    def transform(self, context: Context) -> Iterator[Edit]:
        survey = Survey(context)
        kernels = _ExternalKernels(survey)
        obstacles = {routine: obstacle for file in kernels.by_file for routine, obstacle in kernels.obstacles(file)}
        moves, edits = self._draft(obstacles, survey)
        # Few programs have any, so they are looked for on the way.
        if causes := {routine: cause for routine in obstacles for cause in misfits(routine, context)}:
            context.notes.clear()
            obstacles |= causes
            moves, edits = self._draft(obstacles, survey)
        yield from edits
        outside = Outside(survey, kernels.by_file)
        for routine, obstacle in obstacles.items():
            name = short_name(routine)
            if obstacle:
                message, way_out = f"`{name}` stays outside a module: {obstacle}", "put it in a module by hand"
                context.report(Diagnostic("not-wrapped", message, survey.header(routine), way_out, severity="warning"))
            elif not survey.is_replicated(file_of(routine)) and outside.calls(routine):
                context.report(needs_original(f"other code calls `{name}` without a module", survey.header(routine)))
        carry_settings(survey, moves)

    def _draft(self, obstacles: Mapping[str, str], survey: Survey) -> tuple[dict[str, Move], list[Edit]]:
        wrapped = dict.fromkeys(routine for routine, obstacle in obstacles.items() if not obstacle)
        ignored = filter(is_external, survey.named_as_ignored()) if self.replace_ignore_items else ()
        names, moves = GlobalNames(survey), {}
        for routine in (*wrapped, *ignored):
            name = short_name(routine)
            moves[routine] = Move(names(name, name, self.module_suffix), name)
        decisions, tasks, edits = Decisions(survey, moves), Tasks(survey.context, "ModuleWrap", None), []
        for file in survey.files:
            active = survey.active_in(file)
            given = active, [each for each in active if each in wrapped], decisions.named_in(file)
            edits += tasks.run(given, [survey.home(file)], partial(_wrap_file, *given))
        return moves, edits


def _wrap_file(active: list[str], wrapped: list[str], named: list[str], context: Context) -> Iterator[Edit]:
    routines = [context.project.scopes.routine(each) for each in active]
    relinking = Relinking(context, routines[0].source, named)
    for routine in routines:
        try:
            yield from relink(routine, relinking)
            if named:
                note_arguments(routine, context)
        except Refusal as refusal:
            context.report(refusal.diagnostics[0])
    for routine in map(context.project.scopes.routine, wrapped):
        module = relinking.moved(routine).module
        note_dummies(routine, context)
        yield insert_before(routine, [f"module {module}", "contains"])
        if routine.last.mask == "end":  # before Fortran 2008, a module procedure may not end so
            yield append(routine.last, cased(routine, f" {routine.signature.kind}"))
        yield insert_after(routine, [f"end module {module}"])


class _ExternalKernels:
    """`by_file` has them in the order of their text."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self.callees = survey, callees_by_host(survey)
        self.by_file = {
            file: [unit.address for unit in survey.outline(file).parts if unit.address in survey.active]
            for file in survey.kernel_files()
        }
        self.calling_back = calling_back([each for found in self.by_file.values() for each in found], self.callees)

    def obstacles(self, file: str) -> Iterator[tuple[str, str]]:
        """Each one of a file, with what keeps it outside a module if anything does."""
        kernels = set(self.by_file[file])
        callers: dict[str, str] = {}
        for unit in self._survey.outline(file).top_units():
            if unit.address in self.calling_back:
                yield unit.address, "its callees call back into its file, and modules cannot use each other"
            elif unit.address in kernels and unit.is_conditional:
                yield unit.address, "its first or last statement depends on the preprocessor"
            elif unit.address in kernels:
                caller = callers.get(unit.address)
                yield unit.address, f"`{caller}` calls it from further up in the file" if caller else ""
            for callee in self.callees.get(unit.address, ()):
                callers.setdefault(callee, unit.name)


@dataclass(frozen=True)
class _CalleesFirst(Transformation):
    """Order the kernels of one file so that each module is compiled before its first USE."""

    def transform(self, context: Context) -> Iterator[Edit]:
        survey, tasks = Survey(context), Tasks(context, "CalleesFirst", None)
        if all(sum(is_external(item.address) for item in items) < 2 for items in survey.files.values()):
            return
        kernels = _ExternalKernels(survey)
        for file, routines in kernels.by_file.items():
            slots = {each: index for index, each in enumerate(routines) if each not in kernels.calling_back}
            callees = {each: sorted(slots.keys() & kernels.callees[each], key=slots.__getitem__) for each in slots}
            if any(slots[callee] > slots[routine] for routine in slots for callee in callees[routine]):
                yield from tasks.run(callees, [survey.home(file)], partial(_reorder, callees))


def _reorder(callees: Mapping[str, list[str]], context: Context) -> Iterator[Edit]:
    routines = {address: context.project.scopes.routine(address) for address in callees}
    slots = list(routines.values())
    file = slots[0].parent
    assert isinstance(file, File)
    if all(isinstance(each, Routine) for each in file.body[file.body.index(slots[0]) : file.body.index(slots[-1])]):
        for slot, address in zip(slots, TopologicalSorter(callees).static_order(), strict=True):
            start, end = _with_comments(routines[address], file)
            yield Edit(file.source, *_with_comments(slot, file), file.source.text[start:end], origin=start)


def _with_comments(routine: Routine, file: File) -> tuple[int, int]:
    """The span of a routine with the comments above it, unless those head the file."""
    source, index = file.source, file.body.index(routine)
    start = source.next_line(file.body[index - 1].end) if index else source.line_start(routine.start)
    return min(start, routine.start), source.line_end(routine.end)
