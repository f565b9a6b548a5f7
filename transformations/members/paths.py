"""The way from an object to one of its members, as plain data."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from loki_offload.transformations.notes import plain_data

# `guarded` is data that the driver may name while an object on the way is missing. `remainder` is such an object,
# passed for the sake of the other members behind it. `status` tells whether an object is there.
Role = Literal["data", "guarded", "remainder", "status"]
Allocatables = Literal["kept", "pointers", "left"]  # see `PassMembers.allocatables`


@plain_data
class Link:
    """A dummy or a component. The type and shape of a component are in portable words."""

    name: str
    test: str = ""  # the intrinsic that tells whether it is there, if it may not be
    type: str = ""
    attributes: tuple[str, ...] = ()
    shape: tuple[str, ...] = ()
    element: str = ""  # the constant subscripts that pick from an array of objects, with their brackets
    is_object: bool = False

    @property
    def text(self) -> str:
        return self.name + self.element


@plain_data
class Member:
    """The first link is the dummy."""

    links: tuple[Link, ...]
    role: Role = "data"

    @property
    def is_root(self) -> bool:
        return len(self.links) == 1 and self.role != "status"

    @property
    def is_table(self) -> bool:
        """Whether it is of each element of a dummy array."""
        return bool(self.links[0].shape) and not self.is_root

    @property
    def needs_pointer(self) -> bool:
        """Whether it may not be there, so that only a pointer can stand for it, and it is none itself."""
        is_data = self.role == "guarded" and "pointer" not in self.links[-1].attributes
        return is_data and any(link.test in ("allocated", "associated") for link in self.links)

    @property
    def path(self) -> str:
        """What follows the name of the object."""
        return "".join(f"%{link.text}" for link in self.links[1:])

    def seen_from(self, actual: tuple[Link, ...]) -> Member | None:
        """The same in a caller that passes a part of its own dummy. None for the status of what is always there."""
        links = (*actual, *self.links[1:])
        return None if self.role == "status" and not links[-1].test else Member(links, self.role)

    def passable(self) -> Member:
        """Itself, or what must be passed for it, as a call evaluates its arguments whether or not they are used."""
        missing = next((count for count, link in enumerate(self.links[:-1], 1) if link.test), 0)
        links, role = self.links, self.role
        if missing and role != "guarded":
            links, role = links[:missing], "remainder"
        return Member((*links[:-1], replace(links[-1], element="")), role)

    def holders(self) -> Iterable[Member]:
        """The members through which this one could be reached, outermost first."""
        for count, link in enumerate(self.links, 1):
            links = (*self.links[: count - 1], replace(link, element=""))
            yield from (Member(links, role) for role in ("data", "guarded"))
            if self.role != "guarded" and (count < len(self.links) or self.role != "data"):
                yield Member(links, "remainder")
        yield self

    def beyond(self, holder: Member) -> str:
        """The text that leads from one of its holders to it."""
        count = len(holder.links)
        return self.links[count - 1].element + "".join(f"%{link.text}" for link in self.links[count:])


def outermost(members: dict[Member, str]) -> dict[Member, str]:
    """Those that no other one holds, with their values."""
    return {member: value for member, value in members.items() if holder_among(members, member) == member}


def holder_among(members: dict[Member, str], member: Member) -> Member | None:
    return next((holder for holder in member.holders() if holder in members), None)
