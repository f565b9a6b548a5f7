"""The host OpenMP constructs in and around a data region."""

from __future__ import annotations

from loki_offload.analysis.drivers.regions import Region
from loki_offload.fortran.constructs import Loop
from loki_offload.fortran.nodes import Element
from loki_offload.fortran.statements import Directive


def parallel_around(element: Element) -> Directive | None:
    """The `!$omp parallel` directive of the same routine whose threads run an element, if there is one."""
    inner: Element | None = element
    while inner and inner.branch:
        siblings = inner.branch.body
        closed, adjacent = 0, True
        for earlier in reversed(siblings[: siblings.index(inner)] if inner in siblings else []):
            if not isinstance(earlier, Directive):
                adjacent = adjacent and not earlier.first.executable
            elif earlier.starts_with("omp", "parallel do"):
                if adjacent and (isinstance(inner, Loop) or inner is element):
                    return earlier
            elif earlier.starts_with("omp", "end parallel") and not earlier.starts_with("omp", "end parallel do"):
                closed += 1
            elif earlier.starts_with("omp", "parallel"):
                if not closed:
                    return earlier
                closed -= 1
        inner = None if inner.branch.construct.is_unit else inner.branch.construct
    return None


def openmp_directives(region: Region) -> list[Directive]:
    return [each for each in region.statements if isinstance(each, Directive) and each.sentinel == "omp"]
