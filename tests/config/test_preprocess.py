"""`--cpp`."""

import subprocess
import sys
from pathlib import Path

import pytest

from loki_offload import Refusal
from loki_offload.fortran import Source
from loki_offload.fortran.preprocess import preprocess
from support import run_fortran


def preprocessed(text, *defines, name="a.F90", warnings=None, **headers):
    included = {Path(f"{key}.h"): Source.from_text(f"{key}.h", value) for key, value in headers.items()}
    return preprocess(Source.from_text(name, text), defines, (), included, [] if warnings is None else warnings)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x = N // 'N' // \"N\" ! N isn't\n", "x = 4 // 'N' // \"N\" ! N isn't\n"),
        ("x = 'a\\' // N // '\\'\n", "x = 'a\\' // 4 // '\\'\n"),
        ("x = 'it''s N&\n  &N!' // N\n", "x = 'it''s N&\n  &N!' // 4\n"),
        ("#define CAT(a, b) a // b\nx = CAT('a,', f(N, 2))\n", "x = 'a,' // f(4, 2)\n"),
        ("#define J(a) a ## _x, a/**/_y, #a\nx = [J(p)]\n", 'x = [p_x, p_y, "p"]\n'),
        ("#define P pre\nx = P/**/fix\n", "x = prefix\n"),
        ("#define L a + \\\n  b /* two\nlines */\nx = L\n", "x = a +   b\n"),
        ("#define F(a, b) a + b\nx = F(1, & ! why\n  & 2) * 3\n", "x = 1 + 2 * 3\n"),
        ("#define F(a) a\nF = F(F(1))\n", "F = 1\n"),
        ("#define A A + 1\nx = A\n#undef A\nx = A + N\n", "x = A + 1\nx = A + 4\n"),
        ("/* a licence\n#error in a comment\n*/\nx = 1 ! /* kept */\n", "\nx = 1 ! /* kept */\n"),
        ("10 format(a/*(i5))\n", "10 format(a/*(i5))\n"),
        ("!$omp parallel num_threads(N) ! N\n! N\n!$ x = N\n", "!$omp parallel num_threads(4) ! N\n! N\n!$ x = 4\n"),
        ("x = 1.0_N + n + N1 + N\r\n#undef N\r\ny = N", "x = 1.0_N + n + N1 + 4\r\ny = N"),
        ("\nx = __LINE__ // __FILE__ // __DATE__\n", '\nx = 2 // "a.F90" // __DATE__\n'),
        ("#if N > 3 && !defined(B) && ON\na\n#elif 1\nb\n#else\nc\n#endif\n", "a\n"),
        ("#ifdef B\n#if )(\n#bogus\n#else\na\n#endif\n#elif defined N // why\nb\n#endif\n", "b\n"),
        ('  # ifndef B\na\n  # endif /* B */\n# 12 "x"\n#\n#pragma ivdep\n', "a\n#pragma ivdep\n"),
        ("\ufeff#if B == 0\nx = '\udce9' // N\n#endif", "\ufeffx = '\udce9' // 4\n"),
    ],
)
def test_free_form(text, expected):
    assert preprocessed(text, "N=4", "ON").text == expected


def test_fixed_form():
    text = "C     N isn't\n      X = N +\n     #  N\nC$OMP DO COLLAPSE(N)\n"
    expected = "C     N isn't\n      X = 4 +\n     #  4\nC$OMP DO COLLAPSE(4)\n"
    assert preprocessed(text, "N=4", "C=1", name="a.F").text == expected


def test_includes_are_inlined_and_lines_keep_their_origin():
    text = '#include "b.h"\n#define H "b.h"\n#include H\n#include "c.intfb.h"\nlast = M\n  end\n'
    source = preprocessed(text, b="\ufeff#pragma once\n#define M 2\ninner")
    assert source.text == 'inner\n#include "c.intfb.h"\nlast = 2\n  end\n'
    places = [str(source.locate(source.text.index(word))) for word in ("inner", "last", "end")]
    assert places == ["b.h:3:1", "a.F90:5:1", "a.F90:6:3"]


def test_a_guarded_cycle_is_fine():
    assert preprocessed('#include "b.h"\n', b='#ifndef B\n#define B\n#include "b.h"\nx\n#endif\n').text == "x\n"


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ('#include "gone.h"\n#ifdef X\n#endif\n', ["cpp-missing-include"]),
        ('#include "gone.intfb.h"\n#ifdef X\n#endif\n', []),
        ("#warning careful\n", ["cpp-error"]),
        ("#define S(x) 'x'\n", ["cpp-quoted-parameter"]),
    ],
)
def test_warnings(text, codes):
    warnings = []
    preprocessed(text, warnings=warnings)
    assert [(each.code, each.location.line) for each in warnings] == [(code, 1) for code in codes]


DOUBLING = "#define A0 x\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40)) + "A40\n"
CHAIN = "".join(f"#define A{n} A{n + 1}\n" for n in range(2000)) + "A0\n"
PASTING = "#define D(x) x##x\n#define E(x) D(x)\n" + "E(" * 40 + "a" + ")" * 40
FAULTS = [
    ("x\n#if 1\n", "cpp-syntax", 2),
    ("#endif\n", "cpp-syntax", 1),
    ("#if 1\n#else\n#else\n#endif\n", "cpp-syntax", 3),
    ("#if 1 +\n#endif\n", "cpp-syntax", 1),
    ("#if\n#endif\n", "cpp-syntax", 1),
    ("#if 1 / 0\n#endif\n", "cpp-syntax", 1),
    ("#ifdef\n#endif\n", "cpp-syntax", 1),
    ("#:for a in b\n", "cpp-syntax", 1),
    ("#include\n", "cpp-syntax", 1),
    ("#define F(a) a\nF(1, 2)\n", "cpp-syntax", 2),
    ("#define F(a) a\nF(1\n", "cpp-syntax", 2),
    ("\n#error no\n", "cpp-error", 2),
    ('#include "b.h"\n', "include-cycle", 1),
    (DOUBLING, "cpp-limit", 42),
    (CHAIN, "cpp-limit", 2001),
    (PASTING, "cpp-limit", 3),
    ("x" + " /**/" * 600, "cpp-limit", 1),
    ("#define F(a) a\nF(" + "1\n" * 300 + ")", "cpp-syntax", 2),
]


