"""PassMembers: kernels get the members that they use, and every program prints what it did."""

import re
from dataclasses import dataclass

import pytest

from loki_offload.analysis import data_regions
from loki_offload.fortran import Keyword
from loki_offload.transformations.members import PassMembers
from support import assert_same, transformed


@dataclass(frozen=True)
class PassAll(PassMembers):
    def objects(self, driver, context):
        statements = (statement for region in data_regions(driver, context.project) for statement in region.statements)
        calls = (call for statement in statements for call in context.project.effects(statement).invocations)
        given = (actual for call in calls for target in call.targets for actual in target.arguments.values())
        return [actual.value if isinstance(actual, Keyword) else actual for actual in given]


TYPES = """\
module types
  implicit none
  private
  integer, parameter :: wp = kind(1d0), nspecies = 2
  type, public :: plain
    real(wp) :: scale = 3
  end type
  type, public :: cloud
    real(wp) :: rate = 2, table(0:nspecies) = [1, 2, 3]
    real(wp), allocatable :: limits(:)
  end type
  type, public :: model
    integer :: n = 2, count = 0
    character(len=3) :: label = 'abc'
    real(wp), pointer :: p(:) => null(), missing(:) => null()
    type(cloud) :: inner, species(nspecies)
    type(cloud), pointer :: lent => null(), never => null()
    type(plain) :: constants
  end type
end module
"""
MAIN = """\
program main
  use types
  use driver_mod
  use kernels
  implicit none
  type(model) :: m
  real(8) :: x(40)
  allocate(m%p(0:3), m%inner%limits(-1:1), m%lent)
  m%p = [1, 2, 3, 4]
  m%inner%limits = [5, 6, 7]
  m%species(1)%limits = [8, 9]
  m%species(2)%limits = [10, 11]
  m%lent%limits = [12]
  x = 0
  call driver(m, x)
  {host}
  print *, x, m%p, m%count, m%inner%rate
end program
"""


def program(calls, kernels, host="", specification="", uses="use kernels"):
    driver = (
        f"module driver_mod\nuse types\n{uses}\ncontains\nsubroutine driver(m, x)\ntype(model) :: m\nreal(8) :: x(40)\n"
        f"!$loki data\n{calls}\n!$loki end data\nend subroutine\nend module\n"
    )
    module = f"module kernels\nuse types\nimplicit none\n{specification}\ncontains\n{kernels}\nend module\n"
    return {"types.F90": TYPES, "kernels.F90": module, "driver.F90": driver, "main.F90": MAIN.format(host=host)}


def kernel(name, body, dummy="type(model) :: o", arguments="o, y", prefix=""):
    return f"{prefix}subroutine {name}({arguments})\n{dummy}\nreal(8), intent(inout) :: y\n{body}\nend subroutine\n"


CLOUD = kernel("of_cloud", "y = y + o%limits(1) * o%rate + o%table(0)", "type(cloud), intent(in) :: o")
TAKEN_APART = {
    "bounds": kernel("bounds", "y = o%p(0) + lbound(o%inner%limits, 1) + o%constants%scale + len(o%label)"),
    "writes": kernel("writes", "o%count = o%count + 1\no%p(o%n) = 9\no%inner%rate = 7\ny = 1"),
    "null_member": kernel("null_member", "y = 1\nif (associated(o%missing)) y = o%missing(1)"),
    "deeper": kernel("deeper", "call of_cloud(o%inner, y)\ncall of_cloud(y=y, o=o%species(2))\ncall bounds(o, y)"),
    "unused": kernel("unused", "y = 4"),
    "declares": kernel("declares", "real(8) :: z(o%n, size(o%p))\ny = size(z)"),
    "associates": kernel(
        "associates",
        "associate(a => o, q => o%p)\nassociate(c => a%inner)\ny = q(0) + c%rate + a%n\ncall of_cloud(c, y)\n"
        "end associate\nend associate",
    ),
    "internal": kernel(
        "internal",
        "type(cloud) :: own\nown%limits = [3]\ncall part(o%inner)\ncall part(own)\ncontains\nsubroutine part(c)\n"
        "type(cloud) :: c\ny = y + c%limits(1) + o%n\nend subroutine",
    ),
    "functions": kernel("functions", "y = rate_of(o%inner) + twice(rate_of(o%species(1)), o)")
    + "pure real(8) function rate_of(c)\ntype(cloud), intent(in) :: c\nrate_of = c%rate + c%limits(1)\nend function\n"
    + "real(8) function twice(z, o)\nreal(8) :: z\nclass(model) :: o\ntwice = z * o%n\nend function\n",
    "recurs": kernel("recurs", "y = y + o%p(1)\nif (y < 9) call recurs(o, y)", prefix="recursive "),
    "attributes": kernel("attributes", "y = o%p(1)", "type(model) o\nintent(in) :: o\ntarget o"),
    "asks": kernel("asks", "y = merge(1, 2, associated(o%lent)) + merge(4, 8, associated(o%never))"),
    "leaves_out": kernel("leaves_out", "call maybe(y, o)\ncall maybe(y, o, o%inner)\ncall maybe(y, o, o%never)")
    + kernel(
        "maybe", "y = o%n * y + merge(1, 0, present(c))", "type(model) :: o\ntype(cloud), optional :: c", "y, o, c"
    ),
}
PARTLY = {
    "loops": kernel("loops", "integer :: j\ndo j = 1, o%n\ncall of_cloud(o%species(j), y)\nend do\ny = y + o%p(1)"),
    "guards": kernel("guards", "y = o%lent%limits(1)\nif (o%n > 5) call of_cloud(o%never, y)"),
    "copies": kernel("copies", "type(cloud) :: own\nown = o%inner\no%inner%rate = 1\ny = own%rate + o%inner%rate"),
}


