"""An expression that is an array counts as one, and a text that the host formats later behaves as the text itself."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import INTEL_DEVICE, OPENMP, PLAIN, assert_same, refusal_of
from support.columns import around_kernels

COLUMNS = "do jl = kidia, kfdia\n{}\nend do\n".format
LEVELS = "do jk = 2, klev\nk(jk-1) = jk\nend do\n"
INDICES = "integer :: k(klev-1)"
SUBSCRIPTS = {
    "level_above": (LEVELS + "pq(kidia:kfdia,k) = pq(kidia:kfdia,k-1) + pt(kidia:kfdia,k)", INDICES),
    "flipped": (LEVELS + "pq(kidia:kfdia,k) = pq(kidia:kfdia,klev+2-k)", INDICES),
    "own_element": (LEVELS + COLUMNS("where (pt(jl,2:) >= 0) pq(jl,k) = pq(jl,2) * pt(jl,2:)"), INDICES),
    "joined_array": ("names = ['rain', 'snow']\n" + COLUMNS("print *, 'q_' // names"), "character(4) :: names(2)"),
}
STRINGS = "character(30) :: a, b\ncharacter(12) :: short\ninteger :: n"
WRITE = "write(a, '(a,f6.1)') 'temperature is ', ps(jl)\n"
BLANK_OR_NOT = "a = ' '\nif (ps(jl) > 4) write(a, '(i3)') jl\n"
TEXTS = {
    "blank_join": (COLUMNS(BLANK_OR_NOT + "b = trim(a) // ' '\nif (b /= ' ') ps(jl) = 0"), STRINGS),
    "blank_write": (COLUMNS(BLANK_OR_NOT + "write(b, '(a)') trim(a)\nif (len_trim(b) > 0) ps(jl) = 0"), STRINGS),
    "text_in_format": (COLUMNS("write(b, '(\"no\",a)') ' '\nif (b /= ' ') ps(jl) = 0\nprint '(a)', b"), STRINGS),
    "through_a_short_one": (COLUMNS(WRITE + "short = a\nb = short\nprint '(2a)', b, '|'"), STRINGS),
    "start_of_a_text": (COLUMNS(WRITE + "b = a(1:11)\nprint '(2a)', b, '|'"), STRINGS),
}


@pytest.mark.parametrize(("directive", "toolchain"), [("openacc", PLAIN), ("openmp", OPENMP)])
def test_results(directive, toolchain):
    files, drivers = around_kernels(SUBSCRIPTS | TEXTS)
    assert_same(Scc(directive=directive), files, drivers, toolchains=[toolchain], emulate=True)


def test_texts_on_a_device():
    assert_same(Scc(directive="openmp"), *around_kernels(TEXTS), toolchains=[INTEL_DEVICE])


@pytest.mark.parametrize(
    "use", ["print *, a(1:n)", "write(a(1:n), '(i3)') jl\nprint *, a", "a(1:8) = 'error:'\nprint *, a"]
)
def test_a_part_that_may_split_a_handle_is_refused(use):
    files, drivers = around_kernels({"physics": ("n = 3\n" + COLUMNS(WRITE + use), STRINGS)})
    assert refusal_of(Scc(), files, drivers).code == "device-io"
