#!/usr/bin/env python3
"""Check that whole pipelines put a case on the device and keep its results. README.md describes the case format."""

import argparse
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

HERE = Path(__file__).resolve().parent
sys.dont_write_bytecode = True
sys.path.insert(0, str(HERE.parent / "conformance"))
from run import SUPPORT, Failure, complaint, in_build_order  # noqa: E402

GFORTRAN = ["gfortran", "-O0", "-ffree-line-length-none"]
CHECKS = ["-fcheck=bounds", "-finit-real=nan", "-finit-integer=-77", "-foffload=disable"]
NVPTX = ["-no-pie", "-foffload=nvptx-none", "-foffload-options=nvptx-none=-misa=sm_80 -lm -lgfortran -latomic"]
IFX = ["ifx", "-O1", "-fp-model=precise"]
MODES = {"acc": ("openacc", "driver"), "omp": ("openmp", "driver"), "omp_kernel": ("openmp", "kernel")}
BASE = {
    "default": {
        "role": "kernel",
        "expand": True,
        "strict": True,
        "disable": ["dr_hook", "timer", "field_module", "field_factory_module", "sample_mod", "*%update_view",
                    "*%get_device_data_*", "*%get_host_data_*", "*%sync_host_*"],
    },
    "routines": {"driver": {"role": "driver"}},
    "dimensions": {
        "horizontal": {"size": "klon", "index": "jl", "bounds": ["kidia", "kfdia"], "aliases": ["nproma"]},
        "vertical": {"size": "klev", "index": "jk", "aliases": ["nlev"]},
        "block_dim": {"size": "nblk", "index": "ibl"},
    },
}  # fmt: skip


@dataclass(frozen=True)
class Case:
    """A case directory and the contents of its case.yaml."""

    path: Path
    about: str
    expect: str
    field_group_types: list[str] = field(default_factory=list)
    data_only: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)
    max_bytes: list[int] | None = None

    def __post_init__(self) -> None:
        if self.expect not in ("parallel", "same", "either"):
            raise ValueError(f"{self.path}: 'expect' must be 'parallel', 'same' or 'either'")

    def launches_openmp(self, mode: str) -> bool:
        """With data directives alone, the kernels would run on the host, and the copy back would undo their work."""
        return MODES[mode][0] == "openmp" and not self.data_only

    def configuration(self, mode: str) -> str:
        directive, vector_loop = MODES[mode]
        name = "offload" if self.data_only else "scc-field" if self.field_group_types else "scc"
        options = {"directive": directive, **self.options}
        if self.field_group_types:
            options["field_group_types"] = self.field_group_types
        if not self.data_only:
            options["vector_loop"] = vector_loop
        return yaml.safe_dump({**BASE, **self.config, "pipelines": {mode: [{name: options}]}})


