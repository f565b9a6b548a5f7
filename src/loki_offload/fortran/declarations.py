"""Statements of the specification part."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from loki_offload.fortran.brackets import Span, closing, items, outside, trimmed
from loki_offload.fortran.conditions import Condition
from loki_offload.fortran.expressions import parse, parse_list
from loki_offload.fortran.lazy import cached_property
from loki_offload.fortran.nodes import Expression, Statement
from loki_offload.fortran.reader import KNOWN_STATEMENTS
from loki_offload.fortran.words import generic_name

TYPE_KEYWORD = re.compile(
    r"(integer|real|double\s*precision|double\s*complex|complex|logical|character|byte"
    r"|(?:type|class|procedure)(?=\s*\())\s*(\*\s*\d*\s*)?"
)
ATTRIBUTE_WORDS = (
    "dimension|allocatable|pointer|target|optional|intent|value|save|external|intrinsic|parameter|contiguous"
    "|volatile|asynchronous|protected|public|private|bind|enumerator|procedure"
)
_ATTRIBUTE = re.compile(rf"({ATTRIBUTE_WORDS})\s*")
_WORD = re.compile(r"[a-z_][\w$]*")
_USE = re.compile(r"use\s*(?:,\s*(\w+)\s*)?(?:::)?\s*([\w$]*)\s*(,\s*only\s*:)?")


class Specification(Statement):
    """A statement that declares. Those without a class of their own (IMPLICIT, DATA, FORMAT) are of this one."""

    executable = False


@dataclass(frozen=True)
class TypeSpec:
    """A declared type: `keyword` is such as real or class, and `name` is that of a derived type or interface."""

    keyword: str
    name: str
    code: str


@dataclass(eq=False, slots=True)
class Entity:
    """One name of a declaration, with what follows it."""

    declaration: Declaration
    name: str
    span: Span
    own_shape: Span | None
    initial_span: Span | None
    shape_span: Span | None = None  # its own, or that of a DIMENSION attribute
    rank: int = 0
    _shape: tuple[Expression, ...] | None = field(default=None, repr=False)
    _initial: Expression | None = field(default=None, repr=False)

    @property
    def node(self) -> Expression:
        return self.declaration.fragment(*self.span)

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """Those of its name, which may stand in a branch between the lines of its statement."""
        return self.declaration.line.conditions_at(self.span[0])

    @property
    def build_tests(self) -> frozenset[str]:
        return frozenset([condition.test for condition in self.conditions])

    @property
    def spelling(self) -> str:
        return self.declaration.code[self.span[0] : self.span[0] + len(self.name)]

    @property
    def shape(self) -> tuple[Expression, ...]:
        if self._shape is None:
            self._shape = parse_list(self.declaration, *self.shape_span) if self.shape_span else ()
        return self._shape

    @property
    def initial(self) -> Expression | None:
        if self._initial is None and self.initial_span:
            self._initial = parse(self.declaration, *self.initial_span)
        return self._initial


_EntityFields = tuple[str, Span, Span | None, Span | None, Span | None, int]


class _Layout(NamedTuple):
    """What the text of a declaration alone tells."""

    type: TypeSpec | None
    attributes: dict[str, Span | None]
    intent: str
    entities: list[_EntityFields]


class Declaration(Specification):
    """A type declaration, or an attribute statement such as `OPTIONAL :: a`, which has no type."""

    @cached_property
    def layout(self) -> _Layout:
        return _layout_of(self.code, self.mask)

    @property
    def type(self) -> TypeSpec | None:
        return self.layout.type

    @property
    def attributes(self) -> dict[str, Span | None]:
        """Each attribute, with the span of what it has in brackets."""
        return self.layout.attributes

    @property
    def sets_access(self) -> bool:
        """Whether it is a PUBLIC or PRIVATE statement."""
        spec, attributes, _, _ = self.layout
        return spec is None and ("public" in attributes or "private" in attributes)

    @cached_property
    def entities(self) -> list[Entity]:
        return [Entity(self, *fields) for fields in self.layout.entities]


class Storage(Declaration):
    """COMMON, EQUIVALENCE or NAMELIST: statements that put variables in groups."""

    @property
    def keyword(self) -> str:
        return next(word for word in ("common", "equivalence", "namelist") if self.mask.startswith(word))

    @cached_property
    def layout(self) -> _Layout:
        return _Layout(None, {self.keyword: None}, "", [])

    @cached_property
    def groups(self) -> list[tuple[str, list[Entity]]]:
        """The name of each group (empty for blank COMMON and for EQUIVALENCE) and its variables."""
        mask, start = self.mask, len(self.keyword)
        if self.keyword == "equivalence":
            return [("", read_entities(self, begin + 1, end - 1)) for begin, end in items(mask, start)]
        names = list(re.finditer(r"/\s*([\w$]*)\s*/", mask))
        starts = [("", start), *((found.group(1), found.end()) for found in names)]
        ends = [*(found.start() for found in names), len(mask)]
        return [(name, read_entities(self, begin, end)) for (name, begin), end in zip(starts, ends, strict=True)]

    @cached_property
    def entities(self) -> list[Entity]:
        return [entity for _, group in self.groups for entity in group] if self.keyword == "common" else []


class Binding(Specification):
    """PROCEDURE or GENERIC after a type's CONTAINS, or a list of procedures in an interface block."""

    @property
    def generic(self) -> bool:
        return self.mask.startswith("generic")

    @cached_property
    def targets(self) -> dict[str, list[str]]:
        """Each name, with the procedures (for GENERIC, the bindings) behind it."""
        head = re.match(r"(?:module\s*)?(?:procedure|generic|final)", self.mask)
        assert head
        colons = outside(self.mask, "::")
        text = "".join(self.mask[colons + 2 if colons >= 0 else head.end() :].split())
        if self.generic:
            name, _, specifics = text.rpartition("=>")
            return {generic_name(name): specifics.split(",")}
        interface = re.match(r"procedure\s*\(\s*([\w$]+)", self.mask)
        pairs = [item.partition("=>") for item in text.split(",")]
        return {name: [interface.group(1) if interface else target or name] for name, _, target in pairs}


