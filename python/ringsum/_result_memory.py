"""Results that the core has just made."""

import os
import pathlib
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ringsum import _result_file
from ringsum._buffers import Buffer
from ringsum._card_array import CardArray
from ringsum._errors import FrameWarning, InputError, reword, warn
from ringsum._origins import Map, MapAxis, Motor, Origins, Scan
from ringsum._result import Axis, Reduction, Result, Unread, count_flagged, status_words

MOST_FAILURES_TOLD = 5


@dataclass
class InText(Unread):
    output: str

    def load(self) -> NoReturn:
        raise InputError(f"the result went to {self.output} as text, which is not read back")

    def read(self, rows: range, bins: slice) -> NoReturn:
        self.load()


def _axis(*fields: Any) -> Axis:
    axis = Axis(*fields)
    return axis if axis.sectors is None else axis._replace(sectors=axis.sectors.reshape(-1, 2))


def _origins(fields: dict[str, Any]) -> Origins:
    origins = Origins(
        status=fields["row_status"],
        frames_used=fields["frames_used"],
        scan=fields["scan"],
        point=fields["point"],
        time=fields["time"],
        scans=[Scan(*scan) for scan in fields["scans"]],
        motors={name: Motor(*motor) for name, *motor in fields["motors"]},
    )
    if fields["map"] is not None:
        slow, fast = (MapAxis(*axis) for axis in fields["map"][:2])
        origins.map = Map((slow, fast), fields["map"][2].reshape(-1, len(fast.values)))
    return origins


def _in_memory(
    fields: dict[str, Any], leading: tuple[int, ...] | None, buffers: dict[str, Buffer]
) -> Result:
    origins = _origins(fields)
    are_sums = len(origins.status) != len(fields["status"])
    if leading is not None and not are_sums:
        origins.leading = leading

    def shaped(table: np.ndarray | None, row: tuple[int, ...], buffer: Any) -> np.ndarray | None:
        if origins.map is not None and not origins.map.is_by_sizes:
            table = table if buffer is None else np.asarray(buffer)
            return None if table is None else origins.map.place(table.reshape(-1, *row), np.nan)
        front = origins.leading if origins.map is None else origins.map.rows.shape
        if table is not None:
            return table.reshape(*front, *row)
        return buffer.given if isinstance(buffer, CardArray) else buffer

    def per_frame(values: np.ndarray) -> np.ndarray:
        is_flat = are_sums or not (origins.map.is_by_sizes if origins.map else origins.leading)
        return values if is_flat else origins.arranged(values, 0)

    reductions = {}
    for name, axes, intensity, sigma in fields["reductions"]:
        reductions[name] = own = Reduction(tuple(_axis(*axis) for axis in axes), {})
        given = {} if name else buffers
        own.arrays["intensity"] = shaped(intensity, own.shape, given.get("out"))
        own.arrays["sigma"] = shaped(sigma, own.shape, given.get("out_sigma"))
    return Result(
        wavelength=fields["wavelength"],
        status=per_frame(fields["status"]),
        _reductions=reductions,
        _origins=origins,
        _counts={name: per_frame(fields[name]) for name in ("invalid_pixels", "overloads")},
    )


def _in_text(fields: dict[str, Any], output: str) -> Result:
    unread = InText(output)
    reductions = {
        name: Reduction(tuple(_axis(*a) for a in axes), {"intensity": unread, "sigma": unread})
        for name, axes, *_ in fields["reductions"]
    }
    return Result(
        wavelength=fields["wavelength"],
        status=fields["status"],
        path=pathlib.Path(output),
        _reductions=reductions,
        _origins=_origins(fields),
        _counts={"invalid_pixels": unread, "overloads": unread},
    )


def is_nexus(output: str) -> bool:
    return os.path.splitext(output)[1].lower() in (".h5", ".hdf5", ".nxs")


def from_core(
    fields: dict[str, Any],
    output: str | None,
    leading: tuple[int, ...] | None = None,
    buffers: dict[str, Buffer] | None = None,
) -> Result:
    """`leading` are the axes in front of the frames', if all were taken. Warns of lost frames."""
    if output is None:
        result = _in_memory(fields, leading, buffers or {})
    elif is_nexus(output):
        result = _result_file.load(output, lazily=True)
    else:
        result = _in_text(fields, output)
    add_summary(result, fields)
    warn_of_failures(result)
    return result


def add_summary(result: Result, fields: dict[str, Any]) -> None:
    result.failures = [describe_failure(*failure) for failure in fields["failures"]]
    result.devices, result.device_reason = fields["devices"], reword(fields["device_reason"])
    result.seconds = fields["seconds"]


def describe_failure(status: int, cause: str, file: str, dataset: str, *ends: int) -> str:
    first, last, first_index, last_index = ends
    frames = f"frame {first}" if first == last else f"frames {first} to {last}"
    if file:
        indices = f"index {first_index}" if first == last else f"{first_index} to {last_index}"
        frames += f" ({indices} of {file}{'::' if dataset else ''}{dataset})"
    return f"{frames}: {status_words(status)}, as {reword(cause)}"


def warn_of_failures(result: Result, heading: str = "") -> None:
    if not result.status.any():
        return
    told = result.failures[:MOST_FAILURES_TOLD] or count_flagged(result.status)
    if len(told) < len(result.failures):
        told.append("Result.failures lists the rest")
    counts = f"{np.count_nonzero(result.status)} of {result.status.size}"
    warn(f"{heading}{counts} frames were not integrated: {'; '.join(told)}", FrameWarning)
