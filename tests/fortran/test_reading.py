"""Statements, constructs and units are found in sources as people save them."""

import codecs

import pytest

from loki_offload.diagnostics import Refusal
from loki_offload.fortran import Assignment, Call, Declaration, Directive, If, Loop, Reference, Source, Statement
from loki_offload.fortran.structure import parse_file


def parsed(text, name="a.F90"):
    return parse_file(Source.from_text(name, text))


def codes(text, name="a.F90"):
    return [" ".join(statement.code.split()) for statement in parsed(text, name).statements[1:]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a = 1; b = ';' ! c = 2", ["a = 1", "b = ';'"]),
        ("call f(a, & ! why\n! between\n\n  & b)", ["call f(a, b)"]),
        ("ca&\n  &ll f(a,&\n b)", ["call f(a, b)"]),
        ("s = 'one ! &\n  &two'", ["s = 'one ! two'"]),
        ("a = 1\rb = 2\r\nc = 3", ["a = 1", "b = 2", "c = 3"]),
        ("\ufeff\ta = 1\n\f\n", ["a = 1"]),
        ("!$ a = 1 &\n!$ & + 2", ["a = 1 + 2"]),
        ("!$LOKI end &\n  !$Loki & data", ["end data"]),
        ("!$accumulate\n!$$$ old\n@PROCESS HOT", []),
        ("#if 0\nnot Fortran (\n#endif", ["#if 0", "#endif"]),
    ],
)
def test_free_form(text, expected):
    assert codes(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("C one\n* two\n      a = 1 +\n     & 2", ["a = 1 + 2"]),
        ("\ta = 1 +\n\t1 2", ["a = 1 + 2"]),
        ("      a = 1".ljust(72) + "SUB00010", ["a = 1"]),
        ("      a = " + "b".rjust(62) + "\n     &    c", ["a = bc"]),
        ("      a = " + "b".rjust(62) + "&\n     &    c", ["a = bc"]),
        ("c$omp parallel\nc$omp+ private(i)\nc$    a = 1", ["parallel private(i)", "a = 1"]),
        ("module m\ncontains\nend module", []),
    ],
)
def test_fixed_form(text, expected):
    assert codes(text, "a.F") == expected


def test_free_form_behind_a_fixed_form_suffix_is_recognised():
    assert [each.name for each in parsed("subroutine s\ncall t\nend", "a.F").all_routines()] == ["s"]


@pytest.mark.parametrize(
    "data",
    [
        "s = '°'\n".encode("latin-1"),
        "s = '°'".encode("utf-8-sig"),
        "s = '°'\r\n".encode("utf-16"),
        codecs.BOM_UTF16_BE + "s = '°'\n".encode("utf-16-be"),
    ],
)
def test_any_encoding_is_read_and_given_back(tmp_path, data):
    (tmp_path / "a.f90").write_bytes(data)
    source = Source.read(tmp_path / "a.f90")
    assert source.encode() == data
    assert next(parse_file(source).find(Assignment)).target.name == "s"


def test_keywords_are_not_reserved():
    file = parsed("if(1) = 2\ndo10i = 1.5\nend = 3\ncall%x => y\nreal function_x(3)\ndo10i=1,5\n10 continue")
    kinds = [type(element).__name__ for element in file.body]
    assert kinds == ["Assignment", "Assignment", "Assignment", "PointerAssignment", "Declaration", "Loop"]


def test_loops_that_share_a_label_both_end_there():
    outer, after = parsed("do 10 i = 1, 2\ndo 10 j = 1, 2\n10 a = 1\nb = 2").body
    assert [loop.variable for loop in outer.find(Loop)] == ["i", "j"]
    assert after.code == "b = 2"


