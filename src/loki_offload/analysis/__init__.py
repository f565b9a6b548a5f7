"""What passes can ask about the code: names, calls, accesses and regions."""

from loki_offload.analysis.access import Access, Mode
from loki_offload.analysis.calls import Invocation, Target
from loki_offload.analysis.derived_types import components, holds_pointers, lineage, type_of
from loki_offload.analysis.designators import Designator
from loki_offload.analysis.field_groups import FieldGroups, ViewSource
from loki_offload.analysis.flow import Flow, branches_around, condition_of
from loki_offload.analysis.intrinsics import ELEMENTAL_FUNCTIONS, INQUIRIES
from loki_offload.analysis.naming import NameMaker
from loki_offload.analysis.openmp import openmp_directives, parallel_around
from loki_offload.analysis.overwrites import Overwrites, Promises, Proof, Stretch
from loki_offload.analysis.placement import Placement
from loki_offload.analysis.project import Project
from loki_offload.analysis.regions import Region, data_regions, jump_target, jumps_out
from loki_offload.analysis.symbols import Association, Procedure, Symbol, Variable

__all__ = [
    "ELEMENTAL_FUNCTIONS",
    "INQUIRIES",
    "Access",
    "Association",
    "Designator",
    "FieldGroups",
    "Flow",
    "Invocation",
    "Mode",
    "NameMaker",
    "Overwrites",
    "Placement",
    "Procedure",
    "Project",
    "Promises",
    "Proof",
    "Region",
    "Stretch",
    "Symbol",
    "Target",
    "Variable",
    "ViewSource",
    "branches_around",
    "components",
    "condition_of",
    "data_regions",
    "holds_pointers",
    "jump_target",
    "jumps_out",
    "lineage",
    "openmp_directives",
    "parallel_around",
    "type_of",
]  # fmt: skip
