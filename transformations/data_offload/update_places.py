"""Puts updates around host code, and around compute constructs for the builds and runs that leave them on the host."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from loki_offload.analysis import Flow, Project, Region
from loki_offload.fortran import Construct, Directive, Edit, Element, Statement, builder, insert_after, insert_before
from loki_offload.transformations.data_offload.by_hand import Launched
from loki_offload.transformations.offload import Mapping, Plan, Update


class Needs(NamedTuple):
    """What is copied if a piece of code runs on the host."""

    before: list[Mapping]
    after: list[Mapping]


def placed_updates(
    needs: dict[Element, Needs], unsure: Sequence[Launched], region: Region, project: Project, plan: Plan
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
        yield from _if_switched_off(parts, Needs(before, after), Flow(region.routine, project), plan)


def _if_switched_off(parts: Sequence[Launched], needs: Needs, flow: Flow, plan: Plan) -> Iterator[Edit]:
    _, directive, compiled, switch = parts[-1]
    assert switch
    if needs.after and not flow.is_steady(switch, [line for each in parts for line in each.element.find(Statement)]):
        message = f"`{needs.after[0].text}` needs an update if this test fails, and the construct may change the test"
        raise switch.refusal("host-uses-data", message, "copy the value to a scalar in a statement of its own")
    test, last = builder.expression(".not. {}", switch), parts[-1].last
    after = _only_if("" if isinstance(last, Directive) else compiled, needs.after)
    yield insert_before(directive, plan.add_update(Update(tuple(needs.before), condition=test)))
    yield insert_after(last, plan.add_update(Update(after, condition=test)))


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