@pytest.mark.parametrize(("text", "code", "line"), FAULTS, ids=[fault[1] for fault in FAULTS])
def test_refusals(text, code, line):
    with pytest.raises(Refusal) as raised:
        preprocessed(text, b='#include "c.h"\n', c='#include "b.h"\n')
    assert [(each.code, each.location.line) for each in raised.value.diagnostics] == [(code, line)]


@pytest.mark.parametrize(("depth", "times"), [(300, 1), (30, 2)])
def test_includes_are_limited(depth, times):
    headers = {f"h{n}": f'#include "h{n + 1}.h"\n' * times for n in range(depth)}
    with pytest.raises(Refusal, match="cpp-limit"):
        preprocessed('#include "h0.h"\n', **headers)


def test_a_preprocessed_program_prints_what_the_compilers_own_does():
    text = """\
#define KIND_OF(x) real(kind=x)
#define JOIN(a, b) a/**/b
#define GREETING 'a' // "b"
program main
  KIND_OF(8) :: JOIN(va,lue) ! don't expand GREETING
  value = LEVEL * 2
#if LEVEL > 2 && defined(GREETING)
  print *, GREETING // 'GREETING', value, __LINE__
#else
  print *, 'low'
#endif
end program
"""
    ours = preprocessed(text, "LEVEL=3").text
    assert "#" not in ours
    assert run_fortran({"a.f90": ours}).stdout == run_fortran({"a.F90": text}, flags=["-DLEVEL=3"]).stdout


def test_convert_offloads_the_active_branch_and_names_the_users_line(work):
    driver = work.driver.replace("    call warm(pt(:, ibl))\n", '#ifdef ON\n#include "call.h"\n#endif\n')
    work.write({"src/driver.F90": driver, "inc/call.h": "    call KERNEL(pt(:, ibl))\n"})
    assert work.convert("--cpp", "-I", "inc", "-D", "ON", "-D", "KERNEL=warm").status == 0
    expected = work.driver.replace("!$loki data", "!$acc data copy(pt)").replace("!$loki end", "!$acc end")
    assert Path("out/driver.offload.F90").read_text() == expected
    assert "inc/call.h:1:10: error[missing-callee]" in work.convert("--cpp", "-I", "inc", "-D", "ON").err


def test_a_routine_made_from_a_template_is_found(work):
    work.write({
        "src/warm.F90": '#define NAME warm\n#include "template.h"\n',
        "src/template.h": work.kernel.replace("warm", "NAME"),
        "src/unused.F90": "#define X\n#error never needed\n",
    })  # fmt: skip
    assert work.convert("--cpp").status == 0
    assert Path("out/warm.offload.F90").read_text() == work.kernel


def test_frontend_args_choose_the_files(work):
    arguments = "frontend_args: {WARM.f90: {preprocess: true, defines: [nblk=7, STEP=2.0]}}\n"
    work.write({"config.yaml": work.config + arguments, "src/warm.F90": work.kernel.replace("1.0", "STEP")})
    assert work.convert().status == 0
    assert "pt + 2.0" in Path("out/warm.offload.F90").read_text()
    assert "nblk" in Path("out/driver.offload.F90").read_text()


def test_pcpp_is_not_loaded_for_plain_conditionals():
    script = """
import sys
from loki_offload.fortran.source import Source
from loki_offload.fortran.preprocess import preprocess
text = "#define A\\n#ifdef A\\nx\\n#elif defined(B)\\n#endif\\n"
assert preprocess(Source.from_text("a.F90", text), ["C"], [], {}, []).text == "x\\n"
assert "pcpp" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "test",
    [
        "-7 % 2 == -1", "7 % -2 == 1", "-7 % -2 == -1", "-7 / 2 == -3", "7 / -2 == -3", "-1 % 10u == 5",
        "9007199254740993 / 1 % 2 == 1", "!(0 && 1 % 0)", "!(1 ? 0 : 1 ? 2 : 3)", "(1u > 0) - 2 < 0",
        "(1 ? -1 : 0u) > 0", "-8 >> 1u == -4", "8 >> -1 == 16", "1 || 1 / 0", "0 ? 1 / 0 : 1", "2 - 3 - 4 == -5",
        "010 + 0x10 + 1UL == 25", "'A' == 65", "~0u == 18446744073709551615u", "(6 & 3 | 8 ^ 1) == 11", "!NOTHING",
    ],
)  # fmt: skip
def test_arithmetic_is_that_of_c(test):
    assert preprocessed(f"#if {test}\nyes\n#endif\n").text == "yes\n"


def test_the_advice_on_a_quoted_parameter_holds_for_gfortran_too():
    warnings = []
    preprocessed("#define SAY(x) print *, 'x'\n", warnings=warnings)
    assert [("#" in each.help, "pass a string" in each.help) for each in warnings] == [(False, True)]
