"""Small scans for the tests of the command line, outputs and resuming."""

import gzip
import json
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

import support
from image_writers import cbf_bytes, edf_bytes, npy_bytes, tiff_bytes
from source_support import write_fields

WRITERS = {".cbf": cbf_bytes, ".npy": npy_bytes, ".tif": tiff_bytes}


@dataclass
class Scan:
    folder: Path
    frames: np.ndarray
    stack: Path
    poni: Path

    @property
    def arguments(self):
        return [self.stack, "--poni", self.poni]

    def integrate(self, *flags, name="result.h5", status=0):
        return support.integrate(self.folder / name, self.arguments, *flags, status=status)

    def run(self, *flags, name="result.h5", **expected):
        return support.run(
            "integrate", self.arguments, "-o", self.folder / name, *flags, **expected
        )

    def save(self, name, array):
        np.save(self.folder / name, array)
        return self.folder / name


class Levels:
    """Flat frames in the working directory. With one bin, a row is its frame's level."""

    shape = (6, 8)

    def frames(self, *levels):
        return np.array(levels, "i4")[:, None, None] * np.ones(self.shape, "i4")

    def write(self, name, *levels, dataset="/entry/data/data", fields=(), **header):
        """In the format that the name ends in. A field's value may be a pair with its units."""
        path, frames = Path(name), self.frames(*levels)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix in (".h5", ".nxs"):
            support.write_stack(path, frames, dataset)
            write_fields(path, "/", **dict(fields))
        else:
            write = next((WRITERS[end] for end in path.suffixes if end in WRITERS), edf_bytes)
            content = write(frames, **header)
            path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
        return name

    def run(self, *arguments, status):
        poni = support.write_poni("a.poni", self.shape)
        flags = ["--poni", poni, "--bins", 1, "--no-solid-angle", "--device", "cpu", "--threads", 1]
        return support.run(
            "integrate", *arguments, flags, "-o", "out.h5", "--overwrite", status=status
        ).stderr

    def expect(self, levels, *arguments):
        """None stands for a flagged row. Returns what the run says."""
        said = self.run(*arguments, status=3 if None in levels else 0)
        found = support.read_result("out.h5").intensity[:, 0]
        np.testing.assert_allclose(found, np.array(levels, float), rtol=1e-5)
        return said

    def refusal(self, *arguments):
        return self.run(*arguments, status=2)


def make_scan(folder, frames):
    folder.mkdir(exist_ok=True)
    stack = support.write_stack(folder / "stack.h5", frames)
    return Scan(folder, frames, stack, support.write_poni(folder / "a.poni", frames.shape[1:]))


def make_series(folder, frames, files):
    """A DECTRIS master file, as `stack`, and its data files."""
    data_files = [folder / f"run_data_{number:06}.h5" for number in range(1, files + 1)]
    with h5py.File(folder / "run_master.h5", "w") as master:
        master["entry/instrument/detector/detectorSpecific/nimages"] = len(frames)
        master["entry/instrument/detector/detectorSpecific/ntrigger"] = 1
        for number, (path, part) in enumerate(
            zip(data_files, np.split(frames, files), strict=True)
        ):
            support.write_stack(path, part)
            link = h5py.ExternalLink(path.name, "/entry/data/data")
            master[f"entry/data/data_{number + 1:06}"] = link
    poni = support.write_poni(folder / "a.poni", frames.shape[1:])
    return Scan(folder, frames, folder / "run_master.h5", poni), data_files


def damage(stack, frame):
    """Makes the frame's first block claim to be longer than its chunk."""
    with h5py.File(stack) as file:
        address = file["entry/data/data"].id.get_chunk_info(frame).byte_offset
    with open(stack, "r+b") as file:
        file.seek(address + 12)
        file.write(b"\x7f\xff\xff\xff")


def contents(path):
    """The bytes of every dataset, apart from the time of the run and the names of its parts."""
    found = {}

    def keep(name, node):
        if isinstance(node, h5py.Dataset) and not name.endswith(
            ("reduction/date", "reduction/parts")
        ):
            values = np.asarray(node[()])
            found[name] = values.tolist() if values.dtype == object else values.tobytes()

    with h5py.File(path) as file:
        file.visititems(keep)
    return found


def differences(first, second):
    """The names of the datasets that differ, given two results of contents()."""
    return sorted(name for name in first | second if first.get(name) != second.get(name))


def differences_but_for_parts(first, second):
    of_layout = ("reduction/format_version", "reduction/resume/contents")
    return [name for name in differences(first, second) if not name.endswith(of_layout)]


def read_json(path):
    return json.loads(Path(path).read_text())