def calls_of(names):
    return "\n".join(f"call {name}(m, x({place}))" for place, name in enumerate(names, 1))


def test_kernels_get_the_members_that_they_use():
    files = assert_same(PassAll(), program(calls_of(TAKEN_APART), CLOUD + "".join(TAKEN_APART.values()))).files
    assert "call bounds(m%constants, m%inner%limits, m%label, m%p, x(1))" in files["driver.F90"]
    assert not re.search(r"\(m,", files["driver.F90"].partition("!$loki data")[2])
    assert not re.search(r"(type|class)\(model\)", files["kernels.F90"])
    assert "_members" not in files["kernels.F90"]
    assert files["types.F90"] == TYPES


def test_what_cannot_be_entered_is_passed_as_an_object():
    driver = assert_same(PassAll(), program(calls_of(PARTLY), CLOUD + "".join(PARTLY.values()))).files["driver.F90"]
    assert "call loops(m%n, m%p, m%species, x(1))" in driver
    assert "call guards(m%lent, m%n, m%never, x(2))" in driver
    assert "call copies(m%inner, x(3))" in driver


def test_host_callers_keep_the_originals():
    kernels = CLOUD + TAKEN_APART["bounds"] + TAKEN_APART["deeper"] + TAKEN_APART["writes"]
    specification = "private\npublic :: deeper, any_of\ninterface any_of\nmodule procedure writes\nend interface"
    files = program("call deeper(m, x(1))\ncall any_of(m, x(2))", kernels, "call deeper(m, x(3))", specification)
    text = assert_same(PassAll(), files).files["kernels.F90"]
    assert all(original in text for original in (CLOUD, TAKEN_APART["bounds"], TAKEN_APART["deeper"]))
    assert re.findall(r"end subroutine (\w+)_members", text) == ["of_cloud", "bounds", "deeper", "writes"]


def test_external_kernels_get_twins_in_modules():
    outer = kernel("outer", "call inner(o%inner, y)\ny = y + o%p(0)", "use types\ntype(model) :: o")
    inner = kernel("inner", "y = o%limits(-1)", "use types\ntype(cloud) :: o")
    files = program("call outer(m, x(1))", CLOUD, "call outer(m, x(2))") | {"external.F90": outer + inner}
    assert "call outer_members(m%inner%limits, m%p, x(1))" in assert_same(PassAll(), files).files["driver.F90"]


def test_a_binding_becomes_a_direct_call():
    specification = "type, extends(cloud) :: rain\ncontains\nprocedure, pass(o) :: fall\nend type"
    kernels = kernel("fall", "y = o%limits(1) + o%rate", "class(rain) :: o", "y, o")
    calls = "block\ntype(rain) :: r\nr%limits = [4]\ncall r%fall(x(1))\nend block"
    driver = assert_same(PassAll(), program(calls, kernels, specification=specification)).files["driver.F90"]
    assert "call fall_members(x(1), r%limits, r%rate)" in driver


@pytest.mark.parametrize(
    "whole",
    [
        kernel("k", "y = o%p(0)", "type(model), intent(out) :: o"),
        kernel("k", "integer :: calls = 0\ncalls = calls + 1\ny = o%p(0) * calls"),
        kernel("k", "select type (o)\ntype is (model)\ny = o%p(0)\nend select", "class(model) :: o"),
        kernel("k", "y = FIRST", "#define FIRST o%p(0)\ntype(model) :: o"),
        kernel("k", "y = o%p(0)", "type(model), intent(in) :: o", prefix="elemental "),
    ],
)
def test_a_kernel_that_needs_its_object_is_left_alone(whole):
    files = program("call k(m, x(1))", whole)
    assert transformed(PassAll(), files).files == files
