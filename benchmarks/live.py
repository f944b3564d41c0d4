"""`ringsum live` on a Stream V2 that this process sends, over ipc:// or loopback.

Every run's rows are compared with those of `ringsum integrate`, bit for bit.
"""

import argparse
import contextlib
import io
import json
import multiprocessing
import os
import resource
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cbor2
import h5py
import hdf5plugin
import numpy as np
import zmq

import harness

TAGS = {"uint8": 64, "uint16": 69, "uint32": 70}
NUMBERS = struct.Struct(">cQ9scQ")  # the last two values of an image's map, and the key between


class Detector:
    """Sends a stack's chunks with no copy. Like a real one, it drops what its queue cannot take."""

    def __init__(self, stack: Path, queue: int, address: str) -> None:
        with h5py.File(stack) as file:
            data = file[harness.image_dataset(file)]
            self.shape, self.dtype = data.shape[1:], data.dtype
            chunks = [data.id.read_direct_chunk((i, 0, 0))[1] for i in range(len(data))]
        self.frame_bytes = sum(map(len, chunks)) / len(chunks)
        # More messages than ZeroMQ can hold, so that none is renumbered while it waits.
        self.frames = [place % len(chunks) for place in range(max(len(chunks), queue + 4))]
        self.messages = [self.image(chunks[frame]) for frame in self.frames]
        self.queue, self.address = queue, address
        self.series = self.sent = 0

    def image(self, chunk: bytes) -> bytearray:
        packed = cbor2.CBORTag(56500, ["bslz4", self.dtype.itemsize, chunk])
        array = cbor2.CBORTag(40, [self.shape, cbor2.CBORTag(TAGS[self.dtype.name], packed)])
        numbers = {"series_id": 2**63, "image_id": 2**63}  # which take 8 bytes each
        return bytearray(cbor2.dumps({"type": "image", "data": {"one": array}, **numbers}))

    @contextlib.contextmanager
    def bound(self) -> Iterator[str]:
        with zmq.Context() as context, context.socket(zmq.PUSH) as self.socket:
            self.socket.sndhwm, self.socket.linger, self.socket.sndtimeo = self.queue, 0, 120_000
            if self.address.startswith("ipc"):
                self.socket.sndbuf = 4 << 20  # TCP finds its own size
            self.socket.bind(self.address)
            yield self.socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def send(self, kind: str, **keys: object) -> None:
        self.socket.send(cbor2.dumps({"type": kind, "series_id": self.series, **keys}))

    def arm(self, count: int) -> None:
        self.series += 1
        rows, columns = self.shape
        self.send("start", number_of_images=count, image_size_y=rows, image_size_x=columns)

    def expose(self, number: int, flags: int = 0) -> int:
        """Returns the frame that it sent."""
        place = self.sent % len(self.messages)
        message = self.messages[place]
        numbers = (b"\x1b", self.series, b"\x68image_id", b"\x1b", number)
        NUMBERS.pack_into(message, len(message) - NUMBERS.size, *numbers)
        self.socket.send(message, flags, copy=False)
        self.sent += 1
        return self.frames[place]

    def send_series(self, count: int, rate: float | None, armed: float = 0) -> np.ndarray:
        """With no rate, it waits for its reader. Returns each image's frame, or -1 if dropped."""
        self.arm(count)
        time.sleep(armed)
        frames, began = np.full(count, -1), time.perf_counter()
        for number in range(count):
            if rate and (early := began + number / rate - time.perf_counter()) > 0:
                time.sleep(early)
            with contextlib.suppress(zmq.Again):
                frames[number] = self.expose(number, zmq.DONTWAIT if rate else 0)
        self.seconds = time.perf_counter() - began
        self.send("end")
        return frames


@dataclass
class Bench:
    arguments: argparse.Namespace
    folder: Path
    stack: Path
    poni: Path
    detector: Detector
    wanted: np.ndarray


@dataclass
class Outcome:
    count: int
    rate: float  # at which they were offered
    dropped: int  # by the sender
    overrun: int
    cpu_seconds: float
    report: dict[str, Any]


class Live:
    def __init__(self, bench: Bench, process: subprocess.Popen[str]) -> None:
        self.bench, self.process = bench, process

    def read_line(self) -> dict[str, Any]:
        assert self.process.stdout is not None
        return json.loads(self.process.stdout.readline())

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def resident_megabytes(self) -> float:
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * resource.getpagesize() / 1e6

    def series(self, count: int, rate: float | None, armed: float = 0.2) -> Outcome:
        before = self.cpu_seconds()
        frames = self.bench.detector.send_series(count, rate, armed)
        report = self.read_line()
        used = self.cpu_seconds() - before
        with h5py.File(report["output"]) as file:
            status, rows = file["entry/frames/status"][()], file["entry/data/I"][()]
        Path(report["output"]).unlink()
        good, dropped, overrun = status == 0, frames < 0, status == 6
        if not np.array_equal(status == 1, dropped) or not (good | dropped | overrun).all():
            raise SystemExit("frames are flagged that were neither dropped nor overrun")
        if not np.array_equal(rows[good], self.bench.wanted[frames[good]], equal_nan=True):
            raise SystemExit("the stream's rows differ from those of ringsum integrate")
        offered = count / self.bench.detector.seconds
        return Outcome(count, offered, dropped.sum(), overrun.sum(), used, report)


