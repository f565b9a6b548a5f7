"""The steps that give buffers memory from the program's work space in place of their own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from loki_offload.fortran import Edit, Element, insert_before
from loki_offload.passes import Context, Preserved, Tasks, Transformation
from loki_offload.transformations.facts import disable_host_helpers
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.offload import Buffer, Plan
from loki_offload.transformations.offload.emission import marked_files


@plain_data
class Kept:
    """A buffer of a driver whose device memory outlasts the call."""

    name: str


class ExpectWorkSpace(Transformation):
    """Until directives are lowered, all passes see buffers as allocatables, which overlap nothing."""

    def transform(self, context: Context) -> Iterable[Edit]:
        if any(context.facts.find(Buffer)):
            context.defer(KeepWorkSpace(tuple(map(str, marked_files(context)))))
        return ()


@dataclass(frozen=True)
class KeepWorkSpace(Transformation):
    """Regions still list the buffers, and find them on the device."""

    files: tuple[str, ...]

    def transform(self, context: Context) -> Iterator[Edit]:
        tasks = Tasks(context, "KeepWorkSpace", KeepWorkSpace(()))
        paths = map(context.project.sources.path, self.files)
        jobs = [(path, partial(tasks.run, (), [path], partial(_edit_file, path))) for path in paths]
        yield from tasks.side_by_side(jobs)
        disable_host_helpers(context)

    def preserves(self) -> Preserved:
        return Preserved(reach=True)

    def _knows_the_plan(self) -> bool:
        return True


def _edit_file(path: Path, context: Context) -> Iterator[Edit]:
    from loki_offload.transformations.runtime_modules import module_name, start_of, top_unit
    from loki_offload.transformations.scaling.request import request_for
    from loki_offload.transformations.work_space.driver import DriverBuffers

    by_unit: dict[Element, list[DriverBuffers]] = {}
    for driver in context.project.sources.file(path).all_routines():
        request = request_for(driver, context)
        # Chunks have their own memory, which a budget counts.
        if not (request.streams or request.release) and (buffers := DriverBuffers(Plan(driver, context), context)).kept:
            by_unit.setdefault(top_unit(driver), []).append(buffers)
            for name in buffers.kept:
                context.facts.add(driver, Kept(name))
    for unit, drivers in by_unit.items():
        module = module_name("loki_work_space", unit, context.project)
        yield insert_before(start_of(unit), [*_runtime(module, context.directive), ""])
        for buffers in drivers:
            yield from buffers.edits(module)


def _runtime(module: str, model: str) -> list[str]:
    """A line `!> model` starts a part for that model alone, and `!>` ends it."""
    start, *parts = Path(__file__).with_name("runtime.F90.in").read_text(encoding="utf-8").split("!>")
    texts = (text for name, _, text in (part.partition("\n") for part in parts) if name.strip() in ("", model))
    return "".join([start, *texts]).format(module=module, model=model).splitlines()
