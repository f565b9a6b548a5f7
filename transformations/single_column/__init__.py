"""SingleColumn: blocks go to gangs and columns to threads, through the whole call tree."""

from .transformation import SingleColumn

__all__ = ["SingleColumn"]
