module constants_mod
  use parkind1, only: jprb
  implicit none

  real(kind=jprb), parameter :: gravity = 9.80665_jprb  ! m/s2
  real(kind=jprb), parameter :: heat_capacity = 1004.7_jprb  ! of dry air (J/kg/K)
  real(kind=jprb), parameter :: latent_heat = 2.5008e6_jprb  ! of vaporisation (J/kg)
  real(kind=jprb), parameter :: vapour_constant = 461.5_jprb  ! J/kg/K

  type tuning_type
    real(kind=jprb) :: timestep = 600.0_jprb  ! s
    real(kind=jprb) :: mixing = 5.0e-5_jprb  ! rate of exchange between neighbouring levels (1/s)
    real(kind=jprb) :: conversion = 2.0e-4_jprb  ! rate at which cloud turns to rain (1/s)
    real(kind=jprb) :: critical_cloud = 3.0e-4_jprb  ! cloud water at which rain sets in (kg/kg)
    real(kind=jprb) :: evaporation = 0.05_jprb  ! share of the rain that a dry level takes up
  end type tuning_type
end module constants_mod
