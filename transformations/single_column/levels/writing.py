"""Writes a row of items in its new order, with one loop around each group."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from loki_offload.analysis import Symbol
from loki_offload.fortran import Edit, Element, Loop, builder, indent_body, remove
from loki_offload.fortran.moving import Rearrangement
from loki_offload.symbolic import Expr, applied, number

from ..editing.additions import Additions
from .groups import Entry, Group, items_of
from .items import Guard, Item, Sweep
from .kernel import Kernel

_Test = Guard | str | Loop


class RowWriter:
    """Each IF, and each loop that has been split, stays open for as long as the next item needs it too."""

    def __init__(self, kernel: Kernel, additions: Additions) -> None:
        self._kernel, self._additions = kernel, additions
        self._open: list[_Test | None] = []  # None for the fused loop

    def edits(self, items: list[Item], row: list[Entry], edits: list[Edit]) -> list[Edit]:
        """`row` is the new order of the items. The given edits are among those returned, moved with their lines."""
        starts = self._starts(row)
        row = [part for entry in row for part in (items_of([entry]) if _is_one_sweep(entry) else [entry])]
        changed = [old for old, new in zip(items, row, strict=False) if old is not new][:1]
        kept = zip(reversed(items), reversed(row), strict=False)
        changed += [old for old, new in kept if old is not new][:1]
        changed += [item for item in items if item in starts]
        if not changed:
            return edits
        tops = sorted((item.top for item in changed), key=lambda top: top.start)
        moving = [item for item in items if tops[0].start <= item.top.start <= tops[-1].start]
        entries = [entry for entry in row if items_of([entry])[0] in moving]
        whole = _still_whole(moving, entries, starts)
        frames = (remove(line) for item in moving if item.top not in whole for line in item.frame)
        groups = (entry for entry in entries if isinstance(entry, Group))
        loops = (sweep.loop for group in groups for sweep in group.shifts if sweep.loop)
        opened = (edit for loop in loops for edit in (remove(loop.header), *indent_body(loop, -1), remove(loop.last)))
        self._text = Rearrangement(tops[0], moving[0].start, moving[-1].end, [*edits, *frames, *opened])
        for entry in entries:
            for line in starts.get(items_of([entry])[0], ()):
                self._enter((), tops[0])
                self._write(line, tops[0])
            if isinstance(entry, Group):
                self._fuse(entry)
            elif entry.top in whole:
                self._take(entry, (), 0)
            else:
                self._take(entry, (*entry.guards, *entry.around), entry.depth)
        self._enter((), tops[-1])
        return self._text.edits()

    def _starts(self, row: list[Entry]) -> dict[Item, list[str]]:
        """The assignments to whole windows, each with the item that it goes before."""
        found: dict[Item, list[str]] = {}
        windows = (pair for entry in row if isinstance(entry, Group) for pair in entry.windows.items())
        for array in (array for array, window in windows if window.needs_start):
            first = next(items_of([entry])[0] for entry in row if _uses(entry, array))
            zero = ".false." if array.type and array.type.keyword == "logical" else 0
            found.setdefault(first, []).append(builder.assignment(array.spelling, zero))
        return found

    def _fuse(self, group: Group) -> None:
        sweeps = list(group.shifts)
        first, variable = sweeps[0], group.counter
        counter = variable.spelling
        depth = next(n for n in range(len(first.guards), -1, -1) if len({sweep.guards[:n] for sweep in sweeps}) == 1)
        common = first.guards[:depth]
        spans = {sweep: [end - shift for end in sweep.span] for sweep, shift in group.shifts.items()}
        ends = [
            self._end({sweep: span[side] for sweep, span in spans.items()}, side, common, variable) for side in (0, 1)
        ]
        self._enter(common, first.element)
        bounds = [self._spelt(end) for end in ends][:: group.direction]
        self._write("! One loop over levels, so that work arrays need only a few of them", first.element)
        self._write(builder.do(counter, *bounds, *[-1] * (group.direction < 0)), first.loop or first.element)
        self._open.append(None)
        for sweep, span in spans.items():
            limits = zip((" >= ", " <= "), span, ends, strict=True)
            tests = [builder.joined(sign, [counter, self._spelt(own)]) for sign, own, end in limits if own != end]
            tests = tests if sweep.loop else [builder.joined(" == ", [counter, self._spelt(span[0])])]
            within = [builder.joined(" .and. ", tests)] if tests else []
            self._take(sweep, [*common, None, *sweep.guards[depth:], *within, *sweep.around], sweep.depth)
        self._enter(common, (sweeps[-1].loop or sweeps[-1].element).last)

    def _end(self, ends: dict[Sweep, Expr], side: int, common: tuple[Guard, ...], counter: Symbol) -> Expr | str:
        """The least or greatest bound. One that is under a guard may have no value where that fails."""
        kind, place = ("min", "max")[side], next(iter(ends)).element
        known = {(), *(end.terms for sweep, end in ends.items() if sweep.guards == common)}
        guarded = {sweep: end for sweep, end in ends.items() if end.terms not in known}
        others = [end for sweep, end in ends.items() if sweep not in guarded]
        value = applied(kind, *others) if others else number(1 - side)
        if not guarded:
            return value
        routine = self._kernel.routine
        assert counter.type
        name = self._additions.name(routine, f"loki_{('lowest', 'highest')[side]}")
        self._additions.declare(routine, builder.declaration(counter.type.code, name))
        self._enter(common, place)
        self._write(builder.assignment(name, self._spelt(value)), place)
        for guards, end in dict.fromkeys((sweep.guards, end) for sweep, end in guarded.items()):
            self._enter(guards, place)
            self._write(builder.assignment(name, self._intrinsic(kind, name, self._spelt(end))), place)
        return name

    def _spelt(self, value: Expr | str) -> str:
        if isinstance(value, str):
            return value
        return value.to_fortran(
            lambda atom: (
                self._intrinsic(atom.kind, *map(self._spelt, atom.operands)) if atom.kind in ("min", "max") else None
            )
        )

    def _intrinsic(self, name: str, *arguments: str) -> str:
        return self._additions.intrinsic(self._kernel.routine, name, *arguments)

    def _take(self, item: Item, tests: Sequence[_Test | None], depth: int) -> None:
        self._enter(tests, item.element)
        self._text.take(item.start, item.end, len(tests) - depth)

    def _enter(self, tests: Sequence[_Test | None], origin: Element) -> None:
        while self._open != list(tests[: len(self._open)]):
            last, depth = self._open.pop(), len(self._open)
            is_sibling = len(tests) > depth and self._open == list(tests[:depth])
            if is_sibling and isinstance(last, Guard) and last.holds and tests[depth] == last._replace(holds=False):
                self._write("else", origin)
                self._open.append(tests[depth])
            else:
                self._write(builder.end("if" if isinstance(last, Guard | str) else "do"), origin)
        for test in tests[len(self._open) :]:
            assert test is not None
            if isinstance(test, Loop):
                self._write(builder.do(*(each.code for each in test.control)), test.header)
            elif isinstance(test, Guard):
                self._write(builder.if_then(test.text), test.header)
            else:
                self._write(builder.if_then(test), origin)
            self._open.append(test)

    def _write(self, line: str, origin: Element) -> None:
        self._text.write(line, len(self._open), origin)


def _is_one_sweep(entry: Entry) -> bool:
    """Whether it can stay as it is. Windows hold only if the loop over levels is the outermost of its nest."""
    if not isinstance(entry, Group):
        return False
    first, *others = entry.shifts
    return not others and first.direction == entry.direction and len(first.footprint.loops) == 1


def _uses(entry: Entry, array: Symbol) -> bool:
    return any(item.footprint and array in item.footprint.accesses for item in items_of([entry]))


def _still_whole(items: list[Item], row: list[Entry], starts: dict[Item, list[str]]) -> set[Element]:
    """The outermost elements whose items stay side by side, with nothing new between them."""
    broken = {sweep.top for entry in row if isinstance(entry, Group) for sweep in entry.shifts}
    following = dict(pairwise(row))
    for item, successor in pairwise(items):
        if item.top is successor.top and (following.get(item) is not successor or successor in starts):
            broken.add(item.top)
    return {item.top for item in items} - broken
