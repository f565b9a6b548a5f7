"""One question: may two iterations of a loop touch one location, and if so where."""

from loki_offload.analysis.dependence.privatisation import Iterations, Privatisation
from loki_offload.analysis.dependence.question import Dependence, Partition, Verdict, can_run_in_parallel
from loki_offload.analysis.dependence.reductions import reduction_operator
from loki_offload.analysis.dependence.touches import COLUMN, Touch, by_variable, common_operator, common_pin

__all__ = [
    "COLUMN", "Dependence", "Iterations", "Partition", "Privatisation", "Touch", "Verdict", "by_variable",
    "can_run_in_parallel", "common_operator", "common_pin", "reduction_operator",
]  # fmt: skip
