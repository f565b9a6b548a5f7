"""Text that names a unit or a variable without its syntax tree, and stays the same when executable code is edited.

A unit is `path|qualified name`, with `~2` added for the second of that name in its file. If its file is included, the
address of the unit that includes it comes first, before a NUL. A variable is `unit|name%member`.
"""

from __future__ import annotations

from loki_offload.analysis.names.scopes import Scope, Scopes
from loki_offload.analysis.names.symbols import Symbol, Variable
from loki_offload.analysis.sources import Sources
from loki_offload.fortran.nodes import Construct
from loki_offload.fortran.units import File, Interface, Module, Routine, Unit

SHARED = "*"  # before the name of a variable that a routine declares but does not own, as in COMMON
_IMPORTED = "?"  # before one from a module that is not among the sources; its "unit" is the module's name


def home_of(address: str) -> str:
    """The path of the source that holds a unit, itself or by including it."""
    return address.partition("\0")[0].rpartition("|")[0]


def is_included_in_unit(address: str) -> bool:
    """Whether an INCLUDE puts it into a module or a routine, which its own file and its name do not show."""
    includer, is_included, _ = address.partition("\0")
    return bool(is_included) and not includer.endswith("|")


def name_of(address: str) -> str:
    return address.rpartition("|")[2].partition("~")[0]


def short_name(address: str) -> str:
    """The name of a unit without those of the units around it."""
    return name_of(address).rpartition("#")[2]


class AddressedScopes(Scopes):
    """Scopes that turn units and variables into addresses, and back."""

    def __init__(self, sources: Sources) -> None:
        super().__init__(sources)
        self._modules_of_imported: dict[Symbol, str] = {}
        self._tables: dict[File, dict[str, Unit]] = {}
        self._labels: dict[Construct, str] = {}

    def imported(self, module: str, name: str, scope: Scope) -> Symbol:
        symbol = super().imported(module, name, scope)
        self._modules_of_imported[symbol] = module
        return symbol

    def release(self) -> None:
        """End their use. With no cycles left among symbols, they are freed at once, which is the cheapest way."""
        for scope in self._scopes.values():
            for symbol in scope.made.values():
                del symbol.scope, symbol.variable
            vars(scope).clear()
        vars(self).clear()

    def units(self, file: File) -> dict[str, Unit]:
        """The file itself, its modules and its routines, by the last part of their addresses."""
        if file not in self._tables:
            table = self._tables[file] = {"": file}
            for unit in (*(each for each in file.body if isinstance(each, Module)), *file.all_routines()):
                name = label = unit.qualified_name if isinstance(unit, Routine) else unit.name
                count = 1
                while label in table:
                    count += 1
                    label = f"{name}~{count}"
                table[label] = unit
            self._labels.update({unit: label for label, unit in table.items()})
        return self._tables[file]

    def address(self, unit: Construct) -> str:
        *_, top, file = unit, unit, *unit.ancestors()
        assert isinstance(file, File)
        self.units(file)
        own = f"{file.source.path}|{self._labels[unit]}"
        includer = file if top is file else self.around(top).owner
        return own if includer is file else f"{self.address(_unit_around(includer))}\0{own}"

    def unit(self, address: str) -> Unit:
        outer, _, own = address.rpartition("\0")
        path, _, label = own.rpartition("|")
        if not outer:
            return self.units(self.sources.file(self.sources.path(path)))[label]
        host = self.unit(outer)
        elements = list(self.expanded(host, self.of(host)))
        for element in elements:
            elements += self.expanded(element, self.of(host)) if isinstance(element, Interface) else ()
        file = next(each for each in elements if str(each.source.path) == path).enclosing(File)
        assert file
        return self.units(file)[label]

    def routine(self, address: str) -> Routine:
        routine = self.unit(address)
        assert isinstance(routine, Routine)
        return routine

    def variable_address(self, variable: Variable, routine: Routine) -> str:
        """The address as a routine sees it: that of one of its own variables has no unit."""
        root = variable.root
        if root in self._modules_of_imported:
            return f"{self._modules_of_imported[root]}|{_IMPORTED}{variable}"
        unit = _unit_around(root.owner)
        if unit is routine and not root.is_global:
            return str(variable) if root.owner is unit else f"{root.owner.start}:{variable}"
        return f"{self.address(unit)}|{SHARED if root.is_global else ''}{variable}"

    def variable(self, address: str, routine: Routine) -> Variable:
        unit, _, path = address.rpartition("|")
        name, *members = path.lstrip(SHARED + _IMPORTED).split("%")
        if path.startswith(_IMPORTED):
            return Variable(self.imported(unit, name, self.of(routine)), tuple(members))
        scope = self.of(self.unit(unit) if unit else routine)
        symbol = scope.symbol(name) or scope.undeclared(name)
        if symbol.common is not None:  # declared among local variables, which no surface shows
            self.sources.read_whole(scope.owner.source)
        return Variable(symbol, tuple(members))


def _unit_around(construct: Construct) -> Construct:
    return construct if construct.is_unit else next(each for each in construct.ancestors() if each.is_unit)
