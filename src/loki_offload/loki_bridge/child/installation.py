"""Which Loki an interpreter would import, found without importing it. Run as a script, it prints that as JSON."""

from __future__ import annotations

import hashlib
import importlib.metadata
import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

# The versions that we test with, and the `_digest` of each, by which a checkout without metadata is known.
TESTED = {"0.3.7": "f1b7be7c956d9125", "0.4.0": "c36d27ca9a35cae8"}


def installation() -> dict[str, Any]:
    """Its `version`, whether it `picks_seeds` among the entries of `routines`, and the `files` that this rests on."""
    spec = importlib.util.find_spec("loki")
    if not (spec and spec.origin):
        return {"version": None, "picks_seeds": False, "files": []}
    package = Path(spec.origin).absolute().parent
    folders = [Path(entry).absolute() for entry in sys.path]
    # Metadata further along the path is that of a Loki which this one hides.
    folders = folders[: folders.index(package.parent) + 1] if package.parent in folders else folders
    found = [each for folder in folders for name in ("loki_ifs", "loki") for each in _metadata(folder, name)]
    scheduler = package / "batch" / "scheduler.py"
    files = [Path(sys.executable), Path(sys.prefix, "pyvenv.cfg"), scheduler, *found[:1]]
    files += [each for folder in folders for each in (folder / "loki" / "__init__.py", *sorted(folder.glob("*.pth")))]
    return {
        "version": _version(found[0].parent if found else None, package),
        "picks_seeds": scheduler.is_file() and b"'seed_routine'" in scheduler.read_bytes(),
        "files": list(map(str, files)),
    }


def _metadata(folder: Path, name: str) -> list[Path]:
    return [*sorted(folder.glob(f"{name}-*.dist-info/METADATA")), *folder.glob(f"{name}.egg-info/PKG-INFO")]


def _version(metadata: Path | None, package: Path) -> str:
    stated = importlib.metadata.PathDistribution(metadata).version if metadata else "of unknown version"
    # A checkout has no version, or one that its build has made up.
    if not metadata or stated.startswith("0.0.") or ".dev" in stated:
        return {digest: version for version, digest in TESTED.items()}.get(_digest(package), stated)
    return stated


def _digest(package: Path) -> str:
    files = sorted(path for path in package.rglob("*.py") if "tests" not in path.relative_to(package).parts)
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]


if __name__ == "__main__":
    print(json.dumps(installation()))
