"""What Loki is handed, what comes back, and what is refused."""

import re
from pathlib import Path

import pytest

from loki_offload import transform_text
from loki_offload.fortran import Source
from loki_offload.fortran.reader import read_lines
from loki_offload.loki_bridge import LokiSettings, LokiStep
from loki_offload.loki_bridge.canonical import same_meaning
from support import assert_same, refusal_of

MAIN = {"main.F90": "program main\n  call driver()\nend program main\n"}
MODULE_MAIN = {"main.F90": "program main\n  use m\n  call driver()\nend program main\n"}
BLOCK = "  subroutine other()\n    block\n      integer :: k\n    end block\n  end subroutine other\n"


def own(name, **settings):
    return LokiStep("loki_passes", name, {}, Path(__file__).parent, settings=LokiSettings(**settings))


def line(text):
    return read_lines(Source(Path("a.F90"), text))[0]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("if(a.gt.1.and.(b.eq.2))goto 10", "IF (a > 1 .and. b == 2) GO TO 10"),
        ("x=a/b*c", "x = (a / b)*c"),
        ("x=1.e0*[1,2]", "x = 1.E0*(/ 1, 2 /)"),
        ("real(8),intent(in out),optional::x", "REAL(KIND=8), OPTIONAL, INTENT(INOUT) :: x"),
        ("character(3) s", "CHARACTER(LEN=3) :: s"),
        ("call f", "CALL f()"),
        ("real(8) pure function f(x)", "PURE REAL(KIND=8) FUNCTION f (x)"),
        ("do i=1,n,1", "DO i=1,n"),
        ('s="it\'s"', "s = 'it''s'"),
        ("open(1,file=f)", "OPEN(UNIT = 1, FILE = f)"),
        ("l=a.and.(b.and.c)", "l = a .and. b .and. c"),
    ],
)
def test_spellings_that_mean_the_same(one, other):
    assert same_meaning(line(one), line(other))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("x = a - (b - c)", "x = a - b - c"),
        ("x = a*(b/c)", "x = a*b/c"),
        ("x = (a**b)**c", "x = a**b**c"),
        ("x = (-a)**2", "x = -a**2"),
        ("x = -(a + b)", "x = -a + b"),
        ("x = (a + b)*c", "x = a + b*c"),
        ("l = .not. (a .and. b)", "l = .not. a .and. b"),
        ("l = (a .or. b) .and. c", "l = a .or. b .and. c"),
        ("x = a * (b .op. c)", "x = a * b .op. c"),
        ("x = 1d0", "x = 1e0"),
        ("x = 1.0_8", "x = 1.0"),
        ("x = a(::2)", "x = a(:2)"),
        ("x = f(n, kind=8)", "x = f(n, 8)"),
        ("s = 'a b'", "s = 'a  b'"),
        ("s = 'A'", "s = 'a'"),
        ("call f((a))", "call f(a)"),
        ("call f(x=(a))", "call f(x=a)"),
        ("call f(g())", "call f(g)"),
        ("do i = 1, n, -1", "do i = 1, n"),
        ("do i = max(a, b), 1", "do i = max(a, b)"),
        ("real, volatile :: x", "real :: x"),
        ("character(kind=4) :: s", "character(4) :: s"),
        ("use m, only:", "use m"),
        ("10 x = 1", "x = 1"),
        ("!$ x = 1", "x = 1"),
        ("!$omp do private(a) private(b)", "!$omp do private(b)"),
        ("else where", "else"),
        ("10 format(i1, 2x)", "10 format(i12, x)"),
    ],
)
def test_spellings_that_differ(one, other):
    assert not same_meaning(line(one), line(other))


