"""The plan: which sources a conversion will read, write and replace, as CMake lists."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Location, Refusal
from loki_offload.loki_bridge import LokiStep
from loki_offload.passes import Dimension, Pipeline, Transformation
from loki_offload.scheduler.build_files import build_files
from loki_offload.scheduler.conversion import Conversion, configure, read_sources
from loki_offload.scheduler.engine import pruning_steps, run_pipeline
from loki_offload.scheduler.file_set import Placing
from loki_offload.scheduler.modes import run_modes
from loki_offload.scheduler.outcome import Outcome
from loki_offload.scheduler.request import Request
from loki_offload.scheduler.session import Session
from loki_offload.scheduler.writing import Output, check_outputs, write_outputs
from loki_offload.transformations.time_step.facts import Consulted

_USE = re.compile(r"use\b(?:\s*,\s*\w+)?[\s&:]*(\w+)")


def write_plan(request: Request, session: Session) -> Conversion:
    """Write `request.plan_file`, and the call graph and depfile if asked. The outputs are only planned."""
    assert request.plan_file
    configuration = configure(request, session)
    warnings = list(configuration.warnings)
    try:
        discovery, sources = read_sources(request, configuration, session, warnings)
        products = run_modes(request, configuration, sources, _rehearse)
        warnings += products.warnings
        plan = Output(request.plan_file, os.fsencode(plan_text(products.placings, request.root)))
        trees = [outcome.before.call_tree for outcome in products.outcomes.values()]
        facts = (fact for outcome in products.outcomes.values() for fact in outcome.facts.find(Consulted))
        on_host = [Path(path) for fact in facts for path in fact.paths]
        in_tree = _with_modules([*(item.path for tree in trees for item in tree.items.values()), *on_host], sources)
        if not in_tree or any(each.code == "missing-routine" for tree in trees for each in tree.diagnostics):
            in_tree += discovery.files  # any of them may come to hold it
        in_tree += (path for outcome in products.outcomes.values() for path in outcome.searched)
        planned = [output.source for output in products.outputs if output.source]
        inputs = tuple(dict.fromkeys([*configuration.files, *in_tree, *planned]))
        files = (plan, *build_files(request, products, [plan], inputs, warnings))
        check_outputs([*products.outputs, *files], [*inputs, *discovery.files])
        write_outputs(files)
    except Refusal as refusal:
        raise Refusal(*warnings, *refusal.diagnostics) from None
    outcomes, outputs = products.outcomes, products.outputs
    return Conversion(request, configuration, discovery, sources, outcomes, outputs, files, inputs, tuple(warnings))


def _with_modules(paths: list[Path], sources: Sources) -> list[Path]:
    """These files and the modules that they may use, whose generic names and bindings decide where a call leads."""
    found = dict.fromkeys([*paths, *sorted(sources.included)])
    queue = list(found)
    for path in queue:
        source = sources.originals.get(path) or sources.included.get(path)
        for name in dict.fromkeys(_USE.findall(source.text.lower()) if source else ()):
            new = [each for each in sources.candidates(name) if each not in found]
            found.update(dict.fromkeys(new))
            queue += new
    return queue


def _rehearse(
    pipeline: Pipeline, sources: Sources, selection: Selection, dimensions: Mapping[str, Dimension]
) -> Outcome:
    """Run the native passes, as they may add files or change modules outside the call tree, and such
    Loki passes as may add files, in Loki's plan mode.

    What the passes have to say is left to the conversion, which may have generated files that are not there yet.
    """
    try:
        outcome = run_pipeline(_for_plan(pipeline), sources, selection, dimensions)
    except Refusal:
        outcome = run_pipeline(Pipeline(pruning_steps(pipeline)), sources, selection, dimensions)
    kept = (each for each in outcome.warnings if each in outcome.before.call_tree.diagnostics or not each.location)
    return replace(outcome, warnings=tuple(kept))


def _for_plan(step: Transformation) -> Transformation:
    if isinstance(step, Pipeline) and type(step) is Pipeline:
        return replace(step, transformations=tuple(map(_for_plan, step.transformations)))
    return step.rehearsal() if isinstance(step, LokiStep) else step


def plan_text(placings: Mapping[Output, Placing], root: Path | None) -> str:
    """Three lists for all files, and three more for each `lib`.

    The lists to transform and to append pair up by position. New files come last, and have no partner.
    """
    groups = {"": dict(placings)}
    for output, placing in placings.items():
        if placing.lib:
            groups.setdefault(f"_{_variable_name(placing.lib)}", {})[output] = placing
    lines = []
    for ending, group in groups.items():
        origins = [(_from_root(output.source, root), placing) for output, placing in group.items() if output.source]
        lists = {
            "TRANSFORM": [path for path, _ in origins],
            "APPEND": [output.path for output in group],
            "REMOVE": [path for path, placing in origins if not placing.replicate],
        }
        for name, paths in lists.items():
            lines += [f"set( LOKI_SOURCES_TO_{name}{ending}", *(f"    {_argument(path)}" for path in paths), "   )"]
    return "".join(f"{line}\n" for line in lines)


def _from_root(path: Path, root: Path | None) -> Path:
    """Links are followed only if the path as given does not lie under the root: the build knows it as given."""
    if root is None:
        return path
    for spell in (os.path.abspath, os.path.realpath):
        if Path(spell(path)).is_relative_to(spell(root)):
            return Path(spell(path)).relative_to(spell(root))
    return path.absolute()


def _variable_name(lib: str) -> str:
    if not re.fullmatch(r"[\w.+-]+", lib, re.ASCII):
        way_out = "use only letters, digits, `_`, `.`, `+` and `-` in `lib`"
        raise Refusal(Diagnostic("unusable-name", f"{lib!r} cannot name a CMake target", None, way_out))
    return lib.replace(".", "_")


def _argument(path: Path) -> str:
    """A path as one CMake argument. Plain ones stay unquoted, as Loki writes them."""
    text = str(path)
    if re.search(r"[;\\\r\n]|\$<", text) or text.count("[") != text.count("]"):
        message = "CMake cannot carry a path with `;`, `\\`, `$<`, a line break or an unpaired square bracket"
        raise Refusal(Diagnostic("unusable-name", message, Location(path), "rename the file or folder"))
    return text if re.fullmatch(r"[\w./+:-]+", text) else '"' + re.sub(r'["$]', r"\\\g<0>", text) + '"'
