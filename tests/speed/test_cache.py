import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CACHE = Path("out/.loki-offload-cache")
LEAF, DRIVER = "src/physics0/kernel5.F90", "src/shared/driver.F90"
HIT = "nothing has changed"
FIRST_STATEMENT = "PFLUX(KIDIA:KFDIA,1) = 0.0_JPRB"
WRITES_PU = "SUBROUTINE HELPER(P)\nREAL :: P(*)\nP(1) = 0\nEND SUBROUTINE\n"
PLUG_IN = """
from dataclasses import dataclass
from loki_offload.fortran import insert_after
from loki_offload.passes import Transformation
import wording

@dataclass(frozen=True)
class Mark(Transformation):
    def transform_driver(self, driver, context):
        context.project.store.depend_on("mark.txt")
        yield insert_after(driver.header, [f"! first {wording.WORD} {open('mark.txt').read()}"])
"""


def count(log, what):
    return int(re.search(rf"files {what}: (\d+)", log)[1])


def told(log):
    return [line for line in log.partition("timings:")[0].splitlines() if " -> " not in line]


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)


def add_statement(model, statement):
    model.edit(LEAF, FIRST_STATEMENT, f"{FIRST_STATEMENT}\n{statement}")


def with_header(model, text="CONTINUE\n"):
    add_statement(model, '#include "body.h"')
    if text:
        write("include/body.h", text)


def with_helper(model, text=WRITES_PU):
    add_statement(model, "CALL HELPER(PU)")
    model.edit("offload.yaml", "strict: true", "strict: false")
    if text:
        write("src/helper.F90", text)


def with_conditional(model):
    add_statement(model, "#ifdef DAMPED\nPU(1,1) = 0\n#endif")
    model.flags.append("--cpp")


def with_swappable_dummies(model):
    with_helper(model, "SUBROUTINE HELPER(P, Q)\nREAL :: P(*), Q(*)\nP(1) = Q(1)\nEND SUBROUTINE\n")
    model.edit(LEAF, "HELPER(PU)", "HELPER(PU, PT)")


def with_reexport(model):
    write("src/front.F90", "MODULE FRONT\nUSE BACK, ONLY: HELPER => READER\nEND MODULE\n")
    routines = WRITES_PU.replace("HELPER", "WRITER") + WRITES_PU.replace("HELPER", "READER").replace("P(1) = 0", "")
    write("src/back.F90", f"MODULE BACK\nCONTAINS\n{routines}END MODULE\n")
    model.edit(LEAF, "USE YOMHOOK", "USE FRONT\nUSE YOMHOOK")
    add_statement(model, "CALL HELPER(PU)")


def with_polymorphic_call(model):
    binding = "CONTAINS\nPROCEDURE, NOPASS :: ACT => HELPER\nEND TYPE\nCONTAINS\n"
    write("src/base.F90", f"MODULE BASE\nTYPE PLAIN\n{binding}{WRITES_PU.replace('P(1) = 0', '')}END MODULE\n")
    write("later/more.F90", f"MODULE MORE\nUSE BASE, ONLY: PLAIN\nTYPE, EXTENDS(PLAIN) :: T\n{binding}{WRITES_PU}END\n")
    model.edit(LEAF, "USE YOMHOOK", "USE BASE\nUSE YOMHOOK")
    model.edit(LEAF, "INTEGER(KIND=JPIM) :: JL", "CLASS(PLAIN), POINTER :: YL\nINTEGER(KIND=JPIM) :: JL")
    add_statement(model, "CALL YL%ACT(PU)")


def with_base_configuration(model):
    Path("offload.yaml").rename("base.yaml")
    write("offload.yaml", "extends: base.yaml\n")


def with_kernel_folder(model):
    Path("kernels").mkdir()
    model.edit("offload.yaml", "default:", "kernels: kernels\ndefault:")


def nothing(model):
    pass


