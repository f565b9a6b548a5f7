"""Where routines go, and under which names."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from loki_offload.analysis import MAX_NAME_LENGTH, name_of
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.relinking.survey import Survey


@plain_data
class Move:
    """The new home and name of a routine, in lower case. An external routine has no module."""

    module: str
    name: str


def check_suffix(option: str, suffix: str) -> None:
    if not re.fullmatch(r"\w{1,40}", suffix, re.ASCII):
        raise ValueError(f"`{option}` becomes part of Fortran names: give 1 to 40 letters, digits or underscores")


def carry_settings(survey: Survey, moves: Mapping[str, Move]) -> None:
    """Let later steps find what the configuration says of a routine under its new name as well."""
    selection = survey.project.selection
    routines = dict(selection.routines)
    for routine, move in moves.items():
        for each in survey.outline(routine).walk():
            if own := [name for name in (each.name, name_of(each.address)) if name in selection.routines]:
                inner = name_of(each.address).removeprefix(name_of(routine))
                keys = {key: value for name in own for key, value in selection.routines[name].items()}
                routines[f"{move.module}#{move.name}{inner}"] = keys
    survey.project.selection = replace(selection, routines=routines)


class GlobalNames:
    """Gives names that no module or routine has, and that the code of the call tree does not use."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._taken = {word for file in survey.files for word in survey.outline(file).words()}
        self._given: dict[str, str] = {}

    def __call__(self, key: str, stem: str, suffix: str) -> str:
        """`stem` and `suffix` joined, the same each time for one key."""
        count = 1
        while key not in self._given:
            ending = (str(count) if count > 1 else "") + suffix.lower()
            name = stem[: MAX_NAME_LENGTH - len(ending)] + ending
            if name not in self._taken and not self._survey.defining(name):
                self._taken.add(name)
                self._given[key] = name
            count += 1
        return self._given[key]
