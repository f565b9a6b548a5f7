"""Pieces with array syntax, work arrays and reductions, in which no column depends on another."""

from dataclasses import replace

from column_kernels.places import Array, piece


def _range(at):
    return at.pick(at.span, at.span, ":")


@piece("block", 2)
def array_assignment(at):
    columns = _range(at)
    if at.maybe():
        yield at.store(columns=columns)
    else:
        target = "pq" if columns == ":" and not at.block and at.maybe() else at.pq(columns, ":")
        yield f"{target} = mod({target} + {at.value(columns, ':')}, 61._wp)"


@piece("block")
@piece("column", 0.5)
def shift_of_levels(at):
    columns = _range(at) if at.level == "block" else "jl"
    upper, lower = f"1:{at.klev} - 1", f"2:{at.klev}"
    target, source = at.pick((upper, lower), (lower, upper), (":", f"{at.klev}:1:-1"), (lower, lower))
    yield f"{at.pq(columns, target)} = {at.pq(columns, source)} + {at.pt(columns, target)}"


@piece("block", 2)
def where(at):
    columns, levels = _range(at), at.pick(None, ":")
    target = at.pq(columns, levels or at.some_level()) if levels or at.maybe() else at.ps(columns)
    masks = [at.test(columns, levels), f"{target} > 9"]
    at.random.shuffle(masks)
    first, second, third = (f"{target} = mod({target} + {at.value(columns, levels)}, 13._wp)" for _ in range(3))
    yield from at.pick(
        [f"where ({masks[0]}) {first}"],
        [f"where ({masks[0]})", first, second, "elsewhere", third, "end where"],
        [f"where ({masks[0]})", first, f"elsewhere ({masks[1]})", second, "elsewhere", third, "end where"],
        [f"where ({masks[0]})", first, f"where ({masks[1]}) {second}", "end where"],
    )


@piece("block", 0.7)
def concurrent(at):
    index = f"jc{at.draft.number()}"
    at.routine.declare(f"integer :: {index}")
    control, target = f"{index} = {at.span}", at.ps(index)
    control += at.pick("", f", {at.pt(index)} > 6")
    line = f"{target} = mod({target} + {at.pq(index, at.some_level())}, 61._wp)"
    yield from at.pick([f"do concurrent ({control})", line, "end do"], [f"forall ({control}) {line}"])


@piece("block", 4)
def work_array(at):
    kind = at.pick("zcol", "zcol", "icol", "zfull", "zfull", "zhalf", "zpair")
    name, jk, inner = at.local(kind), at.local("jk"), at.in_column()
    array = Array(name, kind in ("zfull", "zhalf"), padded=False, is_integer=kind == "icol")
    if kind == "zpair":
        yield from at.columns(f"{name}(jl, 1) = {inner.value()}", f"{name}(jl, 2) = {inner.value()}")
        yield from at.body()
        yield at.store(f"{name}({at.span}, 1) - {name}({at.span}, 2)", at.span)
        return
    if kind == "zhalf":
        array = replace(array, all_levels="1:")
        step = f"{array('jl', jk)} = {array('jl', f'{jk} - 1')} + {inner.at_level(jk).value()}"
        yield from [f"{array(at.span, '0')} = {at.value()}", f"do {jk} = 1, {at.klev}", *at.columns(step), "end do"]
    else:
        loop = at.columns(f"{array('jl', jk)} = {(inner.at_level(jk) if array.has_levels else inner).value()}")
        yield from at.pick(
            [f"do {jk} = 1, {at.klev}", *loop, "end do"] if array.has_levels else loop,
            [f"{array(at.span, ':')} = {at.value(at.span, ':' if array.has_levels else None)}"],
            [f"{name} = {at.value()}", *at.columns(f"if ({inner.test()}) {array()} = {inner.value()}")],
        )
    yield from at.having(array).body(least=at.depth < 3)
    yield from at.columns(inner.store(array("jl", at.some_level())))


