"""From the steps that a pipeline lists to passes: ours, a plug-in's, or Loki's behind the bridge."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loki_offload.diagnostics import Diagnostic, Location, Refusal, suggest
from loki_offload.passes import Transformation, registry
from loki_offload.scheduler.config.namesakes import Namesakes
from loki_offload.scheduler.config.options import Converter, option_types
from loki_offload.scheduler.config.plug_ins import NeedsLoki, files_of, import_plug_in, is_pass
from loki_offload.scheduler.config.sections import IDLE_OPTIONS, StepKeys
from loki_offload.scheduler.config.tree import Value, merged

if TYPE_CHECKING:
    from loki_offload.loki_bridge import LokiSettings

WRITER = "FileWriteTransformation"
# Loki's classes that ours replace, unless a step says `engine: loki`.
REPLACED = {
    f"{name}Transformation": name
    for name in ("FieldOffload", "FieldOffloadBlocked", "DataOffload", "PragmaModel", "Idem")
}


class Steps:
    """Builds the steps that are asked for, and loads no others. `files` are those of the plug-ins loaded."""

    def __init__(
        self,
        entries: dict[str, Value],
        converter: Converter,
        loki_settings: Callable[[], LokiSettings],
        problems: list[Diagnostic],
    ) -> None:
        self._loki_settings = loki_settings
        self.entries = entries
        self.files: list[Path] = []
        self.built: dict[str, Transformation] = {}
        self.places: dict[str, Location] = {}  # of `option=` and `option=value`, for faults that only a run can find
        self._converter, self._problems = converter, problems
        self._namesakes, self._has_plug_in = Namesakes(), False

    def build(self, listed: Value) -> Transformation:
        """The pass for one element of a pipeline: a name, or a name with options. Raises a Refusal."""
        if len(listed.table) == 1:
            ((name, inline),) = listed.table.items()
            place = inline.place
        elif listed.text:
            name, inline, place = listed.text, Value(None, listed.location), listed.location
        else:
            way_out = "write `Name` or `{Name: {option: value}}`, and indent options below the name"
            raise Refusal(listed.error("wrong-type", "a step is a name, or one name with its options", way_out))
        entry = self.entries.get(name, Value({}, place))
        keys = self._converter.build(StepKeys, entry, f"the step `{name}`", "key")
        options = merged(entry.table.get("options", Value({}, entry.place)), inline)
        self._note_places(
            {**entry.table, **options.table, "classname": entry.table.get("classname", Value(name, place))}
        )
        self.built[name] = self._step(name, keys, entry, options)
        return self.built[name]

    def _note_places(self, keys: dict[str, Value]) -> None:
        for key, value in keys.items():
            self.places.setdefault(f"{key}=", value.place)
            for each in value.items:
                self.places.setdefault(f"{key}={(each.text or '').lower()}", each.location)

    def _step(self, name: str, keys: StepKeys, entry: Value, options: Value) -> Transformation:
        classname = keys.classname or name
        at_class = entry.table["classname"].location if keys.classname else entry.place
        stock = keys.module.partition(".")[0] == "loki"
        self._refuse_namesake(keys, entry)
        if keys.engine == "loki":
            return self._loki_step(keys.module or "loki.transformations", classname, keys, entry, options)
        if stock and classname not in REPLACED and keys.engine is None:
            return self._loki_step(keys.module, classname, keys, entry, options)
        if stock or not keys.module:
            short = classname.removesuffix("Transformation")
            found = registry.target(classname) or registry.target(short)
            if found is None:
                known = [*registry.names(), *(each for each in self.entries if each != name)]
                raise Refusal(
                    Diagnostic("unknown-pass", f"no pass is named `{classname}`", at_class, suggest(short, known))
                )
            module, classname = found
        else:
            module = keys.module
        try:
            kind = self._import(module, classname, keys, entry, at_class)
        except NeedsLoki:
            return self._loki_step(module, classname, keys, entry, options)
        if isinstance(kind, Transformation):
            return self._converter.build(type(kind), options, name, base=kind)
        return self._converter.build(kind, self._without_idle(options, kind), name)

    def _refuse_namesake(self, keys: StepKeys, entry: Value) -> None:
        folder = _folder(keys, entry)
        if folder and keys.module and (clash := self._namesakes.clash(folder, keys.module)):
            message = "two steps take different modules named `{}`: {} and {}".format(*clash)
            raise Refusal(entry.table["module"].error("bad-plug-in", message, "rename one of them"))
        self.files += (each for each in self._namesakes.files if each not in self.files)

    def _new_folders(self) -> list[Path]:
        """Those that any step may mean, for the first plug-in alone: the later ones must find its modules loaded."""
        paths = [] if self._has_plug_in else [entry.table.get("path") for entry in self.entries.values()]
        self._has_plug_in = True
        texts = [(path.location.path.parent, path.text) for path in paths if path and path.text]
        return [folder for home, text in texts for folder in (home / text, Path(text))]

    def _import(
        self, name: str, classname: str, keys: StepKeys, entry: Value, at_class: Location
    ) -> Transformation | type[Transformation]:
        folder = _folder(keys, entry)
        try:
            new_folders = [] if name.startswith("loki_offload.") else self._new_folders()
            module = import_plug_in(name, folder, keys.engine == "native", new_folders)
        except (Exception, SystemExit) as error:
            place = entry.table["module"].location if keys.module else entry.place
            raise Refusal(_import_failure(name, error, place)) from None
        if not name.startswith("loki_offload."):
            self.files += files_of(module, folder)
        kind = getattr(module, classname, None)
        if is_pass(kind):
            return kind
        if kind is None:
            classes = [key for key, each in vars(module).items() if isinstance(each, type)]
            message = f"the module `{name}` has no class `{classname}`"
            raise Refusal(Diagnostic("unknown-pass", message, at_class, suggest(classname, classes)))
        bases = getattr(getattr(kind, "func", kind), "__mro__", ())  # Loki's pipelines are partials
        if any(base.__module__.partition(".")[0] == "loki" for base in bases):
            raise NeedsLoki
        way_out = "derive it from loki_offload.Transformation, or set `engine: loki` if it makes a pass of Loki's"
        raise Refusal(Diagnostic("bad-plug-in", f"`{name}.{classname}` is not a pass", at_class, way_out))

    def _loki_step(self, module: str, classname: str, keys: StepKeys, entry: Value, options: Value) -> Transformation:
        from loki_offload.loki_bridge import LokiStep

        # Placeholders are checked but left in, so that Loki gets each dimension as the user spelt it.
        self._converter.convert(options, dict[str, Any], "options")
        plain = {key: value.plain() for key, value in options.table.items()}
        folder = _folder(keys, entry)
        self.files += sorted(folder.glob(f"{module.partition('.')[0]}.py")) if folder else []
        return LokiStep(module, classname, plain, folder, settings=self._loki_settings())

    def _without_idle(self, options: Value, kind: type[Transformation]) -> Value:
        idle = [key for key in options.table if key in IDLE_OPTIONS and key not in option_types(kind)]
        for key in idle:
            message = f"`{key}` has no effect, here or in Loki"
            self._problems.append(
                Diagnostic("ignored-key", message, options.table[key].place, "remove it", (), "warning")
            )
        kept = {key: value for key, value in options.table.items() if key not in idle}
        return replace(options, data=kept) if idle else options


def _folder(keys: StepKeys, entry: Value) -> Path | None:
    """`path` starts at the file that holds it, or else, as in Loki, at the working directory."""
    if keys.path is None or os.path.exists(keys.path):  # noqa: PTH110 - unlike Path.exists, it never raises
        return keys.path
    return Path(entry.table["path"].text or "")


def _import_failure(name: str, error: BaseException, place: Location) -> Diagnostic:
    failure = Diagnostic("bad-plug-in", f"cannot import `{name}`: {type(error).__name__}: {error}", place)
    if isinstance(error, ModuleNotFoundError):
        way_out = "install it, give its folder as `path`, or set `engine: loki` if only Loki's interpreter has it"
        return replace(failure, help=way_out)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    notes = () if frame.filename.startswith("<") else (f"raised at {frame.filename}:{frame.lineno}",)
    return replace(failure, help="correct the module, so that Python can import it", notes=notes)
