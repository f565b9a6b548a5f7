"""Fortran offload at build time."""
