"""The data that a partly ported model puts on the device itself. A new region would find it there, and move nothing."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from loki_offload.analysis import Item, Mode, Project, Symbol, Variable
from loki_offload.diagnostics import Diagnostic
from loki_offload.directives import clauses_of
from loki_offload.fortran import Directive, Node, Reference, Routine
from loki_offload.scheduler.regions.stretches import Stretch

_IN_TEXT = re.compile(r"\$(?:acc\s+|omp\s+target\s*)(?:enter\s*)?data")
_MAPPING = re.compile(r"(?:target\s*)?(enter\s*)?data")
_END = re.compile(r"end\s*(?:target\s*)?data")
_ALLOCATING = re.compile(r"(p|present_or_)?(copy|copyin|copyout|create)|map")
_SUBSCRIPTS = re.compile(r"\([^()]*\)")


class MappedByHand:
    """It follows arguments among the `hosts` and the routines that map data, but no pointers."""

    def __init__(self, hosts: Iterable[Item], project: Project) -> None:
        self._project = project
        self._mapped: dict[Variable, Directive] = {}
        self._around: list[tuple[Directive, int]] = []  # each data construct, and where it ends
        paths = (path for path, source in project.sources.originals.items() if _maps_data(source.text.lower()))
        mapping = [routine for path in paths for routine in project.sources.file(path).all_routines()]
        if not mapping:
            return
        self._passed: dict[Symbol, list[tuple[Variable, Symbol, Reference]]] = defaultdict(list)
        self._given: dict[Symbol, list[Variable]] = defaultdict(list)
        self._hosts, self._host_calls = dict.fromkeys(item.routine for item in hosts), list[Reference]()
        for routine in dict.fromkeys([*mapping, *self._hosts]):
            self._note_arguments(routine)
        for directive in (each for routine in mapping for each in routine.find(Directive)):
            if directive.sentinel != "loki" and (found := _MAPPING.match(directive.mask)):
                self._note(directive, lasts=bool(found[1]))

    def obstacles(self, stretch: Stretch) -> Iterator[Diagnostic]:
        around = (directive for directive, end in self._around if _is_between(stretch.head, directive, end))
        mapped = self._mapped | {variable: each for each in around for variable in self._variables(each)}
        for access in self._project.accesses(*stretch.loops) if mapped else ():
            for variable, directive in mapped.items():
                if access.mode & Mode.UPDATE and variable.overlaps(access.variable):
                    message = f"`{access.variable}` may be on the device already, so a new region would not move it"
                    way_out = "if your directives keep it current there, mark the loop with `!$loki data`"
                    yield directive.error("block-loop-form", message, way_out)

    def _note_arguments(self, routine: Routine) -> None:
        for call in self._project.summaries.invocations(routine):
            self._host_calls += [call.reference] if any(each in self._hosts for each in call.routines) else []
            for target in call.targets:
                symbols = self._project.scope(target.routine).symbols
                for name, given in target.arguments.items():
                    if name in symbols and (actual := self._project.resolve(given)):
                        self._passed[actual.root].append((actual.variable, symbols[name], call.reference))
                        self._given[symbols[name]].append(actual.variable)

    def _note(self, directive: Directive, lasts: bool) -> None:
        pending = list(self._variables(directive))
        if lasts:  # beyond the return of its routine
            for variable in pending:
                outer = (actual / variable.members for actual in self._given.get(variable.root, ()))
                pending += [each for each in outer if each not in pending and len(each.members) < 8]
        else:
            end = _end_of(directive)
            self._around.append((directive, end))
            dummies = (
                dummy for each in pending for dummy, call in self._dummies(each) if _is_between(call, directive, end)
            )
            calls_hosts = any(_is_between(call, directive, end) for call in self._host_calls)
            pending = [*dummies, *(each for each in pending if calls_hosts and each.root.is_global)]
        for variable in pending:
            if variable not in self._mapped:
                self._mapped[variable] = directive
                pending += (dummy for dummy, _ in self._dummies(variable))

    def _dummies(self, variable: Variable) -> Iterator[tuple[Variable, Reference]]:
        for actual, dummy, call in self._passed.get(variable.root, ()):
            if actual.overlaps(variable):
                yield Variable(dummy, variable.members[len(actual.members) :]), call

    def _variables(self, directive: Directive) -> Iterator[Variable]:
        for clause in (clause for clause in clauses_of(directive) if _ALLOCATING.fullmatch(clause.name)):
            for text in (item.key for item in clause.items or ()):
                while _SUBSCRIPTS.search(text):
                    text = _SUBSCRIPTS.sub("", text)
                name, *members = text.rpartition(":")[2].split("%")
                if isinstance(root := self._project.lookup(name, directive), Symbol):
                    yield Variable(root, tuple(members))


def _maps_data(text: str) -> bool:
    return ("$acc" in text or "$omp" in text) and _IN_TEXT.search(text) is not None


def _end_of(directive: Directive) -> int:
    depth = 1
    for other in directive.branch.body if directive.branch else ():
        if isinstance(other, Directive) and other.start > directive.start and other.sentinel == directive.sentinel:
            found = _MAPPING.match(other.mask)
            depth += bool(found and not found[1]) - bool(_END.match(other.mask))
            if not depth:
                return other.start
    return directive.end


def _is_between(node: Node, directive: Directive, end: int) -> bool:
    return node.source is directive.source and directive.start < node.start < end
