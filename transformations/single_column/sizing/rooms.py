"""Chooses the way to make room for an extent at a call."""

from __future__ import annotations

from typing import TYPE_CHECKING

from loki_offload.fortran import Loop

from ..editing.additions import Additions
from ..editing.widths import WidthTests
from ..model.device_code import Body, DeviceCode, Site
from ..model.device_writes import is_stale_on_host
from .upper_bounds import at_most, exactly

if TYPE_CHECKING:
    from .block_maxima import BlockMaxima


class Rooms:
    """Those that the calls in one body need, in portable words that are fixed before it starts."""

    def __init__(self, body: Body, code: DeviceCode, additions: Additions) -> None:
        self._body, self._code, self._additions = body, code, additions
        self.tests = WidthTests(body, code, additions)
        self._maxima: BlockMaxima | None = None

    @property
    def lines(self) -> list[str]:
        """What the host must run before it uses the rooms of a block loop."""
        return self._maxima.lines if self._maxima else []

    def for_extent(self, extent: str, site: Site, counts_columns: bool) -> str | None:
        """A bound that the sources prove, or else one that the host works out, or else one that the device tests."""
        return (
            self._if_current(at_most(extent, site.statement, self._body, self._code))
            or self._over_blocks(extent, site)
            or (self._if_current(self.tests.room_for(extent, site.statement)) if counts_columns else None)
            or self._if_current(self.tests.room_by_arguments(extent, site))
        )

    def for_bound(self, bound: str, site: Site) -> str | None:
        """Its very value."""
        return self._if_current(exactly(bound, site.statement, self._body, self._code))

    def _over_blocks(self, extent: str, site: Site) -> str | None:
        if not isinstance(self._body, Loop):
            return None
        from .block_maxima import BlockMaxima

        self._maxima = self._maxima or BlockMaxima(self._body, self._code, self._additions)
        return self._maxima.of(extent, site.statement)

    def _if_current(self, size: str | None) -> str | None:
        is_stale = size and isinstance(self._body, Loop) and is_stale_on_host(size, self._body, self._code)
        return None if is_stale else size
