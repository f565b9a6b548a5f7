"""Converts CLOUDSC's FIELD API driver with Loki and with loki-transform, cold and repeated, and compares the cost.

TREE is a checkout of dwarf-p-cloudsc 1.5.3; it is only read. Both tools get the flags of CLOUDSC's own build.
The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import TOOLS, Cost, contents, judge, machine, measure, median

NATIVE = Path(__file__).resolve().parents[1] / "scheduler_configs" / "cloudsc.yaml"
LEAST_GAIN = {"offload": 15, "scc-field": 25}
SHIPPED = "src/cloudsc_loki/cloudsc_loki_field_offload.config"
HEADERS = (
    "yomcst", "yomphyder", "yoethf", "yoecldp", "cloudsc_field_state_mod", "cloudsc_flux_type_mod",
    "cloudsc_aux_type_mod", "cloudsc_state_type_mod",
)  # fmt: skip
# The shipped file has no pipeline of the three data passes alone.
OFFLOAD_FOR_LOKI = """
[transformations.PragmaModel]
classname = 'PragmaModelTransformation'
module = 'loki.transformations'
options = { directive = 'openacc' }

[pipelines.offload]
transformations = ['FieldOffload', 'DataOffload', 'PragmaModel']
"""


def mended_for_loki(shipped: Path) -> str:
    """Loki 0.3.7 stops at a no-break space in the shipped file, and then at FIELD API's modules."""
    text = shipped.read_text(encoding="utf-8").replace("\xa0", " ")
    return text.replace("disable = [", "disable = ['field_module', 'field_factory_module', ") + OFFLOAD_FOR_LOKI


def convert(program: Path, tree: Path, config: Path, mode: str, build: Path, cold: bool = True) -> Cost:
    if cold:
        shutil.rmtree(build, ignore_errors=True)
        build.mkdir()
    modules = tree / "src/common/module"
    flags = ["--cpp", "-D", "CLOUDSC_GPU_TIMING", "-I", tree / "src/common/include"]
    flags += [part for name in HEADERS for part in ("--header", modules / f"{name}.F90")]
    flags += ["--source", tree / "src/cloudsc_loki", "--source", modules]
    cost = measure(program, "convert", "--mode", mode, "--config", config, "--build", build, *flags)
    if not any(b"!$acc data" in path.read_bytes().lower() for path in build.glob("cloudsc_driver_field*")):
        sys.exit(f"{program} did not offload the driver in mode {mode}")
    return cost


def compare(args: argparse.Namespace, mode: str, work: Path) -> list[bool]:
    ours, build = TOOLS / "loki-transform", work / "build"
    configs = {"native": NATIVE, **({"shipped configuration": args.tree / SHIPPED} if mode == "scc-field" else {})}
    loki = convert(args.loki, args.tree, work / "mended.config", mode, build)
    print(f"\n{mode}\n{'Loki':34}{loki}", flush=True)
    cold, repeated = {}, {}
    for name, config in configs.items():
        runs = range(args.repeat if name == "native" else 1)
        cold[name] = median([convert(ours, args.tree, config, mode, build) for _ in runs])
        first = contents(build)
        repeated[name] = median([convert(ours, args.tree, config, mode, build, False) for _ in range(args.repeat)])
        if contents(build) != first:
            sys.exit("a repeated run changed the output")
        print(f"{name + ', cold':34}{cold[name]}\n{name + ', repeated':34}{repeated[name]}", flush=True)
    verdicts = [judge("Loki / native, cold (CPU)", loki.cpu / cold["native"].cpu, at_least=LEAST_GAIN[mode])]
    if mode == "offload":
        return [*verdicts, judge("peak memory (MB)", cold["native"].megabytes, at_most=100)]
    return verdicts + [judge(f"Loki / {n}, repeated (CPU)", loki.cpu / repeated[n].cpu, at_least=100) for n in configs]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", metavar="TREE", type=lambda text: Path(text).resolve())
    parser.add_argument("--mode", action="append", choices=("offload", "scc-field"), help="default: both")
    parser.add_argument("--loki", type=Path, default=TOOLS / "loki-transform.py", help="Loki's own script")
    parser.add_argument("--repeat", type=int, default=5, help="native and repeated runs show the median of this many")
    args = parser.parse_args()
    print(machine())
    measure(args.loki, "--help")  # so that its bytecode is not counted
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "mended.config").write_text(mended_for_loki(args.tree / SHIPPED))
        verdicts = [
            each for mode in args.mode or ("offload", "scc-field") for each in compare(args, mode, Path(scratch))
        ]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
