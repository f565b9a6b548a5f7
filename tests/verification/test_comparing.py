import re
from pathlib import PurePath

import pytest

from loki_offload.diagnostics import Refusal
from loki_offload.verification.build_order import in_module_order
from loki_offload.verification.comparing import Comparison


@pytest.mark.parametrize(
    ("comparison", "left", "right", "agree"),
    [
        (Comparison(), "t 1.0\n", "t 1.0\n", True),
        (Comparison(), "t 1.0\n", "t  1.0\n", False),
        (Comparison(), "t\n", "t\nu\n", False),
        (Comparison(relative=1e-6), "t= 1.0000001D+02,3\n", "t=100.0,3\n", True),
        (Comparison(relative=1e-6), "t 1.00001\n", "t 1.0\n", False),
        (Comparison(relative=1e-6), "1.0000001-100\n", "1.0E-100\n", True),
        (Comparison(relative=1e-6), "1.0-100\n", "1.0-101\n", False),
        (Comparison(relative=1.0), "t 1.0\n", "t NaN\n", False),
        (Comparison(relative=1.0), "field1 1.0\n", "field2 1.0\n", False),
        (Comparison(relative=1.0), "1.0\n", "1.0 1.0\n", False),
        (Comparison(absolute=1e-9), " 0.0\n", "-1E-12\n", True),
        (Comparison(ignore=(re.compile("^time"),)), "time 1\nt 2\n", "t 2\ntime 3\n", True),
    ],
)
def test_agreement(comparison, left, right, agree):
    assert (not comparison.first_difference(left, right)) == agree


def test_difference_far_into_a_long_line_is_shown():
    same = "first\n" + "1.0 " * 500
    place, left, right = Comparison().first_difference(f"{same}2.5\n", f"{same}3.5\n")
    assert "line 2" in place
    assert left.endswith("1.0 2.5")
    assert right.endswith("1.0 3.5")


def test_module_order():
    texts = {
        "a.f90": "program a; use, non_intrinsic :: b\nend",
        "b.f90": "MODULE B ! uses c\r\n#include 'uses.h'\r\nEND MODULE",
        "part.f90": "submodule (b) part\nend",
        "c.f90": "module c\n!$ use &\n d\ninterface i\nmodule procedure b\nend interface\nend",
        "d.f90": "module d\nuse iso_c_binding\nend",
    }
    order = in_module_order({PurePath(name): text for name, text in texts.items()}, {PurePath("uses.h"): "use c"})
    assert [path.stem for path in order[:3]] == ["d", "c", "b"]


def test_module_cycle_is_refused():
    with pytest.raises(Refusal, match="module-cycle"):
        in_module_order({PurePath("a.f90"): "module a\nuse b\nend", PurePath("b.f90"): "module b\nuse a\nend"}, {})
