"""The lines that put fields on the device, and those that bring them back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from itertools import groupby
from typing import Literal

from loki_offload.analysis import Variable
from loki_offload.directives import neutral
from loki_offload.fortran import under
from loki_offload.transformations import field_api
from loki_offload.transformations.field_offload.driver import DriverVariables
from loki_offload.transformations.field_offload.pointers import FieldPointer
from loki_offload.transformations.syntax import squeezed

HostSync = Literal["rdwr", "rdonly", "none"]
_HIGHEST_RANK = 5
_MOST_ALIAS_TESTS = 1000


class Fetcher:
    """A pointer stays null if its group is absent, its field is null, or the region's own tests rule out its use."""

    def __init__(self, pointers: Sequence[FieldPointer], variables: DriverVariables) -> None:
        self._pointers, self._variables = pointers, variables
        self._owners = {view: pointer for pointer in reversed(pointers) for view in pointer.variables}

    @cached_property
    def by_updates(self) -> bool:
        """A field that is also read under another name would not be copied back by its own, inner clause.

        Where there are too many pairs to test for that, an update brings it back whichever clause has mapped it.
        """
        pairs = sum(len(self._uploaded[pointer.alias_class]) for pointer in self._pointers if pointer.write_only)
        return pairs > _MOST_ALIAS_TESTS

    @cached_property
    def _uploaded(self) -> dict[tuple[int, str], list[str]]:
        names: dict[tuple[int, str], list[str]] = defaultdict(list)
        for pointer in (pointer for pointer in self._pointers if pointer.is_uploaded):
            names[pointer.alias_class].append(pointer.name)
        return names

    def by_field_api(self, held: Collection[FieldPointer]) -> list[str]:
        """WRONLY marks the device copy as current, so it comes last, in case one field goes by two names."""
        write_only = [each for each in self._pointers if each.write_only]
        others = [each for each in self._pointers if not each.write_only]
        return [
            *nullified([each for each in self._pointers if each not in held]),
            *_for_each(others, lambda each: [*each.check(), *self._fetch(each)]),
            *_for_each(write_only, lambda each: [*each.check(), *self._upload_if_needed(each)]),
            *_for_each(write_only, lambda each: [field_api.get_device_data(each.field, each.name, "wronly")]),
        ]

    def by_directives(self) -> tuple[list[str], list[str]]:
        """The lines before and after. A strided field moves by way of a packed copy."""
        before = [*nullified(self._pointers), *_for_each(self._pointers, _from_host)]
        layers: list[tuple[str, str]] = []
        write_only = [pointer for pointer in self._pointers if pointer.write_only]
        uploaded, by_updates = self._uploaded, self.by_updates
        upload = "in" if by_updates else "inout"
        for pointer in write_only:
            flag = self._variables.named(f"upload {pointer.field}", f"loki_upload_{pointer.variables[0]}")
            self._variables.add(flag, f"logical :: {flag}", pointer.statements)
            aliases = () if by_updates else uploaded[pointer.alias_class]
            reasons = [f".not. ({test})" for test in filter(None, [self.test(pointer)])]
            reasons += [f"associated({pointer.name}, {other})" for other in aliases]
            if reasons:
                lines = [f"{flag} = associated({pointer.name})", f"if ({flag}) {flag} = {' .or. '.join(reasons)}"]
                before += under(pointer.compiled, lines)
                layers.append((pointer.compiled, neutral("structured-data", {upload: [pointer.name], "if": [flag]})))
        # If one field goes by two names only the outer clause moves it, so those that move the most come first.
        for clauses in (("inout",), ("in",), ("out", "create")):
            for compiled, group in by_build([each for each in self._pointers if each.clause in clauses]).items():
                names = {clause: [each.name for each in group if each.clause == clause] for clause in clauses}
                if by_updates and "out" in names:
                    names = {"create": [pointer.name for pointer in group]}
                layers.append((compiled, neutral("structured-data", names)))
        before += [line for compiled, directive in layers for line in under(compiled, [directive])]
        after = [line for compiled, _ in layers[::-1] for line in under(compiled, [neutral("end structured-data")])]
        updates = _by_build_lines(write_only, _copied_back) if by_updates else []
        return before, updates + after + _by_build_lines(self._pointers, _unpacked)

    def test(self, pointer: FieldPointer, own_bounds: dict[str, str] | None = None) -> str:
        """The run-time test of a proof, in terms of the pointers or of arrays that hold the field's bounds."""

        def bound(inquiry: str, variable: Variable, dimension: int) -> str:
            owner = self._owners.get(variable)
            if owner is pointer and own_bounds:
                return f"{own_bounds[inquiry]}({dimension})"
            return f"{inquiry}({owner.name if owner else variable},{dimension})"

        return pointer.proof.test(bound) if pointer.proof and pointer.write_only else ""

    def _fetch(self, pointer: FieldPointer) -> list[str]:
        if not pointer.shape_only:
            return [field_api.get_device_data(pointer.field, pointer.name, "rdwr" if pointer.written else "rdonly")]
        lower, upper = self._bounds(pointer).values()
        extents = ",".join(f"{lower}({dim}):{upper}({dim})" for dim in range(1, pointer.rank + 1))
        return [field_api.get_dims(pointer.field, lower, upper, pointer.rank), f"allocate({pointer.name}({extents}))"]

    def _upload_if_needed(self, pointer: FieldPointer) -> list[str]:
        if not self.test(pointer):
            return []
        bounds = self._bounds(pointer)
        fetch = field_api.get_device_data(pointer.field, pointer.name, "rdwr")
        failed = f".not. ({self.test(pointer, bounds)})"
        return [
            field_api.get_dims(pointer.field, bounds["lbound"], bounds["ubound"], pointer.rank),
            *field_api.guarded([failed], [fetch]),
        ]

    def _bounds(self, pointer: FieldPointer) -> dict[str, str]:
        names = {each: self._variables.named(each, f"loki_{each}s") for each in ("lbound", "ubound")}
        for name in names.values():  # of FIELD API's kind JPIM, which the driver may not import
            declaration = f"integer(kind=selected_int_kind(9)) :: {name}({_HIGHEST_RANK})"
            self._variables.add(name, declaration, pointer.statements)
        return names


