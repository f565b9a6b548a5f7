"""What a view shows of its field.

Flags and subscripts are Fortran text in which `self$0` is the group, `self$1` the next member on the way to the view,
and `module$name` a module's variable. The arguments of UPDATE_VIEW stand in it as its caller wrote them.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from loki_offload.analysis.names.symbols import Variable
from loki_offload.fortran.nodes import Expression, Statement

Path = tuple[str, ...]
# What a value depends on: a member of the group, a module's variable, or an argument of the outermost call.
Need = Path | Variable | Expression
_SELF = re.compile(r"self\$(\d+)")


class Value(NamedTuple):
    text: str
    needs: tuple[Need, ...] = ()


@dataclass(frozen=True)
class ViewSource:
    """The field behind a view, as a path of components from the group.

    A slice has a `section` of the block: for each dimension a subscript, or two bounds that may be empty.
    """

    field: Path
    nullable: bool = True
    blocked: bool = True  # False if the view is the whole field
    obstacle: Statement | None = None  # makes the view something else than a part of one block of that field
    section: tuple[tuple[str, ...], ...] = ()
    flags: tuple[str, ...] = ()  # the view is null unless these hold, one after the other
    needs: tuple[Need, ...] = ()

    def shows_the_same(self, other: ViewSource) -> bool:
        return (self.field, self.section, self.flags) == (other.field, other.section, other.flags)

    def respelt(self, change: Callable[[str], str]) -> ViewSource:
        section = tuple(tuple(map(change, subscript)) for subscript in self.section)
        return replace(self, section=section, flags=tuple(map(change, self.flags)))

    def within(self, members: Path) -> ViewSource:
        """As the group sees it that holds this one."""
        deeper = self.respelt(lambda text: _SELF.sub(lambda at: f"self${int(at[1]) + len(members)}", text))
        needs = tuple((*members, *need) if type(need) is tuple else need for need in self.needs)
        return replace(deeper, field=members + self.field, needs=needs)


Layout = dict[Path, ViewSource]
Arguments = dict[str, Value | None]  # by dummy; None for one that is absent, and no entry for one that is not known
