"""Restates in the driver the calls of UPDATE_VIEW that it leaves to helper routines."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Invocation, Mode, Project
from loki_offload.fortran import (
    Associate,
    Call,
    Edit,
    Element,
    Expression,
    If,
    Jump,
    Routine,
    Statement,
    builder,
    insert_before,
    jump_labels,
    replace_lines,
)
from loki_offload.fortran.words import names_in
from loki_offload.transformations.field_offload.helper_words import HelperWords, NoCounterpart
from loki_offload.transformations.field_offload.listing import ListedGroups
from loki_offload.transformations.syntax import squeezed

_SETTLED = {".true.": True, ".false.": False, ".not.(.true.)": False, ".not.(.false.)": True}


class HelperUpdates:
    def __init__(self, groups: ListedGroups, project: Project) -> None:
        self.groups, self.project = groups, project
        self._first_updates: dict[Routine, Statement | None] = {}

    def edits(self, statement: Statement, driver: Routine) -> Iterator[Edit]:
        """A helper that does nothing else need not be called. Any other loses its updates to PassViews."""
        if not self.groups.updated_by(statement) and self.update_behind(statement):
            lifting = _Lifting(statement, self)
            lines = lifting.of_statement(statement, [HelperWords(driver, statement, self.project)])
            yield insert_before(statement, lines) if lifting.does_more else replace_lines(statement, lines)

    def helpers(self, statement: Statement) -> list[Invocation]:
        effects = self.project.effects(statement)
        calls = {
            access.invocation for access in effects.accesses if access.invocation and self.groups.may_move_views(access)
        }
        return [call for call in effects.invocations if call in calls]

    def update_behind(self, statement: Statement) -> Statement | None:
        """The first call of UPDATE_VIEW that a statement is or leads to."""
        if self.groups.updated_by(statement):
            return statement
        for routine in (routine for call in self.helpers(statement) for routine in call.routines):
            if routine not in self._first_updates:
                self._first_updates[routine] = None
                inner = map(self.update_behind, self.project.summaries.statements(routine))
                self._first_updates[routine] = next(filter(None, inner), None)
            if self._first_updates[routine]:
                return self._first_updates[routine]
        return None


class _Lifting:
    """The updates behind one call. Each must come before anything that uses its group or changes its arguments."""

    def __init__(self, call: Statement, updates: HelperUpdates) -> None:
        self._call, self._updates, self._project = call, updates, updates.project
        self._used: set[str] = set()  # by the driver's names
        self._may_have_left = False
        self.does_more = False

    def of_statement(self, statement: Statement, frames: list[HelperWords]) -> list[str]:
        words, update = frames[-1], self._updates.update_behind(statement)
        assert update
        if isinstance(statement, Call) and update is statement:
            return [builder.call(self._spelt(statement.callee, words, update))]
        call = self._project.invocation(statement.callee) if isinstance(statement, Call) else None
        helpers = self._updates.helpers(statement)
        if call is None or len(call.targets) != 1 or [helper.reference for helper in helpers] != [call.reference]:
            raise self._refusal(update)
        (target,) = call.targets
        callee = target.routine
        included = (line for line in self._project.summaries.statements(callee) if line.source is not callee.source)
        is_hidden = statement.line.spliced or callee.irregular or any(line.executable for line in included)
        if is_hidden or any(outer.routine is callee for outer in frames):
            raise self._refusal(update)
        self.does_more |= sum(not other.intrinsic for other in self._project.effects(statement).invocations) > 1
        lines = self._of_body(callee.body, [*frames, words.for_callee(target)])
        words.forget_changes(statement)
        return lines

    def _of_body(self, body: list[Element], frames: list[HelperWords]) -> list[str]:
        lines: list[str] = []
        for element in (element for element in body if element.first.executable):
            update = next(filter(None, map(self._updates.update_behind, element.find(Statement))), None)
            if update is None:
                self._step_over(element, frames[-1])
            elif self._may_have_left or element.conditions != frames[-1].routine.conditions:
                raise self._refusal(update)
            elif isinstance(element, If):
                lines += self._of_branches(element, update, frames)
            elif isinstance(element, Associate):
                frames[-1].associate(element)
                lines += self._of_body(element.body, frames)
            elif isinstance(element, Statement):
                lines += self.of_statement(element, frames)
            else:
                raise self._refusal(update)
        return lines

    def _of_branches(self, construct: If, update: Statement, frames: list[HelperWords]) -> list[str]:
        words, branches = frames[-1], list[tuple[str | None, list[str]]]()
        before = words.known
        for branch in construct.branches:
            words.known = dict(before)
            test = next((self._spelt(test, words, update) for test in branch.header.expressions), ".true.")
            holds = _SETTLED.get(squeezed(test))
            if holds is not False:
                branches.append((None if holds else test, self._of_body(branch.body, frames)))
            if holds:
                break
        words.known = before
        words.forget_changes(construct)
        if not branches or branches[0][0] is None:
            return branches[0][1] if branches else []
        return builder.if_construct(*branches)

    def _step_over(self, element: Element, words: HelperWords) -> None:
        if words.learn(element):
            return
        for statement in element.find(Statement):
            returns = isinstance(statement, Jump) and statement.keyword == "return"
            self._may_have_left |= returns or bool(jump_labels(statement))
        self.does_more |= element.first.mask not in ("continue", "return")
        for access in self._project.accesses(element):
            root = access.variable.root
            if (root.is_derived or access.mode & Mode.WRITE) and not root.is_local_to(words.routine):
                self._used |= names_in(words.known.get(root) or root.name)
        words.forget_changes(element)

    def _spelt(self, expression: Expression, words: HelperWords, update: Statement) -> str:
        try:
            text = words.of(expression)
        except NoCounterpart:
            raise self._refusal(update) from None
        if not self._used.isdisjoint(names_in(text)):
            raise self._refusal(update)
        return text

    def _refusal(self, update: Statement) -> Exception:
        message = "this leads to an UPDATE_VIEW that cannot be made here instead"
        way_out = "update the group in the block loop, or first thing in the helper with a block from its arguments"
        return self._call.refusal("hidden-view", message, way_out, f"the update is at {update.location}")
