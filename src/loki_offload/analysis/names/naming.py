"""Names for new variables and routines."""

from __future__ import annotations

import re
from functools import cached_property

from loki_offload.analysis.project import Project
from loki_offload.fortran.units import File, Unit

MAX_NAME_LENGTH = 63
_FEW_NAMES = 50
_BETWEEN_WORDS = {code: " " for code in range(128) if not re.match(r"\w", chr(code))}


class NameMaker:
    """Gives names that are new to a unit, to what it can see, and to each other."""

    def __init__(self, unit: Unit, project: Project) -> None:
        self._scope = project.scope(unit)
        file = unit.enclosing(File)
        self._text = unit.text.lower()
        self._taken = {name.lower() for name in (file.macros if file else ())}

    @cached_property
    def _words(self) -> set[str]:
        return set(self._text.translate(_BETWEEN_WORDS).split())

    def _is_in_text(self, name: str) -> bool:
        """A search of the text pays for a few names, most of which are nowhere in it."""
        return (len(self._taken) > _FEW_NAMES or name in self._text) and name in self._words

    def __call__(self, wish: str) -> str:
        stem = re.sub(r"\W+", "_", wish.lower(), flags=re.ASCII).strip("_")
        name, count = stem[:MAX_NAME_LENGTH], 1
        while name in self._taken or self._is_in_text(name) or self._scope.lookup(name):
            count += 1
            name = f"{stem[: MAX_NAME_LENGTH - len(str(count)) - 1]}_{count}"
        self._taken.add(name)
        return name
