"""Invisible characters, backslashes and ENTRY: each works, or is named as the one cause."""

import pytest

from loki_offload import DataOffload, Dimension, Refusal, Scc
from support import assert_same, transformed

PROGRAM = """\
subroutine driver(n, nb, t)
  implicit none
  integer, intent(in) :: n, nb
  real :: t(n, nb)
  integer :: i
  !$loki data
  do i = 1, nb
    call warm(n, t(:, i))
  end do
  !$loki end data
end subroutine driver
subroutine warm(n, t)
  implicit none
  integer, intent(in) :: n
  real, intent(inout) :: t(n)
  integer :: jl
  do jl = 1, n
    t(jl) = t(jl) + 1
  end do
end subroutine warm
"""
MAIN = "program main\nreal :: t(4, 3)\nt = 1\ncall driver(4, 3, t)\nprint *, t\nend\n"
COLUMNS = {"Horizontal": Dimension("horizontal", sizes=("n",), indices=("jl",))}
ENTRY = ("end subroutine warm", "return\nentry cool(n, t, q, m)\nq = 0\nend subroutine warm")
DECLARED = ("  integer :: jl", "  integer :: jl, m\n  real :: q(m)")


def edited(*changes, name="a.F90", main=MAIN):
    text = PROGRAM
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    return {name: text, "main.F90": main}


def errors(files, pipeline=None):
    with pytest.raises(Refusal) as caught:
        transformed(pipeline or Scc(), files, dimensions=COLUMNS)
    return [(each.location.line, each.message) for each in caught.value.diagnostics if each.severity == "error"]


@pytest.mark.parametrize(
    ("blank", "name"), [("\xa0", "no-break space"), ("\udca0", "no-break space"), ("\u200b", "zero width space")]
)
@pytest.mark.parametrize(
    ("words", "line"),
    [("subroutine driver", 1), ("n, nb", 1), ("call warm", 8), ("subroutine warm", 12), ("do jl", 17)],
)
def test_an_invisible_character_is_the_only_cause(blank, name, words, line):
    files = edited((words, words.replace(" ", blank)))
    assert errors(files) == [(line, f"this is a {name}, which Fortran does not allow")]


@pytest.mark.parametrize("blank", ["\udca0", "\u200b"])
def test_it_is_found_also_where_the_end_has_no_name(blank):
    files = edited(("subroutine driver", f"subroutine{blank}driver"), ("end subroutine driver", "end"))
    assert [(line, "Fortran does not allow" in message) for line, message in errors(files)] == [(1, True)]


@pytest.mark.parametrize("end", ["end", "end subroutine {}"])
@pytest.mark.parametrize(
    ("name", "garbled", "cause"),
    [
        ("driver", "dri\u200bver", "a.F90:1:15 has a zero width space"),
        ("driver", "driv\u0435r", "a.F90:1:16 has a cyrillic small letter ie"),
        ("warm", "wa\xadrm", "a.F90:12:14 has a soft hyphen"),
    ],
)
def test_a_name_that_only_looks_right(name, garbled, cause, end):
    files = edited((f"subroutine {name}", f"subroutine {garbled}"), (f"end subroutine {name}", end.format(name)))
    with pytest.raises(Refusal, match=cause):
        transformed(Scc(), files, dimensions=COLUMNS)


@pytest.mark.parametrize(
    ("change", "cause"),
    [(("t = 1", "t =\xa01"), "main.F90:3:4, this is a no-break"), (("t = 1", "t = (1"), "main.F90:3")],
)
def test_the_routine_with_the_time_loop_is_refused_with_its_fault(change, cause):
    with pytest.raises(Refusal, match=cause):
        transformed(DataOffload(resident_in=("main",)), edited(main=MAIN.replace(*change)))


def test_strings_and_comments_may_hold_any_character():
    files = edited(("  !$loki data", "  print *, 'a\xa0b' ! c\xa0d\n  !$loki data"))
    assert not assert_same(Scc(), files, dimensions=COLUMNS).warnings


