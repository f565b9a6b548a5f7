"""The step that stands for a Loki pass, and the stages that neighbouring steps form."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from loki_offload.loki_bridge.settings import LokiPass, LokiSettings
from loki_offload.passes import Context, Model, Pipeline, Transformation

if TYPE_CHECKING:
    from loki_offload.fortran import Edit

# To Loki, `openmp` means threads on the host, which go with either model.
_MODELS: dict[str, Model] = {"openacc": "openacc", "omp-gpu": "openmp"}


@dataclass(frozen=True)
class LokiStep(LokiPass, Transformation):
    """Run the Loki Transformation or Pipeline `module.classname(**options)`. `path` is searched for the module."""

    @classmethod
    def of(cls, transformation: object, /, *, settings: LokiSettings | None = None, **options: Any) -> LokiStep:
        """The step for an instance of a Loki Transformation or Pipeline, or for such a class and its options."""
        maker = transformation.func if isinstance(transformation, partial) else transformation
        kind = maker if isinstance(maker, type) else type(maker)
        if not any(base.__module__.startswith("loki.batch.") for base in kind.__mro__):
            raise TypeError(f"{transformation!r} is neither an instance of a pass nor a Loki Transformation")
        if options and maker is not kind:
            raise TypeError(f"options go with a class, but this {kind.__name__} is already made")
        return cls(kind.__module__, kind.__name__, options, settings=settings or LokiSettings(), given=transformation)

    def rehearsal(self) -> Transformation:
        """A step that only names the files which this one adds. Of Loki's own passes, just one adds any."""
        stock = self.module.partition(".")[0] == "loki" and self.given is None
        return Pipeline() if stock and self.classname != "DuplicateKernel" else replace(self, planning=True)

    def chosen_directive(self) -> Model | None:
        members = getattr(self.given, "transformations", [self.given])
        asked = [self.options.get("directive"), *(getattr(member, "directive", None) for member in members)]
        return next((_MODELS[name] for name in asked if isinstance(name, str) and name in _MODELS), None)

    def transform(self, context: Context) -> Iterable[Edit]:
        return LokiStage((self,), followed=True).transform(context)


@dataclass(frozen=True)
class LokiStage(Transformation):
    """Loki steps that run in one process. If it is `followed` by another stage, it leaves its items' data."""

    members: tuple[LokiStep, ...]
    followed: bool = False

    def _title(self) -> str:
        return ", ".join(member.classname for member in self.members)

    def transform(self, context: Context) -> Iterable[Edit]:
        from loki_offload.loki_bridge.stage import run_stage

        return run_stage(self.members, self.followed, context)


def staged(pipeline: object) -> tuple[list[Transformation], list[Transformation]]:
    """All the parts of a pipeline, and the steps to run, with neighbouring Loki steps joined into stages."""
    parts = list(_flattened(pipeline))
    steps: list[Transformation] = []
    for step in (step for step, runs in parts if runs):
        last = steps[-1] if steps else None
        if not isinstance(step, LokiStep):
            steps.append(step)
        elif isinstance(last, LokiStage) and last.members[0].settings == step.settings:
            steps[-1] = replace(last, members=(*last.members, step))
        else:
            steps = [replace(each, followed=True) if isinstance(each, LokiStage) else each for each in steps]
            steps.append(LokiStage((step,)))
    return [step for step, _ in parts], steps


def loki_steps(pipeline: object) -> list[LokiStep]:
    return [step for step, _ in _flattened(pipeline) if isinstance(step, LokiStep)]


def _flattened(given: object) -> Iterator[tuple[Transformation, bool]]:
    """As `passes.transformation.flattened`, but a pass of Loki's may stand at any level and becomes a LokiStep."""
    step = given if isinstance(given, Transformation) else LokiStep.of(given)
    parts = step.steps()
    if not any(part is step for part in parts):
        yield step, False
    for part in parts:
        yield from [(step, True)] if part is step else _flattened(part)
