"""ModuleWrap and Dependency. Kernels print `old`; in the variants that is changed to `new`, to show which ran."""

from dataclasses import dataclass

import pytest

from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.analysis.store import Store
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import Source
from loki_offload.passes import Pipeline, Transformation
from loki_offload.scheduler.engine import run_pipeline
from loki_offload.transformations.dependency import Dependency
from loki_offload.transformations.module_wrap import ModuleWrap
from support import run_fortran

RENAME = Dependency("_LOKI", "_MOD")
BOTH = ModuleWrap("_MOD") | RENAME
MAIN = "program main\n  call driver\nend program\n"
KERNEL = """\
subroutine kernel(n, a)
  use iso_fortran_env, only: real64, output_unit
  implicit none
  integer, parameter :: wp = real64
  integer, intent(in) :: n
  real(wp), intent(inout) :: a(:)
  write(output_unit, *) 'old', size(a) + n
end
"""
INTERFACE = """\
interface
  subroutine kernel(n, a)
    integer, intent(in) :: n
    double precision, intent(inout) :: a(:)
  end subroutine kernel
end interface
"""
UNRELATED = "interface\n  subroutine unrelated\n  end subroutine\nend interface\n"


def convert(step, files, routines=None, **default):
    given = [Source.from_text(name, text) for name, text in files.items()]
    units = [source for source in given if source.path.suffix != ".h"]
    headers = [source for source in given if source not in units]
    selection = Selection(
        {"driver": {"role": "driver"}, **(routines or {})}, {"role": "kernel", "expand": True, **default}
    )

    def run(store):
        outcome = run_pipeline(step, Sources(units, headers=headers, store=store), selection)
        texts = {str(path): source.text.replace("'old'", "'new'") for path, source in outcome.files.items()}
        return texts, outcome.warnings

    result = run(store := Store({}))
    assert run(Store(store.encoded())) == result, "the cache must give the same"
    return result


def beside(step, files, **options):
    """Link the variants of the kernels beside their originals."""
    new, _ = convert(step, files, **options)
    variants = {name if "driver" in name else f"variant_{name}": text for name, text in new.items()}
    return run_fortran({**files, **variants}).stdout.split()


def instead(step, files, **options):
    return run_fortran({**files, **convert(step, files, **options)[0]}).stdout.split()


def driver(specification, body="call kernel(1, a)", uses=""):
    return (
        f"subroutine driver\n{uses}\nimplicit none\ndouble precision :: a(2)\n{specification}\n{body}\nend subroutine\n"
    )


KNOWN_BY = {
    "interface block": {"driver.F90": driver(INTERFACE)},
    "included file": {"driver.F90": driver('#include "kernel.intfb.h"'), "kernel.intfb.h": INTERFACE},
    "file of many interfaces": {"driver.F90": driver("include 'all.h'"), "all.h": INTERFACE + UNRELATED},
    "module of interfaces": {
        "driver.F90": driver("", uses="use faces"),
        "faces.F90": f"module faces\n{INTERFACE}end module\n",
    },
    "only list": {
        "driver.F90": driver("", "call k(1, a)", "use faces, only: k => kernel"),
        "faces.F90": f"module faces\n{INTERFACE}end module\n",
    },
    "own generic": {"driver.F90": driver(INTERFACE.replace("interface\n", "interface any\n", 1), "call any(1, a)")},
    "used generic": {
        "driver.F90": driver("", "call any(1, a)", "use faces"),
        "faces.F90": "module faces\n" + INTERFACE.replace("interface\n", "interface any\n", 1) + "end module\n",
    },
    "host": {
        "driver.F90": driver(INTERFACE, "call inner\ncontains\nsubroutine inner\ncall kernel(1, a)\nend subroutine")
    },
}


@pytest.mark.parametrize("step", [ModuleWrap(), RENAME, BOTH], ids=["wrap", "rename", "both"])
@pytest.mark.parametrize("way", KNOWN_BY)
def test_an_external_kernel_links_beside_its_original(way, step):
    assert beside(step, {"main.F90": MAIN, "kernel.F90": KERNEL, **KNOWN_BY[way]}) == ["new", "3"]


