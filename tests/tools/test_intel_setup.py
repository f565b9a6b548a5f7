"""Where Intel's device is missing, that is said; in CI it is a failure."""

import subprocess
import sys
from pathlib import Path

import pytest

TOOLS = Path(__file__).parent
NEEDS_DEVICE = f"{TOOLS / 'test_support.py'}::test_intel_device_has_its_own_memory"


def python(folder, ci, *arguments):
    settings = {"PATH": "", "LOKI_INTEL_DIR": str(folder), "CI": ci, "PYTHONPATH": ":".join(sys.path)}
    return subprocess.run([sys.executable, *arguments], env=settings, capture_output=True, text=True)


@pytest.mark.parametrize(("ci", "status", "said"), [("", 0, "2 tests were left out"), ("true", 1, "2 failed")])
def test_only_outside_ci_are_tests_left_out(tmp_path, ci, status, said):
    done = python(tmp_path, ci, "-m", "pytest", "-p", "no:cacheprovider", NEEDS_DEVICE)
    assert done.returncode == status
    assert said in done.stdout
    assert "`make intel`" in done.stdout


@pytest.mark.parametrize(("ci", "status"), [("", 0), ("true", 1)])
def test_a_folder_with_other_files_is_not_installed_into(tmp_path, ci, status):
    (tmp_path / "notes").write_text("mine")
    done = python(tmp_path, ci, TOOLS / "install_intel.py")
    assert done.returncode == status
    assert "could not be installed" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]
