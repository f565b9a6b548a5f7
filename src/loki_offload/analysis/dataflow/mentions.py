"""Finds the few statements of a routine that touch a variable, without parsing the others."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

from loki_offload.analysis.calls.invocations import Invocation, Target
from loki_offload.analysis.dataflow.access_index import AccessIndex
from loki_offload.analysis.effects.access import Access, Mode
from loki_offload.analysis.effects.bodies import with_included
from loki_offload.analysis.effects.quick_scan import plainly_keeps
from loki_offload.analysis.names.specifications import specification_spans
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.analysis.project import Project
from loki_offload.fortran.constructs import AssociateHeader, Block, End, Header, LoopHeader
from loki_offload.fortran.declarations import Declaration
from loki_offload.fortran.expressions import Constructor
from loki_offload.fortran.nodes import Branch, Element, Statement
from loki_offload.fortran.statements import (
    NAME,
    Assignment,
    Directive,
    Include,
    Jump,
    PointerAssignment,
    Unknown,
    jump_labels,
)
from loki_offload.fortran.units import Routine

_JUMP_WORD = re.compile(r"\b(return|exit|cycle|go\s*to)\b", re.I)
_WITHOUT_JUMPS = frozenset((Assignment, Header, LoopHeader, End))
_PRIVATE = re.compile(r"(?:private|reduction)\s*\(([^)]*)")


class JumpRange(NamedTuple):
    """It holds some labelled statements or constructs and all jumps to them."""

    start: int
    end: int
    targets: list[Element]


class Mentions:
    """The statements of an included file count as its include line. The header reads the bounds in declarations."""

    def __init__(self, routine: Routine, project: Project, ignored: Collection[Statement] = ()) -> None:
        self.routine, self.project = routine, project
        self.scope = project.scope(routine)
        project.sources.read_whole(routine.source)
        self.jumps: list[Statement] = []
        self.hidden_jumps: set[Statement] = set()  # statements that may jump anywhere
        self._anchors: dict[Statement, Statement] = {}
        self._by_name: dict[str, list[Statement]] = {}
        self._accesses: dict[Variable, dict[Statement, list[Access]]] = {}
        self._index = AccessIndex()
        self._candidates_of: dict[Symbol, dict[Statement, int]] = {}
        self._writers_of: dict[Symbol, dict[Statement, int]] = {}
        self._changes: dict[Variable, dict[Statement, list[Access]]] = {}
        self._passed: dict[tuple[Invocation, int], dict[Variable, list[str]]] = {}
        self._has_implied_do: dict[Statement, bool] = {}
        self._aliased: set[Symbol] = set()
        self._with_macros: list[Statement] = []
        declaring = [each for each in routine.body if isinstance(each, Declaration)][-1:]
        self._take_header()
        for anchor in routine.statements:
            if anchor in ignored or (isinstance(anchor, Include) and declaring and anchor.start < declaring[0].start):
                continue
            for statement in with_included([anchor], self.scope) if isinstance(anchor, Include) else (anchor,):
                self._take(statement, anchor)
        for name, text in project.scopes.macros(routine.header).items():
            using = self._by_name.get(name.lower(), [])
            self._with_macros += using
            if _JUMP_WORD.search(text) or (using and self._some_macro_jumps and NAME.search(text.lower())):
                self.hidden_jumps.update(self._anchors[each] for each in using)
        self.labels = {label for statement in self.jumps for label in jump_labels(statement)}

    def accesses(self, variable: Variable) -> dict[Statement, list[Access]]:
        """What each statement does to a variable, other than to ask for its bounds."""
        if variable not in self._accesses:
            self._accesses[variable] = self._among(self._candidates(variable.root), variable)
        return self._accesses[variable]

    def changing(self, variable: Variable, mode: Mode = Mode.WRITE | Mode.REPOINT) -> list[Statement]:
        """The statements that do one of some things, other than reading, to a variable."""
        if variable not in self._changes:
            self._changes[variable] = self._among(self._writers(variable.root), variable)
        changes = self._changes[variable].items()
        return [statement for statement, own in changes if any(access.mode & mode for access in own)]

    def passed(self, call: Invocation, target: Target) -> dict[Variable, list[str]]:
        """The dummies that a call gives each variable to."""
        key = call, id(target)
        if key not in self._passed:
            passed = self._passed[key] = {}
            for name, actual in target.arguments.items():
                if given := self.project.resolve(actual):
                    passed.setdefault(given.variable, []).append(name)
        return self._passed[key]

    def has_implied_do(self, statement: Statement) -> bool:
        if statement not in self._has_implied_do:
            lists = (inner for outer in statement.expressions for inner in outer.find(Constructor))
            self._has_implied_do[statement] = any("=" in constructor.key for constructor in lists)
        return self._has_implied_do[statement]

    def has_pointers_to(self, variable: Variable) -> bool:
        self._writers(variable.root)
        return variable.root in self._aliased

    def shares_storage(self, symbol: Symbol) -> bool:
        """Whether it may be used under a name that accesses do not follow. VOLATILE alone gives a local no other."""
        named = (NAME.findall(storage.mask) for storage in symbol.scope.storage)
        is_within_reach = "target" in symbol.attributes or symbol.is_indirect or not symbol.is_local_to(self.routine)
        return ("volatile" in symbol.attributes and is_within_reach) or any(symbol.name in names for names in named)

    @cached_property
    def jump_ranges(self) -> dict[Branch, list[JumpRange]]:
        """For the labels in each branch that some jump names, the ranges of text that those jumps tie together."""
        jumps: dict[int | None, list[Element]] = {}
        for jump in self.jumps:
            for label in jump_labels(jump):
                jumps.setdefault(label, []).append(jump)
        elements = self.routine.walk() if jumps else ()
        targets = by_branch(element for element in elements if element.first.label in jumps)
        return {branch: _tied(own, jumps) for branch, own in targets.items()}

    @cached_property
    def private_names(self) -> set[str]:
        """The variables that a directive gives each thread a copy of."""
        directives = (each.mask for each in self.routine.statements if isinstance(each, Directive))
        return {name for mask in directives for names in _PRIVATE.findall(mask) for name in NAME.findall(names)}

    @cached_property
    def _some_macro_jumps(self) -> bool:
        return any(_JUMP_WORD.search(text) for text in self.project.scopes.macros(self.routine.header).values())

    def _keeps_sizes(self, unseen: Statement, variable: Variable) -> bool:
        """A routine that the configuration disables, such as a timer, is taken to leave module scalars alone."""
        calls = [each for each in self.project.effects(unseen).invocations if not each.intrinsic]
        scalar = not variable.root.rank and not variable.members
        return scalar and bool(calls) and all(map(self.project.excludes, calls))

    def _take_header(self) -> None:
        header, spans = self.routine.header, specification_spans(self.routine, self.project.scopes)
        self._anchors[header] = header
        for name in set(NAME.findall(" ".join({declaration.mask[slice(*span)] for declaration, span in spans}))):
            self._by_name[name] = [header]

    def _take(self, statement: Statement, anchor: Statement) -> None:
        missing = type(statement) is Include and not statement.file_name.endswith(".intfb.h")
        if not statement.executable and not missing:
            return
        self._anchors[statement] = anchor
        text, kind, by_name = statement.mask, type(statement), self._by_name
        if kind is Header and isinstance(block := statement.parent, Block):
            text = " ".join([text, *(inner.mask for inner in block.find(Declaration))])
        for name in _names_in(text):
            if name in by_name:
                by_name[name].append(statement)
            else:
                by_name[name] = [statement]
        if kind in _WITHOUT_JUMPS:
            return
        jumps = isinstance(statement, Jump) or bool(jump_labels(statement))
        if missing or isinstance(statement, Unknown) or (jumps and (statement is not anchor or statement.line.spliced)):
            self.hidden_jumps.add(anchor)
        elif jumps:
            self.jumps.append(statement)

    def _among(self, candidates: dict[Statement, int], variable: Variable) -> dict[Statement, list[Access]]:
        found: dict[Statement, list[Access]] = {}
        own = [pair for pair in self._index.overlapping(variable) if pair[0] in candidates]
        for statement in candidates if variable.root.is_global else ():
            unseen = self.project.effects(statement).unseen
            if unseen and not self._keeps_sizes(unseen, variable):
                own.append((statement, Access(variable, Mode.UPDATE, statement)))
        for statement, access in sorted(own, key=lambda pair: candidates[pair[0]]):
            found.setdefault(self._anchors[statement], []).append(access)
        return found

    def _candidates(self, root: Symbol) -> dict[Statement, int]:
        """The statements that may touch a variable, numbered. They are in the index from then on."""
        if root not in self._candidates_of:
            named = self._naming(root)
            self._candidates_of[root] = self._all_statements if named is None else self._indexed(named)
        return self._candidates_of[root]

    def _writers(self, root: Symbol) -> dict[Statement, int]:
        """The candidates less those that plainly only read it, which for a bound or a switch is nearly all."""
        if root not in self._writers_of:
            named = self._naming(root)
            if named is None or self._with_macros or self.project.summaries.aliases(self.routine).links:
                self._writers_of[root] = self._candidates(root)
            else:
                scopes = self.project.scopes
                actions = (statement for statement in named if statement is not self.routine.header)
                writers = [statement for statement in actions if not plainly_keeps(statement, root, scopes)]
                self._writers_of[root] = self._indexed(writers)
        return self._writers_of[root]

    @cached_property
    def _all_statements(self) -> dict[Statement, int]:
        return self._indexed(list(self._anchors))

    def _indexed(self, statements: list[Statement]) -> dict[Statement, int]:
        for statement in statements:
            accesses = self.project.effects(statement).distinct
            # What INTENT(OUT) does counts as done by the call.
            is_header = statement is self.routine.header
            self._index.add(statement, [read for read in accesses if read.mode == Mode.READ] if is_header else accesses)
        return {statement: position for position, statement in enumerate(statements)}

    def _naming(self, root: Symbol) -> list[Statement] | None:
        """None if any statement may reach it."""
        names, found = [root.name], list(self._with_macros)
        if root.is_global:
            names += [name for name in self._by_name if name != root.name and self.scope.lookup(name) is root]
        shared = root.is_global or root.owner is not self.routine or bool(self.routine.routines)
        for name in names:
            for statement in self._by_name.get(name, ()):
                found.append(statement)
                others = []
                if isinstance(statement, AssociateHeader):
                    spans = statement.selector_spans.items()
                    others = [other for other, span in spans if name in NAME.findall(statement.mask[slice(*span)])]
                elif statement in self.scope.statement_functions.values():
                    others = [statement.mask.partition("(")[0].strip()]
                elif isinstance(statement, PointerAssignment):
                    self._aliased.add(root)
                    # The pointer may itself be named through ASSOCIATE, or be used by a callee.
                    return None
                names += [other for other in others if other not in names]
        if shared:
            found += [call.reference.statement for call in self.project.summaries.invocations(self.routine)]
        return [statement for statement in dict.fromkeys(found) if statement in self._anchors]


@lru_cache(maxsize=1024)  # the headers and ends of loops are much alike
def _names_in(text: str) -> tuple[str, ...]:
    return tuple(set(NAME.findall(text)))


def _tied(targets: list[Element], jumps: dict[int | None, list[Element]]) -> list[JumpRange]:
    """Ranges that overlap are one, as a jump in either may lead into the other."""
    ranges = []
    for target in targets:
        ends = [target.first, *jumps[target.first.label]]
        ranges.append(JumpRange(min(end.start for end in ends), max(end.end for end in ends), [target]))
    tied: list[JumpRange] = []
    for later in sorted(ranges, key=lambda jump_range: jump_range.start):
        if tied and later.start < tied[-1].end:
            earlier = tied.pop()
            later = JumpRange(earlier.start, max(earlier.end, later.end), earlier.targets + later.targets)
        tied.append(later)
    return tied


def holding(statements: list[Statement]) -> set[Element]:
    """The statements and all constructs around them."""
    return {element for statement in statements for element in (statement, *statement.ancestors())}


def by_branch(elements: Iterable[Element]) -> dict[Branch, list[Element]]:
    """Those that stand in the body of each branch, in source order."""
    found: dict[Branch, list[Element]] = {}
    for element in sorted(elements, key=lambda element: element.start):
        if (branch := element.branch) and element is not branch.header and element is not branch.construct.footer:
            found.setdefault(branch, []).append(element)
    return found
