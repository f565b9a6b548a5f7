"""Chooses the variables that become 64 bits wide: those that can be large, unless something else fixes their kind."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from loki_offload.transformations.legalize_indices.flows import FileFlows
from loki_offload.transformations.legalize_indices.magnitudes import LIMIT, Role, Value
from loki_offload.transformations.legalize_indices.solving import Solution


class Share(NamedTuple):
    """All that the rewriting of one file needs to know of the whole call tree."""

    values: dict[str, Value]
    roles: dict[str, Role]
    widened: set[str]
    fixed: dict[str, str]  # the large variables that keep their kind, and why


class Widening:
    """`count_mentions` tells how often all the sources name each of some routines."""

    def __init__(self, solution: Solution, count_mentions: Callable[[set[str]], Mapping[str, int]]) -> None:
        self._solution, variables = solution, solution.variables
        self.large = [
            key for key in solution.definitions if not variables[key].is_wide and solution.value(key).bound > LIMIT
        ]
        self._interfaces = self._fixed_interfaces(count_mentions)
        routines = reversed(list(solution.routines.values()))
        self._kind_dependent = {key: name for each in routines for key, name in each.kind_dependent.items()}
        self._fixed = {key: reason for key in self.large if (reason := self._fixed_by(key))}
        self._widened = set(self.large) - set(self._fixed)
        self._match_arguments()

    def concerns(self, file: FileFlows) -> bool:
        """Whether a file may need an edit or a warning."""
        overflows = map(self._solution.magnitudes.may_overflow, file.arithmetic)
        return file.has_unreadable or not self._widened.isdisjoint(file.variables) or any(overflows)

    def share_of(self, file: FileFlows) -> Share:
        solution = self._solution
        return Share(
            {key: solution.value(key) for key in file.read},
            {key: role for key in file.variables if (role := solution.roles[key])},
            {key for key in file.variables if key in self._widened},
            {key: self._fixed[key] for key in file.variables if key in self._fixed},
        )

    def _match_arguments(self) -> None:
        """A dummy that hands a value back has the kind of every variable that it is given."""
        variables, widened = self._solution.variables, self._widened
        pairs = [
            (definition.target, variable)
            for definition, variable, written in self._solution.arguments
            if written or variables[definition.target].is_array
        ]
        pairs_of = defaultdict(list)
        for index, pair in enumerate(pairs):
            for key in pair:
                pairs_of[key].append(index)
        suspects = pairs
        while mismatched := [pair for pair in suspects if (pair[0] in widened) != (pair[1] in widened)]:
            touched: set[int] = set()
            for dummy, variable in mismatched:
                if variable in widened:
                    key, callee = variable, variables[dummy]
                    self._fixed[key] = f"it is passed to `{callee.spelling}` of `{callee.owner}`, which does"
                elif dummy in widened:
                    key = dummy
                    self._fixed[key] = "a variable that is passed to it does"
                else:
                    continue
                widened.remove(key)
                touched.update(pairs_of[key])
            suspects = [pairs[index] for index in sorted(touched)]

    def _fixed_by(self, key: str) -> str:
        variable = self._solution.variables[key]
        if not variable.own:
            return "code outside the call tree can see it"
        if reason := variable.fixed_by_declaration:
            return reason
        if reason := self._interfaces.get(variable.interface, ""):
            return f"`{variable.owner}` {reason}"
        if variable.is_array and variable.is_dummy:
            return "it is an array argument"
        if variable.is_array and not self._solution.roles[key]:
            return "it is an array that no subscript is taken from"
        callee = self._kind_dependent.get(key)
        return variable.fixed_by_use or (f"it is passed to `{callee}`" if callee else "")

    def _fixed_interfaces(self, count_mentions: Callable[[set[str]], Mapping[str, int]]) -> dict[str, str]:
        """By address, for the routines that have a large dummy or result."""
        routines, variables = self._solution.routines, self._solution.variables
        indirect = {address for routine in routines.values() for address in routine.indirect}
        in_tree = Counter[str]()
        for routine in routines.values():
            in_tree.update(routine.mentions)
        reasons = {}
        for address in filter(None, (variables[key].interface for key in self.large)):
            renamed = "is called through a generic name, a binding or another name" if address in indirect else ""
            reasons[address] = routines[address].fixed_interface or renamed
        undecided = {address: routines[address].name for address, reason in reasons.items() if not reason}
        everywhere = count_mentions(set(undecided.values()))
        for address, name in undecided.items():
            if everywhere[name] > in_tree[address]:
                reasons[address] = "is also used outside the call tree"
        return reasons
