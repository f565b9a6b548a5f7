"""PragmaModel spells every clause, and what it writes compiles."""

import pytest

from loki_offload.passes import Pipeline
from loki_offload.transformations.pragma_model import PragmaModel
from support import INTEL_DEVICE, OPENACC, OPENMP, compile_fortran, refusal_of, transformed

LOOP = "do i = 1, 4\nend do"


def files_with(body):
    return {"driver.F90": f"subroutine driver(a, b, c, d, s)\nreal :: a(4), b(4), c(4), d(4), s, t\n{body}\nend\n"}


def directives(files):
    return [line[6:] for line in files["driver.F90"].splitlines() if line.startswith(("!$acc", "!$omp"))]


@pytest.mark.parametrize(
    ("body", "openacc", "openmp"),
    [
        (
            "!$loki structured-data in(a) inout(b) out(c) create(d)\n!$loki end structured-data",
            ["data copyin(a) copy(b) copyout(c) create(d)", "end data"],
            ["target data map(to: a) map(tofrom: b) map(from: c) map(alloc: d)", "end target data"],
        ),
        (
            "!$loki device-present vars(a, b)\n!$loki end device-present",
            ["data present(a, b)", "end data"],
            ["target data map(to: a, b)", "end target data"],
        ),
        (
            "!$loki unstructured-data in(a) create(b)\n!$loki update device(a) host(b) if(s > 0) async(1)\n"
            "!$loki wait queue(1)\n!$loki exit unstructured-data out(a) delete(b) finalize",
            [
                "enter data copyin(a) create(b)",
                "update device(a) self(b) if(s > 0) async(1)",
                "wait(1)",
                "exit data copyout(a) delete(b) finalize",
            ],
            [
                "target enter data map(to: a) map(alloc: b)",
                "target update to(a) from(b) if(s > 0)",
                "target update from(a)",
                "target exit data map(delete: a) map(delete: b)",
            ],
        ),
        (
            "!$loki loop gang private(t) firstprivate(d) vlength(64)\ndo j = 1, 2\n"
            f"!$loki loop vector private(c) reduction(+:t)\n{LOOP}\n"
            "!$loki end loop vector\nend do\n!$loki end loop gang",
            [
                "parallel loop gang private(t) firstprivate(d) vector_length(64)",
                "loop vector private(c) reduction(+:t)",
                "end parallel loop",
            ],
            [
                "target teams distribute private(t) firstprivate(d) thread_limit(64)",
                "parallel do private(c) reduction(+:t)",
                "end parallel do",
                "end target teams distribute",
            ],
        ),
        ("!$loki &\n!$loki & update host(a)", ["update self(a)"], ["target update from(a)"]),
        (
            "!$loki serial reduction(+:s)\ns = s + 1\n!$loki end serial",
            ["serial reduction(+:s)", "end serial"],
            ["target map(tofrom: s)", "end target"],
        ),
        ("!$loki routine seq", ["routine seq"], ["declare target"]),
        ("!$loki structured-data\n!$loki end structured-data", [], []),
    ],
)
def test_both_models(body, openacc, openmp):
    for model, toolchain, expected in (("openacc", OPENACC, openacc), ("omp-gpu", OPENMP, openmp)):
        files = transformed(PragmaModel(directive=model), files_with(body)).files
        assert directives(files) == expected
        compile_fortran(files, toolchain, link=False)


def test_what_is_left_at_the_end_follows_the_pipeline():
    files = files_with("!$loki update device(a)")
    assert directives(transformed(Pipeline(), files).files) == ["update device(a)"]
    assert directives(transformed(Pipeline(directive="openmp"), files).files) == ["target update to(a)"]


@pytest.mark.parametrize("test", ["size(a) > 1", "min(s, t) > 0", "z%re > 0"])
def test_ifx_compiles_a_guarded_release_within_a_region(test):
    body = f"""complex :: z
!$loki structured-data out(a)
!$loki exit unstructured-data delete(a) if({test})
!$loki end structured-data"""
    files = transformed(PragmaModel(directive="openmp"), files_with(body)).files
    assert f"if ({test}) then" in files["driver.F90"]
    compile_fortran(files, INTEL_DEVICE, link=False)


def test_markers_stay_unless_asked():
    files = files_with("!$loki separator")
    assert transformed(PragmaModel(), files).files == files
    assert "loki" not in transformed(PragmaModel(keep_loki_pragmas=False), files).files["driver.F90"]


@pytest.mark.parametrize("line", ["!$loki update devcie(a)", "!$loki device-ptr vars(a)"])
def test_nothing_is_dropped_silently(line):
    assert refusal_of(PragmaModel(directive="openmp"), files_with(line)).code == "no-spelling"


def test_one_pipeline_has_one_model():
    pipeline = PragmaModel(directive="openacc") | PragmaModel(directive="openmp")
    assert refusal_of(pipeline, files_with("")).code == "mixed-directives"
