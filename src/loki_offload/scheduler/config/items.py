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
        """A key that we do not read may be for the user's own pass, unless it looks like a typing error."""
        known = [*self._hints, "options", *LOKI_ITEM_KEYS]
        if key in known or key in self._warned:
            return
        if key in IDLE_ITEM_KEYS:
            message, way_out = f"`{key}` has no effect, here or in Loki", "remove it"
        elif nearest(key, known, 0.75) or not self._has_own_passes():
            raise Refusal(unknown_key(key, value, known, owner))
        else:
            message, way_out = f"`{key}` is not a key that we read", "remove it, unless a pass of your own reads it"
        self._warned.add(key)
        self._problems.append(Diagnostic("ignored-key", message, value.place, way_out, (), "warning"))

    def _has_own_passes(self) -> bool:
        entries = [entry.table for entry in self._steps.entries.values() if "module" in entry.table]
        foreign = [keys for keys in entries if (keys["module"].text or "").partition(".")[0] != "loki"]
        return bool(foreign or self._steps.files)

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
        if step is not None and type(step).__name__ != "LokiStep" and step in self._running:
            return [step]
        if step is not None:
            message = f"the step `{name}` cannot take other options for one routine"
            parts = {type(part).__name__ for part, runs in flattened(step) if runs} - {"LokiStep"}
            way_out = f"name one of its passes: {', '.join(sorted(parts))}" if parts else "use Loki's item keys"
            raise Refusal(Diagnostic("bad-option", message, options.place, way_out))
        found = [each for each in self._running if type(each).__name__ == REPLACED.get(name, name)]
        if not found and name not in self._steps.entries and not registry.target(REPLACED.get(name, name)):
            known = [*self._steps.entries, *registry.names()]
            raise Refusal(Diagnostic("unknown-pass", f"no pass is named `{name}`", options.place, suggest(name, known)))
        return found
