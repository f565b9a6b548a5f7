module settings_mod
  implicit none

  integer, parameter :: wp = selected_real_kind(12)
  ! The species, of which all but the last are condensate
  integer, parameter :: liquid = 1, ice = 2, rain = 3, snow = 4, vapour = 5, nspecies = 5

  real(wp) :: gravity = 9.81_wp, gas_constant = 287.0_wp, heat_capacity = 1005.0_wp, melting_point = 273.15_wp
  real(wp) :: vaporisation = 2.5e6_wp, sublimation = 2.83e6_wp

  type :: cloud_settings
    real(wp) :: timestep = 300.0_wp
    real(wp) :: critical_humidity = 0.8_wp, erosion = 3.0e-6_wp, least_cover = 1.0e-3_wp
    real(wp) :: to_rain = 2.0e-4_wp, to_snow = 1.0e-3_wp, collection = 0.7_wp, riming = 0.3_wp
    real(wp) :: deposition = 4.0e-4_wp, melting = 1.0e-3_wp, freezing = 2.0e-4_wp, evaporation = 5.0e-4_wp
    real(wp) :: fall_speed(nspecies) = [0.0_wp, 0.15_wp, 4.0_wp, 1.0_wp, 0.0_wp]
    ! 1 for water, 2 for ice and 0 for vapour
    integer :: phase(nspecies) = [1, 2, 1, 2, 0]
    ! Above this level only the forcing acts
    integer :: top = 3
  end type cloud_settings

end module settings_mod
