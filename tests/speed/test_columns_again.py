"""After an edit, SingleColumn and the passes around it redo only the files that it concerns."""

import gc
import random
from collections import Counter
from typing import NamedTuple

import pytest

from column_kernels.level_forms import sweep
from loki_offload.analysis.incremental import tree_cache
from loki_offload.api import Result
from loki_offload.fortran import File
from loki_offload.passes import Transformation, held_edits, task_contexts
from loki_offload.pipelines.scc import Scc
from loki_offload.transformations.single_column import SingleColumn
from support import assert_same, refusal_of
from support.columns import ARGUMENTS, CALL, driver, kernel, program
from support.replaying import Builds

PASS_ON = f"({ARGUMENTS})"
DATA = """\
module data
use kinds, only: wp
real(wp) :: gain = 3
real(wp), allocatable :: bias
end module data
"""
SCALE = """\
subroutine scale(x, y)
real(wp), intent(in) :: x
real(wp), intent(inout) :: y
y = 2 * x
end subroutine scale
"""


def over_columns(*lines):
    return "\n".join(["do jl = kidia, kfdia", *lines, "end do"])


def module(name, *routines, uses=()):
    lines = [f"module {name}_mod", "use kinds, only: wp", "use data", *(f"use {each}_mod" for each in uses)]
    return "\n".join([*lines, "! module data", "contains", *routines, f"end module {name}_mod\n"])


def unit(name, body, uses=()):
    return module(name, kernel(name, f"{body}\n! statements", "! locals"), uses=uses)


def model():
    """The driver calls top, which calls middle and beside. Middle calls leaf, and beside calls scale."""
    through_scale = over_columns("call scale(pt(jl, 1), z)", "ps(jl) = ps(jl) + z")
    units = {
        "data": DATA,
        "scale": module("scale", SCALE),
        "leaf": unit("leaf", over_columns("pq(jl, 2) = pq(jl, 2) + 5 * pt(jl, 2)")),
        "middle": unit("middle", f"call leaf{PASS_ON}", ["leaf"]),
        "beside": unit("beside", through_scale, ["scale"]).replace("! locals", "real(wp) :: z\n! locals"),
        "top": unit(
            "top",
            over_columns("pq(jl, :) = pq(jl, :) + ps(jl)") + f"\ncall middle{PASS_ON}\ncall beside{PASS_ON}",
            ["middle", "beside"],
        ),
        "host": "subroutine host()\nuse leaf_mod\n! statements\nend subroutine\n",
    }
    drivers = {"driver": driver("driver", f"call top{CALL}\n! statements", uses="use top_mod", declarations="! locals")}
    return program([], drivers, extra={f"{name}.F90": text for name, text in units.items()})


class Change(NamedTuple):
    """Replacements, each a file, old text and new text. Those in `before` only set the scene."""

    edits: list
    redone: str
    before: tuple = ()
    code: str = ""  # of a message that the edits bring


def adding(name, text, place="! statements"):
    return name, place, f"{text}\n{place}"


def declaring(name, text):
    return adding(name, text, "! locals")


def reading(name, value):
    return adding(name, over_columns(f"pq(jl, 2) = pq(jl, 2) + {value}"))


