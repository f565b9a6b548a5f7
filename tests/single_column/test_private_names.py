"""A private name that a kernel needs is made public, which must change the meaning of no other name."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import assert_same, refusal_of, transformed
from support.columns import ARGUMENTS, CALL, driver, kernel, program
from support.replaying import Builds


def library(name, value):
    adding = kernel(f"add_{name}", "ps(kidia:kfdia) = 2 * ps(kidia:kfdia) + gain")
    return f"module {name}\nuse kinds, only: wp\nreal(wp), private :: gain = {value}\ncontains\n{adding}end module\n"


def model(uses="use lib", calls=("lib",), host=""):
    forwarding = kernel("forward", "\n".join(f"call add_{each}({ARGUMENTS})" for each in calls), uses=uses)
    extra = {
        "lib.F90": library("lib", 3),
        "rival.F90": library("rival", 5),
        "front.F90": "module front\nuse lib\nend module\n",
        "other.F90": "module other\nreal :: gain\ncontains\nsubroutine set(gain)\nend subroutine\nend module\n",
        "outer.h": "include 'inner.h'\n",
        "inner.h": "gain = 1\n",
    }
    drivers = {"driver": driver("driver", f"call forward{CALL}", uses=uses)}
    return program([forwarding], drivers, extra=extra | ({"host.F90": host} if host else {}))


@pytest.mark.parametrize(
    ("uses", "calls"), [("use lib", ["lib"]), ("use front", ["lib"]), ("use front\nuse rival", ["rival", "lib"])]
)
def test_the_routines_that_hand_it_on_may_use_the_whole_module(uses, calls):
    assert_same(Scc(), model(uses, calls), emulate=True)


CLASHING = {
    "a local": "subroutine host\nuse lib\nreal :: gain\nend\n",
    "an implicit local": "subroutine host\nuse front\ngain = 1\nend\n",
    "a host's variable": "module host\nreal :: gain\ncontains\nsubroutine s\nuse lib\ngain = 1\nend subroutine\nend\n",
    "another module's": "subroutine host\nuse lib\nuse other\ngain = 1\nend\n",
    "a counter": "subroutine host\nuse lib\nprint *, (0, gain = 1, 2)\nend\n",
    "an included one": "subroutine host\nuse lib\ninclude 'outer.h'\nend\n",
    "a renamed one": "module both\nuse lib\nuse other\nend\nsubroutine host\nuse both, only: g => gain\nend\n",
}
HARMLESS = {
    "only": "subroutine host\nuse lib, only: add_lib\nreal :: gain\ngain = 1\nend\n",
    "no use": "subroutine host\nreal :: gain\ngain = 1\nend\n",
    "an inner local": "module host\nuse lib\ncontains\nsubroutine s\nreal :: gain\ngain = 1\nend subroutine\nend\n",
    "an inner import": "module host\nuse lib\ncontains\nsubroutine s\nuse other, only: gain\nend subroutine\nend\n",
    "a component": "subroutine host\nuse lib\ntype t\nreal :: gain\nend type\ntype(t) :: x\nx%gain = 1\nend\n",
    "a keyword": "subroutine host\nuse lib\nuse other, only: set\ncall set(gain=1.)\nend\n",
    "an associate name": "subroutine host(a)\nuse lib\nassociate(gain => a)\ngain = 1\nend associate\nend\n",
    "an inner dummy": "module host\nuse lib\ncontains\nsubroutine s(gain)\nend subroutine\nend\n",
    "an inner use": "module host\nuse lib\ncontains\nsubroutine s\nuse other\ngain = 1\nend subroutine\nend\n",
    "an internal routine": "module host\nuse lib\ncontains\nsubroutine s\ncall gain\ncontains\n"
    "subroutine gain\nend subroutine\nend subroutine\nend\n",
    "a binding": "module host\nuse lib\nuse other, only: set\ntype t\ncontains\nprocedure, nopass :: gain => set\n"
    "end type\nend\n",
    "a common block": "subroutine host\nuse lib\ncommon /gain/ x\nend\n",
    "a remark": "subroutine host\nuse lib\nprint *, 'gain' ! gain\nend\n",
}


@pytest.mark.parametrize("kind", CLASHING)
def test_a_clash_outside_the_call_tree_is_refused(kind):
    error = refusal_of(Scc(), model(host=CLASHING[kind]))
    assert (error.code, error.location.path.name) == ("hidden-name", "inner.h" if "include" in kind else "host.F90")


@pytest.mark.parametrize("kind", HARMLESS)
def test_the_same_name_elsewhere_is_no_clash(kind):
    assert_same(Scc(), model(host=HARMLESS[kind]))


def test_a_clash_that_an_edit_brings_is_found():
    builds = Builds(Scc())
    builds.build(model(host=HARMLESS["only"]))
    (error,) = builds.checked(model(host=CLASHING["a local"]))
    assert error.code == "hidden-name"


def test_a_name_in_generated_code_is_not_captured():
    drivers = {
        "first": driver("first", f"call add_open{CALL}", uses="use lib"),
        "second": driver("second", f"call add_lib{CALL}", uses="use lib"),
    }
    extra = {"lib.F90": library("lib", 3), "open.F90": library("open", 5).replace(", private", "")}
    files = program([], drivers, module="use open", extra=extra)
    assert_same(Scc(), files, ["first"])
    error = refusal_of(Scc(), files, list(drivers))
    assert (error.code, error.location.text.startswith("subroutine first")) == ("hidden-name", True)


def test_two_modules_of_one_name_outside_the_call_tree_do_not_matter():
    twice = {f"comm{each}.F90": f"module comm\ninteger :: i{each}\nend\n" for each in (1, 2)}
    files = model(host="subroutine host\nuse comm\ngain = 1\nend\n") | twice
    assert "public :: gain" in transformed(Scc(), files).files["lib.F90"]
