"""The pointers that stand for members in OpenMP must compile and be safe wherever the members were."""

import pytest

from loki_offload import Offload, Scc
from support import INTEL_DEVICE, OPENMP, PLAIN, assert_same, run_fortran, transformed
from support.columns import driver, program

TYPES = """
module types
  use kinds, only: wp
  private
  integer, parameter :: own_kind = kind(1d0)
  type, public :: species_type
    real(wp), allocatable :: rates(:)
  end type
  type, public :: settings_type
    real(own_kind) :: fixed(3) = [4, 5, 6]
    real(own_kind), allocatable :: table(:,:)
    type(species_type) :: first
    type(species_type), allocatable :: species(:)
  end type
  type hidden_type
    real(wp), allocatable :: values(:)
  end type
  type(hidden_type), public :: hidden
  public :: make
contains
  subroutine make(s)
    type(settings_type), intent(out) :: s
    s%table = reshape([1, 2, 3, 4, 5, 6], [2, 3])
    s%first%rates = [7, 8, 9]
    s%species = [s%first, s%first]
    hidden%values = [2, 3]
  end subroutine
end module
"""
CHEMISTRY = """
#ifdef CHEMISTRY
module chemistry
  integer, parameter :: rk = kind(1d0)
  type chemistry_type
    real(rk), allocatable :: rates(:)
  end type
  type(chemistry_type) :: shared
end module
#endif
"""


def taking(name, dummy, body):
    return f"""
subroutine {name}(kidia, kfdia, klon, ps, s)
  use types
  integer, intent(in) :: kidia, kfdia, klon
  real(wp), intent(inout) :: ps(klon)
  {dummy}
  integer :: jl, js
  {body}
end subroutine
"""


def adding(value):
    return f"do jl = kidia, kfdia\nps(jl) = 2 * ps(jl) + {value}\nend do"


def call(name, actual):
    return f"call {name}(1, icend, nproma, ps(:,ibl), {actual})"


def handing(actual):
    return f"call add_last(kidia, kfdia, klon, ps, {actual})"


def only_with_chemistry(text):
    return f"\n#ifdef CHEMISTRY\n{text}\n#endif\n"


SETTINGS = "type(settings_type), intent(in) :: s"
KERNELS = [
    taking("add_last", "real(wp), intent(in) :: s(2)", adding("s(2)")),
    taking("add_rate", "type(species_type), intent(in) :: s", adding("s%rates(2)")),
    taking(
        "hand_on", SETTINGS, f"{handing('s%table(1,2)')}\ndo js = 1, 2\n{handing('s%species(js)%rates(js)')}\nend do"
    ),
    taking("two_ways", SETTINGS, "js = 2\n" + adding("rate_of(s%first) + rate_of(s%species(js))")),
    "real(wp) function rate_of(one)\nuse types\ntype(species_type), intent(in) :: one\nrate_of = one%rates(1)\nend\n",
]
DRIVERS = {
    "elements_for_arrays": {
        "body": "\n".join([call("add_last", "s%table(1,3)"), call("add_last", "s%fixed(2)"), call("hand_on", "s")])
    },
    "tracer_switched_off": {
        "body": f"if (ozone > 0) {call('add_rate', 's%species(ozone)')}\n"
        f"if (size(s%species, dim=1) > 2) {call('add_rate', 's%species(3)')}\n{call('add_rate', 's%species(1)')}",
        "own": "integer :: ozone = -9",
    },
    "private_type": {"body": "ps(1,ibl) = hidden%values(2)"},
    "in_some_builds": {
        "body": only_with_chemistry("ps(1,ibl) = own%rates(1) + shared%rates(1)") + call("add_rate", "s%first"),
        "uses": only_with_chemistry("use chemistry, only: chemistry_type, shared"),
        "own": only_with_chemistry("type(chemistry_type) :: own"),
    },
    "twin_of_a_twin": {"body": call("two_ways", "s")},
}


def sources(names):
    drivers = {
        name: driver(
            name,
            DRIVERS[name]["body"],
            uses=f"use types\n{DRIVERS[name].get('uses', '')}",
            declarations=f"type(settings_type) :: s\n{DRIVERS[name].get('own', '')}\ncall make(s)",
        )
        for name in names
    }
    return program(KERNELS, drivers, extra={"types.F90": TYPES, "chemistry.F90": CHEMISTRY})


@pytest.mark.parametrize(
    ("pipeline", "toolchains"),
    [(Scc, [PLAIN, OPENMP]), (Scc, [INTEL_DEVICE]), (Offload, [PLAIN, OPENMP])],
    ids=["scc", "intel", "offload"],
)
def test_results_are_the_same(pipeline, toolchains):
    checked = assert_same(pipeline(directive="openmp"), sources(DRIVERS), DRIVERS, toolchains=toolchains, emulate=True)
    assert not checked.warnings


def test_a_renamed_module_may_take_the_types_from_its_original():
    files = sources(["elements_for_arrays"]) | {"host.F90": "subroutine host\nuse types\nend subroutine\n"}
    result = transformed(Scc(directive="openmp", suffix="_gpu"), files, ["elements_for_arrays"])
    assert [warning.code for warning in result.warnings] == ["needs-original"]
    both = {**result.files, "original.F90": files["types.F90"]}
    assert run_fortran(both, OPENMP).stdout == run_fortran(files).stdout
