"""The call tree as addresses and outlines, so that a decision about all of it parses no unchanged file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from loki_offload.analysis import Item, Project, home_of, name_of, short_name
from loki_offload.diagnostics import Location
from loki_offload.passes import Context, Tasks, to_json
from loki_offload.transformations.relinking.outlines import Outline, outline_of

T = TypeVar("T")


def file_of(address: str) -> str:
    """The address of the file with the text of a unit, which may be an included one."""
    return address[: address.rindex("|") + 1]


def file_at(path: Path) -> str:
    return f"{path}|"


def is_external(address: str) -> bool:
    return name_of(address).rfind("#") == 0


def module_of(address: str) -> str:
    """The name of the module that directly holds a routine, if one does."""
    around = name_of(address).rpartition("#")[0]
    return "" if "#" in around else around


class Survey:
    """Files and routines are given by their addresses. `files` are those with drivers or kernels."""

    def __init__(self, context: Context) -> None:
        self.context, self.project = context, context.project
        # An operator goes on meaning its original function, so that keeps its name.
        self.items = {item.address: item for item in context.project.call_tree.items.values() if not item.implicit}
        self.files: dict[str, list[Item]] = {}
        for item in self.items.values():
            if item.role:
                self.files.setdefault(file_of(item.address), []).append(item)
        self._tasks = Tasks(context, "Survey", None)
        self._outlines: dict[str, Outline] = {}
        self._holders: dict[str, str] = {}

    def learn(self, kind: type[T], address: str, given: object, find: Callable[[Project], T]) -> T:
        """What a task on the file of a unit finds, which may depend on `address` and `given`."""
        subject = to_json((address, given))

        def work(context: Context) -> None:
            context.notes.add(subject, find(context.project))

        self._tasks.run((kind.__name__, subject), [self.home(address)], work)
        return next(self.context.notes.find(kind, subject))

    def home(self, address: str) -> Path:
        """The source that holds a unit, itself or by including it."""
        return self.project.sources.path(home_of(address))

    def outline(self, address: str) -> Outline:
        if address not in self._outlines:
            file = file_of(address)
            for unit in self.learn(Outline, file, None, partial(outline_of, file)).walk():
                self._outlines[unit.address] = unit
                self._holders.update((part.address, unit.address) for part in unit.parts)
        return self._outlines[address]

    def holder(self, address: str) -> Outline:
        """The routine, module or file that directly holds a unit."""
        return self.outline(self._holders[self.outline(address).address])

    def outermost(self, routine: str) -> str:
        return routine if is_external(routine) or module_of(routine) else self.holder(routine).address

    def header(self, address: str) -> Location:
        """Where the first statement of a unit is."""
        sources, (start, end) = self.project.sources, self.outline(address).header
        return sources.source(sources.path(home_of(address.rpartition("\0")[2]))).locate(start, end - start)

    def defining(self, name: str) -> list[Outline]:
        """The modules and external routines of a name, among all sources."""
        files = (self.outline(file_at(path)) for path in self.project.sources.candidates(name))
        return [unit for file in files for unit in file.parts if unit.name == name]

    @cached_property
    def active(self) -> dict[str, None]:
        """The drivers and kernels. An internal routine counts as part of its host."""
        called = (self.outermost(address) for address, item in self.items.items() if item.role)
        return dict.fromkeys([*called, *(each for file in self.files for each in self.active_in(file))])

    def active_in(self, file: str) -> list[str]:
        """With their namesakes in other preprocessor branches, of which the call tree may have just one."""
        called = [self.outermost(item.address) for item in self.files[file]]
        names = set(map(name_of, called))
        namesakes = (unit.address for unit in self.outline(file).top_units() if name_of(unit.address) in names)
        return list(dict.fromkeys([*called, *namesakes]))

    def kernel_files(self) -> Iterator[str]:
        """The files with kernels alone. One with a driver has to stand in for its original, so its names stay."""
        hosts = {file: (self.outermost(item.address) for item in items) for file, items in self.files.items()}
        return (file for file in self.files if all(map(self._is_kernel, hosts[file])))

    def is_replicated(self, file: str) -> bool:
        return any(item.keys.get("replicate") for item in self.files[file])

    def named_as_ignored(self) -> list[str]:
        """The routines that a driver or kernel calls and names under `ignore`: another run transforms them."""
        found = (
            callee.address
            for item in self.items.values()
            if item.role
            for callee in item.callees
            if callee.ignored
            and {short_name(callee.address), callee.name} & {name.lower() for name in item.keys.get("ignore", ())}
        )
        return list(dict.fromkeys(found))

    def _is_kernel(self, routine: str) -> bool:
        item = self.items.get(routine)
        return item is not None and item.role == "kernel" and self.outline(routine).kind != "program"
