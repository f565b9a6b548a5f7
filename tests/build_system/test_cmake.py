"""The CMake package, with real CMake, Ninja and Make. Every project lies in a folder with spaces in its name."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import require

COMMAND = Path(sys.executable).with_name("loki-transform")
EXAMPLE = Path(__file__).parents[2] / "examples" / "column_physics"
GENERATORS = pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
CONFIG = """\
default: {role: kernel, expand: true}
routines: {driver: {role: driver}}
transformations: {Stamp: {module: plug_in, path: .}}
pipelines: {gpu: {transformations: [Stamp]}}
"""
PLUG_IN = """\
from dataclasses import dataclass
from loki_offload.fortran import insert_before
from loki_offload.passes import Transformation

@dataclass(frozen=True)
class Stamp(Transformation):
    def transform_kernel(self, kernel, context):
        yield insert_before(kernel.footer, ["print *, 'gpu'"])
"""
TARGET = """\
add_executable(app src/main.F90 src/driver.F90 src/first.F90 src/middle.F90 src/third.F90 src/middle.F90.F90)
set_source_files_properties(src/first.F90 PROPERTIES COMPILE_FLAGS -DFLAG=7)
loki_transform_target(TARGET app MODE gpu CONFIG ${CMAKE_CURRENT_SOURCE_DIR}/config.yaml
  PLAN ${CMAKE_CURRENT_BINARY_DIR}/plan.cmake SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/src)
"""
DIRECT = """\
set(outputs out/driver.gpu.F90 out/first.gpu.F90 out/middle.gpu.F90)
loki_transform(COMMAND convert MODE gpu CONFIG ${CMAKE_CURRENT_SOURCE_DIR}/config.yaml FRONTEND fp CPP
  DEFINITIONS FLAG=7 OUTPUT ${outputs} DEPENDS src/driver.F90 BUILDDIR ${CMAKE_CURRENT_BINARY_DIR}/out
  SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/src XMOD xmod)
add_executable(app src/main.F90 src/middle.F90.F90 ${outputs})
"""


def routine(name, body):
    return f"subroutine {name}\n{body}\nend subroutine\n"


class Project:
    def __init__(self, folder, generator, commands="", source=None):
        require("cmake", "ninja", "make", "gfortran")
        self.source, self.binary, self.generator = source or folder / "my model", folder / "my build", generator
        if commands:
            head = "cmake_minimum_required(VERSION 3.12)\nproject(app Fortran)\nfind_package(loki_offload REQUIRED)\n"
            self.write("CMakeLists.txt", head + commands)
            self.write("config.yaml", CONFIG)
            self.write("plug_in.py", PLUG_IN)
            self.write("src/main.F90", "program main\ncall driver\ncall bystander\nend program\n")
            self.write("src/driver.F90", routine("driver", "call first\ncall middle"))
            self.write("src/first.F90", routine("first", '#include "value.h"\nprint *, FLAG, value'))
            self.write("src/value.h", "integer :: value = 1\n")
            self.write("src/middle.F90", routine("middle", "print *, 'two'"))
            self.write("src/third.F90", routine("third", "print *, 'three'"))
            self.write("src/middle.F90.F90", routine("bystander", ""))

    def write(self, name, text):
        time.sleep(0.02)  # a file's time must be later than that of the last build
        (self.source / name).parent.mkdir(parents=True, exist_ok=True)
        (self.source / name).write_text(text)

    def cmake(self, *arguments, status=0):
        environment = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
        done = subprocess.run(["cmake", *map(str, arguments)], capture_output=True, text=True, env=environment)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def configure(self, *arguments, status=0):
        package = subprocess.check_output([COMMAND, "--cmake-dir"], text=True).strip()
        settings = [f"-Dloki_offload_DIR={package}", f"-DLOKI_OFFLOAD_EXECUTABLE={COMMAND}", *arguments]
        return self.cmake("-S", self.source, "-B", self.binary, "-G", self.generator, *settings, status=status)

    def build(self):
        """What was done: the files compiled, and `convert` and `configure` if those ran."""
        log = self.cmake("--build", self.binary, "-j2")
        done = {Path(name).name for name in re.findall(r"Building Fortran object (.*)\.o$", log, re.M)}
        steps = {"convert": "loki-transform convert", "configure": "Configuring done", "link": "Linking"}
        return done | {step for step, sign in steps.items() if sign in log}

    def run(self, program="app"):
        return subprocess.run([self.binary / program], capture_output=True, text=True, check=True).stdout.split()


@GENERATORS
def test_a_target_is_rebuilt_as_little_as_can_be(tmp_path, generator):
    project = Project(tmp_path, generator, TARGET)
    project.configure()
    project.build()
    assert project.run() == ["7", "1", "gpu", "two", "gpu"]
    assert project.build() == set()

    project.write("src/middle.F90", routine("middle", "print *, 'TWO'"))
    again = set() if generator == "Ninja" else {"configure"}
    assert project.build() == {"convert", "middle.gpu.F90", "link"} | again
    assert project.build() == set()

    project.write("src/middle.F90", routine("middle", "call third"))
    assert "third.gpu.F90" in project.build()
    assert project.run() == ["7", "1", "gpu", "three", "gpu", "gpu"]
    assert project.build() == set()

    (project.binary / "third.gpu.F90").unlink()
    assert "convert" in project.build()


@GENERATORS
def test_the_depfile_covers_what_depends_does_not_name(tmp_path, generator):
    project = Project(tmp_path, generator, DIRECT)
    project.configure()
    project.build()
    assert project.run() == ["7", "1", "gpu", "two", "gpu"]
    assert project.build() == set()

    project.write("src/value.h", "integer :: value = 2\n")
    assert project.build() == {"convert", "first.gpu.F90", "link"}
    project.write("config.yaml", CONFIG + "# nothing new\n")
    assert project.build() == {"convert"}
    assert project.build() == set()
    project.write("plug_in.py", PLUG_IN.replace("gpu", "device"))
    project.write("src/middle.F90", routine("middle", ""))
    project.build()
    assert project.run() == ["7", "2", "device", "device"]
    project.write("plug_in.py", PLUG_IN)
    project.build()
    assert project.run() == ["7", "2", "gpu", "gpu"]


@GENERATORS
def test_several_targets_generated_includes_and_copies(tmp_path, generator):
    commands = """\
