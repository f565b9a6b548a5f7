module mixing_mod
  use parkind1, only: jpim, jprb
  implicit none
contains

  ! One implicit step of diffusion along each column: a tridiagonal system, solved by a sweep down and a sweep up.
  subroutine mix(kidia, kfdia, klon, klev, prate, pvalue)
    integer(kind=jpim), intent(in) :: kidia, kfdia, klon, klev
    real(kind=jprb), intent(in) :: prate
    real(kind=jprb), intent(inout) :: pvalue(klon, klev)
    real(kind=jprb) :: zfactor(klon, klev), zpivot
    integer(kind=jpim) :: jl, jk

    do jl = kidia, kfdia
      zfactor(jl,1) = prate / (1.0_jprb + prate)
      pvalue(jl,1) = pvalue(jl,1) / (1.0_jprb + prate)
    end do
    do jk = 2, klev
      do jl = kidia, kfdia
        zpivot = 1.0_jprb + prate * (merge(1.0_jprb, 2.0_jprb, jk == klev) - zfactor(jl,jk-1))
        zfactor(jl,jk) = prate / zpivot
        pvalue(jl,jk) = (pvalue(jl,jk) + prate * pvalue(jl,jk-1)) / zpivot
      end do
    end do
    do jk = klev - 1, 1, -1
      do jl = kidia, kfdia
        pvalue(jl,jk) = pvalue(jl,jk) + zfactor(jl,jk) * pvalue(jl,jk+1)
      end do
    end do
  end subroutine mix

end module mixing_mod
