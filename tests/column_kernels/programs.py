"""Builds one program from many cases, and runs each case in a process of its own."""

import os
import re
import subprocess

from column_kernels.cases import ARGUMENTS

KINDS = {"kinds.F90": "module kinds\n  integer, parameter :: wp = kind(1d0)\nend module kinds\n"}
# Poison shows a variable that a thread reads before it has set it.
_GFORTRAN = [
    "gfortran", "-O0", "-w", "-pipe", "-finit-real=nan", "-finit-integer=-77777", "-finit-derived",
    "-finit-character=63", "-fno-sign-zero", "-fno-backtrace", "-fdiagnostics-plain-output",
]  # fmt: skip

# Short last blocks, no blocks and full ones, with each value of the switches. The padding is printed too.
_MAIN = """\
program main
  use kinds
{uses}
  implicit none
  integer, parameter :: nproma = 4, nlev = 3
  integer, parameter :: sizes(6) = [11, 9, 0, 3, 8, 13], options(6) = [1, 2, 1, 3, 0, 3]
  real(wp), allocatable :: pt(:, :, :), pq(:, :, :), ps(:, :), pb(:)
  integer, allocatable :: kn(:, :)
  real(wp) :: total
  integer :: run, ngptot, nblk, kopt, i
  logical :: ldflag
  character(len=20) :: tag
  call get_command_argument(1, tag)
  do run = 1, size(sizes)
    ngptot = sizes(run)
    nblk = (ngptot + nproma - 1) / nproma
    kopt = options(run)
    ldflag = run == 1 .or. run == 6
    pt = reshape([(mod(i * 7 + run, 19), i = 1, nproma * nlev * nblk)], [nproma, nlev, nblk])
    pq = reshape([(mod(i * 5 + run, 17), i = 1, nproma * nlev * nblk)], [nproma, nlev, nblk])
    ps = reshape([(mod(i * 8 + run, 13), i = 1, nproma * nblk)], [nproma, nblk])
    kn = reshape([(mod(i * 4 + run, 11), i = 1, nproma * nblk)], [nproma, nblk])
    pb = [(i, i = 1, nblk)]
    total = 1
{calls}
    print '(*(f0.1, 1x))', total, pb, ps, real(kn, wp), pq
  end do
end program main
"""


class BuildFailure(Exception):
    """`errors` has the first message for each file that the compiler names."""

    def __init__(self, log):
        super().__init__(log.strip()[-300:])
        found = re.findall(r"^(\w+\.F90):\d+:\d+:\s+((?:Fatal )?Error: .*|internal compiler error.*)", log, re.M)
        self.errors = dict(reversed(found))


def main_program(cases):
    uses = [f"  use drivers_{case.tag}, only: driver_{case.tag}" for case in cases]
    calls = [f"    if (tag == '{case.tag}') call driver_{case.tag}( &\n      {', '.join(ARGUMENTS)})" for case in cases]
    return {"main.F90": _MAIN.format(uses="\n".join(uses), calls="\n".join(calls))}


def build(files, folder, flags=()):
    """Compile files that are in build order. As one unit they cost a single start of the compiler."""
    (folder / "all.F90").write_text("".join(f'# 1 "{name}"\n{text}\n' for name, text in files.items()))
    command = [*_GFORTRAN, "-foffload=disable", *flags, "all.F90", "-o", "program"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise BuildFailure(done.stderr)
    return folder / "program"


def output_of(program, case, **variables):
    """What a case prints, and what went wrong if it does not end well."""
    environment = {**os.environ, "OMP_WAIT_POLICY": "passive", **variables}
    try:
        done = subprocess.run([program, case.tag], env=environment, capture_output=True, errors="replace", timeout=60)
    except subprocess.TimeoutExpired:
        return "", "it does not end"
    return done.stdout, f"status {done.returncode}: {' '.join(done.stderr.split())[:200]}" if done.returncode else ""
