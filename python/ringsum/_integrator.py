"""The Integrator."""

import collections
import functools
import operator
import os
import uuid
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ringsum import _buffers, _core, _frames, _geometry, _keywords, _result_memory
from ringsum._card_array import CardArray, share_memory
from ringsum._errors import InputError
from ringsum._foreign import on_host, taken
from ringsum._geometry import GeometryLike
from ringsum._keywords import CallKeywords, FileKeywords, Keywords, Path
from ringsum._listener import Listener
from ringsum._live import Live
from ringsum._result import Result
from ringsum._scans import ScanResults

# A pool sends the integrator anew with every task. These let a worker keep its plan between tasks.
_alive: "weakref.WeakValueDictionary[str, Integrator]" = weakref.WeakValueDictionary()
_last_unpickled: "collections.deque[Integrator]" = collections.deque(maxlen=4)


class Sums(NamedTuple):
    """For each bin, over the pixels that it keeps, each with its weight w and normalisation n."""

    signal: NDArray[np.float64]  # w (raw - dark)
    variance: NDArray[np.float64]  # w^2 variance; Poisson's if there is no error model
    normalization: NDArray[np.float64]  # w n
    normalization2: NDArray[np.float64]  # (w n)^2
    count: NDArray[np.float64]  # type: ignore[assignment]  # w


