"""Restates what an internal routine has from its host, so that it can stand outside."""

from __future__ import annotations

from loki_offload.analysis import Project, Scope, Symbol
from loki_offload.fortran import (
    Declaration,
    Element,
    Routine,
    Specification,
    Statement,
    Use,
    builder,
    compiled_when,
    under,
)
from loki_offload.fortran.words import names_in
from loki_offload.transformations.relinking.text import mentions, statements_in, words_of

from ..model.characters import character_length, character_type


class TiedToHost(Exception):
    """Its argument is a name that only the host can give the routine."""


class HostNames:
    """The host's USE statements, IMPLICIT rules and constants, as far as one routine needs them.

    Variables are not among them: they have become arguments. Raises TiedToHost for whatever else is left.
    """

    def __init__(self, routine: Routine, host: Routine, project: Project) -> None:
        self._routine, self._host, self._project = routine, host, project
        self._own, self._outer = project.scope(routine), project.scope(host)
        self._imports: dict[Use, dict[str, str]] = {}
        self._constants: dict[str, list[str]] = {}
        self._seen: set[str] = set()
        statements = list(statements_in(routine))
        words = words_of(statements)
        kinds = {name for statement in statements for name in names_in(statement.mask)} - words  # of literals
        for name in sorted({place.key for statement in statements for place in mentions(statement, words)} | kinds):
            if not self._gives(self._own, name):
                self._take(name)

    @property
    def uses(self) -> list[str]:
        lines = []
        for use in self._outer.uses:
            if use in self._imports:
                lines += self._as_compiled(use, builder.use(use.module, self._imports[use].items()))
            elif not use.only and not self._project.scopes.module(use.module, use):
                lines += self._as_compiled(use, use.code)  # nothing tells which names it brings
        return lines

    @property
    def implicit_rules(self) -> list[str]:
        own, outer = _implicit_statements(self._routine), _implicit_statements(self._host)
        if not outer or any("none" in each.mask for each in own):
            return []
        if own or any(self._gives(self._own, name) for each in outer for name in _kinds_in(each)):
            raise TiedToHost("implicit")
        for name in (name for each in outer for name in _kinds_in(each)):
            if self._outer.symbol(name):
                raise TiedToHost(name)  # its declaration would come too late
            self._take(name)
        return [line for each in outer for line in self._as_compiled(each, each.code)]

    @property
    def constants(self) -> list[str]:
        return [line for lines in self._constants.values() for line in lines]

    def _take(self, name: str) -> None:
        if name in self._seen or name == self._routine.name:
            return
        self._seen.add(name)
        if symbol := self._outer.symbol(name):
            self._copy(symbol)
        elif uses := [use for use in self._outer.uses if self._remote(use, name)]:
            for use in uses:
                self._imports.setdefault(use, {})[name] = self._remote(use, name)
        elif name in self._outer.types or self._has_interface(name) or self._is_shared_undeclared(name):
            raise TiedToHost(name)

    def _copy(self, constant: Symbol) -> None:
        given = [entity for entity in constant.entities if entity.initial]
        if "parameter" not in constant.attributes:
            if self._is_used(constant.name):
                raise TiedToHost(constant.name)
            return
        if len(given) != 1 or not (constant.type and given[0].initial) or constant.varies:
            raise TiedToHost(constant.name)
        own_type = character_type(constant) if character_length(constant) else constant.type.code
        entity = builder.subscripted(constant.spelling, constant.shape)
        for name in sorted(names_in(" ".join([own_type.partition("(")[2], entity, given[0].initial.code]))):
            if self._gives(self._own, name) or not self._is_constant(name):
                raise TiedToHost(constant.name)
            self._take(name)
        line = builder.declaration([own_type, "parameter"], builder.assignment(entity, given[0].initial))
        self._constants[constant.name] = self._as_compiled(given[0].declaration, line)

    def _has_interface(self, name: str) -> bool:
        return name in self._outer.procedures and not any(each.name == name for each in self._host.routines)

    def _is_constant(self, name: str) -> bool:
        symbol = self._outer.symbol(name)
        return symbol is None or "parameter" in symbol.attributes

    def _is_used(self, name: str) -> bool:
        """A variable of the host may be called like a keyword."""
        statements = (each for each in self._routine.statements if any(mentions(each, [name])))
        return any(
            isinstance(each, Declaration) or any(name in names_in(whole.key) for whole in each.expressions)
            for each in statements
        )

    def _is_shared_undeclared(self, name: str) -> bool:
        """Whether it is an implicitly typed variable that the host has too."""
        if self._outer.lookup(name) or not any(any(mentions(each, [name])) for each in self._host.statements):
            return False
        return any(each.variable.root.name == name for each in self._project.accesses(*self._routine.body))

    def _gives(self, scope: Scope, name: str) -> bool:
        is_declared = scope.symbol(name) or name in scope.types or name in scope.procedures
        return bool(is_declared) or any(self._remote(use, name) for use in scope.uses)

    def _remote(self, use: Use, name: str) -> str:
        """The module's word for a name that a USE statement brings in."""
        if name in use.names or use.only or self._project.scopes.around(use).renames(use.module, name):
            return use.names.get(name, "")
        module = self._project.scopes.module(use.module, use)
        scope = module and self._project.scope(module)
        return name if scope and scope.exports(name) and scope.lookup(name) else ""

    def _as_compiled(self, original: Element, line: str) -> list[str]:
        return under(compiled_when([original.conditions], self._routine.conditions), [line])


def _implicit_statements(routine: Routine) -> list[Statement]:
    return [each for each in routine.body if type(each) is Specification and each.mask.startswith("implicit")]


def _kinds_in(implicit: Statement) -> set[str]:
    """The names in it other than its ranges of letters."""
    return {name for name in words_of([implicit]) if len(name) > 1}
