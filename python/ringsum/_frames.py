"""Arrays, datasets and chunks, in the forms that the core takes frames in."""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ringsum._card_array import CardArray
from ringsum._errors import InputError
from ringsum._foreign import on_host, taken
from ringsum._h5py import Holes, is_from_h5py, refuse_described, without_view, write_outline
from ringsum._h5py import stored_dataset as stored_dataset

# In the order of the core's enumerations: PixelType, and then WideType.
PIXEL_TYPES = [np.dtype(code) for code in ("u1", "i1", "<u2", "<i2", "<u4", "<i4", "<f4")]
SAMPLE_TYPES = [*PIXEL_TYPES, *(np.dtype(code) for code in ("<u8", "<i8", "<f8"))]
CARD_TYPES = [*SAMPLE_TYPES, np.dtype("<f2")]
CODECS = ["none", "bitshuffle-lz4", "bitshuffle-zstd", "lz4", "zstd", "gzip", "blosc", "lzf"]

# Bytes, sample type, codec and perhaps a mask's bytes; None if it is missing.
Frame = tuple[np.ndarray, int, int] | tuple[np.ndarray, int, int, np.ndarray] | None


class Frames(NamedTuple):
    shape: tuple[int, ...]  # of one frame
    leading: tuple[int, ...]  # the axes in front of that
    # The bytes of an array, a row to a frame, with their sample type; a list of frames; or a
    # function that workers call for a frame, which returns the cause if the frame is damaged.
    # With `card`, it has a row for each frame: its address or 0, its sample type and its strides.
    content: tuple[np.ndarray, int] | list[Frame] | Callable[[int], Frame | str] | np.ndarray
    described_by: str = ""  # file.h5::/path, whose file's masks, limits and scaling apply
    folder: tempfile.TemporaryDirectory[str] | None = None  # that holds that file
    card: int | None = None  # that holds the first
    arrays: Sequence[CardArray] = ()  # that keep those addresses valid

    @property
    def length(self) -> int:
        return math.prod(self.leading)


def _check_kind(dtype: np.dtype) -> None:
    if dtype.kind not in "biuf":
        raise InputError(f"pixels must be integers or real numbers, not {dtype}")


def _is_ready(image: Any) -> bool:
    """Whether the core can read it where it lies."""
    is_plain = isinstance(image, np.ndarray) and not np.ma.isMaskedArray(image)
    return is_plain and image.dtype in SAMPLE_TYPES and image.flags.c_contiguous


def _made_ready(image: np.ndarray) -> np.ndarray:
    """In a type that the core takes, which holds the same values. Any mask is dropped."""
    _check_kind(image.dtype)
    dtype = np.dtype("u1") if image.dtype == bool else image.dtype.newbyteorder("<")
    return np.require(np.asarray(image), dtype if dtype in SAMPLE_TYPES else "<f8", ["C", "A"])


def _frame(image: Any, shape: tuple[int, ...], index: int) -> Frame:
    if image is None:
        return None
    image = np.asanyarray(taken(image))
    if image.shape != shape:
        raise InputError(f"frame {index} has the shape {image.shape}, but the first has {shape}")
    pixels = _made_ready(image)
    stored, sample_type = pixels.reshape(-1).view(np.uint8), SAMPLE_TYPES.index(pixels.dtype)
    if not np.ma.is_masked(image):
        return stored, sample_type, 0
    return stored, sample_type, 0, np.ma.getmaskarray(image).ravel().view(np.uint8)


def _frame_shape(shape: Sequence[int]) -> tuple[int, ...]:
    if len(shape) < 2 or 0 in shape:
        raise InputError(f"data of the shape {tuple(shape)} holds no 2D frame")
    return tuple(shape[-2:])


def _from_indexable(data: Any) -> Frames:
    """Frame by frame, so that a conversion or a read never holds the whole stack."""
    shape, leading = _frame_shape(data.shape), tuple(data.shape[:-2])
    _check_kind(np.dtype(data.dtype))
    holes = Holes(data) if is_from_h5py(data) else ()

    def fetch(index: int) -> Frame | str:
        place = tuple(int(at) for at in np.unravel_index(index, leading)) if leading else ()
        try:
            return None if place in holes else _frame(data[place], shape, index)
        except OSError as error:
            return str(error)

    return Frames(shape, leading, fetch)


def from_array(array: np.ndarray) -> Frames:
    shape, leading = _frame_shape(array.shape), array.shape[:-2]
    if math.prod(leading) == 1 and not np.ma.is_masked(array):
        array = _made_ready(array)
    if not _is_ready(array if len(leading) != 1 else array[0]) or not array.flags.aligned:
        return _from_indexable(array)
    rows = np.asarray(array).reshape(-1, shape[0] * shape[1]).view(np.uint8)
    return Frames(shape, leading, (rows, SAMPLE_TYPES.index(array.dtype)))


def _items(data: Any) -> Iterator[Any]:
    """Those of nested lists, without the missing ones."""
    if isinstance(data, list | tuple):
        for item in data:
            yield from _items(item)
    elif data is not None:
        yield data


def _can_stay_on_card(item: Any) -> bool:
    return isinstance(item, CardArray) and item.ndim > 1 and item.dtype in (*CARD_TYPES, bool)


