"""What must hold before a formula in portable words may be evaluated in a routine."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from loki_offload.analysis import INQUIRIES, Project, Symbol, intrinsic_call
from loki_offload.fortran import Element, Expression, Operation, Range, Reference, builder, parse_text
from loki_offload.fortran.words import ALIAS_PREFIX, names_in
from loki_offload.transformations.syntax import STATUS_TESTS, plain
from loki_offload.transformations.variables import symbols_along

from .shapes import element_count

_COMPOUND = re.compile(r"\.(and|or)\.", re.I)
_OF_THE_TYPE_OR_STATUS = INQUIRIES - {"size", "lbound", "ubound", "shape"}


class Preconditions:
    def __init__(self, place: Element, project: Project) -> None:
        self._place, self._project = place, project

    def of(self, text: str) -> list[str]:
        """The tests that its variables exist, its subscripts are in bounds and its divisors are not zero.

        Each may be made once those before it hold.
        """
        return list(dict.fromkeys(self._tests(parse_text(text))))

    def before_all(self, conditions: Iterable[str]) -> Iterator[str]:
        """Each condition after its own tests, unless a failed test would not settle it.

        A compiler need not evaluate all of a compound condition, so a missing part does not.
        """
        for condition in conditions:
            if not ((first := self.of(condition)) and _COMPOUND.search(condition)):
                yield from (*first, condition)

    def variables(self, text: str) -> set[str]:
        """The names of its variables, without their modules."""
        symbols = (self.symbol(name) for name in names_in(text))
        return {symbol.name for symbol in symbols if symbol and "parameter" not in symbol.attributes}

    def symbol(self, name: str) -> Symbol | None:
        module_name, _, name = name.rpartition("$")
        module = self._project.scopes.module(module_name, self._place) if module_name else None
        if module_name and module is None:
            return None
        meaning = self._project.scope(module).lookup(name) if module else self._project.lookup(name, self._place)
        return meaning if isinstance(meaning, Symbol) else None

    def _tests(self, expression: Expression) -> Iterator[str]:
        root = self.symbol(expression.name) if isinstance(expression, Reference) else None
        function = (
            expression.name.removeprefix(ALIAS_PREFIX) if isinstance(expression, Reference) and root is None else ""
        )
        if function in _OF_THE_TYPE_OR_STATUS:
            return
        for operand in expression.operands:
            yield from self._tests(operand)
        divisors = expression.operands[1:] if function in ("mod", "modulo") else ()
        if isinstance(expression, Operation):
            pairs = zip(reversed(expression.operators), reversed(expression.operands), strict=False)
            divisors = tuple(operand for sign, operand in pairs if sign == "/")
        for divisor in map(plain, divisors):
            if self.variables(divisor.code) and self._is_scalar(divisor):
                yield builder.expression("{} /= 0", divisor)
        if isinstance(expression, Reference) and root:
            yield from self._of_variable(expression, root)

    def _of_variable(self, reference: Reference, root: Symbol) -> Iterator[str]:
        for part, symbol in zip(reference.parts, self._along(reference, root), strict=True):
            if symbol is None:
                return
            path = reference.statement.code[reference.begin : part.name_stop]
            tests = (test for attribute, test in STATUS_TESTS.items() if attribute in symbol.attributes)
            yield from (self._call(test, path) for test in tests)
            for number, index in enumerate(part.arguments or () if symbol.rank else (), 1):
                is_checked_by_compiler = not self.variables(index.code) and element_count(symbol, self._project)
                if not isinstance(index, Range) and self._is_scalar(index) and not is_checked_by_compiler:
                    yield builder.expression("{} >= {}", index, self._call("lbound", path, number))
                    if not symbol.shape[number - 1].key.endswith("*"):
                        yield builder.expression("{} <= {}", index, self._call("ubound", path, number))

    def _call(self, intrinsic: str, *arguments: builder.Operand) -> str:
        return intrinsic_call(self._place, self._project.scopes, intrinsic, *arguments)

    def _along(self, reference: Reference, root: Symbol) -> list[Symbol | None]:
        return symbols_along(root, [part.name for part in reference.parts[1:]])

    def _is_scalar(self, expression: Expression) -> bool:
        if isinstance(expression, Reference) and (root := self.symbol(expression.name)):
            steps = zip(expression.parts, self._along(expression, root), strict=True)
            if any(symbol is None or (symbol.rank and part.arguments is None) for part, symbol in steps):
                return False
        elif isinstance(expression, Reference) and expression.name.removeprefix(ALIAS_PREFIX) == "size":
            return True
        is_list = isinstance(expression, Range) or expression.key.startswith(("[", "(/"))
        return not is_list and all(map(self._is_scalar, expression.operands))
