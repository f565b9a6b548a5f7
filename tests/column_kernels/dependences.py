"""Pieces in which a column, or a block, depends on another."""

from column_kernels.calls import callee, finish
from column_kernels.places import piece
from column_kernels.units import Dependence

_TALLY = "type :: tally_type\nreal(wp) :: x\ncontains\nprocedure :: tally\nend type tally_type"
_ASSIGNMENT = "interface assignment(=)\nmodule procedure tally\nend interface"
_ADD = """
subroutine tally(self, amount)
class(tally_type), intent(inout) :: self
real(wp), intent(in) :: amount
self%x = self%x + amount
end subroutine tally
"""


def between_columns(weight, fits=lambda at: True):
    return piece("block", weight, fits, Dependence.COLUMNS)


def _other_column(at):
    return at.pick(f"min(jl + 1, {at.hi})", f"max(jl - 1, {at.lo})", f"{at.lo} + {at.hi} - jl", at.lo, at.hi)


@piece("column", 4, dependence=Dependence.COLUMNS)
def neighbour(at):
    array, other = at.pick(at.ps, at.pq, *at.locals), _other_column(at)
    written = at.ps if array.name == "pwork" else array
    yield at.pick(
        f"{written()} = mod({array(other)} + {at.value()}, 61._wp)",
        f"{written(other)} = mod({array(other)} + {at.value()}, 61._wp)",
        at.store(array(other)),
    )


@between_columns(4)
def neighbour_in_next_loop(at):
    z, inner = at.local("zcol"), at.in_column()
    yield from [*at.columns(f"{z}(jl) = {inner.value()}"), *at.body()]
    yield from at.columns(inner.store(f"{z}({_other_column(at)})"))


@between_columns(3, lambda at: at.depth < 4)
def neighbour_in_next_kernel(at):
    first, second = callee(at), callee(at)
    change = first.columns(f"ps(jl) = mod(ps(jl) + {first.in_column().value()}, 61._wp)")
    smooth = second.columns(f"pq(jl, 1) = ps(jl) + ps({_other_column(second)})")
    for inner, body in ((first, change), (second, smooth)):
        yield f"call {inner.routine.name}({finish(at, inner, body)})"


@between_columns(3)
def shift_of_columns(at):
    left, right, array = f"{at.lo}:{at.hi} - 1", f"{at.lo} + 1:{at.hi}", at.pick(at.ps, at.pq)
    yield at.pick(
        f"{array(left)} = {array(right)} + 1",
        f"{array(right)} = {array(left)} + {at.pt(right)}",
        f"{array(at.span)} = {array(f'{at.hi}:{at.lo}:-1')}",
        f"{array(':')} = {array(':')} + {array('2')}",
        f"where ({at.pt(right)} > 6) {array(right)} = {array(left)}",
    )


@between_columns(1)
def halo(at):
    z, inner = at.local("zhalo"), at.in_column()
    yield from [f"do jl = 0, {at.klon}", f"{z}(jl) = 5", "end do", *at.columns(f"{z}(jl) = {inner.value()}")]
    yield from at.columns(inner.store(f"{z}(jl - 1)"))


@between_columns(6)
def carried_scalar(at):
    z, jk, inner, label = at.local("z"), at.local("jk"), at.in_column(), 10 * at.draft.number()
    change, use, x = f"{z} = {inner.value()}", inner.store(z), at.pt()
    word = f"merge('a', 'b', {x} > 8)"
    lines = at.pick(
        [use, change],
        [f"if ({x} > 8) {change}", use],
        [f"{z} = {z} + {inner.value()}", use],
        [f"{z} = max({z}, {inner.value()})", use],
        [f"if ({x} > 8) {change}", f"if ({x} > 5) {use}"],
        [f"if ({word} == 'a') {change}", f"if ({word} == 'b') {use}"],
        [f"if ({at.ps()} > 5) {change}", f"{at.ps()} = {at.ps()} + 4", f"if ({at.ps()} > 5) {use}"],
        [f"if ({x} > 8) go to {label}", change, f"{label} continue", use],
        [f"select case (mod({at.kn()}, 3))", "case (0)", change, "case (1)", f"{z} = 2", "end select", use],
        [f"do {jk} = 1, mod({at.kn()}, 2)", change, "end do", use],
        [f"do {jk} = 1, {at.klev}", f"if ({x} > 8) exit", change, "end do", use],
    )
    yield from [f"{z} = {at.value()}", *at.columns(*inner.body(), *lines)]


