"""`verify` on Intel's device, and with a library that behaves as FIELD API's allocator does."""

import resource
from pathlib import Path

import pytest

from loki_offload.cli import main
from loki_offload.verification import libraries

EXAMPLE = Path(__file__).parents[2] / "examples" / "column_physics"
CONFIG = """\
default: {role: kernel, expand: true}
routines: {driver: {role: driver}}
pipelines:
  idem: [Idem]
  data: [{offload: {directive: openmp}}]
  acc: [scc]
  omp: [scc-openmp]
  lossy: [{scc-openmp: {trust_intent_out: true}}]
dimensions: {horizontal: {index: jl, size: klon}}
"""
DRIVER = """\
module driver_mod
contains
  subroutine kernel(klon, t)
    integer :: klon, jl
    real, intent(out) :: t(klon)
    do jl = 1, klon
      if (jl > 1) t(jl) = jl
    end do
  end subroutine
  subroutine driver(klon, t)
    integer :: klon, ibl
    real :: t(klon, 8)
    !$loki data
    do ibl = 1, 8
      call kernel(klon, t(:, ibl))
    end do
    !$loki end data
  end subroutine
end module
"""
MAIN = """\
program main
  use driver_mod
  real :: t(4, 8)
  t = 7
  call driver(4, t)
  print '(4f6.1)', t
end program
"""
# Only the transformed program allocates on the device. The library's line may come in the middle of the program's.
ALLOCATOR = """\
printf 'result '
if [ $LOKI_VARIANT = transformed ]; then
  [ "${DEV_ALLOC_SIZE:-68719476736}" -le $MEMORY ] || kill -ABRT $$
  echo " DEV_ALLOC_SIZE = $DEV_ALLOC_SIZE"
fi
echo 1.5
"""


@pytest.fixture
def verify(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(mode, *arguments, program=MAIN):
        for name, text in {"config.yaml": CONFIG, "driver.F90": DRIVER, "main.f03": program}.items():
            Path(name).write_text(text)
        status = main(["verify", "-c", "config.yaml", "-s", "driver.F90", "-s", "main.f03", "--mode", mode, *arguments])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.usefixtures("intel_device")
def test_the_example_agrees_on_intels_device(capsys):
    sources = ["--config", str(EXAMPLE / "fields.yaml"), "--source", str(EXAMPLE / "src")]
    assert main(["verify", "--device", "intel", "--rtol", "1e-12", "--mode", "scc-field-openmp", *sources]) == 0
    assert capsys.readouterr() == ("the results agree within the tolerance, on Intel's device\n", "")


@pytest.mark.usefixtures("intel_device")
def test_a_missing_transfer_shows_on_intels_device(verify):
    merged = ["--device", "intel", "--run-command", "./program 2>&1"]
    assert verify("omp", *merged) == (0, "the results agree exactly, on Intel's device\n")
    status, said = verify("lossy", "--device", "intel")
    assert status == 1
    assert "the results differ on Intel's device" in said


@pytest.mark.usefixtures("intel_device")
def test_a_program_that_never_reaches_the_device_gets_a_warning(verify):
    status, said = verify("omp", "--device", "intel", "--cpp", program=MAIN.replace("call driver(4, t)", ""))
    assert status == 0
    assert "warning[not-run]" in said


@pytest.mark.usefixtures("intel_device")
def test_without_a_device_the_host_does_not_stand_in(verify, monkeypatch, tmp_path):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.delenv("OMP_TARGET_OFFLOAD")
    status, said = verify("omp", "--device", "intel")
    assert status == 1
    assert "error[results-differ]: the transformed program" in said


@pytest.mark.parametrize("mode", ["data", "acc"])
def test_intels_device_needs_openmp_launches(verify, mode):
    assert "error[nothing-to-launch]" in verify(mode, "--device", "intel")[1]


def test_missing_ifx_says_how_to_get_it(verify, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "`make intel`" in verify("omp", "--device", "intel")[1]


def test_field_apis_arena_fits_the_machine_and_its_size_is_no_result(verify, monkeypatch):
    monkeypatch.delenv("DEV_ALLOC_SIZE", raising=False)
    monkeypatch.setenv("MEMORY", str(3 << 30))
    monkeypatch.setattr(libraries.os, "sysconf", {"SC_PHYS_PAGES": 3 << 18, "SC_PAGE_SIZE": 4096}.get)
    commands = ["--build-command", "true", "--run-command", ALLOCATOR]
    assert verify("idem", *commands)[0] == 0
    monkeypatch.setenv("DEV_ALLOC_SIZE", str(4 << 30))
    assert "died: Abort" in verify("idem", *commands)[1]


def test_the_arena_fits_a_limit_on_the_address_space(monkeypatch):
    monkeypatch.delenv("DEV_ALLOC_SIZE", raising=False)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (600 << 20, resource.RLIM_INFINITY))
    assert libraries.settings()["DEV_ALLOC_SIZE"] == str(256 << 20)