@pytest.mark.parametrize("step", [RENAME, BOTH], ids=["rename", "both"])
def test_an_interface_file_need_not_be_there(step):
    files = {"main.F90": MAIN, "kernel.F90": KERNEL, "driver.F90": driver('#include "kernel.intfb.h"')}
    assert instead(step, files) == ["new", "3"]


def test_names_are_those_of_loki_and_nothing_else_changes():
    kernel = "SUBROUTINE KERNEL(KERNEL_N) ! kernel\n  PRINT *, 'kernel'\nEND SUBROUTINE KERNEL\n"
    caller = "SUBROUTINE DRIVER\n  EXTERNAL KERNEL\n  CALL KERNEL(1)\nEND\n"
    new, warnings = convert(BOTH, {"kernel.F90": kernel, "driver.F90": caller})
    assert not warnings
    assert new == {
        "driver.F90": "SUBROUTINE DRIVER\n  USE KERNEL_LOKI_MOD, ONLY: KERNEL_LOKI\n  CALL KERNEL_LOKI(1)\nEND\n",
        "kernel.F90": "MODULE KERNEL_LOKI_MOD\nCONTAINS\nSUBROUTINE KERNEL_LOKI(KERNEL_N) ! kernel\n"
        "  PRINT *, 'kernel'\nEND SUBROUTINE KERNEL_LOKI\nEND MODULE KERNEL_LOKI_MOD\n",
    }


FUNCTIONS = """\
      subroutine kernel(x)
      real twice, y
      external twice
      y = twice(x)
      call apply(twice, y)
      print *, 'old', nint(y)
      end
c     Doubles.
      function twice(x)
      real twice
      print *, 'old'
      twice = 2*x
      end
      subroutine apply(f, x)
      x = f(x)
      end
      subroutine spare
      end
"""


@pytest.mark.parametrize("step", [RENAME, BOTH], ids=["rename", "both"])
def test_functions_procedure_arguments_and_callees_further_down(step):
    files = {"main.F90": MAIN, "kernel.f": FUNCTIONS, "driver.F90": driver("", "call kernel(1.)")}
    assert beside(step, files) == ["new", "new", "new", "4"]


def test_mutual_recursion_stays_outside_modules():
    ping = "recursive subroutine {0}(n)\n print *, 'old'\n if (n > 0) call {1}(n - 1)\nend subroutine {0}\n"
    files = {"main.F90": MAIN, "driver.F90": driver("", "call ping(1)")}
    files |= {"ping.F90": ping.format("ping", "pong"), "pong.F90": ping.format("pong", "ping")}
    assert {warning.code for warning in convert(BOTH, files)[1]} == {"not-wrapped"}
    assert beside(BOTH, files) == ["new", "new"]


PHYSICS = """\
module physics_mod
  implicit none
  private
  public :: kernel, setup, step, state
  integer, public :: factor = 1, unused
  integer, parameter :: two = 2
  type state
    integer :: value = 5
  contains
    procedure :: show
    procedure, pass(self) :: add => add_to
  end type
  interface step
    module procedure step_real, step_integer
  end interface
contains
  subroutine setup(value)
    integer :: value
    factor = value
  end subroutine
  subroutine kernel(st)
    type(state) :: st
    print *, 'old', scaled(st%value)
  end subroutine kernel
  integer function scaled(n)
    integer :: n
    scaled = two*factor*n
  end function scaled
  subroutine step_real(x)
    real :: x
    print *, 'old'
  end subroutine
  subroutine step_integer(n)
    integer :: n
    print *, 'old', n
  end subroutine
  subroutine show(self)
    class(state) :: self
    print *, 'old', self%value
  end subroutine
  subroutine add_to(n, self, m)
    class(state) :: self
    integer :: n, m
    print *, 'old', self%value + n - m
  end subroutine
end module physics_mod
"""
CALLS = "call kernel(st)\ncall step(factor)\ncall st%show\ncall st%add(3, 1)"
HOST = "program main\n use physics_mod\n type(state) :: st\n call setup(3)\n call driver\n call kernel(st)\nend\n"
SHARED_RESULT = ["new", "30", "new", "3", "new", "5", "new", "7", "old", "30"]


