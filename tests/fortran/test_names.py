"""Names are resolved as a compiler would, and summaries say what callees do."""

import pytest

from loki_offload.analysis import Mode, NameMaker, Project
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import Source

WRITERS = """
module low
  private
  public :: fill, look
  interface fill
    module procedure fill_real, fill_integer
  end interface
contains
  subroutine fill_real(a)
    real :: a(:)
    a(1) = 0
  end
  subroutine fill_integer(a)
    integer :: a(:)
    if (a(1) > 0) stop
  end
  subroutine look(a)
    real :: a(:)
    if (a(1) > 0) stop
  end
end module
module high
  use low, put => fill
end module
"""


def analysed(text, **headers):
    sources = Sources(
        [Source.from_text("a.F90", text)], headers=[Source.from_text(f"{n}.h", t) for n, t in headers.items()]
    )
    project = Project(sources, Selection.of_drivers(["s"], strict=False))
    return project, project.call_tree.with_role("driver")[0]


def modes(text, **headers):
    project, routine = analysed(text, **headers)
    return {str(variable): mode & Mode.UPDATE for variable, mode in project.summary(routine).modes.items()}


def test_generic_through_rename_and_reexport():
    found = modes(
        f"{WRITERS}\nsubroutine s(x, k)\nuse high, only: set => put\n"
        "real x(2)\ninteger k(2)\ncall set(x)\ncall set(k)\nend"
    )
    assert found == {"x": Mode.WRITE, "k": Mode.READ}


def test_a_private_name_is_not_seen():
    assert modes(f"{WRITERS}\nsubroutine s(k)\nuse high\ninteger k(2)\ncall fill_integer(k)\nend") == {"k": Mode.UPDATE}


def test_a_name_from_either_preprocessor_branch():
    uses = "#ifdef A\nuse low, only: go => look\n#else\nuse low, only: go => fill\n#endif"
    assert modes(f"{WRITERS}\nsubroutine s(x)\n{uses}\nreal x(2)\ncall go(x)\nend") == {"x": Mode.UPDATE}


def test_an_included_interface_gives_the_intents():
    header = "interface\nsubroutine k(a, b)\nreal, intent(in) :: a(2)\nreal b(2)\nend\nend interface\ninclude 'k.h'"
    found = modes('subroutine s(x, y)\nreal x(2), y(2)\n#include "k.h"\ncall k(x, y)\nend', k=header)
    assert found == {"x": Mode.READ, "y": Mode.UPDATE}


def test_members_through_associate_inheritance_and_a_passed_object():
    text = """
    module m
      type inner
        real :: a, b
      contains
        procedure, pass(me) :: set
      end type
      type, extends(inner) :: child
      end type
      type outer
        type(child) :: list(2)
      end type
    contains
      subroutine set(v, me)
        class(inner) :: me
        me%a = v
      end
      subroutine s(o)
        type(outer) :: o
        associate(second => o%list(2))
          call second%set(second%inner%b)
        end associate
      end
    end module"""
    assert {name: mode for name, mode in modes(text).items() if mode} == {"o%list%a": Mode.WRITE, "o%list%b": Mode.READ}


@pytest.mark.parametrize(
    ("body", "mode"),
    [
        ("read(*, *) (x(i), i = 1, 2)", Mode.UPDATE),
        ("print *, x", Mode.READ),
        ("k = size(x)", Mode.NONE),
        ("call unseen((x))", Mode.READ),
        ("call random_number(x)", Mode.UPDATE),
        ("namelist /n/ x\nread(5, nml=n)", Mode.UPDATE),
        ("block\nreal x(2)\nx = 0\nend block\nk = x(1)", Mode.READ),
        ("real f\nf(v) = 2 * v\nk = f(x(1))", Mode.READ),
        ("call inner\ncontains\nsubroutine inner\nx(1) = 0\nend", Mode.WRITE),
        ("#define FIRST x(1)\nFIRST = 0", Mode.UPDATE),
        ("x(1) = = 0", Mode.UPDATE),
        ("include 'lost.h'", Mode.UPDATE),
        ("!$ x(1) = 0", Mode.WRITE),
    ],
)
def test_what_a_statement_does(body, mode):
    assert modes(f"subroutine s(x)\nreal x(2)\n{body}\nend")["x"] == mode


@pytest.mark.parametrize(
    ("opening", "closing"),
    [("associate(o => selected)", "end associate"), ("select type(o => selected)\ntype is (child)", "end select")],
)
def test_a_type_bound_function_behind_a_construct_name(opening, closing):
    types = "type t\ncontains\nprocedure, nopass :: f\nend type\ntype, extends(t) :: child\nend type"
    function = "real function f(x)\nreal :: x(2)\nx(1) = 0\nf = 0\nend"
    caller = f"subroutine s(selected, x)\nclass(t) :: selected\nreal :: x(2)\n{opening}\ny = o%f(x)\n{closing}\nend"
    assert modes(f"module m\n{types}\ncontains\n{function}\n{caller}\nend")["x"] == Mode.WRITE


def test_long_chains_of_modules_and_calls():
    modules = "module m0\nreal :: g\nend\n" + "".join(f"module m{n + 1}\nuse m{n}\nend\n" for n in range(1500))
    calls = "".join(f"subroutine s{n or ''}\ncall s{n + 1}\nend\n" for n in range(1500))
    assert modes(f"{modules}{calls}subroutine s1500\nuse m1500\ng = 0\nend") == {"g": Mode.WRITE}


def test_two_modules_of_one_name():
    texts = {
        "a.F90": "module m\nreal a\nend",
        "b.F90": "module m\nreal b\nend",
        "c.F90": "subroutine s\nuse m\ncall k(a)\nend",
    }
    project = Project(Sources(Source.from_text(*each) for each in texts.items()), Selection.of_drivers(["s"]))
    with pytest.raises(Refusal, match=r"(?s)c.F90:2:1: error\[ambiguous-module\].*a.F90:1.*b.F90:1"):
        project.summary(project.call_tree.with_role("driver")[0])


def test_new_names_are_unique_and_short_enough():
    project, routine = analysed("module m\nreal :: z\nend\nsubroutine s\nuse m\nreal y\nend")
    new_name = NameMaker(routine, project)
    names = [new_name(wish) for wish in ("y", "Z", "a%b(1)", "w" * 70, "w" * 71)]
    assert names == ["y_2", "z_2", "a_b_1", "w" * 63, "w" * 61 + "_2"]


@pytest.mark.parametrize(
    ("name", "text", "is_candidate"),
    [
        ("user.F90", "  ! What it reads of module tuning\nend\n", False),
        ("own.F90", "! A remark\nmodule tuning ! and another\nend\n", True),
        ("with_openmp.F90", "!$ module tuning\n!$ end\n", True),
        ("continued.F", "      pure\n     ! subroutine tuning\n      end\n", True),
    ],
)
def test_a_comment_line_has_no_file_parsed_for_a_name(name, text, is_candidate):
    assert bool(Sources([Source.from_text(name, text)]).candidates("tuning")) == is_candidate
