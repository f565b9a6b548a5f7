"""A driver whose one region uses many FIELD API fields."""

from __future__ import annotations

from pathlib import Path

_CONFIGURATION = """\
default: {role: kernel, expand: true, strict: false, disable: [field_module, "*%update_view"]}
routines: {driver: {role: driver}}
dimensions:
  horizontal: {size: klon, index: jl, bounds: [kidia, kfdia], aliases: [nproma]}
  vertical: {size: klev, index: jk, aliases: [nlev]}
  block_dim: {size: nblk, index: ibl}
pipelines:
  offload: [{offload: {field_group_types: [state_type]}}]
  scc-field: [{scc-field: {field_group_types: [state_type]}}]
"""


def write_fields(folder: Path, count: int) -> None:
    """One kernel reads half of the fields, and overwrites the others."""
    for name in ("src", "include"):
        (folder / name).mkdir(parents=True)
    (folder / "offload.yaml").write_text(_CONFIGURATION)
    for name, text in {"driver": _driver, "state_mod": _group, "kernel_mod": _kernel}.items():
        (folder / "src" / f"{name}.F90").write_text(text(count))


def _driver(count: int) -> str:
    return _lines(
        "subroutine driver(nproma, nlev, nblk, state)",
        "  use state_mod, only: state_type",
        "  use kernel_mod, only: kernel",
        "  implicit none",
        "  integer, intent(in) :: nproma, nlev, nblk",
        "  type(state_type), intent(inout) :: state",
        "  integer :: ibl",
        "  !$loki data",
        "  do ibl = 1, nblk",
        "    call state%update_view(ibl)",
        f"    call kernel({_listed(['1, nproma, nproma, nlev', *(f'state%v{n}' for n in range(count))])})",
        "  end do",
        "  !$loki end data",
        "end subroutine driver",
    )


def _group(count: int) -> str:
    return _lines(
        "module state_mod",
        "  use field_module, only: field_3rb",
        "  implicit none",
        "  type state_type",
        *(f"    real(8), pointer :: v{n}(:,:) => null()" for n in range(count)),
        *(f"    class(field_3rb), pointer :: f_v{n} => null()" for n in range(count)),
        "  contains",
        "    procedure :: update_view",
        "  end type state_type",
        "contains",
        "  subroutine update_view(self, block_index)",
        "    class(state_type) :: self",
        "    integer, intent(in) :: block_index",
        *(f"    if (associated(self%f_v{n})) self%v{n} => self%f_v{n}%get_view(block_index)" for n in range(count)),
        "  end subroutine update_view",
        "end module state_mod",
    )


def _kernel(count: int) -> str:
    return _lines(
        "module kernel_mod",
        "  implicit none",
        "contains",
        f"  subroutine kernel({_listed(['kidia, kfdia, klon, klev', *(f'p{n}' for n in range(count))])})",
        "    integer, intent(in) :: kidia, kfdia, klon, klev",
        *(f"    real(8), intent({'out' if n % 2 else 'in'}) :: p{n}(klon, klev)" for n in range(count)),
        "    integer :: jl, jk",
        "    do jk = 1, klev",
        "      do jl = kidia, kfdia",
        *(f"        p{n}(jl, jk) = 2 * p{n - 1}(jl, jk)" for n in range(1, count, 2)),
        "      end do",
        "    end do",
        "  end subroutine kernel",
        "end module kernel_mod",
    )


def _listed(names: list[str]) -> str:
    return ", &\n      & ".join(", ".join(names[first : first + 5]) for first in range(0, len(names), 5))


def _lines(*lines: str) -> str:
    return "\n".join(lines) + "\n"