@pytest.mark.parametrize("uses", ["use physics_mod", "use physics_mod, only: state, kernel, step, factor", "use api"])
def test_data_and_types_stay_one_with_the_original(uses):
    files = {"main.F90": HOST, "physics.F90": PHYSICS, "driver.F90": driver("type(state) :: st", CALLS, uses)}
    files["api.F90"] = "module api\n use physics_mod\nend module\n"
    assert beside(RENAME, files) == SHARED_RESULT
    assert [warning.code for warning in convert(RENAME, files)[1]] == ["needs-original"]
    assert not convert(RENAME, files, replicate=True)[1]


def test_a_module_that_only_the_call_tree_uses_needs_no_original():
    files = {"main.F90": MAIN, "physics.F90": PHYSICS}
    files["driver.F90"] = driver("type(state) :: st", CALLS, "use physics_mod")
    assert instead(RENAME, files) == ["new", "10", "new", "1", "new", "5", "new", "7"]
    assert "setup" not in convert(RENAME, files)[0]["physics.F90"]
    assert "subroutine setup" in convert(Dependency(remove_inactive_items=False), files)[0]["physics.F90"]


def test_a_neighbour_of_the_driver_keeps_calling_the_original():
    routine = "subroutine {}\n type(state) :: st\n call kernel(st)\nend subroutine\n"
    routines = routine.format("driver") + routine.format("cpu")
    module = f"module top\n use physics_mod, only: kernel, state\ncontains\n{routines}end\n"
    files = {"main.F90": "use top\ncall driver\ncall cpu\nend\n", "physics.F90": PHYSICS, "driver.F90": module}
    assert beside(RENAME, files) == ["new", "10", "old", "10"]


@pytest.mark.parametrize("in_module", [False, True])
def test_a_caller_that_blocks_a_kernel_keeps_the_original(in_module):
    kernel, uses = "subroutine kernel\nprint *, 'old'\nend subroutine\n", "use home" * in_module
    files = {"main.F90": MAIN, "driver.F90": driver("", "call kernel\ncall host", uses)}
    files["kernel.F90"] = f"module home\ncontains\n{kernel}end module\n" if in_module else kernel
    files["host.F90"] = f"subroutine host\n{uses}\ncall kernel\nend\n"
    assert beside(BOTH, files, routines={"host": {"block": ["kernel"]}}) == ["new", "old"]


def test_two_variants_link_into_one_program():
    files = {"kernel.F90": KERNEL, "driver.F90": driver(INTERFACE)}
    program = {"main.F90": "call driver_a\ncall driver_b\nend\n"}
    for suffix in ("_a", "_b"):
        for name, text in convert(ModuleWrap() | Dependency(suffix, "_mod"), files)[0].items():
            program[suffix + name] = text.replace("'new'", f"'{suffix}'").replace("driver", f"driver{suffix}")
    assert run_fortran(program).stdout.split() == ["_a", "3", "_b", "3"]


def test_private_state_is_never_split():
    files = {"main.F90": HOST, "driver.F90": driver("type(state) :: st", "call kernel(st)", "use physics_mod")}
    files["physics.F90"] = PHYSICS.replace("integer, public :: factor", "integer :: factor")
    assert [warning.code for warning in convert(RENAME, files)[1]] == ["cannot-rename"]
    assert instead(RENAME, files) == ["new", "30", "new", "30"]
    with pytest.raises(Refusal, match=r"physics.F90:5:14: error\[cannot-rename\].*`factor`"):
        convert(RENAME, files, replicate=True)


