"""Pieces in which each column, or each block, sets variables for itself and then reads them."""

from dataclasses import replace

from column_kernels.places import piece


@piece("column", 3)
def store(at):
    yield at.store()


@piece("column", 2)
@piece("block", 1.5)
def scalar(at):
    z = at.local("z")
    yield f"{z} = {at.value()}"
    yield from at.knowing(z).body()
    if at.maybe():
        yield f"if ({at.test()}) {z} = {z} + {at.value()}"
    yield at.store(z)


@piece("column")
@piece("block", 0.5)
def member(at):
    y = at.local("yl")
    yield from at.pick([f"{y}%w = {at.value()}", f"{y}%n = nint({y}%w) + 1"], [f"{y} = inner_type(4, {at.value()})"])
    yield from at.knowing(f"{y}%w").body()
    yield at.store(f"{y}%w * {y}%n")


@piece("column")
def default_member(at):
    y = at.local("ylpreset")
    yield f"{y}%w = {at.value()}"
    yield from at.knowing(f"{y}%w").body()
    yield at.store(f"{y}%w * {y}%n")


@piece("column")
@piece("block", 0.3)
def nested_member(at):
    y = at.local("ylnest")
    parts = at.random.sample([f"{y}%sub%w", f"{y}%w", f"{y}%v(1)", f"{y}%v(2)", f"{y}%c%re", f"{y}%c%im"], 2)
    yield f"{parts[0]} = {at.value()}"
    yield f"{parts[1]} = {parts[0]} + {at.value()}"
    yield from at.knowing(*parts).body()
    yield at.store(" - 2 * ".join(parts))


@piece("column")
@piece("block", 0.3)
def complex_parts(at):
    c, first, second = at.local("zc"), at.value(), at.value()
    whole = f"{c} = cmplx({first}, {second}, wp)"
    yield from at.pick([whole], [f"{c}%re = {first}", f"{c}%im = {second}"], [whole, f"{c}%im = {c}%re + 1"])
    yield from at.knowing(f"{c}%re", f"aimag({c})").body()
    yield at.store(at.pick(f"{c}%re - 2 * {c}%im", f"real({c} * (1, 2))", f"aimag(conjg({c}))"))


@piece("column")
@piece("block", 0.3)
def string(at):
    text, word = at.local("cl"), f"merge('ab', 'c!', {at.test()})"
    yield from at.pick(
        [f"{text} = {word}"],
        [f"{text} = 'wxyz'", f"if ({at.test()}) {text}(2:3) = {word}"],
        [f"{text}(1:2) = {word}", f"{text}(3:4) = 'jl'"],
    )
    yield from at.body()
    yield at.store(at.pick(f"ichar({text}(2:2))", f"merge(1, 7, {text}(1:2) == 'ab')", f"ichar({text}(3:3))"))


@piece("column")
@piece("block", 0.7)
def private_array(at):
    if at.maybe():
        z = at.local("zfew")
        yield from at.pick([f"{z} = {at.value()}"], [f"{z}({number}) = {at.value()}" for number in (2, 1, 3)])
    else:
        z, jk = at.local("zlev"), at.local("jk")
        loop = [f"do {jk} = 1, {at.klev}", f"{z}({jk}) = {at.at_level(jk).value()}", "end do"]
        yield from at.pick(loop, [f"{z}(:) = {at.pt('jl' if at.level == 'column' else '1', ':')}"])
    yield from at.knowing(f"{z}(2)").body()
    yield at.store(at.pick(f"sum({z})", f"{z}(1) - {z}(2)", f"maxval({z})"))


@piece("block", 2)
def preset_part(at):
    """One part of a variable is set before the loop over columns, and another by each column."""
    kind = at.pick("yl", "ylnest", "zc", "zfew", "cl")
    name, inner = at.local(kind), at.in_column()
    if kind == "cl":
        preset, own, both = f"{name} = 'abcd'", f"{name}(1:1) = merge('x', 'y', {inner.test()})", f"ichar({name}(1:1))"
        both += f" + ichar({name}(2:2))"
    else:
        parts = {"yl": ["%w", "%n"], "ylnest": ["%sub%w", "%w"], "zc": ["%re", "%im"], "zfew": ["(1)", "(3)"]}[kind]
        first, second = (name + part for part in at.random.sample(parts, 2))
        preset, own, both = f"{first} = {at.value()}", f"{second} = {inner.value()}", f"{first} + 2 * {second}"
    yield preset
    yield from at.body()
    yield from at.columns(own, *inner.body(), inner.store(both))


@piece("column", 0.7)
@piece("block", 0.7)
def associate(at):
    name = f"alias{at.draft.number()}"
    if at.level == "column" and at.maybe():
        lines = [f"associate ({name} => {at.ps()})", f"{name} = mod({name} + {at.value()}, 61._wp)"]
    else:
        lines = [f"associate ({name} => {at.value()})"]
    yield from [*lines, *replace(at, is_enclosed=True).knowing(name).body(), at.store(name), "end associate"]


@piece("column", 0.5)
@piece("block", 0.3)
def block_construct(at):
    name = f"zown{at.draft.number()}"
    yield from ["block", f"real(wp) :: {name}", f"{name} = {at.value()}"]
    yield from [*replace(at, is_enclosed=True).knowing(name).body(), at.store(name), "end block"]


@piece("column")
@piece("block")
def module_variable(at):
    declaration, setting, value = at.pick(
        ("real(wp) :: gain", "gain = kopt + 2", "gain"),
        ("integer :: nsteps = 3", "", "real(nsteps, wp)"),
        ("real(wp) :: table(3) = 1", "table(2) = kopt", "table(2)"),
        ("real(wp), parameter :: weights(3) = [2, 7, 4]", "", "weights(mod(kopt, 3) + 1)"),
        ("real(wp), allocatable :: profile(:)", "profile = [4._wp, 1._wp, real(kopt, wp)]", "profile(3)"),
        ("type :: tuning_type\nreal(wp) :: a, b(2)\nend type\ntype(tuning_type) :: tuning", "tuning%b = kopt",
         "tuning%b(2)"),
        ("character(len=3) :: scheme", "scheme = merge('wet', 'dry', ldflag)", "merge(2._wp, 5._wp, scheme == 'wet')"),
        ("complex(wp) :: phase", "phase = cmplx(1, kopt, wp)", "phase%im"),
    )  # fmt: skip
    (at.draft.settings if at.draft.seed % 3 else at.draft.specification)[declaration] = None
    at.draft.before[setting] = None
    yield from at.knowing(value).body()
    yield at.store(value)
