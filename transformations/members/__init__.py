"""Replaces an object argument by the members that are used, down the call tree."""

from .transformation import KeptWhole, PassMembers

__all__ = ["KeptWhole", "PassMembers"]
