"""Queues, release, memory budgets and several devices: options of the data passes, and the passes behind them."""

from loki_offload.transformations.scaling.options import Scalable

__all__ = ["Scalable"]
