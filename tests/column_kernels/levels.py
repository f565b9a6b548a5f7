"""Draws kernels with loops over levels: recurrences in both directions, offsets, differing bounds, switches and calls.

A kernel is run in thought for each setting while it is drawn, so that it reads only what it has set.
"""

import re
from dataclasses import dataclass, field
from random import Random

# The number of levels, two levels that the caller picks, and a switch.
SETTINGS = [(6, 2, 5, True), (5, 1, 5, False), (4, 4, 2, True), (1, 1, 1, False), (2, 0, 2, True), (0, 1, 0, False)]
ARGUMENTS = "kidia, kfdia, klon, klev, ktop, kbot, ldflag, pt, pq, pr, ps"
LEVELS = "-3:klev + 4"
DECLARATIONS = f"""\
integer, intent(in) :: kidia, kfdia, klon, klev, ktop, kbot
logical, intent(in) :: ldflag
real(wp), intent(in) :: pt(klon, {LEVELS})
real(wp), intent(inout) :: pq(klon, {LEVELS}), pr(klon, {LEVELS}), ps(klon)
integer :: jl, jk, jlev, jm, jiter
real(wp) :: zt, zfac, zs(klon)"""
_KINDS = ["", "", "(4)"]
_LOWS = ["1"] * 9 + ["0", "2", "2", "ktop", "ktop + 1"]
_HIGHS = ["klev"] * 9 + ["klev + 1", "klev - 1", "klev - 1", "kbot", "min(klev, 3)"]
_WIDE = ["1", "0", "0", "-1"], ["klev", "klev + 1", "klev + 1"]
_OFFSETS = [0] * 16 + [-1, -1, -1, 1, 1, 1, -2, 2]


@dataclass
class _Draft:
    name: str
    random: Random
    arrays: dict[str, str]  # the subscripts of each work array
    is_one_column: bool
    direction: int
    contrary: float  # the share of loops that go the other way
    # For each setting, the levels of work arrays that have values; None if it does not come here.
    known: list[set | None] = field(default_factory=lambda: [set() for _ in SETTINGS])
    retired: dict[str, str] = field(default_factory=dict)
    callees: list[str] = field(default_factory=list)
    is_one_species: bool = False

    def maybe(self, chance):
        return self.random.random() < chance

    def element(self, array, level, species="1"):
        return f"{array}({self.arrays.get(array, 'jl, {0}').format(level, species)})"

    def for_columns(self, lines):
        return lines if self.is_one_column else ["do jl = kidia, kfdia", *lines, "end do"]


def kernel(seed, name=None, depth=0):
    """The text of `kernel_<seed>` and of its callees."""
    random, name = Random(f"{seed} {name}"), name or f"kernel_{seed}"
    is_one_column = random.random() < 0.15
    forms = ["{0}", "{0}", "jl, {0}"] if is_one_column else ["jl, {0}"] * 7 + ["jl, {0}, {1}", "jl, {1}, {0}"]
    arrays = {f"z{n}": random.choice(forms) for n in range(1, random.randint(2, 4))}
    contrary = 0.6 if depth else random.choice([0, 0, 0.15, 0.5])
    draft = _Draft(name, random, arrays, is_one_column, random.choice([1, 1, -1]), contrary)
    body = [
        *draft.for_columns(["zs(jl) = ps(jl)"]),
        *_sweep(draft, [*arrays], _WIDE),
        *_pieces(draft, random.randint(1, 2 if depth else 4), depth),
        *_ending(draft),
    ]
    body = ["do jl = kidia, kfdia", *body, "end do"] if is_one_column else body
    arrays = draft.retired | draft.arrays
    shapes = (f"real(wp) :: {z}({form.replace('jl', 'klon').format(LEVELS, 2)})" for z, form in arrays.items())
    declarations = DECLARATIONS.replace("jlev, jm, jiter", f"jm, jiter, ik\ninteger{random.choice(_KINDS)} :: jlev")
    lines = [f"subroutine {name}({ARGUMENTS})", declarations, *shapes, "zfac = 0.7_wp", *body]
    return "\n".join([*draft.callees, *lines, f"end subroutine {name}"])


def _ending(draft):
    return [*_sweep(draft, ["pq", "pr"]), *draft.for_columns(["ps(jl) = zs(jl)"])]


def _pieces(draft, count, depth):
    weights = {_sweep: 14, _boundary: 4, _scalar: 1, _switch: 2, _iteration: 0.7, _call: 1.2, _small_callee: 1.5}
    weights |= {_column_by_column: 3, _species_by_species: 3, _half_levels: 2}
    weights[_new_phase] = 1 + 25 * draft.contrary
    if depth:
        weights = {piece: weights[piece] for piece in (_sweep, _boundary, _scalar)}
    return [line for piece in draft.random.choices(list(weights), weights.values(), k=count) for line in piece(draft)]


