"""What is done with objects, as plain data that tasks gather file by file."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from loki_offload.analysis import Project, home_of, mentioning_anywhere, short_name, statements_anywhere
from loki_offload.fortran import Expression, Routine, Statement
from loki_offload.passes import Context, Tasks
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.relinking.text import mentions
from loki_offload.transformations.twinning import only_passes_it_on

from .links import Links, status_tests
from .paths import Link, Member
from .references import CallSite, References, Rules


@plain_data
class Dummy:
    routine: str  # its address
    name: str


@plain_data
class Argument:
    """What a call gives a dummy of derived type. With an `owner`, `links` lead to it from a dummy of the caller."""

    dummy: Dummy
    owner: Dummy | None
    links: tuple[Link, ...]
    variable: str  # empty for a value, which has no members to name
    may_be_missing: bool
    offset: int


@plain_data
class Site:
    """`caller` is the outermost routine around the call, and `offset` is where the call names its callee."""

    caller: str
    callee: str
    offset: int
    place: str
    arguments: tuple[Argument, ...]


@plain_data
class Object:
    """A dummy that could be taken apart, with the members that its routine names and a place for each."""

    dummy: Dummy
    root: Link
    uses: tuple[tuple[Member, str], ...]


@plain_data
class _Found:
    objects: tuple[Object, ...]
    sites: tuple[Site, ...]


@plain_data
class _Named:
    """A note of the offsets at which the file in the subject names a routine. Included files have -1.

    Each comes with the address of the outermost routine around it, if that is known.
    """

    name: str
    places: tuple[tuple[int, str], ...]


class Survey:
    """A file is looked at when an object first leads to it."""

    def __init__(self, context: Context, tasks: Tasks, rules: Rules) -> None:
        self._context, self._tasks, self._rules = context, tasks, rules
        self._kernels = {
            str(path): [item.address for item in items if "\0" not in item.address]
            for path, items in context.project.call_tree.by_file("kernel").items()
        }
        self._objects: dict[Dummy, Object] = {}
        self._named: dict[str, set[tuple[str, int, str]]] = {}
        self.sites_in: dict[str, list[Site]] = {}  # by the caller

    def path_of(self, address: str) -> Path:
        return self._context.project.sources.path(home_of(address))

    def record_of(self, dummy: Dummy) -> Object | None:
        if kernels := self._kernels.pop(home_of(dummy.routine), None):
            found = self._learn(kernels[0], kernels, partial(self._in_kernels, kernels))
            self._objects |= {record.dummy: record for record in found.objects}
            for site in found.sites:
                self.sites_in.setdefault(site.caller, []).append(site)
        return self._objects.get(dummy)

    def sites_of_driver(self, driver: str, offsets: tuple[int, ...]) -> tuple[Site, ...]:
        """The calls with an argument at one of the offsets."""
        return self._learn(driver, offsets, partial(self._in_driver, driver, offsets)).sites

    def places_naming(self, routines: list[str]) -> dict[str, set[tuple[str, int, str]]]:
        """By name, the files, offsets and routines in which other code than their own names some routines."""
        by_path: dict[Path, list[str]] = {}
        names = sorted({short_name(address) for address in routines} - self._named.keys())
        for name, paths in sorted(mentioning_anywhere(self._context.project.sources, names).items()):
            for path in paths:
                by_path.setdefault(path, []).append(name)
        self._named |= {name: set() for name in names}
        for path, wanted in by_path.items():
            self._tasks.run(("names", wanted), [path], partial(_note_names, path, wanted))
            for note in self._context.notes.find(_Named, str(path)):
                self._named[note.name].update((str(path), *place) for place in note.places)
        return self._named

    def _learn(self, address: str, given: object, find: partial[_Found]) -> _Found:
        def work(context: Context) -> None:
            context.notes.add(address, find(context.project))

        self._tasks.run(("survey", address, given), [self.path_of(address)], work)
        return next(self._context.notes.find(_Found, address))

    def _in_kernels(self, kernels: list[str], project: Project) -> _Found:
        objects, sites, links = list[Object](), list[Site](), Links(project)
        address = project.scopes.address
        for routine in dict.fromkeys(outermost_routine(project.scopes.routine(kernel)) for kernel in kernels):
            references = References(links, self._rules, project).read_kernel(routine)
            places: dict[object, dict[Member, str]] = {dummy: {} for dummy in references.roots}
            for use in references.uses:
                if use.member not in places[use.dummy]:
                    places[use.dummy][use.member] = str(use.text.location) if use.member.links[-1].is_object else ""
            for symbol, root in references.roots.items():
                if address(symbol.owner) in kernels:
                    dummy = Dummy(address(symbol.owner), symbol.name)
                    objects.append(Object(dummy, root, tuple(places[symbol].items())))
            sites += (record for site in references.sites if (record := _record(site, routine, project)).arguments)
        return _Found(tuple(objects), tuple(sites))

    def _in_driver(self, driver: str, offsets: tuple[int, ...], project: Project) -> _Found:
        routine = project.scopes.routine(driver)
        sites = calls_in_driver(routine, offsets, self._rules, project).sites
        records = (_record(site, routine, project) for site in sites)
        return _Found((), tuple(site for site in records if any(given.offset in offsets for given in site.arguments)))


def outermost_routine(routine: Routine) -> Routine:
    return routine.parent if isinstance(routine.parent, Routine) else routine


def calls_in_driver(driver: Routine, offsets: tuple[int, ...], rules: Rules, project: Project) -> References:
    references = References(Links(project), rules, project)
    for statement in driver.statements:
        if statement.executable and any(statement.start <= offset < statement.end for offset in offsets):
            references.read_calls(statement)
    return references


def name_offset(site: CallSite) -> int:
    reference = site.invocation.reference
    return reference.statement.line.offset(reference.parts[-1].begin)


def _record(site: CallSite, caller: Routine, project: Project) -> Site:
    address, callee = project.scopes.address, site.target.routine
    arguments = []
    for name, actual in site.target.arguments.items():
        dummy, part = Dummy(address(callee), name), site.parts.get(name)
        if part or project.scope(callee).symbols[name].is_derived:
            owner = Dummy(address(part.dummy.owner), part.dummy.name) if part else None
            designator, tests = project.resolve(actual), tests_of(actual, project)
            variable = str(designator.variable) if designator and len(tests) < 2 else ""
            arguments.append(Argument(dummy, owner, part.links if part else (), variable, bool(tests), actual.start))
    place = str(site.invocation.reference.location)
    return Site(address(caller), address(callee), name_offset(site), place, tuple(arguments))


def tests_of(actual: Expression, project: Project) -> list[str]:
    """The intrinsics that tell whether an argument is there."""
    designator = project.resolve(actual)
    last = designator.steps[-1] if designator else None
    is_named = last and last.reference.statement is actual.statement and last.subscripts is None
    return status_tests(last.symbol) if is_named and last and last.symbol else []


def _note_names(path: Path, names: list[str], context: Context) -> None:
    file = context.project.sources.file(path)
    found: dict[str, list[tuple[int, str]]] = {}
    for statement in statements_anywhere(file, context.project.scopes):
        for name in _foreign_mentions(statement, names):
            is_own = name.source is file.source
            around = [unit for unit in statement.ancestors() if is_own and isinstance(unit, Routine)]
            host = context.project.scopes.address(around[-1]) if around and not around[-1].is_interface else ""
            found.setdefault(name.key, []).append((name.start if is_own else -1, host))
    for key, places in found.items():
        context.notes.add(str(path), _Named(key, tuple(places)))


def _foreign_mentions(statement: Statement, names: list[str]) -> Iterator[Expression]:
    if not statement.line.kind and any(name in statement.mask for name in names):
        own = {unit.name for unit in statement.ancestors() if isinstance(unit, Routine) and not unit.is_interface}
        yield from (
            name
            for name in mentions(statement, names)
            if name.key not in own and not only_passes_it_on(statement, name.key)
        )
