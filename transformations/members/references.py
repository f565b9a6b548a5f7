"""Finds what the routines of a file do with the objects that they are given."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from loki_offload.analysis import (
    Association,
    Designator,
    Flow,
    Invocation,
    Mode,
    Project,
    Symbol,
    Target,
    with_included,
)
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import (
    Allocation,
    Associate,
    AssociateHeader,
    Call,
    Declaration,
    Entry,
    Expression,
    File,
    Module,
    Range,
    Reference,
    Routine,
    SelectType,
    Statement,
)
from loki_offload.fortran import Use as UseStatement
from loki_offload.fortran.words import names_in
from loki_offload.transformations.relinking.text import mentions, words_of
from loki_offload.transformations.syntax import STATUS_TESTS, plain

from .links import Links
from .paths import Allocatables, Link, Member, Role

_TOLD_BY_TABLE = ("size", "shape", "lbound", "ubound", "allocated", "present")


class Rules(NamedTuple):
    """See `PassMembers`."""

    is_guarded: Callable[[Designator, Project], bool]
    allocatables: Allocatables
    makes_tables: bool
    originals_are_host_code: bool
    omits: Callable[[Call, Project], bool]


class Use(NamedTuple):
    """`text` is all that stands for the member: the start of a reference, or a whole inquiry."""

    dummy: Symbol
    member: Member
    text: Expression


class Part(NamedTuple):
    """A dummy or an object in it, which is named as a whole and could be taken apart."""

    dummy: Symbol
    links: tuple[Link, ...]


class CallSite(NamedTuple):
    invocation: Invocation
    target: Target
    parts: dict[str, Part]  # by the callee's dummy


class References:
    """A use that is not understood is one of the whole object."""

    def __init__(self, links: Links, rules: Rules, project: Project) -> None:
        self._links, self.rules, self._project = links, rules, project
        self.roots: dict[Symbol, Link] = {}
        self.uses: list[Use] = []
        self.sites: list[CallSite] = []
        self.selectors: dict[Expression, Part] = {}  # of the ASSOCIATE names that go with their objects
        self.omitted: dict[Call, Symbol] = {}  # each with the dummy that it is bound to
        self.asked_if_allocated: dict[Expression, Reference] = {}  # the inquiry for each argument of one
        self.sequence_starts: list[Reference] = []
        self._must_be_allocatable: set[Expression] = set()
        self._names: set[str] = set()
        self._own_routines: set[str] = set()
        self._keeps_associations = False
        self._understood: set[tuple[Statement, int]] = set()

    def read_kernel(self, outermost: Routine) -> References:
        """Take the uses of the dummies of a routine and of its internal ones, and the calls that concern them."""
        routines = [outermost, *outermost.routines]
        self.roots = {dummy: link for routine in routines for dummy, link in self._object_dummies(routine)}
        self._names = {dummy.name for dummy in self.roots}
        self._own_routines = {routine.name for routine in routines}
        self._keeps_associations = any(any(routine.find(SelectType)) for routine in routines)
        for routine in routines if self.roots else ():
            for statement in with_included(routine.statements, self._project.scope(routine)):
                self._read(statement, routine)
        return self

    def read_calls(self, statement: Statement) -> None:
        for expression in _expressions_in(statement):
            self._expression(expression)

    def _object_dummies(self, routine: Routine) -> Iterator[tuple[Symbol, Link]]:
        symbols = self._project.scope(routine).symbols
        dummies = [symbols[name] for name in routine.dummies if symbols[name].is_derived]
        dummies = [dummy for dummy in dummies if self.rules.makes_tables or not dummy.rank]
        found = [(dummy, link) for dummy in dummies if (link := self._links.of_dummy(dummy))]
        if found and _can_change_its_arguments(routine, self._project):
            yield from found

    def _read(self, statement: Statement, routine: Routine) -> None:
        named = list(mentions(statement, self._names))
        calls_own = statement.executable and any(mentions(statement, self._own_routines))
        if statement is routine.header or isinstance(statement, UseStatement) or not (named or calls_own):
            return
        if statement.source is routine.source:
            with suppress(Refusal):
                self._read_own(statement)
        declared = {entity.span[0] for entity in statement.entities} if isinstance(statement, Declaration) else set()
        if isinstance(statement, AssociateHeader):
            declared = {name.begin for name in named if statement.mask[name.stop :].lstrip().startswith("=>")}
        for name in named:
            part = self._part_named(name.key, statement)
            if part and (statement, name.begin) not in self._understood and name.begin not in declared:
                self.uses.append(Use(part.dummy, Member(part.links), name))

    def _read_own(self, statement: Statement) -> None:
        part = self._part_named(statement.callee.name, statement) if isinstance(statement, Call) else None
        if part and isinstance(statement, Call) and self.rules.omits(statement, self._project):
            self.omitted[statement] = part.dummy
            self._understood.add((statement, statement.callee.begin))
            for operand in statement.callee.operands:
                self._expression(operand)
        else:
            self.read_calls(statement)

    def _part_named(self, name: str, place: Statement) -> Part | None:
        meaning = self._project.lookup(name, place)
        if isinstance(meaning, Association) and meaning.selector in self.selectors:
            return self.selectors[meaning.selector]
        return Part(meaning, (self.roots[meaning],)) if isinstance(meaning, Symbol) and meaning in self.roots else None

    def _expression(self, expression: Expression) -> None:
        operands = list(expression.operands)
        call = self._project.invocation(expression) if isinstance(expression, Reference) else None
        if call and call.intrinsic and operands and self._is_inquiry_on_array(call.name, plain(operands[0])):
            operands = operands[1:]
        elif call and call.intrinsic and call.name in STATUS_TESTS.values() and len(operands) == 1:
            part = self._part(plain(operands[0])) or self._closed_object(plain(operands[0]))
            if part and not part.dummy.rank:
                self.uses.append(Use(part.dummy, Member(part.links, "status"), expression))
                return
            if call.name == "allocated":
                self.asked_if_allocated[plain(operands[0])] = call.reference
        elif call and not call.intrinsic:
            self._must_be_allocatable.update(for_allocatable_dummies(call, self._project))
            self.sequence_starts += sequence_starts(call, self._project)
            operands = self._call(call)
        elif call is None and isinstance(expression, Reference) and not self._is_dropped_selector(expression):
            self._use(expression)
        for operand in operands:
            self._expression(operand)

    def _is_inquiry_on_array(self, inquiry: str, asked: Expression) -> bool:
        is_name = inquiry in _TOLD_BY_TABLE and isinstance(asked, Reference) and asked.is_name
        part = self._part_named(asked.key, asked.statement) if is_name else None
        if part is None or not part.dummy.rank:
            return False
        self._understood.add((asked.statement, asked.begin))
        self.uses.append(Use(part.dummy, Member(part.links, "status"), asked))
        return True

    def _call(self, call: Invocation) -> list[Expression]:
        """Gives the arguments that are still to be looked at."""
        reference = call.reference
        given = [plain(argument) for argument in call.arguments]
        given += [reference.prefix(len(reference.parts) - 1)] if len(reference.parts) > 1 else []
        if not _can_be_redirected(call, self._project):
            return given
        (target,) = call.targets
        dummies = self._project.scope(target.routine).symbols
        pairs = target.arguments.items()
        parts = {name: part for name, actual in pairs if (part := self._part(actual, dummies[name].rank))}
        self.sites.append(CallSite(call, target, parts))
        picks = (pick for name, part in parts.items() if part.dummy.rank for pick in target.arguments[name].operands)
        return [*(actual for name, actual in pairs if name not in parts), *picks]

    def _is_dropped_selector(self, reference: Reference) -> bool:
        header, construct = reference.statement, reference.statement.parent
        if not isinstance(header, AssociateHeader) or not isinstance(construct, Associate) or construct.name:
            return False
        name = next((name for name, selector in construct.selectors.items() if selector is reference), None)
        part = self._selected(reference, construct) if name and not self._keeps_associations else None
        if name and part:
            self.selectors[reference] = part
            self._names.add(name)
        return part is not None

    def _selected(self, selector: Reference, construct: Associate) -> Part | None:
        """The subscripts of an element are repeated at each use of its name, so they must mean the same there."""
        named, routine = self._part_named(selector.name, selector.statement), construct.enclosing(Routine)
        if named is None or routine is None or not named.dummy.rank:
            return self._part(selector)
        picks = selector.parts[0].arguments or ()
        flow, statements = Flow(routine, self._project), list(construct.find(Statement))[1:]
        for pick in picks:
            is_steady = flow.is_steady(pick, statements) and all(flow.means_the_same(pick, at) for at in statements)
            if not is_steady or not self._names.isdisjoint(names_in(pick.key)):
                return None
        return self._part(selector, self._project.type(selector).rank or 0)

    def _part(self, expression: Expression, rank: int = 0) -> Part | None:
        """With a `rank`, it must be a whole dummy array."""
        if rank:
            is_name = isinstance(expression, Reference) and expression.is_name
            part = self._part_named(expression.key, expression.statement) if is_name else None
            if part is None or part.dummy.rank != rank:
                return None
            self._understood.add((expression.statement, expression.begin))
            return part
        found = self._resolved(expression)
        if found is None:
            return None
        designator, links, is_open = found
        last, reference = designator.steps[-1], designator.reference
        if not is_open or (len(reference.parts) > 1 and last.part != reference.parts[-1]):
            return None  # the latter names the part that a parent type has
        self._understood.add((reference.statement, reference.begin))
        return Part(designator.root, links)

    def _closed_object(self, asked: Expression) -> Part | None:
        """One that cannot be entered, such as a field, can still be asked whether it is there."""
        found = self._resolved(asked)
        if found is None:
            return None
        designator, links, _ = found
        symbol = designator.symbol
        if designator.root.rank or len(links) < len(designator.steps) or not (symbol and symbol.is_derived):
            return None
        self._understood.add((asked.statement, asked.begin))
        return Part(designator.root, links)

    def _use(self, reference: Reference) -> None:
        found = self._resolved(reference)
        if found is None:
            return
        designator, links, _ = found
        links = links if links[-1].type or len(links) == 1 else links[:-1]
        is_left = self._stays_in_object(reference, links[-1])
        links = links[:-1] if is_left else links
        last = designator.steps[len(links) - 1]
        stop = reference.parts[0].name_stop
        if last.reference is reference:
            stop = last.part.stop if links[-1].element else last.part.name_stop
        is_last = len(links) == len(designator.steps) and not links[-1].is_object
        role: Role = "guarded" if is_last and self.rules.is_guarded(designator, self._project) else "data"
        role = "remainder" if is_left else role
        self._understood.add((reference.statement, reference.begin))
        self.uses.append(Use(designator.root, Member(links, role), reference.statement.fragment(reference.begin, stop)))

    def _stays_in_object(self, reference: Reference, member: Link) -> bool:
        if member.is_object or "allocatable" not in member.attributes or self.rules.allocatables == "kept":
            return False
        is_needed = reference in self._must_be_allocatable or isinstance(reference.statement, Allocation)
        return is_needed or self.rules.allocatables == "left"

    def _resolved(self, expression: Expression) -> tuple[Designator, tuple[Link, ...], bool] | None:
        if not isinstance(expression, Reference) or not self._part_named(expression.name, expression.statement):
            return None
        designator = self._project.resolve(expression)
        if designator and designator.root.rank and not self._picks_one(designator.steps[0].subscripts):
            return None
        return (designator, *self._links.along(designator, self.roots[designator.root])) if designator else None

    def _picks_one(self, subscripts: Sequence[Expression] | None) -> bool:
        ranks = (1 if isinstance(index, Range) else self._project.type(index).rank for index in subscripts or ())
        return bool(subscripts) and all(rank == 0 for rank in ranks)


def for_allocatable_dummies(call: Invocation, project: Project) -> Iterator[Expression]:
    for target in call.targets:
        dummies = project.scope(target.routine).symbols
        yield from (actual for name, actual in target.arguments.items() if "allocatable" in dummies[name].attributes)


def sequence_starts(call: Invocation, project: Project) -> Iterator[Reference]:
    """The elements that stand for arrays. That of a pointer cannot, so a section will have to start there.

    ifx takes the element, but would copy a section with a function in a subscript, so those are left out.
    """
    for target in call.targets:
        dummies = project.scope(target.routine).symbols
        for name, actual in target.arguments.items():
            takes_array = dummies[name].rank and dummies[name].shape[0].key != ".."
            if takes_array and isinstance(actual, Reference) and actual.parts[-1].arguments and not actual.substring:
                array = designator.symbol if (designator := project.resolve(actual)) else None
                if array and array.rank and "pointer" not in array.attributes and project.type(actual).rank == 0:
                    inner = (each for index in actual.parts[-1].arguments for each in index.find(Reference))
                    yield from [] if any(map(project.invocation, inner)) else [actual]


def first_subscript(element: Reference) -> Expression:
    return (element.parts[-1].arguments or ())[0]


def _expressions_in(statement: Statement) -> list[Expression]:
    if isinstance(statement, Declaration):
        return list({bound.start: bound for entity in statement.entities for bound in entity.shape}.values())
    return list(statement.expressions)


def _can_change_its_arguments(routine: Routine, project: Project) -> bool:
    """It must be one plain routine, of which a twin would share no state with the original."""
    header, scope = routine.header, project.scope(routine)
    if {"elemental", "module"} & routine.signature.prefixes or routine.signature.kind == "procedure":
        return False
    if header.line.spliced or routine.irregular or routine.problems or project.summary(routine).problems:
        return False
    if any(isinstance(statement, Entry) for statement in routine.statements):
        return False
    hidden = {name for text in project.scopes.macros(header).values() for name in re.findall(r"\w+", text.lower())}
    if any(scope.symbols[name].is_derived for name in hidden.intersection(routine.dummies)):
        return False
    saved = {name for name, symbol in scope.symbols.items() if symbol.is_local_to(routine) and symbol.is_saved}
    statements = (statement for inner in (routine, *routine.routines) for statement in inner.statements)
    naming = (statement for statement in statements if saved and not saved.isdisjoint(words_of([statement])))
    writes = (access for access in project.accesses(*naming) if access.mode & (Mode.WRITE | Mode.REPOINT))
    return not any(access.variable.root.owner is routine and access.variable.root.name in saved for access in writes)


def _can_be_redirected(call: Invocation, project: Project) -> bool:
    if len(call.targets) != 1 or not call.routines or call.indirect or project.excludes(call):
        return False
    statement, (callee,) = call.reference.statement, call.routines
    if statement.line.spliced or not statement.executable:
        return False
    if call.object and len(call.targets[0].arguments) == len(call.arguments):
        return False  # NOPASS
    # The twin of an external routine is in a module, which must not need the caller's.
    return not isinstance(callee.parent, File) or not any(
        module.source is statement.source and (module.holds(statement) or callee.source is not statement.source)
        for module in _modules_behind(callee, project)
    )


def _modules_behind(routine: Routine, project: Project) -> list[Module]:
    found: dict[Module, None] = {}
    scopes = [project.scope(routine)]
    for scope in scopes:
        modules = (project.scopes.module(use.module, use) for use in scope.uses)
        new = [module for module in modules if module and module not in found]
        found.update(dict.fromkeys(new))
        scopes += map(project.scope, new)
    return list(found)
