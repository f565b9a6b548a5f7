"""The variables that FieldOffload adds to a driver, shared between its regions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from loki_offload.analysis import NameMaker, Project, Symbol
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Edit, Routine, Statement, compiled_when, declare, under
from loki_offload.transformations.syntax import squeezed

_INTRINSIC = re.compile(r"(?<![\w%])(allocated|associated|huge|int|is_contiguous|kind|[lu]bound|max|min|mod|present)\(")


class DriverVariables:
    def __init__(self, driver: Routine, new_name: NameMaker, prefix: str) -> None:
        self.driver, self.new_name, self.prefix = driver, new_name, prefix
        self._names: dict[str, str] = {}
        self._declared: dict[str, tuple[str, list[Statement]]] = {}

    def named(self, key: str, wish: str) -> str:
        """The same new name whenever the key is the same."""
        if squeezed(key) not in self._names:
            self._names[squeezed(key)] = self.new_name(wish)
        return self._names[squeezed(key)]

    def add(self, name: str, declaration: str, users: Iterable[Statement]) -> None:
        """Declare a variable in the builds that compile any of its users."""
        self._declared.setdefault(name, (declaration, []))[1].extend(users)

    def declarations(self) -> Iterator[Edit]:
        by_build: dict[str, list[str]] = {}
        for declaration, users in self._declared.values():
            compiled = compiled_when((user.conditions for user in users), self.driver.conditions)
            by_build.setdefault(compiled, []).append(declaration)
        if by_build:
            yield declare(self.driver, [line for test, lines in by_build.items() for line in under(test, lines)])


def shadowed_intrinsics(edits: Iterable[Edit], driver: Routine, project: Project) -> Iterator[Diagnostic]:
    """An error for each variable that hides an intrinsic function from the new statements."""
    for name in sorted({name for edit in edits for name in _INTRINSIC.findall(edit.text.lower())}):
        symbol = project.scope(driver).lookup(name)
        is_variable = isinstance(symbol, Symbol) and symbol.entities and "intrinsic" not in symbol.attributes
        if isinstance(symbol, Symbol) and is_variable and not _applies(driver, name):
            message = f"this hides the intrinsic `{name.upper()}`, which the new statements of the driver need"
            yield symbol.entities[0].declaration.error("hidden-intrinsic", message, "rename the variable")


def _applies(driver: Routine, name: str) -> bool:
    """Whether the driver subscripts or calls a name itself, so that new text may merely repeat that."""
    return any(re.search(rf"(?<![\w%]){name}\s*\(", each.mask) for each in driver.statements if each.executable)
