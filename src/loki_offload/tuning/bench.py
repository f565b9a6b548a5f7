"""Converts, builds and runs candidates, and compares each run with the original's."""

from __future__ import annotations

import math
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran import Source
from loki_offload.hashing import fingerprint
from loki_offload.scheduler.conversion import transform
from loki_offload.scheduler.request import Request
from loki_offload.tuning.configuring import Pipelines
from loki_offload.tuning.devices import Device
from loki_offload.tuning.journal import Journal, Trial
from loki_offload.tuning.space import filled
from loki_offload.verification.checking import Reference
from loki_offload.verification.comparing import Comparison, only_number
from loki_offload.verification.contents import generated_files, included_files
from loki_offload.verification.programs import Finished, Program, Recipe

_ORIGINAL = "original"


class OutOfTime(Exception):
    """The budget is spent."""


@dataclass(frozen=True)
class Method:
    """How a candidate is judged. Without a `measure`, its figure is the time of the whole run."""

    recipe: Recipe
    device: Device
    comparison: Comparison
    measure: re.Pattern[str] | None
    threads: str

    def key(self, sources: Sources) -> str:
        """Figures that were taken under one key can be compared."""
        recipe, how = {**vars(self.recipe), "compiler": type(self.recipe.compiler)}, self.comparison
        patterns = [each and each.pattern for each in (self.measure, *how.ignore)]
        settings = (recipe, how.relative, how.absolute, patterns, self.threads)
        return fingerprint(repr(settings), _key_of(sources.originals), *included_files(sources).values())


