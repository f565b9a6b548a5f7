"""What a pass is given besides the code: the analyses, the dimensions, and the facts that earlier passes left."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, TypeVar, cast

from loki_offload.diagnostics import Diagnostic
from loki_offload.passes.facts import Facts

if TYPE_CHECKING:
    from loki_offload.analysis.calls.call_tree import CallTree
    from loki_offload.analysis.project import Project
    from loki_offload.fortran.units import Routine


class Step(Protocol):
    """A pass, as far as its context is concerned: a dataclass of options."""

    __dataclass_fields__: ClassVar[dict[str, Any]]


class _Analyses(Protocol):
    """Those that the tasks of a pass leave for each other."""

    def move_on(self, project: Project | None, frees: bool) -> None: ...


F = TypeVar("F")
T = TypeVar("T", bound=Step)
Model = Literal["openacc", "openmp"]


@dataclass(frozen=True)
class Dimension:
    """The names that a model uses for one dimension of its arrays, in lower case. The usual one is first."""

    name: str = ""
    indices: tuple[str, ...] = ()
    sizes: tuple[str, ...] = ()
    lowers: tuple[str, ...] = ()
    uppers: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()


@dataclass
class Context:
    project: Project
    directive: Model = "openacc"
    dimensions: Mapping[str, Dimension] = field(default_factory=dict)
    facts: Facts = field(default_factory=Facts)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    new_files: dict[Path, str] = field(default_factory=dict)
    deferred: list[Step] = field(default_factory=list)
    notes: Facts = field(default_factory=lambda: Facts(distinct=True))  # facts for the step at hand alone
    keeps_effects: bool = field(default=False, init=False)  # for a step that learns this only as it goes: see Preserved
    _shared: dict[Hashable, object] = field(default_factory=dict, init=False, repr=False)
    _in_use: list[_Analyses] = field(default_factory=list, init=False, repr=False)  # since the code last changed
    _lasting: dict[str, _Analyses] = field(default_factory=dict, init=False, repr=False)
    _reached: dict[Path, list[str]] | None = field(default=None, init=False, repr=False)

    def move_on(self, project: Project, keeps_reach: bool = False, frees: bool = True) -> None:
        """Go on with changed code. Unless it `frees` the analyses of the old, they are left to Python's collector."""
        tree = vars(self.project).get("call_tree")
        self._reached = (_with_roles(tree) if tree else self._reached) if keeps_reach else None
        is_alike = project.selection is self.project.selection
        lasting = {key: each for key, each in self._lasting.items() if is_alike and each in self._in_use}
        for each in dict.fromkeys([*self._in_use, *self._lasting.values()]):
            each.move_on(project if each in lasting.values() else None, frees)
        self.project, self._shared, self._in_use, self._lasting = project, {}, [], lasting

    def reached(self) -> dict[Path, list[str]]:
        """The addresses of the drivers and kernels by file. Those in edited files may be out of date."""
        return self._reached or _with_roles(self.project.call_tree)

    def for_task(self, project: Project, facts: Facts, notes: Facts) -> Context:
        return Context(project, self.directive, self.dimensions, facts, notes=notes)

    def report(self, diagnostic: Diagnostic) -> None:
        """Note a warning, or an error that stops the run once this pass has seen every routine."""
        self.diagnostics.append(diagnostic)

    def add_file(self, name: str, text: str) -> None:
        """Have a new source written out with the others. Later passes can see it."""
        self.new_files[Path(name)] = text

    def defer(self, step: Step, first: bool = False) -> None:
        """Have a pass run once, just before neutral directives are next lowered, when all of them are in place.

        With `first`, it runs before those that have been deferred so far.
        """
        if step not in self.deferred:
            self.deferred.insert(0 if first else len(self.deferred), step)

    def shared(self, key: Hashable, make: Callable[[], F]) -> F:
        """One value for all routines, such as an analysis with a memory. It is made anew once the code has changed."""
        if key not in self._shared:
            self._shared[key] = make()
        return cast("F", self._shared[key])

    def options_for(self, step: T, routine: Routine | str) -> T:
        """A pass with the options that the configuration gives it for one routine, or for its qualified name."""
        name = routine if isinstance(routine, str) else routine.qualified_name
        by_pass = self.project.selection.keys_for(name).get("options", {})
        options = by_pass.get(type(step).__name__)
        return replace(step, **options) if options else step


def _with_roles(tree: CallTree) -> dict[Path, list[str]]:
    found: dict[Path, list[str]] = {}
    for item in tree.items.values():
        if item.role:
            found.setdefault(item.path, []).append(item.address)
    return found
