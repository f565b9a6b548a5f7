"""The compilers and flags that tests use."""

import shutil
from dataclasses import dataclass

import pytest


@dataclass(frozen=True)
class Toolchain:
    """`device_flags` are given only to files with target directives, and to the linker."""

    name: str
    compiler: str
    flags: tuple[str, ...]
    device_flags: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()

    def __str__(self):
        return self.name


def require(*programs):
    """Fail, rather than skip, if a program is missing."""
    if missing := [program for program in programs if not shutil.which(program)]:
        way_out = "`make tools` installs what the tests need on Debian and Ubuntu, and lists it elsewhere"
        pytest.fail(f"cannot find {', '.join(missing)}: {way_out}", pytrace=False)


_CHECKED = ("-O0", "-fcheck=bounds,do,mem,pointer", "-foffload=disable")
_NVPTX = ("-O1", "-foffload=nvptx-none", "-foffload-options=nvptx-none=-misa=sm_80 -lm -lgfortran")
_NVPTX_TOOLS = ("nvptx-none-as",)

PLAIN = Toolchain("plain", "gfortran", _CHECKED)
OPENACC = Toolchain("openacc", "gfortran", (*_CHECKED, "-fopenacc"))
OPENMP = Toolchain("openmp", "gfortran", (*_CHECKED, "-fopenmp"))
# These link device code. Without a GPU the program then runs on the host, which proves nothing about transfers.
NVPTX_OPENACC = Toolchain("nvptx-openacc", "gfortran", (*_NVPTX, "-fopenacc"), needs=_NVPTX_TOOLS)
NVPTX_OPENMP = Toolchain("nvptx-openmp", "gfortran", (*_NVPTX, "-fopenmp"), needs=_NVPTX_TOOLS)
# Four OpenMP devices on the CPU, each with memory of its own, so that a wrong map gives a wrong answer.
FLANG_DEVICE = Toolchain(
    "flang-device",
    "flang-22",
    ("-O0", "-fopenmp", "-fopenmp-version=52"),
    ("-fopenmp-targets=x86_64-pc-linux-gnu",),
    needs=("gcc",),
)
