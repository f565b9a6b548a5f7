"""Which variables of the host routines may share memory with data that stays on the device."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from loki_offload.analysis import (
    Designator,
    Invocation,
    Mode,
    Symbol,
    Variable,
    components,
    holds_pointers,
    symbols_on_path,
    type_of,
    types_within,
)
from loki_offload.diagnostics import Location
from loki_offload.fortran import Assignment, Block, Call, Expression, Reference, Routine, Statement, TypeDefinition
from loki_offload.passes import Context
from loki_offload.transformations.field_offload.wrapped import is_wrapped
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.offload import Mapping
from loki_offload.transformations.syntax import plain, squeezed
from loki_offload.transformations.time_step.host_tree import HostRoutine, HostTree, Trait
from loki_offload.transformations.time_step.libraries import uses_any_buffer
from loki_offload.transformations.time_step.passing import is_always_copied, is_bulk
from loki_offload.transformations.time_step.runtime import HIGHEST_RANK
from loki_offload.transformations.variables import attributes_on, keyword_of

_LOC = re.compile(r"\bloc\s*\(")
_LONGEST_PATH = 8
_ADDRESSED = ("pointer", "target")


@dataclass(eq=False)
class Datum:
    """What one driver maps under one name. With an `obstacle`, it is not kept."""

    driver: Routine
    name: str
    keywords: frozenset[str]  # the intrinsic types of its arrays
    types: frozenset[TypeDefinition]  # the derived types of its objects
    is_field: bool = False
    is_shared: bool = False  # code without source may reach it
    obstacle: tuple[str, Location] | None = None
    outermost: dict[Variable, None] = field(default_factory=dict)  # the variables that own its memory

    @property
    def key(self) -> tuple[str, str]:
        return self.driver.qualified_name, self.name

    def may_lie_in(self, leaf: Symbol | None) -> bool:
        """Whether a variable or member of this type may share its memory. An object may, through its members."""
        if leaf is None or not keyword_of(leaf) or leaf.is_derived or leaf.owner in self.types:
            return True
        return keyword_of(leaf) in self.keywords and bool(
            leaf.rank or not leaf.attributes.isdisjoint(("pointer", "dummy"))
        )


@plain_data
class _Binding:
    dummy: Symbol
    actual: Designator | None
    place: Expression
    offloads: bool  # the callee does
    is_copy: bool


_Move = tuple[Designator, Designator]  # from, to
_Table = dict[Symbol, dict[tuple[str, ...], set[Datum]]]


class Sharing:
    """Flow does not count: a variable shares with all that any call or any pointer could make it share with."""

    def __init__(self, tree: HostTree, context: Context) -> None:
        self._tree, self._context, self._project = tree, context, context.project
        self.data: dict[tuple[Routine, str], Datum] = {}
        self._owners: _Table = {}  # from the drivers upwards
        self._reach: _Table = {}  # those, and from there downwards
        self._addressed: set[Datum] = set()  # what any pointer may show
        for host in tree.routines.values():
            self._seed(host)
        calls = [call for host in tree.routines.values() for call in host.calls]
        bindings = [binding for call in (*calls, *tree.outer_calls) for binding in self._bindings(call)]
        statements = (each for routine in tree.routines for each in routine.find(Call) if each.name == "move_alloc")
        self.moves: dict[Statement, _Move] = {each: move for each in statements if (move := self._plain_move(each))}
        while sum([self._bind(binding) for binding in bindings]):
            pass
        self._find_outermost()
        while sum(map(self._move, self.moves.values())) + sum(map(self._bind, bindings if self.moves else ())):
            pass
        self._judge_owners()
        self._mark_shared(calls)

    def of(self, variable: Variable) -> set[Datum]:
        """The kept data that may share memory with a variable or with a member of it."""
        return {datum for datum in self._of(variable) if not datum.obstacle}

    def of_mapping(self, driver: Routine, mapping: Mapping) -> Datum | None:
        return self.data.get((driver, squeezed(mapping.text)))

    def variable_of(self, mapping: Mapping, place: Routine) -> Variable | None:
        root = self._project.lookup(mapping.path[0], place.header) if mapping.path else None
        return Variable(root, mapping.path[1:]) if isinstance(root, Symbol) else None

    def owned_by(self, routine: Routine) -> list[Variable]:
        """Its own variables whose memory may be on the device when it returns, and is gone after that."""
        found, offloads = [], self._tree.routines[routine].traits & Trait.OFFLOADS
        for symbol in self._project.scope(routine).symbols.values():
            if symbol.is_local_to(routine) and not symbol.is_saved and "parameter" not in symbol.attributes:
                is_owner = symbol in self._owners or bool(offloads and self._is_target(symbol))
                found += [Variable(symbol)] if is_owner and "pointer" not in symbol.attributes else []
        return found

    def may_lie_in_extension(self, variable: Variable, declared: TypeDefinition, deep: bool) -> bool:
        """Whether a polymorphic object may own kept data in members that its declared type lacks."""
        known, depth = components(declared, self._project.scopes), len(variable.members)
        inner = (path[depth:] for path in self._reach.get(variable.root, ()) if path[:depth] == variable.members)
        return any(path and path[0] not in known for path in inner) or (not deep and self._has_address(variable))

    def _of(self, variable: Variable) -> set[Datum]:
        members, found = variable.members, set[Datum]()
        for path, data in self._reach.get(variable.root, {}).items():
            if path[: len(members)] == members[: len(path)]:
                found |= data
        leaf = symbols_on_path(variable)[-1]
        if self._addressed and (self._has_address(variable) or (leaf and holds_pointers(leaf))):
            found |= self._addressed
        return {datum for datum in found if datum.may_lie_in(leaf)}

    def _has_address(self, variable: Variable) -> bool:
        is_marked = not attributes_on(variable).isdisjoint(_ADDRESSED)
        return is_marked or is_wrapped(variable, self._context)

    def _is_target(self, symbol: Symbol) -> bool:
        return "target" in symbol.attributes or is_wrapped(Variable(symbol), self._context)

    def _seed(self, host: HostRoutine) -> None:
        work, routine = host.work, host.routine
        of_users = {squeezed(transfer.name) for transfer in work.plan.transfers}
        for name in work.field_pointers:
            if symbol := self._project.scope(routine).symbols.get(name):
                datum = Datum(
                    routine, name, frozenset([keyword_of(symbol)]), frozenset(), is_field=True, is_shared=True
                )
                self._addressed.add(self.data.setdefault((routine, name), datum))
        for mapping in (mapping for region in work.regions for mapping in region.entry.mappings):
            variable, name = self.variable_of(mapping, routine), squeezed(mapping.text)
            if variable is None or not mapping.allocates or (routine, name) in self.data:
                continue
            leaf = symbols_on_path(variable)[-1]
            if leaf and _can_be_kept(leaf) and (name in of_users or not variable.root.is_local_to(routine)):
                types = frozenset(types_within(leaf))
                members = (member for kind in types for member in components(kind, self._project.scopes).values())
                arrays = (part for part in (leaf, *members) if not part.is_derived)
                datum = self.data[routine, name] = Datum(routine, name, frozenset(map(keyword_of, arrays)), types)
                self._own(variable, {datum})

    def _bindings(self, call: Invocation) -> Iterator[_Binding]:
        is_inside = call.reference.statement.enclosing(Routine) in self._tree.routines
        for target in call.targets if self._tree.callees(call) else ():
            host = self._tree.routines.get(target.routine)
            for name, given in target.arguments.items() if host or not is_inside else ():
                dummy, actual = self._project.scope(target.routine).symbols[name], self._project.resolve(given)
                offloads = not host or bool(host.traits & Trait.OFFLOADS)
                if is_bulk(dummy):
                    is_copy = is_inside and is_always_copied(dummy, actual, self._project)
                    yield _Binding(dummy, actual, given, offloads, is_copy)
                elif offloads and self._may_change(dummy, target.routine):
                    yield _Binding(dummy, actual, given, False, False)

    def _may_change(self, scalar: Symbol, callee: Routine) -> bool:
        """The caller sees to a scalar only before the call, and a driver below may send its object up after that."""
        return "target" in scalar.attributes or bool(self._project.summary(callee).mode(Variable(scalar)) & Mode.WRITE)

    def _bind(self, binding: _Binding) -> bool:
        dummy, actual, changed = binding.dummy, binding.actual, False
        held = dict(self._owners.get(dummy, {}))
        if binding.offloads and "target" in dummy.attributes:
            held[()] = held.get((), set()) | self._of(Variable(dummy))
        for path, data in held.items():
            # What a pointer member shows is not copied with its object.
            is_behind = any(part and "pointer" in part.attributes for part in self._path(dummy, path)[1:])
            if binding.is_copy and not is_behind:
                _rule_out(data, f"a call may pass a temporary copy for `{dummy.name}`", binding.place.location)
            if actual and len(actual.variable.members + path) <= _LONGEST_PATH:
                changed |= self._own(actual.variable / path, data)
        if actual is None:
            return changed
        given = actual.variable
        for path, data in list(self._reach.get(given.root, {}).items()):
            if path[: len(given.members)] == given.members[: len(path)]:
                changed |= self._add(self._reach, Variable(dummy, path[len(given.members) :]), data)
        if self._has_address(given):
            changed |= self._add(self._reach, Variable(dummy), self._of(given))
        return changed

    def _plain_move(self, statement: Call) -> _Move | None:
        """MOVE_ALLOC of an array keeps its address, so it can stay on the device under the new name."""
        call = self._project.invocation(statement.callee)
        if not (call and call.intrinsic and len(call.arguments) == 2):
            return None
        old, new = map(self._project.resolve, call.arguments)  # None if given by keyword
        if old and new and new.symbol and not new.symbol.is_derived and not _unfit_owner(new.root):
            return old, new
        return None

    def _move(self, move: _Move) -> bool:
        old, new = move
        return self._own(new.variable, self._of(old.variable))

    def _path(self, root: Symbol, members: tuple[str, ...]) -> list[Symbol | None]:
        return symbols_on_path(Variable(root, members))

    def _own(self, variable: Variable, data: set[Datum]) -> bool:
        return self._add(self._owners, variable, data) | self._add(self._reach, variable, data)

    def _add(self, table: _Table, variable: Variable, data: set[Datum]) -> bool:
        if not data:
            return False
        known = table.setdefault(variable.root, {}).setdefault(variable.members, set())
        if data <= known:
            return False
        known |= data
        if self._has_address(variable):
            self._addressed |= data
        return True

    def _find_outermost(self) -> None:
        for root, paths in self._owners.items():
            is_given = "dummy" in root.attributes and root.owner not in self._tree.roots
            routine = root.owner if root.owner.is_unit else root.owner.enclosing(Routine)
            for path, data in paths.items():
                for datum in data if not is_given and (root.is_global or routine in self._tree.routines) else ():
                    datum.outermost[Variable(root, path)] = None

    def _judge_owners(self) -> None:
        """Memory that has names which no call shows, or that ends without a RETURN, is not kept."""
        for root, paths in self._owners.items():
            place = (root.entities[0].declaration if root.entities else root.owner.header).location
            for path, data in paths.items():
                is_behind = any(part and "pointer" in part.attributes for part in self._path(root, path))
                if not is_behind and (reason := _unfit_owner(root)):
                    _rule_out(data, f"`{root.name}` {reason}", place)
        for host in self._tree.routines.values():
            blocks = host.routine.find(Block) if host.traits & Trait.OFFLOADS else ()
            symbols = (symbol for block in blocks for symbol in self._project.scope(block).symbols.values())
            for symbol in (symbol for symbol in symbols if self._is_target(symbol)):
                _rule_out(self._of(Variable(symbol)), f"it may be `{symbol.name}` of a BLOCK", symbol.owner.location)
            for argument in _arguments_of_loc(host.routine):
                if given := self._project.resolve(argument):
                    _rule_out(self._of(given.variable), "LOC takes its address", argument.location)

    def _mark_shared(self, calls: Iterable[Invocation]) -> None:
        shared = set(self._addressed)
        for root, paths in self._reach.items():
            # An internal routine may be handed to code without source.
            has_callbacks = (
                isinstance(root.owner, Routine) and root.owner.routines and root.owner in self._tree.routines
            )
            if root.is_global or has_callbacks or not root.attributes.isdisjoint(("volatile", "asynchronous")):
                shared.update(*paths.values())
        for call in calls:
            if self._tree.traits(call) & Trait.UNSEEN and self._tree.obstacle(call):
                given = filter(None, (call.object, *(self._project.resolve(plain(a)) for a in call.arguments)))
                shared.update(*(self._of(designator.variable) for designator in given))
                shared.update(self.data.values() if uses_any_buffer(call) else ())
        for datum in shared:
            datum.is_shared = True


def _rule_out(data: Iterable[Datum], reason: str, place: Location) -> None:
    for datum in data:
        datum.obstacle = datum.obstacle or (reason, place)


def _arguments_of_loc(routine: Routine) -> Iterator[Expression]:
    """What a Cray pointer then shows is an array like any other to the analyses."""
    statements = (each for each in routine.find(Assignment) if _LOC.search(each.mask))
    references = (reference for each in statements for reference in each.value.find(Reference))
    return (operand for reference in references if reference.name == "loc" for operand in reference.operands)


def _unfit_owner(root: Symbol) -> str:
    equivalenced = any(group.keyword == "equivalence" and root.name in group.mask for group in root.scope.storage)
    if root.common is not None or equivalenced:
        return "is in COMMON or EQUIVALENCE"
    if isinstance(root.owner, Block):
        return "belongs to a BLOCK"
    if "result" in root.attributes or "value" in root.attributes:
        return "is a function result or a VALUE dummy"
    return "may come from a module without source" if "undeclared" in root.attributes else ""


def _can_be_kept(leaf: Symbol) -> bool:
    """gfortran does not tell the table the length of a string."""
    if leaf.rank > HIGHEST_RANK or keyword_of(leaf) in ("", "character", "class"):
        return False
    if leaf.is_derived:
        return type_of(leaf) is not None and not holds_pointers(leaf, ("pointer", "allocatable"))
    return leaf.rank > 0 and not any(bound.key == ".." for bound in leaf.shape)
