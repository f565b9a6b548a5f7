"""Pieces that call kernels, internal and type-bound routines, and defined operators."""

from dataclasses import replace

from column_kernels.places import Array, Place, piece
from column_kernels.units import DUMMIES, Routine, words

_NUMBER = """
type :: number_type
real(wp) :: x
contains
procedure :: scaled
procedure :: raise
end type number_type
"""
_BOUND = """
function scaled(self, factor)
class(number_type), intent(in) :: self
real(wp), intent(in) :: factor
real(wp) :: scaled
scaled = 2 * self%x + factor
end function scaled
subroutine raise(self, amount)
class(number_type), intent(inout) :: self
real(wp), intent(in) :: amount
self%x = self%x + amount
end subroutine raise
"""
_OPERATOR = """
function {name}(a, b) result(c)
type(number_type), intent(in) :: a, b
type(number_type) :: c
c%x = a%x * stiffness + b%x
end function {name}
"""
_ASSIGNMENT = """
subroutine from_real(a, b)
type(number_type), intent(out) :: a
real(wp), intent(in) :: b
a%x = b + 1
end subroutine from_real
"""
_ELEMENTAL = """
elemental function limited(p, pmost)
real(wp), intent(in) :: p
real(wp), intent(in), optional :: pmost
real(wp) :: limited
limited = p + 1
if (present(pmost)) limited = min(p, pmost)
end function limited
"""
_SPLIT = """
subroutine split(p, plow, phigh)
real(wp), intent(in) :: p
real(wp), intent(out) :: plow
real(wp){intent} :: phigh
plow = mod(p, 4._wp)
phigh = 0
if (p < 9) return
phigh = p - plow
end subroutine split
"""


def callee(at, level="block"):
    """The place at the top of a new kernel."""
    routine = Routine(f"{'kernel' if level == 'block' else 'point'}{at.draft.number()}")
    shared = {"path": at.path, "depth": at.depth, "random": at.random, "bodies": at.bodies}
    return Place(at.draft, routine, at.allowed, level=level, **shared)


def finish(at, inner, body, **extras):
    """Define a kernel, with further dummies by name and declaration, and return the arguments that all calls have."""
    routine = inner.routine
    routine.body = body
    named = words([*routine.lines(), *extras.values(), "kidia kfdia klon ps"])
    usual = [name for name in DUMMIES if name in named or (name == "klev" and named & {"pt", "pq"})]
    declarations = [DUMMIES[name] for name in usual]
    if inner.maybe(0.15):
        declarations = [line.replace("(klon, klev)", "(:, :)") for line in declarations]
    # Generated code must not count on these names.
    hiding = [name for name in ("huge", "size", "max", "int") if name not in named and inner.maybe(0.05)]
    own = [line for line in routine.declarations if not (inner.level == "column" and line == "integer :: jl")]
    routine.declarations = dict.fromkeys([*declarations, *extras.values(), *own, *map("integer :: {}".format, hiding)])
    routine.arguments = [*usual, *extras]
    at.draft.define("\n".join(routine.lines()))
    actuals = {"kidia": at.lo, "kfdia": at.hi, "klon": at.klon, "klev": at.klev, "pb": at.pb}
    if at.block:
        actuals |= {array.name: array(":", ":") for array in (at.pt, at.pq, at.ps, at.kn)}
    return ", ".join(actuals.get(name, name) for name in usual)


def _is_shallow(at):
    return at.depth < 4


@piece("block", 2, _is_shallow)
def kernel_call(at):
    inner = callee(at)
    call = f"call {inner.routine.name}({finish(at, inner, inner.body(least=1))})"
    yield call
    if at.maybe(0.2):
        yield call
    if at.block and at.depth == 1 and at.maybe(0.15):
        on_host = call.replace(at.block, "1").replace(at.hi, "1").replace(at.lo, "1")
        at.draft.after[f"if (nblk > 0) {on_host}"] = None


@piece("block", 1.5, _is_shallow)
def kernels_in_a_row(at):
    """One kernel fills a work array, and the next reads it."""
    name, first, second = at.local(at.pick("zcol", "zfull")), callee(at), callee(at)
    work = Array("pwork", has_levels=name.startswith("zfull"), padded=False)
    shape, levels = ("(klon, klev)", ":") if work.has_levels else ("(klon)", None)
    fill = [f"{work(first.span, ':')} = {first.value(first.span, levels)}"]
    fill = fill if levels or at.maybe() else first.columns(f"{work()} = {first.in_column().value()}")
    use = [*second.having(work).body(), *second.columns(second.in_column().store(work("jl", "2")))]
    for inner, body, intent in ((first, fill, at.pick("out", "inout")), (second, use, "in")):
        arguments = finish(at, inner, body, pwork=f"real(wp), intent({intent}) :: pwork{shape}")
        yield f"call {inner.routine.name}({arguments}, {name})"


