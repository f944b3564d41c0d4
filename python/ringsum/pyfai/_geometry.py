"""The geometry half of pyFAI's integrator: its parameters, and where each pixel lies."""

from __future__ import annotations

import copy
import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

import ringsum
from ringsum import InputError, _core
from ringsum.pyfai import units
from ringsum.pyfai.detectors import Detector, detector_factory

POSITION = ("dist", "poni1", "poni2", "rot1", "rot2", "rot3")

DETECTOR_KEYS = {"detector", "detector_config", "pixelsize1", "pixelsize2", "splinefile"}

Shape = tuple[int, int]


class Fit2dGeometry(dict[str, Any]):
    """Read by key or by attribute."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def of_detector(name: str) -> Any:
    return property(
        lambda self: getattr(self.detector, name),
        lambda self, value: setattr(self.detector, name, value),
    )


def describes(detector: Detector, pixel1: float | None, pixel2: float | None, spline: Any) -> bool:
    sizes = ((pixel1, detector.pixel1), (pixel2, detector.pixel2))
    if spline is not None and os.path.abspath(spline) != detector.get_config().get("splineFile"):
        return False
    return all(size is None or math.isclose(size, own, rel_tol=1e-6) for size, own in sizes)


class Geometry:
    # An attribute that would have no effect cannot be set.
    __slots__ = (
        "_chi_from_zero",
        "_detector",
        "_empty",
        "_parallax",
        "dist",
        "poni1",
        "poni2",
        "rot1",
        "rot2",
        "rot3",
        "wavelength",
    )

    pixel1 = of_detector("pixel1")
    pixel2 = of_detector("pixel2")
    mask = of_detector("mask")
    darkcurrent = of_detector("darkcurrent")
    flatfield = of_detector("flatfield")

    def __init__(
        self,
        dist: float = 1,
        poni1: float = 0,
        poni2: float = 0,
        rot1: float = 0,
        rot2: float = 0,
        rot3: float = 0,
        pixel1: float | None = None,
        pixel2: float | None = None,
        splinefile: str | os.PathLike[str] | None = None,
        detector: Any = None,
        wavelength: float | None = None,
        orientation: int = 0,
    ) -> None:
        self.dist, self.poni1, self.poni2 = dist, poni1, poni2
        self.rot1, self.rot2, self.rot3 = rot1, rot2, rot3
        self.wavelength = wavelength
        self.empty = 0.0
        self._parallax = False
        self._chi_from_zero = False
        self.detector = Detector() if detector is None else detector
        if (pixel1 is None) != (pixel2 is None):
            raise InputError("give both pixel1 and pixel2: pyFAI ignores a lone one")
        self._adjust_detector(pixel1, pixel2, splineFile=splinefile, orientation=orientation)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.get_config()})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Geometry):
            return NotImplemented
        names = (*POSITION, "wavelength", "chiDiscAtPi", "_parallax", "detector")
        return all(getattr(self, name) == getattr(other, name) for name in names)

    __hash__ = None  # type: ignore[assignment]

    def __copy__(self) -> Self:
        return copy.deepcopy(self, {id(self._detector): self._detector})

    @property
    def detector(self) -> Detector:
        return self._detector

    @detector.setter
    def detector(self, detector: Any) -> None:
        self._detector = detector_factory(detector)

    @property
    def empty(self) -> float:
        """The value of a bin with no valid pixel."""
        return self._empty

    @empty.setter
    def empty(self, value: float | None) -> None:
        self._empty = float(np.float32(value or 0))

    @property
    def energy(self) -> float | None:
        """In keV."""
        return None if self.wavelength is None else units.hc * 1e-10 / self.wavelength

    @energy.setter
    def energy(self, kev: float) -> None:
        self.wavelength = units.hc * 1e-10 / kev

    def _read_mask(self, path: str | os.PathLike[str]) -> None:
        self.mask = _core.read_mask(os.fspath(path)).view(np.int8)

    maskfile = property(fset=_read_mask)
    set_maskfile = _read_mask

    def set_mask(self, mask: np.ndarray | None) -> None:
        self.mask = mask

    def set_darkcurrent(self, dark: np.ndarray | None) -> None:
        self.darkcurrent = dark

    def set_flatfield(self, flat: np.ndarray | None) -> None:
        self.flatfield = flat

    def set_wavelength(self, metres: float) -> None:
        self.wavelength = metres

    def setChiDiscAtZero(self) -> None:
        self._chi_from_zero = True

    def setChiDiscAtPi(self) -> None:
        self._chi_from_zero = False

    def get_config(self) -> dict[str, Any]:
        config: dict[str, Any] = {"poni_version": 3 if self._parallax else 2.1}
        config |= {name: float(getattr(self, name)) for name in POSITION}
        config |= zip(("detector", "detector_config"), self.detector._described(), strict=True)
        if self.wavelength is not None:
            config["wavelength"] = float(self.wavelength)
        if self._parallax:
            config["parallax"] = True
        return config

    def set_config(self, config: Mapping[str, Any]) -> Self:
        """As in pyFAI, what is left out keeps its value, but for the detector, which is reset."""
        if isinstance(config.get("poni"), Mapping):
            config = config["poni"]
        given = {key.lower(): value for key, value in config.items() if value is not None}
        if "distance" in given:
            given["dist"] = given.pop("distance")
        numbers = {
            name: float(given.pop(name)) for name in (*POSITION, "wavelength") if name in given
        }
        parallax = str(given.pop("parallax", False)).strip().lower() in ("true", "1")
        given.pop("poni_version", None)
        if unknown := given.keys() - DETECTOR_KEYS:
            raise InputError(f"unknown keys: {', '.join(sorted(unknown))}")
        if self._parallax and not parallax:
            raise InputError(
                "pyFAI would keep the earlier parallax correction: use a new integrator"
            )
        if "detector_config" not in given and given.keys() - {"detector"}:  # version 1
            anywhere = dict.fromkeys(POSITION, 1e9)
            given = ringsum.read_geometry(given | anywhere)
        self.detector = detector_factory(
            given.get("detector", "Detector"), given.get("detector_config")
        )
        for name, value in numbers.items():
            setattr(self, name, value)
        self._parallax = parallax
        return self

    def load(self, filename: Any) -> Self:
        """Takes a PONI file, a dict of its keys, or an integrator with its mask, dark and flat."""
        if isinstance(filename, str) and filename.lstrip().startswith("{"):
            filename = json.loads(filename)
        if isinstance(filename, Mapping):
            return self.set_config(filename)
        is_integrator = hasattr(filename, "chiDiscAtPi")
        config = ringsum.read_geometry(filename.get_config() if is_integrator else filename)
        if isinstance(filename, os.PathLike) or (
            isinstance(filename, str) and "\n" not in filename
        ):
            for rotation in POSITION[3:]:
                if not _core.poni_states(os.fspath(filename), rotation):
                    del config[rotation]
        detector = detector_factory(filename.detector) if hasattr(filename, "detector") else None
        self.set_config(config)
        if detector is not None:
            self.detector = detector
        if is_integrator:
            self._chi_from_zero = not filename.chiDiscAtPi
            self.empty = getattr(filename, "empty", 0)
        return self

    read = load

    @classmethod
    def sload(cls, filename: str | os.PathLike[str] | Any) -> Self:
        return cls().load(filename)

    @property
    def chiDiscAtPi(self) -> bool:
        return not self._chi_from_zero

    def save(self, filename: str | os.PathLike[str]) -> None:
        """Appends to a PONI file, as pyFAI does. The last calibration in a file counts."""
        text = str(ringsum.Integrator(self.get_config()).poni)
        with Path(filename).open("a") as file:
            file.write(f"\n{text}" if file.tell() else text)

    write = save

    def setFit2D(
        self,
        directDist: float,
        centerX: float,
        centerY: float,
        tilt: float = 0.0,
        tiltPlanRotation: float = 0.0,
        pixelX: float | None = None,
        pixelY: float | None = None,
        splinefile: str | os.PathLike[str] | None = None,
        detector: Any = None,
        wavelength: float | None = None,
    ) -> Self:
        """In mm, pixels, degrees, µm and Å."""
        pixel1, pixel2 = (None if size is None else size * 1e-6 for size in (pixelY, pixelX))
        chosen = self.detector if detector is None else detector_factory(detector)
        if chosen.pixel1 is None:
            chosen = Detector(pixel1, pixel2, splinefile)
        elif not describes(chosen, pixel1, pixel2, splinefile):
            raise InputError(
                "pyFAI's setFit2D ignores pixelX, pixelY and splinefile once the detector has a "
                "pixel size: change the detector instead"
            )
        self.detector = chosen
        direct, lean, turn = directDist * 1e-3, math.radians(tilt), math.radians(tiltPlanRotation)
        self.dist = direct * math.cos(lean)
        self.poni1 = centerY * self.pixel1 - direct * math.sin(lean) * math.sin(turn)
        self.poni2 = centerX * self.pixel2 - direct * math.sin(lean) * math.cos(turn)
        self.rot1 = -math.atan(math.tan(lean) * math.cos(turn))
        self.rot2 = math.asin(math.sin(lean) * math.sin(turn))
        twist = (math.cos(lean) - 1) * math.sin(turn) * math.cos(turn)
        self.rot3 = math.asin(twist / math.cos(self.rot2))
        if wavelength:
            self.wavelength = wavelength * 1e-10
        return self

    def getFit2D(self) -> Fit2dGeometry:
        cos1, cos2 = math.cos(self.rot1), math.cos(self.rot2)
        turn = math.atan2(math.sin(self.rot2) + 0.0, -cos2 * math.sin(self.rot1))
        return Fit2dGeometry(
            directDist=1e3 * self.dist / (cos1 * cos2),
            centerX=(self.poni2 - self.dist * math.tan(self.rot1)) / self.pixel2,
            centerY=(self.poni1 + self.dist * math.tan(self.rot2) / cos1) / self.pixel1,
            tilt=math.degrees(math.acos(cos1 * cos2)),
            tiltPlanRotation=math.degrees(turn) if cos1 * cos2 < 1 else 0.0,
            pixelX=self.pixel2 * 1e6,
            pixelY=self.pixel1 * 1e6,
            splinefile=self.detector.get_config().get("splineFile"),
            detector=self.detector,
            wavelength=None if self.wavelength is None else self.wavelength * 1e10,
        )

    def center_array(
        self, shape: Shape | None = None, unit: object = "2th_deg", scale: bool = True
    ) -> np.ndarray:
        """Each pixel's centre in that unit, or without `scale` in radians, metres or 1/nm."""
        unit = units.to_unit(unit)
        values = self._locate(shape, "chi" if unit.startswith("chi_") else unit)
        if unit.startswith("chi_") and self._chi_from_zero:
            values %= 2 * math.pi
        return values * unit.scale if scale else values

    def array_from_unit(
        self,
        shape: Shape | None = None,
        typ: str = "center",
        unit: object = units.TTH,
        scale: bool = True,
    ) -> np.ndarray:
        if typ != "center":
            raise InputError(f"typ={typ!r}: only 'center' is supported")
        return self.center_array(shape, unit, scale)

    def qArray(self, shape: Shape | None = None) -> np.ndarray:
        return self.center_array(shape, units.Q_NM)

    def twoThetaArray(self, shape: Shape | None = None) -> np.ndarray:
        return self.center_array(shape, units.TTH_RAD)

    def chiArray(self, shape: Shape | None = None) -> np.ndarray:
        return self.center_array(shape, units.CHI_RAD)

    def rArray(self, shape: Shape | None = None) -> np.ndarray:
        return self.center_array(shape, units.R_M)

    def solidAngleArray(self, shape: Shape | None = None, *, absolute: bool = False) -> np.ndarray:
        relative = self._locate(shape, "solid angle")
        return relative * (self.pixel1 * self.pixel2 / self.dist**2) if absolute else relative

    def _locate(self, shape: Shape | None, quantity: str, outer_edge: bool = False) -> np.ndarray:
        shape = self.detector.shape if shape is None else shape
        if shape is None:
            raise InputError("this detector has no shape of its own: give the frames' shape")
        return _core.locate_pixels(json.dumps(self.get_config()), *shape, quantity, outer_edge)

    def _adjust_detector(self, pixel1: float | None, pixel2: float | None, **given: Any) -> None:
        old = self.detector
        if given := {key: value for key, value in given.items() if value}:
            config = old._config | given
            if old.name == "Detector" and "splineFile" not in config:
                sizes = {"pixel1": pixel1, "pixel2": pixel2}
                config |= {key: size for key, size in sizes.items() if size is not None}
            self.detector = copy.copy(old)
            self.detector._config = detector_factory(old.name, config)._config
        self.detector._resize(pixel1, pixel2)
