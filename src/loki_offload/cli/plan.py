"""`loki-transform plan`. As in Loki it is `convert` under another name: --plan-file is what selects planning."""

from loki_offload.cli.convert import add_arguments, run

__all__ = ["add_arguments", "run"]
