"""Decides which variable of the driver stands for each reference to a member in device code."""

from __future__ import annotations

from dataclasses import dataclass, field

from loki_offload.analysis import Access, Designator, Flow, Mode, Project, Symbol, symbols_on_path, type_of
from loki_offload.fortran import AssociateHeader, Expression, Range, Reference, Statement, builder
from loki_offload.transformations import offload
from loki_offload.transformations.members.references import for_allocatable_dummies, sequence_starts
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.offload import Placed
from loki_offload.transformations.syntax import STATUS_TESTS, plain

from .objects import MappedObjects, is_object


@dataclass(frozen=True)
class Link:
    """One name on the way to a member. Of an array of objects, subscripts pick one element, or else all are meant."""

    spelling: str = field(compare=False)
    symbol: Symbol
    picks: tuple[str, ...] = ()

    @property
    def element(self) -> str:
        return builder.subscripted("", self.picks)

    @property
    def is_whole_array(self) -> bool:
        return bool(self.symbol.rank) and not self.element


@plain_data
class StandIn:
    """A pointer to the last of the links or, with an `inquiry`, the answer of that intrinsic about it.

    If the way leads through all elements of an array of objects, there is an array of such pointers.
    """

    links: tuple[Link, ...]
    inquiry: str = ""
    dimension: str = ""  # that the inquiry is about
    entry_type: str = ""  # that a kernel has for the elements, if it is given the array of pointers whole

    @property
    def array(self) -> Link | None:
        return next((link for link in self.links[:-1] if link.is_whole_array), None)

    @property
    def path(self) -> tuple[str, ...]:
        return _path(self.links)


@dataclass(frozen=True)
class Use:
    stand_in: StandIn
    region: Placed[offload.Region]  # at whose start the stand-in is set
    statement: Statement
    text: Reference | None = None  # the member or the whole inquiry, unless a callee or a pointer reaches it


