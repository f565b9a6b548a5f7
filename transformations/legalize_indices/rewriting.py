"""Puts conversions into expressions: up where a result can overflow, and back down where a kind is fixed."""

from __future__ import annotations

import re
from functools import cached_property

from loki_offload.analysis import DEFAULT, KIND_POSITIONS, Invocation, NameMaker, Symbol, intrinsic_name, kind_named
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import (
    Allocation,
    Assignment,
    Associate,
    Edit,
    Expression,
    InputOutput,
    Jump,
    Keyword,
    Operation,
    Parenthesised,
    Range,
    Reference,
    Routine,
    Statement,
    add_use,
    cased,
)
from loki_offload.transformations.legalize_indices.fixed_kinds import is_defined
from loki_offload.transformations.legalize_indices.formulas import SAME_KIND, role_of_bound, value_arguments
from loki_offload.transformations.legalize_indices.kinds import SHORT_KINDS, is_integer, is_wide, is_wide_kind, kind_of
from loki_offload.transformations.legalize_indices.magnitudes import LIMIT, Role
from loki_offload.transformations.legalize_indices.meanings import (
    EXTENT_INQUIRIES,
    LEFT_SHIFTS,
    SEARCHES,
    argument_of,
    home_of,
)
from loki_offload.transformations.legalize_indices.solved_file import SolvedFile
from loki_offload.transformations.legalize_indices.uses import counters_of
from loki_offload.transformations.syntax import plain, squeezed

_ANY_KIND = frozenset(
    {
        "int",
        "real",
        "dble",
        "cmplx",
        "repeat",
        "size",
        "lbound",
        "ubound",
        "shape",
        "allocated",
        "rank",
        "is_contiguous",
    }
)
# Code may count on the bits that a shift drops. With a `kind=`, gfortran 12's MAXLOC and MINLOC search from the back.
_NEVER_WIDENED = LEFT_SHIFTS | (SEARCHES - {"count"})
_WIDE_BYTES = 8


