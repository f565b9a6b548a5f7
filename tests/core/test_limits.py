"""Deep nests and long chains, on which a step that takes exponential time would never end."""

import json

import pytest

from loki_offload.cli import main

CONFIGURATION = """\
default: {role: kernel, expand: true, strict: false, disable: [field_module, "*%update_view"]}
routines: {driver: {role: driver}}
dimensions:
  horizontal: {size: klon, index: jl, bounds: [kidia, kfdia]}
  block_dim: {size: nblk, index: ibl}
pipelines:
  offload: [{offload: {field_group_types: [state_type]}}]
  chunks: [{DataOffload: {max_device_bytes: 4096, queues: 2}}]
  wide: [LegalizeIndices]
  renamed: [RemoveCalls, ModuleWrap, {Dependency: {suffix: _gpu}}]
  scc: [scc]
"""
SIZES = """\
module sizes
  use field_module, only: field_3rb
  implicit none
{specification}
  type state_type
    real(8), pointer :: t(:,:)
    class(field_3rb), pointer :: f_t
  contains
    procedure :: update_view
  end type
contains
  subroutine update_view(self, block_index)
    class(state_type) :: self
    integer :: block_index
    self%t => self%f_t%get_view(block_index)
  end subroutine
end module
"""
DRIVER = """\
subroutine driver(klon, nblk, n, a, b, state, tree)
  use sizes
  use kernels
  implicit none
  integer, intent(in) :: klon, nblk, n
  real(8) :: a(klon, {extent}, nblk), b(klon, {extent}, nblk)
  type(state_type) :: state
  {tree} :: tree
  integer :: ibl{locals}
{before}
  !$loki data
  do ibl = 1, nblk
{update}
    call kernel(1, klon, klon, {levels}, a(:,:,ibl), {output}, tree)
  end do
  !$loki end data
{after}
end subroutine
"""
KERNEL = """\
module kernels
  use sizes
  implicit none
contains
  subroutine kernel(kidia, kfdia, klon, n, a, b, tree)
    integer, intent(in) :: kidia, kfdia, klon, n
    real(8), intent(in) :: a(klon, {extent})
    real(8), intent(out) :: b(klon, {extent})
    {tree} :: tree
    real(8) :: work(klon, {extent})
    integer :: jl, jk{locals}
{inner_before}
    do jk = 1, {extent}
      do jl = kidia, kfdia
        work(jl, jk) = a(jl, jk)
        {statement}
      end do
    end do
{inner_after}
  end subroutine
end module
"""


def lines(template, count):
    return "".join(template.format(n=n, last=n - 1, older=max(n - 2, 0)) + "\n" for n in range(1, count + 1))


def parameters(definition, count):
    return "integer, parameter :: n0 = 3\n" + lines("integer, parameter :: n{n} = " + definition, count)


def nested_types(leaf):
    members = lines("type t{n}\n  type(t{last}) :: left, right\nend type", 30)
    return {"specification": f"type t0\n  {leaf}\nend type\n{members}", "tree": "type(t30)"}


COUNTERS = "\n" + lines("integer :: i{n}", 24) + "integer :: i0"
NEST = {"locals": COUNTERS, "opening": "i0 = n\n" + lines("do i{n} = 1, i{last}", 24), "closing": lines("end do", 24)}
SHAPES = {
    "loops in the kernel": {"locals": COUNTERS, "inner_before": NEST["opening"], "inner_after": NEST["closing"]},
    "loops in the driver": {"locals": COUNTERS, "before": NEST["opening"], "after": NEST["closing"]},
    "parameters": {
        "specification": parameters("max(n{last}, n{last})", 40),
        "extent": "n40",
    },
    "parameters from two others": {
        "specification": parameters("min(n{last}, n{older})", 60),
        "extent": "n60",
    },
    "assignments": {
        "locals": "\n" + lines("integer :: m{n}", 60) + "integer :: m0",
        "before": "m0 = n\n" + lines("m{n} = min(m{last}, 2*m{older})", 60),
        "levels": "m60",
    },
    "types": {**nested_types("real(8) :: x"), "statement": "b(jl, jk) = merge(1, 2, storage_size(tree) > 0)"},
}


def run(command, folder, mode, parts, *options):
    has_fields = mode == "offload"
    parts = {
        **dict.fromkeys(("specification", "locals", "before", "after", "inner_before", "inner_after"), ""),
        "extent": "n",
        "levels": "n",
        "tree": "integer",
        "statement": "b(jl, jk) = work(jl, jk)",
        "update": "call state%update_view(ibl)" * has_fields,
        "output": "state%t" if has_fields else "b(:,:,ibl)",
        **parts,
    }
    for name, template in {"sizes": SIZES, "driver": DRIVER, "kernels": KERNEL}.items():
        (folder / f"{name}.F90").write_text(template.format(**parts))
    (folder / "config.yaml").write_text(CONFIGURATION)
    return main([command, "-m", mode, "-c", str(folder / "config.yaml"), "-s", str(folder), *options])


@pytest.mark.parametrize("mode", ["offload", "chunks", "wide", "renamed", "scc"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_pass_ends(shape, mode, tmp_path, tmp_path_factory):
    assert run("convert", tmp_path, mode, SHAPES[shape], "-b", str(tmp_path_factory.mktemp("build"))) == 0


@pytest.mark.parametrize("shape", SHAPES)
def test_explain_ends(shape, tmp_path, capsys):
    assert run("explain", tmp_path, "offload", SHAPES[shape], "--format", "json", "--dim", "klon=2,nblk=5,n=3") == 0
    (region,) = json.loads(capsys.readouterr().out)["regions"]
    sizes = {array["name"]: array["bytes"] for array in region["arrays"]}
    assert sizes["a"] == sizes["state%t"] == 8 * 2 * 3 * 5
    assert sizes.get("tree") == (8 * 2**30 if shape == "types" else None)


def test_an_object_with_too_many_members_to_map_is_refused(tmp_path, tmp_path_factory, capsys):
    parts = {**nested_types("real(8), pointer :: x(:)"), "statement": "call unseen(tree)"}
    assert run("convert", tmp_path, "chunks", parts, "-b", str(tmp_path_factory.mktemp("build"))) == 1
    assert "takes more than 20,000 mappings" in capsys.readouterr().err
