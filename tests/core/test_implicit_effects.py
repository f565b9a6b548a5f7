"""What Fortran does without naming it: operators, defined assignment, finalisers, reallocation and specifications."""

from pathlib import Path

import pytest

from loki_offload.analysis import Flow, Mode, Project
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.fortran import Assignment, Source

LIBRARY = """
module library
  use iso_fortran_env, only: long => int64
  implicit none
  private
  public :: pair, bound, holder, closing, owner, bag, child, wp, sp, long, pick, sqrt, width, count
  public :: operator(+), operator(*), operator(.eq.), operator(.twice.), operator(.with.), assignment(=)
  integer, parameter :: sp = selected_real_kind(6, 37), wp = selected_real_kind(13, 300)
  integer :: count
  type pair
    real(wp) :: x
  end type
  type bound
    real :: x
  contains
    procedure :: minus, copy
    procedure, pass(b) :: minus_from
    generic :: operator(-) => minus, minus_from
    generic :: assignment(=) => copy
  end type
  type, extends(bound) :: child
  contains
    procedure :: minus => child_minus
  end type
  type holder
    type(bound) :: inner(2)
  end type
  type closing
    integer :: unit
  contains
    final :: close_it
  end type
  type owner
    type(closing), allocatable :: part
  end type
  type bag
    real, allocatable :: v(:)
  end type
  interface operator(+)
    module procedure add, add_real, add_arrays, keep
  end interface
  interface operator(*)
    module procedure scale
  end interface
  interface operator(==)
    module procedure same
  end interface
  interface operator(.twice.)
    module procedure twice
  end interface
  interface operator(.with.)
    module procedure with
  end interface
  interface assignment(=)
    module procedure from_real, from_flag
  end interface
  interface pick
    module procedure pick_single, pick_double, pick_long, pick_vector
  end interface
  interface sqrt
    module procedure root
  end interface
contains
{}
  subroutine close_it(a)
    type(closing), intent(inout) :: a
    count = count - a%unit
  end subroutine
  pure integer function width(n)
    integer, intent(in) :: n
    width = n + count
  end function
end module
"""
PAIR, BOUND = "type(pair)", "class(bound)"
PROCEDURES = {  # the prefix, and the type of each dummy
    "add": (f"elemental {PAIR} function", PAIR, PAIR),
    "add_real": (f"elemental {PAIR} function", PAIR, "real(wp)"),
    "add_arrays": (f"{PAIR} function", f"{PAIR}, dimension(:,:)", f"{PAIR}, dimension(:,:)"),
    "keep": (f"{PAIR} function", PAIR),
    "scale": ("real(wp) function", PAIR, PAIR),
    "same": ("logical function", PAIR, PAIR),
    "twice": (f"{PAIR} function", "real(wp)"),
    "with": ("real(wp) function", PAIR, "logical"),
    "root": (f"{PAIR} function", PAIR),
    "minus": ("real function", BOUND, "real"),
    "child_minus": ("real function", "class(child)", "real"),
    "minus_from": ("real function", "real", BOUND),
    "pick_single": ("integer function", "real(sp)"),
    "pick_double": ("integer function", "real(8)"),
    "pick_long": ("integer function", "integer(long)"),
    "pick_vector": ("integer function", "real(wp), dimension(:)"),
    "from_real": ("elemental subroutine", PAIR, "real(wp)"),
    "from_flag": ("subroutine", "real(wp)", "logical"),
    "copy": ("impure elemental subroutine", BOUND, "type(bound)"),
}
DRIVER = """
subroutine driver(p, q, b, c, h, f, o, g, x, s, v, z, n, l, name)
  {uses}
  implicit none
  type(pair) :: p, q(2,2)
  type(bound) :: b
  class(bound) :: c
  type(holder) :: h(2)
  type(closing) :: f(2)
  type(owner) :: o
  type(bag) :: g(2)
  real(wp) :: x, v(3)
  real(sp) :: s
  real, allocatable :: z(:)
  integer :: n
  logical :: l
  character(:), allocatable :: name
  {statements}
end subroutine
"""


