"""What the decisions about a whole call tree need to know of each file, as plain data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field, replace
from typing import NamedTuple

from loki_offload.analysis import Project, with_included
from loki_offload.fortran import File, Module, Routine, Unit, Use
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.relinking.text import is_access_list, statements_in, words_of


class Import(NamedTuple):
    """A USE statement. `names` are pairs of a local name and the name in the module."""

    module: str
    only: bool
    names: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, use: Use) -> Import:
        return cls(use.module, use.only, tuple(use.names.items()))


@plain_data
class Outline:
    """A file, module or routine, with those directly in it as `parts`. The other fields leave the parts out.

    Long lists of words are joined by blanks, which takes a tenth of the memory.
    """

    address: str
    name: str
    kind: str  # `file`, `module`, or that of a routine
    header: tuple[int, int]  # its span
    is_conditional: bool  # whether it starts and ends in different preprocessor branches
    parts: list[Outline]
    imports: list[Import]
    needed_modules: list[str]
    executed_words: str
    other_words: str
    # The rest is for modules alone.
    imported_words: str = ""
    specified_words: str = ""  # of its declarations, types and interface blocks
    declared_names: str = ""
    is_public: bool = True
    access_exceptions: list[str] = field(default_factory=list)

    def walk(self) -> Iterator[Outline]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def words(self) -> set[str]:
        """Every name in its statements and those of its parts."""
        return {word for each in self.walk() for word in f"{each.executed_words} {each.other_words}".split()}

    def top_units(self) -> Iterator[Outline]:
        """The modules of a file and its routines, other than internal ones."""
        for unit in self.parts:
            yield from (unit, *unit.parts) if unit.kind == "module" else (unit,)
        if self.imports:
            yield self  # a main program without a PROGRAM statement

    def exports(self, name: str) -> bool:
        return self.is_public != (name in self.access_exceptions)


def outline_of(address: str, project: Project) -> Outline:
    return _outline(project.scopes.unit(address), address, project)


def _outline(unit: Unit, address: str, project: Project) -> Outline:
    inner = unit.body if isinstance(unit, File) else unit.routines
    parts = dict.fromkeys(each for each in inner if isinstance(each, Routine | Module))
    nested = (each for each in unit.find(Unit) if each is not unit and each not in parts)
    statements = [*unit.statements, *(statement for each in nested for statement in statements_in(each))]
    uses = [each for each in unit.statements if isinstance(each, Use)]
    outline = Outline(
        address,
        unit.name,
        unit.signature.kind if isinstance(unit, Routine) else "file",
        (unit.header.start, unit.header.end),
        unit.conditions != unit.last.conditions,
        [_outline(part, project.scopes.address(part), project) for part in parts],
        [Import.of(use) for use in uses],
        [each.module for each in statements if isinstance(each, Use)],
        _joined(words_of(each for each in statements if each.executable)),
        _joined(words_of(each for each in statements if not each.executable)),
    )
    if not isinstance(unit, Module):
        return outline
    scope = project.scope(unit)
    declared, is_public = {*scope.symbols, *scope.procedures, *scope.types}, scope.exports("")
    named = declared | words_of(with_included(unit.statements, scope))
    specifying = (each for each in statements if not (isinstance(each, Use) or each.line.kind or is_access_list(each)))
    return replace(
        outline,
        kind="module",
        needed_modules=[*filter(None, [unit.extends]), *outline.needed_modules],
        imported_words=_joined(words_of(uses)),
        specified_words=_joined(words_of(specifying)),
        declared_names=_joined(declared),
        is_public=is_public,
        access_exceptions=sorted(name for name in named if scope.exports(name) != is_public),
    )


def _joined(words: set[str]) -> str:
    return " ".join(sorted(words))
