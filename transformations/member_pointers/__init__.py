"""Takes objects with data elsewhere to an OpenMP device member by member, as not all compilers can map them."""

from .transformation import defer_member_pointers

__all__ = ["defer_member_pointers"]