def execute(command: list[Any], cwd: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "OMP_NUM_THREADS": "3", "OMP_WAIT_POLICY": "passive", **variables}
    limit = 30 if command[0] == "./program" else 300
    try:
        return subprocess.run(
            [str(part) for part in command], cwd=cwd, env=environment, timeout=limit,
            capture_output=True, text=True, errors="replace",
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        raise Failure("timed out", Path(command[0]).name) from None


def build(compiler: list[str], folder: Path, library: Path | None, name: str = "program") -> str:
    for module in folder.glob("*.mod"):
        module.unlink()
    extras = [f"-I{library}", *sorted(library.glob("*.o"))] if library else []
    result = execute([*compiler, *in_build_order(folder), *extras, "-o", name], folder)
    if result.returncode:
        raise Failure(f"does not build ({name})", complaint(result.stderr))
    return f"./{name}"


def output_of(program: str, folder: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    result = execute([program], folder, **variables)
    if result.returncode:
        raise Failure(f"aborts ({program[2:]})", complaint(result.stderr))
    return result


def compare(expected: str, got: str, tolerance: float, where: str) -> None:
    def close(a: str, b: str) -> bool:
        try:
            return a == b or math.isclose(float(a), float(b), rel_tol=tolerance)
        except ValueError:
            return False

    if len(expected.split()) != len(got.split()):
        raise Failure(f"WRONG RESULT {where}", "the outputs differ in length")
    for a, b in zip(expected.split(), got.split(), strict=True):
        if not close(a, b):
            raise Failure(f"WRONG RESULT {where}", f"{b} for {a}")


def refusal_holds(case: Case, log: str, written: list[Path]) -> None:
    if "Traceback" in log or "internal-error" in log:
        raise Failure("crash", complaint(log))
    if case.expect != "either":
        raise Failure("refused", re.sub(r"^\S*/", "", complaint(log)))
    if written or not re.search(r"\.F90:[1-9]", log):
        raise Failure("check failed", "a refusal must name file:line and write nothing")


def check_on_intel(case: Case, original: Path, offloaded: Path, library: Path | None) -> None:
    expected = output_of(build(IFX, original, library, "intel"), original).stdout
    program = build([*IFX, "-qopenmp", "-fopenmp-targets=spir64"], offloaded, library, "intel")
    run = output_of(program, offloaded, OMP_TARGET_OFFLOAD="MANDATORY", LIBOMPTARGET_INFO="32")
    compare(expected, run.stdout, 1e-6, "on Intel's device")
    if case.max_bytes is None:
        return
    for direction, limit in zip(("host to device", "device to host"), case.max_bytes, strict=True):
        moved = sum(map(int, re.findall(rf"Copying data from {direction}.*Size=(\d+)", run.stderr)))
        if not 0 < moved <= limit:
            raise Failure("wrong traffic", f"{moved} bytes from {direction}, and {limit} suffice")


def check(case: Case, mode: str, tool: str, libraries: dict[str, Path], work: Path) -> None:
    """Raise Failure unless the case holds in this mode."""
    library = {compiler: path if case.field_group_types else None for compiler, path in libraries.items()}
    original, offloaded = shutil.copytree(case.path, work / "original"), shutil.copytree(case.path, work / "offloaded")
    try:
        expected = output_of(build([*GFORTRAN, *CHECKS], original, library["gfortran"]), original).stdout
    except Failure as failure:
        raise Failure("broken case", ": ".join(failure.args)) from None

    (work / "config.yaml").write_text(case.configuration(mode))
    sources = ["--source", case.path, *(["--source", SUPPORT] if case.field_group_types else [])]
    arguments = ["--mode", mode, "--config", "config.yaml", *sources]
    result = execute([tool, "convert", *arguments, "--build", "generated"], work)
    log, written = result.stdout + result.stderr, sorted(work.glob("generated/*.F90"))
    (work / "tool.log").write_text(log)
    if result.returncode:
        return refusal_holds(case, log, written)
    if case.expect == "parallel" and (warning := re.search(r"warning\[.*", log)):
        raise Failure("warned", warning.group())
    for path in written:
        shutil.copyfile(path, offloaded / path.name.replace(f".{mode}.", "."))
    mark = r"^ *!\$(acc|omp target) " + ("" if case.data_only else "(parallel|serial|kernels|teams|loop)")
    if not any(re.search(mark, path.read_text(), re.I | re.M) for path in written):
        raise Failure("check failed", "nothing was put on the device")

    flag = f"-f{MODES[mode][0]}"
    got = output_of(build([*GFORTRAN, *CHECKS, flag], offloaded, library["gfortran"]), offloaded).stdout
    compare(expected, got, 1e-12, "on the host")
    verified = execute([tool, "verify", *arguments, "--rtol", "1e-12", "--timeout", "60", "--no-link"], work)
    if verified.returncode:
        raise Failure("verify fails", complaint(verified.stdout + verified.stderr))
    build([*GFORTRAN, flag, *NVPTX], offloaded, library["gfortran"], "nvptx")
    if "ifx" in library and case.launches_openmp(mode):
        check_on_intel(case, original, offloaded, library["ifx"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", default="loki-transform", metavar="PROGRAM", help="default: %(default)s")
    parser.add_argument("--cases", type=Path, default=HERE / "cases", metavar="DIR", help="where the cases are")
    parser.add_argument("--intel", action="store_true", help="also run on Intel's device (needs ifx)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new folder, and keep it")
    parser.add_argument("-j", type=int, default=1, metavar="N", help="number of cases to run at once")
    parser.add_argument("names", nargs="*", metavar="NAME", help="groups or GROUP/CASE to run (default: all)")
    args = parser.parse_args()
    compilers = {"gfortran": GFORTRAN, **({"ifx": IFX} if args.intel else {})}
    for program in (args.tool, *compilers):
        if not shutil.which(program):
            parser.error(f"cannot find {program}")
    tool, root = str(Path(shutil.which(args.tool) or "").absolute()), args.cases.resolve()
    known = {str(path.parent.relative_to(root)): path for path in sorted(root.glob("*/*/case.yaml"))}
    names = [name for name in known if not args.names or {name, name.split("/")[0]} & set(args.names)]
    if not names:
        parser.error(f"no such case in {root}")

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(max(args.j, 1)) as pool:
        top = (args.keep or Path(scratch)).resolve()
        libraries = {name: top / name for name in compilers}
        for name, folder in libraries.items():
            folder.mkdir(parents=True)
            execute([*compilers[name], "-c", *in_build_order(SUPPORT)], folder).check_returncode()

        def verdict(name: str) -> str:
            case = Case(known[name].parent, **yaml.safe_load(known[name].read_text()))
            for mode in list(MODES)[: 2 if case.data_only else 3]:
                try:
                    check(case, mode, tool, libraries, top / name / mode)
                except Failure as failure:
                    return ": ".join([mode, *failure.args])[:170]
            return "ok"

        held = 0
        for name, outcome in zip(names, pool.map(verdict, names), strict=True):
            print(f"{name:<40} {outcome}", flush=True)
            held += outcome == "ok"
    print(f"{held}/{len(names)} cases hold")
    return 0 if held == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
