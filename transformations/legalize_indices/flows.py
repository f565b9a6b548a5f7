"""What flows into and out of the integers of a file, as plain data. Variables go by their keys."""

from __future__ import annotations

from typing import NamedTuple

from loki_offload.symbolic.computations import Computation
from loki_offload.transformations.legalize_indices.magnitudes import Place


class Variable(NamedTuple):
    """An integer. Only the file that has it as its `own` can tell the fields from there on."""

    spelling: str
    owner: str  # the name of the unit that declares it
    is_array: bool
    is_dummy: bool
    is_wide: bool
    is_constant: bool
    has_bound: bool  # in the configuration
    limit: Computation | None
    own: bool = False  # declared by a routine that is transformed
    closed: bool = False  # set by nothing but assignments, loops and calls
    interface: str = ""  # the address of the routine whose dummy or result it is
    fixed_by_declaration: str = ""
    fixed_by_use: str = ""


class Definition(NamedTuple):
    """A value that a variable is given, and the variables that it is made of."""

    target: str
    value: Computation
    terms: tuple[str, ...]


class Argument(NamedTuple):
    definition: Definition  # into the dummy
    variable: str  # "" for any other expression
    written: bool


class Sink(NamedTuple):
    """A bound or subscript, and the variables that it is made of."""

    place: Place
    terms: tuple[str, ...]


class RoutineFlows(NamedTuple):
    name: str
    internal: list[str]  # the addresses of the routines in it
    assignments: list[Definition]
    arguments: list[Argument]
    counters: list[str]
    bounds: list[Sink]
    subscripts: list[Sink]
    kind_dependent: dict[str, str]  # the variables that it passes to something that depends on their kind, and to what
    fixed_interface: str  # why, if the routine itself shows it
    mentions: dict[str, int]  # how often it names itself, and calls each other routine
    indirect: list[str]  # the routines that it calls by another name


class FileFlows(NamedTuple):
    routines: dict[str, RoutineFlows]  # by address
    variables: dict[str, Variable]
    read: list[str]  # the variables whose values its expressions depend on
    arithmetic: list[Computation]  # every integer expression in it, and every part of one
    has_unreadable: bool
