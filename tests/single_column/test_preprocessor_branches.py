"""Without --cpp, the output must be right in every build of the input, or be refused."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import OPENACC, PLAIN, assert_same, refusal_of, transformed
from support.columns import ARGUMENTS, CALL, around_kernels, driver, kernel, program

ONLY_A = "#ifdef A\n{}\n#endif\n".format
EITHER = "#ifdef A\n{}\n#else\n{}\n#endif\n".format
COLUMNS = "do jl = kidia, kfdia\n{}\nend do\n".format
SUMMED = "z = pt / 3\n" + COLUMNS("ps(jl) = ps(jl) + 1e9_wp * sum(z(jl,:))")
PLANE = "real(wp) :: z(klon, klev)"
SCHEME = kernel("scheme", SUMMED, PLANE)
CHOICES = f"""
module coarse
integer, parameter :: rk = 4, bins = 2
real :: gain = 3
real, parameter :: weights(2) = [1, 2]
end module
module fine
integer, parameter :: rk = 8, bins = 70
real :: gain = 5
real, parameter :: weights(2) = [3, 4]
end module
module chosen
{EITHER("use coarse", "use fine")}
end module
"""


def assert_same_in_both_builds(files, drivers):
    for flags in (["-DA"], []):
        assert_same(Scc(), files, drivers, toolchains=[OPENACC], flags=flags)


def test_constants_are_taken_from_the_module_that_chooses_them():
    bodies = {
        "kinds_of": (SUMMED, "real(rk) :: z(klon, klev)", "use chosen, only: rk"),
        "sized": ("z = 2\nps = sum(z, 2)", "real(wp) :: z(klon, bins)", "use chosen"),
        "named": ("ps = ps + bins", "", EITHER("use coarse", "use fine")),
        "functions": (
            COLUMNS("ps(jl) = f(pt(jl,1)) + a + b + c"),
            "real(wp) :: f, x\n" + EITHER("f(x) = x * d", "f(x) = x + e"),
        ),
    }
    options = {"module": "real(wp) :: a = 1, b = 2, c = 3, d = 4, e = 5", "extra": {"choices.F90": CHOICES}}
    assert_same_in_both_builds(*around_kernels(bodies, **options))


def test_the_emulator_pairs_regions_of_which_the_inner_is_conditional():
    files, drivers = around_kernels({"physics": (SUMMED, PLANE)})
    files["drivers.F90"] = (
        files["drivers.F90"].replace("do jkglo", "#ifdef A\ndo jkglo").replace("end do", "end do\n#endif")
    )
    for flags in (["-DA"], []):
        assert_same(Scc(), files, drivers, emulate=True, flags=flags)


def test_loops_and_tables_beside_branches():
    shifted = f"""
    subroutine shifted(first, last, m, p)
    integer :: first, last, m, jl
    {EITHER("real(wp) :: p(m)", "real(wp) :: p(0:m-1)")}
    do jl = first, min(last, m - 1)
      p(jl) = 2 * p(jl)
    end do
    end subroutine
    """.replace("    ", "")
    bodies = {
        "after_a_branch": (ONLY_A("if (klev > 9) error stop 3") + SUMMED, PLANE),
        "before_a_branch": (SUMMED + ONLY_A("if (klev > 9) error stop 3"), PLANE),
        "other_bounds": ("call shifted(kidia, kfdia, klon, ps)\n" + COLUMNS("pq(jl,1) = ps(jl)"),),
        "tabled": (ONLY_A(COLUMNS("ps(jl) = t(1 + mod(jl, 2))")) + "ps = ps + 1",),
    }
    assert_same_in_both_builds(*around_kernels(bodies, [shifted], module=ONLY_A("real, parameter :: t(2) = [1, 2]")))


def test_a_driver_has_what_a_call_needs_only_where_it_has_the_call():
    def levels(count, array="pt"):
        return ONLY_A(f"call scheme(1, icend, nproma, {count}, {array}(:,:,ibl), pq(:,:,ibl), ps(:,ibl))")

    def declared(line, setting):
        return {"declarations": f"{ONLY_A(line)}integer :: i\n{ONLY_A(setting)}"}

    parts = {
        "undeclared": (levels("n"), declared("integer :: n", "n = 2")),
        "unset": (levels("n"), {"declarations": f"integer :: n\nn = huge(n)\n{ONLY_A('n = 2')}"}),
        "table": (levels("n(ibl)"), declared("integer :: n(nblk)", "n = 2")),
        "strided": (levels("nlev", "v"), declared("real(wp), pointer :: v(:,:,:)", "allocate(v, source=pt)")),
        "in_module": (ONLY_A(f"call extra{CALL}"), {"uses": ONLY_A("use extras, only: extra")}),
        "external": (ONLY_A(f"call outside{CALL}"), {}),
    }
    drivers = {name: driver(name, f"{body}ps(:,ibl) = ps(:,ibl) + 1", **gaps) for name, (body, gaps) in parts.items()}
    extra = kernel("extra", "z = pt(:,:n) * a\nps = sum(z, 2) + b + c + d + t(2)", "real(wp) :: z(klon, n)")
    values = "real(wp) :: a = 2, b = 1, c = 2, d = 3, t(2) = [1, 2]\ninteger :: n = 3"
    others = {
        "extras.F90": ONLY_A(f"module extras\nuse kinds\n{values}\ncontains\n{extra}end module"),
        "outside.F90": ONLY_A(kernel("outside", SUMMED, PLANE, "use kinds")),
    }
    assert_same_in_both_builds(program([SCHEME], drivers, extra=others), list(drivers))


def test_a_driver_imports_for_itself_what_only_some_builds_give_it():
    drivers = {
        "sometimes": driver("sometimes", f"call scaled{CALL}", uses=ONLY_A("use coarse")),
        "other": driver(
            "other", f"call scaled{CALL}\nps(:,ibl) = ps(:,ibl) * gain", uses=EITHER("use coarse", "use fine")
        ),
    }
    scaled = kernel("scaled", "ps = ps + gain", uses="use coarse")
    assert_same_in_both_builds(program([scaled], drivers, extra={"choices.F90": CHOICES}), list(drivers))


def test_a_twin_that_moves_keeps_its_branch():
    inner = kernel("inner", "ps = ps + step", uses="use kinds\nuse steps")
    files = {
        "steps.F90": ONLY_A("module steps\nreal, parameter :: step = 2\nend module"),
        "outer.F90": kernel("outer", ONLY_A(f"call inner({ARGUMENTS})") + "ps = 2 * ps", uses="use kinds")
        + ONLY_A(inner),
    }
    assert_same_in_both_builds(program([], {"driver": driver("driver", f"call outer{CALL}")}, extra=files), ["driver"])


def test_a_launch_maps_what_the_regions_of_some_builds_leave_out():
    text = driver("driver", "ps(:,ibl) = pt(:,1,ibl)")
    for mark in ("!$loki data", "!$loki end data"):
        text = text.replace(mark, ONLY_A(mark))
    assert_same(Scc(), program([], {"driver": text}), emulate=True)


def test_macros_in_sizes_and_kinds():
    calls = "call scheme(1, icend, nproma, LEVELS, pt(:,:,ibl), pq(:,:,ibl), ps(:,ibl))"
    scheme = kernel("scheme", SUMMED, "real(RK) :: z(klon, klev)")
    files = program(
        [scheme], {"driver": driver("driver", calls)}, extra={"setup.h": "#define RK 4\n#define LEVELS 1+2\n"}
    )
    files |= {name: f'#include "setup.h"\n{files[name]}' for name in ("kernels.F90", "drivers.F90")}
    assert_same(Scc(), files)


def in_kernel(body, declarations="", uses="", top="", helpers=(), **extra):
    others = {"choices.F90": CHOICES, **{name.replace("_", "."): text for name, text in extra.items()}}
    files, _ = around_kernels({"physics": (body, declarations, uses)}, helpers, module="real :: own = 2", extra=others)
    return files | {"kernels.F90": top + files["kernels.F90"]}


def in_driver(body, declarations):
    text = driver("drive_physics", f"{ONLY_A(body)}ps(:,ibl) = 1", declarations=ONLY_A(declarations))
    return program([], {"drive_physics": text})


HEADERS = EITHER("pure subroutine add(p)", "subroutine add(p)") + "real(wp), intent(inout) :: p\np = p + own\nend\n"
BOUNDS = EITHER("real(wp) :: a(m, 2)", "real(wp) :: a(m, 0:1)")
PICK = f"subroutine pick(m, a, p)\n{BOUNDS}real(wp) :: p(m)\np = a(:,1)\nend\n"
INNER = "#define TWICE\n" + kernel("inner", "#ifdef TWICE\nps = 2 * ps\n#endif", uses="use kinds")
REFUSED = {
    "either_module": (in_kernel("ps = gain", uses=EITHER("use coarse", "use fine")), "what `gain` stands for"),
    "chosen_by_a_module": (in_kernel("ps = gain", uses="use chosen"), "what `gain` stands for"),
    "hides_the_host's": (in_kernel("ps = own", uses=ONLY_A("use fine, only: own => gain")), "what `own` stands for"),
    "either_kind": (in_kernel(SUMMED, "real(rk) :: z(klon, klev)", EITHER("use coarse", "use fine")), "type of `z`"),
    "missing_module": (
        in_kernel(ONLY_A("ps = g"), uses=ONLY_A("use m"), m_F90=ONLY_A("module m\nreal :: g\nend module")),
        "only some have module `m`",
    ),
    "statement_function": (
        in_kernel(
            COLUMNS("z(jl) = pt(jl,1)") + COLUMNS("ps(jl) = f(jl)"),
            "real(wp) :: f, z(klon)\n" + EITHER("f(jk) = z(1)", "f(jk) = z(jk)"),
        ),
        "what `f` reads",
    ),
    "either_table": (in_kernel(COLUMNS("ps(jl) = weights(1 + mod(jl, 2))"), uses="use chosen"), "a copy of `weights`"),
    "strided_bounds": (in_kernel("call pick(klon, pt(:,::2), ps)", helpers=[PICK]), "its bounds depend"),
    "two_headers": (in_kernel("call add(ps(1))", helpers=[HEADERS]), "a header in each branch"),
    "included_macro": (in_kernel("Q(1) = 3", top='#include "q.h"\n', q_h="#define Q(k) pq(:,k)\n"), "a macro here"),
    "attribute": (in_kernel("t = 1\nps = t", "real(wp) KEPT :: t", top="#define KEPT ,save\n"), "hides an attribute"),
    "kind_macro": (in_kernel(SUMMED, "real(RK) :: z(klon, klev)", top="#define RK 8\n"), "its macro `RK`"),
    "between_the_lines_of_a_declaration": (
        in_kernel(ONLY_A("ps = g"), uses="use m", m_F90=f"module m\nreal :: &\n{ONLY_A('g, &')}h\nend module\n"),
        "uses `g`, whose declaration",
    ),
    "type_macro": (
        in_kernel("ps = g", uses="use m", m_F90="#define REAL_B real(8)\nmodule m\nREAL_B :: g\nend module\n"),
        "type of `g`",
    ),
    "not_preprocessed": (
        in_kernel("include 'b.h'", "real, parameter :: b = 5", top="#define B 3\n", b_h="ps = ps + B\n"),
        "this included file",
    ),
    "twin_before_macro": (
        in_kernel(
            f"call outer({ARGUMENTS})", o_F90=kernel("outer", f"call inner({ARGUMENTS})", uses="use kinds") + INNER
        ),
        "`TWICE` is not set yet",
    ),
    "macro_that_the_twin_would_set": (
        in_kernel(
            "#ifndef B\n#define B\nps = ps + 1\n#endif",
            o_F90=kernel("host", f"call physics({ARGUMENTS})", uses="use kernels"),
        ),
        "changes the macro `B`",
    ),
    "openmp_only": (in_kernel("ps = 1\n!$ pq = pq + 1"), "only for builds with OpenMP"),
    "private_array": (
        in_driver("do jl = 1, icend\nw = pt(jl,1,ibl)\nps(jl,ibl) = sum(w)\nend do", "real(wp) :: w(2)"),
        "`w` must be private",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_no_one_text_can_do_for_all_builds(case):
    files, cause = REFUSED[case]
    assert cause in refusal_of(Scc(), files, ["drive_physics"]).message


def test_a_name_that_hides_another_only_where_it_is_used():
    files = in_kernel(EITHER("own = 3\nps = own", "ps = 1"), ONLY_A("real :: own"))
    assert transformed(Scc(), files, ["drive_physics"]).files != files


def test_a_twinned_kernel_may_give_a_macro_its_default():
    default = "! TURNS counts them\n#ifndef TURNS\n#define TURNS 3\n#endif\ninteger, parameter :: n = TURNS"
    host = kernel("host", f"call physics({ARGUMENTS})", uses="use kernels")
    assert_same(Scc(), in_kernel("ps = ps + n", default, o_F90=host), ["drive_physics"])


GENERIC = (
    "module halves\ninterface half\nmodule procedure half4, half8\nend interface\ncontains\n"
    + "".join(f"real({n}) function half{n}(x)\nreal({n}), intent(in) :: x\nhalf{n} = x / 2\nend\n" for n in (4, 8))
    + "end module\n"
)
HALVED = COLUMNS("z = pt(jl,1)\nps(jl) = half(z)")


@pytest.mark.parametrize("uses", ["use chosen", EITHER("use coarse", "use fine")])
def test_a_generic_is_not_resolved_by_the_kind_of_one_build(uses):
    files = in_kernel(HALVED, "real(rk) :: z", f"use halves\n{uses}", halves_F90=GENERIC)
    refusal = refusal_of(Scc(), files, ["drive_physics"])
    assert "which routine `half`" in refusal.message
    assert "--cpp" in refusal.help


def test_a_kind_that_is_the_same_in_all_builds_resolves_a_generic():
    uses = "use halves\n" + EITHER("use fine", "use kinds, only: rk => wp")
    files = in_kernel(HALVED, "real(rk) :: z", uses, halves_F90=GENERIC)
    files["kinds.F90"] = files["kinds.F90"].replace("kind(1d0)", "8")
    assert_same_in_both_builds(files, ["drive_physics"])


def test_a_sum_has_the_kind_of_each_build():
    body = "z = pt / 3\n" + COLUMNS("ps(jl) = 1e9_wp * (sum(z(jl,:)) - sum(z(kidia:kfdia,1) * 0))")
    assert_same_in_both_builds(in_kernel(body, "real(rk) :: z(klon, klev)", "use chosen"), ["drive_physics"])


OWN_STATEMENT = ONLY_A("real(wp), allocatable :: b(:)")
CONTINUED = f"real(wp), allocatable :: &\n{ONLY_A('b(:), &')}c(:)\n"


def with_optional_member(top="", is_tested=True, member=OWN_STATEMENT):
    types = f"type settings\nreal(wp) :: a = 2\n{member}end type\ntype(settings) :: o"
    body = COLUMNS("ps(jl) = o%a\n" + ONLY_A("ps(jl) = o%b(1)"))
    files, drivers = around_kernels({"physics": (body,)}, module=types, uses="use kernels", setup=ONLY_A("o%b = [5]"))
    files["drivers.F90"] = ONLY_A("! With the further member") * is_tested + files["drivers.F90"]
    return files | {name: top + files[name] for name in ("kernels.F90", "main.F90")}, drivers


@pytest.mark.parametrize("flags", [["-DA"], []])
@pytest.mark.parametrize("member", [OWN_STATEMENT, CONTINUED], ids=["own_statement", "continued"])
def test_a_member_that_only_some_builds_declare(flags, member):
    assert_same(Scc(), *with_optional_member(member=member), toolchains=[OPENACC, PLAIN], emulate=True, flags=flags)


def test_a_member_under_a_macro_of_its_own_file_is_mapped_by_a_driver_that_lacks_the_macro():
    assert_same(Scc(), *with_optional_member("#define A\n"), emulate=True)


def test_a_driver_that_knows_nothing_of_a_macro_maps_the_member_under_it():
    assert "#if" not in transformed(Scc(), *with_optional_member(is_tested=False)).files["drivers.F90"]


@pytest.mark.parametrize("branches", [EITHER("g = 3, &", "g = 4, &"), ONLY_A("g = 3, &")], ids=["both", "one"])
def test_a_variable_between_the_lines_of_a_declaration_that_every_build_needs(branches):
    files = in_kernel("ps = g", uses="use m", m_F90=f"module m\nreal :: &\n{branches}h\nend module\n")
    assert_same(Scc(), files, ["drive_physics"], flags=["-DA"])
