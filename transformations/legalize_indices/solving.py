"""Finds the role and an upper bound of each variable of the call tree, whatever the path through the code."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from heapq import heappop, heappush

from loki_offload.symbolic.computations import unknown
from loki_offload.transformations.legalize_indices.flows import Definition, RoutineFlows, Sink, Variable
from loki_offload.transformations.legalize_indices.magnitudes import LIMIT, Magnitudes, Role, Value


class Solution:
    """`routines` are by address, callers first. `definitions` has what each variable is given."""

    def __init__(self, routines: Mapping[str, RoutineFlows], variables: Mapping[str, Variable]) -> None:
        self.routines, self.variables = routines, variables
        self.magnitudes = Magnitudes(self.value)
        self.roles: dict[str, Role] = defaultdict(lambda: Role.OTHER)
        self.arguments = [each for routine in routines.values() for each in routine.arguments]
        self.definitions: dict[str, list[Definition]] = {}
        for definition in self._all_definitions():
            self.definitions.setdefault(definition.target, []).append(definition)
        self._counters = {key for routine in routines.values() for key in routine.counters}
        self._passed = {argument.definition.target for argument in self.arguments}
        self._bounds: dict[str, float] = {}
        self._limits: dict[str, float] = {}
        self._readers: dict[str, list[int]] = defaultdict(list)  # by their place in `definitions`
        for position, definitions in enumerate(self.definitions.values()):
            for key in {key for definition in definitions for key in definition.value.unknowns()}:
                self._readers[key].append(position)
        # Which arrays can be large depends on their extents, so those are worked out first.
        self._spread_roles(sink for routine in routines.values() for sink in routine.bounds)
        self._solve()
        if self._spread_roles(sink for routine in routines.values() for sink in routine.subscripts):
            self._solve()

    def value(self, key: str) -> Value:
        variable = self.variables[key]
        widest = math.inf if variable.is_wide else LIMIT
        bound = self._limit(key) if variable.limit else self._bounds.get(key, widest)
        sized = variable.is_constant or variable.has_bound or self.roles[key] > Role.OTHER
        return Value(bound, variable.is_constant, sized)

    def _limit(self, wanted: str) -> float:
        """Constants are defined by each other, so each is worked out once, after those that it names."""
        pending = [] if wanted in self._limits else [wanted]
        while pending:
            key, limit = pending[-1], self.variables[pending[-1]].limit
            assert limit
            self._limits[key] = LIMIT  # for a definition that goes round in a circle
            waiting = (name for name in limit.unknowns() if self.variables[name].limit and name not in self._limits)
            if first := next(waiting, None):
                pending.append(first)
            else:
                self._limits[pending.pop()] = self.magnitudes.value(limit, Role.OFFSET).bound
        return self._limits[wanted]

    def _all_definitions(self) -> Iterator[Definition]:
        for routine in self.routines.values():
            yield from routine.assignments
        for definition, variable, written in self.arguments:
            yield definition
            if written and variable:
                yield Definition(variable, unknown(definition.target), (definition.target,))

    def _spread_roles(self, sinks: Iterable[Sink]) -> bool:
        """Returns whether any role has risen."""
        pending = [(key, role) for place, terms in sinks if (role := self.magnitudes.role_at(place)) for key in terms]
        risen = False
        while pending:
            key, role = pending.pop()
            if self.roles[key] < role:
                self.roles[key], risen = role, True
                pending += [(term, role) for definition in self.definitions.get(key, ()) for term in definition.terms]
        return risen

    def _solve(self) -> None:
        """Sweep over the variables until none rises, but skip those whose sources have not."""
        bounds = self._bounds = {key: self._from_outside(key) for key in self.definitions}
        keys = list(self.definitions)
        rises: dict[str, int] = defaultdict(int)
        queue = [(0, position) for position in range(len(keys))]  # each with the sweep in which it is due
        queued = set(range(len(keys)))
        while queue:
            sweep, position = heappop(queue)
            queued.remove(position)
            key = keys[position]
            role, definitions = self.roles[key], self.definitions[key]
            bound = max(self.magnitudes.value(definition.value, role).bound for definition in definitions)
            if bound > bounds[key]:
                # What goes on rising depends on itself. It jumps to the limit, and from there to any size.
                rises[key] += 1
                if rises[key] > len(definitions) + 8:
                    bound = LIMIT if bound <= LIMIT and role < Role.OFFSET else math.inf
                bounds[key] = bound
                for reader in self._readers[key]:
                    if reader not in queued:
                        queued.add(reader)
                        heappush(queue, (sweep + (reader <= position), reader))

    def _from_outside(self, key: str) -> float:
        """What a variable may hold by ways that are not followed."""
        variable = self.variables[key]
        if key in self._counters and self.roles[key] == Role.OFFSET:
            return math.inf
        if variable.closed and (not variable.is_dummy or key in self._passed):
            return 0
        return math.inf if variable.is_wide else LIMIT
