"""Named pipelines take every option of their passes, and hand it on."""

import inspect
from dataclasses import fields, replace
from typing import Literal, get_args, get_origin

import pytest

from loki_offload import DataOffload, Dimension, Offload, Scc, SccField
from loki_offload.passes import registry
from loki_offload.scheduler.config.options import option_types
from loki_offload.transformations.remove_calls import RemoveCalls
from support import assert_same
from support.columns import around_kernels

PIPELINES = [registry.load(name) for name, target in registry.BUILT_IN.items() if target.startswith("pipelines.")]
# What switches on the passes that a pipeline may leave out, and what other options need.
NEEDED = {"field_group_types": ("state_type",), "suffix": "_gpu", "present_on_device": True}
FASTER = ("fuse_levels", "collapse_loops", "vector_length")
SAMPLES = {
    bool: [True, False],
    int: [2048],
    str: ["other"],
    tuple: [("other",)],
    Dimension: [Dimension(indices=("i",))],
}


def with_all_passes(kind):
    return kind(**{name: value for name, value in NEEDED.items() if name in option_types(kind)})


def values_of(hint):
    if get_origin(hint) is Literal:
        return get_args(hint)
    return SAMPLES.get(get_origin(hint) or hint) or values_of(get_args(hint)[0])


@pytest.mark.parametrize("kind", PIPELINES)
def test_each_option_reaches_each_pass_that_has_it(kind):
    pipeline = with_all_passes(kind)
    for position, step in enumerate(pipeline.steps()):
        for name, hint in option_types(type(step)).items():
            value = next(value for value in values_of(hint) if value != getattr(step, name))
            assert getattr(replace(pipeline, **{name: value}).steps()[position], name) == value, name


@pytest.mark.parametrize("kind", PIPELINES)
def test_passes_keep_their_own_defaults_but_for_the_documented_ones(kind):
    for step in with_all_passes(kind).steps():
        changed = {option.name for option in fields(step) if getattr(step, option.name) != option.default}
        assert changed <= {*NEEDED, "directive", "transfers", "remove_openmp", *FASTER}


def test_positional_arguments_keep_their_order():
    def positional(kind):
        parameters = inspect.signature(kind).parameters.values()
        return " ".join(parameter.name for parameter in parameters if parameter.kind != parameter.KEYWORD_ONLY)

    assert positional(Offload) == "field_group_types transfers remove_openmp padding directive"
    assert positional(Scc) == (
        "directive vector_loop horizontal vertical block_dim max_private_elements vector_length complete_switches "
        "remove_calls suffix padding"
    )
    assert positional(SccField) == f"{positional(Scc)} field_group_types transfers"


def test_calls_to_remove_have_two_names():
    assert Scc(remove_calls=("timer",)).steps() == Scc(call_names=("timer",)).steps() != Scc().steps()
    assert [step.call_names for step in Scc(call_names=()).steps() if isinstance(step, RemoveCalls)] == [()]
    with pytest.raises(ValueError, match="give one of them"):
        Scc(remove_calls=("timer",), call_names=("hook",))


def test_a_pass_checks_the_options_that_its_pipeline_takes():
    with pytest.raises(ValueError, match="host_sync: none"):
        SccField(host_sync="none")
    with pytest.raises(ValueError, match="present_on_device"):
        Offload(assume_deviceptr=True)


def test_a_kernel_goes_to_the_device_without_its_log():
    body = "write(0, *) klev\ndo jl = kidia, kfdia\nps(jl) = pt(jl, 1)\nend do"
    dimensions = {"horizontal": Dimension(indices=("jl",), sizes=("klon", "nproma"))}
    files, drivers = around_kernels({"logging": (body,)})
    result = assert_same(Scc(intrinsic_names=("write(0",)), files, drivers, dimensions=dimensions)
    assert "!$acc parallel" in result.files["drivers.F90"]
    assert not result.run.stderr


def test_a_pipeline_can_hand_its_scaling_options_on():
    assert DataOffload(**Scc(queues=2, release=True).scaling_options).request == Scc(queues=2, release=True).request
