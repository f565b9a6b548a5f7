"""The conditions under which the branches of an IF or SELECT CASE run, as text that can be compared."""

from __future__ import annotations

import re

from loki_offload.fortran import Branch, Construct, Expression, If, Operation, Parenthesised

_COMPARED_TO_NUMBER = re.compile(r"([\w%]+)(?:==|\.eq\.)-?\w+")


def guards_of(branch: Branch) -> frozenset[str]:
    """All that is true on entering a branch."""
    construct = branch.construct
    if not isinstance(construct, If):
        selector = construct.header.expressions[0].key
        cases = [each.header for each in construct.branches[1:]] if not branch.header.expressions else [branch.header]
        values = ",".join(value.key for case in cases for value in case.expressions)
        return frozenset([f"{selector}{'==' if branch.header.expressions else '/='}{values}"])
    earlier = construct.branches[: construct.branches.index(branch)]
    failed = (f".not.({each.header.expressions[0].key})" for each in earlier if each.header.expressions)
    return frozenset([*failed, *(part for test in branch.header.expressions for part in _conjuncts(test))])


def switch_variable(construct: Construct) -> str:
    """The variable by whose value alone a construct picks one of several branches, if there is one."""
    if not isinstance(construct, If):
        selector = construct.header.expressions[0].key
        return selector if re.fullmatch(r"[\w%]+", selector) and len(construct.branches) > 2 else ""
    tests = [_COMPARED_TO_NUMBER.fullmatch(test.key) for each in construct.branches for test in each.header.expressions]
    names = {test[1] if test else "" for test in tests}
    return names.pop() if len(names) == 1 and len(tests) > 1 else ""


def _conjuncts(test: Expression) -> list[str]:
    if isinstance(test, Parenthesised):
        return _conjuncts(test.operands[0])
    if not isinstance(test, Operation) or test.operators[-1] != ".and.":
        return [test.key.replace(".eq.", "==")]
    # A chain starts with whatever binds more tightly: `a > b .and. c` is one.
    first = test.operators.index(".and.")
    head = test.statement.fragment(test.begin, test.operands[first].stop) if first else test.operands[0]
    return [part for each in (head, *test.operands[first + 1 :]) for part in _conjuncts(each)]
