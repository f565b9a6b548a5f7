"""Decides, on plain data, which dummies give way to which members, and which kernels need twins."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import home_of, name_of, short_name

from .paths import Member, holder_among, outermost
from .survey import Argument, Dummy, Site, Survey
from .tables import as_tables

_MOST_MEMBERS = 1000  # of one object


class Decisions:
    """`split` has the members that take the place of each dummy. `sites` are the calls that pass them."""

    def __init__(self, survey: Survey, chosen: dict[str, tuple[int, ...]], as_pointers: bool) -> None:
        self.survey, self.chosen, self._as_pointers = survey, chosen, as_pointers
        self._driver_sites = [
            site for driver, offsets in chosen.items() for site in survey.sites_of_driver(driver, offsets)
        ]
        self._starts = [
            given for site in self._driver_sites for given in site.arguments if given.offset in chosen[site.caller]
        ]
        self._passed_on: dict[Dummy, list[tuple[Site, Argument]]] = {}
        self._whole: dict[Dummy, str] = {}  # with the place that needs it so
        self._follow()
        while True:
            self._members = self._used_members()
            self.split = self._reached()
            self.sites = self._sites_passing_members()
            self.twins = self._named_elsewhere()
            if not (stuck := dict(self._obstacles())):
                break
            self._whole |= stuck

    def kept_whole(self) -> Iterator[tuple[str, str, str]]:
        """For each object that a driver still passes: the driver's name, the object, and the place that needs it."""
        for site in self._driver_sites:
            for given in (given for given in site.arguments if given in self._starts):
                for member, place in self._members.get(given.dummy, {}).items():
                    if member.links[-1].is_object and member.role == "data":
                        path = "".join(f"%{link.name}" for link in member.links[1:])
                        yield name_of(site.caller), given.variable + path, place

    def _follow(self) -> None:
        pending = [given.dummy for given in self._starts]
        for dummy in pending:
            if dummy not in self._passed_on and self.survey.record_of(dummy):
                sites = self.survey.sites_in.get(_outermost(dummy.routine), ())
                passed = [(site, given) for site in sites for given in site.arguments if given.owner == dummy]
                self._passed_on[dummy] = passed
                pending += (given.dummy for _, given in passed)

    def _used_members(self) -> dict[Dummy, dict[Member, str]]:
        """Callees first, and again for as long as a caller gains members, as the order is not exact."""
        members: dict[Dummy, dict[Member, str]] = {dummy: {} for dummy in self._passed_on}
        callers: dict[Dummy, list[Dummy]] = {}
        for dummy, passed in self._passed_on.items():
            for _, given in passed:
                callers.setdefault(given.dummy, []).append(dummy)
        pending = dict.fromkeys(self._passed_on)
        while pending:
            dummy, _ = pending.popitem()
            found = self._needs(dummy, members)
            if found.keys() != members[dummy].keys():
                members[dummy] = found
                pending.update(dict.fromkeys(callers.get(dummy, ())))
        return members

    def _needs(self, dummy: Dummy, members: dict[Dummy, dict[Member, str]]) -> dict[Member, str]:
        record = self.survey.record_of(dummy)
        assert record
        uses = list(record.uses)
        for site, given in self._passed_on[dummy]:
            needed = members.get(given.dummy, {Member(given.links[-1:]): site.place})
            uses += ((seen, place) for member, place in needed.items() if (seen := member.seen_from(given.links)))
        found: dict[Member, str] = {}
        for member, place in uses:
            found.setdefault(member.passable(), place)
        found = as_tables(record.root, found) if record.root.shape else found
        if len(found) > _MOST_MEMBERS:
            self._whole.setdefault(dummy, f"`{short_name(dummy.routine)}`, which uses too many members")
        return {Member((record.root,)): self._whole[dummy]} if dummy in self._whole else outermost(found)

    def _reached(self) -> dict[Dummy, tuple[Member, ...]]:
        """A callee is left alone if its caller has the whole object for it anyway."""
        found: dict[Dummy, tuple[Member, ...]] = {}
        pending = [given.dummy for given in self._starts]
        for dummy in pending:
            members = self._members.get(dummy)
            if dummy not in found and members is not None and not (members and all(m.is_root for m in members)):
                found[dummy] = tuple(sorted(members, key=lambda member: (member.path, member.role)))
                pending += (given.dummy for _, given in self._passed_on[dummy] if self._is_taken_apart(given))
        return found

    def _is_taken_apart(self, given: Argument) -> bool:
        assert given.owner
        own = self._members[given.owner]
        seen = (member.seen_from(given.links) for member in self._members.get(given.dummy, ()))
        is_at_hand = holder_among(own, Member(given.links, "remainder")) is not None
        return not is_at_hand or any(member and member.role == "guarded" and member in own for member in seen)

    def _sites_passing_members(self) -> list[Site]:
        """With all the calls of a routine from within its own host, where no original could serve."""
        found = [site for site in self._driver_sites if any(given.dummy in self.split for given in site.arguments)]
        for caller in dict.fromkeys(_outermost(dummy.routine) for dummy in self.split):
            for site in self.survey.sites_in.get(caller, ()) if caller not in self.chosen else ():
                changed = [given for given in site.arguments if given.dummy in self.split]
                is_led_to = any(given.owner in self.split and self._is_taken_apart(given) for given in changed)
                if is_led_to or (changed and _outermost(site.callee) == caller):
                    found.append(site)
        return found

    def _named_elsewhere(self) -> set[str]:
        changed = list(dict.fromkeys(dummy.routine for dummy in self.split))
        twins = {routine for routine in changed if name_of(routine).rfind("#") == 0}  # callers need an interface
        named = self.survey.places_naming([routine for routine in changed if routine not in twins])
        passing = {(home_of(site.caller), site.offset) for site in self.sites}
        for routine in (routine for routine in changed if routine not in twins):
            others = {(path, host) for path, at, host in named[short_name(routine)] if (path, at) not in passing}
            in_sight = {(home_of(routine), host) for host in ("", _outermost(routine))}  # of an internal routine
            if others if routine == _outermost(routine) else others & in_sight:
                twins.add(routine)
        callees: dict[str, list[str]] = {}
        for site in (site for site in self.sites if site.callee == _outermost(site.callee)):
            callees.setdefault(site.caller, []).append(site.callee)
        pending = list(twins)
        for routine in pending:  # an original goes on calling originals
            pending += (callee for callee in dict.fromkeys(callees.get(routine, ())) if callee not in twins)
            twins.update(callees.get(routine, ()))
        return twins

    def _obstacles(self) -> Iterator[tuple[Dummy, str]]:
        for site in self.sites:
            for given in (given for given in site.arguments if given.dummy in self.split):
                in_kernel = site.caller not in self.chosen
                if not given.variable or self._lacks_pointers(given) or (in_kernel and self._may_name_missing(given)):
                    yield given.dummy, site.place
        hosts = {dummy.routine for dummy in self.split}
        for dummy in self.split:
            if dummy.routine in self.twins and _outermost(dummy.routine) in hosts - {dummy.routine}:
                yield dummy, f"`{short_name(dummy.routine)}`, which is not only called"

    def _lacks_pointers(self, given: Argument) -> bool:
        """They are made for the objects that a driver has chosen, and for no others."""
        needs_them = self._as_pointers and any(m.is_table or m.needs_pointer for m in self.split[given.dummy])
        return needs_them and given not in self._starts and given.owner not in self.split

    def _may_name_missing(self, given: Argument) -> bool:
        """Whether a kernel would have to pass a member of an object that may not be there."""
        own = self.split.get(given.owner, ()) if given.owner else ()
        return any(
            (given.may_be_missing or any(link.test for link in member.links[1:-1]))
            and member.seen_from(given.links) not in own
            for member in self.split[given.dummy]
            if member.role == "guarded"
        )


def _outermost(address: str) -> str:
    """The host of an internal routine, and any other routine itself."""
    return address.rpartition("#")[0] if name_of(address).count("#") > 1 else address
