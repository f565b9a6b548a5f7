from loki_offload.transformations.remove_calls import RemoveCalls
from support import run_fortran, transformed

HOOK = """
module yomhook
  logical :: lhook = .true.
  type timer_type
  contains
    procedure, nopass :: start => dr_hook
  end type
contains
  subroutine dr_hook(name)
    character(*) :: name
    print '(a)', name
  end subroutine
  subroutine clock(t)
    real, intent(out) :: t
    t = 1
  end subroutine
end module
"""


def program(kernel_body, uses="use yomhook, only: lhook, dr_hook, timer_type, clock"):
    return {
        "hook.F90": HOOK,
        "main.F90": "program main\n call driver\nend program\n",
        "driver.F90": "subroutine driver\n use yomhook\n call dr_hook('driver')\n call kernel(1)\nend subroutine\n",
        "kernel.F90": f"subroutine kernel(n)\n  {uses}\n  type(timer_type) :: timer\n{kernel_body}\nend subroutine\n",
    }


def printed(step, files):
    result = transformed(step, files, disable=["dr_hook", "*%start"])
    return run_fortran(result.files).stdout.split(), result


def test_calls_go_with_their_guards_and_imports():
    body = """\
  IF (LHOOK) CALL DR_HOOK('in')
  if (lhook) then
    if (n > 0) call dr_hook('nested')
  end if
  call dr_hook('a'); print '(a)', 'work'
  do 10 i = 1, 2
10 call dr_hook('label')"""
    words, result = printed(RemoveCalls(), program(body))
    assert words == ["work"]
    kernel = result.files["kernel.F90"].lower()
    assert "only: lhook, timer_type, clock\n" in kernel
    assert "dr_hook" not in kernel and "if" not in kernel


def test_a_guard_that_calls_a_function_still_runs():
    body = """\
  if (loud()) then
    call dr_hook('in')
  end if
contains
  logical function loud()
    print '(a)', 'asked'
    loud = .true.
  end function"""
    assert printed(RemoveCalls(), program(body))[0] == ["asked"]


def test_kernel_only_patterns_renames_and_statements():
    body = "  call timer%start('t')\n  call hook('h')\n  WRITE (6, *) 'noise'\n  write(*, *) 'kept'"
    step = RemoveCalls(("Timer%*", "DR_HOOK"), ("write(6",), remove_imports=False, kernel_only=True)
    words, result = printed(step, program(body, "use yomhook, only: timer_type, hook => dr_hook"))
    assert words == ["driver", "kept"]
    assert "hook => dr_hook" in result.files["kernel.F90"]


def test_a_result_that_is_still_used_gets_a_warning():
    step = RemoveCalls(("clock",))
    (warning,) = transformed(step, program("  call clock(t)\n  print *, t")).warnings
    assert (warning.code, warning.location.line) == ("removed-result", 4)
    assert not transformed(step, program("  call clock(t)")).warnings
