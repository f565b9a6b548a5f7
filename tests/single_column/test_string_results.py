"""Functions whose string result has a run-time length."""

import pytest

from loki_offload.pipelines.scc import Scc, SccOpenmp
from support import NVPTX_OPENACC, NVPTX_OPENMP, PLAIN, assert_same, refusal_of
from support.columns import CALL, around_kernels, driver, kernel, program

COLUMNS = "do jl = kidia, kfdia\n{}\nend do".format
HELPERS = [
    """
    pure function lower(text) result(low)
      character(len=*), intent(in) :: text
      character(len=len(text)) :: low
      integer :: i
      do i = 1, len(text)
        low(i:i) = text(i:i)
        if (text(i:i) >= 'A' .and. text(i:i) <= 'Z') low(i:i) = achar(iachar(text(i:i)) + 32)
      end do
    end function lower
    """,
    """
    function quoted(text, sign)
      character(len=*), intent(in) :: text
      character(len=len_trim(text) + 2) :: quoted
      character, intent(in), optional :: sign
      quoted = '<'
      quoted(2:) = lower(text)
      if (present(sign)) quoted(len(quoted):) = sign
    end function
    """,
    """
    character(n) function stars(n)
      integer, intent(in) :: n
      integer :: i
      do i = 1, n
        stars(i:i) = '*'
      end do
    end function
    """,
    """
    subroutine find(name, place)
      character(len=*), intent(in) :: name
      integer, intent(out) :: place
      character(len=8) :: names(3), entry
      names = ['Ice     ', 'Vapour  ', 'RAIN    ']
      do place = 1, 3
        entry = names(place)
        if (lower(trim(entry)) == lower(trim(name))) exit
      end do
    end subroutine
    """,
]
WORD = "character(len=6) :: word\ninteger :: n"
SET = "word = 'AbC'\nif (pt(jl, 1) > 9) word = 'Xy'\n"
BODIES = {
    "compared": ("call find('vApour ', n)\n" + COLUMNS("ps(jl) = n"), WORD),
    "each_column": (COLUMNS(SET + "ps(jl) = index(lower(trim(word)) // 'q', 'q') + len(quoted(word))"), WORD),
    "nested": (COLUMNS(SET + "if (jl > 2) ps(jl) = index(quoted(lower(word(2:)), sign='>'), '>')"), WORD),
    "counted": (f"do jk = 1, klev\n{COLUMNS('pq(jl, jk) = len(stars(jk - 2))')}\nend do",),
    "else_if": (
        COLUMNS(SET + "if (jl == 1) then\nps(jl) = 1\nelse if (lower(word) == 'xy') then\nps(jl) = 2\n"
                "else if (lower(word) == 'no') then\nps(jl) = 3\nelse\nps(jl) = 4\nend if"),
        WORD,
    ),
    "repeated": (
        COLUMNS(SET + "n = 1\ndo while (lower(word(n:)) /= '')\nn = n + 1\nend do\nps(jl) = n"),
        WORD,
    ),
    "masked": ("where (ps(:kfdia) > 1) ps(:kfdia) = len_trim(stars(klev))",),
    "selected": (COLUMNS(SET + "select case (lower(word))\ncase ('abc')\nps(jl) = 7\nend select"), WORD),
}  # fmt: skip


@pytest.mark.parametrize(("pipeline", "toolchain"), [(Scc(), NVPTX_OPENACC), (SccOpenmp(), NVPTX_OPENMP)])
def test_the_caller_gives_the_room(pipeline, toolchain):
    files, drivers = around_kernels(BODIES, HELPERS)
    result = assert_same(pipeline, files, drivers, toolchains=(PLAIN, toolchain), emulate=True)
    assert not result.warnings
    assert "function" not in result.files["kernels.F90"]


def test_host_code_keeps_the_function():
    files, drivers = around_kernels(BODIES, HELPERS, uses="use kernels", setup="print *, quoted('Ab', '!'), stars(2)")
    assert_same(Scc(), files, drivers)


def test_a_call_in_the_block_loop_and_an_external_function():
    interface = "interface\nfunction lower(text) result(low)\ncharacter(len=*), intent(in) :: text\n"
    interface += "character(len=len(text)) :: low\nend function\nend interface"
    physics = kernel("physics", "if (lower('Ab') == 'ab') ps = 2", interface)
    body = f"if (lower('ON') == 'on') call physics{CALL}"
    files = program(
        [physics], {"driver": driver("driver", body, declarations=interface)}, extra={"lower.F90": HELPERS[0]}
    )
    assert_same(Scc(), files, toolchains=(PLAIN, NVPTX_OPENACC), emulate=True)


@pytest.mark.parametrize(
    "line",
    ["ps(1) = len(stars(int(pt(1, 1))))", "ps(1) = len(rest(trim(word)))"],
)
def test_what_has_no_room_is_refused(line):
    rest = "function rest(text)\ncharacter(*) :: text\ncharacter(9 - len(text)) :: rest\nrest = ''\nend function\n"
    error = refusal_of(Scc(), *around_kernels({"physics": ("word = 'a'\n" + line, WORD)}, [*HELPERS, rest]))
    assert error.code == "cannot-hoist"
