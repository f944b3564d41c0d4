"""Other libraries' arrays, through DLPack or the CUDA Array Interface. None is imported here."""

import contextlib
import numbers
import operator
import sys
from typing import Any

import numpy as np

from ringsum import _core
from ringsum._card_array import CardArray, Memory, packed_strides
from ringsum._errors import InputError
from ringsum._listener import logger

# DLPack's numbers. The host has plain memory, and CUDA's and ROCm's pinned.
CPU, CUDA, CUDA_MANAGED = 1, 2, 13
HOST_DEVICES = (CPU, 3, 11)
KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
READ_ONLY, IS_COPIED = 1, 2
LEGACY_STREAM = 1  # also in the CUDA Array Interface, and as a cudaStream_t

# Their arrays never change, but the DLPack that they speak cannot say so.
IMMUTABLE_LIBRARIES = ("jax", "jaxlib", "tensorflow")

_NATIVE = (np.ndarray, CardArray, str, bytes, float, int, type(None))


def taken(data: Any) -> Any:
    """With a NumPy view or a CardArray for each foreign array, also within lists."""
    if isinstance(data, _NATIVE):
        return data
    if isinstance(data, list | tuple):
        return _each(data, taken)
    return _array(data, None)


def taken_buffer(name: str, buffer: Any) -> Any:
    """As `taken`, for one array that is to be filled."""
    return buffer if isinstance(buffer, _NATIVE) else _array(buffer, name)


