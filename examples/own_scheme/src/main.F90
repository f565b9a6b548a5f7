! One good step, and one with a value that the scheme rejects.
program main
  use host, only: physics, wp
  implicit none
  integer, parameter :: pcols = 8, nz = 6, ncols = 21, nblocks = 3
  real(wp) :: t(pcols, nz, nblocks), q(pcols, nz, nblocks), rain(pcols, nblocks)
  character(len=512) :: errmsg
  integer :: errflg, i

  t = reshape([(270 + mod(7*i, 13), i = 1, size(t))], shape(t))
  q = reshape([(0.003_wp + mod(5*i, 11)/4000._wp, i = 1, size(q))], shape(q))
  rain = 0
  call physics(pcols, nz, nblocks, ncols, t, q, rain, errmsg, errflg)
  print '(a, i2, 3es16.8)', 'status', errflg, sum(t), sum(q), sum(rain)

  q(5,2,2) = -0.001_wp
  call physics(pcols, nz, nblocks, ncols, t, q, rain, errmsg, errflg)
  print '(a, i2, 1x, a)', 'status', errflg, trim(errmsg)
end program main
