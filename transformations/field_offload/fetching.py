"""The lines that put fields on the device, and those that bring them back: one for each field."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Literal

from loki_offload.analysis import Project, Variable, symbols_on_path
from loki_offload.fortran import Element, builder, cased, under
from loki_offload.transformations.field_api import guarded
from loki_offload.transformations.field_offload.driver import DriverVariables
from loki_offload.transformations.field_offload.field_types import FieldType, field_type
from loki_offload.transformations.field_offload.other_names import OtherName, Sweep
from loki_offload.transformations.field_offload.pointers import FieldPointer
from loki_offload.transformations.offload import FieldCall, Mapping, Plan, Region
from loki_offload.transformations.syntax import listed, squeezed

HostSync = Literal["rdwr", "rdonly", "none"]
# WRONLY marks the device copy as current, so it comes last, in case one field goes by two names.
_HEADINGS = {
    "create": "! Fields of which the kernels need only the shape",
    "in": "! Fields that are read on the device",
    "inout": "! Fields that are changed on the device",
    "out": "! Fields that are overwritten on the device, and go there only if their bounds are not as expected",
}
_METHODS = {"in": "get_device_data_rdonly", "inout": "get_device_data_rdwr", "out": "get_device_data_wronly"}
_ACCESSES = {"in": "loki_read_only", "inout": "loki_read_write"}


class Fetcher:
    """A pointer stays null if its group is absent, its field is null, or the region's own tests rule out its use."""

    def __init__(
        self,
        pointers: Sequence[FieldPointer],
        others: Sequence[OtherName],
        variables: DriverVariables,
        plan: Plan,
        project: Project,
    ) -> None:
        self._pointers, self._others = pointers, others
        self._variables, self._plan, self._project = variables, plan, project
        self._owners = {view: pointer for pointer in reversed(pointers) for view in pointer.variables}
        self._types: dict[object, FieldType] = {}

    def by_field_api(self, held: Collection[FieldPointer]) -> tuple[list[str], list[str]]:
        """The lines before and after, but for the syncs. `held` are nullified where their residency starts."""
        before = [*nullified([pointer for pointer in self._pointers if pointer not in held]), *self._other_names()]
        before += self._each_field(self._fetch_call)
        return ([*before, *self._upload()], self._release()) if self._others else (before, [])

    def by_directives(self) -> tuple[list[str], list[str], Region]:
        """The lines before and after, and the data region that belongs between them."""
        mappings = (
            Mapping(
                pointer.name,
                pointer.clause,
                (pointer.name,),
                compiled=pointer.compiled,
                may_be_uploaded=bool(self.test(pointer)),
                shares_memory=False,  # the runtime sees to it if it does
            )
            for pointer in self._pointers
        )
        before = [*nullified([pointer for pointer in self._pointers if pointer.guards]), *self._other_names()]
        before += self._each_field(self._fetch_from_host)
        after = by_build(self._pointers, _freed)
        if not all(pointer.shape_only for pointer in self._pointers):
            before, after = [*before, *self._upload()], [*self._release(), *after]
        return before, after, Region(tuple(mappings))

    def test(self, pointer: FieldPointer) -> str:
        """The run-time test of a proof, in terms of the pointers."""
        return pointer.proof.test(self._bound) if pointer.proof and pointer.write_only else ""

    def _each_field(self, fetch: Callable[[FieldPointer, str], list[str]]) -> list[str]:
        lines = []
        for clause, heading in _HEADINGS.items():
            if pointers := [pointer for pointer in self._pointers if pointer.clause == clause]:
                lines += [heading, *(self._uploads_ahead(pointers) if clause == "out" else ())]
                lines += _under_guards(pointers, lambda alike: self._fetches(alike, fetch))
        return lines

    def _fetches(self, pointers: list[FieldPointer], fetch: Callable[[FieldPointer, str], list[str]]) -> list[str]:
        """Fields that are overwritten in the same way share a variable that says how."""
        by_access: dict[str, list[FieldPointer]] = {}
        for pointer in pointers:
            by_access.setdefault(self._overwriting(pointer) if pointer.write_only else "", []).append(pointer)
        lines = []
        for access, alike in by_access.items():
            if access and alike[1:]:
                variable = self._variables.object_of("loki_access_type", "loki_overwritten", self._start)
                lines.append(f"{variable} = {access}")
            for pointer in alike:
                given = variable if access and alike[1:] else access
                lines += self._shape(pointer) if pointer.shape_only else fetch(pointer, given)
        return lines

    def _uploads_ahead(self, pointers: list[FieldPointer]) -> list[str]:
        """If its test fails, a field's old values may be read. WRONLY under a second name must not come before that."""
        may_read = [
            pointer
            for pointer in pointers
            if not pointer.by_directives and pointer.proof and pointer.proof.may_read and self.test(pointer)
            if any(other is not pointer and other.alias_class == pointer.alias_class for other in pointers)
        ]

        def ahead(alike: list[FieldPointer]) -> list[str]:
            return [f"if ({self._ready(pointer, self._overwriting(pointer))}) continue" for pointer in alike]

        return _under_guards(may_read, ahead)

    def _fetch_call(self, pointer: FieldPointer, access: str) -> list[str]:
        if self._others:
            ready = self._call(
                "loki_apart",
                pointer,
                self.fields,
                *self._named(pointer),
                pointer.name,
                access or self._access(pointer.clause),
            )
        else:
            ready = self._ready(pointer, access)
        return self._plan.add_call(FieldCall(pointer.field, _METHODS[pointer.clause], pointer.name, (ready,)))

    def _fetch_from_host(self, pointer: FieldPointer, access: str) -> list[str]:
        arguments = self.fields, *self._named(pointer), pointer.name, access or self._access(pointer.clause)
        return [f"call {self._call('loki_fetch', pointer, *arguments)}"]

    def _ready(self, pointer: FieldPointer, access: str) -> str:
        return self._call("loki_ready", pointer, *self._named(pointer), *filter(None, [access]))

    def _shape(self, pointer: FieldPointer) -> list[str]:
        return [f"call {self._call('loki_shape', pointer, *self._named(pointer), pointer.name)}"]

    def _overwriting(self, pointer: FieldPointer) -> str:
        """The access to a write-only field, which has the test of its proof."""
        assert pointer.proof

        def bound(inquiry: str, variable: Variable, dimension: int) -> str:
            if self._owners.get(variable) is not pointer:
                return self._bound(inquiry, variable, dimension)
            return self._call("loki_bound", pointer, pointer.field, "1" if inquiry == "lbound" else "2", str(dimension))

        def vector(values: list[str]) -> str:
            return f"[integer :: {', '.join(value or self._name('loki_any') for value in values)}]"

        extents, starts, test = pointer.proof.test_by_bounds(pointer.rank, bound)
        usual_starts = [""] * (pointer.rank - 1) + ["1" if any(extents) else ""]
        arguments = [f"covers={vector(extents)}"] if any(extents) else []
        arguments += [f"first={vector(starts)}"] if starts != usual_starts else []
        arguments += [f"provided={test}"] if test else []
        return f"{self._name('loki_write_only')}({', '.join(arguments)})"

    def _other_names(self) -> list[str]:
        lines = ["! Arrays that may show the memory of a field"] if self._others else []
        for other in self._others:
            text, access = other.text, self._access("inout" if other.written else "in")
            arguments = self.fields, text, self._quoted(other.label), f"storage_size({text})", access
            noting = [f"call {self._name('loki_on_host' if other.on_host else 'loki_beside')}({', '.join(arguments)})"]
            for step in reversed(other.around):
                noting = guarded([step], noting) if isinstance(step, str) else _swept(step, noting)
            lines += under(other.compiled, noting)
        return lines

    def _upload(self) -> list[str]:
        comment = "! Upload what the data region alone would miss, such as a field that goes by two names"
        return [comment, f"call {self._name('loki_upload')}({self.fields})"]

    def _release(self) -> list[str]:
        comment = "! Bring back what was uploaded outside the data region, and unpack strided fields"
        return [comment, f"call {self._name('loki_release')}({self.fields})"]

    def _bound(self, inquiry: str, variable: Variable, dimension: int) -> str:
        owner = self._owners.get(variable)
        return f"{inquiry}({owner.name if owner else variable},{dimension})"

    def _access(self, clause: str) -> str:
        return self._name(_ACCESSES[clause])

    def _named(self, pointer: FieldPointer) -> tuple[str, str]:
        """The field, and what messages call it."""
        return pointer.field, self._quoted(pointer.field)

    def _quoted(self, text: str) -> str:
        return "'" + cased(self._start, text).replace("'", "''") + "'"

    def _name(self, name: str) -> str:
        return self._variables.from_runtime(name, [self._start])

    def _call(self, routine: str, pointer: FieldPointer, *arguments: str) -> str:
        use = pointer.uses[0]
        field = symbols_on_path(use.field_variable)[-1]
        if field is None or field.type is None:
            message = f"the declaration of `{pointer.field}` is not among the sources"
            raise use.reference.refusal("missing-type", message, "add its file with --source or --header")
        if field not in self._types:
            known = field, pointer.view, pointer.rank, pointer.blocked, self._variables.driver, self._project
            self._types[field] = field_type(*known)
        name = self._variables.from_runtime(routine, pointer.statements, self._types[field])
        return f"{name}({', '.join(arguments)})"

    @property
    def _start(self) -> Element:
        return self._pointers[0].start

    @cached_property
    def fields(self) -> str:
        return self._variables.object_of("loki_fields_type", "loki_fields", self._start)


