"""Decides which kernels are also needed as they were, and names their twins for the device."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path

from loki_offload.analysis import NameMaker, home_of, mentioning_anywhere, statements_anywhere
from loki_offload.fortran import File, Module, Routine
from loki_offload.transformations.facts import Unabridged
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.relinking.text import mentions
from loki_offload.transformations.twinning import BINDING, only_passes_it_on

from ..model.device_code import DeviceCode
from ..model.outline import Part
from .sweeps import Sweeps


@plain_data
class Twin:
    """A note of the name that the device calls a kernel by."""

    name: str
    portable: str


@plain_data
class _Kernel:
    """A note of a kernel that needs a twin only if other code names it."""

    address: str
    name: str
    is_internal: bool


@plain_data
class _Needed:
    """A note that code which stays on the host names a kernel."""


def note_kernels(code: DeviceCode) -> None:
    """The survey that `choose_twins` needs."""
    for kernel in code.kernels:
        if not isinstance(kernel.parent, File) and kernel.parent not in code.kernels:
            code.note("", _Kernel(code.address(kernel), kernel.name, isinstance(kernel.parent, Routine)))


def choose_twins(sweeps: Sweeps) -> None:
    sources = sweeps.context.project.sources
    kernels = list(sweeps.context.notes.find(_Kernel))
    mentioning = mentioning_anywhere(sources, (each.name for each in kernels))
    named: dict[Path, list[_Kernel]] = {}
    for kernel in sorted(kernels, key=lambda each: each.address):
        for path in [sources.path(home_of(kernel.address))] if kernel.is_internal else mentioning.get(kernel.name, ()):
            named.setdefault(path, []).append(kernel)
    part_of = {path: part for part in sweeps.parts for path in part.paths}
    sweeps.tasks.side_by_side(
        [
            (path, partial(sweeps.run, part_of.get(path) or Part([path]), [_note_mentions], path, wanted))
            for path, wanted in named.items()
        ]
    )
    # Originals get their removed calls back, so those count as mentions.
    for address in (address for fact in sweeps.context.facts.find(Unabridged) for address in fact.callees):
        sweeps.context.notes.add(address, _Needed())
    sweeps.downwards(_note_twins)


def _note_mentions(code: DeviceCode, path: Path, kernels: list[_Kernel]) -> None:
    calls = {(site.statement, code.address(site.callee)) for site in code.all_sites}
    own = {code.address(each): each for each in code.kernels}
    statements = statements_anywhere(code.project.sources.file(path), code.project.scopes)
    has_a_name = re.compile("|".join(re.escape(kernel.name) for kernel in kernels)).search
    for statement in (each for each in statements if has_a_name(each.mask) and not each.line.kind):
        for kernel in (each for each in kernels if each.name in statement.mask):
            if (statement, kernel.address) in calls or (kernel.address in own and own[kernel.address].holds(statement)):
                continue
            if any(mentions(statement, [kernel.name])) and not only_passes_it_on(statement, kernel.name):
                code.note(kernel.address, _Needed())


def _note_twins(code: DeviceCode) -> None:
    kept: set[Routine] = set()
    for kernel in reversed(code.kernels):
        host = kernel.parent
        if isinstance(host, Routine) and host in code.kernels:
            kept.update([kernel] if host in kept else [])
        elif isinstance(host, File) or BINDING.search(kernel.header.mask) or code.noted(_Needed, kernel):
            kept.add(kernel)
            name = _free_name(kernel, code)
            module = host.name if isinstance(host, Module) else f"{name}_mod"
            code.note(kernel, Twin(name, name if isinstance(host, Routine) else f"{module}${name}"))
        for site in code.sites[kernel] if kernel in kept else ():
            code.note(site.callee, _Needed())


def _free_name(kernel: Routine, code: DeviceCode) -> str:
    host = kernel.parent if isinstance(kernel.parent, Module | Routine) else kernel
    new_name = NameMaker(host, code.project)
    while any(map(code.project.sources.defining, [name := new_name(f"{kernel.name[:48]}_device"), f"{name}_mod"])):
        pass
    return name
