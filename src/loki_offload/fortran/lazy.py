"""Attributes that are worked out on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:
        """Like that of `functools`, whose lock in Python 3.11 costs more than most of the values do."""

        def __init__(self, make):
            self._make, self._name, self.__doc__ = make, make.__name__, make.__doc__

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            value = self._make(instance)
            object.__setattr__(instance, self._name, value)  # asking for `__dict__` would make one
            return value


__all__ = ["cached_property"]
