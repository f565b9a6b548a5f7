! Plans how the iterations of a block loop go through the devices in chunks. Written by loki-transform, whose
! generated code is its only caller. It keeps no state: every call of a driver has a stream of its own.
!
! A lane is one queue of one device. It owns `chunk_size` slots of every buffer, and a slot holds one block.
module loki_block_stream
  use, intrinsic :: iso_c_binding, only: c_intptr_t, c_ptr
  use, intrinsic :: iso_fortran_env, only: error_unit, loki_i8 => int64
  use loki_device_pool, only: loki_pool_current, loki_pool_select, loki_pool_size, loki_thread_number
  implicit none
  private
  public :: loki_i8, loki_open_stream, loki_count_block, loki_count_resident, loki_check_target, loki_twin
  public :: loki_check_block, loki_plan_stream, loki_use_device, loki_use_lane, loki_use_chunk, loki_close_stream

  ! Compilers put array descriptors and scalar arguments on the device too.
  integer(kind=loki_i8), parameter :: spare_per_array = 256, spare_per_loop = 1024

  ! The addresses of the first and last element of an array. It is dense if all between them is its own.
  type :: target_type
    integer(kind=c_intptr_t) :: ends(2)
    logical :: dense, cut, written
    integer(kind=loki_i8) :: bytes, blocks(4) = 0  ! which index picks them, the first, how many, and how far apart
    integer :: order(2) = [huge(0), 0], number = 0, twin = 0
  end type target_type

  type, public :: loki_stream_type
    integer :: devices = 0, lanes = 0
    integer(kind=loki_i8) :: chunks = 0, slots = 0
    character(len=:), allocatable, private :: place
    integer, private :: queues = 1, first_queue = 1, home = -1
    integer(kind=loki_i8), private :: first = 0, step = 1, turns = 0, chunk_size = 0, checked = 0
    integer(kind=loki_i8), private :: block_bytes = 0, resident_bytes = 0, spare_bytes = spare_per_loop
    integer(kind=loki_i8), allocatable, private :: blocks(:)
    type(target_type), allocatable, private :: targets(:)
  end type loki_stream_type

