"""After an edit, ModuleWrap, Dependency and RenameFiles redo only the files that it concerns."""

from pathlib import Path

import pytest

from loki_offload import api
from loki_offload.analysis.incremental import tree_cache
from loki_offload.analysis.selection import Selection
from loki_offload.transformations.dependency import Dependency, RenameFiles
from loki_offload.transformations.module_wrap import ModuleWrap
from support.replaying import Builds

WRAP, RENAME = ModuleWrap(), Dependency(module_suffix="_mod")
BOTH = WRAP | RENAME
SOME_FILES = RenameFiles(paths=frozenset({Path("leaf.F90"), Path("physics.F90")}))


def routine(name, *lines):
    return "\n".join([f"subroutine {name}(a)", *lines, f"end subroutine {name}\n"])


MODEL = {
    "driver.F90": "module top\nuse side_mod\ncontains\n"
    + routine("driver", "real :: a(4)", "call side(a)", "call outer(a)", "call bound(a)", "call pair(a)")
    + routine("neighbour", "real :: a(4)", "a = 1")
    + "end module\n",
    "side.F90": "module side_mod\ncontains\n" + routine("side", "real :: a(4)", "a = 2") + "end module\n",
    "outer.F90": routine(
        "outer", "use physics_mod", "real :: a(4)", '#include "leaf.intfb.h"', "call leaf(a)", "call heat(a)", "a = 3"
    ),
    "leaf.F90": routine("leaf", "integer :: n", "common /sizes/ n", "real :: a(n)", "a = 4"),
    "leaf.intfb.h": "interface\n" + routine("leaf", "real :: a(*)") + "end interface\n",
    "bound.F90": routine(
        "bound", "use physics_mod, only: state", "real :: a(4)", "type(state) :: st", "call st%cool(a)"
    ),
    "physics.F90": """\
module physics_mod
private :: melt
real :: rate, limit
type state
contains
procedure, nopass :: cool
procedure, nopass :: thaw => melt
end type
contains
"""
    + routine("heat", "real :: a(4)", "a = rate", "call melt(a)")
    + "".join(routine(name, "real :: a(4)", f"a = {i}") for i, name in enumerate(("cool", "melt", "spare"), 5))
    + "end module\n",
    "pair.F90": routine("pair", "real :: a(4)", "call first(a)", "call second(a)"),
    "two.F90": routine("first", "real :: a(4)", "a = 8") + routine("second", "real :: a(4)", "a = 9"),
    "unused.F90": routine("unused", "real :: a(4)", "a = 10"),
}
HOST = {"main.F90": "program main\nuse physics_mod\nend program\n"}


def edited(name, old, new, files=MODEL):
    assert files[name].count(old) == 1
    return {**files, name: files[name].replace(old, new)}


def rebuilt(pipeline, after, redone, before=MODEL):
    """The results before and after an edit. It must make a difference, and so must undoing it."""
    builds = Builds(pipeline)
    old, new = builds.checked(before), builds.checked(after)
    assert old != new
    assert builds.redone == {f"{name}.F90" for name in redone.split()}
    assert builds.checked(before) == old
    return old, new


def assert_gains(name, text, results):
    assert [text in each.files[f"{name}.F90"] for each in results] == [False, True]


@pytest.fixture
def configure(monkeypatch):
    """Gives keys to single routines, which `transform_text` has no argument for."""

    def with_keys(**routines):
        selection = Selection({"driver": {"role": "driver"}, **routines}, {"role": "kernel", "expand": True})
        monkeypatch.setattr(api, "_selection", lambda *_: selection)

    return with_keys


@pytest.mark.parametrize("pipeline", [WRAP, RENAME, BOTH, SOME_FILES], ids=["wrap", "rename", "both", "files"])
@pytest.mark.parametrize(("name", "statement"), [("leaf", "a = 4"), ("outer", "a = 3"), ("physics", "a = rate")])
def test_statements_concern_their_own_file(pipeline, name, statement):
    rebuilt(pipeline, edited(f"{name}.F90", statement, f"{statement}\na = sqrt(a)"), name)


