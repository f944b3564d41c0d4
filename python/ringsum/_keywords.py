"""The keywords of an Integrator and its calls, and their way into the core's settings."""

import difflib
import math
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from ringsum import _core
from ringsum._errors import InputError
from ringsum._listener import Progress

Path = str | bytes | os.PathLike[str]
ImageLike = Path | ArrayLike
Pair = Sequence[float]


class CallKeywords(TypedDict, total=False):
    """What each call can set, and an Integrator can hold defaults for."""

    frames: slice | range | None
    sum: int
    monitor: str | ArrayLike | None
    normalization: float
    map: Sequence[int] | None
    snake: bool
    channel: str | int | None
    progress: Progress


class Keywords(CallKeywords, total=False):
    config: Path | None
    flip_rows: bool
    bins: int
    unit: str | None
    split: Literal["none", "bbox", "full"]
    azimuthal_bins: int | None
    with_1d: bool
    radial_range: Pair | None
    azimuth_range: Pair | None
    centre_sectors: bool
    mask: ImageLike | Sequence[ImageLike] | None
    flip_mask: bool
    invert_mask: bool
    file_mask: bool
    detector_gaps: bool
    dark: ImageLike | Sequence[ImageLike] | None
    flat: ImageLike | Sequence[ImageLike] | None
    absorption: ImageLike | None
    solid_angle: bool
    polarization: float | None
    polarization_offset: float
    dummy: float | None
    dummy_tolerance: float
    overloads: Literal["flag", "skip", "keep"]
    trust: str | Sequence[str]
    like_pyfai: bool
    errors: Literal["none", "poisson", "azimuthal", "hybrid", "variance"] | None
    variance: ImageLike | None
    sigma_clip: float | None
    clip_iterations: int
    percentile: Pair | None
    empty: float
    device: str | Sequence[str]
    threads: int | None
    kernel: str | None


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def absolute(path: Path) -> str:
    """Nothing is tidied, since the text may be a pattern or hold a path inside the file."""
    name = os.fsdecode(path)
    if not name:
        raise ValueError("the file's name is empty")
    is_url = name.startswith(("silx:", "fabio:")) and not os.path.exists(name)
    return name if is_url else os.path.join(os.getcwd(), name)


def _whole(value: Any, limit: int = 2**62) -> int:
    number = operator.index(value)
    if abs(number) >= limit:
        raise ValueError("it is out of range")
    return number


def _small_whole(value: Any) -> int:
    return _whole(value, 2**31)


def _real(value: Any) -> float:
    if isinstance(value, str | bytes | bool):
        raise TypeError("it must be a number")
    return float(value)


def truth(value: Any) -> bool:
    if value not in (True, False):
        raise TypeError("it must be True or False")
    return bool(value)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("it must be a string")
    return value


