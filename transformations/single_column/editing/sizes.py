"""Works out the sizes of hoisted arrays before a block loop, without evaluating more than the kernels would."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from loki_offload.fortran import Loop, Routine, Statement, builder, under
from loki_offload.symbolic import formula

from ..model.builds import build_test
from ..model.device_code import Body, DeviceCode, routine_of
from ..model.device_writes import is_written_on_device
from ..model.preconditions import Preconditions
from .additions import Additions


class Sizes:
    """`lines` must run before the sizes are used."""

    def __init__(self, loop: Loop, code: DeviceCode, additions: Additions) -> None:
        self._loop, self._driver, self._code, self._additions = loop, routine_of(loop), code, additions
        self._preconditions = Preconditions(loop, code.project)
        self._variables: dict[tuple[str, ...], str] = {}
        self.lines: list[str] = []

    def of(
        self,
        extents: Sequence[str],
        conditions: Sequence[str],
        shares: Mapping[str, int],
        bounds: Mapping[str, str],
        array: str,
        calls: Sequence[Statement],
    ) -> str:
        """The elements for one block: just one if the conditions fail, or if the extents cannot be evaluated.

        Each variable in `shares` gets the product of that many extents, and each in `bounds` its formula. A build
        without any of the `calls` need not have, or set, what those rest on.
        """
        is_plain = is_size_of_grid(extents, self._loop, self._code) and not any("$" in text for text in extents)
        build = "" if is_plain and not bounds else build_test(calls, self._loop)
        driver, additions = self._driver, self._additions
        with additions.only_for(calls if build else [self._loop]):
            size, tests = product(extents, driver, additions), self._tests([*extents, *bounds.values()], conditions)
            if not (tests or shares or bounds or build):
                return size
            key = size, build, *tests, *shares, *bounds
            if key not in self._variables:
                name = self._variables[key] = additions.name(driver, f"loki_size_{array}")
                additions.declare(driver, builder.declaration(long_integer(driver, additions), name, *shares))
                values = {share: product(extents[:count], driver, additions) for share, count in shares.items()}
                values |= {bound: additions.spelt(driver, text) for bound, text in bounds.items()}
                if bounds:
                    additions.declare(driver, builder.declaration("integer", *bounds))
                if tests or build:
                    self.lines += [builder.assignment(name, 1), *(builder.assignment(other, 0) for other in values)]
                settings = (builder.assignment(*pair) for pair in {name: size, **values}.items())
                self.lines += under(build, builder.only_if(tests, settings))
            return self._variables[key]

    def _tests(self, extents: Sequence[str], conditions: Sequence[str]) -> list[str]:
        if is_size_of_grid(extents, self._loop, self._code):
            return []
        variables = self._preconditions.variables
        steady = (c for c in conditions if not any(is_written_on_device(name, self._code) for name in variables(c)))
        tests = list(self._preconditions.before_all(steady))
        tests += (test for extent in extents for test in self._preconditions.of(extent))
        return [self._additions.spelt(self._driver, test) for test in dict.fromkeys(tests)]


def is_size_of_grid(extents: Sequence[str], body: Body, code: DeviceCode) -> bool:
    """Whether they rest only on constants and the numbers of columns and levels, which no scheme is without."""
    preconditions = Preconditions(body.last, code.project)
    dimensions = (code.settings.dimension(name, code.context) for name in ("horizontal", "vertical"))
    known = {name for dimension in dimensions for name in (*dimension.sizes, *dimension.lowers, *dimension.uppers)}
    return all(preconditions.variables(extent) <= known and not preconditions.of(extent) for extent in extents)


def product(extents: Sequence[str], routine: Routine, additions: Additions) -> str:
    """The number of elements, which is at least one."""
    first, *others = (
        additions.intrinsic(routine, "max", 1, extent) if formula(extent).terms else max(1, formula(extent).constant)
        for extent in extents
    )
    factors = [additions.intrinsic(routine, "int", first, additions.long(routine)), *others]
    return additions.spelt(routine, builder.joined("*", factors))


def long_integer(routine: Routine, additions: Additions) -> str:
    return builder.reference("integer", [additions.long(routine)])
