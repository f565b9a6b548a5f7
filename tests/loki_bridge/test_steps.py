"""Loki's passes as steps: what they are given, how they mix with native ones, and how they fail."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from loki_offload import DataOffload, Dimension, Idem, Pipeline, Refusal, transform_text
from loki_offload.cli.main import main
from loki_offload.loki_bridge import LokiSettings, LokiStep
from support import assert_same, refusal_of, run_fortran

HERE = Path(__file__).parent
FILES = {
    "driver.F90": """\
subroutine driver(n, a)
  use kernel_mod, only: kernel
  integer, intent(in) :: n
  real, intent(inout) :: a(n, 2)
  integer :: b
  !$loki data
  do b = 1, 2
    call kernel(n, a(:, b))
  end do
  !$loki end data
end subroutine driver
""",
    "kernel_mod.F90": """\
module kernel_mod
contains
  subroutine kernel(n, a)
    integer, intent(in) :: n
    real, intent(inout) :: a(n)
    real :: t(n)
    integer :: jl
    do jl = 1, n
      t(jl) = a(jl) + 1
      a(jl) = t(jl) * 2
    end do
  end subroutine kernel
end module kernel_mod
""",
    "main.F90": "program main\n  real :: a(3, 2) = 1\n  call driver(3, a)\n  print *, a\nend program main\n",
}
CONFIG = """\
[default]
role = 'kernel'
expand = true
colour = 'red'
[routines.driver]
role = 'driver'
colour = 'blue'
[dimensions.horizontal]
index = 'JL'
size = 'N'
[transformations.Step]
{step}
[pipelines.mine]
transformations = ['Step']
"""
REPORT = f"classname = 'Report'\nmodule = 'loki_passes'\npath = '{HERE}'\n"


def own(name, settings=None, **options):
    return LokiStep("loki_passes", name, options, HERE, settings=settings or LokiSettings())


def stock(name, **options):
    return LokiStep("loki.transformations", name, options)


def command(folder, step, verb="convert"):
    (folder / "src").mkdir(exist_ok=True)
    for name, text in FILES.items():
        (folder / "src" / name).write_text(text)
    (folder / "config.toml").write_text(CONFIG.format(step=step))
    return [verb, "--mode", "mine", "--config", str(folder / "config.toml"), "--source", str(folder / "src")]


def comments(folder):
    lines = (line.strip() for path in sorted(folder.glob("*.F90")) for line in path.read_text().splitlines())
    return [line for line in lines if line.startswith("! ")]


def test_a_pass_is_given_what_loki_gives_it(tmp_path, warm_loki):
    arguments = command(tmp_path, REPORT + "options = {horizontal = '%dimensions.horizontal%'}")
    (tmp_path / "loki").mkdir()
    script = Path(sys.executable).with_name("loki-transform.py")
    subprocess.run([script, *arguments, "--build", tmp_path / "loki"], check=True, capture_output=True)
    assert main([*arguments, "--build", str(tmp_path / "ours")]) == 0
    assert comments(tmp_path / "ours") == comments(tmp_path / "loki")
    assert (
        comments(tmp_path / "ours")[0] == "! driver ['driver', 'mine', ['kernel', 'kernel_mod'], 'blue', True, 0, 'JL']"
    )


def test_neighbours_share_a_process_and_their_data(warm_loki):
    files = transform_text(own("Remember") | own("Recall"), FILES, ["driver"]).files
    assert "! [('n', 'in', True)] (1, 'a') True" in files["kernel_mod.F90"]
    assert len(warm_loki) == 1


def test_data_is_carried_past_a_native_step(warm_loki):
    files = assert_same(own("Remember") | DataOffload() | own("Recall"), FILES).files
    assert "! [('n', 'in', True)] (1, 'a') False" in files["driver.F90"]
    assert "!$acc data" in files["driver.F90"]


def test_data_that_cannot_be_carried_is_not_taken_for_absent(warm_loki):
    error = refusal_of(own("Remember") | Idem() | own("Recall", key="function"), FILES)
    assert error.code == "loki-failed"
    assert "cannot be carried past a native step" in error.message


def test_an_analysis_of_loki_and_its_synthesis_with_a_native_step_between(warm_loki):
    analysis, hoist = stock("HoistTemporaryArraysAnalysis"), stock("HoistVariablesTransformation")
    apart = assert_same(analysis | Idem() | hoist, FILES).files
    assert apart == assert_same(analysis | hoist, FILES).files
    assert "kernel_t" in apart["driver.F90"]


def test_later_steps_find_renamed_seeds(warm_loki, tmp_path):
    step = "classname = 'DependencyTransformation'\nmodule = 'loki.transformations'\nengine = 'loki'\n"
    step += f"options = {{suffix = '_x', module_suffix = '_mod'}}\n[transformations.Report]\n{REPORT}"
    step += "[transformations.Idem]\nclassname = 'IdemTransformation'\nmodule = 'loki.transformations'\n"
    arguments = command(tmp_path, step + "[routines.kernel]\ncolour = 'green'")
    config = tmp_path / "config.toml"
    config.write_text(config.read_text().replace("['Step']", "['Step', 'Idem', 'Report']"))
    assert main([*arguments, "--build", str(tmp_path / "out")]) == 0
    assert comments(tmp_path / "out")[1].startswith("! kernel_x ['kernel', 'mine', [], 'green'")


def test_a_single_column_pipeline_after_a_native_pass(warm_loki):
    horizontal = Dimension("horizontal", ("jl",), ("n",), ("1",), ("n",))
    step = stock(
        "SCCVectorPipeline", horizontal=horizontal, block_dim=Dimension("b", ("b",), ("2",)), directive="openacc"
    )
    kernel = assert_same(DataOffload() | step, FILES).files["kernel_mod.F90"]
    assert "!$acc loop vector" in kernel
    assert "REAL :: t\n" in kernel


def test_a_pipeline_of_loki_drops_no_clause_of_a_data_directive(warm_loki):
    opening = "!$loki structured-data in(n)\n  !$loki structured-data inout(a) if(n > 0)"
    driver = FILES["driver.F90"].replace("!$loki data", opening)
    driver = driver.replace("!$loki end data", "!$loki end structured-data\n  !$loki end structured-data")
    dimensions = {
        "horizontal": Dimension("h", ("jl",), ("n",), ("1",), ("n",)),
        "block_dim": Dimension("b", ("b",), ("2",)),
    }
    step = stock("SCCVectorPipeline", **dimensions, directive="openacc")
    changed = transform_text(step, {**FILES, "driver.F90": driver}, ["driver"]).files["driver.F90"]
    assert re.findall(r"!\$\w+ (.*data.*)", changed) == ["data copyin(n)", "data copy(a) if(n > 0)", *["end data"] * 2]


def test_a_pass_that_adds_a_file_is_planned_and_written(tmp_path, warm_loki):
    step = "classname = 'DuplicateKernel'\nmodule = 'loki.transformations'\n"
    step += "options = {duplicate_kernels = ['kernel'], duplicate_suffix = '_b'}"
    build = ["--build", str(tmp_path / "out")]
    assert main([*command(tmp_path, step, "plan"), *build, "--plan-file", str(tmp_path / "plan.cmake")]) == 0
    assert main([*command(tmp_path, step), *build]) == 0
    written = {path.name: path.read_text() for path in (tmp_path / "out").glob("*.F90")}
    assert len(written) == 3
    assert all(name in (tmp_path / "plan.cmake").read_text() for name in written)
    assert run_fortran({**written, "main.F90": FILES["main.F90"]}).stdout.split() == ["10.0000000"] * 6


def test_classes_and_instances_from_a_script(tmp_path):
    script = f"""
