"""Puts into words what the emulated device logged."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from loki_offload.diagnostics import Diagnostic
from loki_offload.verification.emulation import Site

_FAULTS = {
    "not-present": "`{}` is expected on the device here, but nothing has put it there",
    "partly-present": "`{}` overlaps data that is on the device, but is not all within it",
}
_SUSPECTS = {
    "unmapped": "device code uses `{}`, which is not on the device, or not all of it",
    "never-sent": "device code uses `{}`, which is declared for the device but has not been updated there",
    "unset": "`{}` is copied to the host with elements that were never set on the device",
    "discarded": "`{}` leaves the device with values that the host does not have",
}


class Events:
    def __init__(self, log: Path, sites: Sequence[Site]) -> None:
        lines = log.read_text().splitlines() if log.exists() else []
        self._sites = sites
        self._events = [(event, sites[int(number)]) for event, number in map(str.split, lines)]

    def fault(self) -> Diagnostic | None:
        """What would have stopped the program on a real device."""
        way_out = "copy it in an enclosing data region, or with `enter data` before this point"
        for event, site in self._events:
            if event in _FAULTS:
                return Diagnostic("not-on-device", _FAULTS[event].format(site.name), site.location, way_out)
        return None

    def suspects(self) -> list[str]:
        """What may explain a difference. Each is harmless if nothing uses the values."""
        found = [
            f"{site.location}: {text.format(site.name)}"
            for kind, text in _SUSPECTS.items()
            for event, site in self._events
            if event == kind
        ]
        return list(dict.fromkeys(found))[:10]

    def warnings(self) -> list[Diagnostic]:
        """What the run did not check."""
        found = []
        for site in self._sites:
            if ("promised", site) in self._events:
                message = f"`{site.name}` is promised to be on the device, but this program does not put it there"
                way_out = "map it before the call of the driver, or turn off `present_on_device`"
                note = "its transfers are not checked"
                found.append(Diagnostic("unkept-promise", message, site.location, way_out, (note,), "warning"))
            elif site.is_due and not site.name and ("launched", site) not in self._events:
                way_out = "run the program so that it gets here, with --run-command"
                found.append(Diagnostic("not-run", "this device code never ran", site.location, way_out, (), "warning"))
        return list(dict.fromkeys(found))
