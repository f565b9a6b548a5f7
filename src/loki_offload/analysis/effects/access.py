"""What one statement does to variables, with the effects of its callees taken from their summaries."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntFlag

from loki_offload.analysis.calls.invocations import Invocation, Target, invocation_of
from loki_offload.analysis.names import intrinsics
from loki_offload.analysis.names.derived_types import components
from loki_offload.analysis.names.designators import Designator, resolve
from loki_offload.analysis.names.scopes import Scopes
from loki_offload.analysis.names.symbols import Association, Procedure, Symbol, Variable
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran.constructs import AssociateHeader, Block, LoopHeader
from loki_offload.fortran.declarations import Declaration
from loki_offload.fortran.expressions import Keyword, Reference
from loki_offload.fortran.nodes import Expression, Statement
from loki_offload.fortran.statements import NAME, Allocation, Assignment, Call, InputOutput, PointerAssignment, Unknown
from loki_offload.fortran.units import Routine, TypeDefinition

_IN_BOUNDS = re.compile(r"((?:size|[lu]bound|shape)\()?([a-z_][\w$%]*)")
_LOOP_CONTROL = re.compile(r"\w+=(?!=)")
_READ_SPECIFIERS = frozenset({"fmt", "file", "rec", "advance", "status", "form", "access", "action", "source", "mold"})


class Mode(IntFlag):
    """What may happen to a variable. INQUIRE needs only its bounds or status; REPOINT changes those."""

    NONE = 0
    READ = 1
    WRITE = 2
    INQUIRE = 4
    REPOINT = 8
    UPDATE = READ | WRITE

    # A table is five times faster than Flag's own operators, and passes test modes all the time.
    def __and__(self, other: int) -> Mode:
        return _MODES[int.__and__(self, other)]

    def __or__(self, other: int) -> Mode:
        return _MODES[int.__or__(self, other)]


_MODES = [Mode(value) for value in range(2 * max(Mode))]


@dataclass(eq=False, slots=True)
class Access:
    """One possible use of a variable by a statement."""

    variable: Variable
    mode: Mode
    statement: Statement
    designator: Designator | None = None  # None if the statement does not name it: a callee or an alias reaches it
    invocation: Invocation | None = None  # the call that it is an argument of, or that reaches it
    dummy: Symbol | None = None


@dataclass
class Summary:
    """What a routine and its callees may do to its dummies and to data outside it. Unlisted variables are unused."""

    modes: dict[Variable, Mode] = field(default_factory=dict)
    host_only: Statement | None = None  # a statement that no device can run, such as I/O
    unseen: Statement | None = None  # a statement with effects that are not known, on any global data too
    problems: list[Diagnostic] = field(default_factory=list)

    def mode(self, variable: Variable) -> Mode:
        """All that may happen to a variable, to a part of it, or to something that holds it."""
        found = Mode.NONE
        for other, mode in self.modes.items():
            if other.overlaps(variable):
                found |= mode
        return found


class Effects:
    """The accesses and calls of one statement. For a header, that leaves out the body under it."""

    def __init__(self, statement: Statement, scopes: Scopes, summarise: Callable[[Routine], Summary]) -> None:
        self.statement, self._scopes, self._summarise = statement, scopes, summarise
        self.accesses: list[Access] = []
        self.invocations: list[Invocation] = []
        self.host_only: Statement | None = None
        self.unseen: Statement | None = None
        self.problems: list[Diagnostic] = []
        if not statement.executable:
            return
        try:
            statement.expressions  # noqa: B018
        except Refusal as refusal:
            self.problems += refusal.diagnostics
        if self.problems or isinstance(statement, Unknown):
            self.unseen = statement
            self.assume_the_worst(statement.mask)
        else:
            self._take(statement)

    def assume_the_worst(self, text: str) -> None:
        """Count every variable named in some text as read and written."""
        for name in dict.fromkeys(NAME.findall(text.lower())):
            meaning = self._scopes.lookup(name, self.statement)
            if isinstance(meaning, Association):
                self._use(meaning.selector, Mode.UPDATE)
            elif isinstance(meaning, Symbol):
                self.accesses.append(Access(Variable(meaning), Mode.UPDATE, self.statement))
            elif isinstance(meaning, Procedure):
                for routine in meaning.routines:
                    self._reach(routine, None)

    def _take(self, statement: Statement) -> None:
        modes = [Mode.READ] * len(statement.expressions)
        if isinstance(statement.parent, Block) and statement.parent.header is statement:
            self._enter(statement.parent)
        if isinstance(statement, Assignment) or (isinstance(statement, LoopHeader) and statement.counted):
            modes[0] = Mode.WRITE
        elif isinstance(statement, PointerAssignment):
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
            if isinstance(expression, Keyword) and isinstance(statement, InputOutput | Allocation):
                mode = Mode.READ if expression.name in _READ_SPECIFIERS else Mode.UPDATE
            elif expression is statement.expressions[0] and self._is_internal_file(expression):
                mode = Mode.UPDATE
            self._use(expression, mode)

    def _enter(self, block: Block) -> None:
        """The bounds of a BLOCK's arrays are worked out where it starts."""
        entities = (entity for each in block.body if isinstance(each, Declaration) for entity in each.entities)
        texts = (each.declaration.mask[slice(*each.shape_span)] for each in entities if each.shape_span)
        for inquiry, path in _IN_BOUNDS.findall("".join(",".join(texts).split())):
            name, *members = path.split("%")
            if isinstance(meaning := self._scopes.lookup(name, block), Symbol):
                mode = Mode.INQUIRE if inquiry else Mode.READ
                self.accesses.append(Access(Variable(meaning, tuple(members)), mode, self.statement))

    def _expand(self, name: str, seen: set[str]) -> None:
        """If a name is that of a statement function, the variables in its definition are read here."""
        meaning = self._scopes.lookup(name, self.statement)
        definition = meaning.scope.statement_functions.get(name) if isinstance(meaning, Symbol) else None
        for reference in definition.value.find(Reference) if definition and name not in seen else ():
            designator = resolve(reference, self._scopes)
            if designator is None:
                self._expand(reference.name, seen | {name})
            elif definition and all(dummy.key != reference.name for dummy in definition.target.operands):
                self.accesses.append(Access(designator.variable, Mode.READ, self.statement))

    def _is_internal_file(self, unit: Expression) -> bool:
        if not self.statement.mask.startswith("write") or not isinstance(unit, Reference):
            return False
        designator = resolve(unit, self._scopes)
        symbol = designator.symbol if designator else None
        return bool(symbol and symbol.type and symbol.type.keyword == "character")

    def _mode_of_target(self, statement: PointerAssignment) -> Mode:
        """A local pointer is followed as an alias. Through any other, the target gets out of sight.

        That goes for a member of a local object too, as a copy of the object takes the pointer along.
        """
        pointer = resolve(statement.pointer, self._scopes)
        is_local = pointer and pointer.root.is_local_to(statement.enclosing(Routine))
        return Mode.INQUIRE if is_local and len(statement.pointer.parts) == 1 else Mode.UPDATE

    def _may_be_pointed_at(self, argument: Expression, constructor: Invocation) -> bool:
        """Whether a structure constructor may keep a pointer to an argument."""
        definition = self._scopes.lookup(constructor.name, self.statement)
        value = argument.value if isinstance(argument, Keyword) else argument
        if not isinstance(definition, TypeDefinition) or not isinstance(value, Reference):
            return False
        designator = resolve(value, self._scopes)
        on_path = (step.symbol.attributes for step in designator.steps if step.symbol) if designator else ()
        pointers = any("pointer" in each.attributes for each in components(definition, self._scopes).values())
        return pointers and any(not each.isdisjoint(("pointer", "target")) for each in on_path)

    def _use(self, expression: Expression, mode: Mode, invocation: Invocation | None = None) -> None:
        if isinstance(expression, Keyword):
            expression = expression.value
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
            self.accesses.append(Access(designator.variable, mode, self.statement, designator, invocation))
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
        if invocation.object and not any(len(t.arguments) > len(invocation.arguments) for t in invocation.targets):
            self._use(invocation.object.reference, Mode.INQUIRE if invocation.targets else Mode.UPDATE, invocation)
        # Arguments that a preprocessor conditional adds or drops shift the others, so their dummies are not known.
        if not invocation.targets or self.statement.line.spliced:
            self.unseen = self.statement
            for argument in invocation.arguments:
                self._use(argument, Mode.UPDATE, invocation)
        for target in invocation.targets:
            self._invoke_target(invocation, target)

    def _invoke_intrinsic(self, invocation: Invocation) -> None:
        if invocation.is_call:
            self.host_only = self.statement
        self._expand(invocation.name, set())
        for index, argument in enumerate(invocation.arguments):
            mode = Mode.READ
            if invocation.is_call:
                mode = Mode.UPDATE | (Mode.REPOINT if invocation.name in ("move_alloc", "c_f_pointer") else Mode.NONE)
            elif invocation.name in intrinsics.INQUIRIES:
                is_option = argument.name in ("dim", "kind") if isinstance(argument, Keyword) else index > 0
                mode = Mode.READ if is_option and invocation.name != "associated" else Mode.INQUIRE
            elif self._may_be_pointed_at(argument, invocation):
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
            for variable, mode in effects.get(dummy) or [(Variable(dummy), Mode.INQUIRE)]:
                reached = designator.variable / variable.members
                self.accesses.append(Access(reached, mode, self.statement, designator, invocation, dummy))

    def _passed(self, invocation: Invocation, target: Target) -> Iterator[tuple[str, Designator]]:
        """The data handed to each dummy. Subscripts, and arguments that are values, are read."""
        for name, actual in target.arguments.items():
            designator = resolve(actual, self._scopes) if isinstance(actual, Reference) else None
            if designator is None:
                self._use(actual, Mode.READ, invocation)
                continue
            yield name, designator
            for operand in actual.operands:
                self._use(operand, Mode.READ)

    def _reach(self, routine: Routine, invocation: Invocation | None) -> Summary:
        """Take over what a callee does other than through its dummies."""
        summary = self._summarise(routine)
        self.host_only = self.host_only or summary.host_only
        self.unseen = self.unseen or summary.unseen
        for variable, mode in summary.modes.items():
            if variable.root.owner is not routine or variable.root.is_global:
                self.accesses.append(Access(variable, mode, self.statement, None, invocation))
        return summary