def test_only_the_edited_file_and_what_it_looks_into_are_parsed(monkeypatch):
    builds, parsed, parse = Builds(BOTH), set(), tree_cache.parse_file
    files = {**MODEL, **HOST}
    builds.build(files)
    monkeypatch.setattr(tree_cache, "parse_file", lambda source: parsed.add(source.path.stem) or parse(source))
    assert builds.build(files).warnings
    assert not parsed
    builds.build(edited("pair.F90", "call first", "a = 0\ncall first", files))
    assert parsed == {"pair", "two"}


def test_an_interface_concerns_the_callers():
    results = rebuilt(RENAME, edited("leaf.F90", "real ::", "real, intent(out) ::"), "leaf outer")
    assert_gains("outer", "intent(out)", results)


def test_so_does_a_local_declaration_that_the_interface_repeats():
    assert_gains("outer", "integer(8)", rebuilt(RENAME, edited("leaf.F90", "integer", "integer(8)"), "leaf outer"))


def test_an_interface_file_concerns_those_that_include_it():
    more = edited("leaf.intfb.h", "end interface", routine("unused") + "end interface")
    assert_gains("outer", "leaf.intfb.h", rebuilt(WRAP, more, "outer"))


@pytest.mark.parametrize(("pipeline", "redone"), [(RENAME, "leaf unused"), (BOTH, "leaf unused outer")])
def test_a_new_call_brings_in_its_callee(pipeline, redone):
    """ModuleWrap gives the caller a USE, which counts as part of its interface."""
    assert_gains("leaf", "call unused_loki", rebuilt(pipeline, edited("leaf.F90", "a = 4", "call unused(a)"), redone))


def test_a_name_taken_by_a_variable_concerns_the_routine_and_its_callers():
    results = rebuilt(RENAME, edited("side.F90", "a = 2", "leaf_loki = 2"), "side leaf outer")
    assert_gains("outer", "call leaf2_loki", results)


def test_a_name_taken_by_a_new_file_does_too():
    results = rebuilt(WRAP, {**MODEL, "new.F90": "module leaf_mod\nend module\n"}, "new leaf outer")
    assert_gains("outer", "use leaf2_mod", results)


def test_a_new_name_of_a_module_concerns_its_users():
    results = rebuilt(RENAME, edited("leaf.F90", "a = 4", "side_loki_mod = 4"), "leaf side driver")
    assert_gains("driver", "use side2_loki_mod", results)


def test_a_call_back_keeps_the_circle_outside_modules():
    _, new = rebuilt(WRAP, edited("two.F90", "a = 9", "call pair(a)"), "two pair driver")
    assert [each.message.split("`")[1] for each in new.warnings] == ["pair", "second"]


def test_a_call_further_down_reorders_its_file():
    _, new = rebuilt(WRAP, edited("two.F90", "a = 8", "call second(a)"), "two pair")
    assert new.files["two.F90"].startswith("module second_mod")


@pytest.mark.parametrize("pipeline", [WRAP, RENAME], ids=["wrap", "rename"])
def test_a_call_that_goes_concerns_the_file_of_its_callee(pipeline):
    old, new = rebuilt(pipeline, edited("pair.F90", "call second(a)", "a = 0"), "pair two")
    assert old.files["two.F90"] != new.files["two.F90"]


def test_a_routine_that_joins_the_call_tree_joins_the_order_of_its_file():
    files = edited("two.F90", "a = 8", "call second(a)")
    files["two.F90"] = routine("zeroth", "real :: a(4)", "call second(a)") + files["two.F90"]
    _, new = rebuilt(WRAP, edited("pair.F90", "call second", "call zeroth", files), "pair two", files)
    assert new.files["two.F90"].startswith("module second_mod")


def test_an_obstacle_to_renaming_concerns_the_callers():
    results = rebuilt(RENAME, edited("side.F90", "a = 2", "entry other(a)"), "side driver")
    assert_gains("driver", "call side(a)", results)


