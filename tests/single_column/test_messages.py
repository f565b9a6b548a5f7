"""The host prints what the original prints, in its order, and ends with its aborts."""

import pytest

from loki_offload.pipelines.scc import Scc, SccOpenmp
from support import (
    INTEL_DEVICE,
    NVPTX_OPENACC,
    NVPTX_OPENMP,
    OPENMP,
    PLAIN,
    assert_same,
    compile_fortran,
    refusal_of,
    run_emulated,
    run_fortran,
    transformed,
)
from support.columns import CALL, around_kernels, driver, kernel, program

COLUMNS = "do jl = kidia, kfdia\n{}\nend do\n".format
LEVELS = "do jk = 1, klev\n{}end do\n".format
HIGH = "if (pt(jl,jk) > 19) {}".format
HELPERS = [
    """
    subroutine warn(what, x)
    character(*), intent(in) :: what
    real(wp), intent(in) :: x
    if (x > 20) write(*, '(a, 1x, f5.1)') what, x
    end subroutine
    """,
    """
    function spelt(n) result(text)
    integer, intent(in) :: n
    character(12) :: text
    write(text, '(i6)') n
    end function
    """,
    """
    subroutine describe(n, text)
    integer, intent(in) :: n
    character(*), intent(out) :: text
    write(text, *) 'number', n
    end subroutine
    """,
    """
    subroutine measure(what)
    character(*), intent(in) :: what
    print *, what, len(what)
    end subroutine
    subroutine pad(what)
    character(*), intent(in) :: what
    character(30) :: padded
    padded = what
    print *, padded
    end subroutine
    """,
    kernel("inner", LEVELS(COLUMNS(HIGH("print *, 'inner', jl, jk")))),
]
PRINTING = {
    "levels_outside": (LEVELS(COLUMNS(HIGH("print *, jl, jk, pt(jl,jk)") + "\npq(jl,jk) = jk")),),
    "two_loops": (COLUMNS("print *, 'a', jl") + COLUMNS("ps(jl) = 1") + COLUMNS("print *, 'b', jl"),),
    "falling": ("do jl = kfdia, kidia, -1\nprint *, jl\nend do",),
    "once_for_a_block": (
        "print *, 'start', kfdia\n" + LEVELS("print *, 'level', jk\n" + COLUMNS(HIGH("print *, jl"))) + "print *",
    ),
    "types": (
        COLUMNS("print *, 1_8 * jl, real(ps(jl)), cmplx(jl, 2), cmplx(ps(jl), 1, wp), jl > 2, logical(jl > 1, 1), 'é'"),
    ),
    "formats": (
        COLUMNS("write(unit=6, fmt=10, advance='no') jl\nwrite(6, form) ps(jl)\nflush(6)")
        + "10 format('it''s', &\n& i3, \" now\")",
        "character(*), parameter :: form = '(f8.2)'",
    ),
    "arrays": (
        COLUMNS("z(jl,:) = 2 * pt(jl,:)\nprint *, z(jl,:), sum(z(jl,:))") + "print *, pt(kidia:kfdia,1:2), ps + 1",
        "real(wp) :: z(klon, 5)",
    ),
    "implied_loops": (COLUMNS("print '(*(f5.1))', (pt(jl,jk), (1. * m, m = 1, jk), jk = 1, klev, 2)"), "integer :: m"),
    "in_a_helper": (LEVELS(COLUMNS("call warn('high', pt(jl,jk))")) + "call warn('first', pt(1,1) + 20)",),
    "in_a_kernel": (
        "do jk = 1, 2\ncall inner(kidia, kfdia, klon, klev, pt, pq, ps)\n" + COLUMNS("print *, jl") + "end do",
    ),
    "beside_a_sum": (
        "total = 0\n" + COLUMNS("total = total + ps(jl)\nprint *, jl") + "print *, total",
        "real(wp) :: total",
    ),
    "strings": (
        COLUMNS(
            "write(short, '(i4)') jl\nlong = 'column ' // trim(adjustl(short)) // '.'\n"
            "if (long /= '') print *, long, '|', trim(long) // short, spelt(jl), adjustr(long)"
        ),
        "character(5) :: short\ncharacter(20) :: long",
    ),
    "string_from_a_helper": (
        COLUMNS("call describe(jl, text)\ncopy = text\ncall warn(copy, ps(jl) + 15)"),
        "character(40) :: text, copy",
    ),
    "flushed": (COLUMNS("print *, jl\ncall flush(6)"),),
    "standard_unit": (COLUMNS("write(output_unit, *) jl"), "", "use iso_fortran_env"),
    "up_to_its_end": (COLUMNS("write(text, *) jl\nprint *, text(1:len_trim(text)), '|'"), "character(20) :: text"),
    "text_as_an_argument": (
        COLUMNS("write(text, *) jl\nif (jl > 1) call warn(trim(text), 30d0)")
        + "call warn(x=30d0, what='levels: ' // trim(spelt(klev)) // '.')",
        "character(20) :: text",
    ),
    "written_format": (
        "write(form, '(a, i0, a)') '(', klev, 'f6.1)'\n" + COLUMNS("print form, pt(jl,:)"),
        "character(20) :: form",
    ),
}
ABORTING = """\
module aborts
integer :: log_unit = 6
character(60) :: message
contains
subroutine give_up(text, code)
character(*), intent(in) :: text
integer, intent(in), optional :: code
logical :: is_open
inquire(log_unit, opened=is_open)
if (present(code)) print *, 'code', code
call last_words(text)
end subroutine
subroutine last_words(text)
character(*), intent(in) :: text
print *, text
#ifdef PARALLEL
call mpi_abort(0, 1, i)
#else
stop 7
#endif
end subroutine
end module
subroutine abor1(text)
character(*) :: text
print *, 'abor1: ', text
error stop 9
end subroutine
"""
CHECKED = """
real(wp) function checked(x)
real(wp), intent(in) :: x
if (x > 21) then
print *, 'too high', x
stop 4
end if
checked = x
end function
"""
# After its abort, a thread that went on would leave the bounds of an array or never end.
WILD = "\nif (pt(jl,jk) > 21) pq(jl,jk + 100000) = 1"
ABORTS = {
    "stop": LEVELS(COLUMNS("print *, jl, jk\nif (pt(jl,jk) > 21) stop 3" + WILD)),
    "error_stop_with_a_value": LEVELS(COLUMNS("if (pt(jl,jk) > 21) error stop jl + jk" + WILD)),
    "routine": LEVELS(COLUMNS("if (pt(jl,jk) > 21) call give_up('column ' // trim(spelt(jl)), code=jk)" + WILD)),
    "disabled_routine": LEVELS(
        COLUMNS("if (pt(jl,jk) > 21) then\nwrite(text, *) jl, jk\ncall abor1(text)\nend if" + WILD)
    ),
    "string_of_a_module": LEVELS(
        COLUMNS(
            "if (pt(jl,jk) > 21) then\nwrite(message, *) jl, jk\nmessage = trim(message) // '!'\n"
            "call give_up('at' // message)\nend if"
        )
    ),
    "function": LEVELS(COLUMNS("ps(jl) = checked(pt(jl,jk))" + WILD)),
    "function_in_a_test": LEVELS(COLUMNS("if (checked(pt(jl,jk)) > 3) ps(jl) = 0" + WILD)),
    "whole_block": "if (kfdia < 5) call give_up('few columns')\n" + COLUMNS("print *, jl"),
}


