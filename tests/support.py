"""What the tests share: running the program, making its inputs and reading its results."""

import functools
import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(os.environ.get("RINGSUM", ROOT / "build" / "ringsum")).resolve()

INTEGRATED, MISSING, DAMAGED, BAD_MONITOR, NOT_YET_DONE, SATURATED = range(6)


def environment():
    """The program must need no HDF5 plugins."""
    return {key: value for key, value in os.environ.items() if key != "HDF5_PLUGIN_PATH"}


def run(*arguments, status=0, **popen):
    """Runs the program and checks its exit status, unless that is None. Lists are spread."""
    words = [str(PROGRAM)]
    for argument in arguments:
        words += map(str, argument if isinstance(argument, (list, tuple)) else [argument])
    popen = {"env": environment(), "timeout": 300, **popen}
    done = subprocess.run(words, capture_output=True, text=True, errors="replace", **popen)
    if status is not None:
        assert done.returncode == status, f"{' '.join(words)}\n{done.stderr}"
    return done


def wait_until(condition):
    """Returns its first true value."""
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


@functools.cache
def engines():
    """The flags that select each CPU kernel and GPU that works here, by name."""
    found = json.loads(run("devices", "--json").stdout)
    usable = [kernel["name"] for kernel in found["cpu"]["kernels"] if kernel["usable"]]
    flags = {name: ["--device", "cpu", "--kernel", name] for name in usable}
    return flags | {
        gpu["name"]: ["--device", gpu["name"]] for gpu in found["gpus"] if gpu["usable"]
    }


def random_frames(count, shape=(48, 64), dtype="uint32", seed=0, mean=20):
    return np.random.default_rng(seed).poisson(mean, (count, *shape)).astype(dtype)


def write_stack(path, frames, dataset="/entry/data/data", **storage):
    """Stores frames as detectors do, a bitshuffle-LZ4 chunk each, unless `storage` is given."""
    frames = np.asarray(frames)
    if not storage:
        chunks = (1,) * (frames.ndim - 2) + frames.shape[-2:]
        storage = {"chunks": chunks, **hdf5plugin.Bitshuffle(cname="lz4")}
    with h5py.File(path, "a") as file:
        file.create_dataset(dataset, data=frames, **storage)
    return path


def write_poni(path, shape=(48, 64), pixel=1e-4, **fields):
    """A generic detector with the beam near its middle. A field set to None is left out."""
    config = {"pixel1": pixel, "pixel2": pixel, "max_shape": list(shape), "orientation": 3}
    lines = {
        "poni_version": 2.1,
        "Detector": "Detector",
        "Detector_config": json.dumps(config),
        "Distance": 0.02,
        "Poni1": 0.43 * shape[0] * pixel,
        "Poni2": 0.56 * shape[1] * pixel,
        "Rot1": 0.0,
        "Rot2": 0.0,
        "Rot3": 0.0,
        "Wavelength": 1e-10,
    } | fields
    text = "".join(f"{key}: {value}\n" for key, value in lines.items() if value is not None)
    Path(path).write_text(text)
    return path


@dataclass
class Result:
    """What a NeXus output holds; None for what it lacks."""

    intensity: np.ndarray  # (rows, bins), or (rows, azimuthal bins, bins) for a cake
    errors: np.ndarray | None
    radial: np.ndarray
    azimuthal: np.ndarray | None
    pattern: np.ndarray | None  # the 1D pattern of --with-1d
    pattern_errors: np.ndarray | None
    status: np.ndarray  # for each input frame
    invalid_pixels: np.ndarray
    overloads: np.ndarray | None


def read_result(path):
    with h5py.File(path) as file:

        def read(name):
            return file["entry"][name][()] if name in file["entry"] else None

        return Result(
            intensity=read("data/I"),
            errors=read("data/I_errors"),
            radial=read("data/radial_axis"),
            azimuthal=read("data/azimuthal_axis"),
            pattern=read("azint1d/data/I"),
            pattern_errors=read("azint1d/data/I_errors"),
            status=read("frames/status"),
            invalid_pixels=read("frames/invalid_pixels"),
            overloads=read("frames/overloads"),
        )


def integrate(output, *arguments, status=0):
    """Runs `ringsum integrate ARGUMENTS -o OUTPUT`, replacing any earlier output, and reads it."""
    run("integrate", *arguments, "-o", output, "--overwrite", status=status)
    return read_result(output)
