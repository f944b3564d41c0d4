"""pyFAI's detectors. Every model is an attribute of this module: `detectors.Pilatus1M()`."""

from __future__ import annotations

import copy
import functools
import json
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ringsum import InputError, _core, _geometry


class Detector:
    """A detector, with the mask, dark and flat that apply where a call gives none."""

    # An attribute that would have no effect cannot be set.
    __slots__ = ("_config", "_mask", "_mask_is_gaps", "_model", "darkcurrent", "flatfield")

    def __init__(
        self,
        pixel1: float | None = None,
        pixel2: float | None = None,
        splinefile: str | os.PathLike[str] | None = None,
        max_shape: tuple[int, int] | None = None,
        orientation: int = 0,
        sensor: Any = None,
    ) -> None:
        self._model = "Detector"
        self._config = _plain(
            pixel1=pixel1,
            pixel2=pixel2,
            splineFile=splinefile,
            max_shape=max_shape,
            orientation=orientation or 3,
            sensor=sensor,
        )
        self._mask: np.ndarray | None = None
        self._mask_is_gaps = True  # and nobody has been handed it to change
        self.darkcurrent: np.ndarray | None = None
        self.flatfield: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"{self._model} {json.dumps(self._config)}"

    def __copy__(self) -> Detector:
        twin = Detector()
        for name in self.__slots__:
            setattr(twin, name, getattr(self, name))
        return twin

    def get_config(self) -> dict[str, Any]:
        return copy.deepcopy(self._config)

    @property
    def name(self) -> str:
        return self._model

    @property
    def shape(self) -> tuple[int, int] | None:
        return self._facts()[2]

    @property
    def max_shape(self) -> tuple[int, int] | None:
        """Before binning."""
        return self._facts()[3]

    @property
    def orientation(self) -> int:
        return self._config.get("orientation", 3)

    @property
    def pixel1(self) -> float:
        return self._facts()[0]

    @pixel1.setter
    def pixel1(self, metres: float) -> None:
        self._resize(metres, None)

    @property
    def pixel2(self) -> float:
        return self._facts()[1]

    @pixel2.setter
    def pixel2(self, metres: float) -> None:
        self._resize(None, metres)

    @property
    def mask(self) -> np.ndarray | None:
        if self._mask_is_gaps:
            self.mask = self.calc_mask()
        return self._mask

    @mask.setter
    def mask(self, mask: np.ndarray | None) -> None:
        self._mask, self._mask_is_gaps = mask, False

    def calc_mask(self) -> np.ndarray | None:
        """The gaps between modules."""
        gaps = _core.gap_mask(self._as_poni())
        return None if gaps is None else gaps.view(np.int8)

    def set_mask(self, mask: np.ndarray | None) -> None:
        self.mask = mask

    def set_darkcurrent(self, dark: np.ndarray | None) -> None:
        self.darkcurrent = dark

    def set_flatfield(self, flat: np.ndarray | None) -> None:
        self.flatfield = flat

    def _as_poni(self, **changes: Any) -> str:
        geometry = dict.fromkeys(("poni1", "poni2", "rot1", "rot2", "rot3"), 0) | {"dist": 1}
        config = self._config | changes
        return json.dumps({**geometry, "detector": self._model, "detector_config": config})

    def _facts(self, **changes: Any) -> tuple[float, float, Any, Any]:
        return _core.detector_facts(self._as_poni(**changes))

    def _has_gaps(self) -> bool:
        return self._mask_is_gaps and _has_gaps(self._as_poni())

    def _resize(self, pixel1: float | None, pixel2: float | None) -> None:
        sizes = _plain(pixel1=pixel1, pixel2=pixel2)
        if sizes and (self._model != "Detector" or "splineFile" in self._config):
            old = self._facts()
            wanted = (sizes.get("pixel1", old[0]), sizes.get("pixel2", old[1]))
            if np.allclose(wanted, old[:2], rtol=1e-9, atol=0):
                return
            sizes = {"pixel1": wanted[0], "pixel2": wanted[1]}
            new = self._facts(**sizes)
            if new[2] != old[2] or not np.allclose(wanted, new[:2], rtol=1e-9, atol=0):
                raise InputError(
                    f"the pixels of this {self._model} are {old[0]:g} x {old[1]:g} m; for a binned "
                    "one, use detector_factory(name, {'binning': [2, 2]})"
                )
        self._config = self._config | sizes


def detector_factory(
    name: str | os.PathLike[str] | Any, config: Mapping[str, Any] | str | None = None
) -> Detector:
    """Takes a model's name, a detector file, or a detector of ours or of pyFAI's."""
    if not isinstance(name, str | os.PathLike):
        if config is not None:
            raise InputError("a config goes with a detector's name, not with a detector")
        return name if isinstance(name, Detector) else _from_pyfai(name)
    detector = Detector()
    is_grid = os.fspath(name).lower() == "detector"
    detector._model = "Detector" if is_grid else os.fspath(name)
    settings = _plain(**(json.loads(config) if isinstance(config, str) else config or {}))
    detector._config = {key: value for key, value in settings.items() if key != "orientation"}
    if settings.get("orientation"):
        detector._config["orientation"] = settings["orientation"]
    if settings or not is_grid:
        detector._facts()  # refuses what is unknown
    return detector


def __getattr__(model: str) -> Callable[..., Detector]:
    try:
        detector_factory(model)
    except InputError as error:
        raise AttributeError(str(error)) from None
    return functools.partial(_construct, model)


@functools.lru_cache(maxsize=16)
def _has_gaps(poni: str) -> bool:
    return _core.gap_mask(poni) is not None


def _construct(model: str, *positional: Any, **config: Any) -> Detector:
    if model == "FReLoN" and len(positional) == 1:
        config["splineFile"] = positional[0]
    elif positional:
        raise TypeError(f"give the settings of {model} as keywords")
    return detector_factory(model, config)


def _from_pyfai(theirs: Any) -> Detector:
    if not hasattr(theirs, "get_config"):
        raise TypeError(f"expected a detector or its name, not {type(theirs).__name__}")
    _geometry._refuse_own_corners(theirs)
    if _geometry.has_own_dummy(theirs):
        raise InputError("this detector has a dummy value of its own: give it to each call instead")
    detector = detector_factory(type(theirs).__name__, theirs.get_config())
    detector.mask = theirs.mask
    detector.darkcurrent, detector.flatfield = theirs.darkcurrent, theirs.flatfield
    return detector


def _plain(**settings: Any) -> dict[str, Any]:
    """The settings that have a value, in JSON's types."""
    given = {key: value for key, value in settings.items() if value is not None}
    return json.loads(json.dumps(given, default=_geometry._plain))
