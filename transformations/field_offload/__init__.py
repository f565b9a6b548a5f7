"""FieldOffload: device pointers in the place of FIELD API views."""

from loki_offload.transformations.field_offload.transformation import FieldOffload

__all__ = ["FieldOffload"]
