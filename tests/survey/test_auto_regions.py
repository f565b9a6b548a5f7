"""`regions: auto`: the block loops below a driver are found, and those that cannot be offloaded stay on the host."""

import re

import pytest

from loki_offload.cli import main
from loki_offload.passes import Dimension
from loki_offload.pipelines.scc import Scc, SccOpenmp
from support import OPENMP
from support.transforming import assert_same, transformed

KERNELS = """\
module kernels
  implicit none
  integer, parameter :: nproma = 4, nlev = 3, nblk = 5
  real(8) :: scale
  !$omp threadprivate(scale)
contains
  integer function my_thread()
    my_thread = 1
  end function
  subroutine blend(klon, klev, pin, pout)
    integer, intent(in) :: klon, klev
    real(8), intent(in) :: pin(klon, klev)
    real(8), intent(inout) :: pout(klon, klev)
    integer :: jl, jk
    do jk = 1, klev
      do jl = 1, klon
        pout(jl, jk) = (pout(jl, jk) + 3 * pin(jl, jk)) / 4
      end do
    end do
  end subroutine
  subroutine read_back(klon, pout)
    integer, intent(in) :: klon
    real(8), intent(inout) :: pout(klon)
    character(40) :: text
    text = '1.5'
    read(text, *) pout(1)
  end subroutine
end module
"""
MODEL = """\
module model
  use kernels
  implicit none
contains
  {prefix}subroutine heat(p, t)
    real(8), intent(inout), dimension(nproma, nlev, nblk) :: p, t
    integer :: ibl, jb, jk
{heat}
  end subroutine
  subroutine moisten(t, q)
    real(8), intent(inout), dimension(nproma, nlev, nblk) :: t, q
    integer :: jb
    !$omp parallel do
    do jb = 1, nblk
      call blend(nproma, nlev, t(:,:,jb), q(:,:,jb))
    end do
  end subroutine
  subroutine report(t)
    real(8), intent(in) :: t(nproma, nlev, nblk)
    print '(2f20.12)', sum(t), t(1, 1, 2)
  end subroutine
  subroutine driver(p, t, q)
    real(8), intent(inout), dimension(nproma, nlev, nblk) :: p, t, q
    integer :: n, ibl
    do n = 1, 3
      call heat(p, t)
{between}
      call moisten(t, q)
      call report(q)
    end do
  end subroutine
end module
"""
MAIN = """\
program main
  use model
  real(8), dimension(nproma, nlev, nblk) :: p, t, q
  p = reshape([(i, i = 1, size(p))], shape(p))
  t = 2 * p
  q = 3 * p
  call driver(p, t, q)
  call report(t)
end program
"""
CONFIG = """\
default: {role: kernel, expand: true}
routines: {driver: {role: driver}}
pipelines:
  scc: [{scc: {regions: auto}}]
  omp: [{scc-openmp: {regions: auto}}]
  data: [{DataOffload: {regions: auto, remove_openmp: true}}]
  marked: [scc]
  kept: [{scc: {regions: auto, resident_in: [driver]}}]
"""
BLEND = "call blend(nproma, nlev, p(:,:,jb), t(:,:,jb))"
LOOP = f"do jb = 1, nblk\n{BLEND}\nend do"
SHARED = f"!$omp parallel do\n{LOOP}\n!$omp end parallel do"
AUTO = Scc(regions="auto")


def program(heat=SHARED, between="", prefix=""):
    model = MODEL.format(heat=heat, between=between, prefix=prefix)
    return {"kernels.F90": KERNELS, "model.F90": model, "main.F90": MAIN}


def launches(result):
    return len(re.findall(r"!\$acc parallel loop gang|!\$omp target teams", result.files["model.F90"]))


def command(folder, files, *arguments, config=CONFIG):
    for name, text in {**files, "config.yaml": config}.items():
        (folder / name).write_text(text)
    return main([*arguments, "--config", str(folder / "config.yaml"), "--source", str(folder)])


@pytest.mark.parametrize("pipeline", [Scc, SccOpenmp])
def test_the_output_is_that_of_the_marked_program(pipeline):
    files = program()
    marks = r"(?s)( *)!\$omp parallel do\n.*?end do\n(?:!\$omp end parallel do\n)?"
    marked = re.sub(marks, r"!$loki data\n\g<0>!$loki end data\n", files["model.F90"])
    by_hand = transformed(pipeline(), {**files, "model.F90": marked}, ["heat", "moisten"])
    found = transformed(pipeline(regions="auto"), files)
    assert not found.warnings
    assert launches(found) == 2
    assert {name: text.split() for name, text in found.files.items()} == {
        name: text.split() for name, text in by_hand.files.items()
    }


