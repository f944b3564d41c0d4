"""A geometry in any of the forms that a caller may have it in."""

import enum
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from ringsum import _core
from ringsum._errors import InputError
from ringsum._keywords import Path, absolute, is_path


class HasConfig(Protocol):
    """A pyFAI integrator or geometry."""

    def get_config(self) -> dict[str, Any]: ...


class HasDict(Protocol):
    """pyFAI's PoniFile."""

    def as_dict(self) -> dict[str, Any]: ...


GeometryLike = Path | Mapping[str, Any] | HasConfig | HasDict


class DetectorFacts(NamedTuple):
    pixel1: float
    pixel2: float
    shape: tuple[int, int] | None
    max_shape: tuple[int, int] | None  # before binning
    dummy: tuple[float, float] | None  # pyFAI's, with its tolerance
    dark: np.ndarray | None  # of a detector file
    flat: np.ndarray | None
    poni: str


def detector_poni(name: str, config: Mapping[str, Any]) -> str:
    """A geometry that serves to ask about a detector: far enough for pixels in any unit."""
    position = dict.fromkeys(("poni1", "poni2", "rot1", "rot2", "rot3"), 0) | {"dist": 1e9}
    return json.dumps({**position, "detector": name, "detector_config": config}, default=_plain)


def detector_facts(poni: str) -> DetectorFacts:
    return DetectorFacts(*_core.detector_facts(poni))


def _file_facts(detector: Any) -> DetectorFacts | None:
    """Of the file that a pyFAI detector was read from."""
    if not (path := detector.get_config().get("filename")):
        return None
    return detector_facts(detector_poni("NexusDetector", {"filename": path}))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "as_dict"):
        return value.as_dict()
    raise TypeError(f"a geometry cannot hold a {type(value).__name__}")


def _refuse_own_corners(detector: Any) -> None:
    """set_pixel_corners leaves no trace in a detector's configuration."""
    if getattr(detector, "uniform_pixel", True) or not type(detector).uniform_pixel:
        return
    if not {"splinefile", "splineFile", "filename"} & detector.get_config().keys():
        raise InputError(
            "the pyFAI detector has pixel corners of its own; write it to a file with "
            "detector.save, and make the detector from that file"
        )


def has_own_dummy(detector: Any) -> bool:
    """A dummy value that was set on a pyFAI detector leaves no trace there either."""
    if not hasattr(detector, "DUMMY"):
        return False
    if (facts := _file_facts(detector)) and facts.dummy:
        return (detector.dummy, detector.delta_dummy or 0) != facts.dummy
    return (detector.dummy, detector.delta_dummy) != (detector.DUMMY, detector.DELTA_DUMMY)


def geometry_settings(poni: Any) -> dict[str, Any]:
    if isinstance(poni, str) and "\n" in poni:
        return {"poni": "", "geometry": poni}
    if is_path(poni):
        return {"poni": absolute(poni), "geometry": None}
    if hasattr(poni, "get_config"):
        _refuse_own_corners(getattr(poni, "detector", None))
        poni = poni.get_config()
    elif hasattr(poni, "as_dict"):
        poni = poni.as_dict()
    if not isinstance(poni, Mapping):
        raise TypeError(
            f"the geometry is a PONI file, a dict or a pyFAI integrator, not {type(poni).__name__}"
        )
    return {"poni": "", "geometry": json.dumps(dict(poni), default=_plain)}


def cancel_file_images(images: dict[str, Any], facts: DetectorFacts) -> dict[str, Any]:
    """A detector file's dark and flat apply unless replaced, so None is not enough to drop them."""
    neutral = {
        role: np.full_like(files, level)
        for role, files, level in (("dark", facts.dark, 0), ("flat", facts.flat, 1))
        if files is not None and images[role] is None
    }
    return images | neutral


def attached_images(poni: Any) -> dict[str, Any]:
    """The mask, dark and flat that a pyFAI integrator applies when a call gives none."""
    detector: Any = getattr(poni, "detector", None)
    if not hasattr(detector, "calc_mask"):
        return {}
    images = {"dark": detector.darkcurrent, "flat": detector.flatfield}
    if facts := _file_facts(detector):
        images = cancel_file_images(images, facts)
    if not np.array_equal(detector.mask, detector.calc_mask()):
        images["mask"] = detector.mask
    return {role: image for role, image in images.items() if image is not None}


def is_complete(poni_text: str) -> bool:
    """Otherwise it is JSON that stands for a .geom or a goniometer's file."""
    return not poni_text.startswith("{")


def as_dict(poni_text: str) -> dict[str, Any]:
    """From the core's own PONI text to the keys of pyFAI's get_config."""
    if not is_complete(poni_text):
        raise InputError("a .geom or a goniometer's file has no PONI values: give it to Integrator")
    pairs = (line.split(": ", 1) for line in poni_text.strip().split("\n"))
    lines = {key.lower(): value for key, value in pairs}
    numbers = ["poni_version", "poni1", "poni2", "rot1", "rot2", "rot3", "wavelength"]
    fields: dict[str, Any] = {key: float(lines[key]) for key in numbers if key in lines}
    fields["dist"] = float(lines["distance"])
    fields["detector"] = lines["detector"]
    fields["detector_config"] = json.loads(lines["detector_config"])
    if "parallax" in lines:
        fields["parallax"] = True
    return fields