class Use(Specification):
    @cached_property
    def _head(self) -> re.Match[str]:
        head = _USE.match(self.mask)
        assert head
        return head

    @cached_property
    def module(self) -> str:
        return self._head.group(2)

    @cached_property
    def only(self) -> bool:
        return self._head.group(3) is not None

    @cached_property
    def items(self) -> list[Expression]:
        """The entries of its ONLY or rename list."""
        return [self.fragment(*span) for span in items(self.mask, self._head.end())]

    @cached_property
    def names(self) -> dict[str, str]:
        """For each listed local name, the name in the module."""
        return dict(_renames(self.mask, self._head.end()))


@lru_cache(maxsize=KNOWN_STATEMENTS // 4)
def _renames(mask: str, start: int) -> tuple[tuple[str, str], ...]:
    pairs = ("".join(mask[slice(*span)].split()).partition("=>") for span in items(mask, start))
    return tuple((generic_name(local), generic_name(remote or local)) for local, _, remote in pairs)


@lru_cache(maxsize=KNOWN_STATEMENTS // 4)
def _layout_of(code: str, mask: str) -> _Layout:
    spec, attributes, listed = _parts_of(code, mask)
    intent = "".join(mask[slice(*span)].split()) if (span := attributes.get("intent")) else ""
    return _Layout(spec, attributes, intent, _entities_in(mask, *listed, attributes.get("dimension")))


def _parts_of(code: str, mask: str) -> tuple[TypeSpec | None, dict[str, Span | None], Span]:
    """The type, the attributes and the span of the entities."""
    colons = outside(mask, "::")
    attributes: dict[str, Span | None] = {}
    spec, position = _type_at(code, mask, 0)
    if spec is None and (word := _ATTRIBUTE.match(mask)):
        position = word.end()
        if word.group(1) == "parameter":
            return None, {"parameter": None}, (position + 1, closing(mask, position))
        attributes[word.group(1)] = None
        if word.group(1) in ("intent", "bind") and mask.startswith("(", position):
            attributes[word.group(1)] = (position + 1, closing(mask, position))
            position = closing(mask, position) + 1
    elif spec is None and colons >= 0:
        position = items(mask, 0, colons)[0][1]
        spec = TypeSpec("macro", "", code[:position])
    for start, end in items(mask, position, max(colons, position)):
        opening = mask.find("(", start, end)
        attributes[mask[start : opening if opening >= 0 else end].strip()] = (
            (opening + 1, end - 1) if opening >= 0 else None
        )
    return spec, attributes, (colons + 2 if colons >= 0 else position, len(mask))


def read_type(statement: Statement, start: int) -> tuple[TypeSpec | None, int]:
    """The type that starts at an index, if one does, and the index after it."""
    return _type_at(statement.code, statement.mask, start)


def _type_at(code: str, mask: str, start: int) -> tuple[TypeSpec | None, int]:
    found = TYPE_KEYWORD.match(mask, start)
    if not found:
        return None, start
    keyword, end, name = "".join(found.group(1).split()), found.end(), ""
    if mask.startswith("(", end):
        opening, end = end, closing(mask, end) + 1
        if keyword in ("type", "class", "procedure"):
            name = mask[opening + 1 : end - 1].partition("(")[0].strip()
    return TypeSpec(keyword, name, code[start:end].rstrip()), end


def read_entities(declaration: Declaration, start: int, end: int) -> list[Entity]:
    return [Entity(declaration, *fields) for fields in _entities_in(declaration.mask, start, end, None)]


def _entities_in(mask: str, start: int, end: int, dimension: Span | None) -> list[_EntityFields]:
    entities = []
    for begin, stop in items(mask, start, end):
        name = _WORD.match(mask, begin, stop)
        if not name:
            continue
        after = trimmed(mask, name.end(), stop)[0]
        shape = (after + 1, closing(mask, after)) if mask.startswith("(", after, stop) else None
        sign = outside(mask, "=", after, stop)
        initial = (sign + 1 + mask.startswith(">", sign + 1), stop) if sign >= 0 else None
        bounds = shape or dimension
        rank = _rank(mask[slice(*bounds)]) if bounds else 0
        entities.append((name.group(), (begin, stop), shape, initial, bounds, rank))
    return entities


def _rank(bounds: str) -> int:
    return len(items(bounds)) if "(" in bounds or "[" in bounds else bounds.count(",") + 1
