"""Work arrays keep their device memory from call to call."""

import re

import pytest

from loki_offload.pipelines.scc import Scc
from loki_offload.transformations.work_space import transformation
from support import assert_same, run_fortran, transformed
from support.columns import CALL, driver, kernel, program
from support.toolchains import FOUR_INTEL_DEVICES, INTEL_DEVICE, NVPTX_OPENACC, OPENACC, OPENMP, PLAIN

NEST = "do jk = 1, klev\ndo jl = kidia, kfdia\n{}\nend do\nend do".format
SCHEME = kernel(
    "scheme",
    f"{NEST('z(jl, jk) = pt(jl, jk) + ps(jl)')}\n{NEST('pq(jl, jk) = pq(jl, jk) + z(jl, klev + 1 - jk)')}",
    "real(wp) :: z(klon, klev)",
)
# Each column fills an array for itself, so the driver passes it the start of a share.
PROFILE = kernel(
    "profile",
    "do jl = kidia, kfdia\ndo jk = 1, klev\nw(jk) = pt(jl, jk)\nend do\nps(jl) = w(1) + w(klev - 1)\nend do",
    "real(wp) :: w(klev)",
)
OWN_ARRAY = f"work(:, 0) = 2 * pt(:, 1, ibl)\ncall scheme{CALL.replace('ps(:,ibl)', 'work(:, 0)')}"
# It logs each allocation. With `sealed`, any use of the memory on the host is a crash.
ALLOCATION = """\
block
  interface
    type(c_ptr) function mmap(address, bytes, access, flags, file, offset) bind(c)
      import
      integer(c_int64_t), value :: address, bytes, offset
      integer(c_int), value :: access, flags, file
    end function
  end interface
  write(0, '(a, i0)') 'malloc ', 8 * words
  call c_f_pointer(mmap(0_8, 8 * words, merge(0, 3, .{sealed}.), 34, -1, 0_8), piece%memory, [words])
end block"""
SWEEP = """\
program main
use kinds, only: wp
use drivers
use others
implicit none
real(wp) :: pt(8, 5, 9), pq(8, 5, 9, 12), ps(8, 9, 12), total
integer :: blocks(12) = [2, 2, 1, 0, 2, 9, 9, 3, 9, 2, 9, 9], i, j
pt = reshape([(mod(i * 7, 23), i = 1, size(pt))], shape(pt))
pq = 1
ps = reshape([(mod(i * 3, 11), i = 1, size(ps))], shape(ps))
!$omp parallel do private(total) schedule(static, 1) if(THREADS)
do i = 1, size(blocks)
do j = 1, REPEATS
  call first(8, 5, 8 * blocks(i), blocks(i), pt, pq(:,:,:,i), ps(:,:,i), total)
  call second(8, 5, 8 * blocks(i), blocks(i), pt, pq(:,:,:,i), ps(:,:,i), total)
end do
end do
print '(f0.1)', pq
end program
"""
DRIVERS = ("first", "second")


def sweep(threads=False, repeats=1):
    """Two drivers in files of their own, called with growing and shrinking numbers of blocks."""
    files = program([SCHEME], {"first": driver("first", f"call scheme{CALL}")})
    files["others.F90"] = files["drivers.F90"].replace("first", "second").replace("drivers", "others")
    return files | {"main.F90": SWEEP.replace("THREADS", f".{threads}.").replace("REPEATS", str(repeats))}


def allocations(pipeline, files, toolchain, **options):
    """The sizes that the program asks for, and the log of its run."""
    made = transformed(pipeline, files, DRIVERS).files
    for name, text in made.items():
        freeing = text.replace("deallocate(piece%memory)", "write(0, '(a)') 'free'")
        made[name] = freeing.replace(
            "allocate(piece%memory(words))", ALLOCATION.format(sealed=toolchain.compiler == "ifx")
        )
    run = run_fortran(made, toolchain, **options)
    assert list(map(float, run.stdout.split())) == list(map(float, run_fortran(files).stdout.split()))
    return [int(size) for size in re.findall(r"malloc (\d+)", run.stderr)], run.stderr


def room(blocks):
    return 8 * (8 * 5 * blocks + 1)


def test_drivers_share_memory_that_is_allocated_only_to_grow():
    sizes, log = allocations(Scc(), sweep(), OPENACC)
    assert (sizes, log.count("free")) == ([room(2), room(9)], 1)


