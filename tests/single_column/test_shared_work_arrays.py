"""Successive calls share the storage of their work arrays, unless a thread that lags behind could lose its values."""

import re

import pytest

from loki_offload.pipelines.scc import Scc
from support import assert_same
from support.columns import ARGUMENTS, CALL, driver, kernel, program


def scheme(name, shape="klon, klev", element="jl, {}", kind="real(wp)", last=""):
    fill, use = f"z({element.format('jk')}) = pt(jl, jk) + ps(jl)", f"z({element.format('klev + 1 - jk')})"
    nest = "do jk = 1, klev\ndo jl = kidia, kfdia\n{}\nend do\nend do".format
    return kernel(name, f"{nest(fill)}\n{nest(f'pq(jl, jk) = pq(jl, jk) + {use}')}\n{last}", f"{kind} :: z({shape})")


REDUCTION = "ps(kidia:kfdia) = sum(pq(kidia:kfdia, 1))"
# The two kernels, and how many buffers they need.
PAIRS = {
    "alike": ({}, {}, 1),
    "shifted_alike": ({"shape": "klon + 1, klev", "element": "jl + 1, {}"}, {"shape": "0:klon, klev"}, 1),
    "last_dimension": ({"shape": "klev, klon", "element": "{}, jl"},) * 2 + (1,),
    "whole_gang": ({"last": REDUCTION}, {"last": REDUCTION, "element": "klon + 1 - jl, {}"}, 1),
    "next_column": ({"shape": "klon + 1, klev"}, {"shape": "klon + 1, klev", "element": "jl + 1, {}"}, 2),
    "lower_bound": ({"shape": "klon + 1, klev"}, {"shape": "0:klon, klev"}, 2),
    "leading_extent": ({}, {"shape": "klon + 1, klev"}, 2),
    "transposed": ({"shape": "klon, klon"}, {"shape": "klon, klon", "element": "{}, jl"}, 2),
    "reversed": ({}, {"element": "klon + 1 - jl, {}"}, 2),
    "other_type": ({}, {"kind": "integer"}, 2),
}


def buffers(checked, name):
    text = checked.files["drivers.F90"].partition(f"subroutine {name}(")[2].partition("end subroutine")[0]
    return len(re.findall(r"\bstorage_size\(loki_tmp_", text))


@pytest.mark.parametrize("shape", ["driver", "kernel"])
def test_calls_share_what_is_laid_out_alike(shape):
    kernels, drivers = [], {}
    for name, (first, second, _) in PAIRS.items():
        both = f"call {name}_1({ARGUMENTS})\ncall {name}_2({ARGUMENTS})"
        kernels += [scheme(f"{name}_1", **first), scheme(f"{name}_2", **second), kernel(f"{name}_both", both)]
        drivers[name] = driver(name, f"call {name}_both{CALL}")
    checked = assert_same(Scc(vector_loop=shape), program(kernels, drivers), list(drivers), emulate=True)
    assert not checked.warnings
    assert {name: buffers(checked, name) for name in PAIRS} == {name: pair[2] for name, pair in PAIRS.items()}


def test_one_kernel_shares_with_itself_only_for_the_same_elements():
    shifted = scheme("shifted", "klon + 2, klev", "jl + shift, {}").replace(" ps)", " ps, shift)", 1)
    shifted = shifted.replace("integer :: jl", "integer :: shift, jl")
    call = f"call shifted({ARGUMENTS}, {{}})".format
    bodies = {"same": f"{call(1)}\n{call(1)}", "other": f"{call(1)}\n{call(2)}"}
    bodies["varying"] = f"do jk = 1, 2\n{call('jk')}\nend do"
    kernels = [shifted, *(kernel(f"{name}_calls", body) for name, body in bodies.items())]
    drivers = {name: driver(name, f"call {name}_calls{CALL}") for name in bodies}
    checked = assert_same(Scc(), program(kernels, drivers), list(drivers), emulate=True)
    assert (buffers(checked, "same"), buffers(checked, "other")) == (1, 2)
    assert re.search(r"call shifted\(.*loki_tmp_z\(1 \+ ", checked.files["kernels.F90"].replace("&\n", "")), (
        "own shares"
    )


NESTED = """
subroutine inner(klev, p)
real(wp) :: p, x(klev)
x = 100
p = p + sum(x)
end subroutine
subroutine outer(klev, p)
real(wp) :: p, y(klev)
y = p
call inner(klev, p)
p = p + sum(y)
end subroutine
subroutine both(klev, p)
real(wp) :: p
call inner(klev, p)
call outer(klev, p)
end subroutine
"""


def test_arrays_that_are_alive_together_stay_apart():
    physics = kernel("physics", "do jl = kidia, kfdia\ncall both(klev, ps(jl))\nend do")
    checked = assert_same(
        Scc(), program([NESTED, physics], {"driver": driver("driver", f"call physics{CALL}")}), emulate=True
    )
    assert buffers(checked, "driver") == 2
