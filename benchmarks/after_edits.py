"""Times the passes that visit every kernel on a generated model: cold, and after each of a few edits.

The pipeline is LegalizeIndices, then `scc` with a suffix, which adds ModuleWrap and Dependency. The exit status is 1 if
a run after an edit takes over a tenth of the cold time, or if the last output differs from that of a cold run.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from generated_model import kernel_path, write_model
from measuring import contents, judge, machine
from scaling import convert

PIPELINE = """\
  all:
    transformations: [LegalizeIndices, Renamed]
transformations:
  Renamed: {classname: scc, options: {suffix: _gpu}}
"""
UTILITY = "src/shared/limit0_mod.F90"
# A use that fusion can neither drop nor shrink.
MIRRORING = "ZFLUX(KIDIA:KFDIA,:) = PFLUX(KIDIA:KFDIA,:)\nPFLUX(KIDIA:KFDIA,:) = ZFLUX(KIDIA:KFDIA,KLEV+1:1:-1)"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=250, help="of 200 lines each")
    files = parser.parse_args().files
    leaf = kernel_path(files * 4 // 5)
    edits = {
        "a leaf's arithmetic": (leaf, "*PAP(JL,JK)/RG", "*PAP(JL,JK)/RG/2"),
        "a shared utility's arithmetic": (UTILITY, ":), PLEAST)", ":), 2*PLEAST)"),
        "a leaf's work arrays": (leaf, "END ASSOCIATE", f"{MIRRORING}\nEND ASSOCIATE"),
    }
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch)
        configuration = write_model(model, files)
        configuration.write_text(configuration.read_text() + PIPELINE)
        lines = sum(path.read_bytes().count(b"\n") for path in model.rglob("*.F90"))
        print(f"{lines:,} lines in {files:,} files; {machine()}", flush=True)
        cold, costs = convert(model, mode="all"), {}
        print(f"{'cold':32}{cold}", flush=True)
        for name, (path, old, new) in edits.items():
            before = contents(model / "out")
            (model / path).write_text((model / path).read_text().replace(old, new))
            costs[name] = convert(model, mode="all")
            changed = len(contents(model / "out").items() - before.items())
            print(f"{name:32}{costs[name]}   outputs changed: {changed}", flush=True)
            if not changed:
                sys.exit("the edit changed no output")
        convert(model, mode="all", build="cold")
        if contents(model / "out") != contents(model / "cold"):
            sys.exit("the output after the edits differs from that of a cold run")
    verdicts = [judge(f"cold / {name} (CPU)", cold.cpu / cost.cpu, at_least=10) for name, cost in costs.items()]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
