"""Imports Loki once, then forks a fresh copy for each folder named on its input. Importing is most of a small run."""

import os
import sys
from pathlib import Path

import loki  # noqa: F401

from loki_offload.loki_bridge.child.main import main

for line in sys.stdin:
    if not os.fork():
        os.dup2(2, 1)
        os.dup2(os.pipe()[0], 0)
        main(Path(line.strip()))
        os._exit(0)
    os.wait()
    print(flush=True)
