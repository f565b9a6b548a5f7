"""Runs a program with offload directives on the emulated device of `loki-transform verify`."""

import tempfile
from dataclasses import replace
from pathlib import Path

from loki_offload.analysis import Project
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.fortran.source import SUFFIXES, Source
from loki_offload.verification.emulation import emulate
from loki_offload.verification.events import Events
from support.compiling import STAND_IN_MODULES, compile_fortran, run_program, stand_in_for
from support.toolchains import OPENMP


def run_emulated(files, drivers=("driver",), *, promised=False, disable=(), flags=(), args=()):
    """The runs with "blocks" and with "columns" on several threads, and with separate device "memory".

    They may have failed. What the device noticed is at the end of the last one's `stderr`.
    """
    given = [Source.from_text(name, text) for name, text in {**stand_in_for(files), **files}.items()]
    units = [source for source in given if source.path.suffix.lower() in SUFFIXES]
    sources = Sources(units, headers=[source for source in given if source not in units])
    selection = Selection.of_drivers(drivers, disable=(*disable, *STAND_IN_MODULES))
    emulation = emulate(Project(sources, selection), promised=promised)
    rewritten = {str(path): source.text for path, source in emulation.files.items() if str(path) in files}
    flags = (*flags, "-fopenacc") if emulation.openacc else flags
    with tempfile.TemporaryDirectory() as folder:
        program, log = compile_fortran(files | rewritten, OPENMP, flags=flags, folder=Path(folder)), Path(folder, "log")
        runs = {"blocks": run_program(program, args, "4,1"), "columns": run_program(program, args, "1,4")}
        run = run_program(program, args, 1, {"LOKI_DEVICE_LOG": str(log), "OMP_THREAD_LIMIT": "1"})
        events = Events(log, emulation.sites)
    noticed = "\n".join(map(str, filter(None, [events.fault(), *events.suspects()])))
    return {**runs, "memory": replace(run, stderr=run.stderr + noticed)}
