"""Loki's older form of configuration: `[[routine]]` and `[[dimension]]`."""

import pytest

from loki_offload import Refusal

PIPELINE = "[pipelines.offload]\ntransformations = ['Idem']\n"
OLDER = "[[routine]]\nname = 'Driver'\nrole = 'driver'\n[[routine]]\nname = 'warm'\n"
OLDER += "[[dimension]]\nname = 'horizontal'\nsize = 'KLON'\nbounds = ['KIDIA', 'KFDIA']\n"
TODAY = "[routines.driver]\nrole = 'driver'\n[routines.warm]\n"
TODAY += "[dimensions.horizontal]\nsize = 'KLON'\nbounds = ['KIDIA', 'KFDIA']\n"


def test_it_means_what_the_newer_form_does_also_as_a_base_and_as_yaml(work):
    today, older = work.load(TODAY + PIPELINE, "a.toml"), work.load(OLDER + PIPELINE, "b.config")
    extended = work.load("extends: b.config\n", "c.yaml")
    as_yaml = work.load(work.run("config", "to-yaml", "b.config").out, "d.yaml")
    for read in (older, extended, as_yaml):
        assert (read.selection.routines, read.dimensions) == (today.selection.routines, today.dimensions)
    assert older.selection.locations["warm"].line == 5


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        ("[[routine]]\nname = 'a'\n[[routine]]\nrole = 'driver'\n", "wrong-type", 3),
        ("[[routine]]\nname = 1\n", "wrong-type", 2),
        ("routine = ['a']\n", "wrong-type", 1),
        ("[[routine]]\nname = 'a'\n[[routine]]\nname = 'A'\n", "duplicate-key", 4),
        ("[routines.a]\n[[routine]]\nname = 'a'\n", "duplicate-key", 3),
        ("[[routine]]\nname = 'a'\n[[routine]]\nname = 'b'\nrol = 'driver'\n", "unknown-key", 5),
        ("[routine.a]\n", "unknown-key", 1),
    ],
)
def test_a_fault_has_its_line(text, code, line, work):
    with pytest.raises(Refusal) as caught:
        work.load(text + PIPELINE, "a.toml")
    assert [(each.code, each.location.line) for each in caught.value.diagnostics] == [(code, line)]
