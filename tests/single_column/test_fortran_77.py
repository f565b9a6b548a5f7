"""External kernels in fixed form, with implicit types."""

import pytest

from loki_offload.pipelines.scc import Scc
from support import assert_same, refusal_of

MAIN = """\
      DOUBLE PRECISION T(6,5,3), S(6,3)
      T = RESHAPE((/(MOD(I*7,23), I=1,90)/), (/6,5,3/))
      S = 2
      CALL DRIVER(6, 5, 15, 3, T, S)
      PRINT *, S
      END
"""
TABLES = """\
      MODULE TABLES
      IMPLICIT REAL*8 (G)
      INTEGER, PARAMETER :: RK = 8
      DIMENSION G(5)
      DATA G /5*1.1D0/
      END
"""
MODEL = """\
      SUBROUTINE DRIVER(NPROMA, NLEV, NGPTOT, NBLK, T, S)
      IMPLICIT DOUBLE PRECISION (A-H,O-Z)
      DIMENSION T(NPROMA,NLEV,NBLK), S(NPROMA,NBLK)
C$LOKI DATA
      DO 100 IBL = 1, NBLK
        N = MIN(NPROMA, NGPTOT - (IBL-1)*NPROMA)
        CALL PHYS(N, NPROMA, NLEV, T(1,1,IBL), S(1,IBL))
  100 CONTINUE
C$LOKI END DATA
      END
      SUBROUTINE PHYS(N, KLON, KLEV, T, S)
      USE TABLES
      IMPLICIT INTEGER*2 (M), REAL(KIND=RK) (S - T, Z)
      DIMENSION T(KLON,KLEV), S(KLON)
      DIMENSION Z(KLON,KLEV), M(KLON,KLEV), W(KLON,KLEV)
      DO 10 K = 1, KLEV
      DO 10 I = 1, N
        Z(I,K) = T(I,K) * G(K)
        M(I,K) = Z(I,K)
        W(I,K) = Z(I,K)
   10 CONTINUE
      DO 20 K = KLEV, 1, -1
      DO 20 I = 1, N
   20 S(I) = S(I) / 3 + Z(I,K) + M(I,K) + W(I,K)
      END
"""


def test_work_arrays_have_their_implicit_types():
    assert_same(Scc(), {"main.f": MAIN, "tables.f": TABLES, "model.f": MODEL}, emulate=True)


@pytest.mark.parametrize("card", ["PHY{:05}", "PHYS.{}"])
def test_a_twin_that_moves_keeps_sequence_numbers_out_of_its_code(card):
    lines = enumerate(MODEL.replace("      DIMENSION Z", "      REAL Z").splitlines())
    cards = "".join(f"{line}\n" if line[0] == "C" else f"{line:72}{card.format(number)}\n" for number, line in lines)
    assert not assert_same(Scc(), {"main.f": MAIN, "tables.f": TABLES, "model.f": cards}).warnings


def test_the_value_from_before_a_loop_keeps_its_implicit_type():
    kernel = """\
      SUBROUTINE PHYS(N, KLON, KLEV, T, S)
      IMPLICIT DOUBLE PRECISION (A-H,O-Z)
      DIMENSION T(KLON,KLEV), S(KLON), W(2)
      W(1) = 1D0 / 3
      DO 10 I = 1, N
        W(2) = T(I,1)
        S(I) = W(1) + W(2)
   10 CONTINUE
      END
"""
    model = MODEL[: MODEL.index("      SUBROUTINE PHYS")] + kernel.replace(
        "      DO 10", "      PRINT *, N\n      DO 10"
    )
    assert_same(Scc(), {"main.f": MAIN, "model.f": model})


