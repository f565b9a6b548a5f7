"""What an OpenACC or OpenMP directive does, in terms that both models share."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from loki_offload.directives import Clause, clauses_of
from loki_offload.fortran import Directive, Element, Expression, Loop, Preprocessor, Routine
from loki_offload.fortran.brackets import outside
from loki_offload.fortran.expressions import parse

_KINDS = {
    "acc": {
        "compute": r"parallel|kernels|serial", "region": r"(host_)?data", "enter": r"enter\s*data",
        "exit": r"exit\s*data", "update": r"update", "loop": r"loop", "atomic": r"atomic", "declare": r"declare",
        "other": r"",
    },
    "omp": {
        "region": r"target\s*data", "enter": r"target\s*enter", "exit": r"target\s*exit", "update": r"target\s*update",
        "compute": r"target", "loop": r"(teams\s*)?distribute|teams\s*loop", "declare": r"declare\s*target",
        "other": r"teams|requires",
    },
}  # fmt: skip
_MOVES = {
    "acc": {
        "copy": "in out", "copyin": "in", "copyout": "out", "create": "", "delete": "", "present": "present",
        "device": "in", "self": "out", "host": "out", "attach": "attach", "deviceptr": "address",
    },
    "omp": {"to": "in", "from": "out", "is_device_ptr": "address", "has_device_addr": "address"},
}  # fmt: skip
_MAP_TYPES = {"to": "in", "from": "out", "alloc": "", "release": "", "delete": "finalize"}


@dataclass(frozen=True, eq=False)
class Offload:
    """`kind` is compute, loop, region, enter, exit, update, atomic, declare or other."""

    directive: Directive
    kind: str
    is_end: bool

    @classmethod
    def of(cls, element: Element) -> Offload | None:
        """None for all but offload directives. OpenMP for host threads is not among them."""
        if not isinstance(element, Directive):
            return None
        text = element.mask.removeprefix("end").lstrip()
        kinds = _KINDS.get(element.sentinel, {})
        kind = next((kind for kind, pattern in kinds.items() if re.match(pattern, text)), None)
        if not kind and element.sentinel == "omp" and re.match(r"loop\b", text) and _is_device_code(element):
            kind = "loop"
        return cls(element, kind, element.mask.startswith("end")) if kind else None

    @cached_property
    def clauses(self) -> list[Clause]:
        return clauses_of(self.directive)

    def has(self, *words: str) -> bool:
        return any(clause.name in words for clause in self.clauses)

    def named(self, *names: str) -> list[Clause]:
        return [clause for clause in self.clauses if clause.name in names and clause.items]

    def variables(self, *names: str) -> set[str]:
        """The first name of each entry of some clauses."""
        return {re.split(r"\W", each.key)[0] for clause in self.named(*names) for each in _split(clause)[1]}

    def reductions(self) -> Iterator[tuple[str, str]]:
        """Each operator with a variable."""
        for clause in self.named("reduction"):
            yield from ((clause.argument.partition(":")[0], each.key) for each in _split(clause)[1])

    @property
    def condition(self) -> str:
        entries = (_split(clause) for clause in self.named("if"))
        return next((found[0].code for modifiers, found in entries if "parallel" not in modifiers), "")

    @property
    def is_loop(self) -> bool:
        return self.kind in ("compute", "loop") and self.has("loop", "distribute", "do", "simd")

    def moves(self) -> Iterator[tuple[str, Expression]]:
        """Each entry of a data clause, with what is to happen to it in the words of the runtime."""
        model = self.directive.sentinel
        for clause in self.clauses:
            name = re.sub(r"^(present_or_|p(?=copy|create))", "", clause.name)
            if not clause.items or not (name == "map" or name in _MOVES[model]):
                continue
            modifiers, entries = _split(clause)
            words = _MOVES[model].get(name)
            if words is None:
                words = next((_MAP_TYPES[each] for each in modifiers if each in _MAP_TYPES), "in out")
            extra = [each for each in modifiers if each in ("always", "present")]
            extra += ["finalize"] if self.has("finalize") else []
            extra += ["present"] if (model, self.kind) == ("acc", "update") and not self.has("if_present") else []
            for entry in entries:
                if not entry.key.startswith("/"):
                    yield " ".join([words, *extra]).strip(), parse(self.directive, entry.begin, entry.stop)

    @cached_property
    def loop(self) -> Loop:
        found = next((each for each in self.following() if not isinstance(each, Directive | Preprocessor)), None)
        if not isinstance(found, Loop):
            raise self.directive.refusal("cannot-emulate", "no DO loop follows this directive", "put one after it")
        return found

    @cached_property
    def body(self) -> list[Element]:
        """What a compute construct or a data region holds."""
        if self.is_loop:
            return [self.loop]
        following = self.following()
        return following[: following.index(self.closing)]

    @cached_property
    def closing(self) -> Directive:
        depth = 1
        for element in self.following():
            other = Offload.of(element)
            if other and other._construct == self._construct:
                # Preprocessor branches may hold alternative openings of one construct.
                opens = not other.is_end and not _are_alternatives(self.directive, element)
                depth += 0 if other.is_loop else -1 if other.is_end else opens
                if not depth:
                    return other.directive
        way_out = "end it in the same body, or pass --cpp if the preprocessor decides where"
        raise self.directive.refusal("cannot-emulate", "this construct is never ended", way_out)

    def holds(self, element: Element) -> bool:
        return any(each.holds(element) for each in self.body)

    @property
    def _construct(self) -> tuple[str, str, list[str]]:
        names = re.findall("parallel|kernels|serial|target", self.directive.mask)[:1] if self.kind == "compute" else []
        return self.directive.sentinel, self.kind, names

    def following(self) -> list[Element]:
        assert self.directive.branch
        siblings = self.directive.branch.body
        return siblings[siblings.index(self.directive) + 1 :]


def _is_device_code(directive: Directive) -> bool:
    """Whether it stands in a routine for the device, or in the loop of a TARGET construct."""
    routine = directive.enclosing(Routine)
    for other in routine.find(Directive) if routine else ():
        if other.sentinel == "omp" and re.fullmatch(r"declare\s*target", other.mask):
            return True
        launch = Offload.of(other) if other.mask.startswith("target") else None
        if launch and launch.kind == "compute" and launch.holds(directive):
            return True
    return False


def _split(clause: Clause) -> tuple[list[str], list[Expression]]:
    """The words before a colon, as in `map(always, to: a, b)`, and the entries after it."""
    entries = list(clause.items or ())
    for index, entry in enumerate(entries):
        statement = entry.statement
        if (colon := outside(statement.mask, ":", entry.begin, entry.stop)) >= 0:
            modifiers = re.findall(r"\w+", statement.mask[entries[0].begin : colon])
            return modifiers, [statement.fragment(colon + 1, entry.stop), *entries[index + 1 :]]
    return [], entries


def _are_alternatives(one: Element, other: Element) -> bool:
    """Whether they stand in different branches of one conditional."""
    return any(a.conditional == b.conditional and a != b for a in one.conditions for b in other.conditions)
