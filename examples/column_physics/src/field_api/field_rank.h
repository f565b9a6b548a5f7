! The body of one field module. The including file defines FIELD_T, ALL_DIMS, VIEW_DIMS and BOUNDS.
  use parkind1, only: jpim, jprb
  use field_basic_module, only: field_basic
  implicit none
  private
  public :: field_new

  type, public, extends(field_basic) :: FIELD_T
  contains
    procedure :: get_view, get_host_data_rdonly, get_host_data_rdwr
    procedure :: get_device_data_rdonly, get_device_data_rdwr, get_device_data_wronly
  end type FIELD_T

  interface field_new
    module procedure new_wrapper
  end interface field_new

contains

  subroutine new_wrapper(field, data)
    class(FIELD_T), pointer :: field
    real(kind=jprb), pointer, contiguous, intent(in) :: data(ALL_DIMS)
    allocate(field)
    call field%wrap(shape(data), data)
  end subroutine new_wrapper

  function get_view(self, block_index) result(view)
    class(FIELD_T) :: self
    integer(kind=jpim), intent(in) :: block_index
    real(kind=jprb), pointer :: view(VIEW_DIMS), whole(ALL_DIMS)
    call self%prepare_view()
    whole(BOUNDS) => self%host
    view => whole(VIEW_DIMS, block_index)
  end function get_view

  subroutine get_host_data_rdonly(self, pptr, queue)
    class(FIELD_T) :: self
    real(kind=jprb), pointer, intent(inout) :: pptr(ALL_DIMS)
    integer(kind=jpim), intent(in), optional :: queue
    call self%sync_host_rdonly()
    pptr(BOUNDS) => self%host
  end subroutine get_host_data_rdonly

  subroutine get_host_data_rdwr(self, pptr, queue)
    class(FIELD_T) :: self
    real(kind=jprb), pointer, intent(inout) :: pptr(ALL_DIMS)
    integer(kind=jpim), intent(in), optional :: queue
    call self%sync_host_rdwr()
    pptr(BOUNDS) => self%host
  end subroutine get_host_data_rdwr

  subroutine get_device_data_rdonly(self, pptr, queue)
    class(FIELD_T) :: self
    real(kind=jprb), pointer, intent(inout) :: pptr(ALL_DIMS)
    integer(kind=jpim), intent(in), optional :: queue
    call self%sync_device_rdonly()
    pptr(BOUNDS) => self%device
  end subroutine get_device_data_rdonly

  subroutine get_device_data_rdwr(self, pptr, queue)
    class(FIELD_T) :: self
    real(kind=jprb), pointer, intent(inout) :: pptr(ALL_DIMS)
    integer(kind=jpim), intent(in), optional :: queue
    call self%sync_device_rdwr()
    pptr(BOUNDS) => self%device
  end subroutine get_device_data_rdwr

  subroutine get_device_data_wronly(self, pptr, queue)
    class(FIELD_T) :: self
    real(kind=jprb), pointer, intent(inout) :: pptr(ALL_DIMS)
    integer(kind=jpim), intent(in), optional :: queue
    call self%sync_device_wronly()
    pptr(BOUNDS) => self%device
  end subroutine get_device_data_wronly

#undef FIELD_T
#undef ALL_DIMS
#undef VIEW_DIMS
#undef BOUNDS
