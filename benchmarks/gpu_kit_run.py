#!/usr/bin/env python3
"""Runs the programs of a folder that gpu_kit.py has built.

Each must launch kernels on the device, and print the original's results. The exit status is 1 if one does not.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from comparing import Comparison

KIT = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))
SMALL = {"columns": 100, "nproma": 32, "levels": 30, "steps": 1}


class Failure(Exception):
    """Its arguments are the cause and any details."""


class Run(NamedTuple):
    seconds: float
    stdout: str
    stderr: str


def run(program: str, arguments: str, settings: dict[str, str], timeout: float) -> Run:
    libraries = os.pathsep.join(filter(None, [str(KIT / "lib"), os.environ.get("LD_LIBRARY_PATH")]))
    environment = {"OMP_NUM_THREADS": str(CORES), "OMP_STACKSIZE": "256M", **os.environ, "LD_LIBRARY_PATH": libraries}
    command, start = [str(KIT / program), *arguments.split()], time.perf_counter()
    try:
        done = subprocess.run(
            command, env=environment | settings, capture_output=True, errors="replace", timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise Failure("it did not end in time") from None
    if done.returncode:
        raise Failure(f"it ended with status {done.returncode}", *done.stderr.strip().splitlines()[-4:])
    return Run(time.perf_counter() - start, done.stdout, done.stderr)


def kernel_seconds(done: Run, names: list[str]) -> float:
    figures = dict(re.findall(r"(\w+)=(\S+)", done.stderr))
    whole, *parts = (float(figures[name]) for name in names)
    return whole - sum(parts)


def check_example(name: str, contents: dict[str, Any], args: argparse.Namespace) -> bool:
    """Print a row for each of its programs, and say whether all are right. The first is the original."""
    example, expected, on_cores, is_right = contents["examples"][name], "", 0.0, True
    arguments = example["arguments"].format_map(vars(args))
    for label, program in example["programs"].items():
        on_device = label != "original" and not args.host
        settings = contents["insisting"] if on_device else {"ACC_DEVICE_TYPE": "host", "OMP_TARGET_OFFLOAD": "DISABLED"}
        head = f"{name:16}{label if expected else f'original, {CORES} cores':22}"
        try:
            if on_device:
                logged = run(
                    program, example["arguments"].format_map(SMALL), settings | contents["logging"], args.timeout
                )
                if not re.search(contents["launch"], logged.stdout + logged.stderr):
                    raise Failure("no kernel ran on the device")
            runs = [run(program, arguments, settings, args.timeout) for _ in range(args.repeat)]
            expected = expected or runs[0].stdout
            for done in runs:
                if difference := Comparison(args.rtol).first_difference(expected, done.stdout):
                    raise Failure("its results differ", *difference)
        except Failure as failure:
            print(f"{head}FAILED:", "\n    ".join(failure.args), flush=True)
            if label == "original":
                return False
            is_right = False
            continue
        figures = ""
        if example["seconds"]:
            kernel = max(1e-9, min(kernel_seconds(done, example["seconds"]) for done in runs))
            on_cores = on_cores or kernel
            figures = f"{kernel:10.4f}{on_cores / kernel:10.2f}{min(done.seconds for done in runs):13.2f}"
        verdict = "" if label == "original" else f"right, on the {'device' if on_device else 'HOST'}"
        print(f"{head}{figures:33}  {verdict}".rstrip(), flush=True)
    return is_right


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = {"columns": 65536, "nproma": 128, "levels": 137, "steps": 10, "repeat": 3, "timeout": 300}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=positive, default=default, help=f"default: {default}")
    parser.add_argument("--rtol", type=float, default=1e-9, help="default: 1e-9")
    parser.add_argument("--host", action="store_true", help="try the programs without a GPU")
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_STACK, resource.getrlimit(resource.RLIMIT_STACK)[1:] * 2)
    contents = json.loads((KIT / "contents.json").read_text())
    print(
        f"{args.columns} columns, NPROMA {args.nproma}, {args.levels} levels, {args.steps} steps; best of {args.repeat}"
    )
    print(f"{'':38}{'kernels s':>10}{'speed-up':>10}{'whole run s':>13}", flush=True)
    verdicts = [check_example(name, contents, args) for name in contents["examples"]]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