UP = "leaf middle top drivers"
WORK_ARRAY = [declaring("leaf", "real(wp) :: zw(klon, klev)"), adding("leaf", "zw = pt"), reading("leaf", "zw(jl, 2)")]
OPEN_SWITCH = [
    declaring("beside", "real(wp) :: zs"),
    adding("beside", over_columns("if (klev == 5) then\nzs = 1\nelse if (klev == 6) then\nzs = 2\nend if", "z = zs")),
]
SCRATCH = [
    declaring("drivers", "real(wp) :: zq(nproma, nlev)"),
    ("drivers", "use top_mod", "use top_mod\nuse fill_mod"),
    adding("drivers", "call fill_in(1, icend, nproma, nlev, pt(:,:,ibl), zq, ps(:,ibl))"),
    adding("drivers", "ps(1:icend, ibl) = zq(1:icend, 1)"),
    ("fill", "", module("fill", kernel("fill_in", over_columns("pq(jl, 1) = pt(jl, 1)", "! more")))),
]
TOTAL = [
    ("drivers", "use top_mod", "use top_mod\nuse sums_mod"),
    adding("drivers", "call add_up(pt(1, 1, ibl), total)"),
    ("sums", "", module("sums", SCALE.replace("scale", "add_up").replace("2 * x", "y + x"))),
]
EXTERNAL = kernel("outer", "ps(kidia:kfdia) = 7\n! statements", uses="use kinds, only: wp")
CALLING_BACK = [
    adding("middle", f"call outer{PASS_ON}"),
    ("drivers", "!$loki data", "call set_up()\n!$loki data"),
    ("outer", "", f"{EXTERNAL}subroutine set_up()\ncall tidy()\nend subroutine\n"),
    ("middle", "end module middle_mod\n", "end module middle_mod\nsubroutine tidy()\nend subroutine\n"),
]
CHANGES = {
    "arithmetic of a leaf": Change([("leaf", "5 * pt", "7 * pt")], "leaf"),
    "lines of a leaf move": Change([("leaf", "contains", "! a remark\ncontains")], "leaf"),
    "arithmetic of a caller": Change([adding("middle", "continue")], "middle"),
    "the driver": Change([adding("drivers", "jk = 1")], "drivers"),
    "a leaf touches another element": Change([reading("leaf", "pt(jl, 3)")], UP),
    "a leaf gains a work array": Change(WORK_ARRAY, UP),
    "a leaf reads a module's variable": Change([reading("leaf", "gain")], UP),
    "that variable is private": Change(
        [adding("leaf", "real(wp), private :: own = 4", "! module data"), reading("leaf", "own")], UP
    ),
    "a leaf sums over its columns": Change(
        [declaring("leaf", "real(wp) :: z"), adding("leaf", "z = sum(pt(kidia:kfdia, 2))"), reading("leaf", "z")],
        f"{UP} beside",
    ),
    "a leaf reads another column": Change([reading("leaf", "pq(kidia, 2)")], f"{UP} beside", code="column-dependence"),
    "a caller passes a strided section": Change(
        [adding("middle", "call leaf(kidia, kfdia, klon, 3, pt(:, ::2), pq(:, 1:3), ps)")], UP
    ),
    "a caller moves the columns of a call": Change(
        [("middle", "call leaf(kidia, kfdia", "do jl = kidia, kfdia\ncall leaf(jl, jl"), adding("middle", "end do")],
        UP,
    ),
    "host code names a kernel": Change([adding("host", "print *, loc(leaf)")], "host leaf middle"),
    "a call goes": Change([("middle", "call leaf", "! call leaf")], "middle top drivers"),
    "another kernel asks for a status": Change(
        [adding("beside", "if (allocated(bias)) z = 1")],
        f"{UP} beside",
        before=(adding("leaf", "if (klev < 0) jk = int(bias)"),),
    ),
    "the type of another kernel's index": Change(
        [("beside", "integer :: jl", "integer(8) :: jl")],
        f"{UP} beside",
        before=(("leaf", "integer :: jl", "integer(8) :: jl"), ("top", "integer :: jl", "integer(8) :: jl")),
    ),
    "the line of a warning": Change(
        [("beside", "contains", "\ncontains")], "beside", tuple(OPEN_SWITCH), "open-switch"
    ),
    "a callee may leave a scalar as it was": Change(
        [("scale", "y = 2 * x", "if (x > 0) y = y / 1")],
        "scale beside middle top drivers",
        before=(("scale", "y = 2 * x", "y = 2 * x\ny = y + 1"),),
        code="column-dependence",
    ),
    "a callee may skip the driver's work array": Change(
        [("fill", "pq(jl, 1) = pt(jl, 1)", "if (pt(jl, 1) > 0) pq(jl, 1) = 1")],
        "fill drivers",
        tuple(SCRATCH),
        "block-dependence",
    ),
    "a callee folds in another way": Change([("sums", "y + x", "max(y, x)")], "sums drivers", tuple(TOTAL)),
    "files that call each other": Change([("outer", "= 7", "= 8")], "middle outer", tuple(CALLING_BACK)),
}


def edited(files, edits):
    files = dict(files)
    for name, old, new in edits:
        text = files.get(f"{name}.F90", "")
        assert old in text
        files[f"{name}.F90"] = text.replace(old, new, 1)
    return files


@pytest.mark.parametrize("kind", CHANGES)
def test_an_edit_has_only_the_files_that_it_concerns_redone(kind):
    change, builds = CHANGES[kind], Builds(SingleColumn())
    files = edited(model(), change.before)
    before = builds.build(files)
    after = builds.checked(edited(files, change.edits))
    messages = after.warnings if isinstance(after, Result) else after
    assert after != before
    assert {each.code for each in messages} == {change.code} - {""}
    assert builds.redone == {f"{name}.F90" for name in change.redone.split()}


@pytest.mark.parametrize("kind", [kind for kind, change in CHANGES.items() if not change.code])
def test_kernels_in_files_of_their_own_give_the_same_results(kind):
    assert_same(Scc(), edited(model(), [*CHANGES[kind].before, *CHANGES[kind].edits]), emulate=True)


