! Usage: column_physics [field|array|both] [COLUMNS] [NPROMA] [LEVELS] [STEPS]
! Results go to standard output; times and the bytes that fields moved go to standard error.
program column_physics
  use, intrinsic :: iso_fortran_env, only: error_unit
  use parkind1, only: jpim, jprb
  use array_driver_mod, only: array_driver
  use constants_mod, only: tuning_type
  use device_memory_mod, only: bytes_to_device, bytes_to_host, transfer_seconds, wall_time
  use field_driver_mod, only: field_driver
  use field_factory_module, only: field_new
  use groups_mod, only: output_type, state_type
  implicit none

  real(kind=jprb), pointer, contiguous :: p(:,:,:), t(:,:,:), q(:,:,:), cloud(:,:,:)
  real(kind=jprb), pointer, contiguous :: humidity(:,:,:), flux(:,:,:), rain(:,:)
  type(tuning_type) :: tuning
  character(len=16) :: drivers
  integer(kind=jpim) :: ngptot, nproma, nlev, nsteps, ngpblks

  drivers = 'both'
  if (command_argument_count() > 0) call get_command_argument(1, drivers)
  if (all(drivers /= [character(len=16) :: 'field', 'array', 'both'])) call usage()
  ngptot = argument(2, default=100, least=0)
  nproma = argument(3, default=16, least=1)
  nlev = argument(4, default=30, least=2)
  nsteps = argument(5, default=3, least=1)
  ngpblks = (ngptot + nproma - 1) / nproma
  allocate(p(nproma, nlev+1, ngpblks), flux(nproma, nlev+1, ngpblks), rain(nproma, ngpblks))
  allocate(t(nproma, nlev, ngpblks), q(nproma, nlev, ngpblks))
  allocate(cloud(nproma, nlev, ngpblks), humidity(nproma, nlev, ngpblks))

  if (drivers /= 'array') call run_fields()
  if (drivers /= 'field') call run_arrays()

contains

  subroutine run_fields()
    type(state_type) :: state
    type(output_type) :: output
    real(kind=jprb) :: start
    integer(kind=jpim) :: step

    call initialise()
    call field_new(state%f_p, data=p)
    call field_new(state%f_t, data=t)
    call field_new(state%f_q, data=q)
    call field_new(state%f_cloud, data=cloud)
    call field_new(output%f_humidity, data=humidity)
    call field_new(output%f_flux, data=flux)
    call field_new(output%f_rain, data=rain)
    start = wall_time()
    do step = 1, nsteps
      call field_driver(nproma, nlev, ngptot, tuning, state, output)
    end do
    write(error_unit, '(2(a,es9.3))') 'field_seconds=', wall_time() - start, ' transfer_seconds=', transfer_seconds
    write(error_unit, '(2(a,i0))') 'bytes_to_device=', bytes_to_device, ' bytes_to_host=', bytes_to_host
    call report('field')
  end subroutine run_fields

  subroutine run_arrays()
    real(kind=jprb) :: start
    integer(kind=jpim) :: step

    call initialise()
    start = wall_time()
    do step = 1, nsteps
      call array_driver(nproma, nlev, ngptot, ngpblks, tuning, p, t, q, cloud, humidity, flux, rain)
    end do
    write(error_unit, '(a,es9.3)') 'array_seconds=', wall_time() - start
    call report('array')
  end subroutine run_arrays

  ! An atmosphere that cools and dries with height, and in which some columns are wet enough to rain.
  subroutine initialise()
    real(kind=jprb) :: wetness, depth
    integer(kind=jpim) :: jl, jk, ibl

    do ibl = 1, ngpblks
      do jk = 1, nlev + 1
        depth = 0.2_jprb + 0.8_jprb * (jk - 1) / nlev
        do jl = 1, nproma
          wetness = mod(37 * mod((ibl - 1) * nproma + jl, 101), 101) / 100.0_jprb
          p(jl,jk,ibl) = depth * (99000.0_jprb + 3000.0_jprb * wetness)
          if (jk > nlev) cycle
          t(jl,jk,ibl) = 205.0_jprb + 85.0_jprb * depth + 4.0_jprb * wetness
          q(jl,jk,ibl) = (0.006_jprb + 0.016_jprb * wetness) * depth**4
        end do
      end do
    end do
    cloud = 0.0_jprb
    humidity = 0.0_jprb
    flux = 0.0_jprb
    rain = 0.0_jprb
  end subroutine initialise

  subroutine report(driver)
    character(len=*), intent(in) :: driver
    call show(driver // ' temperature', nlev, t)
    call show(driver // ' vapour', nlev, q)
    call show(driver // ' cloud', nlev, cloud)
    call show(driver // ' humidity', nlev, humidity)
    call show(driver // ' flux', nlev + 1, flux)
    call show(driver // ' rain', 1, rain)
  end subroutine report

  ! Prints the mean, and a mean with weights, which also changes if values swap places. Padding columns are left out.
  subroutine show(label, levels, values)
    character(len=*), intent(in) :: label
    integer(kind=jpim), intent(in) :: levels
    real(kind=jprb), intent(in) :: values(nproma, levels, ngpblks)
    real(kind=jprb) :: column, total, weighted
    integer(kind=jpim) :: j

    total = 0.0_jprb
    weighted = 0.0_jprb
    do j = 0, ngptot - 1
      column = sum(values(mod(j, nproma) + 1, :, j / nproma + 1)) / levels
      total = total + column / ngptot
      weighted = weighted + column * (mod(j, 7) + 1) / (4.0_jprb * ngptot)
    end do
    print '(a,t20,2es24.15)', label, total, weighted
  end subroutine show

  integer(kind=jpim) function argument(position, default, least)
    integer(kind=jpim), intent(in) :: position, default, least
    character(len=32) :: text
    integer :: status

    argument = default
    if (command_argument_count() < position) return
    call get_command_argument(position, text)
    read(text, *, iostat=status) argument
    if (status /= 0 .or. argument < least) call usage()
  end function argument

  subroutine usage()
    write(error_unit, '(a)') 'usage: column_physics [field|array|both] [COLUMNS] [NPROMA] [LEVELS] [STEPS]'
    stop 2
  end subroutine usage

end program column_physics
