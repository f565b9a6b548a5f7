"""Random time loops over drivers, call chains and host code, for `resident_in`."""
