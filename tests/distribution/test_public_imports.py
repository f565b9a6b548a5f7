"""The built-in passes import nothing that a plug-in could not."""

import ast
import re
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OWN = ("loki_offload.transformations", "loki_offload.pipelines")


def public_modules():
    """Those in the table of the manual."""
    table = (ROOT / "docs/python-api.md").read_text().partition("## What is public")[2].partition("\n## ")[0]
    names = (name for cell in re.findall(r"^\|([^|]*)\|", table, re.M) for name in re.findall("`(.*?)`", cell))
    return {f"loki_offload{name}" if name.startswith(".") else name for name in names}


def is_public(module, name, public):
    if f"{module}.{name}" in public:
        return True
    if module not in public:
        return False
    contents = vars(import_module(module))
    if "__all__" in contents:
        return name in contents["__all__"]
    return not name.startswith("_") and getattr(contents[name], "__module__", None) == module


def private_imports(text, public):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            pairs = [alias.name.rpartition(".")[::2] for alias in node.names]
        else:
            is_absolute = isinstance(node, ast.ImportFrom) and not node.level
            pairs = [(node.module, alias.name) for alias in node.names] if is_absolute else []
        for module, name in pairs:
            if module.startswith("loki_offload") and not module.startswith(OWN) and not is_public(module, name, public):
                yield f"{module}.{name}"


def test_the_passes_import_only_public_names():
    files = [path for folder in ("transformations", "pipelines") for path in (ROOT / folder).rglob("*.py")]
    public = public_modules()
    assert [f"{path}: {name}" for path in files for name in private_imports(path.read_text(), public)] == []


@pytest.mark.parametrize(
    "line",
    [
        "from loki_offload.analysis.store import Store",
        "from loki_offload.analysis import store",
        "import loki_offload.analysis.store",
        "from loki_offload.fortran.builder import _listed",
    ],
)
def test_the_check_sees_a_private_one(line):
    assert list(private_imports(line, public_modules()))
