"""The variables that FieldOffload adds to a driver, shared between its regions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from loki_offload.analysis import NameMaker
from loki_offload.fortran import Edit, Routine, Statement, compiled_when, declare, under
from loki_offload.transformations.field_offload.views import squeezed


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
