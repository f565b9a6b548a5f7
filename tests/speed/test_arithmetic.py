"""The reader of plain arithmetic builds what tree-sitter's grammar does, or declines."""

import random
from pathlib import Path

import pytest

from loki_offload.diagnostics import Refusal
from loki_offload.fortran import Source, Statement, expressions
from loki_offload.fortran.arithmetic import read_arithmetic
from loki_offload.fortran.reader import Line

NAMES = ["a", "jl", "real", "if", "end", "kind", "e1", "null", "data", "type"]
LITERALS = ["1", "2.", ".5", "1.5e-3_jprb", "1d0", "3_8", ".true.", ".false._k", "'  '"]
OPERATORS = ["+", "-", "*", "/", "**", "<", ">=", "==", "/=", ".gt.", ".eq.", ".and.", ".or.", ".eqv.", "//"]


def expression(chance, depth):
    def inner():
        return expression(chance, depth - 1)

    def arguments():
        forms = (inner, inner, lambda: ":", lambda: f"{inner()}:", lambda: f":{inner()}", lambda: f"dim={inner()}")
        return ",".join(chance.choice(forms)() for _ in range(chance.randint(1, 2)))

    blank, name = chance.choice(["", " "]), chance.choice(NAMES)
    forms = [
        lambda: name,
        lambda: chance.choice(LITERALS),
        *[lambda: f"{inner()}{blank}{chance.choice(OPERATORS)}{blank}{inner()}"] * 4,
        lambda: f"{chance.choice(['-', '+', '.not.'])}{blank}{inner()}",
        lambda: f"({blank}{inner()})",
        lambda: f"{name}{blank}({arguments()}{blank})",
        lambda: f"{name}{blank}%{blank}b({arguments()})%c",
    ]
    return chance.choice(forms if depth else forms[:2])()


def damaged(text, chance):
    place = chance.randrange(len(text) + 1)
    return text[:place] + chance.choice(["", *"(),:=%*. 1"]) + text[place + chance.randint(0, 1) :]


def outline(node):
    parts = [(*part[:4], part.arguments and len(part.arguments)) for part in getattr(node, "parts", ())]
    bounds = [bound and bound.begin for bound in (getattr(node, end, None) for end in ("lower", "upper", "step"))]
    own = getattr(node, "operators", ()), getattr(node, "name", ""), parts, bounds
    return type(node), node.begin, node.stop, own, list(map(outline, node.operands))


def by_both(text):
    statement = Statement(Source(Path(), text), Line(text, text, [(0, 0)], "", ()))
    quick = read_arithmetic(statement, 0, len(text))
    try:
        slow = quick and list(map(outline, expressions._from_tree(statement, 0, len(text))))
    except Refusal:
        slow = "refused"
    return quick and list(map(outline, quick)), slow


@pytest.mark.parametrize("damage", [False, True])
def test_both_readers_agree(damage):
    chance, read = random.Random(damage), 0
    for _ in range(2500):
        text = expression(chance, 3)
        text = damaged(text, chance) if damage else text
        quick, slow = by_both(text)
        assert quick == slow, text
        read += bool(quick)
    assert read > 300
