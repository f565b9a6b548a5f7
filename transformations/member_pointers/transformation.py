"""The steps: kernels take the members that they use, and drivers give them pointers to those."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.analysis import Designator, Project
from loki_offload.fortran import Edit, Expression, Routine
from loki_offload.passes import Context, FileByFile, Tasks
from loki_offload.transformations.members import Allocatables, PassMembers
from loki_offload.transformations.offload import Plan
from loki_offload.transformations.originals import with_originals
from loki_offload.transformations.single_column.editing.publishing import Wanted, publish

from .objects import MappedObjects, is_object, mapped_whole


def defer_member_pointers(context: Context) -> None:
    """They come after all that maps data or passes objects, so that no analysis has to see through the pointers."""
    if PointToMembers() not in context.deferred:
        context.deferred[:0] = [PassMappedMembers(), PassTables(), PointToMembers()]


@dataclass(frozen=True)
class PassMappedMembers(PassMembers):
    originals_are_host_code = False

    def transform(self, context: Context) -> Iterator[Edit]:
        return super().transform(with_originals(context))

    def objects(self, driver: Routine, context: Context) -> Iterator[Expression]:
        project, objects = context.project, MappedObjects(Plan(driver, context), context.project)
        for statement in objects.device_code if objects.roots else ():
            for target in (target for call in project.effects(statement).invocations for target in call.targets):
                for actual in target.arguments.values():
                    designator = objects.designator(actual)
                    if designator and is_object(designator.symbol) and self.can_be_taken_apart(designator):
                        yield actual

    def can_be_taken_apart(self, argument: Designator) -> bool:
        return argument.exact and _varying_picks(argument) < 2

    def is_guarded(self, member: Designator, project: Project) -> bool:
        return True

    def allocatables(self, context: Context) -> Allocatables:
        return "pointers"


@dataclass(frozen=True)
class PassTables(PassMappedMembers):
    """The arrays of objects that kernels index themselves are arguments of their own by now."""

    makes_tables = True

    def can_be_taken_apart(self, argument: Designator) -> bool:
        *outer, last = argument.steps
        is_whole_array = last.symbol is not None and last.symbol.rank > 0 and last.subscripts is None
        in_one_object = all(step.symbol and len(step.subscripts or ()) == step.symbol.rank for step in outer)
        return argument.exact and is_whole_array and in_one_object and not _varying_picks(argument)


@dataclass(frozen=True)
class PointToMembers(FileByFile):
    def transform(self, context: Context) -> Iterator[Edit]:
        whole = with_originals(context)
        yield from super().transform(whole)
        if any(context.notes.find(Wanted)):
            yield from publish(whole, Tasks(whole, "PointToMembers", None))

    def transform_driver(self, driver: Routine, context: Context) -> Iterator[Edit]:
        objects = MappedObjects(Plan(driver, context), context.project)
        for root, place in objects.left_whole.items():
            context.report(mapped_whole(root, place))
        if objects.roots:
            from .rewriting import with_stand_ins  # few drivers need it

            yield from with_stand_ins(objects, context)


def _varying_picks(designator: Designator) -> int:
    """How many of its steps have subscripts that are not constants."""
    picks = (step.subscripts or () for step in designator.steps)
    return sum(not all(index.key.isdecimal() for index in pick) for pick in picks)
