"""The cache in the build folder. Each command has two files there: a record of its last run, and its store."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from loki_offload.diagnostics import Refusal
from loki_offload.hashing import LOKI_VARIABLES, file_fingerprint, fingerprint, program_places
from loki_offload.scheduler.cache_file import read_cache_file, write_cache_file
from loki_offload.scheduler.code_versions import imported_files, installation
from loki_offload.scheduler.discovery import Discovery
from loki_offload.scheduler.request import Request
from loki_offload.scheduler.session import Session

if TYPE_CHECKING:
    from loki_offload.analysis.store import Store
    from loki_offload.scheduler.conversion import Conversion
    from loki_offload.scheduler.writing import Output

CACHE_FOLDER = ".loki-offload-cache"
_ONLY_FOR_SHOW = ("LOKI_LOGGING", "LOKI_DEBUG")


@dataclass(frozen=True)
class Report:
    """What a run has to tell. `outputs` are pairs of a path and that of its source, which is "" for a new file."""

    outputs: list[list[str]]
    warnings: list[str]


class Cache:
    def __init__(self, request: Request, build: Path, session: Session) -> None:
        self._request, self._session, self._installation = request, session, installation()
        # A change of flags such as -D replaces the files, but commands that share a build folder each have their own.
        command = fingerprint(ascii((request.config, request.mode, request.sources)))[:16]
        self._stores = [build / CACHE_FOLDER / f"{command}-{kind}.store" for kind in ("convert", "plan")]
        self._store_file = self._stores[bool(request.plan_file)]
        self._run_file = self._store_file.with_suffix(".run")
        self._fingerprints = session.fingerprints = {}

    def unchanged_run(self) -> Report | None:
        """The report of the last run, if all that it read is the same and all that it wrote is still in place."""
        content = read_cache_file(self._run_file, self._installation)
        record = json.loads(content) if content else None
        if not record or record["settings"] != self._settings():
            return None
        if any(program_places(name) != known for name, known in record["programs"].items()):
            return None
        for name, known in record["read"].items():
            if self._fingerprints.setdefault(name, file_fingerprint(name)) != known:
                return None
        try:
            discovery = self._session.discover(self._request)
        except Refusal:
            return None  # the run itself tells of it, after any fault in the configuration
        if record["found"] != _found(discovery, record["folders"]):
            return None
        intact = all(file_fingerprint(name) == known for name, known in record["written"].items())
        return Report(**record["report"]) if intact else None

    def store(self) -> Store:
        """A plan runs the same native passes as its conversion, so each takes over the work of the other."""
        from loki_offload.analysis.store import Store, split_entries

        entries: dict[str, bytes] = {}
        for path in sorted(self._stores, key=_written_at):
            entries |= split_entries(read_cache_file(path, self._installation) or b"")
        return Store(entries)

    def save(self, run: Conversion, written: Iterable[Output], report: Report) -> None:
        """A cache that cannot be written is no reason to fail a build."""
        from loki_offload.analysis.store import entry_pieces

        sources, store = run.sources, run.sources.store
        # The path as given counts too: a file that appears there hides the bundled configuration of that name.
        code = [str(self._request.config), *imported_files()]
        self._session.about_to_use(code)
        early = [*map(str, run.configuration.files), *code, *map(str, run.discovery.files)]
        read = {name: self._fingerprints[name] for name in early}
        read |= {str(path): fingerprint(header.encode()) for path, header in sources.included.items()}
        read |= store.files | dict.fromkeys(sorted(store.absent), "")
        folders = [str(folder) for folder in run.configuration.folders]
        record = {
            "settings": self._settings(),
            "read": read,
            "programs": store.programs,
            "folders": folders,
            "found": _found(run.discovery, folders),
            "written": {str(output.path): fingerprint(output.data) for output in written},
            "report": vars(report),
        }
        try:
            write_cache_file(self._store_file, self._installation, entry_pieces(store.encoded()))
            write_cache_file(self._run_file, self._installation, [json.dumps(record).encode()])
        except OSError as error:
            self._session.note(f"cannot write the cache in {self._run_file.parent}: {error.strerror}")

    def _settings(self) -> str:
        names = [name for name in os.environ if name.startswith(LOKI_VARIABLES) and name not in _ONLY_FOR_SHOW]
        if self._request.callgraph:
            names.append("PATH")  # Graphviz is looked up there
        return fingerprint(ascii((Path.cwd(), asdict(self._request), [(n, os.getenv(n)) for n in sorted(names)])))


def _written_at(path: Path) -> int:
    """Only tells which of two entries is likelier to hold."""
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


def _found(discovery: Discovery, folders: list[str]) -> str:
    """Changes when a source or a per-kernel configuration appears or goes."""
    listings = [name for folder in folders for name in _listing(folder)]
    return fingerprint("\0".join([*map(str, discovery.files), *map(str, discovery.warnings), *listings]))


def _listing(folder: str) -> list[str]:
    try:
        return sorted(str(path) for path in Path(folder).iterdir() if not path.name.startswith("."))
    except OSError:
        return []
