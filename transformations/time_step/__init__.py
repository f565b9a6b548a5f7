"""Keeps data on the device for as long as a routine above the drivers runs: the option `resident_in`.

A table at run time knows, by address, which copy of each array is current, so pointers, sections and fields need no
proof of who is who. The analyses here only decide where the program must consult it.
"""