def test_the_device_allocates_as_seldom_and_the_host_never_touches_it():
    sizes, log = allocations(Scc(directive="openmp"), sweep(), INTEL_DEVICE, env={"LIBOMPTARGET_INFO": "8"})
    assert sizes == [room(2), room(9)]
    entries = re.findall(r"Creating new map entry.*Size=(\d+).*Name=(.*)", log)
    assert [int(size) for size, _ in entries if int(size) in sizes] == sizes
    # Of the size of a work array there are only pt and pq.
    assert sum(int(size) == room(9) - 8 for size, _ in entries) == 2 * 2 * 5


def test_threads_share_no_memory_although_the_drivers_have_no_openmp():
    files = sweep(threads=True, repeats=2000)
    made = transformed(Scc(), files, DRIVERS).files
    assert "!$omp" not in made["drivers.F90"]
    assert run_fortran(made, OPENMP).stdout == run_fortran(files).stdout


@pytest.mark.parametrize("model", ["openmp", "openacc"])
def test_each_device_has_memory_of_its_own(model, monkeypatch):
    """OpenACC's way to tell devices apart is run in OpenMP too, for lack of OpenACC devices."""
    runtime = transformation._runtime
    monkeypatch.setattr(transformation, "_runtime", lambda module, _: runtime(module, model))
    sizes, _ = allocations(Scc(directive="openmp", devices="thread"), sweep(threads=True), FOUR_INTEL_DEVICES)
    by_thread = [2, 9], [2, 9], [1, 9], [1, 3, 9]
    assert sorted(sizes) == sorted(room(blocks) for grown in by_thread for blocks in grown)


def test_a_driver_may_call_itself_while_it_holds_its_work_arrays():
    again = "if (nlev > 3) call first(nproma, nlev - 1, ngptot, nblk, pt, pq, ps, total)"
    text = driver("first", f"call scheme{CALL}", declarations="integer :: step").replace("sub", "recursive sub", 1)
    text = text.replace("!$loki data", "do step = 1, 2\n!$loki data").replace("end data", f"end data\n{again}\nend do")
    assert_same(Scc(), program([SCHEME], {"first": text}), ["first"], emulate=True)


@pytest.mark.parametrize("directive", ["openacc", "openmp"])
def test_shares_and_lower_bounds(directive):
    own = driver("second", OWN_ARRAY, declarations="real(wp) :: work(nproma, 0:nlev)")
    files = program([SCHEME, PROFILE], {"first": driver("first", f"call profile{CALL}"), "second": own})
    toolchains = (PLAIN, NVPTX_OPENACC) if directive == "openacc" else (INTEL_DEVICE,)
    checked = assert_same(Scc(directive=directive), files, DRIVERS, toolchains=toolchains, emulate=True)
    assert "allocatable" not in checked.files["drivers.F90"]


def test_an_element_that_stands_for_several_levels_needs_an_allocatable():
    body = f"work = 2 * pt(:,:,ibl)\ncall scheme{CALL.replace('pt(:,:,ibl)', 'work(1,1)')}"
    files = program([SCHEME], {"first": driver("first", body, declarations="real(wp) :: work(nproma, nlev)")})
    text = assert_same(Scc(), files, ["first"], emulate=True).files["drivers.F90"]
    assert re.findall(r"\ballocate\((loki_\w+)", text) == ["loki_tmp_work"]


@pytest.mark.parametrize("options", [{"release": True}, {"max_device_bytes": 10**4}, {"queues": 2}])
def test_nothing_is_kept_where_memory_is_to_be_given_back(options):
    assert allocations(Scc(**options), sweep(), OPENACC)[0] == []


@pytest.mark.parametrize("directive", ["openacc", "openmp"])
def test_fixed_form_without_a_preprocessor(directive):
    files = sweep()
    lines = files.pop("others.F90").splitlines()
    text = "".join(f"{line}\n" if line.startswith("!") else f"      {line}\n" for line in lines)
    files["others.f"] = re.sub(r"(?m)^(.{40,70},) (?=.{3})", r"\1\n     &", text)
    toolchains = (PLAIN, OPENACC if directive == "openacc" else OPENMP)
    assert_same(Scc(directive=directive), files, DRIVERS, toolchains=toolchains)


def test_what_the_driver_imports_only_with_openmp_is_imported_again():
    own = driver("first", f"call scheme{CALL}", uses="!$ use iso_c_binding, only: c_f_pointer")
    assert_same(Scc(), program([SCHEME], {"first": own}), ["first"])