class Integrator:
    """Integrates frames with one geometry and one set of options.

    `poni` is a PONI file or its text, a dict with the keys of pyFAI's get_config, or a pyFAI
    integrator. Without it, files must state their own geometry.

    An Integrator never changes. Threads can share it, and it can be pickled. It builds its plan in
    the first call, so keep it for the next.

    The keywords mirror the flags of `ringsum integrate`, and None stands for the default. Images
    are files or arrays.
    """

    __doc__ = f"{__doc__}{_keywords.reference()}"

    def __init__(self, poni: GeometryLike | None = None, **keywords: Unpack[Keywords]) -> None:
        self._configure(poni, keywords, {}, {})

    def _configure(
        self, poni: Any, keywords: Any, settings: dict[str, Any], call_defaults: dict[str, Any]
    ) -> None:
        if poni is not None:
            if keywords.get("fit2d") is not None:
                raise InputError("give the geometry either as `poni` or as `fit2d`")
            settings |= dict.fromkeys(["fit2d", "detector", "pixel_size"])
            settings |= _geometry.geometry_settings(poni)
            keywords = _geometry.attached_images(poni) | keywords
            if "dummy" not in keywords and _geometry.has_own_dummy(getattr(poni, "detector", None)):
                raise InputError("this detector has a dummy value of its own: give it as `dummy`")
        _keywords.apply_keywords(keywords, settings, call_defaults)
        flags = _keywords.flags_of(keywords) | (set() if poni is None else {"poni"})
        with Listener() as listener:
            self._core = _core.Integrator(settings, flags, listener)
        self._settings = self._core.settings()
        self._call_defaults = call_defaults
        self._token = uuid.uuid4().hex
        self._summers: dict[tuple[int, ...], _core.Summer] = {}

    def _snapshot(self) -> dict[str, Any]:
        """The settings with the content of every file, and no PONI file to be read again."""
        return self._core.settings() | {"poni": ""}

    def replace(
        self, poni: GeometryLike | None = None, **keywords: Unpack[Keywords]
    ) -> "Integrator":
        """A new Integrator, which differs from this one in what is given."""
        if keywords.get("config") is not None:
            raise TypeError("`config` can be given only to a new Integrator")
        other = Integrator.__new__(Integrator)
        other._configure(poni, keywords, self._snapshot(), dict(self._call_defaults))
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        _alive[self._token] = self
        return _unpickle, (self._token, self._snapshot(), self._call_defaults)

    def __dask_tokenize__(self) -> tuple[str, str]:
        return "ringsum.Integrator", self._token

    def __repr__(self) -> str:
        detector = self.detector["name"] if self.detector else "the files' own geometry"
        bins = " x ".join(map(str, self.result_shape()))
        unit = self._settings["unit"] or "q_nm^-1"
        return f"<ringsum.Integrator: {detector}, {bins} bins in {unit}>"

    @property
    def poni(self) -> str | None:
        """The geometry, as the text of a PONI file."""
        return self._settings["geometry"]

    @property
    def geometry(self) -> dict[str, Any] | None:
        """The geometry, with the keys of pyFAI's get_config; None if it depends on the input."""
        poni = self.poni
        return _geometry.as_dict(poni) if poni and _geometry.is_complete(poni) else None

    @property
    def detector(self) -> dict[str, Any] | None:
        """Its name, shape, pixel1 and pixel2."""
        return self._core.detector()

    @property
    def shape(self) -> tuple[int, int] | None:
        """The detector's shape, if the geometry states it."""
        return (self.detector or {}).get("shape")

    def result_shape(self, rows: int | None = None) -> tuple[int, ...]:
        """The shape that `out` needs for this many rows, or the shape of one."""
        return self._row_shape if rows is None else (rows, *self._row_shape)

    @functools.cached_property
    def _row_shape(self) -> tuple[int, ...]:
        second, bins = self._core.row_sizes()
        return (second, bins) if second else (bins,)

    @functools.cached_property
    def _panels_shape(self) -> tuple[int, int] | None:
        return self.shape if (self.detector or {}).get("name") == "Panels" else None

    def _has_modules(self, data: Any) -> bool:
        """Whether its frames are shaped (module, y, x)."""
        shape: Sequence[int] = getattr(data, "shape", ())
        if len(shape) < 3 or shape[-3] == 1:
            return False
        return (shape[-3] * shape[-2], shape[-1]) == self._panels_shape

    def _stacked(self, data: Any) -> Any:
        """Arrays, with their modules one below the other."""
        if self._panels_shape is None:
            return data
        if isinstance(data, list | tuple):
            return [self._stacked(item) for item in data]
        if isinstance(data, np.ndarray) and self._has_modules(data):
            return data.reshape(*data.shape[:-3], *self._panels_shape)
        if isinstance(data, CardArray) and self._has_modules(data):
            return data.with_modules_joined()
        return data

    def _source_of(
        self, data: Any, settings: dict[str, Any]
    ) -> tuple[list[str] | _frames.Frames, tuple[int, ...] | None]:
        """The frames as the core takes them, and their leading axes. It may add to `settings`."""
        if _names_files(data):
            return _file_names(data), None
        if (name := _frames.stored_dataset(data)) is None:
            frames = _frames.from_data(self._stacked(data))
            return frames, frames.leading
        if not hasattr(data, "shape") or settings.get("channel") is not None:
            return [name], None
        if self._has_modules(data):
            return [name], data.shape[:-3]
        settings["channel"] = "all" if data.shape[:-2] else None
        return [name], data.shape[:-2]

    def integrate(
        self, data: Any, *, out: Any = None, out_sigma: Any = None, **call: Unpack[CallKeywords]
    ) -> Result:
        """Integrates one frame, a stack, a list of frames, an h5py dataset or files.

        The result keeps the leading axes of the data. `out` and `out_sigma` are float32 arrays or
        shared memory, which are filled in place of new arrays.

        Any of them may be an array of CuPy, PyTorch or the like. Frames on a GPU are integrated
        there, after the work that is queued on the current stream.
        """
        data = taken(data)
        settings = self._call_defaults | _keywords.call_settings(call)
        self._refuse_overlap(data, out=out, out_sigma=out_sigma)
        return self._run(*self._source_of(data, settings), settings, out, out_sigma)

    def integrate_files(
        self,
        paths: Path | Iterable[Path],
        *,
        out: Any = None,
        out_sigma: Any = None,
        **call: Unpack[FileKeywords],
    ) -> Result:
        """Integrates files, `file.h5::/path`, folders and patterns, as `ringsum integrate` does.

        With `output`, the rows go to that file, and large arrays are read from it when asked for.
        """
        return self._run(_file_names(paths), None, self._file_settings(call), out, out_sigma)

    def integrate_scans(
        self, paths: Path | Iterable[Path], **call: Unpack[FileKeywords]
    ) -> ScanResults:
        """Yields a Result for each name that `output` gives, such as "out/{stem}_{scan:04}.h5".

        Each job is done as its result is asked for. One that is refused or fails stops no other: it
        gives a RunWarning, and a Result with no rows, whose `job` says why.
        """
        if call.get("output") is None:
            raise TypeError("`integrate_scans` needs `output`")
        return ScanResults(self._core, _file_names(paths), self._file_settings(call))

    def live(
        self,
        source: Path | Iterable[Path],
        *,
        sole_reader: bool = False,
        forward: int | str | None = None,
        stop_after: int | None = None,
        idle: float | None = None,
        max_frames: int | None = None,
        buffer: int | str | None = None,
        **call: Unpack[FileKeywords],
    ) -> Live:
        """Integrates a stream or growing files into `output`, as `ringsum live` does.

        It returns once it is reading. Use it in a `with`, and loop over it for the new rows.
        """
        if call.get("output") is None:
            raise TypeError("`live` needs `output`")
        given: dict[str, tuple[Any, Any]] = {
            "sole_reader": (sole_reader, _keywords.truth),
            "forward": (forward, str),
            "stop_after": (stop_after, operator.index),
            "idle": (idle, float),
            "max_frames": (max_frames, operator.index),
            "buffer": (buffer, str),
        }
        own = {
            name: None if value is None else read(value) for name, (value, read) in given.items()
        }
        # The run goes on whatever becomes of the working folder.
        names = [n if "://" in n else _keywords.absolute(n) for n in _file_names(source)]
        return Live(self._core, names, self._file_settings(call), own)

    def _file_settings(self, call: Any) -> dict[str, Any]:
        if call.get("output") is None and call.get("compression") not in (None, "auto"):
            raise InputError("`compression` needs `output`")
        return self._call_defaults | _keywords.output_settings(**call)

    def integrate_chunks(
        self,
        chunks: Any,
        dtype: DTypeLike,
        *,
        shape: Sequence[int] | None = None,
        codec: str = "bitshuffle-lz4",
        out: Any = None,
        out_sigma: Any = None,
        **call: Unpack[CallKeywords],
    ) -> Result:
        """Integrates compressed frames: one chunk, or any iterable of them.

        A chunk is bytes, the pair that h5py's read_direct_chunk returns, or None for a frame that
        is missing. `shape` is the frames', if it is not the detector's.
        """
        if shape is None and (shape := self.shape) is None:
            raise InputError("the geometry does not state the frames' shape, so give `shape`")
        settings = self._call_defaults | _keywords.call_settings(call)
        chunks = on_host(chunks)
        self._refuse_overlap(chunks, out=out, out_sigma=out_sigma)
        frames = _frames.from_chunks(chunks, dtype, shape, codec)
        return self._run(frames, frames.leading, settings, out, out_sigma)

    def sums(self, frame: ArrayLike, variance: ArrayLike | None = None) -> Sums:
        """The float64 sums behind the result of one frame, or of each in a stack, on one core.

        `variance` is each pixel's. No monitor or constant normalisation is applied.
        """
        pixels, variance = np.asanyarray(on_host(frame)), on_host(variance)
        frames = _frames.from_array(self._stacked(pixels))
        if variance is not None and np.shape(variance) != pixels.shape:
            raise InputError(f"`variance` must have the shape of the frames, {pixels.shape}")
        variances = np.ascontiguousarray([] if variance is None else variance, np.float32)
        with Listener():
            if frames.shape not in self._summers:
                self._summers[frames.shape] = _core.Summer(
                    self._core, self._call_defaults, *frames.shape
                )
            table = self._summers[frames.shape].sum(frames, variances)
        table = table.reshape(*frames.leading, *self._row_shape, len(Sums._fields))
        return Sums(*np.moveaxis(table, -1, 0).copy())

    def _run(
        self,
        source: list[str] | _frames.Frames,
        leading: tuple[int, ...] | None,
        settings: dict[str, Any],
        out: Any,
        out_sigma: Any,
    ) -> Result:
        buffers = self._add_buffers(settings, out=out, out_sigma=out_sigma)
        grid = leading if leading and len(leading) > 1 else settings.get("map")
        if grid is not None and all(isinstance(size, int) for size in grid):
            for name in settings.keys() - buffers.keys():
                _refuse_transposed(name, settings[name], grid)
        with Listener(settings.get("progress")) as listener:
            fields = self._core.integrate(source, settings, listener)
            listener.progress(fields["status"].size, fields["status"].size)
        if settings.get("frames") is not None or settings.get("sum") not in (None, 1):
            leading = None
        return _result_memory.from_core(fields, settings.get("output"), leading, buffers)

    def _refuse_overlap(self, data: Any, **given: Any) -> None:
        buffers = self._add_buffers({}, **given)
        if buffers and not _names_files(data) and _frames.stored_dataset(data) is None:
            _buffers.refuse_overlap(data, **buffers)

    def _add_buffers(self, settings: dict[str, Any], **given: Any) -> dict[str, _buffers.Buffer]:
        arrays = {}
        for name, buffer in given.items():
            if buffer is not None:
                arrays[name] = _buffers.as_array(name, buffer, self.result_shape())
                settings[name] = _buffers.as_table(name, arrays[name], self.result_shape())
        if len(arrays) == 2 and share_memory(arrays["out"], arrays["out_sigma"]):
            raise InputError("`out` and `out_sigma` overlap")
        return arrays


