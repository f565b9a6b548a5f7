"""The pointers that stand in for views, and the calls that fill them and bring the data back."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import groupby

from loki_offload.analysis import Mode, Project, Symbol, branches_around, condition_of
from loki_offload.directives import neutral
from loki_offload.fortran import If, Routine, compiled_when, under
from loki_offload.transformations import field_api
from loki_offload.transformations.field_offload.views import RegionViews, ViewUse


@dataclass(eq=False)
class FieldPointer:
    """One field of one region. With `host_name` set, directives move it, by way of a packed copy if it is strided."""

    name: str
    host_name: str
    uses: list[ViewUse] = field(default_factory=list)

    @property
    def field(self) -> str:
        return self.uses[0].field_text

    @property
    def written(self) -> bool:
        return any(use.mode & Mode.WRITE for use in self.uses)

    @property
    def view(self) -> Symbol:
        symbol = self.uses[0].designator.symbol
        assert symbol
        return symbol

    @property
    def rank(self) -> int:
        return self.view.rank + self.uses[0].source.blocked

    def compiled(self, views: RegionViews) -> str:
        """The preprocessor test under which the field is used; it may not even exist otherwise."""
        return compiled_when((use.reference.statement.conditions for use in self.uses), views.region.opening.conditions)

    def declaration(self, name: str, rank: int, driver: Routine, project: Project) -> str:
        """Never CONTIGUOUS: the members of gangs and stacks are strided across blocks."""
        view = self.view
        assert view.type
        names = re.findall(r"\b[a-z]\w*\b(?!\s*=)", view.type.code.lower().partition("(")[2])
        visible = all(
            (meaning := view.scope.lookup(each)) and meaning is project.scope(driver).lookup(each) for each in names
        )
        spec = view.type.code
        if not visible or len(view.entities) > 1:
            steps = self.uses[0].designator.steps
            path = "%".join(
                step.spelling + (f"({','.join('1' * len(step.subscripts))})" if step.subscripts else "")
                for step in steps[:-1]
            )
            spec = f"{view.type.keyword.replace('doubleprecision', 'real')}(kind=kind({path}%{view.spelling}))"
        return f"{spec}, pointer :: {name}({','.join(':' * rank)})"

    def fetch(self) -> list[str]:
        lines = [field_api.reject_thread_buffer(self.field)] if self.uses[0].source.blocked else []
        if not self.host_name:
            return [*lines, field_api.get_device_data(self.field, self.name, "rdwr" if self.written else "rdonly")]
        return [
            *lines,
            field_api.get_host_data(self.field, self.host_name, "rdwr" if self.written else "rdonly"),
            f"{self.name} => {self.host_name}",
            f"if (.not. is_contiguous({self.host_name})) allocate({self.name}, source={self.host_name})",
        ]

    def give_back(self) -> list[str]:
        if not self.host_name:
            sync = field_api.sync_host(self.field, "rdwr" if self.written else "rdonly")
            return field_api.guarded([f"associated({self.name})"], [sync])
        unpack = [f"{self.host_name} = {self.name}"] if self.written else []
        tests = [f"associated({self.name})", f".not. is_contiguous({self.host_name})"]
        return field_api.guarded(tests, [*unpack, f"deallocate({self.name})"])


def lines_before(pointers: list[FieldPointer], views: RegionViews) -> list[str]:
    """A pointer stays null if its group is absent, its field is null, or the region's own tests rule out its use."""
    lines = []
    for compiled, compiled_together in _by_build(pointers, views).items():
        block = [f"nullify({', '.join(pointer.name for pointer in compiled_together)})"]
        for tests, group in groupby(compiled_together, lambda pointer: _tests(pointer, views)):
            fetches = (field_api.guarded([f"associated({each.field})"], each.fetch()) for each in group)
            block += field_api.guarded(tests, [line for fetch in fetches for line in fetch])
        lines += under(compiled, block)
    for compiled, moved in _by_build([each for each in pointers if each.host_name], views).items():
        clauses = {"in": [p.name for p in moved if not p.written], "inout": [p.name for p in moved if p.written]}
        lines += under(compiled, [neutral("structured-data", clauses)])
    return lines


def lines_after(pointers: list[FieldPointer], views: RegionViews) -> list[str]:
    lines = []
    for compiled in reversed(_by_build([each for each in pointers if each.host_name], views)):
        lines += under(compiled, [neutral("end structured-data")])
    for compiled, group in _by_build(pointers, views).items():
        lines += under(compiled, [line for pointer in group for line in pointer.give_back()])
    return lines


def _by_build(pointers: list[FieldPointer], views: RegionViews) -> dict[str, list[FieldPointer]]:
    groups: dict[str, list[FieldPointer]] = {}
    for pointer in pointers:
        groups.setdefault(pointer.compiled(views), []).append(pointer)
    return dict(sorted(groups.items(), key=lambda item: bool(item[0])))


def _tests(pointer: FieldPointer, views: RegionViews) -> list[str]:
    first, *others = (_fixed_conditions(use, views) for use in pointer.uses)
    shared = []
    for depth, condition in enumerate(first):
        if any(each[depth : depth + 1] != [condition] for each in others):
            break
        shared.append(condition)
    use = pointer.uses[0]
    needed = field_api.existence_tests(use.designator, use.shared_steps)
    return [*shared, *(test for test in needed if test.lower() not in map(str.lower, shared))]


def _fixed_conditions(use: ViewUse, views: RegionViews) -> list[str]:
    """The outer IF conditions around a use that already have their value when the region starts."""
    region, statement, found = views.region, use.reference.statement, []
    for branch in branches_around(statement):
        if not region.holds(branch.construct) or not isinstance(branch.construct, If):
            continue
        condition = condition_of(branch)
        if condition is None or branch.header.conditions != region.opening.conditions:
            break
        if not (
            views.flow.is_steady(condition, region.statements) and views.flow.means_the_same(condition, region.opening)
        ):
            break
        found.append(condition.code)
    return found
