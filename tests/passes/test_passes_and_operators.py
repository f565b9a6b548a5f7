"""Passes that rename or retype kernels leave the functions behind operators as their users expect them."""

import pytest

from loki_offload import transform_text
from loki_offload.transformations.dependency import Dependency
from loki_offload.transformations.idem import Idem
from loki_offload.transformations.legalize_indices import LegalizeIndices
from support import assert_same

FILES = {
    "algebra.F90": """\
module algebra
interface operator(.cells.)
  module procedure cells
end interface
contains
integer function cells(n, m)
  integer, intent(in) :: n, m
  real :: work(n*m)
  work(n*m) = n
  cells = work(n*m) + m
end function
end module
""",
    "kernel.F90": "subroutine kernel(n, a)\nuse algebra\nreal :: a(*)\na(n .cells. 2) = 1\nend subroutine\n",
    "driver.F90": "subroutine driver\nreal :: a(5) = 0\ncall kernel(1, a)\nprint *, a\nend subroutine\n",
    "main.F90": "program main\ncall driver\nend program\n",
}


@pytest.mark.parametrize("step", [Dependency(), LegalizeIndices()])
def test_an_operator_keeps_its_function(step):
    text = assert_same(step, FILES).files["algebra.F90"]
    assert "integer function cells(n, m)" in text
    assert "integer, intent(in) :: n, m" in text


def test_a_file_that_only_an_operator_reaches_is_no_output():
    assert set(transform_text(Idem(), FILES, "driver").files) == {"driver.F90", "kernel.F90"}
