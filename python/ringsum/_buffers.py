"""A caller's buffers, as tables that the core can fill."""

from typing import Any

import numpy as np

from ringsum._errors import InputError


def as_array(name: str, buffer: Any, row_shape: tuple[int, ...]) -> np.ndarray:
    """An array is taken as it is, and plain bytes as rows of float32."""
    if isinstance(buffer, np.ndarray):
        return buffer
    try:
        view = memoryview(getattr(buffer, "buf", buffer))  # SharedMemory has `buf`
    except TypeError:
        kind = type(buffer).__name__
        raise TypeError(f"`{name}` must be an array or a buffer in memory, not {kind}") from None
    if view.format != "B":
        return np.asarray(view)
    row_bytes = 4 * np.prod(row_shape)
    if view.nbytes % row_bytes != 0:
        raise InputError(f"`{name}` has {view.nbytes} bytes, but each row takes {row_bytes}")
    return np.frombuffer(view, np.float32).reshape(-1, *row_shape)


def refuse_overlap(data: Any, **buffers: np.ndarray) -> None:
    """Rows would be written over frames that are still to be read."""
    for part in data if isinstance(data, list | tuple) else [data]:
        if isinstance(part, list | tuple):
            refuse_overlap(part, **buffers)
            continue
        # xarray's and others' wrappers keep their array in `data`.
        memory = part if isinstance(part, np.ndarray) else getattr(part, "data", part)
        if not isinstance(memory, np.ndarray | memoryview | bytearray):
            continue
        for name, buffer in buffers.items():
            if np.shares_memory(buffer, np.asarray(memory)):
                raise InputError(f"`{name}` overlaps the frames; give it memory of its own")


def as_table(name: str, array: np.ndarray, row_shape: tuple[int, ...]) -> np.ndarray:
    """A 2D view. The core checks the number of rows."""
    if array.dtype != np.float32:
        raise InputError(f"`{name}` must hold float32, not {array.dtype}")
    if not array.flags.writeable:
        raise InputError(f"`{name}` is read-only")
    if array.shape[-len(row_shape) :] != row_shape or array.size == 0:
        raise InputError(f"`{name}` has the shape {array.shape}, but each row has {row_shape}")
    table = np.asarray(array).reshape(-1, np.prod(row_shape))
    is_view = np.may_share_memory(table, array)
    if not (is_view and table.flags.aligned and table[0].flags.c_contiguous):
        raise InputError(f"the rows of `{name}` must be contiguous and evenly spaced in memory")
    return table