def _value(text, setting):
    return eval(text, dict(zip(("klev", "ktop", "kbot"), setting, strict=False)))


def _after(draft, statements, low, high, direction):
    """What is known after a loop, or None if that would read what is not."""
    found = []
    for setting, known in zip(SETTINGS, draft.known, strict=True):
        found.append(own := None if known is None else set(known))
        for level in range(_value(low, setting), _value(high, setting) + 1)[::direction] if own is not None else ():
            for (target, offset), reads, is_sure in statements:
                places = ((z, level + at if isinstance(at, int) else _value(at, setting)) for z, at in reads)
                if any(place not in own for place in places if place[0] in draft.arrays):
                    return None
                own.update([(target, level + offset)] * is_sure)
    return found


def _statements(draft, count, targets, *loop):
    """Each is its target, its reads and whether it surely runs. A place is an array with an offset or a fixed level."""
    random, found = draft.random, []
    for _ in range(count):
        target, reads, is_sure = (random.choice(targets), random.choice([0] * 12 + _OFFSETS)), [], draft.maybe(0.9)
        written = [*sorted({z for known in draft.known for z, _ in known or ()} & {*draft.arrays}), target[0]]
        for _ in range(6):
            array = random.choice(written if draft.maybe(0.93) else ["pq", "pr"])
            read = array, random.choice(["1", "klev"]) if draft.maybe(draft.contrary / 2) else random.choice(_OFFSETS)
            if len(reads) < 2 and _after(draft, [*found, (target, [*reads, read], is_sure)], *loop):
                reads.append(read)
        found.append((target, [*reads, ("pt", random.choice(_OFFSETS))], is_sure))
    draft.known = _after(draft, found, *loop)
    return found


def _spelt(draft, statements, level, species, scalars=True):
    def place(array, at):
        text = at if isinstance(at, str) else f"{level} {'+-'[at < 0]} {abs(at)}" if at else level
        return draft.element(array, text, species)

    for target, reads, is_sure in statements:
        terms = [f"0.{draft.random.randint(11, 49)}_wp*{place(*read)}" for read in reads]
        if scalars and draft.maybe(0.2):
            yield f"zt = {terms.pop()} - 0.1_wp"
            terms.append("zt")
        if scalars and draft.maybe(0.25):
            terms.append(draft.random.choice(["zfac", "zs(jl)", f"0.1_wp*{level}", f"real({level}*2, wp)"]))
        if scalars and draft.maybe(0.08):
            yield f"zs(jl) = 0.5_wp*zs(jl) + {terms[0]}"
        if target[0] not in draft.arrays:
            terms.append(f"0.9_wp*{place(*target)}")
        guard = "" if is_sure else f"{'if' if scalars else 'where'} (pt(jl, {level}) > 0.5_wp) "
        yield f"{guard}{place(*target)} = " + " + &\n  ".join(terms)


def _loop(draft, bounds=(_LOWS, _HIGHS)):
    return *map(draft.random.choice, bounds), -draft.direction if draft.maybe(draft.contrary) else draft.direction


def _header(counter, low, high, direction):
    return f"do {counter} = {low}, {high}" if direction > 0 else f"do {counter} = {high}, {low}, -1"


def _sweep(draft, targets=None, bounds=(_LOWS, _HIGHS)):
    random, loop = draft.random, _loop(draft, bounds)
    counter = "jk" if draft.maybe(0.85) else "jlev"
    statements = _statements(draft, random.randint(1, 2), targets or [*draft.arrays] * 3 + ["pq", "pr"], *loop)
    has_species = any("{1}" in draft.arrays.get(target[0], "") for target, _, _ in statements)
    is_array_syntax = not draft.is_one_column and draft.maybe(0.1)
    level = counter if draft.maybe(0.85) else "ik"
    body = list(_spelt(draft, statements, level, "jm" if has_species else "1", not is_array_syntax))
    if level != counter:
        lag = random.randint(0, 1)
        body = [f"ik = {counter} - {lag}", *(re.sub(r"\bik\b", f"(ik + {lag})", line) for line in body)]
    if is_array_syntax:
        body = [line.replace("(jl", "(kidia:kfdia") for line in body]
    elif draft.maybe(0.02):
        body.append(f"if (pt(jl, {counter}) > 0.9_wp) ps(jl) = ps(jl) + 1")
    outer = ["do jm = 1, 2"] * (has_species and not draft.is_one_species)
    if not (draft.is_one_column or is_array_syntax):
        outer.append("do jl = kidia, kfdia")
    outer.insert(0 if draft.maybe(0.7) else random.randint(0, len(outer)), _header(counter, *loop))
    return ["! A sweep", *outer, *body, *["end do"] * len(outer)]


