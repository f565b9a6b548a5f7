"""Finds the mapped arrays of which each iteration of the block loops uses only one block."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from loki_offload.analysis import NUMBER_TYPES, Access, Designator, Mode, Project, Symbol, Variable, declared_type
from loki_offload.fortran import (
    Assignment,
    Directive,
    Expression,
    Loop,
    Node,
    PointerAssignment,
    Range,
    Reference,
    Routine,
)
from loki_offload.transformations.field_api import existence_tests
from loki_offload.transformations.scaling.block_loop import BlockLoop
from loki_offload.transformations.scaling.indices import Indices
from loki_offload.transformations.scaling.mappings import Mapped, Mappings
from loki_offload.transformations.syntax import squeezed

_STRING = re.compile(r"character(\((len=)?\d+\)|\*\d+)", re.I)


class Uncut(Exception):
    """Why an array stays whole. That is `expected` of a table that every block reads."""

    def __init__(self, place: Node, why: str, expected: bool = False) -> None:
        super().__init__(why)
        self.place, self.why, self.expected = place, why, expected


@dataclass(eq=False)
class Cut:
    """The block of an array that an iteration of one loop uses, and the references to it."""

    designator: Designator
    dimension: int
    index: Expression
    steps: list[Assignment]
    accesses: list[Access] = field(default_factory=list)
    inquiries: list[Reference] = field(default_factory=list)  # that name the whole array, or ask if it is there
    to_device: bool = True
    to_host: bool = False

    @property
    def symbol(self) -> Symbol:
        assert self.designator.symbol
        return self.designator.symbol

    @property
    def text(self) -> str:
        return self.designator.spelt(len(self.designator.steps), last_subscripts=False)

    @property
    def references(self) -> list[Reference]:
        return list({each.designator.reference: 0 for each in self.accesses if each.designator})

    @property
    def written(self) -> bool:
        return any(each.mode & Mode.WRITE for each in self.accesses)

    @property
    def tests(self) -> list[str]:
        return existence_tests(self.designator, len(self.designator.steps))


class Cuts:
    """An array is cut in every loop of a driver or in none, since between the loops it is then on the host alone."""

    def __init__(self, driver: Routine, project: Project, mappings: Mappings, loops: list[BlockLoop]) -> None:
        self._driver, self._project, self._mappings, self._loops = driver, project, mappings, loops
        self.device_accesses = project.accesses(*mappings.device_code)
        self.of: dict[BlockLoop, list[Cut]] = {loop: [] for loop in loops}
        self.variables: set[Variable] = set()
        self.uncut: dict[Variable, Uncut] = {}
        self._scratch = {buffer.name.lower() for buffer in mappings.plan.buffers}
        tested = (transfer for transfer in mappings.plan.transfers if transfer.upload_unless)
        self._tested = {(transfer.pointer or transfer.name).lower() for transfer in tested}  # may need its old values
        self._aliases = project.summaries.aliases(driver)
        mapped = {each.variable: each for each in mappings.items if each.allocates and each.variable}
        self._behind_pointers = {variable for variable in mapped if self._is_only_pointed_to(variable)}
        for variable, item in mapped.items():
            symbol = item.symbol
            if symbol is None or not symbol.rank or variable in self._behind_pointers:
                continue
            try:
                self._check_mapping(variable, symbol, item)
                found = {loop: self._cuts_in(loop, variable) for loop in loops}
            except Uncut as reason:
                self.uncut[variable] = reason
                continue
            self._set_directions(variable, {loop: cuts for loop, cuts in found.items() if cuts})
            self.variables.add(variable)
            for loop, cuts in found.items():
                self.of[loop] += cuts
        named = {each.variable for each in self.device_accesses if each.designator} - self.variables
        self.variables |= self._behind_pointers.difference(*map(self._aliases.targets, named))

    def written_on_device(self, variable: Variable) -> Access | None:
        return next(
            (each for each in self.device_accesses if each.mode & Mode.WRITE and variable.overlaps(each.variable)), None
        )

    def _is_only_pointed_to(self, variable: Variable) -> bool:
        """Whether device code reaches a variable only through pointers, so that cutting those is enough."""
        accesses = [each for each in self.device_accesses if each.variable.overlaps(variable)]
        return bool(accesses) and not any(each.designator or self._callee_reaches(each) for each in accesses)

    def _callee_reaches(self, access: Access) -> bool:
        callees = (each for call in self._project.effects(access.statement).invocations for each in call.routines)
        return any(self._project.summary(callee).mode(access.variable) for callee in callees)

    def _check_mapping(self, variable: Variable, symbol: Symbol, item: Mapped) -> None:
        is_plain = symbol.type and (symbol.type.keyword in NUMBER_TYPES or self._has_literal_length(symbol))
        if not (is_plain and declared_type(symbol).category) or symbol.varies or symbol.common is not None:
            raise Uncut(item.place, "it is not a plain array of numbers, logicals or strings of a literal length")
        if any(
            not any(region.holds(each.place) or region.opening is each.place for region in self._mappings.regions)
            for each in self._mappings.of(variable)
            if each.allocates and not self._is_tested_upload(each)
        ):
            raise Uncut(item.place, "it is mapped outside the data regions")
        aliases = self._aliases
        reach = {variable, *aliases.targets(variable)}
        for other in {each.variable for each in self._mappings.items if each.variable not in (None, variable)}:
            apart = other and other not in self._behind_pointers and not other.overlaps(variable)
            if other and apart and not reach.isdisjoint({other, *aliases.targets(other)}):
                raise Uncut(item.place, f"`{other}` may be the same array")
        for access in self.device_accesses:
            outside = not any(each.loop.holds(access.statement) for each in self._loops)
            if outside and access.variable.overlaps(variable):
                raise Uncut(access.statement, "device code outside the block loops uses it")
        name = re.compile(rf"(?<![\w%]){re.escape(str(variable))}\b")
        for directive in self._driver.find(Directive):
            inside = any(each.loop.holds(directive) for each in self._loops)
            if (inside or directive.sentinel != "loki") and name.search(directive.mask.replace(" ", "")):
                raise Uncut(directive, "this directive names it")

    def _has_literal_length(self, symbol: Symbol) -> bool:
        """Whether it is a string of the driver whose type alone declares another like it."""
        return bool(
            has_one_type(symbol, self._driver) and symbol.type and _STRING.fullmatch(symbol.type.code.replace(" ", ""))
        )

    def _is_tested_upload(self, item: Mapped) -> bool:
        """Once the plan has been emitted for a plug-in, that is a directive of its own, which the region undoes."""
        is_tested = item.placed.entry.condition and item.text.lower() in self._tested
        return bool(is_tested) and not any(self._mappings.lasts_until(item, loop.loop) for loop in self._loops)

    def _cuts_in(self, loop: BlockLoop, variable: Variable) -> list[Cut]:
        cuts: dict[tuple[int, str], Cut] = {}
        inquiries = []
        through_names = []
        for access in (each for each in loop.accesses if each.variable.overlaps(variable)):
            designator = access.designator
            if self._is_named_in_loop(access, loop):
                through_names.append(access)
            elif designator is None or designator.variable != variable:
                if access.mode & Mode.UPDATE:
                    raise Uncut(access.statement, "it is reached here other than by its name", _is_table(access))
            elif access.mode == Mode.INQUIRE and designator.reference.parts[-1].arguments is None:
                inquiries.append(designator.reference)
            else:
                cut = self._cut_for(access, designator, loop)
                cuts.setdefault((cut.dimension, cut.index.key), cut).accesses.append(access)
        found = list(cuts.values())
        if len(found) > 1 and any(
            each.mode & Mode.WRITE for each in (*through_names, *(a for c in found for a in c.accesses))
        ):
            raise Uncut(found[1].index, "the loop writes it, and picks its blocks in more than one way")
        for reference in inquiries:
            if not found or not _can_answer(inquiry_around(reference), found[0]):
                raise Uncut(reference, "the loop uses the whole array")
            found[0].inquiries.append(reference)
        if found:
            found[0].accesses += [Access(variable, each.mode, each.statement) for each in through_names]
        return found

    def _is_named_in_loop(self, access: Access, loop: BlockLoop) -> bool:
        """Whether an access goes through an ASSOCIATE name or a pointer that the loop gives to a part of the array."""
        if access.designator:
            return any(
                step.reference.statement is not access.statement and loop.loop.holds(step.reference)
                for step in access.designator.steps[-1:]
            )
        if self._callee_reaches(access):
            return False
        aimed = [
            each
            for each in self._driver.find(PointerAssignment)
            if (target := self._project.resolve(each.target)) and target.variable.overlaps(access.variable)
        ]
        return bool(aimed) and all(map(loop.loop.holds, aimed))

    def _cut_for(self, access: Access, designator: Designator, loop: BlockLoop) -> Cut:
        reference, subscripts = designator.reference, designator.reference.parts[-1].arguments
        if any(step.subscripts or (step.symbol and step.symbol.rank) for step in designator.steps[:-1]):
            raise Uncut(reference, "it is a member of an array of objects")
        if subscripts is None or not designator.exact or access.mode & Mode.REPOINT:
            raise Uncut(reference, "the loop uses the whole array", _is_table(access))
        if self._project.lookup(designator.root.name, self._driver.header) is not designator.root:
            raise Uncut(reference, "it is declared in a BLOCK")
        indices = Indices(loop)
        has_name = loop.flow.can_name(designator, loop.loop.header) or loop.only_renames(designator.root)
        if not has_name or indices.is_rebound(loop.loop.variable, reference):
            raise Uncut(reference, "its name, or that of the loop's variable, has been given to something else here")
        for dimension, index in reversed(list(enumerate(subscripts))):
            steps = None if isinstance(index, Range) or self._project.rank(index) else indices.steps(index)
            if steps is None:
                continue
            cut = Cut(designator, dimension, index, steps)
            values = [index, *(step.value for step in steps)]
            if any(map(indices.may_fail, values)) or not self._can_read(values, access, loop):
                raise Uncut(index, "the host cannot be sure to read this index")
            if cut.symbol.shape[-1].key.endswith("*") and not (
                dimension == len(subscripts) - 1 and loop.always_runs(access.statement)
            ):
                raise Uncut(reference, "it has an assumed size")
            is_passed = access.invocation and not access.invocation.intrinsic
            if is_passed and designator.root.name not in self._scratch and not _stays_in_block(access, cut):
                raise Uncut(reference, "the callee may run on from this element into the next block")
            return cut
        raise Uncut(reference, "no subscript here picks one block for each iteration")

    def _can_read(self, values: list[Expression], access: Access, loop: BlockLoop) -> bool:
        """Whether the host has the data that an index is made of, and may read it in every iteration."""
        made_here = {loop.loop.variable, *(value.statement.expressions[0].key for value in values[1:])}
        for read in self._project.accesses(*(value.statement for value in values)):
            designator = read.designator
            if not (designator and read.mode & Mode.READ and any(each.holds(designator.reference) for each in values)):
                continue
            is_element = any(step.subscripts for step in designator.steps)
            if is_element and not loop.always_runs(access.statement):
                return False
            is_mapped = any(item.variable and item.variable.overlaps(read.variable) for item in self._mappings.items)
            may_be_stale = is_element or (is_mapped and designator.reference.key not in made_here)
            if may_be_stale and self.written_on_device(read.variable):
                return False
        return True

    def _set_directions(self, variable: Variable, cuts: dict[BlockLoop, list[Cut]]) -> None:
        """`out` and `create` spare a copy only if one run of one loop is all that happens to the array."""
        items = [each for each in self._mappings.of(variable) if each.mapping.clause not in ("present", "delete")]
        clauses = {item.mapping.clause for item in items}
        is_needed = not self._tested.isdisjoint(item.text.lower() for item in items)
        for loop, found in cuts.items():
            outer = loop.loop.enclosing(Loop)
            once = len(cuts) == 1 and (outer is None or all(outer.holds(each.place) for each in items))
            scratch = clauses == {"create"} and (once or variable.root.name in self._scratch)
            for cut in found:
                cut.to_device = not (scratch or (once and clauses <= {"out", "create"} and not is_needed))
                cut.to_host = cut.written and not scratch


def has_one_type(symbol: Symbol, driver: Routine) -> bool:
    """Whether the driver declares it, with the same type in every build and no length of the entity's own."""
    types = {squeezed(each.declaration.type.code) for each in symbol.entities if each.declaration.type}
    has_length = any(re.search(r"\*\d+$|\*\(", entity.node.key) for entity in symbol.entities)
    return symbol.owner is driver and len(types) == 1 and not has_length