class Rewriter:
    """Each visit returns whether the expression has become 64 bits wide through this pass."""

    def __init__(self, routine: Routine, file: SolvedFile) -> None:
        self._routine, self._file, self._uses = routine, file, file.uses[routine]
        self._meanings, self._project = file.meanings, file.meanings.project
        self._edits: list[Edit] = []
        self.warnings: list[Diagnostic] = []

    @cached_property
    def kind(self) -> str:
        """The name of the 64-bit kind."""
        known = self._project.scope(self._routine).lookup("int64")
        uses = (
            use for scope in self._project.scope(self._routine).chain() for use in scope.uses if "int64" in use.names
        )
        is_in_every_build = [
            set(use.conditions) <= set(self._routine.conditions) and not use.line.openmp_only for use in uses
        ] or [True]
        imported = isinstance(known, Symbol) and "imported" in known.attributes and any(is_in_every_build)
        return cased(self._routine, "int64" if imported else NameMaker(self._routine, self._project)("int64"))

    def import_kind(self) -> list[Edit]:
        name = self.kind.lower()
        if self._project.scope(self._routine).lookup(name):
            return []
        item = name if name == "int64" else f"{name} => int64"
        return [add_use(self._routine, [f"use, intrinsic :: iso_fortran_env, only: {item}"])]

    def edits(self) -> list[Edit]:
        for statement in self._routine.statements:
            if not statement.line.spliced and (expressions := self._uses.expressions.get(statement)):
                self._statement(statement, expressions)
        return self._edits

    def _statement(self, statement: Statement, expressions: tuple[Expression, ...]) -> None:
        counters = counters_of(statement)
        if isinstance(statement, Assignment):
            target = self._meanings.symbol(statement.target)
            self._visit(statement.target, Role.OTHER)
            if target and target.is_derived:
                self._keep_kind(statement.value, "an assignment to a derived type")
            elif is_defined(statement, self._project):
                self._keep_kind(statement.value, "a defined assignment")
            else:
                self._visit(statement.value, self._file.role(target))
            return
        roles = {bound: self._file.role(self._meanings.symbol(each)) for each, bounds in counters for bound in bounds}
        for expression in expressions:
            if place := self._takes_one_kind(statement, expression):
                self._keep_kind(expression, place)
            else:
                first = expression.operands[0] if counters and isinstance(expression, Range) else expression
                self._visit(expression, roles.get(first, Role.OTHER))

    def _takes_one_kind(self, statement: Statement, expression: Expression) -> str:
        """The name of the place where an expression of a statement stands, if its kind matters there."""
        if isinstance(statement, InputOutput):
            return "" if self._prints_any_kind(statement, expression) else "this I/O statement"
        if isinstance(statement, Allocation) and isinstance(expression, Keyword):
            return f"`{expression.name}=`" if expression.name in ("source", "mold") else ""
        if isinstance(statement, Jump) and re.match(r"(error\s*)?stop", statement.mask):
            return "a stop code"
        is_selector = isinstance(statement.parent, Associate) and statement.parent.header is statement
        return "an ASSOCIATE name" if is_selector and not self._project.resolve(expression) else ""

    def _prints_any_kind(self, statement: InputOutput, item: Expression) -> bool:
        """The kind of an item decides the length of an unformatted record, and of a list-directed string."""
        if statement.keyword == "print" or (isinstance(item, Keyword) and item.name in ("rec", "pos")):
            return True
        if statement.keyword != "write" or isinstance(item, Keyword):
            return False
        unit = self._meanings.symbol(plain(statement.expressions[0]))
        form = re.match(r"write\s*\((?:[^,()]*(?:\([^()]*\))?\s*,\s*(?!\w+\s*=)|.*\bfmt\s*=\s*)(\S)", statement.mask)
        return form is not None and not (form[1] == "*" and unit and not is_integer(unit))

    def _visit(self, expression: Expression, role: Role) -> bool:
        if shape := self._uses.shapes.get(expression):
            role = role_of_bound(shape)
        if isinstance(expression, Parenthesised | Keyword):
            return self._visit(expression.operands[0], role)
        if isinstance(expression, Operation):
            return self._operation(expression, role)
        if isinstance(expression, Reference):
            return self._reference(expression, role)
        if re.match(r"[\w$]+=(?!=)", expression.key):
            # The control of an implied DO. Its bounds need only fit its variable.
            counter, *bounds = expression.operands
            for bound in bounds:
                if self._meanings.symbol(counter) in self._file.widened:
                    self._visit(bound, role)
                else:
                    self._keep_kind(bound, "the variable of an implied DO")
            return False
        for operand in expression.operands:
            if isinstance(expression, Range):
                self._visit(operand, role)
            else:
                self._keep_kind(operand, "an array constructor")
        return False

    def _operation(self, operation: Operation, role: Role) -> bool:
        operands = operation.operands
        if self._is_overloaded(operation):
            for operand in operands:
                self._keep_kind(operand, "a defined operator")
            return False
        results = self._file.partial_values(operation, role)
        widened = self._visit(operands[0], role)
        wide = widened or self._was_wide(operands[0])
        for index, operand in enumerate(operands[1:], 1):
            widened_here, result = self._visit(operand, role), results[index]
            widened, wide = widened or widened_here, wide or widened_here or self._was_wide(operand)
            if result and result.bound > LIMIT and not wide:
                leftmost = operation.operators[index - 1] == "**" or (index == 1 and not self._meanings.symbol(operand))
                self._convert(operands[0] if leftmost else operand, self.kind)
                widened = wide = True
        return widened and (results[-1] is not None or self._project.type(operation).category == "integer")

    def _is_overloaded(self, operation: Operation) -> bool:
        intrinsic = r"\W{1,2}|\.(and|or|not|n?eqv|eq|ne|[lg][te])\."
        symbols = [self._meanings.symbol(operand) for operand in operation.operands]
        calls = (call for call in self._project.effects(operation.statement).invocations if call.implicit)
        return (
            any(each and each.is_derived for each in symbols)
            or not all(re.fullmatch(intrinsic, operator) for operator in operation.operators)
            or any(call.name.startswith("operator") and set(call.arguments) & set(operation.operands) for call in calls)
        )

    def _reference(self, reference: Reference, role: Role) -> bool:
        symbol = self._meanings.symbol(reference)
        if name := self._meanings.intrinsic(reference):
            return self._intrinsic(name, reference, role)
        invocation = self._project.invocation(reference)
        if invocation and reference is not getattr(reference.statement, "target", None):
            self._arguments(invocation)
            if invocation.object:
                self._visit(invocation.object.reference, Role.OTHER)
        else:
            for subscript, its_role in self._file.subscripts(reference):
                self._visit(subscript, its_role)
            for substring in reference.substring:
                self._visit(substring, Role.OTHER)
        return symbol in self._file.widened

    def _arguments(self, invocation: Invocation) -> None:
        for actual in map(plain, invocation.arguments):
            dummies = self._uses.dummies_of.get(actual, [])
            role = max((self._file.role(dummy) for dummy in dummies), default=Role.OTHER)
            if dummies and dummies[0] in self._file.widened:
                if not self._visit(actual, role):
                    self._convert(actual, self.kind)
            elif dummies and all(map(is_wide, dummies)):
                self._visit(actual, role)
            else:
                because = next((f": {self._file.fixed[each]}" for each in dummies if each in self._file.fixed), "")
                self._keep_kind(actual, f"an argument of `{invocation.name}`{because}", role)

    def _intrinsic(self, name: str, call: Reference, role: Role) -> bool:
        arguments = [plain(each) for each in call.operands]
        value = self._file.value(call, role)
        large = value is not None and value.bound > LIMIT
        # Where its mask leaves nothing, the result is the HUGE of the kind.
        is_masked = name in ("minval", "maxval") and any(self._project.type(a).category == "logical" for a in arguments)
        alike = value_arguments(name, call) if name in SAME_KIND and value and not is_masked else []
        changed = {each: self._visit(each, role) for each in alike}
        for argument in arguments:
            if argument not in changed and name in _ANY_KIND:
                self._visit(argument, role if name == "int" else Role.OTHER)
            elif name == "ior" and self._meanings.intrinsic(argument) in (*LEFT_SHIFTS, "ior"):
                self._visit(argument, role)  # its bits are all in the result
            elif argument not in changed:
                self._keep_kind(argument, f"an argument of `{name}`")
        if any(changed.values()) or (large and name in ("sum", "product")):
            for argument in alike:
                if not changed[argument] and not self._was_wide(argument):
                    self._convert(argument, self.kind)
            return not self._was_wide(call)
        if large and name in _NEVER_WIDENED and not self._was_wide(call):
            way_out = "give it a 64-bit kind, or show with `bounds` that the value is small"
            self.warnings.append(call.warning("index-overflow", f"this can exceed the 32 bits of `{name}`", way_out))
        if large and name in (*EXTENT_INQUIRIES, "count", "int") and not self._was_wide(call):
            if given := _kind_argument(name, call):
                self._edits.append(Edit(call.source, given.start, given.end, self.kind))
            else:
                self._edits.append(
                    Edit(
                        call.source,
                        call.end - 1,
                        call.end - 1,
                        cased(call.statement, ", kind=") + self.kind,
                        len(self._edits),
                    )
                )
            return True
        return False

    def _keep_kind(self, expression: Expression, place: str, role: Role = Role.OTHER) -> None:
        """Visit an expression whose kind must stay what it was."""
        expression = plain(expression)
        count, value = len(self._edits), self._file.value(expression, role)
        if value is None and (operation := self._of_unknown_kind(expression)):
            # No conversion of the whole is sure to give the old type back, so each operand keeps its own.
            if any(each and each.bound > LIMIT for each in self._file.partial_values(operation, role)[1:]):
                self._warn(expression, place)
            for operand in operation.operands:
                self._keep_kind(operand, place, role)
            return
        is_widened = self._visit(expression, role)
        if (not is_widened and (value is None or value.bound <= LIMIT)) or self._was_wide(expression):
            return
        terms = [each for each in self._meanings.terms(expression) if each in self._file.widened]
        if value is None or value.bound > LIMIT:
            self._warn(expression, place)
            if not terms and isinstance(expression, Reference) and len(self._edits) == count + 1 and is_widened:
                del self._edits[count:]  # converting a lone SIZE up and down again gains nothing
                return
        if is_widened:
            self._convert(expression, self._old_kind(expression))

    def _warn(self, expression: Expression, place: str) -> None:
        way_out = "make it take 64 bits, or show with `bounds` that the value is small"
        self.warnings.append(expression.warning("index-overflow", f"this can exceed the 32 bits of {place}", way_out))

    def _of_unknown_kind(self, expression: Expression) -> Operation | None:
        """The operation in an expression, if it may give an integer whose kind is not known."""
        while isinstance(expression, Parenthesised):
            expression = expression.operands[0]
        if not isinstance(expression, Operation) or self._is_overloaded(expression):
            return None
        found = self._project.type(expression)
        is_arithmetic = expression.operators[-1] in ("+", "-", "*", "/", "**")
        return expression if is_arithmetic and found.category in ("", "integer") and found.kind is None else None

    def _old_kind(self, expression: Expression) -> str:
        """The kind that an integer has in the input, spelt as the routine does. "" is the default."""
        kind, scope = self._project.type(expression).kind, self._project.scopes.around(expression.statement)
        if kind == DEFAULT:
            return ""
        visible = (self._routine, self._routine.parent)
        calls = (each for each in expression.find(Reference) if self._meanings.intrinsic(each))
        spellings = [kind_of(each) for each in self._meanings.terms(expression) if home_of(each) in visible]
        spellings += [given.code for call in calls if (given := _kind_argument(call.name, call))]
        if same := [each for each in spellings if each and kind_named(squeezed(each), scope) == kind]:
            return same[0]
        plausible = (
            each for each in spellings if each.lower() not in SHORT_KINDS and not is_wide_kind(each, scope.lookup)
        )
        return str(kind) if isinstance(kind, int) else next(plausible, "")

    def _was_wide(self, expression: Expression) -> bool:
        if symbol := self._meanings.symbol(expression):
            return is_integer(symbol) and is_wide(symbol)
        near = self._project.scope(self._routine).lookup
        if isinstance(expression, Reference):
            name = self._meanings.intrinsic(expression)
            if (found := self._project.type(expression)).category == "integer" and found.kind == _WIDE_BYTES:
                return True
            if name in SAME_KIND:
                return any(map(self._was_wide, value_arguments(name, expression)))
            if name in LEFT_SHIFTS:
                return self._was_wide(argument_of(expression, 0, "i") or expression.operands[0])
            given = _kind_argument(name, expression)
            return given is not None and is_wide_kind(given.key, near)
        if literal := re.fullmatch(r"\d+_(\w+)", expression.key):
            return is_wide_kind(literal[1], near)
        return any(map(self._was_wide, expression.operands))

    def _convert(self, expression: Expression, kind: str) -> None:
        """Conversions are made from the inside out, so a later one goes around earlier ones at the same place."""
        source, rank = expression.source, len(self._edits) + 1
        function = intrinsic_name("int", expression.statement, self._project.scopes)
        opening, closing = cased(expression.statement, f"{function}("), f", {kind})" if kind else ")"
        if isinstance(expression, Parenthesised):
            opening, closing, inset = opening[:-1], closing[:-1], 1
        else:
            inset = 0
        self._edits.append(Edit(source, expression.start, expression.start, opening, 1_000_000 - rank))
        self._edits.append(Edit(source, expression.end - inset, expression.end - inset, closing, rank))


def _kind_argument(name: str, call: Reference) -> Expression | None:
    return argument_of(call, KIND_POSITIONS[name], "kind") if name in KIND_POSITIONS else None
