"""Kernels with loops over levels, in forms that `levels.py` does not draw. They take its arguments."""

from column_kernels.levels import ARGUMENTS, DECLARATIONS, LEVELS


def sweep(body, bounds="1, klev", counter="jk"):
    return f"do {counter} = {bounds}\ndo jl = kidia, kfdia\n{body}\nend do\nend do\n"


def columns(body):
    return f"do jl = kidia, kfdia\n{body}\nend do\n"


def form(body, declarations="", *, uses="", before="", work="real(wp) :: z(klon, 0:klev + 1), y(klon, 0:klev + 1)"):
    """In its text, `@` stands for the kernel's name."""
    head = [before, f"subroutine @({ARGUMENTS})", uses, DECLARATIONS, work, declarations]
    return "\n".join([*filter(None, head), body, "end subroutine @"])


def callee(body, declarations="real(wp), intent(in) :: pf"):
    return f"""\
subroutine @_small(kidia, kfdia, klon, klev, pf, pt, pz)
integer, intent(in) :: kidia, kfdia, klon, klev
real(wp) :: pt(klon, {LEVELS}), pz(klon, 0:klev + 1)
integer :: jl, jk
{declarations}
{sweep(body)}end subroutine @_small"""


def call(value):
    return f"call @_small(kidia, kfdia, klon, klev, {value}, pt, z)\n"


def squaring(kind="integer"):
    return f"pure {kind} function @_f(jk)\n{kind}, intent(in) :: jk\n@_f = jk*jk\nend function @_f"


def shifted(body):
    """It runs one level behind the longer loop that comes first."""
    return sweep("z(jl, jk) = pt(jl, jk)/3" + " + &\npt(jl, jk - 1)*0.123456_wp" * 8, "0, klev + 1") + sweep(
        f"pq(jl, jk) = z(jl, jk + 1)\n{body}"
    )


def for_y(text):
    return text.replace("z(", "y(").replace("pq(", "pr(")


FILL, USE = sweep("z(jl, jk) = pt(jl, jk)/3"), sweep("pq(jl, jk) = pq(jl, jk) + z(jl, jk)")
WIDE = sweep("z(jl, jk) = pt(jl, jk)/3", "0, klev + 1")
AHEAD = sweep("pq(jl, jk) = z(jl, jk + 1) - z(jl, jk - 1)")
MIRRORED = sweep("pq(jl, jk) = pq(jl, jk) + z(jl, klev + 1 - jk)")
ONE_COLUMN = "real(wp) :: z(0:klev + 1), y(0:klev + 1)\ninteger :: n(0:klev + 1)"
PAIR = "do jk = 1, {0}\ny(jk) = pt(jl, jk)\nend do\ndo jk = 1, {0}\npr(jl, jk) = y(jk)\nend do\n"
MODULES = """\
module outer
use kinds
real(wp), parameter :: zero = 0
real(wp), protected :: last(3) = 0
real(wp) :: gain = 3
type pair
real(wp) :: a, b(0:9)
integer :: n
end type pair
contains
subroutine keeping(klon, klev, pt, pz)
integer :: klon, klev, jl, jk
real(wp) :: pt(klon, -3:klev + 4), pz(klon, 0:klev + 1)
do jk = 1, klev
do jl = 1, klon
pz(jl, jk) = pt(jl, jk)*gain + last(1)
end do
end do
end subroutine keeping
end module outer
"""

