"""The command line and the Python entry points."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest
import yaml

import loki_offload
from loki_offload import DataOffload, Idem, Refusal, transform_files, transform_text
from loki_offload.passes import registry

FORMAT_1 = Path(__file__).parent / "format_1"


def test_lokis_flags_and_their_other_spellings(work):
    run = work.run(
        "--no-debug", "convert", "--config=config.yaml", "-m", "offload", "--path", "src", "--out-path", "out",
        "--frontend", "fp", "--no-cpp", "-Isrc", "-DA=1", "-M", "xmod", "--omni-include", "x", "-l", "warning",
    )  # fmt: skip
    assert (run.status, run.err, len(work.listing())) == (0, "", 2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "no command"),
        (["convrt"], "did you mean `convert`?"),
        (["convert"], "--config"),
        (["convert", "-c", "config.yaml", "--sorce", "src"], "did you mean `--source`?"),
        (["convert", "-c", "config.yaml", "-D", "1 2"], "NAME=VALUE"),
        (["convert", "-c", "config.yaml", "-l", "loud"], "warning, error"),
        (["convert", "-c", "config.yaml", "-m", ""], "must name a pipeline"),
        (["config", "show"], "required"),
    ],
)
def test_wrong_usage_has_status_2(work, arguments, words):
    run = work.run(*arguments)
    assert (run.status, words in run.err) == (2, True)


def test_omni_is_refused(work):
    run = work.convert("--frontend", "omni")
    assert (run.status, "error[unsupported-flag]: the OMNI front end" in run.err) == (1, True)


def test_no_work_is_a_warning_that_the_log_level_can_hide(work, monkeypatch):
    work.write({"config.yaml": "pipelines: {offload: [Idem]}"})
    run = work.convert()
    assert (run.status, "warning[nothing-to-do]" in run.err) == (0, True)
    monkeypatch.setenv("LOKI_LOGGING", "ERROR")
    assert work.convert().err == ""


def test_diff_writes_only_into_a_build_folder(work):
    run = work.convert("--diff", build=None)
    assert "--- src/driver.F90\n+++ src/driver.offload.F90\n" in run.out
    assert "\n-  !$loki data\n+  !$acc data copy(pt)\n" in run.out
    assert work.listing("src") == ["driver.F90", "warm.F90"]
    assert "+  !$acc data" in work.convert("--diff").out
    assert len(work.listing()) == 2


def test_version_and_help_load_nothing_heavy():
    script = """
import sys, contextlib
from loki_offload.cli import main
main(["--version"])
with contextlib.suppress(SystemExit):
    main(["--help"])
