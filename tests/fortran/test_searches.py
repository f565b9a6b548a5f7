"""Searches of the text alone, which say what files need not be parsed."""

import pytest

from loki_offload.analysis.sources import Sources
from loki_offload.fortran import Source


@pytest.mark.parametrize(
    ("name", "line", "is_code"),
    [
        ("a.F90", "! call physics('a')", False),
        ("a.F90", "x = 1  ! as in physics", False),
        ("a.F90", "call physics  ! once", True),
        ("a.F90", "!$ call physics", True),
        ("a.F90", "!$acc routine(physics) seq", True),
        ("a.F90", "print *, 'now!'; call physics", True),
        ("a.F90", "print *, 'and &\n&now!'; call physics", True),
        ("a.F90", "! first\rcall physics", True),
        ("a.F", "      call\n     !  physics", True),
    ],
)
def test_a_name_in_a_comment_is_no_mention(name, line, is_code):
    sources = Sources([Source.from_text(name, f"      subroutine a\n{line}\n      end\n")])
    assert bool(sources.mentioning(["physics"])) == is_code
