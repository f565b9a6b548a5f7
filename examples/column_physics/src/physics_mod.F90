module physics_mod
  use parkind1, only: jpim, jprb
  use constants_mod, only: gravity, tuning_type
  use mixing_mod, only: mix
  use moist_mod, only: condense, precipitate
  implicit none
contains

  ! One time step for the columns KIDIA to KFDIA of a block.
  subroutine physics(kidia, kfdia, klon, klev, tuning, pp, pt, pq, pcloud, phumidity, pflux, prain)
    integer(kind=jpim), intent(in) :: kidia, kfdia, klon, klev
    type(tuning_type), intent(in) :: tuning
    real(kind=jprb), intent(in) :: pp(klon, klev+1)
    real(kind=jprb), intent(inout) :: pt(klon, klev), pq(klon, klev), pcloud(klon, klev)
    real(kind=jprb), intent(out) :: phumidity(klon, klev), pflux(klon, klev+1)
    real(kind=jprb), intent(inout) :: prain(klon)
    real(kind=jprb) :: zfull(klon, klev), zmass(klon, klev)
    integer(kind=jpim) :: jl, jk

    do jk = 1, klev
      do jl = kidia, kfdia
        zfull(jl,jk) = 0.5_jprb * (pp(jl,jk) + pp(jl,jk+1))
        zmass(jl,jk) = (pp(jl,jk+1) - pp(jl,jk)) / gravity
      end do
    end do
    call mix(kidia, kfdia, klon, klev, tuning%mixing * tuning%timestep, pt)
    call mix(kidia, kfdia, klon, klev, tuning%mixing * tuning%timestep, pq)
    call condense(kidia, kfdia, klon, klev, zfull, pt, pq, pcloud, phumidity)
    call precipitate(kidia, kfdia, klon, klev, tuning, zmass, phumidity, pt, pq, pcloud, pflux)
    do jl = kidia, kfdia
      prain(jl) = prain(jl) + tuning%timestep * pflux(jl,klev+1)
    end do
  end subroutine physics

end module physics_mod
