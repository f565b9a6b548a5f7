"""`loki-transform verify`, as a user runs it."""

from pathlib import Path

import pytest

from loki_offload.cli import main
from support import require

CONFORMANCE = Path(__file__).parents[1] / "conformance"
CONFIG = """\
default: {role: kernel, expand: true}
routines: {driver: {role: driver}}
transformations:
  Sabotage: {module: sabotage, path: .}
pipelines:
  idem: {transformations: [Idem]}
  offload: {transformations: [DataOffload]}
  chunked: {transformations: [{DataOffload: {max_device_bytes: 64, queues: 2}}]}
  promised: {transformations: [{DataOffload: {present_on_device: true}}]}
  scc: {transformations: [scc]}
  sabotaged: {transformations: [DataOffload, Sabotage]}
"""
SABOTAGE = """\
from dataclasses import dataclass
from loki_offload.fortran import Directive, remove
from loki_offload.passes import Transformation

@dataclass(frozen=True)
class Sabotage(Transformation):
    def transform_driver(self, driver, context):
        return [remove(each) for each in driver.find(Directive)]
"""
DRIVER = """\
module driver_mod
contains
  subroutine kernel(t)
    real :: t(4)
    t = 2 * t
  end subroutine
  subroutine driver(t)
    real :: t(4, 8), own(4)
    !$loki data
    do ibl = 1, 8
      call kernel(t(:, ibl))
    end do
    !$loki end data
  end subroutine
end module
"""
MAIN = """\
program main
  use driver_mod
  real :: t(4, 8)
  t = reshape([(i, i = 1, 32)], [4, 8])
  call driver(t)
  print '(4f6.1)', t
end program
"""


@pytest.fixture
def verify(tmp_path, monkeypatch, capsys):
    """Runs the command in a small project, some of whose files may be replaced. Gives the status and all it said."""
    require("gfortran")
    project = tmp_path / "my project"
    (project / "src").mkdir(parents=True)
    monkeypatch.chdir(project)

    def run(*arguments, mode="offload", files=None):
        usual = {"config.yaml": CONFIG, "sabotage.py": SABOTAGE, "src/driver.F90": DRIVER, "src/a_main.f90": MAIN}
        for name, text in {**usual, **(files or {})}.items():
            Path(name).write_text(text)
        status = main(["verify", "-c", "config.yaml", "-s", "src", "--mode", mode, *arguments])
        return status, "".join(capsys.readouterr())

    return run


def test_agreement_leaves_nothing_behind(verify):
    assert verify() == (0, "the results agree exactly, with separate device memory and on 4 threads\n")
    assert sorted(path.name for path in Path().rglob("*")) == [
        "a_main.f90", "config.yaml", "driver.F90", "sabotage.py", "src",
    ]  # fmt: skip


def test_code_that_stages_chunks_runs_on_the_host(verify):
    assert verify("--threads", "1", mode="chunked") == (0, "the results agree exactly, with separate device memory\n")


def test_region_that_lost_all_its_directives_fails(verify):
    status, said = verify(mode="sabotaged")
    assert status == 1
    assert "the first difference is in line 1" in said
    assert "original:       2.0   4.0   6.0   8.0" in said
    assert "driver.F90:11:7: device code uses `t`, which is not on the device" in said


@pytest.mark.parametrize(("trust", "status"), [("false", 0), ("true", 1)])
def test_trusting_intent_out_fails_partial_out(trust, status, tmp_path, capsys):
    config = tmp_path / "config.yaml"
    config.write_text(f"""\
default: {{role: kernel, expand: true}}
routines: {{driver: {{role: driver}}}}
pipelines:
  offload:
    transformations:
      - FieldOffload: {{field_group_types: [state_type], trust_intent_out: {trust}}}
      - DataOffload
""")
    sources = ["-s", str(CONFORMANCE / "cases" / "partial_out"), "-s", str(CONFORMANCE / "support")]
    assert main(["verify", "-m", "offload", "-c", str(config), *sources]) == status
    assert ("error[results-differ]" in capsys.readouterr().err) == bool(status)


