"""Pieces with loops, switches and jumps, in which no column depends on another."""

from column_kernels.places import piece


@piece("block", 9)
def column_loop(at):
    name = f"columns{at.draft.number()}" if at.maybe(0.3) else ""
    bounds = at.pick(*[f"{at.lo}, {at.hi}"] * 6, f"{at.hi}, {at.lo}, -1")
    yield f"{name}: do jl = {bounds}" if name else f"do jl = {bounds}"
    yield from at.in_column(name).body(least=1)
    yield f"end do {name}"


@piece("block", 2)
@piece("column")
def level_loop(at):
    jk = at.local("jk")
    yield f"do {jk} = " + at.pick(f"1, {at.klev}", f"1, {at.klev}", f"2, {at.klev}", f"{at.klev}, 1, -1", "1, kopt")
    yield from at.at_level(jk).body(least=at.depth < 3)
    yield at.at_level(jk).store()
    yield "end do"


@piece("block")
@piece("column")
def recurrence_over_levels(at):
    z, jk = at.local("z"), at.local("jk")
    inner = at.at_level(jk).knowing(z)
    yield from [f"{z} = {at.value()}", f"do {jk} = 1, {at.klev}", *inner.body(), inner.store(z)]
    yield from [f"{z} = mod({z} + {inner.value()}, 17._wp)", "end do"]


@piece("block")
@piece("column")
def branch(at):
    yield from [f"if ({at.test()}) then", *at.body(), at.store()]
    if at.maybe():
        yield from [at.pick("else", f"else if ({at.test()}) then"), *at.body(), at.store()]
    yield "end if"


def _spellings(at):
    """Ways to write one test of what no piece changes, and ways to write its opposite."""
    x = at.pt("jl" if at.level == "column" else "1", at.some_level())
    return at.pick(
        ([f"{x} > 8", f"{x} .gt. 8", f"8 < {x}", f"({x}>8)"], [f".not. ({x} > 8)", f".not. {x} .GT. 8"]),
        (["kopt > 1", "kopt .ge. 2", "1 < kopt", ".not. kopt <= 1"], ["kopt <= 1", "kopt .lt. 2", ".not. (kopt > 1)"]),
        (["kopt == 1", "KOPT .EQ. 1", "1 == kopt"], ["kopt /= 1", "kopt .ne. 1", "kopt < 1 .or. kopt > 1"]),
        (["ldflag", "(ldflag)", "ldflag .eqv. .true."], [".not. ldflag", ".NOT.(LDFLAG)"]),
        (["ldflag .and. kopt > 1", "kopt > 1 .and. ldflag"], [".not. ldflag .or. kopt <= 1"]),
    )


@piece("column", 1.5)
@piece("block", 0.5)
def same_guard(at):
    z, (tests, _) = at.local("z"), _spellings(at)
    yield f"if ({at.pick(*tests)}) {z} = {at.value()}"
    yield from at.body()
    narrower = at.pick("{}", "{}", f"({{}}) .and. {at.value()} > 4").format(at.pick(*tests))
    yield from [f"if ({narrower}) then", *at.knowing(z).body(), at.store(z), "end if"]


@piece("column", 2)
@piece("block", 0.5)
def complete_switch(at):
    z, (tests, opposites) = at.local("z"), _spellings(at)
    test, opposite = at.pick(*tests), at.pick(*opposites)
    first, second, third = (f"{z} = {at.value()}" for _ in range(3))
    yield from at.pick(
        [f"if ({test}) then", first, "else", second, "end if"],
        [f"if ({test}) {first}", f"if ({opposite}) {second}"],
        [f"if ({test}) then", first, f"else if ({opposite}) then", second, "end if"],
        ["if (kopt < 1) then", first, "else if (kopt == 1) then", second, "else if (kopt > 1) then", third, "end if"],
        ["select case (kopt)", "case (0, 3)", first, "case default", second, "case (1)", third, "end select"],
        ["select case (kopt)", "case (:0)", first, "case (1:2)", second, "case (3:)", third, "end select"],
        ["select case (ldflag)", "case (.true.)", first, "case (.false.)", second, "end select"],
    )
    yield from at.knowing(z).body()
    yield at.store(z)


@piece("block", 1.5)
def open_switch(at):
    """All columns take the same branch, so the preset value is read only if no column changes it."""
    z, inner = at.local("z"), at.in_column()
    first, second = (f"{z} = {inner.value()}" for _ in range(2))
    switch = at.pick(
        ["if (kopt == 1) then", first, "else if (kopt == 2) then", second, "end if"],
        ["select case (kopt)", "case (1)", first, "case (3)", second, "end select"],
        [f"if (ldflag) {first}"],
    )
    yield f"{z} = {at.value()}"
    yield from at.columns(*switch, *inner.knowing(z).body(), inner.store(z))


@piece("column")
@piece("block")
def jump_forward(at):
    z, label = at.local("z"), 10 * at.draft.number()
    yield from [f"{z} = {at.value()}", f"if ({at.test()}) go to {label}", *at.knowing(z).body()]
    if at.maybe():
        yield from [f"{z} = {at.value()}", f"{label} continue"]
    else:
        other = at.local("z")
        yield from [f"{other} = {at.value()}", f"goto {label + 1}", f"{label} {other} = 7", f"{label + 1} continue"]
        z = f"{z} + {other}"
    yield at.store(z)


@piece("column")
@piece("block")
def iteration(at):
    count, label = at.local("i"), 10 * at.draft.number()
    work = [f"{count} = {count} + 1", *at.knowing(f"real({count}, wp)").body(), at.store(count)]
    again = f"{count} < 3 .and. ({at.test()})"
    yield f"{count} = 0"
    yield from at.pick(
        [f"{label} continue", *work, f"if ({again}) go to {label}"],
        [f"do while ({again})", *work, "end do"],
        ["do", *work, f"if (.not. ({again})) exit", "end do"],
    )
    yield at.store(count)


@piece("column")
@piece("block", 0.7)
def search(at):
    """The index of a loop over levels is read after the loop."""
    jk, label = at.local("jk"), 10 * at.draft.number()
    inner, jump = at.at_level(jk), at.pick("exit", "cycle", f"go to {label}")
    yield from [f"do {jk} = 1, {at.klev}", f"if ({inner.test()}) {jump}", *inner.body(), "end do"]
    if jump.startswith("go"):
        yield from [f"{jk} = -1", f"{label} continue"]
    yield at.store(jk)


@piece("column", fits=lambda at: at.loop_name is not None and (at.loop_name or not at.levels))
def next_column(at):
    yield f"if ({at.test()}) cycle {at.loop_name}"
    yield at.store()


@piece("block", 0.7, fits=lambda at: not at.block)
def early_return(at):
    yield at.store()
    yield f"if ({at.test()}) return"
    yield from at.body()
    yield at.store()
