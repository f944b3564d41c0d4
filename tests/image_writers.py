"""Image files as bytes, in variants that no library writes on request."""

import io
import struct
import zlib

import numpy as np


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def edf_bytes(frames, pack=bytes, **entries):
    """An entry set to None is left out."""
    out = b""
    for frame in frames:
        data = pack(frame.tobytes())
        kind = {"u": "Unsigned", "i": "Signed", "f": "FloatIEEE"}[frame.dtype.kind]
        header = {
            "ByteOrder": "HighByteFirst" if frame.dtype.byteorder == ">" else "LowByteFirst",
            "DataType": f"{kind}{8 * frame.itemsize}",
            "Dim_1": frame.shape[1],
            "Dim_2": frame.shape[0],
            "Size": len(data),
        } | entries
        lines = [f"{key} = {value} ;\n" for key, value in header.items() if value is not None]
        out += ("{\nHeaderID = EH:1 ;\n" + "".join(lines)).ljust(510).encode() + b"}\n" + data
    return out


def byte_offset(frame):
    out, previous = [], 0
    for pixel in frame.ravel().tolist():
        step = (pixel - previous + 2**63) % 2**64 - 2**63
        for width in (1, 2, 4, 8):
            escape = -(2 ** (8 * width - 1))
            fits = width == 8 or abs(step) < -escape
            out.append((step if fits else escape).to_bytes(width, "little", signed=True))
            if fits:
                break
        previous = pixel
    return b"".join(out)


def cbf_bytes(frames, compress=True, text=""):
    out = f"###CBF: VERSION 1.5\r\ndata_test\r\n{text}".encode()
    for frame in frames:
        data = byte_offset(frame) if compress else frame.tobytes()
        sign = "unsigned" if frame.dtype.kind == "u" else "signed"
        kind = "real IEEE" if frame.dtype.kind == "f" else "integer"
        conversions = ';\r\n     conversions="x-CBF_BYTE_OFFSET"' if compress else ""
        order = "BIG" if frame.dtype.byteorder == ">" else "LITTLE"
        lines = [
            "_array_data.data\r\n;\r\n--CIF-BINARY-FORMAT-SECTION--",
            f"Content-Type: application/octet-stream{conversions}",
            "Content-Transfer-Encoding: BINARY",
            f"X-Binary-Size: {len(data)}",
            f'X-Binary-Element-Type: "{sign} {8 * frame.itemsize}-bit {kind}"',
            f"X-Binary-Element-Byte-Order: {order}_ENDIAN",
            f"X-Binary-Number-of-Elements: {frame.size}",
            f"X-Binary-Size-Fastest-Dimension: {frame.shape[1]}",
            f"X-Binary-Size-Second-Dimension: {frame.shape[0]}",
        ]
        out += "\r\n".join(lines).encode() + b"\r\n\r\n\x0c\x1a\x04\xd5" + data
        out += b"\r\n--CIF-BINARY-FORMAT-SECTION----\r\n;\r\n"
    return out


def tiff_pieces(frame, rows, tile):
    if not tile:
        return [frame[top : top + rows].tobytes() for top in range(0, len(frame), rows)]
    padded = np.pad(frame, [(0, -size % tile) for size in frame.shape])
    return [
        padded[top : top + tile, left : left + tile].tobytes()
        for top in range(0, padded.shape[0], tile)
        for left in range(0, padded.shape[1], tile)
    ]


def tiff_bytes(frames, rows=2**20, tile=0, gap=0, deflate=False, text="", tags=None):
    """Each page is its directory, its long values, then its strips or tiles, `gap` bytes apart.

    `tags` maps a page's index to tags that replace its own.
    """
    order = ">" if frames[0].dtype.byteorder == ">" else "<"
    out = (b"MM" if order == ">" else b"II") + struct.pack(order + "HI", 42, 8)
    for index, frame in enumerate(frames):
        pieces = tiff_pieces(frame, rows, tile)
        pieces = [zlib.compress(piece) for piece in pieces] if deflate else pieces
        sizes = [len(piece) for piece in pieces]
        extras_at, pixels_at = len(out) + 200, len(out) + 400 + 8 * len(pieces)
        offsets = (pixels_at + np.cumsum([0, *sizes[:-1]]) + gap * np.arange(len(sizes))).tolist()
        entries = {256: frame.shape[1], 257: frame.shape[0], 258: 8 * frame.itemsize, 262: 1}
        entries |= {259: 8 if deflate else 1, 339: " uif".index(frame.dtype.kind)}
        entries |= {322: tile, 323: tile} if tile else {278: rows}
        entries |= {324: offsets, 325: sizes} if tile else {273: offsets, 279: sizes}
        entries |= ({270: text} if text else {}) | (tags or {}).get(index, {})
        directory, extras = struct.pack(order + "H", len(entries)), b""
        for tag, value in sorted(entries.items()):
            is_text = isinstance(value, str)
            data = value.encode() + b"\0" if is_text else np.array(value, order + "u4").tobytes()
            kind, count = (2, len(data)) if is_text else (4, len(data) // 4)
            if len(data) > 4:
                data, extras = struct.pack(order + "I", extras_at + len(extras)), extras + data
            directory += struct.pack(order + "HHI4s", tag, kind, count, data)
        pixels = bytes(gap).join(pieces)
        following = pixels_at + len(pixels) if index + 1 < len(frames) else 0
        out += directory + struct.pack(order + "I", following)
        out = (out.ljust(extras_at, b"\0") + extras).ljust(pixels_at, b"\0") + pixels
    return out


def fit2d_bytes(mask):
    header = struct.pack("<7i", *b"MASK", mask.shape[1], mask.shape[0], 1).ljust(1024, b"\0")
    padded = np.pad(mask != 0, [(0, 0), (0, -mask.shape[1] % 32)])
    return header + np.packbits(padded, axis=1, bitorder="little").tobytes()