def test_race_shows_on_several_threads(verify):
    body = "own = t(:, ibl)\n call kernel(own)\n t(:, ibl) = own"
    racy = DRIVER.replace("!$loki data", "!$acc parallel loop gang copy(t) create(own)").replace("!$loki end data", "")
    status, said = verify(mode="idem", files={"src/driver.F90": racy.replace("call kernel(t(:, ibl))", body)})
    assert status == 1
    assert "the results differ with the blocks on 4 threads" in said


def test_absent_data_is_an_error_unless_it_was_promised(verify):
    present = DRIVER.replace("!$loki data", "!$acc data present(t)").replace("!$loki end", "!$acc end")
    status, said = verify(mode="idem", files={"src/driver.F90": present})
    assert status == 1
    assert "driver.F90:9:24: error[not-on-device]" in said
    status, said = verify("--threads", "1", mode="promised")
    assert status == 0
    assert "warning[unkept-promise]" in said


def test_driver_that_never_runs_gets_a_warning(verify):
    status, said = verify(files={"src/a_main.f90": MAIN.replace("call driver(t)", "")})
    assert status == 0
    assert "driver.F90:10:5: warning[not-run]" in said


def test_own_commands_run_in_copies_of_the_project(verify):
    files = {"Makefile": "model:\n\tgfortran -fopenmp src/driver.F90 src/a_main.f90 -o model\n", "input": "data\n"}
    commands = ["--build-command", "make", "--run-command", "cat input && ./model", "--root", ".", "--build", "src/out"]
    assert verify(*commands, files=files)[0] == 0
    assert "!$acc data" in Path("src/out/driver.offload.F90").read_text()
    assert not Path("model").exists()
    assert Path("src/driver.F90").read_text() == DRIVER
    assert verify(*commands, mode="sabotaged")[0] == 1


def test_tolerance_and_ignored_lines(verify):
    noisy = 'echo "time $$"; [ $LOKI_VARIANT = original ] && echo 1.0 || echo 1.0001'
    commands = ["--build-command", "true", "--run-command", noisy]
    assert "does not print the same when it is run again" in verify(*commands)[1]
    assert verify(*commands, "--ignore", "^time", "--rtol", "1e-5")[0] == 1
    assert verify(*commands, "--ignore", "^time", "--rtol", "1e-3")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "files", "expected"),
    [
        ([], {"src/a_main.f90": ""}, "error[no-main-program]"),
        ([], {"src/b.f90": "program other\nend"}, "`main` in a_main.f90, `other` in b.f90"),
        (["--main", "other"], {"src/b.f90": "program other\nend"}, "prints nothing to compare"),
        ([], {"src/b.f90": "subroutine b\ncall nowhere\nend"}, "undefined reference to `nowhere_'"),
        (["--build-command", "true", "--run-command", "exit 3"], {}, "the original program ended with status 3"),
        (["--build-command", "sleep 9", "--timeout", "0.1"], {}, "error[build-failed]: the build of the original"),
        (["--build-command", "true", "--root", "src/nowhere"], {}, "error[outside-root]"),
    ],
)
def test_trouble_is_named(verify, arguments, files, expected):
    status, said = verify(*arguments, files=files)
    assert status == 1
    assert expected in said


