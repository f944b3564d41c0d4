from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringsum._frames import Frames
from ringsum._listener import Listener

version: str
libhdf5_major: int

class Integrator:
    def __init__(
        self, settings: dict[str, Any], flags_given: Iterable[str], listener: Listener, /
    ) -> None: ...
    def settings(self) -> dict[str, Any]: ...
    def detector(self) -> dict[str, Any] | None: ...
    def integrate(
        self, input: list[str] | Frames, settings: dict[str, Any], listener: Listener, /
    ) -> dict[str, Any]: ...
    def row_sizes(self) -> tuple[int, int]: ...

class Summer:
    def __init__(
        self, integrator: Integrator, settings: dict[str, Any], rows: int, columns: int, /
    ) -> None: ...
    def sum(self, input: Frames, variances: NDArray[np.float32], /) -> NDArray[np.float64]: ...

def describe_inputs(inputs: list[str], settings: dict[str, Any], /) -> str: ...
def devices_report() -> str: ...
def image(
    input: list[str] | Frames,
    settings: dict[str, Any],
    stat: str | None,
    hot: float | None,
    listener: Listener,
    /,
) -> tuple[NDArray[Any], int, int, list[tuple[Any, ...]]]: ...
def export(
    settings: dict[str, Any], held: dict[str, Any] | None, /
) -> tuple[list[str], list[str], list[str], int]: ...
def option_table() -> list[tuple[Any, ...]]: ...
def source_is_file(source: str, /) -> bool: ...
def wait_for_starting_gpus() -> None: ...
def yield_to_other_filters(yields: bool, /) -> None: ...
def needs_other_reader(file: str, path: str, /) -> bool: ...
def detector_facts(poni: str, /) -> tuple[Any, ...]: ...
def poni_states(path: str, key: str, /) -> bool: ...
def gap_mask(poni: str, /) -> NDArray[np.uint8] | None: ...
def locate_pixels(
    poni: str, rows: int, columns: int, what: str, outer_edge: bool, /
) -> NDArray[np.float64]: ...
def read_mask(file: str, /) -> NDArray[np.uint8]: ...

sums_per_bin: int

class CsrPlan:
    def __init__(
        self,
        indptr: NDArray[np.int32],
        indices: NDArray[np.int32],
        weights: NDArray[np.float32],
        norm: NDArray[np.float32],
        dark: NDArray[np.float32],
        settings: object,
        /,
    ) -> None: ...
    def integrate_columns(
        self,
        pixels: NDArray[np.uint8],
        pixel_type: int,
        exposure: float,
        empty: float,
        sums: NDArray[np.float64],
        quotients: NDArray[np.float32],
        /,
    ) -> int: ...
    def integrate(
        self,
        pixels: NDArray[np.uint8],
        pixel_type: int,
        variance: NDArray[np.float32],
        exposure: float,
        empty: float,
        sums: NDArray[np.float64],
        quotients: NDArray[np.float32],
        /,
    ) -> int: ...

class Hdf5Group:
    def __init__(self, file: str, group: str, /) -> None: ...
    def close(self) -> None: ...
    def shape(self, dataset: str, /) -> list[int] | None: ...
    def texts(self, dataset: str, /) -> list[str]: ...
    def members(self, group: str, /) -> list[str]: ...
    def attribute(self, path: str, name: str, /) -> list[str]: ...
    def read_into(
        self, out: NDArray[Any], dataset: str, first_row: int, step: int, first_bin: int, /
    ) -> None: ...

class ScanJobs:
    def __init__(
        self,
        integrator: Integrator,
        inputs: list[str],
        settings: dict[str, Any],
        listener: Listener,
        /,
    ) -> None: ...
    def __len__(self) -> int: ...
    def next(self, listener: Listener, /) -> dict[str, Any] | None: ...

class LiveRun:
    def run(
        self,
        integrator: Integrator,
        inputs: list[str],
        settings: dict[str, Any],
        live_settings: dict[str, Any],
        events: Listener,
        /,
    ) -> str: ...
    def stop(self) -> None: ...
