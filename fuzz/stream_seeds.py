"""First inputs for the stream fuzzers: a short series in each codec."""

from collections.abc import Iterable

import numpy as np

from stream_support import V1, V2


def pieces(contents: Iterable[bytes]) -> bytes:
    return b"".join(len(content).to_bytes(2, "little") + content for content in contents)


def stream_seeds() -> dict[str, list[bytes]]:
    frames = np.arange(3 * 4 * 8, dtype="uint16").reshape(3, 4, 8) // 16
    start = {"mask": np.eye(4, 8, dtype="uint32"), "saturation": 99, "geometry": [1.5] * 6}

    def series(maker: V2) -> list[list[bytes]]:
        return maker.whole(frames, [0, 2, 1], **start)

    first = [series(V1(1, codec, (4, 8))) for codec in ("bslz4", "lz4", "raw")]
    second = [series(V2(1, codec, (4, 8))) for codec in ("bslz4", "bszstd", "lz4", "raw")]
    return {
        "stream_v1": [pieces(map(pieces, messages)) for messages in first],
        "stream_v2": [pieces(parts[0] for parts in messages) for messages in second],
    }
