"""Code that is right on a device under some condition converts, with a copy or a test at run time."""

import re

import pytest

from loki_offload.pipelines.scc import Scc
from loki_offload.transformations.data_offload import DataOffload
from support import NVPTX_OPENACC, OPENACC, OPENMP, PLAIN, assert_same, refusal_of, run_fortran, transformed
from support.columns import CALL, around_kernels, driver, kernel, program

COLUMNS = "do jl = kidia, kfdia\n{}\nend do".format
NOTHING = kernel("nothing", "")


def stop_message(files, drivers):
    run = run_fortran(transformed(Scc(), files, drivers).files, check=False)
    assert run.status
    return run.stderr


BAG = "type bag\nreal(wp), allocatable :: v(:), x\nend type\ninteger :: width = 6"
FILL_BAG = """\
subroutine fill_bag(klon, b, p)
type(bag) :: b
real(wp) :: p(klon)
b%v = 2 * p
b%x = p(1)
p = b%v + b%x
end
"""


def with_whole_assignments(names, setup=""):
    bags = "type(bag) :: s(nblk)\ndo ibl = 1, nblk\nallocate(s(ibl)%v(width), s(ibl)%x)\nend do"
    parts = {
        "work": ("w = pt(:,1,ibl)\nps(:,ibl) = w(:nproma)", "real(wp), allocatable :: w(:)\nallocate(w(width))"),
        "member": ("call fill_bag(nproma, s(ibl), ps(:,ibl))", bags),
    }
    drivers = {name: driver(name, parts[name][0], declarations=parts[name][1]) for name in names}
    return program([FILL_BAG], drivers, module=BAG, uses="use kernels", setup=setup), names


def test_an_assignment_to_a_whole_allocatable_that_conforms():
    toolchains = [PLAIN, OPENACC, NVPTX_OPENACC]
    assert_same(Scc(), *with_whole_assignments(["work", "member"]), toolchains=toolchains, emulate=True)


@pytest.mark.parametrize("name", ["work", "member"])
def test_one_that_would_allocate_stops(name):
    assert "must be allocated with the shape" in stop_message(*with_whole_assignments([name], "width = 7"))


def test_one_whose_extent_differs_by_block_is_refused():
    declarations = "real(wp), allocatable :: w(:)\nallocate(w(nproma))"
    text = driver("driver", "w = pt(:icend,1,ibl)\nps(1,ibl) = size(w)", declarations=declarations)
    assert refusal_of(Scc(), program([NOTHING], {"driver": text})).code == "device-cannot-run"


def with_leading_extent(extent):
    last = "subroutine last(m, n, a, p)\nreal(wp) :: a(m, n), p\np = p + a(m, n)\nend\n"
    text = driver("drive", f"call last({extent}, 2, pt(:,::2,ibl), ps(1,ibl))")
    return program([last], {"drive": text}), ["drive"]


def test_extents_that_share_a_variable_are_tested():
    assert_same(Scc(), *with_leading_extent("max(nproma, nlev)"), emulate=True)
    assert "is given other extents" in stop_message(*with_leading_extent("icend"))


THREADPRIVATE = """
real(wp) :: g = 2, table(0:2) = 1
real(wp), allocatable :: weights(:), missing(:)
real(wp), pointer :: view(:)
integer :: nbands = 1
!$omp threadprivate(g, table, weights, missing, view, nbands)
"""
SET = "g = 5; table = [3, 4, 6]; nbands = 2; weights = [7, 8]; allocate(view(2:3), source=9._wp)"


@pytest.mark.parametrize(
    ("directive", "toolchains", "arrays"),
    [
        ("openacc", [PLAIN, NVPTX_OPENACC], "pq(jl,2) = table(0)*weights(2)*view(3)\nif (g < 0) ps(jl) = missing(1)"),
        ("openmp", [PLAIN, OPENMP], ""),
    ],
)
def test_threadprivate_variables_are_read_through_copies(directive, toolchains, arrays):
    body = COLUMNS(f"z(jl,:) = g\nps(jl) = sum(z(jl,:))\n{arrays}")
    physics = kernel("physics", body, "real(wp) :: z(klon, nbands)")
    drivers = {"drive": driver("drive", f"call physics{CALL}\npq(1,nbands + 1,ibl) = g")}
    files = program([physics], drivers, module=THREADPRIVATE, uses="use kernels", setup=SET)
    assert_same(Scc(directive=directive), files, ["drive"], toolchains=toolchains, emulate=True)


