"""A detector of our own writing, which sends Stream V1 or V2, and `ringsum live` to read it."""

import contextlib
import functools
import io
import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import cbor2
import h5py
import hdf5plugin
import numpy as np
import zmq

import support
from support import wait_until

SHAPE = (48, 64)
TAGS = dict(uint8=64, uint16=69, uint32=70, int8=72, int16=77, int32=78, float32=85)
FILTERS = {
    "bslz4": hdf5plugin.Bitshuffle(cname="lz4"),
    "bszstd": hdf5plugin.Bitshuffle(cname="zstd"),
    "lz4": hdf5plugin.LZ4(),
}


def chunk_of(image, codec):
    if codec == "raw":
        return image.tobytes()
    with h5py.File(io.BytesIO(), "w") as file:
        stored = file.create_dataset("image", data=image, chunks=image.shape, **FILTERS[codec])
        return stored.id.read_direct_chunk((0, 0))[1]


def tagged(image, codec="bslz4", chunk=None):
    content = chunk_of(image, codec) if chunk is None else chunk
    if codec != "raw":
        content = cbor2.CBORTag(56500, [codec, 0 if codec == "lz4" else image.itemsize, content])
    return cbor2.CBORTag(40, [image.shape, cbor2.CBORTag(TAGS[image.dtype.name], content)])


@dataclass
class V2:
    """Makes the messages of one series, each a list of parts. `more` adds or replaces keys."""

    series: int = 1
    codec: str = "bslz4"
    shape: tuple = SHAPE
    signature: bytes = b"\xd9\xd9\xf7"
    everywhere: dict = field(default_factory=dict)

    def message(self, kind, **more):
        head = {"type": kind, "series_id": self.series, "series_unique_id": "always the same"}
        return [self.signature + cbor2.dumps(head | self.everywhere | more)]

    def start(self, frames, mask=None, saturation=None, geometry=None, **more):
        keys = {"number_of_images": frames, "saturation_value": saturation, "channels": ["one"]}
        keys |= {"image_size_y": self.shape[0], "image_size_x": self.shape[1]}
        keys["pixel_mask"] = None if mask is None else {"one": tagged(mask, self.codec)}
        if geometry:
            names = "beam_center_x beam_center_y pixel_size_x pixel_size_y incident_wavelength"
            keys |= dict(zip(names.split(), geometry[:5], strict=True))
            keys["detector_translation"] = [0.0, 0.0, -geometry[5]]
        return self.message("start", **keys | more)

    def image(self, number, pixels, chunk=None, **more):
        keys = {"image_id": number, "start_time": [number + 8, 4]}
        keys["data"] = {"one": tagged(pixels, self.codec, chunk)}
        return self.message("image", **keys | more)

    def end(self):
        return self.message("end")

    def whole(self, frames, order=None, **start):
        numbers = range(len(frames)) if order is None else order
        images = [self.image(number, frames[number]) for number in numbers]
        return [self.start(len(frames), **start), *images, self.end()]


def text(**keys):
    return json.dumps(keys).encode()


class V1(V2):
    def start(self, frames, mask=None, saturation=None, geometry=None, **more):
        keys = {"nimages": frames, "ntrigger": 1, "countrate_correction_count_cutoff": saturation}
        keys |= {"y_pixels_in_detector": self.shape[0], "x_pixels_in_detector": self.shape[1]}
        if geometry:
            names = "beam_center_x beam_center_y x_pixel_size y_pixel_size wavelength"
            keys |= dict(zip([*names.split(), "detector_distance"], geometry, strict=True))
        detail = "basic" if mask is None else "all"
        parts = [text(htype="dheader-1.0", series=self.series, header_detail=detail)]
        parts.append(text(**keys | more))
        if mask is not None:
            flat = np.full(self.shape, 3, "float32")
            for kind, array in (
                ("flatfield", flat),
                ("pixelmask", mask),
                ("countrate_table", flat),
            ):
                layout = {"shape": array.shape[::-1], "type": array.dtype.name}
                parts += [text(htype=f"d{kind}-1.0", **layout), array.tobytes()]
        return [*parts, b"an appendix"]

    def image(self, number, pixels, chunk=None, **more):
        if chunk is None:
            # A bare block follows the 16 bytes of headers in an LZ4 chunk that shrank.
            chunk = chunk_of(pixels, self.codec)[16 if self.codec == "lz4" else 0 :]
        names = {"bslz4": f"bs{8 * pixels.itemsize}-lz4<", "lz4": "lz4<", "raw": "<"}
        layout = {"shape": pixels.shape[::-1], "type": pixels.dtype.name, "size": len(chunk)}
        return [
            text(htype="dimage-1.0", series=self.series, frame=number, hash=""),
            text(htype="dimage_d-1.0", **layout | {"encoding": names[self.codec]} | more),
            chunk,
            text(htype="dconfig-1.0", start_time=(number + 8) * 250_000_000),
        ]

    def end(self):
        return [text(htype="dseries_end-1.0", series=self.series)]


@contextlib.contextmanager
def zmq_socket(kind):
    with zmq.Context() as context, context.socket(kind) as socket:
        socket.linger, socket.sndtimeo, socket.rcvtimeo = 0, 60_000, 60_000
        yield socket


class Live:
    """A running `ringsum live`, and the socket that it reads."""

    def __init__(self, process, socket):
        self.process, self.socket = process, socket
        self.reports = []

    def send(self, *messages):
        """The command may end with its last frame, and then takes nothing more."""

        def is_sent(message):
            with contextlib.suppress(zmq.Again):
                self.socket.send_multipart(message, zmq.DONTWAIT, copy=False)
                return True
            return self.process.poll() is not None

        for message in messages:
            wait_until(functools.partial(is_sent, message))

    @property
    def said(self):
        return Path("said.txt").read_text()

    def wait_to_hear(self, words):
        wait_until(lambda: words in self.said or self.process.poll() is not None)
        assert words in self.said

    def wait_for_scan(self):
        self.reports.append(json.loads(self.process.stdout.readline()))
        return self.reports[-1]


@contextlib.contextmanager
def live(*words, status=0, address="tcp://127.0.0.1:*", **popen):
    """On leaving, waits for the command to end by itself. It runs in the working directory."""
    with zmq_socket(zmq.PUSH) as socket, open("said.txt", "w") as said:
        socket.bind(address)
        command = [support.PROGRAM, "live", socket.last_endpoint.decode(), *map(str, words)]
        pipes = {"stdout": subprocess.PIPE, "stderr": said, "text": True}
        with subprocess.Popen(command, env=support.environment(), **pipes, **popen) as process:
            running = Live(process, socket)
            try:
                assert "ready" in process.stdout.readline(), running.said
                yield running
                process.wait(timeout=60)
                running.reports += map(json.loads, process.stdout)
            finally:
                process.kill()
    assert process.returncode == status, running.said
