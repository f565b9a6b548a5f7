"""Where candidates run. Unlike `verify`, `tune` builds the generated code as it is, and optimised."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from loki_offload.verification.compilers import Compiler, Gfortran, Ifx
from loki_offload.verification.libraries import ON_DEVICE


class _OptimisingGfortran(Gfortran):
    flags = ("-O2", *Gfortran.flags[1:])


class _NvptxGfortran(_OptimisingGfortran):
    how_to_get = "install it with offloading (Debian: `apt-get install gfortran gcc-12-offload-nvptx`)"
    offloading = ("-foffload=nvptx-none", "-foffload-options=nvptx-none=-misa=sm_80 -lm -lgfortran -latomic", "-no-pie")


class Device(NamedTuple):
    """`insisting` are the variables that forbid a fall back to the host. With `logging`, each launch is printed."""

    compiler: Compiler
    insisting: Mapping[str, str]
    logging: Mapping[str, str]


_MANDATORY = {"OMP_TARGET_OFFLOAD": "MANDATORY"}
DEVICES = {
    "host": Device(_OptimisingGfortran(), {}, {}),
    "intel": Device(Ifx(), _MANDATORY, ON_DEVICE),
    "nvidia": Device(_NvptxGfortran(), {**_MANDATORY, "ACC_DEVICE_TYPE": "nvidia"}, {"GOMP_DEBUG": "1"}),
}