def test_a_call_with_several_possible_callees_is_refused():
    child = (
        "module child\n use physics_mod\n type, extends(state) :: more\n contains\n procedure :: show => other\n"
        " end type\ncontains\n subroutine other(self)\n class(more) :: self\n end subroutine\nend module\n"
    )
    files = {"physics.F90": PHYSICS, "child.F90": child}
    files["driver.F90"] = driver("class(state), allocatable :: st", "call st%show", "use physics_mod")
    with pytest.raises(Refusal, match=r"driver.F90:6:6: error\[unclear-callee\]"):
        convert(RENAME, files, replicate=True)


def test_long_and_taken_names():
    name = "k" * 62
    files = {"main.F90": MAIN, "driver.F90": driver("integer :: kernel_loki", f"call {name}\ncall kernel")}
    files["kernel.F90"] = "".join(f"subroutine {each}\nprint *, 'old'\nend\n" for each in (name, "kernel"))
    assert beside(BOTH, files) == ["new", "new"]


def test_a_name_for_c_gets_the_suffix_too():
    header = "subroutine kernel() bind(c, name='Kernel')\n"
    files = {"main.F90": MAIN, "kernel.F90": header + "print *, 'old'\nend\n"}
    files["driver.F90"] = driver(f"interface\n{header}end\nend interface", "call kernel")
    assert beside(RENAME, files) == ["new"]


def test_ignored_routines_follow_unless_told_not_to():
    files = {"kernel.F90": KERNEL, "driver.F90": driver(INTERFACE)}
    assert (
        "use kernel_loki_mod, only: kernel => kernel_loki" in convert(BOTH, files, ignore=["kernel"])[0]["driver.F90"]
    )
    kept = ModuleWrap(replace_ignore_items=False) | Dependency(replace_ignore_items=False)
    assert convert(kept, files, ignore=["kernel"])[0] == {"driver.F90": files["driver.F90"]}


def test_renamed_routines_keep_their_settings():
    seen = {}

    @dataclass(frozen=True)
    class Probe(Transformation):
        level: int = 0

        def transform_kernel(self, kernel, context):
            seen[kernel.qualified_name] = self.level
            return ()

    files = {"kernel.F90": KERNEL, "driver.F90": driver(INTERFACE)}
    convert(Pipeline([BOTH, Probe()]), files, {"kernel": {"options": {"Probe": {"level": 3}}}})
    assert seen == {"kernel_loki_mod#kernel_loki": 3}


@pytest.mark.parametrize("suffix", ["", "-gpu", "a b", "x" * 41])
def test_a_suffix_must_fit_a_name(suffix):
    with pytest.raises(ValueError, match="`suffix`"):
        Dependency(suffix)


@pytest.mark.parametrize("step", [RENAME, BOTH], ids=["renamed", "wrapped and renamed"])
def test_fixed_form_needs_no_blank_after_a_keyword(step):
    texts = {
        "driver.f": "SUBROUTINEDRIVER\nUSEINNER_MOD\nCALLINNER\nCALLOUTER\nEND",
        "inner.f": "MODULEINNER_MOD\nCONTAINS\nSUBROUTINEINNER\nPRINT*,'old'\nENDSUBROUTINEINNER\nENDMODULEINNER_MOD",
        "outer.f": "SUBROUTINEOUTER\nPRINT*,'old'\nENDSUBROUTINEOUTER",
    }
    files = {name: "".join(f"      {line}\n" for line in text.split("\n")) for name, text in texts.items()}
    assert beside(step, {"main.F90": MAIN, **files}) == ["new", "new"]


def test_an_interface_body_outside_the_call_tree_keeps_the_original_module_in_use():
    home = "module home\ntype t\nend type\ncontains\nsubroutine kernel(x)\ntype(t) :: x\nend subroutine\nend module\n"
    user = "module user\ninterface\nsubroutine far(x)\nuse home\ntype(t) :: x\nend subroutine\nend interface\nend\n"
    files = {"driver.F90": driver("type(t) :: x", "call kernel(x)", "use home"), "home.F90": home, "user.F90": user}
    assert [each.code for each in convert(RENAME, files)[1]] == ["needs-original"]
