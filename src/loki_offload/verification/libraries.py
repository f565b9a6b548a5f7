"""What the libraries under a program need of its environment, and what they print that is no result."""

from __future__ import annotations

import os
import re
import resource

# FIELD API prints this on its first device allocation, from C, so it can land within a line of Fortran's.
_ARENA_SIZE = re.compile(r" DEV_ALLOC_SIZE = \d+\n")
_OFFLOAD_LOG = re.compile(r"(?:omptarget|PluginInterface) device \d+ info: .*\n")
LAUNCH = re.compile(r" info: Launching kernel |: kernel \S+: launch ")  # from libomptarget and libgomp
_DEFAULT_ARENA = 64 << 30

# A program that finds no device stops, and each launch is logged.
ON_DEVICE = {"OMP_TARGET_OFFLOAD": "MANDATORY", "LIBOMPTARGET_INFO": "16"}


def settings() -> dict[str, str]:
    """The user's own values come first."""
    defaults = {"OMP_STACKSIZE": "256M", "DEV_ALLOC_SIZE": str(_arena_bytes())}
    return {name: os.getenv(name, value) for name, value in defaults.items()}


def without_messages(output: str) -> str:
    return _OFFLOAD_LOG.sub("", _ARENA_SIZE.sub("", output))


def shows_launch(output: str) -> bool:
    return bool(LAUNCH.search(output))


def _arena_bytes() -> int:
    """FIELD API reserves all its device memory at once, and aborts if the host cannot give that much."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    half = min([memory, *(limit for limit in limits if limit != resource.RLIM_INFINITY)]) // 2
    return min(1 << (half.bit_length() - 1), _DEFAULT_ARENA)  # its allocator works in powers of two
