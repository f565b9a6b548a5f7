"""Puts updates around host code, and around compute constructs for the builds and runs that leave them on the host."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from loki_offload.analysis import Flow, Mode, Project, Variable
from loki_offload.fortran import (
    Construct,
    Directive,
    Edit,
    Element,
    Expression,
    Reference,
    Routine,
    Statement,
    builder,
    insert_after,
    insert_before,
)
from loki_offload.transformations.data_offload.by_hand import Launched, statements_of
from loki_offload.transformations.offload import Mapping, Plan, Update


class Needs(NamedTuple):
    """What is copied if a piece of code runs on the host."""

    before: list[Mapping]
    after: list[Mapping]


def placed_updates(
    needs: dict[Element, Needs], unsure: Sequence[Launched], project: Project, plan: Plan
) -> Iterator[Edit]:
    for piece, (before, after) in needs.items():
        tests = [each.compiled for each in unsure if each.element is piece]
        if all(tests):
            no_launch = " && ".join(f"!({test})" for test in tests)
            whole = piece.parent if piece.parent and piece.parent.header is piece else piece
            yield insert_before(_with_directives(whole, -1), plan.add_update(Update(_only_if(no_launch, before))))
            yield insert_after(_with_directives(whole, 1), plan.add_update(Update(_only_if(no_launch, after))))
    for directive in dict.fromkeys(each.directive for each in unsure if each.switch):
        parts = [each for each in unsure if each.directive is directive]
        own = [needs[each.element] for each in parts if each.element in needs]
        before = list(dict.fromkeys(mapping for each in own for mapping in each.before))
        after = list(dict.fromkeys(mapping for each in own for mapping in each.after))
        yield from _if_switched_off(parts, Needs(before, after), project, plan)


def _if_switched_off(parts: Sequence[Launched], needs: Needs, project: Project, plan: Plan) -> Iterator[Edit]:
    (_, directive, compiled, switch), last = parts[-1], parts[-1].last
    assert switch
    statements = statements_of(parts)
    test = builder.expression(".not. {}", switch) if _can_repeat(switch, statements, project, plan) else ""
    if needs.after and not test:
        message = f"`{needs.after[0].text}` needs an update if this test fails, but the test cannot be made twice"
        raise switch.refusal("host-uses-data", message, "copy the value to a scalar in a statement of its own")
    after = _only_if("" if directive.build_tests <= last.build_tests else compiled, needs.after)
    yield insert_before(directive, plan.add_update(Update(tuple(needs.before), condition=test)))
    yield insert_after(last, plan.add_update(Update(after, condition=test)))


def _can_repeat(test: Expression, statements: Collection[Statement], project: Project, plan: Plan) -> bool:
    """Whether it has no side effects, and the statements leave its value alone."""
    flow = Flow(plan.driver, project)
    if flow.is_steady(test, statements):
        return True
    changed = [access.variable for access in project.accesses(*statements) if access.mode & Mode.WRITE]

    def is_harmless(reference: Reference) -> bool:
        call = None if project.resolve(reference) else project.invocation(reference)
        if call is None:
            return flow.is_steady(reference, statements)
        only_reads = call.routines and all(_only_reads(routine, changed, project) for routine in call.routines)
        return bool(call.intrinsic or call.name.startswith("acc_get_") or only_reads)

    return all(map(is_harmless, test.find(Reference)))


def _only_reads(function: Routine, changed: Sequence[Variable], project: Project) -> bool:
    """Whether it changes nothing but its result, and uses none of some variables."""
    summary, symbols = project.summary(function), project.scope(function).symbols.values()
    writes = (used for used, mode in summary.modes.items() if mode & (Mode.WRITE | Mode.REPOINT))
    has_effects = summary.unseen or summary.host_only or any("result" not in used.root.attributes for used in writes)
    callees = (call for call in project.summaries.invocations(function) if not call.intrinsic)
    may_count = any(symbol.is_saved and "parameter" not in symbol.attributes for symbol in symbols) or any(callees)
    return not (has_effects or may_count or any(map(summary.mode, changed)))


def _only_if(test: str, mappings: Iterable[Mapping]) -> tuple[Mapping, ...]:
    """The mappings for those builds in which a preprocessor test holds."""

    def narrowed(own: str) -> str:
        return f"({own}) && ({test})" if own and test else own or test

    return tuple(replace(mapping, compiled=narrowed(mapping.compiled)) for mapping in mappings)


def _with_directives(element: Element, direction: int) -> Element:
    """The outermost of the loop directives that cling to a construct, before or after it."""
    siblings = element.branch.body if element.branch and isinstance(element, Construct) else []
    index = siblings.index(element) + direction if siblings else -1
    while 0 <= index < len(siblings):
        other = siblings[index]
        if (
            not isinstance(other, Directive)
            or other.sentinel == "loki"
            or other.mask.startswith("end") != (direction > 0)
        ):
            break
        element, index = other, index + direction
    return element
