"""Helpers for tests that compile and run Fortran, given as a dict of file name to text."""

from support.compiling import Run, compile_fortran, run_fortran, run_program
from support.emulating import run_emulated
from support.toolchains import (
    FOUR_INTEL_DEVICES,
    INTEL_DEVICE,
    NVPTX_OPENACC,
    NVPTX_OPENMP,
    OPENACC,
    OPENMP,
    PLAIN,
    Toolchain,
    require,
)
from support.transforming import Checked, assert_same, case_files, read_files, refusal_of, transformed

__all__ = [
    "FOUR_INTEL_DEVICES", "INTEL_DEVICE", "NVPTX_OPENACC", "NVPTX_OPENMP", "OPENACC", "OPENMP", "PLAIN", "Checked",
    "Run", "Toolchain", "assert_same", "case_files", "compile_fortran", "read_files", "refusal_of", "require",
    "run_emulated", "run_fortran", "run_program", "transformed",
]  # fmt: skip
