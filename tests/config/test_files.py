"""Finding sources and writing outputs."""

import errno
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from loki_offload import Idem, transform_text

BOTH = ["driver.offload.F90", "warm.offload.F90"]


@pytest.mark.parametrize("suffix", [".f90", ".F95", ".f03", ".F08", ".f", ".F", ".for", ".FTN", ".f77"])
def test_suffixes(work, suffix):
    Path("src/warm.F90").unlink()
    work.write({f"src/deep/er/warm{suffix}": "".join(f"      {line}\n" for line in work.kernel.splitlines())})
    assert work.convert().status == 0
    assert work.listing() == ["driver.offload.F90", f"warm.offload{suffix}"]


def test_outputs_are_named_as_lokis_are(work):
    writer = "transformations: {FileWriteTransformation: {options: {suffix: .f90}}}\n"
    work.write({"config.yaml": writer + work.config.replace("  offload:", "  gpu-data:")})
    assert work.convert("--mode", "gpu-data", build="new/folder $x #1").status == 0
    assert work.listing("new/folder $x #1") == ["driver.gpu_data.f90", "warm.gpu_data.f90"]


def test_a_header_brings_its_folder(work):
    work.write({"common/kinds.F90": "module kinds\nend module\n"})
    Path("src/warm.F90").rename("common/warm.F90")
    assert work.convert("-h", "common/kinds.F90").status == 0
    assert work.listing() == BOTH


def test_equal_base_names_are_refused(work):
    work.write({"src/sub/driver.F90": work.kernel})
    Path("src/warm.F90").unlink()
    run = work.convert()
    assert (run.status, work.listing()) == (1, [])
    assert "error[output-clash]: src/driver.F90 and src/sub/driver.F90" in run.err
    assert work.convert(build=None).status == 0


def test_an_equal_base_name_outside_the_call_tree_is_harmless(work):
    work.write({"src/sub/driver.F90": "subroutine other\nend\n"})
    assert work.convert().status == 0


def test_links_and_repeats_give_each_file_once(work):
    Path("src/alias.F90").symlink_to("warm.F90")
    Path("src/loop").symlink_to("..")
    run = work.convert("--source", "./src", "--source", "src/driver.F90")
    assert (run.status, work.listing(), "warning" in run.err) == (0, BOTH, False)


def test_a_linked_folder_is_searched(work):
    Path("lib").mkdir()
    Path("src/warm.F90").rename("lib/warm.F90")
    Path("src/lib").symlink_to("../lib")
    assert (work.convert().status, work.listing()) == (0, BOTH)


def test_broken_links_and_pipes_are_passed_over_with_a_warning(work):
    Path("src/dangling.F90").symlink_to("nowhere.F90")
    Path("src/circle.F90").symlink_to("circle.F90")
    os.mkfifo("src/pipe.F90")
    run = work.convert()
    assert (run.status, work.listing(), run.err.count("warning[skipped-source]")) == (0, BOTH, 3)
    assert "the link to nowhere.F90 cannot be followed" in run.err


def test_an_unreadable_file_warns_in_a_folder_and_stops_if_named(work):
    work.write({"src/cut.F90": b"\xff\xfea\x00b"})
    run = work.convert()
    assert (run.status, "src/cut.F90: warning[unreadable-file]" in run.err) == (0, True)
    run = work.convert("--source", "src/cut.F90")
    assert (run.status, "src/cut.F90: error[unreadable-file]" in run.err) == (1, True)


def test_a_missing_source_is_an_error(work):
    run = work.convert(source="srcs")
    assert (run.status, "error[missing-source]" in run.err, "did you mean `src`?" in run.err) == (1, True, True)


@pytest.mark.parametrize("build", ["src/build", "src", None])
def test_outputs_among_the_sources_are_not_read_back(work, build):
    assert work.convert(build=build).status == 0
    work.write({"src/warm.F90": work.kernel.replace("1.0", "2.0")})
    assert work.convert(build=build).status == 0
    assert "2.0" in Path(build or "src", "warm.offload.F90").read_text()
    assert (work.convert(build="src/other").status, work.listing("src/other")) == (0, BOTH)


def test_no_output_overwrites_a_source(work):
    work.write({"src/driver.offload.F90": "subroutine precious\nend\n"})
    run = work.convert(build=None)
    assert (run.status, "error[overwrites-input]" in run.err) == (1, True)
    assert "precious" in Path("src/driver.offload.F90").read_text()


def test_no_output_overwrites_a_source_through_a_link(work):
    Path("out").mkdir()
    Path("out/driver.offload.F90").symlink_to("../src/driver.F90")
    assert "error[overwrites-input]" in work.convert().err
    assert Path("src/driver.F90").read_text() == work.driver


def test_an_unchanged_output_is_not_touched(work):
    work.convert()
    for name in BOTH:
        os.utime(Path("out", name), (1, 1))
    work.write({"src/warm.F90": work.kernel + "! more\n"})
    work.convert()
    assert [Path("out", name).stat().st_mtime == 1 for name in BOTH] == [True, False]