def read_geometry(poni: GeometryLike) -> dict[str, Any]:
    """A geometry, checked and completed, with the keys of pyFAI's get_config."""
    with Listener() as listener:
        core = _core.Integrator(_geometry.geometry_settings(poni), (), listener)
    return _geometry.as_dict(core.settings()["geometry"])


def _unpickle(token: str, settings: dict[str, Any], call_defaults: dict[str, Any]) -> Integrator:
    if (integrator := _alive.get(token)) is None:
        integrator = Integrator.__new__(Integrator)
        integrator._configure(None, {}, settings, call_defaults)
        integrator._token = token
        integrator = _alive.setdefault(token, integrator)
        _last_unpickled.append(integrator)
    return integrator


def _refuse_transposed(name: str, values: Any, grid: tuple[int, ...]) -> None:
    """A transposed monitor or motor has the right number of values, each for the wrong frame."""
    if isinstance(values, list | tuple):
        for item in values:
            _refuse_transposed(name, item, grid)
    elif isinstance(values, np.ndarray):
        own, wanted = ([size for size in shape if size > 1] for shape in (values.shape, grid))
        if len(own) > 1 and own != wanted and sorted(own) == sorted(wanted):
            raise InputError(f"`{name}` has the shape {values.shape}, but the frames form {grid}")


def _names_files(data: Any) -> bool:
    return _keywords.is_path(data[0] if isinstance(data, list | tuple) and data else data)


def _file_names(paths: Any) -> list[str]:
    if hasattr(paths, "file"):
        raise TypeError("`integrate_files` takes names; `integrate` takes h5py's objects")
    names = [os.fsdecode(path) for path in ([paths] if _keywords.is_path(paths) else paths)]
    if "" in names:
        raise InputError("an input's name is empty")
    return names