contains

  subroutine loki_open_stream(stream, first, last, step, place)
    type(loki_stream_type), intent(out) :: stream
    integer(kind=loki_i8), intent(in) :: first, last, step
    character(len=*), intent(in) :: place
    stream%first = first
    stream%step = step
    stream%turns = max((last - first + step) / step, 0_loki_i8)
    stream%place = place
    allocate(stream%targets(0))
  end subroutine loki_open_stream

  ! One block of an array that is cut.
  subroutine loki_count_block(stream, bits, extents)
    type(loki_stream_type), intent(inout) :: stream
    integer(kind=loki_i8), intent(in) :: bits, extents(:)
    stream%block_bytes = stream%block_bytes + bits / 8 * product(extents)
    stream%spare_bytes = stream%spare_bytes + spare_per_array
  end subroutine loki_count_block

  ! Data that is on the device as a whole.
  subroutine loki_count_resident(stream, bits, extents)
    type(loki_stream_type), intent(inout) :: stream
    integer(kind=loki_i8), intent(in) :: bits, extents(:)
    stream%resident_bytes = stream%resident_bytes + bits / 8 * product(extents)
    stream%spare_bytes = stream%spare_bytes + spare_per_array
  end subroutine loki_count_resident

  ! What is written to the buffer of a cut array would not be seen under another name for its memory, nor the reverse.
  ! So arrays that are one and the same share a buffer, if they have a `number`. Others need none in common if an iteration
  ! is done with reading one when it writes the other: `order` has the places of its last read and first write.
  subroutine loki_check_target(stream, first, last, bits, elements, cut, written, order, blocks, second, number, apart)
    type(loki_stream_type), intent(inout) :: stream
    type(c_ptr), intent(in) :: first, last
    integer(kind=loki_i8), intent(in) :: bits, elements
    logical, intent(in) :: cut, written
    integer, intent(in), optional :: order(2), number
    integer(kind=loki_i8), intent(in), optional :: blocks(3)
    type(c_ptr), intent(in), optional :: second  ! where the second block starts
    logical, intent(in), optional :: apart  ! for resident data: no iteration reads what another one writes
    type(target_type) :: new
    logical :: in_step
    integer :: i

    new%ends = [transfer(first, 0_c_intptr_t), transfer(last, 0_c_intptr_t)]
    new%dense = new%ends(2) - new%ends(1) == (elements - 1) * (bits / 8)
    new%bytes = elements * (bits / 8)
    new%cut = cut
    new%written = written
    if (present(order)) new%order = order
    if (present(blocks)) new%blocks = [blocks, int(transfer(second, 0_c_intptr_t) - new%ends(1), loki_i8)]
    if (present(number)) new%number = number
    new%twin = new%number
    do i = 1, size(stream%targets)
      associate (old => stream%targets(i))
        in_step = present(blocks) .and. all(old%blocks == new%blocks) .and. (lies_in(old, new) .or. lies_in(new, old))
        if (in_step .and. all(old%ends == new%ends) .and. old%bytes == new%bytes .and. min(old%number, new%number) > 0) then
          new%twin = old%twin
        else if ((cut .or. old%cut) .and. (written .or. old%written)) then
          if ((in_step .or. is_set(apart)) .and. (is_read_first(old, new) .or. is_read_first(new, old))) cycle
          if (holds_an_end(old, new) .or. holds_an_end(new, old)) then
            call fail(stream, 'the loop writes an array that it reaches by two names')
          end if
        end if
      end associate
    end do
    stream%targets = [stream%targets, new]
  end subroutine loki_check_target

  ! The number of the array whose buffer serves the one with this number.
  integer function loki_twin(stream, number)
    type(loki_stream_type), intent(in) :: stream
    integer, intent(in) :: number
    integer :: i
    loki_twin = number
    do i = 1, size(stream%targets)
      if (stream%targets(i)%number == number) loki_twin = stream%targets(i)%twin
    end do
  end function loki_twin

  ! Takes the block of each iteration in turn. Two iterations that write one block would each get a copy of it.
  subroutine loki_check_block(stream, number)
    type(loki_stream_type), intent(inout) :: stream
    integer(kind=loki_i8), intent(in) :: number
    logical, allocatable :: seen(:)
    integer(kind=loki_i8) :: i

    if (.not. allocated(stream%blocks)) allocate(stream%blocks(stream%turns))
    stream%checked = modulo(stream%checked, stream%turns) + 1
    stream%blocks(stream%checked) = number
    if (stream%checked < stream%turns) return
    allocate(seen(minval(stream%blocks):maxval(stream%blocks)), source=.false.)
    do i = 1, stream%turns
      if (seen(stream%blocks(i))) call fail(stream, 'two iterations write block ' // text(stream%blocks(i)))
      seen(stream%blocks(i)) = .true.
    end do
  end subroutine loki_check_block

  ! If the budget does not hold a block for every queue, fewer queues are used.
  subroutine loki_plan_stream(stream, queues, budget, max_chunk, split, per_thread)
    type(loki_stream_type), intent(inout) :: stream
    integer, intent(in) :: queues
    integer(kind=loki_i8), intent(in), optional :: budget, max_chunk
    logical, intent(in), optional :: split, per_thread
    integer(kind=loki_i8) :: room, most

    if (stream%turns == 0) return
    stream%devices = 1
    if (is_set(split)) then
      stream%devices = int(max(1_loki_i8, min(int(loki_pool_size(), loki_i8), stream%turns)))
      stream%home = loki_pool_current()
    end if
    if (is_set(per_thread)) stream%first_queue = loki_thread_number() * queues + 1
    room = stream%turns
    if (present(budget)) room = min(room, blocks_within(stream, budget, queues))
    stream%queues = int(min(int(queues, loki_i8), room, stream%turns / stream%devices))
    stream%lanes = stream%devices * stream%queues
    most = room / stream%queues
    if (present(max_chunk)) then
      if (max_chunk < 1) call fail(stream, 'block_size is ' // text(max_chunk) // ', but must be at least 1')
      most = min(most, max_chunk)
    end if
    stream%chunks = max(rounded_up(stream%turns, most), int(stream%lanes, loki_i8))
    stream%chunk_size = rounded_up(stream%turns, stream%chunks)
    stream%slots = stream%chunk_size * stream%lanes
  end subroutine loki_plan_stream

  ! Makes a device (from 1) that of the calling thread, and gives the slots of all its lanes.
  subroutine loki_use_device(stream, device, low, high)
    type(loki_stream_type), intent(in) :: stream
    integer, intent(in) :: device
    integer(kind=loki_i8), intent(out) :: low, high
    if (stream%devices > 1) call loki_pool_select(device - 1)
    high = device * stream%chunk_size * stream%queues
    low = high - stream%chunk_size * stream%queues + 1
  end subroutine loki_use_device

  ! Selects the device of a lane (from 1), and gives its slots.
  subroutine loki_use_lane(stream, lane, low, high)
    type(loki_stream_type), intent(in) :: stream
    integer, intent(in) :: lane
    integer(kind=loki_i8), intent(out) :: low, high
    call loki_use_device(stream, modulo(lane - 1, stream%devices) + 1, low, high)
    low = low + (lane - 1) / stream%devices * stream%chunk_size
    high = low + stream%chunk_size - 1
  end subroutine loki_use_lane

  ! Selects the device of a chunk (from 1). Iteration i, from `first` to `last`, has the slot (i - origin) / step.
  subroutine loki_use_chunk(stream, chunk, first, last, origin, low, high, queue)
    type(loki_stream_type), intent(in) :: stream
    integer(kind=loki_i8), intent(in) :: chunk
    integer(kind=loki_i8), intent(out) :: first, last, origin, low, high
    integer, intent(out) :: queue
    integer(kind=loki_i8) :: before, through
    integer :: lane

    lane = int(modulo(chunk - 1, int(stream%lanes, loki_i8)))
    call loki_use_lane(stream, lane + 1, low, high)
    queue = stream%first_queue + lane / stream%devices
    before = (chunk - 1) * stream%turns / stream%chunks
    through = chunk * stream%turns / stream%chunks
    first = stream%first + before * stream%step
    last = stream%first + (through - 1) * stream%step
    high = low + through - before - 1
    origin = first - low * stream%step
  end subroutine loki_use_chunk

  ! Goes back to the device that the calling thread had.
  subroutine loki_close_stream(stream)
    type(loki_stream_type), intent(in) :: stream
    if (stream%devices > 1) call loki_pool_select(stream%home)
  end subroutine loki_close_stream

  integer(kind=loki_i8) function blocks_within(stream, budget, queues)
    type(loki_stream_type), intent(in) :: stream
    integer(kind=loki_i8), intent(in) :: budget
    integer, intent(in) :: queues
    integer(kind=loki_i8) :: needed

    needed = stream%resident_bytes + stream%block_bytes
    if (budget < needed) then
      call fail(stream, 'max_device_bytes is ' // text(budget) // ', but ' // text(needed) // ' bytes are needed: ' &
        & // text(stream%block_bytes) // ' for one block and ' // text(stream%resident_bytes) // ' for resident data')
    end if
    blocks_within = huge(budget)
    if (stream%block_bytes > 0) then
      blocks_within = (budget - stream%resident_bytes - queues * stream%spare_bytes) / stream%block_bytes
      blocks_within = max(blocks_within, 1_loki_i8)
    end if
  end function blocks_within

  ! Strided arrays may lie among each other's elements without sharing one, so only their ends are surely theirs.
  pure logical function holds_an_end(outer, inner)
    type(target_type), intent(in) :: outer, inner
    holds_an_end = any(inner%ends == outer%ends(1) .or. inner%ends == outer%ends(2))
    if (outer%dense) holds_an_end = any(inner%ends >= outer%ends(1) .and. inner%ends <= outer%ends(2))
  end function holds_an_end

  pure logical function lies_in(inner, outer)
    type(target_type), intent(in) :: inner, outer
    lies_in = all(inner%ends >= outer%ends(1) .and. inner%ends <= outer%ends(2))
  end function lies_in

  pure logical function is_read_first(input, output)
    type(target_type), intent(in) :: input, output
    is_read_first = .not. input%written .and. input%order(1) <= output%order(2)
  end function is_read_first

  pure integer(kind=loki_i8) function rounded_up(dividend, divisor)
    integer(kind=loki_i8), intent(in) :: dividend, divisor
    rounded_up = (dividend + divisor - 1) / divisor
  end function rounded_up

  pure logical function is_set(flag)
    logical, intent(in), optional :: flag
    is_set = .false.
    if (present(flag)) is_set = flag
  end function is_set

  function text(number)
    integer(kind=loki_i8), intent(in) :: number
    character(len=:), allocatable :: text
    character(len=20) :: digits
    write(digits, '(i0)') number
    text = trim(digits)
  end function text

  subroutine fail(stream, message)
    type(loki_stream_type), intent(in) :: stream
    character(len=*), intent(in) :: message
    write(error_unit, '(3a)') stream%place, ': ', message
    flush(error_unit)
    error stop 1
  end subroutine fail

end module loki_block_stream
