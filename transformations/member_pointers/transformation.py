"""The two steps: kernels take the members that they use, and drivers give them pointers to those."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from loki_offload.analysis import Designator, Project
from loki_offload.fortran import Edit, Expression, Routine
from loki_offload.passes import Context, FileByFile
from loki_offload.transformations.members import Allocatables, PassMembers
from loki_offload.transformations.offload import Plan

from .objects import MappedObjects, is_object


def defer_member_pointers(context: Context) -> None:
    """They come after all that maps data or passes objects, so that no analysis has to see through the pointers."""
    if PointToMembers() not in context.deferred:
        context.deferred[:0] = [PassMappedMembers(), PointToMembers()]


@dataclass(frozen=True)
class PassMappedMembers(PassMembers):
    originals_are_host_code = False

    def objects(self, driver: Routine, context: Context) -> Iterator[Expression]:
        project, objects = context.project, MappedObjects(Plan(driver, context), context.project)
        for statement in objects.device_code if objects.roots else ():
            for target in (target for call in project.effects(statement).invocations for target in call.targets):
                for actual in target.arguments.values():
                    designator = objects.designator(actual)
                    if designator and is_object(designator.symbol) and _picks_from_one_array(designator):
                        yield actual

    def is_guarded(self, member: Designator, project: Project) -> bool:
        return True

    def allocatables(self, context: Context) -> Allocatables:
        return "pointers"


@dataclass(frozen=True)
class PointToMembers(FileByFile):
    def transform_driver(self, driver: Routine, context: Context) -> Iterator[Edit]:
        objects = MappedObjects(Plan(driver, context), context.project)
        if objects.roots:
            from .rewriting import with_stand_ins  # few drivers need it

            yield from with_stand_ins(objects, context)


def _picks_from_one_array(designator: Designator) -> bool:
    """At most, apart from constant subscripts."""
    picks = (step.subscripts or () for step in designator.steps)
    return designator.exact and sum(not all(index.key.isdecimal() for index in pick) for pick in picks) < 2
