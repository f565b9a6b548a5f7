"""Gives the device its own version of each kernel that is also needed as it was."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from loki_offload.analysis import NameMaker, type_of
from loki_offload.fortran import (
    Declaration,
    Edit,
    File,
    Keyword,
    Module,
    Routine,
    Statement,
    Unit,
    Use,
    append,
    cased,
    replace,
)
from loki_offload.transformations.relinking.text import mentions, statements_in

from ..editing.additions import Additions
from ..model.device_code import DeviceCode, Site, routine_of
from .base import DeviceStep

_BINDING = re.compile(r"\s*\bbind\s*\([^)]*\)")  # its callers may be in C


@dataclass(frozen=True)
class _Original:
    text: str


class RememberKernels(DeviceStep):
    """Note the text of each kernel before any step changes it."""

    def edit(self, code: DeviceCode) -> Iterable[Edit]:
        for kernel in code.kernels:
            code.context.facts.add(kernel, _Original(kernel.source.text[slice(*_lines_of(kernel))]))
        return ()


class SeparateKernels(DeviceStep):
    """Bring back the original of a kernel that host code names too. The device calls its twin, `<kernel>_device`.

    An external kernel always gets a twin, in a module, as its callers need an interface. Generic and type-bound calls
    become direct ones.
    """

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        kept: set[Routine] = set()
        twins: dict[Routine, str] = {}
        for kernel in reversed(code.kernels):
            host = kernel.parent
            if isinstance(host, Routine) and host in code.kernels:
                kept.update([kernel] if host in kept else [])
            elif (
                isinstance(host, File)
                or _BINDING.search(kernel.header.mask)
                or any(site.caller in kept for site in code.callers[kernel])
                or _is_named_elsewhere(kernel, code)
            ):
                kept.add(kernel)
                twins[kernel] = _twin_name(kernel, code)
        additions = Additions(code.project)
        edits = [edit for kernel in code.kernels for edit in _without_polymorphism(kernel, code)]
        for kernel, name in twins.items():
            edits += _renamed(kernel, name)
            module = kernel.parent.name if isinstance(kernel.parent, Module) else f"{name}_mod"
            portable = name if isinstance(kernel.parent, Routine) else f"{module}${name}"
            for site in code.callers[kernel]:
                edits += _redirected(site, additions.spelt(routine_of(site.caller), portable))
        edits += additions.edits()
        places: dict[Unit, int] = {}
        for order, (kernel, name) in enumerate(twins.items()):
            edits = _with_original(kernel, name, edits, places, -order, code)
        yield from edits


def _is_named_elsewhere(kernel: Routine, code: DeviceCode) -> bool:
    sources = code.project.sources
    calls = {site.statement for site in code.callers[kernel]}
    texts = {**sources.originals, **sources.edited}
    word = re.compile(rf"\b{re.escape(kernel.name)}\b", re.I)
    paths = (
        [kernel.source.path]
        if isinstance(kernel.parent, Routine)
        else [path for path in texts if word.search(texts[path].text)]
    )
    for statement in (each for path in paths for each in statements_in(sources.file(path))):
        if kernel.name not in statement.mask or statement.line.kind or statement in calls or kernel.holds(statement):
            continue
        if any(mentions(statement, [kernel.name])) and not _only_passes_it_on(statement, kernel.name):
            return True
    return False


def _only_passes_it_on(statement: Statement, name: str) -> bool:
    if isinstance(statement, Use):
        return all(local == remote for local, remote in statement.names.items() if name in (local, remote))
    return (
        isinstance(statement, Declaration) and set(statement.attributes) <= {"public", "private"} and not statement.type
    )


def _twin_name(kernel: Routine, code: DeviceCode) -> str:
    host = kernel.parent if isinstance(kernel.parent, Module | Routine) else kernel
    new_name, taken = NameMaker(host, code.project), set(code.project.sources.names)
    while taken.intersection([name := new_name(f"{kernel.name[:48]}_device"), f"{name}_mod"]):
        pass
    return name


def _renamed(kernel: Routine, name: str) -> Iterator[Edit]:
    header, signature = kernel.header, kernel.signature
    yield replace(signature.name_node, cased(kernel, name))
    if binding := _BINDING.search(header.mask):
        yield replace(header.fragment(*binding.span()), "")
    if kernel.is_function and signature.result == kernel.name:
        yield append(header, cased(kernel, f" result({signature.name_node.code})"))
    yield replace(kernel.last, cased(kernel, f"end {signature.kind} {name}"))


def _redirected(site: Site, name: str) -> Iterator[Edit]:
    reference, statement = site.invocation.reference, site.statement
    last, given = reference.parts[-1], site.invocation.arguments
    name = cased(statement, name)
    passed = next((dummy for dummy, each in site.target.arguments.items() if each.begin == reference.begin), "")
    if not passed:
        yield replace(statement.fragment(reference.begin, last.name_stop), name)
        return
    position, texts = site.callee.dummies.index(passed), [each.code for each in given]
    is_positional = position <= sum(not isinstance(each, Keyword) for each in given)
    texts.insert(position, f"{'' if is_positional else passed + '='}{site.target.arguments[passed].code}")
    yield replace(reference, f"{name}({', '.join(texts)})")


def _without_polymorphism(kernel: Routine, code: DeviceCode) -> Iterator[Edit]:
    """A CLASS dummy brings a table of host addresses, for which the device has no use."""
    for symbol in (code.project.scope(kernel).symbols[name] for name in kernel.dummies):
        definition = type_of(symbol)
        if definition and "abstract" not in definition.header.mask.partition("::")[0] and not symbol.is_indirect:
            for statement in (
                each.declaration for each in symbol.entities if each.declaration.mask.startswith("class")
            ):
                yield replace(statement.fragment(0, len("class")), cased(statement, "type"))


def _with_original(
    kernel: Routine, name: str, edits: list[Edit], places: dict[Unit, int], order: int, code: DeviceCode
) -> list[Edit]:
    """The twin takes the original's place, so that messages about it still name the right lines."""
    source, newline = kernel.source, kernel.source.newline(kernel.start)
    start, end = _lines_of(kernel)
    *_, original = (each.text for each in code.context.facts.find(_Original, kernel))
    if not isinstance(kernel.parent, File):
        return [*edits, Edit(source, start, start, original + newline * 2, order=-300)]
    margin = " " * 6 * source.fixed_form
    opening = cased(kernel, f"{margin}module {name}_mod{newline}{margin}contains{newline}")
    closing = cased(kernel, f"{newline}{margin}end module {name}_mod{newline * 2}")
    callers = (_outermost(routine_of(site.caller)) for site in code.callers[kernel] if site.statement.source is source)
    places[kernel] = min([start, *(places.get(each, source.line_start(each.start)) for each in callers)])
    if places[kernel] == start:
        return [
            *edits,
            Edit(source, start, start, opening, order=-300),
            Edit(source, end, end, closing + original, 300),
        ]
    # A module must come before its users, so here the twin is the one that is written anew.
    own = [each for each in edits if each.source is source and start <= each.start <= end]
    text = source.text[start:end]
    for edit in sorted(dict.fromkeys(own), key=lambda each: (each.start, each.end, each.order))[::-1]:
        text = text[: edit.start - start] + edit.text + text[edit.end - start :]
    twin = Edit(source, places[kernel], places[kernel], opening + text + closing, order - 400, origin=kernel.start)
    return [*(each for each in edits if each not in own), twin, Edit(source, start, end, original)]


def _lines_of(kernel: Routine) -> tuple[int, int]:
    return kernel.source.line_start(kernel.start), kernel.source.line_end(kernel.end)


def _outermost(routine: Routine) -> Unit:
    return next(
        each for each in (routine, *routine.ancestors()) if isinstance(each, Unit) and isinstance(each.parent, File)
    )
