"""pyFAI's CSR engine as the oracle: one description of a reduction, given to both programs."""

import functools
import logging
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np
import pyFAI
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

import support

logging.getLogger("pyFAI").setLevel(logging.ERROR)

SPLITS = ("none", "bbox", "full")
# In other units pyFAI also rounds the corners' positions on the detector to float32.
EXACT_UNITS = ("q_", "2th_", "r_")
# pyFAI adds up a cake's areas in float32. A bin with less than this much of a pixel is rounding.
SLIVER = 1e-3


def load_geometry(poni):
    geometry = AzimuthalIntegrator()
    geometry.auto_gc = False  # a collection takes longer than the rest of a small test
    return geometry.load(str(poni))


@dataclass(frozen=True, eq=False)
class Case:
    """Inputs and options. The options are named after ringsum's flags, and images are arrays."""

    source: Path | str
    frames: np.ndarray  # what the source holds
    poni: Path
    split: str = "full"
    bins: int = 60
    azimuthal_bins: int = 0
    with_1d: bool = False
    unit: str = "q_nm^-1"
    radial_range: tuple | None = None
    azimuth_range: tuple | None = None
    mask: np.ndarray | None = None
    flip_rows: bool = False
    dark: np.ndarray | None = None
    flat: np.ndarray | None = None
    absorption: np.ndarray | None = None
    polarization: float | None = None
    polarization_offset: float | None = None
    no_solid_angle: bool = False
    dummy: float | None = None
    dummy_tolerance: float | None = None
    normalization: float | None = None
    monitor: np.ndarray | None = None
    errors: str | None = "poisson"
    variance: np.ndarray | None = None
    sigma_clip: float | None = None
    clip_iterations: int | None = None
    percentile: tuple | None = None
    sum: int = 1
    like_pyfai: bool = True
    geometry: object = None  # pyFAI's reading of `poni`, where cases share its arrays

    def flags(self, folder):
        """ringsum's arguments. Images are saved in `folder`."""
        words = [self.source]
        if self.flip_rows:  # also with a geometry that is mirrored already
            words += ["--trust", "geometry"]
        for name in list(self.__dataclass_fields__)[2:-1]:
            value, flag = getattr(self, name), "--" + name.replace("_", "-")
            if value is None or value is False:
                continue
            if name == "monitor":
                with h5py.File(folder / "monitor.h5", "w") as file:
                    file["i0"] = value
                value = f"{folder}/monitor.h5::/i0"
            elif isinstance(value, np.ndarray):
                np.save(folder / f"{name}.npy", value)
                value = folder / f"{name}.npy"
            words += [flag] if value is True else [flag, *np.atleast_1d(value)]
        return words

    def run(self, folder, *flags):
        return support.integrate(folder / "result.h5", *self.flags(folder), *flags)

    def check(self, folder, *flags):
        """Runs ringsum and holds it to pyFAI, whose result is kept for the next engine."""
        found = self.run(folder, *flags)
        self.expected.check(found.intensity, found.errors)
        self.expected.check_axes(found.radial, found.azimuthal)
        if self.with_1d:
            self.expected_pattern.check(found.pattern, found.pattern_errors)
        return found

    @functools.cached_property
    def expected(self):
        return Oracle(self).integrate()

    @functools.cached_property
    def expected_pattern(self):
        return Oracle(replace(self, azimuthal_bins=0, with_1d=False)).integrate()


