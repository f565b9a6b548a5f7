"""A place in the code that is being drawn: what is defined there, and random expressions and pieces for it.

A piece is a function that yields lines, and calls `body` where other pieces may nest. It defines all that it reads, so
any piece can be left out. Each has a random stream of its own, so leaving one out does not change the others.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from random import Random

from column_kernels.units import Dependence, Draft, Routine

# The type of a local follows from its name. The few names are used again and again, as in real kernels.
_LOCALS = {
    "z": "real(wp) :: {name}",
    "zsp": "real :: {name}",
    "i": "integer :: {name}",
    "ilong": "integer(8) :: {name}",
    "jk": "integer :: {name}",
    "ll": "logical :: {name}",
    "zc": "complex(wp) :: {name}",
    "cl": "character(len=4) :: {name}",
    "zfew": "real(wp) :: {name}(3)",
    "zlev": "real(wp) :: {name}({klev})",
    "zcol": "real(wp) :: {name}({klon})",
    "icol": "integer :: {name}({klon})",
    "llcol": "logical :: {name}({klon})",
    "zccol": "complex(wp) :: {name}({klon})",
    "zfull": "real(wp) :: {name}({klon}, {klev})",
    "zhalf": "real(wp) :: {name}({klon}, 0:{klev})",
    "zpair": "real(wp) :: {name}({klon}, 2)",
    "zhalo": "real(wp) :: {name}(0:{klon})",
    "yl": "type(inner_type) :: {name}",
    "ylpreset": "type(inner_type) :: {name}",
    "ylnest": "type(outer_type) :: {name}",
    "ylcol": "type(plain_type) :: {name}({klon})",
    "ylop": "type(number_type) :: {name}",
    "ylsum": "type(tally_type) :: {name}",
}
_INNER = "type :: inner_type\ninteger :: n = 2\nreal(wp) :: w = 3\nend type inner_type"
_OUTER = "type :: outer_type\ntype(inner_type) :: sub\nreal(wp) :: w, v(2)\ncomplex(wp) :: c\nend type outer_type"
_PLAIN = "type :: plain_type\nreal(wp) :: a, b\nend type plain_type"
_TYPES = {"yl": [_INNER], "ylpreset": [_INNER], "ylnest": [_INNER, _OUTER], "ylcol": [_PLAIN]}
_BODY_SIZES = [(1, 1, 2), (0, 1, 1, 1), (0, 0, 1), (0, 0, 1), (0, 0, 0, 1), (0,)]  # by depth


@dataclass(frozen=True)
class Piece:
    draw: Callable
    weight: float
    fits: Callable
    dependence: Dependence


PIECES = {"block": [], "column": []}


def piece(level, weight=1, fits=lambda at: True, dependence=Dependence.NONE):
    """Register a piece that stands outside the loops over columns ("block") or in one ("column")."""

    def register(draw):
        PIECES[level].append(Piece(draw, weight, fits, dependence))
        return draw

    return register


@dataclass(frozen=True)
class Array:
    """An array over columns. Its padding has values if it is `padded`."""

    name: str
    has_levels: bool = False
    block: str = ""
    padded: bool = True
    is_integer: bool = False
    all_levels: str = ":"

    def __call__(self, columns="jl", level="1"):
        level = self.all_levels if level == ":" else level
        return f"{self.name}({', '.join(filter(None, [columns, level if self.has_levels else '', self.block]))})"


@dataclass
class Place:
    """`known` are real values that may be read here, and `held` the locals whose values are still needed."""

    draft: Draft
    routine: Routine
    allowed: Dependence
    lo: str = "kidia"
    hi: str = "kfdia"
    block: str = ""
    level: str = "block"
    path: str = ""
    depth: int = 0
    known: tuple[str, ...] = ()
    locals: tuple[Array, ...] = ()
    levels: tuple[str, ...] = ()
    held: frozenset[str] = frozenset()
    loop_name: str | None = None  # of a column loop whose remaining statements may be skipped
    is_enclosed: bool = False  # by a construct or routine whose names an internal routine would not see
    random: Random = field(default_factory=Random)
    bodies: list[str] = field(default_factory=list)

    def __post_init__(self):
        self.klon, self.klev = ("nproma", "nlev") if self.block else ("klon", "klev")
        self.pt, self.pq = Array("pt", True, self.block), Array("pq", True, self.block)
        self.ps, self.kn = Array("ps", False, self.block), Array("kn", False, self.block, is_integer=True)
        self.pb = f"pb({self.block})" if self.block else "pb"
        self.span = f"{self.lo}:{self.hi}"

    def pick(self, *choices):
        return self.random.choice(choices)

    def maybe(self, chance=0.5):
        return self.random.random() < chance

    def local(self, prefix):
        """Declare a local that holds nothing which is still needed, and hold it for the rest of this piece."""
        names = (f"{prefix}{number or ''}" for number in range(99))
        name = next(name for name in names if name not in self.held)
        self.held |= {name}
        self.routine.declare(_LOCALS[prefix].format(name=name, klon=self.klon, klev=self.klev))
        for definition in _TYPES.get(prefix, ()):
            self.draft.define(specification=definition)
        return name

    def knowing(self, *values):
        return replace(self, known=(*self.known, *values))

    def having(self, array):
        return replace(self, locals=(*self.locals, array))

    def at_level(self, index):
        return replace(self, levels=(*self.levels, index))

    def in_column(self, loop_name=None):
        self.routine.declare("integer :: jl")
        return replace(self, level="column", loop_name=loop_name)

    def columns(self, *lines):
        self.routine.declare("integer :: jl")
        return [f"do jl = {self.lo}, {self.hi}", *lines, "end do"]

    def body(self, least=0):
        """The lines of some pieces."""
        slot = f"{self.path}/{self.level[0]}{self.bodies.count(self.level)}"
        self.bodies.append(self.level)
        count = Random(f"{self.draft.seed}{slot}").choice(_BODY_SIZES[min(self.depth, len(_BODY_SIZES) - 1)])
        return [line for number in range(max(count, least)) for line in self._drawn(f"{slot}.{number}")]

    def _drawn(self, path):
        cut = self.draft.cuts.get(path)
        at = replace(self, path=path, depth=self.depth + 1, random=Random(f"{self.draft.seed}{path}"), bodies=[])
        if cut in ("drop", "unwrap"):
            return at.body() if cut == "unwrap" else []
        pieces = PIECES[self.level]
        while True:
            (chosen,) = at.random.choices(pieces, [candidate.weight for candidate in pieces])
            if chosen.dependence <= self.allowed and chosen.fits(at):
                break
        self.draft.pieces[path] = chosen.draw.__name__
        self.draft.dependence = max(self.draft.dependence, chosen.dependence)
        return list(chosen.draw(at))

    def some_level(self):
        near = [form.format(index) for index in self.levels for form in ("{}", "{}", "{}", "max({} - 1, 1)")]
        choices = ["1", "2", self.klev, *near]
        return choices[int(self.random.random() * len(choices))]

    def value(self, columns=None, levels=None):
        """A small whole real: for this column or block, or else for a range of columns, and maybe of levels."""
        at = replace(self, random=Random(self.random.random()))
        first, second, number = at._operand(columns, levels), at._operand(columns, levels), at.pick(2, 3, 5)
        if self.draft.cuts.get(self.path) == "plain":
            return first
        return at.pick(
            first, first, f"({first} + {number})", f"({first} - {second})", f"({number} * {first} + {second})",
            f"max({first}, {second})", f"abs({first} - {number})", f"merge({first}, {number}._wp, {second} > 9)",
        )  # fmt: skip

    def _operand(self, columns, levels):
        if columns is None and self.level == "block":
            uniform = ["real(kopt, wp)", f"real({self.hi}, wp)", self.pt("1", self.some_level()), "4._wp"]
            return self.pick(*uniform, *self.known * 2)
        arrays = [self.pt, self.pt, self.pq, self.ps, self.kn, *self.locals * 3]
        arrays = [array for array in arrays if (array.has_levels or not levels) and (array.padded or columns != ":")]
        array = self.pick(*arrays)
        element = array(columns or "jl", levels or self.some_level())
        element = f"real({element}, wp)" if array.is_integer else element
        if self.known and self.maybe():
            return f"({element} + {self.pick(*self.known)})" if columns else self.pick(*self.known)
        return element

    def test(self, columns=None, levels=None):
        if columns is None and self.maybe(0.25 if self.level == "column" else 0.8):
            return self.pick("ldflag", ".not. ldflag", "kopt > 1", "kopt == 1", "kopt /= 2 .and. ldflag")
        return f"{self.value(columns, levels)} {self.pick('>', '<', '.ge.')} {self.pick(5, 8, 11)}"

    def store(self, value=None, columns=None):
        """Fold a value into the output. The remainder keeps all numbers small, and so all sums exact."""
        value = value or self.value(columns)
        if columns is None and self.level == "block":
            if self.maybe(0.2):
                return f"{self.pb} = mod({self.pb} + {value}, 61._wp)"
            if self.maybe():
                return "\n".join(self.columns(self.in_column().store(value)))
            columns = self.span
        array = self.pick(self.pq, self.pq, self.ps, self.ps, self.kn)
        target = array(columns or "jl", self.some_level())
        if array.is_integer:
            return f"{target} = mod({target} + nint(1._wp * {value}), 59)"
        return f"{target} = mod({target} + {value}, 61._wp)"
