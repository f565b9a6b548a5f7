"""The block loops that are marked for the device, and the routines that they lead to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import dropwhile
from operator import attrgetter
from typing import NamedTuple, TypeVar, cast

from loki_offload.analysis import Access, Invocation, Mode, Symbol, Target, home_of, invocations_in, is_hidden
from loki_offload.fortran import Assignment, Associate, Construct, Directive, Element, Include, Loop, Routine, Statement
from loki_offload.fortran.words import names_in, without_inquiries
from loki_offload.passes import Context
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.syntax import directives_before

from .outline import Member
from .settings import Settings
from .skimming import assigned_name, words

N = TypeVar("N")
Body = Loop | Routine  # a block loop or a kernel
_SEARCHES_WITHOUT_INDEX, _FEW_STATEMENTS = 12, 50
_CHANGING = (Mode.WRITE | Mode.REPOINT).meeting()


class Site(NamedTuple):
    """A call or function reference in device code, with the one routine that it reaches."""

    caller: Body
    invocation: Invocation
    target: Target

    @property
    def statement(self) -> Statement:
        return self.invocation.reference.statement

    @property
    def callee(self) -> Routine:
        return self.target.routine


@plain_data
class Called:
    """A note that device code in another part calls a routine."""


class DeviceCode:
    """That in the files of one part: the block loops of its `drivers`, the kernels in `entries`, and their callees.

    `kernels` has callees before their callers, and `bodies` has the block loops after them. `sites` may lead to the
    kernels of other parts, whose statements are out of sight: see `note` and `noted`.
    """

    def __init__(
        self, context: Context, settings: Settings, paths: list[str], drivers: list[str], entries: list[str]
    ) -> None:
        self.context, self.project, self.settings, self.paths = context, context.project, settings, paths
        routine_at = self.project.scopes.routine
        self.block_loops = [loop for each in drivers for loop in routine_at(each).find(Loop) if gang_directive(loop)]
        self.kernels: list[Routine] = []
        self.sites: dict[Body, list[Site]] = {}
        self.task_values: dict[object, object] = {}
        self.address = cache(self.project.scopes.address)
        self._readers = cache(self._functions_reading)
        self._accesses: dict[Statement, list[Access]] = {}
        self._plain: set[Statement] = set()  # in kernels, the statements that call nothing
        self._index: dict[Body, dict[str, list[Statement]]] = {}
        self._targets: dict[Body, dict[str | None, list[Statement]]] = {}
        self._searches = Counter[Body]()
        self._aliases: dict[Loop, set[Symbol]] = {}
        self._statements: dict[Body, list[Statement]] = {}
        self._written: dict[Element, frozenset[str]] = {}
        for loop in self.block_loops:
            self._follow(loop)
        for address in entries:
            self._follow(routine_at(address))
        self.bodies: list[Body] = [*self.kernels, *self.block_loops]
        self.all_sites = [site for body in self.bodies for site in self.sites[body]]

    def is_own(self, routine: Routine) -> bool:
        return home_of(self.address(routine)) in self.paths

    def note(self, subject: Routine | str, note: object) -> None:
        """Tell all parts something about a routine or a name, in plain data."""
        self.context.notes.add(subject if isinstance(subject, str) else self.address(subject), note)

    def noted(self, kind: type[N], subject: Routine | str) -> list[N]:
        """The distinct notes of a kind."""
        return list(self.context.notes.find(kind, subject if isinstance(subject, str) else self.address(subject)))

    def for_this_task(self, key: object, make: Callable[[], N]) -> N:
        """One value of an analysis that rests on notes. The code itself serves all the tasks on its part."""
        if key not in self.task_values:
            self.task_values[key] = make()
        return cast("N", self.task_values[key])

    def note_calls(self) -> None:
        for site in (each for each in self.all_sites if not self.is_own(each.callee)):
            self.note(site.callee, Called())

    def from_inside(self, kernel: Routine) -> DeviceCode:
        """The device code from a kernel of another part on, for the rare question that its notes do not answer."""
        self.project.sources.read_whole(kernel.source)
        address = self.address(kernel)
        make = partial(DeviceCode, self.context, self.settings, [home_of(address)], [], [address])
        return self.for_this_task(address, make)

    def settings_for(self, routine: Routine) -> Settings:
        """The settings, with what the configuration gives SingleColumn for one routine."""
        options = self.project.selection.keys_for(routine.qualified_name).get("options", {}).get("SingleColumn", {})
        if not options:
            return self.settings
        private = tuple(name.lower() for name in options.get("column_private", self.settings.column_private))
        shape, length = (options.get(key, getattr(self.settings, key)) for key in ("vector_loop", "vector_length"))
        switches = {key: options[key] for key in ("fuse_levels", "collapse_loops") if key in options}
        return replace(self.settings, vector_loop=shape, vector_length=str(length), column_private=private, **switches)

    def invocations(self, body: Body) -> list[Invocation]:
        """The calls and function references in a body, other than to intrinsic functions."""
        if isinstance(body, Routine):
            member = self._member(body)
            return self.project.summaries.invocations(body, member.functions if member else [""])
        functions = self.project.scope(routine_of(body)).statement_functions
        statements = [*self.statements(body), *(functions.values() if self.naming(body, functions) else ())]
        return [call for statement in statements for call in invocations_in(statement, self.project.scopes)]

    def statements(self, body: Body) -> list[Statement]:
        """What runs on the device, so neither a block loop's own DO nor the definitions of statement functions."""
        if body not in self._statements:
            own, elements = body.executed, self.elements(body)
            start, end = (elements[0].start, elements[-1].end) if elements else (0, 0)
            self._statements[body] = [statement for statement in own if start <= statement.start < end]
        return self._statements[body]

    def elements(self, body: Body) -> list[Element]:
        """The executable part."""
        self.project.sources.read_whole(body.source)
        functions = self.project.scope(routine_of(body)).statement_functions.values()
        return list(dropwhile(lambda element: not element.first.executable or element in functions, body.body))

    def accesses(self, statement: Statement) -> list[Access]:
        """What a statement does to variables, also through the statement functions that it uses."""
        if (found := self._accesses.get(statement)) is None:
            effects = self.project.effects(statement)
            self._accesses[statement] = found = [
                each
                for each in effects.distinct
                if "parameter" not in each.variable.root.attributes
                and (each.designator or each.variable.root not in self._unused_aliases(statement))
            ]
            for invocation in effects.invocations if self._has_statement_functions else ():
                definition = self.definition(invocation.name, statement) if invocation.intrinsic else None
                if definition and definition is not statement:
                    own = names_in(definition.target.code)
                    inner = [each for each in self.accesses(definition) if each.variable.root.name not in own]
                    # These have subscripts, and so take the place of the reads of whole arrays that stood for them.
                    named = {each.variable for each in inner}
                    found[:] = [each for each in found + inner if not (_is_vague_read(each) and each.variable in named)]
        return found

    @cached_property
    def _has_statement_functions(self) -> bool:
        scopes = (scope for body in self.bodies for scope in self.project.scope(routine_of(body)).chain())
        return any(scope.statement_functions for scope in scopes)

    def definition(self, name: str, place: Statement) -> Assignment | None:
        """The statement function that a name stands for."""
        symbol = self.project.lookup(name, place)
        found = symbol.scope.statement_functions.get(symbol.name) if isinstance(symbol, Symbol) else None
        return found if isinstance(found, Assignment) else None

    def naming(self, body: Body, names: Collection[str]) -> list[Statement]:
        """The statements that have one of the names, or that use a statement function which may."""
        functions = self.project.scope(routine_of(body)).statement_functions
        is_in_function = any(not words(definition.mask).isdisjoint(names) for definition in functions.values())
        wanted = frozenset((*names, *functions) if is_in_function else names)
        # An index pays only when many names are asked for.
        self._searches[body] += 1
        if self._searches[body] <= _SEARCHES_WITHOUT_INDEX:
            statements = self.statements(body)
            if len(wanted) == 1:
                (name,) = wanted
                statements = [statement for statement in statements if name in statement.mask]
            return [statement for statement in statements if not wanted.isdisjoint(words(statement.mask))]
        index = self._index.get(body) or self._index.setdefault(body, _by_word(self.statements(body)))
        found = {statement for name in wanted for statement in index.get(name, ())}
        return sorted(found, key=attrgetter("start"))

    def uses(self, body: Body, name: str) -> list[Access]:
        """The accesses that name a variable."""
        accesses = (each for statement in self.naming(body, [name]) for each in self.accesses(statement))
        return [each for each in accesses if each.variable.root.name == name]

    def writers(self, body: Body, name: str) -> list[Statement]:
        suspects = self.statements(body)
        if self._has_one_name(name, body):
            by_target = self._by_target(body)
            others = by_target.get(None, [])
            if len(others) > _FEW_STATEMENTS or self.project.scope(routine_of(body)).statement_functions:
                others = [line for line in self.naming(body, [name]) if self._target(line) is None]
            else:
                others = [line for line in others if name in words(line.mask)]
            suspects = sorted([*by_target.get(name, ()), *others], key=attrgetter("start"))
        return [statement for statement in suspects if name in self.written(statement)]

    def _target(self, statement: Statement) -> str | None:
        return assigned_name(statement) if statement in self._plain else None

    def _by_target(self, body: Body) -> dict[str | None, list[Statement]]:
        """The statements by the name that they assign to. Under None are those of which that does not tell all."""
        if body not in self._targets:
            found = self._targets[body] = {}
            for statement in self.statements(body):
                found.setdefault(self._target(statement), []).append(statement)
        return self._targets[body]

    def _has_one_name(self, name: str, body: Body) -> bool:
        """Whether only the statements that name a variable can change it."""
        routine, symbol = routine_of(body), self.project.lookup(name, body.last)
        if not isinstance(symbol, Symbol) or symbol.owner is not routine or symbol.scope.storage:
            return False
        headers = (construct.header for construct in routine.find(Associate))
        is_aliased = any(name in words(line.mask) for line in headers) or self.project.summaries.aliases(routine).links
        in_internal = any(name in words(line.mask) for internal in routine.routines for line in internal.statements)
        in_internal = in_internal or any(any(internal.find(Include)) for internal in routine.routines)
        return not (is_aliased or in_internal or self.project.scopes.macros(routine.header))

    def written(self, element: Element) -> frozenset[str]:
        """The names of the variables that may change in a statement, construct or routine.

        With them come those of the statement functions that read one.
        """
        if (found := self._written.get(element)) is None:
            found = frozenset(self._written_by(statements_in([element])))
            if found and self._has_statement_functions:
                readers = self._readers(element if isinstance(element, Routine) else element.enclosing(Routine))
                found = found.union(*(readers[name] for name in readers.keys() & found))
            self._written[element] = found
        return found

    def _functions_reading(self, routine: Routine | None) -> dict[str, set[str]]:
        """For each name, the statement functions whose values rest on it."""
        needs: dict[str, frozenset[str]] = {}
        for scope in reversed(list(self.project.scope(routine).chain())) if routine else ():
            for name, definition in scope.statement_functions.items():
                head, _, value = definition.mask.partition("=")
                own = words(value) - words(head)
                needs[name] = own.union(*(needs[used] for used in own if used in needs))
        readers: dict[str, set[str]] = {}
        for function, names in needs.items():
            for name in names:
                readers.setdefault(name, set()).add(function)
        return readers

    def _written_by(self, statements: list[Statement]) -> set[str]:
        names, plain, lookup = set[str](), self._plain, self.project.scopes.lookup
        for statement in statements:
            name = assigned_name(statement) if statement in plain else None
            if name is None or (name and type(lookup(name, statement)) is not Symbol):
                names.update([each.variable.root.name for each in self.accesses(statement) if each.mode in _CHANGING])
            elif name:
                names.add(name)
        return names

    def varies(self, formula: str, *elements: Element) -> bool:
        """Whether a formula may change its value in some code. Device code never changes the bounds of an array."""
        if "(" in formula and elements:
            formula = without_inquiries(formula, lambda name: is_hidden(name, elements[0], self.project.scopes))
        names = names_in(formula)
        return any(not names.isdisjoint(self.written(element)) for element in elements)

    def _unused_aliases(self, statement: Statement) -> set[Symbol]:
        """The targets that a block loop reaches through one pointer each, and not by name. They tell nothing new."""
        loop = next((each for each in self.block_loops if each.holds(statement)), None)
        if loop and loop not in self._aliases:
            aliases = self.project.summaries.aliases(routine_of(loop))
            named = {each.variable for each in self.project.accesses(loop) if each.designator}
            reached = Counter(root for each in named for root in {target.root for target in aliases.targets(each)})
            self._aliases[loop] = {root for root, count in reached.items() if count == 1} - {
                each.root for each in named
            }
        return self._aliases[loop] if loop else set()

    def _member(self, routine: Routine) -> Member | None:
        return None if routine.is_interface else next(self.context.facts.find(Member, self.address(routine)), None)

    def _follow(self, body: Body) -> None:
        if body in self.sites:
            return
        self.sites[body] = []
        invocations = self.invocations(body)
        for invocation in invocations:
            targets = invocation.targets
            if len(targets) == 1 and self._member(targets[0].routine):
                self.sites[body].append(Site(body, invocation, targets[0]))
                if self.is_own(targets[0].routine):
                    self._follow(targets[0].routine)
        if isinstance(body, Routine):
            self.kernels.append(body)
            calling = {each.reference.statement for each in invocations}
            if calling.isdisjoint(self.project.scope(body).statement_functions.values()):
                self._plain.update(set(body.statements) - calling)


