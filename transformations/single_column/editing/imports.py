"""Frees names that a kernel imports, so that it can declare them itself."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Symbol
from loki_offload.fortran import Edit, Routine, append, cased, replace
from loki_offload.transformations.relinking.text import without

from ..model.device_code import DeviceCode
from .additions import Additions


def without_imports(
    kernel: Routine, dummies: dict[str, Symbol], code: DeviceCode, additions: Additions
) -> Iterator[Edit]:
    project = code.project
    own = project.scope(kernel)
    whole = {use.module for use in own.uses if not use.only}
    for use in own.uses if dummies else ():
        taken = [index for index, item in enumerate(use.items) if item.key.partition("=>")[0] in dummies]
        if use.module not in whole:
            yield from without(use, use.items, taken)
            continue
        # Without ONLY, a name can be kept out only by giving it another.
        for item in (use.items[index] for index in taken):
            local, _, remote = item.key.partition("=>")
            unused = additions.name(kernel, f"loki_unused_{local}")
            yield replace(item, cased(use, f"{unused} => {remote or local}"))
        module = None if use.only else project.scopes.module(use.module, use)
        scope = project.scope(module) if module else None
        for name, symbol in dummies.items():
            if scope and scope.exports(name) and scope.lookup(name) is symbol and not own.renames(use.module, name):
                yield append(use, cased(use, f", {additions.name(kernel, f'loki_unused_{name}')} => {name}"))
