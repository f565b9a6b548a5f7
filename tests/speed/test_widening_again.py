"""After an edit, LegalizeIndices redoes only the files that it concerns, and gives what a cold run gives."""

import pytest

from loki_offload import api
from loki_offload.analysis.selection import Selection
from loki_offload.transformations.legalize_indices import LegalizeIndices
from support import transformed
from support.replaying import Builds


def module(name, *lines):
    return {f"{name}.F90": "\n".join([f"module {name}_mod", *lines, f"end module {name}_mod\n"])}


def routine(name, dummies, *lines, kind="subroutine"):
    return module(name, "contains", f"{kind} {name}({dummies})", *lines, f"end {kind} {name}")


# The driver calls `left`, `right` and `apart`. The first two share `store`. Nothing calls `spare`.
MODEL = {
    **module(
        "sizes", "integer, parameter :: nmax = 10", "integer :: ntotal", "type grid", "integer :: cells", "end type"
    ),
    **routine(
        "driver",
        "a, n",
        "use left_mod",
        "use right_mod",
        "use apart_mod",
        "real :: a(:)",
        "integer :: n",
        "call left(a, n)",
        "call right(a, n)",
        "call apart(a, n)",
    ),
    **routine(
        "left",
        "a, n",
        "use store_mod",
        "use advance_mod",
        "use origin_mod",
        "use sizes_mod",
        "real :: a(:)",
        "integer :: n",
        "integer :: k",
        "type(grid) :: g",
        "if (n < 1) return",
        "call store(a, 1)",
        "call advance(k, n)",
        "a(k) = 1",
        "a(origin(n) + 2) = 2",
        "a(nmax * nmax) = 3",
        "a(g%cells) = 4",
    ),
    **routine(
        "right",
        "a, n",
        "use store_mod",
        "use sizes_mod, only: ntotal, grid",
        "use work_mod",
        "real :: a(:)",
        "integer :: n",
        "type(grid) :: h",
        "call store(a, 2)",
        "ntotal = 1",
        "h%cells = n + n",
        "print *, size(work(n))",
    ),
    **routine("store", "a, koff", "real :: a(:)", "integer, intent(in) :: koff", "a(koff) = 7"),
    **routine("advance", "knext, n", "integer, intent(out) :: knext", "integer :: n", "knext = n"),
    **routine("origin", "n", "integer :: origin", "integer :: n", "origin = n", kind="function"),
    **routine(
        "work", "n", "integer :: n", "integer(4) :: m", "common /c/ m", "real :: work(m)", "work = 0", kind="function"
    ),
    **routine("apart", "a, n", "real :: a(:)", "integer :: n", "a(n * n) = 5"),
    **routine("spare", "a", "use store_mod", "real :: a(:)", "a = 6"),
}
LARGE_OFFSET = ("left", "store(a, 1)", "store(a, n * n)")
LARGE_RESULT = ("advance", "knext = n", "knext = n * n")
READ_OFFSET = ("store", "a(koff) = 7", "a(koff) = kind(koff)")


def edited(files, *edits):
    for name, old, new in edits:
        assert old in files[f"{name}.F90"]
        files = {**files, f"{name}.F90": files[f"{name}.F90"].replace(old, new)}
    return files


def seen_in(name, result):
    """The text of a file, and the warnings about it."""
    warnings = [str(each) for each in result.warnings if each.location and each.location.path.stem == name]
    return "\n".join([result.files[f"{name}.F90"], *warnings])


def stems(paths):
    return {path.removesuffix(".F90") for path in paths}


