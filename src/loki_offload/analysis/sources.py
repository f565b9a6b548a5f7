"""The files of a run, each parsed only when a name leads to it."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from loki_offload.analysis.incremental.crew import Crew
from loki_offload.analysis.incremental.tree_cache import TreeCache
from loki_offload.analysis.store import Store
from loki_offload.diagnostics import Location
from loki_offload.fortran.reader import INVISIBLE
from loki_offload.fortran.source import Source
from loki_offload.fortran.statements import Entry
from loki_offload.fortran.units import File
from loki_offload.stopwatch import Stopwatch

_AFTER_MODULE = r"(?:\s*\([^)]*\)|\s+procedure)?"
# These find more than definitions (in strings, say); parsing a candidate settles it. Each starts with a plain word,
# which is many times faster to search for than a choice of words.
_DEFINITIONS = [
    re.compile(rf"{word}(?={between}[\s&]*([a-z_][\w$]*))")
    for word, between in {"subroutine": "", "function": "", "program": "", "module": _AFTER_MODULE}.items()
]
_COMMENT_LINE = re.compile(r"[ \t]*!(?!\$)[^\r]*")
_WHOLE_LINE_COMMENT = re.compile(r"\n[ \t]*+!(?!\$)[^\r\n]*+")
_PLAIN_COMMENT = re.compile(r"""!(?![$=])[^'"!\r\n]*+(?=[\r\n])""")  # with a quote, the `!` may be within a string
_BETWEEN_WORDS = {code: " " for code in range(128) if not re.match(r"[\w$]", chr(code))}
_AFTER_MARK = re.compile(r"^(?: {5}\S|\t\d)([\w$]+)", re.M)
_ENTRY = re.compile(r"entry[ \t]+([\w$]+)")
_GARBLED = re.compile(r"(?:subroutine|function|program|module)\s+([\w$]*[^\x00-\x7f\s][^\s(!&;]*)", re.I)
_WITH_GARBLED = "garbled names"
_EXTENSION = re.compile(r"extends\s*\(\s*([\w$]+)")
_RENAME = re.compile(r"\b([\w$]++)[\s&]*+=>[\s&]*+([\w$]+)")

# Such as ("defines", name), ("include", name, includer) or ("surface", path): a way in which one file leads to another.
Question = tuple[str, ...]
PARSED = "parsed"  # with a path it is no question, but marks the point among them at which that file was opened


def words_in(source: Source) -> list[str]:
    """All that may be names in the code of a text, in lower case."""
    text = source.text if source.fixed_form else _PLAIN_COMMENT.sub("", _WHOLE_LINE_COMMENT.sub("\n", source.text))
    words = text.lower().translate(_BETWEEN_WORDS).split()
    if source.fixed_form:  # where a continuation mark or a keyword may touch a name
        words += _AFTER_MARK.findall(source.text.lower())
        words += [word.removeprefix(keyword) for word in words for keyword in ("call", "use")]
    return words


def _is_in_comment_line(text: str, offset: int, fixed_form: bool) -> bool:
    """A remark on a module in each of its users would have all of them parsed whenever it is looked up."""
    start = text.rfind("\n", 0, offset) + 1
    is_continuation = fixed_form and text.startswith("     !", start)
    return not is_continuation and _COMMENT_LINE.fullmatch(text, start, offset) is not None


class Sources:
    """`prepare` is applied to a file before it is first parsed; preprocessing goes there.

    `headers` are included files that are not on disk, or that lie in source folders.
    """

    def __init__(
        self,
        sources: Iterable[Source],
        include_dirs: Iterable[Path] = (),
        prepare: Callable[[Source], Source] | None = None,
        headers: Iterable[Source] = (),
        store: Store | None = None,
        stopwatch: Stopwatch | None = None,
    ) -> None:
        self.originals = {source.path: source for source in sources}
        self.include_dirs = tuple(include_dirs)
        self.store, self.stopwatch = store or Store(), stopwatch or Stopwatch()
        self.crew = Crew()
        self.edited: dict[Path, Source] = {}
        self.included: dict[Path, Source] = {header.path: header for header in headers}
        self.asked: dict[Question, None] = {}
        self.whole: dict[Source, None] = {}  # those of which more than the surface was read
        self.saw_everything = False
        self._prepare = prepare
        self._prepared: dict[Path, Source] = {}
        self._headers: dict[tuple[Path, bool, int], Source] = {}
        self._trees = TreeCache(self.stopwatch)
        self._files: dict[Source, File] = {}
        self._paths = {str(path): path for path in self.originals}
        self._folders = list(dict.fromkeys(os.path.dirname(name) for name in self._paths))  # noqa: PTH120
        self._found_includes: dict[tuple[str, str], Path | None] = {}
        self._index: dict[str, list[Path]] = {}
        with self.stopwatch.phase("indexing"):
            for source in self.originals.values():
                for name in self._names_in(source):
                    self._index.setdefault(name, []).append(source.path)

    def source(self, path: Path) -> Source:
        """The text of a file as it now stands, without parsing it."""
        found = self.edited.get(path) or self._prepared.get(path)
        if found is None and (found := self.originals.get(path)) and self._prepare:
            with self.stopwatch.phase("preprocessing", str(path)):
                found = self._prepared[path] = self._prepare(found)
        return found or self.included[path]

    def file(self, path: Path) -> File:
        self.asked["surface", str(path)] = None
        return self._parsed(self.source(path))

    def read_whole(self, source: Source) -> None:
        """Say that the work at hand rests on the statements, local variables or line numbers of a file."""
        self.whole[source] = None

    @property
    def parsed(self) -> list[Source]:
        return list(self._files)

    def is_current(self, source: Source) -> bool:
        """Whether it is one of the sources as they now stand, rather than an included file."""
        path = source.path
        return (path in self.originals or path in self.edited) and self.source(path) is source

    def texts(self) -> list[str]:
        """Those of all sources as given, and of the included files met so far."""
        self.saw_everything = True
        return self._texts()

    def mentioning(self, names: Iterable[str]) -> dict[str, list[Path]]:
        """The sources whose code has each of some lower-case names. This is not noted, so it is not for tasks."""
        wanted = set(names)
        found: dict[str, list[Path]] = {}
        for path, source in {**self.originals, **self.edited}.items():
            for name in sorted(wanted.intersection(words_in(source))):
                found.setdefault(name, []).append(path)
        return found

    def has_word(self, word: str) -> bool:
        """Whether any of `texts` has a word, given in lower case."""
        self.asked["word", word] = None
        pattern = re.compile(rf"\b{re.escape(word)}\b", re.I)
        return any(word in text.lower() and pattern.search(text) for text in self._texts())

    def path(self, name: str) -> Path:
        """The same as `Path(name)`, but much faster for one of the sources."""
        return self._paths.get(name) or Path(name)

    @property
    def names(self) -> list[str]:
        """Every name that may be that of a module or routine."""
        return sorted(name for name in self._index if " " not in name)

    def candidates(self, name: str) -> list[Path]:
        """The paths of the files that may define a module or routine of this name."""
        return self._index.get(name, [])

    def defining(self, name: str) -> list[File]:
        """The files that may define a module or routine of this name."""
        self.asked["defines", name] = None
        return [self._parsed(self.source(path)) for path in self.candidates(name)]

    def extending(self, type_name: str) -> list[File]:
        """The files that may extend a derived type."""
        return self.defining(f"extends {type_name}")

    def entry(self, name: str) -> Entry | None:
        """The ENTRY statement that defines a name, if one does."""
        routines = (routine for file in self.defining(f"entry {name}") for routine in file.all_routines())
        return next((each for routine in routines for each in routine.find(Entry) if each.names[0] == name), None)

    def lookalike(self, name: str) -> tuple[str, Location] | None:
        """The character, and its place, in a definition that would be of this name if it were all ASCII."""
        for source in (file.source for file in self.defining(_WITH_GARBLED)):
            for found in _GARBLED.finditer(source.text):
                pattern = "".join(re.escape(each) if each.isascii() else ".?" for each in found[1])
                at = next((found.start(1) + at for at, each in enumerate(found[1]) if not each.isascii()), 0)
                if re.fullmatch(pattern, name, re.I) and "!" not in source.text[source.line_start(at) : at]:
                    return source.text[at], source.locate(at)
        return None

    def find_include(self, name: str, includer: str) -> Path | None:
        """Where an included file is: beside its includer, in an include folder, or else in any source folder."""
        key = name, os.path.dirname(includer)  # noqa: PTH120
        if key not in self._found_includes:
            folders = [key[1], *map(str, self.include_dirs), *self._folders]
            paths = (os.path.normpath(os.path.join(folder, name)) for folder in folders)  # noqa: PTH118
            self._found_includes[key] = next(filter(None, map(self._header_at, paths)), None)
        return self._found_includes[key]

    def include(self, name: str, includer: Path, copy: int = 0) -> File | None:
        """Each `copy` is a tree of its own."""
        self.asked["include", name, str(includer)] = None
        path = self.find_include(name, str(includer))
        if path is None or path in self.originals:
            return self.file(path) if path else None
        fixed_form = includer in self.originals and self.originals[includer].fixed_form
        header = self.included[path]
        own = Source(path, header.text, fixed_form, header.encoding)
        return self._parsed(self._headers.setdefault((path, fixed_form, copy), own))

    def with_changes(self, changes: Mapping[Path, Source], release: bool = False) -> Sources:
        """The same files with some replaced or added. The others are not parsed again.

        With `release`, the syntax trees of earlier edits of these files must not be used any more.
        """
        changed = copy.copy(self)
        changed.asked, changed.whole = {}, {}
        changed.edited = {**self.edited, **changes}
        changed._files = {source: file for source, file in self._files.items() if source.path not in changes}
        changed._index = dict(self._index)
        for source in changes.values():
            for texts in (self.edited, self._prepared, self.originals):
                if source.path in texts:
                    self._trees.drop(texts[source.path], release and texts is self.edited)
            for name in self._names_in(source):
                if source.path not in changed.candidates(name):
                    changed._index[name] = [*changed.candidates(name), source.path]
        return changed

    def with_originals(self, paths: Iterable[Path]) -> Sources:
        """The same files, and under other names some of them as they were before any edit, only for reading."""
        earlier = (self._prepared.get(path) or self.originals[path] for path in paths if path in self.originals)
        copies = (Source.from_text(each.path.with_stem(f"{each.path.stem}.original"), each.text) for each in earlier)
        return self.with_changes({each.path: each for each in copies})

    def view(self) -> Sources:
        """The same files, for a task whose syntax trees may go when it ends. `asked` shows what it looked up."""
        view = Sources.__new__(Sources)
        vars(view).update(vars(self))
        view._files, view.asked, view.whole, view.saw_everything = {}, {}, {}, False
        return view

    def follow(self, changed: Sources) -> None:
        """Make a view that of changed sources. None of the files that it has opened may be among the changes."""
        self.edited, self._index = changed.edited, changed._index

    def release(self) -> None:
        """End the use of a view, and of all the nodes that it has given."""
        while self._files:
            self._trees.give_back(self._files.popitem()[0])

    def _texts(self) -> list[str]:
        return [each.text for each in (*self.originals.values(), *self.included.values())]

    def _parsed(self, source: Source) -> File:
        if source not in self._files:
            self.asked[PARSED, str(source.path)] = None
            self._files[source] = self._trees.parsed(source)
        return self._files[source]

    def _header_at(self, name: str) -> Path | None:
        if name in self.store.absent:
            return None
        path = Path(name)
        if path not in self.included:
            if not os.path.isfile(name):  # noqa: PTH113 - unlike Path.is_file, it never raises
                self.store.absent.add(name)
                return None
            self.included[path] = Source.read(path)
        return path

    def _names_in(self, source: Source) -> list[str]:
        text = source.text.lower()
        garbled = [] if text.isascii() or not _GARBLED.search(text) else [_WITH_GARBLED]
        text = text if text.isascii() else INVISIBLE.sub(" ", text)
        matches = (match for pattern in _DEFINITIONS for match in pattern.finditer(text))
        names = [match[1] for match in matches if not _is_in_comment_line(text, match.start(), source.fixed_form)]
        parents = _EXTENSION.findall(text)
        parents += [remote for local, remote in _RENAME.findall(text) if local in parents] if parents else ()
        names += (f"extends {name}" for name in parents)
        names += (f"entry {name}" for name in _ENTRY.findall(text))
        return list(dict.fromkeys([*names, *garbled]))
