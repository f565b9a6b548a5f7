"""Renames what an inner scope declares, where that could capture a name which later steps write there."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Association, Symbol
from loki_offload.fortran import (
    Associate,
    Block,
    Construct,
    Constructor,
    Declaration,
    Edit,
    Expression,
    InputOutput,
    Loop,
    Reference,
    SelectType,
    Statement,
    TypeDefinition,
    builder,
    cased,
    replace,
)
from loki_offload.fortran.brackets import is_in_brackets
from loki_offload.fortran.words import implied_counters, name_places

from ..editing.additions import Additions
from ..model.device_code import Body, DeviceCode, routine_of
from ..model.skimming import assigned_name, words
from ..model.translation import index_type
from .base import Step
from .resolve_associates import may_stay


class UniqueInnerNames(Step):
    """A name then means one thing throughout a routine, so that text can be moved about in it and added to it.

    The scopes are BLOCK, an ASSOCIATE that stays, the implied DO of a constructor, and a statement function.
    """

    needs_notes = False

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for body in code.bodies:
            yield from _Renaming(body, code, additions).edits()
        yield from additions.edits()


class _Renaming:
    def __init__(self, body: Body, code: DeviceCode, additions: Additions) -> None:
        self._body, self._routine, self._code, self._additions = body, routine_of(body), code, additions
        self._project, self._columns = code.project, code.settings.dimension("horizontal", code.context).indices
        self._edits: dict[tuple[Statement, int], Edit] = {}  # by place, so that the innermost scope has the last word

    def edits(self) -> list[Edit]:
        for block in self._body.find(Block):
            for name in self._hiding(list(self._project.scope(block).symbols), block):
                self._rename_in(block, name)
        for construct in (each for each in self._body.find(Associate) if not isinstance(each, SelectType)):
            hiding = self._hiding(list(construct.selectors), construct)
            for name in hiding if hiding and may_stay(construct, self._code) else ():
                self._rename_in(construct, name)
        for statement in self._code.statements(self._body):
            if "[" in statement.mask or "(/" in statement.mask:
                self._rename_implied_indices(statement)
        if self._body is self._routine:
            self._rename_dummies_of_functions()
        return list(self._edits.values())

    def _hiding(self, names: list[str], construct: Construct) -> list[str]:
        """Those that mean something else outside, be it a variable that nothing declares."""
        lookup = self._project.lookup
        outside = [line for line in self._routine.executed if not construct.holds(line)]
        used = [(name, line) for line in outside for name in words(line.mask).intersection(names)]
        undeclared = {name for name, line in used if lookup(name, line) is None}
        return [name for name in names if name in undeclared or lookup(name, construct)]

    def _rename_in(self, construct: Block | Associate, name: str) -> None:
        new = self._additions.name(self._routine, name)
        if isinstance(construct, Associate):
            header = construct.header
            self._put(header, header.mask.rindex(name, 0, construct.selectors[name].begin), name, new)
        members = (member for definition in construct.find(TypeDefinition) for member in definition.find(Declaration))
        for statement in (
            line for line in (*construct.find(Statement), *members) if name in line.mask and not line.line.kind
        ):
            meaning = self._project.lookup(name, statement.enclosing(TypeDefinition) or statement)
            owner = meaning.construct if isinstance(meaning, Association) else getattr(meaning, "owner", None)
            for place in _places_in(statement, name) if owner is construct else ():
                self._put(statement, place, name, new)

    def _rename_implied_indices(self, statement: Statement) -> None:
        arrays = (part for whole in statement.expressions for part in whole.find(Constructor))
        loops = (loop for array in arrays if array.key.startswith(("[", "(/")) for loop in array.find(Constructor))
        for loop in dict.fromkeys(loops):
            parts = InputOutput.implied_loop(loop)
            if parts and self._may_be_written_at(index := parts[1][0].key, statement):
                self._rename_index(index, [loop])

    def _may_be_written_at(self, name: str, statement: Statement) -> bool:
        """Whether it may come with a selector, be passed on to a callee, or stand for the column."""
        meaning = self._project.lookup(name, statement)
        around = [outer.header for outer in statement.ancestors() if isinstance(outer, Associate | Loop)]
        if name in self._columns or any(name in words(header.mask) for header in around):
            return True
        has_callees = any(site.statement is statement for site in self._code.sites[self._body])
        return has_callees and isinstance(meaning, Symbol)

    def _rename_dummies_of_functions(self) -> None:
        """A local array in the definition may gain the column as a subscript."""
        scope = self._project.scope(self._routine)
        for definition in (line for line in scope.statement_functions.values() if self._routine.holds(line)):
            symbols = filter(None, map(scope.symbol, words(definition.mask)))
            if any(symbol.rank and symbol.is_local_to(self._routine) for symbol in symbols):
                counters = {*self._columns, *(assigned_name(loop.header) for loop in self._routine.find(Loop))}
                for dummy in (dummy for dummy in definition.target.operands if dummy.key in counters):
                    self._rename_index(dummy.key, list(definition.expressions))

    def _rename_index(self, name: str, scope: list[Expression]) -> None:
        statement, new = scope[0].statement, self._additions.name(self._routine, name)
        own_type = self._additions.spelt(self._routine, index_type(name, statement, self._project))
        self._additions.declare(self._routine, builder.declaration(own_type, new))
        for reference in (part for whole in scope for part in whole.find(Reference) if part.name == name):
            self._put(statement, reference.begin, name, new)

    def _put(self, statement: Statement, place: int, name: str, new: str) -> None:
        self._edits[statement, place] = replace(statement.fragment(place, place + len(name)), cased(statement, new))


def _places_in(statement: Statement, name: str) -> set[int]:
    """Where a name stands, other than as a keyword or a component. In a literal it is the kind."""
    mask, places = statement.mask, name_places(statement.mask, name)
    if statement.executable:
        wholes = statement.expressions
        named = {part.begin for whole in wholes for part in whole.find(Reference) if part.name == name}
        return named | {place for place in places if any(whole.begin <= place < whole.stop for whole in wholes)}
    entities = statement.entities if isinstance(statement, Declaration) else []
    start = entities[0].span[0] if entities else 1
    within = {place for place in places if place >= start or is_in_brackets(mask, place)}
    declared = {entity.span[0] for entity in entities if entity.name == name}
    if isinstance(statement.parent, TypeDefinition):
        return within - declared
    return within | declared | {counter.start(1) for counter in implied_counters(mask) if counter[1] == name}
