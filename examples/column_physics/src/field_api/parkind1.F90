module parkind1
  implicit none
  integer, parameter :: jpim = selected_int_kind(9)
  integer, parameter :: jpib = selected_int_kind(18)
  integer, parameter :: jprb = selected_real_kind(13, 300)
end module parkind1
