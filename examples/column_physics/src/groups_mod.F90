! Field groups: the view X shows one block of the field F_X.
module groups_mod
  use parkind1, only: jpim, jprb
  use field_module, only: field_2rb, field_3rb
  implicit none
  private

  type, public :: state_type
    real(kind=jprb), pointer :: p(:,:) => null()  ! pressure at the half levels (Pa)
    real(kind=jprb), pointer :: t(:,:) => null()  ! temperature (K)
    real(kind=jprb), pointer :: q(:,:) => null()  ! water vapour (kg/kg)
    real(kind=jprb), pointer :: cloud(:,:) => null()  ! cloud water (kg/kg)
    class(field_3rb), pointer :: f_p => null(), f_t => null(), f_q => null(), f_cloud => null()
  contains
    procedure :: update_view => update_state_view
  end type state_type

  type, public :: output_type
    real(kind=jprb), pointer :: humidity(:,:) => null()  ! relative humidity
    real(kind=jprb), pointer :: flux(:,:) => null()  ! rain through the half levels (kg/m2/s)
    real(kind=jprb), pointer :: rain(:) => null()  ! rain that has reached the ground so far (kg/m2)
    class(field_3rb), pointer :: f_humidity => null(), f_flux => null()
    class(field_2rb), pointer :: f_rain => null()
  contains
    procedure :: update_view => update_output_view
  end type output_type

contains

  subroutine update_state_view(self, block_index)
    class(state_type) :: self
    integer(kind=jpim), intent(in) :: block_index
    self%p => self%f_p%get_view(block_index)
    self%t => self%f_t%get_view(block_index)
    self%q => self%f_q%get_view(block_index)
    self%cloud => self%f_cloud%get_view(block_index)
  end subroutine update_state_view

  subroutine update_output_view(self, block_index)
    class(output_type) :: self
    integer(kind=jpim), intent(in) :: block_index
    self%humidity => self%f_humidity%get_view(block_index)
    self%flux => self%f_flux%get_view(block_index)
    self%rain => self%f_rain%get_view(block_index)
  end subroutine update_output_view

end module groups_mod