assert not {"tree_sitter", "loki", "yaml", "pcpp"} & set(sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.startswith("loki-transform 0.")


def test_every_built_in_pass_is_listed_with_its_options(work):
    run = work.run("passes")
    assert [line for line in run.out.splitlines() if line[:1].strip()] == list(registry.BUILT_IN)
    assert "remove_openmp              true or false (default: false)" in run.out
    for name in ("DataOffload", "scc-field"):
        assert "Promises that the driver's dummies" in work.run("passes", name).out
    assert "did you mean `DataOffload`?" in work.run("passes", "dataoffload").err


def test_show_gives_each_value_with_its_origin(work):
    run = work.run("config", "show", str(FORMAT_1 / "site.yaml"))
    lines = [" ".join(line.replace(f"{FORMAT_1}/", "").split()) for line in run.out.splitlines()]
    expected = {
        "expand: true # base.toml:4", "strict: true # site.yaml:7", "remove_openmp: true # site.yaml:17",
        "present_on_device: true # kernels/radiation.yaml:4",
    }  # fmt: skip
    assert expected <= set(lines)
    again, first = work.load(run.out), work.load(name=FORMAT_1 / "site.yaml")
    assert (again.selection.routines, again.pipelines) == (first.selection.routines, first.pipelines)


def test_show_for_one_routine(work):
    run = work.run("config", "show", "--config", "config.yaml", "--routine", "DRIVER")
    assert run.out.split() == ["role:", "driver", "#", "config.yaml:3", "expand:", "true", "#", "config.yaml:1"]


def test_toml_becomes_yaml_with_the_same_data_and_its_comments(work):
    odd = (
        """[x-odd]\nwords = ['no', 'null', '1e3', '', "it's", "a\\nb", '# not a comment']\n"a b" = [[1], {x = 2.5}]\n"""
    )
    text = (FORMAT_1 / "base.toml").read_text() + odd
    work.write({"a.config": text})
    assert work.run("config", "to-yaml", "a.config", "-o", "a.yaml").status == 0
    written = Path("a.yaml").read_text()
    assert yaml.safe_load(written) == work.load(name="a.yaml").tree.plain() == tomllib.loads(text)
    assert "    # the seed\n    role: driver\n" in written
    assert "overwrites-input" in work.run("config", "to-yaml", "a.config", "-o", "a.config").err


def test_the_schema_accepts_good_files_and_finds_typing_errors(work):
    schema = json.loads(work.run("config", "schema").out)
    jsonschema.Draft202012Validator.check_schema(schema)
    valid = jsonschema.Draft202012Validator(schema).is_valid
    bundled = Path(loki_offload.__file__).parent.glob("scheduler_configs/*.yaml")
    assert all(valid(yaml.safe_load(path.read_text())) for path in [FORMAT_1 / "site.yaml", *bundled])
    toml = (FORMAT_1 / "base.toml").read_text()
    assert valid(tomllib.loads(toml))
    assert not valid(tomllib.loads(toml.replace("offload_index", "ofload_index")))
    for wrong in ("{DataOffload: {remove_opnmp: true}}", "{DataOffload: {remove_openmp: 3}}"):
        assert not valid(yaml.safe_load(work.config.replace("DataOffload", wrong)))


def test_transform_files_writes_only_if_asked(work):
    result = transform_files(Idem() | DataOffload(), "src", "driver")
    assert "!$acc data copy(pt)" in result.files["src/driver.F90"]
    assert (result.outputs, work.listing("src")) == ((), ["driver.F90", "warm.F90"])
    result = transform_files(DataOffload(), [Path("src")], ["DRIVER"], build="out", mode="gpu")
    assert result.outputs == (Path("out/driver.gpu.F90"), Path("out/warm.gpu.F90"))
    assert result.outputs[0].read_text() == result.files["src/driver.F90"]


def test_transform_files_preprocesses(work):
    work.write({"src/warm.F90": work.kernel.replace("1.0", "STEP")})
    assert "pt + 3.0" in transform_files(Idem(), "src", "driver", cpp=True, defines="STEP=3.0").files["src/warm.F90"]


def test_transform_text_refuses_with_diagnostics(work):
    with pytest.raises(Refusal) as raised:
        transform_text(DataOffload(), {"d.F90": work.driver}, "driver")
    assert str(raised.value.diagnostics[0].location) == "d.F90:7:10"


def test_the_package_exports_every_pass():
    assert {name for name in registry.BUILT_IN if name[0].isupper()} <= set(loki_offload.__all__)
    assert [getattr(loki_offload, name).__name__ for name in loki_offload.__all__] == loki_offload.__all__


def test_the_version_is_given_after_the_command_too(work):
    assert work.run("convert", "--version") == work.run("--version")


def test_a_flag_that_belongs_before_the_command(work):
    run = work.convert("--debug")
    assert (run.status, "put `--debug` before the command" in run.err) == (2, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("role: driver", "role: kernel", "config.yaml:3:3: warning[nothing-to-do]: no routine is a driver"),
        ("[DataOffload]", "[]", "config.yaml:5:3: warning[nothing-to-do]: the pipeline `offload` has no steps"),
    ],
)
def test_a_run_that_can_change_nothing_warns(work, old, new, message):
    work.write({"config.yaml": work.config.replace(old, new)})
    run = work.convert()
    assert (run.status, message in run.err) == (0, True)


def test_a_run_without_sources_says_so(work):
    assert "no --source is given" in work.run("convert", "--config", "config.yaml", "--mode", "offload").err