FORMS = {
    "index": LOOP.replace("jb", "ibl"),
    "stride": f"do jk = 1, nblk * nproma, nproma\njb = (jk - 1) / nproma + 1\n{BLEND}\nend do",
    "marked": f"!$loki data\n{LOOP}\n!$loki end data",
    "driver-loop": f"!$loki driver-loop\n{LOOP}",
    "team": f"!$omp parallel private(jk)\njk = 1\n!$omp do\n{LOOP}\n!$omp end do nowait\n!$omp end parallel",
    "branches": f"#ifdef A\n!$omp parallel do\n#else\n!$omp parallel do schedule(static)\n#endif\n{LOOP}\n"
    "#ifndef B\n!$omp end parallel do\n#endif",
    "no call": "!$omp parallel do\ndo jb = 1, nblk\nt(:,:,jb) = t(:,:,jb) + p(:,:,jb)\nend do",
    "inner loop": "!$omp parallel do\ndo jb = 1, nblk\ndo jk = 1, nlev\n"
    "call blend(nproma, 1, p(:,jk,jb), t(:,jk,jb))\nend do\nend do",
    "semicolons": "jk = 1; do ibl = 1, nblk; t(:,:,ibl) = p(:,:,ibl) + jk; end do; t(1,1,1) = 0",
    "beside output": f"{SHARED}\ndo ibl = 1, nblk\nt(1,1,ibl) = ibl\nprint *, t(2,1,ibl)\nend do",
}


@pytest.mark.parametrize("heat", FORMS.values(), ids=FORMS)
def test_forms_of_block_loops(heat):
    result = assert_same(AUTO, program(heat))
    assert (launches(result), result.warnings) == (2, ())


def test_the_dimensions_name_the_loops():
    assert launches(transformed(AUTO, program(LOOP))) == 1
    assert launches(transformed(AUTO, program(LOOP), dimensions={"block_dim": Dimension(sizes=("nblk",))})) == 2