def procedure(name, prefix, *types):
    dummies = "ab"[: len(types)]
    declarations = "".join(f"{spec} :: {dummy}\n" for spec, dummy in zip(types, dummies, strict=True))
    body = {"from_real": "a%x = a%x + b", "copy": "a%x = b%x\ncount = count + 1"}.get(name, "")
    return f"{prefix} {name}({', '.join(dummies)})\n{declarations}{body}\nend {prefix.split()[-1]}\n"


def analysed(statements, uses="use library"):
    library = LIBRARY.format("".join(procedure(name, *parts) for name, parts in PROCEDURES.items()))
    files = {"library.F90": library, "driver.F90": DRIVER.format(uses=uses, statements=statements)}
    project = Project(Sources(Source.from_text(*file) for file in files.items()), Selection.of_drivers(["driver"]))
    return project, project.sources.file(Path("driver.F90")).routines[0]


def callees(statements, **options):
    """The routines that some statements reach, which the effects, the quick search and the call tree must agree on."""
    project, driver = analysed(statements, **options)
    calls = [call for statement in driver.statements for call in project.effects(statement).invocations]
    names = {routine.name for call in calls for routine in call.routines}
    assert names == {routine.name for call in project.summaries.invocations(driver) for routine in call.routines}
    assert names == {item.routine.name for item in project.call_tree.items[driver].callees}
    return " ".join(sorted(names))


def modes(statements):
    project, driver = analysed(statements)
    return {str(variable): mode for variable, mode in project.summary(driver).modes.items()}


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("x = x + 2*v(1) - s", ""),
        ("p = p + p", "add"),
        ("p = +p", "keep"),
        ("p = p + x*2", "add_real"),
        ("p = p + p*p", "add_real scale"),
        ("q = q + p", "add"),
        ("p = q + q", "add_arrays"),
        ("l = p == p", "same"),
        ("if (p .eq. p .and. n == 1) n = 2", "same"),
        ("x = .twice. x * p", "scale twice"),
        ("x = p + p .with. n > 1", "add with"),
        ("s = b - 1.", "minus"),
        ("s = 1. - b", "minus_from"),
        ("s = c - 1.", "child_minus minus"),
        ("v(int(p*p)) = 0", "scale"),
        ("associate (r => p + p)\nx = r*r\nend associate", "add scale"),
        ("select type (c)\ntype is (child)\ns = c - 1.\nend select", "child_minus"),
        ("p = x", "from_real"),
        ("q(:,1) = v(:2)", "from_real"),
        ("x = n > 1", "from_flag"),
        ("p = pair(x)", ""),
        ("b = b", "copy"),
        ("h(1) = h(2)", "copy"),
        ("n = pick(s*2)", "pick_single"),
        ("n = pick(s*x)", "pick_double"),
        ("n = pick(real(n, kind(x)))", "pick_double"),
        ("n = pick(n + 1_long)", "pick_long"),
        ("n = pick(max(v, x))", "pick_vector"),
        ("n = pick([x, x])", "pick_vector"),
        ("n = pick(sum(q%x, dim=1))", "pick_vector"),
        ("n = pick(sum(q%x, q%x > 0))", "pick_double"),
        ("n = pick(1.)", "pick_double pick_single"),  # compiler flags decide
        ("x = sqrt(x)", ""),
        ("p = sqrt(p)", "root"),
        ("f(1) = f(2)", "close_it"),
        ("deallocate(o%part)", "close_it"),
        ("o%part%unit = 1", ""),
        ("type(owner) :: local", "close_it"),
        ("type(owner), save :: local", ""),
        ("type(owner), pointer :: local", ""),
        ("intent(out) :: o", "close_it"),
        ("block\ntype(closing) :: local\nend block", "close_it"),
        ("real :: work(width(n))", "width"),
        ("character(len=width(n)) :: text", "width"),
        ("block\ncharacter :: text*(width(n))\nend block", "width"),
    ],
)
def test_calls_are_found_and_resolved(statements, expected):
    assert callees(statements) == expected


