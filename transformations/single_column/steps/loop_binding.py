"""Asks for OpenMP's LOOP construct."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Edit
from loki_offload.passes import Context, Transformation
from loki_offload.transformations.facts import LoopBinding


@dataclass(frozen=True)
class BindLoops(Transformation):
    """The directives stay neutral, and PragmaModel finds the wish when it spells them."""

    binding: Literal["thread", "parallel"]

    def transform(self, context: Context) -> Iterable[Edit]:
        context.facts.add("", LoopBinding(self.binding))
        if self.binding == "parallel" and context.directive == "openmp":
            message = "`loop bind(parallel)` is right only if the compiler gives each block a whole team"
            way_out = "with gfortran or ifx, which do not, set `loop_bind: thread`; with others, compare the results"
            context.report(Diagnostic("loop-binding", message, None, way_out, severity="warning"))
        return ()
