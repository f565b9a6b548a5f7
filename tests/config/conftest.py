import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from loki_offload.cli import main
from loki_offload.diagnostics import Refusal
from loki_offload.scheduler.config import load_configuration
from loki_offload.scheduler.request import Request

DRIVER = """\
subroutine driver(nblk, pt)
  integer, intent(in) :: nblk
  real, intent(inout) :: pt(4, nblk)
  integer :: ibl
  !$loki data
  do ibl = 1, nblk
    call warm(pt(:, ibl))
  end do
  !$loki end data
end subroutine driver
"""
KERNEL = """\
subroutine warm(pt)
  real, intent(inout) :: pt(4)
  pt = pt + 1.0
end subroutine warm
"""
CONFIG = """\
default: {role: kernel, expand: true}
routines:
  driver: {role: driver}
pipelines:
  offload:
    transformations: [DataOffload]
"""


@dataclass
class Run:
    status: int
    out: str
    err: str


class Workspace:
    """The working directory of a test. It starts with `config.yaml`, `src/driver.F90` and `src/warm.F90`."""

    driver, kernel, config = DRIVER, KERNEL, CONFIG

    def __init__(self, capture):
        self._capture = capture
        self.write({"config.yaml": CONFIG, "src/driver.F90": DRIVER, "src/warm.F90": KERNEL})

    def write(self, files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)

    def load(self, content=None, name="config.yaml", mode="offload", **request):
        self.write({} if content is None else {name: content})
        return load_configuration(Request(Path(name), mode, **request))

    def errors(self, *arguments, **keywords):
        with pytest.raises(Refusal) as raised:
            self.load(*arguments, **keywords)
        return [each for each in raised.value.diagnostics if each.severity == "error"]

    def run(self, *arguments):
        try:
            status = main(list(arguments))
        except SystemExit as stop:
            status = stop.code
        return Run(status, *self._capture.readouterr())

    def convert(self, *arguments, source="src", build="out"):
        paths = ["--source", source, *(["--build", build] if build else [])]
        return self.run("convert", "--config", "config.yaml", "--mode", "offload", *paths, *arguments)

    def listing(self, folder="out"):
        return sorted(path.name for path in Path(folder).glob("[!.]*"))


@pytest.fixture
def work(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LOKI_LOGGING", raising=False)
    monkeypatch.delenv("LOKI_DEBUG", raising=False)
    yield Workspace(capfd)
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
