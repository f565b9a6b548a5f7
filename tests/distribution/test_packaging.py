"""The tool works outside the checkout, installed from a wheel or from a git URL.

Nothing is downloaded: the package is built with the setuptools, and run with the dependencies, of this environment.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support import require

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "column_physics"
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]


def run(*command, **options):
    done = subprocess.run([str(each) for each in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def package_files(folder):
    walk = (Path(top, name) for top, _, names in os.walk(folder, followlinks=True) for name in names)
    return {path.relative_to(folder) for path in walk if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of what the package is built from, as it is in the working tree."""
    require("git")
    folder = tmp_path_factory.mktemp("repository")
    for name in ("src", "transformations", "pipelines", "scheduler_configs"):
        leftovers = shutil.ignore_patterns("__pycache__", "*.egg-info")
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=leftovers)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = [
        "git",
        "-C",
        folder,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "commit.gpgsign=false",
    ]
    for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *step)
    return folder


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_tool_converts_the_example(origin, repository, tmp_path):
    source = f"git+{repository.as_uri()}"
    if origin == "wheel":
        # By way of the source distribution, as release tools go.
        run(
            sys.executable, "-c", f"import setuptools.build_meta as b; b.build_sdist({str(tmp_path)!r})", cwd=repository
        )
        run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, next(tmp_path.glob("*.tar.gz")))
        source = next(tmp_path.glob("*.whl"))
    site = tmp_path / "site"
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", site, source)
    assert package_files(site / "loki_offload") == package_files(ROOT / "src" / "loki_offload")

    # With -S, the editable install of the checkout is out of sight.
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    tool = [sys.executable, "-S", site / "bin" / "loki-transform"]
    options = ["--mode", "offload", "--config", EXAMPLE / "fields.yaml", "--source", EXAMPLE / "src", "--build", "out"]
    run(*tool, "convert", *options, cwd=tmp_path, env=environment)
    assert "!$acc data" in (tmp_path / "out" / "field_driver_mod.offload.F90").read_text()
    assert "| `vector_loop` |" in run(*tool, "describe", "single-column", cwd=tmp_path, env=environment)
    assert Path(run(*tool, "--cmake-dir", cwd=tmp_path, env=environment).strip()).is_relative_to(site)
