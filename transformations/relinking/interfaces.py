"""How a caller knows of an external routine: interface bodies, included interface files and declarations."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from pathlib import PurePath

from loki_offload.analysis import Project
from loki_offload.fortran import (
    Declaration,
    Edit,
    Element,
    Include,
    Interface,
    Preprocessor,
    Routine,
    Specification,
    Statement,
    TypeDefinition,
    Use,
    compiled_when,
    remove,
    replace_lines,
    under,
)
from loki_offload.transformations.relinking.text import mentions, without, words_of
from loki_offload.transformations.syntax import indented

BINDING_LABEL = re.compile(r"""(\bbind\s*\(\s*c\s*,\s*name\s*=\s*(["']))(\w+)\2""", re.I)


def interface_of(routine: Routine, name: str, project: Project, modules: Callable[[str], str | None]) -> list[str]:
    """An interface block for an external routine under a new name. `modules` gives the new names of modules."""
    wanted = {*routine.dummies, *([routine.signature.result] if routine.is_function else [])}
    elements = list(project.scopes.expanded(routine, project.scope(routine)))
    needed, size = wanted | words_of([routine.header]), -1
    while size < len(needed):
        size = len(needed)
        for element in elements:
            needed |= set(re.findall(r"[a-z_]\w*", " ".join(_needed_lines(element, needed, name, routine)).lower()))
    lines = [_renamed(routine.header, routine, name)]
    if label := BINDING_LABEL.search(lines[0]):
        lines[0] = lines[0][: label.end(3)] + name.removeprefix(routine.name) + lines[0][label.end(3) :]
    for element in elements:
        own = _needed_lines(element, needed, name, routine)
        if isinstance(element, Use) and (module := modules(element.module)):
            own = [re.sub(rf"\b{element.module}\b", module, line, count=1, flags=re.I) for line in own]
        lines += under(compiled_when([element.conditions], routine.conditions), indented(own))
    lines.append(f"end {routine.signature.kind} {name}")
    return ["interface", *indented(lines), "end interface"]


def _needed_lines(element: Element, needed: set[str], name: str, routine: Routine) -> list[str]:
    """What an interface body has to repeat of one element of a routine."""
    if isinstance(element, Use) and element.only:
        items = [item.code for item in element.items if item.key.partition("=>")[0] in needed]
        return [element.code[: element.items[0].begin] + ", ".join(items)] if items else []
    if isinstance(element, Use) or (type(element) is Specification and element.mask.startswith("implicit")):
        return [element.code]
    if isinstance(element, Declaration) and (kept := [each for each in element.entities if each.name in needed]):
        texts = [
            name + each.node.code[len(each.name) :] if each.name == routine.name else each.node.code for each in kept
        ]
        first, last = element.entities[0].span[0], element.entities[-1].span[1]
        return [element.code[:first] + ", ".join(texts) + element.code[last:]]
    if isinstance(element, TypeDefinition) and element.name in needed:
        return [statement.code for statement in element.statements]
    if isinstance(element, Interface) and (bodies := [body for body in element.routines if body.name in needed]):
        inner = [statement.code for body in bodies for statement in body.statements if not statement.line.kind]
        return [element.header.code, *inner, "end interface"]
    return []


def _renamed(header: Statement, routine: Routine, name: str) -> str:
    node = routine.signature.name_node
    return " ".join((header.code[: node.begin] + name + header.code[node.stop :]).split())


def declared_by(include: Include, project: Project) -> set[str]:
    """The routines of an included file that holds plain interface blocks alone. A missing file goes by its name."""
    file = project.scopes.included(include, project.scopes.around(include))
    if file is None:
        stem, _, kind = PurePath(include.file_name).name.lower().partition(".")
        return set() if kind == "func.h" else {stem}
    blocks = [element for element in file.body if not isinstance(element, Preprocessor)]
    if not all(isinstance(block, Interface) and block.header.mask == "interface" for block in blocks):
        return set()
    return {body.name for block in blocks if isinstance(block, Interface) for body in block.routines}


def replaceable_includes(caller: Routine, names: Collection[str], project: Project) -> dict[Include, set[str]]:
    """The include lines that say nothing but how to call some of these routines."""
    declared = {include: declared_by(include, project) for include in caller.find(Include)}
    return {include: found for include, found in declared.items() if found and found <= set(names)}


def forget(caller: Routine, names: Collection[str]) -> Iterator[Edit]:
    """Remove what a routine's own text declares about external routines that now come from modules."""
    for element in caller.walk():
        if isinstance(element, Declaration):
            dropped = [index for index, entity in enumerate(element.entities) if entity.name in names]
            yield from without(element, [entity.node for entity in element.entities], dropped)
        elif isinstance(element, Interface) and (bodies := [body for body in element.routines if body.name in names]):
            if element.name:
                yield from (replace_lines(body, [f"procedure {body.name}"]) for body in bodies)
            else:
                yield from map(remove, [element] if len(bodies) == len(element.body) else bodies)
        elif isinstance(element, Statement) and names_routine(element) and any(mentions(element, names)):
            yield remove(element)


def names_routine(statement: Statement) -> bool:
    """Whether it is a directive that marks a routine, given by name, for the device."""
    return bool(statement.line.kind and re.match(r"routine\s*\(|declare\s*target", statement.mask))
