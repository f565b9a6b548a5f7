"""Builds a folder that checks and times the bundled examples on a GPU.

It holds each example as the original, unfused and fused, with gfortran's run-time libraries. Its `run` needs only
Python, the GPU's driver, and a C library as new as this machine's.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from loki_offload.diagnostics import Refusal
from loki_offload.scheduler.config import load_configuration
from loki_offload.scheduler.conversion import transform
from loki_offload.scheduler.request import Request
from loki_offload.tuning.configuring import Pipelines
from loki_offload.tuning.devices import DEVICES, Device
from loki_offload.verification import comparing, libraries
from loki_offload.verification.contents import generated_files, original_sources
from loki_offload.verification.programs import Recipe

FOLDER = Path(__file__).resolve().parents[1] / "examples"
SIZES = "{columns} {nproma} {levels} {steps}"
# Without the plug-in, libgomp would find no GPU.
LIBRARIES = ("libgfortran.so.5", "libquadmath.so.0", "libgomp.so.1", "libgomp-plugin-nvptx.so.1", "libgcc_s.so.1")


class Example(NamedTuple):
    """`seconds` names the printed time of its kernels, and then those to take off it."""

    config: str
    mode: str
    arguments: str
    seconds: tuple[str, ...]
    options: tuple[tuple[str, str], ...] = ()


EXAMPLES = {
    "heavy_column": Example("heavy.yaml", "scc", SIZES, ("kernel_seconds",)),
    # The stand-in for FIELD API times its own transfers.
    "column_physics": Example(
        "fields.yaml",
        "scc-field",
        f"field {SIZES}",
        ("field_seconds", "transfer_seconds"),
        (("transfers", "field_api"),),
    ),
    # It is too small to time, but has messages and an error status.
    "own_scheme": Example("showers.yaml", "acc", "", ()),
}


def build_example(name: str, models: list[str], device: Device, kit: Path) -> dict[str, object]:
    """Put its programs into the kit, and give its entry for the list of contents."""
    example, programs = EXAMPLES[name], {}
    sources, config = FOLDER / name / "src", FOLDER / name / example.config
    pipelines = Pipelines(load_configuration(Request(config, example.mode)))
    for model in models:
        for shape, fuses in (("unfused", "false"), ("fused", "true")):
            print(f"building {name} in {model}, {shape}", flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                path = Path(scratch, "config.yaml")
                path.write_text(pipelines.extended(dict(example.options, directive=model, fuse_levels=fuses), path))
                conversion = transform(Request(path, example.mode, (sources,)))
                builds = {} if programs else {"original": {}}
                for label, generated in (builds | {f"{model}, {shape}": generated_files(conversion)}).items():
                    device.build(Path(scratch, label), original_sources(conversion), generated, Recipe(sources))
                    programs[label] = f"{name}-{label.replace(', ', '-')}"
                    shutil.copy(Path(scratch, label, "program"), kit / programs[label])
    return {"arguments": example.arguments, "seconds": example.seconds, "programs": programs}


def copy_libraries(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name in LIBRARIES:
        found = subprocess.run(["gfortran", f"-print-file-name={name}"], capture_output=True, text=True, check=True)
        path = Path(found.stdout.strip())
        if path.is_absolute():
            shutil.copy(path, folder / name)
        elif "quadmath" not in name:  # which not every processor has
            sys.exit(f"cannot find {name} (Debian: `apt-get install gcc-offload-nvptx libgomp-plugin-nvptx1`)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kit", type=Path, help="the folder to fill")
    parser.add_argument("--device", choices=("nvidia", "intel"), default="nvidia", help="intel needs its runtime there")
    parser.add_argument("--examples", nargs="+", choices=EXAMPLES, default=list(EXAMPLES))
    parser.add_argument("--models", nargs="+", choices=("openacc", "openmp"), help="default: all that the device has")
    args = parser.parse_args()
    device, is_nvidia = DEVICES[args.device], args.device == "nvidia"
    models = args.models or ["openacc"] * is_nvidia + ["openmp"]
    args.kit.mkdir(parents=True, exist_ok=True)
    try:
        examples = {name: build_example(name, models, device, args.kit) for name in args.examples}
    except Refusal as refusal:
        sys.exit(str(refusal))
    if is_nvidia:
        copy_libraries(args.kit / "lib")
    evidence = {"insisting": device.insisting, "logging": device.logging, "launch": libraries.LAUNCH.pattern}
    (args.kit / "contents.json").write_text(json.dumps({**evidence, "examples": examples}, indent=2))
    shutil.copy(comparing.__file__, args.kit)
    Path(shutil.copy(Path(__file__).with_name("gpu_kit_run.py"), args.kit / "run")).chmod(0o755)
    print(f"on the machine with the GPU, start {args.kit / 'run'}")


if __name__ == "__main__":
    main()