CHANGES = {
    "statement of a leaf": (nothing, lambda m: add_statement(m, "PU(1,1) = 0")),
    "driver": (nothing, lambda m: m.edit(DRIVER, "ENDDO", "PU(1,1,IBL) = 0\nENDDO")),
    "call removed": (nothing, lambda m: m.edit("src/physics0/kernel0.F90", "CALL KERNEL1(", "CALL KERNEL2(")),
    "line of a warning": (lambda m: with_header(m, ""), lambda m: m.edit(LEAF, "IMPLICIT", "\n\nIMPLICIT")),
    "dummies of a callee": (with_swappable_dummies, lambda m: m.edit("src/helper.F90", "(P, Q)", "(Q, P)")),
    "module in between": (with_reexport, lambda m: m.edit("src/front.F90", "READER", "WRITER")),
    "type extended": (with_polymorphic_call, lambda m: shutil.copy("later/more.F90", "src")),
    "source added": (lambda m: with_helper(m, ""), lambda m: write("src/helper.F90", WRITES_PU)),
    "source removed": (with_helper, lambda m: Path("src/helper.F90").unlink()),
    "include edited": (with_header, lambda m: m.edit("include/body.h", "CONTINUE", "PU(1) = 0")),
    "include found": (lambda m: with_header(m, ""), lambda m: write("include/body.h", "PU(1,1) = 0\n")),
    "include shadowed": (with_header, lambda m: write("src/physics0/body.h", "PU(1,1) = 0\n")),
    "include shadowed under cpp": (
        lambda m: (with_header(m), m.flags.append("--cpp")),
        lambda m: write("src/physics0/body.h", "PU(1,1) = 0\n"),
    ),
    "macro in a header under cpp": (
        lambda m: (
            with_header(m, "#define AIM PU\n"),
            m.edit(LEAF, "END ASSOCIATE", "AIM(1,1) = 0\nEND ASSOCIATE"),
            m.flags.append("--cpp"),
        ),
        lambda m: m.edit("include/body.h", "PU", "PT"),
    ),
    "other file under cpp": (
        lambda m: (with_header(m, "#define AIM PU\nAIM(1,1) = 0 +\n"), m.flags.append("--cpp")),
        lambda m: m.edit(DRIVER, "ENDDO", "PT(1,1,IBL) = 0\nENDDO"),
    ),
    "define": (with_conditional, lambda m: m.flags.append("-DDAMPED")),
    "configuration": (nothing, lambda m: m.edit("offload.yaml", "[dr_hook]", "[dr_hook, kernel1]")),
    "extended configuration": (with_base_configuration, lambda m: m.edit("base.yaml", "DataOffload", "Idem")),
    "kernel configuration added": (with_kernel_folder, lambda m: write("kernels/kernel1.yaml", "expand: false\n")),
}


@pytest.mark.parametrize("kind", CHANGES)
def test_warm_equals_cold_after_a_change(model, kind):
    set_up, change = CHANGES[kind]
    set_up(model)
    before = told(model.convert()), model.outputs()
    assert HIT in model.convert()
    change(model)
    warm_log, cold_log = model.convert(), model.convert("--no-cache", build="cold")
    cold = model.outputs("cold")
    assert HIT not in warm_log
    assert (told(cold_log), cold) != before
    assert told(warm_log) == told(cold_log)
    assert warm_log.count(" -> ") == len(cold)
    assert cold.items() <= model.outputs().items()


def test_plug_in_code_and_the_files_it_names_count(model):
    write("plug/marking.py", PLUG_IN)
    write("library/wording.py", "WORD = 'second'")
    write("mark.txt", "third")
    model.edit("offload.yaml", "[DataOffload]", "[Mark]\ntransformations:\n  Mark: {module: marking, path: plug}")
    for name, old, new in [
        ("mark.txt", "third", "third"),
        ("plug/marking.py", "first", "1st"),
        ("library/wording.py", "second", "2nd"),
        ("mark.txt", "third", "3rd"),
    ]:
        model.edit(name, old, new)
        run = model.spawn("--depfile", "deps.d", environment={"PYTHONPATH": "library"})
        assert new.encode() in model.outputs().get("driver.offload.F90", b""), run.stderr
    assert "mark.txt" in Path("deps.d").read_text()


