"""The source forms through one of Loki's passes: each comes through unharmed or is refused at a line."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

FORMS = Path(__file__).parents[1] / "forms"
RUNNER = runpy.run_path(str(FORMS / "run.py"), run_name="forms")
COME_THROUGH = """
attribute_statements bind_c_without_name
block_data character_star_length cpp_file_macro cpp_guarded_private cpp_line_macro
dimension_attribute_override directive_like_trailing_comment double_negation double_precision double_precision_function
endfile_statement eqv_function_called_once external_attribute_kind external_function_statement fixed_form_basic
fixed_form_lone_ampersand fixed_form_omp_sentinel fixed_form_tabs flush_statement form_feed goto_labelled_end_do
goto_labelled_end_subroutine latin1_string long_inline_if_string long_string_literal long_sum main_program_dropped
omp_clause_commas omp_directive_trailing_comment overloaded_eqv parenthesised_argument pointer_lower_bound scan_bare_end
scan_sentinel_call select_case_empty_branch shared_do_label string_doubled_quotes structure_constructor utf8_bom
value_statement
""".split()  # noqa: SIM905
INPUTS = sorted((FORMS / "inputs").iterdir())


@pytest.fixture
def verdict(warm_loki, monkeypatch, tmp_path, capfd):
    """The runner's verdict, with the command run in this process."""
    from loki_offload.cli.main import main

    names = RUNNER["verdict"].__globals__
    execute = names["execute"]

    def execute_here(command, cwd):
        if command[0] != "loki-transform":
            return execute(command, cwd)
        monkeypatch.chdir(cwd)
        status = main(command[1:])
        return subprocess.CompletedProcess(command, status, b"", capfd.readouterr().err.encode(errors="replace"))

    monkeypatch.setitem(names, "execute", execute_here)
    return lambda path: RUNNER["verdict"](path, "loki", ["loki-transform"], tmp_path)


@pytest.mark.parametrize("path", INPUTS, ids=lambda path: path.stem)
def test_form(path, verdict):
    assert verdict(path) == ("ok" if path.stem in COME_THROUGH else "refused")


def test_the_installed_command():
    tool = Path(sys.executable).with_name("loki-transform")
    command = [sys.executable, FORMS / "run.py", "--check", "loki", "--tool", tool, "double_precision", "class_star"]
    assert "1/2 inputs hold, 1 refused" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
