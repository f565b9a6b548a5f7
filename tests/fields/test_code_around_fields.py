"""Drivers, groups and host code in forms that hide which memory a field has, or which block a view shows."""

from collections import defaultdict

import pytest

from loki_offload import DataOffload, Dimension, FieldOffload, Offload, SccField
from support import assert_same, refusal_of

GROUPS = ("group_type",)
BY_FIELD_API = FieldOffload(GROUPS) | DataOffload()
BY_DIRECTIVES = FieldOffload(GROUPS, transfers="directives") | DataOffload()
RESIDENT = Offload(field_group_types=GROUPS, resident_in=("run",))
FILES = {
    "groups.F90": """\
module groups
  use parkind1, only: jprb
  use field_module, only: field_3rb
  implicit none
  integer, parameter :: np = 4, nl = 3, nb = 3
  type group_type
    real(jprb), pointer{contiguous} :: t(:,:) => null(), q(:,:) => null()
    class(field_3rb), pointer :: f_t => null(), f_q => null()
    {members}
  contains
    procedure :: update_view
    {bindings}
  end type
  {module}
contains
  subroutine update_view(self, {dummies})
    class(group_type) :: self
    integer, intent(in) :: ib
    {aiming}
  end subroutine
  subroutine kernel(pt, pq)
    real(jprb), intent(in) :: pt(np, nl)
    real(jprb), intent(inout) :: pq(np, nl)
    pq = 0.5_jprb * pq + pt
  end subroutine
  {routines}
end module
""",
    "driver.F90": """\
module drivers
  use groups
  implicit none
contains
  subroutine driver(st, other)
    type(group_type), target :: st, other
    integer :: ibl, k
    {before}
    !$loki data
    {start}
    do ibl = 1, nb
      call st%update_view({index})
      {work}
    end do
    {end}
    !$loki end data
    {after}
  end subroutine
end module
""",
    "main.F90": """\
module model
  use drivers
  use field_factory_module, only: field_new
  implicit none
  real(jprb), target :: host(np, nl, nb, 4)
contains
  subroutine run(st, other)
    type(group_type) :: st, other
    integer :: n
    do n = 1, 3
      call driver(st, other)
      {step}
    end do
  end subroutine
end module
program main
  use model
  type(group_type) :: st, other
  integer :: i
  host = reshape([(mod(i * 7, 23), i = 1, size(host))], shape(host))
  call field_new(st%f_t, data=host(:,:,:,1), persistent=.true.)
  call field_new(st%f_q, data=host(:,:,:,2), persistent=.true.)
  call field_new(other%f_t, data=host(:,:,:,3), persistent=.true.)
  call field_new(other%f_q, data=host(:,:,:,4), persistent=.true.)
  {setup}
  call run(st, other)
  print *, host
end program
""",
}
AIMING = "self%t => self%f_t%get_view(ib)\nself%q => self%f_q%get_view(ib)\n"
WORK = "call kernel(st%t, st%q)\n"
SHOWN = "real(jprb), pointer :: shown(:,:,:) => null()"
TIME_LOOP = {"start": "do k = 1, 2"}


def program(**parts):
    given = defaultdict(str, {"dummies": "ib", "aiming": AIMING, "index": "ibl", "work": WORK} | parts)
    return {name: text.format_map(given) for name, text in FILES.items()}


def unmarked(field):
    return {
        "module": "real(jprb), allocatable :: plain(:,:,:)",
        "setup": f"plain = host(:,:,:,1)\ncall field_new(st%{field}, &\n& data=plain, persistent=.true.)",
    }


