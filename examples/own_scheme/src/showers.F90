! Made-up showers, in the style of a community physics scheme: assumed shapes, `ncol`, a status and a message.
module showers
  implicit none
  private
  public :: showers_run, wp

  integer, parameter :: wp = kind(1d0)
  real(wp), parameter :: heating = 2500._wp  ! K for each kg/kg that condenses
  real(wp), parameter :: heavy = 0.0035_wp   ! kg/kg of rain that is worth a line in the log

contains

  subroutine showers_run(ncol, nz, log_unit, t, q, rain, errmsg, errflg)
    integer, intent(in) :: ncol, nz, log_unit
    real(wp), intent(inout) :: t(:,:), q(:,:)
    real(wp), intent(out) :: rain(:)
    character(len=*), intent(out) :: errmsg
    integer, intent(out) :: errflg
    real(wp) :: excess(ncol, nz)
    integer :: i, k

    errmsg = ''
    errflg = 0
    do k = 1, nz
      do i = 1, ncol
        if (q(i,k) < 0) then
          write(errmsg, '(a, i0, a, i0, a, es9.2)') 'showers: column ', i, ', level ', k, ' has q =', q(i,k)
          errflg = 1
          return
        end if
        excess(i,k) = max(0._wp, q(i,k) - saturation(t(i,k)))
      end do
    end do

    t = t + heating*excess
    q = q - excess
    do i = 1, ncol
      rain(i) = sum(excess(i,:))
      if (rain(i) > heavy) write(log_unit, 100) i, 1000*rain(i)
    end do
100 format('heavy shower in column', i3, ':', f6.2, ' g/kg')
  end subroutine showers_run

  elemental real(wp) function saturation(t)
    real(wp), intent(in) :: t
    saturation = 0.004_wp*(1 + (t - 273)/100)**3
  end function saturation
end module showers