@pytest.mark.parametrize("pipeline", [DataOffload(), Scc()], ids=["offload", "scc"])
@pytest.mark.parametrize(
    "change",
    [
        ("call warm(n,", "call warm(n, \\ \n"),
        ("t(jl) + 1", "t(j\\\nl) \\\n + 1"),
        ("subroutine warm", "subroutine \\\n warm"),
        ("integer :: jl", "integer :: jl \\\n"),
        ("  do jl", "  ! /\\\n  ! \\/\n  do jl"),
        ("subroutine warm", "#define TWO 1 + \\ \n 1\nsubroutine warm"),
    ],
)
def test_backslashes_that_do_no_harm(pipeline, change):
    assert not assert_same(pipeline, edited(change), dimensions=COLUMNS, emulate=True).warnings


@pytest.mark.parametrize(
    ("change", "line"),
    [
        (("  do jl", "  ! note \\\n  t = 5\n  do jl"), 17),
        (("t(jl) + 1", "t(jl) + 1 ! note \\\n t(jl) = 5"), 18),
        (("t(jl) + 1", "t(jl) + 1 \\\n"), 18),
        (("!$loki data", "!$loki \\\n data"), 6),
    ],
)
def test_backslashes_that_do_are_the_only_cause(change, line):
    assert [(at, "backslash" in message) for at, message in errors(edited(change))] == [(line, True)]


def test_a_line_that_a_comment_may_swallow_is_no_proof_of_an_overwrite():
    checked = assert_same(DataOffload(), edited(("  do jl", "  ! note \\\n  t = 5\n  do jl")), emulate=True)
    assert [each.code for each in checked.warnings] == ["syntax-error"]


def test_a_file_that_is_not_preprocessed_may_end_a_comment_in_a_backslash():
    files = edited(("  do jl", "  ! note \\\n  t = 5\n  do jl"), name="a.f90")
    assert not assert_same(Scc(), files, dimensions=COLUMNS).warnings


def test_a_backslash_in_fixed_form():
    text = edited(("call warm(n,", "call warm(n, \\\n"))["a.F90"]
    lines = (line.strip() if "!$" in line else f"      {line}" for line in text.splitlines())
    assert errors({"a.F": "\n".join(lines)}, DataOffload()) == [(8, "a backslash continues this line")]


def test_an_entry_is_the_only_cause():
    assert errors(edited(ENTRY, DECLARED)) == [(22, "a routine with an ENTRY cannot be put on the device")]


def test_a_call_of_an_entry_says_so():
    files = edited(ENTRY, DECLARED, ("call warm", "call cool"))
    assert errors(files, DataOffload()) == [(8, "`cool` is only an ENTRY, at a.F90:22:1, and those are not followed")]


def test_a_driver_that_is_an_entry_says_so():
    files = edited(("driver(", "first("), ("subroutine driver", ""), ("  !$loki", "entry driver(n, nb, t)\n  !$loki"))
    assert "`driver` is only an ENTRY" in transformed(DataOffload(), files).warnings[0].message


def test_the_dummies_of_an_entry_are_copied_back():
    second = (
        "return\nentry other(n, nb, q)\n!$loki data\ndo i = 1, nb\ncall warm(n, q(:, i))\nend do\n!$loki end data\n"
    )
    changes = ("t(n, nb)", "t(n, nb), q(n, nb)"), ("end subroutine driver", f"{second}end subroutine")
    assert_same(DataOffload(), edited(*changes, main=MAIN.replace("driver", "other")), emulate=True)


def test_a_call_of_a_body_without_its_dummies_says_so():
    files = {
        "a.F90": "module parts\ninterface\nmodule subroutine warm(t)\nreal :: t\nend subroutine\nend interface\nend\n",
        "b.F90": "submodule (parts) body\ncontains\nmodule procedure warm\nt = 1\nend procedure\nend submodule\n",
        "c.F90": "subroutine driver(t)\nuse parts\ncall warm(t)\nend subroutine\n",
    }
    message = "`warm` is a MODULE PROCEDURE body, at b.F90:3:1, and those are not followed"
    assert errors(files, DataOffload()) == [(3, message)]