def inquiry_around(reference: Reference) -> Reference | None:
    """The function reference whose first argument a reference is."""
    candidates = (each for expression in reference.statement.expressions for each in expression.find(Reference))
    return next((each for each in candidates if (each.parts[-1].arguments or (None,))[0] is reference), None)


def _is_table(access: Access) -> bool:
    symbol = access.designator.symbol if access.designator else access.variable.root
    return not access.mode & Mode.WRITE and symbol is not None and symbol.rank < 2


def _can_answer(inquiry: Reference | None, cut: Cut) -> bool:
    arguments = [each.key.removeprefix("dim=") for each in inquiry.operands[1:]] if inquiry else []
    if inquiry is None or inquiry.name not in ("size", "lbound", "ubound"):
        return inquiry is not None and inquiry.name in ("present", "associated", "allocated", "kind") and not arguments
    return bool(arguments) and arguments[0].isdigit() and int(arguments[0]) <= cut.dimension


def _stays_in_block(access: Access, cut: Cut) -> bool:
    """Whether an argument is a section or a scalar, or else the start of a block for a dummy of just that shape."""
    subscripts = cut.designator.reference.parts[-1].arguments or ()
    if any(isinstance(each, Range) for each in subscripts) or (access.dummy and not access.dummy.rank):
        return True
    if access.dummy is None or access.invocation is None:
        return False
    given = {name: actual.key for target in access.invocation.targets for name, actual in target.arguments.items()}
    wanted = [re.sub(r"[a-z]\w*", lambda name: given.get(name[0], "?"), bound.key) for bound in access.dummy.shape]
    at_start = all(each.key == "1" for each in subscripts[: len(wanted)])
    return (
        at_start and len(wanted) <= cut.dimension and wanted == [each.key for each in cut.symbol.shape[: len(wanted)]]
    )
