"""What SingleColumn cannot show to be right is refused, at the line that is the cause."""

import pytest

from loki_offload.pipelines.scc import Scc
from loki_offload.transformations.single_column import SingleColumn
from support import refusal_of, transformed
from support.columns import CALL, around_kernels, driver, kernel, program

COLUMNS = "do jl = kidia, kfdia\n{}\nend do".format
HELPERS = [
    "subroutine left(jl, klon, p)\ninteger :: jl, klon\nreal(wp) :: p(klon)\np(jl) = p(jl-1)\nend subroutine\n",
    "subroutine bump(x)\nreal(wp) :: x\nx = 2 * x + 1\nend subroutine\n",
    "recursive subroutine again(n)\ninteger :: n\nif (n > 0) call again(n - 1)\nend subroutine\n",
    "subroutine flat(n, p)\ninteger :: n\nreal(wp) :: p(n)\np(n) = p(1)\nend subroutine\n",
    "elemental real(wp) function scaled(x)\nreal(wp), intent(in) :: x\nscaled = x * table(1)\nend function\n",
    "subroutine shrink(n, p)\ninteger :: n\nreal(wp) :: p(n)\nn = n - 1\np = 1\nend subroutine\n",
    "subroutine sized(n, x)\ninteger :: n\nreal(wp) :: x, w(n)\nw = x\nx = w(n)\nend subroutine\n",
]

