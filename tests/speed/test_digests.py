"""Summaries that are linked from digests must say what reading each statement in full says."""

import gc
from pathlib import Path

import pytest

from loki_offload.analysis import Mode, Project
from loki_offload.analysis.effects.quick_scan import QuickScan
from loki_offload.analysis.incremental import tree_cache
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.fortran import Source

CONFORMANCE = Path(__file__).parents[1] / "conformance"
KERNEL = """
module data
  use elsewhere, only: far
  type state
    real, pointer :: t(:), q(:)
  end type
  real :: gain
  interface operator(.plus.)
    module procedure plus
  end interface
contains
  real function plus(x, y)
    real, intent(in) :: x, y
    plus = x + y + gain
  end function
  subroutine kernel(a, b, c, st, n, e5, trim, copy)
    real, target :: a(9), b(9), c(9)
    type(state) :: st, other
    integer, value :: copy
    character(8) :: trim
    real, pointer :: p(:)
    common /block/ shared
    integer :: n
    real :: e5, twice
    twice(x) = 2*x
    {}
  contains
    subroutine inner
      p(1) = c(n)
      shared = far
    end subroutine
  end subroutine
  subroutine store(x, y)
    real :: x(:), y(:)
    x(1) = y(1)
  end subroutine
end module
"""
QUICK = [
    "a(n) = b(n-1)*2.e5 + 1.5d-3/c(1)**2",
    "a(:) = max(b(1:n), -c(::2), 0._8)",
    "st % t(n) = st%q(1) + gain*far",
    "if (n.eq.1.and..not.a(1)>=b(1).or..true.) c = twice(e5)",
    "do n = 1, copy, 2\nend do",
    "where (a > 0)\nb = 1\nelsewhere\nc = shared\nend where",
    "copy = 1",
]
FULL = [
    "n = size(a) + lbound(b, 1)",
    "a(1) = real(n, kind=8) + sum(b, dim=1)",
    "n = len_trim(trim(1:2))",
    "a(1) = plus(b(1), 1.)",
    "a(1) = b(1) .plus. 2.",
    "a = [(b(n), n = 1, 9)]",
    "other = st",
    "a(1) = b(1) +",
    "a(1) = b(1) c(1)",
]
LINKED = [
    "associate (a => b, t => st%t)\na(1) = t(1)\nend associate\na(2) = t(1)",
    "block\nreal :: a(2)\na(1) = 0\ncall store(a, b)\nend block\nc(1) = a(1)",
    "p => a\np(1) = 0",
    "p => st%t\ncall store(p, b)",
    "p => b\ncall inner",
    "call store(y=st%q, x=c)",
    "call unknown(a, st%t)",
    "#define HIDDEN c(1)\na(1) = HIDDEN",
]


def project_of(sources, headers=()):
    return Project(Sources(sources, headers=headers), Selection.of_drivers(["driver"]))


def kernel_with(statements):
    project = project_of([Source.from_text("data.F90", KERNEL.format(statements))])
    return project, next(
        each for each in project.sources.file(Path("data.F90")).all_routines() if each.name == "kernel"
    )


def assert_agrees(project, routine):
    expected = {}
    for access in project.summaries.accesses(routine):
        expected[access.variable] = expected.get(access.variable, Mode.NONE) | access.mode
    assert project.summary(routine).modes == expected


@pytest.mark.parametrize("statements", QUICK + FULL + LINKED)
def test_a_digest_agrees_with_the_statements(statements):
    assert_agrees(*kernel_with(statements))


@pytest.mark.parametrize("statements", QUICK + FULL)
def test_only_plain_arithmetic_skips_the_parser(statements):
    project, kernel = kernel_with(statements)
    scan = QuickScan(project.scopes, {})
    own = [each for each in kernel.statements if each.executable and not each.code.startswith("twice(x)")]
    assert all(scan.accesses(each) is not None for each in own) == (statements in QUICK)


def test_digests_agree_on_the_conformance_cases():
    cases = sorted((CONFORMANCE / "cases").iterdir())
    assert cases
    for case in cases:
        paths = sorted(case.glob("*.F90"))
        project = project_of(map(Source.read, [*paths, *sorted((CONFORMANCE / "support").rglob("*.F90"))]))
        for routine in (routine for path in paths for routine in project.sources.file(path).all_routines()):
            if not project.summary(routine).unseen:  # recursion is judged by INTENT
                assert_agrees(project, routine)


def test_an_included_routine_belongs_to_each_of_its_hosts():
    host = "subroutine {0}(a, b)\nreal :: a, b\ncall inner\ncontains\n#include 'inner.h'\nend\n"
    driver = "subroutine driver(x, y, z)\ncall first(x, z)\ncall second(y, z)\nend\n"
    files = {"driver.F90": driver, "first.F90": host.format("first"), "second.F90": host.format("second")}
    header = Source.from_text("inner.h", "subroutine inner\na = b\nend subroutine\n")
    project = project_of([Source.from_text(*file) for file in files.items()], [header])
    modes = project.summary(*project.call_tree.with_role("driver")).modes
    assert {str(name): mode for name, mode in modes.items()} == {"x": Mode.WRITE, "y": Mode.WRITE, "z": Mode.READ}
    assert {item.path.name for item in project.call_tree.items.values()} == set(files)
    assert len(set(project.call_tree.items)) == 5


def test_a_deep_chain_is_summarised_without_keeping_its_trees(monkeypatch):
    monkeypatch.setattr(tree_cache, "SMALL_MODEL_CHARACTERS", 0)
    names = ["driver", *(f"step{number}" for number in range(1500))]
    bodies = [*(f"call {name}(a)" for name in names[1:]), "a = 0"]
    texts = {f"{name}.F90": f"subroutine {name}(a)\n{body}\nend\n" for name, body in zip(names, bodies, strict=True)}
    project = project_of([Source.from_text(*file) for file in texts.items()])
    assert len(project.call_tree.items) == len(names)
    assert list(project.summary(*project.call_tree.with_role("driver")).modes.values()) == [Mode.WRITE]
    gc.collect()
    trees = [each for each in gc.get_objects() if type(each).__name__ == "File" and "step" in each.source.path.name]
    assert len(trees) < 100


def test_routines_in_one_file_each_see_their_own_names_in_a_header():
    routine = "subroutine {0}(a)\nreal :: a\n#include 'body.h'\nend\n"
    source = Source.from_text("both.F90", routine.format("first") + routine.format("second"))
    project = Project(Sources([source], headers=[Source.from_text("body.h", "a = 1\n")]), Selection())
    routines = project.sources.file(source.path).routines
    statements = [[s for s in project.summaries.statements(each) if s.mask == "a = 1"] for each in routines]
    assert [project.accesses(*each)[0].variable.root.owner for each in statements] == routines
