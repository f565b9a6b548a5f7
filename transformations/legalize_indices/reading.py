"""Reduces the drivers and kernels of one file to their flows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from loki_offload.analysis import Symbol
from loki_offload.fortran import Expression, Operation, Reference, Routine
from loki_offload.passes import Context
from loki_offload.symbolic.computations import Computation
from loki_offload.transformations.legalize_indices import fixed_kinds
from loki_offload.transformations.legalize_indices.bounds import GivenBounds
from loki_offload.transformations.legalize_indices.flows import (
    Argument,
    Definition,
    FileFlows,
    RoutineFlows,
    Sink,
    Variable,
)
from loki_offload.transformations.legalize_indices.formulas import Formulas, role_of_bound
from loki_offload.transformations.legalize_indices.kinds import is_integer, is_wide
from loki_offload.transformations.legalize_indices.magnitudes import UNKNOWN, Place
from loki_offload.transformations.legalize_indices.meanings import Meanings, home_of
from loki_offload.transformations.legalize_indices.uses import Uses


class Reading:
    """`roles` are by address. `symbols` are all the integers that `flows` has a key for."""

    def __init__(self, roles: Mapping[str, str], context: Context) -> None:
        project = self._project = context.project
        self.meanings, self.bounds = Meanings(project), GivenBounds(context)
        self.formulas = Formulas(self.meanings, self.bounds)
        self.symbols: dict[Symbol, str] = {}
        selected = {project.scopes.routine(address): role for address, role in roles.items()}
        self._drivers = {routine for routine, role in selected.items() if role == "driver"}
        # Internal routines share their host's variables, whether or not the call tree reaches them.
        routines = dict.fromkeys(each for routine in selected for each in (routine, *routine.routines))
        self.uses = {routine: Uses(routine, self.meanings) for routine in routines}
        self._opaque = {routine: fixed_kinds.opaque_texts(uses, project) for routine, uses in self.uses.items()}
        self._set_otherwise = {symbol for uses in self.uses.values() for symbol in uses.set_otherwise}
        flows = {project.scopes.address(routine): self._flows(uses) for routine, uses in self.uses.items()}
        arithmetic = dict.fromkeys(each for uses in self.uses.values() for each in self._arithmetic(uses))
        read = [self._key(symbol) for symbol in self.formulas.read]
        has_unreadable = any(uses.unreadable for uses in self.uses.values())
        self.flows = FileFlows(flows, self._variables(), read, list(arithmetic), has_unreadable)

    def _key(self, symbol: Symbol) -> str:
        if symbol not in self.symbols:
            self.symbols[symbol] = self.meanings.key(symbol)
        return self.symbols[symbol]

    def _terms(self, expression: Expression) -> tuple[str, ...]:
        return tuple(map(self._key, dict.fromkeys(self.meanings.terms(expression))))

    def _definition(self, target: Symbol, value: Expression) -> Definition:
        return Definition(self._key(target), self.formulas.of(value) or UNKNOWN, self._terms(value))

    def _flows(self, uses: Uses) -> RoutineFlows:
        routine, address = uses.routine, self._project.scopes.address
        arguments = []
        for dummy, actual, written in uses.bindings:
            variable = self.meanings.integer(actual)
            arguments.append(
                Argument(self._definition(dummy, actual), self._key(variable) if variable else "", written)
            )
        bounds = (Sink(Place(UNKNOWN, role_of_bound(shape)), self._terms(each)) for each, shape in uses.shapes.items())
        kind_dependent: dict[str, str] = {}
        for argument, callee_name in fixed_kinds.kind_dependent_arguments(uses, self._project):
            if variable := self.meanings.integer(argument):
                kind_dependent.setdefault(self._key(variable), callee_name)
        calls = [(call, callee) for call in uses.invocations for callee in call.routines]
        mentions = Counter(address(callee) for call, callee in calls if not callee.holds(call.reference))
        mentions[address(routine)] += sum(fixed_kinds.mentions(each, routine.name) for each in routine.statements)
        return RoutineFlows(
            routine.name,
            [address(each) for each in routine.routines if each in self.uses],
            [self._definition(target, value) for target, value in uses.values],
            arguments,
            [self._key(each) for each in uses.counters],
            [sink for sink in dict.fromkeys(bounds) if sink.terms],
            [sink for sink in dict.fromkeys(self._subscripts(uses)) if sink.terms],
            kind_dependent,
            fixed_kinds.fixed_interface(routine, routine in self._drivers),
            dict(mentions),
            [address(each) for call, each in calls if len(call.targets) > 1 or call.object or call.name != each.name],
        )

    def _subscripts(self, uses: Uses) -> Iterator[Sink]:
        for designator in uses.designators:
            for step in designator.steps:
                for dimension, subscript in enumerate(step.subscripts or ()):
                    yield Sink(self.formulas.place(step.symbol, dimension, subscript), self._terms(subscript))

    def _arithmetic(self, uses: Uses) -> Iterator[Computation]:
        """This makes each formula that rewriting can ask for, so that it will be given all their variables."""
        outermost = (each for expressions in uses.expressions.values() for each in expressions)
        for each in (inner for expression in outermost for inner in expression.find(Expression)):
            if isinstance(each, Reference):
                list(self.formulas.subscripts(each))
            if formula := self.formulas.chain(each) if isinstance(each, Operation) else self.formulas.of(each):
                yield formula

    def _variables(self) -> dict[str, Variable]:
        declared = (each for routine in self.uses for each in self._project.scope(routine).symbols.values())
        # A caller may pass a value to a dummy that the routine never names.
        pending = [*self.symbols, *(each for each in declared if _is_in_interface(each) and is_integer(each))]
        variables: dict[str, Variable] = {}
        while pending:
            variables.update({self._key(symbol): self._variable(symbol) for symbol in dict.fromkeys(pending)})
            pending = [symbol for symbol in self.formulas.read if symbol not in self.symbols]  # those in constants
        return variables

    def _variable(self, symbol: Symbol) -> Variable:
        attributes = symbol.attributes
        variable = Variable(
            symbol.spelling,
            symbol.owner.name,
            is_array=symbol.rank > 0,
            is_dummy="dummy" in attributes,
            is_wide=is_wide(symbol),
            is_constant="parameter" in attributes,
            has_bound=self.bounds(symbol) is not None,
            limit=self.formulas.limit(symbol),
        )
        home = home_of(symbol)
        if home is None or home not in self.uses or symbol.is_global:
            return variable
        opaque = [each for routine in (home, *home.routines) for each in self._opaque.get(routine, ())]
        return variable._replace(
            own=True,
            closed=self._is_closed(symbol, home),
            interface=self._project.scopes.address(home) if _is_in_interface(symbol) else "",
            fixed_by_declaration=fixed_kinds.fixed_by_declaration(symbol),
            fixed_by_use=fixed_kinds.fixed_by_use(symbol, opaque),
        )

    def _is_closed(self, symbol: Symbol, home: Routine) -> bool:
        if symbol in self._set_otherwise:
            return False
        if "dummy" in symbol.attributes:
            return home not in self._drivers
        return symbol.attributes.isdisjoint(("save", "target", "pointer", "undeclared"))


def _is_in_interface(symbol: Symbol) -> bool:
    return not symbol.attributes.isdisjoint(("dummy", "result"))
