"""Times DataOffload on a generated model of a million lines: cold, in parallel, unchanged, and after one edit.

Beside it, in the same run, are a model a tenth of the size and tree-sitter's bare parse of the same files.
The exit status is 1 if a target is missed or two outputs differ. It needs two idle cores.
"""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from generated_model import kernel_path
from measuring import TOOLS, Cost, contents, judge, machine, measure, median

BARE_PARSE = """
import pathlib, tree_sitter, tree_sitter_fortran
parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_fortran.language()))
for path in pathlib.Path("src").rglob("*.F90"):
    assert not parser.parse(path.read_bytes()).root_node.has_error
"""


def convert(model: Path, *flags: str, mode: str = "offload", build: str = "out", cold: bool = False) -> Cost:
    if cold:
        shutil.rmtree(model / build, ignore_errors=True)
    options = ["--mode", mode, "--config", "offload.yaml", "--source", "src", "-I", "include", "--build", build]
    return measure(TOOLS / "loki-transform", "convert", *options, *flags, cwd=model)


def edited(path: Path, statement: str, model: Path) -> Cost:
    path.write_text(path.read_text().replace("END ASSOCIATE", f"{statement}\nEND ASSOCIATE"))
    return convert(model)


def one_round(full: Path, tenth: Path, leaf: Path) -> dict[str, Cost]:
    text = leaf.read_text()
    bare, small = [], []

    def yardsticks() -> None:
        """Taken before, between and after the long runs, as a machine's pace drifts."""
        bare.append(measure(sys.executable, "-c", BARE_PARSE, cwd=full))
        small.append(convert(tenth, cold=True))

    yardsticks()
    costs = {"cold": convert(full, cold=True)}
    yardsticks()
    costs["cold, -j 2"] = convert(full, "-j", "2", build="parallel", cold=True)
    yardsticks()
    costs = {"tree-sitter alone": median(bare), "a tenth, cold": median(small), **costs, "unchanged": convert(full)}
    before = contents(full / "out")
    if before != contents(full / "parallel"):
        sys.exit("the output with -j 2 differs")
    # A write to an input changes the summary of every routine from the leaf up, and a clause in the driver.
    costs["after one edit"] = median(edited(leaf, f"{name}(1,1) = 0", full) for name in ("PAP", "PT", "PQ"))
    changed = {name for name, _ in contents(full / "out").items() - before.items()}
    if changed != {"driver.offload.F90", f"{leaf.stem}.offload.F90"}:
        sys.exit(f"the edit changed {sorted(changed)}")
    leaf.write_text(text)
    return costs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5000, help="of 200 lines each")
    parser.add_argument("--repeat", type=int, default=1, help="the median of this many rounds is shown")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        full, tenth = Path(scratch, "full"), Path(scratch, "tenth")
        for folder, files in ((full, args.files), (tenth, args.files // 10)):
            measure(sys.executable, Path(__file__).with_name("generated_model.py"), folder, "--files", files)
        lines = sum(path.read_bytes().count(b"\n") for path in full.rglob("*.F90"))
        print(f"{lines:,} lines in {args.files:,} files; {machine()}", flush=True)
        convert(tenth)
        rounds = [one_round(full, tenth, full / kernel_path(args.files * 4 // 5)) for _ in range(args.repeat)]
    costs = {name: median(each[name] for each in rounds) for name in rounds[0]}
    print(*(f"{name:20}{cost}" for name, cost in costs.items()), "", sep="\n")
    cold = costs["cold"]
    verdicts = [
        judge("cold / a tenth (CPU)", cold.cpu / costs["a tenth, cold"].cpu, at_most=12),
        judge("cold / tree-sitter alone (CPU)", cold.cpu / costs["tree-sitter alone"].cpu, at_most=5),
        judge("peak memory (MB)", cold.megabytes, at_most=1000),
        judge("cold / after one edit (CPU)", cold.cpu / costs["after one edit"].cpu, at_least=10),
        judge("cold / cold with -j 2 (wall)", cold.wall / costs["cold, -j 2"].wall, at_least=1.5),
    ]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
