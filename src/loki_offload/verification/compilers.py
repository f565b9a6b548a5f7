"""The compilers that `verify` and `tune` can build with."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path


class Compiler(ABC):
    """`offloading` are the further flags for the transformed program."""

    name: str
    how_to_get: str
    flags: tuple[str, ...]
    offloading: tuple[str, ...] = ()
    suffixes: tuple[str, ...]
    takes_both_models = False  # whether OpenACC can be turned on beside the OpenMP of its flags

    def arguments(self, folder: Path, place: Path, fixed_form: bool) -> list[str]:
        """For a source in the folder of the build. A compiler takes a file of unknown suffix for the linker's."""
        return [f"./{place}"] if place.suffix.lower() in self.suffixes else self._as_fortran(folder, place, fixed_form)

    @abstractmethod
    def _as_fortran(self, folder: Path, place: Path, fixed_form: bool) -> list[str]: ...


class Gfortran(Compiler):
    """For the host, where the device is emulated."""

    name = "gfortran"
    how_to_get = "install it (Debian: `apt-get install gfortran`)"
    flags: tuple[str, ...] = ("-O0", "-w", "-fopenmp", "-foffload=disable", "-ffree-line-length-none")
    suffixes = (".f", ".for", ".ftn", ".fpp", ".f90", ".f95", ".f03", ".f08")
    takes_both_models = True

    def _as_fortran(self, folder: Path, place: Path, fixed_form: bool) -> list[str]:
        language = ("f77" if fixed_form else "f95") + ("" if place.suffix.islower() else "-cpp-input")
        return ["-x", language, f"./{place}", "-x", "none"]


class Nvptx(Gfortran):
    """For NVIDIA's GPUs. It needs the flag of one directive model."""

    how_to_get = "install it (Debian: `apt-get install gcc-offload-nvptx`)"
    flags = (
        "-O1", "-w", "-ffree-line-length-none", "-no-pie", "-foffload=nvptx-none",
        "-foffload-options=nvptx-none=-misa=sm_80 -lm -lgfortran -latomic",
    )  # fmt: skip
    takes_both_models = False


class Ifx(Compiler):
    """For Intel's OpenMP devices."""

    name = "ifx"
    how_to_get = "put it on the PATH (in a checkout, `make intel` installs it and says how)"
    flags = ("-O1", "-w", "-fp-model=precise", "-qopenmp")
    offloading = ("-fopenmp-targets=spir64",)
    suffixes = (".f", ".for", ".ftn", ".fpp", ".f90")

    def _as_fortran(self, folder: Path, place: Path, fixed_form: bool) -> list[str]:
        """Its flags for the source form hold for all files, so the file gets a second name."""
        suffix = ".f" if fixed_form else ".f90"
        alias = place.with_name(place.name + (suffix if place.suffix.islower() else suffix.upper()))
        (folder / alias).symlink_to(place.name)
        return [f"./{alias}"]
