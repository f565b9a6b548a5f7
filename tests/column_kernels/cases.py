"""Draws a case from its seed: a driver, and the kernels that it calls."""

from dataclasses import dataclass, replace
from random import Random

from column_kernels import arrays, calls, control, dependences, scalars  # noqa: F401  (they register their pieces)
from column_kernels.places import Place
from column_kernels.units import Dependence, Draft

VARIANTS = [("openacc", "driver"), ("openmp", "kernel"), ("openmp", "driver"), ("openacc", "kernel")]
ARGUMENTS = ["nproma", "nlev", "ngptot", "nblk", "kopt", "ldflag", "pt", "pq", "ps", "kn", "pb", "total"]
_DUMMIES = (
    "integer, intent(in) :: nproma, nlev, ngptot, nblk, kopt",
    "logical, intent(in) :: ldflag",
    "real(wp), intent(in) :: pt(nproma, nlev, nblk)",
    "real(wp), intent(inout) :: pq(nproma, nlev, nblk), ps(nproma, nblk), pb(nblk), total",
    "integer, intent(inout) :: kn(nproma, nblk)",
    "integer :: ibl, icend",
)
_BOUNDS = "type :: bounds_type\ninteger :: kfdia, klon, kgptot\ncontains\nprocedure :: update\nend type bounds_type"
_UPDATE = """
subroutine update(self, kbl)
class(bounds_type), intent(inout) :: self
integer, intent(in) :: kbl
self%kfdia = min(self%klon, self%kgptot - (kbl - 1) * self%klon)
end subroutine update
"""


@dataclass(frozen=True)
class Case:
    """`files` are in build order, and `pieces` names the piece at each path."""

    seed: int
    tag: str
    cuts: dict[str, str]
    files: dict[str, str]
    pieces: dict[str, str]
    dependence: Dependence

    @property
    def variant(self):
        """The directive model, and where the vector loop goes."""
        return VARIANTS[self.seed % len(VARIANTS)]

    @property
    def features(self):
        return sorted(set(self.pieces.values()))

    @property
    def kernels(self):
        return sum(text.count("end subroutine kernel") for text in self.files.values())


def generate(seed, cuts=None, tag=None):
    draft, random, tag = Draft(seed, cuts or {}), Random(seed), tag or str(seed)
    (allowed,) = random.choices(list(Dependence), [50, 45, 5])
    # From 2, a last block of one column has none to work on.
    at = Place(draft, draft.driver, allowed, random.choice("1112"), "icend", "ibl", random=random)
    draft.driver.arguments = ARGUMENTS
    draft.driver.declare(*_DUMMIES)
    head, at = _block_loop(at)
    loop = [*head, *_work(at), "end do"]
    if _has(at, "time_loop", 0.1):
        draft.driver.declare("integer :: jstep")
        loop = ["do jstep = 1, 2", *loop, "end do"]
    draft.driver.body = [*draft.before, "!$loki data", *loop, "!$loki end data", *draft.after]
    return Case(seed, tag, draft.cuts, draft.files(tag), draft.pieces, draft.dependence)


def with_kernels(count, first=0):
    """The cases from a seed on that hold so many kernels."""
    cases = []
    while count > 0:
        cases.append(generate(first + len(cases)))
        count -= cases[-1].kernels
    return cases


def _has(at, feature, chance):
    """Whether the driver gets a feature that is no piece, but can be cut like one."""
    if at.maybe(chance) and at.draft.cuts.get(feature) in (None, "plain"):
        at.draft.pieces[feature] = feature.rstrip("0123456789")
    return feature in at.draft.pieces


def _block_loop(at):
    draft, has_object, is_strided = at.draft, _has(at, "bounds_object", 0.08), _has(at, "strided_blocks", 0.3)
    head = ["do ibl = 1, nblk"]
    if is_strided:
        draft.driver.declare("integer :: jkglo")
        head = ["do jkglo = 1, ngptot, nproma", "ibl = (jkglo - 1) / nproma + 1"]
    if not has_object:
        return [*head, f"icend = min(nproma, ngptot - {'jkglo + 1' if is_strided else '(ibl - 1) * nproma'})"], at
    draft.define(_UPDATE, _BOUNDS)
    draft.driver.declare("type(bounds_type) :: ylbounds")
    draft.before["ylbounds = bounds_type(0, nproma, ngptot)"] = None
    return [*head, "call ylbounds%update(ibl)"], replace(at, hi="ylbounds%kfdia")


def _work(at):
    """The driver calls some kernels in a row, and may have pieces of its own before each."""
    for number in range(at.pick(1, 2, 3, 4)):
        own = replace(at, path=f"driver{number}", depth=1, bodies=[], random=Random(at.random.random()))
        if own.maybe(0.2) or at.allowed is Dependence.BLOCKS:
            yield from own.body(least=1)
        if _has(own, f"kernel{number}", 1):
            inner = replace(calls.callee(own), path=f"kernel{number}", depth=own.pick(0, 1), bodies=[])
            yield f"call {inner.routine.name}({calls.finish(own, inner, inner.body(least=1))})"
