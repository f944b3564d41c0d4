"""A detector that watches a powder being heated, and sends DECTRIS's Stream V2.

    python simulated_detector.py ipc://detector --frames 300 --rate 10

The rings move inwards as the lattice expands, and a second phase appears half way. It waits for a
consumer, such as `ringsum live ipc://detector --sole-reader -o result.h5`. Needs pyzmq and cbor2.
"""

import argparse
import contextlib
import time
from typing import Any

import cbor2
import numpy as np
import zmq

SIZE, PIXEL, DISTANCE, ANGSTROMS = 512, 150e-6, 0.1, 0.7
CHANNEL = "threshold_1"
SELF_DESCRIBED, ARRAY_2D, UINT32 = 55799, 40, 70  # CBOR tags

RADII = np.hypot(*(np.indices((SIZE, SIZE)) + 0.5 - SIZE / 2)) * PIXEL
Q = 4 * np.pi * np.sin(np.arctan2(RADII, DISTANCE) / 2) / ANGSTROMS  # 1/Å


def rings(lattice: float, squares: list[int]) -> np.ndarray:
    """Of a cubic lattice, for these values of h² + k² + l²."""
    places = 2 * np.pi * np.sqrt(squares) / lattice
    return np.sum([np.exp(-(((Q - q) / 0.02) ** 2)) / q for q in places], axis=0)


def expose(heat: float, rng: np.random.Generator) -> np.ndarray:
    """`heat` runs from 0 to 1."""
    share = (1 + np.tanh((heat - 0.55) * 12)) / 2
    cold = rings(6 * (1 + 0.04 * heat), [1, 2, 3, 4, 5, 6, 8])
    hot = rings(7 * (1 + 0.04 * heat), [3, 4, 8, 11, 12])
    return rng.poisson(5 + 200 * ((1 - share) * cold + share * hot)).astype("<u4")


def message(kind: str, **fields: Any) -> bytes:
    content = {"type": kind, "series_id": 1, "series_unique_id": "simulated", **fields}
    return cbor2.dumps(cbor2.CBORTag(SELF_DESCRIBED, content))


def start(frames: int) -> bytes:
    return message(
        "start",
        number_of_images=frames,
        channels=[CHANNEL],
        image_size_x=SIZE,
        image_size_y=SIZE,
        pixel_size_x=PIXEL,
        pixel_size_y=PIXEL,
        beam_center_x=SIZE / 2,
        beam_center_y=SIZE / 2,
        detector_translation=[0.0, 0.0, DISTANCE],
        incident_wavelength=ANGSTROMS,
    )


def image(number: int, pixels: np.ndarray, milliseconds: int) -> bytes:
    array = cbor2.CBORTag(ARRAY_2D, [pixels.shape, cbor2.CBORTag(UINT32, pixels.tobytes())])
    return message("image", image_id=number, start_time=[milliseconds, 1000], data={CHANNEL: array})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("address", help="to listen on, such as tcp://127.0.0.1:31001")
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--rate", type=float, default=10, help="frames a second")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
        leaving = socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        socket.linger = 0
        socket.bind(arguments.address)
        socket.send(start(arguments.frames))
        began = time.monotonic()
        for number in range(arguments.frames):
            pixels, due = expose(number / arguments.frames, rng), number / arguments.rate
            time.sleep(max(0, began + due - time.monotonic()))
            socket.send(image(number, pixels, round(due * 1000)))
        with leaving:
            # A consumer may leave once it has the last image, and sending would then wait for ever.
            zmq.select([leaving], [socket], [])
            with contextlib.suppress(zmq.Again):
                socket.send(message("end"), zmq.DONTWAIT)
            leaving.recv_multipart()  # closing sooner could lose the last messages


if __name__ == "__main__":
    main()
