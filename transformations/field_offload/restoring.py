"""Points the views, after a region, at the block where the removed updates would have left them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import NamedTuple

from loki_offload.analysis import Mode, Symbol, Variable, branches_around, condition_of, jump_target, parallel_around
from loki_offload.directives import clauses_of
from loki_offload.fortran import (
    Assignment,
    Associate,
    Block,
    Call,
    Expression,
    Literal,
    Loop,
    Reference,
    Statement,
    builder,
    compiled_when,
    jump_labels,
    under,
)
from loki_offload.fortran.words import names_in
from loki_offload.symbolic import simplified
from loki_offload.transformations.field_api import guarded
from loki_offload.transformations.field_offload.callers import ViewsAfter
from loki_offload.transformations.field_offload.indices import BlockIndices
from loki_offload.transformations.field_offload.views import RegionViews, Update
from loki_offload.transformations.syntax import plain, squeezed
from loki_offload.transformations.variables import attributes_on

NO_BLOCK = "-huge(0)"
_MOST_IN_A_TEST = 200  # within the standard's limit on continuation lines
_FOLDED_FUNCTIONS = frozenset({"min", "max", "mod", "min0", "max0"})


class _Restore(NamedTuple):
    compiled: str
    tests: tuple[str, ...]
    call: str
    only_if: tuple[str, ...] = ()


class Restoring:
    """A view is left alone if nothing can use it, as GET_VIEW outdates the device copy of its field."""

    def __init__(self, views: RegionViews, after: ViewsAfter | None) -> None:
        self._views = views
        self._tests: dict[Update, tuple[str, ...]] = {}  # for each update that may be restored
        # Views that are set later follow what flags and subscripts have become by then.
        has_settings = any(source.needs for update in views.removed for source in update.layout.values())
        # A sync outdates the device copies as well, and can wait while data stays on the device.
        self.only_outdates = bool(after and after.use and after.use.is_store and not has_settings)
        if self.only_outdates:
            return
        if after is None or has_settings or (after.use and after.use.is_certain):
            self._tests = dict.fromkeys(views.removed, ())
        elif after.use:
            found = ((update, _tests_for_unseen_code(update, views)) for update in views.removed)
            self._tests = {update: tests for update, tests in found if tests is not None}

    def spares(self, view: Variable) -> bool:
        return all(tests for update, tests in self._tests.items() if view in update.views)

    def lines(self, indices: BlockIndices, spell: Callable[[Update, str], str] | None = None) -> list[str]:
        """The last index is worked out from the loop bounds where it can be, which keeps the block loop parallel."""
        views, spell = self._views, spell or update_call
        restores = {update: _from_bounds(update, views, spell) for update in self._tests}
        for update in [update for update, restore in restores.items() if restore is None]:
            _check_recordable(update, views)
            name = indices.recorder(update)
            same_group = [each for each in views.removed if squeezed(each.text) == squeezed(update.text)]
            compiled = compiled_when((each.call.conditions for each in same_group), views.region.opening.conditions)
            restore = _Restore(compiled, (f"{name} /= {NO_BLOCK}",), spell(update, name))
            restores.update(dict.fromkeys(same_group, restore))
        tested = [each._replace(only_if=self._tests.get(update, ())) for update, each in restores.items() if each]
        last_of_each = reversed(dict.fromkeys(reversed(tested)))
        lines = []
        for (compiled, tests), group in groupby(last_of_each, lambda restore: restore[:2]):
            calls = [line for restore in group for line in guarded(restore.only_if, [restore.call])]
            lines += under(compiled, guarded(tests, calls))
        return lines


def _tests_for_unseen_code(update: Update, views: RegionViews) -> tuple[str, ...] | None:
    """Updates of a thread's own copy of a group leave a caller only the views that it has set itself.

    None if it is not restored at all: ASSOCIATED must not be asked about views that do not start out null.
    """
    parallel, group = parallel_around(update.call), update.group
    clauses = clauses_of(parallel) if parallel else ()
    sharing = [clause.name for clause in clauses if any(item.key == group.root.name for item in clause.items or ())]
    uses = [use for use in views.uses if update.sets(use)]
    is_own = sharing == ["firstprivate"] and "pointer" not in attributes_on(group.variable)
    is_flat = all(len(use.designator.steps) == len(group.steps) + 1 for use in uses)
    if not (is_own and is_flat and uses) or any(
        use.named_at.statement.conditions != update.call.conditions for use in uses
    ):
        return ()
    symbols = {use.designator.symbol: None for use in uses if use.designator.symbol}
    nulls = [symbol for symbol in symbols if all(entity.initial_span for entity in symbol.entities)]
    asked = (builder.reference("associated", [f"{update.text}%{view.spelling}"]) for view in nulls[:_MOST_IN_A_TEST])
    return (builder.joined(" .or. ", asked),) if nulls else None


def update_call(update: Update, index: str) -> str:
    parent = update.call.callee.parts[-2].name
    through_parent = f"%{parent}" if update.group.type and parent == update.group.type.name else ""
    through_parent = "" if parent == update.group.steps[-1].name else through_parent
    given = []
    for argument in update.call.arguments:
        keyword = argument.code[: plain(argument).begin - argument.begin] if update.needs_keywords else ""
        given.append(keyword + (index if plain(argument) is update.index else plain(argument).code))
    return f"call {update.text}{through_parent}%update_view({', '.join(given)})"


def _check_recordable(update: Update, views: RegionViews) -> None:
    """A group and one within it are restored in the order of their updates, so one must always follow the other."""
    for other in views.removed:
        if other.views & update.views and len(other.group.steps) != len(update.group.steps):
            first, last = sorted((update.call, other.call), key=lambda call: call.start)
            body = first.branch.body if first.branch else []
            between = body[body.index(first) : body.index(last) + 1] if last in body else []
            if between and all(
                isinstance(call, Call) and call.name == "update_view" and not call.label for call in between
            ):
                continue
            message = "it is not certain whether this update or that of the enclosing or enclosed group comes last"
            way_out = "update these views through one group only"
            raise update.call.refusal("unknown-block", message, way_out, f"the other is at {other.call.location}")


def _from_bounds(update: Update, views: RegionViews, spell: Callable[[Update, str], str]) -> _Restore | None:
    region, call = views.region, update.call
    for subscript in (each for step in update.group.steps for each in step.subscripts or ()):
        if not _is_fixed(subscript, views):
            message = "this subscript picks different groups within the region, and each would need its own pointer"
            raise subscript.refusal("varying-group", message, "put the loop over the groups around the region")
    tests = []
    for branch in branches_around(call):
        construct = branch.construct
        if not region.holds(construct) or type(construct) in (Associate, Block):
            continue
        if (
            isinstance(construct, Loop)
            and construct.control
            and all(_is_fixed(e, views) for e in construct.control[1:])
        ):
            tests.append(_runs(construct, views))
        elif (condition := condition_of(branch)) and _is_fixed(condition, views):
            tests.append(condition.code)
        else:
            return None
    if call.line.openmp_only or any(_may_skip(statement, call, views) for statement in region.statements):
        return None
    index = _last_value(update.index, views) if update.index else ""
    if index is None:
        return None
    index = index and _simplified(index, (), views)
    return _Restore(compiled_when([call.conditions], region.opening.conditions), tuple(tests), spell(update, index))


def _is_fixed(expression: Expression, views: RegionViews) -> bool:
    region, flow = views.region, views.flow
    return flow.is_steady(expression, region.statements) and flow.means_the_same(expression, region.closing)


def _may_skip(jump: Statement, call: Statement, views: RegionViews) -> bool:
    if (target := jump_target(jump)) and target.holds(call):
        return jump.start < call.start or jump.mask.startswith("exit")
    for landing in (each for each in views.region.statements if each.label in jump_labels(jump)):
        loops = [each for each in call.ancestors() if isinstance(each, Loop) and each.holds(jump)]
        if (jump.start < call.start) != (landing.start <= call.start) or not all(each.holds(landing) for each in loops):
            return True
    return False


def _simplified(text: str, operands: Iterable[Expression], views: RegionViews) -> str:
    """Unless some of the operands that it is made of may be real, or the user has another use for a name like MAX."""
    if any(views.project.lookup(name, views.region.closing) for name in names_in(text) & _FOLDED_FUNCTIONS):
        return text
    parts = [part for operand in operands for part in operand.find(Expression)]
    symbols = (designator.symbol for designator in map(views.project.resolve, parts) if designator)
    is_integer = all(symbol and symbol.type and symbol.type.keyword == "integer" for symbol in symbols)
    has_calls = any(isinstance(part, Reference) and not views.project.resolve(part) for part in parts)
    has_reals = not all(part.key.isdecimal() for part in parts if isinstance(part, Literal))
    return simplified(text) if is_integer and not has_calls and not has_reals else text


def _term(expression: Expression) -> str:
    return expression.code if isinstance(expression, Literal | Reference) else f"({expression.code})"


def _runs(loop: Loop, views: RegionViews) -> str:
    if loop.step is None:
        return f"{loop.upper.code} >= {loop.lower.code}"
    turns = f"({loop.upper.code} - {_term(loop.lower)} + {_term(loop.step)})/{_term(loop.step)}"
    return f"{_simplified(turns, loop.control, views)} > 0"


def _last_turn(loop: Loop) -> str:
    if loop.step is None:
        return loop.upper.code
    step = _term(loop.step)
    return f"{loop.lower.code} + ({loop.upper.code} - {_term(loop.lower)})/{step}*{step}"


def _last_value(expression: Expression, views: RegionViews) -> str | None:
    """An expression in the last turn of the loops around it, in terms that hold after the region."""
    if _is_fixed(expression, views):
        return expression.code
    if isinstance(expression, Reference) and expression.is_name:
        return _last_of_variable(expression, views)
    if isinstance(expression, Reference):
        call = views.project.invocation(expression)
        if not (call.intrinsic if call else _is_lookup_table(expression, views)):
            return None
    code, text, position = expression.statement.code, "", expression.begin
    for operand in expression.operands:
        value = _last_value(operand, views)
        if value is None:
            return None
        substituted = isinstance(operand, Reference) and operand.is_name and not value.isidentifier()
        text += code[position : operand.begin] + (f"({value})" if substituted else value)
        position = operand.stop
    return text + code[position : expression.stop]


def _is_lookup_table(reference: Reference, views: RegionViews) -> bool:
    designator = views.project.resolve(reference)
    if designator is None or len(designator.steps) != len(reference.parts):
        return False
    changes = (each for each in views.project.accesses(*views.region.body) if each.mode & (Mode.WRITE | Mode.REPOINT))
    return not any(each.variable.overlaps(designator.variable) for each in changes)


def _last_of_variable(name: Reference, views: RegionViews) -> str | None:
    statement, flow = name.statement, views.flow
    symbol = views.project.lookup(name.name, statement)
    loop = next((e for e in views.region.around(statement) if isinstance(e, Loop) and e.variable == name.name), None)
    if loop:
        return _in_kind_of(symbol, _last_turn(loop), list(loop.control[1:]), views)
    for each in reversed(views.region.statements):
        if isinstance(each, Assignment) and each.start < statement.start and each.target.key == name.name:
            same_turn = all(outer.holds(statement) for outer in each.ancestors())
            if same_turn and flow.dominates(each, statement) and flow.is_steady(name, flow.between(each, statement)):
                value = _last_value(each.value, views)
                return value and _in_kind_of(symbol, _simplified(value, [each.value], views), [each.value], views)
            break
    return None


def _in_kind_of(symbol: object, value: str, sources: list[Expression], views: RegionViews) -> str | None:
    """A value converted as assigning it to a variable would, if its operands are declared otherwise."""
    if not isinstance(symbol, Symbol) or symbol.type is None or symbol.type.keyword != "integer":
        return None
    designators = [views.project.resolve(each) for source in sources for each in source.find(Reference)]
    types = [each.symbol.type if each and each.symbol else None for each in designators]
    whole_numbers = all(each.code.isdecimal() for source in sources for each in source.find(Literal))
    if whole_numbers and all(each and squeezed(each.code) == squeezed(symbol.type.code) for each in types):
        return value
    return f"int({value}, kind({symbol.name}))" if symbol.owner.is_unit else None
