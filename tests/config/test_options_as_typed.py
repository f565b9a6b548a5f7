"""Options for the time step and for launches, from a user's files to the generated text."""

from pathlib import Path

import pytest

DRIVER = """\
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
"""
KERNEL = """\
subroutine warm(n, t)
  integer, intent(in) :: n
  real, intent(inout) :: t(n)
  integer :: jl
  do jl = 1, n
    t(jl) = 2*t(jl) + 1
  end do
end subroutine warm
"""
MAIN = """\
program main
  real :: t(4, 3)
  t = 1
  do k = 1, 3
    call driver(4, 3, t)
    call other(4, 3, t)
  end do
  print *, t
end
"""
HEAD = "default: {role: kernel, expand: true}\ndimensions: {horizontal: {size: n, index: jl}}\n"


@pytest.fixture
def model(work):
    other = DRIVER.replace("driver", "other")
    work.write({"src/driver.F90": DRIVER, "src/other.F90": other, "src/warm.F90": KERNEL, "src/main.F90": MAIN})

    def convert(step="scc", keys="", more=""):
        routines = f"routines: {{driver: {{role: driver, {keys}}}, other: {{role: driver}}}}\n"
        work.write({"config.yaml": f"{HEAD}{routines}pipelines: {{offload: [{step}]}}\n{more}"})
        return work.convert("-l", "warning")

    return convert


def output(name):
    return Path(f"out/{name}.offload.F90").read_text()


@pytest.mark.parametrize(
    ("step", "name"),
    [("scc", "SingleColumn"), ("DataOffload, SingleColumn", "SingleColumn"), ("DataOffload, Mine", "Mine")],
)
def test_one_routine_has_its_own_launch(model, work, step, name):
    own = f"role: driver\r\noptions: {{{name}: {{vector_length: 64, collapse_loops: no}}}}\r\n"
    work.write({"my kernels/DRIVER.yaml": own})
    run = model(step, more="kernels: my kernels\ntransformations: {Mine: {classname: SingleColumn}}")
    assert (run.status, run.err) == (0, "")
    assert ("vector_length(64)" in output("driver"), "collapse" in output("driver")) == (True, False)
    assert "vector_length(64)" not in output("other")


@pytest.mark.parametrize(
    ("keys", "status", "said"),
    [
        ("options: {SingleColumn: {vector_lenght: 64}}", 1, "did you mean `vector_length`?"),
        ("options: {SingleColumn: {max_private_elements: 8}}", 0, "one `max_private_elements` for all routines"),
        (
            "options: {scc: {vector_length: 64}}",
            1,
            "passes: DataOffload, RemoveCalls, RemoveMarkedRegions, SingleColumn\n",
        ),
        ("resident_in: main", 1, "`options: {DataOffload: {resident_in: ...}}`"),
        ("fuse_levels: false", 1, "`options: {SingleColumn: {fuse_levels: ...}}`"),
    ],
)
def test_no_option_of_one_routine_is_dropped_in_silence(model, keys, status, said):
    run = model(keys=keys)
    assert (run.status, said in run.err) == (status, True)


@pytest.mark.parametrize(("given", "length"), [("Auto", "n"), ("NB", "NB")])
def test_a_vector_length_by_name(model, given, length):
    assert model(f"{{scc: {{vector_length: {given}}}}}").err == ""
    assert f"vector_length({length})" in output("driver")


@pytest.mark.parametrize(
    ("option", "status", "said"),
    [
        ("vector_length: nprmoa", 0, "`nprmoa`, and no integer scalar"),
        ("vector_length: false", 0, "`false`, and no integer scalar"),
        ("vector_length: t", 0, "`t`, and no integer scalar"),
        ("vector_length: 99999999999", 1, "must fit a default integer"),
        ("resident_in: 'main, driver'", 1, "takes a list of names"),
        ("resident_in: ''", 1, "takes a list of names"),
        ("resident_in: main, self_contained: timer clock", 1, "takes a list of names"),
        ("resident_in: warm", 0, "config.yaml:4:43: warning[no-region]"),
    ],
)
def test_a_value_that_cannot_be_meant_is_named(model, option, status, said):
    run = model(f"{{scc: {{{option}}}}}")
    assert (run.status, said in run.err) == (status, True)


def two_modes(work, first, second, marked=True):
    routines = "routines: {driver: {role: driver, mode: a}, other: {role: driver, mode: b}}\n"
    pipelines = f"pipelines: {{a: [{{scc: {{{first}}}}}], b: [{{scc: {{{second}}}}}]}}\n"
    work.write({"config.yaml": HEAD.replace("jl}", "jl}, block_dim: {index: i}") + routines + pipelines})
    if not marked:
        work.write({"src/other.F90": DRIVER.replace("driver", "other").replace("!$loki", "!")})
    return work.run("verify", "-c", "config.yaml", "-m", "a", "-s", "src", "-z", "--no-link", "--threads", "1")


@pytest.mark.parametrize(
    ("first", "second", "marked"),
    [("resident_in: main", "", True), ("resident_in: main", "regions: auto", False), ("", "resident_in: main", True)],
)
def test_kept_data_is_right_around_the_driver_of_another_mode(model, work, first, second, marked):
    run = two_modes(work, first, second, marked)
    assert (run.status, "it is a driver of another mode" in run.err) == (0, True)


def test_two_modes_cannot_both_keep_data_in_one_routine(model, work):
    run = two_modes(work, "resident_in: main", "resident_in: main")
    assert (run.status, "error[cannot-keep]: `main` already keeps data" in run.err) == (1, True)
