"""ringsum's engine inside pyFAI."""

import collections
import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ringsum import _csr
from ringsum._csr import Errors, NotReproduced, Settings
from ringsum._errors import InputError
from ringsum._frozen import FrozenArrays
from ringsum._listener import Listener

# The patch stands on pyFAI's private interfaces, and follows its rules for each pixel.
TESTED_VERSIONS = ("2026.3", "2026.5", "2026.9")

# The parameters of the engines' methods after the frame, in their order, with their defaults.
_IMAGES = dict.fromkeys(["flat", "solidangle", "polarization", "absorption"])
_DUMMY = dict.fromkeys(["dummy", "delta_dummy"])
_FILTER: dict[str, Any] = {
    "dark": None,
    **_DUMMY,
    "variance": None,
    "dark_variance": None,
    **_IMAGES,
    "safe": True,
    "error_model": 0,
    "normalization_factor": 1.0,
}
PARAMETERS: dict[str, dict[str, Any]] = {
    "integrate_ng": {
        "variance": None,
        "error_model": 0,
        **_DUMMY,
        "dark": None,
        **_IMAGES,
        "normalization_factor": 1.0,
        "weighted_average": True,
    },
    "sigma_clip": _FILTER | {"cutoff": 0.0, "cycle": 5},
    "medfilt": _FILTER | {"quant_min": 0.5, "quant_max": 0.5},
}

_active: "Patch | None" = None
_installing = threading.Lock()


