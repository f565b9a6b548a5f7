"""Installs Intel's ifx and its OpenCL driver for the CPU: a vendor's offload stack that needs no GPU.

They take about 3 GB, in $LOKI_INTEL_DIR or else in the user's cache, and come under Intel's licences.
Where they cannot be installed this says so, and fails only if $CI is set.
"""

import asyncio
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

VERSION = "2026.2.0"
CHANNEL = "conda-forge"
PACKAGES = [f"ifx_impl_linux-64={VERSION}", f"intel-opencl-rt={VERSION}"]
# conda-forge has no offload runtime, and its libiomp5 is LLVM's, which lacks Intel's entry points.
WHEELS = [f"intel-openmp=={VERSION}", f"intel-cmplr-lib-ur=={VERSION}", "umf==1.2.0", "tcmlib==1.6.0"]
RATTLER = "py-rattler==0.30.0"


def folder():
    cache = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.getenv("LOKI_INTEL_DIR") or cache / "loki-offload" / f"intel-{VERSION}").absolute()


def is_installed(prefix):
    return (prefix / "env.sh").is_file() and (prefix / "bin" / "ifx").is_file()


def is_required():
    return os.getenv("CI", "").lower() not in ("", "0", "false")


def settings(prefix):
    """What selects the device, for the programs that ifx has built."""
    vendors = str(prefix / "etc" / "OpenCL" / "vendors")
    return {"OCL_ICD_VENDORS": vendors, "LIBOMPTARGET_PLUGIN": "opencl", "LIBOMPTARGET_DEVICETYPE": "cpu"}


def install(prefix):
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise OSError("it is made for Linux on x86-64 only")
    _clear(prefix)
    _unfinished(prefix).touch()
    _install_packages(prefix)
    _install_offload_runtime(prefix)
    # Only ifx's programs may see these libraries: the libgomp among them has no OpenACC.
    with (prefix / "bin" / "ifx.cfg").open("a") as options:
        options.write(f'\n"-Wl,--disable-new-dtags,-rpath,{prefix / "lib"}"\n')
    exports = [f"export {name}={shlex.quote(value)}\n" for name, value in settings(prefix).items()]
    (prefix / "env.sh").write_text("".join([f'export PATH="$PATH":{shlex.quote(str(prefix / "bin"))}\n', *exports]))
    _unfinished(prefix).unlink()


def _unfinished(prefix):
    return prefix.with_name(f"{prefix.name}.unfinished")


def _clear(prefix):
    """Remove what an interrupted installation left, and nothing else."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    if prefix.exists():
        if any(prefix.iterdir()) and not _unfinished(prefix).exists():
            raise OSError(f"{prefix} holds other files")
        shutil.rmtree(prefix)


def _install_packages(prefix):
    if tool := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None):
        command = [tool, "create", "--quiet", "--yes", "--prefix", prefix, "--override-channels", "--channel", CHANNEL]
        subprocess.run([*command, *PACKAGES], check=True)
        return
    with tempfile.TemporaryDirectory() as scratch:
        _pip("--target", scratch, RATTLER)
        sys.path.insert(0, scratch)
        asyncio.run(_install_with_rattler(prefix))


async def _install_with_rattler(prefix):
    import rattler

    records = await rattler.solve([CHANNEL], PACKAGES, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, execute_link_scripts=True, show_progress=False)


def _install_offload_runtime(prefix):
    wheels = prefix / "wheels"
    _pip("--ignore-installed", "--prefix", wheels, *WHEELS)
    # Removed first, as the files that are there may be hard links into conda's cache.
    libraries = [*wheels.glob("lib/lib*"), *wheels.glob("opt/compiler/lib/*")]
    subprocess.run(["cp", "-a", "--remove-destination", *libraries, prefix / "lib"], check=True)
    subprocess.run(["cp", "-a", "--remove-destination", wheels / "opt", prefix], check=True)
    shutil.rmtree(wheels)


def _pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", *arguments], check=True)


def main():
    prefix = folder()
    if not is_installed(prefix):
        print(f"Installing Intel's compiler and device, about 3 GB, in {prefix}", flush=True)
        try:
            install(prefix)
        except Exception as error:  # those of rattler have no common base
            print(f"Intel's device could not be installed: {error}", file=sys.stderr)
            if is_required():
                return 1
            print("The tests that need it will be left out. `make intel` tries again.", file=sys.stderr)
            return 0
    print(f"Intel's device is installed. To use it outside the tests: . {shlex.quote(str(prefix / 'env.sh'))}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
