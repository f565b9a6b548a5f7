# For projects that say find_package(loki): point loki_DIR at this folder and change nothing else.
include("${CMAKE_CURRENT_LIST_DIR}/loki_offloadConfig.cmake")
