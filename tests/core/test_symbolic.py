"""The symbolic layer against brute force. The oracle works on trees of its own, and never sees their text."""

import itertools
import math
import operator
from fractions import Fraction

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from loki_offload.fortran.expressions import parse_text
from loki_offload.symbolic import TooComplex, computation, entails, evaluated, formula, predicates, simplified, where
from loki_offload.symbolic.computations import extent, widened
from loki_offload.symbolic.evaluation import magnitude
from loki_offload.symbolic.reading import FOLDED_INTRINSICS, Reader
from loki_offload.symbolic.spelling import Speller
from support import run_fortran

examples = settings(max_examples=100, deadline=None, derandomize=True, database=None)
NAMES = "ijk"
POINTS = [dict(zip(NAMES, values, strict=True)) for values in itertools.product((-3, -1, 0, 1, 2, 5), repeat=3)]
COMPARISONS = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "/=": operator.ne,
    ".lt.": operator.lt, ".LE.": operator.le, ".gt.": operator.gt, ".ge.": operator.ge, ".eq.": operator.eq,
}  # fmt: skip
RULES = {
    **COMPARISONS, "+": operator.add, "-": operator.sub, "*": operator.mul, "/": lambda a, b: int(Fraction(a, b)),
    "**": lambda a, b: int(Fraction(a) ** b), "neg": operator.neg, "min": min, "max": max,
    "div": lambda a, b: int(Fraction(a, b)), "mod": lambda a, b: a - b * int(Fraction(a, b)),
    ".not.": operator.not_, ".and.": operator.and_,
    ".or.": operator.or_, ".eqv.": operator.eq, ".neqv.": operator.ne,
}  # fmt: skip
LEVELS = {
    ".eqv.": 0, ".neqv.": 0, ".or.": 1, ".and.": 2, ".not.": 3, **dict.fromkeys(COMPARISONS, 4), "+": 5, "-": 5,
    "neg": 5, "*": 6, "/": 6, "**": 7,
}  # fmt: skip


def applying(operators, *operands):
    return st.tuples(st.sampled_from(operators), *operands)


def arithmetic(*operators):
    leaves = st.sampled_from(NAMES) | st.integers(0, 4)
    powers = applying(["**"], leaves, st.integers(0, 2) | applying(["**"], st.integers(1, 2), st.integers(0, 2)))
    return st.recursive(
        leaves | powers if "/" in operators else leaves,
        lambda inner: applying(operators, inner, inner) | applying(["neg"], inner),
        max_leaves=6,
    )


def logic(integers):
    return st.recursive(
        applying(list(COMPARISONS), integers, integers),
        lambda inner: applying([".and.", ".or.", ".eqv.", ".neqv."], inner, inner) | applying([".not."], inner),
        max_leaves=3,
    )


INTEGERS = arithmetic("+", "-", "*", "/", "min", "max", "mod")
CONDITIONS = logic(arithmetic("+", "-", "min", "max") | INTEGERS)
LINEAR = st.tuples(*[st.integers(-3, 3)] * 4).map(lambda n: formula("({})*i + ({})*j + ({})*k + ({})".format(*n)))
SETS = st.lists(st.lists(LINEAR, max_size=3), min_size=1, max_size=2).map(
    lambda pieces: [piece for constraints in pieces for piece in where(*constraints)]
)


def text(tree, least=0):
    """With only the brackets that the standard asks for."""
    if not isinstance(tree, tuple):
        return str(tree)
    name, *operands = tree
    if name not in LEVELS:
        return f"{name}({', '.join(map(text, operands))})"
    level = LEVELS[name]
    if len(operands) == 1:
        spelt = f"{name.replace('neg', '-')} {text(operands[0], level + 1)}"
    else:
        left, right = level + (name == "**" or name in COMPARISONS), level + (name != "**")
        spelt = f"{text(operands[0], left)} {name} {text(operands[1], right)}"
    return spelt if level >= least else f"({spelt})"


def oracle(tree, point):
    if isinstance(tree, tuple):
        return RULES[tree[0]](*(oracle(operand, point) for operand in tree[1:]))
    return point.get(tree, tree)


def defined_values(tree):
    for point in POINTS:
        try:
            yield point, oracle(tree, point)
        except ZeroDivisionError:
            continue


def value(expr, point):
    def of_atom(atom):
        if atom.operands:
            return RULES[atom.kind](*(value(operand, point) for operand in atom.operands))
        return point[atom.spelling] if atom.spelling in point else evaluated(computation(atom.spelling), point)

    return expr.constant + sum(n * math.prod(map(of_atom, monomial)) for monomial, n in expr.terms)


def holds(predicate, point):
    return any(all(value(constraint, point) >= 0 for constraint in piece) for piece in predicate)


class Names(Reader):
    def leaf(self, expression):
        return formula(expression.code)


@examples
@given(INTEGERS)
def test_the_normal_form_has_the_value_and_reads_back(tree):
    normal = formula(text(tree), FOLDED_INTRINSICS)
    printed = normal.to_fortran()
    assert formula(printed, FOLDED_INTRINSICS) == normal
    for point, expected in defined_values(tree):
        assert value(normal, point) == expected
        assert evaluated(computation(printed), point) == expected
        assert evaluated(computation(simplified(text(tree))), point) == expected


@examples
@given(INTEGERS | CONDITIONS)
def test_a_computation_has_the_value_and_reads_back(tree):
    read = computation(text(tree))
    assert str(computation(str(read))) == str(read)
    for point, expected in defined_values(tree):
        assert evaluated(read, point) == evaluated(computation(str(read)), point) == expected


