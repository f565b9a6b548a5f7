"""Times the bundled example's FIELD API driver on a GPU, beside the OpenMP original on all cores.

Each variant is converted, built and run, and its results are compared with the original's. The stand-in for FIELD API
counts and times its transfers; the kernel time is the rest of the driver's time. Without a GPU the script stops,
unless --host asks for a trial on the host. The exit status is 1 if a result differs.
"""

from __future__ import annotations

import argparse
import itertools
import json
import math
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from measuring import TOOLS, machine

from loki_offload.verification.build_order import in_module_order

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "column_physics"
NVPTX = "-foffload=nvptx-none -foffload-options=nvptx-none=-misa=sm_80 -foffload-options=nvptx-none=-lm"
# Makes the run-time libraries fail rather than fall back to the host.
INSIST = {"ACC_DEVICE_TYPE": "nvidia", "OMP_TARGET_OFFLOAD": "MANDATORY"}
PROBE = """\
program probe
#ifdef _OPENACC
  use openacc
#else
  use omp_lib
#endif
  logical :: away
#ifdef _OPENACC
  !$acc serial copyout(away)
  away = acc_on_device(acc_device_not_host)
  !$acc end serial
#else
  !$omp target map(from: away)
  away = .not. omp_is_initial_device()
  !$omp end target
#endif
  print '(l1)', away
end program probe
"""


class Timing(NamedTuple):
    kernel: float
    transfer: float
    bytes_to_device: int
    bytes_to_host: int
    results: list[float]


def call(*command: object, cwd: Path, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=os.environ | (env or {}), text=True, capture_output=True
    )
    if done.returncode:
        sys.exit(f"{shlex.join(map(str, command))} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done


def device_flags(args: argparse.Namespace) -> list[str]:
    return shlex.split(args.device_flags or f"-f{args.directive} {'-foffload=disable' if args.host else NVPTX}")


def has_device(args: argparse.Namespace, folder: Path) -> bool:
    (folder / "probe.F90").write_text(PROBE)
    call(args.compiler, *device_flags(args), "probe.F90", "-o", "probe", cwd=folder)
    return call("./probe", cwd=folder).stdout.strip() == "T"


def converted(options: dict[str, object], folder: Path) -> dict[str, Path]:
    """The generated files, by the name of the source that each replaces."""
    step = {"scc-field": {"field_group_types": ["state_type", "output_type"], "transfers": "field_api", **options}}
    config = {"extends": str(EXAMPLE / "fields.yaml"), "pipelines": {"timed": {"transformations": [step]}}}
    (folder / "config.yaml").write_text(json.dumps(config))
    places = ["--config", "config.yaml", "--source", EXAMPLE / "src", "--build", folder]
    call(TOOLS / "loki-transform", "convert", "--mode", "timed", *places, cwd=folder)
    return {path.name.replace(".timed", ""): path for path in folder.glob("*.timed.F90")}


def build(args: argparse.Namespace, flags: list[str], generated: dict[str, Path], folder: Path) -> None:
    paths = [generated.get(path.name, path) for path in sorted((EXAMPLE / "src").rglob("*.F90"))]
    headers = {path: path.read_text() for path in (EXAMPLE / "src").rglob("*.h")}
    ordered = in_module_order({path: path.read_text() for path in paths}, headers)
    call(args.compiler, *shlex.split(args.flags), *flags, *ordered, "-o", "example", cwd=folder)


def timed(args: argparse.Namespace, folder: Path, env: dict[str, str]) -> Timing:
    """The run with the least kernel time."""
    runs = []
    for _ in range(args.repeat):
        done = call("./example", "field", args.columns, args.nproma, args.levels, args.steps, cwd=folder, env=env)
        figures = {name: float(value) for name, value in re.findall(r"(\w+)=(\S+)", done.stderr)}
        transfer, results = figures["transfer_seconds"], re.findall(r"\S+E[-+]\d+|NaN|Infinity", done.stdout)
        moved = int(figures["bytes_to_device"]), int(figures["bytes_to_host"])
        runs.append(Timing(figures["field_seconds"] - transfer, transfer, *moved, list(map(float, results))))
    return min(runs)


def report(label: str, timing: Timing, original: Timing) -> bool:
    pairs = itertools.zip_longest(timing.results, original.results, fillvalue=math.nan)
    same = bool(original.results) and all(math.isclose(one, other, rel_tol=1e-10) for one, other in pairs)
    times = f"{timing.kernel:10.4f}{timing.transfer:12.4f}{timing.bytes_to_device:15}{timing.bytes_to_host:15}"
    print(f"{label:34}{times}{original.kernel / timing.kernel:10.2f}  {'same' if same else 'DIFFERENT'}", flush=True)
    return same


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directive", choices=("openacc", "openmp"), default="openacc")
    parser.add_argument("--vector-length", nargs="+", default=[""], help="each is timed; default: the compiler's")
    parser.add_argument("--compiler", default="gfortran")
    parser.add_argument("--flags", default="-O2", help="for every build")
    parser.add_argument("--host-flags", default="-fopenmp -foffload=disable", help="for the original")
    parser.add_argument("--device-flags", help="for the generated code; default: gfortran's for nvptx")
    parser.add_argument("--host", action="store_true", help="run the generated code on the host")
    for name, default in {"columns": 262144, "nproma": 32, "levels": 137, "steps": 10, "repeat": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    return parser.parse_args()


def main() -> int:
    args = arguments()
    with tempfile.TemporaryDirectory() as scratch:
        on_device = has_device(args, Path(scratch))
        if not on_device and not args.host:
            sys.exit("code built with these flags does not run on a GPU here; --host tries the script without one")
        print(
            f"{machine()}; generated code runs on the {'GPU' if on_device else 'HOST, so this says nothing of a GPU'}"
        )
        print(f"{'':34}{'kernel s':>10}{'transfer s':>12}{'bytes up':>15}{'bytes down':>15}{'speed-up':>10}  results")
        build(args, shlex.split(args.host_flags), {}, Path(scratch))
        original = timed(args, Path(scratch), {"OMP_NUM_THREADS": str(os.cpu_count())})
        verdicts = [report(f"original, {os.cpu_count()} threads", original, original)]
        for shape, length in itertools.product(("driver", "kernel"), args.vector_length):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            options: dict[str, object] = {"directive": args.directive, "vector_loop": shape, "vector_length": length}
            build(args, device_flags(args), converted(options, folder), folder)
            label = f"vector loop in the {shape}{length and ', '}{length}"
            verdicts.append(report(label, timed(args, folder, INSIST if on_device else {}), original))
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
