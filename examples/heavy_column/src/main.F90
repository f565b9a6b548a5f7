! Usage: heavy_column [COLUMNS] [NPROMA] [LEVELS] [STEPS]
program heavy_column
  use, intrinsic :: iso_fortran_env, only: error_unit
  use settings_mod, only: cloud_settings, nspecies, wp
  use cloud_driver_mod, only: cloud_driver
  implicit none

  ! The mean of each further input, and how far it swings
  real(wp), parameter :: typical(2, 21) = reshape([ &
    & 0.4_wp, 0.4_wp, &               ! pcover
    & 0.0_wp, 0.0002_wp, &            ! pdyn_t
    & 0.0_wp, 1e-9_wp, &              ! pdyn_q
    & 0.0_wp, 0.0001_wp, &            ! pdyn_cover
    & 0.0_wp, 0.0001_wp, &            ! pturb_t
    & 0.0_wp, 1e-9_wp, &              ! pturb_q
    & 0.0_wp, 5e-8_wp, &              ! pturb_liquid
    & 0.0_wp, 5e-8_wp, &              ! pturb_ice
    & 1e-5_wp, 1e-5_wp, &             ! pshortwave
    & -2e-5_wp, 2e-5_wp, &            ! plongwave
    & 0.0_wp, 0.5_wp, &               ! pomega
    & 0.02_wp, 0.02_wp, &             ! pmass_up
    & -0.005_wp, 0.005_wp, &          ! pmass_down
    & 1e-6_wp, 1e-6_wp, &             ! pdetrained
    & 2e-7_wp, 2e-7_wp, &             ! pdetrained_snow
    & 0.001_wp, 0.0005_wp, &          ! pupdraught
    & 150.0_wp, 100.0_wp, &           ! pdroplets
    & 2.0_wp, 1.0_wp, &               ! pcrystals
    & 0.0003_wp, 0.0001_wp, &         ! pliquid_limit
    & 4e-5_wp, 1e-5_wp, &             ! pice_limit
    & 0.01_wp, 0.01_wp &              ! pshear
    & ], shape(typical))
  real(wp), allocatable, dimension(:,:,:) :: p, p_half, t, q, surface
  real(wp), allocatable, dimension(:,:,:,:) :: inputs, water, forced_water, water_tendency, full, half
  real(wp), allocatable :: land(:,:)
  logical, allocatable :: convective(:,:)
  type(cloud_settings) :: settings
  real(wp) :: seconds
  integer :: ncolumns, nproma, nlev, nblocks, i

  ncolumns = argument(1, default=100)
  nproma = argument(2, default=16)
  nlev = argument(3, default=30)
  nblocks = (ncolumns + nproma - 1) / nproma
  allocate(p(nproma, nlev, nblocks), p_half(nproma, nlev+1, nblocks), t(nproma, nlev, nblocks), q(nproma, nlev, nblocks))
  allocate(inputs(nproma, nlev, nblocks, size(typical, 2)), land(nproma, nblocks), convective(nproma, nblocks))
  allocate(water(nproma, nlev, nspecies-1, nblocks), source=0.0_wp)
  allocate(forced_water, water_tendency, source=water)
  allocate(full(nproma, nlev, nblocks, 8), half(nproma, nlev+1, nblocks, 14), surface(nproma, nblocks, 3), source=0.0_wp)
  call initialise()

  call cloud_driver(nproma, nlev, ncolumns, nblocks, argument(4, default=2), settings, seconds, p, p_half, t, q, &
    & inputs(:,:,:,1), water, inputs(:,:,:,2), inputs(:,:,:,3), inputs(:,:,:,4), forced_water, inputs(:,:,:,5), &
    & inputs(:,:,:,6), inputs(:,:,:,7), inputs(:,:,:,8), inputs(:,:,:,9), inputs(:,:,:,10), inputs(:,:,:,11), &
    & inputs(:,:,:,12), inputs(:,:,:,13), inputs(:,:,:,14), inputs(:,:,:,15), inputs(:,:,:,16), inputs(:,:,:,17), &
    & inputs(:,:,:,18), inputs(:,:,:,19), inputs(:,:,:,20), inputs(:,:,:,21), land, convective, full(:,:,:,1), &
    & full(:,:,:,2), full(:,:,:,3), water_tendency, full(:,:,:,4), full(:,:,:,5), full(:,:,:,6), full(:,:,:,7), &
    & full(:,:,:,8), half(:,:,:,1), half(:,:,:,2), half(:,:,:,3), half(:,:,:,4), half(:,:,:,5), half(:,:,:,6), &
    & half(:,:,:,7), half(:,:,:,8), half(:,:,:,9), half(:,:,:,10), half(:,:,:,11), half(:,:,:,12), half(:,:,:,13), &
    & half(:,:,:,14), surface(:,:,1), surface(:,:,2), surface(:,:,3))

  write(error_unit, '(a,es9.3)') 'kernel_seconds=', seconds
  do i = 1, size(full, 4)
    call show('full levels', i, full(:,:,:,i))
  end do
  do i = 1, size(half, 4)
    call show('half levels', i, half(:,:,:,i))
  end do
  do i = 1, nspecies - 1
    call show('species', i, water_tendency(:,:,i,:))
  end do
  do i = 1, size(surface, 3)
    call show('surface', i, reshape(surface(:,:,i), [nproma, 1, nblocks]))
  end do