def _pair_of(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def pair(value: Any) -> tuple[Any, Any]:
        if len(value) != 2:
            raise ValueError("it must be two numbers")
        return convert(value[0]), convert(value[1])

    return pair


def _choice(names: list[str]) -> Callable[[Any], int]:
    def place(value: Any) -> int:
        if value not in names:
            raise ValueError(f"choose from {', '.join(names)}")
        return names.index(value)

    return place


def _optional(convert: Callable[[Any], Any], absent: Any = None) -> Callable[[Any], Any]:
    return lambda value: absent if value is None else convert(value)


def _threads(value: Any) -> int:
    if _small_whole(value) < 1:
        raise ValueError("it must be 1 or more, or None for the cores allowed")
    return int(value)


def _names(value: Any) -> list[str]:
    names = value.split(",") if isinstance(value, str) else value
    return [_text(name).strip() for name in names]


def _slice(value: Any) -> tuple[int, int | None, int]:
    if not isinstance(value, slice | range):
        raise TypeError("it must be a slice or a range")
    if isinstance(value, range) and min(value.start, value.stop) < 0:
        raise ValueError("only a slice counts from the end")
    start = _optional(_whole, 0)(value.start)
    return start, _optional(_whole)(value.stop), _optional(_whole, 1)(value.step)


def _monitor(value: Any) -> Any:
    if isinstance(value, str):
        return absolute(value) if "::" in value else value
    values = np.ma.filled(np.ma.array(value, np.float64, copy=True), math.nan)
    if values.size == 0:
        raise ValueError("it has no values")
    return values


_CALL: dict[str, Callable[[Any], Any]] = {
    "frames": _optional(_slice),
    "sum": _whole,
    "monitor": _optional(_monitor, ""),
    "normalization": _real,
    "map": _optional(_pair_of(_whole)),
    "snake": truth,
    "channel": _optional(str),
    "progress": lambda value: value,
}

_OUTPUT: dict[str, Callable[[Any], Any]] = {
    "output": _optional(absolute),
    "overwrite": truth,
    "resume": truth,
    "compression": _choice(_core.compressions),
}

_FIXED: dict[str, Callable[[Any], Any]] = {
    "config": _optional(absolute, ""),
    "bins": _whole,
    "unit": _optional(_text, ""),
    "split": _choice(_core.splits),
    "azimuthal_bins": _optional(_whole, 0),
    "errors": _optional(_choice(_core.error_models), 0),
    "clip_iterations": _small_whole,
    "overloads": _choice(_core.overloads),
    "trust": _optional(_names, []),
    "device": _names,
    "threads": _optional(_threads, 0),
    "kernel": _optional(_text, ""),
    **dict.fromkeys(["flip_rows", "with_1d", "centre_sectors"], truth),
    **dict.fromkeys(["flip_mask", "invert_mask", "like_pyfai"], truth),
    **dict.fromkeys(["file_mask", "detector_gaps", "solid_angle"], truth),
    **dict.fromkeys(["radial_range", "azimuth_range", "percentile"], _optional(_pair_of(_real))),
    **dict.fromkeys(["polarization", "dummy", "sigma_clip"], _optional(_real)),
    **dict.fromkeys(["polarization_offset", "dummy_tolerance", "empty"], _real),
}

_IMAGE_LISTS = ("mask", "dark", "flat")
_IMAGES = (*_IMAGE_LISTS, "absorption", "variance")


def _converted(name: str, value: Any, convert: Callable[[Any], Any]) -> Any:
    try:
        return convert(value)
    except (TypeError, ValueError) as error:
        shown = repr(value) if len(repr(value)) < 60 else f"this {type(value).__name__}"
        kind = TypeError if isinstance(error, TypeError) else InputError
        raise kind(f"`{name}` cannot be {shown}: {error}") from None


def _refuse(name: str, known: Sequence[str]) -> TypeError:
    if name in _FIXED or name in _IMAGES:
        return TypeError(f"`{name}` is set for a whole Integrator; `replace` makes another")
    nearest = difflib.get_close_matches(name, known, n=1)
    advice = f"; did you mean `{nearest[0]}`?" if nearest else ""
    return TypeError(f"there is no keyword `{name}`{advice}")


def call_settings(keywords: Mapping[str, Any]) -> dict[str, Any]:
    for name in keywords.keys() - _CALL.keys():
        raise _refuse(name, list(_CALL))
    return {name: _converted(name, value, _CALL[name]) for name, value in keywords.items()}


def output_settings(**keywords: Any) -> dict[str, Any]:
    return {name: _converted(name, value, _OUTPUT[name]) for name, value in keywords.items()}


def _pixels(value: Any, is_mask: bool) -> np.ndarray:
    image = np.asanyarray(value)
    if image.ndim != 2 or image.size == 0 or image.dtype.kind not in "biuf":
        raise ValueError(f"it must be a 2D array of numbers, not {image.dtype} {image.shape}")
    if is_mask:
        return np.ascontiguousarray(np.ma.filled(image != 0, True)).view(np.uint8)
    return np.ascontiguousarray(np.ma.filled(image.astype(np.float32, copy=False), math.nan))


def _several(value: Any) -> Sequence[Any]:
    """Tells a list of images from one image that is written as a list of rows."""
    if isinstance(value, list | tuple) and all(is_path(v) or np.ndim(v) == 2 for v in value):
        return value
    return [value]


def _set_images(settings: dict[str, Any], role: str, value: Any) -> None:
    held = settings.setdefault("masks_in_memory" if role == "mask" else "images_in_memory", {})
    images = [] if value is None else _several(value) if role in _IMAGE_LISTS else [value]
    for name in [name for name in held if name.startswith(f"<mean {role} ")]:
        del held[name]
    names = []
    for number, image in enumerate(images):
        if is_path(image):
            names.append(_converted(role, image, absolute))
            held.pop(names[-1], None)  # a file that is named again is read again
        else:
            # The core records a name of this form as it is, and not as a file's.
            names.append(f"<array {role} {number}>")
            held[names[-1]] = _converted(role, image, lambda v: _pixels(v, role == "mask"))
    settings[role] = names if role in _IMAGE_LISTS else "".join(names)


def apply_keywords(
    keywords: Mapping[str, Any], settings: dict[str, Any], call_defaults: dict[str, Any]
) -> None:
    """Sorts an Integrator's keywords into the core's settings and the defaults for its calls."""
    for name, value in keywords.items():
        if name in _CALL:
            call_defaults[name] = _converted(name, value, _CALL[name])
        elif name in _FIXED:
            settings[name] = _converted(name, value, _FIXED[name])
        elif name in _IMAGES:
            _set_images(settings, name, value)
        else:
            raise _refuse(name, [*_CALL, *_FIXED, *_IMAGES])
    named = {name for role in _IMAGE_LISTS for name in settings.get(role, [])}
    named |= {settings.get(role) for role in _IMAGES if role not in _IMAGE_LISTS}
    for key in settings.keys() & {"masks_in_memory", "images_in_memory"}:
        kept = [name for name in settings[key] if name in named or name.startswith("<mean ")]
        settings[key] = {name: settings[key][name] for name in kept}


def flags_of(keywords: Mapping[str, Any]) -> set[str]:
    """The flags that the keywords stand for, which a configuration file must leave alone."""
    flags = {name.replace("_", "-") for name in keywords}
    flags -= {name for name in ("config", "unit") if keywords.get(name) is None}
    if "solid-angle" in flags:
        flags.add("no-solid-angle")
    return flags
