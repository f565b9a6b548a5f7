"""Write-only transfers, residency and `host_sync`, judged by running the result and counting bytes."""

import re

import pytest

from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.fortran import Source
from loki_offload.passes import Pipeline
from loki_offload.scheduler.engine import run_pipeline
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.facts import Transfer
from loki_offload.transformations.field_offload import FieldOffload
from support import assert_same, case_files, refusal_of, run_fortran, transformed

FIELD = 288  # bytes of T or Q
KERNELS = """
module kernel_mod
  use parkind1, only: jprb
  implicit none
contains
  subroutine set(k1, k2, klon, klev, pt, pq)
    integer, intent(in) :: k1, k2, klon, klev
    real(jprb), intent(in) :: pt(klon, klev)
    real(jprb), intent(out) :: pq(klon, klev)
    pq(k1:k2,:) = 2*pt(k1:k2,:)
  end subroutine
  subroutine add(klon, klev, pt, pq)
    integer, intent(in) :: klon, klev
    real(jprb) :: pt(klon, klev), pq(klon, klev)
    pq = pq/2 + pt
  end subroutine
  subroutine shaped(pt, pq)
    real(jprb) :: pt(:,:), pq(:,:)
    integer :: k
    do k = 1, size(pt, 2)
      pq(:,k) = k
    end do
  end subroutine
end module
"""
FIELD_DRIVER = """
module driver_mod
  use parkind1, only: jprb
  use state_mod, only: state_type
  use kernel_mod
  implicit none
contains
  subroutine driver(np, nl, nb, ng, nstep, st, other)
    integer, intent(in) :: np, nl, nb, ng, nstep
    type(state_type), intent(inout) :: st, other
    integer :: ib, j, step
{body}
  end subroutine
end module
"""
FIELD_MAIN = """
program main
  use sample_mod, only: nproma, nlev, nblk, ngptot
  use state_mod
  use driver_mod
  type(state_type) :: st, other
  call make_state(st, 1)
  call make_state(other, 2)
  {setup}
  call driver(nproma, nlev, {blocks}, {columns}, {steps}, st, other)
  {after}
  call show_state('st', st)
  call show_state('other', other)
end program
"""
ARRAY_DRIVER = """
module driver_mod
  use parkind1, only: jprb
  use kernel_mod
  implicit none
contains
  subroutine driver(np, nl, nb, ng, nstep, a, b, c)
    integer, intent(in) :: np, nl, nb, ng, nstep
    real(jprb), dimension(np, nl, nb) :: a, b, c
    integer :: ib, j, step
{body}
  end subroutine
end module
"""
ARRAY_MAIN = """
program main
  use parkind1, only: jprb
  use sample_mod
  use driver_mod
  real(jprb), dimension(nproma, nlev, nblk) :: a, b, c
  a = sample(1); b = sample(2); c = sample(3)
  call driver(nproma, nlev, nblk, {columns}, {steps}, a, b, c)
  call show('a', a); call show('b', b); call show('c', c)
end program
"""


def region(*calls, groups=("st",), ragged=False):
    loop = "do j = 1, ng, np\nib = (j - 1)/np + 1" if ragged else "do ib = 1, nb"
    updates = [f"call {group}%update_view(ib)" for group in groups]
    return "\n".join(["!$loki data", loop, *updates, *calls, "end do", "!$loki end data"])


def steps(*parts):
    return "\n".join(["do step = 1, nstep", *parts, "end do"])


def field_files(*body, setup="", after="", blocks="nblk", columns="ngptot", steps=3):
    main = FIELD_MAIN.format(setup=setup, after=after, blocks=blocks, columns=columns, steps=steps)
    return {"kernel.F90": KERNELS, "driver.F90": FIELD_DRIVER.format(body="\n".join(body)), "main.F90": main}


def array_files(*body, columns="ngptot", steps=3):
    main = ARRAY_MAIN.format(columns=columns, steps=steps)
    return {"kernel.F90": KERNELS, "driver.F90": ARRAY_DRIVER.format(body="\n".join(body)), "main.F90": main}


def fields(**options):
    return FieldOffload(("state_type",), **options) | DataOffload()


def traffic(files, **options):
    """Whole fields to the device and back."""
    run = assert_same(fields(**options), files).run
    return run.bytes_to_device / FIELD, run.bytes_to_host / FIELD


def directives(pipeline, files):
    """The data directives of the driver, after a run against separate memory."""
    text = assert_same(pipeline, files, emulate=True).files["driver.F90"]
    return re.findall(r"!\$acc (.*)", re.sub(r"&\s*!\$acc&? *", "", text))


