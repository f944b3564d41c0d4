"""Running tests/unit/image_probe.cpp."""

import subprocess

import numpy as np
import pytest

import support

VALID, INVALID, OVERLOAD = range(3)


class Probe(dict):
    """What tests/unit/image_probe.cpp says of a file."""

    def __init__(self, file, mode, out, selector):
        program = support.PROGRAM.parent / "image_probe"
        done = subprocess.run([program, mode, file, out, selector], capture_output=True, timeout=60)
        assert (done.returncode, done.stderr) == (0, b"")
        super().__init__(line.split("\t", 1) for line in done.stdout.decode().splitlines())
        self.file, self.out = file, out
        if "this build cannot read" in self.get("error", ""):
            pytest.skip(self["error"])

    def frame(self, index=0):
        assert f"type.{index}" in self, self
        shape = [int(size) for size in self["shape"].split(" x ")]
        return np.fromfile(f"{self.out}.{index}", self[f"type.{index}"]).reshape(shape)

    def expect(self, frames):
        """Every frame is exact; types that engines lack arrive as float32."""
        assert int(self.get("frames", 0)) == len(frames), self
        for index, frame in enumerate(frames):
            narrowed = frame.itemsize == 8 or frame.dtype.kind == "f"
            wanted = frame.astype("f4" if narrowed else frame.dtype.newbyteorder("="))
            wanted = wanted.astype("u1") if frame.dtype == bool else wanted
            np.testing.assert_array_equal(self.frame(index), wanted, strict=True)

    def states(self, index=0):
        return np.fromfile(f"{self.out}.states.{index}", "u1").tolist()

    def values(self, index=0):
        start = f"value.{index}."
        return {key[len(start) :]: float(self[key]) for key in self if key.startswith(start)}

    def faults(self):
        return {key: text for key, text in self.items() if key.startswith("error")}


@pytest.fixture(name="probe")
def probe_fixture(tmp_path):
    """probe(path or bytes). By default the file has no suffix: formats are known by content."""

    def run(source, mode="frames", selector="", name="input"):
        if isinstance(source, bytes):
            (tmp_path / name).write_bytes(source)
            source = tmp_path / name
        return Probe(source, mode, tmp_path / "pixels", selector)

    return run


def noise(dtype, shape=(3, 21, 37), seed=0):
    """Values from the whole range of the type."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        return rng.normal(0, 1000, shape).astype(dtype)
    return np.frombuffer(rng.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)
