"""The settings to choose among."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product

# The value that leaves an option as the configuration has it.
AS_CONFIGURED = "default"
_PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_]\w*)\}")  # `${NAME}` is the shell's
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|.""", re.S)

# A value for each name of a space, in its order.
Candidate = tuple[str, ...]


@dataclass(frozen=True)
class Space:
    """Every combination of the values, which are as they were typed. The first of each make the first candidate.

    A search that is not `exhaustive` ends where no change of one setting helps.
    """

    values: Mapping[str, tuple[str, ...]]
    exhaustive: bool = True

    @property
    def size(self) -> int:
        return math.prod(map(len, self.values.values()))

    @property
    def first(self) -> Candidate:
        return tuple(values[0] for values in self.values.values())

    def settings(self, candidate: Candidate) -> dict[str, str]:
        return dict(zip(self.values, candidate, strict=True))

    def label(self, candidate: Candidate) -> str:
        return " ".join(f"{name}={value}" for name, value in self.settings(candidate).items())

    def around(self, centre: Candidate) -> Iterator[Candidate]:
        """The centre, then the candidates that differ from it in one setting, then in two, and so on."""
        others = [
            [each for each in values if each != own] for own, values in zip(centre, self.values.values(), strict=True)
        ]
        for distance in range(len(centre) + 1 if self.exhaustive else 2):
            for changed in combinations(range(len(centre)), distance):
                yield from product(*(others[axis] if axis in changed else [own] for axis, own in enumerate(centre)))


def split_values(text: str) -> tuple[str, ...]:
    """The distinct values of `V1,V2,...`. Commas in brackets and quotes belong to a value."""
    values, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and depth <= 0:
            values.append("")
        else:
            values[-1] += token
    return tuple(dict.fromkeys(filter(None, map(str.strip, values))))


def placeholders(command: str) -> list[str]:
    return list(dict.fromkeys(name.lower() for name in _PLACEHOLDER.findall(command)))


def filled(command: str, settings: Mapping[str, str]) -> str:
    """Other braces stay, as in `awk '{print}'`."""
    by_name = {name.lower(): value for name, value in settings.items()}
    return _PLACEHOLDER.sub(lambda found: by_name.get(found[1].lower(), found[0]), command)
