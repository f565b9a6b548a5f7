"""The CMake package. `loki-transform --cmake-dir` prints this folder."""