IN_THE_DRIVER = {
    "block_by_keyword": {
        "dummies": "verbose, ib",
        "aiming": "logical, optional :: verbose\n" + AIMING,
        "index": "ib=ibl",
        "step": "print *, st%q",
    },
    "remapped_view": {
        "contiguous": ", contiguous",
        "before": "real(jprb), pointer :: flat(:)",
        "work": "flat(1:np*nl) => st%q\nflat(5) = flat(6)",
    },
    "section_of_an_associate_name": {
        "work": "associate (q => st%q)\nassociate (top => q(:,1))\ntop(2) = q(1,2)\nend associate\nend associate"
    },
    "flag_of_no_tracers": {
        "module": "logical, allocatable :: active(:)\ninteger :: tracers = 0",
        "work": WORK + "call other%update_view(ibl)\ndo k = 1, tracers\nif (active(1)) call kernel(st%t, other%q)\n"
        "if (6 / tracers > 1) call kernel(st%t, other%t)\nend do",
    },
    "flag_that_a_pointer_shows": {
        "module": "integer, target :: count = 0\ninteger, pointer :: shown",
        "setup": "shown => count",
        "start": "count = 0\ndo k = 1, 2",
        "work": "call other%update_view(ibl)\nif (shown > 0) call kernel(st%t, other%q)",
        "end": "count = 1\nend do",
    },
    "block_that_a_pointer_shows": {
        "before": "integer, target :: j\ninteger, pointer :: shown\nshown => j\nj = 1",
        "start": "do j = 1, 2",
        "index": "shown",
        "end": "end do",
        "step": "print *, st%q",
    },
    "pointer_in_an_array_of_objects": {
        "module": f"type entry\n{SHOWN}\nend type\ntype(entry) :: table(2)",
        "setup": "table(2)%shown => host(:,:,:,2)",
        "work": WORK + "st%t(1,1) = table(2)%shown(1,1,ibl)",
    },
    "host_code_on_other_memory": TIME_LOOP
    | {"module": SHOWN, "setup": "shown => host(:,:,:,3)", "end": "shown(1,1,1) = shown(2,1,1) + k\nend do"},
    "host_code_that_is_switched_off": {
        "module": f"{SHOWN}\nlogical :: debug = .false.",
        "setup": "shown => host(:,:,:,2)",
        "end": "if (debug) print *, sum(shown)",
    },
    "array_of_the_type_of_a_flag": {
        "members": "logical :: has_q = .true.",
        "module": "logical, pointer :: mask(:,:)",
        "setup": "allocate(mask(np,nb))",
        "aiming": "self%t => self%f_t%get_view(ib)\nif (self%has_q) self%q => self%f_q%get_view(ib)",
        "work": WORK + "mask(:,ibl) = st%q(:,1) > 3",
    },
    "host_code_before_the_kernels": {"module": SHOWN, "setup": "shown => host(:,:,:,2)", "start": "print *, shown"},
    "field_by_another_name_after_the_kernels": {
        "setup": "other%f_t => st%f_q",
        "before": "real(jprb), pointer :: p(:,:,:)",
        "end": "call other%f_t%get_host_data_rdonly(p)\nprint *, p",
    },
    "array_without_target_between_regions": unmarked("f_q")
    | {"before": "do k = 1, 2", "after": "print *, plain\nend do"},
}
AFTER_THE_DRIVER = {
    "array_without_target": unmarked("f_t") | {"step": "plain = plain + 1"},
    "member_of_a_target": {
        "module": "type box\nreal(jprb), allocatable :: v(:,:,:)\nend type\ntype(box), target :: m\n" + SHOWN,
        "routines": "subroutine nudge(o)\ntype(box) :: o\no%v = o%v + 1\nend subroutine",
        "setup": "m%v = host(:,:,:,1)\nshown => m%v\ncall field_new(st%f_t, data=shown, persistent=.true.)",
        "step": "call nudge(m)",
    },
    "pointer_given_to_a_routine": {
        "routines": "subroutine nudge(x)\nreal(jprb) :: x(:,:,:)\nx = x + 1\nend subroutine",
        "step": "block\nreal(jprb), pointer :: p(:,:,:)\np => host(:,:,:,1)\ncall nudge(p)\nend block",
    },
    "pointer_to_an_element": {
        "module": "real(jprb), pointer :: corner",
        "setup": "corner => host(1,1,1,1)",
        "step": "corner = corner + 1",
    },
    "member_that_is_no_view": {
        "members": SHOWN,
        "setup": "other%shown => host(:,:,:,1)",
        "step": "call other%update_view(1)\nother%shown = other%shown + 1",
    },
    "method_with_a_name_from_field_api": {
        "bindings": "procedure :: sync_host_rdwr => dump",
        "routines": "subroutine dump(self)\nclass(group_type) :: self\nprint *, self%q\nend subroutine",
        "step": "call st%sync_host_rdwr()",
    },
}
OVER_A_TIME_STEP = {
    "array_without_target": unmarked("f_q") | {"step": "print *, plain"},
    "view_straight_from_a_field": {"step": "other%t => st%f_q%get_view(1)\nother%t = n"},
    "field_that_is_deallocated": {
        "step": "deallocate(st%f_q)\nprint *, host(1,1,1,2)\n"
        "call field_new(st%f_q, data=host(:,:,:,2), persistent=.true.)"
    },
}


