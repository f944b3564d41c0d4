"""The calls of one of pyFAI's CSR engines, answered with its matrix on ringsum's engine."""

import enum
import math
import weakref
from typing import Any, NamedTuple

import numpy as np

from ringsum import _core
from ringsum._errors import InputError
from ringsum._frames import PIXEL_TYPES
from ringsum._snapshot import Snapshot

# In the order in which pyFAI multiplies them, in float32.
FACTORS = ("flat", "polarization", "solidangle", "absorption")

# A plan costs about this many of pyFAI's calls. An engine gets MOST_PLANS at once, and later ones
# only as calls earn them, so that corrections that change with every frame are left to pyFAI.
PLAN_COST = 8
MOST_PLANS = 3
EARNED_BY_PASSING_ON = 0.125

CACHED_PIXELS = 1 << 16
ONES = np.ones(CACHED_PIXELS, np.float32)  # np.maximum is slow with a scalar
FULL_UINT32 = np.array(2**32 - 1, np.float32)
NO_VARIANCE = np.empty(0, np.float32)


class NotReproduced(Exception):
    """ringsum would not give pyFAI's numbers for this call. The message says why."""


class Errors(enum.IntEnum):
    """In the order of the core's ErrorModel. A variance image takes the place of Poisson's."""

    NONE = 0
    POISSON = 1
    AZIMUTHAL = 2
    HYBRID = 3


class Settings(NamedTuple):
    """What a plan depends on, besides the matrix and the correction images."""

    errors: Errors
    dummy: tuple[float, float] | None  # with its tolerance
    empty: str  # as float.hex has it, so that NaN equals itself
    sigma_clip: tuple[float, int] | None = None  # the threshold and the iterations
    is_median: bool = False

    @property
    def is_linear(self) -> bool:
        is_filtered = self.sigma_clip is not None or self.is_median
        return self.errors in (Errors.NONE, Errors.POISSON) and not is_filtered


class Images(NamedTuple):
    """The corrections, under pyFAI's names."""

    arrays: dict[str, np.ndarray]
    frozen: dict[str, np.ndarray]  # those of them that cannot change


class Bins(NamedTuple):
    """In the order of pyFAI's Integrate1dtpl."""

    intensity: np.ndarray
    sigma: np.ndarray
    signal: np.ndarray
    variance: np.ndarray
    normalization: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    std: np.ndarray
    sem: np.ndarray
    norm_sq: np.ndarray


def read_dummy(dummy: Any, delta_dummy: Any) -> tuple[float, float] | None:
    if dummy is None:
        return None
    value, tolerance = float(np.float32(dummy)), float(np.float32(delta_dummy or 0))
    if not (0 <= tolerance < math.inf and (math.isfinite(value) or tolerance == 0)):
        raise NotReproduced("the dummy's tolerance is negative, or its range not finite")
    return (value, tolerance) if math.isfinite(value) else (math.inf, 0)


def _differs(values: np.ndarray, dummy: float, tolerance: float) -> np.ndarray:
    """pyFAI's test of float32 values."""
    return values != dummy if tolerance == 0 else np.abs(values - dummy) > tolerance


def _pixel_array(name: str, image: Any, pixels: int) -> np.ndarray:
    if not isinstance(image, np.ndarray) or image.size != pixels or image.dtype.kind not in "biuf":
        raise NotReproduced(f"the {name} is not an array with a real number for each pixel")
    return np.ascontiguousarray(image).reshape(-1)


class Plan:
    def __init__(self, engine: Any, settings: Settings, images: Images) -> None:
        self.settings = settings
        self.images = {name: Snapshot.of(image) for name, image in images.arrays.items()}
        self._frozen = weakref.WeakValueDictionary(images.frozen)
        with np.errstate(all="ignore"):
            self.norm, dark = self._pixel_terms(engine.input_size)
        matrix = engine.indptr, engine.indices, engine.data
        try:
            self.core = _core.CsrPlan(*matrix, self.norm, dark, settings)
        except InputError as error:
            raise NotReproduced(str(error)) from None

    def _pixel_terms(self, pixels: int) -> tuple[np.ndarray, np.ndarray]:
        """The normalisation, which is 0 for a pixel that pyFAI leaves out, and the dark."""
        images = {name: image.values() for name, image in self.images.items()}
        norm = np.ones(pixels, np.float32)
        for name in FACTORS:
            if name in images:
                norm *= images[name].astype(np.float32)
        is_kept = np.isfinite(norm)
        if "mask" in images:
            is_kept &= images["mask"].astype(np.int8) == 0
        if "flat" in images:
            # With no dummy, pyFAI tests the flat with `empty` as both value and tolerance.
            dummy = self.settings.dummy or (float.fromhex(self.settings.empty),) * 2
            is_kept &= _differs(images["flat"].astype(np.float32), *dummy)
        dark = images.get("dark", np.empty(0)).astype(np.float32)
        if dark.size:
            is_kept &= np.isfinite(dark)
            dark[~is_kept] = 0
        norm[~is_kept] = 0
        return norm, dark

    def serves(self, settings: Settings, images: Images) -> bool:
        if self.settings != settings or self.images.keys() != images.arrays.keys():
            return False
        for name, image in images.arrays.items():
            is_known = name in images.frozen and images.frozen[name] is self._frozen.get(name)
            if not (is_known or self.images[name].matches(image)):
                return False
        self._frozen.update(images.frozen)
        return True

    def refuse_odd_variances(self, frame: np.ndarray, variance: np.ndarray) -> None:
        """pyFAI adds up negative variances and drops infinite ones. Our engines do the opposite."""
        if variance.min() >= 0 and variance.max() < math.inf:
            return
        is_odd = ((variance < 0) | np.isinf(variance)) & (self.norm != 0)
        values = frame[is_odd].astype(np.float32)
        if (np.isfinite(values) & _differs(values, *(self.settings.dummy or (math.inf, 0)))).any():
            raise NotReproduced("a valid pixel's variance is negative or infinite")


