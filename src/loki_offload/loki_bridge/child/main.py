"""Reads a request, and writes a reply whatever happens."""

from __future__ import annotations

import gc
import json
import os
import sys
import sysconfig
import threading
import traceback
from pathlib import Path
from typing import Any

from .installation import TESTED, installation
from .progress import Progress


def main(folder: Path) -> None:
    request = json.loads((folder / "request.json").read_text(encoding="ascii"))
    progress = Progress(folder / "progress")
    reply: dict[str, Any] = {"files": {}, "warnings": []}
    threading.Thread(target=_end_with_parent, args=(os.dup(0),), daemon=True).start()
    # A pass that asks for input, or a debugger, must not wait for ever.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # Loki recurses once for each term of a sum.
    sys.setrecursionlimit(6000)
    _answer(request, reply, progress)
    reply["depends"] = [*reply.get("depends", ()), *_loaded_files()]
    (folder / "reply.json").write_text(json.dumps(reply), encoding="ascii")


def _answer(request: dict[str, Any], reply: dict[str, Any], progress: Progress) -> None:
    try:
        progress.at("start")
        found = installation()
        reply["depends"], request["tested"] = found["files"], found["version"] in TESTED
        if found["version"] and not (request["tested"] or request["allow_untested"]):
            reply["failure"] = {**progress.place, "error": found["version"], "tested": list(TESTED)}
            return
        gc.disable()  # importing makes no garbage
        from .job import run

        gc.enable()
        run(request, reply, progress)
    except BaseException as error:
        while error.__cause__:
            error = error.__cause__
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not frame.filename.startswith(("<", str(Path(__file__).parent)))]
        reply["failure"] = {
            **progress.place,
            "error": f"{type(error).__name__}: {error}".strip(": \n"),
            "frames": [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in own[-3:]],
        }
    gc.freeze()  # spares a last collection of all that Loki made


def _end_with_parent(pipe: int) -> None:
    """The parent holds the other end and never writes, so the read returns only when it is gone."""
    os.read(pipe, 1)
    os._exit(1)


def _loaded_files() -> list[str]:
    """The Python files that the reply may depend on: all but those of the standard library.

    Links are not followed, as one may come to lead to another installation.
    """
    standard = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib"))
    files = {name: vars(module).get("__file__") for name, module in list(sys.modules.items()) if module}
    libraries = set(getattr(sys.modules.get(f"{__package__}.job"), "LIBRARIES", ()))
    return sorted(
        {
            str(Path(file).absolute())
            for name, file in files.items()
            if isinstance(file, str)
            and Path(file).is_file()
            and ("-packages" in file or not file.startswith(standard))
            and (name not in libraries or name.partition(".")[0] in ("loki", "fparser", __package__))
        }
    )
