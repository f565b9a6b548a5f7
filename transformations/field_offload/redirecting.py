"""Redirects the uses of views in one region, with the variables that this takes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from loki_offload.analysis import Symbol
from loki_offload.fortran import Edit, Statement, cased, insert_before, replace
from loki_offload.fortran.words import bracketed, substituted
from loki_offload.passes import Context
from loki_offload.symbolic import formula
from loki_offload.transformations.facts import PassedAsPointer
from loki_offload.transformations.field_api import guarded
from loki_offload.transformations.field_offload.block_pointers import BlockPointer, aiming_lines, place_for
from loki_offload.transformations.field_offload.driver import DriverVariables
from loki_offload.transformations.field_offload.pointers import FieldPointer
from loki_offload.transformations.field_offload.rewriting import DeviceView, needs_pointer, rewrite
from loki_offload.transformations.field_offload.views import ViewUse
from loki_offload.transformations.syntax import squeezed

Share = Callable[[Statement, str, str], None]  # gives a variable a clause in the host's OpenMP around a statement


class Redirector:
    """The flags and subscripts of UPDATE_VIEW are worked out on the host, once, as the device has no groups."""

    def __init__(self, variables: DriverVariables, share: Share, context: Context) -> None:
        self._variables, self._share, self._context = variables, share, context
        self._settings: dict[str, tuple[FieldPointer, list[str], str, list[Statement]]] = {}
        self._facts: set[BlockPointer] = set()

    def edits(self, use: ViewUse, pointer: FieldPointer, index: str) -> Iterator[Edit]:
        view, statement = self._device_view(use, pointer), use.reference.statement
        if not index or not needs_pointer(use):
            yield from rewrite(use, view, index)
            return
        place = place_for(use.reference)
        if use.is_taken_whole:
            name = self._block_pointer(use, pointer)
            yield insert_before(place, aiming_lines({name: view.aiming(name, index)}))
            yield replace(use.reference, cased(statement, name))
            return
        for dummy in dict.fromkeys(access.dummy.name for access in use.accesses if access.dummy):
            if (fact := BlockPointer(self._block_pointer(use, pointer), view, dummy)) not in self._facts:
                self._facts.add(fact)
                self._context.facts.add(self._variables.driver, fact)
                self._context.facts.add(self._variables.driver, PassedAsPointer(pointer.name, dummy, not view.section))
        yield from rewrite(use, view, index)

    def settings(self) -> dict[str, tuple[list[str], list[Statement]]]:
        """For each new flag and subscript, the lines that set it and the statements that use it."""
        found = {}
        for name, (pointer, tests, value, users) in self._settings.items():
            unset = ".false." if value == ".true." else "0"
            setting = guarded([*pointer.guards, *tests], [f"{name} = {value}"])
            found[name] = [f"{name} = {unset}"] * bool(pointer.guards or tests) + setting, users
        return found

    def _device_view(self, use: ViewUse, pointer: FieldPointer) -> DeviceView:
        assert use.designator.symbol
        if use.shows_whole_block:
            return DeviceView(pointer.name, use.designator.symbol.rank)
        source = use.source.respelt(lambda text: self._in_driver(text, use))
        flags, view = list(source.flags), use.designator.spelt(len(use.designator.steps), last_subscripts=False)

        def setting(wish: str, declared: str, value: str) -> str:
            name = self._variables.named(f"{wish} {value} {flags}", wish)
            self._variables.add(name, f"{declared} :: {name}", [use.reference.statement])
            self._share(use.reference.statement, "shared", name)
            self._settings.setdefault(name, (pointer, flags, value, []))[3].append(use.reference.statement)
            return name

        def subscript(text: str) -> str:
            is_constant = re.fullmatch(r"[-+*()\d\s]*", text)
            return text and str(formula(text)) if is_constant else setting(f"loki_slice_{view}", "integer", text)

        section = tuple(tuple(map(subscript, taken)) for taken in source.section)
        if section and set(section) == {("", "")}:  # so that its text is not that of the block, whose bounds differ
            section = ((f"lbound({pointer.name},1)", ""), *section[1:])
        flag = setting(f"loki_has_{view}", "logical", ".true.") if flags else ""
        return DeviceView(pointer.name, use.designator.symbol.rank, section, flag)

    def _in_driver(self, text: str, use: ViewUse) -> str:
        project, variables = self._context.project, self._variables

        def spelt(name: str) -> str | None:
            home, _, own = name.rpartition("$")
            if home == "self":
                return use.designator.spelt(use.depth + int(own))
            if home.startswith("self$"):
                return bracketed((use.designator.steps[use.depth - 1 + int(home[5:])].subscripts or ())[int(own)].code)
            module = project.scopes.module(home, variables.driver) if home else None
            symbol = project.scope(module).lookup(own) if module else None
            if not isinstance(symbol, Symbol):
                return None
            is_visible = (
                project.lookup(own, use.reference.statement) is project.scope(variables.driver).lookup(own) is symbol
            )
            return own if is_visible else variables.from_module(symbol, [use.reference.statement])

        return substituted(text, spelt)

    def _block_pointer(self, use: ViewUse, pointer: FieldPointer) -> str:
        view, statement, variables = use.designator.symbol, use.reference.statement, self._variables
        assert view
        text = use.designator.spelt(len(use.designator.steps))
        name = variables.named(f"view {squeezed(text)}", f"loki_view_{text}")
        specifiers = [pointer.element_type(variables.driver, self._context.project), "pointer"]
        specifiers += ["contiguous"] * ("contiguous" in view.attributes or _is_one_piece(use.source.section))
        variables.add(name, f"{', '.join(specifiers)}, dimension({','.join(':' * view.rank)}) :: {name}", [statement])
        self._share(statement, "private", name)
        return name


def _is_one_piece(section: tuple[tuple[str, ...], ...]) -> bool:
    """A block is contiguous on the device. A slice of it is if all dimensions before its last range are whole."""
    ranges = [place for place, taken in enumerate(section) if len(taken) > 1]
    return all(taken == ("", "") for taken in section[: max(ranges, default=0)])