FORMS = {
    # Counters and bounds
    "counter_between": form(FILL + columns("ps(jl) = jk") + USE),
    "counter_of_dead_loop": form(FILL + USE + sweep("y(jl, jk) = 1", "1, kbot") + columns("ps(jl) = jk")),
    "counter_starts_next": form(FILL + "jm = jk - 1\n" + sweep("pq(jl, jlev) = z(jl, jlev)", "1, jm", "jlev")),
    "counter_in_own_bound": form("jk = klev\n" + sweep("z(jl, jk) = pt(jl, jk)", "1, jk") + USE),
    "counter_of_species": form(
        f"{FILL}do jm = 1, kbot\n{sweep('z(jl, jk) = z(jl, jk)/3 + jm')}end do\n{USE}zt = jm\n{columns('ps(jl) = zt')}"
    ),
    "bound_changes": form(f"jm = klev\n{FILL.replace('klev', 'jm')}jm = jm - 1\n{USE.replace('klev', 'jm')}"),
    "bound_changes_within": form(
        f"jm = klev\n{FILL}do jk = 1, jm\njm = jm - 1\n{columns('pq(jl, jk) = z(jl, jk)*jm')}end do"
    ),
    "bound_forms": form(
        FILL
        + "".join(
            USE.replace("1, klev", b)
            for b in (
                "1, (klev + 1)/2",
                "klev - klev/2*2 + 1, klev",
                "1, size(pt, 2) - 8",
                "max(1, -ktop + 2), klev - mod(klev, 2)",
                "2**ktop, klev",
                "1_8, klev",
            )
        )
    ),
    "bound_divides_by_turns": form(
        f"{FILL}do jm = 1, ktop\n{sweep('z(jl, jk) = z(jl, jk) + jm', '1, klev/ktop')}end do\n{USE}"
    ),
    "bound_divides_under_test": form(
        f"{FILL}if (ktop > 0) then\n{sweep('z(jl, jk) = 2', '1, klev/ktop')}end if\n{USE}"
    ),
    "bound_optional": form(
        f"call @_o({ARGUMENTS})",
        before=form(
            f"{FILL}if (present(n)) then\n{sweep('z(jl, jk) = 2', '1, n')}end if\n{USE}", "integer, optional :: n"
        )
        .replace("@", "@_o")
        .replace(", ps)", ", ps, n)"),
    ),
    "bound_from_window": form(
        columns(
            "n(0) = 0\ndo jk = 1, klev\nn(jk) = jk\nend do\ndo jk = 1, klev\npq(jl, jk) = n(jk - 1)\nend do\n"
            + PAIR.format("n(klev)")
        ),
        work=ONE_COLUMN,
    ),
    "test_on_window": form(
        columns(
            "z(0) = 0\ndo jk = 1, klev\nz(jk) = z(jk - 1) + pt(jl, jk)\nend do\nif (z(klev) > 1) then\n"
            + PAIR.format("klev")
            + "end if"
        ),
        work=ONE_COLUMN,
    ),
    "test_on_window_before": form(
        columns(
            "z(0) = pt(jl, 1)\nif (z(0) > 0.5) then\n"
            + PAIR.format("klev")
            + "end if\ndo jk = 1, klev\nz(jk) = z(jk - 1) + pr(jl, klev)\npq(jl, jk) = z(jk)\nend do"
        )
        .replace("z(0)", "z(2)")
        .replace("z(jk", "z(jk + 2"),
        work=ONE_COLUMN.replace("z(0:klev + 1)", "z(0:klev + 2)"),
    ),
    "test_changes": form(
        f"{FILL}jm = 1\nif (jm > 0) then\n{USE}end if\njm = 0\nif (jm > 0) then\n{USE}"
        f"else if (ldflag .eqv. klev > 4) then\n{USE}else\n{for_y(FILL + USE)}end if"
    ),
    "stride": form(FILL + sweep("z(jl, jk) = 1", "1, klev, 2") + USE),
    "stride_variable": form("jm = 1\n" + FILL + USE.replace("1, klev", "klev, 1, -jm")),
    "stride_spelt": form(FILL.replace("klev", "klev, 1") + USE.replace("1, klev", "klev, 1, - 1")),
    "other_kind_of_counter": form(FILL + sweep("pq(jl, j8) = z(jl, j8)*huge(j8)", counter="j8"), "integer(8) :: j8"),
    # A counter that is spelt anew
    "shifted_powers": form(
        shifted("pr(jl, jk) = 2.0_wp**jk - jk**2 + 7/jk + (-jk) + abs(-jk) + abs(jk/2*2) + abs(2*jk - jk)")
    ),
    "shifted_keyword": form(shifted("pr(jl, jk) = @_f(jk=jk) + real(a=jk, kind=wp)"), before=squaring()),
    "shifted_long": form(shifted("pr(jl, jk) = @_f(jk + 1_8)"), before=squaring("integer(8)")),
    "shifted_real": form("zfac = 1e17_wp\n" + shifted("pr(jl, jk) = abs(jk + zfac - zfac)")),
    "shifted_member": form(
        "yp%b = 1\nyp%b(2) = 5\nyp%n = 2\n" + shifted("pr(jl, jk) = yp%b(jk) + yp%b(yp%n)"),
        "type(pair) :: yp",
        uses="use outer",
    ),
    "shifted_sections": form(shifted("pr(jl, jk) = sum(pt(jl, jk:jk + 1)) + maxval(pt(jl, :jk)) + sum([jk, 2])")),
    "shifted_inner_loop": form(shifted("do jm = jk, jk + 1\npr(jl, jk) = pr(jl, jk) + pt(jl, jm)\nend do")),
    "shifted_select": form(
        shifted("select case (jk)\ncase (1)\npr(jl, jk) = 1\ncase (2:3)\npr(jl, jk) = jk\nend select")
    ),
    "shifted_while": form(shifted("jm = 0\ndo while (jm < jk)\njm = jm + 1\nend do\nif (jk == klev) pr(jl, jk) = jm")),
    "shifted_statement_function": form(shifted("pr(jl, jk) = f(1.0_wp)"), "real(wp) :: f, x\nf(x) = x*jk"),
    "shifted_function_argument": form(shifted("pr(jl, jk) = f(jk)"), "real(wp) :: f\nf(jk) = 0.5*jk"),
    "shifted_internal": form(
        shifted("pr(jl, jk) = f()") + "contains\nreal(wp) function f()\nf = pt(jl, jk)*jk\nend function f"
    ),
    "shifted_block": form(shifted("block\nreal(wp) :: w\nw = jk\npr(jl, jk) = w\nend block")),
    "shifted_string": form(shifted("cs = 'abcdefgh'\npr(jl, jk) = ichar(cs(jk:jk))"), "character(8) :: cs"),
    # Jumps
    "cycle": form(FILL + "do jk = 1, klev\nif (jk == 2) cycle\n" + columns("z(jl, jk) = 1") + "end do\n" + USE),
    "cycle_column": form(FILL + sweep("if (pt(jl, jk) > 0.5) cycle\nz(jl, jk) = 1") + USE),
    "cycle_named": form(
        f"{FILL}outer: do jm = 1, 2\ndo jk = 1, klev\nif (jk == 2) cycle outer\n{columns('z(jl, jk) = jm')}end do\n"
        f"end do outer\n{USE}"
    ),
    "exit_column": form(FILL + sweep("if (pt(jl, jk) > 0.5) exit\nz(jl, jk) = 1") + USE),
    "exit_if": form(f"{FILL}some: if (klev > 1) then\n{USE}if (ldflag) exit some\n{USE}end if some\n{USE}"),
    "named_loops": form(
        f"a: do jk = 1, klev\n{columns('z(jl, jk) = 1')}end do a\nb: do jk = 1, klev\n"
        f"{columns('pq(jl, jk) = z(jl, jk)')}end do b"
    ),
    "return": form(f"{FILL}{USE}if (ldflag) return\n{USE}"),
    "go_to": form(f"{FILL}if (ldflag) go to 10\n{USE}10 continue\n{USE}"),
    "labelled": form(
        "do 10 jk = 1, klev\ndo 10 jl = kidia, kfdia\nz(jl, jk) = 1\n10 continue\ndo 20 jk = 1, klev\n"
        + columns("pq(jl, jk) = z(jl, jk)")
        + "20 end do"
    ),
    "while_around": form(
        f"jm = 0\ndo while (jm < 2)\njm = jm + 1\n{sweep('if (jm > 1) pq(jl, jk) = z(jl, jk)')}{FILL}end do"
    ),
    "endless_around": form(
        f"jm = 0\ndo\njm = jm + 1\n{sweep('if (jm > 1) pq(jl, jk) = z(jl, jk)')}if (jm > 1) exit\n{FILL}end do"
    ),
    "carried_over_species": form(
        "do jm = 1, 2\n" + sweep("if (jm == 1) z(jl, jk) = pt(jl, jk)\npq(jl, jk) = pq(jl, jk) + z(jl, jk)") + "end do"
    ),
    "carried_one_level": form(
        f"do jm = 1, 2\n{columns('if (jm == 1) z(jl, 0) = 1')}{sweep('z(jl, jk) = z(jl, jk - 1) + pt(jl, jk)')}{USE}"
        "end do"
    ),
    "semicolons": form(
        f"{FILL}zt = 2; zfac = 3\ndo jk = 1, klev; do jl = kidia, kfdia\npq(jl, jk) = z(jl, jk)*zt*zfac\nend do; end do"
    ),
    # Other names for the same data
    "associate": form(
        f"{WIDE}associate (w => z(:, 1:), n => klev - 1)\n{sweep('pq(jl, jk) = w(jl, jk + 1)', '1, n')}end associate"
    ),
    "associate_dummy": form(
        f"associate (w => pr(:, 2:))\n{sweep('z(jl, jk) = pt(jl, jk)' + chr(10) + 'pr(jl, jk) = 1')}"
        f"{sweep('pq(jl, jk) = z(jl, jk) + w(jl, jk)')}end associate"
    ),
    "sequence": form(
        WIDE + "do jk = 1, klev\ncall @_s(kidia, kfdia, klon, z(1, jk), pq(1, jk))\nend do",
        before="subroutine @_s(kidia, kfdia, klon, a, b)\ninteger :: kidia, kfdia, klon, jl\n"
        "real(wp) :: a(klon, 2), b(klon)\n" + columns("b(jl) = a(jl, 2)") + "end subroutine @_s",
    ),
    "section_as_sequence": form(
        WIDE + "do jk = 1, klev\ncall @_s(kidia, kfdia, klon, z(:, jk), pq(:, jk))\nend do",
        before="subroutine @_s(kidia, kfdia, klon, a, b)\ninteger :: kidia, kfdia, klon, jl\n"
        "real(wp) :: a(klon), b(klon)\n" + columns("b(jl) = a(jl)") + "end subroutine @_s",
    ),
    "elements_to_callee": form(
        WIDE + sweep("call @_s(z(jl, jk - 1), z(jl, jk), pq(jl, jk))") + USE,
        before="subroutine @_s(a, b, c)\nreal(wp) :: a, b, c\nb = a + b\nc = b\nend subroutine @_s",
    ),
    "internal_reads": form(
        WIDE
        + sweep("pq(jl, jk) = z(jl, jk) + f()")
        + "contains\nreal(wp) function f()\nf = z(jl, jk + 1)\nend function f"
    ),
    "internal_writes": form(
        f"zt = 1\n{sweep('z(jl, jk) = zt')}call bump\n{sweep('pq(jl, jk) = z(jl, jk) + zt')}contains\n"
        "subroutine bump\nzt = zt + 1\nend subroutine bump"
    ),
    "function_reads": form(
        WIDE + sweep("pq(jl, jk) = z(jl, jk) + f(jl, jk + 1)"), "real(wp) :: f\ninteger :: i, j\nf(i, j) = z(i, j)"
    ),
    "function_reads_dummy": form(
        sweep("z(jl, jk) = 1\npr(jl, jk) = 2") + sweep("pq(jl, jk) = z(jl, jk) + f(jk + 1)"),
        "real(wp) :: f\nf(jk) = pr(jl, jk)",
    ),
    "function_reads_scalar": form(
        f"zt = 1\n{sweep('z(jl, jk) = f(jk)')}zt = 2\n"
        f"{sweep('pq(jl, jk) = z(jl, jk) + f(jk)' + chr(10) + 'y(jl, jk) = 1')}",
        "real(wp) :: f\ninteger :: i\nf(i) = i*zt",
    ),
    "block_reads": form(f"jm = 3\n{FILL}{USE}block\ninteger :: jk\njk = jm\n{columns('ps(jl) = jk')}end block"),
    "block_hides": form(f"{FILL}block\nreal(wp) :: zt\nzt = 2\n{sweep('z(jl, jk) = zt')}{USE}end block"),
    # The preprocessor
    "branches": form(f"{WIDE}#ifdef NEVER\n{USE}#else\n{AHEAD}#endif"),
    "branch_within": form(WIDE + sweep("#ifndef NEVER\npq(jl, jk) = z(jl, jk + 1)\n#endif")),
    "branch_around_all": form(f"#ifndef NEVER\n{WIDE}{AHEAD}#endif\n#ifdef NEVER\n{for_y(WIDE + AHEAD)}#endif"),
    "dead_with_openmp": form(FILL + USE + sweep("!$ if (jk > 1) y(jl, jk) = 1\npr(jl, jk) = 1\n!$ y(jl, jk) = 2")),
    "test_with_openmp": form(f"{FILL}!$ if (ldflag) then\n{USE}!$ end if"),
    "only_with_openmp": form("zt = 1\n" + shifted("pr(jl, jk) = 0\n!$ pr(jl, jk) = 0*zt*z(jl, jk)")),
    # Declarations
    "bounds_asked": form(FILL + USE + columns("ps(jl) = lbound(z, 2) + ubound(z, 2) + size(z)")),
    "bounds_in_loop": form(sweep("z(jl, jk) = 1", "lbound(z, 2), ubound(z, 2)") + USE),
    "bounds_in_declaration": form(
        FILL + USE + for_y(WIDE + MIRRORED), work="real(wp) :: z(klon, klev)\nreal(wp) :: y(klon, 0:size(z, 2) + 1)"
    ),
    "epsilon": form(FILL + sweep("pq(jl, jk) = z(jl, jk) + epsilon(z) + tiny(y)")),
    "dimension_attribute": form(
        WIDE + AHEAD + for_y(FILL + MIRRORED), work="real(wp), dimension(klon, 0:klev + 1) :: z, y"
    ),
    "dimension_statement": form(
        WIDE + AHEAD + for_y(FILL + USE), work="real(wp) z, y\ndimension z(klon, 0:klev + 1), y(klon, klev)"
    ),
    "shared_attribute": form(
        FILL + MIRRORED + for_y(FILL + MIRRORED),
        work="real(wp), dimension(klon, klev) :: y\nreal(wp), dimension(klon, klev) :: z",
    ),
    "mixed_kinds": form(
        FILL + MIRRORED + for_y(FILL + MIRRORED), work="real :: z(klon, klev)\nreal(wp) :: y(klon, klev)"
    ),
    "mixed_bounds": form(
        FILL + MIRRORED + for_y(WIDE + MIRRORED), work="real(wp) :: z(klon, klev + 2), y(klon, 0:klev + 1)"
    ),
    "other_types": form(
        sweep("z(jl, jk) = pt(jl, jk) > 0.5\ny(jl, jk) = cmplx(jk, 1, wp)\nn(jl, jk) = jk", "0, klev")
        + sweep("if (z(jl, jk - 1)) pq(jl, jk) = y(jl, jk - 1)%re + n(jl, jk - 1)"),
        work="logical :: z(klon, 0:klev)\ncomplex(wp) :: y(klon, 0:klev)\ninteger :: n(klon, 0:klev)",
    ),
    "complex_part": form(
        sweep("z(jl, jk) = cmplx(jk, 1, wp)\nz(jl, jk)%im = 3") + sweep("pq(jl, jk) = z(jl, jk)%im"),
        work="complex(wp) :: z(klon, klev)",
    ),
    "levels_first": form(
        (WIDE + AHEAD)
        .replace("z(jl, jk + 1)", "z(jk + 1, jl)")
        .replace("z(jl, jk - 1)", "z(jk - 1, jl)")
        .replace("z(jl, jk)", "z(jk, jl)"),
        work="real(wp) :: z(0:klev + 1, klon)",
    ),
    "two_level_axes": form(
        sweep("do jm = 1, klev\nz(jl, jk, jm) = jk*jm + jk\nend do")
        + sweep("do jm = 1, klev\npq(jl, jk) = pq(jl, jk) + z(jl, jm, jk)\nend do"),
        work="real(wp) :: z(klon, klev, klev)",
    ),
    "window_in_subscript": form(
        sweep("z(jl, jk) = mod(jk, 3)", "0, klev") + sweep("pq(jl, jk) = pt(jl, z(jl, jk - 1)) + z(jl, jk)"),
        work="integer :: z(klon, 0:klev)",
    ),
    "allocated": form(
        f"allocate (z(klon, 0:klev + 1))\n{WIDE}{AHEAD}deallocate (z)", work="real(wp), allocatable :: z(:, :)"
    ),
    "own_names": form(
        "max = 1\nmin = 2\nmodulo = 3\n"
        + WIDE
        + AHEAD
        + USE.replace("1, klev", "ktop, kbot")
        + columns("ps(jl) = max + min + modulo"),
        "integer :: max, min, modulo",
    ),
    "own_max": form("max(1, 2) = klev\n" + FILL + USE.replace("1, klev", "1, max(1, 2)"), "integer :: max(2, 2)"),
    "conditional_write": form(WIDE + sweep("if (pt(jl, jk) > 0.5) z(jl, jk + 1) = z(jl, jk - 1)") + AHEAD),
    "scalar_kept": form(
        "zt = 0\n"
        + columns("zs(jl) = 0")
        + sweep("if (pt(jl, jk) > 0.5) zs(jl) = jk\nz(jl, jk) = zs(jl)")
        + sweep("if (pt(jl, jk) > 0.7) zs(jl) = -jk\npq(jl, jk) = z(jl, jk) + zs(jl)")
    ),
    "last_value_kept": form(
        "zt = 0\ndo jk = 1, klev\nzt = jk\n"
        + columns("z(jl, jk) = zt")
        + "end do\ndo jk = 1, kbot\nzt = -jk\n"
        + columns("pq(jl, jk) = z(jl, jk)*zt")
        + "end do\n"
        + columns("ps(jl) = zt")
    ),
    "member_kept": form(
        "yp%a = 0\ndo jk = 1, klev\nyp%b(jk) = jk\nyp%a = yp%a + 1\n"
        + columns("z(jl, jk) = 1")
        + "end do\n"
        + sweep("pq(jl, jk) = z(jl, jk)*yp%a + yp%b(jk)"),
        "type(pair) :: yp",
        uses="use outer",
    ),
    "sum_over_columns": form(
        f"{FILL}do jk = 1, klev\nzt = maxval(z(kidia:kfdia, jk))\n{columns('pq(jl, jk) = zt')}end do"
    ),
    "where": form(
        f"z(:, :) = 1\nwhere (pt(:, 1:klev) > 0.5)\nz(:, 1:klev) = 2\nelsewhere\nz(:, 1:klev) = 3\nend where\n{AHEAD}"
    ),
    "concurrent": form(
        "do concurrent (jk = 0:klev + 1, jl = kidia:kfdia)\nz(jl, jk) = pt(jl, jk)\nend do\n"
        "forall (jk = 1:klev, jl = kidia:kfdia) z(jl, jk) = jk\n" + AHEAD
    ),
    "dead_branches": form(
        f"{FILL}{USE}"
        + sweep(
            "if (pt(jl, jk) > 0.5) then\ny(jl, jk) = 1\nelse if (jk > 2) then\npr(jl, jk) = 1\nelse\ny(jl, jk) = 2\n"
            "end if\nif (jk > 1) y(jl, jk) = 3"
        )
    ),
    # Loops that may be split, and boundaries that may join
    "split_neighbours": form(
        columns("pr(jl, 0) = pt(jl, 1)\ndo jk = 1, klev\nz(jl, jk) = pr(kfdia + kidia - jl, 0)\nend do") + USE
    ),
    "split_species_meet": form(
        f"do jm = 1, 2\n{sweep('z(jl, jk) = pr(jl, jk) + jm')}{sweep('pr(jl, jk) = z(jl, jk)/3')}end do\n{USE}"
    ),
    "split_counter_after": form(
        columns("ps(jl) = 1\ndo jk = 1, klev\nz(jl, jk) = 1\nend do") + "jm = jl\n" + USE + columns("ps(jl) = jm")
    ),
    "split_bound_changes": form(
        "jm = kfdia\ndo jl = kidia, jm\njm = 0\ndo jk = 1, klev\nz(jl, jk) = 1\nend do\nend do\n" + USE
    ),
    "split_cycle": form(FILL + columns("if (ps(jl) > 0.5) cycle\ndo jk = 1, klev\nz(jl, jk) = 1\nend do") + USE),
    "split_own_levels": form(FILL + columns("jm = min(jl, klev)\ndo jk = 1, jm\nz(jl, jk) = 1\nend do") + USE),
    "split_private_levels": form(
        columns("do jk = 1, klev\ny(jk) = pt(jl, jk)\nend do\ndo jk = 1, klev\nz(jl, jk) = y(jk)\nend do") + USE,
        work="real(wp) :: z(klon, klev), y(klev)",
    ),
    "split_under_test": form(
        f"{FILL}if (ldflag) then\n"
        + columns("ps(jl) = 1\ndo jk = 1, klev\nz(jl, jk) = ps(jl)\nend do")
        + f"else\n{USE}end if\n{USE}"
    ),
    "boundary_level_changes": form("jm = 1\n" + WIDE + columns("z(jl, jm) = 1") + "jm = 0\n" + AHEAD),
    "boundary_with_counter": form(WIDE + columns("do jk = 1, 2\nz(jl, 1) = z(jl, 1) + jk\nend do") + AHEAD),
    "boundary_counter_between": form(
        "jk = 5\n"
        + columns("z(jl, klev + 1) = 1")
        + columns("ps(jl) = z(jl, klev + 1)*jk")
        + sweep("z(jl, jk) = 2", "0, klev")
        + AHEAD
    ),
    "boundary_scalar": form(WIDE + "zt = 2\n" + columns("z(jl, 1) = zt") + "zt = 3\n" + AHEAD + columns("ps(jl) = zt")),
    "boundary_read": form(WIDE + columns("ps(jl) = z(jl, 1)") + AHEAD + columns("pr(jl, 1) = z(jl, 0) + z(jl, klev)")),
    # Small callees
    "callee_divides_by_zero": form(
        call("0.0_wp") + USE, before=callee("pz(jl, jk) = 1\nif (pf > 0) pz(jl, jk) = 1/pf + log(pf)")
    ),
    "callee_given_constant": form(
        call("zero") + USE, uses="use outer", before=callee("pz(jl, jk) = 1\nif (pf > 0) pz(jl, jk) = 1/pf")
    ),
    "callee_power": form(
        call("7") + USE + call("5") + USE, before=callee("pz(jl, jk) = (pt(jl, jk) + 1)**pf", "integer :: pf")
    ),
    "callee_given_sum": form(
        call("klev - 1") + USE, before=callee("pz(jl, jk) = 2*pf - pf**2", "integer, value :: pf")
    ),
    "callee_given_element": form(columns("zs(jl) = 1") + call("pr(1, 1)") + USE, before=callee("pz(jl, jk) = pf")),
    "callee_given_counter": form("jk = 2\n" + call("jk") + USE, before=callee("pz(jl, jk) = pf*jk", "integer :: pf")),
    "callee_hides_names": form(
        "zt = 2\n" + call("zt") + sweep("pq(jl, jk) = sign(z(jl, jk), -zt)"),
        before=callee("sign = pf\nzt = 4\nz = 5\npz(jl, jk) = sign*zt*z", "real(wp) :: pf, sign, zt, z"),
    ),
    "callee_counter_after": form(FILL + call("2.0_wp") + USE, before=callee("pz(jl, jk) = pz(jl, jk)*pf")),
    "callee_with_branches": form(
        call("2.0_wp") + USE, before=callee("#ifdef NEVER\npz(jl, jk) = 1\n#else\npz(jl, jk) = pf\n#endif")
    ),
    "callee_in_branch": form(f"{FILL}#ifdef NEVER\n{call('2.0_wp')}#endif\n{USE}", before=callee("pz(jl, jk) = pf")),
    "callee_with_sentinel": form(call("2.0_wp") + USE, before=callee("pz(jl, jk) = pf\n!$ pz(jl, jk) = 3")),
    "callee_reads_module": form("call keeping(klon, klev, pt, z)\n" + USE, uses="use outer, only: keeping"),
    "callee_renames": form(
        "zt = 2\n" + call("zt") + USE,
        before=callee("pz(jl, jk) = pf*g").replace("pz)\n", "pz)\nuse outer, only: g => gain\n"),
    ),
    "callee_with_object": form(
        "yp%a = 2\nyp%b = 3\n" + call("yp") + USE,
        "type(pair) :: yp",
        uses="use outer",
        before=callee("pz(jl, jk) = pf%a*pf%b(jk)", "type(pair) :: pf").replace("pz)\n", "pz)\nuse outer\n"),
    ),
    # Storage that is lent
    "lent_other_kind": form(
        FILL + MIRRORED + f"call @_o({ARGUMENTS})",
        before=form(FILL + MIRRORED).replace("@", "@_o"),
        work="real :: z(klon, 0:klev + 1)",
    ),
    "lent_in_test": form(
        f"{FILL}if (ldflag) then\n{MIRRORED}else\ncall @_o({ARGUMENTS})\nend if\n{MIRRORED}".replace(
            "/3", "*pq(jl, jk)"
        ),
        before=form(FILL + MIRRORED).replace("@", "@_o"),
    ),
    "lent_fewer_levels": form(
        f"call @_m({ARGUMENTS}, min(klev, 2))",
        before=form(FILL + MIRRORED).replace("@", "@_o")
        + "\n"
        + form(
            (FILL + MIRRORED).replace("klev", "n") + f"call @_o({ARGUMENTS})",
            "real(wp) :: z(klon, 0:n + 1)",
            work="integer :: n",
        )
        .replace("subroutine @", "subroutine @_m")
        .replace(", ps)", ", ps, n)", 1),
    ),
    "set_later_changes": form(
        f"zt = 1\n{sweep('z(jl, jk) = zt')}zt = 2\ncall @_o({ARGUMENTS})\n{MIRRORED}{columns('ps(jl) = zt')}",
        before=form(FILL + MIRRORED).replace("@", "@_o"),
    ),
    "set_later_counter": form(
        f"jk = 7\n{FILL}call @_o({ARGUMENTS})\n{columns('ps(jl) = jk')}{MIRRORED}",
        before=form(FILL + MIRRORED).replace("@", "@_o"),
    ),
    "set_later_in_branch": form(
        f"{FILL}call @_o({ARGUMENTS})\n#ifdef NEVER\n{USE}#endif\n{MIRRORED}",
        before=form(FILL + MIRRORED).replace("@", "@_o"),
    ),
}
