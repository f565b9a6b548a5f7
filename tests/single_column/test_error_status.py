"""Flags need no promise. With `error_status`, the caller gets the status and the text of the first failure."""

import pytest

from loki_offload.pipelines.scc import Scc, SccOpenmp
from support import (
    INTEL_DEVICE,
    NVPTX_OPENACC,
    OPENMP,
    assert_same,
    compile_fortran,
    refusal_of,
    run_fortran,
    transformed,
)
from support.columns import around_kernels

COLUMNS = "do i = 1, ncol\n{}\nend do\n".format
LEVELS = "do k = 1, nlev\n{}end do\n".format
FAIL = "if (p(i,k) < 0) then\nwrite(errmsg, *) 'negative at', i, k, p(i,k)\n{}\nend if\np(i,k) = sqrt(p(i,k))".format
KERNELS = {
    "returns": LEVELS(COLUMNS(FAIL("errflg = 1\nreturn"))) + COLUMNS("p(i,1) = p(i,1) + 1"),
    "column_as_status": COLUMNS(LEVELS(FAIL("errflg = i\nreturn") + "\n")),
    "plain_text": LEVELS(COLUMNS("if (p(i,k) < 0) then\nerrmsg = 'negative'\nerrflg = 2\nreturn\nend if")),
    "helper": LEVELS(COLUMNS("call check(i, p(i,k), errmsg, errflg)\nif (errflg /= 0) return\np(i,k) = 2 * p(i,k)")),
    "in_a_case": LEVELS(COLUMNS("select case (nint(p(i,k)))\ncase (:0)\nerrmsg = 'x'\nerrflg = 6\nreturn\nend select")),
    "exits": LEVELS(COLUMNS(FAIL("errflg = 3\nexit")) + "if (errflg > 0) return\n"),
    "goes_to_a_label": LEVELS(COLUMNS(FAIL("errflg = 4\ngo to 99"))) + "return\n99 errmsg = 'scheme: ' // trim(errmsg)",
    "from_a_kernel": "call returns(ncol, nlev, p, errmsg, errflg)\nif (errflg /= 0) return\n" + COLUMNS("p(i,2) = 0"),
}
CHECK = """\
subroutine check(i, x, text, code)
integer, intent(in) :: i
real(8), intent(in) :: x
character(*), intent(out) :: text
integer, intent(out) :: code
text = ''
code = 0
if (x < 0) code = 5
if (x < 0) write(text, '(a, i2, f6.1)') 'bad column', i, x
end subroutine
"""
KERNEL = """\
subroutine {}(ncol, nlev, p, errmsg, errflg)
integer, intent(in) :: ncol, nlev
real(8), intent(inout) :: p(:,:)
character(len={}), intent(out) :: errmsg
integer, intent(out) :: errflg
integer :: i, k
errmsg = ''
errflg = 0
{}
end subroutine
"""
DRIVER = """\
subroutine drive_{name}(nproma, nlev, nblk, p, text, status)
integer, intent(in) :: nproma, nlev, nblk
real(8), intent(inout) :: p(nproma, nlev, nblk)
character(len=*), intent(out) :: text
integer, intent(out) :: status
character(len=80) :: texts(nblk)
integer :: ibl, start, statuses(nblk)
type(state_type) :: state
text = 'none'
status = 0
!$loki data
do start = 1, nblk * nproma, nproma
ibl = (start - 1) / nproma + 1
{body}
end do
!$loki end data
{after}
end subroutine
"""
CALL = "call {name}(nproma, nlev, p(:,:,ibl), "
DRIVERS = {
    "exit": (CALL + "text, status)\nif (status /= 0) exit", "if (status /= 0) print *, 'in block', ibl"),
    "each_block": (CALL + "texts(ibl), statuses(ibl))", "print '(i3, a)', (statuses(ibl), texts(ibl), ibl = 1, nblk)"),
    "members": (CALL + "state%text, state%errflg)\nif (state%errflg > 0) exit", "print *, state%errflg, state%text"),
}
MAIN = """\
program main
use drivers
real(8) :: p(4, 3, 5)
character(90) :: text
integer :: status, run
do run = 1, 2
{}
end do
contains
subroutine fill()
p = 4
if (run == 1) return
p(4,1,2) = -1
p(2,2,2) = -2
p(3,1,2) = -3
p(1,1,4) = -4
end subroutine
end
"""


