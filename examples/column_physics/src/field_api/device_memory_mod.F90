! The device side of the FIELD API stand-in. It counts and times every transfer.
!
! A device buffer is a second array on the host. With OpenACC or OpenMP that array is also mapped, so that on a GPU
! it is `present`. Without a GPU the second array alone makes a missing transfer change the results.
module device_memory_mod
  use parkind1, only: jpib, jprb
  implicit none
  private
  public :: device_allocate, device_free, upload, download, wall_time

  integer(kind=jpib), public, protected :: bytes_to_device = 0, bytes_to_host = 0
  real(kind=jprb), public, protected :: transfer_seconds = 0
  real(kind=jprb), parameter :: poison = -7.77e77_jprb

contains

  subroutine device_allocate(n, buffer)
    integer(kind=jpib), intent(in) :: n
    real(kind=jprb), intent(out) :: buffer(n)
    buffer = poison
#ifdef _OPENACC
    !$acc enter data create(buffer)
#else
    !$omp target enter data map(alloc: buffer)
#endif
  end subroutine device_allocate

  subroutine device_free(n, buffer)
    integer(kind=jpib), intent(in) :: n
    real(kind=jprb), intent(inout) :: buffer(n)
#ifdef _OPENACC
    !$acc exit data delete(buffer)
#else
    !$omp target exit data map(delete: buffer)
#endif
  end subroutine device_free

  subroutine upload(n, host, buffer)
    integer(kind=jpib), intent(in) :: n
    real(kind=jprb), intent(in) :: host(n)
    real(kind=jprb), intent(inout) :: buffer(n)
    transfer_seconds = transfer_seconds - wall_time()
    buffer = host
#ifdef _OPENACC
    !$acc update device(buffer)
#else
    !$omp target update to(buffer)
#endif
    transfer_seconds = transfer_seconds + wall_time()
    bytes_to_device = bytes_to_device + n * (storage_size(host) / 8)
  end subroutine upload

  subroutine download(n, host, buffer)
    integer(kind=jpib), intent(in) :: n
    real(kind=jprb), intent(inout) :: host(n), buffer(n)
    transfer_seconds = transfer_seconds - wall_time()
#ifdef _OPENACC
    !$acc update self(buffer)
#else
    !$omp target update from(buffer)
#endif
    host = buffer
    transfer_seconds = transfer_seconds + wall_time()
    bytes_to_host = bytes_to_host + n * (storage_size(host) / 8)
  end subroutine download

  real(kind=jprb) function wall_time()
    integer(kind=jpib) :: ticks, rate
    call system_clock(ticks, rate)
    wall_time = real(ticks, jprb) / real(rate, jprb)
  end function wall_time

end module device_memory_mod
