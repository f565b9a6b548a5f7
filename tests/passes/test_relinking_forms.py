"""ModuleWrap and Dependency on the many ways in which a model names its routines. Variants print `new` for `old`."""

import pytest

from loki_offload import Scc
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import Source
from loki_offload.scheduler.engine import run_pipeline
from loki_offload.transformations.dependency import Dependency
from loki_offload.transformations.module_wrap import ModuleWrap
from support import OPENMP, assert_same, run_fortran
from support.columns import CALL, driver, kernel, program

BOTH = ModuleWrap() | Dependency()
OLD = "print *, 'old'"


def unit(header, *lines):
    return "\n".join([header, *lines, f"end {header.split()[0]}\n"])


def routine(name, *lines):
    return unit(f"subroutine {name}", *lines)


def module(name, specification, *routines):
    return unit(f"module {name}", specification, "contains", *routines)


def in_two_builds(parallel, serial):
    return f"#ifdef MPI\n{parallel}#else\n{serial}#endif\n"


def model(*driver_lines, main="call driver", **others):
    texts = {"driver": routine("driver", *driver_lines), "main": unit("program main", main), **others}
    return {name.replace("_h", ".h") if name.endswith("_h") else f"{name}.F90": text for name, text in texts.items()}


def converted(files, step=BOTH, replicate=False):
    """The program as the plan and the warnings have it built, and the codes of those."""
    sources = [Source.from_text(name, text) for name, text in files.items()]
    units, headers = ([each for each in sources if each.path.suffix == suffix] for suffix in (".F90", ".h"))
    selection = Selection({"driver": {"role": "driver"}}, {"role": "kernel", "expand": True, "replicate": replicate})
    outcome = run_pipeline(step, Sources(units, headers=headers), selection)
    needed = {each.location.path for each in outcome.warnings if each.code == "needs-original"}
    new = dict(files)
    for path, source in outcome.files.items():
        stays = path.stem != "driver" and (replicate or path in needed)
        new[f"variant_{path}" if stays else str(path)] = source.text.replace("'old'", "'new'")
    return new, {each.code for each in outcome.warnings}


def check(files, step=BOTH, replicate=False, flags=()):
    new, codes = converted(files, step, replicate)
    expected = run_fortran(files, flags=flags).stdout
    assert "old" in expected
    assert run_fortran(new, flags=flags).stdout == expected.replace("old", "new")
    return codes


