"""Neutral offload directives, and their OpenACC and OpenMP spelling."""

from loki_offload.directives.lowering import lower, neutral_name
from loki_offload.directives.neutral import Clause, clauses_of, neutral

__all__ = ["Clause", "clauses_of", "lower", "neutral", "neutral_name"]