def scheme(kernels, form, length="*"):
    body, after = DRIVERS[form] if isinstance(form, str) else form
    routines = "".join(KERNEL.format(name, length, text) for name, text in kernels.items())
    drivers = "".join(DRIVER.format(name=name, body=body.format(name=name), after=after) for name in kernels)
    run = "call fill()\ncall drive_{}(4, 3, 5, p, text, status)\nprint *, status, text\nif (run == 1) print *, p\n"
    state = "type state_type\ninteger :: errflg\ncharacter(70) :: text\nend type"
    files = {
        "kernels.F90": f"module kernels\nimplicit none\ncontains\n{CHECK}{routines}end module\n",
        "drivers.F90": f"module drivers\nuse kernels\nimplicit none\n{state}\ncontains\n{drivers}end module\n",
        "main.F90": MAIN.format("".join(map(run.format, kernels))),
    }
    return files, [f"drive_{name}" for name in kernels]


@pytest.mark.parametrize(("form", "length"), [("exit", "*"), ("each_block", "80"), ("members", "*")])
def test_the_first_failure_comes_back(form, length):
    result = assert_same(Scc(error_status=("errflg", "unknown")), *scheme(KERNELS, form, length), emulate=True)
    assert not result.warnings
    assert result.files["kernels.F90"].count("!$acc loop vector") >= len(KERNELS)


@pytest.mark.parametrize("form", ["exit", "each_block"])
def test_on_a_device_with_its_own_memory(form):
    assert_same(SccOpenmp(error_status=("errflg",)), *scheme(KERNELS, form), toolchains=[OPENMP, INTEL_DEVICE])


def test_it_links_for_a_gpu(tmp_path):
    result = transformed(Scc(error_status=("errflg",)), *scheme(KERNELS, "exit"))
    assert compile_fortran(result.files, NVPTX_OPENACC, folder=tmp_path)


def test_a_later_block_does_not_clear_a_failure():
    result = transformed(
        Scc(error_status=("errflg",)), *scheme({"returns": KERNELS["returns"]}, (CALL + "text, status)", ""))
    )
    assert run_fortran(result.files).stdout.splitlines()[-1].split()[:5] == ["1", "negative", "at", "3", "1"]


def test_the_host_makes_a_jump_that_goes_further_than_the_block_loop():
    files, drivers = scheme({"returns": KERNELS["returns"]}, (CALL + "text, status)\nif (status /= 0) exit time", ""))
    text = files["drivers.F90"].replace("do start", "time: do step = 1, 2\ndo start").replace(":: ibl", ":: step, ibl")
    files["drivers.F90"] = text.replace("!$loki end data", "print *, step\nend do time\n!$loki end data\nprint *, ibl")
    assert_same(Scc(error_status=("errflg",)), files, drivers, emulate=True)


@pytest.mark.parametrize("form", ["exit", "each_block"])
def test_in_chunks_on_all_devices(form):
    pipeline = Scc(error_status=("errflg",), devices="all", max_device_bytes=40000)
    assert not assert_same(pipeline, *scheme({"returns": KERNELS["returns"]}, form), emulate=True).warnings


def test_the_emulated_device_takes_strings_of_a_run_time_length():
    files, drivers = scheme({"returns": KERNELS["returns"]}, "each_block")
    files["drivers.F90"] = files["drivers.F90"].replace("len=80", "len=len(text)")
    assert_same(Scc(error_status=("errflg",)), files, drivers, emulate=True)


def test_a_string_that_goes_from_column_to_column_is_no_message():
    loop = COLUMNS("if (p(i,1) < 0) label = 'below'\nprint *, label\nif (p(i,1) < -9) then\nerrflg = 1\nreturn\nend if")
    files, drivers = scheme({"labels": "label = 'none'\n" + loop}, "each_block")
    files["kernels.F90"] = files["kernels.F90"].replace("integer :: i, k", "integer :: i, k\ncharacter(8) :: label")
    (warning,) = assert_same(Scc(error_status=("errflg",)), files, drivers, emulate=True).warnings
    assert "`label`" in warning.message


def test_a_message_that_is_only_filled_for_an_abort_needs_no_promise():
    files, drivers = scheme({"stops": LEVELS(COLUMNS(FAIL("print *, errmsg\nstop")))}, "each_block")
    assert not assert_same(Scc(), files, drivers, emulate=True).warnings


