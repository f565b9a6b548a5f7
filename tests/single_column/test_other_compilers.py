"""Shapes that some compilers need: no calls between internal routines, and OpenMP's LOOP construct."""

import re

import pytest

from loki_offload import Pipeline, PragmaModel
from loki_offload.pipelines.scc import Scc, SccOpenmp
from support import (
    INTEL_DEVICE,
    NVPTX_OPENACC,
    NVPTX_OPENMP,
    OPENACC,
    OPENMP,
    PLAIN,
    assert_same,
    run_emulated,
    transformed,
)
from support.columns import ARGUMENTS, CALL, around_kernels, driver, kernel, program

COLUMNS = "do jl = kidia, kfdia\n{}\nend do".format
FROM_THE_HOST = {"uses": "use kernels", "setup": "call fill()\nif (nblk > 0) call physics(1, 1, 1, 2, pt, pq, ps)"}
TABLES = {
    "tables.F90": """
    module tables
    integer, parameter :: sp = kind(1.0), three = 3, five = 5
    type pair
      real(sp) :: a, b
    end type
    end module
    module more_tables
    integer, parameter :: seven = 7, gain = 100
    end module
    """
}
INTERNALS = f"""
call outer(2)
ps(kidia:kfdia) = ps(kidia:kfdia) + twice(1.0_wp)
contains
  subroutine outer(n)
    integer, intent(in) :: n
    call inner(n)
    call inner(n=1)
  end subroutine outer
  subroutine inner(n)
    integer, intent(in) :: n
    real(sp) :: gain
    type(couple) :: both
    gain = weights(n) + seven
    both%a = three
    {COLUMNS("z(jl) = twice(pt(jl, n)) * gain + both%a")}
    {COLUMNS("ps(jl) = ps(jl) + z(jl)")}
  end subroutine inner
  real(wp) function twice(x)
    real(wp), intent(in) :: x
    twice = two * x + klev
  end function
"""
SURROUNDINGS = (
    "integer, parameter :: one = 1, two = one + one, weights(two) = [two, five]\nreal(wp) :: z(klon)",
    "use tables, only: sp, three, five, couple => pair\nuse more_tables",
)


def sibling_calls(text):
    """The pairs of internal routines of which the first names the second, where that is for the device."""
    stack, families = [], {}
    for line in text.lower().splitlines():
        if re.match(r"\s*end\s*(subroutine|function)", line):
            stack.pop()
        elif header := re.match(r"[^!]*?\b(?:subroutine|function) (\w+)", line):
            stack.append(header[1])
        elif len(stack) == 2:
            family = families.setdefault(stack[0], {})
            family[stack[1]] = family.get(stack[1], "") + line + "\n"
    return {
        (caller, callee)
        for family in families.values()
        for caller in family
        for callee in family
        if caller != callee and re.search(rf"\b{callee}\s*\(", family[caller])
        if re.search("acc routine|declare target", family[callee])
    }


@pytest.mark.parametrize(
    ("pipeline", "toolchains"),
    [(Scc(), (PLAIN, NVPTX_OPENACC)), (SccOpenmp(), (NVPTX_OPENMP, INTEL_DEVICE)), (Scc(suffix="_gpu"), ())],
    ids=["openacc", "openmp", "renamed"],
)
def test_routines_that_a_sibling_calls_leave_their_host(pipeline, toolchains):
    files, drivers = around_kernels({"physics": (INTERNALS, *SURROUNDINGS)}, extra=TABLES)
    if toolchains:
        result = assert_same(pipeline, files, drivers, toolchains=toolchains, emulate=True)
    else:
        result = transformed(pipeline, files, drivers)
    assert not result.warnings
    assert not any(map(sibling_calls, result.files.values()))
    assert "private :: physics_inner" in "".join(result.files.values())


def test_an_original_keeps_its_internal_routines():
    physics = kernel("physics", INTERNALS, *SURROUNDINGS)
    files = program([physics], {"driver": driver("driver", f"call physics{CALL}")}, extra=TABLES, **FROM_THE_HOST)
    result = assert_same(Scc(), files, toolchains=(NVPTX_OPENACC,))
    assert physics in result.files["kernels.F90"]
    assert not sibling_calls(result.files["kernels.F90"])


