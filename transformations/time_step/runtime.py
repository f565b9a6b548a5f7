"""The Fortran module with the table of resident data, and the calls that a routine makes to it."""

from __future__ import annotations

from pathlib import Path

from loki_offload.analysis import Project, intrinsic_name
from loki_offload.fortran import Routine, builder
from loki_offload.transformations.scaling.runtime import Additions

MODULE = "loki_residency"
HIGHEST_RANK = 7


def module_text() -> str:
    template = Path(__file__).with_name("runtime.F90.in").read_text(encoding="utf-8")
    start, rest = template.split("!> for each rank\n")
    specific, end = rest.split("!> end\n")
    names = ", ".join(f"bytes_{rank}" for rank in range(HIGHEST_RANK + 1))
    specifics = (_for_rank(specific, rank) for rank in range(1, HIGHEST_RANK + 1))
    return "".join([start.replace("{specifics}", names), *specifics, end])


def _for_rank(template: str, rank: int) -> str:
    dimensions = range(1, rank + 1)
    corners = (",".join(f"n({dim})" if dim == far else "1" for dim in dimensions) for far in (0, *dimensions))
    addresses = ", &\n      & ".join(f"address(array({corner}))" for corner in corners)
    return template.format(rank=rank, colons=",".join(":" * rank), corners=addresses)


class Table(Additions):
    """Writes one routine's calls, and collects what it must import and declare for them."""

    def __init__(self, routine: Routine, project: Project) -> None:
        super().__init__(routine, project)
        self._scopes = project.scopes

    def intrinsic(self, name: str) -> str:
        return intrinsic_name(name, self._driver, self._scopes)

    def new_name(self, wish: str) -> str:
        return self._new_name(wish)

    def call(self, name: str, *arguments: str) -> str:
        return builder.call(builder.reference(self.imported(MODULE, f"loki_{name}"), arguments))

    def bytes(self, data: str) -> str:
        return builder.reference(self.imported(MODULE, "loki_bytes"), [data])

    def holds(self, region: object) -> str:
        return self.variable("loki_held", f"type({self.imported(MODULE, 'loki_holds_type')})", key=region)