@piece("block", 0.7)
def padded_work_array(at):
    """The padding gets a value of its own, and is copied out with the rest."""
    name, inner = at.local("zcol"), at.in_column()
    yield from [f"{name} = {at.value()}", *at.columns(f"{name}(jl) = {inner.value()}")]
    yield from at.having(Array(name)).body()
    yield at.store(name, ":")


@piece("block", 0.5, fits=lambda at: not at.block and at.depth <= 2 and not at.routine.host and not at.is_enclosed)
def allocatable_work_array(at):
    array = Array(f"zheap{at.draft.number()}", has_levels=True, padded=False)
    at.routine.declare(f"real(wp), allocatable :: {array.name}(:, :)")
    yield from [f"allocate({array.name}(klon, klev))", f"{array(at.span, ':')} = {at.value(at.span, ':')}"]
    yield from at.having(array).body()
    yield from [at.store(array(at.span, "2"), at.span), f"deallocate({array.name})"]


@piece("block", 0.7)
def array_of_other_type(at):
    kind = at.pick("llcol", "zccol", "ylcol")
    name, inner = at.local(kind), at.in_column()
    lines, value = {
        "llcol": ([f"{name}(jl) = {inner.test()}"], f"merge(1, 4, {name}(jl))"),
        "zccol": ([f"{name}(jl)%re = {inner.value()}", f"{name}(jl)%im = 2"], f"aimag({name}(jl) * (1, 1))"),
        "ylcol": ([f"{name}(jl)%a = {inner.value()}", f"{name}(jl)%b = jl"], f"{name}(jl)%a * {name}(jl)%b"),
    }[kind]
    yield from [*at.columns(*lines), *at.body(), *at.columns(inner.store(value))]


@piece("block", 0.7)
def inquiry(at):
    """An array that loses or gains a dimension must still give its old bounds."""
    name, inner = at.local(at.pick("zhalf", "zpair")), at.in_column()
    asked = at.pick(f"size({name}, 1)", f"size({name})", f"lbound({name}, 2)", f"sum(ubound({name}))", "size(ps)")
    yield from at.columns(f"{name}(jl, 1) = {inner.value()}", inner.store(f"{name}(jl, 1) + {asked}"))


@piece("block", 0.7)
def other_columns(at):
    """A loop over other columns than its neighbours, or with another index."""
    index = at.pick("jl", "jl", "jrof")
    at.routine.declare(f"integer :: {index}")
    bounds = at.pick(f"1, {at.klon}", f"{at.lo} + 1, {at.hi}", f"{at.lo}, min({at.hi}, 2)", f"{at.lo}, {at.hi}")
    yield from [f"do {index} = {bounds}", f"{at.ps(index)} = mod({at.ps(index)} + {at.pq(index)}, 61._wp)", "end do"]
    yield from at.body()


@piece("column", 0.7)
def level_of_this_column(at):
    index = at.local("i")
    yield f"{index} = modulo({at.kn()}, {at.klev}) + 1"
    yield from [*at.at_level(index).body(), f"{at.pq('jl', index)} = {at.pt('jl', index)}"]


@piece("block")
def reduction_by_test(at):
    """Into a variable, a member or an element."""
    kind = at.pick("z", "z", "yl", "zfew")
    x, flag, inner = at.local(kind) + {"z": "", "yl": "%w", "zfew": "(2)"}[kind], at.local("ll"), at.in_column()
    value = inner.value()
    fold = at.pick(f"if ({value} > {x}) {x} = {value}", f"if ({x} >= {value}) {x} = {value}", f"{x} = {x} + {value}")
    yield from [
        f"{x} = 6",
        f"{flag} = .false.",
        *at.columns(fold, f"if ({inner.test()}) {flag} = .true.", *inner.body()),
    ]
    yield at.store(f"merge({x}, 1 - {x}, {flag})")


@piece("column", 0.7)
def neighbour_of_input(at):
    yield at.store(at.pt(at.pick(f"min(jl + 1, {at.hi})", "max(jl - 1, 1)", f"{at.klon} + 1 - jl"), at.some_level()))