LEAF = module("leaves", "", routine("leaf", OLD), routine("spare_leaf"))
FORMS = {
    "operator": model(
        "use home\ncall run",
        home=module(
            "home",
            "interface operator(.plus.)\nmodule procedure plus\nend interface",
            unit("function plus(i, j)", "integer, intent(in) :: i, j", "plus = i + j"),
            routine("run", f"{OLD}, 1 .plus. 2"),
        ),
    ),
    "finaliser that is also called": model(
        "use home\ncall run",
        home=module(
            "home",
            "type box\ninteger :: i\ncontains\nfinal :: destroy\nend type",
            routine("destroy(self)", "type(box) :: self"),
            routine("run", "type(box) :: own", "call destroy(own)", OLD),
        ),
    ),
    "name that a module hands on": model(
        "use home, only: run, leaf\ncall run\ncall leaf",
        home=module("home", "use leaves", routine("run", OLD)),
        leaves=LEAF,
    ),
    "private import through a third module": model(
        "use home\ncall run",
        home=module("home", "use api, only: leaf\nimplicit none\nprivate :: leaf", routine("run", "call leaf")),
        api=unit("module api", "use leaves"),
        leaves=LEAF,
    ),
    "kernel as an interface": model(
        "use home\ncall run",
        home=module(
            "home",
            "procedure(run), pointer :: hook\ntype box\nprocedure(run), pointer, nopass :: hook\nend type",
            routine("run", OLD),
        ),
    ),
    "enumerations": model(
        "use home\ncall run(ice)",
        home=module(
            "home",
            "enum, bind(c)\nenumerator :: water = 1, ice\nend enum\n"
            "enum, bind(c)\nenumerator :: land = 4, sea\nend enum\nprivate :: sea",
            routine("run(phase)", "integer :: phase", f"{OLD}, phase, water, land, sea"),
        ),
    ),
    "interface in a renamed module": model(
        "use home, only: run, far\ncall run\ncall far",
        home=module("home", f"interface\n{routine('far')}end interface", routine("run", "call far")),
        far=routine("far", OLD),
    ),
    "generic of external routines": model(
        "use home\ncall run\ncall any_far",
        home=module(
            "home", f"implicit none\nprivate :: far\ninterface any_far\n{routine('far')}end interface", routine("run")
        ),
        far=routine("far", OLD),
    ),
    "rename to the same name": model("use leaves, only: leaf => leaf\ncall leaf", leaves=LEAF),
    "routine in two branches": model("call run", run=in_two_builds(routine("run"), routine("run", OLD))),
    "module in two branches": model(
        "use home\ncall run",
        home=in_two_builds(module("home", "", routine("run")), module("home", "", routine("run", OLD))),
    ),
    "bindings within their module and in some builds": model(
        "use home\ntype(box) :: own\ncall own%run\n#ifdef MPI\ncall own%send\n#endif",
        home=module(
            "home",
            "implicit none\nprivate\ntype, public :: box\ncontains\nprocedure :: run, show\n"
            "#ifdef MPI\nprocedure :: send\n#endif\nend type",
            routine("run(self)", "class(box) :: self", "call self%show"),
            routine("show(self)", "class(box) :: self", OLD),
            f"#ifdef MPI\n{routine('send(self)', 'class(box) :: self')}#endif",
        ),
    ),
    "kept routine with needs of its own": model(
        "use home, only: run, spare\ncall run",
        home=module("home", "use leaves", routine("run", "call leaf"), routine("spare", "call spare_leaf")),
        leaves=LEAF,
    ),
    "generic that another module hands on": model(
        "use home\nuse other\ncall show",
        home=module("home", "interface show\nmodule procedure run\nend interface", routine("run", OLD)),
        other=module("other", "use home", routine("spare", "call show")),
    ),
    "macro of other builds with a kernel's name": model(
        "call run", run="#ifdef SINGLE\n#define run run_sp\n#endif\n" + routine("run", OLD)
    ),
    "private type that no object takes across": model(
        "use home\ncall run",
        home=module(
            "home",
            "type, private :: box\ninteger :: i = 1\nend type\ntype(box) :: n",
            routine("run", "type(box) :: own", "own%i = n%i", OLD),
        ),
    ),
    "list with preprocessor lines": model(
        "use home\ncall run",
        home=module(
            "home",
            "implicit none\nprivate\npublic :: &\n#ifndef MPI\n  spare, &\n#endif\n  run",
            routine("spare"),
            routine("run", OLD),
        ),
    ),
    "pointer in the driver's module": model(
        main="use top\ncall driver",
        driver=module("top", "use leaves\nprocedure(leaf), pointer :: hook", routine("driver", "call leaf")),
        leaves=LEAF,
    ),
    "driver in a submodule": model(
        main="use top\ncall driver",
        top=unit("module top", "use leaves\ninterface\nmodule subroutine driver\nend subroutine\nend interface"),
        driver=unit("submodule (top) body", "contains\nmodule procedure driver\ncall leaf\nend procedure"),
        leaves=LEAF,
    ),
}


@pytest.mark.parametrize("replicate", [False, True], ids=["instead", "beside"])
@pytest.mark.parametrize("form", FORMS)
def test_the_variants_run(form, replicate):
    assert check(FORMS[form], replicate=replicate) <= (set() if replicate else {"needs-original"})


@pytest.mark.parametrize("form", ["interface in a renamed module", "generic of external routines"])
def test_external_routines_need_no_wrapping(form):
    assert not check(FORMS[form], Dependency())


BODIES = routine("show_i(i)", "integer :: i") + routine("show_r(x)", "real :: x")
GENERIC = unit("interface show", BODIES)
LISTED = GENERIC.replace("interface show", "interface") + unit("interface show", "procedure show_i, show_r")
SHOW = "call show(1)\ncall show(2.)"
SPECIFICS = {"whole": routine("show_i(i)", "integer :: i", OLD), "broken": routine("show_r(x)", "real :: x", OLD)}
GENERICS = {
    "beside a kernel": model("use home", SHOW, "call run", home=module("home", GENERIC, routine("run", SHOW))),
    "private": model("use home", "call run", home=module("home", f"private show\n{GENERIC}", routine("run", SHOW))),
    "by PROCEDURE": model("use home", SHOW, "call run", home=module("home", LISTED, routine("run", SHOW))),
    "in a kernel": model("call run", run=routine("run", GENERIC, SHOW)),
    "included": model('#include "show.h"', SHOW, show_h=GENERIC),
    "in a host": model(GENERIC, "call inner\ncontains", routine("inner", SHOW)),
    "in a host that calls it": model(GENERIC, SHOW, "call inner\ncontains", routine("inner", SHOW)),
}


@pytest.mark.parametrize("replicate", [False, True], ids=["instead", "beside"])
@pytest.mark.parametrize("step", [Dependency(), BOTH], ids=["rename", "both"])
@pytest.mark.parametrize("place", GENERICS)
def test_a_generic_of_external_routines_reaches_their_variants(place, step, replicate):
    assert not check(GENERICS[place] | {f"{name}.F90": text for name, text in SPECIFICS.items()}, step, replicate)


