"""Works out which block a view shows where it is used."""

from __future__ import annotations

import re
from functools import cache

from loki_offload.analysis import Mode, NameMaker, Symbol, branches_around, condition_of
from loki_offload.fortran import Expression, Forall, Jump, Keyword, Loop, Reference, Statement, jump_labels
from loki_offload.passes import Context
from loki_offload.symbolic import formula
from loki_offload.transformations.field_api import existence_tests
from loki_offload.transformations.field_offload.views import RegionViews, Update, ViewUse
from loki_offload.transformations.syntax import squeezed


class BlockIndices:
    """The argument of UPDATE_VIEW is used as it stands where that is safe. Otherwise a new variable records it."""

    def __init__(self, views: RegionViews, fallback: str, new_name: NameMaker, context: Context) -> None:
        self._views, self._fallback, self._new_name, self._context = views, fallback, new_name, context
        self._counters_at = cache(_counters_at)
        self.recorders: dict[str, str] = {}  # by the squeezed text of the group

    def of(self, use: ViewUse) -> str | None:
        """The index as Fortran text, or None if only the view's shape is asked for and no block is known."""
        views, flow = self._views, self._views.flow
        anchor, statement = use.named_at.statement, use.reference.statement
        updates = [each for each in views.updates if each.sets(use)]
        if use.mode & Mode.UPDATE:
            self._check_other_names(use, updates)
        if not any(use.designator.variable in each.views for each in views.updates):
            return self._by_fallback(use) if use.mode & Mode.UPDATE else None
        latest = next((each for each in reversed(updates) if each.call.start < anchor.start), None)
        start = latest and (latest.call if flow.dominates(latest.call, anchor) else self._reached_from(latest))
        if latest and start and flow.dominates(start, anchor):
            on_the_way = [between for between in flow.between(start, statement) if between is not latest.call]
            others = (each for each in views.updates if each not in views.removed and each.call in on_the_way)
            moving = [
                *updates,
                *(each for each in others if self._may_move(each, use, {squeezed(self.given_to(latest))})),
            ]
            if not any(each.call in on_the_way for each in moving) and not self._is_replaced(use, on_the_way):
                index = latest.index
                if index is None:
                    return self._by_fallback(use)
                rebound = not self._counters_at(statement).isdisjoint(each.name for each in index.find(Reference))
                if flow.is_steady(index, on_the_way) and flow.means_the_same(index, statement) and not rebound:
                    return index.code
        inside = [each for each in updates if each in views.removed]
        moved_on = anchor is not statement and any(each.call in flow.between(anchor, statement) for each in updates)
        surely_set = flow.jointly_dominate([update.call for update in inside], anchor)
        if len({squeezed(each.text) for each in inside}) == 1 and not moved_on and surely_set:
            return self.recorder(inside[0])
        if not use.mode & Mode.UPDATE:
            return None
        message = "it is not certain which UPDATE_VIEW this view comes from"
        way_out = "call UPDATE_VIEW on this group in the block loop, on every path to here"
        raise use.reference.refusal("unknown-block", message, way_out, views.region.note)

    def _reached_from(self, update: Update) -> Statement:
        """The call, or the test that leads straight to it whenever its group is there."""
        views = self._views
        found: Statement = update.call
        tests = {squeezed(test) for test in existence_tests(update.group, len(update.group.steps))}
        for branch in reversed(branches_around(update.call)):
            condition, header = condition_of(branch), branch.header
            skips = any(isinstance(line, Jump) or jump_labels(line) for line in branch.construct.find(Statement))
            if not (condition and set(condition.key.split(".and.")) <= tests) or skips:
                break
            is_steady = views.flow.is_steady(condition, [*views.flow.between(header, views.region.closing), header])
            if not is_steady or header.conditions != update.call.conditions or update.call.line.openmp_only:
                break
            found = header
        return found

    def _is_replaced(self, use: ViewUse, statements: list[Statement]) -> bool:
        """Whether host code before the region may point a view or its field elsewhere, or assign to their group."""
        views, pointers = self._views, (use.designator.variable, use.field_variable)
        calls = {update.call for update in views.updates}
        before = (each for each in statements if not views.region.holds(each) and each not in calls)
        return any(
            access.mode & (Mode.REPOINT if access.variable == pointer else Mode.REPOINT | Mode.WRITE)
            for access in views.project.accesses(*before)
            for pointer in pointers
            if access.variable.holds(pointer)
        )

    def _check_other_names(self, use: ViewUse, own: list[Update]) -> None:
        """Refuses an update for another block of what may be the same group: a pointer to it, or another element."""
        views = self._views
        blocks = {squeezed(self.given_to(each)) for each in own if each in views.removed} or {self._fallback.lower()}
        for other in views.removed:
            if other not in own and self._may_move(other, use, blocks):
                message = f"`{other.text}` may be the group of this view too, and is updated for another block"
                note = f"that update is at {other.call.location}"
                raise use.reference.refusal("unknown-block", message, "give the group one name in the region", note)

    def _may_move(self, update: Update, use: ViewUse, blocks: set[str]) -> bool:
        """Whether the update of a group by another name may point a view at none of some blocks."""
        if blocks == {squeezed(self.given_to(update))} or _picks_another(update, use):
            return False
        aliases, variable = self._views.project.summaries.aliases(self._views.region.routine), use.designator.variable
        names = {variable, *aliases.targets(variable)}
        return any(not names.isdisjoint([view, *aliases.targets(view)]) for view in update.views)

    def recorder(self, update: Update) -> str:
        """The variable that holds the latest index of a group. Every update of that group then sets it."""
        key = squeezed(update.text)
        if key not in self.recorders:
            self.recorders[key] = self._new_name(f"loki_block_{update.text}")
        return self.recorders[key]

    def given_to(self, update: Update) -> str:
        return update.index.code if update.index else self._fallback

    def _by_fallback(self, use: ViewUse) -> str:
        group = use.designator.spelt(use.depth)
        meaning = self._views.project.lookup(self._fallback.lower(), use.reference.statement)
        if meaning is None or (isinstance(meaning, Symbol) and meaning.rank):
            message = f"no UPDATE_VIEW gives the block of `{group}`, and there is no scalar `{self._fallback}`"
            way_out = "call UPDATE_VIEW in the block loop, or set `offload_index`"
            raise use.reference.refusal("unknown-block", message, way_out)
        first = next(each for each in self._views.uses if each.designator.root is use.designator.root)
        message = f"no UPDATE_VIEW gives the block of `{group}`, so it is taken to be `{self._fallback}`"
        self._context.report(first.reference.warning("assumed-block", message, "call UPDATE_VIEW in the block loop"))
        return self._fallback


def _counters_at(statement: Statement) -> set[str]:
    """The names that a FORALL, a DO CONCURRENT or an implied DO uses for its own counters."""
    headers = (each.header.mask for each in statement.ancestors() if isinstance(each, Forall | Loop))
    names = {name for mask in headers for name in re.findall(r"[(,:]\s*(\w+)\s*=[^=,]*:", mask)}
    parts = (part for each in statement.expressions for part in each.find(Expression) if not isinstance(part, Keyword))
    return names | {found.group(1) for part in parts if (found := re.match(r"(\w+)=(?!=)", part.key))}


def _picks_another(update: Update, use: ViewUse) -> bool:
    """Whether subscripts surely tell two elements of one array of groups apart."""
    steps = zip(update.group.steps, use.designator.steps, strict=False)
    pairs = (pair for one, other in steps for pair in zip(one.subscripts or (), other.subscripts or (), strict=False))
    gaps = ((formula(one.code) - formula(other.code)).value for one, other in pairs)
    return update.group.root is use.designator.root and any(gaps)
