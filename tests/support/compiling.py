"""Compiles and runs Fortran given as text."""

import functools
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePath

import pytest

from loki_offload.fortran.source import SUFFIXES
from loki_offload.verification.build_order import in_module_order
from support.toolchains import PLAIN

TESTS = Path(__file__).resolve().parents[1]
STAND_IN = TESTS / "conformance" / "support"
STAND_IN_MODULES = ("field_module", "field_factory_module", "sample_mod")
_CACHE = TESTS.parent / "build" / "stand-in"


@dataclass(frozen=True)
class Run:
    """What a program printed. The bytes are those that the FIELD API stand-in counted."""

    stdout: str
    stderr: str
    status: int

    @property
    def bytes_to_device(self):
        return self._count("bytes_to_device")

    @property
    def bytes_to_host(self):
        return self._count("bytes_to_host")

    def _count(self, name):
        return int(re.search(rf"{name}=(\d+)", self.stderr).group(1))


def run_fortran(files, toolchain=PLAIN, *, flags=(), args=(), threads=4, env=None, check=True):
    """Build and run a program. With `check`, the test fails unless it ends with status 0."""
    with tempfile.TemporaryDirectory() as folder:
        program = compile_fortran(files, toolchain, flags=flags, folder=Path(folder))
        run = run_program(program, args, threads, {**toolchain.environment(program.parent), **(env or {})})
    if check and run.status:
        pytest.fail(f"the {toolchain} program ended with status {run.status}:\n{run.stderr}", pytrace=False)
    return run


def run_program(program, args=(), threads=4, env=None):
    settings = {"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "passive"}
    done = _execute([program, *map(str, args)], program.parent, {**os.environ, **settings, **(env or {})})
    return Run(done.stdout, done.stderr, done.returncode)


def compile_fortran(files, toolchain=PLAIN, *, flags=(), folder=None, link=True):
    """Compile in module order, and return the program if it is linked in a given folder.

    The FIELD API stand-in, `state_mod` and `sample_mod` are there for every program that uses one of their modules
    without defining it.
    """
    if folder is None:
        with tempfile.TemporaryDirectory() as scratch:
            compile_fortran(files, toolchain, flags=flags, folder=Path(scratch), link=link)
        return None
    libraries = []
    if stand_in_for(files):
        library = built_stand_in(toolchain)
        flags, libraries = (*flags, f"-I{library}"), [str(library / "stand-in.a")]
    objects = _compile(files, toolchain, flags, folder)
    if not link:
        return None
    _must_succeed(
        [toolchain.compiler, *toolchain.flags, *flags, *objects, *libraries, "-o", "program"], folder, toolchain
    )
    return folder / "program"


@functools.cache
def stand_in_files():
    return {str(path.relative_to(STAND_IN)): path.read_text() for path in sorted(STAND_IN.rglob("*.*"))}


def stand_in_for(files):
    """The sources of the stand-in, if a program needs them."""
    text = "\n".join(files.values()).lower()
    modules = ("parkind1", "field_module", "field_factory_module", "state_mod", "sample_mod")
    named = (name for name in modules if re.search(rf"\b{name}\b", text))
    needed = any(not re.search(rf"^\s*module\s+{name}\b", text, re.M) for name in named)
    return {f"stand-in/{name}": source for name, source in stand_in_files().items()} if needed else {}


def _compile(files, toolchain, flags, folder):
    texts = {PurePath(name): text for name, text in files.items()}
    for path, text in texts.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode("utf-8", "surrogateescape"))
    sources = {path: text for path, text in texts.items() if path.suffix.lower() in SUFFIXES}
    includes = [f"-I{parent}" for parent in sorted({path.parent for path in texts})]
    objects = []
    for number, path in enumerate(in_module_order(sources, texts)):
        objects.append(f"{number}-{path.stem}.o")
        command = [toolchain.compiler, *toolchain.flags, *flags, *includes, "-c", str(path), "-o", objects[-1]]
        _must_succeed(command, folder, toolchain, sources[path])
    return objects


@functools.cache
def built_stand_in(toolchain):
    """Built once for each compiler and kept between runs, under a name made from all that goes into it."""
    with tempfile.TemporaryDirectory() as scratch:
        version = _must_succeed([toolchain.compiler, "--version"], Path(scratch), toolchain)
    library = _CACHE / hashlib.sha256(repr((version, toolchain, stand_in_files())).encode()).hexdigest()[:16]
    if not library.is_dir():
        _CACHE.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=_CACHE))
        objects = _compile(stand_in_files(), toolchain, (), draft)
        _must_succeed(["ar", "rcs", "stand-in.a", *objects], draft, toolchain)
        try:
            draft.rename(library)
        except OSError:  # another test process was first
            shutil.rmtree(draft)
    return library


def _execute(command, folder, env):
    return subprocess.run(
        command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=600
    )


def _must_succeed(command, folder, toolchain, source=""):
    done = _execute(command, folder, {**os.environ, **toolchain.environment(folder)})
    if done.returncode:
        listing = "\n".join(f"{number:4} {line}" for number, line in enumerate(source.splitlines()[:400], 1))
        pytest.fail(f"{' '.join(command)}\n{done.stderr}\n{listing}", pytrace=False)
    return done.stdout