def test_a_loki_stage_is_reused_until_the_name_of_its_interpreter_means_another(make_model, monkeypatch):
    model = make_model(25)
    step = "{module: loki.transformations, classname: IdemTransformation, engine: loki}"
    model.edit("offload.yaml", "[DataOffload]", f"[Same]\ntransformations:\n  Same: {step}\nloki: {{python: snake}}")
    for folder in ("first", "second"):
        write(f"{folder}/snake", f'#!/bin/sh\necho {folder} >> runs\nexec "{sys.executable}" "$@"\n')
        Path(folder, "snake").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("first").absolute()), prepend=":")
    model.convert()
    write("src/unrelated.F90", WRITES_PU)
    assert HIT not in model.convert()
    assert Path("runs").read_text().split() == ["first"]
    monkeypatch.setenv("PATH", str(Path("second").absolute()), prepend=":")
    model.convert()
    assert Path("runs").read_text().split() == ["first", "second"]


def test_another_installation_starts_afresh(model, monkeypatch):
    cold = count(model.convert(), "analysed")
    Path("site/tree_sitter-99.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend("site")
    assert count(model.convert(), "analysed") == cold


def test_an_unchanged_run_parses_and_imports_nothing_and_repeats_the_warnings(model):
    with_header(model, "")
    first = model.spawn()
    stamps = {path: path.stat().st_mtime_ns for path in Path("out").rglob("*")}
    again = model.spawn(before="import atexit; atexit.register(lambda: print(*sys.modules))")
    assert HIT in again.stderr
    assert "warning[missing-include]" in first.stderr
    assert again.stderr.startswith(first.stderr.partition("timings:")[0])
    assert "loki_offload.cli" in again.stdout.split()
    assert not {"tree_sitter", "loki", "yaml", "loki_offload.analysis", "multiprocessing"} & set(again.stdout.split())
    assert stamps == {path: path.stat().st_mtime_ns for path in Path("out").rglob("*")}


@pytest.mark.parametrize(
    ("old", "new", "analysed"),
    [
        (FIRST_STATEMENT, f"{FIRST_STATEMENT}\nZFLUX(1,1) = 0", 1),
        (":: ZHOOK_HANDLE", ":: ZHOOK_HANDLE, ZMORE", 1),
        ("INTENT(INOUT) :: PTENT", "INTENT(INOUT), TARGET :: PTENT", 2),
    ],
    ids=["statement", "local variable", "interface"],
)
def test_an_edit_redoes_that_file_and_only_callers_that_can_tell(model, old, new, analysed):
    model.convert()
    stamps = {path.name: path.stat().st_mtime_ns for path in Path("out").glob("*.F90")}
    model.edit(LEAF, old, new)
    assert count(model.convert(), "analysed") == analysed
    rewritten = [name for name, stamp in stamps.items() if Path("out", name).stat().st_mtime_ns != stamp]
    assert rewritten == ["kernel5.offload.F90"]


def test_an_edit_has_the_kernel_passes_redo_that_file_alone(model):
    model.flags += ["-m", "scc"]
    assert count(model.convert(), "transformed") > 8
    model.edit("src/physics0/kernel6.F90", "*PAP(JL,JK)/RG", "*PAP(JL,JK)/RG/2")
    assert count(model.convert(), "transformed") == 1
    model.convert("--no-cache", build="cold")
    assert model.outputs() == model.outputs("cold")
    assert b"/2" in model.outputs()["kernel6.scc.F90"]


def test_an_option_for_one_kernel_has_the_passes_redo_that_kernel_alone(model):
    with_kernel_folder(model)
    model.edit("offload.yaml", "[DataOffload]", "[RemoveCalls]")
    model.convert()
    write("kernels/kernel5.yaml", "options: {RemoveCalls: {call_names: [other]}}\n")
    assert count(model.convert(), "transformed") == 1
    assert [name for name, text in model.outputs().items() if b"DR_HOOK(" in text] == ["kernel5.offload.F90"]


def test_lost_or_edited_outputs_come_back(model):
    model.convert("--depfile", "deps.d")
    expected = model.outputs(), Path("deps.d").read_text()
    for spoil in (Path("out/kernel1.offload.F90").unlink, Path("deps.d").unlink, lambda: write("deps.d", "other")):
        spoil()
        assert count(model.convert("--depfile", "deps.d"), "analysed") == 0
        assert (model.outputs(), Path("deps.d").read_text()) == expected


class Alarm:
    def __reduce__(self):
        return open, ("code-was-run", "w")


DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "still JSON": lambda data: data.replace(b'"ptent":3', b'"ptent":1').replace(b"kernel1.", b"kernel9."),
    "older": lambda data: b"loki-offload cache 0\n" + data.partition(b"\n")[2],
    "pickle": lambda data: pickle.dumps(Alarm()),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_or_foreign_cache_is_rebuilt(model, kind):
    cold, expected = count(model.convert(), "analysed"), model.outputs()
    for path in CACHE.iterdir():
        path.write_bytes(DAMAGE[kind](path.read_bytes()))
    assert count(model.convert(), "analysed") == cold
    assert model.outputs() == expected
    assert HIT in model.convert()
    assert not Path("code-was-run").exists()


def test_a_refused_run_writes_no_cache_and_keeps_an_old_one(model):
    add_statement(model, "CALL NOWHERE(PU)")
    model.convert(status=1)
    assert not Path("out").exists()
    model.edit(LEAF, "CALL NOWHERE(PU)", "! mended")
    model.convert()
    model.edit(LEAF, "! mended", "CALL NOWHERE(PU)")
    assert "missing-callee" in model.convert(status=1)
    model.edit(LEAF, "CALL NOWHERE(PU)", "! mended")
    assert HIT in model.convert()


def test_twin_modules_are_refused_once_their_statements_differ(model):
    shutil.copy(LEAF, "src/twin.F90")
    model.convert()
    add_statement(model, "PU(1,1) = 0")
    assert "ambiguous-module" in model.convert(status=1)


def test_no_cache_neither_reads_nor_writes_one(model):
    cold = count(model.convert("--no-cache"), "analysed")
    assert not CACHE.exists()
    model.convert()
    assert count(model.convert("--no-cache"), "analysed") == cold


def test_a_full_disk_costs_only_the_cache(model):
    limit = "import resource; sys.dont_write_bytecode = True; resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))"
    run = model.spawn(before=limit)
    assert (run.returncode, "cannot write the cache" in run.stderr) == (0, True), run.stderr
    assert list(CACHE.iterdir()) == []
    model.convert(build="cold")
    assert model.outputs() == model.outputs("cold")


@pytest.mark.parametrize("at", ["kernel5.offload.F90", ".store", ".run"])
def test_a_kill_half_way_leaves_nothing_corrupt(model, at):
    model.convert()
    add_statement(model, "PU(1,1) = 0")
    hook = f"sys.addaudithook(lambda e, a: e == 'os.rename' and str(a[1]).endswith({at!r}) and os._exit(9))"
    assert model.spawn(before=hook).returncode == 9
    model.convert()
    model.convert("--no-cache", build="cold")
    assert model.outputs() == model.outputs("cold")
    assert HIT in model.convert()


def test_concurrent_runs_share_a_build_folder(model):
    command = model.command("-l", "error")
    runs = [subprocess.Popen(command, env=model.environment, stderr=subprocess.DEVNULL) for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert HIT in model.spawn().stderr
    model.convert("--no-cache", build="cold")
    assert model.outputs() == model.outputs("cold")


def test_a_plan_is_cached_beside_the_conversion_and_does_its_work(model):
    plan = ("--plan-file", "plan.cmake")
    model.convert(*plan)
    log = model.convert()
    assert (count(log, "analysed"), count(log, "transformed")) == (0, 0)
    assert HIT in model.convert(*plan)
    model.edit("src/physics0/kernel1.F90", "CALL KERNEL5(", "CALL KERNEL6(")
    model.convert(*plan)
    assert "kernel5" not in Path("plan.cmake").read_text()
