"""Checks `fuse_levels` on generated kernels, bit for bit. The exit status is 1 if any fails. See docs/testing.md."""

import argparse
import gc
import os
import sys
from collections import Counter

from column_kernels.level_checking import check, converted


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="default: %(default)s")
    parser.add_argument("--count", type=int, default=200, metavar="N", help="kernels to check; default: %(default)s")
    parser.add_argument("--show", type=int, metavar="SEED", help="print what becomes of one kernel")
    args = parser.parse_args()
    if args.show is not None:
        print(converted([args.show]).files["kernels.F90"])
        return False
    gc.set_threshold(700_000, 5, 10)
    seeds, counts, failures = range(args.first, args.first + args.count), Counter(), {}
    for start in range(0, len(seeds), 25):
        found = check(seeds[start : start + 25], counts)
        print("".join(f"seed {seed}: {cause}\n" for seed, cause in found.items()), end="", flush=True)
        failures |= found
    print(f"{len(failures)} of {len(seeds)} kernels fail; {dict(counts)}; {sum(os.times()[:4]):.0f} s of CPU")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
