"""`explain` on the data that a driver does not name: module arrays and temporaries."""

import json
import re

import pytest

from loki_offload.cli import main
from support import read_files, run_fortran

SOURCE = """\
module tables
  integer, parameter :: nt = 7, wp = kind(1d0)
  integer :: ng = 2
  logical :: is_on = .true.
  real :: fixed(nt, 0:2) = 1
  real(wp), allocatable :: grown(:,:)
end module
module scheme
contains
  subroutine kernel(kidia, kfdia, klon, klev, a)
    use tables
    integer :: kidia, kfdia, klon, klev, jl, jk
    real(wp) :: a(klon, klev)
    real :: y(klon, klev + ng)
    do jk = 1, klev
      do jl = kidia, kfdia
        y(jl,jk) = a(jl,jk) + fixed(1,1) + grown(1,1)
      end do
    end do
    do jl = kidia, kfdia
      a(jl,1) = y(jl,ng)
    end do
  end subroutine
  subroutine driver(nproma, nlev, nblk, a)
    use tables, only: wp, is_on
    integer :: nproma, nlev, nblk, ibl, fixed
    real(wp) :: a(nproma, nlev, nblk), work(nproma, 0:nlev)
    !$loki data
    do ibl = 1, nblk
      work = a(1,1,ibl)
      if (is_on) call kernel(1, nproma, nproma, nlev, work(:,1:))
      a(1:nproma,2,ibl) = work(:,1)
    end do
    !$loki end data
  end subroutine
end module
program main
  use tables
  use scheme
  real(wp) :: a(8, 5, 3) = 1
  allocate(grown(0:ng, nt), source=1d0)
  call driver(8, 5, 3, a)
end program
"""
CONFIG = """\
default: {role: kernel, expand: true}
routines: {driver: {role: driver}}
pipelines: {scc: [scc], data: [offload], freed: [{scc: {release: true}}], chunks: [{scc: {queues: 2}}]}
"""


@pytest.fixture
def explained(tmp_path, capsys):
    (tmp_path / "model.F90").write_text(SOURCE)
    (tmp_path / "config.yaml").write_text(CONFIG)

    def run(mode, form="json"):
        options = ["-c", str(tmp_path / "config.yaml"), "-s", str(tmp_path / "model.F90"), "-m", mode]
        if form == "code":
            assert main(["convert", *options, "-b", str(tmp_path / "out")]) == 0
            return read_files(tmp_path / "out")
        assert main(["explain", *options, "--format", form, "--dim", "nproma=8,nlev=5,nblk=3,ng=2"]) == 0
        text = capsys.readouterr().out
        return json.loads(text) if form == "json" else text

    return run


@pytest.mark.parametrize(("mode", "direction"), [("scc", "to_device"), ("data", "none")])
def test_module_arrays_that_only_kernels_name(explained, mode, direction):
    data = explained(mode)
    (region,) = data["regions"]
    found = [(row["bytes"], row["direction"]) for row in region["arrays"] if row["module"] == "tables"]
    assert sorted(found) == [(4 * 7 * 3, direction), (8 * 3 * 7, direction)]
    assert data["bytes_to_device"] == 8 * 8 * 5 * 3 + (252 if mode == "scc" else 0)
    assert not data["missing_dimensions"]


def test_temporaries_have_the_bytes_that_the_program_takes(explained):
    found = {row["name"]: (row["lifetime"], row["bytes"]) for row in explained("scc")["temporaries"]}
    ((name, text),) = explained("scc", "code").items()
    text = re.sub(r"call c_f_pointer\(.*, loki_tmp_(\w+),.*", r"\g<0>\nprint *, '\1', sizeof(loki_tmp_\1)", text)
    taken = map(str.split, run_fortran({name: text}).stdout.splitlines())
    assert found == {array: ("program", int(size)) for array, size in taken}
    assert len(found) == 2


@pytest.mark.parametrize(("mode", "expected"), [("freed", ("call", 672)), ("chunks", ("chunk", 224))])
def test_temporaries_that_are_not_kept(explained, mode, expected):
    assert [(row["lifetime"], row["bytes"]) for row in explained(mode)["temporaries"] if row["name"] == "y"] == [
        expected
    ]


def test_each_temporary_has_the_statement_that_keeps_it(explained):
    data = explained("scc")
    kept = {row["name"]: row["kept_by"]["text"] for row in data["temporaries"]}
    assert kept == {"y": "a(jl,1) = y(jl,ng)", "work": "if (is_on) call kernel(1, nproma, nproma, nlev, work(:,1:))"}
    assert data["temporary_bytes"] == 1824


def test_the_table_and_the_page_show_both(explained):
    table, page = explained("scc", "table"), explained("scc", "html")
    assert re.search(r"grown \(tables\) +to device +copyin +168 ", table)
    assert re.search(r"y +once +672 +4 \* nproma \* \(ng \+ nlev\) \* nblk\n +kept at \S+:21: a", table)
    assert "On the device alone: 1824 bytes" in table
    assert "<samp>a(jl,1) = y(jl,ng)</samp>" in page
    assert "array of tables" in page and "1.82 kB on the device alone" in page
