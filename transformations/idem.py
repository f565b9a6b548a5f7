"""The pass that changes nothing."""

from dataclasses import dataclass

from loki_offload.passes import Transformation


@dataclass(frozen=True)
class Idem(Transformation):
    """Leave the code as it is. The files of the call tree are still written out."""