class Oracle:
    """Asks pyFAI for a Case, stepping round the defects that docs/differences.md lists."""

    def __init__(self, case):
        self.case = case
        self.pyfai = case.geometry or load_geometry(case.poni)
        self.pyfai.engines.clear()
        self.shape = case.frames.shape[1:]
        gaps = self.pyfai.detector.mask
        self.mask = np.zeros(self.shape, bool) if gaps is None else gaps != 0
        if case.mask is not None:
            self.mask = self.mask | (case.mask != 0)

    def upright(self, image):
        """An image in storage order, as the geometry describes it."""
        if image is None or not self.case.flip_rows:
            return image
        return np.ascontiguousarray(image[::-1])

    def ask(self, frame, errors, exposure=1.0):
        case = self.case
        frame = self.upright(frame)
        options = {
            "method": ("no" if case.split == "none" else case.split, "csr", "cython"),
            "unit": case.unit,
            "radial_range": case.radial_range,
            "azimuth_range": case.azimuth_range,
            "mask": self.mask.astype("i1"),
            "dark": self.upright(case.dark),
            "flat": self.upright(case.flat),
            "absorption": self.upright(case.absorption),
            "polarization_factor": self.polarization(),
            "correctSolidAngle": not case.no_solid_angle,
            "dummy": case.dummy,
            "delta_dummy": case.dummy_tolerance,
            "normalization_factor": exposure,
            "error_model": errors,
            "variance": self.upright(case.variance),
        }
        if case.azimuthal_bins:
            return self.ask_for_cake(frame, options)
        if case.sigma_clip is None and case.percentile is None:
            return self.pyfai.integrate1d(frame, case.bins, **options)
        if case.dummy is None:  # pyFAI's filters forget the detector's dummy
            options["dummy"], options["delta_dummy"] = self.pyfai.detector.get_dummies(frame)
        if case.percentile:
            return self.pyfai.medfilt1d_ng(frame, case.bins, percentile=case.percentile, **options)
        options |= {"thres": case.sigma_clip, "max_iter": case.clip_iterations or 5}
        return self.pyfai.sigma_clip(frame, case.bins, **options)

    def ask_for_cake(self, frame, options):
        absorption = options.pop("absorption")  # which integrate2d lacks
        if absorption is not None:
            options["flat"] = absorption * (1 if options["flat"] is None else options["flat"])
        if options["dark"] is not None and options["variance"] is None:
            options["variance"] = np.maximum(frame, 1)  # or pyFAI would add the dark to it
        return self.pyfai.integrate2d(frame, self.case.bins, self.case.azimuthal_bins, **options)

    def polarization(self):
        case = self.case
        if not case.polarization_offset:
            return case.polarization
        offset = np.radians(case.polarization_offset)
        return pyFAI.containers.PolarizationDescription(case.polarization, offset)

    def matrix(self):
        """The weights that pyFAI last used: arrays of bin, pixel and weight."""
        (engine,) = self.pyfai.engines.values()
        weights, pixels, starts = engine.engine.lut
        bins = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        if sectors := self.case.azimuthal_bins:  # it stores a cake transposed
            bins = bins % sectors * self.case.bins + bins // sectors
        return bins, pixels, weights.astype(float)

    def trusted_bins(self, shape):
        case, trusted = self.case, np.ones(shape, bool)
        if case.split != "full":  # the first bin also takes what lies just below the range
            trusted[..., 0] &= case.radial_range is None
            trusted[0] &= case.azimuth_range is None or not case.azimuthal_bins
        elif case.azimuthal_bins:  # the first pixel's weights come from uninitialised memory
            bins, pixels, weights = self.matrix()
            spoilt = (pixels == pixels.min()) | self.has_no_area()[pixels]
            # A pixel that crosses itself, as in qx at 90 degrees, can have an area near 0 too.
            spoilt |= np.isin(pixels, pixels[abs(weights) > 10])
            trusted.flat[bins[spoilt]] = False
        return trusted

    def corners(self):
        """Each pixel's radial values and azimuths in degrees, joined up across 180 degrees."""
        unit = pyFAI.units.to_unit(self.case.unit)
        corners = self.pyfai.corner_array(self.shape, unit=unit, scale=False).reshape(-1, 4, 2)
        p, chi = corners.astype(float).T
        turn = (p[2] - p[0]) * (chi[3] - chi[1]) / 2 - (chi[2] - chi[0]) * (p[3] - p[1])
        across = (-turn if self.pyfai.detector.orientation in (2, 4) else turn) > 0
        chi += 2 * np.pi * (across & (chi < 0))
        chi -= 2 * np.pi * (across & (chi.mean(axis=0) > np.pi))
        return p * unit.scale, np.degrees(chi)

    def has_no_area(self):
        """Pixels that a cake's limits squash to a line. pyFAI gives them weights of 0 / 0."""
        radial, chi = self.corners()
        x = radial.clip(*self.case.radial_range or (None, None))
        low, high = self.case.azimuth_range or (-180, 180)
        y = chi.clip(*np.array([low, high]) - (low + 180) // 360 * 360)
        area = (x[2] - x[0]) * (y[3] - y[1]) - (x[3] - x[1]) * (y[2] - y[0])
        return abs(area) <= 1e-9 * np.ptp(radial, axis=0) * np.ptp(chi, axis=0)

    def integrate(self):
        case = self.case
        monitor = np.full(len(case.frames), 1 / case.sum) if case.monitor is None else case.monitor
        exposures = monitor * (case.normalization or 1)
        # Poisson errors also give the scale on which full splitting is compared.
        errors = case.errors or ("poisson" if case.sigma_clip is None else "hybrid")
        results = [self.ask(f, errors, e) for f, e in zip(case.frames, exposures, strict=True)]

        def total(name):
            sums = np.array([getattr(result, name) for result in results], float)
            return sums.reshape(-1, case.sum, *sums.shape[1:]).sum(axis=1)

        with np.errstate(divide="ignore", invalid="ignore"):
            return Expected(
                case,
                intensity=total("sum_signal") / total("sum_normalization"),
                sigma=np.sqrt(total("sum_variance")) / abs(total("sum_normalization")),
                count=total("count") / case.sum,
                trusted=self.trusted_bins(results[0].intensity.shape),
                radial=results[0].radial,
                azimuthal=getattr(results[0], "azimuthal", None),
            )


@dataclass
class Expected:
    """pyFAI's rows, and the limits within which docs/differences.md promises to match them."""

    case: Case
    intensity: np.ndarray  # NaN in empty bins
    sigma: np.ndarray
    count: np.ndarray
    trusted: np.ndarray
    radial: np.ndarray
    azimuthal: np.ndarray | None

    def check_axes(self, radial, azimuthal):
        limit = 1e-12 if self.case.unit.startswith(EXACT_UNITS) else 2e-7
        assert_within("radial axis", radial, self.radial, limit * np.ptp(self.radial))
        if self.azimuthal is not None:
            limit = limit * max(np.ptp(self.azimuthal), 1)
            assert_within("azimuthal axis", azimuthal, self.azimuthal, limit)

    def check(self, intensity, errors):
        assert intensity.shape == self.intensity.shape
        least = SLIVER if self.case.split == "full" and self.case.azimuthal_bins else 0
        filled = self.trusted & (abs(self.count) > least)
        assert filled.any()
        stray = self.trusted & (self.count == 0) & ~np.isnan(intensity)
        assert not stray.any(), f"pyFAI leaves these empty: {np.argwhere(stray)[:5].tolist()}"
        if self.case.split == "full":
            limit = 1e-5 * abs(self.intensity) + 1e-3 * self.sigma
        else:
            limit = 1e-6 * abs(self.intensity)
        assert_within("intensity", intensity, self.intensity, limit, filled)
        assert (errors is None) == (self.case.errors is None and self.case.variance is None)
        if errors is not None:
            self.check_errors(errors, filled)

    def check_errors(self, errors, filled):
        case = self.case
        equal_weights = case.split == "none" and case.no_solid_angle
        if case.errors == "azimuthal" and not equal_weights:  # pyFAI's is only an estimate
            spread = filled & (self.sigma > 0)
            assert np.median(abs(errors[spread] / self.sigma[spread] - 1)) <= 2e-3
        elif case.split != "full":
            assert_within("error", errors, self.sigma, 1e-6 * self.sigma, filled)
        else:
            limit = (5e-4 if case.azimuthal_bins else 1e-4) * self.sigma
            assert_within("error", errors, self.sigma, limit, filled & (self.count > 0.01))


def assert_within(what, found, wanted, limit, where=True):
    limit = np.broadcast_to(limit, wanted.shape)
    wrong = where & ~(abs(found - wanted) <= limit)
    assert not wrong.any(), (
        f"{what}: {wrong.sum()} of {wrong.size} values differ: {np.argwhere(wrong)[:5].tolist()} "
        f"hold {found[wrong][:5]}, not {wanted[wrong][:5]} within {limit[wrong][:5]}"
    )
