"""Reads from the body of UPDATE_VIEW what each view shows."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from loki_offload.analysis.dataflow.dominance import branches_around
from loki_offload.analysis.drivers.choices import either_slice
from loki_offload.analysis.drivers.update_calls import (
    block_argument,
    block_dummy,
    get_view_arguments,
    target_of,
    without_keyword,
)
from loki_offload.analysis.drivers.update_values import Test, UpdateValues
from loki_offload.analysis.drivers.view_sources import Arguments, Layout, Path, Value, ViewSource
from loki_offload.analysis.effects.access import Mode
from loki_offload.analysis.names.derived_types import component, type_of
from loki_offload.analysis.names.designators import Designator
from loki_offload.analysis.names.symbols import Symbol
from loki_offload.analysis.project import Project
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import compiled_when
from loki_offload.fortran.expressions import Range, Reference
from loki_offload.fortran.nodes import Expression, Statement
from loki_offload.fortran.statements import Allocation, Call, Jump, PointerAssignment
from loki_offload.fortran.units import Routine

_STATUS_TESTS = re.compile(r"(?:(?:associated|allocated)\([^,]*\)(?:\.and\.)?)+")


class BodyReader:
    """Adds to a layout. Raises a Refusal if the routine does more than point views."""

    def __init__(
        self,
        routine: Routine,
        owner: str,
        arguments: Arguments | None,
        layout: Layout,
        layout_of: Callable[[Designator, Arguments | None], Layout],
        project: Project,
    ) -> None:
        self._routine, self._owner, self._layout, self._layout_of, self._project = (
            routine,
            owner,
            layout,
            layout_of,
            project,
        )
        self._index = block_dummy(routine, project)
        symbols = project.scope(routine).symbols
        left_out = dict.fromkeys(name for name in routine.dummies if "optional" in symbols[name].attributes)
        given = {
            name: value for name, value in (left_out if arguments is None else arguments).items() if name != self._index
        }
        self._values = UpdateValues(routine, owner, given, project)
        self._pointers: dict[Symbol, list[tuple[Statement, ViewSource]]] = {}  # the local ones
        self._pointed_at: dict[Path, Statement] = {}
        self._settings: dict[Path, list[Statement]] = {}
        self._nullified: set[Path] = set()
        self._flagged: list[tuple[Path, Statement]] = []

    def read(self) -> set[Path]:
        """Gives the views that it sets."""
        skipped: list[PointerAssignment] = []
        for statement in self._project.summaries.statements(self._routine):
            if not statement.executable:
                continue
            if self._values.is_dead(statement):
                skipped += [statement] if isinstance(statement, PointerAssignment) else []
            elif isinstance(statement, PointerAssignment):
                self._pointer_assignment(statement)
            elif isinstance(statement, Allocation) and statement.mask.startswith("nullify"):
                for pointer in statement.objects:
                    self._nullify(pointer)
            elif isinstance(statement, Call) and (group := self._nested_group(statement)):
                self._nested_update(statement, group)
            elif self._has_effects(statement):
                raise _refusal(statement)
            else:
                self._values.assign(statement)
        for statement in skipped:
            if (view := self._member(statement.pointer)) and view.variable.members not in self._layout:
                self._never_set(view, statement)
        for path, statement in self._flagged:  # nothing says that it is null while its flag is off
            if path not in self._nullified and self._layout[path].flags:
                self._layout[path] = replace(self._layout[path], obstacle=statement)
        for path, statement in self._pointed_at.items():  # a field is fetched before the calls would have changed it
            behind = (view for view, source in self._layout.items() if source.field[: len(path)] == path)
            self._layout.update({view: replace(self._layout[view], obstacle=statement) for view in behind})
        for path, settings in self._settings.items():
            tests = {compiled_when([each.conditions], self._routine.conditions) for each in settings}
            if "" not in tests and tests.isdisjoint(f"!({test})" for test in tests):
                self._layout[path] = replace(self._layout[path], passed_over=settings[0])
        return set(self._settings)

    def _is_block(self, index: Expression) -> bool:
        given = self._project.resolve(index)
        is_dummy = given is not None and given.root.owner is self._routine and given.root.name == self._index
        return is_dummy and isinstance(index, Reference) and index.is_name

    def _never_set(self, view: Designator, statement: PointerAssignment) -> None:
        path = view.variable.members
        self._flagged += [] if _starts_null(view.symbol) else [(path, statement)]
        with suppress(Refusal):
            self._layout[path] = replace(self._source(statement, view), nullable=True, flags=(".false.",))
        self._layout.setdefault(path, ViewSource((), obstacle=statement))

    def _pointer_assignment(self, statement: PointerAssignment) -> None:
        view, local = self._member(statement.pointer), self._project.resolve(statement.pointer)
        is_local = local and local.root.is_local_to(self._routine) and not local.variable.members
        if view is None and not is_local:
            raise _refusal(statement)
        if view and (view.symbol is None or view.symbol.type is None):
            message = f"the declaration of `{view.variable}` is not among the sources"
            raise statement.pointer.refusal("missing-type", message, "add its file with --source or --header")
        if statement.target.key == "null()":
            self._nullify(statement.pointer)
        elif view:
            self._note(
                view.variable.members, self._in_loops(self._source(statement, view), view), statement, view.symbol
            )
        elif local:
            source = self._under_flags(self._source(statement, None), statement)
            self._pointers.setdefault(local.root, []).append((statement, source))

    def _source(self, statement: PointerAssignment, view: Designator | None) -> ViewSource:
        source = self._target(statement, view)
        return source if statement.pointer.parts[-1].arguments is None else replace(source, obstacle=statement)

    def _target(self, statement: PointerAssignment, view: Designator | None) -> ViewSource:
        target, unclear = statement.target, ViewSource((), obstacle=statement)
        if isinstance(target, Reference) and (arguments := get_view_arguments(target)) is not None:
            zero, index = arguments.get("zero"), arguments.get("block_index")
            if zero and not self._values.is_absent(zero):
                value = self._values.of(zero)
                if value is None or value.text.lower().strip("()") != ".false.":
                    raise _refusal(statement)
            field = self._member(target.prefix(len(target.parts) - 1))
            if field is None:
                return unclear
            is_block = index and self._is_block(index) and _picks(field) == _picks(view)
            return ViewSource(field.variable.members, nullable=False, obstacle=None if is_block else statement)
        other = self._project.resolve(target)
        known = self._known(other, statement) if other else None
        if other is None or known is None or _picks(other) != _picks(view):
            return unclear
        subscripts = other.steps[-1].subscripts
        if subscripts is None:
            return known
        section = [self._subscript(subscript) for subscript in subscripts]
        values = [value for parts in section for value in parts if value]
        if known.section or not known.blocked or not all(all(parts) for parts in section):
            return replace(known, obstacle=statement)
        texts = tuple(tuple(value.text for value in parts if value) for parts in section)
        return replace(
            known, section=texts, needs=known.needs + tuple(need for value in values for need in value.needs)
        )

    def _known(self, other: Designator, user: Statement) -> ViewSource | None:
        """What another view or a local pointer shows."""
        if other.root.name == self._owner:
            return self._layout.get(other.variable.members)
        if other.root not in self._pointers:
            return None
        *earlier, (latest, source) = self._pointers[other.root]
        is_sure = latest.branch in branches_around(user) and latest.conditions == user.conditions
        return source if is_sure or not earlier else None

    def _subscript(self, subscript: Expression) -> list[Value | None]:
        if not isinstance(subscript, Range):
            return [self._values.of(subscript)]
        bounds = [self._values.of(bound) if bound else Value("") for bound in (subscript.lower, subscript.upper)]
        return [None] if subscript.step else bounds

    def _nested_update(self, call: Call, group: Designator) -> None:
        target, index = target_of(call, self._project), block_argument(call, self._project)
        if target is None and call.arguments[1:]:
            raise _refusal(call)
        arguments: Arguments = {}
        for name in target.routine.dummies if target else ():
            given = target.arguments.get(name) if target else None
            if given is None or self._values.is_absent(given):
                arguments[name] = None
            elif given is not index and (value := self._values.of(given)) and "self$" not in value.text:
                arguments[name] = value
        for path, source in self._layout_of(group, arguments if call.arguments[1:] else None).items():
            inner = source.within(group.variable.members)
            is_block = self._is_block(index) if index else not self._index
            inner = inner if is_block else replace(inner, obstacle=call)
            self._note(group.variable.members + path, self._in_loops(inner, group), call, _last_symbol(group, path))

    def _in_loops(self, source: ViewSource, member: Designator) -> ViewSource:
        tests = list(dict.fromkeys([*self._values.in_loops(member), *filter(None, [source.in_loop])]))
        return replace(source, in_loop=_joined(" .and. ", tests))

    def _note(self, path: Path, source: ViewSource, statement: Statement, view: Symbol | None) -> None:
        flagged = self._under_flags(source, statement)
        is_switched = any(not _STATUS_TESTS.fullmatch(flag.lower().replace(" ", "")) for flag in flagged.flags)
        if is_switched and flagged.flags != source.flags and not _starts_null(view):
            self._flagged.append((path, statement))
        known, earlier = self._layout.get(path, flagged), self._pointed_at.get(path)
        obstacle = known.obstacle or flagged.obstacle
        either = [each.in_loop for each in (known, flagged) if each.in_loop]
        flagged = replace(flagged, in_loop=_joined(" .or. ", list(dict.fromkeys(either))) if either[1:] else None)
        self._settings.setdefault(path, []).append(statement)
        if not known.shows_the_same(flagged):
            joined = earlier and earlier.conditions == statement.conditions and either_slice(flagged, known)
            flagged, obstacle = joined or flagged, obstacle or (None if joined else statement)
        self._layout[path], self._pointed_at[path] = replace(flagged, obstacle=obstacle), statement

    def _under_flags(self, source: ViewSource, statement: Statement) -> ViewSource:
        tests = self._values.tests_around(statement)
        flags = [self._values.flag(test) for test in tests or () if not self._asks_for_field(test, source)]
        values = [flag for flag in flags if flag]
        if tests is None or len(values) < len(flags):
            return replace(source, obstacle=statement)
        texts = tuple(dict.fromkeys([*(flag.text for flag in values), *source.flags]))
        needs = source.needs + tuple(need for flag in values for need in flag.needs)
        return replace(source, nullable=source.nullable or bool(tests), flags=texts, needs=needs)

    def _asks_for_field(self, test: Test, source: ViewSource) -> bool:
        """Whether a test is only that the field is there, which fetching it makes anyway."""
        condition, holds = test
        key = condition.key.removeprefix(".not.")
        is_negated = key != condition.key
        if holds == is_negated or not _STATUS_TESTS.fullmatch(key) or (is_negated and ".and." in key):
            return False
        calls = (call for call in condition.find(Reference) if call.name in ("associated", "allocated"))
        for asked in (self._project.resolve(without_keyword(call.operands[0])) for call in calls):
            members = asked.variable.members if asked and asked.root.name == self._owner else None
            view = self._known(asked, condition.statement) if asked else None
            is_own_view = view and (view.field, view.flags) == (source.field, source.flags[: len(view.flags)])
            if not is_own_view and (members is None or source.field[: len(members)] != members):
                return False
        return True

    def _nullify(self, pointer: Reference) -> None:
        statement, view = pointer.statement, self._member(pointer)
        if view is None:
            local = self._project.resolve(pointer)
            if local and local.root in self._pointers:
                self._pointers[local.root].append((statement, ViewSource((), obstacle=statement)))
            return
        path = view.variable.members
        self._nullified.add(path)
        pointed = self._pointed_at.get(path)
        if pointed is None or _exclude_each_other(pointed, statement):
            return
        source, tests = self._layout[path], self._values.tests_around(statement) or []
        opposite = (tests[0][0], not tests[0][1]) if len(tests) == 1 else None
        if opposite and self._asks_for_field(opposite, source):
            self._layout[path] = replace(source, nullable=True)
        elif opposite and (flag := self._values.flag(opposite)) and statement.conditions == pointed.conditions:
            self._layout[path] = replace(
                source, nullable=True, flags=(*source.flags, flag.text), needs=source.needs + flag.needs
            )
        else:
            self._layout[path] = replace(source, obstacle=statement)

    def _member(self, expression: Expression) -> Designator | None:
        designator = self._project.resolve(expression)
        return designator if designator and designator.root.name == self._owner else None

    def _nested_group(self, call: Call) -> Designator | None:
        parts = call.callee.parts
        return self._member(call.callee.prefix(len(parts) - 1)) if call.name == "update_view" and parts[1:] else None

    def _has_effects(self, statement: Statement) -> bool:
        if isinstance(statement, Jump):
            is_understood = statement.keyword == "return" and self._values.pass_return(statement)
            return not is_understood and statement.keyword not in ("stop", "errorstop")
        effects = self._project.effects(statement)
        if isinstance(statement, Call) and all(map(self._project.excludes, effects.invocations)):
            return any(each.variable.root.name == self._owner and each.mode & Mode.WRITE for each in effects.accesses)
        changes = (each.variable.root for each in effects.accesses if each.mode & (Mode.WRITE | Mode.REPOINT))
        return bool(effects.host_only or effects.unseen) or any(not root.is_local_to(self._routine) for root in changes)


def _refusal(statement: Statement) -> Exception:
    message = "this would no longer happen once the calls of UPDATE_VIEW are gone"
    way_out = "move it out of UPDATE_VIEW, or take the type out of `field_group_types`"
    return statement.refusal("update-has-effects", message, way_out)


def _joined(operator: str, tests: list[Value]) -> Value | None:
    text = operator.join(f"({test.text})" if tests[1:] else test.text for test in tests)
    return Value(text, tuple(need for test in tests for need in test.needs)) if tests else None


def _picks(member: Designator | None) -> list[tuple[int, str, list[str]]]:
    """The elements of arrays of groups on the way to a view or field."""
    steps = enumerate(member.steps if member else ())
    objects = ((place, step) for place, step in steps if step.subscripts and step.symbol and step.symbol.is_derived)
    return [(place, step.name, [index.key for index in step.subscripts or ()]) for place, step in objects]


def _starts_null(view: Symbol | None) -> bool:
    return view is not None and any(entity.initial_span for entity in view.entities)


def _last_symbol(group: Designator, path: Path) -> Symbol | None:
    symbol = group.symbol
    for name in path:
        definition = type_of(symbol) if symbol else None
        symbol = component(definition, name, group.root.scope.scopes) if definition else None
    return symbol


def _exclude_each_other(first: Statement, second: Statement) -> bool:
    """Whether they stand in two branches of one construct."""
    own = {branch.construct: branch for branch in branches_around(first)}
    return any(own.get(branch.construct, branch) is not branch for branch in branches_around(second))
