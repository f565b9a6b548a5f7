# cmake -B build -Dloki_offload_DIR="$(loki-transform --cmake-dir)" && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(column_physics LANGUAGES Fortran)

find_package(loki_offload REQUIRED)

set(LOKI_CONFIG "${CMAKE_CURRENT_SOURCE_DIR}/fields.yaml" CACHE FILEPATH "fields.yaml or arrays.yaml")
set(LOKI_MODE offload CACHE STRING "A pipeline of that configuration")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.F90)
foreach(program column_physics column_physics_original)
  add_executable(${program} ${sources})
  set_target_properties(${program} PROPERTIES Fortran_MODULE_DIRECTORY modules/${program})
endforeach()

# Swaps the driver and its kernels for transformed ones. Add -fopenacc or the like to CMAKE_Fortran_FLAGS.
loki_transform_target(
  TARGET column_physics
  MODE ${LOKI_MODE}
  CONFIG "${LOKI_CONFIG}"
  PLAN "${CMAKE_CURRENT_BINARY_DIR}/loki_plan.cmake"
  SOURCES "${CMAKE_CURRENT_SOURCE_DIR}/src"
)
