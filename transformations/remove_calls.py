"""Removal of calls that cannot run on a device, such as timers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from loki_offload.analysis import Invocation, Mode, Project, invocations_in, statements_anywhere
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import (
    Call,
    Edit,
    Element,
    If,
    Include,
    InputOutput,
    Jump,
    Reference,
    Routine,
    Statement,
    Use,
    remove,
)
from loki_offload.passes import Context, FileByFile
from loki_offload.transformations.facts import Unabridged
from loki_offload.transformations.relinking.text import statements_in, without, words_of
from loki_offload.transformations.syntax import squeezed


@dataclass(frozen=True)
class RemoveCalls(FileByFile):
    """Remove calls that cannot run on a device, such as timers and hooks."""

    call_names: tuple[str, ...] = ("dr_hook",)
    """Names or patterns such as `timer%*`. They match a routine, also if renamed, a binding or `object%binding`."""
    intrinsic_names: tuple[str, ...] = ()
    """The starts of I/O and STOP statements to remove, such as `write(iu06`. Blanks and case do not count."""
    remove_imports: bool = True
    """Drop the routines from the caller's ONLY lists."""
    kernel_only: bool = False
    """Leave the drivers' calls."""

    def _prunes_calls(self) -> bool:
        return True

    def transform_driver(self, driver: Routine, context: Context) -> Iterator[Edit]:
        if not self.kernel_only:
            yield from self.transform_kernel(driver, context)

    def transform_kernel(self, kernel: Routine, context: Context) -> Iterator[Edit]:
        doomed: set[Element] = {statement for statement in kernel.statements if self._matches(statement, context)}
        # An IF with nothing left in it would still read its flag, which the device may not have.
        for construct in reversed(list(kernel.find(If))) if doomed else ():
            if _is_emptied(construct, doomed, context):
                doomed.add(construct)
        gone = [each for each in kernel.walk() if each in doomed and each.parent not in doomed]
        yield from map(remove, gone)
        if not gone:
            return
        removed = {statement for element in gone for statement in element.find(Statement)}
        note_unabridged(kernel, removed, context)
        remaining = [each for each in statements_in(kernel) if each not in removed and not isinstance(each, Use)]
        calls = [each for each in kernel.find(Call) if each in removed]
        _warn_of_results(calls, [each for each in remaining if each.executable], kernel, context)
        unused = {call.name for call in calls} - words_of(remaining) if self.remove_imports else set()
        unused -= _hidden_words(kernel, remaining, context.project) if unused else set()
        for use in (each for each in kernel.find(Use) if each.only):
            stale = [index for index, item in enumerate(use.items) if item.key.partition("=>")[0] in unused]
            with suppress(Refusal):  # the import does no harm
                yield from without(use, use.items, stale)

    def _matches(self, statement: Statement, context: Context) -> bool:
        if isinstance(statement, InputOutput | Jump):
            text = squeezed(statement.code)
            return any(text.startswith(squeezed(start)) for start in self.intrinsic_names)
        if not isinstance(statement, Call):
            return False
        path = "%".join(part.name for part in statement.callee.parts) if "%" in statement.mask else statement.name
        uses = (use for scope in context.project.scopes.around(statement).chain() for use in scope.uses)
        names = {statement.name, path, *(use.names[path] for use in uses if path in use.names)}
        return any(fnmatchcase(name, pattern.lower()) for name in names for pattern in self.call_names)


def _hidden_words(routine: Routine, remaining: list[Statement], project: Project) -> set[str]:
    """Those that included files and macros put among the statements of a routine."""
    scopes, macros = project.scopes, project.scopes.macros(routine.last)
    files = (scopes.included(each, scopes.around(each)) for each in remaining if isinstance(each, Include))
    included = (each for file in filter(None, files) for each in statements_anywhere(file, scopes) if each.executable)
    return words_of(included).union(*(re.findall(r"\w+", text.lower()) for text in macros.values()))


def callees_of(statements: Iterable[Statement], project: Project) -> list[str]:
    """The addresses of the routines that some statements call, but for those that the configuration leaves out."""
    callees: set[str] = set()
    for statement in statements:
        with suppress(Refusal):  # what goes need not be readable
            calls = (call for call in invocations_in(statement, project.scopes) if not project.excludes(call))
            callees |= {project.scopes.address(callee) for call in calls for callee in call.routines}
    return sorted(callees)


def note_unabridged(routine: Routine, removed: set[Statement], context: Context) -> None:
    """SingleColumn gives host callers the routine as it was."""
    project, host = context.project, routine.enclosing(Routine) or routine
    # Internal routines come back with their host, and the device's version may lose them.
    inner = {project.scopes.address(each): each for each in host.routines}
    reached = callees_of(removed, project)
    for address in (each for each in reached if each in inner):
        reached += (each for each in callees_of(inner[address].statements, project) if each not in reached)
    callees = tuple(each for each in reached if each not in inner)
    source = routine.source
    for unit in (unit for unit in (routine, *routine.ancestors()) if isinstance(unit, Routine)):
        text = source.text[source.line_start(unit.start) : source.line_end(unit.end)]
        context.facts.add(unit, Unabridged(text, callees))


def _is_emptied(construct: If, doomed: set[Element], context: Context) -> bool:
    body = [element for branch in construct.branches for element in branch.body]
    statements = list(construct.find(Statement))
    return (
        bool(body)
        and all(element in doomed for element in body)
        and all(each.label is None and each.conditions == construct.conditions for each in statements)
        and all(each.intrinsic for branch in construct.branches for each in _functions(branch.header, context))
    )


def _functions(statement: Statement, context: Context) -> Iterator[Invocation]:
    references = (each for expression in statement.expressions for each in expression.find(Reference))
    return filter(None, map(context.project.invocation, references))


def _warn_of_results(calls: list[Call], remaining: list[Statement], routine: Routine, context: Context) -> None:
    """Warn, once for each, where a removed call is known to set a variable that other code goes on to use."""
    warned: set[str] = set()
    used = words_of(remaining) | set(routine.dummies)
    for call in calls:
        invocation = context.project.invocation(call.callee)
        if not invocation or not invocation.targets or len(call.callee.parts) > 1:
            continue
        for access in context.project.effects(call).accesses:
            if access.mode & Mode.WRITE and access.designator and access.variable.root.name in used:
                message = f"`{access.variable}` is no longer set by the call of `{call.name}`, but is still used"
                if message not in warned:
                    warned.add(message)
                    context.report(call.warning("removed-result", message, "remove its uses too, or keep this call"))