# The code, a part of the line that it points at, and the kernel's statements and declarations.
IN_KERNELS = {
    "neighbour": ("column-dependence", "pq(jl-1,1)", COLUMNS("pq(jl,1) = pq(jl-1,1)")),
    "fixed_column": ("column-dependence", "ps(kidia)", COLUMNS("ps(jl) = 1\npq(jl,1) = ps(kidia)")),
    "scatter": ("column-dependence", "int(pt", COLUMNS("ps(int(pt(jl,1))) = jl")),
    "shifted_sections": ("column-dependence", "ps(2:", "ps(2:kfdia) = ps(1:kfdia-1)"),
    "cshift": ("column-dependence", "cshift", COLUMNS("ps(jl) = 1") + "\nps = cshift(ps, 1) + reshape(ps, [klon])"),
    "in_a_callee": ("column-dependence", "p(jl-1)", COLUMNS("call left(jl, klon, ps)")),
    "running_sum": (
        "column-dependence",
        "z = z +",
        "z = 0\n" + COLUMNS("z = z + pt(jl,1)\nps(jl) = z"),
        "real(wp) :: z",
    ),
    "previous_value": (
        "column-dependence",
        "ps(jl) = z",
        "z = 0\n" + COLUMNS("ps(jl) = z\nz = pt(jl,1)"),
        "real(wp) :: z",
    ),
    "set_sometimes": (
        "column-dependence",
        "ps(jl) = z",
        "z = 0\n" + COLUMNS("if (pt(jl,1) > 0) z = 1\nps(jl) = z"),
        "real(wp) :: z",
    ),
    "guard_changed": (
        "column-dependence",
        "ps(jl) = z",
        COLUMNS("l = pt(jl,1) > 0\nif (l) z = jl\nl = pt(jl,2) > 0\nif (l) ps(jl) = z"),
        "real(wp) :: z\nlogical :: l",
    ),
    "last_value": (
        "column-dependence",
        "ps(jl) = z",
        COLUMNS("z = pt(jl,1)") + "\n" + COLUMNS("ps(jl) = z"),
        "real(wp) :: z",
    ),
    "through_a_callee": (
        "column-dependence",
        "call bump",
        "z = 0\n" + COLUMNS("call bump(z)\nps(jl) = z"),
        "real(wp) :: z",
    ),
    "partly_set": (
        "column-dependence",
        "ps(jl) = z(1)",
        "z = 0\n" + COLUMNS("do jk = 2, klev\nz(jk) = jl\nend do\nps(jl) = z(1)\nz(1) = jl"),
        "real(wp) :: z(klev)",
    ),
    "element_for_other_levels": (
        "column-dependence",
        "= z(1)",
        "z = 0\ndo jk = 1, klev\n" + COLUMNS("if (jk == 1) z(1) = pt(jl,1)\npq(jl,jk) = z(1)") + "\nend do",
        "real(wp) :: z(2)",
    ),
    "switch_by_column": (
        "column-dependence",
        "ps(jl) = z",
        COLUMNS("n = int(pt(jl,1))\nif (n == 1) then\nz = 1\nelse if (n == 2) then\nz = 2\nend if\nps(jl) = z"),
        "real(wp) :: z\ninteger :: n",
    ),
    "neighbour_in_a_statement_function": (
        "column-dependence",
        "g(jl) = ps(jl)",
        COLUMNS("ps(jl) = g(jl-1) + 1"),
        "real(wp) :: g\ng(jl) = ps(jl)",
    ),
    "other_element_in_a_statement_function": (
        "column-dependence",
        "g(jk) = z(jk)",
        COLUMNS("jk = 1\nz(jk) = jl\nps(jl) = g(2)\nz(2) = jl"),
        "real(wp) :: g, z(2)\ng(jk) = z(jk)",
    ),
    "sum_that_rounds": (
        "column-dependence",
        "n = n +",
        "n = 0\n" + COLUMNS("n = n + pt(jl,1) / 2 - 4") + "\nps = n",
        "integer :: n",
    ),
    "sum_while_writing": ("column-dependence", "sum(ps", COLUMNS("ps(jl) = maxloc(ps, 1) + sum(ps)")),
    "allocated_by_assignment": ("device-cannot-run", "z = pt", "z = pt(:,1)\nps = z", "real(wp), allocatable :: z(:)"),
    "reshaped_by_assignment": (
        "device-cannot-run",
        "allocate",
        "allocate(z(klon,1))\nz = pt + 1\nps = z(:,klev)",
        "real(wp), allocatable :: z(:,:)",
    ),
    "elemental_with_a_table": ("device-cannot-run", "scaled", COLUMNS("pq(jl,:) = reshape(scaled(pt(jl,:)), [klev])")),
    "exit": ("column-dependence", "exit", COLUMNS("if (pt(jl,1) > 3) exit\nps(jl) = 1")),
    "bound_changed": ("device-cannot-run", "p(n)", "jk = 3\ncall shrink(jk, ps)"),
    "index_with_a_value": ("device-cannot-run", "forall", "jk = 2\nforall (jk = 1:klev) pq(:,jk) = 1\nps = jk"),
    "read": ("device-io", "read", COLUMNS("read *, ps(jl)")),
    "unseen": ("unseen-callee", "elsewhere_defined", "call elsewhere_defined(ps)"),
    "random": ("device-cannot-run", "random_number", "call random_number(ps)"),
    "recursion": ("device-cannot-run", "call again(n - 1)", "call again(klev)\nps = 1"),
    "pointer": ("device-cannot-run", "=>", "p => z\nps = p", "real(wp), pointer :: p\nreal(wp), target :: z"),
    "common": ("device-cannot-run", "ps = z", "ps = z", "real(wp) :: z\ncommon /shared/ z"),
    "saved": ("block-dependence", "n = n + 1", "n = n + 1\nps = n", "integer, save :: n = 0"),
    "module_variable": ("block-dependence", "counter = 2", "counter = 2 * counter\nps = counter"),
    "absent_module": ("unseen-variable", "gravity", "ps = gravity", "", "use nowhere, only: gravity"),
    "size_by_column": ("cannot-hoist", "call sized", COLUMNS("call sized(int(pt(jl,1)), ps(jl))")),
    "strided_and_reshaped": ("array-copy", "call flat", "call flat(4, pq(1:2,1:2))"),
    "array_expression": ("array-copy", "call flat", "call flat(klev, 2 * pt(1,:))\nps = 1"),
    "moving_selector": (
        "associate-form",
        "ps(1) = x",
        "jk = 1\nassociate (x => pt(1,jk))\njk = 2\nps(1) = x\nend associate",
    ),
    "macro": ("hidden-code", "LEVEL(1)", "#define LEVEL(k) pq(:,k)\nLEVEL(1) = 0"),
    "local_type": (
        "local-type",
        "z(klon, klev)",
        "z(:,1) = ps\nps = z(:,1)",
        "real(kind(ps)) :: z(klon, klev)",
    ),
}

