"""Image and mask files give fabio's or numpy's pixels, or a message with the true cause."""

import bz2
import gzip
import struct
import subprocess
import zlib

import fabio
import numpy as np
import pytest
from PIL import Image

import support
from image_writers import cbf_bytes, edf_bytes, fit2d_bytes, npy_bytes, tiff_bytes

INTEGERS = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"]
TYPES = [*INTEGERS, "f4", "f8"]


class Probe(dict):
    """What tests/unit/image_probe.cpp says of a file."""

    def __init__(self, file, mode, out):
        program = support.PROGRAM.parent / "image_probe"
        done = subprocess.run([program, mode, file, out], capture_output=True, timeout=60)
        assert (done.returncode, done.stderr) == (0, b"")
        super().__init__(line.split("\t", 1) for line in done.stdout.decode().splitlines())
        self.out = out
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

    def faults(self):
        return {key: text for key, text in self.items() if key.startswith("error")}


@pytest.fixture
def probe(tmp_path):
    """probe(path or bytes). The file has no suffix: formats are known by content."""

    def run(source, mode="frames"):
        if isinstance(source, bytes):
            (tmp_path / "input").write_bytes(source)
            source = tmp_path / "input"
        return Probe(source, mode, tmp_path / "pixels")

    return run


def noise(dtype, shape=(3, 21, 37), seed=0):
    """Values from the whole range of the type."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        return rng.normal(0, 1000, shape).astype(dtype)
    return np.frombuffer(rng.bytes(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)


def test_corpus_images_match_fabio(probe, corpus):
    suffixes = {".tif", ".cbf", ".edf", ".azim", ".npy", ".mask", ".msk"}
    files = [file for file in corpus.rglob("*") if file.suffix in suffixes]
    assert len(files) >= 20
    for file in files:
        if file.name == "bioxtasraw__NoiseBS.msk":
            assert "BioXTAS RAW" in probe(file, "mask")["error"]
            continue
        pixels = fabio.open(file).data
        # Values only: fabio takes any compressed 32-bit TIFF as signed.
        np.testing.assert_array_equal(probe(file).frame(), pixels)
        probe(file, "mask").expect([pixels != 0])
        probe(file, "image").expect([pixels.astype("f4")])


def test_corpus_text_mask_matches_numpy(probe, corpus):
    (file,) = corpus.glob("masks/*.txt")
    probe(file, "mask").expect([np.loadtxt(file) != 0])


def test_corpus_cbf_header(probe, corpus):
    found = probe(corpus / "cbf-pilatus300k-albis" / "in16c_010001.cbf")
    assert (found["highest.0"], found["value.0.Wavelength"]) == ("1302749", "1.542")


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_and_byte_order(probe, dtype, order):
    frames = noise(order + dtype)
    probe(edf_bytes(frames)).expect(frames)
    probe(npy_bytes(frames)).expect(frames)
    probe(npy_bytes(frames[0])).expect(frames[:1])
    probe(npy_bytes(np.asfortranarray(frames))).expect(frames)
    probe(cbf_bytes(frames, compress=False)).expect(frames)
    for layout in ({}, {"rows": 4}, {"rows": 4, "gap": 2}, {"tile": 16}):
        for deflate in (False, True):
            probe(tiff_bytes(frames, deflate=deflate, **layout)).expect(frames)


def test_frames_larger_than_the_working_buffers(probe):
    frames = noise(">f8", (2, 301, 403))
    probe(npy_bytes(frames)).expect(frames)
    probe(npy_bytes(np.asfortranarray(frames))).expect(frames)
    probe(gzip.compress(edf_bytes(frames), 1)).expect(frames)


def test_half_floats_and_booleans(probe):
    halves = np.arange(65536, dtype="u2").view("f2").reshape(1, 256, 256)
    probe(npy_bytes(halves)).expect(halves)
    probe(npy_bytes(noise(bool))).expect(noise(bool))


def test_largest_uint64_stays_invalid(probe):
    pixels = probe(npy_bytes(np.array([[2**64 - 1, 5]], "u8"))).frame()
    np.testing.assert_array_equal(pixels, [[np.nan, 5]])


@pytest.mark.parametrize("writer", ["edf", "cbf", "tif", "numpy"])
@pytest.mark.parametrize("dtype", ["u2", "i4"])
def test_files_written_by_fabio(probe, tmp_path, writer, dtype):
    frame = noise(dtype)[0] // 4
    image = fabio.fabioformats.factory(f"{writer}image")
    image.data = frame
    image.write(str(tmp_path / "frame.npy"))
    probe(tmp_path / "frame.npy").expect([frame])


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "packbits", "tiff_adobe_deflate"])
@pytest.mark.parametrize("dtype", ["?", "u1", "u2", "i4", "f4"])
def test_tiff_written_by_pillow(probe, tmp_path, compression, dtype):
    frames = noise(dtype)
    first, *rest = (Image.fromarray(frame) for frame in frames)
    first.save(tmp_path / "a.tif", compression=compression, save_all=True, append_images=rest)
    probe(tmp_path / "a.tif").expect(frames)


@pytest.mark.parametrize(
    "options", [{"big_tiff": True}, {"compression": "tiff_lzw", "tiffinfo": {317: 2}}]
)
def test_bigtiff_and_predictor(probe, tmp_path, options):
    frames = noise("u2")[:1]
    Image.fromarray(frames[0]).save(tmp_path / "a.tif", **options)
    probe(tmp_path / "a.tif").expect(frames)


def test_tiff_thumbnail_is_no_frame(probe):
    frames = noise("u2")
    pages = [frames[0], frames[0, :4, :4], frames[1]]
    probe(tiff_bytes(pages, tags={1: {254: 1}})).expect(frames[:2])


def test_imagej_stack_with_one_directory(probe):
    frames = noise(">u2")
    stack = tiff_bytes(frames[:1], text="ImageJ=1.54\nimages=3\n") + frames[1:].tobytes()
    probe(stack).expect(frames)
    assert list(probe(stack[:-1]).faults()) == ["error.2"]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_byte_offset_with_every_escape(probe, dtype):
    rng = np.random.default_rng(1)
    edges = [sign * 2**bits + off for bits in (7, 15, 31) for sign in (1, -1) for off in (-1, 0, 1)]
    for rarity in (1, 7, 60):
        steps = rng.integers(-127, 128, 29 * 41)
        steps[::rarity] = rng.choice([*edges, 2**40], len(steps[::rarity]))
        frames = np.cumsum(steps).astype(dtype).reshape(1, 29, 41)
        probe(cbf_bytes(frames)).expect(frames)


def test_cbf_must_use_its_bytes_exactly(probe):
    frame = np.full((8, 8), 1, "i4")
    frame[0, 0] = 1000
    frame[-1, -1] = 9
    good = cbf_bytes([frame])
    assert "left after" in probe(good.replace(b"\xd5\x80", b"\xd5\x01"))["error.0"]
    assert "end before" in probe(good.replace(b"\0\x08\r\n", b"\0\x80\r\n"))["error.0"]


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress], ids=["gzip", "bzip2"])
def test_packed_files(probe, pack):
    frames = noise("i4", (3, 70, 90))
    for write in (edf_bytes, cbf_bytes, npy_bytes, tiff_bytes):
        for count in (1, 3):
            probe(pack(write(frames[:count]))).expect(frames[:count])
    probe(b"".join(pack(edf_bytes([frame])) for frame in frames)).expect(frames)
    packed = pack(edf_bytes(frames))
    assert probe(packed[:-100]).faults()
    flipped = packed[:-900] + bytes([packed[-900] ^ 1]) + packed[-899:]
    assert probe(flipped).faults()


@pytest.mark.parametrize(
    "name, pack", [("gzip", gzip.compress), ("Z", zlib.compress), ("BZ2", bz2.compress)]
)
def test_compressed_edf(probe, tmp_path, name, pack):
    frames = noise(">u2")
    probe(edf_bytes(frames, pack=pack, Compression=name)).expect(frames)
    np.testing.assert_array_equal(fabio.open(tmp_path / "input").data, frames[0])
    short = edf_bytes(frames[:1], pack=lambda data: pack(data[2:]), Compression=name)
    assert "unpack to" in probe(short)["error.0"]
    long = edf_bytes(frames[:1], pack=lambda data: pack(data + b"."), Compression=name)
    assert "more than" in probe(long)["error.0"]


def test_edf_general_block_and_third_dimension(probe):
    frames = noise("<u2")
    general = b"{\nEDF_DataFormatVersion = 2.42 ;\nDataType = Unsigned16 ;\nflux = 3 ;\n}\n"
    found = probe(general + edf_bytes(frames, DataType=None))
    found.expect(frames)
    assert found["value.2.flux"] == "3"
    stack = edf_bytes([frames.reshape(-1, 37)], Dim_2=21, Dim_3=3)
    probe(stack + stack).expect([*frames, *frames])


def test_header_values(probe):
    frames = noise("i4")[:1]
    edf = edf_bytes(frames, counter_mne="mon det", counter_pos="1200 1e3", time="0.5 s", title="a")
    values = {key: text for key, text in probe(edf).items() if key.startswith("value")}
    assert values == {"value.0.time": "0.5", "value.0.mon": "1200", "value.0.det": "1000"}
    text = "# Exposure_time 0.25 s\r\n# Count_cutoff 5000 counts\r\n"
    for found in (probe(cbf_bytes(frames, text=text)), probe(tiff_bytes(frames, text=text))):
        assert (found["value.0.Exposure_time"], found["highest.0"]) == ("0.25", "5000")
    assert probe(tiff_bytes(frames, text="i0=17\n"))["value.0.i0"] == "17"


@pytest.mark.parametrize("write", [edf_bytes, cbf_bytes, tiff_bytes])
def test_frame_of_another_shape_costs_only_itself(probe, write):
    frames = noise("u2")
    found = probe(write([frames[0], frames[1].T, frames[2]]))
    assert found.faults() == {
        "error.1": "the frame is 37 x 21, but the first of its file is 21 x 37"
    }
    np.testing.assert_array_equal(found.frame(2), frames[2])


@pytest.mark.parametrize("write", [edf_bytes, cbf_bytes, npy_bytes, tiff_bytes])
def test_cut_file_is_never_taken_as_whole(probe, write):
    frames = noise("u2")
    whole = write(frames)
    for cut in np.random.default_rng(2).integers(1, len(whole) - 60, 40):
        found = probe(whole[:cut])
        # EDF and CBF state no frame count, so a cut between two frames cannot be seen.
        between = write is cbf_bytes and b"Content-Type" not in whole[:cut].split(b"----")[-1]
        assert found.faults() or between, cut
        for index in range(3):
            if f"type.{index}" in found:
                np.testing.assert_array_equal(found.frame(index), frames[index])


def test_masks_are_judged_before_any_cast(probe):
    wanted = [np.array([[False, True, True, True]])]
    for values, dtype in (([0, 256, 2**32, -1], "i8"), ([-0.0, 1e-60, np.nan, 0.5], "f8")):
        probe(npy_bytes(np.array([values], dtype)), "mask").expect(wanted)
    probe(b"0 1e-60 nan -3\n", "mask").expect(wanted)


@pytest.mark.parametrize("columns", [1, 31, 32, 33, 100])
def test_fit2d_mask(probe, tmp_path, columns):
    mask = noise(bool, (5, columns))
    probe(fit2d_bytes(mask), "mask").expect([mask])
    np.testing.assert_array_equal(fabio.open(tmp_path / "input").data, mask)


@pytest.mark.parametrize(
    "text", [b"0 1\n1 0", b"\xef\xbb\xbf# x\r\n0,1\r\n\r\n1,0\r\n", b" 0.0e+00\t+1\r1;0 # y\r"]
)
def test_text_mask(probe, text):
    probe(text, "mask").expect([np.array([[False, True], [True, False]])])


ONE = np.ones((1, 4, 6), "<i4")
REFUSED = {
    "the file is empty": b"",
    "is not TIFF": b'{"Dim_1": 4}\n',
    "a PNG picture": b"\x89PNG\r\n",
    "3 frames, where one": npy_bytes(noise("u1")),
    "line 2 has 1 values": b"0 1\n1\n",
    'line 2 holds "x"': b"0 1\n1 x\n",
    "an image has 2 dimensions": npy_bytes(np.ones(5)),
    'type "<c8" is not': npy_bytes(ONE.astype("c8")),
    "records": npy_bytes(np.zeros((2, 2), "i4,f4")),
    "several arrays": npy_bytes(ONE) * 2,
    "has no pixels": npy_bytes(np.ones((0, 4))),
    "a header of 2147483648 bytes is past": b"\x93NUMPY\2\0" + struct.pack("<I", 2**31),
    "lacks DataType": edf_bytes(ONE, DataType=None),
    "lacks ByteOrder": edf_bytes(ONE, ByteOrder=None),
    "its pixels need 96": edf_bytes(ONE, Size=95),
    "another file": edf_bytes(ONE, EDF_BinaryFileName="a.raw"),
    'compression "rle"': edf_bytes(ONE, Compression="rle"),
    "4 x 4611686018427387904 is past the limit": edf_bytes(ONE, Dim_1=2**62),
    "frames are past the limit": edf_bytes(ONE, Dim_3=2**40),
    "x-CBF_PACKED": cbf_bytes(ONE).replace(b"x-CBF_BYTE_OFFSET", b"x-CBF_PACKED"),
    "BASE64": cbf_bytes(ONE).replace(b": BINARY", b": BASE64").replace(b"\x0c\x1a", b""),
    "states 25 elements": cbf_bytes(ONE).replace(b"Elements: 24", b"Elements: 25"),
    "3 samples": tiff_bytes(ONE, tags={0: {277: 3}}),
    "12-bit": tiff_bytes(ONE, tags={0: {258: 12}}),
    "number 60000": tiff_bytes(ONE, tags={0: {259: 60000}}),
    "4 x 100000000 is past the limit": tiff_bytes(ONE, tags={0: {256: 10**8}}),
    "cut short": fit2d_bytes(ONE[0])[:-1],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusal_names_file_and_cause(probe, tmp_path, cause):
    message = probe(REFUSED[cause], "mask")["error"]
    assert message.startswith(f"{tmp_path / 'input'}: ")
    assert cause in message


def test_endless_header_and_missing_file(probe, tmp_path):
    assert "within the limit" in probe(b"{\nDim_1 = 1 ;" + b" " * 2**24)["error"]
    assert "No such file" in probe(tmp_path / "absent")["error"]
    assert "not a regular file" in probe(tmp_path)["error"]
