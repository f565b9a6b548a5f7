"""Sizes, tests and statuses that the host works out for the device come out as they would in the kernels."""

import re

import pytest

from loki_offload.pipelines.scc import Scc
from support import PLAIN, assert_same, refusal_of, transformed
from support.columns import CALL, driver, kernel, program

COLUMNS = "do jl = kidia, kfdia\n{}\nend do\n".format
SIZES = "integer, intent(in) :: kidia, kfdia, klon\ninteger :: jl\nreal(wp), intent(inout) :: p(klon)"
MODULE = """
type :: scheme_type
  integer :: counts(0:2)
end type
character(8) :: scheme = 'kess_old'
logical :: has_chemistry = .false.
integer :: species = 1, bins = 7
"""
HELPERS = f"""
subroutine work(kidia, kfdia, klon, n, p)
{SIZES}
integer, intent(in) :: n
real(wp) :: z(klon,n)
{COLUMNS("z(jl,:) = p(jl)")}{COLUMNS("p(jl) = sum(z(jl,:)) + z(kidia,n)")}end subroutine
subroutine from_zero(kidia, kfdia, klon, counts, p)
{SIZES}
integer, intent(in) :: counts(0:2)
call work(kidia, kfdia, klon, counts(1), p)
end subroutine
subroutine from_one(kidia, kfdia, klon, counts, p)
{SIZES}
integer, intent(in) :: counts(:)
call work(kidia, kfdia, klon, counts(2), p)
end subroutine
subroutine with_a_margin(kidia, kfdia, klon, counts, p)
{SIZES}
integer, intent(in) :: counts(:)
call work(kidia, kfdia, klon, nint(1.5_wp * counts(2)), p)
end subroutine
subroutine by_name(kidia, kfdia, klon, n, name, p)
{SIZES}
integer, intent(in) :: n
character(4), intent(in) :: name
if (name == 'kess') call work(kidia, kfdia, klon, n, p)
end subroutine
subroutine react(n, z, total)
integer, intent(in) :: n
real(wp), intent(inout) :: z(n,2), total
total = total + z(1,2)
end subroutine
subroutine chemistry(kidia, kfdia, klon, klev, z, p)
{SIZES}
integer, intent(in) :: klev
real(wp), intent(inout) :: z(klon,klev,2)
{COLUMNS("p(jl) = p(jl) + 1")}if (has_chemistry) then
{COLUMNS("call react(species, z(jl,:,:), p(jl))")}end if
end subroutine
subroutine checked(kidia, kfdia, klon, p, status, text)
{SIZES}
integer, intent(out) :: status
character(*), intent(out) :: text
status = 0
text = ''
if (p(1) > 100) then
  status = 1
  text = 'too large'
  return
end if
if (status == 0 .and. kfdia == klon) text = 'a full block'
{COLUMNS("p(jl) = p(jl) + 1")}end subroutine
"""
GIVEN = "call {}(1, icend, nproma, {}, ps(:,ibl))".format
STATUS = "integer :: status, points\ncharacter(32) :: text, stage\nstatus = 0\npoints = 0\ntext = ''\nstage = 'first'"
CHECK = "call checked(1, icend, nproma, ps(:,ibl), status, text)\n"
LEAVE = "if (status /= 0) exit"
DRIVERS = {
    "dummy_from_zero": (GIVEN("from_zero", "counts"), "integer :: counts(3)\ncounts = [1, 7, 1]", ""),
    "argument_from_zero": (
        GIVEN("from_one", "counts"),
        "integer, allocatable :: counts(:)\nallocate(counts(0:2))\ncounts(:) = [1, 7, 1]",
        "",
    ),
    "literal_with_a_kind": (GIVEN("with_a_margin", "counts"), "integer :: counts(0:2)\ncounts = [1, 7, 1]", ""),
    "start_of_a_string": (GIVEN("by_name", "bins, scheme"), "", ""),
    "switched_off": (GIVEN("chemistry", "nlev, z(:,:,:,ibl)"), "real(wp) :: z(nproma,nlev,2,nblk)\nz = 3", ""),
    "switched_off_by_a_real": (
        "if (total > 1.5_wp) " + GIVEN("chemistry", "nlev, z(:,:,:,ibl)") + "\n" + GIVEN("work", 1),
        "real(wp) :: z(nproma,nlev,2,nblk)\nz = 3",
        "",
    ),
    "table_of_an_object": (
        GIVEN("from_one", "own(2)%counts"),
        "type(scheme_type) :: own(2)\nown(2)%counts = [1, 7, 1]",
        "",
    ),
    "sum_before_an_exit": (f"points = points + icend\n{CHECK}{LEAVE}", STATUS, "total = points"),
    "cleared_text": (CHECK, STATUS, "print *, status, text"),
    "carried_text": (f"call carries{CALL}", "", ""),
}
CARRIES = """
status = 0
name = 'none'
do jl = kidia, kfdia
  if (pt(jl,1) > 100) then
    status = 1
    exit
  end if
  if (status == 0 .and. pt(jl,1) > 15) name = 'warm'
  print *, jl, name
end do
if (status /= 0) print *, 'failed'
"""
SCC = Scc(error_status=("status",))


def files_of(cases):
    drivers = {
        name: driver(name, body, declarations=declarations, epilogue=epilogue)
        for name, (body, declarations, epilogue) in cases.items()
    }
    carries = kernel("carries", CARRIES, "integer :: status\ncharacter(16) :: name")
    return program([HELPERS, carries], drivers, module=MODULE), list(drivers)


def test_results(monkeypatch):
    """A work array that is too small shows only to the sanitiser."""
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    files, drivers = files_of(DRIVERS)
    assert_same(SCC, files, drivers, emulate=True)
    assert_same(SCC, files, drivers, toolchains=[PLAIN], flags=["-fsanitize=address"])


@pytest.mark.parametrize(
    "parts",
    [
        (f"print *, stage\n{CHECK}stage = 'later'\n{LEAVE}", STATUS, ""),
        ("z((jkglo-10)/nproma) = 2 * z((jkglo-10)/nproma)\n" + GIVEN("work", 1), "real(wp) :: z(-5:nblk)\nz = 1", ""),
    ],
)
def test_what_passes_between_blocks_is_refused(parts):
    assert refusal_of(SCC, *files_of({"driver": parts})).code == "block-dependence"


def test_a_shifted_subscript_is_simplified():
    text = transformed(SCC, *files_of({"driver": DRIVERS["dummy_from_zero"]})).files["drivers.F90"]
    assert set(re.findall(r"(?<!:: )counts\((.*?)\)", text)) == {"2"}


def test_a_falling_dividend_that_passes_zero_is_refused():
    body = "z((jkglo-2)/(-6)) = 2 * z((jkglo-2)/(-6))\n" + GIVEN("work", 1)
    files, drivers = files_of({"driver": (body, "real(wp) :: z(-5:5)\nz = 1", "")})
    files["drivers.F90"] = files["drivers.F90"].replace("jkglo = 1, ngptot, nproma", "jkglo = 5, -7, -6")
    files["drivers.F90"] = files["drivers.F90"].replace("(jkglo - 1) / nproma + 1", "(5 - jkglo) / 6 + 1")
    error = refusal_of(SCC, files, drivers)
    assert (error.code, "`z`" in error.message) == ("block-dependence", True)
