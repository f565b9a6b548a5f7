"""Runs the pipeline of each mode in use, and names what comes out.

With `--multipipeline` each driver's `mode` picks its pipeline. Kernels that several modes reach are renamed in each.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from loki_offload.analysis.calls.call_tree import Item
from loki_offload.analysis.project import Project
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.diagnostics import Diagnostic, Refusal, refuse_on_errors
from loki_offload.loki_bridge.step import loki_steps
from loki_offload.passes import Pipeline
from loki_offload.scheduler.causes import run_or_list_causes
from loki_offload.scheduler.file_set import Placing, files_to_write
from loki_offload.scheduler.needless_copies import EMPTY_COPY, needless_copies
from loki_offload.scheduler.outcome import Outcome
from loki_offload.scheduler.request import Request
from loki_offload.scheduler.writing import Output, output_path
from loki_offload.transformations.facts import OTHER_DRIVERS

if TYPE_CHECKING:
    from loki_offload.scheduler.config import Configuration


@dataclass(frozen=True)
class Products:
    """The outcome of each mode, and every source to write with its place in the build."""

    outcomes: Mapping[str, Outcome]
    placings: Mapping[Output, Placing]

    @property
    def outputs(self) -> tuple[Output, ...]:
        return tuple(self.placings)

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return tuple(dict.fromkeys(each for outcome in self.outcomes.values() for each in outcome.warnings))


def run_modes(
    request: Request, configuration: Configuration, sources: Sources, run: Callable[..., Outcome] = run_or_list_causes
) -> Products:
    """`run` takes the arguments of `run_pipeline`."""
    selection = _selection_for(configuration, sources)
    shares: Mapping[str, _Share] = {request.mode: _Share(selection)}
    if request.multipipeline:
        shares = _shares(Project(sources, selection), configuration) or shares
    outcomes: dict[str, Outcome] = {}
    named: dict[tuple[Path, str], tuple[Output, Placing]] = {}
    added: dict[str, tuple[bytes, Placing]] = {}
    problems: list[Diagnostic] = []
    for mode, share in shares.items():
        pipeline = share.separated(configuration.pipelines.get(mode, Pipeline()), mode)
        try:
            outcome = run(pipeline, sources, share.selection, configuration.dimensions)
        except Refusal as refusal:
            problems += refusal.diagnostics
            continue
        placings = files_to_write(outcome.before, configuration.writer.include_module_var_imports)
        fallback = Placing(False, next((each.lib for each in placings.values() if each.lib), None))
        omitted, emptied, doubts = needless_copies(pipeline, outcome, placings, planning=bool(request.plan_file))
        outcomes[mode] = replace(outcome, warnings=(*outcome.warnings, *doubts))
        for path in (each for each in dict.fromkeys([*placings, *outcome.files]) if each not in omitted):
            source = outcome.files.get(path) or outcome.after.sources.source(path)
            target = output_path(path, mode, request.build, configuration.writer.suffix)
            # A file that is not copied for each mode gathers the changes of all, under the first one's name.
            key = path, mode if path in share.copied else ""
            output, placing = named.get(key, (Output(target, b"", path), placings.get(path, fallback)))
            named[key] = replace(output, data=EMPTY_COPY if path in emptied else source.encode()), placing
        added.update({path.name: (source.encode(), fallback) for path, source in outcome.added.items()})
        if len(shares) > 1:
            gathered = [path for path in outcome.files if path not in share.copied]
            sources = sources.with_changes({path: outcome.files[path] for path in gathered})
    if problems:
        raise Refusal(*problems)
    folder = request.build or next((output.path.parent for output, _ in named.values()), Path())
    new = {Output(folder / name, data): placing for name, (data, placing) in added.items()}
    return Products(outcomes, {**dict(named.values()), **new})


def _selection_for(configuration: Configuration, sources: Sources) -> Selection:
    if not (steps := [step for pipeline in configuration.pipelines.values() for step in loki_steps(pipeline)]):
        return configuration.selection
    from loki_offload.loki_bridge.seeds import with_lokis_seeds

    return with_lokis_seeds(configuration.selection, steps[0].settings, sources.store)


@dataclass(frozen=True)
class _Share:
    """The routines of one mode, and those of its files that other modes transform too."""

    selection: Selection
    copied: frozenset[Path] = frozenset()

    def separated(self, pipeline: Pipeline, mode: str) -> Pipeline:
        if not self.copied:
            return pipeline
        from loki_offload.transformations.dependency import RenameFiles
        from loki_offload.transformations.pragma_model import PragmaModel

        suffix = "_loki_" + re.sub(r"\W", "_", mode, flags=re.ASCII)[:30]
        return Pipeline((pipeline, PragmaModel(), RenameFiles(suffix, "_mod", None, False, paths=self.copied)))


def _shares(project: Project, configuration: Configuration) -> dict[str, _Share]:
    tree, selection = project.call_tree, project.selection
    refuse_on_errors(each for each in tree.diagnostics if each.code != "missing-callee")  # a mode may remove those
    items = list(tree.items.values())
    reach: dict[str, dict[Item, None]] = {}
    for root in sorted(items, key=lambda item: item.role != "driver"):
        mode = str(root.keys.get("mode"))
        unclaimed = not any(root in found for found in reach.values()) and mode in configuration.pipelines
        if root.role == "driver" or (unclaimed and not root.ignored):
            queue = [root]
            for item in queue:
                if item not in reach.setdefault(mode, {}):
                    reach[mode][item] = None
                    queue += [callee for callee in item.callees if callee.role != "driver"]
    kernels = {mode: [item for item in found if item.role not in ("", "driver")] for mode, found in reach.items()}
    file_modes = Counter(path for found in kernels.values() for path in {item.path for item in found})
    with_driver = {item.path for item in items if item.role == "driver"}
    copied = {path for path, count in file_modes.items() if count > 1} - with_driver
    item_modes = Counter(item for found in kernels.values() for item in found)
    refuse_on_errors(_stuck(item) for item, count in item_modes.items() if count > 1 and item.path in with_driver)
    shares = {}
    for mode, found in reach.items():
        foreign = [item for item in items if item not in found]
        others = {name for item in foreign for name in _names(item)} - {n for item in found for n in _names(item)}
        routines = {name: keys for name, keys in selection.routines.items() if name not in others}
        for item in (each for each in kernels[mode] if each.path in copied):
            routines[item.name] = {**item.keys, "replicate": True, "mode": mode}
        # Another mode's driver is called as it is.
        blocked = [item.name for item in foreign if item.role == "driver"]
        default = {**selection.default, "mode": mode, "disable": [*selection.default.get("disable", ()), *blocked]}
        default[OTHER_DRIVERS] = blocked
        own = frozenset(copied & {item.path for item in kernels[mode]})
        shares[mode] = _Share(replace(selection, routines=routines, default=default), own)
    return shares


def _names(item: Item) -> tuple[str, str]:
    return item.routine.name, item.name


def _stuck(item: Item) -> Diagnostic:
    message = f"several modes need a copy of `{item.routine.name}`, but it shares its file with a driver"
    return item.routine.header.error("shared-kernel", message, "move it to a file without a driver")
