"""What passes can ask about the code: names, calls, accesses and regions."""

from loki_offload.analysis.calls.invocations import Invocation, Target
from loki_offload.analysis.dataflow.dominance import Flow, branches_around, condition_of
from loki_offload.analysis.drivers.field_groups import FieldGroups, ViewSource
from loki_offload.analysis.drivers.openmp import openmp_directives, parallel_around
from loki_offload.analysis.drivers.placement import Placement
from loki_offload.analysis.drivers.regions import Region, data_regions
from loki_offload.analysis.effects.access import Access, Mode
from loki_offload.analysis.names.derived_types import components, holds_pointers, lineage, type_of
from loki_offload.analysis.names.designators import Designator
from loki_offload.analysis.names.intrinsics import ELEMENTAL_FUNCTIONS, INQUIRIES
from loki_offload.analysis.names.naming import NameMaker
from loki_offload.analysis.names.symbols import Association, Procedure, Symbol, Variable
from loki_offload.analysis.overwrites import Overwrites, Promises, Proof, Stretch
from loki_offload.analysis.project import Project
from loki_offload.fortran.jumps import jump_target, jumps_out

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
