! A device with memory of its own, in plain Fortran. Each mapped range of addresses has a second copy, and the two
! trade places while device code runs, so code on either side sees only what was transferred to it.
!
! Memory is emulated only if LOKI_DEVICE_LOG names a file, and then on one thread. Events go to that file.
module loki_device_state
  use, intrinsic :: iso_c_binding
  implicit none
  integer, parameter :: i8 = c_intptr_t
  ! All bits set is NaN as a real and -1 as an integer.
  integer(c_int8_t), parameter :: poison = -1

  type mapping
    integer(i8) :: first = 0, after = 0
    integer :: site = 0, regions = 0, entries = 0
    logical :: lent = .false., changed = .false.
    ! `sent` is kept for objects with pointers: the host bytes when they were last sent.
    integer(c_int8_t), pointer :: other(:) => null(), sent(:) => null()
  end type mapping

  ! What the end of a construct has to undo.
  type step
    character(len=6) :: kind = ''
    integer(i8) :: first = 0, after = 0
    integer :: site = 0
    logical :: out = .false., always = .false.
  end type step

  type(mapping), allocatable :: maps(:), residents(:)
  type(step), allocatable :: steps(:)
  character(len=:), allocatable :: logged
  character(len=4096) :: log_file = ''
  integer :: depth = 0, pauses(0:65535) = 0
  logical :: started = .false.

  interface
    integer(c_int) function c_pipe(ends) bind(c, name='pipe')
      import
      integer(c_int) :: ends(2)
    end function c_pipe
    integer(c_size_t) function c_write(descriptor, address, bytes) bind(c, name='write')
      import
      integer(c_int), value :: descriptor
      integer(c_intptr_t), value :: address
      integer(c_size_t), value :: bytes
    end function c_write
    integer(c_size_t) function c_read(descriptor, address, bytes) bind(c, name='read')
      import
      integer(c_int), value :: descriptor
      integer(c_intptr_t), value :: address
      integer(c_size_t), value :: bytes
    end function c_read
    subroutine c_close(descriptor) bind(c, name='close')
      import
      integer(c_int), value :: descriptor
    end subroutine c_close
    subroutine c_usleep(microseconds) bind(c, name='usleep')
      import
      integer(c_int), value :: microseconds
    end subroutine c_usleep
  end interface