def test_blocks_after_an_exit_print_nothing():
    kernels = {"talks": COLUMNS("print *, p(i,1)") + KERNELS["returns"]}
    assert_same(Scc(error_status=("errflg",)), *scheme(kernels, "exit"), emulate=True)


def test_without_the_promise_one_thread_does_it_and_the_help_names_the_option():
    (warning,) = assert_same(Scc(), *scheme({"returns": KERNELS["returns"]}, "each_block"), emulate=True).warnings
    assert (warning.code, "error_status" in warning.help) == ("column-dependence", True)
    error = refusal_of(
        Scc(),
        *scheme(
            {"returns": KERNELS["returns"]}, (CALL + "texts(ibl), statuses(ibl))\nif (statuses(ibl) /= 0) exit", "")
        ),
    )
    assert (error.code, "error_status" in error.help) == ("block-dependence", True)


@pytest.mark.parametrize(
    "body",
    [
        LEVELS(COLUMNS("if (p(i,k) < 0) return\np(i,k) = 1")),
        LEVELS(COLUMNS("errflg = 0\nif (p(i,k) < 0) return\np(i,k) = 1")),
        LEVELS(COLUMNS("if (errflg == 0 .and. p(i,k) < 0) return\np(i,k) = 1")),
        LEVELS(COLUMNS("if (errflg /= 0 .or. p(i,k) < 0) return\np(i,k) = 1")),
        LEVELS(COLUMNS(FAIL("errflg = 1\ngo to 99"))) + "return\n99 write(errmsg, *) i",
    ],
)
def test_a_jump_that_is_more_than_a_failure_stays_on_one_thread(body):
    result = assert_same(Scc(error_status=("errflg",)), *scheme({"other": body}, "each_block"), emulate=True)
    assert [warning.code for warning in result.warnings] == ["column-dependence"]
    assert "promise `error_status`" not in result.warnings[0].help


def test_a_status_that_turns_out_to_be_zero_stops_the_program():
    kernels = {"other": LEVELS(COLUMNS("if (p(i,k) < 0) then\nerrflg = k - 1\nreturn\nend if"))}
    run = run_fortran(transformed(Scc(error_status=("errflg",)), *scheme(kernels, "each_block")).files, check=False)
    assert (run.status != 0, "is zero" in run.stderr) == (True, True)


FLAGS = {
    "constant": LEVELS(COLUMNS("if (p(i,k) < 0) errflg = -2\np(i,k) = 2 * p(i,k)")),
    "in_two_loops": COLUMNS("if (p(i,2) < 0) errflg = 7") + COLUMNS("if (p(i,1) < -3) errflg = 7"),
}


def test_columns_that_set_a_flag_to_one_constant_need_no_promise():
    result = assert_same(Scc(), *scheme(FLAGS, "each_block"), emulate=True)
    assert not result.warnings
    assert "loki_log" not in result.files["kernels.F90"]


def test_a_real_may_be_such_a_flag():
    body = "found = -3\ndo jl = kidia, kfdia\nif (ps(jl) > 9) found = -0.1\nend do\npq(1,1) = 100 * found"
    assert not assert_same(Scc(), *around_kernels({"physics": (body, "real(wp) :: found")}), emulate=True).warnings


def test_columns_that_set_it_to_two_stay_on_one_thread():
    body = COLUMNS("if (p(i,1) < 0) errflg = 1\nif (p(i,1) < -2) errflg = 2")
    assert len(assert_same(Scc(), *scheme({"two": body}, "each_block"), emulate=True).warnings) == 1


def test_blocks_may_share_such_a_flag():
    mark = "subroutine mark(x, flag)\nreal(wp) :: x\ninteger :: flag\nif (x > 21) flag = 3\nend subroutine\n"
    files, drivers = around_kernels({"physics": ("",)}, [mark])
    loop = "do jl = 1, icend\ncall mark(pt(jl,2,ibl), flag)\nend do"
    text = files["drivers.F90"].replace("!$loki data", "integer :: flag\nflag = 9\n!$loki data")
    files["drivers.F90"] = text.replace("call physics", f"{loop}\n!").replace(
        "!$loki end data", "!$loki end data\ntotal = flag"
    )
    assert not assert_same(Scc(), files, drivers, emulate=True).warnings
