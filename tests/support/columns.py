"""Builds small blocked programs around the few lines that a test of SingleColumn is about."""

from textwrap import dedent

ARGUMENTS = "kidia, kfdia, klon, klev, pt, pq, ps"
CALL = "(1, icend, nproma, nlev, pt(:,:,ibl), pq(:,:,ibl), ps(:,ibl))"

_DUMMIES = """\
integer, intent(in) :: kidia, kfdia, klon, klev
real(wp), intent(in) :: pt(klon, klev)
real(wp), intent(inout) :: pq(klon, klev), ps(klon)
integer :: jl, jk
"""

_DRIVER = """\
subroutine {name}(nproma, nlev, ngptot, nblk, pt, pq, ps, total)
{uses}
integer, intent(in) :: nproma, nlev, ngptot, nblk
real(wp), intent(in) :: pt(nproma, nlev, nblk)
real(wp), intent(inout) :: pq(nproma, nlev, nblk), ps(nproma, nblk), total
integer :: jkglo, ibl, icend, jl, jk
{declarations}
!$loki data
{before}
do jkglo = 1, ngptot, nproma
  ibl = (jkglo - 1) / nproma + 1
  icend = min(nproma, ngptot - jkglo + 1)
{body}
end do
{after}
!$loki end data
{epilogue}
end subroutine {name}
"""

# No blocks, one partly filled, one full, and several with a short last one. All values are whole numbers, so that
# sums do not depend on their order. The padding is printed too: it must come out as it does in the original.
_MAIN = """\
program main
use kinds, only: wp
use drivers
{uses}
implicit none
integer, parameter :: nproma = 6, nlev = 5, sizes(4) = [0, 2, 6, 27]
real(wp), allocatable :: pt(:,:,:), pq(:,:,:), ps(:,:)
real(wp) :: total
integer :: run, ngptot, nblk, i
do run = 1, size(sizes)
  ngptot = sizes(run)
  nblk = (ngptot + nproma - 1) / nproma
{setup}
{calls}
end do
contains
subroutine fill()
  pt = reshape([(real(mod(i * 7, 23), wp), i = 1, nproma * nlev * nblk)], [nproma, nlev, nblk])
  pq = reshape([(real(mod(i * 5, 19), wp), i = 1, nproma * nlev * nblk)], [nproma, nlev, nblk])
  ps = reshape([(real(mod(i * 3, 11), wp), i = 1, nproma * nblk)], [nproma, nblk])
  total = 1
end subroutine fill
subroutine show(label)
  character(*), intent(in) :: label
  print '(a, i3, *(1x, f0.2))', label, ngptot, total, pq, ps
end subroutine show
end program main
"""


def kernel(name, body, declarations="", uses=""):
    """A kernel with the usual arguments."""
    parts = (dedent(uses), _DUMMIES, dedent(declarations), dedent(body))
    return "\n".join([f"subroutine {name}({ARGUMENTS})", *(each.strip() for each in parts), f"end subroutine {name}\n"])


def driver(name, body, **parts):
    """A driver with some statements in its block loop. `parts` fill the other gaps of the template."""
    gaps = dict.fromkeys(("uses", "declarations", "before", "after", "epilogue"), "") | parts | {"body": body}
    return _DRIVER.format(name=name, **{key: dedent(text).strip() for key, text in gaps.items()})


def program(kernels, drivers, *, module="", extra=None, uses="", setup=""):
    """The files of a program that runs each of the drivers, which are given by name, and prints what it leaves."""
    arguments = "(nproma, nlev, ngptot, nblk, pt, pq, ps, total)"
    calls = "\n".join(f"call fill()\ncall {name}{arguments}\ncall show('{name}')" for name in drivers)
    head = "use kinds, only: wp"
    return {
        "kinds.F90": "module kinds\ninteger, parameter :: wp = kind(1d0)\nend module kinds\n",
        "kernels.F90": f"module kernels\n{head}\n{dedent(module)}\ncontains\n{''.join(kernels)}end module kernels\n",
        "drivers.F90": f"module drivers\n{head}\nuse kernels\nimplicit none\ncontains\n"
        f"{''.join(drivers.values())}end module drivers\n",
        "main.F90": _MAIN.format(uses=uses, setup=dedent(setup), calls=calls),
        **{name: dedent(text) for name, text in (extra or {}).items()},
    }


def around_kernels(bodies, helpers=(), **options):
    """A program with one plain driver for each kernel, given as name and (body, declarations), and those drivers."""
    kernels = [kernel(name, *parts) for name, parts in bodies.items()]
    drivers = {f"drive_{name}": driver(f"drive_{name}", f"call {name}{CALL}") for name in bodies}
    return program([*map(dedent, helpers), *kernels], drivers, **options), list(drivers)
