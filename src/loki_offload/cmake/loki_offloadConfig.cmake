# find_package(loki_offload) defines loki_transform, loki_transform_plan and loki_transform_target,
# and the imported executable `loki-transform.py`, which is the target that Loki's own functions run.

if(CMAKE_VERSION VERSION_LESS 3.20)
  set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
  set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE "loki-offload needs CMake 3.20 or later")
  return()
endif()

# The command of this very install comes first: <prefix>/lib/pythonX.Y/site-packages/loki_offload/cmake
# in an environment, <checkout>/src/loki_offload/cmake in a checkout.
find_program(LOKI_OFFLOAD_EXECUTABLE loki-transform
  PATHS "${CMAKE_CURRENT_LIST_DIR}/../../../../../bin" "${CMAKE_CURRENT_LIST_DIR}/../../../.venv/bin"
  NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH DOC "The loki-transform command")
find_program(LOKI_OFFLOAD_EXECUTABLE loki-transform NO_CMAKE_FIND_ROOT_PATH)
if(NOT LOKI_OFFLOAD_EXECUTABLE)
  set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
  set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE
    "cannot find the loki-transform command: put it on the PATH, or set LOKI_OFFLOAD_EXECUTABLE")
  return()
endif()

set(LOKI_OFFLOAD_JOBS "" CACHE STRING "Most processes that one conversion may use; empty for one")

if(NOT TARGET loki-transform.py)
  add_executable(loki-transform.py IMPORTED GLOBAL)
endif()
set_property(TARGET loki-transform.py PROPERTY IMPORTED_LOCATION "${LOKI_OFFLOAD_EXECUTABLE}")

# Functions keep the policies under which they were defined, whatever the project asks for.
cmake_policy(PUSH)
cmake_policy(VERSION 3.20...3.31)
include("${CMAKE_CURRENT_LIST_DIR}/commands.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/transform.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/transform_target.cmake")
cmake_policy(POP)
