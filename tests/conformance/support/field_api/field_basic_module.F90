! What fields of all types share: which copy is current, and the tie between a stack and its members.
module field_basic_module
  use parkind1, only: jpim
  implicit none
  private

  ! The bits of a status, with the values of FIELD API 0.3.9. Host memory that is unset is not worth uploading.
  integer(kind=jpim), parameter, public :: device_fresh = 1, host_fresh = 2, device_unset = 4, host_unset = 8

  type, abstract, public :: field_basic
    logical :: thread_buffer = .false.  ! a scratch buffer: every block shares one slab
    logical :: map_devptr = .true.
    integer(kind=jpim) :: status = device_unset + host_unset
    class(field_basic), pointer :: stack => null(), first_member => null(), next_member => null()
  contains
    procedure :: get_status, set_status, has, change, set_device_dirty
    procedure(transfer_interface), deferred :: to_device, to_host
  end type field_basic

  abstract interface
    subroutine transfer_interface(self, writes)
      import :: field_basic
      class(field_basic) :: self
      logical, intent(in) :: writes
    end subroutine transfer_interface
  end interface

contains

  integer(kind=jpim) function get_status(self)
    class(field_basic) :: self
    get_status = self%status
  end function get_status

  ! A stack overwrites the status of its members, and learns nothing from them.
  subroutine set_status(self, status)
    class(field_basic) :: self
    integer(kind=jpim), intent(in) :: status
    class(field_basic), pointer :: member
    self%status = status
    member => self%first_member
    do while (associated(member))
      member%status = status
      member => member%next_member
    end do
  end subroutine set_status

  logical function has(self, bits)
    class(field_basic) :: self
    integer(kind=jpim), intent(in) :: bits
    has = iand(self%status, bits) == bits
  end function has

  subroutine change(self, gained, lost)
    class(field_basic) :: self
    integer(kind=jpim), intent(in) :: gained, lost
    call self%set_status(ior(iand(self%status, not(lost)), gained))
  end subroutine change

  subroutine set_device_dirty(self)
    class(field_basic) :: self
    if (associated(self%stack)) call self%stack%change(0, device_fresh)
    call self%change(0, device_fresh)
  end subroutine set_device_dirty

end module field_basic_module