def test_missing_gfortran_says_how_to_get_it(verify, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "apt-get install gfortran" in verify()[1]


@pytest.mark.parametrize("arguments", [["--rtol", "-1"], ["--threads", "0"], ["--ignore", "("]])
def test_wrong_usage(verify, arguments):
    with pytest.raises(SystemExit, match="2"):
        verify(*arguments)


def test_messages_that_the_threads_of_the_original_mix_are_compared_with_its_run_on_one(verify):
    text = DRIVER.replace("t = 2 * t", "print *, t(1)")
    text = text.replace("    do ibl", "    !$omp parallel do schedule(static, 1)\n    do ibl").replace("8", "800")
    files = {"src/driver.F90": text, "src/a_main.f90": MAIN.replace("8", "800").replace("32", "3200")}
    status, said = verify(mode="scc", files=files)
    assert status == 0, said


AGREED = "the results agree exactly, with separate device memory and on 4 threads\n"
LAUNCHING = DRIVER.replace("    do ibl", "    !$acc parallel loop\n    do ibl")
UNDECLARED = """\
module driver_mod
contains
  subroutine driver(t)
    real :: t(4, 8)
    !$loki loop gang
    do ibl = 1, 8
      call kernel(t(:, ibl))
    end do
  end subroutine
end module
"""
OUTSIDE = "subroutine kernel(t)\n  real :: t(4)\n  t = 2 * t\nend subroutine\n"


def test_output_must_link_for_a_device(verify):
    require("nvptx-none-as")
    files = {"src/driver.F90": UNDECLARED, "src/kernel.F90": OUTSIDE}
    status, said = verify(mode="idem", files=files)
    assert (status, "error[does-not-link]" in said, "kernel_" in said) == (1, True, True)
    assert verify("--no-link", mode="idem", files=files)[0] == 0
    files["src/kernel.F90"] = OUTSIDE.replace("  t = 2", "  !$loki routine seq\n  t = 2")
    assert verify(mode="idem", files=files) == (0, AGREED)


def test_directives_that_never_linked_are_only_warned_of(verify):
    driver = UNDECLARED.replace("!$loki loop", "!$acc parallel loop")
    status, said = verify(mode="idem", files={"src/driver.F90": driver, "src/kernel.F90": OUTSIDE})
    assert (status, "warning[does-not-link]" in said) == (0, True)


def test_it_says_when_it_could_not_link(verify):
    command = "gfortran -fopenmp src/driver.F90 src/a_main.f90 -o program"
    status, said = verify("--build-command", command, "--root", ".", files={"src/driver.F90": LAUNCHING})
    assert (status, "note: the output was not linked for a GPU" in said) == (0, True)


def test_device_code_outside_the_call_tree_need_not_run(verify):
    other = "subroutine other(t)\nreal :: t(4)\n!$acc parallel loop\ndo i = 1, 4\nt(i) = 0\nend do\nend subroutine\n"
    assert verify(files={"src/other.F90": other}) == (0, AGREED)


def test_with_a_build_folder_it_transforms_once(verify):
    counting = SABOTAGE.replace("return [remove(each) for each in driver.find(Directive)]", "return print('ran') or []")
    for _ in "cold", "cached":
        status, said = verify("--build", "out", mode="sabotaged", files={"sabotage.py": counting})
        assert (status, said.count("ran\n")) == (0, 1)
    assert "!$acc data" in Path("out/driver.sabotaged.F90").read_text()


def test_a_cached_conversion_still_names_the_users_line(verify):
    files = {"src/a_main.f90": MAIN.replace("call driver", "if (t(1, 1) < 0) call driver")}
    for _ in "cold", "cached":
        assert "src/driver.F90:10:5: warning[not-run]" in verify("--build", "out", files=files)[1]


def test_directives_that_gfortran_lacks_do_not_keep_the_original_from_building(verify):
    start = "use driver_mod\n#ifdef _OPENACC\nuse openacc\n#endif"
    text = MAIN.replace("use driver_mod", start).replace("call driver", "!$acc init\ncall driver")
    files = {"src/a_main.f90": "", "src/main.F90": text}
    assert verify("--threads", "1", files=files) == (0, "the results agree exactly, with separate device memory\n")


def test_a_statement_may_end_within_a_preprocessor_branch(verify):
    text = DRIVER.replace("t = 2 * t", "t = t * &\n#ifdef TRIPLE\n3\n#else\n2\n#endif")
    assert verify(files={"src/driver.F90": text})[0] == 0
