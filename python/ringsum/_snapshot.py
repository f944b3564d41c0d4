"""Noticing that an array has changed in place."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass
class Snapshot:
    """A copy of a contiguous array. It is compared whole, as a checksum could miss a change."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    content: bytearray  # compares by memcmp, which stops at the first difference

    @classmethod
    def of(cls, image: np.ndarray) -> Self:
        return cls(image.dtype, image.shape, bytearray(image.data))

    def matches(self, image: np.ndarray) -> bool:
        return (self.dtype, self.shape) == (image.dtype, image.shape) and self.content == image.data

    def values(self) -> np.ndarray:
        return np.frombuffer(self.content, self.dtype)
