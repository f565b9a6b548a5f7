"""The plan, the depfile, the call graph and --multipipeline, through the command line."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from loki_offload.cli import main
from support import require, run_fortran

FILES = {
    "driver.F90": "subroutine driver\n use data_mod, only: n\n call kernel\n call timer\nend\n",
    "kernel.F90": "subroutine kernel\n use kinds_mod, only: box\n use quiet_mod\n call helper\n call library\nend\n",
    "helper.F90": "subroutine helper\nend\n",
    "library.F90": "subroutine library\nend\n",
    "unused.F90": "subroutine unused\nend\n",
    "data.F90": "module data_mod\n use deep_mod\n integer :: n\nend\n",
    "deep.F90": "module deep_mod\n integer :: m\nend\n",
    "kinds.F90": "module kinds_mod\n type box\n end type\nend\n",
    "quiet.F90": "module quiet_mod\n integer :: q\nend\n",
}
DEFAULT = {"role": "kernel", "expand": True, "disable": ["timer"], "ignore": ["library", "quiet_mod"]}
CONFIG = {"default": DEFAULT, "routines": {"driver": {"role": "driver"}}, "pipelines": {"my-mode": ["Idem"]}}
PLUG_IN = """\
from dataclasses import dataclass
from loki_offload.fortran import replace
from loki_offload.passes import Transformation

@dataclass(frozen=True)
class Mark(Transformation):
    word: str = ""

    def transform_kernel(self, kernel, context):
        for statement in kernel.statements:
            if "'old'" in statement.code:
                yield replace(statement, statement.code.replace("old", self.word))

@dataclass(frozen=True)
class AddsFile(Transformation):
    def transform_driver(self, driver, context):
        context.add_file("support.F90", "module support\\nend module\\n")
        return ()
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, files=FILES, folder="src", **sections):
        Path(folder).mkdir(exist_ok=True)
        for name, text in files.items():
            Path(folder, name).write_text(text)
        Path("plan_plug_in.py").write_text(PLUG_IN)
        Path("config.yaml").write_text(json.dumps({**CONFIG, **sections}))
        return main([*arguments, "-c", "config.yaml", "-m", "my-mode", "-s", str(tmp_path / folder), "-b", "out"])

    return run


def lists():
    """The plan as CMake itself reads it."""
    require("cmake")
    names = re.findall(r"set\( (\S+)", Path("plan.cmake").read_text())
    shown = "".join(f'message("{name}=${{{name}}}")\n' for name in names)
    Path("show.cmake").write_text(f"cmake_policy(VERSION 3.20)\ninclude(plan.cmake)\n{shown}")
    lines = subprocess.run(["cmake", "-P", "show.cmake"], capture_output=True, text=True, check=True).stderr
    pairs = (line.removeprefix("LOKI_SOURCES_TO_").partition("=") for line in lines.splitlines())
    return {name: value.split(";") if value else [] for name, _, value in pairs}


def written():
    return sorted(str(path) for path in Path("out").glob("*.F90"))


PLAN = ("plan", "--plan-file", "plan.cmake", "--root", "src")


def test_the_plan_pairs_sources_with_outputs_and_writes_no_source(run):
    assert run(*PLAN) == 0
    sources = ["driver.F90", "kernel.F90", "helper.F90"]
    outputs = ["out/driver.my_mode.F90", "out/kernel.my_mode.F90", "out/helper.my_mode.F90"]
    assert lists() == {"TRANSFORM": sources, "APPEND": outputs, "REMOVE": sources}
    assert not written()
    assert run("plan") == 0
    assert written() == sorted(outputs)


def test_replicate_and_lib(run):
    routines = {"driver": {"role": "driver", "replicate": False, "lib": "app"}, "kernel": {"lib": "physics.dp"}}
    run(*PLAN, default={**DEFAULT, "replicate": True}, routines=routines)
    plan = lists()
    assert plan["REMOVE"] == plan["REMOVE_app"] == plan["TRANSFORM_app"] == ["driver.F90"]
    assert (plan["TRANSFORM_physics_dp"], plan["REMOVE_physics_dp"]) == (["kernel.F90", "helper.F90"], [])


def test_convert_writes_what_was_planned_with_modules_and_new_files(run):
    steps = {
        "AddsFile": {"module": "plan_plug_in", "path": "."},
        "FileWriteTransformation": {"options": {"include_module_var_imports": True}},
    }
    sections = {"transformations": steps, "pipelines": {"my-mode": ["AddsFile"]}}
    assert run(*PLAN, **sections) == 0
    plan = lists()
    assert plan["TRANSFORM"][3:] == ["data.F90", "deep.F90"]
    assert plan["APPEND"][3:] == ["out/data.my_mode.F90", "out/deep.my_mode.F90", "out/support.F90"]
    assert run("convert", **sections) == 0
    assert written() == sorted(plan["APPEND"])


