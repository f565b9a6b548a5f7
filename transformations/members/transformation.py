"""The step that hands kernels the members of objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import ClassVar

from loki_offload.analysis import Designator, Project
from loki_offload.fortran import Call, Edit, Expression, Routine
from loki_offload.passes import Context, Tasks, Transformation
from loki_offload.transformations.notes import plain_data

from .paths import Allocatables


@plain_data
class KeptWhole:
    """The fact that a part of an argument still reaches a kernel as an object, and the place that needs it so."""

    variable: str
    place: str


@plain_data
class _Chosen:
    """A note of where the arguments to take apart start in a driver's file."""

    offsets: tuple[int, ...]


class PassMembers(Transformation):
    """Turn `call kernel(st)` into `call kernel(st%t, st%inner%rate)`, and the dummy into `st_t, st_inner_rate`.

    Each new dummy is declared as its member is, so bounds, status and aliasing stay the same. Only objects that hold
    pointers or allocatables are entered. What cannot be taken apart stays an object, for the next pass to judge.
    A kernel that other code names too keeps its original, beside a twin `<kernel>_members`.
    """

    originals_are_host_code: ClassVar[bool] = True  # not once kernels have been made device code
    makes_tables: ClassVar[bool] = False  # of arrays of objects; the driver must be made to pass one for `array%member`

    def objects(self, driver: Routine, context: Context) -> Iterable[Expression]:
        """The arguments to take apart."""
        raise NotImplementedError

    def is_guarded(self, member: Designator, project: Project) -> bool:
        """Whether the next pass lets a driver name this member although an object on the way to it may be missing.

        If not, that object is passed in its place.
        """
        return False

    def omits(self, call: Call, project: Project) -> bool:
        """Whether a kernel can do without a call of a binding, once the object of that is taken apart."""
        return False

    def allocatables(self, context: Context) -> Allocatables:
        """What becomes of an allocatable member that is no object.

        It is `kept` as an ALLOCATABLE dummy, or `left` in its object for a later step. With `pointers`, it becomes a
        POINTER dummy, as does a member whose object may not be there, and the driver must be made to pass pointers.
        """
        return "kept"

    def transform(self, context: Context) -> Iterator[Edit]:
        tasks, chosen = Tasks(context, type(self).__name__, self), dict[str, tuple[int, ...]]()
        for path, items in context.project.call_tree.by_file("driver").items():
            drivers = [item.address for item in items]
            tasks.run(("choose", drivers), [path], partial(self._choose, drivers), reads_bodies=True)
            chosen |= {driver: note.offsets for driver in drivers for note in context.notes.find(_Chosen, driver)}
        if not chosen:
            return
        from .decisions import Decisions  # most runs end above, and need none of these
        from .references import Rules
        from .rewriting import rewritten_files
        from .survey import Survey

        allocatables = self.allocatables(context)
        rules = Rules(self.is_guarded, allocatables, self.makes_tables, self.originals_are_host_code, self.omits)
        decisions = Decisions(Survey(context, tasks, rules), chosen, rules.allocatables == "pointers")
        for driver, variable, place in decisions.kept_whole():
            context.facts.add(driver, KeptWhole(variable, place))
        yield from rewritten_files(decisions, tasks, rules, context)

    def _choose(self, drivers: list[str], context: Context) -> None:
        for address in drivers:
            arguments = self.objects(context.project.scopes.routine(address), context)
            if offsets := sorted({argument.start for argument in arguments}):
                context.notes.add(address, _Chosen(tuple(offsets)))
