"""A first input for output_fuzz: an object header with a continuation, and a one-node index."""

import struct


def output_seeds() -> dict[str, list[bytes]]:
    header = struct.pack("<BBHII4x", 1, 0, 2, 1, 24)
    continuation = struct.pack("<HH4xQQ", 16, 16, 88, 24)
    layout = struct.pack("<HH4xBBBQ5x", 8, 16, 3, 2, 3, 4096)
    index = b"TREE".ljust(4080, b"\0") + b"ringsum1" + struct.pack("<Q", 200)
    return {"output": [(header + continuation + layout).ljust(4096 - 48, b"\0") + index]}
