"""Seeded column kernels with their drivers, and a check that `scc` keeps what they print. See docs/testing.md.

Nothing here imports `support`, so that the check also runs against the sources of another release.
"""
