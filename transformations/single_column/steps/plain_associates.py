"""ASSOCIATE constructs that only shorten the members of arguments, as in `associate(rg => ydcst%rg)`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from loki_offload.analysis import Symbol
from loki_offload.fortran import Associate, Block, Edit, Reference, Routine, SelectType, cased, remove, replace

from ..model.device_code import Body, DeviceCode
from ..model.relevance import only_with
from ..model.skimming import may_have_arrays
from .base import Step

# The steps for these move or restate expressions, and expect no ASSOCIATE name in them.
_REWRITTEN = re.compile(r"\b(?:forall|concurrent|allocate|where)\b")


class ResolvePlainAssociates(Step):
    """No other step has a stake in the statements that use them, so they go when the code is first changed anyway."""

    @only_with("associate")
    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        for kernel in (kernel for kernel in code.kernels if has_plain_associates(kernel, code)):
            (construct,) = kernel.find(Associate)
            yield from (remove(construct.header), remove(construct.last))
            for statement in code.naming(kernel, construct.selectors):
                is_inside = construct.holds(statement) and statement is not construct.header
                references = (part for whole in statement.expressions for part in whole.find(Reference))
                for reference in references if is_inside else ():
                    if selector := construct.selectors.get(reference.name):
                        name = statement.fragment(reference.begin, reference.parts[0].name_stop)
                        yield replace(name, cased(statement, selector.code))


def has_plain_associates(body: Body, code: DeviceCode) -> bool:
    """Whether it has one construct, whose names stand for steady scalars or for elements."""

    def decide() -> bool:
        constructs = list(body.find(Associate))
        if len(constructs) != 1 or not isinstance(body, Routine) or body.source.fixed_form or any(body.find(Block)):
            return False
        construct = constructs[0]
        if construct.name or isinstance(construct, SelectType) or construct.first.label or construct.last.label:
            return False
        members = {name: _member(name, construct, body, code) for name in construct.selectors}
        if not all(members.values()) or _REWRITTEN.search(" ".join([line.mask for line in body.executed])):
            return False
        arrays = "|".join(re.escape(name) for name, member in members.items() if member and member.rank)
        whole = re.compile(rf"(?<![\w$%])(?:{arrays})(?![\w$]|\s*\()").search if arrays else None
        users = (line for line in code.naming(body, members) if line is not construct.header)
        return not any(may_have_arrays(line, code.project) or (whole and whole(line.mask)) for line in users)

    return code.context.shared((has_plain_associates, body), decide)


def _member(name: str, construct: Associate, kernel: Routine, code: DeviceCode) -> Symbol | None:
    """The member of the same name that a selector is, if it means the same wherever the name stands."""
    selector = construct.selectors[name]
    is_path = isinstance(selector, Reference) and len(selector.parts) > 1 and not selector.operands
    designator = code.project.resolve(selector) if is_path else None
    if designator is None or (member := designator.symbol) is None or member.name != name:
        return None
    root = designator.root
    is_steady = root.owner is kernel and root.intent == "in" and root.name not in construct.selectors
    is_one_object = not any(step.symbol is None or step.symbol.rank for step in designator.steps[:-1])
    is_number = member.type is not None and member.type.keyword in ("integer", "real", "doubleprecision", "logical")
    return member if is_steady and is_one_object and is_number and (member.rank or not member.is_indirect) else None