contains

  ! An atmosphere that cools and dries with height. Nothing in it depends on the size of a block.
  subroutine initialise()
    real(wp) :: depth
    integer :: jl, jk, jm, ibl, column

    !$omp parallel do private(depth, column)
    do ibl = 1, nblocks
      do jl = 1, nproma
        column = (ibl - 1) * nproma + jl
        land(jl,ibl) = max(0.0_wp, swing(column, 0, 1))
        convective(jl,ibl) = mod(column, 3) == 0
        do jk = 1, nlev + 1
          p_half(jl,jk,ibl) = (0.2_wp + 0.8_wp * (jk - 1) / nlev) * (1.0e5_wp + 2000.0_wp * swing(column, 0, 2))
        end do
        do jk = 1, nlev
          p(jl,jk,ibl) = 0.5_wp * (p_half(jl,jk,ibl) + p_half(jl,jk+1,ibl))
          depth = p(jl,jk,ibl) / p_half(jl,nlev+1,ibl)
          t(jl,jk,ibl) = 205.0_wp + 85.0_wp * depth + 4.0_wp * swing(column, 0, 3)
          q(jl,jk,ibl) = (0.010_wp + 0.004_wp * swing(column, jk, 4)) * depth**5
          do jm = 1, nspecies - 1
            water(jl,jk,jm,ibl) = 5.0e-5_wp * (1.0_wp + swing(column, jk, 4 + jm)) * depth
            forced_water(jl,jk,jm,ibl) = 1.0e-7_wp * swing(column, jk, 8 + jm) * depth
          end do
          do jm = 1, size(typical, 2)
            inputs(jl,jk,ibl,jm) = typical(1,jm) + typical(2,jm) * swing(column, jk, 12 + jm)
          end do
        end do
      end do
    end do
  end subroutine initialise

  ! Between -1 and 1
  pure real(wp) function swing(column, level, field)
    integer, intent(in) :: column, level, field
    swing = mod((7 + 2 * field) * mod(column, 101) + 3 * level + 17 * field, 101) / 50.0_wp - 1.0_wp
  end function swing

  ! Prints the mean magnitude, and a mean with weights, which also changes if values swap places or signs.
  subroutine show(label, number, values)
    character(len=*), intent(in) :: label
    integer, intent(in) :: number
    real(wp), intent(in) :: values(:,:,:)
    real(wp) :: total, weighted, x
    integer :: j, jk

    total = 0.0_wp
    weighted = 0.0_wp
    do j = 0, ncolumns - 1
      do jk = 1, size(values, 2)
        x = values(mod(j, nproma) + 1, jk, j / nproma + 1)
        total = total + abs(x)
        weighted = weighted + (2.0_wp * abs(x) + x) * (mod(j + jk, 7) + 1)
      end do
    end do
    print '(a,t13,i3,2es24.15)', label, number, [total, weighted] / ncolumns / size(values, 2)
  end subroutine show

  integer function argument(position, default)
    integer, intent(in) :: position, default
    character(len=32) :: text
    integer :: status

    argument = default
    if (command_argument_count() < position) return
    call get_command_argument(position, text)
    read(text, *, iostat=status) argument
    if (status /= 0 .or. argument < 1) then
      write(error_unit, '(a)') 'usage: heavy_column [COLUMNS] [NPROMA] [LEVELS] [STEPS]'
      stop 2
    end if
  end function argument

end program heavy_column