def test_a_refusal_leaves_old_outputs(work):
    work.write({"out/warm.offload.F90": "old", "src/driver.F90": work.driver.replace("!$loki end data", "")})
    assert work.convert().status == 1
    assert (work.listing(), Path("out/warm.offload.F90").read_text()) == (["warm.offload.F90"], "old")


def test_one_output_that_cannot_be_written_stops_all(work):
    work.write({"out/driver.offload.F90": "old", "out/warm.offload.F90/file": ""})
    run = work.convert()
    assert (run.status, "error[cannot-write]" in run.err) == (1, True)
    assert Path("out/driver.offload.F90").read_text() == "old"
    assert not list(Path("out").glob(".*.tmp"))


def test_a_build_folder_that_is_a_file(work):
    work.write({"out": ""})
    run = work.convert()
    assert (run.status, "error[cannot-write]" in run.err, os.strerror(errno.ENOTDIR) in run.err) == (1, True, True)


def test_a_named_pipe_is_an_error(work):
    os.mkfifo("pipe.F90")
    run = work.convert("--source", "pipe.F90")
    assert (run.status, run.err.startswith("pipe.F90: error[unreadable-file]"), work.listing()) == (1, True, [])


def test_a_named_folder_that_may_not_be_searched_is_an_error(work, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: path != Path("src"))  # root may search any folder
    run = work.convert()
    assert (run.status, run.err.startswith("src: error[unreadable-file]")) == (1, True)


@pytest.mark.parametrize("marker", ["debug/CMakeCache.txt", "CMakeFiles/model.dir/flags.make"])
def test_cmakes_folders_are_passed_over(work, marker):
    work.write({f"src/{marker}": "", f"src/{Path(marker).parent}/driver.F90-pp.f90": work.driver})
    assert (work.convert().status, work.listing()) == (0, BOTH)


def test_a_project_that_was_built_in_place_is_searched(work):
    work.write({"src/lib/CMakeCache.txt": "", "src/lib/CMakeLists.txt": ""})
    Path("src/warm.F90").rename("src/lib/warm.F90")
    assert (work.convert().status, work.listing()) == (0, BOTH)


def test_a_refusal_to_write_leaves_no_new_folder(work):
    run = work.convert("--depfile", "src", build="new/out")
    assert (run.status, "error[cannot-write]" in run.err, Path("new").exists()) == (1, True, False)


def test_nobody_is_told_to_remove_a_source_that_an_option_named(work):
    run = work.convert("--plan-file", "src/driver.F90")
    assert (run.status, run.err.endswith("help: give the output another name\n")) == (1, True)


def test_a_routine_in_two_files_earns_a_warning(work):
    work.write({"src/warm_old.F90": work.kernel.replace("1.0", "2.0")})
    run = work.convert()
    assert run.status == 0
    assert "src/warm_old.F90:1:1: warning[defined-twice]: `warm` is also defined in src/warm.F90" in run.err


@pytest.mark.parametrize("suffix", [".f18", ".F77"])
def test_verify_builds_suffixes_that_gfortran_does_not_know(work, suffix):
    Path("src/warm.F90").unlink()
    work.write({f"src/warm{suffix}": "".join(f"      {line}\n" for line in work.kernel.splitlines())})
    work.write({"src/main.F90": "program main\nreal :: t(4, 2) = 1\ncall driver(2, t)\nprint *, t\nend\n"})
    run = work.run("verify", "--config", "config.yaml", "--mode", "offload", "--source", "src", "--threads", "1")
    assert (run.status, run.err) == (0, "")


def test_a_huge_file_is_passed_over_in_little_memory(work):
    with Path("src/huge.F90").open("wb") as file:
        file.truncate(1 << 30)
    tool = f"{shlex.quote(sys.executable)} -m loki_offload"
    command = f"ulimit -v 800000; {tool} convert -c config.yaml -m offload -s src -b out"
    run = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (run.returncode, work.listing(), "src/huge.F90: warning[too-large]" in run.stderr) == (0, BOTH, True)


def test_python_callers_are_warned_of_a_routine_that_two_files_define():
    kernel = "subroutine warm()\nend subroutine\n"
    files = {"driver.F90": "subroutine driver()\ncall warm()\nend subroutine\n", "a.F90": kernel, "b.F90": kernel}
    assert [each.code for each in transform_text(Idem(), files, "driver").warnings] == ["defined-twice"]


def test_a_routine_that_two_hosts_include_is_not_defined_twice():
    host = "subroutine {0}()\ncall warm()\ncontains\ninclude 'warm.h'\nend subroutine\n".format
    driver = "subroutine driver()\ncall a()\ncall b()\nend subroutine\n"
    files = {"driver.F90": driver, "a.F90": host("a"), "b.F90": host("b"), "warm.h": "subroutine warm()\nend\n"}
    assert "defined-twice" not in [each.code for each in transform_text(Idem(), files, "driver").warnings]