from loki import Transformation, ir
from loki.transformations import IdemTransformation
from loki_offload import DataOffload, LokiStep, Pipeline, transform_text

class Greet(Transformation):
    def __init__(self, word="plain"):
        self.word = word
    def transform_subroutine(self, routine, **kwargs):
        routine.body.append(ir.Comment("! " + self.word))

steps = Pipeline([DataOffload(), Greet, Greet("made"), LokiStep.of(Greet, word="given")]) | IdemTransformation()
print(transform_text(steps, {FILES!r}, ["driver"]).files["kernel_mod.F90"])
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "    ! plain\n    ! made\n    ! given\n  end subroutine" in printed


def test_what_is_no_pass_is_rejected():
    with pytest.raises(TypeError, match="neither"):
        transform_text(Pipeline([object()]), FILES, ["driver"])


def test_another_interpreter_needs_nothing_of_ours(tmp_path):
    python = tmp_path / "python"
    bar = "import sys, runpy; sys.modules.update(dict.fromkeys(['loki_offload', 'tree_sitter', 'cloudpickle']))"
    run = "sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')"
    python.write_text(f'#!/bin/sh\ntouch "$0.ran"\nexec "{sys.executable}" -c "{bar}; {run}" "$@"\n')
    python.chmod(0o755)
    files = transform_text(own("Report", LokiSettings(python=str(python))), FILES, ["driver"]).files
    assert "! kernel ['kernel'" in files["kernel_mod.F90"]
    assert (tmp_path / "python.ran").exists()


