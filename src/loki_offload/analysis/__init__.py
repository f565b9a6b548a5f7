"""What passes can ask about the code: names, calls, accesses and regions."""

from loki_offload.analysis.calls.call_tree import Item
from loki_offload.analysis.calls.callee_names import callee_names
from loki_offload.analysis.calls.candidates import routines_behind
from loki_offload.analysis.calls.implicit_calls import ASSIGNMENT, FINALISATION, invocations_in
from loki_offload.analysis.calls.invocations import Invocation, Target
from loki_offload.analysis.dataflow.dominance import Flow, branches_around, condition_of
from loki_offload.analysis.dataflow.graph import Test
from loki_offload.analysis.drivers.field_groups import FieldGroups
from loki_offload.analysis.drivers.openmp import openmp_directives, parallel_around
from loki_offload.analysis.drivers.placement import Placement
from loki_offload.analysis.drivers.regions import Region, data_regions, pure_surroundings
from loki_offload.analysis.drivers.view_sources import ViewSource
from loki_offload.analysis.effects.access import Access, Mode
from loki_offload.analysis.effects.bodies import macro_text, with_included
from loki_offload.analysis.effects.implicit import has_deferred_type
from loki_offload.analysis.effects.saved_pointers import types_in
from loki_offload.analysis.names.addresses import home_of, name_of, short_name
from loki_offload.analysis.names.constants import constant_value
from loki_offload.analysis.names.derived_types import (
    components,
    holds_allocatables,
    holds_pointers,
    lineage,
    symbols_on_path,
    type_of,
    types_within,
)
from loki_offload.analysis.names.designators import Designator
from loki_offload.analysis.names.hiding import formula_at, intrinsic_call, intrinsic_name, is_hidden, spelt
from loki_offload.analysis.names.included_code import mentioning_anywhere, statements_anywhere
from loki_offload.analysis.names.intrinsic_types import KIND_POSITIONS
from loki_offload.analysis.names.intrinsics import ELEMENTAL_FUNCTIONS, FUNCTIONS, INQUIRIES
from loki_offload.analysis.names.meanings import common_source, is_always_there, meanings
from loki_offload.analysis.names.naming import MAX_NAME_LENGTH, NameMaker
from loki_offload.analysis.names.scopes import Scope, Scopes
from loki_offload.analysis.names.symbols import Association, Procedure, Symbol, Variable
from loki_offload.analysis.names.types import DEFAULT, DOUBLE, NUMBER_TYPES, Kind, declared_type, kind_named
from loki_offload.analysis.overwrites import Overwrites, Promises, Proof, Stretch
from loki_offload.analysis.project import Project
from loki_offload.analysis.selection import listed
from loki_offload.fortran.jumps import jump_target, jumps_out

__all__ = [
    "ASSIGNMENT", "DEFAULT", "DOUBLE", "ELEMENTAL_FUNCTIONS", "FINALISATION", "FUNCTIONS", "INQUIRIES",
    "KIND_POSITIONS", "MAX_NAME_LENGTH", "NUMBER_TYPES", "Access", "Association", "Designator", "FieldGroups", "Flow",
    "Invocation", "Item", "Kind", "Mode", "NameMaker", "Overwrites", "Placement", "Procedure", "Project", "Promises",
    "Proof", "Region", "Scope", "Scopes", "Stretch", "Symbol", "Target", "Test", "Variable", "ViewSource",
    "branches_around", "callee_names", "common_source", "components", "condition_of", "constant_value", "data_regions",
    "declared_type", "formula_at", "has_deferred_type", "holds_allocatables", "holds_pointers", "home_of",
    "intrinsic_call", "intrinsic_name", "invocations_in", "is_always_there", "is_hidden", "jump_target", "jumps_out",
    "kind_named", "lineage", "listed", "macro_text", "meanings", "mentioning_anywhere", "name_of",
    "openmp_directives", "parallel_around", "pure_surroundings", "routines_behind", "short_name", "spelt",
    "statements_anywhere", "symbols_on_path", "type_of", "types_in", "types_within", "with_included",
]  # fmt: skip
