"""What a survey has found, as plain data. Its JSON form has these names."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from loki_offload.diagnostics import Diagnostic, Location
from loki_offload.explanation.report import Line


@dataclass(frozen=True)
class Message:
    code: str
    message: str
    help: str
    source: Line | None

    @classmethod
    def of(cls, diagnostic: Diagnostic) -> Message:
        place = diagnostic.location
        return cls(diagnostic.code, diagnostic.message, diagnostic.help, line_at(place) if place else None)


@dataclass(frozen=True)
class BlockLoop:
    routine: str
    source: Line
    kernels: int  # the routines that it leads to
    ports: bool
    causes: list[Message]
    warnings: list[Message]

    @property
    def verdict(self) -> str:
        return "stays on the host" if not self.ports else "ports, with warnings" if self.warnings else "ports"


@dataclass(frozen=True)
class Survey:
    routines: list[str]
    loops: list[BlockLoop]
    dimensions: dict[str, dict[str, list[str]]]
    without_source: list[str]  # the callees in which no loop could be looked for
    configuration: str
    command: str  # that converts with it; empty if the configuration was not written

    @property
    def summary(self) -> str:
        if not self.loops:
            return f"No block loop was found below {', '.join(self.routines)}."
        count = sum(loop.ports for loop in self.loops)
        return f"Block loops below {', '.join(self.routines)}: {len(self.loops)} found, {count} would port."

    @property
    def obstacles(self) -> list[tuple[str, int]]:
        """Codes, with the number of loops that each holds back."""
        return Counter(code for loop in self.loops for code in dict.fromkeys(c.code for c in loop.causes)).most_common()


def line_at(place: Location) -> Line:
    return Line(str(place.path), place.line, place.text.strip())
