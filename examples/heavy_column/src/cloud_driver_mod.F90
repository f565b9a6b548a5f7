module cloud_driver_mod
  use, intrinsic :: iso_fortran_env, only: int64
  use settings_mod, only: cloud_settings, nspecies, wp
  use cloud_mod, only: cloud
  implicit none
contains

  ! SECONDS is the time of the steps, without the transfers around them.
  subroutine cloud_driver(nproma, nlev, ncolumns, nblocks, nsteps, settings, seconds, pfull, phalf, pt, pq, pcover, &
    & pwater, pdyn_t, pdyn_q, pdyn_cover, pdyn_water, pturb_t, pturb_q, pturb_liquid, pturb_ice, pshortwave, &
    & plongwave, pomega, pmass_up, pmass_down, pdetrained, pdetrained_snow, pupdraught, pdroplets, pcrystals, &
    & pliquid_limit, pice_limit, pshear, pland, ldconvective, ptend_t, ptend_q, ptend_cover, ptend_water, phumidity, &
    & pwet_cover, pradius_liquid, pradius_ice, pextinction, pflux_rain, pflux_snow, pheat_rain, pheat_snow, &
    & pmade_liquid, pmade_ice, pmade_rain, pmade_snow, pfixed_liquid, pfixed_ice, pfixed_rain, pfixed_snow, &
    & pmixed_liquid, pmixed_ice, psurface, ptotal_cover, pdepth)
    integer, intent(in) :: nproma, nlev, ncolumns, nblocks, nsteps
    type(cloud_settings), intent(in) :: settings
    real(wp), intent(out) :: seconds
    logical, intent(in) :: ldconvective(nproma, nblocks)
    real(wp), intent(in), dimension(nproma, nlev, nblocks) :: pfull, pt, pq, pcover, pdyn_t, pdyn_q, pdyn_cover, &
      & pturb_t, pturb_q, pturb_liquid, pturb_ice, pshortwave, plongwave, pomega, pmass_up, pmass_down, pdetrained, &
      & pdetrained_snow, pupdraught, pdroplets, pcrystals, pliquid_limit, pice_limit, pshear
    real(wp), intent(in), dimension(nproma, nlev+1, nblocks) :: phalf
    real(wp), intent(in), dimension(nproma, nlev, nspecies-1, nblocks) :: pwater, pdyn_water
    real(wp), intent(in), dimension(nproma, nblocks) :: pland
    real(wp), intent(inout), dimension(nproma, nlev, nblocks) :: ptend_t, ptend_q, ptend_cover, phumidity, &
      & pwet_cover, pradius_liquid, pradius_ice, pextinction
    real(wp), intent(inout), dimension(nproma, nlev+1, nblocks) :: pflux_rain, pflux_snow, pheat_rain, pheat_snow, &
      & pmade_liquid, pmade_ice, pmade_rain, pmade_snow, pfixed_liquid, pfixed_ice, pfixed_rain, pfixed_snow, &
      & pmixed_liquid, pmixed_ice
    real(wp), intent(inout), dimension(nproma, nlev, nspecies-1, nblocks) :: ptend_water
    real(wp), intent(inout), dimension(nproma, nblocks) :: psurface, ptotal_cover, pdepth
    integer(int64) :: start, finish, rate
    integer :: step, ibl, icend

    !$loki data
    call system_clock(start, rate)
    do step = 1, nsteps
      !$omp parallel do private(icend)
      do ibl = 1, nblocks
        icend = min(nproma, ncolumns - (ibl - 1) * nproma)
        call cloud(1, icend, nproma, nlev, settings, pfull(:,:,ibl), phalf(:,:,ibl), pt(:,:,ibl), pq(:,:,ibl), &
          & pcover(:,:,ibl), pwater(:,:,:,ibl), pdyn_t(:,:,ibl), pdyn_q(:,:,ibl), pdyn_cover(:,:,ibl), &
          & pdyn_water(:,:,:,ibl), pturb_t(:,:,ibl), pturb_q(:,:,ibl), pturb_liquid(:,:,ibl), pturb_ice(:,:,ibl), &
          & pshortwave(:,:,ibl), plongwave(:,:,ibl), pomega(:,:,ibl), pmass_up(:,:,ibl), pmass_down(:,:,ibl), &
          & pdetrained(:,:,ibl), pdetrained_snow(:,:,ibl), pupdraught(:,:,ibl), pdroplets(:,:,ibl), &
          & pcrystals(:,:,ibl), pliquid_limit(:,:,ibl), pice_limit(:,:,ibl), pshear(:,:,ibl), pland(:,ibl), &
          & ldconvective(:,ibl), ptend_t(:,:,ibl), ptend_q(:,:,ibl), ptend_cover(:,:,ibl), ptend_water(:,:,:,ibl), &
          & phumidity(:,:,ibl), pwet_cover(:,:,ibl), pradius_liquid(:,:,ibl), pradius_ice(:,:,ibl), &
          & pextinction(:,:,ibl), pflux_rain(:,:,ibl), pflux_snow(:,:,ibl), pheat_rain(:,:,ibl), &
          & pheat_snow(:,:,ibl), pmade_liquid(:,:,ibl), pmade_ice(:,:,ibl), pmade_rain(:,:,ibl), &
          & pmade_snow(:,:,ibl), pfixed_liquid(:,:,ibl), pfixed_ice(:,:,ibl), pfixed_rain(:,:,ibl), &
          & pfixed_snow(:,:,ibl), pmixed_liquid(:,:,ibl), pmixed_ice(:,:,ibl), psurface(:,ibl), ptotal_cover(:,ibl), &
          & pdepth(:,ibl))
      end do
      !$omp end parallel do
    end do
    call system_clock(finish)
    !$loki end data
    seconds = real(finish - start, wp) / rate
  end subroutine cloud_driver

end module cloud_driver_mod
