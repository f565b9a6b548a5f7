"""Has a driver's device code name the stand-ins."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from loki_offload.analysis import Project
from loki_offload.fortran import Edit, Expression, Reference, Statement, insert_before
from loki_offload.passes import Context
from loki_offload.transformations.intrinsic_aliases import with_imports
from loki_offload.transformations.members.references import first_subscript
from loki_offload.transformations.single_column.editing.additions import Additions
from loki_offload.transformations.single_column.editing.references import rewrite_all, rewritten
from loki_offload.transformations.syntax import with_operands

from .mappings import Remapping
from .objects import MappedObjects, mapped_whole
from .stand_ins import StandIn, StandIns, Use
from .variables import Variables


def with_stand_ins(objects: MappedObjects, context: Context) -> Iterator[Edit]:
    driver, project, additions = objects.driver, context.project, Additions(context)
    stand_ins = StandIns(objects, project)
    for root, place in stand_ins.kept_whole.items():
        context.report(mapped_whole(root, place))
    places: dict[StandIn, list[Statement]] = {}
    for use in stand_ins.uses:
        places.setdefault(use.stand_in, []).append(use.statement)
    variables = Variables(places, driver, additions, project)
    edits = list(Remapping(objects, stand_ins, variables).edits())
    for region in dict.fromkeys(use.region for use in stand_ins.uses):
        own = dict.fromkeys(use.stand_in for use in stand_ins.uses if use.region is region)
        edits.append(insert_before(region.opening, variables.setting(list(own))))
    texts = _Texts(stand_ins, variables, project)
    edits += rewrite_all((use.statement for use in stand_ins.uses), texts.of)
    edits += (*variables.helpers(), *additions.edits())
    yield from with_imports(edits, driver, project)


class _Texts:
    def __init__(self, stand_ins: StandIns, variables: Variables, project: Project) -> None:
        self._variables, self._project = variables, project
        self._uses: dict[Expression, Use] = {use.text: use for use in stand_ins.uses if use.text}
        self._starts = stand_ins.sequence_starts
        self._asked = {inquiry: asked for asked, inquiry in stand_ins.asked_if_allocated.items() if asked in self._uses}

    def of(self, reference: Reference) -> str | None:
        if reference in self._asked:
            return self._variables.intrinsic("associated", rewritten(self._asked[reference], self.of))
        if (use := self._uses.get(reference)) is None:
            return None
        stand_in, inner = use.stand_in, partial(rewritten, rewrite=self.of)
        if stand_in.inquiry or stand_in.entry_type:
            return self._variables.names[stand_in]
        designator = self._project.resolve(reference)
        steps = designator.steps[: len(stand_in.links)] if designator else ()
        if not designator or steps[-1].reference is not reference:
            return None  # an ASSOCIATE name for the member, which has its address as well
        picks = steps[stand_in.links.index(stand_in.array)].subscripts if stand_in.array else None
        stop = steps[-1].part.name_stop
        rest = Expression(
            reference.statement, stop, reference.stop, tuple(o for o in reference.operands if o.begin >= stop)
        )
        start = first_subscript(reference) if reference in self._starts and steps == designator.steps else None
        subscripts = with_operands(rest, lambda each: inner(each) + ":" * (each is start))
        return self._variables.text(stand_in, [*map(inner, picks or ())]) + subscripts
