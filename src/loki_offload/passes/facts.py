"""Values that passes leave for each other."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

from loki_offload.hashing import fingerprint
from loki_offload.passes.plain_data import from_plain, to_json

if TYPE_CHECKING:
    from loki_offload.analysis.sources import Question
    from loki_offload.fortran.units import Routine

F = TypeVar("F")
_LONG_TEXT = 4000


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


@lru_cache(maxsize=1024)
def _names_with_bases(kind: type) -> tuple[str, ...]:
    return tuple(map(_name, kind.__mro__[:-1]))


class Fact:
    """One from the cache stays text until it is asked for, and then takes the class that the asker names."""

    __slots__ = ("_text", "_value", "kinds", "subject")

    def __init__(self, subject: str, kinds: tuple[str, ...], value: object = None) -> None:
        self.subject, self.kinds, self._value, self._text = subject, kinds, value, ""

    @classmethod
    def from_record(cls, subject: str, kind: str, text: str) -> Fact:
        fact = cls(subject, (kind,))
        fact._text = text
        return fact

    def record(self) -> list[str]:
        return [self.subject, self.kinds[0], self.text]

    @property
    def text(self) -> str:
        """Some hold a whole routine, which is not kept twice."""
        if text := self._text:
            return text
        text = to_json(self._value)
        self._text = text if len(text) < _LONG_TEXT else ""
        return text

    def survives_storing(self) -> bool:
        """Whether it comes back from its record as it is, and is found by the same classes."""
        try:
            return len(self.kinds) == 1 and bool(from_plain(json.loads(self.text), type(self._value)) == self._value)
        except Exception:
            return False

    def value(self, kind: type) -> Any:
        if self._value is None:
            self._value = from_plain(json.loads(self.text), kind)
        return self._value


class Facts:
    """Values found by class and subject, which is a routine or any name. They hold text, never nodes.

    With `distinct`, a value that a subject has already is not added again.
    """

    def __init__(self, distinct: bool = False) -> None:
        self._distinct = distinct
        self._journal: list[tuple[dict[object, Fact], object]] | None = None
        self._facts: dict[str, dict[str | None, dict[object, Fact]]] = {}  # by class, then by subject or None for all
        self._answers: dict[tuple[str, str | None], tuple[int, str]] = {}  # each for so many facts

    def add(self, subject: Routine | str, fact: object) -> None:
        kind: type = type(fact)
        self.extend([Fact(_key(subject), _names_with_bases(kind), fact)])

    def find(self, kind: type[F], subject: Routine | str | None = None) -> Iterator[F]:
        facts = self._of(_name(kind), None if subject is None else _key(subject))
        return iter([value for fact in facts if isinstance(value := fact.value(kind), kind)] if facts else ())

    def has(self, kind: type, subject: Routine | str) -> bool:
        return bool(self._of(_name(kind), _key(subject)))

    def subjects(self, kind: type) -> list[str]:
        """Those that have a fact of some kind."""
        return list(dict.fromkeys(fact.subject for fact in self._of(_name(kind), None)))

    def forget(self, kind: type) -> None:
        self._facts.pop(_name(kind), None)
        self._answers.clear()

    def clear(self) -> None:
        self._facts.clear()
        self._answers.clear()

    def extend(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            identity = self._identity(fact)
            for kind in fact.kinds:
                by_subject = self._facts.setdefault(kind, {})
                for subject in (fact.subject, None):
                    if identity not in (known := by_subject.setdefault(subject, {})):
                        known[identity] = fact
                        if self._journal is not None:
                            self._journal.append((known, identity))

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """What is added meanwhile goes again."""
        self._journal = []
        try:
            yield
        finally:
            for known, identity in self._journal:
                del known[identity]
                self._answers.clear()
            self._journal = None

    def answer(self, kind: str, subject: str | None = None) -> str:
        """Changes with what `find` gives."""
        facts = self._facts[kind].get(subject) if kind in self._facts else None
        if not facts:
            return ""
        known = self._answers.get((kind, subject))
        if known is None or known[0] != len(facts):
            known = self._answers[kind, subject] = len(facts), fingerprint(*[fact.text for fact in facts.values()])
        return known[1]

    def _of(self, kind: str, subject: str | None) -> list[Fact]:
        found = self._facts[kind].get(subject) if kind in self._facts else None
        return list(found.values()) if found else []

    def _identity(self, fact: Fact) -> object:
        return (fact.subject, fact.text) if self._distinct else fact


class TaskFacts(Facts):
    """The facts as a task sees them. What it asks for is noted, and what it adds is held back until it ends."""

    def __init__(self, outer: Facts, name: str) -> None:
        super().__init__(outer._distinct)
        self._outer, self._name = outer, name
        self.asked: dict[Question, None] = {}
        self._added: dict[object, Fact] = {}

    def extend(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            self._added.setdefault((fact.kinds[0], self._identity(fact)), fact)
            super().extend([fact])

    def take(self) -> list[Fact]:
        """All that was added since the last time."""
        added, self._added, self._facts = self._added, {}, {}
        return list(added.values())

    def _of(self, kind: str, subject: str | None) -> list[Fact]:
        self.asked[(self._name, kind) if subject is None else (self._name, kind, subject)] = None
        outer = self._outer._of(kind, subject)
        own = super()._of(kind, subject) if kind in self._facts else []
        return list({self._identity(fact): fact for fact in outer + own}.values()) if outer and own else outer or own


def _key(subject: Routine | str) -> str:
    return subject if isinstance(subject, str) else subject.qualified_name
