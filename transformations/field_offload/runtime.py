"""The Fortran module that checks, packs and compares fields. It goes into the driver's file, so no build changes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from loki_offload.analysis import Project, parallel_around
from loki_offload.fortran import (
    Directive,
    Edit,
    Element,
    Routine,
    add_use,
    append,
    builder,
    cased,
    insert_before,
    replace_lines,
    under,
)
from loki_offload.passes import Context, Preserved, Tasks, Transformation
from loki_offload.transformations.facts import KeepsFields, disable_host_helpers
from loki_offload.transformations.field_offload.field_types import FieldType, Spelling
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.offload import Plan, Region
from loki_offload.transformations.runtime_modules import module_name, name_of, start_of, top_unit
from loki_offload.transformations.scaling.request import request_for

# The sections of the template that each name needs.
_SECTIONS = {
    "loki_ready": ("ready",),
    "loki_apart": ("apart", "ready", "fetch", "shared", "mapping", "access"),
    "loki_fetch": ("fetch", "mapping", "access"),
    "loki_stays": ("stays", "ready"),
    "loki_shape": ("shape",),
    "loki_bound": ("bound",),
    "loki_write_only": ("access",),
    "loki_beside": ("beside",),
    "loki_on_host": ("beside", "on_host", "mapping"),
    "loki_upload": ("mapping", "access"),
}
_FOR_EACH_TYPE = ("ready", "stays", "apart", "lent", "fetch", "shape", "bound")
_FOR_ALL_TYPES = ("access", "stacks", "beside", "on_host", "lends", "shared", "mapping", "joining", "moving")
# What FIELD API 0.3.4 to 0.3.9 have, and a stand-in among the sources may lack.
LIBRARY_MEMBERS = ("field_basic_module", "get_status", "set_status", "set_device_dirty", "ptr")
_TYPE_GUARD = re.compile(r"class is (?:class|type) *\(")
_POSTPONED = "field-runtime"
_FLAG = re.compile(r" !\? (not )?(\w+)$")


@plain_data
class RuntimeName:
    """A name that a driver takes from the runtime, with the preprocessor tests under which it is needed."""

    local: str
    name: str
    field: FieldType | None
    in_file: str
    in_driver: str
    path: str


class AddFieldRuntime(Transformation):
    """It runs last, so that no other pass meets the module, and it can follow what they have decided."""

    def transform(self, context: Context) -> Iterator[Edit]:
        """It goes by the facts, as a call tree would have all the edited kernels analysed once more."""
        tasks, sources = Tasks(context, "AddFieldRuntime", self), context.project.sources
        for path in map(sources.path, dict.fromkeys(name.path for name in context.facts.find(RuntimeName))):
            yield from tasks.run((), [path], partial(self._edit_file, path))
        context.facts.forget(RuntimeName)  # a later FieldOffload gets a module of its own

    def _edit_file(self, path: Path, context: Context) -> Iterator[Edit]:
        """The drivers of a unit share a module if they move their fields in the same way."""
        routines = context.project.sources.file(path).all_routines()
        names = {routine: list(context.facts.find(RuntimeName, routine)) for routine in routines}
        by_unit: dict[Element, dict[frozenset[str], list[Routine]]] = {}
        for driver in filter(names.get, names):
            by_unit.setdefault(top_unit(driver), {}).setdefault(_flags(driver, context), []).append(driver)
        for unit, by_flags in by_unit.items():
            for number, (flags, drivers) in enumerate(by_flags.items()):
                name = module_name("loki_fields", unit, context.project, number)
                module = _Module(name, [used for driver in drivers for used in names[driver]], flags, context.project)
                yield insert_before(start_of(unit), [*module.lines(unit), ""])
                yield from (add_use(driver, module.uses(names[driver])) for driver in drivers)
                yield from (edit for driver in drivers for edit in _postponed_calls(driver))

    def preserves(self) -> Preserved:
        return Preserved(reach=True)

    def _knows_the_plan(self) -> bool:
        return True


def postponed_call(routine: str, *arguments: str) -> str:
    """A mark for a call within a region, where other passes would take it to reach any global data."""
    return f"!$loki {_POSTPONED} {routine}({', '.join(arguments)})"


def _postponed_calls(driver: Routine) -> Iterator[Edit]:
    shared: dict[Directive, str] = {}
    for mark in (each for each in driver.find(Directive) if each.starts_with("loki", _POSTPONED)):
        call = mark.mask.partition(_POSTPONED)[2].strip()
        yield replace_lines(mark, [f"call {call}"])
        if (team := parallel_around(mark)) and re.search(r"default\s*\(", team.mask):
            shared[team] = re.split(r"[(,)]", call)[1]
    yield from (append(team, cased(team, f" shared({fields})")) for team, fields in shared.items())


def has_library_members(project: Project) -> bool:
    """A stand-in for FIELD API may lack PTR and the status, by which the runtimes know a field."""
    return not project.sources.defining("field_module") or all(map(project.sources.has_word, LIBRARY_MEMBERS))


def expect_runtime(context: Context) -> None:
    """Until the module is there, its procedures are host code without source to the drivers that call them."""
    disable_host_helpers(context)
    if any(context.facts.find(RuntimeName)):
        context.defer(AddFieldRuntime())


class _Module:
    """It has only the routines, ranks and kinds that are used."""

    def __init__(self, name: str, names: Sequence[RuntimeName], flags: frozenset[str], project: Project) -> None:
        self._name, self._names, self._sources = name, names, project.sources
        self._tags: dict[FieldType, str] = {}
        for field in dict.fromkeys(used.field for used in names if used.field):
            alike = sum(other.tag == field.tag for other in self._tags)
            self._tags[field] = f"{field.tag}_{alike + 1}" if alike else field.tag
        self._flags = {*flags, *(section for used in names for section in _SECTIONS.get(used.name, ()))}
        self._flags |= {"lends"} if {"deviceptr", "on_host", "apart"} <= self._flags else set()

    def uses(self, names: Sequence[RuntimeName]) -> list[str]:
        by_build: dict[str, list[tuple[str, str]]] = {}
        for used in names:
            own = f"{used.name}_{self._tags[used.field]}" if used.field else used.name
            by_build.setdefault(used.in_driver, []).append((used.local, own))
        return [line for test, pairs in by_build.items() for line in under(test, [builder.use(self._name, pairs)])]

    def lines(self, unit: Element) -> list[str]:
        flags, typed = set(self._flags), []
        for field in self._tags:
            own = [used for used in self._names if used.field == field]
            sections = {section for used in own for section in _SECTIONS[used.name]}
            sections |= {"lent"} if "lends" in flags and "apart" in sections else set()
            features = self._features(field) if sections & {"ready", "fetch"} else set()
            flags |= features & {"stacks"}
            features |= {"blocked"} if field.blocked else set()
            lines = _text([name for name in _FOR_EACH_TYPE if name in sections], {*self._flags, *features})
            typed += under(_any_of(own), self._for_type(lines, field))
        flags |= {"moving"} if "mapping" in flags and "chunks" not in flags else set()
        types = [f"{name}_types" for name in ("access", "mapping") if name in flags]
        flags |= {"joining"} if {"mapping", "resident"} <= flags else set()
        rest = [name for name in _FOR_ALL_TYPES if name in flags]
        lines = [*_text(["start", *types, "contains"], flags), *typed, *_text([*rest, "end"], flags)]
        named = (line.replace("{module}", self._name).replace("{unit}", name_of(unit)) for line in lines)
        return under(_any_of(self._names), list(named))

    def _features(self, field: FieldType) -> set[str]:
        def has(*words: str) -> bool:
            return field.is_unseen or all(map(self._sources.has_word, words))

        wanted = {"stacks": has(*LIBRARY_MEMBERS), "map_devptr": "deviceptr" not in self._flags and has("map_devptr")}
        if "resident" in self._flags:  # the table knows a field by its PTR
            wanted["keeps" if wanted["stacks"] else "takes"] = True
        return {name for name, holds in wanted.items() if holds}

    def _for_type(self, lines: list[str], field: FieldType) -> list[str]:
        dimensions = range(1, field.rank + 1)
        corners = ([f"next({dim})" if dim == far else "1" for dim in dimensions] for far in (0, *dimensions))
        values = {
            "tag": self._tags[field],
            "rank": field.rank,
            "colons": ",".join(":" * field.rank),
            "bounds": ", ".join(f"lower({dim}):upper({dim})" for dim in dimensions),
            "corners": ", ".join(f"c_loc(data({','.join(corner)}))" for corner in corners),
        }
        uses = {"{type_uses}": field.field, "{element_uses}": field.element, "{uses}": field.field + field.element}
        result: list[str] = []
        for line in lines:
            if line.strip() in uses:
                result += (use for spelling in uses[line.strip()] for use in _use_lines(spelling))
            elif "{type}" in line or "{element}" in line:
                for spelling in field.field if "{type}" in line else field.element:
                    spelt = line.format(type=spelling.spec, element=spelling.spec, **values)
                    result += under(spelling.compiled, [_TYPE_GUARD.sub("class is (", spelt)])
            else:
                result.append(line.format(**values))
        return result


@cache
def _template() -> Mapping[str, list[str]]:
    _, *sections = Path(__file__).with_name("runtime.F90.in").read_text(encoding="utf-8").split("\n!> ")
    return {name: lines for name, *lines in (f"{section}\n".splitlines() for section in sections)}


def _text(sections: Iterable[str], flags: set[str]) -> list[str]:
    lines = ((line, _FLAG.search(line)) for section in sections for line in _template()[section])
    kept = [
        line[: flag.start()] if flag else line
        for line, flag in lines
        if not flag or bool(flag[1]) != (flag[2] in flags)
    ]
    return kept[:-1] if "end" in sections else kept


def _use_lines(spelling: Spelling) -> list[str]:
    return under(spelling.compiled, builder.indented(spelling.uses, 2))


def _any_of(names: Sequence[RuntimeName]) -> str:
    tests = list(dict.fromkeys(used.in_file for used in names))
    return "" if "" in tests else tests[0] if len(tests) == 1 else " || ".join(f"({test})" for test in tests)


def _flags(driver: Routine, context: Context) -> frozenset[str]:
    request = request_for(driver, context)
    clauses = (mapping.clause for placed in Plan(driver, context).find(Region) for mapping in placed.entry.mappings)
    flags = {"chunks": request.streams, "threads": bool(request.queue), "deviceptr": "deviceptr" in clauses}
    flags["resident"] = context.facts.has(KeepsFields, driver)
    return frozenset(name for name, holds in flags.items() if holds)
