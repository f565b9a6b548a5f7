"""A refused run names every cause that can be known, each once, and its help asks only for what is still to do."""

import pytest

from loki_offload import transform_files
from loki_offload.diagnostics import Refusal
from loki_offload.pipelines.scc import Scc
from support import refusal_of, transformed
from support.columns import CALL, around_kernels, driver, kernel, program

FLAT = "subroutine flat(n, p)\ninteger :: n\nreal(wp) :: p(n)\np(n) = p(1)\nend subroutine\n"


def errors_of(files, drivers=("driver",), **options):
    with pytest.raises(Refusal) as caught:
        transformed(Scc(), files, drivers, **options)
    return [each for each in caught.value.diagnostics if each.severity == "error"]


def causes(errors):
    return sorted((each.code, each.location.text) for each in errors)


def test_the_causes_of_all_stages():
    body = """
    call elsewhere(klev)
    jk = 1
    associate (x => pt(1,jk))
    jk = 2
    pq(1,1) = x
    end associate
    include 'random.inc'
    calls = calls + 1
    pq(:,2) = shared
    pq(:,3) = shared
    call flat(4, pq(1:2,1:2))
    """
    physics = kernel("physics", body, "integer, save :: calls = 0\nreal(wp) :: shared\ncommon /block/ shared")
    drivers = {"driver": driver("driver", f"call physics{CALL}\nps(:,ibl) = ps(:,max(1,ibl-1))")}
    files = program([FLAT, physics], drivers, extra={"random.inc": "call random_number(ps)\n"})
    assert causes(errors_of(files)) == [
        ("array-copy", "call flat(4, pq(1:2,1:2))"),
        ("associate-form", "pq(1,1) = x"),
        ("block-dependence", "calls = calls + 1"),
        ("block-dependence", "ps(:,ibl) = ps(:,max(1,ibl-1))"),
        ("device-cannot-run", "call random_number(ps)"),
        ("device-cannot-run", "pq(:,2) = shared"),
        ("missing-callee", "call elsewhere(klev)"),
    ]


def test_what_follows_from_a_cause_is_no_cause():
    """The work array is only written throughout by the call that is refused."""
    fill = "subroutine fill(n, w)\ninteger :: n\nreal(wp) :: w(n)\ncall random_number(w)\nend subroutine\n"
    body = f"call physics{CALL}\ncall fill(nproma, w)\nps(:,ibl) = w\nw = 2 * w\npq(:,1,ibl) = w"
    files = program(
        [fill, kernel("physics", "ps = 1")], {"driver": driver("driver", body, declarations="real(wp) :: w(nproma)")}
    )
    assert causes(errors_of(files)) == [("device-cannot-run", "call random_number(w)")]


def test_a_block_loop_stays_one_without_its_call():
    loop = "do jk = 1, 2"
    drivers = {
        "driver": driver("driver", f"call nowhere{CALL}\ncall random_number(total)", before=loop, after="end do")
    }
    assert {each.location.text for each in errors_of(program([FLAT], drivers))} == {
        f"call nowhere{CALL}",
        "call random_number(total)",
    }


def test_a_missing_routine_is_one_cause():
    bodies = dict.fromkeys(("first", "second"), ("call elsewhere(klev)\nps = 1\ncall elsewhere(klon)",))
    (error,) = errors_of(*around_kernels(bodies))
    assert (error.code, error.notes[0].count("kernels.F90:")) == ("missing-callee", 3)


def test_help_names_the_setting_that_is_in_the_way():
    files, drivers = around_kernels({"physics": ("call flat(klon, ps)",)}, [FLAT])
    error = refusal_of(Scc(), files, drivers, disable=["flat"])
    assert error.help == "take it off `disable`, or list it under `remove_calls`"


def test_help_does_not_ask_for_a_source_that_is_there():
    error = refusal_of(Scc(), *around_kernels({"physics": ("call flat(klon, ps, klev)",)}, [FLAT]))
    assert (error.code, "--source" in error.help, "kernels.F90" in error.help) == ("missing-callee", False, True)


@pytest.mark.parametrize("cpp", [False, True])
def test_help_asks_for_preprocessing_only_if_there_was_none(cpp, tmp_path):
    files, drivers = around_kernels({"physics": ("ps = 1 +* 2",)})
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(Refusal) as caught:
        transform_files(Scc(), tmp_path, drivers, cpp=cpp)
    (error,) = caught.value.diagnostics
    assert (error.code, error.help.startswith("correct it"), "--cpp" in error.help) == ("syntax-error", True, not cpp)


def test_a_refused_block_index_gives_no_errors_on_the_arrays_that_it_picks():
    text = driver("driver", f"call physics{CALL}", epilogue="print *, ibl")
    text = text.replace("  ibl = ", "if (pt(1,1,1) < 0) cycle\nibl = ")
    (error,) = errors_of(program([kernel("physics", "ps(kidia:kfdia) = 1")], {"driver": text}))
    assert "`ibl`" in error.message
