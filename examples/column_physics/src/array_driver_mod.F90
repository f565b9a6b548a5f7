module array_driver_mod
  use parkind1, only: jpim, jprb
  use constants_mod, only: tuning_type
  use physics_mod, only: physics
  implicit none
contains

  subroutine array_driver(nproma, nlev, ngptot, ngpblks, tuning, pp, pt, pq, pcloud, phumidity, pflux, prain)
    integer(kind=jpim), intent(in) :: nproma, nlev, ngptot, ngpblks
    type(tuning_type), intent(in) :: tuning
    real(kind=jprb), intent(in) :: pp(nproma, nlev+1, ngpblks)
    real(kind=jprb), intent(inout), dimension(nproma, nlev, ngpblks) :: pt, pq, pcloud, phumidity
    real(kind=jprb), intent(inout) :: pflux(nproma, nlev+1, ngpblks), prain(nproma, ngpblks)
    integer(kind=jpim) :: ibl, icend

    !$loki data
    !$omp parallel do private(icend)
    do ibl = 1, ngpblks
      icend = min(nproma, ngptot - (ibl - 1) * nproma)
      call physics(1, icend, nproma, nlev, tuning, pp(:,:,ibl), pt(:,:,ibl), pq(:,:,ibl), pcloud(:,:,ibl), &
        & phumidity(:,:,ibl), pflux(:,:,ibl), prain(:,ibl))
    end do
    !$omp end parallel do
    !$loki end data
  end subroutine array_driver

end module array_driver_mod