contains

  logical function emulating()
    !$omp critical (loki_device_start_up)
    if (.not. started) then
      call get_environment_variable('LOKI_DEVICE_LOG', log_file)
      allocate(maps(0), residents(0), steps(0))
      logged = ''
      started = .true.
    end if
    !$omp end critical (loki_device_start_up)
    emulating = log_file(1:1) /= ' '
  end function emulating

  subroutine record(event, site)
    character(len=*), intent(in) :: event
    integer, intent(in) :: site
    character(len=24) :: line
    integer :: unit
    write(line, '(a,1x,i0)') event, site
    if (index(logged, line) > 0) return
    logged = logged // line
    open(newunit=unit, file=trim(log_file), position='append')
    write(unit, '(a)') trim(line)
    close(unit)
  end subroutine record

  subroutine fail(event, site)
    character(len=*), intent(in) :: event
    integer, intent(in) :: site
    call record(event, site)
    error stop 'stopped by the emulated device'
  end subroutine fail

  function memory(first, after) result(bytes)
    integer(i8), intent(in) :: first, after
    integer(c_int8_t), pointer :: bytes(:)
    call c_f_pointer(transfer(first, c_null_ptr), bytes, [after - first])
  end function memory

  ! A constant may lie in read-only memory. The kernel tells so without a crash, if asked to store a byte there.
  logical function writable(address)
    integer(i8), intent(in) :: address
    integer(c_int) :: ends(2)
    if (c_pipe(ends) /= 0) error stop 'the emulated device cannot open a pipe'
    writable = c_write(ends(2), address, 1_c_size_t) == 1
    if (writable) writable = c_read(ends(1), address, 1_c_size_t) == 1
    call c_close(ends(1))
    call c_close(ends(2))
  end function writable

  integer function holder(table, first, after)
    type(mapping), intent(in) :: table(:)
    integer(i8), intent(in) :: first, after
    do holder = size(table), 1, -1
      if (table(holder)%first <= first .and. after <= table(holder)%after) return
    end do
  end function holder

  ! `leaving` is true when device code has just run.
  subroutine trade_places(leaving)
    logical, intent(in) :: leaving
    integer(c_int8_t), pointer :: here(:)
    integer(c_int8_t), allocatable :: kept(:)
    integer :: i
    do i = 1, size(maps)
      here => memory(maps(i)%first, maps(i)%after)
      kept = here
      if (leaving) maps(i)%changed = any(kept /= maps(i)%other)
      call copy(maps(i)%other, here, size(kept, kind=i8))
      call copy(kept, maps(i)%other, size(kept, kind=i8))
    end do
  end subroutine trade_places

  subroutine copy(from, to, bytes)
    integer(i8), intent(in) :: bytes
    integer(c_int8_t), intent(in) :: from(bytes)
    integer(c_int8_t), intent(out) :: to(bytes)
    to = from
  end subroutine copy

  subroutine add(first, after, site, has_pointers)
    integer(i8), intent(in) :: first, after
    integer, intent(in) :: site
    logical, intent(in) :: has_pointers
    type(mapping) :: new
    if (any(maps%first < after .and. first < maps%after)) call fail('partly-present', site)
    new = mapping(first, after, site)
    allocate(new%other(after - first), source=poison)
    if (has_pointers) then
      ! Poison in its pointers would crash code that a real device runs once they are attached.
      allocate(new%sent(after - first))
      new%sent = memory(first, after)
      new%other = new%sent
    end if
    maps = [maps, new]
  end subroutine add

  subroutine drop(i)
    integer, intent(in) :: i
    deallocate(maps(i)%other)
    if (associated(maps(i)%sent)) deallocate(maps(i)%sent)
    maps = [maps(:i-1), maps(i+1:)]
  end subroutine drop

  subroutine upload(i, first, after)
    integer, intent(in) :: i
    integer(i8), intent(in) :: first, after
    maps(i)%other(first-maps(i)%first+1:after-maps(i)%first) = memory(first, after)
  end subroutine upload

  subroutine download(i, first, after, site)
    integer, intent(in) :: i, site
    integer(i8), intent(in) :: first, after
    integer(c_int8_t), pointer :: host(:), device(:)
    integer(i8) :: j
    host => memory(first, after)
    device => maps(i)%other(first-maps(i)%first+1:after-maps(i)%first)
    do j = 1, after - first - 3, 4
      if (device(j) /= poison .or. device(j) == host(j)) cycle
      if (any(device(j:j+3) /= poison)) cycle
      call record('unset', site)
      exit
    end do
    call copy(device, host, after - first)
    maps(i)%changed = .false.
  end subroutine download

  ! Copies back and frees, if nothing holds the data any longer.
  subroutine release(i, ending)
    integer, intent(in) :: i
    type(step), intent(in) :: ending
    logical :: last
    last = maps(i)%regions + maps(i)%entries == 0
    if (ending%out .and. (last .or. ending%always)) call download(i, ending%first, ending%after, ending%site)
    if (last .and. maps(i)%changed .and. .not. maps(i)%lent) call record('discarded', maps(i)%site)
    if (last) call drop(i)
  end subroutine release

  ! Gives device code poison in the place of every part of a range that nobody has put on the device.
  subroutine lend(first, after, site)
    integer(i8), intent(in) :: first, after
    integer, intent(in) :: site
    integer(i8) :: start, finish
    integer :: i
    start = first
    do while (start < after)
      i = holder(maps, start, start + 1)
      if (i > 0) then
        finish = maps(i)%after
      else
        finish = min(after, minval(maps%first, mask=maps%first > start))
        call add(start, finish, site, .false.)
        maps(size(maps))%lent = .true.
        maps(size(maps))%regions = 1
        steps = [steps, step('unmap', start, finish, site)]
        call record('unmapped', site)
      end if
      start = finish
    end do
  end subroutine lend

  ! `action` is a verb and its options, such as 'region in out'.
  subroutine act(action, site, first, after)
    character(len=*), intent(in) :: action
    integer, intent(in) :: site
    integer(i8), intent(in) :: first, after
    integer :: i
    logical :: absent

    i = holder(maps, first, after)
    absent = i == 0
    if (.not. absent) then
      if (maps(i)%lent .and. says('present')) call fail('not-present', site)
    else if (holder(residents, first, after) > 0) then
      return
    else if (.not. writable(first)) then
      return
    else if (says('adopt') .or. says('promised')) then
      if (says('promised')) call record('promised', site)
      residents = [residents, mapping(first, after)]
      return
    else if (says('present')) then
      ! What device code declares itself is on the device without being mapped.
      if (depth == 0) call fail('not-present', site)
      return
    end if

    if (says('lend')) then
      call lend(first, after, site)
    else if (says('region') .or. says('enter') .or. (says('declare') .and. absent)) then
      if (absent) call add(first, after, site, says('pointers'))
      if (absent) i = size(maps)
      if (says('used') .and. .not. says('in')) call record('never-sent', site)
      if (says('in') .and. (absent .or. says('always'))) call upload(i, first, after)
      if (says('enter')) maps(i)%entries = maps(i)%entries + 1
      if (.not. says('enter')) maps(i)%regions = maps(i)%regions + 1
      if (says('region')) steps = [steps, step('unmap', first, after, site, says('out'), says('always'))]
    else if (absent) then
      return
    else if (says('exit')) then
      maps(i)%entries = merge(0, max(0, maps(i)%entries - 1), says('finalize'))
      call release(i, step('', first, after, site, says('out'), says('always')))
    else if (says('update')) then
      if (says('in')) call upload(i, first, after)
      if (says('out')) call download(i, first, after, site)
    else if (says('attach') .and. associated(maps(i)%sent)) then
      where (memory(maps(i)%first, maps(i)%after) /= maps(i)%sent) maps(i)%other = memory(maps(i)%first, maps(i)%after)
      maps(i)%sent = memory(maps(i)%first, maps(i)%after)
    else if (says('forget')) then
      call drop(i)
    end if

  contains

    logical function says(word)
      character(len=*), intent(in) :: word
      says = index(' ' // action // ' ', ' ' // word // ' ') > 0
    end function says

  end subroutine act

end module loki_device_state

! `one` and `other` are the addresses of the first and the last element.
subroutine loki_device_data(action, site, one, other, element_bytes, bytes)
  use loki_device_state
  implicit none
  character(len=*), intent(in) :: action
  integer, intent(in) :: site
  integer(i8), intent(in) :: one, other, element_bytes, bytes
  if (.not. emulating()) return
  ! What lies between the elements of a strided array is not ours to poison.
  if (action == 'lend' .and. abs(other - one) + element_bytes /= bytes) return
  if (depth > 0) call trade_places(.true.)
  call act(action, site, min(one, other), max(one, other) + element_bytes)
  if (depth > 0) call trade_places(.false.)
end subroutine loki_device_data

subroutine loki_device_open()
  use loki_device_state
  implicit none
  if (emulating()) steps = [steps, step('open')]
end subroutine loki_device_open

! Device code runs from here to the end of the construct.
subroutine loki_device_launch(site)
  use loki_device_state
  implicit none
  integer, intent(in) :: site
  if (.not. emulating()) return
  call record('launched', site)
  if (depth == 0) call trade_places(.false.)
  depth = depth + 1
  steps = [steps, step('launch')]
end subroutine loki_device_launch

subroutine loki_device_close()
  use loki_device_state
  implicit none
  type(step) :: ending
  integer :: i
  if (.not. emulating()) return
  if (depth > 0) call trade_places(.true.)
  do while (ending%kind /= 'open')
    ending = steps(size(steps))
    steps = steps(:size(steps)-1)
    if (ending%kind == 'launch') depth = depth - 1
    if (ending%kind /= 'unmap') cycle
    i = holder(maps, ending%first, ending%after)
    if (i == 0) cycle
    maps(i)%regions = maps(i)%regions - 1
    call release(i, ending)
  end do
  if (depth > 0) call trade_places(.false.)
end subroutine loki_device_close

! Lets the other threads catch up, the first few times that a statement runs, so that a race has an effect.
subroutine loki_device_pause(site)
  use loki_device_state, only: c_int, c_usleep, pauses
  !$ use omp_lib, only: omp_in_parallel
  implicit none
  integer, intent(in) :: site
  logical :: in_parallel
  if (pauses(iand(site, 65535)) >= 12) return
  in_parallel = .false.
  !$ in_parallel = omp_in_parallel()
  if (.not. in_parallel) return
  pauses(iand(site, 65535)) = pauses(iand(site, 65535)) + 1
  call c_usleep(300_c_int)
end subroutine loki_device_pause
