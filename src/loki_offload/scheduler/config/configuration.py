"""A checked configuration: the routines, the dimensions, and the pipelines that a run needs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from loki_offload.diagnostics import Diagnostic, Location, Refusal, refuse_on_errors, suggest
from loki_offload.passes import Dimension, Model, Pipeline, Transformation
from loki_offload.passes.transformation import flattened
from loki_offload.scheduler.config.files import Files
from loki_offload.scheduler.config.items import Items
from loki_offload.scheduler.config.options import Converter, table_of
from loki_offload.scheduler.config.sections import (
    SECTIONS,
    DimensionKeys,
    FrontendKeys,
    LokiKeys,
    StepKeys,
    WriterOptions,
    is_mode_name,
)
from loki_offload.scheduler.config.steps import WRITER, Steps
from loki_offload.scheduler.config.tree import Value, merged, unknown_key
from loki_offload.scheduler.request import Request

if TYPE_CHECKING:
    from loki_offload.analysis.selection import Selection
    from loki_offload.loki_bridge import LokiSettings

PIPELINE_KEYS = {"transformations": Any, "directive": Literal["openacc", "openmp", "omp-gpu"] | None}


@dataclass(frozen=True)
class Configuration:
    """`pipelines` holds only the modes in use.

    `files` are all the configuration and plug-in files read; a new file in one of `folders` would be read too.
    """

    tree: Value
    selection: Selection
    dimensions: Mapping[str, Dimension]
    pipelines: Mapping[str, Pipeline]
    writer: WriterOptions
    frontend_args: Mapping[str, FrontendKeys]
    files: tuple[Path, ...]
    folders: tuple[Path, ...]
    warnings: tuple[Diagnostic, ...]

    def frontend_for(self, path: Path) -> FrontendKeys:
        """The first entry of `frontend_args` that matches a file."""
        for pattern, keys in self.frontend_args.items():
            if fnmatchcase(str(path.absolute()).lower(), ("" if pattern[:1] == "/" else "*") + pattern.lower()):
                return keys
        return FrontendKeys()


def load_configuration(request: Request) -> Configuration:
    """Read and check a configuration, and build the pipeline of the mode. Raises a Refusal with every fault.

    With `multipipeline`, the pipelines are those that the drivers' `mode` keys name. An empty mode builds none.
    """
    problems: list[Diagnostic] = []
    files = Files(problems)
    try:
        tree = files.tree(request.config)
    except Refusal as refusal:
        raise Refusal(*problems, *refusal.diagnostics) from None
    return _Loader(request, tree, files, problems).configuration()


class _Loader:
    def __init__(self, request: Request, tree: Value, files: Files, problems: list[Diagnostic]) -> None:
        self._request, self._tree, self._files, self._problems = request, tree, files, problems
        problems += [
            unknown_key(key, value, SECTIONS, "a configuration")
            for key, value in tree.table.items()
            if key not in SECTIONS and not key.startswith("x-")  # these hold YAML anchors
        ]
        self._dimensions: dict[str, Dimension] = {}
        self._converter = Converter(self._dimensions)
        self._steps = Steps(self._section("transformations"), self._converter, self._loki_settings, problems)
        self._writer, self._loki = self._writer_options(), self._loki_keys()

    def configuration(self) -> Configuration:
        mode, multipipeline = self._request.mode or None, self._request.multipipeline
        for name, value in self._section("dimensions").items():
            self._dimensions[name.lower()] = Dimension(name)  # so that a fault here is not reported again at each use
            with self._collecting():
                keys = self._converter.build(DimensionKeys, value, f"the dimension `{name}`", "key")
                self._dimensions[name.lower()] = keys.dimension(name)
        for name, value in self._steps.entries.items():
            with self._collecting():
                self._converter.options(StepKeys, value, f"the step `{name}`", "key")
        for name, entry in self._section("pipelines").items():
            unknown = {key: value for key, value in entry.table.items() if key not in PIPELINE_KEYS}
            self._problems += [unknown_key(k, v, PIPELINE_KEYS, f"the pipeline `{name}`") for k, v in unknown.items()]
        pipelines = {name: self._pipeline(name, place) for name, place in self._modes(mode, multipipeline).items()}
        selection = self._selection(Items(pipelines.values(), self._steps, self._converter, self._problems), mode)
        writer, frontend_args = self._writer, self._frontend_args()
        problems = sorted(dict.fromkeys(self._problems), key=self._order)
        refuse_on_errors(problems)
        files = tuple(dict.fromkeys([*self._files.read, *self._steps.files]))
        folders = tuple(self._files.searched)
        return Configuration(
            self._tree, selection, self._dimensions, pipelines, writer, frontend_args, files, folders, tuple(problems)
        )

    def _modes(self, mode: str | None, multipipeline: bool) -> dict[str, Location]:
        """The pipelines to build, each with the place that asks for it."""
        section = self._tree.table.get("pipelines")
        asked = {} if mode is None else {mode: section.place if section else self._tree.location}
        if not multipipeline:
            return asked
        routines = [keys.table for keys in self._section("routines").values()]
        named = {keys["mode"].text: keys["mode"].location for keys in routines if "mode" in keys and keys["mode"].text}
        drivers = [keys for keys in routines if "role" in keys and (keys["role"].text or "").lower() == "driver"]
        needs_default = mode in self._section("pipelines") or any("mode" not in keys for keys in drivers)
        return {**(asked if needs_default else {}), **{str(name): place for name, place in named.items()}}

    def _pipeline(self, mode: str, asked_at: Location) -> Pipeline:
        defined = self._section("pipelines")
        if mode not in defined:
            way_out = suggest(mode, defined) if defined else f"list its steps under `pipelines.{mode}.transformations`"
            self._problems.append(Diagnostic("unknown-mode", f"no pipeline is named `{mode}`", asked_at, way_out))
            return Pipeline()
        entry = defined[mode]
        if not is_mode_name(mode):
            way_out = "use only letters, digits, `_`, `-`, `+` and `.`"
            self._problems.append(
                Diagnostic("bad-option", f"`{mode}` cannot be part of a file name", entry.place, way_out)
            )
        keys = entry.table if isinstance(entry.data, dict) else {"transformations": entry}
        owner = f"the pipeline `{mode}`"
        steps: list[Transformation] = []
        models: dict[Model, Value] = {}  # each with what first asks for it
        directive: Model | None = None
        if "directive" in keys:
            with self._collecting():
                given = self._converter.convert(keys["directive"], PIPELINE_KEYS["directive"], "directive")
                directive = "openmp" if given == "omp-gpu" else given
                models = {directive: keys["directive"]} if directive else {}
        for listed in keys["transformations"].items if "transformations" in keys else ():
            with self._collecting():
                if listed.text != WRITER:
                    steps.append(self._steps.build(listed))
                    for model in filter(None, (part.chosen_directive() for part, _ in flattened(steps[-1]))):
                        models.setdefault(model, listed)
        if set(keys) <= {"transformations"} and not any(each.items for each in keys.values()):
            way_out = "list them under `transformations`; `Idem` is the step that changes nothing"
            self._problems.append(
                Diagnostic("nothing-to-do", f"{owner} has no steps", entry.place, way_out, (), "warning")
            )
        if len(models) > 1:
            (first, asker), (second, other) = models.items()
            message = f"this step asks for {second}, but {first} is chosen at {asker.location}"
            self._problems.append(other.error("mixed-directives", message, "set the same `directive` in both"))
        return Pipeline(tuple(steps), directive)

    def _selection(self, items: Items, mode: str | None) -> Selection:
        from loki_offload.analysis.selection import Selection

        shared = self._section("default")
        default = {**items.keys(shared, "`default`"), **({} if mode is None else {"mode": mode})}
        routines, locations = {}, dict(self._steps.places)
        for name, value in self._section("routines").items():
            with self._collecting():
                keys = table_of(value, f"the routine `{name}`")
                if "options" in keys and "options" in shared:
                    keys = {**keys, "options": merged(shared["options"], keys["options"])}
                routines[name], locations[name] = items.keys(keys, f"the routine `{name}`"), value.place
        return Selection(routines, default, locations)

    def _writer_options(self) -> WriterOptions:
        entry = self._steps.entries.get(WRITER)
        if entry is not None:
            with self._collecting():
                return self._converter.build(WriterOptions, entry.table.get("options", replace(entry, data={})), WRITER)
        return WriterOptions(cuf="cuf" in self._request.mode)

    def _loki_keys(self) -> LokiKeys:
        with self._collecting():
            if "loki" in self._tree.table:
                return self._converter.build(LokiKeys, self._tree.table["loki"], "`loki`", "key")
        return LokiKeys()

    def _loki_settings(self) -> LokiSettings:
        from loki_offload.loki_bridge import LokiSettings

        dimensions = self._section("dimensions")
        return LokiSettings(
            python=self._request.loki_python or self._loki.python,
            timeout=self._loki.timeout,
            allow_untested=self._loki.allow_untested,
            headers=self._request.headers,
            dimensions={
                name: {key: each.names() for key, each in keys.table.items()} for name, keys in dimensions.items()
            },
            output_dir=self._request.build,
            style=self._writer.style,
            cuf=self._writer.cuf,
        )

    def _frontend_args(self) -> dict[str, FrontendKeys]:
        found = {}
        for pattern, value in self._section("frontend_args").items():
            with self._collecting():
                found[pattern] = self._converter.build(FrontendKeys, value, f"`frontend_args.{pattern}`", "key")
                if found[pattern].frontend in ("omni", "ofp"):
                    message = f"the {str(found[pattern].frontend).upper()} front end is not available"
                    raise Refusal(value.table["frontend"].error("unsupported-flag", message, "use `FP`"))
        return found

    def _section(self, name: str) -> dict[str, Value]:
        with self._collecting():
            if name in self._tree.table:
                return table_of(self._tree.table[name], f"`{name}`")
        return {}

    def _order(self, problem: Diagnostic) -> tuple[str, int, int]:
        place = problem.location or self._tree.location
        return str(place.path), place.line, place.column

    @contextmanager
    def _collecting(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            self._problems += refusal.diagnostics
