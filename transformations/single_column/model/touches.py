"""Which elements of which variables a statement reads and writes, through all its callees."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

from loki_offload.analysis import Access, Designator, Mode, Symbol, Variable
from loki_offload.analysis.dependence import (
    COLUMN,
    Touch,
    by_variable,
    common_operator,
    reduction_operator,
    stored_constant,
)
from loki_offload.fortran import Assignment, Element, Loop, Reference, Routine, Statement
from loki_offload.fortran.words import substituted
from loki_offload.symbolic import Expr, formula, renamed
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.variables import attributes_on

from .actuals import in_caller
from .association import ArgumentAssociation
from .device_code import DeviceCode, Site, routine_of, start_of, statements_in
from .horizontal import Horizontal, direction_of, span_of
from .shapes import single_subscripts
from .translation import on_entry

_WRITING, _USING = Mode.WRITE.meeting(), Mode.UPDATE.meeting()
_new = tuple.__new__  # makes a named tuple in half the time
# Follows the subscripts of an array that a callee shares out among columns in a way that they cannot tell.
SOME_COLUMN = formula(f"some$({COLUMN})")
_Subscripts = tuple[Expr | None, ...]


class _Export(NamedTuple):
    """A touch of a dummy as callers see it."""

    members: tuple[str, ...]
    writes: bool
    subscripts: tuple[str | None, ...]
    operator: str
    columns: tuple[str, str] | None


@plain_data
class _Exports:
    by_dummy: dict[str, list[_Export]]
    is_helper: bool  # its loops over columns are not shared out, so COLUMN is for the caller to resolve


class Touches:
    """Unless it `follows_calls`, a callee touches all that it is given, and no notes on it are needed."""

    def __init__(self, code: DeviceCode, follows_calls: bool = True) -> None:
        self._code, self._horizontal = code, Horizontal.of(code)
        self._sites = {site.invocation.reference: site for site in code.all_sites if follows_calls}
        self._names_at = code.project.scopes.names_at
        self._own: dict[Statement, list[Touch]] = {}
        # These rest on no note, so later tasks can use them too.
        self._without_calls = code.context.shared("touches", dict[tuple[Statement, Loop | None], list[Touch]])
        self._through_calls = code.context.shared(_Exports, dict[tuple[object, ...], tuple[_Exports, list[Touch]]])
        self._subscripts: dict[tuple[object, ...], _Subscripts] = {}
        self._associations: dict[object, ArgumentAssociation] = {}
        self._restated: dict[object, tuple[_Subscripts, tuple[Expr, Expr] | None]] = {}
        self._formulas: dict[object, Expr | None] = {}
        self._exports: dict[Routine, _Exports] = {}
        self._spans = code.context.shared(span_of, dict[Loop, tuple[Expr, Expr] | None])
        self._entered: set[Routine] = set()
        self._of_dummies: dict[Routine, dict[str, list[Touch]]] = {}

    @classmethod
    def of_part(cls, code: DeviceCode) -> Touches:
        return code.for_this_task(cls, lambda: cls(code))

    def of(self, statement: Statement) -> list[Touch]:
        if (found := self._own.get(statement)) is None:
            accesses = self._code.accesses(statement)
            loop = self._horizontal.loop_around(statement) if accesses else None
            if (found := self._without_calls.get((statement, loop)) if accesses else []) is None:
                found = self._made_by(statement, accesses, loop)
                if not [use for use in accesses if use.invocation and (use.dummy or not use.designator)]:
                    self._without_calls[statement, loop] = found
            self._own[statement] = found
        return found

    def may_fold(self, loop: Loop) -> bool:
        """False if the writes in a column loop show that it has no reduction. That spares a look at all its reads."""
        for statement in statements_in(loop.body):
            for write in [access for access in self._code.accesses(statement) if access.mode in _WRITING]:
                if write.invocation or (not _is_at_counter(write, loop) and self._operator(write)):
                    return True
        return False

    def _made_by(self, statement: Statement, accesses: list[Access], loop: Loop | None) -> list[Touch]:
        """A scalar that is only an operand has one touch, however often it is named."""
        found: list[Touch] = []
        operands: set[Symbol] = set()
        passed: set[tuple[Reference, Symbol]] = set()
        written = {access.variable.root for access in accesses if access.mode in _WRITING}
        is_plain = type(statement) is Assignment or isinstance(start_of(statement), Loop)
        for access in accesses:
            variable, designator, dummy = access.variable, access.designator, access.dummy
            root = variable.root
            if root in operands and not (dummy or variable.members):
                continue
            site = self._sites.get(access.invocation.reference) if dummy and access.invocation else None
            if site and designator and dummy:
                # It may be that of another specific of the same generic.
                if dummy.owner is site.callee and (key := (site.invocation.reference, dummy)) not in passed:
                    passed.add(key)
                    through = self._kept_through(access, designator, site)
                    found += [self._in_column(touch, loop) for touch in through] if loop else through
            elif access.mode not in _USING:
                continue
            elif not (is_plain and designator and access.statement is statement and root not in written):
                found += self._direct(access, statement, loop)
            elif root.rank or variable.members or designator.steps[0].subscripts or not designator.exact:
                index = self._index(designator, loop)
                columns = self._span(loop) if loop and index else None
                found.append(_new(Touch, (variable, False, index, "", columns, statement, access, None)))
            else:
                operands.add(root)
                found.append(_new(Touch, (variable, False, (), "", None, statement, access, None)))
        return found

    def _kept_through(self, access: Access, actual: Designator, site: Site) -> list[Touch]:
        key, exports = (site.invocation.reference, access.dummy), self.exports(site.callee)
        known = self._through_calls.get(key)
        if known is None or (known[0] is not exports and known[0] != exports):
            known = exports, list(self._through(access, actual, site))
        self._through_calls[key] = exports, known[1]
        return known[1]

    def _operator(self, access: Access) -> str:
        """An internal routine may fold values into a variable of its host."""
        site = self._sites.get(access.invocation.reference) if access.invocation and not access.designator else None
        if site is None:
            return reduction_operator(access, self._code.project) or stored_constant(access, self._code.project)
        if site.callee in self._entered or not self._code.is_own(site.callee) or access.variable.root.is_global:
            return ""
        self._entered.add(site.callee)
        inner = [touch for statement in self._code.statements(site.callee) for touch in self.of(statement)]
        self._entered.remove(site.callee)
        return common_operator(touch for touch in inner if touch.variable.overlaps(access.variable))

    def on_entry(self, kernel: Routine) -> list[Touch]:
        """INTENT(OUT) gives all of an object its default values, each time that the kernel is called."""
        return [touch for touch in self.of(kernel.header) if touch.writes]

    def by_variable(self, elements: list[Element], entered: Routine | None = None) -> dict[Variable, list[Touch]]:
        touches = [*chain.from_iterable(map(self.of, statements_in(elements)))]
        return by_variable(self.on_entry(entered) + touches if entered else touches)

    def _in_column(self, touch: Touch, loop: Loop) -> Touch:
        if not touch.subscripts:
            return touch
        subscripts = _for_any_column(touch.subscripts, loop.variable)
        return Touch(touch.variable, touch.writes, subscripts, touch.operator, self._span(loop), *touch[5:])

    def _span(self, loop: Loop) -> tuple[Expr, Expr] | None:
        if loop not in self._spans:
            span = span_of(loop)
            self._spans[loop] = None if self._code.varies(" ".join(span), loop) else span.key
        return self._spans[loop]

    def _index(self, designator: Designator, loop: Loop | None) -> _Subscripts:
        """Most subscripts come again and again, and their text and the names around them tell it all."""
        reference, (_, symbol, subscripts, written, part) = designator.reference, designator.steps[0]
        statement, is_simple = reference.statement, len(designator.steps) == 1 and written is reference
        if is_simple and symbol and symbol.rank and subscripts:
            shape: object = statement.mask[part.name_stop : reference.stop]
        elif is_simple and symbol and not symbol.rank and subscripts is None:
            return ()
        else:
            shape = reference.code, designator.root, len(designator.steps)
        key = shape, self._names_at(statement), loop and loop.variable
        if (found := self._subscripts.get(key)) is None:
            found = tuple(single_subscripts(designator, self._code.project))
            found = self._subscripts[key] = _for_any_column(found, loop.variable) if loop else found
        return found

    def _direct(self, access: Access, statement: Statement, loop: Loop | None) -> list[Touch]:
        is_own = access.statement is statement
        index = self._index(access.designator, loop if is_own else None) if access.designator else ()
        columns = self._span(loop) if loop and index and is_own else None
        touch = _new(Touch, (access.variable, access.mode in _WRITING, index, "", columns, statement, access, None))
        if not columns or touch.column_axis is None:  # what keeps to its own column is no reduction
            touch = touch._replace(operator=operator) if (operator := self._operator(access)) else touch
        if is_own or not index:
            return [touch]
        touches = [
            touch._replace(subscripts=tuple(form and renamed(form, values.get) for form in index))
            for values in self._arguments_for(access.statement, statement)
        ]
        return [self._in_column(touch, loop) for touch in touches] if loop else touches

    def _arguments_for(self, wanted: Statement, user: Statement) -> Iterator[dict[str, str]]:
        """What the dummies of a statement function stand for, each time that another statement evaluates it."""
        for call in self._code.project.effects(user).invocations:
            definition = self._code.definition(call.name, user)
            if definition is None or definition is user:
                continue
            dummies = definition.target.operands
            given = {dummy.key: actual.key for dummy, actual in zip(dummies, call.reference.operands, strict=False)}
            if definition is wanted:
                yield given
            for inner in self._arguments_for(wanted, definition):
                yield {name: substituted(text, given.get) for name, text in inner.items()}

    def _through(self, access: Access, actual: Designator, site: Site) -> Iterator[Touch]:
        dummy = access.dummy
        assert dummy
        exports = self.exports(site.callee)
        # Most arguments of a call are whole arrays of a few shapes, which their dummies use in a few ways.
        shapes = self._declared_alike(actual, dummy, site) or (actual, dummy)
        key = site.invocation.reference, shapes
        for count, export in enumerate(exports.by_dummy.get(dummy.name, ())):
            if (place := (key, export.subscripts, export.columns)) not in self._restated:
                if key not in self._associations:
                    self._associations[key] = ArgumentAssociation(actual, dummy, site, self._code)
                lower, upper = (self._in_caller(bound, site) for bound in export.columns or (None, None))
                columns = (lower, upper) if lower and upper else None
                index = self._associations[key].subscripts([self._in_caller(text, site) for text in export.subscripts])
                if exports.is_helper:
                    index, columns = tuple(form and _for_one_column(form, columns) for form in index), None
                elif _names_column(export.subscripts) and not any(form and COLUMN in form.names for form in index):
                    index = (*index, SOME_COLUMN)
                self._restated[place] = index, columns
            (index, columns), variable = self._restated[place], actual.variable / export.members
            inner = partial(_behind, self._code, site.callee, dummy.name, count)
            yield Touch(variable, export.writes, index, export.operator, columns, site.statement, access, inner)

    def _declared_alike(self, actual: Designator, dummy: Symbol, site: Site) -> tuple[str, str] | None:
        """The bounds of both as they are declared, if nothing else has a say in how the two lie over each other."""
        if site.caller in self._horizontal.helpers or self._horizontal.loop_around(site.statement):
            return None
        is_whole = actual.reference.is_name and actual.steps[0].reference is actual.reference
        given, taken = _explicit_bounds(actual.root), _explicit_bounds(dummy)
        is_own = actual.root.owner is routine_of(site.caller)
        return (given, taken) if is_whole and is_own and given is not None and taken is not None else None

    def _in_caller(self, text: str | None, site: Site) -> Expr | None:
        if (key := (text, site.invocation.reference)) not in self._formulas:
            given = text and in_caller(text, site, self._code.project)
            self._formulas[key] = formula(given) if given else None
        return self._formulas[key]

    def exports(self, kernel: Routine) -> _Exports:
        """From the note on a kernel, which is made first if the kernel is one of this part."""
        if kernel in self._exports:
            return self._exports[kernel]
        if not self._code.noted(_Exports, kernel) and self._code.is_own(kernel):
            by_dummy = {
                name: [_exported(touch) for touch in touches]
                for name, touches in sorted(self._distinct(kernel).items())
            }
            self._code.note(kernel, _Exports(by_dummy, kernel in self._horizontal.helpers))
        self._exports[kernel] = self._code.noted(_Exports, kernel)[0]
        return self._exports[kernel]

    def _distinct(self, kernel: Routine) -> dict[str, list[Touch]]:
        """The distinct touches of each dummy, with subscripts in terms of what the kernel is given."""
        if kernel not in self._of_dummies:
            found = self._of_dummies[kernel] = {}  # a recursive call, which is refused later, finds it empty
            settled: dict[Expr | None, Expr | None] = {None: None}
            distinct: dict[tuple[object, ...], Touch] = {}
            touches = [*chain.from_iterable(map(self.of, self._code.statements(kernel))), *self.on_entry(kernel)]
            for touch in touches if kernel in self._horizontal.helpers else _unlike(touches):
                root = touch.variable.root
                if root.owner is kernel and "dummy" in root.attributes and not _changes_own_copy(touch):
                    loop = _loop_over_first_dimension(touch) if kernel in self._horizontal.helpers else None
                    touch = self._in_column(touch, loop) if loop else touch
                    for form in {*touch.subscripts, *(touch.columns or ())} - settled.keys():
                        text = on_entry(str(form), kernel, self._code)
                        settled[form] = formula(text.lower()) if text else None
                    lower, upper = (settled[form] for form in touch.columns or (None, None))
                    outside = touch._replace(
                        subscripts=tuple(settled[form] for form in touch.subscripts),
                        columns=(lower, upper) if lower and upper else None,
                    )
                    distinct.setdefault(outside[:5], outside)
            for touch in distinct.values():
                found.setdefault(touch.variable.root.name, []).append(touch)
        return self._of_dummies[kernel]


def note_touches(code: DeviceCode) -> None:
    """Tell callers what the kernels do to their dummies."""
    for kernel in code.kernels:
        Touches.of_part(code).exports(kernel)


def note_touches_of_helpers(code: DeviceCode) -> None:
    """The same for those that are called for one column, which is enough for questions on single column loops."""
    for kernel in (kernel for kernel in code.kernels if kernel in Horizontal.of(code).helpers):
        Touches.of_part(code).exports(kernel)


def _behind(code: DeviceCode, kernel: Routine, dummy: str, count: int) -> Touch:
    """The touch in a kernel that one of its exports stands for."""
    return Touches.of_part(code if code.is_own(kernel) else code.from_inside(kernel))._distinct(kernel)[dummy][count]


def _changes_own_copy(touch: Touch) -> bool:
    is_copy = touch.writes and "value" in touch.variable.root.attributes
    return is_copy and "pointer" not in attributes_on(touch.variable)


def _explicit_bounds(symbol: Symbol) -> str | None:
    entities = [entity for entity in symbol.entities if entity.shape_span]
    text = entities[0].declaration.code[slice(*entities[0].shape_span or ())] if entities else ""
    is_open = symbol.is_indirect or "*" in text or text.rstrip().endswith((":", ".."))
    return None if is_open or len(entities) > 1 else text


def _is_at_counter(access: Access, loop: Loop) -> bool:
    """Whether the first subscript of an array is the variable of a loop."""
    first = access.designator.steps[0] if access.designator and access.designator.exact else None
    return bool(first and first.subscripts and access.variable.root.rank and first.subscripts[0].key == loop.variable)


def _names_column(subscripts: tuple[str | None, ...]) -> bool:
    return any(text and COLUMN in text for text in subscripts)


def _unlike(touches: list[Touch]) -> list[Touch]:
    """The first of those that differ only in where they stand."""
    first: dict[tuple[object, ...], Touch] = {}
    for touch in touches:
        if "dummy" in touch.variable.root.attributes:
            first.setdefault(touch[:5], touch)
    return list(first.values())


def _loop_over_first_dimension(touch: Touch) -> Loop | None:
    first = touch.subscripts[0] if touch.subscripts else None
    loops = (outer for outer in touch.statement.ancestors() if isinstance(outer, Loop) and outer.control)
    found = next((loop for loop in loops if first and loop.variable in first.names), None)
    is_plain = found and found.header is not touch.statement and direction_of(found)
    return found if is_plain else None


def _for_one_column(form: Expr, columns: tuple[Expr, Expr] | None) -> Expr | None:
    """A helper's subscript, which is a single one if the helper is given the same first and last column."""
    if COLUMN not in form.names:
        return form
    return renamed(form, {COLUMN: str(columns[0])}.get) if columns and columns[0] == columns[1] else None


def _exported(touch: Touch) -> _Export:
    subscripts = tuple(str(form).lower() if form else None for form in touch.subscripts)
    columns = (str(touch.columns[0]).lower(), str(touch.columns[1]).lower()) if touch.columns else None
    return _Export(touch.variable.members, touch.writes, subscripts, touch.operator, columns)


@lru_cache(maxsize=4096)
def _for_any_column(subscripts: _Subscripts, variable: str) -> _Subscripts:
    return tuple(form and renamed(form, {variable: COLUMN}.get) for form in subscripts)
