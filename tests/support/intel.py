"""Finds Intel's compiler and device, or leaves out the test that needs them."""

import os
import shutil
from pathlib import Path

import pytest

from tools import install_intel

LEFT_OUT = "Intel's device is not installed: `make intel` installs it, on Linux for x86-64"


def environment(folder=None, devices=1):
    """The variables to build and run with. Several devices need a `folder` to be listed in."""
    prefix = _prefix()
    path = os.pathsep.join([os.environ["PATH"], str(prefix / "bin")])
    if shutil.which("ifx", path=path) != str(prefix / "bin" / "ifx"):
        path = os.pathsep.join([str(prefix / "bin"), os.environ["PATH"]])
    settings = {"PATH": path, **install_intel.settings(prefix), "OMP_TARGET_OFFLOAD": "MANDATORY"}
    if devices > 1:
        # Each entry for the driver is a device, with memory of its own.
        (driver,) = Path(settings["OCL_ICD_VENDORS"]).glob("*.icd")
        for number in range(devices):
            shutil.copyfile(driver, folder / f"{number}.icd")
        settings["OCL_ICD_VENDORS"] = str(folder)
    return settings


def _prefix():
    on_path = [Path(ifx).parents[1]] if (ifx := shutil.which("ifx")) else []
    for prefix in (*on_path, install_intel.folder()):
        if install_intel.is_installed(prefix):
            return prefix
    if install_intel.is_required():
        pytest.fail(LEFT_OUT, pytrace=False)
    pytest.skip(LEFT_OUT)
