"""The pass API."""

from typing import TYPE_CHECKING

from loki_offload.hashing import fingerprint
from loki_offload.passes.context import Context, Dimension, Model
from loki_offload.passes.file_by_file import FileByFile
from loki_offload.passes.plain_data import to_json
from loki_offload.passes.transformation import Pipeline, Preserved, Transformation

if TYPE_CHECKING:
    from loki_offload.passes.tasks import Tasks

__all__ = [
    "Context", "Dimension", "FileByFile", "Model", "Pipeline", "Preserved", "Tasks", "Transformation", "fingerprint",
    "to_json",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name):
        """`Tasks` brings in the reader, which commands that only read a configuration do without."""
        if name != "Tasks":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from loki_offload.passes.tasks import Tasks

        return Tasks
