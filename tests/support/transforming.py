"""Transforms Fortran given as text, and compares the result with the original by running both."""

import functools
from dataclasses import dataclass

import pytest

from loki_offload.api import Result
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.passes.transformation import flattened
from support.compiling import STAND_IN_MODULES, TESTS, Run, run_fortran, stand_in_for
from support.emulating import run_emulated
from support.replaying import built_twice
from support.toolchains import PLAIN


@dataclass(frozen=True)
class Checked:
    """The whole transformed program, the warnings, and its run with the last toolchain."""

    files: dict[str, str]
    warnings: tuple[Diagnostic, ...]
    run: Run


def read_files(folder):
    """The Fortran files and headers under a folder."""
    paths = (path for path in sorted(folder.rglob("*")) if path.suffix.lower() in (".f90", ".f", ".h", ".inc"))
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


def case_files(name):
    """The sources of a conformance case."""
    return read_files(TESTS / "conformance" / "cases" / name)


def transformed(pipeline, files, drivers=("driver",), *, disable=(), **options):
    """The whole program after a pipeline, unchanged files included. Options are those of `transform_text`."""
    hidden = stand_in_for(files)
    result = built_twice(pipeline, {**hidden, **files}, drivers, disable=(*disable, *STAND_IN_MODULES), **options)
    written = {name: text for name, text in result.files.items() if hidden.get(name) != text}
    assert not written.keys() & hidden.keys(), "the pipeline changed the stand-in"
    return Result({**files, **written}, result.warnings)


def assert_same(
    pipeline, files, drivers=("driver",), *, toolchains=(PLAIN,), emulate=False, flags=(), args=(), **options
):
    """Check that with each toolchain the transformed program prints what the original does with that compiler.

    With `emulate`, it is run as `loki-transform verify` does in the place of PLAIN: with separate device memory, and
    with gangs and vector lanes on several threads.
    """
    result = transformed(pipeline, files, drivers, **options)
    for toolchain in toolchains:
        serial = PLAIN if toolchain.compiler == PLAIN.compiler else toolchain
        expected = _printed_by(tuple(files.items()), serial, tuple(flags), tuple(args))
        assert expected.strip(), "the original prints nothing, so there is nothing to compare"
        if emulate and toolchain is PLAIN:
            promised = any(getattr(step, "present_on_device", False) for step, _ in flattened(pipeline))
            disable = options.get("disable", ())
            runs = run_emulated(result.files, drivers, promised=promised, disable=disable, flags=flags, args=args)
        else:
            runs = {toolchain.name: run_fortran(result.files, toolchain, flags=flags, args=args)}
        changed = "\n".join(text for name, text in result.files.items() if files.get(name) != text)
        for how, run in runs.items():
            problem = f"the results changed ({how}).\n{run.stderr}\nGenerated code:\n{changed}"
            assert (run.stdout, run.status) == (expected, 0), problem
    return Checked(result.files, result.warnings, run)


def refusal_of(pipeline, files, drivers=("driver",), **options):
    """The first error of a transformation that must be refused."""
    with pytest.raises(Refusal) as caught:
        transformed(pipeline, files, drivers, **options)
    return next(each for each in caught.value.diagnostics if each.severity == "error")


@functools.cache
def _printed_by(files, toolchain, flags, args):
    return run_fortran(dict(files), toolchain, flags=flags, args=args, threads=1).stdout