def test_operators_follow_only_lists_and_renames():
    types = "use library, only: pair, bound, child, holder, closing, owner, bag, wp, sp"
    assert callees("l = p == p", uses=f"{types}, operator(.eq.)") == "same"
    assert callees("p = .double. x", uses=f"{types}, operator(.double.) => operator(.twice.)") == "twice"
    assert callees("s = b - 1.\nb = b", uses=types) == "copy minus"


def test_an_operator_without_source_is_unseen():
    project, driver = analysed("x = x .far. x", uses="use library\nuse elsewhere, only: operator(.far.)")
    assert project.summary(driver).unseen


def test_long_and_deep_operations_are_resolved():
    assert callees("p = " + " + &\n".join(["p"] * 600)) == "add"
    assert callees("n = " + "pick(1.*" * 30 + "n" + ")" * 30) == "pick_double pick_single"


def test_a_defined_assignment_has_the_effects_of_its_subroutine():
    assert modes("p = x") == {"p%x": Mode.UPDATE, "x": Mode.READ}
    assert modes("h(1) = h(2)") == {"h": Mode.UPDATE, "count": Mode.UPDATE}
    assert modes("type(closing) :: local") == {"count": Mode.UPDATE}


@pytest.mark.parametrize(
    ("statement", "reallocates"),
    [
        ("z = v", True),
        ("z = 2*s", False),
        ("z(:) = v", False),
        ("where (v > 0) z = v", False),
        ("associate (y => z)\ny = v\nend associate", False),
        ("g(1)%v = v", True),
        ("g(1) = g(2)", True),
        ("name = 'text'", True),
        ("name(:) = 'text'", False),
    ],
)
@pytest.mark.parametrize("uses", ["use library", "use library, only: bag, wp"])
def test_allocation_by_assignment(statement, reallocates, uses):
    project, driver = analysed(statement, uses)
    direct = project.effects(next(driver.find(Assignment))).accesses[0].mode
    assert direct == (Mode.WRITE | Mode.REALLOCATE if reallocates else Mode.WRITE)
    assert any(mode & Mode.REALLOCATE for mode in project.summary(driver).modes.values()) == reallocates


def test_specifications_read_their_variables():
    assert modes("character(len=n) :: text") == {"n": Mode.READ}
    assert modes("real :: work(size(v), width(n))").keys() == {"v", "n", "count"}
    assert modes("block\ncharacter :: text(size(v))*(n)\nend block") == {"v": Mode.INQUIRE, "n": Mode.READ}


@pytest.mark.parametrize(
    ("value", "change", "is_steady"),
    [("size(z)", "z = 1", True), ("size(z)", "z = v", False), ("p*p", "count = 1", False), ("x*x", "count = 1", True)],
)
def test_what_keeps_its_value(value, change, is_steady):
    project, driver = analysed(f"x = {value}\n{change}")
    asking, changing = driver.find(Assignment)
    assert Flow(driver, project).is_steady(asking.value, [changing]) == is_steady


@pytest.mark.parametrize("statement", ["flush(unit=n)", "close(unit=n)", "inquire(unit=n)", "write(6, pos=n) 1"])
def test_specifiers_that_are_only_read(statement):
    assert modes(statement)["n"] == Mode.READ


@pytest.mark.parametrize("specifier", ["form", "access", "action"])
def test_inquire_sets_what_open_reads(specifier):
    assert modes(f"open(6, {specifier}=name)")["name"] == Mode.READ
    assert modes(f"inquire(6, {specifier}=name)")["name"] & Mode.WRITE