CARRIED = "do ibl = 2, nblk\ncall blend(nproma, nlev, t(:,:,ibl-1), t(:,:,ibl))\nend do"
READING = "do ibl = 1, nblk\ncall read_back(nproma, t(:,1,ibl))\nend do"
REFUSED = {
    "block-dependence": program(CARRIED),
    "device-io": program(f"!$loki data\n{READING}\n!$loki end data"),
    "leaves-region": program("do ibl = 1, nblk\nt(:,:,ibl) = 1\nif (p(1,1,ibl) > 9) return\nend do"),
    "pure": program("do ibl = 1, nblk\nt(:,:,ibl) = p(:,:,ibl)\nend do", prefix="pure "),
    "number of the thread": program(
        f"!$omp parallel private(jk)\njk = my_thread()\n!$omp do\n{LOOP}\np(1,1,jk) = 0\n!$omp end parallel"
    ),
    "its own `scale`": program(f"!$omp parallel\nscale = 2\n!$omp do\n{LOOP}\n!$omp end parallel"),
    "in another routine": program(f"!$omp do\n{LOOP}"),
    "several threads": program(
        LOOP.replace("jb", "ibl"), "!$omp parallel num_threads(1)\ncall heat(p, t)\n!$omp end parallel"
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_loop_that_cannot_be_offloaded_stays_with_one_warning(cause):
    files = REFUSED[cause]
    result = assert_same(AUTO, files)
    (warning,) = result.warnings
    assert (warning.code, warning.location.text[:3], launches(result)) == ("loop-on-host", "do ", 1)
    assert cause in str(warning)
    assert result.files["model.F90"].startswith(files["model.F90"].partition("subroutine moisten")[0])


def test_a_faulty_kernel_holds_back_all_its_loops_and_no_other():
    result = transformed(AUTO, program(f"{READING}\n{SHARED}", READING))
    assert [each.code for each in result.warnings] == ["loop-on-host"] * 2
    assert launches(result) == 2


def test_host_code_keeps_its_calls_and_needs_no_source():
    files = program(f"call dr_hook(1)\n{SHARED}\ncall exchange(t)", "call dr_hook(2)\ncall mpi_barrier(n)")
    files["model.F90"] = files["model.F90"].replace("    print", "    call dr_hook(3)\n    print")
    result = transformed(AUTO, files)
    assert re.findall(r"dr_hook\((\d)", result.files["model.F90"]) == ["3", "2"]
    assert (launches(result), result.warnings) == (2, ())


@pytest.mark.parametrize("mode", ["scc", "omp", "data", "kept"])
def test_data_is_right_around_host_loops_and_inner_drivers(tmp_path, mode):
    own = "do ibl = 1, nblk\ncall blend(nproma, nlev, q(:,:,ibl), t(:,:,ibl))\nend do"
    files = program(f"{SHARED}\n{CARRIED}\n{SHARED}", f"{own}\ncall heat(q, t)\n{own}")
    assert command(tmp_path, files, "verify", "--mode", mode) == 0


def test_a_loop_of_its_own_does_not_hide_the_callees_from_residency(tmp_path):
    def heat(between):
        assert command(tmp_path, program(between=between), "convert", "--mode", "kept", "-b", str(tmp_path / "b")) == 0
        text = (tmp_path / "b" / "model.kept.F90").read_text()
        return re.search(r"(?s)do n = 1, 3.*call heat\(p, t\)", text)[0], text.partition("subroutine driver")[0]

    assert heat("do ibl = 1, nblk\nq(:,:,ibl) = t(:,:,ibl)\nend do") == heat("")


def test_routines_can_opt_in_and_out(tmp_path, capsys):
    def diff(mode, routines):
        config = CONFIG.replace("{driver: {role: driver}}", routines)
        assert command(tmp_path, program(), "convert", "--diff", "--mode", mode, config=config) == 0
        return capsys.readouterr().out

    assert diff("marked", "{driver: {role: driver, options: {DataOffload: {regions: auto}}}}").count("loop gang") == 2
    assert diff("scc", "{driver: {role: driver}, heat: {role: kernel}}").count("loop gang") == 1
    only_marks = "{driver: {role: driver}, heat: {options: {DataOffload: {regions: marked}}}}"
    assert diff("scc", only_marks).count("loop gang") == 1


def test_the_plan_lists_what_is_converted(tmp_path):
    (sources := tmp_path / "src").mkdir()
    options = ("--mode", "scc", "--build", str(tmp_path / "build"))
    assert command(sources, program(), "plan", *options, "--plan-file", str(tmp_path / "plan")) == 0
    assert command(sources, program(), "convert", *options) == 0
    planned = re.findall(r"\w+\.scc\.F90", (tmp_path / "plan").read_text())
    assert sorted(planned) == sorted(each.name for each in (tmp_path / "build").glob("*.F90"))
    assert len(planned) == 2


def test_no_loop_at_all_gives_one_warning():
    result = transformed(AUTO, program(), ["report"])
    assert [each.code for each in result.warnings] == ["no-block-loop"]


def with_directives(before, after, helper=""):
    files = program()
    model = files["model.F90"].replace("      call heat(p, t)\n", f"{before}\ncall heat(p, t)\n{after}\n")
    return files | {"model.F90": model.replace("end module", f"{helper}\nend module")}


UPLOAD = "subroutine upload(x)\nreal(8) :: x(nproma, nlev, nblk)\n!$acc enter data copyin(x)\nend subroutine"
PARTLY_PORTED = {
    "data": (with_directives("!$acc data copy(p)\np = p + 1", "!$acc update device(p)\n!$acc end data"), 1),
    "enter data": (with_directives("call upload(p)\np = p + 1", "!$acc exit data delete(p)", UPLOAD), 1),
    "target data": (with_directives("!$omp target data map(to: p(:,:,1:nblk))", "!$omp end target data"), 1),
    "elsewhere": (with_directives("", "!$acc data copy(p, t)\n!$acc end data"), 2),
}


@pytest.mark.parametrize("case", PARTLY_PORTED)
def test_a_loop_stays_if_the_program_itself_has_its_data_on_the_device(tmp_path, case):
    files, ported = PARTLY_PORTED[case]
    result = transformed(AUTO, files)
    assert launches(result) == ported
    assert ["`p` may be on the device already" in str(each) for each in result.warnings] == [True] * (2 - ported)
    assert case == "target data" or command(tmp_path, files, "verify", "--mode", "scc") == 0


@pytest.mark.parametrize(("count", "ported"), [("omp_get_max_threads", 1), ("omp_get_num_threads", 2)])
def test_blocks_that_a_callee_shares_out_by_hand(count, ported):
    share = f"""subroutine share(first, step)
!$ use omp_lib
integer :: first, step
first = 1
step = 1
!$ first = omp_get_thread_num() + 1
!$ step = {count}()
end subroutine
end module"""
    loop = f"do ibl = jb, nblk, jk\n{BLEND.replace('jb', 'ibl')}\nend do"
    files = program(f"!$omp parallel private(ibl, jb, jk)\ncall share(jb, jk)\n{loop}\n!$omp end parallel")
    files["kernels.F90"] = KERNELS.replace("end module", share)
    assert launches(assert_same(AUTO, files, toolchains=(OPENMP,))) == ported
