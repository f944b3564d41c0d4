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
from ringsum._geometry import DetectorFacts

BLANK = {"pixel1": None, "pixel2": None, "orientation": 3}


class Detector:
    """A detector, with the mask, dark and flat that apply where a call gives none."""

    # An attribute that would have no effect cannot be set.
    __slots__ = (
        "_config",
        "_known",
        "_mask",
        "_mask_is_gaps",
        "_model",
        "darkcurrent",
        "flatfield",
    )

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
        self._known: tuple[str, DetectorFacts] | None = None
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

    def __eq__(self, other: object) -> bool:
        names = ("pixel1", "pixel2", "shape", "max_shape", "orientation")
        if not all(hasattr(other, name) for name in (*names, "get_config")):
            return NotImplemented
        theirs: Any = other
        return all(getattr(self, name) == getattr(other, name) for name in names) and (
            self._described()[1].get("sensor") == theirs.get_config().get("sensor")
        )

    __hash__ = None  # type: ignore[assignment]

    def get_config(self) -> dict[str, Any]:
        return self._described()[1]

    def _described(self) -> tuple[str, dict[str, Any]]:
        """The name of pyFAI's class, and what its get_config gives."""
        if self._is_blank():
            return self._model, BLANK | copy.deepcopy(self._config)
        facts = self._facts()
        fields = _geometry.as_dict(facts.poni)
        config = fields["detector_config"]
        if "filename" in config:
            config |= {"pixel1": facts.pixel1, "pixel2": facts.pixel2, "max_shape": facts.shape}
        if config.get("max_shape"):
            config["max_shape"] = tuple(config["max_shape"])
        return fields["detector"], config

    @property
    def name(self) -> str:
        return self._model

    @property
    def shape(self) -> tuple[int, int] | None:
        return self._given_shape() if self._is_blank() else self._facts().shape

    @property
    def max_shape(self) -> tuple[int, int] | None:
        """Before binning."""
        return self._given_shape() if self._is_blank() else self._facts().max_shape

    @property
    def orientation(self) -> int:
        return self.get_config().get("orientation", 3)

    @property
    def pixel1(self) -> Any:
        """In metres, or None until it is given."""
        return self._config.get("pixel1") if self._is_blank() else self._facts().pixel1

    @pixel1.setter
    def pixel1(self, metres: float) -> None:
        self._resize(metres, None)

    @property
    def pixel2(self) -> Any:
        return self._config.get("pixel2") if self._is_blank() else self._facts().pixel2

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
        self._mask, self._mask_is_gaps = None if mask is None else as_mask(mask), False

    def calc_mask(self) -> np.ndarray | None:
        """The gaps between modules."""
        gaps = None if self._is_blank() else _core.gap_mask(self._as_poni())
        return None if gaps is None else gaps.view(np.int8)

    def set_mask(self, mask: np.ndarray | None) -> None:
        self.mask = mask

    def set_darkcurrent(self, dark: np.ndarray | None) -> None:
        self.darkcurrent = dark

    def set_flatfield(self, flat: np.ndarray | None) -> None:
        self.flatfield = flat

    def _as_poni(self, **changes: Any) -> str:
        return _geometry.detector_poni(self._model, self._config | changes)

    def _is_blank(self) -> bool:
        """A plain grid that still lacks a pixel size."""
        keys = {key.lower() for key in self._config}
        return self._model == "Detector" and not (
            "splinefile" in keys or {"pixel1", "pixel2"} <= keys
        )

    def _given_shape(self) -> Any:
        return tuple(self._config.get("max_shape", ())) or None

    def _facts(self, **changes: Any) -> DetectorFacts:
        poni, known = self._as_poni(**changes), self._known
        if known is None or known[0] != poni:
            known = self._known = poni, _geometry.detector_facts(poni)
        return known[1]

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
    if detector._is_blank():
        detector._facts(pixel1=1e-4, pixel2=1e-4)  # refuses what is unknown
    else:
        facts = detector._facts()
        detector.darkcurrent, detector.flatfield = facts.dark, facts.flat
    return detector


def as_mask(mask: Any) -> np.ndarray:
    """pyFAI keeps a mask as int8, so 256 and 0.5 mask nothing."""
    with np.errstate(invalid="ignore"):
        return np.ascontiguousarray(mask).astype(np.int8, copy=False)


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