def facts(pipeline, files, options=None):
    selection = Selection.of_drivers(["driver"])
    selection = Selection({**selection.routines, **(options or {})}, selection.default)
    sources = Sources([Source.from_text(*each) for each in files.items()])
    return list(run_pipeline(pipeline, sources, selection).facts.find(Transfer))


SET = "call set(1, np, np, nl, st%t, st%q)"
SET_REAL_COLUMNS = "call set(1, min(np, ng - j + 1), np, nl, st%t, st%q)"
ADD = "call add(np, nl, st%t, st%q)"
ADD_OTHER = "call add(np, nl, other%t, other%q)"
SHARE_Q = "other%f_q => st%f_q"


@pytest.mark.parametrize(("blocks", "uploads"), [("nblk", 1), ("nblk - 1", 2)])
def test_the_size_of_a_field_is_tested_at_run_time(blocks, uploads):
    assert traffic(field_files(region(SET), blocks=blocks)) == (uploads, 1)


@pytest.mark.parametrize(("columns", "uploads"), [("nproma*nblk", 1), ("ngptot", 2)])
def test_a_short_last_block_keeps_its_padding(columns, uploads):
    assert traffic(field_files(region(SET_REAL_COLUMNS, ragged=True), columns=columns)) == (uploads, 1)


@pytest.mark.parametrize("promise", [{"padding": "undefined"}, {"trust_intent_out": True}])
def test_a_promise_gives_up_the_padding_alone(promise):
    files = field_files(region(SET_REAL_COLUMNS, ragged=True))
    run = run_fortran(transformed(fields(**promise), files).files)
    pairs = zip(run.stdout.splitlines(), run_fortran(files).stdout.splitlines(), strict=True)
    ((new, old),) = [(new.split(), old.split()) for new, old in pairs if new != old]
    changed = [position % 4 for position, value in enumerate(new[2:]) if value != old[2 + position]]
    assert (run.bytes_to_device, new[:2], changed) == (FIELD, ["st%q", "3"], [2, 3] * 3)


def test_a_field_that_is_read_under_another_name_still_goes_up():
    calls = "call add(np, nl, other%q, other%t)", "st%q = 1"
    assert traffic(field_files(region(*calls[::-1], groups=("st", "other")), setup=SHARE_Q))[0] == 2
    assert traffic(field_files(region(*calls, groups=("st", "other")), setup=SHARE_Q))[0] == 2


def test_a_field_that_lends_only_its_shape_stays_where_it_is():
    assert traffic(field_files(region("call shaped(st%t, st%q)"))) == (0, 1)


def test_a_write_under_a_fixed_condition():
    assert traffic(field_files(region("if (associated(st%f_q)) then", SET, "end if"))) == (1, 1)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ([region(ADD), "j = 2", region(ADD)], (2, 1)),
        ([steps(region(SET), "print *, step", region(ADD))], (1, 1)),
        ([steps("if (step > 1) then", region(ADD), "end if", "if (step == 2) exit")], (2, 1)),
        ([steps(region(ADD)), "print *, st%q"], (2, 1)),
        ([steps(region(ADD), "print *, st%q")], (6, 3)),
        ([steps(region(ADD), "st%t = st%t + 1")], (6, 3)),
        ([steps(region(ADD), "if (step == 2) return")], (3, 2)),
        ([steps(region(ADD), region(ADD), "st%t = 1")], (6, 3)),
        ([steps(region(ADD), "call other%update_view(1)", "other%q = other%q + 1")], (2, 1)),
        ([steps(region(ADD, ADD_OTHER, groups=("st", "other")), "print *, other%q")], (8, 4)),
    ],
)
def test_fields_stay_while_the_host_leaves_them_alone(body, expected):
    assert traffic(field_files(*body)) == expected


@pytest.mark.parametrize(
    "host",
    [
        ["call other%update_view(1)", "other%q = other%q + 1"],
        [region("call add(np, nl, other%t, other%t)", groups=("other",)), "print *, other%q"],
    ],
)
def test_the_host_may_reach_a_resident_field_through_another_group(host):
    assert traffic(field_files(steps(region(ADD), *host), setup=SHARE_Q))[0] >= 4