class StandIns:
    """`kept_whole` has the objects that must be mapped all the same, each with a place that needs it."""

    def __init__(self, objects: MappedObjects, project: Project) -> None:
        self._objects, self._project, self._flow = objects, project, Flow(objects.driver, project)
        self.uses: list[Use] = []
        self.kept_whole: dict[Symbol, Expression | Statement] = {}
        self.asked_if_allocated: dict[Expression, Reference] = {}
        self.sequence_starts: set[Reference] = set()
        self._for_pointer_dummies: set[Expression] = set()
        self._for_allocatable_dummies: set[Expression] = set()
        self._for_tables: dict[Expression, str] = {}  # with the type of the dummy
        for statement in objects.device_code:
            self._read(statement)
        self.uses = [use for use in self.uses if self._is_needed(use)]

    def _is_needed(self, use: Use) -> bool:
        is_expected = use.text in self._for_pointer_dummies or use.text in self._for_tables
        return is_expected or use.stand_in.links[0].symbol not in self.kept_whole

    def _read(self, statement: Statement) -> None:
        effects = self._project.effects(statement)
        for access in effects.accesses:
            if access.designator is None and access.variable.root in self._objects.roots.values():
                self._unnamed(access)
        for call in effects.invocations:
            self._for_allocatable_dummies.update(for_allocatable_dummies(call, self._project))
            self.sequence_starts.update(sequence_starts(call, self._project))
            for target in call.targets:
                dummies = self._project.scope(target.routine).symbols
                given = target.arguments.items()
                self._for_pointer_dummies.update(each for name, each in given if "pointer" in dummies[name].attributes)
                self._for_tables |= {
                    each: own for name, each in given if (own := self._entry_type(dummies[name], each))
                }
        for expression in statement.expressions:
            self._expression(expression)

    def _entry_type(self, dummy: Symbol, actual: Expression) -> str:
        """`PassTables` gives `array%member` to a dummy array of pointers, which no valid program does."""
        definition = type_of(dummy) if dummy.rank else None
        member = self._objects.designator(actual) if definition else None
        return definition.name if definition and member and member.symbol and not member.symbol.is_derived else ""

    def _unnamed(self, access: Access) -> None:
        """Its data goes to the device, where the directives of a kernel that names the object will find it."""
        root, symbols = access.variable.root, symbols_on_path(access.variable)
        count = next((n for n, symbol in enumerate(symbols, 1) if not is_object(symbol)), 0)
        links = tuple(Link(symbol.spelling, symbol) for symbol in symbols[:count] if symbol)
        if not self._objects.regions_around(access.statement, root) or not (count or access.mode & Mode.UPDATE):
            return
        if not count or len(links) < count or sum(link.is_whole_array for link in links[:-1]) > 1:
            self.kept_whole.setdefault(root, access.statement)
        elif links[-1].symbol.is_indirect or access.invocation is None:  # a plain member goes with its object
            self.uses.append(Use(StandIn(links), self._region_of(links, access.statement), access.statement))

    def _expression(self, expression: Expression) -> None:
        if isinstance(expression, Reference):
            if self._is_inquiry_on_object(expression):
                return
            self._reference(expression)
        for operand in expression.operands:
            self._expression(operand)

    def _reference(self, reference: Reference) -> None:
        is_bound_call = len(reference.parts) > 1 and self._project.invocation(reference)
        named = reference.prefix(len(reference.parts) - 1) if is_bound_call else reference
        if (designator := self._objects.designator(named)) is None:
            return
        count = next((n for n, step in enumerate(designator.steps, 1) if not is_object(step.symbol)), 0)
        if not count and isinstance(reference.statement, AssociateHeader):
            return  # the uses of the name tell
        entry_type = self._for_tables.get(reference, "")
        can_point = count and (entry_type or reference not in self._for_allocatable_dummies)
        found = self._way_to(designator, count, bool(entry_type)) if can_point else None
        if found is None or sum(link.is_whole_array for link in found[0][:-1]) > 1:
            self.kept_whole.setdefault(designator.root, reference)
            return
        if _has_deferred_length(found[0][-1].symbol):
            self.kept_whole.setdefault(designator.root, reference)
        self.uses.append(Use(StandIn(found[0], entry_type=entry_type), found[1], reference.statement, reference))

    def _is_inquiry_on_object(self, reference: Reference) -> bool:
        """Such as `allocated(settings%cloud)` or `size(blocks)`, whose answer holds throughout a region."""
        call = self._project.invocation(reference)
        if not call or not call.intrinsic or not call.arguments or not isinstance(plain(call.arguments[0]), Reference):
            return False
        asked, *others = map(plain, call.arguments)
        if call.name == "allocated":
            self.asked_if_allocated[asked] = reference
        has_dimension = len(others) == 1 and call.arguments[1].key.removeprefix("dim=").isdecimal()
        is_scalar = has_dimension and call.name in ("size", "lbound", "ubound")
        is_scalar = is_scalar or (not others and call.name in ("size", *STATUS_TESTS.values()))
        designator = self._objects.designator(asked) if is_scalar and isinstance(asked, Reference) else None
        if designator is None or not is_object(designator.symbol) or designator.steps[-1].subscripts:
            return False
        found = self._way_to(designator, len(designator.steps))
        if found is None or any(link.is_whole_array for link in found[0][:-1]):
            return False
        stand_in = StandIn(found[0], call.name, "".join(other.key for other in others))
        self.uses.append(Use(stand_in, found[1], reference.statement, reference))
        return True

    def _way_to(
        self, designator: Designator, count: int, is_table: bool = False
    ) -> tuple[tuple[Link, ...], Placed[offload.Region]] | None:
        """The first steps, with the region at whose start they can be taken."""
        steps = designator.steps[:count]
        links = [Link(step.spelling, step.symbol) for step in steps if step.symbol]
        if len(links) < count or not designator.exact:
            return None
        region = self._region_of(tuple(links), designator.reference.statement)
        for place, step in enumerate(steps[:-1]):
            subscripts = step.subscripts or ()
            if is_table and not subscripts:
                continue
            if len(subscripts) != links[place].symbol.rank or any(map(self._picks_several, subscripts)):
                return None
            if all(self._is_fixed(subscript, region) for subscript in subscripts):
                links[place] = Link(step.spelling, links[place].symbol, tuple(each.key for each in subscripts))
        return tuple(links), region

    def _region_of(self, links: tuple[Link, ...], statement: Statement) -> Placed[offload.Region]:
        """The outermost that maps the memory in which the last link lies."""
        around, memory = self._objects.regions_around(statement, links[0].symbol), memory_path(links)
        owning = (placed for placed in around if any(mapping.path == memory for mapping in placed.entry.mappings))
        return next(owning, around[-1])

    def _picks_several(self, subscript: Expression) -> bool:
        return isinstance(subscript, Range) or self._project.type(subscript).rank != 0

    def _is_fixed(self, subscript: Expression, region: Placed[offload.Region]) -> bool:
        statements = self._objects.stretch(region).statements
        return self._flow.is_steady(subscript, statements) and self._flow.means_the_same(subscript, region.opening)


def _has_deferred_length(member: Symbol) -> bool:
    """gfortran cannot map a pointer to such a string either."""
    return member.type is not None and member.type.keyword == "character" and ":" in member.type.code


def memory_path(links: tuple[Link, ...]) -> tuple[str, ...]:
    """That of the mapping which holds the last link: a plain member lies in its object."""
    return _path(links[: max((count for count, link in enumerate(links, 1) if link.symbol.is_indirect), default=1)])


def _path(links: tuple[Link, ...]) -> tuple[str, ...]:
    return (links[0].spelling.lower(), *(link.symbol.name for link in links[1:]))
