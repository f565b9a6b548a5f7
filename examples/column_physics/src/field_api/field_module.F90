! A stand-in for ECMWF's FIELD API: the calls that offloaded drivers make, for wrapped real arrays of rank 2 and 3.

module field_2rb_module
#define FIELD_T field_2rb
#define ALL_DIMS :,:
#define VIEW_DIMS :
#define BOUNDS 1:self%extents(1),1:self%extents(2)
#include "field_rank.h"
end module field_2rb_module

module field_3rb_module
#define FIELD_T field_3rb
#define ALL_DIMS :,:,:
#define VIEW_DIMS :,:
#define BOUNDS 1:self%extents(1),1:self%extents(2),1:self%extents(3)
#include "field_rank.h"
end module field_3rb_module

module field_module
  use field_2rb_module, only: field_2rb
  use field_3rb_module, only: field_3rb
  implicit none
end module field_module

module field_factory_module
  use field_2rb_module, only: field_new
  use field_3rb_module, only: field_new
  implicit none
end module field_factory_module

! Every transfer is over when its call returns, whatever its QUEUE, so there is nothing to wait for.
module field_async_module
  use parkind1, only: jpim
  implicit none
contains
  subroutine wait_for_async_queue(queue)
    integer(kind=jpim), intent(in) :: queue
  end subroutine wait_for_async_queue
end module field_async_module