@pytest.mark.parametrize(
    ("field", "setup", "expected"),
    [("st%f_ps", "", (2, 1)), ("other%f_q", "", (2, 1)), ("other%f_q", SHARE_Q, (4, 3)), ("st%f_q", "", (4, 3))],
)
def test_the_host_may_use_another_field_during_a_stay(field, setup, expected):
    files = field_files(steps(region(ADD), f"call show('field', {field})"), setup=setup)
    files["driver.F90"] = files["driver.F90"].replace("use kernel_mod", "use kernel_mod\nuse sample_mod, only: show")
    assert traffic(files) == expected


def test_a_time_loop_that_never_runs_moves_nothing():
    assert traffic(field_files(steps(region(ADD)), steps=0)) == (0, 0)


def test_residency_can_be_turned_off():
    assert traffic(field_files(steps(region(ADD))), residency=False) == (4, 3)


@pytest.mark.parametrize(("host_sync", "expected"), [("rdwr", (3, 2)), ("rdonly", (2, 2)), ("none", (2, 1))])
def test_host_sync(host_sync, expected):
    again = "call driver(nproma, nlev, nblk, ngptot, 1, st, other); call st%f_q%sync_host_rdonly()"
    assert traffic(field_files(region(ADD), after=again), host_sync=host_sync) == expected


@pytest.mark.parametrize("host_sync", ["rdonly", "none"])
@pytest.mark.parametrize("body", [[region(ADD), "print *, st%t"], [steps("if (step > 1) st%q = 0", region(ADD))]])
def test_an_unrestored_view_is_refused(host_sync, body):
    assert refusal_of(fields(host_sync=host_sync), field_files(*body)).code == "stale-view"


@pytest.mark.parametrize(
    "options", [{"padding": "none"}, {"host_sync": "wronly"}, {"host_sync": "none", "transfers": "directives"}]
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        FieldOffload(**options)


@pytest.mark.parametrize("setup", ["", "other%f_q => st%f_q"])
def test_fields_that_directives_move(setup):
    calls = "call add(np, nl, other%q, other%t)", SET
    found = directives(
        fields(transfers="directives"), field_files(steps(region(*calls, groups=("st", "other"))), setup=setup)
    )
    around_the_steps, around_the_loop = (each for each in found if each.startswith("data"))
    assert around_the_steps.endswith("copyout(loki_devptr_st_q)")
    assert around_the_loop.startswith("data present(") and "copy" not in around_the_loop


def arrays(*calls, ragged=False):
    return region(*calls, groups=(), ragged=ragged)


SET_B = "call set(1, np, np, nl, a(:,:,ib), b(:,:,ib))"
ADD_B = "call add(np, nl, a(:,:,ib), b(:,:,ib))"
ADD_C = "call add(np, nl, b(:,:,ib), c(:,:,ib))"


@pytest.mark.parametrize("columns", ["ngptot", "nproma*nblk"])
def test_copyout_behind_a_test(columns):
    call = SET_B.replace("1, np,", "1, min(np, ng - j + 1),")
    found = directives(DataOffload(), array_files(arrays(call, ragged=True), columns=columns))
    assert found[0].startswith("enter data create(b) if(")
    assert found[1] == "data copyin(a) copy(b)"


def test_an_array_that_lends_only_its_shape_is_not_copied():
    files = array_files(arrays("call shaped(a(:,:,ib), b(:,:,ib))"))
    assert directives(DataOffload(), files)[0] == "data copyout(b) create(a)"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ([arrays(SET_B), arrays(ADD_C)], ["copyout(b)", "copyin(a) present(b)", "copy(c) present(b)"]),
        ([steps(arrays(ADD_B), "print *, a(1,1,1)")], ["copyin(a) copy(b)", "present(a, b)"]),
        ([steps(arrays(ADD_B), "print *, b(1,1,1)")], ["copyin(a)", "copy(b) present(a)"]),
        ([steps(arrays(ADD_B), "a(1,1,1) = step")], ["copy(b)", "copyin(a) present(b)"]),
        ([steps(arrays(ADD_B), "if (step == 2) return")], ["copyin(a) copy(b)"]),
        ([steps("if (step > 1) then", arrays(ADD_B), "end if")], ["copyin(a) copy(b)"]),
    ],
)
def test_arrays_stay_while_the_host_leaves_them_alone(body, expected):
    found = directives(DataOffload(), array_files(*body))
    assert [each.removeprefix("data ") for each in found if each != "end data"] == expected


@pytest.mark.parametrize("count", [0, 2])
def test_a_time_loop_must_run_for_copyout(count):
    found = directives(DataOffload(), array_files(steps(arrays(SET_B)), steps=count))
    assert found[:2] == ["enter data create(b) if(nstep >= 1)", "data copyin(a) copy(b)"]