# The edits made beforehand, the edit, the file in which it shows and how, and all that is redone.
EDITS = {
    "a caller passes a large offset": (
        [], LARGE_OFFSET, "right", "store(a, int(2, int64))", {"left", "store", "right"},
    ),
    "a callee hands one back": ([], LARGE_RESULT, "left", "integer(kind=int64) :: k", {"advance", "left"}),
    "a function returns one": (
        [("left", "a(k) = 1", "k = origin(n); a(k) = 1")],
        ("origin", "origin = n", "origin = n * n"),
        "left", "integer(kind=int64) :: k", {"origin", "left", "advance"},
    ),
    "a callee makes an offset of its dummy": (
        [("left", "store(a, 1)", "store(a, n + n)"), ("store", "a(koff) = 7", "a(1) = koff")],
        ("store", "a(1) = koff", "a(koff) = 7"),
        "left", "n + int(n, int64)", {"store", "left", "right"},
    ),
    "a caller makes an offset of a result": (
        [LARGE_RESULT, ("left", "a(k) = 1", "a(1) = k")],
        ("left", "a(1) = k", "a(k) = 1"),
        "advance", "n * int(n, int64)", {"left", "advance"},
    ),
    "a callee fixes the kind of its dummy": (
        [LARGE_OFFSET], READ_OFFSET, "left", "passed to `kind`", {"store", "left", "right"},
    ),
    "a caller fixes the kind of a result": (
        [LARGE_RESULT],
        ("left", "a(k) = 1", "a(k) = kind(k)"),
        "advance", "a variable that is passed to it does", {"left", "advance"},
    ),
    "the line that a caller's warning names moves": (
        [LARGE_OFFSET, ("store", "a(koff) = 7", "a(koff) = 7\nendfile(unit=koff)")],
        ("store", "a(koff) = 7", "\na(koff) = 7"),
        "left", "of its use at store.F90:8", {"store", "left", "right"},
    ),
    "a file outside the call tree calls a widened routine": (
        [LARGE_OFFSET],
        ("spare", "a = 6", "call store(a, 3)"),
        "left", "is also used outside the call tree", {"spare", "left", "store", "right"},
    ),
    "such a file calls a second routine, which gets a large dummy": (
        [
            LARGE_OFFSET,
            ("spare", "real ::", "use advance_mod\nreal ::"),
            ("spare", "a = 6", "call store(a, 3); call advance(k, 3)"),
        ],
        LARGE_RESULT,
        "advance", "is also used outside the call tree", {"advance", "left", "spare"},
    ),
    "a dummy gets 64 bits": (
        [LARGE_OFFSET],
        ("store", "integer, intent(in)", "integer(8), intent(in)"),
        "right", "store(a, 2)", {"store", "left", "right"},
    ),
    "a constant grows": (
        [],
        ("sizes", "nmax = 10", "nmax = 100000"),
        "left", "nmax * int(nmax, int64)", {"left", "right", "driver"},  # the summary of `right` names the module
    ),
    "another file makes an offset of a component": (
        [("left", "a(g%cells) = 4", "a(1) = g%cells")],
        ("left", "a(1) = g%cells", "a(g%cells) = 4"),
        "right", "`cells` can exceed 32 bits", {"left", "right"},
    ),
    "an earlier file takes over the warning about a module variable": (
        [("right", "ntotal = 1", "ntotal = size(a)")],
        ("left", "a(k) = 1", "a(k) = 1; ntotal = size(a)"),
        "left", "`ntotal` can exceed 32 bits", {"left", "driver"},  # the summary of `left` changes
    ),
    "a local variable in the bounds of a result gets 64 bits": (
        [], ("work", "integer(4)", "integer(8)"), "right", "size(work(n), kind=int64)",
        {"work", "right", "driver"},  # the variable is in COMMON, so all callers see it
    ),
}  # fmt: skip


@pytest.mark.parametrize(("earlier", "edit", "name", "sign", "redone"), EDITS.values(), ids=EDITS)
def test_an_edit_reaches_just_the_files_that_it_concerns(earlier, edit, name, sign, redone):
    builds, files = Builds(LegalizeIndices()), edited(MODEL, *earlier)
    before = builds.checked(files)
    assert sign not in seen_in(name, before)
    assert sign in seen_in(name, builds.checked(edited(files, edit)))
    assert stems(builds.redone) == redone
    assert builds.checked(files) == before


