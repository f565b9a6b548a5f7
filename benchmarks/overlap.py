"""Times the bundled example in chunks on one queue, where nothing overlaps, and on several, within one budget.

It needs gfortran with nvptx offloading and an NVIDIA GPU. With --host it runs without either, which only shows that
the programs work.
"""

from __future__ import annotations

import argparse
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path, PurePath

import yaml
from measuring import TOOLS, machine, measure

from loki_offload.verification.build_order import in_module_order

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "column_physics"
GPU_FLAGS = "-O2 -foffload=nvptx-none '-foffload-options=nvptx-none=-misa=sm_80 -lm -lgfortran'"
ARRAYS_WITH_LEVELS = 6
# Without its plug-in, libgomp runs device code on the host and says nothing.
PROBES = {
    "openacc": """use openacc
logical :: on
!$acc serial copyout(on)
on = acc_on_device(acc_device_not_host)
!$acc end serial""",
    "openmp": """use omp_lib
logical :: on
!$omp target map(from: on)
on = .not. omp_is_initial_device()
!$omp end target""",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directive", choices=PROBES, default="openacc")
    parser.add_argument("--columns", type=int, default=1_000_000)
    parser.add_argument("--nproma", type=int, default=128)
    parser.add_argument("--levels", type=int, default=137)
    parser.add_argument("--steps", type=int, default=5, help="calls of the driver in one run")
    parser.add_argument("--repeats", type=int, default=3, help="runs, of which the median is shown")
    parser.add_argument("--queues", type=int, nargs="+", default=[2, 3], help="to compare with one queue")
    parser.add_argument("--flags", default=GPU_FLAGS, help="for gfortran")
    parser.add_argument("--host", action="store_true", help="run without a GPU")
    args = parser.parse_args()
    compiler = [
        "gfortran",
        f"-f{args.directive}",
        *(["-O1", "-foffload=disable"] if args.host else shlex.split(args.flags)),
    ]
    budget = args.columns * args.levels * ARRAYS_WITH_LEVELS * 8 // 4
    with tempfile.TemporaryDirectory() as scratch:
        if not args.host:
            require_gpu(compiler, args.directive, Path(scratch))
        print(f"{machine()}; {args.directive} {'ON THE HOST, NO GPU' if args.host else 'on ' + gpu_name()}")
        print(f"{args.columns} columns, {args.levels} levels, a budget of {budget} bytes (a quarter of the data)")
        expected, _ = run(build(["gfortran", "-O1", "-fopenmp"], Path(scratch, "original")), args)
        seconds = {}
        for queues in dict.fromkeys([1, *args.queues]):
            folder = Path(scratch, f"queues-{queues}")
            convert(folder, args.directive, budget, queues)
            program = build(compiler, folder)
            runs = [run(program, args) for _ in range(args.repeats)]
            for results, _ in runs:
                if any(abs(new - old) > 1e-9 * abs(old) for new, old in zip(results, expected, strict=True)):
                    sys.exit(f"the results with {queues} queues differ from the original's")
            seconds[queues] = statistics.median(each for _, each in runs) / args.steps
            print(f"{queues} queue(s): {seconds[queues]:8.4f} s a call, speed-up {seconds[1] / seconds[queues]:.2f}")


def require_gpu(compiler: list[str], directive: str, folder: Path) -> None:
    (folder / "probe.f90").write_text(f"{PROBES[directive]}\nif (.not. on) stop 1\nend\n")
    measure(*compiler, "probe.f90", "-o", "probe", cwd=folder)
    if subprocess.run([folder / "probe"], capture_output=True).returncode:
        sys.exit("device code does not run on a GPU here; pass --host to try the programs without one")


def gpu_name() -> str:
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    return subprocess.run(query, capture_output=True, text=True, check=True).stdout.splitlines()[0]


def convert(folder: Path, directive: str, budget: int, queues: int) -> None:
    data = {"DataOffload": {"remove_openmp": True, "max_device_bytes": budget, "queues": queues}}
    steps = [data, {"SingleColumn": {"directive": directive}}]
    config = folder.with_suffix(".yaml")
    config.write_text(
        yaml.safe_dump({"extends": str(EXAMPLE / "arrays.yaml"), "pipelines": {"chunks": {"transformations": steps}}})
    )
    measure(
        TOOLS / "loki-transform",
        "convert",
        "--mode",
        "chunks",
        "--config",
        config,
        "--source",
        EXAMPLE / "src",
        "--build",
        folder,
    )


def build(compiler: list[str], folder: Path) -> Path:
    """The example, with whatever was generated into the folder in the place of its own files."""
    folder.mkdir(exist_ok=True)
    paths = {
        path.name.replace(".chunks", ""): path for path in [*(EXAMPLE / "src").rglob("*.*"), *folder.glob("*.F90")]
    }
    texts = {PurePath(path): path.read_text() for path in paths.values()}
    sources = {path: text for path, text in texts.items() if path.suffix == ".F90"}
    measure(*compiler, *in_module_order(sources, texts), "-o", "program", cwd=folder)
    return folder / "program"


def run(program: Path, args: argparse.Namespace) -> tuple[list[float], float]:
    """The results that the program prints, and the seconds that it spent in the driver."""
    sizes = map(str, (args.columns, args.nproma, args.levels, args.steps))
    done = subprocess.run([program, "array", *sizes], capture_output=True, text=True)
    seconds = re.search(r"array_seconds=(\S+)", done.stderr)
    if done.returncode or not seconds:
        sys.exit(f"{program.parent.name} failed:\n{done.stderr}")
    return [float(word) for line in done.stdout.splitlines() for word in line.split()[-2:]], float(seconds[1])


if __name__ == "__main__":
    main()