def test_bodies_that_a_generic_includes_cannot_be_renamed():
    files = model(unit("interface show", '#include "show.h"'), SHOW, show_h=BODIES, **SPECIFICS)
    with pytest.raises(Refusal, match="an included file would have to change"):
        converted(files)


@pytest.mark.parametrize("macro", ["RUN", "START"])
def test_a_call_by_a_macro_is_warned_of(macro):
    files = model(f"#define GO call run\n#define {macro} GO", "call run", macro, run=routine("run", OLD))
    new, codes = converted(files, Dependency(), replicate=True)
    assert (codes, run_fortran(new).stdout.split()) == ({"cannot-rename"}, ["new", "old"])


def test_a_result_is_renamed_in_directives():
    loop = "total = 0\n!$omp parallel do reduction(+:total)\ndo i = 1, n\ntotal = total + i\nend do"
    total = unit("function total(n)", "implicit none\ninteger :: n, i\nreal :: total", loop, OLD)
    assert not check(model("x = total(4)\nprint *, x", total=total), flags=["-fopenmp"])


MISFITS = {
    "type": ("real :: work(4)\ncall run(work)", routine("run(flags)", "integer :: flags(4)", OLD)),
    "scalar": ("call run(x)", routine("run(values)", "real :: values(1)", OLD)),
    "element of a pointer": (
        "real, pointer :: work(:)\nallocate(work(4))\ncall run(work(2))",
        routine("run(values)", "real :: values(3)", OLD),
    ),
    "length": ("character(3) :: run\nprint *, run()", unit("function run()", "character*(*) run", "run = 'old'")),
}


@pytest.mark.parametrize("habit", MISFITS)
def test_a_routine_that_needs_its_implicit_interface_stays_external(habit):
    body, run = MISFITS[habit]
    assert check(model(body, run=run)) == {"not-wrapped"}


def test_an_element_that_starts_an_array_is_no_obstacle():
    run = routine("run(values, *)", "real :: values(2)", OLD)
    assert not check(model("real :: work(4)\ncall run(work(2), *10)\n10 continue", run=run))


@pytest.mark.parametrize("step", [ModuleWrap(), Dependency(), BOTH], ids=["wrap", "rename", "both"])
def test_an_original_that_other_code_calls_is_asked_for(step):
    new, codes = converted(model("call run", main="call driver\ncall run", run=routine("run", OLD)), step)
    assert (codes, run_fortran(new).stdout.split()) == ({"needs-original"}, ["new", "old"])


UNSHAREABLE = {
    "private type": {
        "home": module(
            "home",
            "type, private :: box\ninteger :: i = 1\nend type\ntype(box) :: n",
            routine("run", "type(box) :: own", "own = n", "n%i = own%i + 1", OLD),
        )
    },
    "PROTECTED": {"home": module("home", "integer, protected :: n = 1", routine("run", "n = n + 1", OLD))},
    "included": {
        "home": module("home", '#include "n.h"', routine("run", "n = n + 1", OLD)),
        "n_h": "integer :: n = 1\n",
    },
    "included file declares": {
        "home": module("home", '#include "n.h"', routine("run", f"{OLD}, n")),
        "n_h": "integer, parameter :: n = 1\n",
    },
}


@pytest.mark.parametrize("cause", UNSHAREABLE)
def test_a_module_whose_data_cannot_be_shared_keeps_its_name(cause):
    files = model("use home\ncall run", main="use home\ncall driver\nprint *, n", **UNSHAREABLE[cause])
    assert check(files) == {"cannot-rename"}
    with pytest.raises(Refusal, match=cause):
        converted(files, replicate=True)


@pytest.mark.parametrize(("private", "saved"), [("integer, private :: n = 0", ""), ("", "integer, save :: n = 0")])
def test_state_is_warned_of_only_if_other_code_reaches_it(private, saved):
    home = module("home", private, routine("run", "call count"), routine("count", saved, "n = n + 1", OLD))
    assert not converted(model("use home\ncall run", home=home), replicate=True)[1]
    files = model("use home\ncall run", main="use home\ncall run\ncall driver", home=home)
    assert converted(files, replicate=True)[1] == {"state-copied"}


def test_the_originals_beside_device_versions_keep_their_callees():
    arguments, uses = "(kidia, kfdia, klon, klev, pt, pq, ps)", "use kinds, only: wp"
    inner = kernel("inner", "do jl = kidia, kfdia\nps(jl) = ps(jl) + 1\nend do", uses=uses)
    outer = kernel("outer", f"call inner{arguments}", uses=uses)
    interface = f"interface\n{kernel('outer', '', uses=uses)}end interface"
    drivers = {"driver": driver("driver", f"call outer{CALL}", declarations=interface)}
    files = program([], drivers, extra={"inner.F90": inner, "outer.F90": outer})
    assert not assert_same(Scc(suffix="_gpu", directive="openmp"), files, toolchains=[OPENMP]).warnings