@piece("block", 1, _is_shallow)
def scalar_argument(at):
    z, inner, intent = at.local("z"), callee(at), at.pick("intent(in)", "intent(inout)", "value")
    change = [] if intent == "intent(in)" else [f"pfactor = pfactor + {inner.value()}"]
    body = [inner.store("pfactor"), *change, *inner.knowing("pfactor").body()]
    arguments = finish(at, inner, body, pfactor=f"real(wp), {intent} :: pfactor")
    yield from [f"{z} = {at.value()}", f"call {inner.routine.name}({arguments}, {z})", at.store(z)]


@piece("block", 2, _is_shallow)
def optional_argument(at):
    inner, is_array = callee(at), at.maybe(0.7)
    z, column, value = inner.local("z"), inner.in_column(), "popt(jl)" if is_array else "popt"
    section = f"popt({inner.span})" if is_array else "popt"
    form = at.pick("inside", "outside", "default", "guard", "elemental")
    if form == "elemental":
        at.draft.define(_ELEMENTAL)
        body = [inner.store(f"limited({inner.pt(':')}, popt)", ":")]
    elif form == "outside":
        body = ["if (present(popt)) then", inner.store(section, inner.span), *inner.body(), "end if"]
    else:
        present = "if (present(popt))"
        before = {"inside": [], "default": [f"{z} = 1", f"{present} {z} = {value}"]}
        after = {"inside": f"{present} {column.store(value)}", "default": column.store(z)}
        lines = before.get(form, [f"{present} {z} = {value}"])
        body = inner.columns(*lines, *column.body(), after.get(form, f"{present} {column.store(z)}"))
    declaration = f"real(wp), intent(in), optional :: popt{at.pick('(klon)', '(:)') if is_array else ''}"
    call = f"call {inner.routine.name}({finish(at, inner, body, popt=declaration)}"
    given = f"{call}, {at.pick('', 'popt=')}{at.pt(':', '2') if is_array else '6._wp'})"
    yield from at.pick([given], [f"{call})"], [f"{call})", given])


@piece("column", 1, _is_shallow)
def call_for_one_column(at):
    inner = callee(at, "column")
    body = [inner.store(), *at.pick([], [f"if ({inner.test()}) return"]), *inner.body()]
    yield f"call {inner.routine.name}({finish(at, inner, body, jl='integer, intent(in) :: jl')}, jl)"


@piece("column", 1.5, lambda at: not at.is_enclosed)
@piece("block", 1, lambda at: not at.is_enclosed)
def internal_routine(at):
    """Its locals are its own or those of its host, and it leaves a result in a variable of the host."""
    z, routine = at.local("z"), Routine(f"internal{at.draft.number()}", at.routine)
    inner = replace(at, routine=at.pick(routine, at.routine), is_enclosed=True, loop_name=None)
    routine.body = [f"{z} = {inner.value()}", *inner.knowing(z).body()]
    if at.level == "column":
        routine.declarations.pop("integer :: jl", None)
    at.routine.internal.append(routine)
    yield from [f"call {routine.name}()", at.store(z)]


@piece("column")
@piece("block", 0.3)
def output_arguments(at):
    low, high = at.local("z"), at.local("z")
    at.draft.define(_SPLIT.format(intent=[", intent(out)", ", intent(inout)", ""][at.draft.seed % 3]))
    yield f"call split({at.value()}, {low}, {high})"
    yield from at.knowing(low, high).body()
    yield at.store(f"{low} - 2 * {high}")


@piece("column", 0.5)
@piece("block", 0.7)
def elemental_call(at):
    columns = at.span if at.level == "block" else None
    at.draft.define(_ELEMENTAL)
    yield at.store(f"limited({at.value(columns)}{at.pick('', ', 7._wp', f', pmost={at.value(columns)}')})", columns)


@piece("column")
@piece("block", 0.4)
def type_bound_call(at):
    y = at.local("ylop")
    at.draft.define(_BOUND, _NUMBER)
    yield from [f"{y}%x = {at.value()}", f"call {y}%raise({at.value()})", *at.knowing(f"{y}%x").body()]
    yield at.store(f"{y}%scaled({at.value()})")


@piece("column")
@piece("block", 0.3)
def defined_operator(at):
    y, (operator, name) = at.local("ylop"), at.pick(("+", "added"), ("*", "multiplied"), (".mix.", "mixed"))
    at.draft.define(_BOUND, _NUMBER)
    at.draft.define(specification="real(wp) :: stiffness = 2")
    at.draft.define(
        _OPERATOR.format(name=name), f"interface operator({operator})\nmodule procedure {name}\nend interface"
    )
    if is_defined := at.maybe():
        at.draft.define(_ASSIGNMENT, "interface assignment(=)\nmodule procedure from_real\nend interface")
    yield from [f"{y}{'' if is_defined else '%x'} = {at.value()}", f"{y} = {y} {operator} {y}"]
    yield from [*at.knowing(f"{y}%x").body(), at.store(f"{y}%x")]
