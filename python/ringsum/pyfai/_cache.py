"""Keeps the integrators that recent calls needed, as each holds a plan that is slow to make."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

import ringsum
from ringsum._snapshot import Snapshot

# A plan takes some 40 bytes a pixel.
MOST_PIXELS = 1 << 25
MOST_PLANS = 72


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
