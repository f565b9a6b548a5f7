"""Configurations that extend the user's with other options for the steps of its pipelines."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import NamedTuple

from loki_offload.diagnostics import Diagnostic, refuse_on_errors
from loki_offload.passes import Transformation
from loki_offload.scheduler.config import Configuration
from loki_offload.scheduler.config.files import BUNDLED
from loki_offload.scheduler.config.options import option_types
from loki_offload.scheduler.config.printing import as_yaml
from loki_offload.scheduler.config.steps import WRITER
from loki_offload.scheduler.config.tree import Value, merged
from loki_offload.scheduler.config.yaml_reader import read_yaml
from loki_offload.tuning.space import AS_CONFIGURED


class _Step(NamedTuple):
    """An element of a pipeline's list, with the pass that it makes."""

    listed: Value
    built: Transformation | None

    @property
    def name(self) -> str:
        return next(iter(self.listed.table), self.listed.text or "")

    @property
    def is_lokis(self) -> bool:
        return type(self.built).__module__.startswith("loki_offload.loki_bridge")

    @property
    def options(self) -> list[str]:
        return list(option_types(type(self.built))) if is_dataclass(self.built) and not self.is_lokis else []

    def option_for(self, setting: str) -> str | None:
        """`OPTION` goes to each step that has it, and `STEP.OPTION` to one. Only Loki knows the options of its own."""
        step, _, option = setting.rpartition(".")
        if step and step.lower() != self.name.lower():
            return None
        found = next((each for each in self.options if each.lower() == option.lower().replace("-", "_")), None)
        return option if step and self.is_lokis else found


class Pipelines:
    """Those that a run uses."""

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._steps = {mode: list(_steps_of(mode, configuration)) for mode in configuration.pipelines}

    @property
    def options(self) -> set[str]:
        return {option for steps in self._steps.values() for step in steps for option in step.options}

    def has(self, setting: str) -> bool:
        return any(step.option_for(setting) for steps in self._steps.values() for step in steps)

    def values_of(self, option: str) -> list[object]:
        """What the configuration gives each step that has this option."""
        return [
            getattr(step.built, option) for steps in self._steps.values() for step in steps if option in step.options
        ]

    def extended(self, settings: Mapping[str, str], path: Path, portable: bool = False) -> str:
        """The text of a file at `path`. A list replaces the one that it extends, so it names all the steps again.

        A `portable` one can move with the project. With any other, messages name the user's files plainly.
        """
        tree = self._configuration.tree
        chosen = {name: _parsed(text, path) for name, text in settings.items() if text != AS_CONFIGURED}
        pipelines = {
            mode: replace(tree, data={"transformations": replace(tree, data=[_with(chosen, step) for step in steps])})
            for mode, steps in self._steps.items()
        }
        base = self._base_from(path) if portable else str(self._configuration.files[0].absolute())
        sections = {"extends": replace(tree, data=base), "pipelines": replace(tree, data=pipelines)}
        return as_yaml(replace(tree, data=sections), {})

    def _base_from(self, path: Path) -> str:
        base = self._configuration.files[0]
        if base.parent == BUNDLED:  # where the package lies differs from machine to machine
            return f"{BUNDLED.name}/{base.name}"
        return os.path.relpath(base.parent.resolve() / base.name, path.parent.resolve())


def _steps_of(mode: str, configuration: Configuration) -> Iterator[_Step]:
    entry = configuration.tree.table["pipelines"].table[mode]
    listed = entry.table.get("transformations") if isinstance(entry.data, dict) else entry
    built = iter(configuration.pipelines[mode].steps())
    for each in listed.items if listed else ():
        yield _Step(each, None if each.text == WRITER else next(built))


def _parsed(text: str, path: Path) -> Value:
    problems: list[Diagnostic] = []
    value = read_yaml(text, path, problems)
    refuse_on_errors(problems)
    return value


def _with(chosen: Mapping[str, Value], step: _Step) -> Value:
    given = step.listed.table.get(step.name, replace(step.listed, data={}))
    own = {option: _anchored(value, getattr(step.built, option, None)) for option, value in given.table.items()}
    new = {option: value for name, value in chosen.items() if (option := step.option_for(name))}
    if not (own or new):
        return step.listed
    return replace(step.listed, data={step.name: merged(replace(given, data=own), replace(given, data=new))})


def _anchored(value: Value, converted: object) -> Value:
    """A relative path starts at the file that holds it, and this is going into another."""
    if isinstance(converted, Path):
        return Value(str(converted.absolute()), value.location)
    if isinstance(converted, tuple | list) and any(isinstance(each, Path) for each in converted):
        return replace(value, data=[_anchored(*pair) for pair in zip(value.items, converted, strict=True)])
    return value
