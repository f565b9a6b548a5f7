"""Turns OpenACC and OpenMP target code into code for the CPU that behaves as if on a device with its own memory."""

from loki_offload.verification.emulation.calls import Site
from loki_offload.verification.emulation.rewriting import Emulation, emulate

__all__ = ["Emulation", "Site", "emulate"]
