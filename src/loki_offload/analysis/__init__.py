"""What passes can ask about the code: names, calls, accesses and regions."""

from loki_offload.analysis.access import Access, Effects, Mode, Summary
from loki_offload.analysis.calls import Invocation, Target
from loki_offload.analysis.designators import Designator, Step
from loki_offload.analysis.naming import NameMaker
from loki_offload.analysis.placement import Placement
from loki_offload.analysis.project import Project
from loki_offload.analysis.regions import Region, data_regions
from loki_offload.analysis.symbols import Association, Procedure, Symbol, Variable

__all__ = [
    "Access", "Association", "Designator", "Effects", "Invocation", "Mode", "NameMaker", "Placement", "Procedure",
    "Project", "Region", "Step", "Summary", "Symbol", "Target", "Variable", "data_regions",
]  # fmt: skip
