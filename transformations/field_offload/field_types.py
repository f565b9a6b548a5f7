"""The type of a field and of its elements, spelt so that a module before the driver's own can declare them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.analysis import Project, Scope, Symbol
from loki_offload.fortran import Element, Module, Routine, builder, compiled_when
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.runtime_modules import top_unit

_NAME = re.compile(r"(?<![\w.])[a-z]\w*\b(?!\s*[=(])")
_LIBRARY_TYPE = re.compile(r"field_(\d[a-z]{2})")


@plain_data
class Spelling:
    """One declaration of a type, for the builds in which the preprocessor test `compiled` holds."""

    compiled: str
    spec: str
    uses: tuple[str, ...]


@plain_data
class FieldType:
    """`tag` ends the names of the routines for it. Without `blocked`, a slab for each thread is no fault."""

    tag: str
    rank: int
    blocked: bool
    field: tuple[Spelling, ...]
    element: tuple[Spelling, ...]
    is_unseen: bool  # it comes from a FIELD API that is not among the sources


def field_type(field: Symbol, view: Symbol, rank: int, blocked: bool, driver: Routine, project: Project) -> FieldType:
    assert field.type
    unit, known = top_unit(driver), _LIBRARY_TYPE.fullmatch(field.type.name)
    definition = field.scope.derived_type(field.type.name)
    if definition and unit.holds(definition):
        message = f"`{field.type.name}` is defined beside the driver, where its helper routines cannot import it"
        raise definition.header.refusal("hidden-view", message, "move the type to a module of its own")
    is_unseen = bool(known) and definition is None and not project.sources.defining("field_module")
    own, element = (tuple(_spellings(symbol, unit, project)) for symbol in (field, view))
    return FieldType(known[1] if known else field.type.name[:40], rank, blocked, own, element, is_unseen)


def _spellings(symbol: Symbol, unit: Element, project: Project) -> Iterator[Spelling]:
    typed = [entity.declaration for entity in symbol.entities if entity.declaration.type]
    varies = len({declaration.type.code.lower() for declaration in typed if declaration.type}) > 1
    for declaration in typed if varies else typed[:1]:
        assert declaration.type
        importer = _Importer(unit, {name.lower(): text for name, text in project.scopes.macros(declaration).items()})
        keyword, bracket, rest = declaration.type.code.lower().partition("(")
        spec = keyword + bracket + importer.spelt(rest, project.scopes.of(symbol.owner))
        compiled = compiled_when([declaration.conditions], symbol.owner.conditions) if varies else ""
        yield Spelling(compiled, spec, tuple(importer.uses))


class _Importer:
    def __init__(self, unit: Element, macros: dict[str, str]) -> None:
        self._unit, self._macros = unit, macros
        self.uses: dict[str, None] = {}

    def spelt(self, text: str, scope: Scope) -> str:
        """Text with each name either imported or replaced by its definition."""
        return _NAME.sub(lambda name: self._name(name[0], scope), text)

    def _name(self, name: str, scope: Scope) -> str:
        if name in self._macros:
            return self.spelt(self._macros.pop(name).lower(), scope)
        meaning = scope.lookup(name)
        if origin := self._origin(name, scope):
            self.uses[builder.use(origin[0], [(name, origin[1])])] = None
        elif isinstance(meaning, Symbol) and (values := [e.initial for e in meaning.entities if e.initial]):
            return self.spelt(values[0].code.lower(), scope.scopes.of(meaning.owner))
        else:
            wildcards = (use for outer in scope.chain() for use in outer.uses if not use.only)
            self.uses |= dict.fromkeys(use.code.lower() for use in wildcards)
        return name

    def _origin(self, name: str, inner: Scope) -> tuple[str, str] | None:
        """A module that exports a name, and what it calls it."""
        for scope in inner.chain():
            owner = scope.owner
            exported = isinstance(owner, Module) and owner is not self._unit and scope.exports(name)
            own = (owner.name, name) if exported else None
            definition = scope.derived_type(name)
            if name in scope.symbols or (definition and definition.parent is owner):
                return own
            if listing := [use for use in scope.uses if name in use.names]:
                return own if own and listing[1:] else (listing[0].module, listing[0].names[name])
            wildcards = [use for use in scope.uses if not use.only]
            for use in wildcards:
                module = scope.scopes.module(use.module, use)
                used = scope.scopes.of(module) if module else None
                if used and used.exports(name) and (used.lookup(name) or used.derived_type(name)):
                    return use.module, name
            # Any of several unseen modules might supply it, but FIELD API has its types and kinds in these.
            usual = "field_module" if name.startswith("field_") else "parkind1" if name.startswith("jp") else ""
            if any(use.module == usual for use in wildcards):
                return usual, name
            if own and wildcards:
                return own
        return None
