"""What an inner scope declares captures no name that SingleColumn writes there, and is used nowhere outside."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENMP, PLAIN, assert_same, refusal_of, transformed
from support.columns import CALL, around_kernels, driver, kernel, program

MODULE = "real(wp) :: gravity = 10\ninteger :: count = 7\n"
HELPERS = """
real(wp) function weight(mass)
  real(wp), intent(in) :: mass
  weight = mass * gravity
end function
integer function counted(k)
  integer, intent(in) :: k
  counted = k * count
end function
subroutine spread_total(kidia, kfdia, klon, p, q, total)
  integer, intent(in) :: kidia, kfdia, klon
  real(wp), intent(in) :: p(klon)
  real(wp), intent(inout) :: q(klon), total
  integer :: jl
  total = sum(p(kidia:kfdia))
  do jl = kidia, kfdia
    block
      real(wp) :: total
      total = 2 * p(jl)
      q(jl) = total
    end block
    q(jl) = q(jl) + total
  end do
end subroutine
"""


def over_columns(*lines):
    return "\n".join(["do jl = kidia, kfdia", *lines, "end do"])


def in_block(*lines):
    return "\n".join(["block", *lines, "end block"])


CASES = {
    "constant_in_a_type": (
        in_block(
            "integer, parameter :: count = 2\ntype :: pair\nreal(wp) :: a(count) = count, count = 1\nend type",
            "type(pair) :: z",
            over_columns("ps(jl) = sum(z%a) + z%count + count"),
        ),
    ),
    "implied_do_of_data": (
        in_block(
            "integer :: jk\nreal(wp), save :: table(3)\ndata (table(jk), jk = 1, 3) / 1, 2, 4 /",
            over_columns("do jk = 1, 3\nps(jl) = ps(jl) + table(jk)\nend do"),
        ),
    ),
    "own_counter": (in_block("integer :: jl", over_columns("pq(jl,1) = ps(jl) + pt(jl,1)")),),
    "own_counter_later": (
        over_columns("ps(jl) = 1") + "\n" + in_block("integer :: jl", over_columns("pq(jl,1) = ps(jl)")),
    ),
    "hides_module_variable": (
        in_block("real(wp) :: gravity", "gravity = 5", over_columns("ps(jl) = weight(pt(jl,1)) + gravity"))
        + "\nps(kidia:kfdia) = ps(kidia:kfdia) + gravity",
    ),
    "hides_host_variable": (
        "z = 2\n"
        + over_columns(in_block("real(wp) :: z", "z = pt(jl,1)", "ps(jl) = scaled(z)"))
        + "\ncontains\nreal(wp) function scaled(x)\nreal(wp), intent(in) :: x\nscaled = x * z\nend function",
        "real(wp) :: z",
    ),
    "hides_dummy": (
        "z = 2\ncall spread_total(kidia, kfdia, klon, pt(:,1), ps, z)\npq(kidia:kfdia,1) = z",
        "real(wp) :: z",
    ),
    "hides_kind_and_size": (
        over_columns(
            in_block(
                "integer, parameter :: wp = kind(1.0), klev = 2",
                "real(kind=wp) :: z(klev)",
                "z = 0.1_wp * real(pt(jl,1:klev), kind=wp)",
                "ps(jl) = nint(1d9 * (z(1) - 0.1d0 * pt(jl,1))) + size(z)",
            )
        ),
    ),
    "hides_bound": (in_block("integer :: klev", "klev = 2", "pq = klev"),),
    "kept_association": (
        "doubled: associate (gravity => 2 * gravity)\n"
        + over_columns("ps(jl) = weight(pt(jl,1)) + gravity")
        + "\nend associate doubled",
    ),
    "association_in_selector": (
        "jk = 2\n"
        + over_columns(
            "associate (z => pt(jl,jk))",
            "below: associate (jk => jk + 1)",
            "pq(jl,jk) = z",
            "end associate below",
            "end associate",
        ),
    ),
    "implied_index_in_selector": (
        "do jk = 1, klev\n"
        + over_columns("associate (z => pt(jl,jk))", "pq(jl,jk) = sum([(z * jk, jk = 1, 3)])", "end associate")
        + "\nend do",
    ),
    "implied_index_of_module": (
        "k = [(counted(count), count = 1, 3)]\nps(kidia:kfdia) = sum(k) + count",
        "integer :: k(3)",
    ),
    "dummy_of_statement_function": (
        "above(jl) = z(jl) + 1\n" + over_columns("z = pt(jl,:)", "ps(jl) = above(2)"),
        "real(wp) :: above, z(klev)",
    ),
    "constant_in_bound": (
        "ps(kidia:kfdia) = 2\n"
        + in_block("integer, parameter :: first = 2", "do jl = first, kfdia\npq(jl,1) = ps(jl)\nend do"),
    ),
    "kind_of_a_sum": (
        in_block(
            "integer, parameter :: own = 8", "real(own) :: z(6)", "z = 2", "ps(kidia:kfdia) = sum(z(kidia:kfdia))"
        ),
    ),
    "association_in_declaration": (
        "associate (z => pt(:,1))\n"
        + over_columns(in_block("real(kind(z)) :: y", "y = z(jl)", "ps(jl) = y"))
        + "\nend associate",
    ),
    "counter_read_by_internal": (
        over_columns("ps(jl) = 1")
        + "\npq(kidia:kfdia,1) = past(2)\ncontains\n"
        + "integer function past(k)\ninteger, intent(in) :: k\npast = k * jl\nend function",
    ),
}


@pytest.mark.parametrize(
    ("directive", "shape", "toolchain"), [("openacc", "driver", PLAIN), ("openmp", "kernel", OPENMP)]
)
def test_results(directive, shape, toolchain):
    files, drivers = around_kernels(CASES, [HELPERS], module=MODULE)
    assert_same(Scc(directive=directive, vector_loop=shape), files, drivers, toolchains=[toolchain], emulate=True)


def test_a_block_in_the_block_loop_hides_what_a_kernel_needs():
    body = in_block("real(wp) :: gravity", "gravity = 5", f"call physics{CALL}", "ps(1,ibl) = ps(1,ibl) + gravity")
    files = program([kernel("physics", "ps(kidia:kfdia) = gravity")], {"driver": driver("driver", body)}, module=MODULE)
    assert_same(Scc(), files, emulate=True)


def test_a_name_that_hides_nothing_stays():
    body = over_columns(in_block("real(wp) :: zown", "zown = pt(jl,1)", "ps(jl) = sum([(zown * jk, jk = 1, 3)])"))
    kernels = transformed(Scc(), *around_kernels({"physics": (body,)})).files["kernels.F90"]
    assert "sum([(zown * jk, jk = 1, 3)])" in kernels


def test_an_implicit_type_goes_with_the_index_of_a_concurrent_loop():
    text = """subroutine physics(kidia, kfdia, klon, klev, pt, pq, ps)
        implicit integer(8) (l)
        real(wp) :: pt(klon,klev), pq(klon,klev), ps(klon)
        l = 2
        do concurrent (l = 1:klev)
          pq(kidia:kfdia,l) = l * 2000000000
        end do
        ps(kidia:kfdia) = l
        end subroutine
    """
    assert_same(Scc(), program([text], {"driver": driver("driver", f"call physics{CALL}")}))


CONSTANTS = {"constants.F90": "module constants\nreal(8) :: gas = 287\nend module constants\n"}


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (in_block("use constants, only: gas", over_columns("ps(jl) = gas")), "hidden-name"),
        (in_block("use constants", over_columns("ps(jl) = gas")), "hidden-name"),
        (
            "jk = 2\nassociate (z => pt(:,jk))\ndo concurrent (jk = 1:klev, jl = kidia:kfdia)\n"
            "pq(jl,jk) = z(jl)\nend do\nend associate",
            "associate-form",
        ),
    ],
)
def test_what_cannot_be_renamed_is_refused(body, code):
    assert refusal_of(Scc(), *around_kernels({"physics": (body,)}, extra=CONSTANTS)).code == code


@pytest.mark.parametrize(
    "parts",
    [
        {"declarations": "real(wp) :: constants"},
        {"uses": "use constants", "before": "block\nreal(wp) :: gas\ngas = 1", "after": "total = gas\nend block"},
    ],
)
def test_a_name_of_the_host_code_is_refused(parts):
    physics = kernel("physics", "ps(kidia:kfdia) = gas", uses="use constants")
    files = program([physics], {"driver": driver("driver", f"call physics{CALL}", **parts)}, extra=CONSTANTS)
    assert refusal_of(Scc(), files).code == "hidden-name"