def _layouts(data: Any, shape: tuple[int, ...], place: str = "") -> np.ndarray:
    """The rows of Frames.content, along the leading axes."""
    if isinstance(data, CardArray):
        if data.shape[-2:] != shape:
            raise InputError(f"frame {place} has the shape {data.shape}, but the first has {shape}")
        addresses = data.image_addresses()
        layouts = np.empty((*addresses.shape, 4), np.int64)
        sample_type = CARD_TYPES.index(np.dtype("u1") if data.dtype == bool else data.dtype)
        layouts[..., 0], layouts[..., 1:] = addresses, (sample_type, *data.strides[-2:])
        return layouts
    parts = [
        None if item is None else _layouts(item, shape, f"{place}, {n}" if place else str(n))
        for n, item in enumerate(data)
    ]
    missing = np.zeros(next((part.shape for part in parts if part is not None), 4), np.int64)
    if not parts or any(part is not None and part.shape != missing.shape for part in parts):
        raise InputError("the stacks in a list must have equally many frames")
    return np.array([missing if part is None else part for part in parts])


def _from_cards(data: Any) -> Frames:
    arrays = list(_items(data))
    shape = _frame_shape(arrays[0].shape)
    layouts = _layouts(data, shape)
    content = layouts.reshape(-1, 4)
    return Frames(shape, layouts.shape[:-1], content, card=arrays[0].card, arrays=arrays)


def _copied(image: Any) -> Any:
    image = taken(image)
    if isinstance(image, CardArray):
        return image.copy()
    return None if image is None else np.copy(image, subok=True)


def _from_list(images: Sequence[Any]) -> Frames:
    first = next((image for image in images if image is not None), None)
    if first is None:
        raise InputError("no frame is given")
    if not isinstance(first, np.ndarray):
        if _can_stay_on_card(next(_items(first), None)) and all(
            map(_can_stay_on_card, _items(images))
        ):
            return _from_cards(images)
        refuse_described(images)
    if np.ndim(first) != 2:
        has_masks = any(map(np.ma.isMaskedArray, images))
        return from_array(np.ma.stack(images) if has_masks else np.asarray(images))
    shape = _frame_shape(np.shape(first))
    if all(image is None or _is_ready(image) for image in images):
        return Frames(shape, (len(images),), [_frame(i, shape, n) for n, i in enumerate(images)])
    return Frames(shape, (len(images),), lambda index: _frame(images[index], shape, index))


def from_data(data: Any) -> Frames:
    """`data` has passed _foreign.taken."""
    if _can_stay_on_card(data):
        return _from_cards(data)
    if isinstance(data, np.ndarray):
        return from_array(data)
    if isinstance(data, list | tuple):
        return _from_list(data)
    if isinstance(data, Iterator):
        # Copied, since a reader may yield the same buffer every time.
        return _from_list([_copied(image) for image in data])
    data = without_view(data)
    if is_from_h5py(data) and data.name is not None:
        frames, folder = _from_indexable(data), tempfile.TemporaryDirectory(prefix="ringsum-")
        return frames._replace(described_by=write_outline(data, folder.name), folder=folder)
    if all(hasattr(data, name) for name in ("shape", "dtype", "__getitem__")):
        return _from_indexable(data)
    if hasattr(data, "__array__") or isinstance(data, memoryview):
        return from_array(np.asarray(data))
    raise TypeError(f"frames are an array, a list, a dataset or files, not {type(data).__name__}")


def _own(chunk: Any) -> Any:
    """A stream may receive each chunk into the same buffer."""
    if isinstance(chunk, tuple):
        return chunk[0], _own(chunk[1])
    chunk = on_host(chunk)
    return chunk if chunk is None or isinstance(chunk, bytes) else memoryview(chunk).tobytes()


def from_chunks(chunks: Iterable[Any], dtype: DTypeLike, shape: Any, codec: str) -> Frames:
    if np.dtype(dtype) not in PIXEL_TYPES:
        names = ", ".join(known.name for known in PIXEL_TYPES)
        raise InputError(f"chunks of {np.dtype(dtype)} are not supported: choose from {names}")
    if codec not in CODECS:
        raise InputError(f"`codec` cannot be {codec!r}: choose from {', '.join(CODECS)}")
    if math.prod(shape[:-2]) != 1:
        raise InputError(f"a chunk must be one frame, so its shape cannot be {tuple(shape)}")
    pixel_type = PIXEL_TYPES.index(np.dtype(dtype))

    def frame(chunk: Any) -> Frame:
        if chunk is None:
            return None
        skipped_filters, stored = chunk if isinstance(chunk, tuple) else (0, chunk)
        used = "none" if skipped_filters & 1 else codec
        return np.frombuffer(on_host(stored), np.uint8), pixel_type, CODECS.index(used)

    is_pair = isinstance(chunks, tuple) and len(chunks) == 2 and isinstance(chunks[0], int)
    is_array = isinstance(chunks, np.ndarray) and chunks.ndim == 1 and chunks.dtype != object
    if is_pair or is_array or isinstance(chunks, bytes | bytearray | memoryview):
        return Frames(_frame_shape(shape), (), [frame(chunks)])
    if isinstance(chunks, Sequence) and not isinstance(chunks, list | tuple):
        return Frames(_frame_shape(shape), (len(chunks),), lambda index: frame(chunks[index]))
    frames = [frame(chunk if isinstance(chunks, Sequence) else _own(chunk)) for chunk in chunks]
    return Frames(_frame_shape(shape), (len(frames),), frames)
