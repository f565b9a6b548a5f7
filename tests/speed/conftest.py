import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from loki_offload.cli import main

GENERATOR = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "generated_model.py"))


class Model:
    """A generated model in the current folder, and ways to convert it."""

    def __init__(self, capsys, files, bytecode):
        GENERATOR["write_model"](Path(), files, lines_per_file=0)
        self.flags = ["-m", "offload", "-c", "offload.yaml", "-s", "src", "-I", "include", "--timings"]
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
        self.environment |= {"PYTHONPYCACHEPREFIX": str(bytecode), "PYTHONDONTWRITEBYTECODE": ""}
        self._capsys = capsys

    def edit(self, name, old, new):
        """Change a file and keep its time stamp, as a cache keyed by content must not need one."""
        path = Path(name)
        text, status = path.read_text(), path.stat()
        assert old in text
        path.write_text(text.replace(old, new, 1))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def convert(self, *flags, build="out", status=0):
        """Run in this process, and return the log."""
        found = main(["convert", *self.flags, "-b", build, *flags])
        log = self._capsys.readouterr().err
        assert found == status, log
        return log

    def command(self, *flags, build="out", before=""):
        """The command for a process of its own, which first runs some Python."""
        script = Path(f"tool_{build}.py")
        script.write_text(
            f"import os, signal, sys, time\n{before}\nfrom loki_offload.cli import main\nsys.exit(main())"
        )
        return [sys.executable, str(script), "convert", *self.flags, "-b", build, *flags]

    def spawn(self, *flags, build="out", before="", environment=(), **options):
        command, environment = self.command(*flags, build=build, before=before), self.environment | dict(environment)
        return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120, **options)

    def outputs(self, build="out"):
        return {path.name: path.read_bytes() for path in Path(build).glob("*.F90")}


@pytest.fixture
def make_model(tmp_path, tmp_path_factory, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    return lambda files: Model(capsys, files, tmp_path_factory.getbasetemp() / "bytecode")


@pytest.fixture
def model(make_model):
    """Kernel 0 calls 1 to 4, and kernel 1 calls 5 to 7. Kernels 3 and 7 are external routines."""
    return make_model(32)
