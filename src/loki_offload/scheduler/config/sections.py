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
    mode: str = ""
    expand: bool = False
    strict: bool = True
    seed_routine: bool | None = None
    replicate: bool = False
    lib: str | None = None
    ignore_internal_procedures: bool = True
    enable_imports: bool = False
    disable: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    enrich: tuple[str, ...] = ()
    generated: tuple[str, ...] = ()


@dataclass(frozen=True)
class DimensionKeys:
    """The names that a model uses for one dimension of its arrays."""

    name: str = ""
    index: tuple[str, ...] = ()
    size: tuple[str, ...] = ()
    lower: tuple[str, ...] = ()
    upper: tuple[str, ...] = ()
    step: tuple[str, ...] = ()
    bounds: tuple[str, str] | None = None
    aliases: tuple[str, ...] = ()
    bounds_aliases: tuple[str, str] | None = None
    index_aliases: tuple[str, ...] = ()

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
    classname: str = ""
    path: Path | None = None
    engine: Literal["native", "loki"] | None = None
    options: dict[str, Value] | None = None  # checked only if the step is used


@dataclass(frozen=True)
class WriterOptions:
    """The options of the step named `FileWriteTransformation`, which decide how outputs are named."""

    suffix: str | None = None
    cuf: bool = False
    style: Literal["fortran", "ifs"] | None = None
    include_module_var_imports: bool = False

    def __post_init__(self) -> None:
        if self.suffix and not re.fullmatch(r"[\w.-]*\.\w+", self.suffix):
            raise ValueError(f"`suffix` must be like `.F90`, not {self.suffix!r}")


@dataclass(frozen=True)
class FrontendKeys:
    """How the files that match a pattern are read. Each key that is given replaces the command line's."""

    frontend: Literal["fp", "omni", "ofp", "regex"] | None = None
    preprocess: bool | None = None
    includes: tuple[str, ...] | None = None
    defines: tuple[str, ...] | None = None
    xmods: tuple[str, ...] | None = None
    omni_includes: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        for text in self.defines or ():
            if not re.fullmatch(MACRO_DEFINITION, text):
                raise ValueError(f"each of `defines` must be NAME or NAME=VALUE, not {text!r}")


@dataclass(frozen=True)
class LokiKeys:
    """How Loki is run: the Python that has it, its seconds, and whether any version will do."""

    python: str | None = None
    timeout: float | None = None
    allow_untested: bool = False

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