def nullified(pointers: Sequence[FieldPointer]) -> list[str]:
    groups = by_build(pointers).items()
    return [line for test, each in groups for line in under(test, [f"nullify({', '.join(p.name for p in each)})"])]


def given_back(pointers: Sequence[FieldPointer], host_sync: HostSync) -> list[str]:
    def lines(pointer: FieldPointer) -> list[str]:
        if pointer.shape_only:
            return field_api.guarded([f"associated({pointer.name})"], [f"deallocate({pointer.name})"])
        if host_sync == "none":
            return []
        sync = field_api.sync_host(pointer.field, host_sync if pointer.written else "rdonly")
        return field_api.guarded([f"associated({pointer.name})"], [sync])

    return _by_build_lines(pointers, lines)


def by_build(pointers: Sequence[FieldPointer]) -> dict[str, list[FieldPointer]]:
    groups: dict[str, list[FieldPointer]] = {}
    for pointer in pointers:
        groups.setdefault(pointer.compiled, []).append(pointer)
    return dict(sorted(groups.items(), key=lambda item: bool(item[0])))


def _by_build_lines(pointers: Sequence[FieldPointer], lines: Callable[[FieldPointer], list[str]]) -> list[str]:
    groups = by_build(pointers).items()
    return [line for test, group in groups for line in under(test, [each for p in group for each in lines(p)])]


def _for_each(pointers: Sequence[FieldPointer], lines: Callable[[FieldPointer], list[str]]) -> list[str]:
    """The lines for each field that exists and may be used."""
    found = []
    for compiled, together in by_build(pointers).items():
        block = []
        for _, alike in groupby(together, lambda pointer: list(map(squeezed, pointer.guards))):
            group = list(alike)
            each_field = (field_api.guarded([f"associated({each.field})"], lines(each)) for each in group)
            block += field_api.guarded(group[0].guards, [line for each in each_field for line in each])
        found += under(compiled, block)
    return found


def _from_host(pointer: FieldPointer) -> list[str]:
    name, host = pointer.name, pointer.host_name
    return [
        *pointer.check(),
        field_api.get_host_data(pointer.field, host, "rdwr" if pointer.written else "rdonly"),
        f"{name} => {host}",
        f"if (.not. is_contiguous({host})) allocate({name}, source={host})",
    ]


def _copied_back(pointer: FieldPointer) -> list[str]:
    return field_api.guarded([f"associated({pointer.name})"], [neutral("update", {"host": [pointer.name]})])


def _unpacked(pointer: FieldPointer) -> list[str]:
    unpack = [f"{pointer.host_name} = {pointer.name}"] if pointer.written else []
    tests = [f"associated({pointer.name})", f".not. is_contiguous({pointer.host_name})"]
    return field_api.guarded(tests, [*unpack, f"deallocate({pointer.name})"])