@pytest.mark.parametrize("parts", IN_THE_DRIVER.values(), ids=IN_THE_DRIVER)
def test_forms_in_the_driver(parts):
    assert_same(BY_FIELD_API, program(**parts))


@pytest.mark.parametrize("parts", AFTER_THE_DRIVER.values(), ids=AFTER_THE_DRIVER)
def test_host_code_after_the_driver(parts):
    assert_same(BY_FIELD_API, program(**parts))


@pytest.mark.parametrize("parts", OVER_A_TIME_STEP.values(), ids=OVER_A_TIME_STEP)
def test_host_code_while_fields_stay_on_the_device(parts):
    assert_same(RESIDENT, program(**parts))


@pytest.mark.parametrize("pipeline", [BY_DIRECTIVES, SccField(field_group_types=GROUPS)], ids=["data", "launch"])
def test_a_loop_over_levels_with_a_call_is_not_the_block_loop(pipeline):
    files = program(
        routines="subroutine level(x, y)\nreal(jprb) :: x(np), y(np)\ny = y + x\nend subroutine",
        before="real(jprb) :: z(np, nl)",
        work="z = st%q\ndo k = 1, nl\ncall level(st%t(:,k), z(:,k))\nend do\nst%q = z",
    )
    dimensions = {"horizontal": Dimension(indices=("jl",), sizes=("np",))}
    assert_same(pipeline, files, emulate=True, dimensions=dimensions)


@pytest.mark.parametrize(
    ("index", "call"), [("ibl", "call cpu_time(other%t(1,1))\nother%t(1,1) = 3"), ("1", "call reset(other%t)")]
)
def test_a_block_loop_stays_one_if_its_calls_launch_nothing(index, call):
    files = program(
        routines="subroutine reset(x)\nreal(jprb) :: x(:,:)\nprint *, x(1,1)\nx = 2\nend subroutine",
        end=f"do ibl = 1, nb\ncall other%update_view({index})\n{call}\nend do",
    )
    assert_same(BY_DIRECTIVES, files, emulate=True)


AT_T, AT_Q = ({"module": SHOWN, "setup": f"shown => host(:,:,:,{place})"} for place in (1, 2))
ON_THE_HOST = {
    "read": AT_Q | {"end": "print *, shown\nend do"},
    "read_of_an_input": AT_T | {"end": "print *, shown\nend do"},
    "store": AT_T | {"end": "shown = k\nend do"},
    "other_slice": {"end": "host(:,:,:,3) = host(:,:,:,4) + k\nend do"},
    "fetch": {
        "module": SHOWN,
        "setup": "other%f_t => st%f_q",
        "end": "call other%f_t%get_host_data_rdwr(shown)\nshown = shown + 1\nprint *, shown\nend do",
    },
    "strided_field": {
        "setup": "call field_new(st%f_q, data=host(:,:,2,2:4), persistent=.true.)",
        "end": "host(:,:,2,3) = host(:,:,2,2) + k\nend do",
    },
    "overwritten_field": AT_Q | {"start": "do k = 1, 2\nprint *, shown", "work": "st%q = st%t + k", "end": "end do"},
    "store_and_jump": AT_Q | {"end": "if (k == 1) then\nshown = shown + 1\ncycle\nend if\nend do"},
    "test_of_a_loop": AT_Q | {"start": "shown = 0\ndo while (sum(shown) < 650)", "end": "end do"},
    "threads": AT_Q
    | {
        "end": "!$omp parallel workshare default(none) shared(shown)\nshown = 2 * shown\n"
        "!$omp end parallel workshare\nend do"
    },
}
BY_ADDRESS = FieldOffload(GROUPS) | DataOffload(present_on_device=True, assume_deviceptr=True)
MOVERS = {
    "field_api": BY_FIELD_API,
    "directives": BY_DIRECTIVES,
    "resident": RESIDENT,
    "resident_directives": Offload(field_group_types=GROUPS, resident_in=("run",), transfers="directives"),
}


