"""What a name means once routines have moved, and the changes to USE statements, declarations and bindings."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field

from loki_offload.analysis import Procedure, Project, Symbol
from loki_offload.fortran import (
    Edit,
    Element,
    Expression,
    Module,
    Routine,
    Statement,
    TypeDefinition,
    Use,
    replace,
)
from loki_offload.transformations.relinking import interfaces
from loki_offload.transformations.relinking.moves import Move
from loki_offload.transformations.relinking.text import mentions, spelt_like


@dataclass
class Relinking:
    """`modules` are renamed as a whole, and `follows` tells which USE statements go with them.

    `dropped` are the parts of those modules that stay behind in the original.
    """

    project: Project
    moves: Mapping[Routine, Move]
    modules: Mapping[str, str] = field(default_factory=dict)
    follows: Callable[[Use], bool] = lambda _: False
    dropped: Collection[Element] = ()
    imported: set[Routine] = field(default_factory=set)  # moved routines that a new USE statement names

    def __post_init__(self) -> None:
        self.externals = {each.name: each for each in self.moves if not isinstance(each.parent, Module)}

    def declarations(self, statements: Collection[Statement]) -> Iterator[Edit]:
        """The changes to statements outside the routines that run."""
        for statement in statements:
            if isinstance(statement, Use):
                yield from self.follow(statement)
                continue
            for place in mentions(statement, {routine.name for routine in self.moves}):
                routine = self.meant(place.key, statement)
                if routine and self.moves[routine].name != place.key and self._in_reach(routine, statement):
                    yield from self.rename(place, routine)

    def rename(self, place: Expression, routine: Routine) -> Iterator[Edit]:
        """Give a mention of a routine its new name. In a first statement, the name for C changes with it."""
        statement, name = place.statement, self.moves[routine].name
        yield replace(place, spelt_like(place.code, name))
        heads = isinstance(statement.parent, Routine) and statement.parent.header is statement
        if heads and (label := interfaces.BINDING_LABEL.search(statement.code)):
            yield replace(statement.fragment(*label.span(3)), label.group(3) + name.removeprefix(routine.name))

    def meant(self, name: str, place: Statement, called: Collection[str] = ()) -> Routine | None:
        """The moved routine that a name stands for. `called` are names known to be those of external routines."""
        meaning = self.project.lookup(name, place)
        if isinstance(meaning, Procedure):
            found = (self.externals.get(each.name) if each.is_interface else each for each in meaning.routines)
            return next((each for each in found if each in self.moves), None)
        if isinstance(meaning, Symbol) and "result" in meaning.attributes and isinstance(meaning.owner, Routine):
            owner = self.externals.get(name) if meaning.owner.is_interface else meaning.owner
            return owner if owner in self.moves and name == meaning.owner.name else None
        if isinstance(meaning, Symbol) and meaning.attributes.isdisjoint(("dummy", "pointer", "imported")):
            is_procedure = "external" in meaning.attributes or (meaning.type and meaning.type.keyword == "procedure")
            return self.externals.get(name) if is_procedure or name in called else None
        return self.externals.get(name) if meaning is None and name in called else None

    def follow(self, use: Use) -> Iterator[Edit]:
        """Turn a USE of a renamed module to its new name, with the routines in its list."""
        if not self.follows(use):
            return
        place = next(mentions(use, {use.module}))
        yield replace(place, spelt_like(place.code, self.modules[use.module]))
        moved = {each.name: move.name for each, move in self.moves.items() if move.module == self.modules[use.module]}
        for item in use.items:
            if (remote := item.key.rpartition(">")[2]) in moved:
                place = use.fragment(item.stop - len(remote), item.stop)
                yield replace(place, spelt_like(place.code, moved[remote]))

    def reaches(self, name: str, module: str, place: Statement) -> bool:
        """Whether a name at a place comes from the new `module` once USE statements have followed."""
        for scope in self.project.scopes.around(place).chain():
            if isinstance(scope.owner, Module) and self.modules.get(scope.owner.name) == module:
                return True
            uses = [use for use in scope.uses if name in use.names or not use.only]
            if any(self.modules.get(use.module) == module and self.follows(use) for use in uses):
                return True
            if any(name in use.names for use in uses):
                break
        return False

    def _in_reach(self, routine: Routine, statement: Statement) -> bool:
        if routine.name in self.externals and not self.moves[routine].module:
            return statement.enclosing(Routine) is not None and routine.name not in blocked_for(statement, self.project)
        return self.reaches(routine.name, self.moves[routine].module, statement)

    def bindings(self, definition: TypeDefinition) -> Iterator[Edit]:
        for statement in (each for branch in definition.branches[1:] for each in branch.body):
            if not isinstance(statement, Statement) or not (head := re.match(r"procedure(.*::|\s)", statement.mask)):
                continue
            for found in re.compile(r"(?:[\w$]+\s*(=>)\s*)?([\w$]+)").finditer(statement.mask, head.end()):
                place, meaning = statement.fragment(*found.span(2)), self.project.scopes.around(definition)
                target = meaning.lookup(place.key)
                routine = (
                    next((r for r in target.routines if r in self.moves), None)
                    if isinstance(target, Procedure)
                    else None
                )
                if routine and self.moves[routine].name != place.key:
                    name = spelt_like(place.code, self.moves[routine].name)
                    colons = "" if "::" in head.group() or found.start() > head.end() else ":: "
                    yield replace(place, name if found.group(1) else f"{colons}{place.code} => {name}")


def blocked_for(place: Element, project: Project) -> set[str]:
    """The routines that the code around a place calls but blocks, and so goes on calling as they were."""
    routine = place if isinstance(place, Routine) else place.enclosing(Routine)
    while routine and (host := routine.enclosing(Routine)):
        routine = host
    callers = (routine, *routine.routines) if routine else ()
    invocations = (each for caller in callers for each in project.summaries.invocations(caller))
    return {target.name for each in invocations if project.excludes(each) for target in each.routines}
