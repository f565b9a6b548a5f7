"""Reading a configuration file with those that it extends and its per-kernel files, into one tree."""

from __future__ import annotations

import glob
import json
import os
import re
from dataclasses import replace
from pathlib import Path

from loki_offload.diagnostics import Diagnostic, Location, Refusal, nearest
from loki_offload.scheduler.config.older_form import in_todays_form
from loki_offload.scheduler.config.tree import Value, duplicate_key, merged

FORMAT_VERSION = 1
MAX_BYTES = 1 << 20
MAX_EXTENDS = 50
BUNDLED = Path(__file__).parents[2] / "scheduler_configs"
_SUFFIXES = (".yaml", ".yml", ".toml", ".config")
# Blanks that come with text pasted from a web page; the last is Latin-1's no-break space.
_ODD_SPACE = re.compile("[\f\xa0\u2000-\u200a\u202f\u205f\u3000\udca0]")
_INVISIBLE = re.compile("[\u200b-\u200d\u2060\ufeff]")
_UNPRINTABLE = re.compile("[\0-\x08\x0b\x0e-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_TOML_START = re.compile(r"""^[ \t]*(?:(\[|[\w."'-]+[ \t]*=)|[^\s#])""", re.MULTILINE)


class Files:
    """`read` lists every file read. `searched` lists the folders in which a new file would change the result."""

    def __init__(self, problems: list[Diagnostic]) -> None:
        self.read: list[Path] = []
        self.searched: list[Path] = []
        self._problems = problems
        self._trees: dict[str, Value] = {}

    def tree(self, path: Path) -> Value:
        """The merged result. Raises a Refusal if this file, or one that it builds on, cannot be parsed."""
        return self._extended(_or_bundled(path, path), Location(path), ())

    def document(self, path: Path, named_at: Location) -> Value:
        """One file as it is written."""
        text = text_of(path, named_at)
        self.read.append(path)
        start = _TOML_START.search(text)
        if path.suffix.lower() == ".toml" or (path.suffix.lower() not in (".yaml", ".yml") and start and start[1]):
            from loki_offload.scheduler.config.toml_reader import read_toml

            return read_toml(text, path)
        from loki_offload.scheduler.config.yaml_reader import read_yaml

        root = read_yaml(text, path, self._problems)
        if not isinstance(root.data, dict) and not root.is_empty:
            way_out = "write sections such as `routines:` and `pipelines:`; a TOML file cannot be named `.yaml`"
            raise Refusal(root.error("wrong-type", "a configuration must be a table of keys and values", way_out))
        return replace(root, data=root.table)

    def _extended(self, path: Path, named_at: Location, chain: tuple[Path, ...]) -> Value:
        real = os.path.realpath(path)
        if real in map(os.path.realpath, chain):
            message = f"`extends` goes round in a circle: {' -> '.join(map(str, (*chain, path)))}"
            raise Refusal(Diagnostic("extends-cycle", message, named_at, "move what they share to a file of its own"))
        if len(chain) > MAX_EXTENDS:
            message = f"`extends` goes more than {MAX_EXTENDS} files deep"
            raise Refusal(Diagnostic("config-limit", message, named_at, "merge some of the files"))
        if real not in self._trees:
            root = in_todays_form(self.document(path, named_at), self._problems)
            own = dict(root.table)
            _check_version(own.get("version"))
            result = Value({}, root.location)
            for name, place in self._names(own.pop("extends", None), "extends"):
                base = _or_bundled(_beside(path, name), Path(name))
                result = merged(result, self._extended(base, place, (*chain, path)))
            kernels = self._names(own.pop("kernels", None), "kernels")
            result = merged(result, replace(root, data=self._with_routines_in_lower_case(own)))
            for name, place in kernels:
                for file in self._kernel_files(path, name, place):
                    result = merged(result, self._kernel(file, place))
            self._trees[real] = result
        return self._trees[real]

    def _names(self, value: Value | None, key: str) -> list[tuple[str, Location]]:
        names = []
        for each in value.items if value else ():
            if each.text and each.text.isprintable():
                names.append((each.text, each.location))
            else:
                self._problems.append(each.error("wrong-type", f"`{key}` takes file names", "write a path here"))
        return names

    def _with_routines_in_lower_case(self, sections: dict[str, Value]) -> dict[str, Value]:
        if "routines" not in sections or not sections["routines"].table:
            return sections
        routines: dict[str, Value] = {}
        for name, keys in sections["routines"].table.items():
            if name.lower() in routines:
                self._problems.append(duplicate_key(name, keys.place, routines[name.lower()].place))
            routines.setdefault(name.lower(), keys)
        return {**sections, "routines": replace(sections["routines"], data=routines)}

    def _kernel_files(self, parent: Path, name: str, place: Location) -> list[Path]:
        path = _beside(parent, name)
        if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
            path /= "*"
        elif not glob.has_magic(path.name):
            return [path]
        if not os.access(path.parent, os.R_OK | os.X_OK):
            message = f"cannot search the folder {path.parent}"
            way_out = "check its permissions and its path, which starts at this file"
            raise Refusal(Diagnostic("missing-config", message, place, way_out))
        self.searched.append(path.parent)
        found = (path.parent / each for each in glob.glob(path.name, root_dir=path.parent))  # noqa: PTH207
        return sorted(file for file in found if file.suffix.lower() in _SUFFIXES and file != parent)

    def _kernel(self, path: Path, named_at: Location) -> Value:
        """A per-kernel file, as the entry of `routines` that it stands for."""
        root = self.document(path, named_at)
        keys = dict(root.table)
        name, place = next(iter(self._names(keys.pop("routine", None), "routine")), (path.stem, root.location))
        routines = Value({name.lower(): Value(keys, root.location, place)}, root.location)
        return Value({"routines": routines}, root.location)


def _beside(parent: Path, name: str) -> Path:
    return parent.parent / name


def _or_bundled(path: Path, name: Path) -> Path:
    """A file that is not there may be one of ours, named with or without its folder."""
    if os.path.lexists(path) or str(name.parent) not in (".", BUNDLED.name):
        return path
    return BUNDLED / name.name if name.suffix == ".yaml" and os.path.lexists(BUNDLED / name.name) else path


def text_of(path: Path, named_at: Location) -> str:
    """The text of a file, with plain blanks and line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            message = f"a configuration file may hold at most {MAX_BYTES:,} bytes"
            raise Refusal(Diagnostic("config-limit", message, Location(path, 1), "check that this is the right file"))
        text = data.decode(json.detect_encoding(data), "surrogateescape")
    except UnicodeError as error:
        raise Refusal(
            Diagnostic("config-syntax", f"the text is damaged: {error}", Location(path, 1), "save it as UTF-8")
        ) from None
    except OSError as error:
        close = nearest(path.name, glob.glob("*", root_dir=path.parent))  # noqa: PTH207
        way_out = f"did you mean `{path.parent / close}`?" if close and close != path.name else "correct the path"
        way_out = "check its permissions" if isinstance(error, PermissionError) else way_out
        message = f"cannot read the configuration {path}: {error.strerror}"
        raise Refusal(Diagnostic("missing-config", message, named_at, way_out)) from None
    text = _INVISIBLE.sub("", _ODD_SPACE.sub(" ", re.sub("\r\n?", "\n", text)))
    return _UNPRINTABLE.sub("\ufffd", text)


def _check_version(version: Value | None) -> None:
    if version and (type(version.data) is not int or not 1 <= version.data <= FORMAT_VERSION):
        message = f"this release reads configurations of version {FORMAT_VERSION}"
        raise Refusal(version.error("config-version", message, "upgrade loki-offload, or correct `version`"))
