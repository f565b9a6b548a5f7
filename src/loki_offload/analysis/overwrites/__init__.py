"""Proofs that a region overwrites an array before it reads it, so that the array need not go to the device."""

from loki_offload.analysis.dataflow.footprints import Promises
from loki_offload.analysis.dataflow.stretch import Stretch
from loki_offload.analysis.overwrites.proof import Overwrites, Proof

__all__ = ["Overwrites", "Promises", "Proof", "Stretch"]
