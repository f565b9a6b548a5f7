"""What the sources say of a module's arrays, which a driver need not even name."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Access, Mode, Placement, Project, Region, Symbol
from loki_offload.explanation.constants import Constants, declared_extent
from loki_offload.explanation.formulas import tidied
from loki_offload.fortran import Allocation, Expression, Module


def module_of(symbol: Symbol | None) -> str | None:
    return symbol.owner.name if symbol and isinstance(symbol.owner, Module) else None


def used_on_device(region: Region, project: Project) -> dict[Symbol, list[Access]]:
    placement, found = Placement(region, project), dict[Symbol, list[Access]]()
    statements = (line for line in region.statements if line.executable and placement.on_device(line))
    for access in project.accesses(*statements):
        root = access.variable.root
        is_data = root.rank and "parameter" not in root.attributes and access.mode & Mode.UPDATE
        if is_data and module_of(root) and not (access.invocation and project.excludes(access.invocation)):
            found.setdefault(root, []).append(access)
    return found


def known_extents(symbol: Symbol, project: Project, constants: Constants) -> list[str | None]:
    """Those of its declaration, or those that all its ALLOCATE statements agree on, in their names."""
    shapes = {tuple(_extent(bound, project, constants) for bound in shape) for shape in _shapes(symbol, project)}
    return list(shapes.pop()) if len(shapes) == 1 else [None] * symbol.rank


def _shapes(symbol: Symbol, project: Project) -> Iterator[tuple[Expression, ...]]:
    if not symbol.is_indirect:
        yield tuple(symbol.shape)
        return
    for path in project.sources.mentioning([symbol.name]).get(symbol.name, ()):
        if "allocate" not in project.sources.source(path).text.lower():
            continue
        lines = (line for routine in project.sources.file(path).all_routines() for line in routine.find(Allocation))
        for array in (array for line in lines if line.mask.startswith("allocate") for array in line.objects):
            designator = project.resolve(array) if array.name == symbol.name else None
            if designator and designator.symbol is symbol:
                yield array.parts[-1].arguments or ()


def _extent(bound: Expression, project: Project, constants: Constants) -> str | None:
    """The driver may not see the constants."""

    def value(name: str) -> str | None:
        meaning = project.lookup(name, bound.statement)
        number = constants.named(meaning.name, meaning.scope) if isinstance(meaning, Symbol) else None
        return None if number is None else f"({number})"

    text = declared_extent(bound)
    return text and tidied(text, value)
