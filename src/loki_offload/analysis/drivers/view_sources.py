"""What a view shows of its field.

Flags and subscripts are Fortran text in which `self$0` is the group, `self$1` the next member on the way to the view,
`self$1$0` the first subscript of that, and `module$name` a module's variable.
The arguments of UPDATE_VIEW stand in it as its caller wrote them.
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
    # These two matter only to code that asks whether the view is associated.
    in_loop: Value | None = None  # the test that a loop over an array of objects comes to it
    passed_over: Statement | None = None  # some builds lack this statement, or this UPDATE_VIEW does not set the view

    def shows_the_same(self, other: ViewSource) -> bool:
        return (self.field, self.section, self.flags) == (other.field, other.section, other.flags)

    def respelt(self, change: Callable[[str], str]) -> ViewSource:
        section = tuple(tuple(map(change, subscript)) for subscript in self.section)
        in_loop = self.in_loop and self.in_loop._replace(text=change(self.in_loop.text))
        return replace(self, section=section, flags=tuple(map(change, self.flags)), in_loop=in_loop)

    def as_asked(self) -> ViewSource:
        """With all that its status depends on among its flags."""
        if self.in_loop is None:
            return self
        flags, needs = (self.in_loop.text, *self.flags), self.needs + self.in_loop.needs
        return replace(self, nullable=True, flags=flags, needs=needs, in_loop=None)

    def within(self, members: Path) -> ViewSource:
        """As the group sees it that holds this one."""
        deeper = self.respelt(lambda text: _SELF.sub(lambda at: f"self${int(at[1]) + len(members)}", text))

        def moved(needs: tuple[Need, ...]) -> tuple[Need, ...]:
            return tuple((*members, *need) if type(need) is tuple else need for need in needs)

        in_loop = deeper.in_loop and deeper.in_loop._replace(needs=moved(deeper.in_loop.needs))
        return replace(deeper, field=members + self.field, needs=moved(self.needs), in_loop=in_loop)


Layout = dict[Path, ViewSource]
Arguments = dict[str, Value | None]  # by dummy; None for one that is absent, and no entry for one that is not known
