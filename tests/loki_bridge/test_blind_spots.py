"""Code that Loki prints back faithfully, but of which its passes get a wrong picture."""

from pathlib import Path

import pytest

from loki_offload import LokiStep
from support import assert_same, refusal_of

pytestmark = pytest.mark.usefixtures("warm_loki")


def own(name):
    return LokiStep("loki_passes", name, {}, Path(__file__).parent)


def program(body, head=""):
    return {"d.F90": f"{head}subroutine driver()\n{body}\nend subroutine\n", "main.F90": "call driver()\nend\n"}


@pytest.mark.parametrize(
    "body",
    [
        "integer :: y = 1\n#ifdef A\n! note\n#if B\ny = 2\n#endif\n#else\ny = 3\n#endif",
        "#ifdef A\ninteger :: k\n#endif\ninteger :: y = 1\n#ifdef A\n#endif\n#ifdef B\ny = 2\n#endif",
        "! note\ndimension y(2)\ninteger y\ny = 1",
        "integer y\nallocatable y(:)\n! note\ny = [1, 2]",
    ],
)
def test_new_statements_go_where_the_pass_means_them(body):
    changed = assert_same(own("Grow"), program(f"{body}\nprint *, y")).files["d.F90"]
    before = changed[: changed.index("extra = 1")]
    assert before.count("#if") == before.count("#endif")


@pytest.mark.parametrize(
    ("macro", "statement", "message"),
    [
        ("N 1+1", "y = old*(N)", "changes the brackets around the macro `N`"),
        ("VALUE old", "y = VALUE", "the macro `VALUE` hides `old`"),
        ("A B\n#define B old", "y = A", "the macro `B` hides `old`"),
    ],
)
def test_a_macro_that_misleads(macro, statement, message):
    files = program(f"integer old, y\nold = 2\n{statement}\nprint *, y", f"#define {macro}\n")
    assert message in refusal_of(own("Rename"), files).message


def test_macros_that_hide_nothing():
    head = "#define N 3\n#define HALF (0.5d0)\n#define MOST(a, b) max(a, b)\n"
    assert_same(own("Rename"), program("integer old, y\nold = 2*(N)\ny = MOST(old, N)*4*HALF\nprint *, y", head))


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("real old\nold = 1\nprint *, old", 4),
        ("real old\nold = 1\nif (old > 0) write (*, *) 1/old/2", 4),
        ("real old, y\nequivalence (old, y)\nold = 1", 3),
        ("real old\ncommon /c/ old\nold = 1", 3),
        ("real old\nparameter (old = 1)\ny = old", 3),
    ],
)
def test_a_renamed_variable_that_lives_on_in_mere_words(body, line):
    error = refusal_of(own("Rename"), program(body))
    assert (error.code, error.location.line, "`old`" in error.message) == ("loki-unfaithful", line, True)


def test_the_name_of_a_renamed_variable_in_other_roles():
    body = "type t\ninteger :: k = 1\nend type\ntype(t) s\ninteger old, y\nold = 1\ny = old\nprint *, 'old', y, s%k"
    assert_same(own("Rename"), program(body))


def test_an_internal_routine_whose_end_has_no_name():
    body = "integer old\nold = 1\ncall show(old)\ncontains\nsubroutine show(k)\nprint *, k\nend subroutine"
    assert "old" not in assert_same(own("Rename"), program(body)).files["d.F90"]


@pytest.mark.parametrize("name", ["old", "other"])
def test_a_string_over_a_short_line_of_fixed_form(name):
    lines = ["subroutine driver", f"character*80 {name}", f"{name} = 'ab\n     &cd'", f"k = len_trim({name})"]
    files = {"d.f": "".join(f"      {line}\n" for line in [*lines, "print *, k", "end"]), "m.F90": "call driver\nend\n"}
    if name == "old":
        assert "would lose the blanks" in refusal_of(own("Rename"), files).message
    else:
        assert "extra = 1" in assert_same(own("Grow"), files).files["d.f"]


def test_a_conditional_over_declarations_and_code():
    files = program("integer :: old = 1, y\n#ifdef A\ninteger :: k\nk = 2\nold = k\n#endif\ny = old\nprint *, y")
    assert refusal_of(own("Grow"), files).location.line == 5
    assert_same(own("Rename"), files, flags=("-DA",))


def test_a_resolved_associate_name_that_is_printed():
    files = program("real a\na = 1\nassociate (p => a)\np = 2\nprint *, p\nend associate")
    error = refusal_of(LokiStep("loki.transformations", "AssociatesTransformation"), files)
    assert (error.location.line, "`p`" in error.message) == (6, True)


def test_an_inlined_routine_that_prints_its_dummy():
    kernel = "subroutine kernel(y)\nreal :: y\nprint *, y\nend subroutine\n"
    driver = "subroutine driver()\nreal :: x\nx = 3\n!$loki inline\ncall kernel(x)\nend subroutine\n"
    files = {"m.F90": f"module m\ncontains\n{kernel}{driver}end module\n"}
    error = refusal_of(LokiStep("loki.transformations", "InlineTransformation"), files)
    assert (error.location.line, "`y`" in error.message) == (5, True)