def with_host_code(case):
    files = program(**TIME_LOOP | ON_THE_HOST[case])
    declaration = "  real(jprb), target :: host(np, nl, nb, 4)\n"
    groups = files["groups.F90"].replace("  type group_type", f"{declaration}  type group_type")
    return files | {"groups.F90": groups, "main.F90": files["main.F90"].replace(declaration, "")}


@pytest.mark.parametrize("mover", MOVERS)
@pytest.mark.parametrize("case", ON_THE_HOST)
def test_host_code_in_a_region_may_reach_a_field_by_another_name(case, mover):
    assert_same(MOVERS[mover], with_host_code(case), emulate=True)


@pytest.mark.parametrize("transfers", ["field_api", "directives"])
@pytest.mark.parametrize("aim", [AT_T, AT_Q], ids=["input", "output"])
def test_a_handwritten_launch_may_reach_a_field_by_another_name(aim, transfers):
    launch = "!$acc kernels\nshown = shown + k\n!$acc end kernels\nend do"
    pipeline = SccField(field_group_types=GROUPS, transfers=transfers)
    assert_same(pipeline, program(**TIME_LOOP | aim | {"end": launch}), emulate=True)


@pytest.mark.parametrize("case", ["read", "store", "fetch", "overwritten_field"])
def test_host_code_may_reach_a_field_whose_device_address_kernels_take(case):
    assert_same(BY_ADDRESS, with_host_code(case))


REFUSED = {
    "block_hidden_by_associate": ("unclear-view", {"aiming": f"associate (ib => 1)\n{AIMING}end associate"}),
    "field_pointed_elsewhere": ("unclear-view", {"aiming": "self%f_t => self%f_q\n" + AIMING}),
    "subscript_changed_through_a_pointer": (
        "unclear-view",
        {
            "members": "real(jprb), pointer :: row(:) => null()",
            "module": "integer, target :: level = 1\ninteger, pointer :: chosen => null()",
            "aiming": AIMING + "self%row => self%q(:, level)",
            "start": "do k = 1, 2\nchosen = k",
            "work": "st%row = 1",
            "end": "end do",
        },
    ),
    "update_through_a_pointer_before_the_region": (
        "unknown-block",
        {
            "before": "type(group_type), pointer :: g\ng => other\ncall other%update_view(1)\ncall g%update_view(2)",
            "work": "call kernel(other%t, st%q)",
        },
    ),
}


@pytest.mark.parametrize(("code", "parts"), REFUSED.values(), ids=REFUSED)
def test_a_view_that_may_show_something_else_is_refused(code, parts):
    assert refusal_of(BY_FIELD_API, program(**parts)).code == code


def calling_back(printed):
    inner = f"contains\nsubroutine inner\nprint *, sum({printed})\nend subroutine"
    before = "procedure(), pointer :: action\naction => inner"
    return program(module=SHOWN, setup="shown => host(:,:,:,2)", before=before, end="call action()", after=inner)


@pytest.mark.parametrize("transfers", ["field_api", "directives"])
def test_a_callback_sees_what_the_device_wrote(transfers):
    assert_same(SccField(field_group_types=GROUPS, transfers=transfers), calling_back("shown"), emulate=True)


def test_a_view_in_a_callback_is_refused():
    assert "the view `st%q`" in refusal_of(BY_FIELD_API, calling_back("st%q")).message
