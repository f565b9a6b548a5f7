"""Puts a local in the place of a shared string that is filled just before an abort."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from loki_offload.analysis import Designator, Mode, Symbol
from loki_offload.fortran import (
    Assignment,
    Call,
    Edit,
    Element,
    Expression,
    InputOutput,
    Reference,
    Routine,
    Statement,
    insert_before,
)

from ..editing.additions import Additions
from ..editing.references import rewrite_all, rewritten
from ..model.device_code import DeviceCode
from .copies import likeness_of


class LastWords:
    """For a dummy or a module's variable. Nobody can miss its value, as the program ends."""

    def __init__(self, abort: Statement, routine: Routine, code: DeviceCode, additions: Additions) -> None:
        self._abort, self._code = abort, code
        siblings = abort.branch.body if abort.branch and abort.label is None else [abort]
        before = takewhile(self._leads_on, reversed(siblings[: siblings.index(abort)]))
        self._run = [element.first for element in before][::-1]
        self._locals: dict[Symbol, tuple[Statement, str]] = {}  # each from some statement on
        self._set_up: list[Edit] = []
        for statement in self._run:
            string = self._filled_by(statement)
            if string and string.root not in self._locals and self._is_only_named_whole(string.root):
                likeness = likeness_of(string, routine, code, additions)
                name = additions.variable(routine, f"loki_last_{string.root.name}", likeness.type)
                self._locals[string.root] = statement, name + likeness.substring
                self._set_up.append(insert_before(statement, likeness.set_up))

    def edits(self) -> Iterator[Edit]:
        yield from self._set_up
        yield from rewrite_all(self._run if self._locals else (), self._local_for)

    def argument(self, value: Expression) -> Expression | str:
        return rewritten(value, self._local_for) if self._locals else value

    def _leads_on(self, element: Element) -> bool:
        """Whether it surely comes before the abort, and uses only what it names."""
        if not isinstance(element, Assignment | InputOutput) or element.label is not None:
            return False
        calls = self._code.project.effects(element).invocations
        return element.conditions == self._abort.conditions and all(call.intrinsic for call in calls)

    def _filled_by(self, statement: Statement) -> Designator | None:
        """The shared string that it sets afresh, unless the abort routine reads that other than as an argument."""
        project = self._code.project
        target = statement.unit if isinstance(statement, InputOutput) else statement.expressions[0]
        string = project.resolve(target) if isinstance(target, Reference) and target.is_name else None
        if not string or string.root.rank or project.type(string.reference).category != "character":
            return None
        attributes = string.root.attributes
        if not (string.root.is_global or "dummy" in attributes) or attributes & {"target", "pointer", "allocatable"}:
            return None
        call = project.invocation(self._abort.callee) if isinstance(self._abort, Call) else None
        modes = [project.summary(routine).mode(string.variable) for routine in call.routines] if call else []
        modes += (access.mode for access in self._code.accesses(statement) if access.variable == string.variable)
        return None if any(mode & Mode.READ for mode in modes) else string

    def _is_only_named_whole(self, string: Symbol) -> bool:
        accesses = (access for statement in (*self._run, self._abort) for access in self._code.accesses(statement))
        named = (access.designator for access in accesses if access.variable.root is string)
        return all(designator and designator.reference.key == string.name for designator in named)

    def _local_for(self, reference: Reference) -> str | None:
        string = self._code.project.resolve(reference)
        since, local = self._locals.get(string.root, (None, None)) if string else (None, None)
        return local if since and since.start <= reference.statement.start else None
