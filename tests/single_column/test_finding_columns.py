"""Column loops are told by their extents and by what the callers pass, whatever their index is called."""

import re

import pytest

from loki_offload.passes import Dimension
from loki_offload.pipelines.scc import Scc
from support import assert_same, transformed
from support.columns import driver, program

ONLY_THE_DRIVERS = {"horizontal": Dimension(sizes=("nproma",))}
BLOCK = "pq(1:icend,:,ibl)"
# For each kernel: its arguments, its dummies and its code.
KERNELS = {
    "count": (
        f"icend, {BLOCK}",
        "n, p",
        "integer n, a, b\nreal(wp) p(:,:)\ndo a = 1, size(p, 2)\ndo b = 1, n\np(b,a) = b\nend do\nend do",
    ),
    "inquiry": (BLOCK, "p", "integer a, n\nreal(wp) p(:,:)\nn = size(p, 1)\ndo a = n, 1, -1\np(a,1) = a\nend do"),
    "array_syntax": (BLOCK, "p", "real(wp) p(:,:)\np = p + 1"),
    "range": (
        "2, ngptot / 9, pq(:,:,ibl)",
        "i1, i2, p",
        "integer i1, i2, a\nreal(wp) p(:,:)\ndo a = i1, i2\np(a + 1,1) = a\nend do",
    ),
    "member": (
        "extents(nproma, nlev), pq(:,:,ibl)",
        "d, p",
        "type(extents) d\ninteger a\nreal(wp) p(d%n,d%m), z(d%n)\nz = 2\ndo a = 1, d%n\np(a,2) = z(a)\nend do",
    ),
    "handed_on": (f"icend, {BLOCK}", "m, q", "integer m\nreal(wp) q(:,:)\ncall count(m, q(:,2:3))"),
    "levels_first": (
        "icend, nlev, ps(:,ibl)",
        "n, m, p",
        "integer n, m, a, jl\nreal(wp) p(n), z(m,n)\n"
        "do jl = 1, m\ndo a = 1, n\nz(jl,a) = jl\nend do\nend do\np = z(2,:)",
    ),
}
TYPES = "type extents\ninteger n, m\nend type"


def files_for(kernels):
    routines = [
        f"subroutine {name}({dummies})\n{code}\nend subroutine\n" for name, (_, dummies, code) in kernels.items()
    ]
    drivers = {f"drive_{name}": driver(f"drive_{name}", f"call {name}({parts[0]})") for name, parts in kernels.items()}
    return program(routines, drivers, module=TYPES), list(drivers)


def test_the_names_of_the_driver_are_enough():
    result = assert_same(Scc(collapse_loops=False), *files_for(KERNELS), dimensions=ONLY_THE_DRIVERS, emulate=True)
    assert not result.warnings
    text = result.files["drivers.F90"] + result.files["kernels.F90"]
    assert text.count("!$acc loop vector") == len(KERNELS)
    assert not re.search(r"(?<!vector)\n *do (b =|a = (n|i1|1, n|1, d))", re.sub(r" private.*", "", text))


@pytest.mark.parametrize("horizontal", [Dimension(indices=("jl",), sizes=("nproma",)), Dimension(indices=("jl",))])
def test_the_index_alone_makes_no_column_loop(horizontal):
    code = """\
integer n, jl, blanks
real(wp) p(n), table(3)
character(8) s
s = 'a b c'
blanks = 0
do jl = 1, len_trim(s)
if (s(jl:jl) == ' ') blanks = 2 * blanks + 1
end do
table(1) = blanks
do jl = 2, 3
table(jl) = table(jl - 1) + 1
end do
do jl = 1, n
p(jl) = table(3)
end do"""
    files, drivers = files_for({"physics": ("icend, ps(:,ibl)", "n, p", code)})
    result = assert_same(Scc(vector_loop="kernel"), files, drivers, dimensions={"horizontal": horizontal})
    assert not result.warnings
    assert result.files["kernels.F90"].count("!$acc loop vector") == 1


def test_the_index_decides_where_no_extent_has_a_known_name():
    code = "integer n, i, k\nreal(wp) p(:,:)\ndo k = 1, 2\ndo i = 1, n\np(i,k) = i\nend do\nend do"
    files, drivers = files_for({"physics": ("icend, pq(:,:,ibl)", "n, p", code)})
    result = transformed(Scc(), files, drivers, dimensions={"horizontal": Dimension(indices=("i",))})
    assert "!$acc loop vector" in result.files["drivers.F90"]
    assert "do i" not in result.files["kernels.F90"]
