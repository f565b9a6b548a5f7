"""Whatever is done to a file, its reader ends in a result or in located diagnostics.

Set FUZZ_EXAMPLES for a longer run.
"""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from loki_offload import Refusal
from loki_offload.fortran import Source
from loki_offload.fortran.preprocess import preprocess
from loki_offload.scheduler.config.printing import with_origins

FORMAT_1 = Path(__file__).parent / "format_1"
TOML = (FORMAT_1 / "base.toml").read_bytes()
YAML = (FORMAT_1 / "site.yaml").read_bytes().replace(b"kernels: kernels", b"routines: {a: &a {role: driver}, b: *a}")
FORTRAN = b"""\
#define F(a, b) a ## b // #a /* c */ \\
  + G
#define G 'it''s' ! x
#if defined(F) && (N << 2) > 1 ? 1 : 0
x = F(1, &
  & (2, 3)) // "s&
  &t" ! G
#elif N
#include "b.h"
#endif
"""
PIECES = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"#%&'()*,-./0:<=>?@[\\]{|}~!\x85\xa0\xff"),
    *b"<<: *a &a !!int !!binary --- null true 1e999 0x ''' \"\"\" \\U99999999 \\ud800 [[ 1979-05-27 %YAML".split(),
    *b"options extends kernels role mode path engine %dimensions.x% ## /* */ ... defined #else F( __VA_ARGS__".split(),
    b"9" * 5000,
]
seeded = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "150")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@st.composite
def damaged(draw, data):
    random = draw(st.randoms(use_true_random=True))
    for _ in range(random.randint(1, 4)):
        at, other = random.randint(0, len(data)), random.randint(0, len(data))
        new = random.choice([b"", random.choice(PIECES), random.choice(PIECES), data[other : other + 20]])
        data = data[:at] + new + data[at + random.choice([0, 0, 1, 3, 12]) :]
    return data


def assert_located(refusal):
    assert all(each.location and each.location.line and each.help for each in refusal.diagnostics), str(refusal)
    assert str(refusal).encode(errors="backslashreplace")


@pytest.mark.parametrize(("name", "clean"), [("a.toml", TOML), ("a.yaml", YAML)], ids=["toml", "yaml"])
@seeded
@given(data=st.data())
def test_configurations(work, name, clean, data):
    work.write({"base.toml": TOML})
    content = data.draw(damaged(clean))
    try:
        read = work.load(content, name)
    except Refusal as refusal:
        assert_located(refusal)
        return
    if len(content) < 5000:  # YAML cannot spell a key of that length
        again = work.load(with_origins(read.tree), "merged.yaml")
        assert (again.selection.routines, again.dimensions) == (read.selection.routines, read.dimensions)


@seeded
@given(damaged(FORTRAN), st.sampled_from(["a.F90", "a.F"]))
def test_preprocessing(data, name):
    source = Source.from_text(name, data.decode(errors="surrogateescape"))
    try:
        result = preprocess(source, ["N=1"], [], {Path("b.h"): source}, [])
    except Refusal as refusal:
        assert_located(refusal)
    else:
        assert all(result.locate(offset).line >= 1 for offset in range(0, len(result.text), 7))


def test_a_statement_too_long_for_the_parser_is_refused(work):
    work.write({"src/warm.F90": work.kernel.replace("1.0", "1" + "+1" * 500_000)})
    run = work.convert()
    assert (run.status, "src/warm.F90:3:3: error[too-large]" in run.err) == (1, True)
