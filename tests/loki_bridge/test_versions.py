"""Other Lokis behind `loki.python`. Each stand-in is the installed one, with a version and a change of its own."""

import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

from loki_offload.cli.main import main
from loki_offload.loki_bridge.child.installation import TESTED, installation

INSTALLED = Path(importlib.util.find_spec("loki").origin).parent
# What 0.4.0 does when it is given no seeds.
PICKS_SEEDS = """
_init = Scheduler.__init__
def _init_with_seeds(self, paths, config, seed_routines=None, **options):
    picked = [name for name, of in config.routines.items() if of.get('role') == 'driver' or of.get('seed_routine')]
    _init(self, paths, config, seed_routines or picked, **options)
Scheduler.__init__ = _init_with_seeds
"""
CONFIG = f"""\
default: {{role: kernel, expand: true}}
routines:
  kernel: {{colour: green}}
  spare: {{colour: grey}}
  driver: {{role: driver, colour: blue}}
  wanted: {{seed_routine: true}}
  unwanted: {{seed_routine: false}}
transformations:
  Wrap: {{module: loki.transformations, classname: ModuleWrapTransformation, options: {{module_suffix: _mod}}}}
  Rename: {{module: loki.transformations, classname: DependencyTransformation, options: {{suffix: _x}}}}
  Report: {{module: loki_passes, path: '{Path(__file__).parent}'}}
pipelines:
  renaming: [Wrap, Rename, Idem, Report]
  report: [Report]
"""


def stand_in(folder, version, scheduler=""):
    shutil.copytree(INSTALLED, folder / "loki", ignore=shutil.ignore_patterns("tests"))
    with (folder / "loki/batch/scheduler.py").open("a") as file:
        file.write(scheduler)
    if version:
        (folder / f"loki-{version}.dist-info").mkdir()
        (folder / f"loki-{version}.dist-info/METADATA").write_text(f"Name: loki\nVersion: {version}\n")
    return folder


def python_with(packages, path=Path("python")):
    path.write_text(f'#!/bin/sh\nPYTHONPATH="{packages}" exec "{sys.executable}" "$@"\n')
    path.chmod(0o755)
    return path.absolute()


@pytest.fixture(scope="module")
def newer(tmp_path_factory):
    return stand_in(tmp_path_factory.mktemp("newer"), "0.4.0", PICKS_SEEDS)


@pytest.fixture(scope="module")
def untested(tmp_path_factory):
    return stand_in(tmp_path_factory.mktemp("untested"), "0.5.0")


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("src").mkdir()
    interface = "interface\nsubroutine kernel()\nend subroutine\nend interface\n"
    for name in ("driver", "kernel", "spare", "wanted", "unwanted"):
        body = f"{interface}call kernel()" if name == "driver" else "x = 1"
        Path(f"src/{name}.F90").write_text(f"subroutine {name}()\n{body}\nend subroutine\n")

    def run(mode, *options, loki="python: ./python"):
        Path("config.yaml").write_text(f"{CONFIG}loki: {{{loki}}}\n")
        return main(["convert", "--mode", mode, "--config", "config.yaml", "-s", "src", "--build", "out", *options])

    return run


def written():
    return {path.name.partition(".")[0]: path.read_text() for path in Path("out").glob("*.F90")}


def test_a_newer_loki_starts_from_drivers_and_seeds_and_each_keeps_its_keys(run, newer, capsys):
    python_with(newer)
    assert run("renaming", "--plan-file", "plan.cmake") == run("renaming") == 0
    assert set(written()) == {"driver", "kernel", "wanted"}
    assert Path("plan.cmake").read_text().count(".renaming.F90") == 3
    assert "! driver ['driver', 'renaming', ['kernel_mod_x', 'kernel_x'], 'blue'" in written()["driver"]
    assert "! kernel_x ['kernel', 'renaming', [], 'green'" in written()["kernel"]
    assert "seed_routine" not in capsys.readouterr().err


def test_the_older_loki_starts_from_every_entry_that_does_not_decline(run):
    assert run("report", loki=f"python: '{sys.executable}'") == 0
    assert set(written()) == {"driver", "kernel", "wanted", "spare"}


def test_an_untested_version_is_refused_unless_allowed(run, untested, capsys, monkeypatch):
    python_with(untested)
    assert run("report") == 1
    assert "has Loki 0.5.0, and we have tested only 0.3.7 and 0.4.0" in capsys.readouterr().err
    assert run("report", loki="python: ./python, allow_untested: true") == 0
    for value, status in [("0", 1), ("no", 1), ("1", 0)]:
        monkeypatch.setenv("LOKI_OFFLOAD_ALLOW_UNTESTED", value)
        assert run("report") == status


@pytest.mark.parametrize("changed", [False, True])
def test_a_checkout_is_known_by_its_code_and_not_by_the_loki_that_it_hides(changed, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "loki", raising=False)
    monkeypatch.syspath_prepend(stand_in(tmp_path, None, "# mine\n" * changed))
    assert (installation()["version"] in TESTED) != changed


@pytest.mark.parametrize("how", ["script", "link to it", "link to its packages", "upgrade"])
def test_no_stage_is_reused_once_the_interpreter_has_another_loki(how, run, newer, untested, capsys):
    Path("packages").mkdir()
    for entry in newer.iterdir():
        Path("packages", entry.name).symlink_to(entry)
    Path("current").symlink_to("packages")
    Path("python").symlink_to(python_with(Path("current").absolute(), Path("first")))
    assert run("report") == 0
    if how == "script":
        python_with(untested, Path("first"))
    elif how == "upgrade":
        Path("packages/loki-0.4.0.dist-info").unlink()
        Path("packages/loki-0.5.0.dist-info").symlink_to(untested / "loki-0.5.0.dist-info")
    else:
        link, target = (
            ("python", python_with(untested, Path("second"))) if how == "link to it" else ("current", untested)
        )
        Path(link).unlink()
        Path(link).symlink_to(target)
    assert run("report") == 1
    assert "loki-untested" in capsys.readouterr().err
