"""The compilers and flags that tests use."""

import shutil
from dataclasses import dataclass, replace

import pytest

from support import intel


@dataclass(frozen=True)
class Toolchain:
    name: str
    compiler: str
    flags: tuple[str, ...]
    needs: tuple[str, ...] = ()
    devices: int = 1

    def __str__(self):
        return self.name

    def environment(self, folder):
        """The variables to build and run with in a folder. The test ends here if something is not installed."""
        if self.compiler == "ifx":
            return intel.environment(folder, self.devices)
        require(self.compiler, *self.needs)
        return {}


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
# OpenMP devices on the CPU with memory of their own, so that a wrong map gives a wrong answer.
INTEL_DEVICE = Toolchain("intel", "ifx", ("-O1", "-fp-model=precise", "-qopenmp", "-fopenmp-targets=spir64"))
FOUR_INTEL_DEVICES = replace(INTEL_DEVICE, name="four-intel", devices=4)
