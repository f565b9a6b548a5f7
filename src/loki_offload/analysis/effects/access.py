"""An access to a variable, and the summary of those that a routine makes."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntFlag

from loki_offload.analysis.calls.invocations import Invocation
from loki_offload.analysis.names.designators import Designator
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran.nodes import Statement


class Mode(IntFlag):
    """What may happen to a variable. INQUIRE needs only its bounds or status; REPOINT changes those.

    REALLOCATE comes with a WRITE that changes them, or those of a member, only if the new value does not fit.
    """

    NONE = 0
    READ = 1
    WRITE = 2
    INQUIRE = 4
    REPOINT = 8
    REALLOCATE = 16
    UPDATE = READ | WRITE

    # A table is five times faster than Flag's own operators, and passes test modes all the time.
    def __and__(self, other: int) -> Mode:
        return _MODES[int.__and__(self, other)]

    def __or__(self, other: int) -> Mode:
        return _MODES[int.__or__(self, other)]

    def meeting(self) -> frozenset[Mode]:
        """The modes that share a flag with it. Looking one up among them is faster still."""
        return frozenset(mode for mode in _MODES if mode & self)


_MODES = [Mode(value) for value in range(2 * max(Mode))]


@dataclass(eq=False, slots=True)
class Access:
    """One possible use of a variable by a statement."""

    variable: Variable
    mode: Mode
    statement: Statement
    designator: Designator | None = None  # None if the statement does not name it: a callee or an alias reaches it
    invocation: Invocation | None = None  # the call that it is an argument of, or that reaches it
    dummy: Symbol | None = None


@dataclass
class Summary:
    """What a routine and its callees may do to its dummies and to data outside it. Unlisted variables are unused."""

    modes: dict[Variable, Mode] = field(default_factory=dict)
    host_only: Statement | None = None  # a statement that no device can run, such as I/O
    unseen: Statement | None = None  # a statement with effects that are not known, on any global data too
    problems: list[Diagnostic] = field(default_factory=list)
    kept_types: frozenset[str] = frozenset()  # of the arguments of earlier calls that saved pointers may still show
    calls_indirectly: bool = False  # through a procedure pointer or a dummy procedure

    def mode(self, variable: Variable) -> Mode:
        """All that may happen to a variable, to a part of it, or to something that holds it."""
        found = Mode.NONE
        for other, mode in self.modes.items():
            if other.overlaps(variable):
                found |= mode
        return found