@pytest.mark.parametrize("body", ["g = ibl", "ps(1,ibl) = table(1)"])
def test_threadprivate_variables_that_openmp_cannot_have(body):
    files = program([NOTHING], {"driver": driver("driver", f"{body}\ncall nothing{CALL}")}, module=THREADPRIVATE)
    assert "THREADPRIVATE" in refusal_of(Scc(directive="openmp"), files).message


def test_openacc_takes_those_that_no_copy_can_stand_for_as_they_are():
    module = """
    type options
      real(wp) :: g = 2
      real(wp), pointer :: unused(:) => null()
    end type
    type(options) :: chosen
    real(wp) :: sums(5) = 0
    !$omp threadprivate(chosen, sums)
    """
    text = driver("driver", f"sums(ibl) = chosen%g * pt(1,1,ibl)\ncall nothing{CALL}", epilogue="total = sum(sums)")
    assert_same(Scc(), program([NOTHING], {"driver": text}, module=module), toolchains=[OPENACC, NVPTX_OPENACC])


@pytest.mark.parametrize(("directive", "toolchain"), [("openacc", OPENACC), ("openmp", OPENMP)])
def test_a_scalar_in_a_namelist_that_each_block_sets(directive, toolchain):
    parts = {"declarations": "integer :: n\nnamelist /state/ n, icend\nn = 0\nicend = 0", "epilogue": "write(*, state)"}
    files = program([NOTHING], {"driver": driver("driver", f"n = 2 * ibl\nps(:,ibl) = n\ncall nothing{CALL}", **parts)})
    assert_same(Scc(directive=directive), files, toolchains=[toolchain], emulate=True)


def test_verify_is_not_misled_by_names_of_the_user():
    module = "real(wp), allocatable :: weights(:)\nlogical :: allocated = .true."
    files, drivers = around_kernels(
        {"physics": (COLUMNS("ps(jl) = weights(2)"),)}, module=module, uses="use kernels", setup="weights = [7, 8]"
    )
    assert_same(Scc(), files, drivers, emulate=True)


def test_volatile_locals_are_private_like_any_other():
    physics = kernel("physics", COLUMNS("z = pt(jl,1)\nps(jl) = ps(jl) + z"), "real(wp), volatile :: z")
    text = driver(
        "driver", f"w = ibl\nps(:,ibl) = w\ncall physics{CALL}", declarations="real(wp), volatile :: w(nproma)"
    )
    assert not assert_same(Scc(), program([physics], {"driver": text}), emulate=True).warnings


def test_a_jump_out_of_a_block_loop_that_has_a_host_loop_too():
    text = driver("driver", "if (ibl > 2) exit\nps(:,ibl) = 1", epilogue="total = ibl")
    assert refusal_of(Scc(), program([NOTHING], {"driver": text})).code == "block-dependence"


def test_an_array_that_gives_bounds_is_read_before_it_is_written():
    reset = "subroutine reset(n, p)\ninteger :: n(2)\nreal(wp) :: p(n(1))\np = 1\nn = 3\nend\n"
    text = driver("driver", "call reset(n, ps(:,ibl))", declarations="integer :: n(2)\nn = 2")
    files = transformed(DataOffload(), program([reset], {"driver": text})).files
    assert re.search(r"copy\(n\b", files["drivers.F90"])


SCHEME = """
type scheme
  integer :: first = 0, last = 3
end type
type(scheme), pointer :: radiation => null()
real(wp), allocatable :: bands(:)
logical :: on = .false.
"""
SOMETIMES = """\
subroutine sometimes(p, n)
real(wp) :: p
integer, optional :: n
real(wp), allocatable :: z(:)
if (.not. present(n)) return
allocate(z(n))
z = p
p = sum(z) + size(z)
end subroutine
"""


