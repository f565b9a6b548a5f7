! Cloud and rain.
module moist_mod
  use parkind1, only: jpim, jprb
  use constants_mod, only: heat_capacity, latent_heat, tuning_type, vapour_constant
  implicit none
contains

  ! The water vapour that saturated air holds (kg/kg).
  elemental function saturation(pt, pp) result(pqsat)
    real(kind=jprb), intent(in) :: pt, pp
    real(kind=jprb) :: pqsat
    pqsat = min(0.5_jprb, 380.0_jprb * exp(17.5_jprb * (pt - 273.16_jprb) / (pt - 32.19_jprb)) / pp)
  end function saturation

  ! Turns vapour above saturation into cloud, and cloud in dry air into vapour.
  subroutine condense(kidia, kfdia, klon, klev, pfull, pt, pq, pcloud, phumidity)
    integer(kind=jpim), intent(in) :: kidia, kfdia, klon, klev
    real(kind=jprb), intent(in) :: pfull(klon, klev)
    real(kind=jprb), intent(inout) :: pt(klon, klev), pq(klon, klev), pcloud(klon, klev)
    real(kind=jprb), intent(out) :: phumidity(klon, klev)
    real(kind=jprb) :: zqsat(klon), zslope, zchange
    integer(kind=jpim) :: jl, jk, jiter

    do jk = 1, klev
      do jiter = 1, 3
        do jl = kidia, kfdia
          zqsat(jl) = saturation(pt(jl,jk), pfull(jl,jk))
        end do
        do jl = kidia, kfdia
          zslope = latent_heat**2 * zqsat(jl) / (heat_capacity * vapour_constant * pt(jl,jk)**2)
          zchange = max((pq(jl,jk) - zqsat(jl)) / (1.0_jprb + zslope), -pcloud(jl,jk))
          pq(jl,jk) = pq(jl,jk) - zchange
          pcloud(jl,jk) = pcloud(jl,jk) + zchange
          pt(jl,jk) = pt(jl,jk) + latent_heat / heat_capacity * zchange
        end do
      end do
      phumidity(kidia:kfdia,jk) = pq(kidia:kfdia,jk) / zqsat(kidia:kfdia)
    end do
  end subroutine condense

  ! Lets rain form in cloud and fall, with some of it evaporating on the way.
  subroutine precipitate(kidia, kfdia, klon, klev, tuning, pmass, phumidity, pt, pq, pcloud, pflux)
    integer(kind=jpim), intent(in) :: kidia, kfdia, klon, klev
    type(tuning_type), intent(in) :: tuning
    real(kind=jprb), intent(in) :: pmass(klon, klev), phumidity(klon, klev)
    real(kind=jprb), intent(inout) :: pt(klon, klev), pq(klon, klev), pcloud(klon, klev)
    real(kind=jprb), intent(out) :: pflux(klon, klev+1)
    real(kind=jprb) :: zformed, zlost
    integer(kind=jpim) :: jl, jk

    pflux(kidia:kfdia,1) = 0.0_jprb
    do jk = 1, klev
      do jl = kidia, kfdia
        zformed = tuning%conversion * pcloud(jl,jk) * (1.0_jprb - exp(-(pcloud(jl,jk) / tuning%critical_cloud)**2))
        zlost = 0.0_jprb
        if (phumidity(jl,jk) < 0.9_jprb) then
          zlost = tuning%evaporation * (0.9_jprb - phumidity(jl,jk)) * pflux(jl,jk) / pmass(jl,jk)
        end if
        pcloud(jl,jk) = pcloud(jl,jk) - tuning%timestep * zformed
        pq(jl,jk) = pq(jl,jk) + tuning%timestep * zlost
        pt(jl,jk) = pt(jl,jk) - tuning%timestep * zlost * latent_heat / heat_capacity
        pflux(jl,jk+1) = pflux(jl,jk) + (zformed - zlost) * pmass(jl,jk)
      end do
    end do
  end subroutine precipitate

end module moist_mod