@pytest.mark.parametrize(
    ("pipeline", "files", "name"),
    [
        (WRAP, edited("leaf.F90", "a = 4", "call outer(a)"), "leaf"),
        (RENAME, edited("side.F90", "a = 2", "entry other(a)"), "side"),
        (RENAME, {**MODEL, **HOST}, "physics"),
    ],
    ids=["not-wrapped", "cannot-rename", "needs-original"],
)
def test_a_warning_moves_with_its_line(pipeline, files, name):
    old, new = rebuilt(pipeline, {**files, f"{name}.F90": "\n" + files[f"{name}.F90"]}, name, files)
    assert new.warnings[-1].location.line == old.warnings[-1].location.line + 1


def test_a_user_outside_concerns_the_module_and_those_that_call_through_its_types():
    results = rebuilt(RENAME, {**MODEL, **HOST}, "main physics bound")
    assert_gains("physics", "use physics_mod, only: rate", results)
    assert_gains("bound", "call cool_loki(a)", results)


def test_a_variable_that_a_kernel_starts_to_use_is_taken_from_the_original():
    files = {**MODEL, **HOST}
    results = rebuilt(RENAME, edited("outer.F90", "a = 3", "a = limit", files), "outer physics", files)
    assert_gains("physics", "only: limit", results)


def test_that_is_nothing_to_a_module_that_is_copied_whole():
    rebuilt(RENAME, edited("outer.F90", "a = 3", "a = limit"), "outer")


def test_a_routine_that_a_kernel_starts_to_name_is_kept():
    results = rebuilt(RENAME, edited("outer.F90", "a = 3", "print *, loc(spare)"), "outer physics")
    assert_gains("physics", "subroutine spare", results)


def test_a_private_routine_that_a_caller_starts_to_import_becomes_public():
    files = edited("bound.F90", "call st%cool(a)", "call st%cool(a)\na = 0", {**MODEL, **HOST})
    results = rebuilt(RENAME, edited("bound.F90", "a = 0", "call st%thaw(a)", files), "bound physics", files)
    assert_gains("physics", "public :: melt_loki", results)


def test_a_client_of_the_drivers_module_pins_its_use():
    files = {**MODEL, "main.F90": "program main\nuse top\ncall driver(a)\nend program\n"}
    files |= edited("side.F90", "contains", "real :: level\ncontains", files)
    files |= {"user.F90": routine("user", "use side_mod")}
    results = rebuilt(RENAME, edited("main.F90", "call driver(a)", "level = 1", files), "main driver", files)
    assert_gains("driver", "use side_mod", results)


def test_a_call_that_is_blocked_keeps_the_original_in_the_program(configure):
    configure(pair={"block": ["heat"]})
    files = edited("pair.F90", "real ::", "use physics_mod\nreal ::")
    results = rebuilt(
        RENAME, edited("pair.F90", "call first", "call heat(a)\ncall first", files), "pair physics bound", files
    )
    assert_gains("physics", "use physics_mod, only: rate", results)


def test_the_new_name_of_an_ignored_import_concerns_its_importer(configure):
    configure(leaf={"ignore": ["far"]})
    files = edited("leaf.F90", "integer ::", "use far_mod, only: far\ninteger ::")
    results = rebuilt(RENAME, edited("side.F90", "a = 2", "far_loki = 2", files), "side leaf", files)
    assert_gains("leaf", "far => far2_loki", results)


def test_an_included_statement_is_refused_once_the_routine_that_it_names_moves():
    files = edited("pair.F90", "real :: a(4)", 'real :: a(4)\nexternal unused\n#include "address.h"')
    files["address.h"] = "print *, loc(unused)\n"
    builds = Builds(RENAME)
    assert not builds.checked(files).warnings
    assert [each.code for each in builds.checked(edited("leaf.F90", "a = 4", "call unused(a)", files))] == [
        "hidden-code"
    ]
