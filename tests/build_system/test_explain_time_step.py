"""`explain` under `resident_in`, against the bytes that programs move."""

import json
import re
from pathlib import Path

import pytest

from loki_offload.cli import main
from support import INTEL_DEVICE, read_files, run_fortran
from support.compiling import STAND_IN

CASES = Path(__file__).parents[1] / "columns" / "cases" / "step"
ARRAY, STEPS = 8 * 32 * 40 * 8, 20
CONFIG = """\
default: {role: kernel, expand: true, disable: [field_module, field_factory_module, sample_mod]}
routines: {heat: {role: driver}, moisten: {role: driver}}
pipelines:
  arrays: [{scc-openmp: {resident_in: [run]}}]
  fields: [{scc-field: {resident_in: [run], field_group_types: [state_type], transfers: field_api}}]
"""


class Model:
    """A shared case with some of its driver's text replaced."""

    def __init__(self, folder, capsys, mode, changes=()):
        self._folder, self._capsys = folder, capsys
        self._files = read_files(CASES / f"{mode}_across_routines")
        for old, new in changes:
            assert old in self._files["driver.F90"]
            self._files["driver.F90"] = self._files["driver.F90"].replace(old, new)
        (folder / "src").mkdir()
        for name, text in self._files.items():
            (folder / "src" / name).write_text(text)
        (folder / "config.yaml").write_text(CONFIG)
        self._options = ["-c", str(folder / "config.yaml"), "-m", mode, "-s", str(folder / "src"), "-s", str(STAND_IN)]

    def explained(self, form):
        assert main(["explain", *self._options, "--format", form, "--dim", "nblocks=8"]) == 0
        return self._capsys.readouterr().out

    def step(self):
        (step,) = json.loads(self.explained("json"))["time_steps"]
        return step

    def run(self, *toolchain, **options):
        assert main(["convert", *self._options, "-b", str(self._folder / "out")]) == 0
        made = {re.sub(r"\.\w+\.", ".", name): text for name, text in read_files(self._folder / "out").items()}
        return run_fortran(self._files | made, *toolchain, **options)


def in_arrays(step):
    return [tuple(count / ARRAY for count in step[when].values()) for when in ("once", "each_step", "some_steps")]


def forcing(step):
    """The array, direction, tests and statement of each transfer that is not made just once."""
    moves = ((array["name"], move) for array in step["arrays"] for move in array["moves"] if move["when"] != "once")
    return [(name, move["direction"], move["conditions"], move["source"]["text"]) for name, move in moves]


def test_each_remaining_transfer_has_its_statement(tmp_path, capsys):
    model = Model(tmp_path, capsys, "arrays")
    step = model.step()
    assert in_arrays(step) == [(3, 2), (0, 0), (1, 1)]
    assert forcing(step) == [
        ("p", "to_device", ["n == 10"], "if (n == 10) p(:, 4, :) = 9"),
        ("t", "to_host", ["mod(n, 5) == 0"], "if (mod(n, 5) == 0) print *, n, t(3, 4, 5), maxval(t)"),
    ]
    table, page = model.explained("table"), model.explained("html")
    assert "to device if n == 10: the host changes it at driver.F90:44: if (n == 10) p(:, 4, :) = 9" in table
    assert "Once: 245760 bytes (246 kB) to the device, 163840 bytes (164 kB) to the host" in table
    assert "To move less" not in table
    assert re.search(r'Time step of run .*the host reads it at <a href="#f\d+-37">', page, re.S)


def test_it_predicts_what_a_device_counts(tmp_path, capsys):
    changes = [("if (n == 10) p(:, 4, :) = 9", "q(1, 1, 1) = n"), ("if (mod(n, 5) == 0) ", "")]
    model = Model(tmp_path, capsys, "arrays", changes)
    once, each_step, some_steps = in_arrays(model.step())
    log = model.run(INTEL_DEVICE, env={"LIBOMPTARGET_INFO": "32"}).stderr
    counted = [len(re.findall(rf"Copying data from {side}.*Size={ARRAY}\b", log)) for side in ("host", "device")]
    assert counted == [first + STEPS * later for first, later in zip(once, each_step, strict=True)]
    assert (each_step, some_steps) == ((1, 2), (0, 0))


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("", [(3, 2), (0, 0), (0, 0)]),
        ("call forcing%update_view(1)\nforcing%t = n", [(2, 2), (1, 0), (0, 0)]),
    ],
)
def test_a_field_counts_once_for_all_drivers(tmp_path, capsys, host, expected):
    output = "call st%f_t%get_host_data_rdonly(t)\n        print *, n, t(3, 4, 5), maxval(t)"
    renamed = "type(state_type), intent(inout) :: st\n", "type(state_type), intent(inout) :: wet\n"
    changes = [(output, ""), ("call moisten(st)", f"call moisten(st)\n{host}"), renamed]
    changes += [("subroutine moisten(st)", "subroutine moisten(wet)"), ("st%t, st%q", "wet%t, wet%q")]
    changes += [("st%update_view(ibl)\n      call kernel", "wet%update_view(ibl)\n      call kernel")]
    model = Model(tmp_path, capsys, "fields", changes)
    step, run = model.step(), model.run()
    assert [array["name"] for array in step["arrays"]] == ["forcing%t", "st%t", "st%q"]
    assert in_arrays(step) == expected
    predicted = [step["once"][way] + STEPS * step["each_step"][way] for way in ("to_device", "to_host")]
    assert [run.bytes_to_device, run.bytes_to_host] == predicted


def test_what_is_not_kept_moves_in_each_step(tmp_path, capsys):
    step = Model(tmp_path, capsys, "arrays", [("call heat(p, t)", "call heat(2 * p, t)")]).step()
    assert in_arrays(step)[1] == (1, 0)
    assert ("p", "to_device", [], "call heat(2 * p, t)") in forcing(step)
