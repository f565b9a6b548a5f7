"""Lays out, builds and runs one version of a program."""

from __future__ import annotations

import os
import re
import resource
import shlex
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from loki_offload.diagnostics import Diagnostic, Location, Refusal
from loki_offload.fortran import Source
from loki_offload.verification import libraries
from loki_offload.verification.build_order import in_module_order
from loki_offload.verification.compilers import Compiler, Gfortran

_PROGRAM = re.compile(r"^\ufeff?[ \t]*program[ \t]+(\w+)", re.I | re.M)
_NOT_COPIED = (".git", ".verify", ".tune")
_OPENACC = re.compile(r"^[ \t]*use\b[^\n!]*\bopenacc\b", re.I | re.M)


@dataclass(frozen=True)
class Recipe:
    """How to build and run. Without `build_command`, `compiler` builds the sources, with `main` as the program."""

    root: Path
    build_command: str = ""
    run_command: str = "./program"
    flags: tuple[str, ...] = ()
    main: str = ""
    timeout: float = 600.0
    compiler: Compiler = field(default_factory=Gfortran)


class Finished(NamedTuple):
    """`status` is None if it was stopped for taking too long. `launched` says that a real device logged a launch."""

    status: int | None
    stdout: str
    stderr: str
    launched: bool = False

    @property
    def ending(self) -> str:
        if self.status is None:
            return "did not end in time"
        return f"ended with status {self.status}" if self.status >= 0 else f"died: {signal.strsignal(-self.status)}"

    def complaints(self, count: int = 12) -> tuple[str, ...]:
        """The end of its error output, or the part from just before the first error, without backtraces."""
        lines = [line for line in (self.stderr or self.stdout).splitlines() if line.strip()]
        lines = [line for line in lines if not re.match(r"#\d+ |\s+at |.*Backtrace", line)]
        first = next((index for index, line in enumerate(lines) if re.search("error", line, re.I)), len(lines))
        start = max(0, min(first - 4, len(lines) - count))
        return tuple(lines[start : start + count])


