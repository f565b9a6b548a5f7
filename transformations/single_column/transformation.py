"""The SingleColumn pass, which is the sequence of its steps."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from loki_offload.passes import Dimension, Model, Preserved, Transformation
from loki_offload.transformations.included_text import ExpandIncludes, RestoreIncludes
from loki_offload.transformations.work_space import ExpectWorkSpace

from .messages.aborts import CheckAborts, DeferAborts
from .messages.blocks import ShareOutcomes
from .messages.steps import KeepReplayOnHost, RecordMessages
from .model.outline import FindParts
from .model.settings import Settings
from .steps.accumulators import LocalAccumulators
from .steps.arguments import CopySharedScalars, PassScalarsByValue
from .steps.array_copies import AvoidArrayCopies
from .steps.array_syntax import LowerArraysWithCalls, LowerArraySyntax
from .steps.automatic_arrays import AutomaticArrays
from .steps.base import Stage, Step
from .steps.check_device_code import CheckDeviceCode, CheckVariables
from .steps.concurrent_loops import ExpandConcurrentLoops
from .steps.default_values import SetDefaultValues
from .steps.fuse_levels import FuseLevels
from .steps.handwritten_directives import DropDirectives
from .steps.handwritten_launches import MarkHandwrittenCallees
from .steps.hoist import HoistTemporaries
from .steps.ieee import ReplaceIeeeCalls
from .steps.import_intrinsics import ImportIntrinsics
from .steps.in_place import AssignInPlace
from .steps.inline_sweeps import InlineSweeps
from .steps.inner_names import UniqueInnerNames
from .steps.keep_on_host import KeepOnHost
from .steps.launch import CompleteLaunches, CompleteLaunchesFirst
from .steps.loop_binding import BindLoops
from .steps.loop_bounds import HoldBlockBounds, HoldColumnBounds
from .steps.mark_blocks import MarkBlockLoops
from .steps.named_calls import NameCalls
from .steps.originals import RestoreHostCallees
from .steps.outer_variables import PassOuterVariables
from .steps.plain_associates import ResolvePlainAssociates
from .steps.resolve_associates import ResolveAssociates
from .steps.separate_kernels import RememberKernels, SeparateKernels
from .steps.share_storage import ShareStorage
from .steps.siblings import LiftSiblings
from .steps.spread_blocks import SpreadBlocks, SpreadPlainBlocks
from .steps.spread_columns import SpreadColumns
from .steps.string_cases import StringCasesAsIfs
from .steps.string_results import FindStringResults, PassStringResults
from .steps.strings import StringsAsArrays

# The code is read afresh after each line.
_STAGES: tuple[tuple[type[Step], ...], ...] = (
    # What goes to the device, and whether it can.
    (RememberKernels, DeferAborts),
    (UniqueInnerNames,),
    (HoldBlockBounds,),
    (InlineSweeps,),
    (ShareOutcomes,),
    (KeepOnHost,),
    (DropDirectives, ReplaceIeeeCalls, CheckAborts),
    (ResolveAssociates,),
    (ExpandConcurrentLoops, AutomaticArrays),
    (CheckDeviceCode, NameCalls, AssignInPlace, SetDefaultValues, FindStringResults),
    # Every use of data becomes a subscripted argument or local.
    (LowerArraysWithCalls,),
    (LowerArraySyntax, PassOuterVariables, ResolvePlainAssociates),
    (PassStringResults,),
    (CheckVariables, StringsAsArrays),
    # The proofs, and the loops that they allow.
    (HoldColumnBounds,),
    (SpreadPlainBlocks,),
    (SpreadBlocks,),
    (FuseLevels,),
    (ShareStorage,),
    (LocalAccumulators,),
    (SpreadColumns,),
    # Storage and calls that a thread's small frame can bear.
    (CopySharedScalars, StringCasesAsIfs),
    (HoistTemporaries, PassScalarsByValue, AvoidArrayCopies),
    (CompleteLaunchesFirst,),
    (RecordMessages,),
    (CompleteLaunches, SeparateKernels),
)
_CHANGING_CALLS = frozenset((DeferAborts, InlineSweeps, NameCalls, RecordMessages))
# The stages, by their first steps, after which summaries still hold.
_KEEPING_EFFECTS = (
    UniqueInnerNames, HoldBlockBounds, KeepOnHost, ResolveAssociates, LowerArraysWithCalls, HoldColumnBounds,
    SpreadPlainBlocks, SpreadBlocks, FuseLevels, ShareStorage, LocalAccumulators, SpreadColumns, CopySharedScalars,
    HoistTemporaries,
)  # fmt: skip


@dataclass(frozen=True)
class SingleColumn(Transformation):
    """Run block loops and their kernels on the device: a gang or team for each block, a thread for each column."""

    directive: Literal["openacc", "openmp", "omp-gpu"] | None = None
    """The model of the whole pipeline."""
    vector_loop: Literal["driver", "kernel"] = "driver"
    """Where the loop over columns goes. It can be set for each driver."""
    horizontal: Dimension | None = None
    """By default the configuration's, or else `jl`, `klon`, `nproma`, `kidia` and `kfdia`."""
    vertical: Dimension | None = None
    """By default the configuration's, or else `klev` and `nlev`."""
    block_dim: Dimension | None = None
    """By default the configuration's, or else `ibl`."""
    max_private_elements: int = 64
    """A local array with more elements for one column moves to the driver."""
    vector_length: int | str = ""
    """A number, a variable of the driver, or `auto` for the size of a block. It can be set for each driver."""
    complete_switches: tuple[str, ...] = ()
    """Variables for whose every value the kernels have a branch. Ends the warning `open-switch`."""
    column_dependence: Literal["warn", "refuse"] = field(default="warn", kw_only=True)
    """`refuse` stops at a column loop that would have to run on one thread."""
    error_status: tuple[str, ...] = field(default=(), kw_only=True)
    """Promises that once one of these integers is not zero, only it and its message matter."""
    column_private: tuple[str, ...] = field(default=(), kw_only=True)
    """Promises that what a column gives these locals is read by no other column, and not after its loop. It can be set
    for each routine.
    """
    loop_bind: Literal["thread", "parallel"] | None = field(default=None, kw_only=True)
    """OpenMP has `teams loop`, and `loop` with this binding in place of `parallel do`."""
    abort_routines: tuple[str, ...] = field(default=(), kw_only=True)
    """Routines without source that never return. Patterns are allowed."""
    message_bytes: int | None = field(default=None, kw_only=True)
    """The room that each block has for its messages, from 1 KiB to 128 MiB."""
    collapse_loops: bool = field(default=False, kw_only=True)
    """Make one loop of those over blocks and columns where that is legal. It can be set for each driver."""
    fuse_levels: bool = field(default=False, kw_only=True)
    """Fuse loops over levels, so that work arrays shrink and share storage. It can be set for each routine."""

    def __post_init__(self) -> None:
        if self.directive not in ("openacc", "openmp", "omp-gpu", None):
            raise ValueError(f"`directive` must be openacc or openmp, not {self.directive!r}")
        if self.vector_loop not in ("driver", "kernel"):
            raise ValueError(f"`vector_loop` must be driver or kernel, not {self.vector_loop!r}")
        if self.column_dependence not in ("warn", "refuse"):
            raise ValueError(f"`column_dependence` must be warn or refuse, not {self.column_dependence!r}")
        if self.loop_bind not in ("thread", "parallel", None):
            raise ValueError(f"`loop_bind` must be thread or parallel, not {self.loop_bind!r}")
        if self.max_private_elements < 1:
            raise ValueError("`max_private_elements` must be at least 1")
        if self.message_bytes is not None and not 1024 <= self.message_bytes <= 2**27:
            raise ValueError("`message_bytes` must be from 1024 to 134217728")
        if not re.fullmatch(r"|[1-9]\d*|[a-z]\w*(%[a-z]\w*)*", str(self.vector_length), re.I | re.A):
            raise ValueError(f"`vector_length` must be a positive number or a variable, not {self.vector_length!r}")
        if str(self.vector_length).isdecimal() and int(self.vector_length) >= 2**31:
            raise ValueError(f"`vector_length` must fit a default integer, and {self.vector_length} does not")

    def _options_for_one_routine(self) -> tuple[str, ...]:
        own = ("collapse_loops", "column_private", "fuse_levels", "vector_length", "vector_loop")
        return own if type(self) is SingleColumn else ()  # a named pipeline has one among its steps

    def chosen_directive(self) -> Model | None:
        return ("openacc" if self.directive == "openacc" else "openmp") if self.directive else None

    def steps(self) -> Sequence[Transformation]:
        settings = Settings(
            self.vector_loop,
            self.horizontal,
            self.vertical,
            self.block_dim,
            self.max_private_elements,
            str(self.vector_length),
            tuple(self.complete_switches),
            self.column_dependence,
            error_status=tuple(name.lower() for name in self.error_status),
            column_private=tuple(name.lower() for name in self.column_private),
            abort_routines=tuple(name.lower() for name in self.abort_routines),
            message_bytes=self.message_bytes or 0,
            collapse_loops=self.collapse_loops,
            loop_bind=self.loop_bind,
            fuse_levels=self.fuse_levels,
        )
        stages = (
            Stage(
                tuple(step() for step in stage),
                settings,
                Preserved(_CHANGING_CALLS.isdisjoint(stage), stage[0] in _KEEPING_EFFECTS),
            )
            for stage in _STAGES
        )
        binding = [BindLoops(self.loop_bind)] if self.loop_bind else []
        last = (
            KeepReplayOnHost(),
            RestoreHostCallees(),
            MarkHandwrittenCallees(),
            LiftSiblings(),
            ImportIntrinsics(),
            RestoreIncludes(),
            ExpectWorkSpace(),
            *binding,
        )
        return (ExpandIncludes(), FindParts(), MarkBlockLoops(), *stages, *last)
