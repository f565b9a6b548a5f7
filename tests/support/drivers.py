"""Small programs around a driver body, for tests of the data passes."""

import textwrap

KERNELS = """\
subroutine kernel(klon, klev, pt, pq)
  integer(kind=jpim), intent(in) :: klon, klev
  real(kind=jprb), intent(in) :: pt(klon, klev)
  real(kind=jprb), intent(inout) :: pq(klon, klev)
  pq = 0.5_jprb * pq + pt
end subroutine kernel
"""
_DRIVER = """\
module driver_mod
  use parkind1, only: jpim, jprb
  use state_mod, only: state_type
  use sample_mod, only: nproma, nlev
  use kernel_mod
  implicit none
contains
  subroutine driver(nblk, st, tend, pt, pq)
    integer(kind=jpim), intent(in) :: nblk
    type(state_type), intent(inout) :: st, tend
    real(kind=jprb), intent(inout), target :: pt(nproma, nlev, 3), pq(nproma, nlev, 3)
    integer(kind=jpim) :: ibl, jk
{body}
  end subroutine driver
end module driver_mod
"""
_KERNEL_MODULE = """\
module kernel_mod
  use parkind1, only: jpim, jprb
  use state_mod, only: state_type
  implicit none
{specification}
contains
{kernels}
end module kernel_mod
"""
_MAIN = """\
program main
  use parkind1, only: jprb
  use sample_mod
  use state_mod
  use driver_mod, only: driver
  implicit none
  type(state_type) :: st, tend
  real(kind=jprb) :: pt(nproma, nlev, nblk), pq(nproma, nlev, nblk)
  call make_state(st, 1)
  call make_state(tend, 2)
  pt = sample(1)
  pq = sample(2)
{setup}
  call st%update_view(2)
  call tend%update_view(2)
  call driver({blocks}, st, tend, pt, pq)
  print *, 'views', st%q, tend%q
  call show_state('st', st)
  call show_state('tend', tend)
  call show('pt', pt)
  call show('pq', pq)
end program main
"""


def program(body, kernels="", specification="", setup="", blocks="nblk"):
    """The body, which may start with declarations, sees the groups `st` and `tend` and the arrays `pt` and `pq`."""
    indented = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ", lambda line: not line.startswith("#"))
    return {
        "kernel.F90": _KERNEL_MODULE.format(kernels=KERNELS + textwrap.dedent(kernels), specification=specification),
        "driver.F90": _DRIVER.format(body=indented),
        "main.F90": _MAIN.format(setup=setup, blocks=blocks),
    }


def region(inside, before="", after=""):
    parts = (before, "!$loki data", inside, "!$loki end data", after)
    return "\n".join(textwrap.dedent(part).strip("\n") for part in parts if part)


def block_loop(inside, **around):
    loop = textwrap.indent(textwrap.dedent(inside).strip("\n"), "  ", lambda line: not line.startswith("#"))
    return region(f"do ibl = 1, nblk\n{loop}\nend do", **around)


def line_of(diagnostic):
    return diagnostic.location.text.strip()
