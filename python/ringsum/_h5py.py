"""h5py's datasets: read by the core where it can, and otherwise by h5py, under the same rules."""

import itertools
import math
import os
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from ringsum import _core
from ringsum._errors import InputError
from ringsum._listener import logger

# gzip, shuffle, Fletcher32, LZF, LZ4, bitshuffle and zstd, which every build has.
USUAL_FILTERS = {1, 2, 3, 32000, 32004, 32008, 32015}

# Of other datasets, an outline needs the values only if they are few, or one for each frame.
SPEAKS_OF_PIXELS = re.compile("mask|flatfield$|offset$|scaling_factor$|_value$", re.IGNORECASE)
CHANGES_PIXELS = re.compile(r"(^|/)(pixel_mask|mask|saturation_value|\w*scaling_factor)$")
FEW_VALUES = 64
ATTRIBUTES = {"NX_class", "signal", "axes", "mask", "units"}
ATTRIBUTES |= {"depends_on", "transformation_type", "vector", "offset", "offset_units"}


def is_from_h5py(data: Any) -> bool:
    """A view, such as dataset.astype(...), has no file."""
    is_related = any(kind.__module__.startswith("h5py.") for kind in type(data).__mro__)
    return is_related and hasattr(data, "file")


def without_view(data: Any) -> Any:
    """The dataset behind `dataset.astype(...)`, if that only changes the type of its counts."""
    dataset: Any = getattr(data, "_dset", None)
    if not is_from_h5py(dataset):
        return data
    return dataset if data.dtype.kind == "f" or np.can_cast(dataset.dtype, data.dtype) else data


def refuse_described(images: Iterable[Any]) -> None:
    """The items of a list are read as arrays, which would drop what their files say of them."""
    datasets = filter(is_from_h5py, map(without_view, images))
    for file in {dataset.file for dataset in datasets}:
        if field := file.visit(lambda name: name if CHANGES_PIXELS.search(name) else None):
            raise InputError(
                f"{file.filename} has {field}, which cannot be applied to a list of datasets; "
                "give one dataset at a time, their names as file.h5::/path, or their arrays"
            )


def _is_in_plain_file(dataset: Any) -> bool:
    file = dataset.file
    if file.driver != "sec2" or dataset.name is None or not os.path.exists(file.filename):
        return False
    return os.path.samestat(os.stat(file.filename), os.fstat(file.id.get_vfd_handle()))


def _filters(dataset: Any) -> set[int]:
    creation = dataset.id.get_create_plist()
    return {creation.get_filter(index)[0] for index in range(creation.get_nfilters())}


def stored_dataset(data: Any) -> str | None:
    """`file.h5::/path` for an h5py dataset that the core can read by itself, which is faster."""
    data = without_view(data)
    if not is_from_h5py(data):
        return None
    file = os.path.join(os.getcwd(), data.file.filename)
    is_group = not hasattr(data, "chunks")
    if not _is_in_plain_file(data):
        if is_group:
            raise InputError(f"{data} is in no file that can be opened by name; give its dataset")
        logger.info("%s is in no file that can be opened by name, so h5py reads it", data)
        return None
    if data.file.mode != "r":
        data.file.flush()
    if is_group:
        return f"{file}::{data.name}"
    is_usual = _core.libhdf5_major >= 2 and not data.is_virtual and _filters(data) <= USUAL_FILTERS
    if is_usual or not _core.needs_other_reader(file, data.name):
        return f"{file}::{data.name}"
    logger.info("%s needs a filter or a libhdf5 that ringsum lacks, so h5py reads it", data)
    return None


def _source_exists(file: Any, source: Any) -> bool:
    """Looks where libhdf5 does."""
    import h5py

    name = source.file_name
    if name == ".":
        return source.dset_name in file
    beside = os.path.dirname(file.filename)
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", beside).split(":")
    relative = os.path.basename(name) if os.path.isabs(name) else name
    paths = [name, *(os.path.join(folder, relative) for folder in [*prefixes, beside])]
    return "%b" in name or any(map(h5py.is_hdf5, paths))


