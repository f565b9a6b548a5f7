"""How a statement can name to the table the memory that an access may touch."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from loki_offload.analysis import Association, Designator, Flow, Mode, Project, Symbol, Variable
from loki_offload.fortran import Element, Expression, Module, Range, Reference, Routine, Statement, builder
from loki_offload.transformations.syntax import STATUS_TESTS
from loki_offload.transformations.time_step.passing import has_assumed_size
from loki_offload.transformations.time_step.runtime import HIGHEST_RANK
from loki_offload.transformations.variables import symbols_along


class Link(NamedTuple):
    """A name on the way. It has no symbol if ASSOCIATE gives it, as it then always exists."""

    spelling: str
    symbol: Symbol | None
    rank: int
    subscripts: tuple[Expression, ...] | None = None

    @property
    def is_indirect(self) -> bool:
        return self.symbol is not None and self.symbol.is_indirect

    @property
    def may_be_undefined(self) -> bool:
        """Whether it is a pointer that does not start out null, so that ASSOCIATED proves nothing."""
        symbol = self.symbol
        if symbol is None or "pointer" not in symbol.attributes or symbol.is_global or symbol.is_saved:
            return False
        return "dummy" not in symbol.attributes and not any(entity.initial_span for entity in symbol.entities)


@dataclass(frozen=True)
class Place:
    """A whole array or object."""

    text: str
    links: tuple[Link, ...] = field(compare=False)
    variable: Variable = field(compare=False)
    statement: Statement = field(compare=False)  # where it is valid

    @property
    def subscripts(self) -> list[Expression]:
        return [index for link in self.links[:-1] for index in link.subscripts or ()]

    def tests(self, intrinsic: Callable[[str], str], with_bounds: bool) -> Iterator[str]:
        """What must hold, in this order, for it to exist."""
        path = ""
        for link in self.links:
            path += link.spelling
            attributes = link.symbol.attributes if link.symbol else set()
            yield from (f"{intrinsic(test)}({path})" for name, test in STATUS_TESTS.items() if name in attributes)
            if link is not self.links[-1] and link.subscripts:
                for dim, index in enumerate(link.subscripts if with_bounds else (), 1):
                    lower, upper = (f"{intrinsic(bound)}({path}, {dim})" for bound in ("lbound", "ubound"))
                    yield builder.expression("{0} <= {1} .and. {1} <= {2}", lower, index, upper)
                path = builder.subscripted(path, link.subscripts)
            path += "%"

    def can_be_named(self, start: Element, flow: Flow, project: Project) -> bool:
        """Whether the pointers on the way are surely set or null at `start`. The last one is never followed."""
        routine, root = start.enclosing(Routine), self.variable.root
        assert routine
        for depth, link in enumerate(self.links[:-1]):
            if link.may_be_undefined:
                pointer = Variable(root, self.variable.members[:depth])
                naming = (line for line in routine.statements if line.start < start.start and root.name in line.mask)
                accesses = (access for access in project.accesses(*naming) if access.variable == pointer)
                if not flow.jointly_dominate(
                    (each.statement for each in accesses if each.mode & Mode.REPOINT), start.first
                ):
                    return False
        return True

    def holds_over(self, statements: Sequence[Statement], start: Element, flow: Flow, project: Project) -> bool:
        """Whether it is the same memory at `start` and throughout some statements."""
        name = self.links[0].spelling.lower()
        if _meaning(name, start.first, project) is not _meaning(name, self.statement, project):
            return False
        if not all(flow.is_steady(i, statements) and flow.means_the_same(i, start.first) for i in self.subscripts):
            return False
        if not any(link.is_indirect for link in self.links):
            return True
        accesses = (access for statement in statements for access in project.effects(statement).accesses)
        moving = (access for access in accesses if access.mode & (Mode.REPOINT | Mode.REALLOCATE | Mode.WRITE))
        return not any(_may_move(access.variable, access.mode, self.variable) for access in moving)


def place_of(variable: Variable, designator: Designator | None, statement: Statement, project: Project) -> Place | None:
    """The memory behind an access, or None if the statement cannot name it. A callee may reach further members."""
    if statement.line.spliced:
        return None
    links = _written(designator.reference, project) if designator else _plain(variable.root, statement, project)
    if not links:
        return None
    named = designator.symbol if designator else variable.root
    further = variable.members[len(designator.variable.members) :] if designator else variable.members
    members = symbols_along(named, further)[1:]
    links += [Link(name, member, member.rank if member else 0) for name, member in zip(further, members, strict=True)]
    hidden = [n for n, member in enumerate(members, len(links) - len(members)) if not _is_visible(member, statement)]
    if None in members:
        return None
    # Members that lie in an array of objects, or that are private, are reached through what holds them.
    start = max((n for n, link in enumerate(links) if link.is_indirect), default=0)
    end = min([*(n for n in range(start, len(links)) if links[n].rank), *(n - 1 for n in hidden), len(links) - 1])
    *holders, last = links[: end + 1]
    if end < start or not all(_is_one_object(link, project) for link in holders) or not _is_whole(last):
        return None
    if any(link.may_be_undefined for link in holders[len(links) - len(members) :]):
        return None  # only the callee knows when it is in use
    text = "%".join([*(builder.subscripted(link.spelling, link.subscripts or ()) for link in holders), last.spelling])
    return Place(text, (*holders, last), variable, statement)


def _written(reference: Reference, project: Project) -> list[Link]:
    links: list[Link] = []
    code = reference.statement.code
    for count, part in enumerate(reference.parts, 1):
        prefix = reference.prefix(count)
        designator = project.resolve(prefix)
        if designator is None or designator.symbol is None:
            return links if part.name in ("re", "im") else []
        symbol, rank = designator.symbol, designator.symbol.rank
        meaning = project.lookup(part.name, reference.statement) if count == 1 else None
        if isinstance(meaning, Association):
            known = project.type(meaning.selector).rank
            links.append(
                Link(code[part.begin : part.name_stop], None, rank if known is None else known, part.arguments)
            )
        elif symbol.name != part.name and count > 1:  # the parent of an extended type
            links.append(Link(code[part.begin : part.name_stop], None, 0))
        else:
            links.append(Link(code[part.begin : part.name_stop], symbol, rank, part.arguments if rank else None))
    return links


def _plain(root: Symbol, statement: Statement, project: Project) -> list[Link]:
    return [Link(root.spelling, root, root.rank)] if project.lookup(root.name, statement) is root else []


def _is_one_object(link: Link, project: Project) -> bool:
    """Whether it picks one element, by subscripts that can be evaluated again before the statement."""
    if not link.rank:
        return True
    for index in link.subscripts or ():
        references = list(index.find(Reference))
        names = "|".join(re.escape(reference.name) for reference in references)
        is_counter = names and re.search(rf"[,(]\s*({names})\s*=(?!=)", index.statement.mask)
        is_simple = all((used := project.resolve(each)) and not _is_array(used) for each in references)
        if isinstance(index, Range) or is_counter or not is_simple:
            return False
    return link.subscripts is not None


def _is_array(designator: Designator) -> bool:
    return any(step.symbol is None or step.symbol.rank for step in designator.steps)


def _is_whole(link: Link) -> bool:
    return link.rank <= HIGHEST_RANK and not (link.symbol and (has_assumed_size(link.symbol) or link.symbol.varies))


def _is_visible(member: Symbol | None, statement: Statement) -> bool:
    if member is None or any(entity.conditions != member.owner.conditions for entity in member.entities):
        return False
    return member.scope.exports(member.name) or member.owner.enclosing(Module) is statement.enclosing(Module)


def _meaning(name: str, place: Statement, project: Project) -> object:
    meaning = project.lookup(name, place)
    return meaning.selector if isinstance(meaning, Association) else meaning


def _may_move(changed: Variable, mode: Mode, variable: Variable) -> bool:
    """Assigning to an object also aims its pointers."""
    return changed.holds(variable) and (changed != variable or bool(mode & (Mode.REPOINT | Mode.REALLOCATE)))
