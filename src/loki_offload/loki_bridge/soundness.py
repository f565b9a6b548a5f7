"""Finds what a stage has broken, so that no compiler would take it: ranks, undeclared names, jumps out of loops."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from loki_offload.analysis import Project
from loki_offload.analysis.names.scopes import Scope
from loki_offload.analysis.names.symbols import Symbol
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran import (
    Assignment,
    Call,
    Declaration,
    Expression,
    File,
    Header,
    If,
    Include,
    InputOutput,
    Literal,
    Range,
    Reference,
    Routine,
    Source,
    Statement,
    Unknown,
)
from loki_offload.fortran.jumps import jumps_out
from loki_offload.fortran.words import names_in
from loki_offload.loki_bridge.mending import loop_directives

_KIND_OF_LITERAL = re.compile(r"[\d.]+(?:[ed][-+]?\d+)?_([a-z]\w*)")
_KIND_OF_TYPE = re.compile(r"(?:real|integer|logical|complex)\s*\(\s*(?:kind\s*=\s*)?([a-z]\w*)\s*\)")
_CRAY_POINTER = re.compile(r"pointer\s*\(")
_PARALLEL_LOOP = re.compile(r"(?:(?:parallel|kernels)\s+)?loop\b(?!.*\bseq\b)")
_WAY_OUT = (
    "put `IdemTransformation` between the passes, so that Loki reads the code afresh; or rewrite the statement, "
    "or keep the passes from this routine with `block` or `disable`"
)


class _Fault(NamedTuple):
    statement: Statement
    message: str


def broken_code(project: Project, changes: Mapping[Path, Source], handed: Mapping[Path, File]) -> list[Diagnostic]:
    """What the handed files showed already is the user's matter, or something that we cannot see, such as a macro."""
    after = Project(project.sources.with_changes(changes), project.selection)
    faults = list(_faults(after, changes))
    known = {fault.message for fault in _faults(project, handed)} if faults else set()
    first: dict[tuple[Path, str], _Fault] = {}
    for fault in (each for each in faults if each.message not in known):
        first.setdefault((fault.statement.source.path, fault.message), fault)
    return [_diagnostic(fault, handed.get(path)) for (path, _), fault in first.items()]


def _diagnostic(fault: _Fault, before: File | None) -> Diagnostic:
    """At the user's statement that is most like the broken one."""
    statements = [each for routine in (before.all_routines() if before else ()) for each in routine.find(Statement)]
    start = fault.statement.location.line
    nearest_last = sorted(statements, key=lambda each: -abs(each.location.line - start))
    written = {"".join(each.mask.split()): each for each in nearest_last if type(each) is type(fault.statement)}
    like = difflib.get_close_matches("".join(fault.statement.mask.split()), written, 1)
    place = written[like[0]] if like else fault.statement
    note = f"it comes back as `{fault.statement.code[:300]}`"
    return place.error("loki-broken-output", f"after Loki's passes, {fault.message}", _WAY_OUT, note)


def _faults(project: Project, paths: Iterable[Path]) -> Iterator[_Fault]:
    for routine in (routine for path in paths for routine in project.sources.file(path).all_routines()):
        checker = _Checker(routine, project)
        for statement in routine.find(Statement):
            if not (statement.line.kind or statement.line.spliced or isinstance(statement, InputOutput)):
                with suppress(Refusal):  # what we cannot read is left to the compiler
                    yield from (_Fault(statement, message) for message in checker.messages(statement))
        for directive, loop in loop_directives(routine):
            if directive.sentinel in ("acc", "loki") and _PARALLEL_LOOP.match(directive.mask):
                for jump in jumps_out(loop.body, loop):
                    yield _Fault(jump, f"a jump leaves the parallel loop over `{loop.variable}`")