def test_kernels_whose_files_call_each_other_are_refused():
    inner = ("middle", "subroutine tidy", kernel("inner", "ps = 7", uses="use kinds, only: wp") + "subroutine tidy")
    error = refusal_of(Scc(), edited(model(), [*CALLING_BACK, inner, adding("outer", f"call inner{PASS_ON}")]))
    assert (error.code, "each other" in error.message) == ("device-cannot-run", True)


def test_the_data_passes_redo_a_driver_only_for_the_files_that_they_looked_into():
    builds, files = Builds(Scc()), edited(model(), TOTAL)
    builds.build(files)
    files = edited(files, CHANGES["arithmetic of a leaf"].edits)
    builds.checked(files)
    assert builds.redone == {"leaf.F90", "drivers.F90"}
    builds.checked(edited(files, [("main", "implicit none", "implicit none ! outside the call tree")]))
    assert builds.redone == set()


def test_a_message_names_the_line_in_the_callee():
    change = CHANGES["a callee may skip the driver's work array"]
    builds, files = Builds(Scc()), edited(model(), change.before)
    builds.build(files)
    (error,) = builds.checked(edited(files, change.edits))
    assert (error.location.path.name, error.location.text) == ("fill.F90", change.edits[0][2])


@pytest.mark.parametrize("seed", range(4))
def test_warm_equals_cold_through_a_series_of_edits(seed):
    chance, builds, files = random.Random(seed), Builds(Scc()), model()
    outcomes = []
    for change in chance.sample(list(CHANGES.values()), 8):
        for edits in (change.before, change.edits):
            if edits and all(old in files.get(f"{name}.F90", "") for name, old, _ in edits):
                outcomes.append(builds.checked(edited(files, edits)))
                files = edited(files, edits) if isinstance(outcomes[-1], Result) else files
    assert sum(isinstance(each, Result) for each in outcomes) > 3


FUSING = [
    declaring("leaf", "real(wp) :: zw(klon, klev)"),
    *(adding("leaf", sweep(line)) for line in ("zw(jl, jk) = pt(jl, jk)*gain", "pq(jl, jk) = zw(jl, jk)")),
]


def contexts_made(monkeypatch, files, lasting=True, **options):
    """What a run gives, and how often it starts to analyse each file."""
    made, start = Counter(), task_contexts.TaskContext.__init__

    def counting(self, outer, paths):
        made.update(path.stem for path in paths)
        start(self, outer, paths)

    with monkeypatch.context() as patch:
        patch.setattr(task_contexts.TaskContext, "__init__", counting)
        if not lasting:
            patch.setattr(task_contexts.TaskContext, "follow", lambda *_: False)
        return Builds(Scc(**options)).build(files), made


def test_a_step_that_edits_one_kernel_leaves_the_analyses_of_those_that_never_look_at_it(monkeypatch):
    files = edited(model(), FUSING)
    (_, without), (result, made) = (contexts_made(monkeypatch, files, fuse_levels=each) for each in (False, True))
    assert "One loop over levels" in result.files["leaf.F90"]
    assert (made["beside"], made["scale"]) == (without["beside"], without["scale"])


@pytest.mark.parametrize("kind", [kind for kind, change in CHANGES.items() if change.code != "block-dependence"])
def test_analyses_that_outlive_a_step_give_what_fresh_ones_do(kind, monkeypatch):
    files = edited(model(), [*CHANGES[kind].before, *CHANGES[kind].edits])
    files = files if "zw" in files["leaf.F90"] else edited(files, FUSING)
    (kept, fewer), (fresh, more) = (contexts_made(monkeypatch, files, lasting) for lasting in (True, False))
    assert kept == fresh
    assert fewer.total() < more.total()


@pytest.mark.parametrize("edits", [[*WORK_ARRAY, reading("leaf", "gain")], [*FUSING, *OPEN_SWITCH]])
def test_a_large_model_gives_the_same_without_keeping_its_trees(monkeypatch, edits):
    files = edited(model(), [*edits, *SCRATCH, *TOTAL])
    expected, alive = Builds(Scc()).build(files), []
    for place in (tree_cache, task_contexts):
        monkeypatch.setattr(place, "SMALL_MODEL_CHARACTERS", 0)
    monkeypatch.setattr(tree_cache, "_RECENT_FILES", 1)
    for limit in "_MOST_PLAIN", "_WORTH_COMPRESSING":
        monkeypatch.setattr(held_edits, limit, 0)

    class Count(Transformation):
        def transform(self, context):
            gc.collect()
            alive.append(sum(isinstance(each, File) for each in gc.get_objects()))
            return ()

    assert Builds(Count() | Scc() | Count()).build(files) == expected
    assert alive[1] - alive[0] <= 1
