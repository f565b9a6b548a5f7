"""The item keys of `default` and `routines`, with the options that they give to single passes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from loki_offload.diagnostics import Diagnostic, Refusal, nearest, suggest
from loki_offload.passes import Transformation, registry
from loki_offload.passes.transformation import flattened
from loki_offload.scheduler.config.options import Converter, option_types, table_of
from loki_offload.scheduler.config.sections import IDLE_ITEM_KEYS, LOKI_ITEM_KEYS, ItemKeys
from loki_offload.scheduler.config.steps import REPLACED, Steps
from loki_offload.scheduler.config.tree import Value, unknown_key


class Items:
    """Reads item keys, once the pipelines are built. Faults go to `problems`."""

    def __init__(
        self, pipelines: Iterable[Transformation], steps: Steps, converter: Converter, problems: list[Diagnostic]
    ) -> None:
        self._running = [step for pipeline in pipelines for step, runs in flattened(pipeline) if runs]
        self._steps, self._converter, self._problems = steps, converter, problems
        self._hints = option_types(ItemKeys)
        self._warned: set[str] = set()

    def keys(self, given: dict[str, Value], owner: str) -> dict[str, Any]:
        keys = {}
        for key, value in given.items():
            try:
                if key in self._hints:
                    keys[key] = self._converter.convert(value, self._hints[key], key)
                elif key == "options":
                    keys[key] = self._options(value)
                else:
                    self._check_foreign(key, value, owner)
                    keys[key] = value.plain()
            except Refusal as refusal:
                self._problems += refusal.diagnostics
        return keys

    def _check_foreign(self, key: str, value: Value, owner: str) -> None:
        """A key that we do not read is an error, unless the configuration has a pass that might."""
        known = [*self._hints, "options", *LOKI_ITEM_KEYS]
        modules = [
            entry.table["module"].text or "" for entry in self._steps.entries.values() if "module" in entry.table
        ]
        has_own_passes = self._steps.files or any(module.partition(".")[0] != "loki" for module in modules)
        has_loki_passes = any(_names_loki(name, entry) for name, entry in self._steps.entries.items())
        close = nearest(key, known, 0.75)
        if key in self._warned or (key in known and (modules or has_loki_passes)):
            return
        if key in known:
            message, way_out = f"only Loki's passes read `{key}`", "give our passes their options under `options`"
        elif key in IDLE_ITEM_KEYS:
            message, way_out = f"`{key}` has no effect, here or in Loki", "remove it"
        elif has_own_passes or (has_loki_passes and not close):
            message = f"`{key}` is not a key that we read"
            way_out = f"unless a pass of yours reads it, {suggest(key, known) if close else 'remove it'}"
        else:
            raise Refusal(unknown_key(key, value, known, owner))
        self._warned.add(key)
        self._problems.append(Diagnostic("ignored-key", message, value.place, way_out, (), "warning"))

    def _options(self, given: Value) -> dict[str, dict[str, Any]]:
        by_class: dict[str, dict[str, Any]] = {}
        for name, options in table_of(given, "`options`").items():
            try:
                for step in self._passes_named(name, options):
                    changed = self._converter.build(type(step), options, name, base=step)
                    values = {key: getattr(changed, key) for key in options.table}
                    by_class.setdefault(type(step).__name__, {}).update(values)
            except Refusal as refusal:
                self._problems += refusal.diagnostics
        return by_class

    def _passes_named(self, name: str, options: Value) -> list[Transformation]:
        """What runs under a step's or a class's name. A pass of another pipeline is not loaded to check it."""
        step = self._steps.built.get(name)
        if step is not None and not _is_lokis(step) and step in self._running:
            return [step]
        if step is not None:
            message = f"the step `{name}` cannot take other options for one routine"
            parts = {type(part).__name__ for part, runs in flattened(step) if runs and not _is_lokis(part)}
            way_out = f"name one of its passes: {', '.join(sorted(parts))}" if parts else "use Loki's item keys"
            raise Refusal(Diagnostic("bad-option", message, options.place, way_out))
        found = [each for each in self._running if type(each).__name__ == REPLACED.get(name, name)]
        if not found and name not in self._steps.entries and not registry.target(REPLACED.get(name, name)):
            known = [*self._steps.entries, *registry.names()]
            raise Refusal(Diagnostic("unknown-pass", f"no pass is named `{name}`", options.place, suggest(name, known)))
        return found


def _is_lokis(step: Transformation) -> bool:
    """By name, so that a pipeline of our own passes does not import the bridge."""
    return type(step).__name__ == "LokiStep"


def _names_loki(name: str, entry: Value) -> bool:
    """Whether an entry of `transformations` selects one of Loki's own passes, in whichever pipeline."""
    keys = {key: (value.text or "") for key, value in entry.table.items()}
    stock = keys.get("module", "").partition(".")[0] == "loki" and keys.get("classname", name) not in REPLACED
    return keys.get("engine", "loki" if stock else "").lower() == "loki"
