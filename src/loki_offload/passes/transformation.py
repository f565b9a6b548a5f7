"""The base class of passes, and pipelines of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from loki_offload.diagnostics import Refusal

if TYPE_CHECKING:
    from loki_offload.fortran.edits import Edit
    from loki_offload.fortran.units import Routine
    from loki_offload.passes.context import Context, Model

_BUILT_IN = ("loki_offload.transformations.", "loki_offload.pipelines.")


class Preserved(NamedTuple):
    """With `effects`, each routine still calls the same routines, and does the same to its dummies and to outer data.

    A dummy that it has gained counts as read and, unless its declaration rules that out, as written. With `reach`,
    which `effects` implies, the call tree reaches no routine in an unedited file that it did not reach before.
    """

    reach: bool = False
    effects: bool = False


@dataclass(frozen=True)
class Transformation:
    """A pass is a frozen dataclass whose typed fields are its options. It reads the IR and yields edits.

    To refuse, raise a Refusal or report an error. To reject options, raise ValueError in `__post_init__`.
    """

    def transform_driver(self, driver: Routine, context: Context) -> Iterable[Edit]:
        return ()

    def transform_kernel(self, kernel: Routine, context: Context) -> Iterable[Edit]:
        return ()

    def transform(self, context: Context) -> Iterable[Edit]:
        """Visit every driver and kernel. Override this to work on the whole call tree at once."""
        roles = self._visited_roles()
        for item in context.project.call_tree.items.values():
            if item.role in roles:
                yield from self._visit(item.routine, item.role, context)

    def preserves(self) -> Preserved:
        """What its edits leave true, so that the next pass need not work it out again."""
        return Preserved()

    def _can_be_shared(self) -> bool:
        """Whether several processes may run it at once: outside its tasks, it does nothing but yield edits."""
        return type(self).__module__.startswith(_BUILT_IN)

    def _knows_the_plan(self) -> bool:
        """Whether it can do without the directives that are planned but not yet written."""
        return type(self).__module__.startswith(_BUILT_IN)

    def _prunes_calls(self) -> bool:
        """Whether it only settles which code there is. At a pipeline's start, the calls that go need no source."""
        return False

    def _options_for_one_routine(self) -> tuple[str, ...]:
        """Of a pass that is made of steps: the options that those look up under its name for each routine."""
        return ()

    def _title(self) -> str:
        """What timings and the progress bar call it."""
        return type(self).__name__

    def _visited_roles(self) -> list[str]:
        """A routine that no hook would look at is not even parsed."""
        hooks = {role: f"transform_{role}" for role in ("driver", "kernel")}
        return [role for role, hook in hooks.items() if getattr(type(self), hook) is not getattr(Transformation, hook)]

    def _visit(self, routine: Routine, role: str, context: Context) -> Iterator[Edit]:
        step = context.options_for(self, routine)
        try:
            hook = step.transform_driver if role == "driver" else step.transform_kernel
            yield from hook(routine, context) or ()  # one that only reports has nothing to yield
        except Refusal as refusal:
            for diagnostic in refusal.diagnostics:
                context.report(diagnostic)
        except Exception as error:
            error.add_note(f"{type(self).__name__} was at work on {routine.header.location}")
            raise

    def steps(self) -> Sequence[Transformation]:
        """What runs for this pass, with the code parsed afresh between them. It may list the pass itself."""
        return (self,)

    def chosen_directive(self) -> Model | None:
        """The directive model that this pass sets for its whole pipeline, if it does."""
        return None

    def __or__(self, other: Transformation) -> Pipeline:
        return Pipeline([self, other])

    def __ror__(self, other: Transformation) -> Pipeline:
        return Pipeline([other, self])


@dataclass(frozen=True)
class Pipeline(Transformation):
    """Passes and pipelines run in order. Directives that are still neutral at the end are lowered to `directive`."""

    transformations: Sequence[Transformation] = ()
    directive: Model | None = None

    def steps(self) -> Sequence[Transformation]:
        return tuple(self.transformations)

    def chosen_directive(self) -> Model | None:
        return self.directive


def flattened(step: Transformation) -> Iterator[tuple[Transformation, bool]]:
    """A pass and all that it is composed of, in order, each with whether it runs itself."""
    parts = step.steps()
    if not any(part is step for part in parts):
        yield step, False
    for part in parts:
        if part is step:
            yield step, True
        else:
            yield from flattened(part)