@piece("block", 0.7)
@piece("column", 0.7)
def reduction_over_levels(at):
    columns, dim = (at.span, ", dim=2") if at.level == "block" else ("jl", "")
    levels = at.pq(columns, at.pick(":", "1:kopt"))
    value = at.pick(f"sum({levels}{dim})", f"mod(maxval({levels}{dim}), 7._wp)", f"count({levels} > 8{dim})")
    yield at.store(value, at.span if dim else None)


@piece("block", 4)
def intrinsic_reduction(at):
    """The columns, or those that a mask leaves, may be none. The remainder tells -HUGE from its neighbours."""
    columns, levels = _range(at), at.pick(None, None, ":")
    values, test, integers = at.value(columns, levels), at.test(columns, levels), at.kn(columns)
    mask = at.pick("", f", mask={test}", f", mask={values} > 9999")
    extreme, row = at.pick("maxval", "minval"), at.value(columns)
    value = at.pick(
        f"sum({values}{mask})", f"mod({extreme}({values}{mask}), 7._wp)", f"count({test})",
        f"mod({extreme}({integers}, mask={integers} > {at.pick(3, 99)}), 7)", f"sum({integers})",
        f"mod({extreme}(int({integers}, 8)), 7_8)", f"mod({extreme}(real({integers})), 7.0)",
        f"merge(1, 5, {at.pick('any', 'all')}({test}))", f"dot_product({row}, {at.ps(columns)})",
        f"merge(1, 5, dot_product({row} > 8, {integers} > 3))", f"product(merge(2, 1, {test}))",
        f"aimag(sum(cmplx(1, {values}, wp)))", f"sum(real(cmplx({values} + 2**30, 1, wp)))",
    )  # fmt: skip
    if at.maybe(0.3):
        yield at.store(value, at.span)
        return
    z = at.local("z")
    yield f"{z} = mod(1._wp * {value}, 31._wp)"
    yield from at.knowing(z).body()
    yield at.store(z)


@piece("block")
def reduction_as_test(at):
    yield from [f"if ({at.pick('any', 'all', '.not. any')}({at.test(at.span)})) then", *at.body(), at.store(), "end if"]


@piece("block", 4)
def loop_reduction(at):
    kind = at.pick("z", "z", "z", "i", "i", "ilong", "zsp", "ll", "zc")
    x, jk, is_nested = at.local(kind), at.local("jk"), at.maybe(0.3)
    inner = at.in_column().at_level(jk) if is_nested else at.in_column()
    value, test = inner.value(), inner.test()
    term = {"i": f"nint({value})", "ilong": f"nint({value}, 8)", "zsp": f"real({value}, 4)"}.get(kind, value)
    folds = [f"{x} + {term}", f"{term} + {x}", f"{x} - {term}", f"max({x}, {term})", f"min({term}, {x})"]
    folds += [f"{x} * merge(-2, 1, {test})", f"{x} + {term} + 1"]
    start, result = at.pick("0", "3", "-40"), f"mod(real({x}, wp), 31._wp)"
    if kind == "i":
        folds += [f"{operation}({x}, {term})" for operation in ("iand", "ior", "ieor")]
    elif kind == "ll":
        folds = [f"{x} {operator} ({test})" for operator in (".and.", ".or.", ".eqv.", ".neqv.")]
        start, result = at.pick(".true.", ".false."), f"merge(1._wp, 5._wp, {x})"
    elif kind == "zc":
        folds, result = [f"{x} + cmplx({value}, 1, wp)"], f"({x}%re - {x}%im)"
    fold = at.pick("", "", f"if ({inner.test()}) ") + f"{x} = {at.pick(*folds)}"
    loop = at.columns(*inner.body(), fold)
    yield from [f"{x} = {start}", *([f"do {jk} = 1, {at.klev}", *loop, "end do"] if is_nested else loop)]
    yield from at.knowing(result).body()
    yield at.store(result)


@piece("block")
@piece("column", 0.7)
def reduction_over_blocks(at):
    whole_block = at.level == "block" and at.maybe()
    yield f"total = total + {f'sum({at.value(at.span)})' if whole_block else at.value()}"
