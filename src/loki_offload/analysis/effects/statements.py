"""What one statement does to variables, with the effects of its callees taken from their summaries."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from loki_offload.analysis.calls import implicit_calls
from loki_offload.analysis.calls.invocations import Invocation, Target, expression_types, invocation_of, operator_call
from loki_offload.analysis.effects.access import Access, Mode, Summary
from loki_offload.analysis.effects.arithmetic import arithmetic_effects
from loki_offload.analysis.effects.copies import copied_pointers
from loki_offload.analysis.effects.implicit import may_reallocate, on_entry
from loki_offload.analysis.names import intrinsics
from loki_offload.analysis.names.derived_types import components
from loki_offload.analysis.names.designators import Designator, Step, resolve
from loki_offload.analysis.names.scopes import Scopes
from loki_offload.analysis.names.symbols import Association, Procedure, Symbol, Variable
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran.constructs import AssociateHeader, End, Header, LoopHeader
from loki_offload.fortran.expressions import Keyword, Operation, Reference
from loki_offload.fortran.lazy import cached_property
from loki_offload.fortran.nodes import Construct, Expression, Statement
from loki_offload.fortran.operations import Application
from loki_offload.fortran.statements import (
    NAME,
    Allocation,
    Assignment,
    Call,
    Entry,
    InputOutput,
    Jump,
    PointerAssignment,
    Unknown,
)
from loki_offload.fortran.units import Routine, TypeDefinition

_WRITING = Mode.WRITE.meeting()
_READ, _WRITE = Mode.READ, Mode.WRITE  # members of an enumeration are slow to look up
_LOOP_CONTROL = re.compile(r"\w+=(?!=)")
_READ_BY_INQUIRE = frozenset({"unit", "file"})  # which sets all its other specifiers
_READ_SPECIFIERS = _READ_BY_INQUIRE | {
    "access", "action", "advance", "blank", "decimal", "delim", "fmt", "form", "mold", "pad", "pos", "position", "rec",
    "recl", "round", "sign", "source", "status",
}  # fmt: skip


class Effects:
    """The accesses and calls of one statement. For a header, that leaves out the body under it.

    The first statement of a routine or BLOCK has what happens on entry, and the last what happens on leaving.
    """

    # As in a summary.
    kept_types: frozenset[str] = frozenset()
    calls_indirectly = False

    def __init__(self, statement: Statement, scopes: Scopes, summarise: Callable[[Routine], Summary]) -> None:
        self.statement, self._scopes, self._summarise = statement, scopes, summarise
        self.distinct: list[Access] = []  # the accesses, less the reads of an index that a subscript has read already
        self._repeated: Sequence[tuple[int, Reference, Symbol]] = ()
        self.invocations: list[Invocation] = []
        self.host_only: Statement | None = None
        self.unseen: Statement | None = None
        self.problems: list[Diagnostic] = []
        owner = None if type(statement) is Assignment else implicit_calls.entered_at(statement)
        if not statement.executable and not owner:
            return
        if type(statement) is Entry:
            return
        if type(statement) is End and not implicit_calls.finalisation(statement, scopes):
            return
        if not owner and (plain := arithmetic_effects(statement, scopes)):
            self.distinct, self.invocations, self._repeated = plain.accesses, plain.invocations, plain.repeated
            return
        self._read: dict[Expression, None] = {}  # the values that the specifics of a generic need not each read again
        self._overloaded = bool(owner) or implicit_calls.may_be_overloaded(statement.mask, statement, scopes)
        try:
            statement.expressions  # noqa: B018
            if owner:
                self._enter(owner)
        except Refusal as refusal:
            self.problems += refusal.diagnostics
        if self.problems or isinstance(statement, Unknown):
            self.unseen = statement
            self.assume_the_worst(statement.mask)
        else:
            self._take(statement)
            self._lose_sight_of_targets()
            if self._overloaded or isinstance(statement, (End, Jump)):
                self._finalise()

    @cached_property
    def accesses(self) -> list[Access]:
        found = list(self.distinct)
        for place, index, symbol in reversed(self._repeated):
            designator = Designator(index, (Step(index.name, symbol, None, index, index.parts[0]),), None)
            found.insert(place, Access(symbol.variable, _READ, self.statement, designator))
        return found

    def assume_the_worst(self, text: str) -> None:
        """Count every variable named in some text as read and written."""
        for name in dict.fromkeys(NAME.findall(text.lower())):
            meaning = self._scopes.lookup(name, self.statement)
            if isinstance(meaning, Association):
                self._use(meaning.selector, Mode.UPDATE)
            elif isinstance(meaning, Symbol):
                self.distinct.append(Access(Variable(meaning), Mode.UPDATE, self.statement))
            elif isinstance(meaning, Procedure):
                for routine in meaning.routines:
                    self._reach(routine, None)

    def assume_call_of(self, routine: Routine) -> None:
        """Count what a routine does beyond its dummies, although the statement does not name it.

        What it allocates or frees counts as written only, or a handler of errors would keep data from being mapped.
        """
        first = len(self.distinct)
        self._reach(routine, None)
        for access in self.distinct[first:]:
            access.mode &= ~(Mode.REPOINT | Mode.REALLOCATE)

    def _take(self, statement: Statement) -> None:
        if isinstance(statement, Assignment):
            self._assign(statement)
            return
        if isinstance(statement, Header) and not isinstance(statement, AssociateHeader):
            mode = _WRITE if isinstance(statement, LoopHeader) and statement.counted else _READ
            for expression in statement.expressions:
                self._use(expression, mode)
                mode = _READ
            return
        modes = [Mode.READ] * len(statement.expressions)
        if isinstance(statement, PointerAssignment):
            modes = [Mode.REPOINT, self._mode_of_target(statement)]
        elif isinstance(statement, AssociateHeader):
            modes = [Mode.INQUIRE] * len(modes)
        elif isinstance(statement, Allocation):
            modes = [Mode.REPOINT | Mode.WRITE] * len(modes)
        elif isinstance(statement, InputOutput):
            self.host_only = statement
            if statement.keyword in ("read", "inquire"):
                modes = [Mode.UPDATE] * len(modes)
        for expression, mode in zip(statement.expressions, modes, strict=True):
            value = expression.value if isinstance(expression, Keyword) else expression
            if isinstance(statement, InputOutput) and value is statement.unit:
                mode = self._mode_of_unit(statement, value)
            elif isinstance(expression, Keyword) and isinstance(statement, InputOutput | Allocation):
                inputs = _READ_BY_INQUIRE if statement.mask.startswith("inquire") else _READ_SPECIFIERS
                mode = Mode.READ if expression.name in inputs else Mode.UPDATE
            self._use(expression, mode)

    def _lose_sight_of_targets(self) -> None:
        """A pointer in a local copy of an object is followed as an alias, as one that is assigned to would be."""
        copied = copied_pointers(self.statement, self._scopes)
        self.distinct += [Access(each.original, Mode.UPDATE, self.statement) for each in copied if not each.is_local]

    def _enter(self, owner: Construct) -> None:
        self.distinct += [Access(variable, mode, self.statement) for variable, mode in on_entry(owner, self._scopes)]
        for expression in implicit_calls.calling_specifications(owner, self._scopes):
            self._use(expression, Mode.READ)

    def _assign(self, assignment: Assignment) -> None:
        scopes = self._scopes
        defined = implicit_calls.defined_assignment(assignment, scopes) if self._overloaded else None
        if defined:
            self._invoke(defined)
        if defined and not defined.may_be_intrinsic:
            return
        memberwise = implicit_calls.memberwise_assignment(assignment, scopes) if self._overloaded else None
        if memberwise:
            self._invoke(memberwise)
        first = len(self.distinct)
        self._use(assignment.target, Mode.UPDATE if memberwise else _WRITE, memberwise or defined)
        for write in self.distinct[first : first + 1]:
            if write.mode in _WRITING and write.designator and may_reallocate(assignment, write.designator, scopes):
                write.mode |= Mode.REALLOCATE
        self._use(assignment.value, _READ)

    def _operate(self, operation: Operation) -> None:
        if isinstance(operation, Application):
            return  # it has had its turn among those of the whole
        applications = expression_types(self._scopes).applications(operation)
        for application in applications:
            call = operator_call(application, self._scopes)
            if call:
                self._invoke(call)
            for operand in application.operands if call is None or call.may_be_intrinsic else ():
                self._use(operand, Mode.READ)

    def _finalise(self) -> None:
        """A finaliser counts as using all of its object."""
        statement = self.statement
        call = implicit_calls.finalisation(statement, self._scopes)
        if call is None:
            return
        self._invoke(call)
        for ended in implicit_calls.finalised_by(statement, self._scopes):
            if isinstance(ended, Designator):
                self.distinct.append(Access(ended.variable, Mode.UPDATE, statement, ended, call))
            else:
                self.distinct.append(Access(Variable(ended), Mode.UPDATE, statement))

    def _expand(self, name: str, seen: set[str]) -> None:
        """If a name is that of a statement function, the variables in its definition are read here."""
        meaning = self._scopes.lookup(name, self.statement)
        definition = meaning.scope.statement_functions.get(name) if isinstance(meaning, Symbol) else None
        for reference in definition.value.find(Reference) if definition and name not in seen else ():
            designator = resolve(reference, self._scopes)
            if designator is None:
                self._expand(reference.name, seen | {name})
            elif definition and all(dummy.key != reference.name for dummy in definition.target.operands):
                self.distinct.append(Access(designator.variable, Mode.READ, self.statement))

    def _mode_of_unit(self, write: InputOutput, unit: Expression) -> Mode:
        """One string is overwritten, unless the program goes on after an error."""
        designator = resolve(unit, self._scopes) if isinstance(unit, Reference) else None
        symbol = designator.symbol if designator else None
        if not (symbol and symbol.type and symbol.type.keyword == "character"):
            return Mode.READ if symbol or not designator else Mode.UPDATE
        may_fail = any(isinstance(part, Keyword) and part.name in ("iostat", "err") for part in write.expressions)
        return Mode.UPDATE if may_fail or expression_types(self._scopes).of(unit).rank != 0 else Mode.WRITE

    def _mode_of_target(self, statement: PointerAssignment) -> Mode:
        """A local pointer is followed as an alias. Through any other, the target gets out of sight.

        That goes for a member of a local object too, as a copy of the object takes the pointer along.
        """
        pointer = resolve(statement.pointer, self._scopes)
        is_local = pointer and pointer.root.is_local_to(statement.enclosing(Routine))
        return Mode.INQUIRE if is_local and len(statement.pointer.parts) == 1 else Mode.UPDATE

    def _may_be_pointed_at(self, argument: Expression, constructor: Invocation) -> bool:
        """Whether a structure constructor may keep a pointer to an argument."""
        value = argument.value if isinstance(argument, Keyword) else argument
        definition = self._scopes.lookup(constructor.name, self.statement) if isinstance(value, Reference) else None
        if not isinstance(definition, TypeDefinition) or not isinstance(value, Reference):
            return False
        designator = resolve(value, self._scopes)
        on_path = (step.symbol.attributes for step in designator.steps if step.symbol) if designator else ()
        pointers = any("pointer" in each.attributes for each in components(definition, self._scopes).values())
        return pointers and any(not each.isdisjoint(("pointer", "target")) for each in on_path)

    def _use(self, expression: Expression, mode: Mode, invocation: Invocation | None = None) -> None:
        if isinstance(expression, Keyword):
            expression = expression.value
        if self._overloaded and isinstance(expression, Operation):
            self._operate(expression)
            return
        if not isinstance(expression, Reference):
            if isinstance(self.statement, InputOutput) and _LOOP_CONTROL.match(expression.key):
                self._use(expression.operands[0], Mode.WRITE)
            implied_do = mode & Mode.WRITE and isinstance(self.statement, InputOutput)
            for operand in expression.operands:
                self._use(operand, mode if implied_do else Mode.READ)
            return
        is_callee = isinstance(self.statement, Call) and self.statement.callee is expression
        designator = None if is_callee else resolve(expression, self._scopes)
        if designator:
            self.distinct.append(Access(designator.variable, mode, self.statement, designator, invocation))
        elif called := invocation_of(expression, self._scopes):
            self._invoke(called)
            return
        elif isinstance(meaning := self._scopes.lookup(expression.name, self.statement), Procedure):
            for routine in meaning.routines:
                self._reach(routine, invocation)
        for operand in expression.operands:
            self._use(operand, Mode.READ)

    def _invoke(self, invocation: Invocation) -> None:
        self.invocations.append(invocation)
        if invocation.intrinsic:
            self._invoke_intrinsic(invocation)
            return
        self.calls_indirectly = self.calls_indirectly or invocation.indirect
        if invocation.object and not any(len(t.arguments) > len(invocation.arguments) for t in invocation.targets):
            self._use(invocation.object.reference, Mode.INQUIRE if invocation.targets else Mode.UPDATE, invocation)
        # Arguments that a preprocessor conditional adds or drops shift the others, so their dummies are not known.
        if not invocation.targets or self.statement.line.spliced:
            self.unseen = self.statement
            is_operator = invocation.implicit and invocation.name != implicit_calls.ASSIGNMENT
            for place, argument in enumerate(invocation.arguments):
                is_input = is_operator or (invocation.implicit and place)
                self._use(argument, Mode.READ if is_input else Mode.UPDATE, invocation)
        for target in invocation.targets:
            self._invoke_target(invocation, target)

    def _invoke_intrinsic(self, invocation: Invocation) -> None:
        is_call, name = invocation.is_call, invocation.name
        if is_call:
            self.host_only = self.statement
        if is_declared := self._scopes.lookup(name, self.statement) is not None:
            self._expand(name, set())
        for index, argument in enumerate(invocation.arguments):
            mode = _READ
            if is_call:
                mode = Mode.UPDATE | (Mode.REPOINT if invocation.name in ("move_alloc", "c_f_pointer") else Mode.NONE)
            elif name in intrinsics.INQUIRIES:
                is_option = argument.name in ("dim", "kind") if isinstance(argument, Keyword) else index > 0
                mode = Mode.READ if is_option and invocation.name != "associated" else Mode.INQUIRE
            elif is_declared and self._may_be_pointed_at(argument, invocation):
                mode = Mode.UPDATE
            self._use(argument, mode, invocation)

    def _invoke_target(self, invocation: Invocation, target: Target) -> None:
        summary = self._reach(target.routine, invocation)
        symbols = self._scopes.of(target.routine).symbols
        effects: dict[Symbol, list[tuple[Variable, Mode]]] = {}
        for variable, mode in summary.modes.items():
            effects.setdefault(variable.root, []).append((variable, mode))
        for name, designator in self._passed(invocation, target):
            dummy = symbols[name]
            given = designator.variable
            for variable, mode in effects.get(dummy) or [(Variable(dummy), Mode.INQUIRE)]:
                reached = given / variable.members if variable.members else given
                self.distinct.append(Access(reached, mode, self.statement, designator, invocation, dummy))

    def _passed(self, invocation: Invocation, target: Target) -> Iterator[tuple[str, Designator]]:
        """The data handed to each dummy. Subscripts, and arguments that are values, are read."""
        for name, actual in target.arguments.items():
            designator = resolve(actual, self._scopes) if isinstance(actual, Reference) else None
            if designator is None:
                self._read_once(actual, invocation)
                continue
            yield name, designator
            for operand in actual.operands:
                self._read_once(operand)

    def _read_once(self, value: Expression, invocation: Invocation | None = None) -> None:
        if value not in self._read:
            self._read[value] = None
            self._use(value, Mode.READ, invocation)

    def _reach(self, routine: Routine, invocation: Invocation | None) -> Summary:
        """Take over what a callee does other than through its dummies."""
        summary = self._summarise(routine)
        self.host_only = self.host_only or summary.host_only
        self.unseen = self.unseen or summary.unseen
        self.kept_types |= summary.kept_types
        self.calls_indirectly = self.calls_indirectly or summary.calls_indirectly
        for variable, mode in summary.modes.items():
            if variable.root.scope.owner is not routine or variable.root.is_global:
                self.distinct.append(Access(variable, mode, self.statement, None, invocation))
        return summary
