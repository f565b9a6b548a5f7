! The devices of this process. Written by loki-transform; compile it with the flags of the generated code.
!
! Devices are numbered from 0. Without any, the pool has size 0 and selecting does nothing.
! Every procedure opens the pool if it is closed, and any thread may call them.
module loki_device_pool
  use, intrinsic :: iso_c_binding, only: c_int  ! what the runtimes take, also where the default integer is wider
#if defined(_OPENACC)
  use openacc
#endif
#if defined(_OPENMP)
  use omp_lib
#endif
  implicit none
  private
  public :: loki_pool_open, loki_pool_close, loki_pool_is_open, loki_pool_size, loki_pool_current
  public :: loki_pool_select, loki_pool_select_by_rank, loki_pool_select_by_thread
  public :: loki_local_rank, loki_thread_number, loki_thread_queue

  integer, parameter :: closed = -1
  integer :: pool_size = closed

contains

  ! Takes all devices, or only the first `limit`. An open pool stays as it is.
  subroutine loki_pool_open(limit)
    integer, intent(in), optional :: limit
    !$omp critical (loki_pool)
    if (pool_size == closed) then
      pool_size = available_devices()
      if (present(limit)) pool_size = max(0, min(pool_size, limit))
    end if
    !$omp end critical (loki_pool)
  end subroutine loki_pool_open

  ! Gives the devices back to the runtime. Whatever data is still on them may be lost.
  subroutine loki_pool_close()
    integer :: device
    !$omp critical (loki_pool)
    do device = pool_size - 1, 0, -1
      call set_device(device)
      call pause_device(device)
    end do
    pool_size = closed
    !$omp end critical (loki_pool)
  end subroutine loki_pool_close

  logical function loki_pool_is_open()
    !$omp critical (loki_pool)
    loki_pool_is_open = pool_size /= closed
    !$omp end critical (loki_pool)
  end function loki_pool_is_open

  integer function loki_pool_size()
    call loki_pool_open()
    loki_pool_size = pool_size
  end function loki_pool_size

  ! The device of the calling thread, or -1 if there is none.
  integer function loki_pool_current()
    loki_pool_current = -1
    if (loki_pool_size() == 0) return
#if defined(_OPENACC)
    loki_pool_current = acc_get_device_num(acc_get_device_type())
#elif defined(_OPENMP)
    loki_pool_current = omp_get_default_device()
#endif
  end function loki_pool_current

  ! Makes a device that of the calling thread. Numbers past the last device start again at the first.
  subroutine loki_pool_select(number)
    integer, intent(in) :: number
    if (loki_pool_size() > 0) call set_device(modulo(number, pool_size))
  end subroutine loki_pool_select

  subroutine loki_pool_select_by_rank()
    call loki_pool_select(loki_local_rank())
  end subroutine loki_pool_select_by_rank

  subroutine loki_pool_select_by_thread()
    call loki_pool_select(loki_thread_number())
  end subroutine loki_pool_select_by_thread

  ! The rank of this process on its node, or 0 if no launcher says. Slurm comes last, as mpirun may run under it.
  integer function loki_local_rank()
    character(len=*), parameter :: names(*) = [character(len=26) :: 'LOKI_LOCAL_RANK', 'OMPI_COMM_WORLD_LOCAL_RANK', &
      & 'MV2_COMM_WORLD_LOCAL_RANK', 'MPI_LOCALRANKID', 'PMI_LOCAL_RANK', 'PALS_LOCAL_RANKID', 'FLUX_TASK_LOCAL_ID', &
      & 'SLURM_LOCALID']
    character(len=32) :: text
    integer :: i

    loki_local_rank = 0
    do i = 1, size(names)
      call get_environment_variable(trim(names(i)), text)
      if (len_trim(text) == 0) cycle
      if (verify(trim(text), '0123456789') /= 0 .or. len_trim(text) > 9) then
        call fail(trim(names(i)) // ' is "' // trim(text) // '", which is not a rank')
      end if
      read(text, *) loki_local_rank
      return
    end do
  end function loki_local_rank

  ! Counts from 0 through all levels of nested OpenMP teams.
  integer function loki_thread_number()
#if defined(_OPENMP)
    integer(kind=c_int) :: level
#endif
    loki_thread_number = 0
#if defined(_OPENMP)
    do level = 1, omp_get_level()
      loki_thread_number = loki_thread_number * omp_get_team_size(level) + omp_get_ancestor_thread_num(level)
    end do
#endif
  end function loki_thread_number

  ! The queue of the calling thread, from 1. Threads share queues only if there are more of them than `limit`.
  integer function loki_thread_queue(limit)
    integer, intent(in), optional :: limit
    loki_thread_queue = loki_thread_number() + 1
    if (present(limit)) loki_thread_queue = modulo(loki_thread_queue - 1, limit) + 1
  end function loki_thread_queue

  integer function available_devices()
    available_devices = 0
#if defined(_OPENACC)
    if (acc_get_device_type() /= acc_device_host) available_devices = acc_get_num_devices(acc_get_device_type())
#elif defined(_OPENMP)
    available_devices = omp_get_num_devices()
#endif
  end function available_devices

  subroutine set_device(device)
    integer, intent(in) :: device
#if defined(_OPENACC)
    call acc_set_device_num(int(device, c_int), acc_get_device_type())
#elif defined(_OPENMP)
    call omp_set_default_device(int(device, c_int))
#endif
  end subroutine set_device

  subroutine pause_device(device)
    integer, intent(in) :: device
#if defined(_OPENACC)
    call acc_wait_all()
    ! OpenACC shuts down all devices of a type at once, and device 0 is the last to be paused.
    if (device == 0) call acc_shutdown(acc_get_device_type())
#elif defined(_OPENMP)
    integer :: refused  ! a runtime that cannot pause a device keeps it, which does no harm
    refused = omp_pause_resource(omp_pause_soft, int(device, c_int))
#endif
  end subroutine pause_device

  subroutine fail(message)
    use, intrinsic :: iso_fortran_env, only: error_unit
    character(len=*), intent(in) :: message
    write(error_unit, '(2a)') 'loki_device_pool: ', message
    error stop 1
  end subroutine fail

end module loki_device_pool
