"""Loki's scheduler, fed with texts instead of folders."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from loki import Sourcefile, Subroutine
from loki.batch import (
    ExternalItem,
    FileItem,
    ProcedureItem,
    ProcessingStrategy,
    Scheduler,
    SchedulerConfig,
    SFilter,
    SGraph,
)
from loki.frontend import RegexParserClass
from loki.tools import as_tuple

from . import statement_functions
from .progress import Progress


class _Config(SchedulerConfig):  # type: ignore[misc]
    """The parent has reported what is missing, so the scheduler is lenient while items keep the user's `strict`."""

    def __init__(self, default: dict[str, Any], routines: dict[str, Any], dimensions: dict[str, Any]) -> None:
        super().__init__(
            {**default, "strict": False},
            routines,
            disable=default.get("disable"),
            dimensions=dimensions,
            transformation_configs={},
            pipeline_configs={},
            enable_imports=default.get("enable_imports", False),
        )
        self._given = default

    def create_item_config(self, name: str) -> dict[str, Any]:
        keys = dict(self._given)
        for key in sorted(self.match_item_keys(name, self.routines), key=len):
            keys.update(self.routines[key])
        return keys


class HandedScheduler(Scheduler):  # type: ignore[misc]
    """`on_read` is called with each handed file and its tree as soon as that is complete, before any pass sees it."""

    def __init__(
        self,
        texts: dict[str, str],
        request: dict[str, Any],
        dimensions: dict[str, Any],
        progress: Progress,
        on_read: Callable[[str, Any], None],
    ) -> None:
        self._texts, self._progress, self._on_read = texts, progress, on_read
        self._announced: set[str] = set()
        self._sources: dict[str, Any] = {}
        self._all_read: list[tuple[str, Any]] = []  # a file is read again if a pass renames what it defines
        self._lines: dict[int, int] = {}
        self._seeds_given = request["seeds"]
        self._headers, self._units = request["headers"], request["units"]
        self._strict = request["default"].get("strict", True)
        config = _Config(request["default"], request["routines"], dimensions)
        super().__init__(
            paths=(),
            config=config,
            seed_routines=self._seeds_given,
            definitions=[],
            full_parse=not request["planning"],
            output_dir=request["output_dir"],
        )
        self._entries = [
            (key, item, item.name) for item in self.items for key in config.match_item_keys(item.name, config.routines)
        ]
        self._announce()

    def path_of(self, source: Any) -> str | None:
        """The path of a handed file, or None for one that a pass made."""
        return next((path for path, each in self._all_read if each is source), None)

    def results(self) -> list[Any]:
        """The files that hold an item which is not ignored."""
        items = [item for item in self.items if not (item.is_ignored or isinstance(item, ExternalItem))]
        sources = {
            id(item.source): item.source for item in items if not (self.full_parse and item.source._incomplete)
        }.values()
        return list(sources)

    def renamed_entries(self) -> dict[str, str]:
        """The new names of the entries of `routines`. Loki renames its seeds in place."""
        renamed = {key: item.name for key, item, name in self._entries if item.name != name}
        return {**renamed, **dict(zip(self._seeds_given, self.seeds))}  # noqa: B905 (Loki runs on Python 3.9 too)

    def run(self, transformation: Any) -> None:
        """Apply a pass, noting each unit that it is given."""
        apply = transformation.apply

        def noted(unit: Any, **arguments: Any) -> Any:
            item = arguments.get("item")
            path = self.path_of(item.source) if item is not None else None
            self._progress.at("apply", path or "", self._lines.get(id(unit), 0))
            return apply(unit, **arguments)

        # Without `enable_imports`, Loki leaves imported modules half read, and then fails on a pass that visits them.
        visits = SFilter(
            self.sgraph, as_tuple(transformation.item_filter), exclude_ignored=not transformation.process_ignored_items
        )
        for item in reversed(list(visits)) if self.full_parse else ():
            if item.source._incomplete:
                self._complete(item.source, (*self.build_args["definitions"], *self.definitions))
        self._announce()
        self._progress.step = type(transformation).__name__
        self._progress.at("apply")
        missing_before = self._missing()
        known = [each for item in self._procedures() for each in statement_functions.definitions(item.ir)]
        transformation.apply = noted
        try:
            strategy = ProcessingStrategy.SEQUENCE if self.full_parse else ProcessingStrategy.PLAN
            self.process_transformation(transformation, proc_strategy=strategy)
        finally:
            del transformation.apply
        for item in self._procedures() if known else ():
            self._progress.at("apply", self.path_of(item.source) or "", self._lines.get(id(item.ir), 0))
            statement_functions.complete(item.ir, known, [each.local_name for each in self.items])
        if self._strict and self.full_parse and (lost := sorted(self._missing() - missing_before)):
            caller = next(caller for caller, callee in self.dependencies if callee.name == lost[0])
            self._progress.at("apply", self.path_of(caller.source) or "", self._lines.get(id(caller.ir), 0))
            raise LookupError(f"it leaves a call of `{lost[0].rpartition('#')[2]}`, for which no definition is visible")
        self._progress.step = ""
        self._announce()

    def _procedures(self) -> list[Any]:
        items = (item for item in self.items if isinstance(item, ProcedureItem) and not item.source._incomplete)
        return [item for item in items if isinstance(item.ir, Subroutine)]

    def _missing(self) -> set[str]:
        externals = (item for item in self.items if isinstance(item, ExternalItem))
        return {
            item.name
            for item in externals
            if item.origin_cls is ProcedureItem and not (item.is_generated or item.is_ignored)
        }

    def _announce(self) -> None:
        for path, source in self._sources.items():
            if not source._incomplete and path not in self._announced:
                self._announced.add(path)
                self._progress.at("print", path)
                self._on_read(path, source)

    def _discover(self) -> None:
        cache = self.item_factory.item_cache
        for path, text in self._texts.items():
            # A pass that renames a unit gives up its file's name, so that the original can be found again.
            if path.lower() not in cache:
                self._progress.at("scan", path)
                source = Sourcefile.from_regex(text, Path(path), parser_classes=RegexParserClass.ProgramUnitClass)
                # The scan goes by patterns, and skips a unit whose first line it does not know, and those after it.
                if not set(self._units[path]) <= {
                    unit.name.lower() for unit in (*source.modules, *source.all_subroutines)
                }:
                    self._progress.at("read", path)
                    source = Sourcefile.from_fparser(text, Path(path))
                cache[path.lower()] = FileItem(path.lower(), source, self.config.create_item_config(path.lower()))
                self._sources.setdefault(path, source)
                self._all_read.append((path, source))
                for unit in (*source.modules, *source.all_subroutines):
                    self._lines[id(unit)] = unit.source.lines[0]
        self._progress.at("connect")
        super()._discover()

    def _parse_items(self) -> None:
        in_graph = [item.source for item in self.file_graph]
        for header in (self._sources[path] for path in self._headers):
            if header._incomplete and not any(header is source for source in in_graph):
                self._complete(header, (*self.definitions, *self.build_args["definitions"]))
                self.build_args["definitions"] += header.definitions
        # The first scan misses function references, so a full parse can bring more files into the graph.
        while pending := [item for item in SFilter(self.file_graph, reverse=True) if item.source._incomplete]:
            definitions = (*self.build_args["definitions"], *self.definitions)
            for item in pending:
                self._complete(item.source, definitions)
            self._progress.at("connect")
            self._sgraph = SGraph.from_seed(self.seeds, self.item_factory, self.config)

    def _complete(self, source: Any, definitions: tuple[Any, ...]) -> None:
        path = self.path_of(source)
        for unit in source.definitions:
            # Each unit is parsed from its own text, so lines count from its start.
            self._progress.at("read", path or str(source.path), unit.source.lines[0])
            unit.make_complete(definitions=definitions)
        self._progress.at("read", path or str(source.path))
        source.make_complete(definitions=definitions)