def aborting(body):
    files, drivers = around_kernels(
        {"physics": (body, "character(80) :: text", "use aborts")}, [*HELPERS, CHECKED], extra={"aborts.F90": ABORTING}
    )
    files["main.F90"] = files["main.F90"].replace("[0, 2, 6, 27]", "[0, 0, 0, 27]")
    return files, drivers


def assert_ends_alike(pipeline, files, drivers, toolchain):
    result = transformed(pipeline, files, drivers, disable=["abor1", "mpi_abort"])
    assert not result.warnings
    original = run_fortran(files, toolchain if toolchain is INTEL_DEVICE else PLAIN, check=False)
    runs = (
        run_emulated(result.files, drivers)
        if toolchain is PLAIN
        else {"": run_fortran(result.files, toolchain, check=False)}
    )
    assert original.status
    for run in runs.values():
        assert (run.stdout, run.status) == (original.stdout, original.status), run.stderr
    return result


@pytest.mark.parametrize("shape", ["driver", "kernel"])
def test_output_is_that_of_the_original(shape):
    result = assert_same(Scc(vector_loop=shape), *around_kernels(PRINTING, HELPERS), emulate=True)
    assert not result.warnings
    assert "!$acc loop vector" in result.files["drivers.F90" if shape == "driver" else "kernels.F90"]


def test_output_from_a_device_with_its_own_memory():
    assert_same(SccOpenmp(), *around_kernels(PRINTING, HELPERS), toolchains=[OPENMP, INTEL_DEVICE])


@pytest.mark.parametrize(("pipeline", "toolchain"), [(Scc(), NVPTX_OPENACC), (SccOpenmp(), NVPTX_OPENMP)])
def test_it_links_for_a_gpu(pipeline, toolchain, tmp_path):
    bodies = PRINTING | {"stops": (ABORTS["routine"], "", "use aborts")}
    files, drivers = around_kernels(bodies, HELPERS, extra={"aborts.F90": ABORTING})
    assert compile_fortran(
        transformed(pipeline, files, drivers, disable=["mpi_abort"]).files, toolchain, folder=tmp_path
    )


@pytest.mark.parametrize("name", ABORTS)
def test_an_abort_ends_the_program_with_its_message_and_status(name):
    result = assert_ends_alike(Scc(), *aborting(ABORTS[name]), PLAIN)
    assert result.files["aborts.F90"] == ABORTING


def test_an_abort_on_a_device_with_its_own_memory():
    assert_ends_alike(SccOpenmp(), *aborting(ABORTS["routine"]), INTEL_DEVICE)


