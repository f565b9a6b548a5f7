"""Checks `resident_in` on generated time loops. The exit status is 1 if any fails. See docs/testing.md."""

import argparse
import gc
import os
import sys
from concurrent.futures import ProcessPoolExecutor

from time_loops.cases import generate
from time_loops.checking import batches, converted, failures_of


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="default: %(default)s")
    parser.add_argument("--count", type=int, default=200, metavar="N", help="loops to check; default: %(default)s")
    parser.add_argument("--show", type=int, metavar="SEED", help="only print what one case is converted to")
    parser.add_argument("-j", type=int, default=1, metavar="N", help="batches to check at once")
    args = parser.parse_args()
    if args.show is not None:
        print(converted([generate(args.show)])[0][f"loop_{args.show}.F90"])
        return 0
    cases, failed = list(map(generate, range(args.first, args.first + args.count))), 0
    with ProcessPoolExecutor(args.j, initializer=gc.set_threshold, initargs=(700_000, 5, 10)) as pool:
        for failures in pool.map(failures_of, batches(cases, 60)):
            failed += len(failures)
            print("".join(f"seed {case.seed} {case.variant}: {how}\n" for case, how in failures), end="", flush=True)
    print(f"{failed} of {len(cases)} time loops fail; {sum(os.times()[:4]):.0f} s of CPU")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
