"""pyFAI's own correction arrays, for as long as nobody else has had them.

Comparing the solid angle with a copy would take a third of a patched call. So an array that pyFAI
made for an integration is kept read-only, and needs no comparing. It is thawed for good before any
other caller gets it, or one of pyFAI's own engines.
"""

import functools
import sys
import weakref
from collections.abc import Callable, Collection, Iterable
from types import CodeType
from typing import Any

import numpy as np

ById = weakref.WeakValueDictionary[int, np.ndarray]


def _array_in(item: Any) -> Any:
    """pyFAI pairs some arrays with their checksums."""
    return item[0] if isinstance(item, tuple) and item else item


class FrozenArrays:
    def __init__(self, integrating: Collection[CodeType]) -> None:
        """`integrating` is the code that hands such arrays only to an engine."""
        self._integrating = integrating
        self._new, self._frozen = ById(), ById()

    def freeze(self, array: Any) -> bool:
        """Whether it cannot have changed since the first time that this was true."""
        if self._new.pop(id(array), None) is not None:
            array.flags.writeable = False
            self._frozen[id(array)] = array
        return id(array) in self._frozen and not array.flags.writeable

    def thaw(self, items: Iterable[Any] | None = None) -> None:
        """By default, all."""
        for item in list(self._frozen.values() if items is None else items):
            self._new.pop(id(_array_in(item)), None)
            if (array := self._frozen.pop(id(_array_in(item)), None)) is not None:
                array.flags.writeable = True

    def guarding(self, own: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps a method of pyFAI's Geometry that gives out arrays from its cache."""

        @functools.wraps(own)
        def guard(geometry: Any, *arguments: Any, **keywords: Any) -> Any:
            cached = list(geometry._cached_array.values())
            found = own(geometry, *arguments, **keywords)
            array = _array_in(found)
            if sys._getframe(1).f_code not in self._integrating:
                self.thaw(cached if isinstance(found, dict) else [array])  # a dict is its state
            elif not any(array is _array_in(item) for item in cached):
                self._new[id(array)] = array
            return found

        return guard