BODIES = {
    "printed": "      DO 10 I = 1, N\n      IF (T(I,1).GT.19) PRINT *, 'SHORT\n     &REST', I\n   10 S(I) = 1",
    "format": "      DO 10 I = 1, N\n      IF (T(I,1).GT.19) WRITE(6,900) I\n   10 S(I) = 1\n"
    "  900 FORMAT('SHORT\n     &REST', I3)",
    "measured": "      DIMENSION Z(KLON)\n      DO 10 I = 1, N\n      Z(I) = T(I,1)\n"
    "      S(I) = Z(I) + LEN('X\n     &Y')\n   10 CONTINUE",
    "closed_on_its_own_line": "      IF (N.GT.1) PRINT *, S(1:1),\n     & 'ABC\n     &DEF'\n      S(1:N) = 1",
    "open_at_a_mark": f"      DO 10 I = 1, N\n{'      IF (T(I,1).GT.19) PRINT *, I, ' + chr(39):72}&\n"
    "     &C'\n   10 S(I) = 1",
    "marked_for_both_forms": f"{'      CALL MORE(N, S':72}&\n     &)\n      END\n"
    "      SUBROUTINE MORE(N, S)\n      DOUBLE PRECISION S(N)\n      DO 10 I = 1, N\n   10 S(I) = S(I) + 1",
    "far_to_the_right": f"{'':60}WHERE (\n     &T(1:N,:) > 9)\n      T(1:N,:) = 1\n      ELSEWHERE (T(1:N,:) > 3)\n"
    "      T(1:N,:) = 2\n      END WHERE\n      S(1:N) = T(1:N,2)",
}


@pytest.mark.parametrize("kind", BODIES)
def test_what_rests_on_column_72(kind):
    head = MODEL[: MODEL.index("      USE TABLES")]
    declarations = "      DOUBLE PRECISION T(KLON,KLEV), S(KLON)\n"
    assert_same(Scc(), {"main.f": MAIN, "model.f": f"{head}{declarations}{BODIES[kind]}\n      END\n"})


def with_kernel(body, others=""):
    head = MODEL[: MODEL.index("      DIMENSION Z")].replace("REAL(KIND=RK) (S - T, Z)", "REAL(RK) (F, S-T, X-Z)")
    lines = [*body.splitlines(), "END", *others.splitlines()]
    return {"main.f": MAIN, "tables.f": TABLES, "model.f": head + "".join(f"      {line}\n" for line in lines)}


def test_statement_functions_may_have_implicit_types():
    body = "F(X) = X / 3 + Z\nNEXT(J) = J + 1\nDO I = 1, N\nZ = T(I,1)\nS(I) = F(T(I,NEXT(2))) + G(2)\nEND DO"
    assert not assert_same(Scc(), with_kernel(body), emulate=True).warnings


def test_a_first_assignment_to_an_array_of_a_module_defines_no_function():
    files = with_kernel("G(N) = 3\nS(1:N) = G(1)")
    assert "`g`" in refusal_of(Scc(), files).message.lower()


CALLEE = "SUBROUTINE FILL(A, B)\nDOUBLE PRECISION A(1), B\nA(1) = 3\nB = 4\nEND"


@pytest.mark.parametrize(("arguments", "dummy"), [("Z, S(I)", "a"), ("S(I), T", "b"), ("S(I), K", "b")])
def test_arguments_that_only_a_call_without_an_interface_takes(arguments, dummy):
    files = with_kernel(f"DO I = 1, N\nCALL FILL({arguments})\nS(I) = Z\nEND DO", CALLEE)
    assert f"another type or rank than `{dummy}`" in refusal_of(Scc(), files).message


def test_an_element_may_start_an_array():
    assert_same(Scc(), with_kernel("DO I = 1, N\nCALL FILL(S(I), Z)\nS(I) = S(I) + Z\nEND DO", CALLEE))


def test_a_routine_that_two_files_define():
    files = with_kernel("CALL FILL(S, Z)", CALLEE) | {"other.f90": CALLEE.replace("3", "5")}
    refusal = refusal_of(Scc(), files)
    assert "only one of its files" in refusal.help
    assert ["other.f90" in note for note in refusal.notes].count(True) == 1