def test_a_reference_has_its_parts_and_their_places():
    (call,) = parsed("call k(st(i) % &\n  t(:, 2:n), pq=x)").find(Call)
    view = call.arguments[0]
    assert [(part.name, len(part.arguments)) for part in view.parts] == [("st", 1), ("t", 2)]
    assert str(view.parts[1].arguments[1].upper.location) == "a.F90:2:10"
    assert [each.code for each in call.arguments[1].find(Reference)] == ["x"]


@pytest.mark.parametrize(
    "text",
    [
        "call f(*10, %val(n))",
        "call f<<<grid, block>>>(n)",
        "k = int(z'ff', n)",
        "do concurrent (i=1:n)\nend do",
        "forall (i=1:n) a(i) = 0",
        "allocate(real :: a(n), stat=k)",
        "read(5, *, end=9) (a(i), i = 1, n)",
    ],
)
def test_less_usual_statements_are_parsed(text):
    expressions = [each for statement in parsed(text).statements for each in statement.expressions]
    assert "n" in [reference.name for each in expressions for reference in each.find(Reference)]


def test_declarations_of_every_style():
    text = "character*4 a, b(2)*8\nreal(8), dimension(3), target :: c, d(0:n) = 1\nWORK_T :: e\ndimension f(4)"
    entities = [entity for each in parsed(text).find(Declaration) for entity in each.entities]
    shapes = {entity.name: [bound.code for bound in entity.shape] for entity in entities}
    assert shapes == {"a": [], "b": ["2"], "c": ["3"], "d": ["0:n"], "e": [], "f": ["4"]}


def test_statements_know_their_preprocessor_branch():
    file = parsed("#ifdef A\na = 1\n#elif B > 1\n!$acc wait\n#else\nc = 3\n#endif")
    tests = [each.conditions[0].test for each in file.find(Statement) if isinstance(each, Assignment | Directive)]
    assert tests == ["defined(A)", "!(defined(A)) && (B > 1)", "!(defined(A)) && !(B > 1)"]


def test_a_fault_stays_in_its_routine():
    first, second = parsed("subroutine a\ndo i = 1, 2\nend\nsubroutine b\nend").all_routines()
    assert [problem.location.line for problem in first.problems] == [2]
    assert not second.problems


def test_a_statement_that_ends_in_each_branch_does_not_upset_the_nesting():
    text = "#ifdef A\nsubroutine a(x, &\n#ifdef B\ny)\n#else\nz)\n#endif\nend\n#endif\nsubroutine b\nend"
    assert [(each.name, each.problems) for each in parsed(text).all_routines()] == [("a", []), ("b", [])]


def test_long_chains_are_ordinary():
    (choice,) = parsed("if (k == 0) then\n" + "else if (k == 1) then\nk = 2\n" * 2000 + "end if").find(If)
    assert len(choice.branches) == 2001
    (total,) = parsed("k = &\n" + "a(1) * b + c - d + &\n" * 254 + "1").find(Assignment)
    assert len(list(total.value.find(Reference))) == 254 * 4


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("do\n" * 101, "too-deep"),
        ("k = " + "(" * 200 + "1" + ")" * 200, "too-deep"),
        ("k = &\n" + "1 + &\n" * 10_001, "too-large"),
        ("#if A\n" * 101, "too-large"),
        ("k;" * 300_001, "too-large"),
    ],
    ids=["constructs", "brackets", "continuations", "conditionals", "statements"],
)
def test_limits(text, code):
    with pytest.raises(Refusal) as caught:
        _ = [statement.expressions for statement in parsed(text).statements]
    assert caught.value.diagnostics[0].code == code
    assert caught.value.diagnostics[0].location.line > 0


def test_a_file_that_is_too_large_or_cannot_be_read(tmp_path):
    with (tmp_path / "a.f90").open("wb") as stream:
        stream.truncate(33 << 20)
    for name, code in (("a.f90", "too-large"), ("gone.f90", "unreadable-file")):
        with pytest.raises(Refusal, match=rf"{name}: error\[{code}\]"):
            Source.read(tmp_path / name)
