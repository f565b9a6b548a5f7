"""The Fortran that all cases share. Values stay small whole numbers, so results are exact."""

LIBRARY = {
    "loop_kernels.F90": """\
module loop_kernels
  implicit none
  integer, parameter :: nproma = 4, nlev = 3, nblk = 3
  type tuning_type
    real(8) :: weight = 2, table(nlev) = 1
  end type tuning_type
  type box_type
    real(8), allocatable :: own(:,:,:)
    real(8), pointer :: shown(:,:,:) => null()
    type(tuning_type) :: tuning
  end type box_type
contains
  subroutine mix(kidia, kfdia, klon, klev, pin, pout)
    integer, intent(in) :: kidia, kfdia, klon, klev
    real(8), intent(in) :: pin(klon, klev)
    real(8), intent(inout) :: pout(klon, klev)
    integer :: jl, jk
    do jk = 1, klev
      do jl = kidia, kfdia
        pout(jl, jk) = mod(3 * pout(jl, jk) + pin(jl, jk) + jk, 1009d0)
      end do
    end do
  end subroutine mix
  subroutine fill(kidia, kfdia, klon, klev, pin, pout)
    integer, intent(in) :: kidia, kfdia, klon, klev
    real(8), intent(in) :: pin(klon, klev)
    real(8), intent(out) :: pout(klon, klev)
    integer :: jl, jk
    do jk = 1, klev
      do jl = kidia, kfdia
        pout(jl, jk) = mod(5 * pin(jl, jk) + jl, 1009d0)
      end do
    end do
  end subroutine fill
  subroutine tuned(kidia, kfdia, klon, klev, tuning, pout)
    integer, intent(in) :: kidia, kfdia, klon, klev
    type(tuning_type), intent(in) :: tuning
    real(8), intent(inout) :: pout(klon, klev)
    integer :: jl, jk
    do jk = 1, klev
      do jl = kidia, kfdia
        pout(jl, jk) = mod(tuning%weight * pout(jl, jk) + tuning%table(jk), 1009d0)
      end do
    end do
  end subroutine tuned
end module loop_kernels
""",
    "loop_host.F90": """\
module loop_host
  use loop_kernels, only: nproma, nlev, nblk
  implicit none
  real(8), allocatable :: outer(:,:,:)
contains
  pure real(8) function checksum(x)
    real(8), intent(in) :: x(:,:,:)
    integer :: i
    checksum = sum(reshape(x, [size(x)]) * [(i, i = 1, size(x))])
  end function checksum
  pure function ramp(seed) result(x)
    integer, intent(in) :: seed
    real(8) :: x(nproma, nlev, nblk)
    integer :: i
    x = reshape([(mod(i * 7 + seed * 13, 101), i = 1, size(x))], shape(x))
  end function ramp
  elemental subroutine bump(x)
    real(8), intent(inout) :: x
    x = x + 1
  end subroutine bump
end module loop_host
""",
    "loop_data.F90": """\
module loop_data
  use field_factory_module, only: field_new, get_stack_member
  use field_module, only: field_4rb
  use loop_host
  use loop_kernels, only: box_type
  use state_mod, only: state_type
  implicit none
  real(8), target :: c(nproma, nlev, nblk), t(nproma, nlev, nblk), q(nproma, nlev, nblk), both(nproma, nlev, 2, nblk)
  type(state_type) :: st, sk, wr
  class(field_4rb), pointer :: stack => null()
contains
  subroutine set_up(a, b, extra, named, passed, wrapped, box, has_fields)
    real(8), dimension(:,:,:) :: a, b, extra, named
    real(8), allocatable :: passed(:,:,:)
    real(8), target :: wrapped(:,:,:)
    type(box_type) :: box
    logical :: has_fields
    a = ramp(1); b = ramp(2); c = ramp(3); extra = ramp(4); t = ramp(5); q = ramp(6)
    named = ramp(7); passed = ramp(8); wrapped = ramp(9); outer = ramp(10); box%own = ramp(11)
    allocate(box%shown, source=ramp(12))
    both(:,:,1,:) = ramp(13); both(:,:,2,:) = ramp(14)
    if (.not. has_fields) return
    call field_new(st%f_t, data=t, persistent=.true.)
    call field_new(st%f_q, data=q, persistent=.true.)
    call field_new(wr%f_t, data=wrapped, persistent=.true.)
    call field_new(stack, data=both, persistent=.true.)
    call get_stack_member(stack, 1, sk%f_t)
    call get_stack_member(stack, 2, sk%f_q)
  end subroutine set_up
  subroutine show(a, b, extra, named, passed, wrapped, box)
    real(8), dimension(:,:,:) :: a, b, extra, named, passed, wrapped
    type(box_type) :: box
    print *, checksum(a), checksum(b), checksum(c), checksum(extra), checksum(t), checksum(q), checksum(named)
    print *, checksum(passed), checksum(wrapped), checksum(outer), checksum(box%own), checksum(box%shown)
    print *, checksum(both(:,:,1,:)), checksum(both(:,:,2,:))
  end subroutine show
end module loop_data
""",
}

# The conversion does not see these.
UNSEEN = {
    "unseen.F90": """\
subroutine unseen_use(x)
  real(8) :: x(36)
  print *, x(7)
  x(30) = x(30) + 1
end subroutine unseen_use
subroutine unseen_global()
  use loop_host, only: outer
  print *, outer(2, 2, 2)
  outer(1, 1, 3) = outer(1, 1, 3) + 1
end subroutine unseen_global
subroutine unseen_callback(work, x, y)
  external :: work
  real(8) :: x(36), y(36)
  call work(x, y)
  print *, y(5)
end subroutine unseen_callback
"""
}

START = """\
  subroutine case_{tag}()
    use loop_data
    real(8) :: a(nproma, nlev, nblk), b(nproma, nlev, nblk), extra(nproma, nlev, nblk)
    type(box_type) :: box
    call set_up(a, b, extra, named, passed, wrapped, box, {has_fields})
    call run_{tag}(a, b, c, box, st, sk, wr{extra})
    call show(a, b, extra, named, passed, wrapped, box)
  end subroutine case_{tag}
"""
