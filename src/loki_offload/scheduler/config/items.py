"""The item keys of `default` and `routines`, with the options that they give to single passes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from loki_offload.diagnostics import Diagnostic, Refusal, nearest, suggest
from loki_offload.passes import Transformation, registry
from loki_offload.passes.plug_in_code import is_built_in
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
        self._running = [step for pipeline in pipelines for step in _taking_options(pipeline)]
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
            raise Refusal(self._unknown(key, value, known, owner))
        self._warned.add(key)
        self._problems.append(Diagnostic("ignored-key", message, value.place, way_out, (), "warning"))

    def _unknown(self, key: str, value: Value, known: list[str], owner: str) -> Diagnostic:
        problem = unknown_key(key, value, known, owner)
        for step in (each for each in reversed(self._running) if _is_for_users(each)):
            if key in (step._options_for_one_routine() or option_types(type(step))):
                return replace(problem, help=f"write it as `options: {{{type(step).__name__}: {{{key}: ...}}}}`")
        return problem

    def _options(self, given: Value) -> dict[str, dict[str, Any]]:
        by_class: dict[str, dict[str, Any]] = {}
        for name, options in table_of(given, "`options`").items():
            try:
                for step in self._passes_named(name, options):
                    self._refuse_namesake(step, options)
                    changed = self._converter.build(type(step), options, name, base=step)
                    values = {key: getattr(changed, key) for key in options.table}
                    by_class.setdefault(type(step).__name__, {}).update(values)
                    self._warn_of_idle(step, options)
            except Refusal as refusal:
                self._problems += refusal.diagnostics
        return by_class

    def _refuse_namesake(self, step: Transformation, options: Value) -> None:
        """A pass finds a routine's options by the name of its class."""
        kind = type(step)
        others = (type(each) for each in self._running if type(each) is not kind and _is_for_users(each))
        if other := next((each for each in others if each.__name__ == kind.__name__), None):
            message = f"the passes from `{kind.__module__}` and `{other.__module__}` are both named `{kind.__name__}`"
            raise Refusal(Diagnostic("bad-option", message, options.place, "rename one of the two classes"))

    def _warn_of_idle(self, step: Transformation, options: Value) -> None:
        own, name = step._options_for_one_routine(), type(step).__name__
        for key, value in options.table.items() if own else ():
            if key not in own and f"{name}.{key}" not in self._warned:
                self._warned.add(f"{name}.{key}")
                message = f"{name} has one `{key}` for all routines, so this has no effect"
                way_out = f"give it to the step under `pipelines`; one routine can have its own {', '.join(own)}"
                self._problems.append(Diagnostic("ignored-key", message, value.place, way_out, (), "warning"))

    def _passes_named(self, name: str, options: Value) -> list[Transformation]:
        """What runs under a step's or a class's name. A pass of another pipeline is not loaded to check it."""
        step = self._steps.built.get(name)
        if step is not None and not _is_lokis(step) and step in self._running:
            return [step]
        if step is not None:
            message = f"the step `{name}` cannot take other options for one routine"
            parts = {type(part).__name__ for part in _taking_options(step) if _is_for_users(part)}
            way_out = f"name one of its passes: {', '.join(sorted(parts))}" if parts else "use Loki's item keys"
            raise Refusal(Diagnostic("bad-option", message, options.place, way_out))
        found = [each for each in self._running if type(each).__name__ == REPLACED.get(name, name)]
        if not found and name not in self._steps.entries and not registry.target(REPLACED.get(name, name)):
            known = [*self._steps.entries, *registry.names()]
            raise Refusal(Diagnostic("unknown-pass", f"no pass is named `{name}`", options.place, suggest(name, known)))
        return found


def _taking_options(pipeline: Transformation) -> list[Transformation]:
    return [step for step, runs in flattened(pipeline) if runs or step._options_for_one_routine()]


def _is_for_users(step: Transformation) -> bool:
    """Not one of the nameless steps that a pass is made of."""
    return type(step).__name__ in registry.BUILT_IN or not (is_built_in(type(step)) or _is_lokis(step))


def _is_lokis(step: Transformation) -> bool:
    """By name, so that a pipeline of our own passes does not import the bridge."""
    return type(step).__name__ == "LokiStep"


def _names_loki(name: str, entry: Value) -> bool:
    """Whether an entry of `transformations` selects one of Loki's own passes, in whichever pipeline."""
    keys = {key: (value.text or "") for key, value in entry.table.items()}
    stock = keys.get("module", "").partition(".")[0] == "loki" and keys.get("classname", name) not in REPLACED
    return keys.get("engine", "loki" if stock else "").lower() == "loki"
