"""No compiler takes offload directives in a pure routine."""

import pytest

from loki_offload import Offload, Scc
from support import assert_same, refusal_of
from support.columns import around_kernels


def program(prefix, marks="!$loki data"):
    files, drivers = around_kernels({"twice": ("ps(kidia:kfdia) = 2 * ps(kidia:kfdia)",)})
    files["kernels.F90"] = files["kernels.F90"].replace("subroutine twice(", "pure subroutine twice(")
    text = files["drivers.F90"].replace("subroutine drive_twice(", f"{prefix} subroutine drive_twice(")
    if marks != "!$loki data":
        text = text.replace("!$loki data\n", marks).replace("!$loki end data", "")
    return files | {"drivers.F90": text}, drivers


@pytest.mark.parametrize(
    ("pipeline", "marks", "code"),
    [(Offload(), "!$loki data", "region-in-pure"), (Scc(), "!$loki driver-loop", "block-loop-form")],
)
def test_a_pure_driver_is_refused(pipeline, marks, code):
    error = refusal_of(pipeline, *program("pure", marks))
    assert (error.code, error.location.text.startswith("pure subroutine drive_twice")) == (code, True)


def test_the_way_out_works():
    assert_same(Scc(), *program("impure"), emulate=True)