class Plans:
    """The plans of one engine. A race between threads can only drop or repeat one."""

    def __init__(self) -> None:
        self._plans: tuple[Plan, ...] = ()  # the latest first
        self._credit = float(MOST_PLANS * PLAN_COST)

    def get(self, engine: Any, settings: Settings, images: Images) -> Plan:
        plans = self._plans
        plan = next((plan for plan in plans if plan.serves(settings, images)), None)
        if plan is not None:
            self._credit = min(self._credit + 1, MOST_PLANS * PLAN_COST)
        elif self._credit >= PLAN_COST:
            self._credit -= PLAN_COST
            plan = Plan(engine, settings, images)
        else:
            self._credit += EARNED_BY_PASSING_ON
            raise NotReproduced("the corrections change too often to repay a plan")
        self._plans = (plan, *(other for other in plans if other is not plan))[:MOST_PLANS]
        return plan


def integrate(
    plans: Plans,
    engine: Any,
    settings: Settings,
    frame: Any,
    variance: Any,
    images: Images,
    factor: Any,
) -> Bins:
    """Raises NotReproduced."""
    pixels = engine.input_size
    # Beyond these limits pyFAI's float32 products could overflow, or vanish.
    if not (isinstance(factor, int | float | np.floating | np.integer) and 1e-25 < factor < 1e25):
        raise NotReproduced("the normalisation factor is not a positive number of usual size")
    frame = _pixel_array("frame", frame, pixels)
    if frame.dtype not in PIXEL_TYPES or not frame.flags.aligned:
        frame = frame.astype(np.float32)
    # The matrix lacks the masked pixels, but pyFAI also heeds later changes to that array.
    given = images.arrays | ({"mask": engine.cmask} if engine.check_mask else {})
    images = Images(
        {name: _pixel_array(name, given[name], pixels) for name in given}, images.frozen
    )
    variance = NO_VARIANCE if variance is None else _own_variance(variance, frame)
    plan = plans.get(engine, settings, images)
    if variance.size:
        plan.refuse_odd_variances(frame, variance)

    bins = engine.output_size
    in_columns = settings.is_linear and not variance.size
    sums = np.empty((5, bins) if in_columns else (bins, _core.sums_per_bin))
    quotients = np.empty((3, bins), np.float32)

    def count_invalid_while_summing(frame: np.ndarray) -> int:
        stored = frame.view(np.uint8), PIXEL_TYPES.index(frame.dtype)
        exposure = float(np.float32(factor))
        if in_columns:
            return plan.core.integrate_columns(*stored, exposure, engine.empty, sums, quotients)
        return plan.core.integrate(*stored, variance, exposure, engine.empty, sums, quotients)

    invalid_pixels = count_invalid_while_summing(frame)
    if invalid_pixels and _counts_full_uint32(frame, settings.dummy):
        invalid_pixels = count_invalid_while_summing(frame.astype(np.float32))
    if invalid_pixels and settings.is_median:
        raise NotReproduced("invalid pixels upset the order in pyFAI's medfilt")
    if not in_columns:
        # A cake's sums stay interleaved, as parting them would take as long as making them.
        sums = sums.T[:5] if engine.bin_centers is None else sums.T[:5].copy()
    signal, spread, norm, norm_squares, count = sums
    if settings.sigma_clip and settings.errors is not Errors.HYBRID:
        _raise_small_counts(count, np.diff(engine.indptr), settings.sigma_clip[1])
    intensity, sem, std = quotients
    return Bins(intensity, sem, signal, spread, norm, count, std, sem, norm_squares)


def _raise_small_counts(count: np.ndarray, entries: np.ndarray, iterations: int) -> None:
    """pyFAI's sigma_clip says 3 for 1 or 2 pixels, unless its last iteration rejected one."""
    is_small = (count > 0) & (count < 3)
    if (entries - count >= iterations)[is_small].any():
        raise NotReproduced("sigma_clip left fewer than 3 pixels of a bin")
    count[is_small] = 3


def _own_variance(given: Any, frame: np.ndarray) -> np.ndarray:
    """Empty if it is Poisson's, which is far quicker. pyFAI passes that for most cakes."""
    variance = _pixel_array("variance", given, frame.size).astype(np.float32, copy=False)
    for first in range(0, frame.size, CACHED_PIXELS):
        part = slice(first, first + CACHED_PIXELS)
        counts = frame[part].astype(np.float32)
        if not np.array_equal(variance[part], np.maximum(counts, ONES[: counts.size], out=counts)):
            return variance
    return NO_VARIANCE


def _counts_full_uint32(frame: np.ndarray, dummy: tuple[float, float] | None) -> bool:
    """2^32 - 1 is a count to pyFAI unless it is the dummy, and to our engines only as a float."""
    if frame.dtype != np.uint32 or (dummy and not _differs(FULL_UINT32, *dummy)):
        return False
    return frame.max() == 2**32 - 1