def test_every_registered_name_is_in_the_package():
    import loki_offload
    from loki_offload.passes import registry

    for name in registry.BUILT_IN:
        assert getattr(loki_offload, registry.target(name)[1]) is registry.load(name)


def test_a_misspelt_group_type_that_the_driver_does_not_declare(work):
    work.write({"src/groups.F90": "module groups\ntype state_type\nend type\ntype(state_type) :: st\nend module\n"})
    work.write({"config.yaml": work.config.replace("[DataOffload]", "[FieldOffload: {field_group_types: stat_typ}]")})
    run = work.convert()
    assert (run.status, "config.yaml:6:57: warning[missing-type]" in run.err) == (0, True)
    assert "did you mean `state_type`?" in run.err


def test_the_errors_of_all_modes_are_reported_together(work):
    broken = work.driver.replace("!$loki end data", "")
    work.write({"src/driver.F90": broken, "src/second.F90": broken.replace("driver", "second")})
    routines = "routines:\n  second: {role: driver, mode: other}"
    work.write({"config.yaml": work.config.replace("routines:", routines) + "  other: [DataOffload]\n"})
    run = work.convert("--multipipeline")
    assert (run.status, run.err.count("error[unpaired-region]")) == (1, 2)


def run_plug_in(work, statement):
    head = "from loki_offload import Transformation\nclass Mine(Transformation):\n"
    work.write({"mine.py": f"{head}    def transform_kernel(self, kernel, context):\n        {statement}\n"})
    step = "transformations: {Mine: {module: mine, path: .}}\n"
    work.write({"config.yaml": step + work.config.replace("DataOffload", "Mine")})
    return work.convert()


def test_a_pass_that_exits_is_no_success(work):
    run = run_plug_in(work, "raise SystemExit(0)")
    assert (run.status, "a pass called exit(0)" in run.err, "mine.py:4" in run.err) == (1, True, True)


def test_a_pass_that_fails_names_the_routine(work):
    assert "note: Mine was at work on src/warm.F90:1:1" in run_plug_in(work, "1 / 0").err


def test_a_pass_that_yields_nothing(work):
    assert run_plug_in(work, "pass").status == 0


@pytest.mark.parametrize(("redirection", "cause"), [(">/dev/full", "No space left"), (">&-", "it is closed")])
@pytest.mark.parametrize("command", ["convert --diff", "explain", "passes", "--version"])
def test_output_that_cannot_be_written_is_refused(work, command, redirection, cause):
    options = "-c config.yaml -m offload -s src" if command[0] in "ce" else ""
    line = f"'{sys.executable}' -m loki_offload {command} {options} {redirection}"
    done = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 2)
    assert done.stderr.startswith(f"error[cannot-write]: cannot write to standard output: {cause}")


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_messages_that_cannot_be_written_change_nothing_else(work, redirection):
    line = f"'{sys.executable}' -m loki_offload convert -c config.yaml -m offload -s src -b out {redirection}"
    done = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert (done.returncode, done.stdout, len(work.listing())) == (0, "", 2)


def test_the_log_level_hides_the_warnings_of_a_refused_run_too(work):
    work.write({"config.yaml": work.config.replace("routines:", "routines:\n  absent: {}"), "src/warm.F90": ""})
    assert "warning[missing-routine]" in work.convert().err
    run = work.convert("-l", "error")
    assert (run.status, "error[missing-callee]" in run.err, "warning" in run.err) == (1, True, False)


def test_python_callers_get_the_warnings_of_the_command(work):
    work.write({"src/again.F90": work.kernel})
    Path("src/gone.F90").symlink_to("nowhere")
    warnings = transform_files(DataOffload(), "src", ["driver", "absent"]).warnings
    assert {each.code for each in warnings} == {"skipped-source", "missing-routine", "defined-twice"}
    assert "nothing-to-do" in [each.code for each in transform_files(DataOffload(), "src", []).warnings]


def test_a_second_run_in_one_process_sees_an_edited_plug_in(work):
    assert "first" in run_plug_in(work, "raise ValueError('first')").err
    assert "other" in run_plug_in(work, "raise ValueError('other')").err