@pytest.mark.parametrize(
    ("directive", "toolchains"), [("openacc", [PLAIN, OPENACC, NVPTX_OPENACC]), ("openmp", [OPENMP])]
)
def test_an_allocate_whose_bounds_are_there_only_when_it_is_reached(directive, toolchains):
    work = COLUMNS("z(jl,:,:) = pt(jl,1)\nps(jl) = sum(z(jl,:,:)) + lbound(z, 2) + size(z)")
    shapes = {"pointer": "radiation%first:radiation%last, 2", "inquiry": "size(bands), klev"}
    bodies = {
        name: (f"if (on) then\nallocate(z(klon, {shape}))\n{work}\nend if", "real(wp), allocatable :: z(:,:,:)")
        for name, shape in shapes.items()
    }
    bodies["nested"] = ("call pointer(kidia, kfdia, klon, klev, pt, pq, ps)",)
    bodies["optional"] = (COLUMNS("call sometimes(ps(jl), klev)\ncall sometimes(pq(jl,1))"),)
    setup = "on = run == 4\nif (on) allocate(radiation, bands(2))"
    files, drivers = around_kernels(bodies, [SOMETIMES], module=SCHEME, uses="use kernels", setup=setup)
    assert not assert_same(Scc(directive=directive), files, drivers, toolchains=toolchains, emulate=True).warnings


def test_an_unused_string_of_run_time_length():
    files, drivers = around_kernels({"physics": (COLUMNS("ps(jl) = 1"), "character(len=klev) :: text")})
    assert_same(Scc(), files, drivers, toolchains=[NVPTX_OPENACC])


LAST_LETTER = """\
subroutine last_letter(word, p)
character(*) :: word
real(wp) :: p
character(len(word) + 1) :: longer
longer = word
longer(len(longer):) = word(1:1)
p = p + ichar(longer(len(longer):len(longer))) + len(longer)
end subroutine
"""
SPELL = "text = 'abc'\ntext(2:2) = merge('x', 'y', pt(jl,1) > 9)"
STRINGS = {
    "each_column": (COLUMNS(f"{SPELL}\nps(jl) = ichar(text(2:2)) + len(text)"), "character(len=klev) :: text"),
    "all_columns": ("text = 'abc'\n" + COLUMNS("ps(jl) = ichar(text(3:3))"), "character :: text*(width)"),
    "listed": (
        COLUMNS("texts(jl) = merge('ax', 'by', pt(jl,1) > 9)") + "\n" + COLUMNS("ps(jl) = ichar(texts(kidia)(2:2))"),
        "character(len=klev) :: texts(klon)",
    ),
    "passed_on": (COLUMNS(f"{SPELL}\ncall last_letter(text(2:), ps(jl))"), "character(len=klev) :: text"),
}


@pytest.mark.parametrize(
    ("options", "toolchains"),
    [({}, [PLAIN, OPENACC, NVPTX_OPENACC]), ({"directive": "openmp", "vector_loop": "kernel"}, [OPENMP])],
)
def test_strings_of_run_time_length(options, toolchains):
    files, drivers = around_kernels(STRINGS, [LAST_LETTER], module="integer :: width = 4")
    assert not assert_same(Scc(**options), files, drivers, toolchains=toolchains, emulate=True).warnings


def test_a_bound_that_differs_by_block_is_refused():
    body = "if (klev > 9) then\nallocate(z(nint(pt(1,klev-9))))\nz = 1\nps(1) = sum(z)\nend if"
    assert (
        refusal_of(Scc(), *around_kernels({"physics": (body, "real(wp), allocatable :: z(:)")})).code == "cannot-hoist"
    )


def test_a_bound_that_an_earlier_block_loop_sets():
    sized = "subroutine sized(n, p)\ninteger :: n(*)\nreal(wp) :: p, z(n(1))\nz = p\np = sum(z)\nend\n"
    before = "!$loki driver-loop\ndo ibl = 1, nblk\ncounts(ibl) = 70\nend do"
    parts = {"declarations": "integer :: counts(nblk + 1)\ncounts = 1", "before": before}
    files = program([sized], {"driver": driver("driver", "call sized(counts, ps(1,ibl))", **parts)})
    assert refusal_of(Scc(), files).code == "cannot-hoist"
