"""What a vector loop needs for the messages, flags and failures of its columns."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Designator, intrinsic_name, jumps_out
from loki_offload.fortran import Edit, Loop, builder, insert_before, replace_lines
from loki_offload.transformations.syntax import squeezed

from ..editing.additions import Additions
from ..editing.references import rename_values
from ..model.device_code import Body, DeviceCode, routine_of, statements_in
from ..model.horizontal import direction_of
from ..model.sections import Section
from . import marks
from .copies import likeness_of, unset_status


class ThreadOutcomes:
    """The lines go `before` the loop, at the `start` and `end` of each turn, and `after` it."""

    def __init__(self, section: Section, body: Body, additions: Additions, code: DeviceCode) -> None:
        self._section, self._routine, self._additions, self._code = section, routine_of(body), additions, code
        self._outcomes = outcomes = section.verdict.outcomes
        self.before: list[str] = []
        self.start: list[str] = []
        self.end: list[str] = []
        self.after: list[str] = []
        self.private: list[str] = []
        self.reductions: dict[str, list[str]] = {}
        self.renamed: dict[str, str] = {}
        self.name = additions.name(self._routine, "loki_columns") if outcomes.may_fail else ""
        self._leaving = [jump for jump in jumps_out(section.elements) if jump in outcomes.jumps]
        self._offered: list[str] = []
        for flag, value in outcomes.flags:
            self._add_flag(flag, value)
        if outcomes.may_fail:
            marks.expect_messages(code.context)
            self._add_failures()

    def edits(self) -> Iterator[Edit]:
        for jump, status in self._outcomes.jumps.items():
            test = unset_status(self.renamed.get(squeezed(status), status))
            if jump in self._leaving:
                offer = marks.mark(marks.FAILURE, self._leaving.index(jump) + 1, *self._offered)
                yield replace_lines(jump, [*test, offer, f"cycle {self.name}"])
            else:
                yield insert_before(jump, test)
        if self.renamed:
            yield from rename_values(statements_in(self._section.elements), self.renamed)

    def _variable(self, scalar: Designator, suffix: str, own_type: str) -> str:
        stem = "_".join(step.name for step in scalar.steps)
        return self._additions.variable(self._routine, f"loki_{stem}_{suffix}", own_type)

    def _add_flag(self, flag: Designator, value: str) -> None:
        own_type = likeness_of(flag, self._routine, self._code, self._additions).type
        name = self.renamed[flag.reference.key] = self._variable(flag, "set", own_type)
        self.reductions.setdefault(intrinsic_name("max", self._routine, self._code.project.scopes), []).append(name)
        is_integer = self._code.project.type(flag.reference).category == "integer"
        unset = int(value) - 1 if is_integer else f"-{self._additions.intrinsic(self._routine, 'huge', name)}"
        self.before.append(builder.assignment(name, unset))
        self.after.append(builder.guarded(f"{name} > {unset}", builder.assignment(flag.reference, name)))

    def _add_failures(self) -> None:
        outcomes, failed, compared = self._outcomes, list[str](), list[str]()
        scalars = [*outcomes.statuses, *outcomes.texts]
        for scalar in scalars:
            likeness = likeness_of(scalar, self._routine, self._code, self._additions)
            own, old = (self._variable(scalar, suffix, likeness.type) for suffix in ("own", "before"))
            self.renamed[scalar.reference.key] = own + likeness.substring
            self.before += [*likeness.set_up, builder.assignment(old, scalar.reference)]
            self.start.append(builder.assignment(own, old))
            self.private.append(own)
            self._offered.append(own)
            failed += [f"{own} /= 0"] if scalar in outcomes.statuses else []
            compared += [own, old]
        change = [marks.mark(marks.CHANGE, *compared)] if scalars else []
        failure = builder.joined(" .or. ", failed), [marks.mark(marks.FAILURE, 0, *self._offered)]
        self.end += builder.if_construct(failure, (None, change)) if failed else change
        jump = self._additions.variable(self._routine, "loki_jump", "integer")
        self.after += [
            "! The first column that failed decides",
            marks.mark(marks.CHOICE, jump, *(scalar.reference for scalar in scalars), sets_items=True),
            *(builder.guarded(f"{jump} == {number}", left.code) for number, left in enumerate(self._leaving, 1)),
        ]


def next_loop(loop: Loop, index: str) -> str:
    """Before what is left of a column loop. The host puts messages in the original's order by counting these."""
    return marks.mark(marks.NEXT_LOOP, f"-{index}" if direction_of(loop) < 0 else index)
