"""Replaces an object argument by the members that are used, down the call tree."""

from .transformation import Allocatables, KeptWhole, PassMembers

__all__ = ["Allocatables", "KeptWhole", "PassMembers"]
