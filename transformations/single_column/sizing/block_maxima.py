"""Has the host go through the blocks before a launch, to find the greatest value that a size will take."""

from __future__ import annotations

from loki_offload.analysis import ELEMENTAL_FUNCTIONS, INQUIRIES, Symbol, is_hidden
from loki_offload.fortran import Loop, Reference, Statement, builder, parse_text, under
from loki_offload.fortran.words import ALIAS_PREFIX, substituted, without_inquiries
from loki_offload.transformations.variables import symbols_along

from ..editing.additions import Additions
from ..model.builds import build_test
from ..model.device_code import DeviceCode, routine_of
from ..model.device_writes import is_stale_on_host, is_written_on_device
from ..model.preconditions import Preconditions
from .entry_values import INEXACT, Case, EntryValues

_ON_THE_HOST = ELEMENTAL_FUNCTIONS | INQUIRIES | {"maxval", "minval", "sum"}


class BlockMaxima:
    """`lines` must run before the variables are used."""

    def __init__(self, loop: Loop, code: DeviceCode, additions: Additions) -> None:
        self._loop, self._driver, self._code, self._additions = loop, routine_of(loop), code, additions
        self._preconditions = Preconditions(loop, code.project)
        self._variables: dict[tuple[Case, ...], str] = {}
        self._statements: dict[str, list[Statement]] = {}  # by variable

    def of(self, text: str, statement: Statement) -> str | None:
        """A variable for the greatest value of a formula at a statement, if the host has all that it rests on."""
        values, cases = EntryValues(statement, self._loop, self._code), []
        for value, conditions in values.of(text):
            if not self._is_known(value, values):
                return None
            known = (test for test in conditions if self._is_known(test, values))
            tests = [*self._preconditions.before_all(known), *self._preconditions.of(value)]
            cases.append(Case(value, tuple(dict.fromkeys(tests))))
        if (key := tuple(cases)) not in self._variables:
            name = self._variables[key] = self._additions.name(self._driver, "loki_most")
            self._additions.declare(self._driver, builder.declaration("integer", name))
        self._statements.setdefault(self._variables[key], []).append(statement)
        return self._variables[key]

    @property
    def lines(self) -> list[str]:
        if not self._variables:
            return []
        loop, driver, additions = self._loop, self._driver, self._additions
        block = additions.variable(driver, "loki_block", "integer")

        def spelt(text: str) -> str:
            return additions.spelt(driver, substituted(text, {loop.variable: block}.get))

        body = []
        for cases, name in self._variables.items():
            build = build_test(self._statements[name], loop)
            for value, tests in cases:
                with additions.only_for(self._statements[name] if build else [loop]):
                    greater = additions.intrinsic(driver, "max", name, additions.intrinsic(driver, "int", spelt(value)))
                    body += under(build, builder.only_if([*map(spelt, tests)], [builder.assignment(name, greater)]))
        starts = (builder.assignment(name, 0) for name in self._variables.values())
        return [*starts, *builder.do_loop(block, loop.control[1:], body)]

    def _is_known(self, text: str, values: EntryValues) -> bool:
        loop = self._loop
        steady = substituted(text, {loop.variable: "1"}.get)
        if INEXACT.search(text) or values.changes(steady, loop) or is_stale_on_host(steady, loop, self._code):
            return False
        pending = [parse_text(without_inquiries(text))]
        for expression in pending:
            pending += expression.operands
        return all(self._is_on_host(part) for part in pending if isinstance(part, Reference))

    def _is_on_host(self, reference: Reference) -> bool:
        """A pointer may stand for a field, whose values are on the device, and a function may be changed for that."""
        root, project = self._preconditions.symbol(reference.name), self._code.project
        if not isinstance(root, Symbol):
            is_intrinsic = not is_hidden(reference.name, self._loop, project.scopes)
            return is_intrinsic and reference.name.removeprefix(ALIAS_PREFIX) in _ON_THE_HOST
        path = symbols_along(root, [part.name for part in reference.parts[1:]])
        last = path[-1]
        if last is None or not last.rank:
            return last is not None and reference.parts[-1].arguments is None
        is_table = last.type is not None and last.type.keyword in ("integer", "logical")
        is_on_device = "pointer" in last.attributes or (last is root and is_written_on_device(root.name, self._code))
        return is_table and not is_on_device
