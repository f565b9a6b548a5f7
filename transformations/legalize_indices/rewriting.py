"""Puts conversions into expressions: up where a result can overflow, and back down where a kind is fixed."""

from __future__ import annotations

import re
from functools import cached_property

from loki_offload.analysis import Invocation, NameMaker, Symbol
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import (
    Assignment,
    Edit,
    Expression,
    InputOutput,
    Keyword,
    Loop,
    Operation,
    Parenthesised,
    Range,
    Reference,
    Routine,
    Statement,
    add_use,
    cased,
)
from loki_offload.transformations.legalize_indices.formulas import SAME_KIND, role_of_bound, value_arguments
from loki_offload.transformations.legalize_indices.kinds import is_integer, is_wide, is_wide_kind, kind_of
from loki_offload.transformations.legalize_indices.magnitudes import LIMIT, Role
from loki_offload.transformations.legalize_indices.meanings import (
    EXTENT_INQUIRIES,
    LEFT_SHIFTS,
    SEARCHES,
    argument_of,
    home_of,
)
from loki_offload.transformations.legalize_indices.solved_file import SolvedFile
from loki_offload.transformations.syntax import plain

_ANY_KIND = frozenset({"int", "real", "dble", "cmplx", "repeat", "size", "lbound", "ubound", "shape"})
# Code may count on the bits that a shift drops. With a `kind=`, gfortran 12's MAXLOC and MINLOC search from the back.
_NEVER_WIDENED = LEFT_SHIFTS | (SEARCHES - {"count"})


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
        imported = isinstance(known, Symbol) and "imported" in known.attributes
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
        loop = statement.parent
        counted = isinstance(loop, Loop) and loop.header is statement and loop.control
        if isinstance(statement, Assignment) or counted:
            target = self._meanings.symbol(expressions[0])
            self._visit(expressions[0], Role.OTHER)
            for value in expressions[1:]:
                if target and target.is_derived:
                    self._keep_kind(value, "an assignment to a derived type")
                else:
                    self._visit(value, self._file.role(target))
            return
        for expression in expressions:
            if isinstance(statement, InputOutput) and not self._prints_any_kind(statement, expression):
                self._keep_kind(expression, "this I/O statement")
            elif statement.mask.partition("(")[0].rstrip().endswith("associate") and not self._meanings.symbol(
                expression
            ):
                self._keep_kind(expression, "an ASSOCIATE name")
            else:
                self._visit(expression, Role.OTHER)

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
        return widened and results[-1] is not None

    def _is_overloaded(self, operation: Operation) -> bool:
        intrinsic = r"\W{1,2}|\.(and|or|not|n?eqv|eq|ne|[lg][te])\."
        symbols = [self._meanings.symbol(operand) for operand in operation.operands]
        return any(each and each.is_derived for each in symbols) or not all(
            re.fullmatch(intrinsic, operator) for operator in operation.operators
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
        alike = value_arguments(name, call) if name in SAME_KIND and value else []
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
        if not self._visit(expression, role) and (value is None or value.bound <= LIMIT):
            return
        if self._was_wide(expression):
            return
        terms = [each for each in self._meanings.terms(expression) if each in self._file.widened]
        if value and value.bound > LIMIT:
            way_out = "make it take 64 bits, or show with `bounds` that the value is small"
            self.warnings.append(
                expression.warning("index-overflow", f"this can exceed the 32 bits of {place}", way_out)
            )
            if not terms and isinstance(expression, Reference) and len(self._edits) == count + 1:
                del self._edits[count:]  # converting a lone SIZE up and down again gains nothing
                return
        if terms or len(self._edits) > count:
            kinds = [kind_of(each) for each in self._meanings.terms(expression) if home_of(each) is self._routine]
            self._convert(expression, next(iter(kinds), ""))

    def _was_wide(self, expression: Expression) -> bool:
        if symbol := self._meanings.symbol(expression):
            return is_integer(symbol) and is_wide(symbol)
        near = self._project.scope(self._routine).lookup
        if isinstance(expression, Reference):
            name = self._meanings.intrinsic(expression)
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
        opening, closing = cased(expression.statement, "int("), f", {kind})" if kind else ")"
        if isinstance(expression, Parenthesised):
            opening, closing, inset = opening[:-1], closing[:-1], 1
        else:
            inset = 0
        self._edits.append(Edit(source, expression.start, expression.start, opening, 1_000_000 - rank))
        self._edits.append(Edit(source, expression.end - inset, expression.end - inset, closing, rank))


def _kind_argument(name: str, call: Reference) -> Expression | None:
    positions = {"size": 2, "ubound": 2, "lbound": 2, "count": 2, "maxloc": 3, "minloc": 3, "findloc": 4}
    return argument_of(call, positions.get(name, 1), "kind") if name else None
