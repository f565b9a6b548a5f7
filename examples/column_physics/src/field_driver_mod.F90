module field_driver_mod
  use parkind1, only: jpim
  use constants_mod, only: tuning_type
  use groups_mod, only: output_type, state_type
  use physics_mod, only: physics
  implicit none
contains

  subroutine field_driver(nproma, nlev, ngptot, tuning, state, output)
    integer(kind=jpim), intent(in) :: nproma, nlev, ngptot
    type(tuning_type), intent(in) :: tuning
    type(state_type), intent(inout) :: state
    type(output_type), intent(inout) :: output
    integer(kind=jpim) :: jkglo, ibl, icend

    !$loki data
    !$omp parallel do private(ibl, icend) firstprivate(state, output)
    do jkglo = 1, ngptot, nproma
      ibl = (jkglo - 1) / nproma + 1
      icend = min(nproma, ngptot - jkglo + 1)
      call state%update_view(ibl)
      call output%update_view(ibl)
      call physics(1, icend, nproma, nlev, tuning, state%p, state%t, state%q, state%cloud, &
        & output%humidity, output%flux, output%rain)
    end do
    !$omp end parallel do
    !$loki end data
  end subroutine field_driver

end module field_driver_mod