@pytest.mark.usefixtures("warm_loki")
class TestThroughLoki:
    def test_only_changed_statements_are_rewritten(self):
        text = (
            "module m\r\n  private\r\n  integer::n=1 ! count\r\n  public::driver\r\ncontains\r\n"
            "  subroutine driver\r\n\tdouble precision  x,&\r\n   & y\r\n    integer :: old\r\n\r\n"
            "    x=1d0/3 ; y=x\r\n#if 0\r\n  not Fortran\r\n#endif\r\n"
            "    old=n ! \udcb0\r\n    print*,x,y\r\n  end\r\nend"
        )
        changed = assert_same(own("Rename"), {"m.F90": text, **MODULE_MAIN}).files["m.F90"]
        expected = text.replace("integer :: old", "INTEGER :: a_new_and_much_longer_name")
        assert re.sub(" +! ", " ! ", changed) == expected.replace("old=n", "a_new_and_much_longer_name = n")

    @pytest.mark.parametrize(
        "body",
        [
            "double precision :: old, y\nold = 1d0/3\ny = old",
            "complex*16 old\nreal*8 y\nold = 1d0/3\ny = real(old)",
            'character*4 old, y*8\nold = \'abcdefghij\'\ny = old // "e""f" // old',
            "integer, dimension(3) :: y, old(5)\nold = 1\ny = sum(old)",
            "integer, target :: old(3)\ninteger, pointer :: p(:)\nold = [1, 2, 3]\np(0:) => old\ny = p(1)",
            "integer old, y\nallocatable old(:)\nallocate(old(2))\nold = 2\ny = sum(old)",
            "integer old, y\ny = 0\ndo 10 old = 1, 3\ndo 10 j = 1, 2\n10 y = y + j",
            "integer old, y\ny = 0\ndo old = 1, 3\nif (old == 2) goto 30\ny = y + old\n30 end do",
            "character old\nlogical y\nold = 'd'\ny = old == 'D' .or. old == 'd'",
            "integer old, k\ndata old, k / 1, 2 /\ny = old + k",
            "logical old, y\nold = .false.\ny = (old .eqv. old) .and. old",
            "integer old, y\nold = 1\n!$ old = old + 10\ny = old + __LINE__*0",
            "integer old, y\nold = 2\nselect case (old)\ncase default\ny = 9\ncase (1)\ncase (2)\ny = old\nend select",
            "integer old, y\nold = 2\nif (old > 1) y = old + len_trim('" + "a & b! " * 13 + "')",
        ],
    )
    def test_a_shielded_statement_that_the_pass_changes(self, body):
        files = {"d.F90": f"subroutine driver()\n{body}\nprint *, y\nend subroutine driver\n", **MAIN}
        changed = assert_same(own("Rename"), files, flags=("-fopenmp",) if "!$" in body else ()).files["d.F90"]
        assert not re.search(r"\bold\b|loki.offload", changed, re.I)
        assert ("!$ a_new" in changed) == ("!$" in body)

    def test_fixed_form_stays_fixed(self):
        text = (
            "      subroutine driver\nC     note\n      integer old\n      old = 1\n      do 10 i = 1, 2\n"
            "   10 old = old + old + old\n     &  + old\n      k = old\n      print *, k\n      end\n"
        )
        changed = assert_same(own("Rename"), {"d.f": text, **MAIN}).files["d.f"]
        assert changed.startswith("      subroutine driver\nC     note\n")
        assert "old" not in changed

    def test_a_branch_that_a_pass_empties_keeps_its_place(self):
        body = "k = 0\nselect case (k + 2)\ncase (1)\ncall note()\ncase (2)\nk = 20\ncase (3)\nk = 30\nend select"
        text = f"subroutine driver()\n{body}\nif (k > 0) call note()\nprint *, k\nend\nsubroutine note()\nend\n"
        assert "call note" not in assert_same(own("RemoveCalls"), {"d.F90": text, **MAIN}).files["d.F90"].lower()

    def test_several_statements_in_the_place_of_a_one_line_action(self):
        text = (
            "subroutine driver()\nk = 0\nif (k > 0) call note()\nprint *, k\nend\nsubroutine note()\nprint *, 1\nend\n"
        )
        assert assert_same(own("Twice"), {"d.F90": text, **MAIN}).files["d.F90"].lower().count("call note") == 2

    def test_units_that_are_not_needed_are_not_handed_over(self, warm_loki):
        text = f"module m\ncontains\nsubroutine driver()\nold = 1\nprint *, 1\nend subroutine\n{BLOCK}end module\n"
        files = {
            "m.F90": text + BLOCK.replace("other", "third") + MODULE_MAIN["main.F90"],
            "far.F90": "subroutine far\nend",
        }
        changed = assert_same(own("Rename"), files).files["m.F90"]
        assert changed == files["m.F90"].replace("old", "a_new_and_much_longer_name")
        assert list(warm_loki[0]["files"]) == ["m.F90"]

    def test_a_pass_over_modules_sees_all_their_routines(self):
        other = "subroutine other()\nx = 1\ny = 2\nend subroutine\n"
        files = {"m.F90": f"module m\ncontains\n{other}end module\n", "d.F90": "subroutine driver()\nuse m\nend\n"}
        assert "! 2 assignments" in transform_text(own("EveryRoutine"), files, ["driver"]).files["m.F90"]

    def test_a_change_to_a_unit_that_was_held_back_is_refused(self):
        text = f"module m\ncontains\n  subroutine driver()\n  end subroutine\n{BLOCK}end module\n"
        error = refusal_of(own("Sibling"), {"m.F90": text})
        assert (error.code, error.location.line) == ("loki-outside-call-tree", 5)

    @pytest.mark.parametrize(("used", "refused"), [("flag", True), ("n", False)])
    def test_a_misread_declaration_matters_if_its_name_is_used(self, used, refused):
        files = {
            "m.F90": "module m\n  integer :: n\n  integer, volatile :: flag\nend module\n",
            "d.F90": f"subroutine driver()\n  use m, only: {used}\n  old = {used}\nend\n",
        }
        step = LokiStep("loki.transformations", "IdemTransformation", settings=LokiSettings(headers=(Path("m.F90"),)))
        if refused:
            error = refusal_of(step, files)
            assert (error.code, str(error.location)) == ("loki-unfaithful", "m.F90:3:3")
        else:
            assert transform_text(step, files, ["driver"]).files["d.F90"] == files["d.F90"]

    @pytest.mark.parametrize("inline", [False, True])
    def test_a_constant_with_a_value_for_each_build_matters_if_it_is_inlined(self, inline):
        values = "#ifdef A\ninteger, parameter :: n = 4\n#else\ninteger, parameter :: n = 8\n#endif\n"
        files = {"m.F90": f"module m\n{values}end\n", "d.F90": "subroutine driver()\nuse m, only: n\nk = n\nend\n"}
        settings = LokiSettings(headers=(Path("m.F90"),))
        step = LokiStep("loki.transformations", "InlineTransformation", {"inline_constants": inline}, settings=settings)
        if inline:
            assert str(refusal_of(step, files).location) == "m.F90:3:1"
        else:
            assert transform_text(step, files, ["driver"]).files["d.F90"] == files["d.F90"]

    def test_a_construct_opened_outside_a_conditional_and_closed_inside(self):
        text = "subroutine driver()\nk = 1\n#ifdef A\nk = 2\nk = 3\n#endif\nend\n"
        error = refusal_of(own("Wrap"), {"d.F90": text})
        assert (error.code, error.location.line) == ("loki-unfaithful", 3)

    def test_a_routine_after_one_that_trips_the_first_scan(self):
        function = "double precision function third()\nthird = 1d0/3\nend function\n"
        text = (
            f"module m\ncontains\n{function}subroutine driver()\nold = third()\nprint *, third()\nend subroutine\nend\n"
        )
        assert "old" not in assert_same(own("Rename"), {"m.F90": text, **MODULE_MAIN}).files["m.F90"]

    def test_a_callee_that_loki_reads_again_after_a_renaming(self):
        files = {"d.F90": "subroutine driver\ncall kernel\nend\n", "k.F90": "subroutine kernel\nprint *, 1\nend\n"}
        wrap = LokiStep("loki.transformations", "ModuleWrapTransformation", {"module_suffix": "_mod"})
        rename = LokiStep("loki.transformations", "DependencyTransformation", {"suffix": "_x"})
        assert "kernel_x" in assert_same(wrap | rename, {**files, **MAIN}).files["k.F90"]

    def test_a_pass_that_leaves_a_call_without_a_callee(self):
        error = refusal_of(own("CallNothing"), {"d.F90": "subroutine driver()\nk = 1\nend\n"})
        assert (error.code, str(error.location)) == ("loki-failed", "d.F90:1:1")

    def test_a_substitution_tells_strings_apart(self):
        text = "subroutine driver(c)\ncharacter c\nlogical a, b\na = c == 'D'\nb = c == 'd'\nend\n"
        changed = transform_text(own("SettleFirstTest"), {"d.F90": text}, ["driver"]).files["d.F90"]
        assert changed == text.replace("c == 'D'", ".true.")

    def test_renaming_a_module_leaves_no_outline_behind(self):
        kernel = "subroutine kernel()\nprint *, 1\nend subroutine\n"
        files = {
            "d.F90": "subroutine driver()\nuse k_mod, only: kernel\ncall kernel()\nend\n",
            "k.F90": f"module k_mod\nprivate\npublic :: kernel\npublic :: other\ncontains\n{kernel}{BLOCK}end module\n",
        }
        for remove in (False, True):
            options = {"suffix": "_x", "module_suffix": "_mod", "remove_inactive_items": remove}
            step = LokiStep("loki.transformations", "DependencyTransformation", options)
            changed = assert_same(step, {**files, **MAIN}).files["k.F90"]
            assert "k_x_mod" in changed
            assert (BLOCK in changed) != remove

    @pytest.mark.parametrize("factor", ["2", "y"])
    def test_a_statement_function_follows_its_inlined_routine(self, factor):
        kernel = f"subroutine kernel(y)\nreal :: y\nreal :: f, u\nf(u) = u*{factor}\ny = f(y)\nend subroutine\n"
        driver = "subroutine driver()\nreal :: x\nx = 3\n!$loki inline\ncall kernel(x)\nprint *, x\nend subroutine\n"
        files = {"m.F90": f"module m\ncontains\n{driver}{kernel}end module\n", **MODULE_MAIN}
        step = LokiStep("loki.transformations", "InlineTransformation")
        if factor == "y":
            assert "loses the statement function `f`" in refusal_of(step, files).message
        else:
            assert "call kernel" not in assert_same(step, files).files["m.F90"].lower()

    def test_a_driver_that_loki_does_not_find(self):
        error = refusal_of(own("Rename"), {"d.F90": "program driver\nold = 1\nend program\n"})
        assert (error.code, error.location.line) == ("loki-unreadable", 1)

    def test_a_style_applies_to_all_that_was_handed(self):
        text = "subroutine driver()\ndo i=1,2\nk=i\nend do\nend\n"
        changed = transform_text(own("Rename", style="ifs"), {"d.F90": text}, ["driver"]).files["d.F90"]
        assert "SUBROUTINE driver ()\nDO i=1,2\n  k = i\nENDDO\n" in changed
