"""Located errors, warnings and notes, and how they are shown."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

__all__ = ["Diagnostic", "Location", "Refusal", "nearest"]


@dataclass(frozen=True)
class Location:
    """A place in a user's file. Lines and columns count from 1; line 0 means the whole file."""

    path: Path
    line: int = 0
    column: int = 1
    text: str = ""
    width: int = 1

    def __str__(self) -> str:
        return f"{self.path}:{self.line}:{self.column}" if self.line else str(self.path)

    def excerpt(self) -> list[str]:
        """The source line with a caret under the place."""
        if not self.text.strip():
            return []
        shown = "".join(char if char.isprintable() else " " for char in self.text.rstrip())
        skipped = max(0, self.column - 120)
        shown = shown[skipped : skipped + 200]
        margin = self.column - 1 - skipped
        carets = "^" * max(1, min(self.width, len(shown) - margin))
        return [f"{self.line:5} | {shown}", f"{'':5} | {' ' * margin}{carets}"]


@dataclass(frozen=True)
class Diagnostic:
    """One message: a stable code, the cause, the place and the way out."""

    code: str
    message: str
    location: Location | None = None
    help: str = ""
    notes: tuple[str, ...] = ()
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        lines = [f"{place}{self.severity}[{self.code}]: {self.message}"]
        lines += self.location.excerpt() if self.location else []
        lines += [f"note: {note}" for note in self.notes]
        lines += [f"help: {self.help}"] if self.help else []
        return "\n".join(lines)


class Refusal(Exception):
    """The input cannot be transformed safely. Holds every diagnostic of the run, warnings included."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = tuple(dict.fromkeys(diagnostics))

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def refuse_on_errors(diagnostics: Iterable[Diagnostic]) -> None:
    """Raise a Refusal with all the diagnostics if any is an error."""
    found = list(diagnostics)
    if any(diagnostic.severity == "error" for diagnostic in found):
        raise Refusal(*found)


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that a word is most likely a misspelling of."""
    import difflib

    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word[:200].lower(), by_lower, 1, cutoff)
    return by_lower[close[0]] if close else None


def suggest(word: str, known: Iterable[str]) -> str:
    """A `help` for an unknown name: the nearest right spelling, or else the choices."""
    names = sorted(known)
    if close := nearest(word, names):
        return f"did you mean `{close}`?"
    return f"choose from {', '.join(f'`{name}`' for name in names)}" if names else "remove it"
