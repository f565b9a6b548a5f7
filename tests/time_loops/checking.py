"""Converts cases in batches, and compares each with its original on the emulated device."""

import tempfile
from itertools import groupby
from pathlib import Path

from column_kernels.programs import BuildFailure, build, output_of
from loki_offload import Offload, Refusal, Scc, SccField, transform_text
from loki_offload.analysis import Project
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.fortran import Source
from loki_offload.verification.emulation import emulate
from support.compiling import STAND_IN_MODULES, built_stand_in, stand_in_for
from support.toolchains import PLAIN
from time_loops.library import LIBRARY, UNSEEN

_EXPECTED_WARNINGS = ("leaves-device", "not-a-field")


def batches(cases, size):
    groups = [
        list(group) for _, group in groupby(sorted(cases, key=lambda case: case.variant), lambda case: case.variant)
    ]
    return [group[start : start + size] for group in groups for start in range(0, len(group), size)]


def failures_of(batch, spoil=None):
    """The cases that go wrong, each with how. `spoil` may change the generated text."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            return list(_differences(batch, Path(folder), spoil or (lambda text: text)))
    except (Refusal, BuildFailure) as problem:
        if len(batch) == 1:
            return [(batch[0], f"{type(problem).__name__}: {problem}")]
        return [*failures_of(batch[: len(batch) // 2], spoil), *failures_of(batch[len(batch) // 2 :], spoil)]


def converted(batch):
    """The files in build order, and the warnings."""
    pipeline, directive, transfers = batch[0].variant
    options = {"directive": directive, "resident_in": tuple(f"run_{case.tag}" for case in batch)}
    options |= {"field_group_types": ("state_type",), "transfers": transfers} if transfers else {}
    kind = Offload if pipeline == "offload" else SccField if transfers else Scc
    files = _sources(batch)
    result = transform_text(kind(**options), stand_in_for(files) | files, _drivers(batch), disable=STAND_IN_MODULES)
    added = {name: text for name, text in result.files.items() if name not in files and "stand-in" not in name}
    return added | {name: result.files.get(name, text) for name, text in files.items()}, result.warnings


def _sources(batch):
    return LIBRARY | {f"loop_{case.tag}.F90": case.text for case in batch}


def _drivers(batch):
    return [driver for case in batch for driver in case.drivers]


def _main(batch):
    uses = [f"  use loop_{case.tag}, only: case_{case.tag}" for case in batch]
    calls = [f"  if (tag == '{case.tag}') call case_{case.tag}()" for case in batch]
    lines = ["program main", *uses, "  character(len=20) :: tag", "  call get_command_argument(1, tag)", *calls, "end"]
    return {"main.F90": "\n".join(lines)}


def _emulated(files, batch):
    sources = Sources(
        [Source.from_text(name, text) for name, text in (stand_in_for(files) | files).items() if name.endswith(".F90")]
    )
    selection = Selection.of_drivers(_drivers(batch), disable=(*STAND_IN_MODULES, "loki_*"))
    emulation = emulate(Project(sources, selection))
    return files | {str(path): source.text for path, source in emulation.files.items() if str(path) in files}


def _differences(batch, folder, spoil):
    def built(name, files, *flags):
        (folder / name).mkdir()
        # The whole archive is linked, as it comes before the program on the command line.
        linked = [f"-I{library}", "-Wl,--whole-archive", str(library / "stand-in.a"), "-Wl,--no-whole-archive"]
        return build(files | UNSEEN | _main(batch), folder / name, ["-fallow-argument-mismatch", *linked, *flags])

    library = built_stand_in(PLAIN)
    files, warnings = converted(batch)
    files = {name: spoil(text) for name, text in files.items()}
    original = built("original", _sources(batch))
    emulated = built("emulated", _emulated(files, batch), "-fopenmp")
    for case in batch:
        expected, problem = output_of(original, case)
        printed, crash = output_of(emulated, case, OMP_THREAD_LIMIT="1", LOKI_DEVICE_LOG=str(folder / "log"))
        own = (each for each in warnings if each.location and each.location.path.name == f"loop_{case.tag}.F90")
        if problem or "NaN" in expected:
            yield case, f"invalid case: {problem}"
        elif crash or printed != expected:
            yield case, crash or "wrong result"
        elif warning := next((each for each in own if each.code not in _EXPECTED_WARNINGS), None):
            yield case, str(warning)
