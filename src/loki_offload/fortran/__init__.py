"""The IR that passes read, and the edits that they hand back."""

from loki_offload.fortran.conditions import compiled_when, under
from loki_offload.fortran.constructs import (
    Associate,
    AssociateHeader,
    Block,
    Forall,
    Header,
    If,
    Loop,
    Select,
    SelectType,
    Where,
)
from loki_offload.fortran.declarations import Binding, Declaration, Entity, Specification, Storage, Use
from loki_offload.fortran.editing import (
    add_use,
    append,
    declare,
    enclose,
    indent_body,
    insert_after,
    insert_before,
    remove,
    replace,
    replace_lines,
)
from loki_offload.fortran.edits import Edit, apply_edits
from loki_offload.fortran.expressions import (
    Constructor,
    Keyword,
    Literal,
    Operation,
    Parenthesised,
    Range,
    Reference,
    parse_text,
)
from loki_offload.fortran.expressions import parse as parse_expression
from loki_offload.fortran.nodes import Branch, Construct, Element, Expression, Node, Statement
from loki_offload.fortran.reader import read_lines
from loki_offload.fortran.source import Source
from loki_offload.fortran.statements import (
    Allocation,
    Assignment,
    Call,
    Continue,
    Directive,
    Entry,
    Include,
    InputOutput,
    Jump,
    PointerAssignment,
    Preprocessor,
    Unknown,
    jump_labels,
)
from loki_offload.fortran.style import cased
from loki_offload.fortran.units import File, Interface, Module, Routine, TypeDefinition, Unit

__all__ = [
    "Allocation", "Assignment", "Associate", "AssociateHeader", "Binding", "Block", "Branch", "Call", "Construct",
    "Constructor", "Continue", "Declaration", "Directive", "Edit", "Element", "Entity", "Entry", "Expression", "File",
    "Forall", "Header", "If", "Include", "InputOutput", "Interface", "Jump", "Keyword", "Literal", "Loop", "Module",
    "Node", "Operation", "Parenthesised", "PointerAssignment", "Preprocessor", "Range", "Reference", "Routine",
    "Select", "SelectType", "Source", "Specification", "Statement", "Storage", "TypeDefinition", "Unit", "Unknown",
    "Use", "Where", "add_use", "append", "apply_edits", "cased", "compiled_when", "declare", "enclose", "indent_body",
    "insert_after", "insert_before", "jump_labels", "parse_expression", "parse_text", "read_lines", "remove", "replace",
    "replace_lines", "under",
]  # fmt: skip
