"""The parts of a driver: data regions, block loops, field groups and the host's OpenMP."""
