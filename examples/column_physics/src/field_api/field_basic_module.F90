! What fields of all ranks share: two flat buffers, and which of them holds the current values.
module field_basic_module
  use parkind1, only: jpib, jpim, jprb
  use device_memory_mod, only: device_allocate, device_free, download, upload
  implicit none
  private

  type, public :: field_basic
    real(kind=jprb), pointer, contiguous :: host(:) => null(), device(:) => null()
    integer(kind=jpim), allocatable :: extents(:)
    logical :: host_fresh = .true., device_fresh = .false.
    logical :: thread_buffer = .false.
  contains
    procedure :: wrap, get_dims, delete_device_data, prepare_view
    procedure :: sync_device_rdonly, sync_device_rdwr, sync_device_wronly, sync_host_rdonly, sync_host_rdwr
  end type field_basic

contains

  subroutine wrap(self, extents, values)
    class(field_basic) :: self
    integer(kind=jpim), intent(in) :: extents(:)
    real(kind=jprb), target :: values(product(int(extents, jpib)))
    self%extents = extents
    self%host => values
  end subroutine wrap

  subroutine get_dims(self, lbounds, ubounds)
    class(field_basic), intent(in) :: self
    integer(kind=jpim), intent(out), optional :: lbounds(:), ubounds(:)
    if (present(lbounds)) lbounds = 1
    if (present(ubounds)) ubounds = self%extents
  end subroutine get_dims

  subroutine delete_device_data(self)
    class(field_basic) :: self
    if (.not. associated(self%device)) return
    call device_free(size(self%device, kind=jpib), self%device)
    deallocate(self%device)
    self%device_fresh = .false.
  end subroutine delete_device_data

  ! A view may be written through, so handing one out outdates the device copy.
  subroutine prepare_view(self)
    class(field_basic) :: self
    if (.not. self%host_fresh) error stop 'GET_VIEW: the host copy is stale'
    if (self%device_fresh) self%device_fresh = .false.
  end subroutine prepare_view

  subroutine sync_device_rdonly(self, queue)
    class(field_basic) :: self
    integer(kind=jpim), intent(in), optional :: queue
    if (.not. associated(self%device)) then
      allocate(self%device(size(self%host, kind=jpib)))
      call device_allocate(size(self%host, kind=jpib), self%device)
    end if
    if (.not. self%device_fresh) call upload(size(self%host, kind=jpib), self%host, self%device)
    self%device_fresh = .true.
  end subroutine sync_device_rdonly

  subroutine sync_device_rdwr(self, queue)
    class(field_basic) :: self
    integer(kind=jpim), intent(in), optional :: queue
    call self%sync_device_rdonly()
    self%host_fresh = .false.
  end subroutine sync_device_rdwr

  subroutine sync_device_wronly(self, queue)
    class(field_basic) :: self
    integer(kind=jpim), intent(in), optional :: queue
    self%device_fresh = .true.
    call self%sync_device_rdwr()
  end subroutine sync_device_wronly

  subroutine sync_host_rdonly(self, queue)
    class(field_basic) :: self
    integer(kind=jpim), intent(in), optional :: queue
    if (.not. self%host_fresh .and. self%device_fresh) then
      call download(size(self%host, kind=jpib), self%host, self%device)
    end if
    self%host_fresh = .true.
  end subroutine sync_host_rdonly

  subroutine sync_host_rdwr(self, queue)
    class(field_basic) :: self
    integer(kind=jpim), intent(in), optional :: queue
    call self%sync_host_rdonly()
    self%device_fresh = .false.
  end subroutine sync_host_rdwr

end module field_basic_module
