"""The planned build must compile when a replicated file leaves the call tree before it is renamed."""

import re
from pathlib import Path

import pytest

from loki_offload.cli.main import main
from support import run_fortran

CONFIG = """\
default: {{role: kernel, expand: true, replicate: {replicate}}}
routines: {{run: {{role: driver, replicate: false}}, {entry}}}
transformations:
  Step: {{module: loki.transformations, {step}}}
  Rename: {{module: loki.transformations, classname: DependencyTransformation, options: {{suffix: _x}}}}
pipelines: {{gpu: [Step, Rename]}}
"""
INLINE = "classname: InlineTransformation"
MARKED = "!$loki inline\ncall shade(a)"
UNMARK = """\
from loki_offload import Transformation
from loki_offload.fortran import Directive, remove

class Unmark(Transformation):
    def transform_driver(self, driver, context):
        return map(remove, driver.find(Directive))
"""


def module(name, body, used=""):
    use = f"use {used}_mod, only: {used}\n" if used else ""
    return f"module {name}_mod\ncontains\nsubroutine {name}(a)\n{use}real :: a\n{body}\nend subroutine\nend module\n"


@pytest.mark.parametrize(
    ("calls", "settings", "planned", "value"),
    [
        (MARKED, {}, False, 6),
        (MARKED, {"replicate": False, "entry": "deep: {replicate: true}"}, True, 6),
        (MARKED, {"entry": "shade: {seed_routine: true}"}, True, 6),
        (f"{MARKED}\ncall shade(a)", {}, True, 16),
        ("!$LOKI inline\r\n!$loki other\r\ncall shade(a)", {}, False, 6),
        ("!$LOKI INLINE\ncall shade(a)", {}, True, 6),
        ("!$loki inline\n! why\ncall shade(a)", {}, True, 6),
        ("!$loki inline\nif (a > 0) call shade(a)", {}, True, 6),
        (MARKED, {"step": f"{INLINE}, options: {{inline_marked: false}}"}, True, 6),
        ("call shade(a)", {"step": "classname: RemoveCodeTransformation, options: {call_names: [shade]}"}, True, 1),
    ],
)
def test_the_planned_files_make_a_program(calls, settings, planned, value, warm_loki, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "src/deep_mod.F90": module("deep", "a = a + 4"),
        "src/shade_mod.F90": module("shade", "a = 2*a\ncall deep(a)", "deep"),
        "src/light_mod.F90": module("light", calls, "shade"),
        "src/run.F90": "subroutine run(a)\nuse light_mod, only: light\nreal :: a\ncall light(a)\nend subroutine\n",
        "src/main.F90": "a = 1\ncall run(a)\nprint *, nint(a)\nend\n",
    }
    Path("src").mkdir()
    for name, text in files.items():
        Path(name).write_text(text)
    Path("c.yaml").write_text(CONFIG.format(**{"replicate": True, "entry": "", "step": INLINE, **settings}))
    options = ["--mode", "gpu", "--config", "c.yaml", "--source", "src", "--build", "out"]
    assert main(["plan", *options, "--plan-file", "plan.cmake"]) == 0
    assert not warm_loki
    assert main(["convert", *options]) == 0
    _, appended, removed = (each.split() for each in re.findall(r"set\( \w+([^)]*)", Path("plan.cmake").read_text()))
    assert sorted(appended) == sorted(map(str, Path("out").glob("*.F90")))
    assert ("out/shade_mod.gpu.F90" in appended) == planned
    build = {Path(name).name: Path(name).read_text() for name in [*files, *appended] if name not in removed}
    modules = re.findall(r"^\s*module (\w+)", "".join(build.values()).lower(), re.MULTILINE)
    assert len(modules) == len(set(modules))
    assert int(run_fortran(build).stdout) == value


def test_a_copy_that_the_plan_cannot_foresee_is_warned_of(warm_loki, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("shade_mod.F90").write_text(module("shade", "a = 2*a"))
    Path("run.F90").write_text(module("run", MARKED, "shade"))
    config = CONFIG.format(replicate=True, entry="", step=INLINE).replace("[Step, Rename]", "[Unmark, Step, Rename]")
    Path("c.yaml").write_text(
        config.replace("transformations:\n", "transformations:\n  Unmark: {module: unmark, path: .}\n")
    )
    Path("unmark.py").write_text(UNMARK)
    assert main(["convert", "--mode", "gpu", "--config", "c.yaml", "--source", ".", "--build", "out"]) == 0
    assert "shade_mod.F90: warning[loki-warning]: Loki has not inlined" in capsys.readouterr().err
