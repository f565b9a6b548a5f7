"""Moves the copy that each thread or block makes of a group to before the region, where its fields are fetched."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Access, Designator, Flow, Mode, Project, Region, parallel_around
from loki_offload.directives import clauses_of
from loki_offload.fortran import Assignment, Directive, Edit, Loop, append, cased, insert_before, remove, replace
from loki_offload.transformations.field_offload.listing import ListedGroups
from loki_offload.transformations.relinking.text import respelt_list


def copies_moved_out(region: Region, groups: ListedGroups, project: Project) -> Iterator[Edit]:
    """Such a copy is only there to have views of its own. Any other is left for FieldOffload to refuse."""
    private: dict[Directive, list[str]] = {}
    for statement in region.statements:
        if isinstance(statement, Assignment) and statement.target.is_name:
            copy, original = map(project.resolve, statement.expressions)
            if copy and original and groups.concerns(copy) and _can_move(copy, original, region, groups, project):
                yield from (insert_before(region.opening, [statement.code]), remove(statement))
                if threads := parallel_around(statement):
                    private.setdefault(threads, []).append(copy.root.name)
    for directive, names in private.items():
        yield from _initialised(directive, names)


def _can_move(copy: Designator, original: Designator, region: Region, groups: ListedGroups, project: Project) -> bool:
    statement, routine = copy.reference.statement, region.routine
    around, flow = region.around(statement), Flow(routine, project)
    if not copy.root.is_local_to(routine) or copy.root.is_indirect or copy.root.rank or routine.routines:
        return False
    if statement.conditions != region.opening.conditions or not all(isinstance(outer, Loop) for outer in around):
        return False
    if any(step.subscripts for step in original.steps) or project.effects(statement).invocations:
        return False
    if not all(flow.means_the_same(side, region.opening) for side in statement.expressions):
        return False
    others = project.accesses(*(other for other in routine.statements if other is not statement and other.executable))
    own = [access for access in others if access.variable.root is copy.root and access.statement is not routine.header]
    if not own or not all(region.holds(use.statement) and flow.dominates(statement, use.statement) for use in own):
        return False

    def changes_group(access: Access) -> bool:
        is_data = groups.source_of(access.variable) and not access.mode & Mode.REPOINT
        return bool(access.mode & (Mode.WRITE | Mode.REPOINT)) and not is_data

    source = (
        access for access in others if region.holds(access.statement) and access.variable.overlaps(original.variable)
    )
    repeated = (
        use for use in own if around and not (groups.updated_by(use.statement) or groups.source_of(use.variable))
    )
    return not any(map(changes_group, (*source, *repeated)))


def _initialised(directive: Directive, names: list[str]) -> Iterator[Edit]:
    """Each thread now starts with the copy."""
    moved: list[str] = []
    for clause in (clause for clause in clauses_of(directive) if clause.name == "private" and clause.items):
        items = clause.items or ()
        gone = [item for item in items if item.key in names]
        moved += (item.code for item in gone)
        if len(gone) == len(items):
            yield replace(clause.node, cased(clause.node.statement, "first") + clause.node.code)
            del moved[-len(gone) :]
        else:
            yield from (replace(*pair) for pair in respelt_list(items, {item: [] for item in gone}))
    if moved:
        text = f" firstprivate({', '.join(moved)})"
        yield append(directive, text.upper() if directive.code[:8].isupper() else text)
