"""pyFAI's four calls, with its arguments in its order and with its defaults."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ringsum import InputError
from ringsum.pyfai import units
from ringsum.pyfai._arguments import ErrorModel
from ringsum.pyfai._cache import IntegratorCache
from ringsum.pyfai._call import Call
from ringsum.pyfai._geometry import Geometry
from ringsum.pyfai._results import Integrate1dResult, Integrate2dResult

Range = Sequence[float] | None


class AzimuthalIntegrator(Geometry):
    """Its attributes and images may be changed between calls, and threads may share it."""

    __slots__ = ("_cache",)
    _cache: IntegratorCache

    def __new__(cls, *_: Any, **__: Any) -> "AzimuthalIntegrator":
        self = super().__new__(cls)
        self._cache = IntegratorCache()
        return self

    def reset(self) -> None:
        """Frees the plans. No change needs it."""
        self._cache = IntegratorCache()

    reset_engines = reset

    def integrate1d(
        self,
        data: ArrayLike,
        npt: int,
        *,
        filename: str | os.PathLike[str] | None = None,
        correctSolidAngle: bool = True,
        variance: ArrayLike | None = None,
        error_model: str | int | None = None,
        radial_range: Range = None,
        azimuth_range: Range = None,
        mask: ArrayLike | None = None,
        dummy: float | None = None,
        delta_dummy: float | None = None,
        polarization_factor: float | tuple[float, float] | None = None,
        dark: ArrayLike | None = None,
        flat: ArrayLike | None = None,
        absorption: ArrayLike | None = None,
        method: object = ("bbox", "csr", "cython"),
        unit: object = units.Q,
        safe: bool = True,
        normalization_factor: float = 1.0,
        metadata: Mapping[str, Any] | None = None,
    ) -> Integrate1dResult:
        """Returns (radial, intensity), and sigma if there is an error model."""
        return call_of(locals(), "npt").pattern("integrate1d_ng", npt)

    def integrate2d(
        self,
        data: ArrayLike,
        npt_rad: int,
        npt_azim: int = 360,
        *,
        filename: str | os.PathLike[str] | None = None,
        correctSolidAngle: bool = True,
        variance: ArrayLike | None = None,
        error_model: str | int | None = None,
        radial_range: Range = None,
        azimuth_range: Range = None,
        mask: ArrayLike | None = None,
        dummy: float | None = None,
        delta_dummy: float | None = None,
        polarization_factor: float | tuple[float, float] | None = None,
        dark: ArrayLike | None = None,
        flat: ArrayLike | None = None,
        method: object = ("bbox", "csr", "cython"),
        unit: object = units.Q,
        safe: bool = True,
        normalization_factor: float = 1.0,
        metadata: Mapping[str, Any] | None = None,
    ) -> Integrate2dResult:
        """Returns (intensity, radial, azimuthal), and sigma if there is an error model."""
        return call_of(locals(), "npt_rad", "npt_azim").cake(npt_rad, npt_azim)

    def sigma_clip(
        self,
        data: ArrayLike,
        npt: int = 1024,
        *,
        correctSolidAngle: bool = True,
        polarization_factor: float | tuple[float, float] | None = None,
        variance: ArrayLike | None = None,
        error_model: str | int | None = ErrorModel.NO,
        radial_range: Range = None,
        azimuth_range: Range = None,
        dark: ArrayLike | None = None,
        flat: ArrayLike | None = None,
        absorption: ArrayLike | None = None,
        method: object = ("no", "csr", "cython"),
        unit: object = units.Q,
        thres: float = 5.0,
        max_iter: int = 5,
        dummy: float | None = None,
        delta_dummy: float | None = None,
        mask: ArrayLike | None = None,
        normalization_factor: float = 1.0,
        metadata: Mapping[str, Any] | None = None,
        safe: bool = True,
    ) -> Integrate1dResult:
        """The mean of each bin without its outliers: (radial, intensity, sigma)."""
        call = call_of(locals(), "npt", "thres", "max_iter")
        if call.error_model is ErrorModel.NO:
            raise InputError(
                "with no error model pyFAI's sigma_clip rejects every pixel: give "
                "error_model='azimuthal', 'poisson' or 'hybrid'"
            )
        clipping = {"sigma_clip": float(thres), "clip_iterations": max_iter} if max_iter else {}
        return call.pattern("sigma_clip_ng", npt, **clipping)

    def medfilt1d_ng(
        self,
        data: ArrayLike,
        npt: int = 1024,
        *,
        correctSolidAngle: bool = True,
        polarization_factor: float | tuple[float, float] | None = None,
        variance: ArrayLike | None = None,
        error_model: str | int | None = ErrorModel.NO,
        radial_range: Range = None,
        azimuth_range: Range = None,
        dark: ArrayLike | None = None,
        flat: ArrayLike | None = None,
        absorption: ArrayLike | None = None,
        method: object = ("full", "csr", "cython"),
        unit: object = units.Q,
        percentile: float | tuple[float, float] = 50,
        dummy: float | None = None,
        delta_dummy: float | None = None,
        mask: ArrayLike | None = None,
        normalization_factor: float = 1.0,
        metadata: Mapping[str, Any] | None = None,
        safe: bool = True,
    ) -> Integrate1dResult:
        """One percentile of each bin, or the mean between two."""
        call = call_of(locals(), "npt", "percentile")
        if call.error_model is ErrorModel.AZIMUTHAL:
            raise InputError("pyFAI's medfilt1d_ng has no azimuthal errors: leave error_model out")
        window = sorted(np.broadcast_to(percentile, 2).tolist())
        return call.pattern("medfilt1d_ng", npt, percentile=tuple(window))

    integrate1d_ng = integrate1d
    integrate2d_ng = integrate2d
    sigma_clip_ng = sigma_clip


def call_of(arguments: dict[str, Any], *own: str) -> Call:
    """Hands on every argument but a call's `own`, so that none can be forgotten."""
    common = {name: value for name, value in arguments.items() if name not in ("self", *own)}
    return Call(ai=arguments["self"], cache=arguments["self"]._cache, **common)
