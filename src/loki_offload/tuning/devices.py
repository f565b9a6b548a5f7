"""Where candidates run. Unlike `verify`, `tune` builds the generated code as it is, and optimised."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from loki_offload.analysis.sources import Sources
from loki_offload.fortran import Source
from loki_offload.verification.compilers import Compiler, Gfortran, Ifx, Nvptx
from loki_offload.verification.contents import included_files
from loki_offload.verification.libraries import ON_DEVICE
from loki_offload.verification.programs import Program, Recipe

_OPENACC = re.compile(r"^[ \t]*[!c*]\$acc\b", re.I | re.M)


class Device(NamedTuple):
    """`insisting` are the variables that forbid a fall back to the host. With `logging`, each launch is printed."""

    compiler: Compiler
    insisting: Mapping[str, str]
    logging: Mapping[str, str]

    def build(self, folder: Path, sources: Sources, generated: Mapping[Path, Source], recipe: Recipe) -> None:
        """Without generated files it is the original, for the host's threads. Raises a Refusal if it fails."""
        openacc = any(_OPENACC.search(source.text) for source in generated.values())
        compiler, flags = self.compiler, ["-O2"]
        if isinstance(compiler, Nvptx) and generated:
            flags.append("-fopenacc" if openacc else "-fopenmp")
        elif isinstance(compiler, Nvptx):
            compiler = Gfortran()
        recipe = replace(recipe, compiler=compiler, flags=(*flags, *recipe.flags))
        program = Program(
            "transformed" if generated else "original", folder, {**sources.originals, **generated}, recipe
        )
        program.build(included_files(sources), openacc)


_MANDATORY = {"OMP_TARGET_OFFLOAD": "MANDATORY"}
DEVICES = {
    "host": Device(Gfortran(), {}, {}),
    "intel": Device(Ifx(), _MANDATORY, ON_DEVICE),
    "nvidia": Device(Nvptx(), {**_MANDATORY, "ACC_DEVICE_TYPE": "nvidia"}, {"GOMP_DEBUG": "1"}),
}
