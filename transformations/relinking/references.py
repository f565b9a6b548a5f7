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
        self._source, self._named, self.report = source, set(named), context.report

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
                yield from self.rename_in_reach(place)

    def rename_in_reach(self, place: Expression) -> Iterator[Edit]:
        """Give a mention of a moved routine the new name, if that is known there."""
        routine = self.meant(place.key, place.statement)
        if routine and self.moved(routine).name != place.key and self._in_reach(routine, place.statement):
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
            return renamed if self.module(home.name) or self.is_turned(use, home) else None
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
            if move := self._move_behind(use, remote):
                for place in filter(item.holds, mentions(use, {remote})):  # both sides of `kernel => kernel`
                    yield replace(place, spelt_like(place.code, move.name))

    def _move_behind(self, use: Use, name: str) -> Move | None:
        """For a name that the module of a USE has, itself or from another one, and that changes there."""
        if (move := self.move_from(use.module, name)) or not self.is_moved_name(name):
            return move
        module = self.project.scopes.module(use.module, use)
        if module is None or not (scope := self.project.scope(module)).exports(name):
            return None
        plainly = (each for each in scope.uses if not scope.renames(each.module, name) and self.follows(each))
        giving = (each for each in plainly if each.names.get(name, "" if each.only else name) == name)
        return next(filter(None, (self._move_behind(each, name) for each in giving)), None)

    def reaches(self, name: str, module: str, place: Statement) -> bool:
        """Whether a name at a place comes from the new `module` once USE statements have followed."""
        for scope in self.project.scopes.around(place).chain():
            if isinstance(scope.owner, Module) and self.module(scope.owner.name) == module:
                return True
            uses = [use for use in scope.uses if name in use.names or not use.only]
            if any(self.follows(use) and module in self._homes(use, name) for use in uses):
                return True
            if any(name in use.names for use in uses):
                break
        return False

    def _homes(self, use: Use, name: str) -> Iterator[str | None]:
        yield self.module(use.module)
        if move := self._move_behind(use, use.names.get(name, name)):
            yield move.module

    def _in_reach(self, routine: Routine, statement: Statement) -> bool:
        if self.moved(routine).module:
            return self.reaches(routine.name, self.moved(routine).module, statement)
        if any(isinstance(each, Routine) and not each.is_interface for each in statement.ancestors()):
            return routine.name not in blocked_for(statement, self.project)
        # In a module, only a generic needs the new name of an external routine: callers get their own interfaces.
        home = statement.enclosing(Module)
        named = self.project.scope(home).procedures.items() if home and self.module(home.name) else ()
        generics = (generic for name, generic in named if self.copies_of(name, generic))
        return any(name == routine.name for generic in generics for _, name in generic.specifics)

    def bindings(self, definition: TypeDefinition) -> Iterator[Edit]:
        """The changes to a type's bindings, finalisers and procedure pointers."""
        for statement in definition.statements:
            if not (head := re.match(r"(?:final|procedure(?:\s*\(\s*([\w$]+))?)(?:.*::|\s)", statement.mask)):
                continue
            if head[1] and (name := self._bound_name(place := statement.fragment(*head.span(1)), definition)):
                yield replace(place, name)
            for found in re.compile(r"(?:[\w$]+\s*(=>)\s*)?([\w$]+)").finditer(statement.mask, head.end()):
                place, is_target = statement.fragment(*found.span(2)), found[1] or head[0].startswith("final")
                if (is_target or not head[1]) and (name := self._bound_name(place, definition)):
                    colons = "" if "::" in head[0] or found.start() > head.end() else ":: "
                    yield replace(place, name if is_target else f"{colons}{place.code} => {name}")

    def _bound_name(self, place: Expression, definition: TypeDefinition) -> str:
        target = self.project.scopes.around(definition).lookup(place.key)
        routine = next(filter(self.move, target.routines), None) if isinstance(target, Procedure) else None
        name = self.moved(routine).name if routine else place.key
        return "" if name == place.key else spelt_like(place.code, name)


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