class _Checker:
    """Messages name no routine and no line, so that they stay the same when code is renamed or moved."""

    def __init__(self, routine: Routine, project: Project) -> None:
        self._project = project
        self._knows_all_names = _knows_all_names(routine, project.scope(routine))
        self._assigned = {re.split(r"\W", each.mask)[0] for each in routine.find(Assignment)}
        # Our scopes do not hold what these declare.
        statements = (each for scope in project.scope(routine).chain() for each in scope.owner.find(Statement))
        unread = (each for each in statements if isinstance(each, Unknown) or _CRAY_POINTER.match(each.mask))
        self._unsure = {name for each in unread for name in names_in(each.mask)}

    def messages(self, statement: Statement) -> Iterator[str]:
        if isinstance(statement, Declaration):
            yield from self._undeclared(_KIND_OF_TYPE.findall(statement.mask.partition("::")[0]), statement)
            expressions = tuple(bound for entity in statement.entities for bound in entity.shape)
        else:
            expressions = statement.expressions if statement.executable else ()
        for part in (part for expression in expressions for part in expression.find(Expression)):
            if isinstance(part, Reference) and not (isinstance(statement, Call) and part is statement.callee):
                yield from self._reference(part)
            elif isinstance(part, Literal) and (kind := _KIND_OF_LITERAL.fullmatch(part.key)):
                yield from self._undeclared([kind[1]], statement)
        if isinstance(statement, Assignment):
            yield from self._assignment(statement)
        elif isinstance(statement, Call):
            yield from self._call(statement)
        elif isinstance(statement, Header) and isinstance(statement.parent, If):
            yield from ("a condition is an array" for each in expressions if self._project.type(each).rank)

    def _undeclared(self, names: list[str], place: Statement) -> Iterator[str]:
        for name in sorted(set(names) - self._unsure) if self._knows_all_names else ():
            if not self._project.lookup(name, place) and name not in map(str.lower, self._project.scopes.macros(place)):
                yield f"`{name}` is not declared"

    def _reference(self, reference: Reference) -> Iterator[str]:
        name, arguments = reference.name, reference.parts[0].arguments
        if name in self._unsure and not ((known := self._project.resolve(reference)) and known.root.rank):
            return
        is_data = name in self._assigned or any(isinstance(each, Range) for each in arguments or ())
        if arguments is None or is_data:
            yield from self._undeclared([name], reference.statement)
        symbol = self._project.lookup(name, reference.statement)
        if arguments and isinstance(symbol, Symbol) and (is_data or symbol.intent) and _is_plain_scalar(symbol):
            yield f"the scalar `{name}` has subscripts"
        for step in designator.steps if (designator := self._project.resolve(reference)) else ():
            array = step.symbol if step.symbol and step.symbol.rank and not step.symbol.varies else None
            if array and step.subscripts is not None and len(step.subscripts) != array.rank:
                yield f"`{step.name}` has rank {array.rank} and {len(step.subscripts)} subscripts"

    def _assignment(self, statement: Assignment) -> Iterator[str]:
        target, value = self._project.type(statement.target), self._project.type(statement.value)
        if value.rank and target.rank not in (None, value.rank) and "derived" not in (target.category, value.category):
            yield f"a value of rank {value.rank} is assigned to `{statement.target.name}` with rank {target.rank}"

    def _call(self, call: Call) -> Iterator[str]:
        invocation = self._project.invocation(call.callee)
        if not invocation or len(invocation.targets) != 1:
            return
        target = invocation.targets[0]
        if len(call.arguments) > len(target.arguments):
            yield "a call has two arguments for one dummy"
        for name, actual in target.arguments.items() if "elemental" not in target.routine.signature.prefixes else ():
            dummy, given = self._project.scope(target.routine).symbols[name], self._project.type(actual)
            if dummy.type and not dummy.varies and given.rank not in (None, dummy.rank):
                # An explicit shape takes any array, an element of one, or a string.
                is_sequence = given.rank or given.category in ("character", "") or "(" in actual.key
                is_explicit = dummy.rank and not dummy.shape[-1].key.endswith(":")
                if not (is_explicit and is_sequence) and [each.key for each in dummy.shape] != [".."]:
                    yield f"an argument of rank {given.rank} is passed for `{name}`, which has rank {dummy.rank}"


def _is_plain_scalar(symbol: Symbol) -> bool:
    """So brackets after it are neither a substring nor a function's arguments."""
    is_function = "result" in symbol.attributes or symbol.name in symbol.scope.statement_functions
    return not (symbol.rank or is_function or not symbol.type or symbol.type.keyword in ("character", "procedure"))


def _knows_all_names(routine: Routine, scope: Scope) -> bool:
    """Whether IMPLICIT NONE holds, and all that may declare a name is at hand. CUDA has names of its own."""
    scopes, chain = scope.scopes, list(scope.chain())
    statements = [(each, inner) for inner in chain for each in inner.owner.find(Statement)]
    implicit = next((each.mask for each, _ in statements if re.match(r"implicit\s", each.mask)), "")
    includes = ((each, inner) for each, inner in statements if isinstance(each, Include))
    if implicit.split() != ["implicit", "none"] or re.search(r"\battributes\s*\(", routine.header.mask):
        return False
    if any(not each.file_name.endswith(".intfb.h") and not scopes.included(each, inner) for each, inner in includes):
        return False
    for inner in chain:
        for use in (each for each in inner.uses if not each.only):
            if (module := scopes.module(use.module, use)) is None:
                return False
            chain += [used] if (used := scopes.of(module)) not in chain else []
    return True
