"""Points the calls of a routine at routines that have moved."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from loki_offload.analysis import Invocation, NameMaker, Procedure, Scope, Symbol, macro_text, routines_behind
from loki_offload.fortran import (
    Edit,
    Expression,
    Include,
    Keyword,
    Module,
    Routine,
    Statement,
    TypeDefinition,
    Unit,
    Unknown,
    Use,
    add_use,
    compiled_when,
    declare,
    remove,
    replace,
    replace_lines,
    under,
)
from loki_offload.fortran.brackets import is_in_brackets
from loki_offload.transformations.relinking import interfaces
from loki_offload.transformations.relinking.references import Relinking, blocked_for, outermost
from loki_offload.transformations.relinking.text import mentions, spelt_like, units_in, without


def relink(unit: Unit, relinking: Relinking) -> Iterator[Edit]:
    """The changes to a routine, interface block or type, and to all that it holds."""
    for inner in units_in(unit):
        if isinstance(inner, TypeDefinition):
            yield from relinking.bindings(inner)
        elif isinstance(inner, Routine) and not inner.is_interface:
            yield from _Caller(inner, relinking).edits()
        else:
            yield from relinking.declarations(inner.statements)


class _Caller:
    """The changes to one routine's own statements."""

    def __init__(self, routine: Routine, relinking: Relinking) -> None:
        self.routine, self.all, self.project = routine, relinking, relinking.project
        self.scope = self.project.scope(routine)
        self.invocations = [call for call in self.project.summaries.invocations(routine) if not call.implicit]
        self.macros = self.project.scopes.macros(routine.last)
        self.blocked = blocked_for(routine, self.project)
        self.places: dict[tuple[Statement, int], tuple[Expression, Routine]] = {}
        self.unreached: dict[Routine, list[Expression]] = {}
        self.generics: dict[tuple[str, str], list[Expression]] = {}

    def edits(self) -> Iterator[Edit]:
        for invocation in self.invocations:
            if targets := [each for each in invocation.routines if self._moves(each)]:
                yield from self._call(invocation, targets)
        family = (outermost(self.routine), *outermost(self.routine).routines)
        called = {
            each.name for caller in family for each in self.project.summaries.invocations(caller) if each.routines
        }
        aliases = {n for scope in self.scope.chain() for u in scope.uses for n in u.names if u.names[n] != n}
        own = {self.routine.name} if self.all.move(self.routine) else set()
        for statement in self.project.summaries.statements(self.routine):
            if isinstance(statement, Use):
                yield from self.all.follow(statement)
            elif not statement.line.kind or interfaces.names_routine(statement):
                for place in self.all.mentions(statement, aliases):
                    routine = self.all.meant(place.key, statement, called | own)
                    is_macro = isinstance(statement, Unknown) and not place.begin and place.code in self.macros
                    if routine and self._moves(routine) and not is_macro:
                        self.places.setdefault((statement, place.begin), (place, routine))
            elif statement.line.kind != "#" and (self.routine.is_function or statement.mask.startswith("declare")):
                # A result in a clause, or DECLARE SIMD.
                for place in (each for each in mentions(statement, own) if is_in_brackets(statement.mask, each.begin)):
                    self.places[statement, place.begin] = place, self.routine
        for place, routine in self.places.values():
            if not self._is_reached(place, routine):
                self.unreached.setdefault(routine, []).append(place)
            elif place.key == routine.name != self.all.moved(routine).name:
                yield from self.all.rename(place, routine)
        yield from self._introduce()
        for statement in (each for each in self.routine.statements if self.macros and each.executable):
            self._check_macros(statement)

    def _check_macros(self, statement: Statement) -> None:
        own = {word.lower() for word in re.findall(r"\w+", statement.code) if word not in self.macros}
        hidden = set(re.findall(r"\w+", macro_text(statement, self.macros).lower())) - own
        for name in filter(self.all.is_moved_name, sorted(hidden)):
            routine = self.all.meant(name, statement, {name})
            is_reached = routine and self.all.moved(routine).name == name and routine in self.unreached
            if routine and self._moves(routine) and not is_reached:
                message = f"a macro names `{name}` here, and goes on meaning the original"
                self.all.report(statement.warning("cannot-rename", message, "pass --cpp"))

    def _moves(self, routine: Routine) -> bool:
        together = isinstance(routine.parent, Module) and routine.parent.holds(self.routine)
        return bool(self.all.move(routine)) and (together or routine.name not in self.blocked)

    def _call(self, invocation: Invocation, targets: list[Routine]) -> Iterator[Edit]:
        reference, last = invocation.reference, invocation.reference.parts[-1]
        statement = reference.statement
        place = statement.fragment(reference.begin, last.name_stop)
        meaning = None if invocation.object else self.project.lookup(last.name, statement)
        generic = isinstance(meaning, Procedure) and bool(meaning.specifics)
        if invocation.object and (definition := invocation.object.type):
            if self.all.is_copied(definition):
                return
        elif isinstance(meaning, Procedure) and generic:
            if all(self._can_turn(self.project.scope(scope.owner), name) for scope, name in meaning.specifics):
                self._note_local_specifics(meaning)
                return
            if homes := self.all.copies_of(last.name, meaning):
                if not self.all.reaches(last.name, homes[0], statement) or self._sees_original(invocation, targets):
                    self.generics.setdefault((homes[0], last.name), []).append(place)
                return
        if len({each.qualified_name for each in invocation.routines}) > 1:
            message = f"`{invocation.name}` may reach several routines, so it cannot be turned to their new names"
            raise place.refusal("unclear-callee", message, "call the specific routine by its own name")
        if invocation.object or generic:
            self.unreached.setdefault(targets[0], []).append(place)
            yield from _object_as_argument(invocation)
        else:
            self.places[statement, place.begin] = place, targets[0]

    def _sees_original(self, call: Invocation, targets: list[Routine]) -> bool:
        """Whether a module that keeps its USE statements hands on the same generic, with the old routines."""
        scopes, name = self.project.scopes, call.name
        uses = (use for scope in scopes.around(call.reference.statement).chain() for use in scope.uses)
        for use in (use for use in uses if (name in use.names or not use.only) and not self.all.follows(use)):
            module = scopes.module(use.module, use)
            meaning = scopes.of(module).lookup(use.names.get(name, name)) if module else None
            if isinstance(meaning, Procedure) and targets[0] in routines_behind(meaning, scopes):
                return True
        return False

    def _can_turn(self, scope: Scope, specific: str) -> bool:
        """Whether a routine's generic will reach the moved specific. No edit is made in an included file."""
        bodies = scope.procedures.get(specific, Procedure()).routines
        routine = self.all.external(specific)
        is_wrapped = routine and self.all.moved(routine).module
        is_editable = all(body.source is self.routine.source for body in bodies if body.is_interface)
        return isinstance(scope.owner, Routine) and is_editable and (scope is self.scope or not is_wrapped)

    def _note_local_specifics(self, generic: Procedure) -> None:
        """A generic interface of the routine's own needs each specific that now comes from a module."""
        for scope, name in generic.specifics:
            routine = self.all.external(name)
            if scope is self.scope and routine and self._moves(routine) and self.all.moved(routine).module:
                self.unreached.setdefault(routine, [])

    def _is_reached(self, place: Expression, routine: Routine) -> bool:
        """Whether the new name is known at a place without a new USE or interface."""
        move = self.all.moved(routine)
        if routine.holds(self.routine):
            return True
        if move.module:
            return self.all.reaches(place.key, move.module, place.statement)
        meaning = self.project.lookup(place.key, place.statement)
        if isinstance(meaning, Procedure):
            return all(outermost(self.routine).holds(body) for body in meaning.routines)
        if isinstance(meaning, Symbol):
            return all(outermost(self.routine).holds(entity.declaration) for entity in meaning.entities)
        hosts = {self.routine, outermost(self.routine)}
        return not any(interfaces.replaceable_includes(host, {routine.name}, self.project) for host in hosts)

    def _introduce(self) -> Iterator[Edit]:
        """Make known the routines that were not, and withdraw what stood for them before."""
        if not self.unreached and not self.generics:
            return
        moved, fresh = self.all.moved, NameMaker(self.routine, self.project)
        names = {routine.name for routine in self.unreached}
        includes = interfaces.replaceable_includes(self.routine, names, self.project)
        wrapped = {each.name for each in self.unreached if self.all.external(each.name) and moved(each).module}
        yield from interfaces.forget(self.routine, wrapped)
        for use in self.routine.find(Use):
            if use.only and not self.all.follows(use):
                stale = [i for i, item in enumerate(use.items) if self.all.meant(item.key, use) in self.unreached]
                yield from without(use, use.items, stale)
        uses, blocks = [], {}
        for routine, places in self.unreached.items():
            move = moved(routine)
            places = [each for each in places if routine.name not in wrapped or each.statement.executable]
            clashes = move.name == routine.name and self._stays_declared(routine.name, includes)
            local = fresh(move.name) if clashes else move.name
            yield from (replace(each, spelt_like(each.code, local)) for each in places if each.key != local)
            test = compiled_when([each.statement.conditions for each in places], self.routine.conditions)
            if isinstance(routine.parent, Module) and routine.parent.holds(self.routine):
                continue
            if move.module:
                self.all.note_import(routine)
                uses += under(test, [f"use {move.module}, only: {f'{local} => ' * clashes}{move.name}"])
            else:
                blocks[routine.name] = self.all.interface(routine)
        for (module, name), places in self.generics.items():
            local = fresh(name)
            yield from (replace(each, spelt_like(each.code, local)) for each in places)
            uses.append(f"use {module}, only: {local} => {name}")
        placed = {name for declared in includes.values() for name in declared}
        for include, declared in includes.items():
            lines = [line for name in sorted(declared) for line in blocks.get(name, ())]
            yield replace_lines(include, lines) if lines else remove(include)
        if uses:
            yield add_use(self.routine, uses)
        if rest := [line for name, block in blocks.items() if name not in placed for line in block]:
            yield declare(self.routine, rest)

    def _stays_declared(self, name: str, includes: Mapping[Include, set[str]]) -> bool:
        """Whether a name stays taken in the routine's scope by text that cannot be changed."""
        if any(name in declared for declared in includes.values()):
            return False
        bodies = self.scope.procedures.get(name, Procedure()).routines
        entities = self.scope.symbols[name].entities if name in self.scope.symbols else []
        if any(each.source is not self.routine.source for each in (*bodies, *(e.declaration for e in entities))):
            return True
        modules = (self.project.scopes.module(use.module, use) for use in self.scope.uses if not use.only)
        return any(module and self.project.scope(module).lookup(name) for module in modules)


def _object_as_argument(invocation: Invocation) -> Iterator[Edit]:
    """Turn the object of a type-bound call into an argument, for a call of the routine by its name."""
    reference, target = invocation.reference, invocation.targets[0]
    passed = [(dummy, actual) for dummy, actual in target.arguments.items() if actual.begin == reference.begin]
    if not invocation.object or not passed:
        return
    (dummy, owner), statement, source = passed[0], reference.statement, reference.source
    in_order = dummy == target.routine.dummies[0]
    text = owner.code if in_order else f"{dummy}={owner.code}"
    if invocation.arguments:
        start = invocation.arguments[0].start
        yield Edit(source, start, start, f"{text}, ", -1)
    elif reference.parts[-1].arguments is None:
        yield Edit(source, reference.end, reference.end, f"({text})")
    else:
        yield replace(statement.fragment(reference.stop - 1, reference.stop), f"{text})")
    positional = [each for each in invocation.arguments if not isinstance(each, Keyword)]
    for name, actual in target.arguments.items():
        if not in_order and actual in positional:
            yield Edit(source, actual.start, actual.start, f"{name}=")
