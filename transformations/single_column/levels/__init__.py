"""Fusion of the loops over levels, and the smaller work arrays that it allows."""
