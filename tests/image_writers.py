"""Image files as bytes, in variants that no library writes on request."""

import base64
import hashlib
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


def cbf_bytes(frames, compress=True, text="", checksum=False):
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
        if checksum:
            lines.append(f"Content-MD5: {base64.b64encode(hashlib.md5(data).digest()).decode()}")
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


def smv_bytes(frames, **entries):
    """An entry set to None is left out."""
    dtype = frames.dtype
    names = {"u1": "unsigned char", "i2": "short int", "u2": "unsigned short int"}
    names |= {"i1": "signed char", "i4": "long int", "u4": "unsigned long int", "f4": "float IEEE"}
    header = {"DIM": frames.ndim, "Data_type": names[dtype.str[1:]]}
    header["BYTE_ORDER"] = "big_endian" if dtype.byteorder == ">" else "little_endian"
    header |= {f"SIZE{axis}": size for axis, size in enumerate(frames.shape[::-1], 1)} | entries
    lines = "".join(f"{key}={value};\n" for key, value in header.items() if value is not None)
    return f"{{\nHEADER_BYTES=  512;\n{lines}}}\n\f\n".ljust(512).encode() + frames.tobytes()


# The bits that state a block's length and its width, and the widths.
PCK_DIALECTS = {
    "1": (3, 3, [0, 4, 5, 6, 7, 8, 16, 32]),
    "2": (3, 4, [0, *range(3, 17), 32]),
    "2 of fabio": (4, 4, [0, *range(4, 17), 32]),
}


def pck(frame, dialect):
    """Blocks get random lengths, and random widths among those that are enough."""
    length_bits, width_bits, widths = PCK_DIALECTS[dialect]
    columns, pixels = frame.shape[1], frame.astype("i2").ravel().tolist()
    steps = []
    for i, pixel in enumerate(pixels):
        around = pixels[i - 1] + sum(pixels[i - columns - 1 : i - columns + 2])
        guess = int((around + 2) / 4) if i > columns else pixels[i - 1] if i else 0
        steps.append((pixel - guess + 2**15) % 2**16 - 2**15)
    rng, bits = np.random.default_rng(0), ""
    while steps:
        power = min(int(rng.integers(8)), len(steps).bit_length() - 1)
        block, steps = steps[: 2**power], steps[2**power :]
        needed = max(max(block), -min(block) - 1).bit_length() + any(block)
        width = int(rng.choice([width for width in widths if width >= needed]))
        fields = [(power, length_bits), (widths.index(width), width_bits)]
        for value, count in fields + [(step, width) for step in block if width]:
            bits += f"{value % 2**count:0{count}b}"[::-1]
    return int(bits[::-1], 2).to_bytes((len(bits) + 7) // 8, "little")


def mar345_bytes(frame, order="<", dialect="1"):
    rows, columns = frame.shape
    places = np.flatnonzero(frame > 65535)
    words = [1234, columns, len(places), 1, 1, frame.size, 150, 150, 1541780, 250500, *[0] * 6]
    text = b"mar research\nTIME 60.0\nCOUNTS START 12.5 END 11.5\nEND OF HEADER\n"
    table = np.c_[places + 1, frame.ravel()[places]].astype(order + "i4").tobytes()
    version = "" if dialect == "1" else " V2"
    return (
        (struct.pack(order + "16i", *words) + text).ljust(4096)
        + table
        + bytes(-len(table) % 64)
        + f"\nCCP4 packed image{version}, X: {columns:04}, Y: {rows:04}\n".encode()
        + pck(np.minimum(frame, 65535), dialect)
    )


def adept_bytes(frames):
    sizes = (1, 6144, 1, 2048, *frames.shape, 8 * frames.itemsize)
    return struct.pack("<10sHIHI4H", b"ADEPT", *sizes).ljust(8192, b"\0") + frames.tobytes()


def ge_edf_bytes(frames, **entries):
    header = edf_bytes(frames[:1], pack=lambda data: b"", Num_Images=len(frames), **entries)
    return header[:-2].ljust(8190) + b"}\n" + frames.tobytes()


def spe_bytes(frames, version=2, stamps=0, regions=1):
    header = bytearray(4100)
    code = {"f4": 0, "i4": 1, "i2": 2, "u2": 3, "f8": 5, "u1": 6, "u4": 8}[frames.dtype.str[1:]]
    body = b"".join(frame.tobytes() + b"\xee" * stamps for frame in frames)
    fields = [(42, "H", frames.shape[2]), (656, "H", frames.shape[1]), (108, "H", code)]
    fields += [(1446, "i", len(frames)), (1992, "f", version), (2996, "I", 0x01234567)]
    fields += [(20, "9s", b"01Jan2020"), (172, "6s", b"120000"), (1510, "h", regions)]
    fields += [(678, "Q", 4100 + len(body))] if version == 3 else [(10, "f", 0.25)]
    for offset, kind, value in fields:
        struct.pack_into("<" + kind, header, offset, value)
    blocks = '<DataBlock type="Region"/>' * regions
    footer = f'<DataFormat>{blocks}</DataFormat><ExposureTime type="Double">250</ExposureTime>'
    return bytes(header) + body + (footer.encode() if version == 3 else b"")


def bruker_bytes(frame, version=100, width=1, baseline=None, **entries):
    counts, tables = frame.ravel().astype("i8"), b""
    if version == 86:
        places = np.flatnonzero(counts >= 256**width - 1)
        tables = "".join(f"{counts[place]:9}{place:7}" for place in places).encode()
        header = {"NPIXELB": width, "NOVERFL": len(places)}
    else:
        low = counts <= baseline if baseline is not None else np.zeros(len(counts), bool)
        under, counts = counts[low].astype("<i2"), np.where(low, 0, counts - (baseline or 0))
        words = np.minimum(counts[(counts >= 255) & (width == 1)], 65535).astype("<u2")
        longs = counts[(counts >= 65535) & (width <= 2)].astype("<i4")
        tables = b"".join(t.tobytes() + bytes(-t.nbytes % 16) for t in (under, words, longs))
        sizes = f"{-1 if baseline is None else len(under)} {len(words)} {len(longs)}"
        header = {"NPIXELB": f"{width} 2", "NOVERFL": sizes, "NEXP": f"1 0 {baseline or 0} 0 0"}
    header = {"FORMAT": f"{version:10}" if version == 86 else version, "HDRBLKS": 5} | header
    header |= {"NROWS": frame.shape[0], "NCOLS": frame.shape[1]} | entries
    text = "".join(f"{key:7}:{value}".ljust(80) for key, value in header.items()).ljust(2560, ".")
    return (
        text.encode() + np.minimum(counts, 256**width - 1).astype(f"<u{width}").tobytes() + tables
    )
