"""Times ten times the kernels, the reductions and the fields, and `scc` on a model beside an earlier release.

EARLIER is a git revision of this repository, or a folder that holds one. The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import io
import shutil
import subprocess
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

from generated_model import OTHER_FILES, one_kernel, write_model
from many_fields import write_fields
from measuring import Cost, judge, machine, measure, median

ROOT = Path(__file__).resolve().parents[1]
LOOP = "DO JL=KIDIA,KFDIA\n  PTENT(JL,{level}) = PTENT(JL,{level}) + {factor}*ZSCALE*PT(JL,{level})\nENDDO"
TEST = "IF (ANY(PTENT(KIDIA:KFDIA,{level}) > {factor})) ZSCALE = 0.5_JPRB*ZSCALE"


def write_kernels(folder: Path, count: int) -> None:
    write_model(folder, count + OTHER_FILES)


def write_reductions(folder: Path, count: int) -> None:
    """One kernel with so many column loops, and a reduction between each pair."""
    write_kernels(folder, 1)
    values = [{"level": number % 9 + 1, "factor": f"{number + 1}.0_JPRB"} for number in range(count)]
    lines = [form.format(**value) for value in values for form in (LOOP, TEST)][:-1]
    (folder / "src/physics0/kernel0.F90").write_text(one_kernel(["ZSCALE = PTSPHY", *lines]))


def convert(model: Path, release: Path = ROOT, *flags: str) -> Cost:
    shutil.rmtree(model / "out", ignore_errors=True)
    command = ["env", f"PYTHONPATH={release / 'src'}", sys.executable, "-m", "loki_offload", "convert", "--mode", "scc"]
    return measure(*command, "-c", "offload.yaml", "-s", "src", "-I", "include", "-b", "out", *flags, cwd=model)


def unpacked(earlier: str, scratch: Path) -> Path:
    if Path(earlier, "src").is_dir():
        return Path(earlier).resolve()
    archive = subprocess.run(["git", "archive", earlier], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(scratch / "earlier", filter="data")
    return scratch / "earlier"


def timed(title: str, model: Path, repeat: int, release: Path = ROOT, *flags: str) -> Cost:
    cost = median([convert(model, release, *flags) for _ in range(repeat)])
    lines = sum(path.read_bytes().count(b"\n") for path in (model / "src").rglob("*.F90"))
    print(f"{title:28}{lines:10,} lines{cost}", flush=True)
    return cost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", metavar="EARLIER", nargs="?")
    parser.add_argument("--million", action="store_true", help="also convert a million lines")
    parser.add_argument("--repeat", type=int, default=3, help="the growth figures are medians of this many runs")
    args = parser.parse_args()
    print(machine())
    verdicts = []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_kernels(warm_up := scratch / "warm-up", 1)
        convert(warm_up)  # so that compiling bytecode is not counted
        for what, write, count, mode in (
            ("kernels", write_kernels, 20, "scc"),
            ("reductions", write_reductions, 40, "scc"),
            ("fields", write_fields, 100, "offload"),
            ("fields", write_fields, 100, "scc-field"),
        ):
            costs = []
            for size in (count, 10 * count):
                write(model := scratch / f"{what}{size}-{mode}", size)
                costs.append(timed(f"{size} {what}, {mode}", model, args.repeat, ROOT, "--mode", mode))
            title = f"ten times the {what}, {mode} (CPU)"
            verdicts.append(partial(judge, title, costs[1].cpu / costs[0].cpu, at_most=12))
        write_model(model := scratch / "model", 250)
        own = timed("the model", model, 1)
        timed("the model, with -j 2", model, 1, ROOT, "-j", "2")
        if args.earlier:
            convert(warm_up, release := unpacked(args.earlier, scratch))
            earlier = timed(f"the model, by {args.earlier}", model, 1, release)
            verdicts.append(partial(judge, "earlier release / this one (CPU)", earlier.cpu / own.cpu, at_least=5))
        if args.million:
            write_model(model := scratch / "million", 5000)
            verdicts.append(
                partial(judge, "peak memory (MB)", timed("a million lines", model, 1).megabytes, at_most=2000)
            )
    return int(sum(not verdict() for verdict in verdicts) > 0)


if __name__ == "__main__":
    sys.exit(main())
