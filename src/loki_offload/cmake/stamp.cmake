# cmake -DSTAMP=<file> -P stamp.cmake
# `make -n` runs the commands that may use its job slots, and a dry run must not count as the real one.
if(NOT "$ENV{MAKEFLAGS}" MATCHES "^[A-Za-z]*[nq]")
  file(TOUCH "${STAMP}")
endif()
