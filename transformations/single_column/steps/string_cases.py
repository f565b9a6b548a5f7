"""Restates SELECT CASE on a string as IF: gfortran 12 makes a call for it that does not assemble for nvptx."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.fortran import Edit, Expression, Literal, Range, Select, Statement, builder, cased, remove, replace

from ..model.characters import character_length
from ..model.device_code import DeviceCode
from ..model.relevance import only_with
from .base import Step


class StringCasesAsIfs(Step):
    """The selector is repeated, so it must call nothing. For single characters the compiler needs no call."""

    needs_notes = False

    @only_with("select")
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        for body in code.bodies:
            calling = {site.statement for site in code.sites[body]}
            for select in (each for each in body.find(Select) if type(each) is Select):
                headers = [branch.header for branch in select.branches]
                is_plain = all(each.conditions == select.conditions for each in headers) and headers[0] not in calling
                if is_plain and any(header.expressions for header in headers[1:]) and _compares_strings(select, code):
                    yield from _as_if(select, headers[1:])


def _compares_strings(select: Select, code: DeviceCode) -> bool:
    (selector,) = select.header.expressions
    values = [value for branch in select.branches[1:] for value in branch.header.expressions]
    are_letters = all(isinstance(value, Literal) and len(value.code) == len("'a'") for value in values)
    if code.project.type(selector).category != "character":
        return False
    designator = code.project.resolve(selector)
    return not (are_letters and designator and designator.symbol and character_length(designator.symbol) == "1")


def _as_if(select: Select, cases: list[Statement]) -> Iterator[Edit]:
    (selector,) = select.header.expressions
    tests = {case: builder.joined(" .or. ", (_test(selector, each) for each in case.expressions)) for case in cases}
    no_other = builder.expression(".not. ({})", builder.joined(" .or. ", filter(None, tests.values())))
    label, name = (f"{select.name}: ", f" {select.name}") if select.name else ("", "")
    lines = [builder.if_then(tests[case] or no_other) for case in cases]
    yield replace(select.header, cased(select, label + lines[0]))
    yield remove(cases[0])
    for case, line in zip(cases[1:], lines[1:], strict=True):
        yield replace(case, cased(select, "else" if case is cases[-1] and not tests[case] else f"else {line}"))
    yield replace(select.last, cased(select, builder.end("if") + name))


def _test(selector: Expression, value: Expression) -> str:
    if not isinstance(value, Range):
        return builder.joined(" == ", [selector, value])
    ends = ((" >= ", value.lower), (" <= ", value.upper))
    return builder.joined(" .and. ", (builder.joined(sign, [selector, end]) for sign, end in ends if end))
