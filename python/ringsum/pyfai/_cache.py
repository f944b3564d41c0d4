"""Keeps the integrators that recent calls needed, as each holds a plan that is slow to make."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

import ringsum

# A plan takes some 40 bytes a pixel.
MOST_PIXELS = 1 << 25
MOST_PLANS = 72


@dataclass
class Snapshot:
    """An image's content. A caller may change the image itself between calls."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    content: bytearray  # compares by memcmp, which stops at the first difference

    @classmethod
    def of(cls, image: np.ndarray) -> "Snapshot":
        return cls(image.dtype, image.shape, bytearray(image.data))

    def matches(self, image: np.ndarray) -> bool:
        return (self.dtype, self.shape) == (image.dtype, image.shape) and self.content == image.data


@dataclass(eq=False)
class Entry:
    settings: dict[str, Any]
    images: dict[str, Snapshot]
    integrator: ringsum.Integrator


class IntegratorCache:
    """Needs no lock, which a fork could leave held: a race only drops or repeats an entry."""

    def __init__(self) -> None:
        self._entries: tuple[Entry, ...] = ()  # the latest first

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return IntegratorCache, ()

    def get(
        self, settings: dict[str, Any], images: dict[str, np.ndarray], pixels: int
    ) -> ringsum.Integrator:
        images = {name: np.ascontiguousarray(image) for name, image in images.items()}
        entries = self._entries
        entry = next((entry for entry in entries if serves(entry, settings, images)), None)
        if entry is None:
            integrator = ringsum.Integrator(**settings, **images)  # type: ignore[arg-type]
            snapshots = {name: Snapshot.of(image) for name, image in images.items()}
            entry = Entry(copy.deepcopy(settings), snapshots, integrator)
        most = min(max(MOST_PIXELS // max(pixels, 1), 2), MOST_PLANS)
        self._entries = (entry, *(other for other in entries if other is not entry))[:most]
        return entry.integrator


def serves(entry: Entry, settings: dict[str, Any], images: dict[str, np.ndarray]) -> bool:
    return (
        entry.settings == settings
        and entry.images.keys() == images.keys()
        and all(entry.images[name].matches(image) for name, image in images.items())
    )