def test_a_plan_for_loki_steps_does_not_start_loki(run):
    steps = {"Inline": {"module": "loki.transformations", "classname": "InlineTransformation"}}
    assert run(*PLAN, "--loki-python", "false", transformations=steps, pipelines={"my-mode": ["Inline"]}) == 0
    assert len(lists()["APPEND"]) == 3


def test_odd_paths_stay_text(run, tmp_path):
    require("make")
    folder = 'a b#c$d${HOME}"e"(f)[g]@h@\'i'
    assert run("plan", "--plan-file", "plan.cmake", folder=folder) == 0
    assert lists()["TRANSFORM"][0] == str(tmp_path / folder / "driver.F90")
    assert run("convert", "--depfile", "deps.d", "--depfile-target", "stamp", folder=folder) == 0
    Path("Makefile").write_text(f"include deps.d\n{tmp_path}/stamp:\n\t@echo again\n")
    Path("stamp").touch()
    assert subprocess.run(["make", "-q"], check=False).returncode == 0
    Path("stamp").unlink()
    assert "again" in subprocess.check_output(["make"], text=True)


@pytest.mark.parametrize("folder", ["a;b", "a[b", "a\nb", "a$<b>"])
def test_paths_that_cmake_cannot_carry_are_refused(run, capsys, folder):
    assert run("plan", "--plan-file", "plan.cmake", folder=folder) == 1
    assert "error[unusable-name]" in capsys.readouterr().err
    assert not Path("plan.cmake").exists()


def test_a_lib_must_be_a_target_name(run, capsys):
    assert run(*PLAN, default={**DEFAULT, "lib": "x) message(y"}) == 1
    assert "error[" in capsys.readouterr().err


def test_a_plan_never_overwrites_an_input(run, capsys):
    assert run("plan", "--plan-file", "src/unused.F90") == 1
    assert "overwrites-input" in capsys.readouterr().err


def test_the_call_graph(run):
    require("dot")
    files = {name.replace("helper", 'he"l&p<er>'): text for name, text in FILES.items()}
    assert run("convert", "--callgraph", "graph", files=files) == 0
    assert Path("graph.pdf").read_bytes().startswith(b"%PDF")
    plain = subprocess.check_output(["dot", "-Tplain", "graph"], text=True)
    edges = set(re.findall(r"^edge (\S+) (\S+)", plain, re.M))
    assert edges == {("driver", "kernel"), ("driver", '"(timer)"'), ("kernel", "helper"), ("kernel", "library")}


def test_without_graphviz_there_is_a_warning(run, capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert run(*PLAN, "-g", "graph") == 0
    assert "warning[no-picture]" in capsys.readouterr().err
    assert Path("graph").exists()


SHARED = {
    "main.F90": "use shared_mod\ncount = 10\ncall one\ncall two\ncall shared\nend\n",
    "one.F90": "subroutine one\n use shared_mod, only: shared\n call shared\n call own\nend\n",
    "two.F90": "subroutine two\n use shared_mod\n call shared\nend\n",
    "own.F90": "subroutine own\n print *, 'old'\nend\n",
    "leaf.F90": "subroutine leaf\n print *, 'old'\nend\n",
    "shared.F90": "module shared_mod\n integer :: count\ncontains\n subroutine shared\n count = count + 1\n"
    " print *, count\n call leaf\n end subroutine\nend module\n",
}
MODES = {
    "routines": {"one": {"role": "driver", "mode": "m-a"}, "two": {"role": "driver", "mode": "b"}, "own": {}},
    "transformations": {
        word: {"module": "plan_plug_in", "classname": "Mark", "path": ".", "options": {"word": word}} for word in "AB"
    },
    "pipelines": {"m-a": ["A"], "b": ["B", "ModuleWrap"]},
}


@pytest.mark.parametrize("one_file", [False, True], ids=["a file each", "drivers in one file"])
def test_each_driver_gets_its_pipeline_and_shared_kernels_are_copied(run, one_file):
    files = dict(SHARED)
    if one_file:
        files["one.F90"] += files.pop("two.F90")
    assert run(*PLAN, "-z", files=files, **MODES) == 0
    assert run("convert", "--multipipeline", files=files, **MODES) == 0
    plan = lists()
    assert written() == sorted(plan["APPEND"])
    assert {"out/shared.m_a.F90", "out/shared.b.F90", "out/own.m_a.F90"} < set(written())
    program = {name: text for name, text in files.items() if name not in plan["REMOVE"]}
    program |= {name: Path(name).read_text() for name in plan["APPEND"]}
    assert run_fortran(program).stdout.split() == ["11", "A", "A", "12", "B", "13", "old"]


def test_a_shared_kernel_in_a_drivers_file_is_refused(run, capsys):
    files = dict(SHARED)
    files["one.F90"] += files.pop("leaf.F90")
    assert run("convert", "-z", files=files, **MODES) == 1
    assert "one.F90:6:1: error[shared-kernel]" in capsys.readouterr().err