@pytest.mark.parametrize(("opening", "closing"), [("do jkglo", "end do"), ("do 10 jkglo", "10 continue")])
def test_output_and_aborts_in_the_block_loop_itself(opening, closing):
    body = f"print *, 'block', ibl\nif (ibl == 2) cycle\ncall physics{CALL}\nif (ibl == 4) stop 5\nprint *, ps(1,ibl)"
    text = driver("driver", body).replace("do jkglo", opening).replace("end do", closing)
    files = program([kernel("physics", COLUMNS("ps(jl) = jl + pt(jl,1)"))], {"driver": text})
    assert_ends_alike(Scc(), files, ["driver"], PLAIN)


@pytest.mark.parametrize("options", [{"max_device_bytes": 40000}, {"queue": "thread"}, {"suffix": "_gpu"}])
def test_other_options(options):
    bodies = {name: PRINTING[name] for name in ("levels_outside", "strings")}
    assert not assert_same(Scc(**options), *around_kernels(bodies, HELPERS), emulate=True).warnings


def test_a_renamed_copy_links_beside_an_original_that_has_no_log():
    files, drivers = around_kernels({"physics": PRINTING["levels_outside"]})
    files["other.F90"] = "subroutine other(a)\nuse kernels\nreal(wp) a(9)\ncall physics(1,1,1,1,a,a(2),a(3))\nend\n"
    output = transformed(Scc(suffix="_gpu"), files, drivers).files
    both = output | {"kernels.F90": files["kernels.F90"], "copy.F90": output["kernels.F90"]}
    assert run_fortran(both).stdout == run_fortran(files).stdout


def test_an_external_abort_routine_keeps_its_name_for_the_original_of_an_external_kernel():
    body = LEVELS(COLUMNS("if (pt(jl,jk) > 21) call halt('high')"))
    extra = {
        "physics.F90": kernel("physics", body, uses="use kinds"),
        "halt.F90": "subroutine halt(text)\ncharacter(*) text\nprint *, text\nstop 2\nend\n",
    }
    files = program([], {"driver": driver("driver", f"call physics{CALL}")}, extra=extra)
    assert_ends_alike(Scc(suffix="_gpu"), files, ["driver"], OPENMP)


def test_a_string_of_a_module_that_the_abort_routine_reads_is_refused():
    files, drivers = aborting(ABORTS["string_of_a_module"])
    files["aborts.F90"] = ABORTING.replace("call last_words(text)", "call last_words(message)")
    assert refusal_of(Scc(), files, drivers, disable=["mpi_abort"]).code == "block-dependence"


def test_a_full_buffer_says_so_and_leaves_room_for_the_abort():
    files, drivers = aborting(LEVELS(COLUMNS("print *, 'a long line of text', jl, jk")) + "call give_up('the end')")
    result = transformed(Scc(message_bytes=2048), files, drivers, disable=["mpi_abort"])
    run = run_fortran(result.files, check=False)
    lost = int(run.stderr.partition("block 1 is full, and ")[2].split()[0])
    assert (run.stdout.count("a long line") + lost, run.status) == (30, 7)
    assert run.stdout.endswith("the end\n")


def test_the_original_keeps_its_output_for_host_callers():
    files, drivers = around_kernels({"physics": PRINTING["levels_outside"]})
    files["other.F90"] = "subroutine other(a)\nuse kernels\nreal(wp) a(9)\ncall physics(1,1,1,1,a,a(2),a(3))\nend\n"
    assert (
        files["kernels.F90"].split("contains\n")[1].split("end module")[0]
        in assert_same(Scc(), files, drivers).files["kernels.F90"]
    )


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("read(5, *) ps(1)", "input"),
        ("open(9, file='x')", "files"),
        ("write(9) ps(1)", "unformatted"),
        ("write(9, *, iostat=jk) ps(1)", "`iostat=`"),
        ("write(9, '(a)', rec=1) 'x'", "`rec=`"),
        ("write(9, group)", "neither a label nor a string"),
        ("print *, pair", "this type or kind"),
        ("write(text, *) klev\njk = len_trim(text)", "characters of `text`"),
        ("write(text, *) klev\nif (text(2:2) == '5') ps = 0", "characters of `text`"),
        ("call describe(1, text)\nif (text == 'x') ps = 0", "characters of `text`"),
        ("write(text, *) klev\ncall measure(trim(text))", "characters of `text`"),
        ("write(text, *) klev\ncall pad(trim(text))", "characters of `text`"),
        ("if (spelt(1) == 'x') ps = 0", "whole string"),
        ("write(text(3:), *) klev", "whole string"),
        ("write(two, '(i2)') klev\nprint *, two", "too short"),
    ],
)
def test_what_the_host_cannot_do_later_is_refused(statement, words):
    declarations = "type two_values\ninteger :: a, b\nend type\ntype(two_values) :: pair\n"
    declarations += "character(40) :: text\ncharacter(2) :: two\nnamelist /group/ klev"
    error = refusal_of(Scc(), *around_kernels({"physics": (statement + "\nps = 1", declarations)}, HELPERS))
    assert (error.code, words in error.message) == ("device-io", True), error.message
