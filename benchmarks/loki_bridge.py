#!/usr/bin/env python3
"""Convert CLOUDSC or ecWAM with its shipped Loki configuration, by Loki and by us, and compare time and output.

TREE is a checkout of dwarf-p-cloudsc 1.5.3 or of ecwam 1.5.13. Time is CPU time, that of child processes included.
"""

import argparse
import difflib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from loki_offload.fortran import Source
from loki_offload.fortran.reader import Line, read_lines
from loki_offload.loki_bridge.canonical import same_meaning

CLOUDSC_HEADERS = (
    "yomcst", "yomphyder", "yoethf", "yoecldp", "cloudsc_field_state_mod", "cloudsc_flux_type_mod",
    "cloudsc_aux_type_mod", "cloudsc_state_type_mod",
)  # fmt: skip


def cloudsc(tree: Path, work: Path) -> tuple[list[object], Path, Path]:
    """The options of CLOUDSC's own build, our configuration and Loki's. Loki needs two mends to load it."""
    own, modules = tree / "src/cloudsc_loki", tree / "src/common/module"
    shipped, mended = own / "cloudsc_loki_field_offload.config", work / "mended.config"
    text = shipped.read_text(encoding="utf-8").replace("\xa0", " ")
    mended.write_text(text.replace("disable = [", "disable = ['field_module', 'field_factory_module', "))
    options = ["--mode", "scc-field", "-D", "CLOUDSC_GPU_TIMING", "-I", tree / "src/common/include"]
    headers = [part for name in CLOUDSC_HEADERS for part in ("--header", modules / f"{name}.F90")]
    return [*options, *headers, "--source", own, "--source", modules], shipped, mended


def ecwam(tree: Path, work: Path) -> tuple[list[object], Path, Path]:
    config = tree / "src/ecwam/ecwam_loki_gpu.config"
    return ["--mode", "scc", "-D", "WAM_GPU", "--source", config.parent], config, config


def cpu_seconds(command: list[object]) -> float:
    before = os.times()
    run = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
    if run.returncode:
        sys.exit(f"{command[0]} failed:\n{run.stderr[-4000:]}")
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def outline(line: Line) -> str:
    """What is left of a statement without its layout. Loki lists a directive's variables in any order."""
    words = re.findall(r"[\w%]+", line.mask.lower())
    return f"!${line.kind} {' '.join(sorted(words))}" if line.kind else "".join(words)


def differences(ours: Path, theirs: Path) -> tuple[int, list[str]]:
    """The number of Loki's statements, and those of either file that the other lacks."""
    # A `!$loki` line that is left in the output is a comment.
    one, other = ([line for line in read_lines(Source.read(path)) if line.kind != "loki"] for path in (ours, theirs))
    matcher = difflib.SequenceMatcher(None, list(map(outline, one)), list(map(outline, other)), autojunk=False)
    found = []
    for tag, a, b, c, d in matcher.get_opcodes():
        mine, lokis = one[a:b], other[c:d]
        for line in one[a:b]:
            equals = (each for each in lokis if (tag == "equal" and line.kind) or same_meaning(line, each))
            if twin := next(equals, None):
                mine.remove(line)
                lokis.remove(twin)
        found += [f"{name}: {line.code}" for name, rest in (("ours", mine), ("Loki", lokis)) for line in rest]
    return len(other), found


def compare(ours: Path, theirs: Path, verbose: bool) -> bool:
    names, expected = ({path.name for path in folder.glob("*.[fF]90")} for folder in (ours, theirs))
    print(f"files: {len(names)} ours, {len(expected)} Loki's, in only one: {sorted(names ^ expected) or 'none'}")
    total = 0
    for name in sorted(names & expected):
        count, found = differences(ours / name, theirs / name)
        total += count
        if found:
            print(f"{name}: {len(found)} statements differ", *(found if verbose else ()), sep="\n    ")
    print(f"statements compared: {total}")
    return names == expected


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tree", type=Path, metavar="TREE")
    parser.add_argument("--loki", default=Path(sys.executable).with_name("loki-transform.py"), help="Loki's script")
    parser.add_argument("--include", action="append", default=[], help="such as ecWAM's generated interface blocks")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for both outputs")
    parser.add_argument("--verbose", action="store_true", help="list the statements that differ")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = args.keep or Path(temporary)
        for name in ("ours", "loki"):
            (work / name).mkdir(parents=True)
        model = ecwam if (args.tree / "src/ecwam").is_dir() else cloudsc
        options, our_config, loki_config = model(args.tree.resolve(), work)
        options = ["convert", "--cpp", *options, *(part for each in args.include for part in ("--include", each))]
        tool = Path(sys.executable).with_name("loki-transform")
        ours = cpu_seconds([tool, *options, "--config", our_config, "--build", work / "ours"])
        loki = cpu_seconds([args.loki, *options, "--config", loki_config, "--build", work / "loki"])
        print(f"{model.__name__}: Loki {loki:.1f} s, ours {ours:.1f} s, ratio {ours / loki:.2f}")
        return 0 if compare(work / "ours", work / "loki", args.verbose) else 1


if __name__ == "__main__":
    sys.exit(main())
