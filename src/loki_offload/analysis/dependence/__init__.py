"""One question: may two iterations of a loop touch one location, and if so where."""

from loki_offload.analysis.dataflow.atoms import unknown
from loki_offload.analysis.dataflow.guards import Assumptions, switch_variable
from loki_offload.analysis.dataflow.questions import Questions
from loki_offload.analysis.dataflow.values import Values
from loki_offload.analysis.dependence.privatisation import Iterations, Privatisation
from loki_offload.analysis.dependence.question import Dependence, Partition, Verdict, can_run_in_parallel
from loki_offload.analysis.dependence.reductions import reduction_operator, stored_constant
from loki_offload.analysis.dependence.reordering import CHANGING, Footprint, Reordering, Subscripts, offsets
from loki_offload.analysis.dependence.touches import (
    COLUMN,
    Touch,
    by_variable,
    common_constant,
    common_operator,
    common_pin,
)

__all__ = [
    "CHANGING", "COLUMN", "Assumptions", "Dependence", "Footprint", "Iterations", "Partition", "Privatisation",
    "Questions", "Reordering", "Subscripts", "Touch", "Values", "Verdict", "by_variable", "can_run_in_parallel",
    "common_constant", "common_operator", "common_pin", "offsets", "reduction_operator", "stored_constant",
    "switch_variable", "unknown",
]  # fmt: skip
