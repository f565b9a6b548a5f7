"""A region with too many fields to test each pair for being one and the same."""

import json

import pytest

from loki_offload.cli import main
from loki_offload.passes import Pipeline
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.field_offload import FieldOffload
from support import assert_same, transformed
from support.compiling import stand_in_for
from support.drivers import program, region

COPY = """\
subroutine copy(klon, klev, pt, pq)
  !$loki routine seq
  integer(kind=jpim), intent(in) :: klon, klev
  real(kind=jprb), intent(in) :: pt(klon, klev)
  real(kind=jprb), intent(out) :: pq(klon, klev)
  pq = 2 * pt + 1
end subroutine copy
"""


def groups(count, blocks="nblk", alias="g1%f_q => g0%f_t"):
    """Each group's Q is overwritten from its T. The second one's Q is the first one's T, and the last has no Q."""
    names = [f"g{n}" for n in range(count)]
    before = [f"type(state_type) :: {name}" for name in names]
    before += [f"call make_state({name}, {seed})" for seed, name in enumerate(names)]
    before += [alias, f"nullify({names[-1]}%f_q)"]
    calls = [f"call {name}%update_view(ibl)" for name in names]
    calls += [f"call copy(nproma, nlev, {name}%t, {name}%q)" for name in names[:-1]]
    calls += [f"if (jk > 0) call copy(nproma, nlev, {names[-1]}%t, {names[-1]}%q)"]
    after = [f"call show_state('{name}', {name})" for name in names]
    loop = ["!$loki loop gang", "do ibl = 1, nblk", *calls, "end do", "!$loki end loop gang"]
    body = region("\n".join(loop), before="\n".join([*before, "jk = 0"]), after="\n".join(after))
    files = program(body, COPY, blocks=blocks)
    files["driver.F90"] = files["driver.F90"].replace("only: state_type", "only: state_type, make_state, show_state")
    return files


def offload(model="openacc", **options):
    return Pipeline([FieldOffload(["state_type"], transfers="directives", **options), DataOffload()], model)


@pytest.mark.parametrize("blocks", ["nblk", "nblk - 1"])
def test_aliased_and_absent_fields_keep_their_values(blocks):
    driver = assert_same(offload(), groups(34, blocks), emulate=True).files["driver.F90"]
    assert "associated(loki_devptr_g1_q, " not in driver and " if(" not in driver


def test_in_openmp_and_in_chunks():
    assert_same(offload("openmp"), groups(34), emulate=True)
    assert_same(offload(max_device_bytes=15_000), groups(34, alias=""), emulate=True)


@pytest.mark.parametrize("count", [3, 34])
def test_explain_names_the_clause_that_is_written(tmp_path, capsys, count):
    files = groups(count, alias="")
    for name, text in (stand_in_for(files) | files).items():
        (tmp_path / name.rpartition("/")[2]).write_text(text)
    (tmp_path / "config.yaml").write_text(
        "default: {role: kernel, expand: true, disable: [field_module, field_factory_module, sample_mod]}\n"
        "routines: {driver: {role: driver}}\n"
        "pipelines: {acc: [FieldOffload: {field_group_types: [state_type], transfers: directives}, DataOffload]}\n"
    )
    options = ["-c", str(tmp_path / "config.yaml"), "-s", str(tmp_path), "-m", "acc"]
    assert main(["explain", "--format", "json", *options]) == 0
    (explained,) = json.loads(capsys.readouterr().out)["regions"]
    assert {row["name"]: row["clause"] for row in explained["arrays"]}["g1%q"] == "copyout or copy"


def test_the_output_grows_with_the_fields_alone():
    few, many = (len(transformed(offload(), groups(count)).files["driver.F90"]) for count in (34, 68))
    assert many < 2.1 * few