add_custom_command(OUTPUT made/value.h COMMAND ${CMAKE_COMMAND} -E sleep 1
  COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/value.in made/value.h VERBATIM)
add_custom_target(headers DEPENDS made/value.h)
add_library(interfaces INTERFACE)
add_dependencies(interfaces headers)
add_library(physics.dp src/first.F90 src/middle.F90.F90)
add_executable(app src/main.F90 src/driver.F90 src/middle.F90)
loki_transform_target(TARGET app physics.dp MODE gpu CONFIG config.yaml PLAN plan.cmake SOURCES src
  CPP DEFINITIONS FLAG=3 INCLUDES ${CMAKE_CURRENT_BINARY_DIR}/made COPY_UNMODIFIED NO_PLAN_SOURCEDIR)
target_link_libraries(physics.dp interfaces)
target_link_libraries(app physics.dp)
"""
    project = Project(tmp_path, generator, commands)
    (project.source / "src/value.h").rename(project.source / "value.in")
    project.write("config.yaml", CONFIG.replace("{role: driver}", "{role: driver, lib: app}, first: {lib: physics.dp}"))
    project.configure()
    project.build()
    assert project.run() == ["3", "1", "gpu", "two", "gpu"]
    members = subprocess.check_output(["ar", "t", project.binary / "libphysics.dp.a"], text=True).split()
    assert sorted(members) == ["first.gpu.F90.o", "middle.F90.F90.o"]
    assert (project.binary / "main.F90").exists()


@GENERATORS
def test_one_call_repeated_for_each_precision(tmp_path, generator):
    project = Project(tmp_path, generator, TARGET + TARGET.replace("app", "app_sp"))
    project.configure()
    assert project.cmake("--build", project.binary, "-j4").count("loki-transform convert") == 1
    assert project.run("app_sp") == project.run() == ["7", "1", "gpu", "two", "gpu"]


def test_jobs_under_make_and_a_dry_run(tmp_path):
    project = Project(tmp_path, "Unix Makefiles", DIRECT)
    project.configure("-DLOKI_OFFLOAD_JOBS=2")
    project.build()
    project.write("src/driver.F90", routine("driver", "call middle\ncall first"))
    assert "--jobs=2" in project.cmake("--build", project.binary, "--", "-n", "-j2")
    project.build()
    assert project.run()[0] == "two"


def test_lokis_name_for_the_package_and_its_imported_target(tmp_path):
    commands = "find_package(loki REQUIRED)\nadd_custom_target(version ALL COMMAND loki-transform.py --version)\n"
    project = Project(tmp_path, "Ninja", commands)
    package = subprocess.check_output([COMMAND, "--cmake-dir"], text=True).strip()
    project.configure(f"-Dloki_DIR={package}")
    assert re.search(r"^loki-transform \d", project.cmake("--build", project.binary), re.M)


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ("loki_transform(SOURCE x)", "does not know these arguments: SOURCE"),
        ("loki_transform_plan(PLAN p CONFIG config.yaml)", "needs SOURCEDIR"),
        (TARGET.replace("MODE gpu", "MODE gpo"), "did you mean `gpu`"),
    ],
)
def test_mistakes_stop_the_configuration(tmp_path, commands, message):
    assert message in Project(tmp_path, "Ninja", commands + "\n").configure(status=1)


def test_the_bundled_example(tmp_path):
    project = Project(tmp_path, "Ninja", source=EXAMPLE)
    project.configure()
    assert "field_driver_mod.offload.F90" in project.build()
    assert project.run("column_physics") == project.run("column_physics_original") != []


@GENERATORS
def test_relative_inputs_in_a_subdirectory(tmp_path, generator):
    project = Project(tmp_path, generator, "add_subdirectory(src)\n")
    project.write(
        "src/CMakeLists.txt",
        """\
add_executable(app main.F90 driver.F90 first.F90 middle.F90 middle.F90.F90)
target_compile_definitions(app PRIVATE FLAG=7)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/made.yaml "extends: ${CMAKE_SOURCE_DIR}/config.yaml")
loki_transform_target(TARGET app MODE gpu CONFIG made.yaml PLAN plan.cmake SOURCES .)
""",
    )
    project.configure()
    project.build()
    assert project.run("src/app") == ["7", "1", "gpu", "two", "gpu"]
    assert not re.search("loki-transform|Building|Configuring", project.cmake("--build", project.binary))


@GENERATORS
def test_a_generic_name_that_leads_elsewhere_updates_the_plan(tmp_path, generator):
    def module(callee):
        return f"module names\ninterface work\n{routine(callee, '')}end interface\nend module\n"

    project = Project(tmp_path, generator, TARGET.replace("src/main.F90", "src/main.F90 src/names.F90"))
    project.write("src/names.F90", module("middle"))
    project.write("src/driver.F90", routine("driver", "use names\ncall work"))
    project.configure()
    project.build()
    project.write("src/names.F90", module("third"))
    project.build()
    assert project.run() == ["three", "gpu"]
