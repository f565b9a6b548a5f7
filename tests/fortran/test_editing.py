"""Edits keep every other byte, and new lines look like their neighbours."""

import pytest

from loki_offload.diagnostics import Refusal
from loki_offload.fortran import (
    Assignment,
    Call,
    Source,
    add_use,
    declare,
    indent_body,
    insert_after,
    insert_before,
    remove,
    replace,
)
from loki_offload.fortran.edits import apply_edits
from loki_offload.fortran.structure import parse_file
from support import OPENACC, run_fortran


def edited(text, make_edits, name="a.F90"):
    source = Source.from_text(name, text)
    (routine,) = parse_file(source).all_routines()
    return apply_edits(source, make_edits(routine, next(routine.find(Call), None)))


def in_routine(body):
    return f"subroutine s\n{body}\nend"


def around(routine, call):
    return [insert_before(call, ["a = 1"]), insert_after(call, ["b = 2"])]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("  call f ! why", "  a = 1\n  call f ! why\n  b = 2"),
        ("\tcall f", "\ta = 1\n\tcall f\n\tb = 2"),
        ("  k = 0; call f; k = 1", "  k = 0; \n  a = 1\n  call f\n  b = 2\n  k = 1"),
        ("10 call f", "10 continue\n   a = 1\n   call f\n   b = 2"),
        ("  if (l) call f", "  if (l) then\n    a = 1\n    call f\n    b = 2\n  end if"),
    ],
)
def test_insertions(before, after):
    assert edited(in_routine(before), around).text == in_routine(after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("  k = 0\n  call f(a, &\n   b)", "  k = 0"),
        ("  call f ! why", "  ! why"),
        ("  call f !$ k = 1", "  continue !$ k = 1"),
        ("10 call f", "10 continue"),
        ("  k = 0\n  if (present(a)) call f", "  k = 0"),
        ("  if (g(a)) call f", "  if (g(a)) continue"),
        ("  call f; k = 0", "  continue; k = 0"),
    ],
)
def test_removal(before, after):
    assert edited(in_routine(before), lambda _, call: [remove(call)]).text == in_routine(after)


def test_new_lines_take_the_case_the_margin_and_the_line_ends():
    text = "SUBROUTINE S\r\n   IF (L) THEN\r\n      CALL F\r\n   END IF\r\nEND"
    result = edited(text, lambda _, call: [insert_after(call, ["if (a) then", "  stop 'as Is'", "end if"])])
    assert "      CALL F\r\n      IF (A) THEN\r\n         STOP 'as Is'\r\n      END IF\r\n   END IF\r\n" in result.text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("  call f(a, &\n    b)\n  ! why\n! flush\n#define A", "call f(a, &\n  b)\n! why\n! flush\n#define A"),
        ("\tcall f\n\t\t! tabs", "call f\n\t! tabs"),
        ("  call&\n  f", "call&\n  f"),
        ("  call f('a&\n    b&\n    &c')", "call f('a&\n    b&\n  &c')"),
        (f"  call f({'1, ' * 60}1)", f"call f({'1, ' * 60}1)"),
    ],
    ids=["comments", "tabs", "words", "strings", "long"],
)
def test_a_body_moves_left_and_means_the_same(before, after):
    loop = "do i = 1, 2\n{}\nend do\n  call g".format
    assert edited(in_routine(loop(before)), lambda _, call: indent_body(call.parent, -1)).text == in_routine(
        loop(after)
    )


def test_declarations_go_outside_preprocessor_branches():
    text = in_routine("  use m\n  implicit none\n#ifdef A\n  real :: a\n#else\n  real :: b\n#endif\n  k = 0")
    result = edited(text, lambda routine, _: [declare(routine, ["real :: c"]), add_use(routine, ["use n"])])
    assert "  use m\n  use n\n" in result.text
    assert "#endif\n  real :: c\n  k = 0" in result.text


@pytest.mark.parametrize(("name", "limit"), [("a.F90", 132), ("a.f", 72)])
def test_long_lines_are_broken_and_mean_the_same(name, limit):
    names = [f"z{'x' * 55}{index}" for index in range(6)]
    lines = [
        f"!$acc data copy({', '.join(names)})",
        f"{names[0]} = 2; {names[1]} = {'+'.join([names[0]] * 5)}",
        "!$acc end data",
        f"print '(a,i3)', '{'some ! text, & more ' * 15}', {names[1]}",
    ]

    def edits(routine, call):
        return [declare(routine, [f"integer :: {', '.join(names)}"]), insert_after(call, lines)]

    text = edited("      program p\n      call flush(6)\n      end\n", edits, name).text
    assert max(map(len, text.splitlines())) <= limit
    assert run_fortran({name: text}, OPENACC).stdout == "some ! text, & more " * 15 + " 10\n"


def test_a_sequence_number_is_not_shifted_into_the_code():
    lines = ["      subroutine s", "      call longer", "      end"]
    text = "".join(f"{line:72}SUB0000{number}\n" for number, line in enumerate(lines))
    result = edited(text, lambda _, call: [replace(call.callee, "f")], "a.f")
    assert result.text.splitlines() == [text.splitlines()[0], "      call f", text.splitlines()[2]]


def test_messages_about_edited_text_name_the_line_of_the_user():
    source = edited(in_routine("  call f\n  k = 0"), around)
    first, _, last = parse_file(source).all_routines()[0].find(Assignment)
    assert (first.location.line, last.location.line, last.location.column) == (2, 3, 3)


@pytest.mark.parametrize(
    ("body", "make_edits", "code"),
    [
        ("do 10 i = 1, 2\n10 call f", around, "labelled-loop-end"),
        ("call f", lambda _, call: [replace(call, "a = 1"), replace(call.callee, "g")], "overlapping-edits"),
        (
            "#ifdef A\nreal :: a\ncall f\n#endif",
            lambda routine, _: [declare(routine, ["real b"])],
            "conditional-structure",
        ),
    ],
)
def test_refusal(body, make_edits, code):
    with pytest.raises(Refusal, match=code):
        edited(in_routine(body), make_edits)
