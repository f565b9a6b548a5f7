"""Each patch that makes Loki faster, against Loki without any."""

import ast
import json
from pathlib import Path

import pytest

import loki_offload.loki_bridge
from loki_offload import Dimension, Pipeline, transform_text
from loki_offload.loki_bridge import LokiSettings, LokiStep, stage

SOURCE = (Path(loki_offload.loki_bridge.__file__).parent / "child" / "speedups.py").read_text()
PATCHES = [key.value for key in ast.parse(SOURCE).body[-1].value.keys]
FILES = {
    "types.F90": """\
module types
  type state
    real :: scale
    real :: weights(4)
  end type
  real :: offset
end module
""",
    "driver.F90": """\
subroutine driver(klon, nb, a, s)
  use types, only: state
  integer, intent(in) :: klon, nb
  real, intent(inout) :: a(klon, 4, nb)
  type(state), intent(in) :: s
  integer :: ibl
#include "kernel.intfb.h"
  !$loki data
  do ibl = 1, nb
    call kernel(1, klon, klon, a(:, :, ibl), s)
  end do
  !$loki end data
end subroutine
""",
    "kernel.F90": """\
subroutine kernel(kidia, kfdia, klon, a, s)
  use types, only: state, offset
  integer, intent(in) :: kidia, kfdia, klon
  real, intent(inout) :: a(klon, 4)
  type(state), intent(in) :: s
  real :: t(klon), U(klon, 4)
  integer :: jl, jk
  call dr_hook('kernel')
  associate (w => s%weights)
  do jk = 1, 4
    do jl = kidia, kfdia
      T(JL) = a(jl, jk) + w(jk)
      if (t(jl) > 0) u(jl, jk) = max(t(jl), offset) * s%scale
    end do
    !$loki inline
    call inner(kidia, kfdia, klon, u(:, jk))
  end do
  end associate
  a(kidia:kfdia, :) = u(kidia:kfdia, :)
contains
  subroutine inner(kidia, kfdia, klon, v)
    integer, intent(in) :: kidia, kfdia, klon
    real, intent(inout) :: v(klon)
    integer :: jl
    do jl = kidia, kfdia
      v(jl) = v(jl) + 1
    end do
  end subroutine
end subroutine
""",
}


def reply_with(speedups, monkeypatch):
    ask, replies = stage.ask, []

    def ask_with(request, settings):
        replies.append(ask(json.dumps({**json.loads(request), "speedups": speedups}), settings))
        return replies[-1]

    dimensions = {
        "horizontal": Dimension("h", ("jl",), ("klon",), ("kidia",), ("kfdia",)),
        "block_dim": Dimension("b", ("ibl",), ("nb",)),
    }
    steps = [
        LokiStep("loki_passes", "ChangeInPlace", path=Path(__file__).parent),
        LokiStep("loki.transformations", "RemoveCodeTransformation", {"call_names": ["dr_hook"]}),
        LokiStep("loki.transformations", "InlineTransformation", {"allowed_aliases": "jl"}),
        LokiStep("loki.transformations", "SCCHoistPipeline", {**dimensions, "directive": "openacc"}),
        LokiStep("loki.transformations", "ModuleWrapTransformation", {"module_suffix": "_mod"}),
        LokiStep("loki.transformations", "DependencyTransformation", {"suffix": "_x", "module_suffix": "_mod"}),
    ]
    with monkeypatch.context() as patch:
        patch.setattr(stage, "ask", ask_with)
        transform_text(Pipeline(steps), FILES, ["driver"], disable=["dr_hook"])
    return replies[0]


@pytest.fixture
def unpatched(warm_loki, monkeypatch, known={}):  # noqa: B006 (one run serves all the tests)
    if not known:
        known.update(reply_with(LokiSettings(speedups=False).speedups, monkeypatch))
    return known


@pytest.mark.parametrize("names", [*([name] for name in PATCHES), True], ids=str)
def test_a_patch_leaves_the_output_as_it_is(names, unpatched, monkeypatch):
    reply = reply_with(names, monkeypatch)
    assert (reply["patches"], unpatched["patches"]) == (PATCHES if names is True else names, [])
    assert "!$acc loop vector" in unpatched["files"]["kernel.F90"]["result"]
    assert reply["files"] == unpatched["files"]
