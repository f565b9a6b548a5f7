"""Replaces an object argument by the members that are used, down the call tree."""

from .paths import Allocatables
from .transformation import KeptWhole, PassMembers

__all__ = ["Allocatables", "KeptWhole", "PassMembers"]
