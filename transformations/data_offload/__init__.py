"""DataOffload: data directives for plain arrays and derived types."""

from loki_offload.transformations.data_offload.transformation import DataOffload

__all__ = ["DataOffload"]
