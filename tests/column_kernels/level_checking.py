"""Converts kernels with loops over levels in batches, and compares the bits of their results with the original's."""

import re
import subprocess
import tempfile
from pathlib import Path

from column_kernels.cases import VARIANTS
from column_kernels.level_forms import FORMS, MODULES
from column_kernels.levels import SETTINGS, kernel
from column_kernels.programs import KINDS, BuildFailure, build
from loki_offload import Refusal, Scc, transform_text

_DRIVER = """\
module drivers
use kernels
implicit none
contains
subroutine driver(nproma, nlev, nblk, ktop, kbot, ldflag, pt, pq, pr, ps)
integer, intent(in) :: nproma, nlev, nblk, ktop, kbot
logical, intent(in) :: ldflag
real(wp), intent(in) :: pt(nproma, nlev + 8, nblk)
real(wp), intent(inout) :: pq(nproma, nlev + 8, {count}, nblk), pr(nproma, nlev + 8, {count}, nblk)
real(wp), intent(inout) :: ps(nproma, {count}, nblk)
integer :: ibl, icend
!$loki data
do ibl = 1, nblk
icend = nproma + 1 - ibl
{calls}
end do
!$loki end data
end subroutine driver
end module drivers
"""
_CALL = """\
call kernel_{0}(1, icend, nproma, nlev, ktop, kbot, ldflag, pt(:, :, ibl), &
  pq(:, :, {1}, ibl), pr(:, :, {1}, ibl), ps(:, {1}, ibl))"""
_MAIN = """\
program main
use drivers
{runs}
contains
subroutine run(nlev, ktop, kbot, ldflag)
logical :: ldflag
real(wp) :: pt(3, nlev + 8, 2), pq(3, nlev + 8, {count}, 2), pr(3, nlev + 8, {count}, 2), ps(3, {count}, 2)
pt = reshape([(mod(i*7, 19)/19.0_wp, i = 1, size(pt))], shape(pt))
pq = spread(pt(:, :, 2:1:-1) + 1, 3, {count})
pr = pq*pq
ps = pq(:, 1, :, :)/3
call driver(3, nlev, 2, ktop, kbot, ldflag, pt, pq, pr, ps)
do i = 1, {count}
print '(*(z16))', pq(:, :, i, :), pr(:, :, i, :), ps(:, i, :)
end do
end subroutine run
end program main
"""
_SIGNS = {
    "fused": "! One loop over levels",
    "with windows": r"modulo\(",
    "with boundaries": r"if \(\w+ == ",
    "sharing": "! From here on",
    "inlined": "! The body of",
    "lending": r"call .*ps, jl, (loki\w+, )*z\d",
    "shrunk": r"\n *z\d\w*(\((1|2|jm)\))? = ",
}


def sources(seeds):
    """In the place of a seed there may be the name of a form."""
    routines = "\n".join(
        FORMS[seed].replace("@", f"kernel_{seed}") if seed in FORMS else kernel(seed) for seed in seeds
    )
    calls = "\n".join(_CALL.format(seed, number) for number, seed in enumerate(seeds, 1))
    return KINDS | {
        "outer.F90": MODULES,
        "kernels.F90": f"module kernels\nuse kinds\nimplicit none\ncontains\n{routines}\nend module kernels\n",
        "drivers.F90": _DRIVER.format(calls=calls, count=len(seeds)),
    }


def converted(seeds, **options):
    directive, vector_loop = VARIANTS[_number(seeds) // 25 % len(VARIANTS)]
    options = {"directive": directive, "vector_loop": vector_loop, **options}
    return transform_text(Scc(**options), sources(seeds), ["driver"])


def _number(seeds):
    return 0 if seeds[0] in FORMS else seeds[0]


def check(seeds, counts, **options):
    """What is wrong, by seed. `counts` learns how many kernels were changed in which way."""
    try:
        result = converted(seeds, **options)
        expected, found = (_results(sources(seeds) | files, seeds) for files in ({}, result.files))
    except (Refusal, BuildFailure, subprocess.CalledProcessError) as error:
        if len(seeds) == 1:
            return {seeds[0]: f"{error} {getattr(error, 'stderr', '')}"}
        half = len(seeds) // 2
        return check(seeds[:half], counts, **options) | check(seeds[half:], counts, **options)
    for text in re.split(r"end subroutine kernel_\d+\n", result.files["kernels.F90"]):
        counts.update(kind for kind, sign in _SIGNS.items() if re.search(sign, text))
    failures = {seed: "wrong result" for seed in seeds if expected[seed] != found[seed]}
    failures |= {seed: "it reads what it has not set" for seed in seeds if "7FF8000000" in "".join(expected[seed])}
    lines = sources(seeds)["kernels.F90"].splitlines()
    for warning in result.warnings:
        rest = "\n".join(lines[warning.location.line - 1 :]) + "\n"
        seed = next(seed for seed in seeds if f"end subroutine kernel_{seed}\n" in rest)
        if not converted([seed], fuse_levels=False, **options).warnings:
            failures[seed] = f"a new warning: {warning.message}"
    return failures


def _results(files, seeds):
    runs = "\n".join(f"call run({levels}, {top}, {bottom}, .{flag}.)" for levels, top, bottom, flag in SETTINGS)
    files = dict(sorted(files.items(), key=lambda item: item[0] in ("kernels.F90", "drivers.F90")))
    # Checked subscripts take most of the time to compile.
    flags = ["-fcheck=bounds"] * ("!$acc" in files["drivers.F90"] and _number(seeds) % 500 < 25)
    flags += ["-fopenmp"] * ("!$omp" in files["drivers.F90"])
    with tempfile.TemporaryDirectory() as folder:
        program = build(files | {"main.F90": _MAIN.format(runs=runs, count=len(seeds))}, Path(folder), flags)
        threads = {"OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive"}
        lines = subprocess.run([program], env=threads, capture_output=True, text=True, check=True).stdout.splitlines()
    return {seed: lines[number :: len(seeds)] for number, seed in enumerate(seeds)}