class Patch:
    """What patch_pyfai returns.

    diverted: the calls that ringsum answered.
    passed_on: the calls that pyFAI kept.
    reasons: how many of those it kept for each reason.
    """

    def __init__(self) -> None:
        from pyFAI import containers
        from pyFAI.integrator.azimuthal import AzimuthalIntegrator as ai

        self.diverted = 0
        self.reasons: collections.Counter[str] = collections.Counter()
        self._containers = containers
        self._histograms: list[bool] = []  # as each call of patch_pyfai asked
        self._plans: weakref.WeakKeyDictionary[Any, _csr.Plans] = weakref.WeakKeyDictionary()
        integrating = ai._normalize_solidangle, ai._normalize_polarization, ai.integrate2d_ng
        self._frozen = FrozenArrays([method.__code__ for method in integrating])
        self._replaced: list[tuple[type, str, Any]] = []

    @property
    def passed_on(self) -> int:
        return self.reasons.total()

    def __repr__(self) -> str:
        kept = "".join(f"; {count} as {reason}" for reason, count in self.reasons.most_common())
        return f"<ringsum.Patch: {self.diverted} calls diverted, {self.passed_on} passed on{kept}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """A block inside another leaves the patch to the outer one."""
        del self._histograms[-1:]
        if not self._histograms:
            self.undo()

    def undo(self) -> None:
        """Gives pyFAI its own methods back, and frees the plans."""
        global _active
        with _installing:
            while self._replaced:
                owner, name, own = self._replaced.pop()
                if own is None:
                    delattr(owner, name)
                else:
                    setattr(owner, name, own)
            self._plans.clear()
            self._frozen.thaw()
            _active = None if _active is self else _active

    def _install(self) -> None:
        from pyFAI.ext import splitBBoxCSR, splitPixelFullCSR
        from pyFAI.geometry import Geometry
        from pyFAI.integrator.common import Integrator

        patterns = splitBBoxCSR.HistoBBox1d, splitPixelFullCSR.FullSplitCSR_1d
        for engine in (*patterns, splitBBoxCSR.HistoBBox2d, splitPixelFullCSR.FullSplitCSR_2d):
            for name in PARAMETERS if engine in patterns else ["integrate_ng"]:
                self._replace(engine, name, self._diverting(name, getattr(engine, name)))
        self._replace(Integrator, "_normalize_method", self._choosing(Integrator._normalize_method))
        for name in ("solidAngleArray", "polarization", "__getstate__"):
            self._replace(Geometry, name, self._frozen.guarding(getattr(Geometry, name)))
        for name in ("dssa", "_dssa"):
            own = getattr(Geometry, name)
            self._replace(Geometry, name, own.getter(self._frozen.guarding(own.fget)))

    def _replace(self, owner: type, name: str, method: Any) -> None:
        self._replaced.append((owner, name, vars(owner).get(name)))
        setattr(owner, name, method)

    def _choosing(self, own: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(own)
        def choose(ai: Any, *arguments: Any, **keywords: Any) -> Any:
            method = own(ai, *arguments, **keywords)
            kind = method.algo_lower, method.impl_lower
            is_histogram = kind == ("histogram", "cython") and method.split_lower != "pseudo"
            if is_histogram and any(self._histograms) and method.weighted_average:
                return method.select_method(method.dimension, method.split_lower, "csr", "cython")[
                    0
                ]
            if kind != ("csr", "cython"):
                self.reasons[f"the method is {' in '.join(kind)}"] += 1
                self._frozen.thaw(ai._cached_array.values())
            return method

        return choose

    def _diverting(self, name: str, own: Callable[..., Any]) -> Callable[..., Any]:
        defaults = PARAMETERS[name]

        @functools.wraps(own)
        def divert(engine: Any, weights: Any, *arguments: Any, **keywords: Any) -> Any:
            given = dict(zip(defaults, arguments, strict=False)) | keywords
            try:
                if len(given) < len(arguments) + len(keywords) or given.keys() - defaults.keys():
                    raise NotReproduced("the call has unknown arguments")
                result = self._answer(name, engine, weights, defaults | given)
            except NotReproduced as reason:
                self.reasons[str(reason)] += 1
                self._frozen.thaw(given.values())
            else:
                self.diverted += 1
                return result
            return own(engine, weights, *arguments, **keywords)

        return divert

    def _answer(self, name: str, engine: Any, frame: Any, call: dict[str, Any]) -> Any:
        errors, variance = self._error_model(name, call)
        dummy = _csr.read_dummy(call["dummy"], call["delta_dummy"])
        settings = Settings(errors, dummy, engine.empty.hex())
        if name == "sigma_clip":
            settings = _with_clipping(settings, engine, call)
        elif name == "medfilt":
            settings = _with_median(settings, engine, call)
        elif not call["weighted_average"]:
            raise NotReproduced("the mean is unweighted")
        given = {name: call[name] for name in ("dark", *_IMAGES) if call[name] is not None}
        frozen = {name: image for name, image in given.items() if self._frozen.freeze(image)}
        images = _csr.Images(given, frozen)
        if (plans := self._plans.get(engine)) is None:
            plans = self._plans[engine] = _csr.Plans()
        factor = call["normalization_factor"]
        with Listener():
            bins = _csr.integrate(plans, engine, settings, frame, variance, images, factor)
        if engine.bin_centers is None:
            cakes = [values.reshape(engine.bins).T for values in bins]
            return self._containers.Integrate2dtpl(engine.bin_centers0, engine.bin_centers1, *cakes)
        if name == "medfilt":
            bins = bins._replace(count=bins.count.astype(np.int32))
        return self._containers.Integrate1dtpl(engine.bin_centers, *bins)

    def _error_model(self, name: str, call: dict[str, Any]) -> tuple[Errors, Any]:
        """Ours, and the variance image that pyFAI would use."""
        known, model, variance = self._containers.ErrorModel, call["error_model"], call["variance"]
        if name != "integrate_ng" or model == 0:
            model = known.parse(model)
        if not isinstance(model, known) or (variance is None) == (model is known.VARIANCE):
            raise NotReproduced("the error model and the variance disagree")
        if model is known.HYBRID and name == "sigma_clip":
            return Errors.HYBRID, None
        ours = {known.NO: Errors.NONE, known.AZIMUTHAL: Errors.AZIMUTHAL}
        return ours.get(model, Errors.POISSON), variance


def _refuse_splitting(engine: Any, method: str) -> None:
    if getattr(engine, "dpos0", True) is not None:
        raise NotReproduced(f"pyFAI's {method} has rules of its own for split pixels")


def _has_equal_norms(call: dict[str, Any]) -> bool:
    return call["normalization_factor"] == 1 and all(call[name] is None for name in _IMAGES)


def _with_clipping(settings: Settings, engine: Any, call: dict[str, Any]) -> Settings:
    _refuse_splitting(engine, "sigma_clip")
    if settings.errors is Errors.NONE or call["cycle"] < 1 or not call["cutoff"] >= 0:
        raise NotReproduced("sigma_clip has no error model, iterations or threshold")
    if settings.errors is not Errors.POISSON and not _has_equal_norms(call):
        raise NotReproduced("pyFAI clips by a running spread, which depends on the pixels' order")
    return settings._replace(sigma_clip=(float(call["cutoff"]), int(call["cycle"])))


def _with_median(settings: Settings, engine: Any, call: dict[str, Any]) -> Settings:
    _refuse_splitting(engine, "medfilt")
    is_median = call["quant_min"] == call["quant_max"] == 0.5
    if settings.errors is Errors.AZIMUTHAL or call["variance"] is not None:
        raise NotReproduced("pyFAI's medfilt has rules of its own for these errors")
    if not (is_median and _has_equal_norms(call)) or call["dark"] is not None:
        raise NotReproduced("pyFAI's medfilt picks its pixels by float32 rounding")
    return settings._replace(is_median=True)


def patch_pyfai(*, histograms: bool = False) -> Patch:
    """Makes pyFAI's CSR methods run on ringsum's engine, in this process, with pyFAI's numbers.

    A call that ringsum cannot reproduce stays with pyFAI. `histograms` also turns the histogram
    methods, which are the default of MultiGeometry and Worker, into CSR. Calling it again returns
    the same Patch.
    """
    global _active
    import pyFAI

    if ".".join(pyFAI.version.split(".")[:2]) not in TESTED_VERSIONS:
        raise InputError(
            f"the patch is tested with pyFAI {', '.join(TESTED_VERSIONS)}, but not with "
            f"{pyFAI.version}: pip install 'pyFAI=={TESTED_VERSIONS[-1]}.*'"
        )
    with _installing:
        if _active is None:
            patch = Patch()
            patch._install()
            _active = patch
        _active._histograms.append(bool(histograms))
        return _active
