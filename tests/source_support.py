"""What the tests of the inputs share. source_probe is built with the unit tests."""

import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest

import support

PROBE = support.PROGRAM.with_name("source_probe")
BSLZ4 = dict(hdf5plugin.Bitshuffle(cname="lz4"))
DATA = "/entry/data/data"
DETECTOR = "/entry/instrument/detector"
GEOMETRY = "dist poni1 poni2 rot1 rot2 rot3 pixel1 pixel2 orientation wavelength"


class Refused(Exception):
    """The message of an InputError."""


@dataclass
class Frame:
    file: str
    index: int
    status: int
    cause: str = ""
    pixels: np.ndarray | None = None
    route: tuple = ()  # the encoding, and whether the bytes are in the file or in memory
    valid: tuple = ()


@dataclass
class Found:
    frames: list = field(default_factory=list)
    files: list = field(default_factory=list)
    values: dict = field(default_factory=dict)
    units: dict = field(default_factory=dict)
    geometry: dict = field(default_factory=dict)
    notices: str = ""
    mask: np.ndarray | None = None
    image: np.ndarray | None = None

    @property
    def status(self):
        return [frame.status for frame in self.frames]

    @property
    def routes(self):
        return {frame.route for frame in self.frames if frame.status == 0}

    def expect(self, frames, missing=(), damaged=()):
        """Every frame but those named is exact."""
        lost = dict.fromkeys(missing, support.MISSING) | dict.fromkeys(damaged, support.DAMAGED)
        causes = {frame.cause for frame in self.frames}
        assert self.status == [lost.get(number, 0) for number in range(len(frames))], causes
        for number, frame in enumerate(self.frames):
            if number not in lost and not np.array_equal(frame.pixels, frames[number]):
                np.testing.assert_array_equal(frame.pixels, frames[number], f"frame {number}")
        return self


def parse_frame(fields, pixels, shape):
    frame = Frame(Path(fields[0]).name, int(fields[1]), int(fields[2]))
    if frame.status != 0:
        frame.cause = fields[3]
        return frame
    frame.pixels = np.frombuffer(pixels, fields[3], shape[0] * shape[1]).reshape(shape)
    frame.route = tuple(fields[4:6])
    frame.valid = tuple(map(float, fields[6:]))
    return frame


def parse(output, pixels, mask):
    found = Found()
    for line in output.splitlines():
        kind, *fields = line.split("\t")
        if kind == "shape":
            shape = tuple(map(int, fields))
        elif kind == "notice":
            found.notices += fields[0] + "\n"
        elif kind == "file":
            found.files.append(Path(fields[0]).name)
        elif kind == "values":
            found.units[fields[0]] = fields[1]
            found.values[fields[0]] = np.array(fields[2:], float)
        elif kind == "geometry":
            found.geometry = dict(zip(GEOMETRY.split(), map(float, fields), strict=True))
        else:
            start = len(found.frames) * shape[0] * shape[1] * 4
            found.frames.append(parse_frame(fields, memoryview(pixels)[start:], shape))
    found.mask = np.frombuffer(mask, "u1").reshape(shape) if mask else np.zeros(shape, "u1")
    if pixels and not found.frames:
        found.image = np.frombuffer(pixels, "f4").reshape(shape)
    return found


def probe(*inputs, env=(), open_files=None, **keys):
    """What a Source delivers. The keys are those of source_probe.cpp. Raises Refused."""
    if not PROBE.is_file():
        pytest.skip(f"{PROBE} is not built; configure with -DRINGSUM_TESTS=ON")
    with tempfile.TemporaryDirectory() as folder:
        settings = [f"{key.rstrip('_')}={value}" for key, value in keys.items()]
        words = [PROBE, folder, *settings, "--", *inputs]
        if open_files:
            words = ["sh", "-c", f'ulimit -n {open_files} && exec "$@"', "sh", *words]
        environment = support.environment() | dict(env)
        done = subprocess.run(
            words, capture_output=True, text=True, errors="replace", env=environment, timeout=300
        )
        if done.returncode == 2:
            raise Refused(done.stderr)
        assert (done.returncode, done.stderr) == (0, "")
        return parse(done.stdout, *(Path(folder, name).read_bytes() for name in ("pixels", "mask")))


def refusal(*inputs, **keys):
    with pytest.raises(Refused) as caught:
        probe(*inputs, **keys)
    return str(caught.value)


def frames_of(count, shape=(12, 20), dtype="uint32", seed=0):
    return support.random_frames(count, shape, dtype, seed)


def write_fields(path, group, **fields):
    """Adds datasets. A value may be a pair whose second part is the units, or all attributes."""
    with h5py.File(path, "a") as file:
        parent = file.require_group(group)
        if group == DETECTOR:
            parent.attrs["NX_class"] = "NXdetector"
        for name, value in fields.items():
            value, attributes = value if isinstance(value, tuple) else (value, {})
            parent[name] = value
            if attributes:
                as_dict = {"units": attributes} if isinstance(attributes, str) else attributes
                parent[name].attrs.update(as_dict)
    return path


def write_data_files(folder, frames, per_file, numbered=True):
    paths = []
    for number, first in enumerate(range(0, len(frames), per_file), 1):
        paths.append(folder / f"scan_data_{number:06}.h5")
        support.write_stack(paths[-1], frames[first : first + per_file])
        if numbered:
            with h5py.File(paths[-1], "a") as file:
                file[DATA].attrs["image_nr_low"] = first + 1
    return paths


def write_master(folder, links, promised=None, group="/entry/data", **detector):
    """A master of DECTRIS's first FileWriter format."""
    path = folder / "scan_master.h5"
    targets = {
        f"data_{number:06}": h5py.ExternalLink(f"scan_data_{number:06}.h5", DATA)
        for number in range(1, links + 1)
    }
    write_fields(path, group, **targets)
    write_fields(path, DETECTOR, **detector)
    if promised:
        write_fields(path, DETECTOR + "/detectorSpecific", nimages=1, ntrigger=promised)
    return path


def write_virtual(path, shape, mappings, dtype="uint32", dataset=DATA):
    """`mappings` pairs an index into the virtual dataset with an h5py.VirtualSource."""
    layout = h5py.VirtualLayout(shape, dtype)
    for index, source in mappings:
        layout[index] = source
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset(dataset, layout)
    return path


def source_in(path, shape, dataset=DATA):
    return h5py.VirtualSource(Path(path).name, dataset, shape)


def overwrite(path, offset, content):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(content)


def chunk_info(path, number):
    with h5py.File(path) as file:
        return file[DATA].id.get_chunk_info(number)
