"""Arrays in a CUDA card's memory."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ringsum import _core


def packed_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclasses.dataclass(frozen=True, eq=False)
class Memory:
    """Where an array's values lie."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    dtype: np.dtype
    is_writable: bool
    keeper: Any = dataclasses.field(repr=False)  # keeps the memory alive

    def as_numpy(self) -> np.ndarray:
        """Without a copy. The values of a card's array must never be touched through it."""
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        return np.asarray(_Interface(self))


class _Interface:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.__array_interface__ = {
            "version": 3,
            "data": (memory.address, not memory.is_writable),
            "shape": memory.shape,
            "strides": memory.strides,
            "typestr": memory.dtype.str,
        }


@dataclasses.dataclass(frozen=True, eq=False)
class CardArray(Memory):
    """One that no queued work still writes. NumPy's functions fetch it."""

    card: int
    given: Any = dataclasses.field(repr=False)  # the caller's object

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def stride_over(self, axes: slice) -> int | None:
        """From value to value in row-major order over these axes; None if that varies."""
        pairs = zip(self.shape[axes], self.strides[axes], strict=True)
        long = [(size, stride) for size, stride in pairs if size > 1]
        if not long:
            return self.dtype.itemsize
        sizes, strides = zip(*long, strict=True)
        return strides[-1] if strides == packed_strides(sizes, strides[-1]) else None

    def image_addresses(self) -> np.ndarray:
        """For each place on the axes in front of the last two."""
        addresses = np.array(self.address, np.int64)
        for size, stride in zip(self.shape[:-2], self.strides[:-2], strict=True):
            addresses = addresses[..., None] + stride * np.arange(size, dtype=np.int64)
        return addresses

    def _copy_to(self, address: int) -> None:
        width, size = self.dtype.itemsize, math.prod(self.shape)
        if (stride := self.stride_over(slice(None))) is not None:
            _core.copy_image(self.card, self.address, address, width, 1, size, 0, stride)
            return
        (rows, columns), (down, across) = self.shape[-2:], self.strides[-2:]
        for number, first in enumerate(self.image_addresses().ravel().tolist()):
            to = address + number * rows * columns * width
            _core.copy_image(self.card, first, to, width, rows, columns, down, across)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        fetched = np.empty(self.shape, self.dtype)
        self._copy_to(fetched.ctypes.data)
        return fetched if dtype is None else fetched.astype(dtype, copy=False)

    def copy(self) -> "CardArray":
        """On the same card, and contiguous."""
        width = self.dtype.itemsize
        address, keeper = _core.allocate_on_card(self.card, width * math.prod(self.shape))
        self._copy_to(address)
        strides = packed_strides(self.shape, width)
        return CardArray(address, self.shape, strides, self.dtype, True, keeper, self.card, None)

    def with_modules_joined(self) -> "CardArray":
        """From (..., module, y, x) to (..., module * y, x), as NumPy's reshape would."""
        if (stride := self.stride_over(slice(-3, -1))) is None:
            return self.copy().with_modules_joined()
        *leading, modules, rows, columns = self.shape
        return dataclasses.replace(
            self,
            shape=(*leading, modules * rows, columns),
            strides=(*self.strides[:-3], stride, self.strides[-1]),
        )


def share_memory(one: np.ndarray | CardArray, other: np.ndarray | CardArray) -> bool:
    """The host and all cards have one space of addresses."""
    first, second = (a.as_numpy() if isinstance(a, CardArray) else a for a in (one, other))
    return np.shares_memory(first, second)
