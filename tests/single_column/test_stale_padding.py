"""A short block may compute with the padding that another left in a work array, so long as no result rests on it."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, PLAIN, assert_same, refusal_of
from support.columns import driver, kernel, program

WORK = "real(wp) :: w(nproma), v(nproma), deep(nproma, nlev)\ninteger :: k(nproma)\nw = 1"
FILL, KEEP = "w(1:icend) = pt(1:icend,1,ibl)", "ps(1:icend,ibl) = {}(1:icend)".format
CALL = "call {}(1, icend, nproma, nlev, pt(:,:,ibl), {}, w)".format
KERNELS = [
    kernel("scaled", "z = 2 * ps\nps = z + 1\npq(kidia:kfdia,1) = z(kidia:kfdia)", "real(wp) :: z(klon)"),
    kernel("outer", "call scaled(kidia, kfdia, klon, klev, pt, pq, ps)"),
    kernel("spread_out", "do jk = 1, klev\npq(:,jk) = ps * jk\nend do"),
    kernel("summed", "z = 2 * ps\npq(kidia:kfdia,1) = sum(z)", "real(wp) :: z(klon)"),
    kernel("mirrored", "z = ps\ndo jl = kidia, kfdia\npq(jl,1) = z(klon + 1 - jl)\nend do", "real(wp) :: z(klon)"),
]


def with_drivers(bodies):
    drivers = {name: driver(name, f"{FILL}\n{body}", declarations=WORK) for name, body in bodies.items()}
    return program(KERNELS, drivers), list(drivers)


def test_padding_that_stays_in_its_columns():
    bodies = {
        "copied": f"v = 2 * w\n{KEEP('v')}",
        "masked": f"where (w > 9) w = 0\n{KEEP('w')}",
        "in_kernels": f"{CALL('outer', 'pq(:,:,ibl)')}\n{KEEP('w')}",
        "handed_back": f"{CALL('spread_out', 'deep')}\npq(1:icend,:,ibl) = deep(1:icend,:)",
    }
    checked = assert_same(Scc(directive="openmp"), *with_drivers(bodies), toolchains=[PLAIN, OPENMP], emulate=True)
    assert not checked.warnings


@pytest.mark.parametrize(
    "body",
    [
        "v = 2 * w\nps(:,ibl) = v",
        "v = 2 * w\nps(1,ibl) = v(nproma)",
        "v = 2 * w\nps(1,ibl) = sum(v)",
        f"k = 1 + mod(nint(w), 2)\nv = pt(k,1,ibl)\n{KEEP('v')}",
        "icend = nproma\nv = w\n" + KEEP("v"),
        CALL("spread_out", "pq(:,:,ibl)"),
        CALL("summed", "pq(:,:,ibl)"),
        CALL("mirrored", "pq(:,:,ibl)"),
    ],
)
def test_padding_that_reaches_a_result_is_a_dependence(body):
    assert refusal_of(Scc(), *with_drivers({"drive": body})).code == "block-dependence"
