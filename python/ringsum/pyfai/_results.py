"""Results that unpack and read as pyFAI's do."""

from __future__ import annotations

import copy
import threading
import weakref
from collections.abc import Callable
from typing import Any, Self

import numpy as np

import ringsum
from ringsum import InputError, Sums
from ringsum.pyfai._arguments import ErrorModel, Method
from ringsum.pyfai.units import Unit


def find_sums(
    integrator: ringsum.Integrator,
    frame: np.ndarray,
    factor: float,
    variance: np.ndarray | None = None,
) -> Sums:
    raw = integrator.sums(frame, variance=variance)
    scaled = (raw.normalization * factor, raw.normalization2 * factor**2)
    return Sums(raw.signal, raw.variance, *scaled, raw.count)


def divide(above: np.ndarray, below: np.ndarray, empty: float) -> np.ndarray:
    quotient = np.full(above.shape, empty, np.float32)
    return np.divide(above, below, out=quotient, where=below != 0, casting="same_kind")


class LateSums:
    """The sums of a call, worked out if they are read: the fast kernels do not make them.

    A list of results must not keep every frame and plan alive. So only a thread's latest call
    holds on to them, and earlier ones reach them for as long as something else does.
    """

    _latest = threading.local()

    def __init__(
        self,
        integrator: ringsum.Integrator,
        frame: np.ndarray,
        factor: float,
        intensity: np.ndarray,
    ) -> None:
        self._held: object = (integrator, frame)
        self._integrator, self._frame = weakref.ref(integrator), weak_view(frame)
        self._factor, self._intensity = factor, intensity.copy()
        if previous := getattr(self._latest, "call", lambda: None)():
            previous._held = None
        self._latest.call = weakref.ref(self)

    def __call__(self) -> Sums:
        integrator, frame = self._integrator(), self._frame()
        if integrator is None or frame is None:
            raise lost_sums("is gone")
        again = integrator.integrate(frame, normalization=abs(self._factor), progress=False)
        # A GPU's last bit can vary from run to run.
        if not np.allclose(again.intensity, self._intensity, rtol=2e-7, atol=0, equal_nan=True):
            raise lost_sums("has changed")
        return find_sums(integrator, frame, self._factor)


def weak_view(frame: np.ndarray) -> Callable[[], np.ndarray | None]:
    """A weak reference by which `stack[3]` lives as long as `stack`."""
    stack = frame.base
    if not isinstance(stack, np.ndarray) or not stack.flags.c_contiguous:
        return weakref.ref(frame)
    shape, dtype, strides = frame.shape, frame.dtype, frame.strides
    offset, owner = frame.ctypes.data - stack.ctypes.data, weakref.ref(stack)

    def view() -> np.ndarray | None:
        memory = owner()
        return None if memory is None else np.ndarray(shape, dtype, memory, offset, strides)

    return view


def lost_sums(cause: str) -> InputError:
    return InputError(
        f"count, std and the sums are worked out when first read, and this result's frame {cause}: "
        "read one of them before the next call"
    )


class IntegrateResult(tuple[np.ndarray, ...]):
    intensity: np.ndarray
    sigma: np.ndarray | None
    radial: np.ndarray
    method: Method
    method_called: str
    compute_engine: str
    error_model: ErrorModel
    dummy: float  # what empty bins hold
    normalization_factor: float
    polarization_factor: Any
    has_mask_applied: str | bool
    has_dark_correction: str | bool
    has_flat_correction: str | bool
    has_solidangle_correction: bool
    metadata: Any
    poni: dict[str, Any]
    weighted_average = True
    _sums: Sums | Callable[[], Sums] | None

    def __new__(cls, columns: tuple[np.ndarray, ...], attributes: dict[str, Any]) -> Self:
        result = super().__new__(cls, columns)
        vars(result).update(attributes)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        known = self._sums if isinstance(self._sums, Sums) else None
        return type(self), (tuple(self), vars(self) | {"_sums": known})

    def __copy__(self) -> Self:
        return type(self)(tuple(self), vars(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if isinstance(self._sums, LateSums):
            memo[id(self._sums)] = self._sums
        return type(self)(*copy.deepcopy((tuple(self), vars(self)), memo))

    def __add__(self, other: object) -> Self:
        return copy.deepcopy(self)._combine(other, 1)

    def __sub__(self, other: object) -> Self:
        return copy.deepcopy(self)._combine(other, -1)

    def __iadd__(self, other: object) -> Self:
        return self._combine(other, 1)

    def __isub__(self, other: object) -> Self:
        return self._combine(other, -1)

    def _combine(self, other: Any, sign: int) -> Self:
        """Adds or subtracts the signal of a result with the same bins and normalisation."""
        if type(other) is not type(self):
            raise TypeError(f"cannot combine a {type(self).__name__} and a {type(other).__name__}")
        for name in ("unit", "error_model"):
            if getattr(self, name) != getattr(other, name):
                raise TypeError(f"cannot combine results whose {name} differs")
        for name in ("radial", "azimuthal", "sum_normalization"):
            own, others = getattr(self, name, 0), getattr(other, name, 0)
            if np.shape(own) != np.shape(others) or not np.allclose(own, others):
                raise TypeError(f"cannot combine results whose {name} differs")
        ours, theirs = self._summed(), other._summed()
        self._sums = sums = ours._replace(
            signal=ours.signal + sign * theirs.signal, variance=ours.variance + theirs.variance
        )
        self.intensity[...] = divide(sums.signal, sums.normalization, self.dummy)
        if self.sigma is not None:
            self.sigma[...] = divide(np.sqrt(sums.variance), sums.normalization, self.dummy)
        return self

    def _summed(self) -> Sums:
        if self._sums is None:
            raise lost_sums("is gone")
        if not isinstance(self._sums, Sums):
            self._sums = self._sums()
        return self._sums

    @property
    def sem(self) -> np.ndarray | None:
        return self.sigma

    @property
    def std(self) -> np.ndarray | None:
        if self.sigma is None:
            return None
        sums = self._summed()
        return divide(np.sqrt(sums.variance), np.sqrt(sums.normalization2), self.dummy)

    @property
    def sum_signal(self) -> np.ndarray:
        return self._summed().signal

    sum = sum_signal

    @property
    def sum_variance(self) -> np.ndarray | None:
        return None if self.sigma is None else self._summed().variance

    @property
    def sum_normalization(self) -> np.ndarray:
        return self._summed().normalization

    @property
    def sum_normalization2(self) -> np.ndarray:
        return self._summed().normalization2

    @property
    def count(self) -> np.ndarray:  # type: ignore[override]
        if self.method_called == "medfilt1d_ng" and self.method.split != "no":
            raise InputError("the count of medfilt1d_ng is known only without pixel splitting")
        return self._summed().count


class Integrate1dResult(IntegrateResult):
    """(radial, intensity), and sigma if there is an error model."""

    unit: Unit


class Integrate2dResult(IntegrateResult):
    """(intensity, radial, azimuthal), and sigma if there is an error model."""

    unit: tuple[Unit, Unit]
    azimuthal: np.ndarray

    @property
    def radial_unit(self) -> Unit:
        return self.unit[0]

    @property
    def azimuthal_unit(self) -> Unit:
        return self.unit[1]