class Holes:
    """The frames for which h5py would give the fill value: unwritten, or of an absent source."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset
        self._lost = []
        self._is_complete = True
        if dataset.is_virtual:
            sources = dataset.virtual_sources()
            self._lost = [s.vspace for s in sources if not _source_exists(dataset.file, s)]
        elif dataset.chunks:
            grid = zip(dataset.shape, dataset.chunks, strict=True)
            self._is_complete = dataset.id.get_num_chunks() == math.prod(
                math.ceil(size / chunk) for size, chunk in grid
            )

    def __contains__(self, place: tuple[int, ...]) -> bool:
        is_lost = any(self._covers(space, place) for space in self._lost)
        return is_lost or not (self._is_complete or self._is_written(place))

    def _covers(self, space: Any, place: tuple[int, ...]) -> bool:
        import h5py

        shared, sizes = space.copy(), (1,) * len(place) + self._dataset.shape[-2:]
        shared.select_hyperslab((*place, 0, 0), sizes, op=h5py.h5s.SELECT_AND)
        return bool(shared.get_select_npoints())

    def _is_written(self, place: tuple[int, ...]) -> bool:
        shape, chunks = self._dataset.shape, self._dataset.chunks
        first = [at - at % chunk for at, chunk in zip(place, chunks, strict=False)]
        tiles = itertools.product(range(0, shape[-2], chunks[-2]), range(0, shape[-1], chunks[-1]))
        try:
            for tile in tiles:
                self._dataset.id.read_direct_chunk((*first, *tile))
        except (OSError, RuntimeError, ValueError):
            return False
        return True


class _Outline:
    """Copies groups, attributes, masks and small values. Other arrays keep only their shape."""

    def __init__(self, frames: Any) -> None:
        import h5py

        self._h5py, self._frames = h5py, frames
        self._copies: dict[Any, Any] = {}
        self._few = max(FEW_VALUES, math.prod(frames.shape[:-2]))
        self._entry = frames.name.split("/")[1]

    def copy_group(self, group: Any, copy: Any) -> None:
        self._copies[group.id] = copy
        self._copy_attributes(group, copy)
        for name in group:
            if re.fullmatch(r"data_\d{6}", name) and f"{group.name}/{name}" != self._frames.name:
                continue
            if copy.name == "/" and self._is_another_scan(name):
                continue
            try:
                self._copy_child(group[name], copy, name)
            except (KeyError, OSError):
                # The core refuses it if it is needed.
                link = group.get(name, getlink=True)
                target = getattr(link, "filename", group.file.filename)
                copy[name] = self._h5py.ExternalLink(os.path.basename(target), f"/lost/{name}")

    def _is_another_scan(self, name: str) -> bool:
        return name != self._entry and re.sub(r"\d+", "", name) == re.sub(r"\d+", "", self._entry)

    def _copy_child(self, child: Any, parent: Any, name: str) -> None:
        if child.id in self._copies:
            parent[name] = self._copies[child.id]
        elif isinstance(child, self._h5py.Group):
            self.copy_group(child, parent.create_group(name))
        elif isinstance(child, self._h5py.Dataset) and child.dtype.kind in "biufSO" and child.size:
            if child.dtype.kind == "O" and not self._h5py.check_string_dtype(child.dtype):
                return
            is_needed = child.size <= self._few or SPEAKS_OF_PIXELS.search(name)
            values = child[()] if is_needed and child != self._frames else None
            copy = parent.create_dataset(name, child.shape, child.dtype, data=values)
            self._copies[child.id] = copy
            self._copy_attributes(child, copy)

    def _copy_attributes(self, source: Any, copy: Any) -> None:
        for name in ATTRIBUTES & set(source.attrs):
            copy.attrs[name] = source.attrs[name]


def write_outline(dataset: Any, folder: str) -> str:
    """Writes what the file says of the dataset's pixels, in a format that every libhdf5 reads.

    Returns the dataset's name in that file, as `file.h5::/path`.
    """
    import h5py

    is_cxi = dataset.file.filename.lower().endswith(".cxi")
    path = os.path.join(folder, "outline.cxi" if is_cxi else "outline.h5")
    with h5py.File(path, "w", libver=("earliest", "v110")) as file:
        _Outline(dataset).copy_group(dataset.file["/"], file["/"])
    return f"{path}::{dataset.name}"