class Program:
    """`sources` are by the path of the file that each stands for, or would stand beside."""

    def __init__(self, variant: str, folder: Path, sources: Mapping[Path, Source], recipe: Recipe) -> None:
        self.variant, self.folder, self._recipe = variant, folder, recipe
        self._sources = {Path(os.path.abspath(path)): source for path, source in sources.items()}  # noqa: PTH100

    def build(self, headers: Mapping[Path, str], openacc: bool = False) -> None:
        self.folder.mkdir(parents=True)
        if self._recipe.build_command:
            self._copy_project()
        places = {path: self._write(path, source) for path, source in self._sources.items()}
        if self._recipe.build_command:
            new = shlex.join(str(place) for path, place in places.items() if not path.exists())
            done = self._execute(self._recipe.build_command, {"LOKI_NEW_SOURCES": new})
        else:
            done = self._execute(self._compile_command(places, headers, openacc), {})
        if done.status != 0:
            way_out = "check the sources and --fflags, or give your own --build-command"
            if self.variant != "original":
                way_out = "pass --build DIR and look in DIR/.verify; if the original builds, a pass is likely at fault"
            message = f"the build of the {self.variant} program {done.ending}"
            raise Refusal(Diagnostic("build-failed", message, None, way_out, done.complaints()))

    def run(self, threads: str, **environment: str) -> Finished:
        settings = {"OMP_NUM_THREADS": threads, "OMP_DYNAMIC": "false", "OMP_WAIT_POLICY": "passive", **environment}
        status, stdout, stderr, _ = self._execute(self._recipe.run_command, libraries.settings() | settings)
        launched = libraries.shows_launch(stdout) or libraries.shows_launch(stderr)
        return Finished(status, libraries.without_messages(stdout), libraries.without_messages(stderr), launched)

    def _compile_command(self, places: Mapping[Path, Path], headers: Mapping[Path, str], openacc: bool) -> list[str]:
        compiler = self._recipe.compiler
        if not shutil.which(compiler.name):
            way_out = f"{compiler.how_to_get}, or give your own --build-command"
            raise Refusal(Diagnostic("no-compiler", f"cannot find {compiler.name}", None, way_out))
        texts = {path: source.text for path, source in self._sources.items()}
        for path in _other_programs(texts, self._recipe.main):
            del texts[path]
        flags = [*compiler.flags, *(compiler.offloading if self.variant != "original" else ())]
        if compiler.takes_both_models and (openacc or any(map(_OPENACC.search, texts.values()))):
            # A use of its library needs only the macro, and the compiler may not know all the directives.
            flags.append("-fopenacc" if openacc else "-D_OPENACC=201711")
        # Beside the copies are no headers. The folder of the new module files has to come before any with old ones.
        folders = dict.fromkeys([self.folder, *(path.absolute().parent for path in (*texts, *headers))])
        flags += [*(f"-I{folder}" for folder in folders), *self._recipe.flags]
        command = [compiler.name]
        for path in in_module_order(texts, headers):
            command += compiler.arguments(self.folder, places[path], self._sources[path].fixed_form)
        return [*command, *flags, "-o", "program"]

    def _copy_project(self) -> None:
        work = self.folder.parent.resolve()
        if not self._recipe.root.is_dir():
            way_out = "give --root a folder that holds all the sources"
            raise Refusal(Diagnostic("outside-root", "this is not a folder", Location(self._recipe.root), way_out))

        def left_out(folder: str, names: list[str]) -> list[str]:
            return [name for name in names if name in _NOT_COPIED or Path(folder, name).resolve() == work]

        shutil.copytree(self._recipe.root, self.folder, symlinks=True, ignore=left_out, dirs_exist_ok=True)

    def _write(self, path: Path, source: Source) -> Path:
        """Put a source in its place in the copy, and return that place. Nothing is written through a link."""
        root = self._recipe.root
        place = path.relative_to(root) if path.is_relative_to(root) else None
        if place is None or not (self.folder / place).parent.resolve().is_relative_to(self.folder.resolve()):
            if path.is_file() and path.read_bytes() == source.encode() and self._recipe.build_command:
                return path
            way_out = "give --root a folder that holds all the sources, and not by way of a link"
            raise Refusal(Diagnostic("outside-root", f"this source is not in {root}", Location(path), way_out))
        target = self.folder / place
        if not (target.is_file() and target.read_bytes() == source.encode()):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            target.write_bytes(source.encode())
        return place

    def _execute(self, command: str | Sequence[str], settings: Mapping[str, str]) -> Finished:
        """A string is for the shell. Whatever the command starts is ended with it."""
        with subprocess.Popen(
            command,
            shell=isinstance(command, str),
            cwd=self.folder,
            env={**os.environ, "LOKI_VARIANT": self.variant, "LOKI_DEVICE_LOG": "", **settings},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="backslashreplace",
            start_new_session=True,
            preexec_fn=_raise_stack_limit,
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=self._recipe.timeout)
                return Finished(process.returncode, stdout, stderr)
            except subprocess.TimeoutExpired:
                return Finished(None, "", "")
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def _raise_stack_limit() -> None:
    """With OpenMP, gfortran puts all local arrays on the stack."""
    _, most = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (most, most))


def _other_programs(texts: Mapping[Path, str], main: str) -> list[Path]:
    names = {path: found.group(1).lower() for path, text in texts.items() if (found := _PROGRAM.search(text))}
    others = [path for path, name in names.items() if main and name != main.lower()]
    if len(names) - len(others) != 1:
        listed = ", ".join(f"`{name}` in {path.name}" for path, name in names.items()) or "none"
        message = f"the sources need one main program{f' named `{main}`' if main else ''}; they have {listed}"
        way_out = "add a --source that has one, choose one with --main NAME, or give your own --build-command"
        raise Refusal(Diagnostic("no-main-program", message, None, way_out))
    return others
