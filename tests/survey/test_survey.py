"""`loki-transform survey`, as a user runs it."""

import json
import shlex
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest
import yaml

from loki_offload.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
# No OpenMP, no usual name, a timer, a time loop that cuts an array, and a kernel with two faults.
MODEL = """\
module model
  implicit none
  integer :: width, no, nchunks
  type clock
    integer :: calls = 0
  contains
    procedure :: tick
  end type
contains
  subroutine tick(self)
    class(clock) :: self
    integer :: now
    call system_clock(now)
    self%calls = self%calls + 1
  end subroutine
  subroutine warm(first, last, room, depth, t)
    integer :: first, last, room, depth, i, k
    real :: t(room, 0:depth)
    do k = 0, depth
      do i = first, last
        t(i, k) = t(i, k) + k
      end do
    end do
  end subroutine
  subroutine force(room, t)
    integer :: room
    real :: t(room)
    read(*, *) t(1) ! <script>"&
    call unknown(t)
  end subroutine
  subroutine step(t, q, history)
    real :: t(width, 0:no, nchunks), q(width, nchunks), history(2)
    type(clock) :: timer
    integer :: c
    do c = 1, nchunks
      call warm(1, width, width, no, t(:,:,c))
      call timer%tick()
    end do
    do c = 1, nchunks
      call force(width, q(:,c))
    end do
    history = [sum(t), sum(q)]
    call exchange(t)
  end subroutine
  subroutine run(t, q, history)
    real :: t(width, 0:no, nchunks), q(width, nchunks), history(2, 9)
    integer :: n
    do n = 1, 9
      call step(t, q, history(:,n))
    end do
  end subroutine
end module
"""


@pytest.fixture
def survey(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("model.F90").write_text(MODEL)

    def run(*arguments, status=0):
        try:
            found = main(["survey", *arguments])
        except SystemExit as stop:
            found = stop.code
        printed = capsys.readouterr()
        assert found == status, printed.err
        return json.loads(printed.out) if "json" in arguments else printed

    return run


def verdicts(report):
    return [(each["routine"], each["ports"]) for each in report["loops"]]


def test_a_model_without_openmp_or_usual_names(survey, capsys):
    report = survey("Run", "-s", "model.F90", "--format", "json")
    assert verdicts(report) == [("step", True), ("step", False)]
    assert {each["source"]["line"] for each in report["loops"][1]["causes"]} == {28, 29}
    assert report["without_source"] == ["exchange"]
    written = yaml.safe_load(Path("run.yaml").read_text())
    assert written["default"]["disable"] == ["*%tick"]
    assert written["pipelines"]["omp"] == [{"scc-openmp": {"regions": "auto", "resident_in": ["run"]}}]
    assert written["dimensions"] == report["dimensions"]
    assert report["dimensions"] == {
        "horizontal": {"index": ["i"], "size": ["width", "room"], "lower": ["first"], "upper": ["last"]},
        "vertical": {"index": ["k"], "size": ["no", "depth"]},
        "block_dim": {"index": ["c"], "size": ["nchunks"]},
    }
    assert main(shlex.split(report["command"])[1:]) == 0
    assert capsys.readouterr().err.count("warning[loop-on-host]") == 1
    assert Path("build/model.acc.F90").read_text().count("!$acc parallel loop gang") == 1


def test_the_bundled_example_without_its_marks_verifies(survey):
    shutil.copytree(EXAMPLES / "column_physics" / "src", "src")
    for path in Path("src").glob("*_driver_mod.F90"):
        path.write_text("".join(line for line in path.read_text().splitlines(True) if "!$loki" not in line))
    report = survey("column_physics", "-s", "src", "--mode", "omp", "--format", "json")
    assert {("field_driver", True), ("array_driver", True)} <= set(verdicts(report))
    assert not any(each["causes"] or each["warnings"] for each in report["loops"])
    assert main(["verify", "-c", "column_physics.yaml", "-m", "acc", "-s", "src", "-b", "build"]) == 0


def test_a_promise_that_the_user_adds_is_tried_and_kept(survey):
    sources = ("-s", str(EXAMPLES / "own_scheme" / "src"))
    assert "promise `error_status`" in " ".join(survey("main", *sources).out.split())
    path = Path("main.yaml")
    path.write_text(
        edited := path.read_text().replace("regions: auto", "regions: auto\n        error_status: [errflg]")
    )
    assert verdicts(survey("--config", "main.yaml", *sources, "--format", "json")) == [("physics", True)]
    again = survey("main", *sources)
    assert "warning[config-exists]" in again.err
    assert "To convert" not in again.out
    assert path.read_text() == edited
    survey("main", *sources, "--overwrite")
    assert "errflg" not in path.read_text()


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.titles, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.titles.update(value for name, value in attrs if name == "title")

    def handle_data(self, data):
        self.text += data


def test_text_stays_text(survey):
    name = '-a "b" <img>&\'$(x)\x1b.F90'
    Path("model.F90").rename(name)
    survey("run", f"--source={name}", "-o", "page.html")
    page = Page(Path("page.html").read_text())
    assert page.tags.isdisjoint({"script", "img"})
    assert page.titles == {name.replace("\x1b", "\ufffd")}
    assert 'read(*, *) t(1) ! <script>"&' in page.text
    assert "\x1b" not in survey("run", f"--source={name}").out
    report = survey("run", f"--source={name}", "--format", "json")
    assert report["loops"][0]["source"]["file"] == name
    assert main(shlex.split(report["command"])[1:]) == 0


def test_a_routine_that_cannot_keep_data_still_gets_a_configuration(survey):
    Path("model.F90").write_text(MODEL.replace("    do n = 1, 9", "    entry again(t, q, history)\n    do n = 1, 9"))
    assert "warning[cannot-keep]" in survey("run", "-s", ".").err
    assert "resident_in" not in Path("run.yaml").read_text()


def test_no_loop_is_an_answer(survey):
    assert survey("tick", "-s", ".").out.startswith("No block loop was found below tick.")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["runn"], 1, "did you mean `run`?"),
        (["other"], 1, "error[missing-routine]"),
        (["model"], 1, "is a module"),
        (["run: {x}"], 2, "not the name of a routine"),
        ([], 2, "required"),
        (["run", "--mode", "cuda"], 2, "acc or omp"),
        (["run", "--write-config", "a.toml"], 2, "YAML"),
        (["run", "--write-config", "model.F90", "--overwrite"], 1, "overwrites-input"),
        (["run", "-o", "run.yaml"], 1, "output-clash"),
        (["--config", "cloudsc.yaml", "--mode", "scc-field"], 1, "regions: auto"),
    ],
)
def test_bad_input_writes_nothing(survey, arguments, status, message):
    assert message in survey(*arguments, "-s", ".", status=status).err
    assert [each.name for each in Path().iterdir()] == ["model.F90"]


def test_the_form_of_the_report_as_it_is_typed(survey):
    assert survey("run", "-s", "model.F90", "-o", "Report.HTM", "-l", "error").err == ""
    assert Path("Report.HTM").read_text().startswith("<!DOCTYPE html>")
    assert survey("run", "-s", "model.F90", "--format", "JSON").out.startswith("{")
