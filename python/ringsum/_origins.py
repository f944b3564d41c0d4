"""Where the rows of a result came from, and where they go in a map."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Scan(NamedTuple):
    name: str
    number: int  # -1 if the input gives it none
    title: str


class Motor(NamedTuple):
    """A motor or a counter. Either array is None if the result has none."""

    units: str
    values: NDArray[np.float64] | None  # for each row
    standing: NDArray[np.float64] | None  # for each scan


class MapAxis(NamedTuple):
    name: str  # a motor, "scan" or "point"; empty in a map by sizes
    units: str
    values: NDArray[np.float64]


class Map(NamedTuple):
    axes: tuple[MapAxis, MapAxis]  # slow, fast
    rows: NDArray[np.int64]  # at each point; -1 where there is none

    @classmethod
    def by_sizes(cls, shape: tuple[int, ...], snake: bool = False) -> "Map":
        slow, fast = (MapAxis("", "", np.arange(size, dtype=np.float64)) for size in shape)
        return cls((slow, fast), _turned(np.arange(shape[0] * shape[1]), shape, snake))

    @property
    def is_by_sizes(self) -> bool:
        return not self.axes[0].name

    def place(self, values: np.ndarray, fill: Any) -> np.ndarray:
        """From rows in the order taken to (slow, fast, ...), in new memory."""
        placed = values[self.rows] if len(values) else np.empty(self.rows.shape, values.dtype)
        placed[self.rows < 0] = fill
        return placed

    def place_results(self, values: np.ndarray) -> np.ndarray:
        """The same, but a map by sizes takes over the memory of `values`."""
        if not self.is_by_sizes:
            return self.place(values, np.nan)
        is_snake = len(self.rows) > 1 and self.rows[1, 0] > self.rows[1, -1]
        return _turned(values, self.rows.shape, is_snake)


def _turned(values: np.ndarray, shape: tuple[int, ...], snake: bool) -> np.ndarray:
    lines = values.reshape(*shape, *values.shape[1:])
    for line in lines[1::2] if snake else ():
        line[:] = line[::-1]
    return lines


@dataclass(kw_only=True)
class Origins:
    """Each array has a value for each row, in the order taken. Older files lack some."""

    status: NDArray[np.uint8]
    frames_used: NDArray[np.int32]
    scan: NDArray[np.int32] | None
    point: NDArray[np.int64] | None
    time: NDArray[np.float64] | None
    scans: list[Scan]
    motors: dict[str, Motor]
    map: Map | None = None
    leading: tuple[int, ...] = (-1,)  # the axes in front of a row's, if there is no map

    def arranged(self, values: np.ndarray | None, fill: Any) -> Any:
        """As the result's rows are."""
        if values is None:
            return None
        return values.reshape(self.leading) if self.map is None else self.map.place(values, fill)

    def scan_numbers(self) -> NDArray[np.int64] | None:
        """If the input does not number every scan, they count from 0."""
        numbers = np.array([scan.number for scan in self.scans], np.int64)
        if self.scan is None:
            return None
        return (numbers if (numbers >= 0).all() else np.arange(len(numbers)))[self.scan]

    def motor_values(self, name: str) -> NDArray[np.float64]:
        _, values, standing = self.motors[name]
        if values is not None:
            return values
        assert standing is not None and self.scan is not None
        return standing[self.scan]


class Motors(Mapping[str, NDArray[np.float64]]):
    """Makes each array when it is asked for: a long series may have hundreds of standing motors."""

    def __init__(self, names: Mapping[str, object], values: Callable[[str], Any]) -> None:
        self._names, self._values = names, values

    def __getitem__(self, name: str) -> NDArray[np.float64]:
        return self._values(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<motors and counters: {', '.join(self)}>"
