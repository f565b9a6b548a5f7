"""The builder brackets operands exactly where Fortran's precedence needs it."""

import pytest

from loki_offload.fortran import builder
from loki_offload.fortran.expressions import parse_text
from loki_offload.symbolic import formula


@pytest.mark.parametrize(
    ("template", "operand", "expected"),
    [
        ("t + {}", "a*b", "t + a*b"),
        ("t + {}", "a + b", "t + (a + b)"),
        ("{} + t", "a - b", "a - b + t"),
        ("t - {}", "-a", "t - (-a)"),
        ("t*{}", "a/b", "t*(a/b)"),
        ("{}*t", -1, "(-1)*t"),
        ("{}**2", "a**b", "(a**b)**2"),
        ("t*{}", "1.e-3_wp", "t*1.e-3_wp"),
        ("t*{}", "f(a + b, [c - d])", "t*f(a + b, [c - d])"),
        ("t*{}", "x1e-3", "t*(x1e-3)"),
        ("t .and. {}", "A .OR. B", "t .and. (A .OR. B)"),
        ("t .and. {}", "1.eq.n", "t .and. 1.eq.n"),
        ("t .or. {}", ".false.", "t .or. .false."),
        (".not. {}", ".not. a", ".not. (.not. a)"),
        ("t // {}", "'a .or. b'", "t // 'a .or. b'"),
        ("t .or. {}", "a .cross. b", "t .or. (a .cross. b)"),
        ("f({0}, x={0})", "a + b", "f(a + b, x=a + b)"),
        ("2*{}", formula("n + 2 - 1"), "2*(n + 1)"),
        ("{}/2", parse_text("n + m"), "(n + m)/2"),
    ],
)
def test_operands_keep_their_meaning(template, operand, expected):
    assert builder.expression(template, operand) == expected


def test_a_condition_is_evaluated_only_after_those_before_it():
    lines = builder.only_if(["present(a)", "a > 0"], [builder.error_stop("it's a")])
    assert lines == ["if (present(a)) then", "  if (a > 0) error stop 'it''s a'", "end if"]


def test_constructs_nest():
    branches = builder.if_construct(("a", ["x = 1"]), ("b", []), (None, ["x = 2"]))
    assert builder.do_loop("i", ("n", 1, -1), branches) == [
        "do i = n, 1, -1", "  if (a) then", "    x = 1", "  else if (b) then", "  else", "    x = 2", "  end if",
        "end do",
    ]  # fmt: skip
