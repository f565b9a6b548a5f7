module cloud_mod
  use settings_mod
  implicit none
contains

  ! One time step for the columns KIDIA to KFDIA of a block.
  subroutine cloud(kidia, kfdia, klon, klev, settings, &
    & pfull, phalf, pt, pq, pcover, pwater, &
    & pdyn_t, pdyn_q, pdyn_cover, pdyn_water, pturb_t, pturb_q, pturb_liquid, pturb_ice, &
    & pshortwave, plongwave, pomega, pmass_up, pmass_down, pdetrained, pdetrained_snow, pupdraught, &
    & pdroplets, pcrystals, pliquid_limit, pice_limit, pshear, pland, ldconvective, &
    & ptend_t, ptend_q, ptend_cover, ptend_water, phumidity, pwet_cover, pradius_liquid, pradius_ice, pextinction, &
    & pflux_rain, pflux_snow, pheat_rain, pheat_snow, pmade_liquid, pmade_ice, pmade_rain, pmade_snow, &
    & pfixed_liquid, pfixed_ice, pfixed_rain, pfixed_snow, pmixed_liquid, pmixed_ice, &
    & psurface, ptotal_cover, pdepth)
    integer, intent(in) :: kidia, kfdia, klon, klev
    type(cloud_settings), intent(in) :: settings
    real(wp), intent(in) :: pfull(klon, klev), phalf(klon, klev+1)
    real(wp), intent(in), dimension(klon, klev) :: pt, pq, pcover, pdyn_t, pdyn_q, pdyn_cover
    real(wp), intent(in), dimension(klon, klev, nspecies-1) :: pwater, pdyn_water
    real(wp), intent(in), dimension(klon, klev) :: pturb_t, pturb_q, pturb_liquid, pturb_ice, pshortwave, plongwave
    real(wp), intent(in), dimension(klon, klev) :: pomega, pmass_up, pmass_down, pdetrained, pdetrained_snow, pupdraught
    real(wp), intent(in), dimension(klon, klev) :: pdroplets, pcrystals, pliquid_limit, pice_limit, pshear
    real(wp), intent(in) :: pland(klon)
    logical, intent(in) :: ldconvective(klon)
    real(wp), intent(out), dimension(klon, klev) :: ptend_t, ptend_q, ptend_cover, phumidity, pwet_cover
    real(wp), intent(out), dimension(klon, klev) :: pradius_liquid, pradius_ice, pextinction
    real(wp), intent(out) :: ptend_water(klon, klev, nspecies-1)
    real(wp), intent(out), dimension(klon, klev+1) :: pflux_rain, pflux_snow, pheat_rain, pheat_snow
    real(wp), intent(out), dimension(klon, klev+1) :: pmade_liquid, pmade_ice, pmade_rain, pmade_snow
    real(wp), intent(out), dimension(klon, klev+1) :: pfixed_liquid, pfixed_ice, pfixed_rain, pfixed_snow
    real(wp), intent(out), dimension(klon, klev+1) :: pmixed_liquid, pmixed_ice
    real(wp), intent(inout) :: psurface(klon)
    real(wp), intent(out) :: ptotal_cover(klon), pdepth(klon)

    real(wp), dimension(klon, klev) :: ztemp, zcover, zcover_start, zmass, zdensity, zwarmth, zcondensate, zliquid_share
    real(wp), dimension(klon, klev) :: zvapour_liquid, zvapour_ice, zsat_liquid, zsat_ice, zsat, zslope, zcooling
    ! Each species before and after the forcing, what was added to keep it positive, and its value at the end
    real(wp), dimension(klon, klev, nspecies) :: zstart, zq, zfixed, zend
    real(wp) :: zfalling(klon, klev+1, nspecies)
    ! ZRATE(:,I,J) is the share of species J that becomes I within the step
    real(wp) :: zrate(klon, nspecies, nspecies), zmatrix(klon, nspecies, nspecies)
    real(wp), dimension(klon, nspecies) :: zsource, zleaving, znew, zabove
    real(wp), dimension(klon) :: zwet, zclear, zgrowth, zdecay, zsinking, zcover_above, zfrom_top
    real(wp) :: zlatent(nspecies), zdt, zexcess, zin_cloud, zcold, zdeficit, zfactor, zchange, zoverlap
    integer :: jl, jk, jm, jn, jo

    zdt = settings%timestep
    do jm = 1, nspecies
      zlatent(jm) = 0.0_wp
      if (settings%phase(jm) == 1) zlatent(jm) = vaporisation / heat_capacity
      if (settings%phase(jm) == 2) zlatent(jm) = sublimation / heat_capacity
    end do

    ! The state after the forcing
    do jk = 1, klev
      do jl = kidia, kfdia
        ztemp(jl,jk) = pt(jl,jk) + zdt * (pdyn_t(jl,jk) + pturb_t(jl,jk))
        zcover_start(jl,jk) = pcover(jl,jk)
        zcover(jl,jk) = max(0.0_wp, min(1.0_wp, pcover(jl,jk) + zdt * pdyn_cover(jl,jk)))
        zstart(jl,jk,vapour) = pq(jl,jk)
        zq(jl,jk,vapour) = pq(jl,jk) + zdt * (pdyn_q(jl,jk) + pturb_q(jl,jk))
        zmass(jl,jk) = (phalf(jl,jk+1) - phalf(jl,jk)) / gravity
      end do
    end do
    do jm = 1, nspecies - 1
      do jk = 1, klev
        do jl = kidia, kfdia
          zstart(jl,jk,jm) = pwater(jl,jk,jm)
          zq(jl,jk,jm) = pwater(jl,jk,jm) + zdt * pdyn_water(jl,jk,jm)
        end do
      end do
    end do
    do jk = 1, klev
      do jl = kidia, kfdia
        zq(jl,jk,liquid) = zq(jl,jk,liquid) + zdt * pturb_liquid(jl,jk)
        zq(jl,jk,ice) = zq(jl,jk,ice) + zdt * pturb_ice(jl,jk)
        zfixed(jl,jk,vapour) = 0.0_wp
      end do
    end do

    ! Negative condensate is filled from the vapour
    do jm = 1, nspecies - 1
      do jk = 1, klev
        do jl = kidia, kfdia
          zfixed(jl,jk,jm) = max(0.0_wp, -zq(jl,jk,jm))
          zfixed(jl,jk,vapour) = zfixed(jl,jk,vapour) - zfixed(jl,jk,jm)
          zq(jl,jk,jm) = zq(jl,jk,jm) + zfixed(jl,jk,jm)
          ztemp(jl,jk) = ztemp(jl,jk) + zlatent(jm) * zfixed(jl,jk,jm)
        end do
      end do
    end do

    ! Saturation, over water, over ice and over a mix of both
    do jk = 1, klev
      do jl = kidia, kfdia
        zq(jl,jk,vapour) = max(1.0e-9_wp, zq(jl,jk,vapour) + zfixed(jl,jk,vapour))
        zdensity(jl,jk) = pfull(jl,jk) / (gas_constant * ztemp(jl,jk))
        zwarmth(jl,jk) = max(0.0_wp, min(1.0_wp, (ztemp(jl,jk) - melting_point + 25.0_wp) / 25.0_wp))**2
        zvapour_liquid(jl,jk) = vapour_pressure(ztemp(jl,jk), vaporisation)
        zvapour_ice(jl,jk) = min(zvapour_liquid(jl,jk), vapour_pressure(ztemp(jl,jk), sublimation))
        zsat_liquid(jl,jk) = 0.622_wp * min(0.5_wp, zvapour_liquid(jl,jk) / pfull(jl,jk))
        zsat_ice(jl,jk) = 0.622_wp * min(0.5_wp, zvapour_ice(jl,jk) / pfull(jl,jk))
        zsat(jl,jk) = zwarmth(jl,jk) * zsat_liquid(jl,jk) + (1.0_wp - zwarmth(jl,jk)) * zsat_ice(jl,jk)
        zslope(jl,jk) = 0.622_wp * vaporisation * zsat(jl,jk) / (gas_constant * ztemp(jl,jk)**2)
      end do
    end do
    do jk = 1, klev
      do jl = kidia, kfdia
        zcondensate(jl,jk) = zq(jl,jk,liquid) + zq(jl,jk,ice)
        zliquid_share(jl,jk) = zq(jl,jk,liquid) / max(zcondensate(jl,jk), 1.0e-12_wp)
        zcooling(jl,jk) = -zdt * (pomega(jl,jk) / (zdensity(jl,jk) * heat_capacity) + pshortwave(jl,jk) + plongwave(jl,jk))
        phumidity(jl,jk) = zq(jl,jk,vapour) / zsat(jl,jk)
        ptend_t(jl,jk) = (ztemp(jl,jk) - pt(jl,jk)) / zdt
        ptend_cover(jl,jk) = (zcover(jl,jk) - zcover_start(jl,jk)) / zdt
        pwet_cover(jl,jk) = 0.0_wp
      end do
    end do
    do jm = 1, nspecies
      do jk = 1, klev
        do jl = kidia, kfdia
          zend(jl,jk,jm) = zq(jl,jk,jm)
        end do
      end do
    end do
    do jm = 1, nspecies
      do jk = 1, klev + 1
        do jl = kidia, kfdia
          zfalling(jl,jk,jm) = 0.0_wp
        end do
      end do
    end do
    do jm = 1, nspecies
      do jl = kidia, kfdia
        zabove(jl,jm) = 0.0_wp
      end do
    end do
    do jl = kidia, kfdia
      zwet(jl) = 0.0_wp
      zcover_above(jl) = 0.0_wp
      zfrom_top(jl) = 0.0_wp
    end do

    ! Downwards, as what falls or sinks from one level is a source for the next
    do jk = settings%top, klev
      do jm = 1, nspecies
        do jn = 1, nspecies
          do jl = kidia, kfdia
            zrate(jl,jn,jm) = 0.0_wp
          end do
        end do
        do jl = kidia, kfdia
          zsource(jl,jm) = zdt * zfalling(jl,jk,jm) / zmass(jl,jk)
          zleaving(jl,jm) = zdt * settings%fall_speed(jm) * sqrt(zdensity(jl,jk)) / zmass(jl,jk)
        end do
      end do

      ! Convection detrains cloud, and makes the air around it sink
      do jl = kidia, kfdia
        zgrowth(jl) = 0.0_wp
        zsinking(jl) = 0.0_wp
        if (ldconvective(jl)) then
          zchange = zdt * pdetrained(jl,jk) / zmass(jl,jk)
          zsource(jl,liquid) = zsource(jl,liquid) + zwarmth(jl,jk) * zchange
          zsource(jl,ice) = zsource(jl,ice) + (1.0_wp - zwarmth(jl,jk)) * zchange
          zsource(jl,snow) = zsource(jl,snow) + zdt * pdetrained_snow(jl,jk) / zmass(jl,jk)
          zfactor = zdt * max(0.0_wp, pmass_up(jl,jk) + pmass_down(jl,jk)) / zmass(jl,jk)
          zgrowth(jl) = zfactor * zcover_above(jl)
          zsource(jl,liquid) = zsource(jl,liquid) + zfactor * zabove(jl,liquid)
          zsource(jl,ice) = zsource(jl,ice) + zfactor * zabove(jl,ice)
          if (jk < klev) then
            zgrowth(jl) = zgrowth(jl) + zchange / pupdraught(jl,jk+1)
            zsinking(jl) = zdt * max(0.0_wp, pmass_up(jl,jk+1) + pmass_down(jl,jk+1)) / zmass(jl,jk)
          end if
        end if
      end do

      ! Cooling condenses, and mixing with clear air erodes
      do jl = kidia, kfdia
        zfactor = 1.0_wp / (1.0_wp + zlatent(liquid) * zslope(jl,jk))
        zexcess = max(0.0_wp, phumidity(jl,jk) - settings%critical_humidity) / (1.0_wp - settings%critical_humidity)
        zchange = zfactor * (max(0.0_wp, zq(jl,jk,vapour) - zsat(jl,jk)) &
          & + max(zcover(jl,jk), min(1.0_wp, zexcess)) * zslope(jl,jk) * max(0.0_wp, zcooling(jl,jk)))
        zrate(jl,liquid,vapour) = zwarmth(jl,jk) * zchange / zq(jl,jk,vapour)
        zrate(jl,ice,vapour) = (1.0_wp - zwarmth(jl,jk)) * zchange / zq(jl,jk,vapour)
        zgrowth(jl) = zgrowth(jl) + 0.05_wp * (1.0_wp - zcover(jl,jk)) * min(1.0_wp, zexcess)**2
        zdeficit = max(0.0_wp, 1.0_wp - phumidity(jl,jk))
        zdecay(jl) = zdt * settings%erosion * (1.0_wp + 100.0_wp * pshear(jl,jk)) * zdeficit * 100.0_wp
        zrate(jl,vapour,liquid) = zdecay(jl) + zfactor * max(0.0_wp, -zcooling(jl,jk))
        zrate(jl,vapour,ice) = zrate(jl,vapour,liquid) * zsat_ice(jl,jk) / zsat_liquid(jl,jk)
      end do

      ! Ice grows at the cost of water, most of all well below the top of a cloud
      do jl = kidia, kfdia
        zfrom_top(jl) = zcover(jl,jk-1) * (zfrom_top(jl) + zmass(jl,jk) / zdensity(jl,jk))
        zcold = max(0.0_wp, melting_point - ztemp(jl,jk))
        zrate(jl,ice,liquid) = zdt * settings%deposition * (zvapour_liquid(jl,jk) / zvapour_ice(jl,jk) - 1.0_wp) &
          & * pcrystals(jl,jk)**0.33_wp * min(1.0_wp, 0.1_wp + zfrom_top(jl) / 500.0_wp)
        zrate(jl,snow,rain) = zdt * settings%freezing * (exp(0.1_wp * min(zcold, 40.0_wp)) - 1.0_wp)
        zchange = zdt * settings%melting * max(0.0_wp, ztemp(jl,jk) - melting_point)
        zrate(jl,rain,snow) = zchange
        zrate(jl,rain,ice) = zchange
      end do

      ! Cloud turns into rain and snow, which collect more of it and evaporate in clear air
      do jl = kidia, kfdia
        zwet(jl) = max(0.9_wp * zwet(jl), zcover(jl,jk), settings%least_cover)
        zclear(jl) = max(0.0_wp, zwet(jl) - zcover(jl,jk))
        zin_cloud = zcondensate(jl,jk) / max(zcover(jl,jk), settings%least_cover)
        zcold = max(0.0_wp, melting_point - ztemp(jl,jk))
        zchange = zliquid_share(jl,jk) * zin_cloud / (pliquid_limit(jl,jk) * (1.0_wp + pland(jl)))
        zrate(jl,rain,liquid) = zdt * (settings%to_rain * (1.0_wp - exp(-min(zchange, 5.0_wp)**2)) &
          & * (100.0_wp / pdroplets(jl,jk))**0.8_wp + settings%collection * zq(jl,jk,rain) / zwet(jl))
        zrate(jl,snow,liquid) = zdt * settings%riming * min(1.0_wp, zcold) * zq(jl,jk,snow) / zwet(jl)
        zchange = (1.0_wp - zliquid_share(jl,jk)) * zin_cloud / pice_limit(jl,jk)
        zrate(jl,snow,ice) = zdt * settings%to_snow * exp(-0.025_wp * zcold) * (1.0_wp - exp(-min(zchange, 5.0_wp)**2))
        zfactor = zdt * settings%evaporation * zclear(jl) / zwet(jl) * sqrt(pfull(jl,jk) / phalf(jl,klev+1))
        zrate(jl,vapour,rain) = zfactor * max(0.0_wp, 1.0_wp - zq(jl,jk,vapour) / zsat_liquid(jl,jk))
        zrate(jl,vapour,snow) = zfactor * max(0.0_wp, 1.0_wp - zq(jl,jk,vapour) / zsat_ice(jl,jk))
        pwet_cover(jl,jk) = zwet(jl)
      end do

      ! All of it is implicit. Each column of the matrix is dominated by its diagonal, so it needs no pivots.
      do jm = 1, nspecies
        do jl = kidia, kfdia
          zchange = 1.0_wp + zleaving(jl,jm)
          if (jm == liquid .or. jm == ice) zchange = zchange + zsinking(jl)
          do jn = 1, nspecies
            zmatrix(jl,jn,jm) = -zrate(jl,jn,jm)
            zchange = zchange + zrate(jl,jn,jm)
          end do
          zmatrix(jl,jm,jm) = zchange
          znew(jl,jm) = zq(jl,jk,jm) + zsource(jl,jm)
        end do
      end do
      do jm = 1, nspecies - 1
        do jn = jm + 1, nspecies
          do jl = kidia, kfdia
            zfactor = zmatrix(jl,jn,jm) / zmatrix(jl,jm,jm)
            do jo = jm + 1, nspecies
              zmatrix(jl,jn,jo) = zmatrix(jl,jn,jo) - zfactor * zmatrix(jl,jm,jo)
            end do
            znew(jl,jn) = znew(jl,jn) - zfactor * znew(jl,jm)
          end do
        end do
      end do
      do jm = nspecies, 1, -1
        do jl = kidia, kfdia
          do jn = jm + 1, nspecies
            znew(jl,jm) = znew(jl,jm) - zmatrix(jl,jm,jn) * znew(jl,jn)
          end do
          znew(jl,jm) = znew(jl,jm) / zmatrix(jl,jm,jm)
        end do
      end do

      ! Only what changed its phase here gives heat
      do jm = 1, nspecies
        do jl = kidia, kfdia
          zend(jl,jk,jm) = znew(jl,jm)
          zabove(jl,jm) = znew(jl,jm)
          zfalling(jl,jk+1,jm) = zleaving(jl,jm) * znew(jl,jm) * zmass(jl,jk) / zdt
          do jn = 1, nspecies
            ptend_t(jl,jk) = ptend_t(jl,jk) + (zlatent(jn) - zlatent(jm)) * zrate(jl,jn,jm) * znew(jl,jm) / zdt
          end do
        end do
      end do
      do jl = kidia, kfdia
        zcover_above(jl) = min(1.0_wp, (zcover(jl,jk) + zgrowth(jl)) / (1.0_wp + zdecay(jl) + zsinking(jl)))
        ptend_cover(jl,jk) = (zcover_above(jl) - zcover_start(jl,jk)) / zdt
      end do
    end do

    ! Tendencies, and what the radiation would need
    do jm = 1, nspecies - 1
      do jk = 1, klev
        do jl = kidia, kfdia
          ptend_water(jl,jk,jm) = (zend(jl,jk,jm) - zstart(jl,jk,jm)) / zdt
        end do
      end do
    end do
    do jl = kidia, kfdia
      pdepth(jl) = 0.0_wp
      ptotal_cover(jl) = 0.0_wp
    end do
    do jk = 1, klev
      do jl = kidia, kfdia
        ptend_q(jl,jk) = (zend(jl,jk,vapour) - zstart(jl,jk,vapour)) / zdt
        zchange = zdensity(jl,jk) * zend(jl,jk,liquid) / pdroplets(jl,jk)
        pradius_liquid(jl,jk) = 4.0e-6_wp + 6.2e-4_wp * (zchange + 1.0e-12_wp)**0.33_wp
        pradius_ice(jl,jk) = 2.0e-5_wp + 4.0e-5_wp * zwarmth(jl,jk)
        pextinction(jl,jk) = 1.5e-3_wp * (zend(jl,jk,liquid) / pradius_liquid(jl,jk) + zend(jl,jk,ice) / pradius_ice(jl,jk))
        pdepth(jl) = pdepth(jl) + zmass(jl,jk) * pextinction(jl,jk)
      end do
    end do
    do jk = 2, klev
      do jl = kidia, kfdia
        zoverlap = min(zcover(jl,jk), zcover(jl,jk-1))
        ptotal_cover(jl) = ptotal_cover(jl) + (1.0_wp - ptotal_cover(jl)) * (zcover(jl,jk) - zoverlap)
      end do
    end do

    ! Fluxes and budgets, summed from the top
    do jk = 1, klev + 1
      do jl = kidia, kfdia
        pflux_rain(jl,jk) = zfalling(jl,jk,rain) + zfalling(jl,jk,liquid)
        pflux_snow(jl,jk) = zfalling(jl,jk,snow) + zfalling(jl,jk,ice)
        pheat_rain(jl,jk) = -vaporisation * pflux_rain(jl,jk)
        pheat_snow(jl,jk) = -sublimation * pflux_snow(jl,jk)
      end do
    end do
    do jl = kidia, kfdia
      pmade_liquid(jl,1) = 0.0_wp
      pmade_ice(jl,1) = 0.0_wp
      pmade_rain(jl,1) = 0.0_wp
      pmade_snow(jl,1) = 0.0_wp
      pfixed_liquid(jl,1) = 0.0_wp
      pfixed_ice(jl,1) = 0.0_wp
      pfixed_rain(jl,1) = 0.0_wp
      pfixed_snow(jl,1) = 0.0_wp
      pmixed_liquid(jl,1) = 0.0_wp
      pmixed_ice(jl,1) = 0.0_wp
    end do
    do jk = 1, klev
      do jl = kidia, kfdia
        zfactor = zmass(jl,jk) / zdt
        pmade_liquid(jl,jk+1) = pmade_liquid(jl,jk) + zfactor * (zend(jl,jk,liquid) - zq(jl,jk,liquid))
        pmade_ice(jl,jk+1) = pmade_ice(jl,jk) + zfactor * (zend(jl,jk,ice) - zq(jl,jk,ice))
        pmade_rain(jl,jk+1) = pmade_rain(jl,jk) + zfactor * (zend(jl,jk,rain) - zq(jl,jk,rain))
        pmade_snow(jl,jk+1) = pmade_snow(jl,jk) + zfactor * (zend(jl,jk,snow) - zq(jl,jk,snow))
        pfixed_liquid(jl,jk+1) = pfixed_liquid(jl,jk) + zfactor * zfixed(jl,jk,liquid)
        pfixed_ice(jl,jk+1) = pfixed_ice(jl,jk) + zfactor * zfixed(jl,jk,ice)
        pfixed_rain(jl,jk+1) = pfixed_rain(jl,jk) + zfactor * zfixed(jl,jk,rain)
        pfixed_snow(jl,jk+1) = pfixed_snow(jl,jk) + zfactor * zfixed(jl,jk,snow)
        pmixed_liquid(jl,jk+1) = pmixed_liquid(jl,jk) + zmass(jl,jk) * pturb_liquid(jl,jk)
        pmixed_ice(jl,jk+1) = pmixed_ice(jl,jk) + zmass(jl,jk) * pturb_ice(jl,jk)
      end do
    end do
    do jl = kidia, kfdia
      psurface(jl) = psurface(jl) + zdt * (pflux_rain(jl,klev+1) + pflux_snow(jl,klev+1))
    end do
  end subroutine cloud

  ! At saturation, for a latent heat that does not depend on the temperature
  pure real(wp) function vapour_pressure(temperature, latent_heat)
    real(wp), intent(in) :: temperature, latent_heat
    vapour_pressure = 611.0_wp * exp(0.622_wp * latent_heat / gas_constant * (1.0_wp / melting_point - 1.0_wp / temperature))
  end function vapour_pressure

end module cloud_mod
