"""Plans one model with Loki and with loki-transform, compares the lists, and prints the CPU time of each.

    python benchmarks/plan_against_loki.py ECWAM/src/ecwam ECWAM/src/ecwam/ecwam_loki_gpu.config --mode scc

Every run starts cold, in a new build folder. The exit status is 1 if the plans differ.
"""

import argparse
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def plan(program, args):
    """The plan's lists, each sorted, and the seconds of CPU and of wall time."""
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "plan", "--mode", args.mode, "--config", args.config, "--source", args.source]
        command += ["--root", args.source, "--build", ".", "--plan-file", "plan.cmake", "--log-level", "error"]
        command += ["--callgraph", "graph"] if args.callgraph else []
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run(command, cwd=folder, check=True)
        after, wall = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter() - start
        lists = re.findall(r"set\( (\S+)(.*?)\n   \)", Path(folder, "plan.cmake").read_text(), re.S)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return {name: sorted(paths.split()) for name, paths in lists}, cpu, wall


def main():
    tools = Path(sys.executable).parent
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=lambda text: Path(text).resolve())
    parser.add_argument("config", type=lambda text: Path(text).resolve())
    parser.add_argument("--mode", default="idem")
    parser.add_argument("--loki", default=tools / "loki-transform.py", help="Loki's own script")
    parser.add_argument("--callgraph", action="store_true", help="have both draw the call graph too")
    parser.add_argument("--repeat", type=int, default=3, help="the median of this many runs is shown")
    args = parser.parse_args()

    programs = {"Loki": args.loki, "loki-offload": tools / "loki-transform"}
    rounds = [{name: plan(program, args) for name, program in programs.items()} for _ in range(args.repeat)]
    cpu = {name: statistics.median(each[name][1] for each in rounds) for name in programs}
    for name in programs:
        wall = statistics.median(each[name][2] for each in rounds)
        files = len(rounds[0][name][0]["LOKI_SOURCES_TO_APPEND"])
        print(f"{name:13}{files:5} files {cpu[name]:8.2f} s of CPU {wall:8.2f} s of wall time")
    print(f"Loki takes {cpu['Loki'] / cpu['loki-offload']:.1f} times the CPU time")
    theirs, ours = (rounds[0][name][0] for name in programs)
    for name in sorted({*theirs, *ours}):
        if differing := set(theirs.get(name, ())) ^ set(ours.get(name, ())):
            print(f"{name} differs in {', '.join(sorted(differing))}")
    print("The plans list the same files." if theirs == ours else "The plans differ.")
    return int(theirs != ours)


if __name__ == "__main__":
    sys.exit(main())
