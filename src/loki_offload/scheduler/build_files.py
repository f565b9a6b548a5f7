"""The depfile and the call graph that a run writes beside its main outputs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from loki_offload.diagnostics import Diagnostic, Location, Refusal
from loki_offload.scheduler.request import Request
from loki_offload.scheduler.writing import Output

if TYPE_CHECKING:
    from loki_offload.scheduler.modes import Products


def build_files(
    request: Request, products: Products, outputs: Sequence[Output], inputs: Iterable[Path], warnings: list[Diagnostic]
) -> list[Output]:
    """Those that the request asks for. The depfile says that `outputs` depend on `inputs`."""
    files = []
    if request.callgraph:
        from loki_offload.scheduler.call_graph import call_graph_files

        projects = {mode: outcome.before for mode, outcome in products.outcomes.items()}
        files += call_graph_files(request.callgraph, projects, warnings)
    if request.depfile:
        text = depfile_text([output.path for output in outputs], inputs, request.depfile_target)
        files.append(Output(request.depfile, os.fsencode(text)))
    return files


def depfile_text(outputs: Sequence[Path], inputs: Iterable[Path], target: Path | None = None) -> str:
    """One rule in Make's syntax, with a path a line. A target that is a mere stamp depends on the outputs too."""
    written, needed = [path.absolute() for path in outputs], [path.absolute() for path in inputs]
    targets = [target.absolute()] if target else written
    if target and os.path.realpath(target) not in map(os.path.realpath, written):
        needed += written
    if not targets:
        return ""
    return " \\\n  ".join([" ".join(map(_escaped, targets)) + ":", *map(_escaped, needed)]) + "\n"


def _escaped(path: Path) -> str:
    if re.search(r"[\t\r\n\\]", str(path)):
        message = "a depfile cannot hold a path with a tab, a line break or a backslash"
        raise Refusal(Diagnostic("unusable-name", message, Location(path), "rename the file or folder"))
    return re.sub(r"[ #:]", r"\\\g<0>", str(path)).replace("$", "$$")
