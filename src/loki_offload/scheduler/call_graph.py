"""The call tree as a Graphviz graph, and its rendering."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from loki_offload.analysis.project import Project
from loki_offload.diagnostics import Diagnostic, Location
from loki_offload.scheduler.writing import Output

_FILLS = {"driver": "#f6d8a8", "kernel": "#cfe3f5"}
_OTHER_FILL = "#eeeeee"


def call_graph_files(path: Path, projects: Mapping[str, Project], warnings: list[Diagnostic]) -> list[Output]:
    """The graph at `path` and, if Graphviz can draw it, `<path>.pdf`."""
    graph = Output(path, graph_text(projects).encode("utf-8", "replace"))
    picture = path.parent / f"{path.name}.pdf"
    with suppress(OSError):  # a build asks again at each plan, and drawing can take longer than planning
        if path.read_bytes() == graph.data:
            return [graph, Output(picture, picture.read_bytes())]
    cause = "Graphviz's `dot` is not on the PATH"
    if program := shutil.which("dot"):
        drawn = subprocess.run([program, "-Tpdf"], input=graph.data, capture_output=True, check=False)
        if not drawn.returncode:
            return [graph, Output(picture, drawn.stdout)]
        cause = f"`dot` failed: {drawn.stderr.decode(errors='replace').strip()}"
    way_out = f"install Graphviz; the graph's source is in {path}"
    warnings.append(Diagnostic("no-picture", f"not drawn: {cause}", Location(picture), way_out, (), "warning"))
    return [graph]


def graph_text(projects: Mapping[str, Project]) -> str:
    """Callees that are ignored are grey; those that are disabled, blocked or missing are dashed."""
    lines = ["rankdir=LR;", 'node [shape=box, style="rounded,filled", fontname=Helvetica];']
    for mode, project in projects.items():
        lines += dict.fromkeys(_statements(project, f" [{mode}]" if len(projects) > 1 else ""))
    return "digraph calls {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _statements(project: Project, tag: str) -> Iterator[str]:
    tree = project.call_tree
    for item in tree.items.values():
        name = _quoted(item.routine.qualified_name.lstrip("#") + tag)
        fill, file = _FILLS.get(item.role, _OTHER_FILL), _quoted(item.routine.source.path.name)
        yield f'{name} [fillcolor="{fill}", tooltip={file}];'
        yield from (f"{name} -> {_quoted(each.routine.qualified_name.lstrip('#') + tag)};" for each in item.callees)
        for call in project.summaries.invocations(item.routine) if item.keys.get("expand") and item.role else ():
            if call.is_call and not call.intrinsic and (project.excludes(call) or not call.routines):
                leaf = _quoted(f"({call.name}){tag}")
                yield f'{leaf} [label={_quoted(call.name)}, style="rounded,dashed", color=gray50, fontcolor=gray40];'
                yield f"{name} -> {leaf} [style=dashed, color=gray50];"


def _quoted(text: str) -> str:
    """Graphviz reads backslash escapes and HTML entities in a string."""
    escaped = text.replace("&", "&amp;").replace("\\", "&#92;").replace('"', "&quot;")
    return '"' + "".join(char if char.isprintable() else "?" for char in escaped) + '"'
