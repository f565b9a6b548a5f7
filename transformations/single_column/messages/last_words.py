"""Puts a local in the place of a module's string that is filled just before an abort, which blocks would share."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from loki_offload.analysis import Mode, Symbol
from loki_offload.fortran import Assignment, Call, Edit, Element, Expression, InputOutput, Reference, Routine, Statement

from ..editing.additions import Additions
from ..editing.references import rewrite_all, rewritten
from ..model.characters import character_type
from ..model.device_code import DeviceCode
from .texts import constant_length


class LastWords:
    """Nobody can miss the value, since the program ends and the abort routine gets it as an argument."""

    def __init__(self, abort: Statement, routine: Routine, code: DeviceCode, additions: Additions) -> None:
        self._abort, self._code = abort, code
        self._locals: dict[Symbol, str] = {}
        self._since: dict[Symbol, int] = {}
        siblings = abort.branch.body if abort.branch and abort.label is None else [abort]
        before = takewhile(self._leads_on, reversed(siblings[: siblings.index(abort)]))
        self._run = [element.first for element in before][::-1]
        for statement in self._run:
            string = self._filled_by(statement)
            if string and string not in self._locals and (length := constant_length(string, code)):
                own_type = character_type(string, str(length))
                self._locals[string] = additions.variable(routine, f"loki_last_{string.name}", own_type)
                self._since[string] = statement.start

    def edits(self) -> Iterator[Edit]:
        yield from rewrite_all(self._run if self._locals else (), self._local_for)

    def argument(self, value: Expression) -> Expression | str:
        return rewritten(value, self._local_for) if self._locals else value

    def _leads_on(self, element: Element) -> bool:
        """Whether it surely comes before the abort, and uses only what it names."""
        if not isinstance(element, Assignment | InputOutput) or element.label is not None:
            return False
        calls = self._code.project.effects(element).invocations
        return element.conditions == self._abort.conditions and all(call.intrinsic for call in calls)

    def _filled_by(self, statement: Statement) -> Symbol | None:
        project = self._code.project
        target = statement.unit if isinstance(statement, InputOutput) else statement.expressions[0]
        string = project.resolve(target) if isinstance(target, Reference) and target.is_name else None
        if not (string and string.root.is_global and project.type(string.reference).category == "character"):
            return None
        call = project.invocation(self._abort.callee) if isinstance(self._abort, Call) else None
        modes = [project.summary(routine).mode(string.variable) for routine in call.routines] if call else []
        modes += (access.mode for access in self._code.accesses(statement) if access.variable == string.variable)
        is_plain = not string.root.rank and string.root.attributes.isdisjoint(("target", "pointer"))
        return string.root if is_plain and not any(mode & Mode.READ for mode in modes) else None

    def _local_for(self, reference: Reference) -> str | None:
        string = self._code.project.resolve(reference)
        if not string or reference.statement.start < self._since.get(string.root, self._abort.end):
            return None
        return self._locals[string.root] + reference.code[len(reference.name) :]
