"""Shows a folder as a read-only FUSE file system that adds a delay to every read.

    python benchmarks/slow_storage.py FOLDER MOUNT_POINT [MILLISECONDS]

The delay lies below the page cache, so it hits read(), mappings, read-ahead and direct I/O alike.
Each read then goes to FOLDER's storage by direct I/O. Opening and listing are not delayed.
Mounting takes root, or `unshare -rm`. The messages are those of <linux/fuse.h>, version 7.31.
"""

import contextlib
import ctypes
import errno
import mmap
import os
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

LOOKUP, FORGET, GETATTR, OPEN, READ, RELEASE = 1, 2, 3, 14, 15, 18
INIT, OPENDIR, READDIR, RELEASEDIR, INTERRUPT, BATCH_FORGET = 26, 27, 28, 29, 36, 42
ASYNC_READ, PARALLEL_DIROPS, MAX_PAGES = 1, 1 << 18, 1 << 22
KEEP_CACHE = 2
REQUEST = struct.Struct("<IIQQ16x")  # length, operation, number, node

PAGE = 4096
LARGEST_READ = 1 << 20
READS_AT_ONCE = 128
VALID_SECONDS = 3600

libc = ctypes.CDLL(None, use_errno=True)


class Server:
    def __init__(self, folder: Path, device: int, delay: float) -> None:
        self.device, self.delay = device, delay
        self.paths = [folder, folder, *folder.rglob("*")]  # by node; the root is 1
        self.nodes = {path: node for node, path in enumerate(self.paths)}

    def attributes(self, node: int) -> bytes:
        found = self.paths[node].stat()
        times = [int(found.st_mtime)] * 3
        return struct.pack("<6Q12xII20x", node, found.st_size, 0, *times, found.st_mode, 1)

    def listing(self, node: int, first: int, size: int) -> bytes:
        entries = b""
        for place, name in enumerate(os.listdir(bytes(self.paths[node]))[first:], first + 1):
            entry = struct.pack("<QQII", 1, place, len(name), 0) + name + bytes(-len(name) % 8)
            if len(entries) + len(entry) > size:
                break
            entries += entry
        return entries

    def answer(
        self, operation: int, node: int, body: bytes, buffer: memoryview
    ) -> memoryview | bytes:
        if operation == READ:
            file, offset, size = struct.unpack_from("<QQI", body)
            time.sleep(self.delay)
            skipped = offset % PAGE
            pages = buffer[: (skipped + size + PAGE - 1) // PAGE * PAGE]
            return pages[: os.preadv(file, [pages], offset - skipped)][skipped : skipped + size]
        if operation == INIT:
            (read_ahead,) = struct.unpack_from("<8xI", body)
            flags = ASYNC_READ | PARALLEL_DIROPS | MAX_PAGES
            limits = (65535, 65535, PAGE, 1, LARGEST_READ // PAGE)  # the threads are the limit
            return struct.pack("<4IHHIIH34x", 7, 31, read_ahead, flags, *limits)
        if operation == LOOKUP:
            child = self.nodes.get(self.paths[node] / os.fsdecode(body.rstrip(b"\0")))
            if child is None:
                raise OSError(errno.ENOENT, "")
            entry = struct.pack("<4Q8x", child, 0, VALID_SECONDS, VALID_SECONDS)
            return entry + self.attributes(child)
        if operation == GETATTR:
            return struct.pack("<Q8x", VALID_SECONDS) + self.attributes(node)
        if operation in (OPEN, OPENDIR):
            file = os.open(self.paths[node], os.O_DIRECT if operation == OPEN else 0)
            return struct.pack("<QI4x", file, KEEP_CACHE)
        if operation in (RELEASE, RELEASEDIR):
            os.close(*struct.unpack_from("<Q", body))
            return b""
        if operation == READDIR:
            return self.listing(node, *struct.unpack_from("<8xQI", body))
        raise OSError(errno.ENOSYS, "")

    def serve(self) -> None:
        buffer = memoryview(mmap.mmap(-1, LARGEST_READ + PAGE))  # aligned, as direct I/O needs
        with contextlib.suppress(OSError):  # once it is unmounted
            while request := os.read(self.device, 4 * PAGE):
                _, operation, number, node = REQUEST.unpack_from(request)
                if operation in (FORGET, BATCH_FORGET, INTERRUPT):
                    continue
                try:
                    status, reply = 0, self.answer(operation, node, request[REQUEST.size :], buffer)
                except OSError as error:
                    status, reply = -(error.errno or errno.EIO), b""
                os.writev(
                    self.device, [struct.pack("<IiQ", 16 + len(reply), status, number), reply]
                )


@contextlib.contextmanager
def mounted(folder: Path, point: Path, milliseconds: float) -> Iterator[int]:
    """Serves the files that are in `folder` now, and gives the server's process. Raises OSError."""
    command = [sys.executable, __file__, str(folder), str(point), str(milliseconds)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout is not None
        if problem := server.stdout.readline().decode().strip():
            raise OSError(problem)
        yield server.pid


def main() -> None:
    """Prints an empty line once it is mounted, or else the cause. Serves until its input ends."""
    folder, point = Path(sys.argv[1]), os.fsencode(sys.argv[2])
    delay = float(sys.argv[3] if len(sys.argv) > 3 else 5) / 1000
    read_only, detach = 1, 2
    try:
        device = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={device},rootmode=40000,user_id={os.getuid()},group_id={os.getgid()}"
        if libc.mount(b"slow", point, b"fuse", ctypes.c_ulong(read_only), options.encode()) != 0:
            raise OSError(os.strerror(ctypes.get_errno()))
    except OSError as error:
        print(f"FUSE cannot be mounted: {error}")
        return
    try:
        server = Server(folder, device, delay)
        for _ in range(READS_AT_ONCE):
            threading.Thread(target=server.serve, daemon=True).start()
        print(flush=True)
        sys.stdin.read()
    finally:
        libc.umount2(point, detach)


if __name__ == "__main__":
    main()
