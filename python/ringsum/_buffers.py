"""A caller's buffers, as tables that the core can fill."""

import math
from typing import Any

import numpy as np

from ringsum._card_array import CardArray, share_memory
from ringsum._errors import InputError
from ringsum._foreign import taken_buffer

Buffer = np.ndarray | CardArray


def as_array(name: str, buffer: Any, row_shape: tuple[int, ...]) -> Buffer:
    """An array is taken as it is, and plain bytes as rows of float32."""
    buffer = taken_buffer(name, buffer)
    if isinstance(buffer, Buffer):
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


def refuse_overlap(data: Any, **buffers: Buffer) -> None:
    """Rows would be written over frames that are still to be read."""
    for part in data if isinstance(data, list | tuple) else [data]:
        if isinstance(part, list | tuple):
            refuse_overlap(part, **buffers)
            continue
        # xarray's and others' wrappers keep their array in `data`.
        memory = part if isinstance(part, Buffer) else getattr(part, "data", part)
        if isinstance(memory, memoryview | bytearray):
            memory = np.asarray(memory)
        if not isinstance(memory, Buffer):
            continue
        for name, buffer in buffers.items():
            if share_memory(buffer, memory):
                raise InputError(f"`{name}` overlaps the frames; give it memory of its own")


def as_table(name: str, array: Buffer, row_shape: tuple[int, ...]) -> np.ndarray | tuple[int, ...]:
    """A 2D view, or (address, rows, bins, stride, card). The core checks the number of rows."""
    if array.dtype != np.float32:
        raise InputError(f"`{name}` must hold float32, not {array.dtype}")
    if not (array.is_writable if isinstance(array, CardArray) else array.flags.writeable):
        raise InputError(f"`{name}` is read-only")
    if array.shape[-len(row_shape) :] != row_shape or 0 in array.shape:
        raise InputError(f"`{name}` has the shape {array.shape}, but each row has {row_shape}")
    if isinstance(array, CardArray):
        front = slice(-len(row_shape))
        stride, rows = array.stride_over(front), math.prod(array.shape[front])
        if stride is not None and array.stride_over(slice(-len(row_shape), None)) == 4:
            return array.address, rows, math.prod(row_shape), stride // 4, array.card
    else:
        table = np.asarray(array).reshape(-1, np.prod(row_shape))
        is_view = np.may_share_memory(table, array)
        if is_view and table.flags.aligned and table[0].flags.c_contiguous:
            return table
    raise InputError(f"the rows of `{name}` must be contiguous and evenly spaced in memory")