def test_this_process_never_imports_loki():
    script = f"""
import sys
from loki_offload import DataOffload, LokiStep, transform_text
transform_text(DataOffload() | LokiStep("loki.transformations", "IdemTransformation"), {FILES!r}, ["driver"])
assert not {{"loki", "fparser"}} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("python", ["/no/such/python", "false"])
def test_an_interpreter_without_loki(python):
    assert refusal_of(own("Report", LokiSettings(python=python)), FILES).code == "loki-unavailable"


@pytest.mark.parametrize(
    ("how", "code", "cause"),
    [
        ("raise", "loki-failed", "ValueError: no luck"),
        ("exit", "loki-failed", "SystemExit: 3"),
        ("die", "loki-failed", "was killed"),
        ("hang", "loki-timeout", "no progress for 3 s"),
    ],
)
def test_a_crash_or_hang_names_the_routine(how, code, cause, request):
    if how in ("raise", "exit"):
        request.getfixturevalue("warm_loki")
    error = refusal_of(own("Misbehave", LokiSettings(timeout=3 if how == "hang" else None), how=how), FILES)
    assert (error.code, str(error.location)) == (code, "kernel_mod.F90:3:3")
    assert "Misbehave" in error.message
    assert cause in error.message


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (REPORT.replace("Report", "Reprot"), "config.toml:12:.*loki-bad-step.*did you mean `Report`"),
        (REPORT + "options = {horizontl = 1}", "config.toml:15:.*loki-bad-step.*did you mean `horizontal`"),
    ],
)
def test_a_step_that_cannot_be_made(step, expected, tmp_path, warm_loki, capsys):
    assert main([*command(tmp_path, step), "--build", str(tmp_path / "out")]) == 1
    assert re.search(expected, capsys.readouterr().err)


def test_an_option_that_a_pipeline_would_drop(warm_loki):
    step = stock("SanitisePipeline", resolve_sequence_asociation=True)
    [warning] = transform_text(step, FILES, ["driver"]).warnings
    assert warning.code == "loki-warning"
    assert "did you mean `resolve_sequence_associations`" in warning.message


def test_a_dimension_is_named_in_any_letter_case():
    dimensions = {"horizontal": Dimension("horizontal", ("jl",), ("klon",))}
    results = [
        transform_text(own("Report", horizontal=f"%dimensions.{name}%"), FILES, ["driver"], dimensions=dimensions)
        for name in ("horizontal", "Horizontal")
    ]
    assert results[0] == results[1]


def test_an_undefined_dimension():
    with pytest.raises(Refusal, match="loki-bad-step"):
        transform_text(own("Report", horizontal="%dimensions.none%"), FILES, ["driver"])


def test_a_stage_is_reused_until_its_input_or_its_code_changes(tmp_path, warm_loki):
    plug_in = tmp_path / "my_pass.py"
    plug_in.write_text((HERE / "loki_passes.py").read_text())
    arguments = command(tmp_path, f"classname = 'Report'\nmodule = 'my_pass'\npath = '{tmp_path}'")
    arguments += ["--build", str(tmp_path / "out")]
    for path, addition, runs in [("src/main.F90", "", 1), ("src/main.F90", "! more\n", 1), ("my_pass.py", "#\n", 2)]:
        (tmp_path / path).write_text((tmp_path / path).read_text() + addition)
        assert main(arguments) == 0
        assert (len(warm_loki), len(comments(tmp_path / "out"))) == (runs, 2)