@pytest.mark.parametrize("columns", ["ngptot", "nproma*nblk"])
def test_stays_that_overlap(columns):
    set_c = "call set(1, min(np, ng - j + 1), np, nl, b(:,:,ib), c(:,:,ib))"
    body = arrays(ADD_B), arrays(set_c, ragged=True), arrays("c(:,:,ib) = c(:,:,ib) + 1")
    found = directives(DataOffload(), array_files(*body, columns=columns))
    assert {"data copy(b)", "exit data copyout(c)"} <= set(found)
    assert next(line for line in found if "(c)" in line).startswith("enter data create(c) if(")


@pytest.mark.parametrize("promise", [{"padding": "undefined"}, {"trust_intent_out": True}])
def test_a_promise_for_one_kernel(promise):
    files = array_files(arrays(SET_B.replace("1, np,", "1, min(np, ng - j + 1),"), ragged=True))
    plain, promised = (
        next(each for each in facts(DataOffload(), files, options) if each.name == "b")
        for options in (None, {"set": {"options": {"DataOffload": promise}}})
    )
    assert "ng >= nb*np" in plain.upload_unless
    assert "padding: undefined" in plain.remedy
    assert promised.upload_unless == "((ng + np - 1)/np) >= nb"


def test_facts_count_a_stay_once():
    found = facts(DataOffload(), array_files(steps(arrays(ADD_B), arrays(ADD_C))))
    moves = [(each.name, each.to_device, each.to_host) for each in found]
    assert moves == [("a", True, False), ("b", True, False), ("b", False, True), ("c", True, True)]
    assert all(each.resident and "do step" in each.resident_from.text for each in found)
    assert "pq = pq/2 + pt" in found[1].read_at.text


def test_a_partly_written_intent_out_goes_up():
    assert assert_same(fields(), case_files("partial_out")).run.bytes_to_device == 3 * FIELD


def test_a_region_without_device_code_is_reported():
    warnings = transformed(DataOffload(), array_files("!$loki data", "print *, a", "!$loki end data")).warnings
    assert [each.code for each in warnings] == ["no-device-code"]


OBJECTS = """
module driver_mod
  use parkind1, only: jprb
  use kernel_mod
  type box
    real(jprb), allocatable :: t(:,:,:), q(:,:,:)
  end type
contains
  subroutine driver(np, nl, nb, nstep, x)
    integer :: np, nl, nb, nstep, i, ib
    type(box) :: x
{body}
  end subroutine
end module
program main
  use sample_mod
  use driver_mod
  type(box) :: x
  x%t = sample(1); x%q = sample(2)
  call driver(nproma, nlev, nblk, 2, x)
  call show('q', x%q)
end program
"""


def test_an_object_stays_with_its_members():
    calls = (call.replace("a(:", "x%t(:").replace("b(:", "x%q(:") for call in (SET_B, ADD_B))
    body = "\n".join(["do i = 1, nstep", *map(arrays, calls), "end do"])
    found = directives(DataOffload(), {"kernel.F90": KERNELS, "driver.F90": OBJECTS.format(body=body)})
    assert (found[0], found[2]) == ("data copyin(x)", "data copyin(x%t) copy(x%q)")


@pytest.mark.parametrize("columns", ["ngptot", "nproma*nblk"])
def test_a_run_time_test_under_openmp(columns):
    files = array_files(steps(arrays(SET_B.replace("1, np,", "1, min(np, ng - j + 1),"), ragged=True)), columns=columns)
    text = assert_same(Pipeline([DataOffload()], "openmp"), files, emulate=True).files["driver.F90"]
    assert "enter data map(alloc: b) if(" in text


@pytest.mark.parametrize("flags", [(), ("-DMORE",)])
def test_a_stay_with_preprocessor_branches(flags):
    extra = ["#ifdef MORE", region(ADD_OTHER, groups=("other",)), "#endif"]
    files = field_files(steps(region(ADD, "#ifdef MORE", "st%ps = 1", "#endif"), *extra))
    assert assert_same(fields(), files, flags=flags).run.bytes_to_device == (4 if flags else 2) * FIELD


def test_groups_of_an_array_stay_only_while_their_subscript_does():
    files = field_files("do j = 1, 2", steps(region(ADD.replace("st%", "both(j)%"), groups=("both(j)",))), "end do")
    declared = "j, step\ntype(state_type) :: both(2)\nboth = [st, other]"
    files["driver.F90"] = files["driver.F90"].replace("j, step", declared)
    assert traffic(files) == (4, 2)
