"""The pass API."""

from loki_offload.passes.context import Context, Dimension, Model
from loki_offload.passes.transformation import Pipeline, Transformation

__all__ = ["Context", "Dimension", "Model", "Pipeline", "Transformation"]