@contextlib.contextmanager
def live(bench: Bench, threads: int) -> Iterator[Live]:
    """After a first series, which builds what is built once."""
    with bench.detector.bound() as address:
        command = [harness.PROGRAM, "live", address, "--sole-reader", "--poni", bench.poni]
        command += ["-o", bench.folder / "{scan}.h5", "--device", "cpu", "--threads", threads]
        with subprocess.Popen(
            [*map(str, command), "--quiet"], stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                running = Live(bench, process)
                running.read_line()
                running.series(len(bench.wanted), None)
                yield running
            finally:
                process.kill()


def cost_of_files(bench: Bench, threads: int, count: int) -> tuple[float, float]:
    """Frames in a CPU-second, and in a second, without the set-up."""

    def run(source: Path, *flags: str) -> np.ndarray:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        words = ["--device", "cpu", "--threads", threads, *flags]
        done = harness.integrate(source, bench.poni, words, rows=[0])
        used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        return np.array([done.report["frames"], used, done.seconds])

    with tempfile.TemporaryDirectory(dir=bench.stack.parent) as folder:
        series = Path(folder, "series")
        harness.link_series([bench.stack], series, max(2, count // len(bench.wanted)))
        frames, used, seconds = run(series) - run(bench.stack, "--frames", ":1")
    return frames / used, frames / seconds


def cpu_time(bench: Bench) -> None:
    """The stream runs at 60 % of the files' rate, and its cost includes receiving."""
    titles = ("Files: frames in a CPU-second", "Stream: frames/s", "In a CPU-second", "Share")
    harness.print_head("Threads", *titles, "Lost")
    seconds = bench.arguments.seconds
    for threads in sorted({1, min(4, bench.arguments.threads), bench.arguments.threads}):
        of_files, rate = cost_of_files(bench, threads, round(300 * threads * seconds))
        rate = min(0.6 * rate, 1200)
        with live(bench, threads) as running:
            done = running.series(max(2, round(rate * seconds)), rate)
        lost = done.dropped + done.overrun
        of_stream = (done.count - lost) / done.cpu_seconds
        figures = (f"{figure:,.0f}" for figure in (of_files, done.rate, of_stream))
        harness.print_row(threads, *figures, f"{of_stream / of_files:.0%}", lost)


def rates(bench: Bench) -> None:
    """Drops mean that receiving is the limit, and overruns that integrating is."""
    titles = ("Gbit/s", "Frames", "Dropped by the sender", "Overrun", "Cores busy")
    harness.print_head("Frames/s offered", *titles, "99 % of rows within, ms")
    with live(bench, bench.arguments.threads) as running:
        for rate in bench.arguments.rates:
            done = running.series(max(2, round(rate * bench.arguments.seconds)), rate)
            harness.print_row(
                f"{done.rate:,.0f}",
                f"{8e-9 * done.rate * bench.detector.frame_bytes:.1f}",
                done.count,
                done.dropped,
                done.overrun,
                f"{done.cpu_seconds * done.rate / done.count:.1f}",
                f"{1e3 * done.report['latency']['percentile_99']:.0f}",
            )
            if done.dropped or done.overrun:
                break


def peer_loop(address: str, poni: Path | None, shape: tuple, dtype: str, counts: Any) -> None:
    """Receives, and with a PONI file integrates. It adds to `counts` the loops that are ready,
    and the frames done."""
    if poni:
        import pyFAI  # which takes seconds

        integrator, method = pyFAI.load(str(poni)), ("full", "csc", "cython")
        first = integrator.integrate1d(np.zeros(shape, dtype), 1000, method=method)
        engine = integrator.engines[first.method].engine
        options = {"dummy": np.iinfo(dtype).max, "delta_dummy": 1}
        options["solidangle"] = integrator.solidAngleArray().astype("f4")
        file, pixels = h5py.File(io.BytesIO(), "w", rdcc_nbytes=0), np.empty(shape, dtype)
        codec = hdf5plugin.Bitshuffle(cname="lz4")
        stored = file.create_dataset("frame", shape, dtype, chunks=shape, **codec)
    socket = zmq.Context().socket(zmq.PULL)
    socket.rcvhwm = 4 if poni else 64
    socket.connect(address)
    with counts.get_lock():
        counts[0] += 1
    while True:
        message = socket.recv(copy=False)
        if poni and (keys := cbor2.loads(message.bytes))["type"] == "image":
            stored.id.write_direct_chunk((0, 0), keys["data"]["one"].value[1].value.value[2])
            stored.read_direct(pixels)
            engine.integrate_ng(pixels, **options)
        with counts.get_lock():
            counts[1] += 1


def peers(bench: Bench) -> None:
    """Several loops share the messages, each on a connection of its own."""
    harness.print_head("Reader", "Processes", "Frames/s")
    detector, spawn = bench.detector, multiprocessing.get_context("spawn")
    cases: list[tuple[str, Path | None, int]] = [("pyzmq, only receiving", None, 1)]
    cases += [("pyzmq and pyFAI", bench.poni, n) for n in sorted({1, bench.arguments.threads})]
    for title, poni, processes in cases:
        counts = spawn.Array("q", 2)
        with detector.bound() as address:
            given = (address, poni, detector.shape, detector.dtype.name, counts)
            loops = [spawn.Process(target=peer_loop, args=given) for _ in range(processes)]
            for loop in loops:
                loop.start()
            try:
                while counts[0] < processes and all(loop.is_alive() for loop in loops):
                    time.sleep(0.1)
                began = time.perf_counter()
                while (seconds := time.perf_counter() - began) < bench.arguments.seconds:
                    if detector.socket.poll(10, zmq.POLLOUT):
                        detector.sent += 1
                        message = detector.messages[detector.sent % len(detector.messages)]
                        detector.socket.send(message, copy=False)
                if not all(loop.is_alive() for loop in loops):
                    raise SystemExit(f"a loop of {title} failed")
                harness.print_row(title, processes, f"{counts[1] / seconds:,.0f}")
            finally:
                for loop in loops:
                    loop.kill()
                    loop.join()


def latency(bench: Bench) -> None:
    """From a message's arrival until its row can be read, as ringsum times it."""
    harness.print_head("Frames/s", "Rows", "Median, ms", "99 %, ms", "Longest, ms", "Lost")
    with live(bench, bench.arguments.threads) as running:
        for rate in (10, 1000):
            done = running.series(max(2, round(rate * bench.arguments.seconds)), rate)
            found = done.report["latency"]
            times = (f"{1e3 * found[key]:.1f}" for key in ("median", "percentile_99", "longest"))
            harness.print_row(rate, found["rows"], *times, done.dropped + done.overrun)


def idle(bench: Bench) -> None:
    harness.print_head("Idle", "Share of a core")
    with live(bench, bench.arguments.threads) as running:

        def measure(title: str) -> None:
            time.sleep(0.5)
            before = running.cpu_seconds()
            time.sleep(seconds := bench.arguments.seconds)
            harness.print_row(title, f"{(running.cpu_seconds() - before) / seconds:.2%}")

        measure("Between series")
        bench.detector.arm(9)
        measure("Armed")
        bench.detector.expose(0)
        measure("Within a series")
        bench.detector.socket.close()
        measure("With no sender")


def memory(bench: Bench) -> None:
    """Series of 4 frames. One that built a plan would take as long as a start does."""
    harness.print_head("Series", "Resident MB", "Open files", "ms for a series")
    step = max(1, bench.arguments.series // 5)
    with live(bench, bench.arguments.threads) as running:
        for done in range(step, bench.arguments.series + 1, step):
            began = time.perf_counter()
            for _ in range(step):
                running.series(4, None, armed=0)
            each = 1e3 * (time.perf_counter() - began) / step
            files = len(os.listdir(f"/proc/{running.process.pid}/fd"))
            harness.print_row(done, f"{running.resident_megabytes():.1f}", files, f"{each:.1f}")


TABLES = {table.__name__: table for table in (cpu_time, rates, peers, latency, idle, memory)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", help=f"of {', '.join(TABLES)}; all by default")
    add("--seconds", type=float, default=10, help="of each run")
    add("--rates", type=float, nargs="+", default=[600, 1200, 1600, 2000, 2400, 3000, 4000])
    add("--series", type=int, default=1000, help="for the table of memory")
    add("--threads", type=int, default=max(1, len(os.sched_getaffinity(0)) - 3))
    add("--transport", choices=["ipc", "tcp"], default="ipc", help="tcp is on 127.0.0.1")
    add("--queue", type=int, default=200, help="messages that the sender holds before it drops")
    add("--workload", default="ramp")
    add("--frames", type=int, default=64, help="distinct ones")
    add("--folder", type=Path, help="keep the stack here, and use one that is found")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.tables if name not in TABLES]:
        parser.error(f"there is no table {', '.join(unknown)}")

    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.folder or Path(scratch)) / f"live-{arguments.frames}"
        stack, poni = (folder / f"{arguments.workload}.{end}" for end in ("h5", "poni"))
        if not poni.exists():
            folder.mkdir(parents=True, exist_ok=True)
            harness.synthesise(folder, arguments.workload, arguments.frames)
        address = f"ipc://{scratch}/stream" if arguments.transport == "ipc" else "tcp://127.0.0.1:*"
        detector = Detector(stack, arguments.queue, address)
        wanted = harness.integrate(stack, poni).intensity
        bench = Bench(arguments, Path(scratch), stack, poni, detector, wanted)
        print(
            f"`{arguments.workload}`, {detector.frame_bytes / 1e6:.2f} MB a frame,",
            f"over {arguments.transport}, {arguments.threads} threads",
        )
        for name in arguments.tables or TABLES:
            TABLES[name](bench)


if __name__ == "__main__":
    main()
