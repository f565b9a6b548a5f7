"""Which builds compile a piece of code, and with which macros, where the sources are not preprocessed."""

from __future__ import annotations

import re
from collections.abc import Iterable

from loki_offload.analysis import Project
from loki_offload.fortran import Element, Module, Preprocessor, Routine, compiled_when
from loki_offload.fortran.words import names_in

PREPROCESS = "pass --cpp with your -D and -I flags"


def is_balanced(elements: Iterable[Element]) -> bool:
    """Whether each conditional that starts, goes on or ends among some neighbours lies wholly within them."""
    depth = 0
    for keyword in (element.keyword for element in elements if isinstance(element, Preprocessor)):
        if depth == 0 and keyword.startswith(("el", "endif")):
            return False
        depth += keyword.startswith("if") - (keyword == "endif")
    return depth == 0


def build_test(places: Iterable[Element], around: Element) -> str:
    """The test under which a routine, or a construct in it, has any of some places. It is "" if all builds may."""
    test = compiled_when((place.conditions for place in places), around.conditions)
    routine = around if isinstance(around, Routine) else around.enclosing(Routine)
    if not (test and routine):
        return ""
    # New lines stand earlier than the places, where such a macro may have another value.
    return test if routine.changed_macros.isdisjoint(re.findall(r"\w+", test)) else ""


def check_modules_exist(portable: str, place: Element, routine: Routine, project: Project) -> None:
    """Refuse to have all builds of a routine import from a module that, like the place, only some of them have."""
    names = names_in(portable) if place.conditions != routine.conditions else ()
    for name in sorted(name for name in names if "$" in name):
        module = project.scopes.module(name.partition("$")[0], place)
        if module and is_optional(module, routine, project):
            message = f"every build would need `{name.partition('$')[2]}`, but only some have module `{module.name}`"
            raise place.first.refusal("hidden-code", message, PREPROCESS, f"it is defined at {module.location}")


def is_optional(module: Module, routine: Routine, project: Project) -> bool:
    """Whether the preprocessor may leave a module out of a build that has a routine."""
    return not module.build_tests <= routine.build_tests and len(project.scopes.modules_named(module.name)) == 1
