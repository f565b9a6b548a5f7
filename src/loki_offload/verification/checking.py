"""Runs the original and the transformed program in each way that can show a difference."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.verification.comparing import Comparison
from loki_offload.verification.emulation import Site
from loki_offload.verification.events import Events
from loki_offload.verification.libraries import ON_DEVICE
from loki_offload.verification.programs import Finished, Program

_LOOK = "`loki-transform explain` shows why each transfer was chosen; check the promises in the configuration"
_RACE = "look for a variable that should be private; if only the order of a sum has changed, pass --rtol"
_DEVICE = (
    "pass --rtol if only the last digits differ; fields need `transfers: directives` unless FIELD API is built for "
    "the device; `--device emulated` names the transfers that may be at fault"
)


@dataclass(frozen=True)
class Reference:
    """The original program. One that fails, or whose output cannot be compared, raises a Refusal."""

    program: Program
    comparison: Comparison

    def run(self, threads: str, **environment: str) -> Finished:
        done = self.program.run(threads, **environment)
        if done.status != 0:
            way_out = "it runs in a folder of its own: give its arguments and input with --run-command, or --timeout"
            message = f"the original program {done.ending}"
            raise Refusal(Diagnostic("original-fails", message, None, way_out, done.complaints()))
        if not any(line.strip() for _, line in self.comparison.lines(done.stdout)):
            way_out = "have it print its results, or print its output files in --run-command"
            raise Refusal(Diagnostic("original-fails", "the original program prints nothing to compare", None, way_out))
        return done

    def require_repeatable(self, expected: Finished, threads: str, **environment: str) -> None:
        again = self.run(threads, **environment)
        if difference := self.comparison.first_difference(expected.stdout, again.stdout):
            notes = (difference[0], difference[1], difference[2].replace("transformed:", "run again:  ", 1))
            way_out = "leave out lines such as timings with --ignore, or allow for rounding with --rtol"
            message = "the original program does not print the same when it is run again"
            raise Refusal(Diagnostic("original-fails", message, None, way_out, notes))


@dataclass(frozen=True)
class Checker:
    """Each check raises a Refusal that shows the first difference."""

    original: Program
    transformed: Program
    comparison: Comparison

    def check_transfers(self, sites: Sequence[Site], log: Path) -> list[Diagnostic]:
        """Run on one thread with separate device memory, and return warnings of what that left unchecked."""
        alone = {"OMP_THREAD_LIMIT": "1"}
        expected = self._reference.run("1", **alone)
        actual = self.transformed.run("1", LOKI_DEVICE_LOG=str(log), **alone)
        events = Events(log, sites)
        if fault := events.fault():
            raise Refusal(fault)
        if problem := self._problem(expected, actual, "with separate device memory", _LOOK):
            self._reference.require_repeatable(expected, "1", **alone)
            raise Refusal(replace(problem, notes=(*problem.notes, *events.suspects())))
        return events.warnings()

    def check_threads(self, count: int, nested: bool) -> None:
        """Run the outermost parallel loops on several threads and, if `nested`, then the loops within them."""
        for level, threads in [("blocks", f"{count},1"), ("columns", f"1,{count}")][: 1 + nested]:
            expected = self._reference.run(threads)
            actual = self.transformed.run(threads)
            how = f"with the {level} on {count} threads"
            problem = self._problem(expected, actual, how, _RACE)
            # The threads of the original mix its kernels' messages, which the output prints in the order of the blocks.
            if problem and self._problem(self._reference.run("1", OMP_THREAD_LIMIT="1"), actual, how, _RACE):
                self._reference.require_repeatable(expected, threads)
                raise Refusal(problem)

    def check_on_device(self) -> list[Diagnostic]:
        """Run on the device that the environment selects, from one thread, and warn if nothing ran there."""
        expected = self._reference.run("1")
        actual = self.transformed.run("1", **ON_DEVICE)
        if problem := self._problem(expected, actual, "on Intel's device", _DEVICE):
            self._reference.require_repeatable(expected, "1")
            raise Refusal(problem)
        if actual.launched:
            return []
        way_out = "run the program so that it reaches a driver; a --build-command needs -fopenmp-targets=spir64"
        return [Diagnostic("not-run", "no code ran on the device", None, way_out, (), "warning")]

    @property
    def _reference(self) -> Reference:
        return Reference(self.original, self.comparison)

    def _problem(self, expected: Finished, actual: Finished, how: str, way_out: str) -> Diagnostic | None:
        difference = self.comparison.first_difference(expected.stdout, actual.stdout)
        if actual.status != 0:
            message = f"the transformed program {actual.ending} {how}"
            return Diagnostic("results-differ", message, None, way_out, (*actual.complaints(), *difference))
        message = f"the results differ {how}"
        return Diagnostic("results-differ", message, None, way_out, tuple(difference)) if difference else None
