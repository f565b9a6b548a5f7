"""Converts cases in batches, and finds those that `scc` gets wrong."""

import tempfile
import traceback
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

from column_kernels.cases import Case
from column_kernels.programs import KINDS, BuildFailure, build, main_program, output_of
from column_kernels.units import Dependence
from loki_offload import Refusal, Scc, transform_text
from loki_offload.analysis import Project
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.fortran import Source
from loki_offload.verification.emulation import emulate


@dataclass(frozen=True)
class Failure:
    """`kind` stays the same while a case is reduced."""

    case: Case
    kind: str
    detail: str


class _Stopped(Exception):
    """A batch can go no further. `blamed` has the kind and detail by file, as far as files are named."""

    def __init__(self, blamed, kind, detail):
        self.blamed, self.kind, self.detail = blamed, kind, detail


def batches(cases, size):
    """Cases that can be converted together. Those that should be refused are kept from stopping the others."""

    def key(case):
        return case.variant, case.dependence is Dependence.BLOCKS

    groups = [list(group) for _, group in groupby(sorted(cases, key=key), key)]
    return [group[start : start + size] for group in groups for start in range(0, len(group), size)]


def failures_of(batch):
    """Convert a batch once, build it as it was, as generated and for the emulated device, and run each case."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for accepted, (files, emulated, warnings) in _surviving(batch, _conversion, found):
            for built, programs in _surviving(accepted, partial(_programs, files, emulated, folder), found):
                found += filter(None, (_difference(case, *programs) or _warning(case, warnings) for case in built))
    return [failure for failure in found if not _is_due(failure)]


def converted(batch):
    """All files but the main program after `scc`, in build order, and the warnings."""
    directive, vector_loop = batch[0].variant
    files = _sources(batch)
    result = transform_text(Scc(directive=directive, vector_loop=vector_loop), files, _drivers(batch))
    added = {name: text for name, text in result.files.items() if name not in files}
    return added | files | result.files, result.warnings


def _surviving(batch, step, failures):
    """Yield cases with what a step makes of them. If it stops, go on without those it names, or else with each half."""
    if not batch:
        return
    try:
        result = step(batch)
    except _Stopped as stopped:
        blamed = stopped.blamed
        causes = {case.tag: blamed[name] for case in batch for name in reversed(case.files) if name in blamed}
        if len(batch) == 1:
            causes.setdefault(batch[0].tag, (stopped.kind, stopped.detail))
    else:
        yield batch, result
        return
    failures += [Failure(case, *causes[case.tag]) for case in batch if case.tag in causes]
    rest, half = [case for case in batch if case.tag not in causes], len(batch) // 2
    for part in [rest] if causes else [rest[:half], rest[half:]]:
        yield from _surviving(part, step, failures)


def _is_due(failure):
    return failure.case.dependence is Dependence.BLOCKS and failure.kind == "refused[block-dependence]"


def _sources(batch):
    return KINDS | {name: text for case in batch for name, text in case.files.items()}


def _drivers(batch):
    return [f"driver_{case.tag}" for case in batch]


def _conversion(batch):
    try:
        files, warnings = converted(batch)
        return files, _emulated(files, batch), warnings
    except Refusal as refusal:
        errors = [problem for problem in refusal.diagnostics if problem.severity == "error"]
        blamed = {_file_of(error): (f"refused[{error.code}]", _told(error)) for error in reversed(errors)}
        raise _Stopped(blamed, *blamed[_file_of(errors[0])]) from None
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise _Stopped({}, "internal error", f"{error!r} at {Path(frame.filename).name}:{frame.lineno}") from None


def _emulated(files, batch):
    """The emulated device is appended to the first driver's file. Here it gets its own, as that case may be dropped."""
    sources = Sources([Source.from_text(name, text) for name, text in files.items()])
    emulation = emulate(Project(sources, Selection.of_drivers(_drivers(batch))))
    parts = {str(path): source.text.partition("module loki_device_state") for path, source in emulation.files.items()}
    device = "".join(start + rest for _, start, rest in parts.values())
    return {"device.F90": device} | files | {name: text for name, (text, _, _) in parts.items()}


def _programs(files, emulated, folder, batch):
    def built(texts, flags, kind):
        wanted = {name: text for name, text in texts.items() if name in sources or not name[-5].isdigit()}
        try:
            return build(wanted | main_program(batch), Path(tempfile.mkdtemp(dir=folder)), flags)
        except BuildFailure as failure:
            errors = {name: (kind, message) for name, message in failure.errors.items()}
            raise _Stopped(errors, kind, str(failure)) from None

    sources = _sources(batch)
    generated = built(files, [f"-f{batch[0].variant[0]}"], "does not build")
    original = built(sources, [], "invalid case")
    return original, generated, built(emulated, ["-fopenmp", "-fcheck=bounds"], "cannot be emulated")


def _difference(case, original, generated, emulated):
    expected, problem = output_of(original, case)
    if problem or "NaN" in expected:
        return Failure(case, "invalid case", problem or "it reads what it has not set")
    runs = {
        "with separate device memory": (emulated, {"OMP_THREAD_LIMIT": "1", "LOKI_DEVICE_LOG": f"{emulated}.log"}),
        "with blocks on threads": (emulated, {"OMP_NUM_THREADS": "3,1"}),
        "with columns on threads": (emulated, {"OMP_NUM_THREADS": "1,4"}),
        "as generated": (generated, {"OMP_NUM_THREADS": "3"}),
    }
    for how, (program, variables) in runs.items():
        printed, problem = output_of(program, case, **variables)
        if problem:
            return Failure(case, "crash", f"{how}, {problem}")
        if printed != expected:
            return Failure(case, "wrong result", how)
    return None


def _warning(case, warnings):
    own = [warning for warning in warnings if _file_of(warning) in case.files]
    is_undue = own and case.dependence is Dependence.NONE
    return Failure(case, f"warned[{own[0].code}]", _told(own[0])) if is_undue else None


def _file_of(diagnostic):
    return diagnostic.location.path.name if diagnostic.location else ""


def _told(diagnostic):
    return f"{diagnostic.message}: {diagnostic.location.text.strip() if diagnostic.location else ''}"
