"""Writes the calls to runtime.F90, and remembers which place in the source each one stands for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from loki_offload.analysis import Access, Designator, Project, Symbol
from loki_offload.analysis.names.derived_types import component, holds_pointers, type_of
from loki_offload.diagnostics import Location
from loki_offload.fortran import Node, under
from loki_offload.fortran.builder import declaration, indented
from loki_offload.fortran.words import names_in
from loki_offload.transformations.variables import with_members

_INQUIRIES = ("lbound", "loc", "sizeof", "ubound")


class Site(NamedTuple):
    """A place that the running program reports by number. `name` is that of the data, or "" for device code."""

    location: Location
    name: str
    is_due: bool = True  # whether a run is expected to get here


@dataclass(frozen=True)
class Data:
    """A variable, a member or a section: the name, subscripts and symbol of each step to it."""

    steps: tuple[tuple[str, str, Symbol | None], ...]
    rank: int

    @classmethod
    def designated(cls, designator: Designator, project: Project) -> Data:
        steps = tuple(
            (step.spelling, ",".join(each.code for each in step.subscripts or ()), step.symbol)
            for step in designator.steps
        )
        return cls(steps, project.rank(designator.reference) or 0)

    @classmethod
    def whole(cls, symbol: Symbol) -> Data:
        return cls(((symbol.name, "", symbol),), symbol.rank)

    @classmethod
    def accessed(cls, access: Access, project: Project) -> Data | None:
        """The whole variable behind an access, unless it is a member of an array or of a type that is not known."""
        data, symbol = cls.whole(access.variable.root), access.variable.root
        for name in access.variable.members:
            definition = type_of(symbol)
            member = component(definition, name, project.scopes) if definition and not symbol.rank else None
            if member is None or not member.scope.exports(name):
                return None
            data, symbol = cls((*data.steps, (name, "", member)), member.rank), member
        return data

    def __str__(self) -> str:
        return "%".join(name + (f"({subscripts})" if subscripts else "") for name, subscripts, _ in self.steps)

    @property
    def root(self) -> Symbol:
        assert self.steps[0][2]
        return self.steps[0][2]

    @property
    def symbol(self) -> Symbol | None:
        return self.steps[-1][2]

    @property
    def is_known(self) -> bool:
        return self.symbol is not None and "undeclared" not in self.symbol.attributes

    @property
    def is_whole_strings(self) -> bool:
        _, subscripts, symbol = self.steps[-1]
        return bool(symbol and symbol.rank and symbol.type and symbol.type.keyword == "character" and not subscripts)

    @property
    def has_pointers(self) -> bool:
        return self.symbol is None or holds_pointers(self.symbol, ("pointer", "allocatable"))

    @property
    def parent(self) -> Data | None:
        """The object whose pointer leads to this data."""
        return Data(self.steps[:-1], 0) if len(self.steps) > 1 and self.symbol and self.symbol.is_indirect else None

    def renamed(self, name: str) -> Data:
        return replace(self, steps=((name, *self.steps[0][1:]), *self.steps[1:]))

    def guards(self) -> list[str]:
        """What has to hold, in this order, for the data to exist."""
        tests = {"optional": "present", "pointer": "associated", "allocatable": "allocated"}
        found = []
        for length, (name, _, symbol) in enumerate(self.steps):
            path = Data((*self.steps[:length], (name, "", symbol)), 0)
            found += [f"{test}({path})" for each, test in tests.items() if symbol and each in symbol.attributes]
        return found


class Calls:
    OPEN = "call loki_device_open()"
    CLOSE = "call loki_device_close()"
    EXTERNAL = declaration(
        "external", *(f"loki_device_{each}" for each in ("open", "close", "data", "launch", "pause"))
    )

    def __init__(self) -> None:
        self.sites: list[Site] = []
        self._pauses = 0

    def data(self, action: str, data: Data, place: Node, name: str = "") -> list[str]:
        """Hand the runtime the addresses of some data. No interface is needed, whatever its type and rank."""
        if "parameter" in data.root.attributes:
            return []
        action += " pointers" if data.has_pointers and action != "lend" else ""
        # gfortran 12 loses the run-time length of an array of strings in ASSOCIATE.
        is_direct = data.is_whole_strings and names_in(str(data)).isdisjoint(_INQUIRIES)
        alias = str(data) if is_direct else "loki_data"
        first, last = (_corner(alias, bound, data.rank) for bound in ("lbound", "ubound"))
        site = self._site(place, name or str(data))
        arguments = f"'{action}', {site}, loc({first}), loc({last}), sizeof({first}), sizeof({alias})"
        call = f"if (sizeof({alias}) > 0) call loki_device_data({arguments})"
        lines = ["block", *indented([declaration("intrinsic", *_INQUIRIES), call]), "end block"]
        lines = lines if is_direct else [f"associate ({alias} => {data})", *indented(lines), "end associate"]
        guards = data.guards()
        for guard in reversed(guards):
            lines = when(guard, lines)
        # The user's code may have given these names another meaning.
        tests = sorted({guard.partition("(")[0] for guard in guards} - names_in(str(data)))
        lines = ["block", *indented([declaration("intrinsic", *tests), *lines]), "end block"] if tests else lines
        return under(with_members("", [symbol for _, _, symbol in data.steps[1:]], place), lines)

    def launch(self, place: Node, is_due: bool) -> str:
        return f"call loki_device_launch({self._site(place, '', is_due)})"

    def pause(self) -> str:
        self._pauses += 1
        return f"call loki_device_pause({self._pauses})"

    def _site(self, place: Node, name: str, is_due: bool = True) -> int:
        self.sites.append(Site(place.location, name, is_due))
        return len(self.sites) - 1


def when(condition: str, lines: Sequence[str]) -> list[str]:
    if not (condition and lines):
        return list(lines)
    return [f"if ({condition}) then", *(f"  {line}" for line in lines), "end if"]


def _corner(name: str, bound: str, rank: int) -> str:
    subscripts = ", ".join(f"{bound}({name}, {dimension}, 8)" for dimension in range(1, rank + 1))
    return f"{name}({subscripts})" if rank else name
