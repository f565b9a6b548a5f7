"""The record of a task holds all that its result rests on, and checking it does no more than the task would."""

from dataclasses import dataclass
from pathlib import Path

from loki_offload.analysis.effects.linking import Linker
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import insert_after
from loki_offload.passes import Transformation
from loki_offload.passes.tasks import Tasks
from support.replaying import Builds

DRIVER = "subroutine driver(x)\nreal :: x\ncall kernel(x)\nend\n"


@dataclass(frozen=True)
class Switch:
    pass


class Remark(Transformation):
    """Writes what `learn` finds out into the driver, in one task."""

    def __init__(self, learn):
        vars(self).update(learn=learn, switches=[])

    def transform(self, context):
        for switch in self.switches:
            context.notes.add("", switch)
        return Tasks(context, "Remark", None).run(None, [Path("driver.F90")], self.work)

    def work(self, context):
        driver = context.project.sources.file(Path("driver.F90")).all_routines()[0]
        yield insert_after(driver.header, [f"! {self.learn(context, driver)}"])


def test_the_declaration_of_a_common_variable_in_a_callee_counts():
    def ranks(context, driver):
        return [each.root.rank for each in context.project.summary(driver).modes if each.root.common]

    builds = Builds(Remark(ranks))
    for shape, rank in ("", 0), ("(3)", 1):
        kernel = f"subroutine kernel(x)\nreal :: x\nreal :: s{shape}\ncommon /c/ s\ns = x\nend\n"
        assert f"! [{rank}]" in builds.checked({"driver.F90": DRIVER, "kernel.F90": kernel}).files["driver.F90"]


def test_a_file_that_the_task_no_longer_comes_to_is_not_opened(monkeypatch):
    """Opening one preprocesses it, which may add a warning or a line of the depfile."""

    def peek(context, _):
        sources = context.project.sources
        if any(context.notes.find(Switch)):
            sources.read_whole(sources.file(Path("aside.F90")).source)

    files = {"driver.F90": DRIVER, "kernel.F90": "subroutine kernel(x)\nend\n", "aside.F90": "module aside\nend\n"}
    remark, opened, source = Remark(peek), set(), Sources.source
    builds = Builds(remark)
    remark.switches.append(Switch())
    builds.build(files)
    remark.switches.clear()
    monkeypatch.setattr(Sources, "source", lambda self, path: opened.add(path.name) or source(self, path))
    builds.build(files)
    assert opened == {"driver.F90", "kernel.F90"}


def test_a_summary_that_can_no_longer_be_made_is_left_to_the_task(monkeypatch):
    def modes(context, driver):
        try:
            return len(context.project.summary(driver).modes)
        except Refusal:
            return "unknown"

    def refuse(self, address):
        raise Refusal()

    builds, files = Builds(Remark(modes)), {"driver.F90": DRIVER, "kernel.F90": "subroutine kernel(x)\nx = 1\nend\n"}
    assert "! 1" in builds.build(files).files["driver.F90"]
    monkeypatch.setattr(Linker, "linked", refuse)
    assert "! unknown" in builds.checked(files).files["driver.F90"]
