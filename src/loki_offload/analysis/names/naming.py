"""Names for new variables and routines."""

from __future__ import annotations

import re

from loki_offload.analysis.project import Project
from loki_offload.fortran.units import File, Unit

MAX_NAME_LENGTH = 63
_BETWEEN_WORDS = {code: " " for code in range(128) if not re.match(r"\w", chr(code))}


class NameMaker:
    """Gives names that are new to a unit, to what it can see, and to each other."""

    def __init__(self, unit: Unit, project: Project) -> None:
        self._scope = project.scope(unit)
        file = unit.enclosing(File)
        self._taken = {
            *unit.text.lower().translate(_BETWEEN_WORDS).split(),
            *(name.lower() for name in (file.macros if file else ())),
        }

    def __call__(self, wish: str) -> str:
        stem = re.sub(r"\W+", "_", wish.lower(), flags=re.ASCII).strip("_")
        name, count = stem[:MAX_NAME_LENGTH], 1
        while name in self._taken or self._scope.lookup(name):
            count += 1
            name = f"{stem[: MAX_NAME_LENGTH - len(str(count)) - 1]}_{count}"
        self._taken.add(name)
        return name
