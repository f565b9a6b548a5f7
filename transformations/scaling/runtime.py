"""The Fortran modules that generated code calls, and what a driver must import and declare for them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from loki_offload.analysis import NameMaker, Project
from loki_offload.fortran import Edit, Routine, Specification, Use, add_use, declare, under
from loki_offload.transformations.scaling.request import Request

POOL, STREAM = "loki_device_pool", "loki_block_stream"


def files_for(request: Request) -> dict[str, str]:
    modules = [POOL, STREAM] if request.streams else [POOL] if request.queue or request.devices else []
    return {f"{name}.F90": Path(__file__).with_name(f"{name}.F90").read_text(encoding="utf-8") for name in modules}


class Additions:
    """What a pass imports into a driver and declares in it. Asking twice gives the same name."""

    def __init__(self, driver: Routine, project: Project) -> None:
        self._driver, self._new_name = driver, NameMaker(driver, project)
        self._imports: dict[str, dict[str, str]] = {}
        self._variables: dict[object, str] = {}
        self._declarations: dict[tuple[str, str], list[str]] = {}

    def imported(self, module: str, name: str, wish: str = "") -> str:
        for use in self._driver.find(Use):
            if (
                use.module == module
                and use.names.get(name) == name
                and use.conditions == self._driver.conditions
                and use.parent is self._driver
                and not use.line.openmp_only
            ):
                return name
        names = self._imports.setdefault(module, {})
        if name not in names:
            names[name] = self._new_name(wish or name)
        return names[name]

    def variable(self, wish: str, spec: str, rank: int = 0, compiled: str = "", key: object = None) -> str:
        if (key or wish) not in self._variables:
            name = self._variables[key or wish] = self._new_name(wish)
            self._declarations.setdefault((compiled, spec), []).append(
                name + (f"({','.join(':' * rank)})" if rank else "")
            )
        return self._variables[key or wish]

    def edits(self) -> Iterator[Edit]:
        uses = [
            f"use {module}, only: "
            + ", ".join(name if name == own else f"{own} => {name}" for name, own in names.items())
            for module, names in self._imports.items()
        ]
        yield add_use(self._driver, uses)
        lines = [under(test, [f"{spec} :: {', '.join(names)}"]) for (test, spec), names in self._declarations.items()]
        if lines:
            yield declare(self._driver, [line for group in lines for line in group])


def check_nothing_shared(driver: Routine) -> None:
    for statement in driver.find(Specification):
        if statement.mask.strip() == "save":
            message = "this makes every variable static, so threads would share those that are generated"
            raise statement.refusal("shared-state", message, "name the variables to be saved")
