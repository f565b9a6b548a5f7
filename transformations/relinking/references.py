"""What a name means once routines have moved, and the changes to USE statements, declarations and bindings."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from loki_offload.analysis import Procedure, Project, Symbol
from loki_offload.fortran import (
    Edit,
    Element,
    Expression,
    Module,
    Routine,
    Source,
    Statement,
    TypeDefinition,
    Use,
    replace,
)
from loki_offload.passes import Context
from loki_offload.transformations.relinking import interfaces
from loki_offload.transformations.relinking.decisions import Decided
from loki_offload.transformations.relinking.moves import Move
from loki_offload.transformations.relinking.text import mentions, spelt_like, words_of


class Relinking(Decided):
    """For the task on one source. `named` are the names of moved routines that its own text has."""

    def __init__(self, context: Context, source: Source, named: Collection[str]) -> None:
        super().__init__(context)
        self._source, self._named = source, set(named)

    def moved(self, routine: Routine) -> Move:
        """The move of a routine that is known to have one."""
        move = self.move(routine)
        assert move
        return move

    def mentions(self, statement: Statement, aliases: Collection[str] = ()) -> Iterator[Expression]:
        """The places where a statement has the name of a moved routine, or one of some others."""
        is_own = statement.source is self._source
        names = self._named if is_own else set(filter(self.is_moved_name, sorted(words_of([statement]))))
        return mentions(statement, names.union(aliases) if aliases else names)

    def declarations(self, statements: Collection[Statement]) -> Iterator[Edit]:
        """The changes to statements outside the routines that run."""
        for statement in statements:
            if isinstance(statement, Use):
                yield from self.follow(statement)
                continue
            for place in self.mentions(statement):
                routine = self.meant(place.key, statement)
                if routine and self.moved(routine).name != place.key and self._in_reach(routine, statement):
                    yield from self.rename(place, routine)

    def rename(self, place: Expression, routine: Routine) -> Iterator[Edit]:
        """Give a mention of a routine its new name. In a first statement, the name for C changes with it."""
        statement, name = place.statement, self.moved(routine).name
        yield replace(place, spelt_like(place.code, name))
        heads = isinstance(statement.parent, Routine) and statement.parent.header is statement
        if heads and (label := interfaces.BINDING_LABEL.search(statement.code)):
            yield replace(statement.fragment(*label.span(3)), label.group(3) + name.removeprefix(routine.name))

    def meant(self, name: str, place: Statement, called: Collection[str] = ()) -> Routine | None:
        """The moved routine that a name stands for. `called` are names known to be those of external routines."""
        meaning = self.project.lookup(name, place)
        if isinstance(meaning, Procedure):
            found = (self.external(each.name) if each.is_interface else each for each in meaning.routines)
            return next((each for each in found if each and self.move(each)), None)
        if isinstance(meaning, Symbol) and "result" in meaning.attributes and isinstance(meaning.owner, Routine):
            owner = self.external(name) if meaning.owner.is_interface else meaning.owner
            return owner if owner and self.move(owner) and name == meaning.owner.name else None
        if isinstance(meaning, Symbol) and meaning.attributes.isdisjoint(("dummy", "pointer", "imported")):
            is_procedure = "external" in meaning.attributes or (meaning.type and meaning.type.keyword == "procedure")
            return self.external(name) if is_procedure or name in called else None
        return self.external(name) if meaning is None and name in called else None

    def follows(self, use: Use) -> str | None:
        """The new name of a USE statement's module, unless it also serves code that must go on seeing the original."""
        renamed, home = self.module(use.module), use.parent
        if renamed and isinstance(home, Module):
            return renamed if self.module(home.name) or not self.is_pinned(use, home) else None
        module = self.project.scopes.module(use.module, use) if renamed else None
        return None if module and blocked_for(use, self.project) & {each.name for each in module.routines} else renamed

    def follow(self, use: Use) -> Iterator[Edit]:
        """Turn a USE of a renamed module to its new name, with the routines in its list."""
        if not (renamed := self.follows(use)):
            return
        place = next(mentions(use, {use.module}))
        yield replace(place, spelt_like(place.code, renamed))
        for item in use.items:
            remote = item.key.rpartition(">")[2]
            if move := self.move_from(use.module, remote):
                place = use.fragment(item.stop - len(remote), item.stop)
                yield replace(place, spelt_like(place.code, move.name))

    def reaches(self, name: str, module: str, place: Statement) -> bool:
        """Whether a name at a place comes from the new `module` once USE statements have followed."""
        for scope in self.project.scopes.around(place).chain():
            if isinstance(scope.owner, Module) and self.module(scope.owner.name) == module:
                return True
            uses = [use for use in scope.uses if name in use.names or not use.only]
            if any(self.module(use.module) == module and self.follows(use) for use in uses):
                return True
            if any(name in use.names for use in uses):
                break
        return False

    def _in_reach(self, routine: Routine, statement: Statement) -> bool:
        if not self.moved(routine).module:
            return statement.enclosing(Routine) is not None and routine.name not in blocked_for(statement, self.project)
        return self.reaches(routine.name, self.moved(routine).module, statement)

    def bindings(self, definition: TypeDefinition) -> Iterator[Edit]:
        for statement in (each for branch in definition.branches[1:] for each in branch.body):
            if not isinstance(statement, Statement) or not (head := re.match(r"procedure(.*::|\s)", statement.mask)):
                continue
            for found in re.compile(r"(?:[\w$]+\s*(=>)\s*)?([\w$]+)").finditer(statement.mask, head.end()):
                place, meaning = statement.fragment(*found.span(2)), self.project.scopes.around(definition)
                target = meaning.lookup(place.key)
                routine = next(filter(self.move, target.routines), None) if isinstance(target, Procedure) else None
                if routine and self.moved(routine).name != place.key:
                    name = spelt_like(place.code, self.moved(routine).name)
                    colons = "" if "::" in head.group() or found.start() > head.end() else ":: "
                    yield replace(place, name if found.group(1) else f"{colons}{place.code} => {name}")


def outermost(routine: Routine) -> Routine:
    return routine.enclosing(Routine) or routine


def blocked_for(place: Element, project: Project) -> set[str]:
    """The routines that the code around a place calls but blocks, and so goes on calling as they were."""
    routine = place if isinstance(place, Routine) else place.enclosing(Routine)
    while routine and (host := routine.enclosing(Routine)):
        routine = host
    callers = (routine, *routine.routines) if routine else ()
    invocations = (each for caller in callers for each in project.summaries.invocations(caller))
    return {target.name for each in invocations if project.excludes(each) for target in each.routines}
