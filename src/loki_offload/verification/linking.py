"""Links the generated code for a GPU, which shows what the emulation cannot: a routine or variable that is missing."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran import Source
from loki_offload.verification.compilers import Nvptx
from loki_offload.verification.programs import Program, Recipe

_DEVICE_CODE = {
    "-fopenacc": re.compile(r"^[ \t]*[!c*]\$acc\s+(parallel|kernels|serial|routine)", re.I | re.M),
    "-fopenmp": re.compile(
        r"^[ \t]*[!c*]\$omp\s+(declare\s*target|target(?!\s*(data|enter|exit|update)))", re.I | re.M
    ),
}


def obstacle(recipe: Recipe) -> str:
    """Why nothing can be linked for a device, if that is so."""
    if recipe.build_command:
        return "--build-command builds only for the host"
    return "" if shutil.which("nvptx-none-as") else f"that needs gfortran's nvptx back end; {Nvptx.how_to_get}"


def has_device_code(sources: Mapping[Path, Source], flag: str) -> bool:
    return any(_DEVICE_CODE[flag].search(source.text) for source in sources.values())


def link_for_device(
    originals: Mapping[Path, Source],
    generated: Mapping[Path, Source],
    headers: Mapping[Path, str],
    work: Path,
    recipe: Recipe,
    flag: str,
) -> list[Diagnostic]:
    """`flag` turns the directives on. A failure is only a warning if the original's own directives fail too."""
    recipe = replace(recipe, compiler=Nvptx(), flags=(flag, *recipe.flags))

    def complaints(name: str, sources: Mapping[Path, Source]) -> tuple[str, ...] | None:
        try:
            Program(name, work / f"{name}-nvptx", sources, recipe).build(headers)
        except Refusal as refusal:
            return refusal.diagnostics[0].notes or (refusal.diagnostics[0].message,)
        return None

    notes = complaints("transformed", {**originals, **generated})
    if notes is None:
        return []
    way_out = "declare for the device what its code uses; if only gfortran is at fault, pass --no-link"
    problem = Diagnostic("does-not-link", "the transformed program does not link for a GPU", None, way_out, notes)
    if complaints("original", originals) is None:
        raise Refusal(problem)
    return [replace(problem, message=f"{problem.message}, and neither does the original", severity="warning")]
