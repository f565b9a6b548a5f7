import contextlib
import os
import pstats
import pty
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from loki_offload.api import transform_text
from loki_offload.passes import Pipeline
from loki_offload.transformations.data_offload import DataOffload

SLOW = """
from loki_offload.scheduler import conversion
conversion.write_outputs = lambda *outputs, write=conversion.write_outputs: (time.sleep(1.5), write(*outputs))
"""


def test_timings_name_phases_passes_and_files(model):
    phases, passes, files = (
        model.convert().partition("timings:")[2].replace("slowest files", "by pass").split("by pass")
    )
    assert all(f"  {phase}\n" in phases for phase in ("parsing", "analysis", "summaries", "writing"))
    assert "DataOffload" in passes
    assert "src/physics0/kernel" in files


def test_an_ordinary_profiler_sees_the_work(model):
    python, *command = model.command()
    subprocess.run([python, "-m", "cProfile", "-o", "run.prof", *command], env=model.environment, capture_output=True)
    assert "parse_file" in {name for _, _, name in pstats.Stats("run.prof").stats}


def test_a_long_run_has_a_bar_on_a_terminal_and_none_in_a_log(model):
    ours, theirs = pty.openpty()
    environment = model.environment | {"TERM": "xterm"}
    with subprocess.Popen(model.command(before=SLOW), env=environment, stderr=theirs):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while data := os.read(ours, 4096):
                shown += data
    os.close(ours)
    assert b"\x1b[K[#" in shown
    assert shown.rpartition(b"\x1b[K")[2].startswith(b"src/shared/driver.F90 -> ")
    assert "\x1b" not in model.spawn("--no-cache", before=SLOW, environment={"TERM": "xterm"}).stderr


def test_one_pipeline_object_serves_several_threads_at_once(model):
    files = {path.name: path.read_text() for path in Path().rglob("*.*") if path.suffix in (".F90", ".h")}
    variants = [
        {**files, "kernel5.F90": files["kernel5.F90"].replace("END ASSOCIATE", f"{name}(1,1) = 0\nEND ASSOCIATE")}
        for name in ("PAP", "PT", "PQ", "PU")
    ]
    pipeline = Pipeline([DataOffload()])

    def convert(variant):
        return transform_text(pipeline, variant, ["driver"], disable=["dr_hook"]).files["driver.F90"]

    expected = list(map(convert, variants))
    assert len(set(expected)) == len(variants)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(len(variants)) as pool:
            assert list(pool.map(convert, variants * 2)) == expected * 2
    finally:
        sys.setswitchinterval(interval)