def routine_of(body: Body) -> Routine:
    routine = body if isinstance(body, Routine) else body.enclosing(Routine)
    assert routine
    return routine


def statements_in(elements: list[Element]) -> list[Statement]:
    found: list[Statement] = []
    for element in elements:
        if isinstance(element, Construct):
            found += element.executed
        elif element.first.executable:
            found.append(element.first)
    return found


def start_of(element: Element) -> Element:
    """A header has no place before it but that before its construct."""
    return element.branch.construct if element.branch and element.branch.header is element else element


def gang_directive(loop: Loop) -> Directive | None:
    return next((each for each in directives_before(loop) if each.starts_with("loki", "loop gang")), None)


def is_vector_loop(loop: Loop) -> bool:
    return any(each.starts_with("loki", "loop vector") for each in directives_before(loop))


def is_gang_level(body: Body) -> bool:
    """Whether a body runs once for its gang and holds the vector loops, once SpreadColumns has been."""
    marks = (each for each in body.body if isinstance(each, Directive))
    return isinstance(body, Loop) or any(each.starts_with("loki", "routine vector") for each in marks)


def launch(loop: Loop) -> tuple[Directive, Element]:
    """The directives that open and close a block loop."""
    opening = gang_directive(loop)
    assert opening and loop.branch
    after = loop.branch.body[loop.branch.body.index(loop) + 1 :][:1]
    closed = after and isinstance(after[0], Directive) and after[0].starts_with("loki", "end loop gang")
    return opening, after[0] if closed else loop


def _by_word(statements: list[Statement]) -> dict[str, list[Statement]]:
    index: dict[str, list[Statement]] = {}
    for statement in statements:
        for name in words(statement.mask):
            index.setdefault(name, []).append(statement)
    return index


def _is_vague_read(access: Access) -> bool:
    return access.mode == Mode.READ and access.designator is None and access.invocation is None