def test_internal_routines_of_a_driver_outside_any_module():
    internals = """
    contains
    subroutine outer(n, p)
      real(wp) :: p(n)
      do jl = 1, n
        p(jl) = shifted(p(jl))
      end do
    end subroutine
    function shifted(x)
      shifted = x + offset + 1d-9 * 2**30
    end function
    """
    files = program([], {"driver": driver("driver", "call outer(icend, ps(:, ibl))", epilogue=internals)})
    own = files["drivers.F90"].partition("contains\n")[2].removesuffix("end module drivers\n")
    head = "use kinds\nimplicit real(wp) (a-h, o-z)\nreal(wp), parameter :: offset = 2\n"
    files["drivers.F90"] = own.replace("\n", "\n" + head, 1)
    files["main.F90"] = files["main.F90"].replace("use drivers\n", "")
    result = assert_same(Scc(), files, toolchains=(NVPTX_OPENACC,))
    assert not result.warnings
    assert not sibling_calls(result.files["drivers.F90"])


def test_a_routine_that_needs_a_type_of_its_host_stays():
    body = f"""
    {COLUMNS("call outer(ps(jl))")}
    contains
    subroutine outer(x)
      real(wp) :: x
      call middle(x)
    end subroutine
    subroutine middle(x)
      real(wp) :: x
      call inner(x)
    end subroutine
    subroutine inner(x)
      real(wp) :: x
      type(own) :: box
      box%x = x + 1
      x = box%x
    end subroutine
    """
    files, drivers = around_kernels({"physics": (body, "type own\nreal(wp) :: x\nend type")})
    result = assert_same(Scc(), files, drivers, toolchains=(NVPTX_OPENACC,))
    assert [each.code for each in result.warnings] == ["sibling-call"] * 2
    assert sibling_calls(result.files["kernels.F90"]) == {("outer", "middle"), ("middle", "inner")}


def looping():
    """With a kernel for one column, one that holds a reduction, a sum over blocks, and a FIRSTPRIVATE."""
    sweep = f"do jk = 1, klev\n{COLUMNS('x = pt(jl, jk) + 1' + chr(10) + 'pq(jl, jk) = x * ps(jl)')}\nend do"
    folding = "x = 0\n" + COLUMNS("x = x + pt(jl, 1)") + "\n" + COLUMNS("ps(jl) = ps(jl) + x")
    kernels = [kernel("sweep", sweep, "real(wp) :: x"), kernel("folding", folding, "real(wp) :: x")]
    drivers = {
        "plain": driver("plain", f"call sweep{CALL}"),
        "summing": driver("summing", f"call folding{CALL}\ndo jl = 1, icend\ntotal = total + ps(jl, ibl)\nend do"),
        "copying": driver(
            "copying",
            "if (nlev > 9) first = 2\ncall sweep" + CALL.replace("1, icend", "first, icend"),
            declarations="integer :: first\nfirst = 1",
        ),
    }
    return program(kernels, drivers), list(drivers)


@pytest.mark.parametrize("vector_loop", ["driver", "kernel"])
def test_teams_loop(vector_loop):
    toolchains = (PLAIN, OPENMP, NVPTX_OPENMP, INTEL_DEVICE)
    pipeline = SccOpenmp(loop_bind="thread", vector_loop=vector_loop)
    result = assert_same(pipeline, *looping(), toolchains=toolchains, emulate=True)
    assert not result.warnings
    text = result.files["drivers.F90"] + result.files["kernels.F90"]
    launches = re.findall(r"!\$omp target teams (loop bind\(teams\)|distribute parallel do)", text)
    assert launches == ["loop bind(teams)", "loop bind(teams)", "distribute parallel do"]
    assert "!$omp loop bind(thread)" in text
    assert "!$omp parallel" not in text


def test_loops_bound_to_a_team_are_emulated():
    files, drivers = looping()
    result = assert_same(SccOpenmp(loop_bind="parallel"), files, drivers, emulate=True)
    assert [each.code for each in result.warnings] == ["loop-binding"]
    assert result.files["drivers.F90"].count("target teams loop bind(teams)") == 3
    assert "!$omp loop bind(parallel) reduction(+:x)" in result.files["kernels.F90"]
    racing = result.files | {"kernels.F90": result.files["kernels.F90"].replace(" reduction(+:x)", " private(jk)")}
    racing["kernels.F90"] = racing["kernels.F90"].replace("x = x + pt(jl, 1)", "jk = x\nx = jk + pt(jl, 1)")
    assert any(run.stdout != result.run.stdout for run in run_emulated(racing, drivers).values())