@examples
@given(INTEGERS, INTEGERS)
def test_extents(lower, upper):
    spelt = str(extent(computation(text(lower)), computation(text(upper))))
    for point, expected in defined_values(("+", ("-", upper, lower), 1)):
        assert evaluated(computation(spelt), point) == expected


@examples
@given(CONDITIONS)
def test_a_truth_claims_nothing_false(tree):
    try:
        truth = Names().truth(parse_text(text(tree)))
    except TooComplex:
        assume(False)
    for point, expected in defined_values(tree):
        assert (holds(truth.holds, point), holds(truth.fails, point)) == (expected, not expected)


@examples
@given(SETS, SETS)
def test_operations_on_sets(first, second):
    either, both = predicates.union(first, second), predicates.intersection(first, second)
    only_first, is_subset = predicates.difference(first, second), entails(first, second)
    assert entails(both, either)
    for point in POINTS:
        a, b = holds(first, point), holds(second, point)
        assert (holds(either, point), holds(both, point), holds(only_first, point)) == (a or b, a and b, a and not b)
        assert not (is_subset and a and not b)


@examples
@given(SETS)
def test_projections_enclose_the_true_ones(elements):
    (k,) = formula("k").atoms()
    possibly, surely = predicates.possibly_for_some(elements, [k]), predicates.surely_for_some(elements, k)
    for_all = predicates.surely_for_all(elements, [k])
    for point in (point for point in POINTS if point["k"] == 0):
        outcomes = [holds(elements, {**point, "k": n}) for n in range(-35, 36)]  # beyond these no constraint turns
        assert holds(for_all, point) <= all(outcomes)
        assert holds(surely, point) <= any(outcomes) <= holds(possibly, point)


@examples
@given(SETS)
def test_a_spelt_test_holds_outside_its_pieces(failures):
    assume(failures and all(failures))
    test = computation(Speller(lambda atom: atom.spelling, ()).test(failures))
    for point in POINTS:
        assert evaluated(test, point) == (not holds(failures, point))


@examples
@given(st.sampled_from(["+", "-", "*", "/", "**"]), *[st.integers(0, 40)] * 4)
def test_magnitudes_are_bounds(sign, a, b, a_margin, b_margin):
    assume(sign != "/" or b)
    assert abs(RULES[sign](a, b)) <= magnitude(a + a_margin, sign, b + b_margin)


@pytest.mark.parametrize(
    ("given", "claim", "follows"),
    [
        ("i > j", "j .lt. i", True),
        ("i > 0 .and. j >= i", "j /= 0", True),
        ("i == i", "i == 1 .or. i > 1 .or. i < 1", True),
        ("2*i == 2*j + 1", "i > j .and. j > i", True),
        (".not. i > j", "max(i, j) == j", True),
        ("i >= j", "i > j", False),
        ("i > 0", "i*j > 0", False),
    ],
)
def test_implications(given, claim, follows):
    first, second = (Names().truth(parse_text(condition)).holds for condition in (given, claim))
    assert entails(first, second) == follows


def test_generated_indices_are_simplified():
    assert simplified("((1 + (n - 1)/p*p) - 1) / p + 1") == "(n - 1)/p + 1"
    assert simplified("n8 - n8 + 1 + i") == "n8 - n8 + 1 + i"  # `n8` may be what makes it wide
    assert simplified("1_8 + i + 1") == "1_8 + i + 1"


def test_precedence_agrees_with_the_compiler():
    integers = ["-2**2", "2**3**2", "2**1**2**3*3", "-7/2", "7/2*2", "2 - 3 - 4", "mod(-7, 2)", "2**(-1)", "(-1)**(-3)"]
    logicals = [
        ".not. 1 > 2",
        ".not. 2 > 1 .and. 1 > 2",
        "2 > 1 .or. 1 > 2 .and. 1 > 2",
        "1 > 2 .eqv. 1 > 2 .or. 2 > 1",
    ]
    lines = [f"print *, {item}" for item in (*integers, *(f"merge(1, 0, {test})" for test in logicals))]
    printed = [int(word) for word in run_fortran({"main.F90": "\n".join([*lines, "end\n"])}).stdout.split()]
    assert [evaluated(computation(item), {}) for item in integers + logicals] == printed
    truths = [Names().truth(parse_text(test)) for test in logicals]
    values = [formula(item, FOLDED_INTRINSICS).value for item in integers]
    assert values + [int(bool(truth.holds)) for truth in truths] == printed


@pytest.mark.parametrize("ambiguous", ["8/-2*2", "2**-1*2", "3*-3/2"])
def test_what_compilers_read_differently_has_no_value(ambiguous):
    assert formula(ambiguous).value is None and evaluated(computation(ambiguous), {}) is None


def test_widened_arithmetic_does_not_overflow():
    products = ["n*n", "n**m", "-n*n + n", "1 - n*(n + n*n/n)", "2*n*n", "100000*100000", "max(n, m)*n", "n*n**m/n/2"]
    lines = [f"print *, {widened(computation(product), 'wide')}" for product in products]
    source = ["integer, parameter :: wide = 8", "integer, volatile :: n = 100000, m = 2", *lines, "end\n"]
    printed = run_fortran({"main.F90": "\n".join(source)}).stdout.split()
    assert printed == [str(evaluated(computation(product), {"n": 100000, "m": 2})) for product in products]


def test_a_function_is_worked_out_only_if_it_is_known_to_be_the_intrinsic():
    assert formula("max(1, 2)").value is None
    assert formula("max(1, 2) + min(3, 4)", frozenset({"max"})) == formula("2 + min(3, 4)")


def test_huge_powers_are_not_worked_out():
    assert formula("9**9**9").value is None