def _boundary(draft, levels=None, targets=None):
    lines = []
    for level in levels or draft.random.sample(["1", "1", "0", "klev", "klev + 1"], 1 + draft.maybe(0.3)):
        statements = _statements(draft, 1, targets or [*draft.arrays] * 2 + ["pq"], level, level, 1)
        lines += [line for species in "12" for line in _spelt(draft, statements, f"({level})", species)]
    return draft.for_columns(lines)


def _half_levels(draft):
    """Both ends of an array, before or after what lies between them."""
    array = [draft.random.choice([*draft.arrays])]
    steps = [lambda: _boundary(draft, ["1", "klev + 1"], array), lambda: _sweep(draft, array, (["2"], ["klev"]))]
    return [line for step in draft.random.sample(steps, 2) for line in step()]


def _column_by_column(draft):
    if draft.is_one_column:
        return []
    draft.is_one_column = True
    lines = _pieces(draft, draft.random.randint(2, 3), 1)
    draft.is_one_column = False
    return draft.for_columns(lines)


def _species_by_species(draft):
    targets = [array for array, form in draft.arrays.items() if "{1}" in form]
    draft.is_one_species = True
    lines = [line for _ in range(2 if targets else 0) for line in _sweep(draft, targets)]
    draft.is_one_species = False
    return ["do jm = 1, 2", *lines, "end do"] if lines else []


def _scalar(draft):
    return (
        draft.for_columns(["zs(jl) = 0.3_wp*zs(jl) + zfac"])
        if draft.is_one_column or draft.maybe(0.5)
        else ["zfac = 1.1_wp*zfac"]
    )


def _switch(draft):
    test, holds = draft.random.choice([("ldflag", lambda s: s[3]), ("klev > 2", lambda s: s[0] > 2)])
    before, after, lines = draft.known, [], [f"if ({test}) then"]
    for outcome in (True, False):
        draft.known = [known if holds(s) == outcome else None for s, known in zip(SETTINGS, before, strict=True)]
        if outcome or draft.maybe(0.4):
            lines += ["else"] * (not outcome) + _pieces(draft, draft.random.randint(1, 2), 1)
        after.append(draft.known)
    draft.known = [second if first is None else first for first, second in zip(*after, strict=True)]
    return [*lines, "end if"]


def _iteration(draft):
    return ["do jiter = 1, 2", *_pieces(draft, draft.random.randint(1, 3), 1), "end do"]


def _new_phase(draft):
    """The work arrays are read for the last time, and others take their place, with a call before or after that."""
    lines = _sweep(draft, ["pq", "pr"])
    draft.retired |= draft.arrays
    draft.arrays = {f"{array}n": form for array, form in draft.arrays.items()}
    steps = [lambda: _sweep(draft, [*draft.arrays], _WIDE), lambda: _call(draft) if draft.maybe(0.6) else []]
    return [*lines, *(line for step in draft.random.sample(steps, 2) for line in step())]


def _call(draft):
    """Of a kernel with work arrays of its own."""
    if draft.is_one_column:
        return []
    name = f"{draft.name}_{len(draft.callees)}"
    draft.callees.append(kernel(0, name, 1))
    return [f"call {name}({ARGUMENTS})"]


def _small_callee(draft):
    """One loop over levels, on the caller's work arrays."""
    plain = [array for array, form in draft.arrays.items() if form == "jl, {0}"]
    if draft.is_one_column or not plain:
        return []
    name, loop, own = f"{draft.name}_{len(draft.callees)}", _loop(draft), draft.arrays
    draft.arrays = dict.fromkeys(plain, "jl, {0}")
    statements = _statements(draft, draft.random.randint(1, 2), [*plain, "pr"], *loop)
    body = "\n".join(_spelt(draft, statements, "jk", "1")).replace("zs(", "ps(").replace("zfac", "0.2_wp")
    draft.arrays = own
    used = [array for array in plain if f"{array}(" in body]
    dummies = [f"p{array}" for array in used]
    for array in used:
        body = body.replace(f"{array}(", f"p{array}(")
    lines = [DECLARATIONS, *(f"real(wp) :: {dummy}(klon, {LEVELS})" for dummy in dummies), _header("jk", *loop)]
    lines += ["do jl = kidia, kfdia", body, "end do", "end do"]
    header = f"subroutine {name}({', '.join([ARGUMENTS, *dummies])})"
    draft.callees.append("\n".join([header, *lines, f"end subroutine {name}"]))
    return [f"call {name}({', '.join([ARGUMENTS, *used])})"]
