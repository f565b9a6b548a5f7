"""The `loki-transform` command."""

from loki_offload.cli.main import main

__all__ = ["main"]
