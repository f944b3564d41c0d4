"""One of pyFAI's calls, from its arguments to its result."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

import ringsum
from ringsum import InputError, _geometry
from ringsum.pyfai import _arguments, _engines, _files, units
from ringsum.pyfai._cache import IntegratorCache
from ringsum.pyfai._results import (
    Integrate1dResult,
    Integrate2dResult,
    LateSums,
    divide,
    find_sums,
)
from ringsum.pyfai.detectors import as_mask

# Giving a dummy switches a detector's own off, and no pixel has this value.
NO_DUMMY = float(np.finfo(np.float32).min)


@dataclass(kw_only=True)
class Call(_arguments.Arguments):
    cache: IntegratorCache

    def pattern(self, name: str, npt: int, **filters: Any) -> Integrate1dResult:
        unit = units.to_unit(self.unit)
        if unit.startswith("chi_"):
            raise InputError(f"for a profile in {unit}, use integrate2d with one radial bin")
        self._read_azimuth_range(units.CHI_DEG)
        found = self._integrate(name, (unit,), {"bins": operator.index(npt), **filters})
        del found["azimuthal"]
        columns = present(found, "radial", "intensity", "sigma")
        result = Integrate1dResult(columns, found | {"unit": unit})
        if self.filename is not None:
            _files.write_pattern(self.filename, result)
        return result

    def cake(self, npt_rad: int, npt_azim: int) -> Integrate2dResult:
        pair = self.unit if isinstance(self.unit, tuple | list) else (self.unit, units.CHI_DEG)
        unit, chi_unit = map(units.to_unit, pair)
        if not chi_unit.startswith("chi_"):
            raise InputError(f"a cake's second axis must be chi_deg or chi_rad, not {chi_unit}")
        if npt_azim < 1:
            raise InputError("npt_azim must be 1 or more")
        self._read_azimuth_range(chi_unit)
        if not self.ai.chiDiscAtPi and self.azimuth_range is None:
            raise InputError(
                "after setChiDiscAtZero() most of pyFAI's engines lose part of a cake that has no "
                "range: give azimuth_range=(0, 360)"
            )
        bins = {"bins": operator.index(npt_rad), "azimuthal_bins": operator.index(npt_azim)}
        found = self._integrate("integrate2d", (unit, chi_unit), bins)
        degrees = found["azimuthal"]
        if not self.ai.chiDiscAtPi:
            degrees = degrees - 360 * math.floor(degrees[0] / 360)
        if self.mask is not None:
            found["has_mask_applied"] = "provided"
        found["azimuthal"] = np.radians(degrees) if chi_unit == units.CHI_RAD else degrees.copy()
        columns = present(found, "intensity", "radial", "azimuthal", "sigma")
        result = Integrate2dResult(columns, found | {"unit": (unit, chi_unit)})
        if self.filename is not None:
            _files.write_cake(self.filename, result)
        return result

    def _read_azimuth_range(self, unit: units.Unit) -> None:
        cut = -180 if self.ai.chiDiscAtPi else 0
        self.azimuth_range = _arguments.read_azimuth_range(
            self.azimuth_range, unit == units.CHI_RAD, cut
        )

    def _dummy(self, is_filtered: bool) -> dict[str, float]:
        """pyFAI's, which casts the detector's to the frame's type, and forgets it in filters."""
        own = self.ai.detector._facts().dummy
        if (given := _arguments.read_dummy(self.dummy, self.delta_dummy)) or own is None:
            return given
        if is_filtered:
            return {"dummy": NO_DUMMY}
        value = np.int64(own[0]).astype(self.data.dtype)
        return _arguments.read_dummy(float(value), own[1] or float(np.finfo(np.float32).eps))

    def _count_full_pixels(self, dummy: dict[str, float]) -> None:
        """The largest unsigned value is a count to pyFAI, and to the engines only as a float."""
        if self.data.dtype.kind != "u":
            return
        full = np.iinfo(self.data.dtype).max
        apart = abs(float(np.float32(full)) - float(np.float32(dummy.get("dummy", NO_DUMMY))))
        if apart > dummy.get("dummy_tolerance", 0) and self.data.max(initial=0) == full:
            self.data = self.data.astype(np.float32)

    def _integrate(
        self, name: str, axes: tuple[units.Unit, ...], settings: dict[str, Any]
    ) -> dict[str, Any]:
        """Returns the result's attributes."""
        is_filtered = "sigma_clip" in settings or "percentile" in settings
        # A variance usually changes with the frame, so it stays out of the plan where it can.
        own_variance = None if is_filtered else self.variance
        dark = self.ai.darkcurrent if self.dark is None else self.dark
        if dark is not None and _engines.adds_dark_to_variance(self, len(axes) == 2):
            own_variance = np.maximum(self.data, 1.0) + self._image("dark", dark)
        errors = "none" if own_variance is not None else self.error_model.name.lower()
        settings = settings | self._settings() | {"errors": "none" if errors == "no" else errors}
        settings |= {"unit": str(axes[0]), **self._dummy(not name.startswith("integrate"))}
        _engines.refuse_faults(self, settings, axes)
        self._count_full_pixels(settings)
        # After the settings: another thread that reads detector.mask turns the gaps into an image.
        images, described = self._images(self.variance if is_filtered else None, len(axes) == 2)
        if self.method.algo == "histogram":
            self._exclude_as_histograms_do(axes, settings, images)
        integrator = self.cache.get(settings, images, self.data.size)

        factor = float(self.normalization_factor)
        found = integrator.integrate(self.data, normalization=abs(factor), progress=False)
        if own_variance is not None or _engines.has_running_spread(self, is_filtered):
            values = self._summed_values(integrator, factor, own_variance)
        else:
            values = self._values(integrator, found, factor)
        return {
            **values,
            **described,
            "radial": found.radial.copy(),
            "azimuthal": found.azimuthal,
            "method": self.method,
            "method_called": name,
            "compute_engine": f"ringsum on {settings['device']}",
            "error_model": self.error_model,
            "dummy": self.ai.empty,
            "normalization_factor": factor,
            "polarization_factor": self.polarization_factor,
            "has_solidangle_correction": settings["solid_angle"],
            "metadata": self.metadata,
            "poni": settings["poni"],
        }

    def _exclude_as_histograms_do(
        self, axes: tuple[units.Unit, ...], settings: dict[str, Any], images: dict[str, np.ndarray]
    ) -> None:
        """An absorption of 0 leaves a pixel out, as a mask does, but does not move the axes."""
        excluded = [_engines.below_range(self, axes)]
        if _engines.axes_ignore_mask(self.method, len(axes) == 2):
            excluded.append(images.pop("mask", None))
            if settings["detector_gaps"]:
                excluded.append(self.ai.detector.calc_mask())
            settings["detector_gaps"] = False
        for pixels in excluded:
            if pixels is not None:
                absorption = images.get("absorption", np.float32(1))
                images["absorption"] = np.where(
                    self._image("mask", pixels), np.float32(0), absorption
                )

    def _summed_values(
        self, integrator: ringsum.Integrator, factor: float, variance: Any
    ) -> dict[str, Any]:
        image = None if variance is None else self._image("variance", variance)
        sums = find_sums(integrator, self.data, factor, image)
        return {
            "intensity": divide(sums.signal, sums.normalization, self.ai.empty),
            "sigma": divide(np.sqrt(sums.variance), sums.normalization, self.ai.empty),
            "_sums": sums,
        }

    def _values(
        self, integrator: ringsum.Integrator, found: ringsum.Result, factor: float
    ) -> dict[str, Any]:
        intensity, sigma, empty = found.intensity, found.sigma, self.ai.empty
        late = LateSums(integrator, self.data, factor, intensity)
        is_empty = np.isnan(intensity)
        for array in (intensity, sigma):
            if array is not None:
                if factor < 0:
                    np.negative(array, out=array)
                array[is_empty] = empty
        return {"intensity": intensity, "sigma": sigma, "_sums": late}

    def _settings(self) -> dict[str, Any]:
        return {
            "poni": self.ai.get_config(),
            "like_pyfai": True,
            "overloads": "skip",
            "trust": ["mask"],
            "split": _arguments.SPLITS[self.method.split],
            "device": _arguments.device_for(self.method),
            "radial_range": self.radial_range,
            "azimuth_range": self.azimuth_range,
            "solid_angle": self.correctSolidAngle,
            "detector_gaps": self.mask is None and self.ai.detector._mask_is_gaps,
            **_arguments.read_polarization(self.polarization_factor),
        }

    def _images(
        self, variance: Any, is_cake: bool
    ) -> tuple[dict[str, np.ndarray], dict[str, str | bool]]:
        """The images to use, and the result's account of where they came from."""
        detector = self.ai.detector
        images = {"absorption": self.absorption, "variance": variance}
        described: dict[str, str | bool] = {}
        for name, attribute, word, given, standing in (
            ("mask", "has_mask_applied", "user provided", self.mask, detector._mask),
            ("dark", "has_dark_correction", "provided", self.dark, detector.darkcurrent),
            ("flat", "has_flat_correction", "provided", self.flat, detector.flatfield),
        ):
            images[name] = standing if given is None else given
            has_own = standing is not None or (name == "mask" and detector._has_gaps())
            described[attribute] = word if given is not None else has_own and "from detector"
        images = _geometry.cancel_file_images(images, detector._facts())
        if images["mask"] is not None:
            mask = self._image("mask", images["mask"])
            images["mask"] = as_mask(
                mask != 0 if is_cake and self.method == _engines.NUMPY else mask
            )
        used = {name: image for name, image in images.items() if image is not None}
        return {name: self._image(name, image) for name, image in used.items()}, described

    def _image(self, name: str, image: Any) -> np.ndarray:
        array = np.asarray(image)
        if array.shape != self.data.shape or array.dtype.kind not in "biuf":
            raise InputError(
                f"the {name} must be an array of numbers with the frame's shape, "
                f"{self.data.shape}; it is {array.dtype} of shape {array.shape}"
            )
        return array


def present(found: dict[str, Any], *names: str) -> tuple[np.ndarray, ...]:
    return tuple(found[name] for name in names if found[name] is not None)
