"""What `filename=` writes: text for a pattern, EDF for a cake."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from ringsum.pyfai._results import Integrate1dResult, Integrate2dResult

EDF_HEADER_BLOCK = 512
RECORDED = (
    "has_mask_applied",
    "has_dark_correction",
    "has_flat_correction",
    "polarization_factor",
    "normalization_factor",
)


def write_pattern(path: str | os.PathLike[str], result: Integrate1dResult) -> None:
    record = {name: getattr(result, name) for name in ("poni", *RECORDED, "metadata")}
    names = [result.unit, "I", "sigma"][: len(result)]
    heading = f"{json.dumps(record, indent=1, default=str)}\n{'  '.join(names)}"
    np.savetxt(Path(path), np.column_stack(result), fmt="%14.6e", delimiter="  ", header=heading)


def write_cake(path: str | os.PathLike[str], result: Integrate2dResult) -> None:
    """The errors, if any, are a second frame."""
    record = {name: getattr(result, name) for name in RECORDED}
    for unit, axis in zip(result.unit, (result.radial, result.azimuthal), strict=True):
        record |= {f"{unit}_min": axis[0], f"{unit}_max": axis[-1]}
    record |= result.metadata or {}
    images = [image for image in (result.intensity, result.sigma) if image is not None]
    frames = (edf_frame(number, image, record) for number, image in enumerate(images))
    Path(path).write_bytes(b"".join(frames))


def edf_frame(number: int, image: np.ndarray, record: dict[str, Any]) -> bytes:
    content = image.astype("<f4").tobytes()
    keys = {
        "EDF_DataBlockID": f"{number}.Image.Psd",
        "EDF_BinarySize": len(content),
        "ByteOrder": "LowByteFirst",
        "DataType": "FloatValue",
        "Dim_1": image.shape[1],
        "Dim_2": image.shape[0],
        "Size": len(content),
    }
    # Metadata is often the header of the frame that was integrated, whose layout is not this one's.
    reserved = ("edf_", "dim_", "size", "byteorder", "datatype", "compression", "headerid")
    keys |= {key: text for key, text in record.items() if not str(key).lower().startswith(reserved)}
    lines = [f"{escape(key).replace('=', '_')} = {escape(text)} ;\n" for key, text in keys.items()]
    header = ("{\n" + "".join(lines)).encode("ascii", "backslashreplace")
    return header + b" " * (-(len(header) + 2) % EDF_HEADER_BLOCK) + b"}\n" + content


def escape(value: object) -> str:
    """EDF's own escapes for the characters that would end a value or the header."""
    escapes = {"\\": "\\\\", "{": "\\(", "}": "\\)", ";": "\\:", "\n": "\\l", "\r": "\\r"}
    return "".join(escapes.get(character, character) for character in str(value))
