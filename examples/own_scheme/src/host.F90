module host
  use showers, only: showers_run, wp
  implicit none
contains
  subroutine physics(pcols, nz, nblocks, ncols, t, q, rain, errmsg, errflg)
    integer, intent(in) :: pcols, nz, nblocks, ncols
    real(wp), intent(inout) :: t(pcols, nz, nblocks), q(pcols, nz, nblocks), rain(pcols, nblocks)
    character(len=512), intent(out) :: errmsg
    integer, intent(out) :: errflg
    integer :: block, ncol

    !$loki data
    do block = 1, nblocks
      ncol = min(pcols, ncols - (block - 1)*pcols)
      call showers_run(ncol, nz, 6, t(:ncol,:,block), q(:ncol,:,block), rain(:ncol,block), errmsg, errflg)
      if (errflg /= 0) exit
    end do
    !$loki end data
  end subroutine physics
end module host