@dataclass
class Bench:
    """Every result goes into the journal at once. A method raises OutOfTime rather than pass the deadline."""

    request: Request
    pipelines: Pipelines
    sources: Sources
    method: Method
    journal: Journal
    deadline: float
    warn: Callable[[Iterable[Diagnostic]], None]

    def __post_init__(self) -> None:
        self._findings = self.journal.findings
        self._programs: dict[tuple[tuple[str, str], ...], str | Diagnostic] = {}
        self._is_repeatable = False

    def take_reference(self, commands: Iterable[str]) -> None:
        """Run the original with the first of these commands that suits it. Raises a Refusal if none does."""
        if self._findings.builds.get(_ORIGINAL) is None:
            self._build(_ORIGINAL, {})
            self._findings.builds[_ORIGINAL] = ()
            self.journal.save()
        refusals: list[Refusal] = []
        for command in commands:
            if self._findings.reference:
                return
            try:
                reference = Reference(self._program(_ORIGINAL, command), self.method.comparison)
                self._findings.reference = command, reference.run(self.method.threads).stdout
                self.journal.save()
            except Refusal as refusal:
                self._time_left()
                refusals.append(refusal)
        if not self._findings.reference:
            raise refusals[0]

    def trial_for(self, settings: Mapping[str, str]) -> Trial:
        """That of a candidate, built and ready to run unless it has failed."""
        self._time_left()
        options = tuple((name, value) for name, value in settings.items() if self.pipelines.has(name))
        if options not in self._programs:
            try:
                self._programs[options] = self._made(dict(options))
            except Refusal as refusal:
                self._programs[options] = next(each for each in refusal.diagnostics if each.severity == "error")
        program = self._programs[options]
        if isinstance(program, Diagnostic):
            return Trial(failure="its conversion was refused", details=tuple(str(program).splitlines()))
        command = filled(self.method.recipe.run_command, settings)
        trial = self._findings.trials.setdefault(fingerprint(program, command), Trial(program, command))
        if lines := self._findings.builds[program]:
            trial.failure, trial.details = lines[0], lines[1:]
        return trial

    def run(self, trial: Trial) -> None:
        """Add a figure to a trial, or else the reason why it is out."""
        device = self.method.device
        if device.logging and not trial.figures:  # a run of its own, as the log takes time
            done, _ = self._checked_run(trial, device.logging)
            if not (trial.failure or done.launched):
                trial.failure = "no code ran on the device"
        if not trial.failure:
            done, seconds = self._checked_run(trial, {})
            if not trial.failure:
                _record(trial, self.method.measure, done, seconds)
        self.journal.save()

    def _made(self, options: Mapping[str, str]) -> str:
        """The key of the program that these options give."""
        path = self.journal.folder / "candidate.yaml"
        path.write_text(self.pipelines.extended(options, path), "utf-8")
        conversion = transform(replace(self.request, config=path))
        if not any(isinstance(each, str) for each in self._programs.values()):
            self.warn(each for each in conversion.warnings if not (each.location and each.location.path == path))
        generated = generated_files(conversion)
        key = _key_of(generated)
        if key not in self._findings.builds or not (self.journal.folder / key).is_dir():
            try:
                self._build(key, generated)
                self._findings.builds[key] = ()
            except Refusal as refusal:
                (problem,) = refusal.diagnostics
                self._findings.builds[key] = (problem.message, *problem.notes)
            self.journal.save()
        return key

    def _build(self, key: str, generated: Mapping[Path, Source]) -> None:
        folder = self.journal.folder / key
        shutil.rmtree(folder, ignore_errors=True)  # what an interrupted build has left
        try:
            self.method.device.build(folder, self.sources, generated, self._recipe(""))
        except Refusal:
            self._time_left()
            raise

    def _checked_run(self, trial: Trial, environment: Mapping[str, str]) -> tuple[Finished, float]:
        program, start = self._program(trial.program, trial.command), time.perf_counter()
        waiting = {"OMP_WAIT_POLICY": os.environ["OMP_WAIT_POLICY"]} if "OMP_WAIT_POLICY" in os.environ else {}
        done = program.run(self.method.threads, **waiting, **{**self.method.device.insisting, **environment})
        seconds = time.perf_counter() - start
        assert self._findings.reference
        if done.status is None:
            self._time_left()  # it may have been the budget that ended it
        if done.status != 0:
            trial.failure, trial.details = f"it {done.ending}", done.complaints(4)
        elif difference := self.method.comparison.first_difference(self._findings.reference[1], done.stdout):
            self._require_repeatable(*self._findings.reference)
            trial.failure, trial.details = "its results differ", tuple(difference)
        return done, seconds

    def _require_repeatable(self, command: str, output: str) -> None:
        """Or else every candidate would be blamed for a time that the program prints."""
        if not self._is_repeatable:
            reference = Reference(self._program(_ORIGINAL, command), self.method.comparison)
            try:
                reference.require_repeatable(Finished(0, output, ""), self.method.threads)
            except Refusal:
                self._time_left()
                raise
            self._is_repeatable = True

    def _program(self, key: str, command: str) -> Program:
        """One that has been built."""
        return Program(key if key == _ORIGINAL else "transformed", self.journal.folder / key, {}, self._recipe(command))

    def _recipe(self, command: str) -> Recipe:
        recipe = self.method.recipe
        return replace(recipe, run_command=command, timeout=min(recipe.timeout, self._time_left()))

    def _time_left(self) -> float:
        if (seconds := self.deadline - time.monotonic()) <= 0:
            raise OutOfTime
        return seconds


def _key_of(files: Mapping[Path, Source]) -> str:
    return fingerprint(*(part for path in sorted(files) for part in (os.fspath(path), files[path].encode())))[:12]


def _record(trial: Trial, measure: re.Pattern[str] | None, done: Finished, seconds: float) -> None:
    """A pattern's figure is in its first group, or else in all that it matches. The last line that matches counts."""
    if measure is None:
        trial.figures.append(seconds)
        return
    lines = reversed([*done.stderr.splitlines(), *done.stdout.splitlines()])
    found = next(filter(None, map(measure.search, lines)), None)
    picked = (found and found[min(1, measure.groups)]) or ""
    if (figure := only_number(picked)) is not None and math.isfinite(figure):
        trial.figures.append(figure)
    elif found:
        trial.failure = f"--measure picks `{picked.strip()}`, which is not one plain number"
    else:
        trial.failure = "--measure matches no line of its output"
