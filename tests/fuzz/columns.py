"""Checks `scc` on generated column kernels. The exit status is 1 if any fails. See docs/testing.md."""

import argparse
import gc
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import loki_offload
from column_kernels.cases import generate, with_kernels
from column_kernels.checking import batches, converted, failures_of
from column_kernels.programs import KINDS, main_program
from column_kernels.reducing import reduced


def headline(failure):
    case = failure.case
    built_in = f"dependence: {case.dependence.name.lower()}"
    about = f"{', '.join(case.variant)}; {built_in}; {' '.join(case.features)}"
    return f"seed {case.seed}: {failure.kind}: {failure.detail}\n    ({about})"


def keep(case, folder):
    """Write a case as a program of its own, and beside it what `scc` makes of it."""
    versions = {"original": KINDS | case.files}
    with suppress(Exception):  # the failure may be that there is no output
        versions["converted"] = converted([case])[0]
    for version, files in versions.items():
        (folder / version).mkdir(parents=True, exist_ok=True)
        for name, text in (files | main_program([case])).items():
            (folder / version / name).write_text(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, metavar="SEED", help="check these, instead of a range")
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="default: %(default)s")
    parser.add_argument("--count", type=int, default=200, metavar="N", help="kernels to check; default: %(default)s")
    parser.add_argument("--batch", type=int, default=30, metavar="N", help="cases to a program; default: %(default)s")
    parser.add_argument("--reduce", type=int, default=10, metavar="N", help="failures to reduce; default: %(default)s")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="write the reduced cases here, and do not print them")
    parser.add_argument("-j", type=int, default=1, metavar="N", help="batches to check at once")
    args = parser.parse_args()
    cases = [generate(seed) for seed in args.seeds] or with_kernels(args.count, args.first)
    print(f"checking {Path(loki_offload.__file__).parent}", flush=True)

    failures = []
    with ProcessPoolExecutor(args.j, initializer=gc.set_threshold, initargs=(700_000, 5, 10)) as pool:
        for found in pool.map(failures_of, batches(cases, args.batch)):
            failures += found
            print("".join(f"{headline(failure)}\n" for failure in found), end="", flush=True)
        for failure in pool.map(reduced, failures[: args.reduce]):
            print(f"\nreduced {headline(failure)}", flush=True)
            if args.keep:
                keep(failure.case, args.keep / str(failure.case.seed))
            else:
                print(*failure.case.files.values(), sep="")

    built = Counter(case.dependence.name.lower() for case in cases)
    kernels = sum(case.kernels for case in cases)
    print(
        f"\n{len(cases)} cases with {kernels} kernels, by dependence: {dict(built)}; {sum(os.times()[:4]):.0f} s of CPU"
    )
    print(f"{len(failures)} fail: {dict(Counter(failure.kind for failure in failures))}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
