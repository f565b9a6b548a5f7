"""Loki's own passes, and those written for it, as steps of a pipeline. Loki itself runs in a child process."""

from loki_offload.loki_bridge.settings import LokiSettings
from loki_offload.loki_bridge.step import LokiStep, staged

__all__ = ["LokiSettings", "LokiStep", "staged"]