def on_host(value: Any) -> Any:
    """With a NumPy array for each foreign one, also within lists and dicts."""
    if isinstance(value, dict):
        return {key: on_host(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return _each(value, on_host)
    value = taken(value)
    return np.asarray(value) if isinstance(value, CardArray) else value


def _each(items: list[Any] | tuple[Any, ...], convert: Any) -> Any:
    if len(items) > 2 and isinstance(items[0], numbers.Number):
        return items  # such as a row of a frame that is written out
    converted = [convert(item) for item in items]
    if all(map(operator.is_, converted, items)):
        return items
    return converted if isinstance(items, list) else tuple(converted)


def _is_from(array: Any, library: str, kind: str) -> bool:
    return isinstance(array, getattr(sys.modules.get(library), kind, ()))


def _array(given: Any, to_fill: str | None) -> Any:
    array, is_tensor = given, _is_from(given, "torch", "Tensor")
    if is_tensor and to_fill is None:
        array = given.detach().resolve_neg()  # DLPack would drop a sign that is only noted
    elif is_tensor and given.requires_grad:
        raise InputError(
            f"`{to_fill}` requires a gradient, which ringsum has not: give its detach()"
        )

    refusal = None
    if hasattr(array, "__dlpack__") and hasattr(array, "__dlpack_device__"):
        try:
            return _through_dlpack(array, given, to_fill)
        except InputError:
            raise
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            refusal = error
    # PyTorch's interface names no stream, and DLPack takes all that it would.
    if not is_tensor and (interface := getattr(array, "__cuda_array_interface__", None)):
        return _through_interface(interface, given)
    # Such as a JAX array that is spread over several cards, which can fetch itself.
    if refusal is None or (hasattr(array, "__array__") and not is_tensor and to_fill is None):
        return given
    raise InputError(f"this {type(given).__name__} cannot be shared: {refusal}") from refusal


def _as_current_card(array: Any) -> contextlib.AbstractContextManager[Any]:
    """PyTorch exports only from the current card, and CuPy would wait for that card's stream."""
    if _is_from(array, "torch", "Tensor") and array.is_cuda:
        return sys.modules["torch"].cuda.device(array.device)
    return array.device if _is_from(array, "cupy", "ndarray") else contextlib.nullcontext()


def _capsule(array: Any, **keywords: Any) -> Any:
    with _as_current_card(array):
        try:
            return array.__dlpack__(max_version=(1, 0), **keywords)
        except TypeError:  # from before DLPack 1.0
            return array.__dlpack__(**keywords)


def _through_dlpack(array: Any, given: Any, to_fill: str | None) -> np.ndarray | CardArray:
    device = int(array.__dlpack_device__()[0])
    is_on_card = device in (CUDA, CUDA_MANAGED) and _core.has_cuda
    if is_on_card:
        # The library makes this stream wait for its own.
        capsule = _capsule(array, stream=LEGACY_STREAM)
    elif device in HOST_DEVICES:
        capsule = _capsule(array)
    else:
        capsule = _copied_to_host(array, device, to_fill)

    address, place, (code, bits, lanes), shape, strides, flags = _core.read_capsule(capsule)
    if not (is_on_card or place in (*HOST_DEVICES, CUDA_MANAGED)):
        raise BufferError(f"it was asked for on the host, but came on DLPack's device {place}")
    if code not in KINDS or lanes != 1 or bits not in (8, 16, 32, 64, 128):
        name = getattr(array, "dtype", f"DLPack's type {code} of {bits} bits")
        raise InputError(f"arrays of {name} are not supported: convert them to float32")
    dtype = np.dtype(f"{KINDS[code]}{bits // 8}")
    if flags is None:
        is_writable = type(array).__module__.partition(".")[0] not in IMMUTABLE_LIBRARIES
    else:
        is_writable = not flags & (READ_ONLY | IS_COPIED)
    strides = packed_strides(shape, dtype.itemsize) if strides is None else strides
    memory = Memory(address, shape, strides, dtype, is_writable, (capsule, array))
    return _when_ready(memory, LEGACY_STREAM, given) if is_on_card else memory.as_numpy()


def _copied_to_host(array: Any, device: int, to_fill: str | None) -> Any:
    why = f"it is on DLPack's device {device}, and ringsum reaches only the host and CUDA"
    if device in (CUDA, CUDA_MANAGED):
        why = "it is on a GPU, and this ringsum was built without CUDA"
    if to_fill is not None:
        raise InputError(f"`{to_fill}` cannot be filled: {why}; give an array on the host")
    try:
        capsule = _capsule(array, dl_device=(CPU, 0))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise BufferError(f"{why}; copy it to the host") from error
    logger.info("this %s is copied to the host, as %s", type(array).__name__, why)
    return capsule


def _through_interface(interface: dict[str, Any], given: Any) -> np.ndarray | CardArray:
    name = type(given).__name__
    if interface.get("mask") is not None:
        raise InputError(
            f"this {name} has a mask, which is not read on a GPU: make those pixels NaN or `dummy`"
        )
    if not _core.has_cuda:
        raise InputError(
            f"this {name} is on a GPU, and this ringsum was built without CUDA; copy it to the host"
        )
    if (stream := interface.get("stream")) == 0:
        raise InputError(f"this {name} names the stream 0, which the CUDA Array Interface forbids")
    dtype, shape = np.dtype(interface["typestr"]), tuple(map(int, interface["shape"]))
    strides = tuple(map(int, interface.get("strides") or packed_strides(shape, dtype.itemsize)))
    address, is_read_only = interface["data"]
    memory = Memory(address, shape, strides, dtype, not is_read_only, given)
    # Before version 3 it does not say which stream writes it. From then on, no stream means none.
    if stream is None and interface.get("version", 0) >= 3:
        stream = LEGACY_STREAM
    return _when_ready(memory, stream, given)


def _when_ready(memory: Memory, stream: int | None, given: Any) -> np.ndarray | CardArray:
    """Waits for the stream, or with None for all that the card does."""
    name, width = type(given).__name__, memory.dtype.itemsize
    if memory.dtype.kind not in "biuf" or width > 8:
        raise InputError(f"this {name} must hold integers or real numbers, not {memory.dtype}")
    if 0 in memory.shape:
        return memory.as_numpy()
    card, is_pinned = _core.locate(memory.address)
    if card is None:
        raise InputError(f"this {name} says that it is on a GPU, but CUDA does not know its memory")
    if stream is None:
        _core.wait_for_all_streams(card)
    else:
        _core.wait_for_stream(card, stream)
    if is_pinned:
        return memory.as_numpy()
    # The stride of an axis with one place means nothing.
    strides = tuple(
        s if size > 1 else 0 for size, s in zip(memory.shape, memory.strides, strict=True)
    )
    if any(number % width for number in (memory.address, *strides)):
        raise InputError(f"the values of this {name} are not aligned to their size; give a copy")
    return CardArray(
        memory.address,
        memory.shape,
        strides,
        memory.dtype,
        memory.is_writable,
        memory.keeper,
        card,
        given,
    )