def nullified(pointers: Sequence[FieldPointer]) -> list[str]:
    groups = _grouped(pointers, lambda pointer: pointer.compiled).items()
    names = ((test, listed([pointer.name for pointer in group])) for test, group in groups)
    return [line for test, lists in names for line in under(test, [f"nullify({text})" for text in lists])]


def given_back(pointers: Sequence[FieldPointer], host_sync: HostSync, plan: Plan) -> list[str]:
    def synced(pointer: FieldPointer) -> list[str]:
        if pointer.shape_only or host_sync == "none":
            return _freed(pointer)
        method = f"sync_host_{host_sync if pointer.may_be_outdated else 'rdonly'}"
        return plan.add_call(FieldCall(pointer.field, method, guards=(f"associated({pointer.name})",), is_last=True))

    lines = by_build(pointers, synced)
    return ["! Leave the fields to the host", *lines] if lines else []


def by_build(pointers: Sequence[FieldPointer], lines: Callable[[FieldPointer], list[str]]) -> list[str]:
    groups = _grouped(pointers, lambda pointer: pointer.compiled).items()
    return [line for test, group in groups for line in under(test, [text for p in group for text in lines(p)])]


def _swept(loop: Sweep, lines: list[str]) -> list[str]:
    bounds = (f"{bound}({loop.array},{loop.dimension})" for bound in ("lbound", "ubound"))
    return builder.do_loop(loop.counter, bounds, lines)


def _freed(pointer: FieldPointer) -> list[str]:
    return guarded([f"associated({pointer.name})"], [f"deallocate({pointer.name})"]) if pointer.shape_only else []


def _grouped(pointers: Iterable[FieldPointer], key: Callable[[FieldPointer], str]) -> dict[str, list[FieldPointer]]:
    """Those with an empty key come first."""
    groups: dict[str, list[FieldPointer]] = {}
    for pointer in pointers:
        groups.setdefault(key(pointer), []).append(pointer)
    return dict(sorted(groups.items(), key=lambda item: bool(item[0])))


def _under_guards(pointers: Sequence[FieldPointer], lines: Callable[[list[FieldPointer]], list[str]]) -> list[str]:
    """The lines for the fields that may be used. Those under the same tests stand together."""
    found = []
    for compiled, together in _grouped(pointers, lambda pointer: pointer.compiled).items():
        groups = _grouped(together, lambda pointer: squeezed(";".join(pointer.guards))).values()
        found += under(compiled, [line for alike in groups for line in guarded(alike[0].guards, lines(alike))])
    return found
