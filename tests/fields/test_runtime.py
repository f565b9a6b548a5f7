"""The driver stays short, as a module in its own file does the checking."""

import re

import pytest

from loki_offload import DataOffload, Dimension, FieldOffload, Pipeline, PragmaModel, SccField
from support import assert_same, transformed
from support.drivers import block_loop, program, region

GROUPS = ("state_type",)
DIMENSIONS = {"horizontal": Dimension(indices=("jl",), sizes=("klon", "nproma"))}
TWO_GROUPS = """
call st%update_view(ibl)
call tend%update_view(ibl)
call kernel(nproma, nlev, st%t, st%q)
call kernel(nproma, nlev, tend%t, tend%q)
"""
FIELDS = ["st%f_t", "tend%f_t", "st%f_q", "tend%f_q"]


def around_the_region(pipeline):
    """The statements of the driver before and after its one data region."""
    files = program(block_loop(TWO_GROUPS))
    checked = assert_same(pipeline, files, emulate=True)
    assert checked.files.keys() == files.keys()
    driver = re.sub(r"&\n\s*(!\$acc )?& ", "", checked.files["driver.F90"].partition("subroutine driver")[2])
    before, _, after = re.split(r"!\$acc (?:end )?data", driver)
    return before.splitlines(), after.splitlines()


def test_field_api_moves_each_field_in_one_line_each_way():
    before, after = around_the_region(FieldOffload(GROUPS) | DataOffload())
    for field in FIELDS:
        (fetch,), (sync,) = ([line for line in lines if field in line] for lines in (before, after))
        assert f"call {field}%get_device_data_" in fetch and f"call {field}%sync_host_" in sync


def test_directives_take_one_line_for_each_field():
    before, after = around_the_region(FieldOffload(GROUPS, transfers="directives") | DataOffload())
    assert [sum(field in line for line in before + after) for field in FIELDS] == [1] * len(FIELDS)


@pytest.mark.parametrize("name", ["loki_fetch_3rb", "loki_upload", "loki_release_all"])
def test_a_kernel_that_is_named_like_the_runtime_is_a_kernel(name):
    files = program(block_loop(TWO_GROUPS))
    files = {file: re.sub(r"\bkernel\b", name, text) for file, text in files.items()}
    checked = assert_same(SccField(field_group_types=GROUPS), files, emulate=True, dimensions=DIMENSIONS)
    assert "!$acc routine" in checked.files["kernel.F90"]


def test_module_data_stays_on_the_device_while_fields_are_fetched():
    weigh = "subroutine weigh(pq)\nreal(kind=jprb) :: pq(:,:)\npq = pq * weights(2)\nend subroutine"
    loop = "do ibl = 1, nblk\ncall st%update_view(ibl)\ncall weigh(st%q)\nend do"
    files = program(region(loop, "do jk = 1, 3", "end do"), weigh, "real(kind=jprb) :: weights(2) = 2")
    driver = assert_same(FieldOffload(GROUPS) | DataOffload(), files, emulate=True).files["driver.F90"]
    assert driver.index("copyin(weights)") < driver.index("do jk")


def test_directives_may_be_lowered_more_than_once():
    steps = [FieldOffload(GROUPS, transfers="directives"), DataOffload()]
    files = program(block_loop(TWO_GROUPS))
    twice = assert_same(Pipeline([*steps, PragmaModel(), FieldOffload(GROUPS), PragmaModel()]), files, emulate=True)
    assert twice.files == transformed(Pipeline(steps), files).files


HEADER = "use parkind1\nuse state_mod\nuse sample_mod, only: nproma, nlev\nuse kernel_mod\n"
SIGNATURE = """\
subroutine {}(nblk, st, tend, pt, pq)
integer :: nblk
type(state_type) :: st, tend
real(kind=jprb) :: pt(nproma, nlev, 3), pq(nproma, nlev, 3)
"""
DRIVER, FURTHER = SIGNATURE.format("driver"), SIGNATURE.format("further")
WORK = f"integer :: ibl\n{block_loop(TWO_GROUPS)}\n"
ON, END = "call further(nblk, st, tend, pt, pq)\n", "end subroutine\n"
MODULE = f"module driver_mod\n{HEADER}{{}}end module\n"
INTERFACE = f"interface\nmodule {DRIVER}{END}end interface\n"
EXTERNAL = FURTHER.replace("\n", f"\n{HEADER}", 1) + WORK + END
FIXED = "".join(f"{line}\n" if line[0] == "!" else f"      {line}\n" for line in EXTERNAL.splitlines())
CALLER = MODULE.format(f"contains\n{DRIVER}{ON}{END}")
PLACES = {
    "internal": (
        ["further"],
        {"driver.F90": MODULE.format(f"contains\n{DRIVER}{ON}contains\n{FURTHER}{WORK}{END}{END}")},
    ),
    "two in a module": (
        ["driver", "further"],
        {"driver.F90": MODULE.format(f"contains\n{DRIVER}{WORK}{ON}{END}{FURTHER}{WORK}{END}")},
    ),
    "submodule": (
        ["driver"],
        {
            "driver.F90": MODULE.format(INTERFACE),
            "body.F90": f"submodule (driver_mod) body\ncontains\nmodule procedure driver\n{WORK}end\nend submodule\n",
        },
    ),
    "two in a file": (
        ["driver", "further"],
        {"driver.F90": MODULE.format(f"contains\n{DRIVER}{WORK}{ON}{END}") + EXTERNAL},
    ),
    "fixed form": (["further"], {"driver.F90": CALLER, "further.F": FIXED}),
}


@pytest.mark.parametrize(("drivers", "files"), PLACES.values(), ids=PLACES)
def test_the_module_finds_a_place_before_any_driver(drivers, files):
    pipeline = FieldOffload(GROUPS, transfers="directives") | DataOffload()
    checked = assert_same(pipeline, program("") | files, drivers, emulate=True)
    assert sum(text.count("!$acc data") for text in checked.files.values()) == len(drivers)
