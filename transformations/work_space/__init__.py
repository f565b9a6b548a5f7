"""Keeps the device memory of a plan's buffers from one call of a driver to the next."""

from loki_offload.transformations.work_space.transformation import ExpectWorkSpace, Kept

__all__ = ["ExpectWorkSpace", "Kept"]