@between_columns(6)
def carried_part(at):
    """Each column sets one part of a variable, and only some set the part that all read."""
    kind = at.pick("yl", "ylnest", "ylnest", "zc", "zfew", "cl")
    name, inner = at.local(kind), at.in_column()
    if kind == "cl":
        preset, own, rare, value = (
            f"{name} = 'abcd'",
            f"{name}(1:1) = 'x'",
            f"{name}(2:3) = 'yz'",
            f"ichar({name}(2:2))",
        )
    else:
        parts = {"yl": ["%w", "%n"], "zc": ["%re", "%im"], "zfew": ["(1)", "(3)"]}
        parts = parts.get(kind, ["%sub%w", "%sub%n", "%w", "%v(1)", "%v(2)", "%c%re", "%c%im"])
        value, other = (name + part for part in at.random.sample(parts, 2))
        preset, own, rare = f"{value} = 1", f"{other} = 2", f"{value} = {inner.value()}"
    yield from [preset, *at.columns(own, f"if ({at.pt()} > 8) {rare}", *inner.body(), inner.store(value))]


@between_columns(2)
def carried_through_call(at):
    y, inner = at.local("ylsum"), at.in_column()
    at.draft.define(_ADD, _TALLY)
    at.draft.define(specification=_ASSIGNMENT)
    add = at.pick("{} = {}", "call {}%tally({})", "call tally({}, {})").format(y, inner.value())
    yield from [f"{y}%x = 0", *at.columns(add, *inner.body(), inner.store(f"{y}%x"))]


@between_columns(4)
def last_value(at):
    kind = at.pick("z", "z", "yl", "zc", "zfew")
    x, inner = at.local(kind) + {"z": "", "yl": "%w", "zc": "%im", "zfew": "(2)"}[kind], at.in_column()
    yield f"{x} = 3"
    yield from at.columns(at.pick("", f"if ({inner.test()}) ") + f"{x} = {inner.value()}", *inner.body())
    yield from [*at.knowing(x).body(), at.store(x)]


@between_columns(3)
def index_after_loop(at):
    inner, label = at.in_column(), 10 * at.draft.number()
    jump = at.pick("", "", f"if ({inner.test()}) exit", f"if ({inner.test()}) go to {label}")
    yield from at.columns(inner.store(), jump, *inner.body())
    yield f"{label} continue" if "go to" in jump else ""
    yield at.pick(f"{at.pb} = {at.pb} + jl", at.store("jl", at.span))


@between_columns(1, lambda at: not at.block)
def return_from_loop(at):
    inner = at.in_column()
    yield from at.columns(inner.store(), f"if ({at.pt()} > 15) return", *inner.body())


@between_columns(2)
def compression(at):
    count, chosen, inner = at.local("i"), at.local("icol"), at.in_column()
    yield f"{count} = 0"
    yield from at.columns(f"if ({inner.test()}) then", f"{count} = {count} + 1", f"{chosen}({count}) = jl", "end if")
    yield from [f"do jl = 1, {count}", f"{at.ps(f'{chosen}(jl)')} = {at.ps(f'{chosen}(jl)')} + jl", "end do"]


@between_columns(2)
def histogram(at):
    z, slot = at.local("zfew"), f"modulo({at.kn()}, 3) + 1"
    yield from [f"{z} = 0", *at.columns(f"{z}({slot}) = {z}({slot}) + {at.in_column().value()}"), at.store(f"{z}(2)")]


@between_columns(2)
def one_column_for_all(at):
    z, inner = at.local("z"), at.in_column()
    yield from at.columns(f"{at.ps()} = mod({at.ps()} + {inner.value()}, 61._wp)")
    yield f"{z} = " + at.pick(at.ps("1"), at.ps(at.hi), f"maxloc({at.ps(':')}, 1)")
    yield from [*at.knowing(z).body(), at.store(z)]


@piece("block", 25, lambda at: at.block, Dependence.BLOCKS)
def between_blocks(at):
    name = f"zkept{at.draft.number()}"
    form = at.pick("previous", "count", "rare", "last", "array")
    if form == "previous":
        yield f"ps({at.span}, ibl) = ps({at.span}, ibl) + ps({at.span}, max(ibl - 1, 1))"
        return
    at.draft.driver.declare(f"real(wp) :: {name}{'(nproma)' if form == 'array' else ''}")
    at.draft.before[f"{name} = 1"] = None
    if form == "array":
        yield from at.columns(f"if ({at.pt()} > 8) {name}(jl) = {at.pt()}", at.in_column().store(f"{name}(jl)"))
        return
    yield {"count": f"{name} = {name} + 1", "rare": f"if (ibl == 2) {name} = 5", "last": f"{name} = ibl"}[form]
    yield at.store(name)
    if form == "last":
        at.draft.after[f"total = total + {name}"] = None
