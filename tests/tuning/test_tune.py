"""`loki-transform tune`, as a user runs it. The figures are planted, so that no test depends on a clock."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from loki_offload.cli import main
from support import intel, require

EXAMPLE = Path(__file__).parents[2] / "examples" / "column_physics"
CONFIG = """\
default: {role: kernel, expand: true}
routines: {driver: {role: driver}}
dimensions: {horizontal: {size: n, index: jl}}
pipelines:
  idem: {transformations: [Idem]}
  scc: {transformations: [{scc: {max_private_elements: 8}}, FileWriteTransformation]}
  steps: [{DataOffload: {max_device_bytes: 4096}}, SingleColumn]
"""
SOURCE = """\
module driver_mod
contains
  subroutine kernel(n, t)
    integer :: n, jl
    real :: t(n)
    do jl = 1, n
      t(jl) = 2*t(jl)
    end do
  end subroutine
  subroutine driver(n, t)
    integer :: n, ibl
    real :: t(n, 8)
    !$loki data
    do ibl = 1, 8
      call kernel(n, t(:, ibl))
    end do
    !$loki end data
  end subroutine
end module
"""
# Stands for a model, whose cost is least with a vector length of 64, the loop in the kernel, and NPROMA = 16.
MODEL = """\
echo "$LOKI_VARIANT $1" >> "$LOG/runs"
cost=100
has() { grep -q "$1" driver.F90; }
has 'vector_length(64)' && cost=$((cost - 30))
has 'routine vector' && cost=$((cost - 20))
[ "$1" = 16 ] && cost=$((cost - 10))
has 'vector_length(3)' && { echo "result 2"; cost=1; }
has 'vector_length(5)' && { echo "out of memory" >&2; exit 3; }
has 'vector_length(7)' && sleep 600
has 'vector_length(9)' && [ -e "$LOG/stall" ] && { echo $$ > "$LOG/new"; mv "$LOG/new" "$LOG/pid"; exec sleep 600; }
has 'vector_length(11)' && [ "$(wc -l < "$LOG/runs")" -gt 4 ] && echo "result 3"
[ "$1" = 0 ] && exit 1
echo "result 1"
echo "cost: $cost.0D0 units"
"""
BUILD = """echo "$LOKI_VARIANT" >> "$LOG/builds"; ! grep 'vector_length(13)' driver.F90"""
COMMON = ["tune", "--config", "config.yaml", "--mode", "scc", "--source", "src", "--build-command", BUILD]
COMMON += ["--run-command", "sh model.sh", "--measure", r"cost: (\S+)"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "src").mkdir()
    for name, text in {"config.yaml": CONFIG, "src/driver.F90": SOURCE, "src/model.sh": MODEL}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOG", str(tmp_path))


@pytest.fixture
def tune(capsys):
    def run(*arguments):
        return main([*COMMON, *arguments]), *capsys.readouterr()

    return run


def logged(name):
    return Path(name).read_text().splitlines()


def test_finds_the_planted_setting_and_writes_a_configuration_that_gives_it(tune):
    tried = ["--try", "vector_length=32,64,128", "--try", "vector_loop=driver,kernel", "--try", "NPROMA=8, 16,32"]
    status, out, err = tune(*tried, "--run-command", "sh model.sh {nproma}", "--output", "best/tuned.yaml")
    assert status == 0, err
    assert "the winner is vector_length=64 vector_loop=kernel NPROMA=16, clear of the noise" in out
    assert out.splitlines()[1].split() == ["64", "kernel", "16", "3", "40", "40", "to", "40", "1.00", "best"]
    assert "[18/18]" in err
    assert logged("builds") == ["original"] + ["transformed"] * 6
    assert not Path(".tune").exists()

    text = Path("best/tuned.yaml").read_text()
    assert "# run it as: sh model.sh 16\n" in text
    assert "max_private_elements: 8" in text
    assert "extends: '../config.yaml'" in text
    assert main(["convert", "--config", "best/tuned.yaml", "--mode", "scc", "--source", "src", "--build", "out"]) == 0
    generated = Path("out/driver.scc.F90").read_text()
    assert "vector_length(64)" in generated
    assert "routine vector" in generated


def test_a_higher_figure_can_be_the_better_one(tune):
    assert "the winner is vector_length=32," in tune("--try", "vector_length=64,32", "--higher-is-better")[1]


def test_faulty_candidates_are_reported_and_the_search_goes_on(tune):
    status, out, err = tune("--try", "vector_length=3,5,7,13,32", "--timeout", "5")
    assert status == 0, err
    assert {line.split()[0]: line.partition("dropped: ")[2] for line in out.splitlines() if "dropped" in line} == {
        "3": "its results differ",
        "5": "it ended with status 3",
        "7": "it did not end in time",
        "13": "the build of the transformed program ended with status 1",
    }
    assert "transformed: result 2" in err
    assert "out of memory" in err
    assert "the winner is vector_length=32, as no other program was timed" in out


def test_results_are_compared_in_every_run(tune):
    assert "dropped: its results differ" in tune("--try", "vector_length=11,32")[1]


def test_a_first_value_that_the_model_rejects_is_only_dropped(tune):
    _, out, _ = tune("--try", "n=0,8,16", "--run-command", "sh model.sh {n} | awk '{print} END {exit !NR}' # ${n}")
    assert "dropped: it ended with status 1" in out
    assert "run it as: sh model.sh 16 | awk '{print} END {exit !NR}' # ${n}" in out


def test_a_tie_is_called_one(tune):
    status, out, _ = tune("--try", "vector_length=32,128", "--max-runs", "8")
    assert status == 0
    assert "no clear winner: vector_length=32 has the best median, but 1 other candidate is within the noise" in out
    assert len(logged("runs")) == 1 + 2 * 8


def test_settings_that_give_one_program_are_built_and_run_once(tune):
    _, out, _ = tune("--try", "loop_bind=default,thread")
    assert "the same program" in out
    assert (len(logged("builds")), len(logged("runs"))) == (2, 2)


def test_without_try_it_has_a_space_of_its_own(tune):
    status, out, err = tune("--mode", "steps", "--run-command", "sh model.sh {NPROMA}", "--max-runs", "1")
    assert status == 0, err
    head, best = (line.split() for line in out.splitlines()[:2])
    assert {"fuse_levels", "vector_length", "queues"} < set(head)
    assert (best[head.index("vector_loop")], best[head.index("nproma")]) == ("kernel", "16")


def test_an_option_can_be_given_to_one_step(tune):
    assert tune("--mode", "steps", "--try", "SingleColumn.vector_length=32,64", "--output", "tuned.yaml")[0] == 0
    assert "- SingleColumn:\n          vector_length: 64\n" in Path("tuned.yaml").read_text()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_it_resumes_after_an_interruption(tune, ending):
    tried = ["--try", "vector_length=32,5,9,64"]
    Path("stall").touch()
    with subprocess.Popen(
        [sys.executable, "-m", "loki_offload", *COMMON, *tried],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL),
    ) as process:
        while not Path("pid").exists() and process.poll() is None:
            time.sleep(0.05)
        assert "another `tune` is at work there" in tune(*tried)[2]
        process.send_signal(ending)
        assert b"run the same command again" in process.communicate()[1]
    assert process.returncode == 128 + ending
    Path("stall").unlink()
    Path("runs").unlink()

    status, out, err = tune(*tried)
    assert (status, err.partition("\n")[0]) == (0, "resuming, with 1 run from before; --restart forgets them")
    assert "the winner is vector_length=64" in out
    assert logged("builds") == ["original"] + ["transformed"] * 4
    assert logged("runs") == ["transformed "] * (3 * 3 - 1)


def test_the_budget_ends_a_run_without_blaming_the_candidate(tune):
    Path("stall").touch()
    status, _, err = tune("--try", "vector_length=9", "--budget", "2")
    assert status == 1
    assert "the time budget ran out" in err
    Path("stall").unlink()
    assert "the winner is vector_length=9" in tune("--try", "vector_length=9")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--try", "vector_lenght=32"], "did you mean `vector_length`?"),
        (["--try", "nproma=32"], "put {nproma} in --run-command"),
        (["--try", "vector_loop=driver,both"], "error[bad-option]: --try vector_loop=both: "),
        (["--try", "vector_length=32;64"], "--try vector_length=32;64: "),
        (["--try", "complete_switches=[a"], "--try complete_switches=[a: "),
        (["--mode", "idem"], "error[nothing-to-try]"),
        (["--output", "config.yaml"], "error[overwrites-input]"),
    ],
)
def test_mistakes_are_refused_before_anything_is_built(tune, arguments, message):
    status, _, err = tune(*arguments)
    assert status == 1
    assert message in err
    assert not Path("builds").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--measure", "seconds"], "--measure matches no line of its output"),
        (["--run-command", "echo 1; echo cost: 1,234.5"], "--measure picks `1,234.5`, which is not one plain number"),
        (["--run-command", "echo 1; echo cost: 0m1.5s"], "--measure picks `0m1.5s`"),
        (["--run-command", "sh model.sh; wc -l < $LOG/runs"], "does not print the same when it is run again"),
        (["--device", "nvidia"], "no code ran on the device"),
    ],
)
def test_without_a_winner_nothing_is_written(tune, arguments, message):
    status, _, err = tune("--try", "vector_length=32", "--output", "tuned.yaml", *arguments)
    assert status == 1
    assert message in err
    assert not Path("tuned.yaml").exists()


def on_the_example(*arguments):
    common = ["--config", str(EXAMPLE / "arrays.yaml"), "--source", str(EXAMPLE / "src"), "--max-runs", "1"]
    return main(["tune", *common, "--run-command", "./program array 100 16", *arguments])


def test_the_example_on_the_host(capsys):
    require("gfortran")
    assert on_the_example("--mode", "scc", "--fflags=-O0", "--try", "fuse_levels=true,false") == 0
    out = capsys.readouterr().out
    assert "median s" in out
    assert "dropped" not in out


def test_the_example_on_intels_device(capsys, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | intel.environment())
    tried = ["--try", "vector_loop=driver,kernel", "--measure", r"array_seconds=(\S+)"]
    assert on_the_example("--mode", "scc-openmp", "--device", "intel", "--rtol", "1e-12", *tried) == 0
    out = capsys.readouterr().out
    assert len(out.splitlines()) == 1 + 2 + 1
    assert "dropped" not in out