@pytest.mark.parametrize("earlier", [[], [LARGE_OFFSET], [LARGE_OFFSET, READ_OFFSET]], ids=["small", "wide", "warned"])
@pytest.mark.parametrize("name", ["driver", "left", "store", "apart"])
def test_an_edit_that_changes_no_flow_stays_in_its_file(earlier, name):
    builds, files = Builds(LegalizeIndices()), edited(MODEL, *earlier)
    builds.checked(files)
    result = builds.checked(edited(files, (name, "end subroutine", "a(1) = 8\nend subroutine")))
    assert "a(1) = 8" in seen_in(name, result)
    assert stems(builds.redone) == {name}


def test_a_larger_argument_does_not_concern_the_other_callers():
    builds, files = Builds(LegalizeIndices(bounds={"n": 100_000})), edited(MODEL, LARGE_OFFSET)
    builds.checked(files)
    result = builds.checked(edited(files, ("left", "n * n", "n * n * 2")))
    assert "store(a, int(2, int64))" in seen_in("right", result)
    assert stems(builds.redone) == {"left", "store"}


def test_a_second_use_of_the_pass_does_not_see_the_bounds_of_the_first():
    twice = LegalizeIndices(bounds={"n": 10, "cells": 10}) | LegalizeIndices()
    assert transformed(LegalizeIndices(bounds={"n": 10, "cells": 10}), MODEL).files.items() <= MODEL.items()
    assert transformed(twice, MODEL) == transformed(LegalizeIndices(), MODEL)


def bounded_in(monkeypatch, name, **bounds):
    """Builds in which one routine has bounds of its own."""
    routines = {"driver": {"role": "driver"}, name: {"options": {"LegalizeIndices": {"bounds": bounds}}}}
    monkeypatch.setattr(api, "_selection", lambda *_: Selection(routines, {"role": "kernel", "expand": True}))
    return Builds(LegalizeIndices())


def test_the_bounds_of_a_routine_hold_for_its_variables_in_other_files(monkeypatch):
    files = edited(MODEL, ("apart", "a(n * n)", "a(origin(n) * 4)"), ("apart", "real ::", "use origin_mod\nreal ::"))
    assert "int64" not in seen_in("apart", bounded_in(monkeypatch, "origin", origin=10).checked(files))
    assert "int64" in seen_in("apart", bounded_in(monkeypatch, "apart", origin=10).checked(files))


def test_the_bound_of_a_module_array_goes_with_the_routine_that_had_it(monkeypatch):
    files = edited(
        {**MODEL, **routine("extra", ""), **module("pool", "real, allocatable :: pool(:)")},
        ("apart", "real ::", "use pool_mod\nreal ::"),
        ("apart", "= 5", "= pool(n + n)"),
    )
    builds = bounded_in(monkeypatch, "extra", pool=10)
    assert "pool(n + n)" in seen_in("apart", builds.checked(files))
    del files["extra.F90"]
    assert "pool(n + int(n, int64))" in seen_in("apart", builds.checked(files))


@pytest.mark.parametrize("gap", ["", "\n     $", "\n     1", "\n     &"])
def test_a_caller_in_fixed_form_is_found_without_a_blank_before_the_name(gap):
    lines = ["SUBROUTINE OLD(A)", "USE STORE_MOD", "REAL A(9)", f"CALL{gap}STORE(A, 1)", "END"]
    caller = "".join(f"      {line}\n" for line in lines)
    result = transformed(LegalizeIndices(), {**edited(MODEL, LARGE_OFFSET), "old.f": caller})
    assert "is also used outside the call tree" in seen_in("left", result)


def test_a_call_in_a_file_included_outside_the_call_tree_keeps_a_routine_as_it_is():
    builds, files = Builds(LegalizeIndices()), edited(MODEL, LARGE_OFFSET, ("spare", "a = 6", "include 'body.h'"))
    assert "outside the call tree" not in seen_in("left", builds.checked(files | {"body.h": "a = 6\n"}))
    assert "outside the call tree" in seen_in("left", builds.checked(files | {"body.h": "call store(a, 1)\n"}))
