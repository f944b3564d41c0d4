"""First inputs for chunk_index_fuzz: a leaf and an inner node, for datasets of 2 to 5 axes."""

import struct


def node(axes: int, level: int, children: int) -> bytes:
    head = b"TREE" + struct.pack("<BBHqq", 1, level, children, -1, -1)
    return head + b"".join(
        struct.pack(f"<IIQ{8 * axes}xQ", 5000, 0, 57 * child, 4096 * (child + 1))
        for child in range(children)
    )


def chunk_index_seeds() -> dict[str, list[bytes]]:
    return {"chunk_index": [node(axes, 0, 2) + node(axes, 1, 5) for axes in range(2, 6)]}