def test_the_binding_is_for_openmp_alone():
    assert transformed(Scc(loop_bind="parallel"), *looping()) == transformed(Scc(), *looping())
    with pytest.raises(ValueError, match="thread or parallel"):
        Scc(loop_bind="teams")


def test_handwritten_neutral_loops_can_be_bound():
    body = "!$loki loop vector\n" + COLUMNS("ps(jl) = 1") + "\n!$loki end loop vector"
    files, drivers = around_kernels({"physics": (body,)})
    result = transformed(Pipeline([PragmaModel("openmp", loop_bind="thread")]), files, drivers)
    assert re.findall(r"!\$.*", result.files["kernels.F90"]) == ["!$omp loop bind(thread)"]


def test_handwritten_launches_of_an_original_link():
    body = f"""
    !$acc kernels
    {COLUMNS("call outer(ps(jl))")}
    !$acc end kernels
    contains
    subroutine outer(x)
      real(wp) :: x
      x = doubled(x)
    end subroutine
    """
    doubled = "real(wp) function doubled(x)\nreal(wp) :: x\ndoubled = 2 * x\nend function\n"
    top = kernel("top", f"call physics({ARGUMENTS})")
    files = program(
        [doubled, kernel("physics", body), top], {"driver": driver("driver", f"call top{CALL}")}, **FROM_THE_HOST
    )
    assert_same(Scc(), files, toolchains=(NVPTX_OPENACC,), flags=("-O0",))


def test_select_case_on_strings():
    body = """
    word = 'abc'
    if (pt(jl, 1) > 5) word = 'de'
    if (pt(jl, 1) > 12) word = 'q'
    if (pt(jl, 1) > 18) word = 'zz'
    choice: select case (word)
    case default choice
      ps(jl) = 1
    case ('abc', 'm':'r') choice
      if (jl == 2) exit choice
      ps(jl) = 2
    case ('y':)
      ps(jl) = 3
    end select choice
    select case (word(2:))
    case ('e'); ps(jl) = ps(jl) + 10
    case default
      ps(jl) = ps(jl) + 20
    end select
    """
    files, drivers = around_kernels({"physics": (COLUMNS(body), "character(len=4) :: word")})
    assert not assert_same(Scc(), files, drivers, toolchains=(NVPTX_OPENACC,)).warnings


def test_members_reach_the_internal_routine_of_a_twin():
    body = f"call inner()\ncontains\nsubroutine inner()\n{COLUMNS('ps(jl) = s%weights(2)')}\nend subroutine"
    physics = kernel("physics", body, "type(settings) :: s").replace("ps)", "ps, s)", 1)
    own = "type(settings) :: s\ns%weights = [2, 3]"
    drivers = {
        "driver": driver(
            "driver",
            f"call physics{CALL[:-1]}, s)",
            declarations=own,
            epilogue="call physics(1, 0, 1, 1, pt, pq, ps, s)",
        )
    }
    files = program([physics], drivers, module="type settings\nreal(wp), allocatable :: weights(:)\nend type")
    assert not assert_same(SccOpenmp(), files, toolchains=(NVPTX_OPENMP,)).warnings


def test_a_driver_maps_an_object_with_its_members_by_hand():
    own = "type(settings) :: s\ns%weights = [2, 3]\n!$acc enter data copyin(s, &\n!$acc & s%weights) if(nlev > 0)"
    body, epilogue = f"call physics{CALL}", "!$acc exit data delete(s) copyout(s%weights)"
    drivers = {"driver": driver("driver", body, declarations=own, epilogue=epilogue)}
    module = "type settings\nreal(wp), allocatable :: weights(:)\nend type"
    result = assert_same(Scc(), program([kernel("physics", "ps = 1")], drivers, module=module), toolchains=(OPENACC,))
    assert re.findall(r"acc (e\w+ data \w+\(s\b.*)", result.files["drivers.F90"]) == [
        "enter data copyin(s) if(nlev > 0)",
        "enter data copyin(s%weights) if(nlev > 0)",
        "exit data copyout(s%weights)",
        "exit data delete(s)",
    ]
