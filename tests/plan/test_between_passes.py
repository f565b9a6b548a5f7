"""What one pass has planned reaches the next, whatever stands between them and whatever things are called."""

import re
from dataclasses import dataclass

import pytest

from loki_offload import DataOffload, Dimension, Pipeline, Scc, SingleColumn, Transformation
from loki_offload.directives import neutral_name
from loki_offload.fortran import Directive, replace_lines
from loki_offload.passes import FileByFile
from support import assert_same, transformed
from support.blocks import BLOCK_BYTES, CALL, gang, on_host, program

DIMENSIONS = {"horizontal": Dimension(indices=("jl",), sizes=("klon", "nproma"))}
BUDGET = {"max_device_bytes": 8 * BLOCK_BYTES}
THROUGH_WORK = "work(jl, jk) = table(jk) * pt(jl, jk)\npq(jl, jk) = pq(jl, jk) + work(jl, max(1, jk - 1))"


@dataclass(frozen=True)
class Bystander(FileByFile):
    def transform_driver(self, driver, context):
        return ()


@dataclass(frozen=True)
class CopyEverything(Transformation):
    def transform_driver(self, driver, context):
        for directive in driver.find(Directive):
            if neutral_name(directive) == "structured-data":
                yield replace_lines(directive, ["!$loki " + re.sub(r"\bin\(", "inout(", directive.code)])


def with_work_array():
    files = program(on_host())
    text = re.sub(r"pq\(jl, jk\) = .*", THROUGH_WORK, files["kernel.F90"]).replace("    !$loki routine seq\n", "")
    return files | {"kernel.F90": text.replace("integer :: jl, jk", "integer :: jl, jk\nreal(8) :: work(klon, klev)")}


def directives(result):
    return re.findall(r"!\$(?:acc|loki) (.*)", re.sub(r"&\s*!\$acc & *", "", result.files["driver.F90"]))


def test_a_plug_in_sees_the_directives_so_far_and_later_passes_heed_its_changes():
    result = transformed(DataOffload() | CopyEverything() | SingleColumn(), with_work_array(), dimensions=DIMENSIONS)
    regions = [line for line in directives(result) if line.startswith("data")]
    assert regions == ["data copy(table, pt) copy(pq)", "data create(loki_tmp_work)"]


@pytest.mark.parametrize("position", [1, 2])
def test_work_arrays_are_still_scratch_after_a_plug_in(position):
    steps = [DataOffload(**BUDGET), SingleColumn()]
    steps.insert(position, Bystander())
    checked = assert_same(Pipeline(steps), with_work_array(), emulate=True, dimensions=DIMENSIONS)
    found = directives(checked)
    assert not checked.warnings
    assert any("create(" in line and "loki_chunk_tmp_work" in line for line in found)
    assert not [line for line in found if line.startswith("update") and "work" in line]


def test_the_plan_outlasts_the_renaming_of_kernels():
    result = transformed(Scc(suffix="_gpu"), with_work_array(), dimensions=DIMENSIONS)
    regions = [line for line in directives(result) if line.startswith("data")]
    assert regions == ["data copyin(table, pt) copy(pq) create(loki_tmp_work)"]


def test_an_array_that_is_only_named_like_a_work_array_keeps_its_values():
    fill, use = "loki_tmp_x(:,:,ibl) = 2 * pt(:,:,ibl)", CALL.replace("pt(", "loki_tmp_x(")
    loops = f"{gang(body=fill)}\n{gang(body=use)}"
    files = program(loops, declarations="real(8) :: loki_tmp_x(nproma, nlev, nblk)")
    own = "!$loki structured-data in(table, pt) inout(pq) create(loki_tmp_x)"
    text = files["driver.F90"].replace("!$loki data", own).replace("end data", "end structured-data")
    assert_same(DataOffload(**BUDGET), files | {"driver.F90": text}, emulate=True)


@pytest.mark.parametrize("between", [(), (Bystander(),)])
def test_an_array_that_may_not_be_overwritten_is_streamed_with_its_old_values(between):
    files = program(gang("do ibl = 1, j", "pq(:,:,ibl) = pt(:,:,ibl)"), before="j = nblk - mod(nlev, 5)")
    checked = assert_same(Pipeline([DataOffload(**BUDGET), *between]), files, emulate=True)
    assert not checked.warnings
    assert any(line.startswith("update device") and "loki_chunk_pq" in line for line in directives(checked))


def test_the_clauses_of_a_launch_by_hand_are_kept_when_it_is_refined():
    files = with_work_array()
    launch = gang(clauses="private(j) vlength(64) if(nblk > 0) default(present)")
    files["driver.F90"] = program(launch)["driver.F90"]
    found = directives(transformed(Scc(vector_length=32, queue="thread"), files, dimensions=DIMENSIONS))
    assert [line for line in found if line.startswith("parallel")] == [
        "parallel loop gang private(j, jl) vector_length(64) if(nblk > 0) async(loki_thread_queue()) default(present)"
    ]
