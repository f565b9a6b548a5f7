"""The keys of each section of a configuration. The reader and the JSON Schema both follow these classes."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from loki_offload.passes.context import Dimension
from loki_offload.scheduler.config.tree import Value
from loki_offload.scheduler.request import MACRO_DEFINITION

SECTIONS = (
    "version", "extends", "kernels", "default", "routines", "dimensions", "transformations", "pipelines",
    "frontend_args", "loki",
)  # fmt: skip
# Item keys that Loki's own passes read. Their values are handed on as they are.
LOKI_ITEM_KEYS = (
    "demote_locals", "preserve_arrays", "rename_index_aliases", "remove_unused_args", "exclude_var_names",
    "exclude_arrays", "force_inject_arrays", "resolve_vector_notation", "field_prefix", "field_ptr_map",
    "field_ptr_suffix", "field_ptrs", "view_ptr_prefix",
)  # fmt: skip
# Published configurations carry these, and Loki does nothing with them.
IDLE_ITEM_KEYS = ("real_kind",)
IDLE_OPTIONS = ("claw_data_offload",)
_EXPRESSION = re.compile(r"[A-Za-z0-9_$%()+\-*/:, ]+")


@dataclass(frozen=True)
class ItemKeys:
    """What `default` says of every routine, and an entry of `routines` of one."""

    role: Literal["driver", "kernel", "header"] | None = None
    """A routine without a role is not transformed."""
    mode: str = ""
    """A driver's pipeline under `--multipipeline`; by default `--mode`."""
    expand: bool = False
    """Follow its calls."""
    strict: bool = True
    """A called routine that no source defines is an error."""
    seed_routine: bool | None = None
    """`false` keeps an entry that is no driver from starting the call tree."""
    replicate: bool = False
    """Keep the original file in the build beside the transformed one."""
    lib: str | None = None
    """The build target of the routine and its callees."""
    ignore_internal_procedures: bool = True
    """As in Loki."""
    enable_imports: bool = False
    """As in Loki."""
    disable: tuple[str, ...] = ()
    """Callees to leave out of the call tree. Those of `default` count for every routine."""
    block: tuple[str, ...] = ()
    """Callees to leave out of the call tree."""
    ignore: tuple[str, ...] = ()
    """Callees to follow and analyse, but not transform."""
    enrich: tuple[str, ...] = ()
    """As in Loki."""
    generated: tuple[str, ...] = ()
    """Callees that may be missing, because a pass creates them."""


@dataclass(frozen=True)
class DimensionKeys:
    """The names that a model uses for one dimension of its arrays."""

    name: str = ""
    """By default that of the entry."""
    index: tuple[str, ...] = ()
    """The variables of loops over it, the usual one first."""
    size: tuple[str, ...] = ()
    """Its extents."""
    lower: tuple[str, ...] = ()
    """Where loops over it start."""
    upper: tuple[str, ...] = ()
    """Where they end."""
    step: tuple[str, ...] = ()
    """Their steps."""
    bounds: tuple[str, str] | None = None
    """Loki's older form of `lower` and `upper`."""
    aliases: tuple[str, ...] = ()
    """Further sizes."""
    bounds_aliases: tuple[str, str] | None = None
    """Further bounds."""
    index_aliases: tuple[str, ...] = ()
    """Further indices."""

    def __post_init__(self) -> None:
        if self.bounds and (self.lower or self.upper):
            raise ValueError("`bounds` cannot be given together with `lower` or `upper`")
        for key, texts in vars(self).items():
            for text in texts or () if key != "name" else ():
                if not is_expression(text):
                    raise ValueError(f"`{key}` must be a Fortran name or integer expression, not {text!r}")

    def dimension(self, name: str) -> Dimension:
        pairs = [pair for pair in (self.bounds, self.bounds_aliases) if pair]
        lists = (
            (*self.index, *self.index_aliases),
            (*self.size, *self.aliases),
            (*self.lower, *(pair[0] for pair in pairs)),
            (*self.upper, *(pair[1] for pair in pairs)),
            self.step,
        )
        return Dimension(self.name or name, *(tuple(text.strip().lower() for text in texts) for texts in lists))


@dataclass(frozen=True)
class StepKeys:
    """An entry of `transformations`: a pass with its options, under a name that pipelines can use."""

    module: str = ""
    """Where the class is. Without it, the step is a registered pass."""
    classname: str = ""
    """By default the step's name."""
    path: Path | None = None
    """A folder with `module`, from the configuration file or else from the working directory."""
    engine: Literal["native", "loki"] | None = None
    """`loki` runs the class in Loki's process; `native` selects our pass for a name of Loki's."""
    options: dict[str, Value] | None = None  # checked only if the step is used
    """Those of the pass."""


@dataclass(frozen=True)
class WriterOptions:
    """The options of the step named `FileWriteTransformation`, which decide how outputs are named."""

    suffix: str | None = None
    """The outputs' suffix, such as `.F90`, in place of each input's."""
    cuf: bool = False
    """Loki prints CUDA Fortran."""
    style: Literal["fortran", "ifs"] | None = None
    """Loki reprints all that it is handed in this style. Native passes keep the layout."""
    include_module_var_imports: bool = False
    """Also write the modules that the call tree imports variables from."""

    def __post_init__(self) -> None:
        if self.suffix and not re.fullmatch(r"[\w.-]*\.\w+", self.suffix):
            raise ValueError(f"`suffix` must be like `.F90`, not {self.suffix!r}")


@dataclass(frozen=True)
class FrontendKeys:
    """How the files that match a pattern are read. Each key that is given replaces the command line's."""

    frontend: Literal["fp", "omni", "ofp", "regex"] | None = None
    """Changes nothing; OMNI and OFP are refused."""
    preprocess: bool | None = None
    """As `--cpp`."""
    includes: tuple[str, ...] | None = None
    """As `-I`."""
    defines: tuple[str, ...] | None = None
    """As `-D`."""
    xmods: tuple[str, ...] | None = None
    """Has no effect."""
    omni_includes: tuple[str, ...] | None = None
    """Has no effect."""

    def __post_init__(self) -> None:
        for text in self.defines or ():
            if not re.fullmatch(MACRO_DEFINITION, text):
                raise ValueError(f"each of `defines` must be NAME or NAME=VALUE, not {text!r}")


@dataclass(frozen=True)
class LokiKeys:
    """How Loki is run."""

    python: str | None = None
    """An interpreter with Loki; it needs nothing of ours. Also `--loki-python` or `LOKI_OFFLOAD_PYTHON`."""
    timeout: float | None = None
    """Seconds for one pass on one unit; 600 by default. Also `LOKI_OFFLOAD_TIMEOUT`."""
    allow_untested: bool = False
    """Run any version of Loki. Also `LOKI_OFFLOAD_ALLOW_UNTESTED=1`."""

    def __post_init__(self) -> None:
        if self.timeout is not None and not 0 < self.timeout < 1e6:
            raise ValueError("`timeout` must be above 0 and below a million seconds")


def is_mode_name(text: str) -> bool:
    """Whether text can be part of a file name on any system, and needs no quoting in a build file."""
    return bool(re.fullmatch(r"[\w.+-]+", text))


def is_expression(text: str) -> bool:
    """Whether text can stand in a statement as one operand, with no way to end it or comment it out."""
    depth = 0
    for char in text:
        depth += (char == "(") - (char == ")")
        if depth < 0 or (char == "," and not depth):
            return False
    return not depth and bool(_EXPRESSION.fullmatch(text.strip())) and not re.search(r"\w +\w", text)