IN_DRIVERS = {
    "previous_block": ("block-dependence", "ps(:,ibl) =", "ps(:,ibl) = ps(:,max(1,ibl-1))", ""),
    "same_block": (
        "block-dependence",
        "pq(jl,1) = pt",
        "call plain(1, icend, nproma, nlev, pt(:,:,ibl), pq(:,:,1), ps(:,ibl))",
        "",
    ),
    "counter": ("block-dependence", "n = n + 1", f"n = n + 1\ncall plain{CALL}\nps(:,ibl) = n", "integer :: n\nn = 0"),
    "accumulated_array": (
        "block-dependence",
        "z = z +",
        f"call plain{CALL}\nz = z + ps(:,ibl)",
        "real(wp) :: z(nproma)\nz = 0",
    ),
    "next_stretch": (
        "block-dependence",
        "= pt(1:icend",
        "f(jkglo:jkglo+icend-1) = pt(1:icend,1,ibl)\nps(1:icend,ibl) = f(jkglo+nproma:jkglo+nproma+icend-1)",
        "real(wp) :: f(ngptot + nproma)\nf = 0",
    ),
    "kept_in_a_work_array": (
        "block-dependence",
        "w(:,1) = pt",
        "w(:,1) = pt(:,1,ibl)\nif (ibl > 1) ps(:,ibl) = w(:,2)\nw(:,2) = w(:,1)",
        "real(wp) :: w(nproma, 2)",
    ),
    "alternating_work_array": (
        "block-dependence",
        "= pt",
        "w(:,mod(ibl,2)) = pt(:,1,ibl)\nif (ibl > 1) ps(:,ibl) = w(:,mod(ibl+1,2))",
        "real(wp) :: w(nproma, 0:1)",
    ),
    "work_array_with_data": (
        "block-dependence",
        "w(1) = ibl",
        "w(1) = ibl\nps(:,ibl) = sum(w)",
        "real(wp) :: w(2)\ndata w /1d0, 5d0/",
    ),
    "member_kept": (
        "block-dependence",
        "b%last = icend",
        "if (ibl < 3) b%last = icend\nps(b%first:b%last,ibl) = 1",
        "type span\ninteger :: first = 1, last = 0\nend type\ntype(span) :: b",
    ),
    "last_value": ("block-dependence", "total = pt", f"call plain{CALL}\ntotal = pt(1,1,ibl)", ""),
    "exit": ("block-dependence", "exit", f"call plain{CALL}\nif (icend < 3) exit", ""),
    "write": ("device-io", "write", f"call plain{CALL}\nwrite(9) ibl", ""),
    "timer_needs_results": ("host-call", "call timer", f"call plain{CALL}\ncall timer(ps(1,ibl))", ""),
    "timer_sets_bounds": ("host-call", "call timer", f"call timer(icend)\ncall plain{CALL}", ""),
}
PLAIN = kernel("plain", COLUMNS("pq(jl,1) = pt(jl,1)"))


def assert_refused(files, drivers, code, text):
    error = refusal_of(Scc(column_dependence="refuse"), files, drivers, strict=False, disable=["timer"])
    assert (error.code, text in error.location.text) == (code, True), str(error)
    assert files[str(error.location.path)].splitlines()[error.location.line - 1] == error.location.text
    assert error.help


@pytest.mark.parametrize("name", IN_KERNELS)
def test_kernel(name):
    code, text, *parts = IN_KERNELS[name]
    assert_refused(*around_kernels({"physics": parts}, HELPERS, module="real(wp) :: counter, table(2)"), code, text)


@pytest.mark.parametrize("name", IN_DRIVERS)
def test_driver(name):
    code, text, body, declarations = IN_DRIVERS[name]
    files = program([PLAIN], {"drive": driver("drive", body, declarations=declarations)})
    assert_refused(files, ["drive"], code, text)


def test_block_loop_without_a_count():
    files = program([PLAIN], {"drive": driver("drive", f"call plain{CALL}")})
    files["drivers.F90"] = files["drivers.F90"].replace("do jkglo = 1, ngptot, nproma", "do while (jkglo < ngptot)")
    assert_refused(files, ["drive"], "block-loop-form", "do while")


def test_kernel_in_a_submodule():
    head = "module subroutine apart(klon, p)\ninteger :: klon\nreal(8) :: p(klon)\n"
    text = f"module parent\ninterface\n{head}end subroutine\nend interface\nend module\n"
    text += f"submodule (parent) child\ncontains\n{head}p = 1\nend subroutine\nend submodule\n"
    drive = driver("drive", "call apart(nproma, ps(:,ibl))", uses="use parent")
    files = program([], {"drive": drive}, extra={"parent.F90": text})
    assert_refused(files, ["drive"], "device-cannot-run", "module subroutine apart")


def test_module_variable_that_the_driver_hides():
    text = kernel("physics", "ps = total") + driver("drive", f"call physics{CALL}")
    files = program([text], {}, module="real(wp) :: total")
    assert_refused(files, ["drive"], "hidden-name", "subroutine drive")


SWITCH = COLUMNS("if (mode == 1) then\nz = 1\nelse if (mode == 2) then\nz = pt(jl,1)\nend if\nps(jl) = z")


@pytest.mark.parametrize(("promised", "codes"), [((), ["open-switch"]), (("MODE",), [])])
def test_switch_without_a_default_warns_unless_it_is_promised_to_be_complete(promised, codes):
    files, drivers = around_kernels({"physics": (SWITCH, "real(wp) :: z")}, module="integer :: mode")
    assert [each.code for each in transformed(Scc(complete_switches=promised), files, drivers).warnings] == codes


def test_driver_without_a_block_loop_warns():
    files = {"driver.F90": "subroutine driver(x)\nreal :: x\nx = 1\nend\n"}
    assert [each.code for each in transformed(SingleColumn(), files).warnings] == ["no-block-loop"]


@pytest.mark.parametrize(
    "options", [{"directive": "cuda"}, {"vector_loop": "both"}, {"max_private_elements": 0}, {"vector_length": "1); x"}]
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SingleColumn(**options)
