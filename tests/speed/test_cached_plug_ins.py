"""A plug-in that derives from FileByFile is cached as the built-in passes are, and any other runs in full."""

import compileall
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from loki_offload import FileByFile, RemoveCalls, Transformation
from loki_offload.fortran import Statement, insert_after
from support.replaying import Builds

FILES = {
    "driver.F90": "subroutine driver(x)\ncall left(x)\ncall right(x)\nend\n",
    "left.F90": "subroutine left(x)\ncall leaf(x)\nend\n",
    "right.F90": "subroutine right(x)\nx = 2\nend\n",
    "leaf.F90": "subroutine leaf(x)\nx = 1\nend\n",
}
PLUG_IN = """\
from dataclasses import dataclass
from pathlib import Path
from loki_offload import FileByFile
from loki_offload.fortran import insert_after

@dataclass(frozen=True)
class Mark(FileByFile):
    def transform_kernel(self, kernel, context):
        from wording import WORD
        context.project.store.depend_on("mark.txt")
        yield insert_after(kernel.header, [f"! first {WORD} {Path('mark.txt').read_text()}"])
"""


@dataclass(frozen=True)
class QuoteCallees(FileByFile):
    def transform_kernel(self, kernel, context):
        callees = [routine for call in context.project.summaries.invocations(kernel) for routine in call.routines]
        yield insert_after(kernel.header, [f"! {line.code}" for callee in callees for line in callee.find(Statement)])


def test_an_edit_redoes_its_file_and_those_that_looked_into_it():
    builds = Builds(QuoteCallees())
    builds.build(FILES)
    builds.checked(FILES)
    assert builds.redone == set()
    result = builds.checked({**FILES, "leaf.F90": FILES["leaf.F90"].replace("1", "7")})
    assert "! x = 7" in result.files["left.F90"]
    assert builds.redone == {"leaf.F90", "left.F90"}


def test_a_plug_in_that_extends_a_built_in_pass_still_sees_the_call_tree():
    class Counting(RemoveCalls):
        def transform_kernel(self, kernel, context):
            yield insert_after(kernel.header, [f"! {len(context.project.call_tree.items)}"])

    builds = Builds(Counting(kernel_only=True))
    assert "! 4" in builds.build(FILES).files["right.F90"]
    assert "! 3" in builds.checked({**FILES, "left.F90": "subroutine left(x)\nend\n"}).files["right.F90"]


class Opaque:
    def __init__(self, name):
        self.name = name


@dataclass(frozen=True)
class Plain:
    name: str


@pytest.mark.parametrize(("kind", "redone"), [(Plain, 0), (Opaque, 3)])
def test_facts_reach_later_passes_whether_or_not_they_can_be_stored(kind, redone):
    class Leave(FileByFile):
        def transform_kernel(self, kernel, context):
            context.facts.add(kernel, kind(kernel.name))

    class Take(Transformation):
        def transform_driver(self, driver, context):
            yield insert_after(driver.header, ["! " + " ".join(fact.name for fact in context.facts.find(kind))])

    builds = Builds(Leave() | Take())
    builds.build(FILES)
    assert "! left right leaf" in builds.checked(FILES).files["driver.F90"]
    assert len(builds.redone) == redone


def test_its_code_and_the_files_that_it_names_count(model):
    for name, text in {
        "plug/marking.py": PLUG_IN,
        "library/wording.py": "WORD = 'second'",
        "mark.txt": "third",
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    model.edit("offload.yaml", "[DataOffload]", "[Mark]\ntransformations:\n  Mark: {module: marking, path: plug}")
    for name, old, new, shown in [
        ("mark.txt", "third", "third", "first second third"),
        ("src/physics0/kernel5.F90", "one process", "a process", "first second third"),
        ("plug/marking.py", "first", "1st", "1st second third"),
        ("library/wording.py", "second", "2nd", "1st 2nd third"),
        ("mark.txt", "third", "3rd", "1st 2nd 3rd"),
    ]:
        model.edit(name, old, new)
        log = model.spawn(environment={"PYTHONPATH": os.pathsep.join(["library", os.getenv("PYTHONPATH", "")])}).stderr
        assert shown.encode() in model.outputs().get("kernel2.offload.F90", b""), log
        assert ("files transformed: 1\n" in log) == name.endswith(".F90")


STAMP = """\
from loki_offload import Transformation
from loki_offload.fortran import insert_after

class Mark(Transformation):
    def transform_kernel(self, kernel, context):
        from wording import WORD
        yield insert_after(kernel.header, [f"! one {WORD}"])
"""
LOKI_STAMP = """\
from loki import Comment, Transformation
from wording import WORD

class Mark(Transformation):
    def transform_subroutine(self, routine, **kwargs):
        routine.body.prepend(Comment(f"! one {WORD}"))
"""


@pytest.mark.parametrize("code", [STAMP, LOKI_STAMP], ids=["native", "loki"])
def test_an_edit_that_keeps_size_and_time_is_not_hidden_by_bytecode(tmp_path, code):
    config = "default: {role: kernel, expand: true}\nroutines: {driver: {role: driver}}\npipelines: {m: [Mark]}\n"
    config += "transformations: {Mark: {module: marking, path: .}}"
    texts = {**FILES, "c.yaml": config, "marking.py": code, "wording.py": "WORD = 'two'"}
    command = [sys.executable, "-m", "loki_offload", "convert", "-c", "c.yaml", "-m", "m", "-s", ".", "-b", "out"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    for first, second in [("one", "two"), ("uno", "due")]:
        for name, text in texts.items():
            (tmp_path / name).write_text(text.replace("! one", f"! {first}").replace("two", second))
            os.utime(tmp_path / name, (10**9, 10**9))
        if first == "one":
            compileall.compile_dir(tmp_path, quiet=1)
        subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True)
        assert f"! {first} {second}" in (tmp_path / "out/leaf.m.F90").read_text()
